/* What the simulated card does as real ones do, and rxe and siw do not. */
#include "card/driver/controls.h"
#include "harness/suite.h"

#include <sys/param.h>
#include <sys/wait.h>

enum { SMALL = 8, FEW = 5 };

static bool has_habit(enum habit habit)
{
	return card_profile()->habits & habit;
}

static void deliver_unpolled(const struct side *a, const struct side *b, const struct region *sink)
{
	DAT_LMR_TRIPLET span = local_span(sink, 0, SMALL);
	fill(a->memory.bytes, SMALL, 1);
	card_poll_only_here(true);
	CHECK_OK(dat_ep_post_recv(b->ep, 1, &span, cookie_of(0), 0));
	post_send(a, 0, SMALL, 0);
	EVENTUALLY(drain(a->request_evd));
}

TEST(no_poll_places_a_message_after_its_endpoint_is_freed)
{
	for (unsigned round = 0; round < 20; round++) {
		struct side a, b;
		pair_connect(&a, &b);
		deliver_unpolled(&a, &b, &b.memory);
		free_ep(&b);
		fill(b.memory.bytes, SMALL, 2);
		drain(b.recv_evd);
		card_poll_only_here(false);
		check_filled(b.memory.bytes, SMALL, 2);
		expect_end(&a);
		side_close(&a);
		side_close(&b);
	}
}

TEST(no_poll_places_a_message_after_its_region_is_freed)
{
	struct side a, b;
	pair_connect(&a, &b);
	struct region sink = new_region(&b, b.memory.bytes, SMALL, ALL_RIGHTS);
	deliver_unpolled(&a, &b, &sink);
	CHECK_OK(dat_lmr_free(sink.lmr));
	check_filled(b.memory.bytes, SMALL, 1);
	fill(b.memory.bytes, SMALL, 2);
	EVENTUALLY(drain(b.recv_evd));
	card_poll_only_here(false);
	check_filled(b.memory.bytes, SMALL, 2);
	pair_close(&a, &b);
}

TEST(small_message_for_a_freed_region_is_refused)
{
	REQUIRE(!has_habit(PLACES_AT_POLL) || has_habit(DIRECT_VERBS), "the driver looks at no key");
	struct side a, b;
	pair_connect(&a, &b);
	struct region sink = new_region(&b, b.memory.bytes, SMALL, ALL_RIGHTS);
	DAT_LMR_TRIPLET span = local_span(&sink, 0, SMALL);
	CHECK_OK(dat_ep_post_recv(b.ep, 1, &span, cookie_of(0), 0));
	CHECK_OK(dat_lmr_free(sink.lmr));
	fill(b.memory.bytes, SMALL, 2);
	post_send(&a, 0, SMALL, 0);
	expect_completion(&b, b.recv_evd, 0, DAT_DTO_ERR_LOCAL_PROTECTION);
	expect_completion(&a, a.request_evd, 0, DAT_DTO_ERR_REMOTE_RESPONDER);
	check_filled(b.memory.bytes, SMALL, 2);
	expect_end(&a);
	expect_end(&b);
	pair_close(&a, &b);
}

TEST(empty_transfers_name_no_segment)
{
	struct side a, b;
	pair_connect(&a, &b);
	for (enum op op = WRITE; op <= READ; op++) {
		CHECK_OK(try_post(&a, op, 0, NULL, remote_span(&b.memory, 0, 0), op, 0));
		expect_done(&a, op, 0);
	}
	pair_close(&a, &b);
}

TEST(more_inline_data_than_the_device_takes_may_be_asked_for)
{
	configure("DAPL_MAX_INLINE", 1000);
	struct side a, b;
	pair_connect(&a, &b);
	for (size_t size = 1; size <= 1000; size += 37)
		transfer(&a, &b, WRITE, 0, size);
	pair_close(&a, &b);
}

TEST(deepest_queues_can_be_made)
{
	struct side side;
	side_open(&side, false);
	DAT_EP_ATTR attributes = usual_ep_attributes();
	attributes.max_recv_dtos = attributes.max_request_dtos = ia_attributes(&side).max_dto_per_ep;
	replace_ep(&side, attributes);
	side_close(&side);
}

TEST(limits_are_the_devices_own)
{
	const struct ibv_device_attr *device = &card_profile()->device;
	struct side side;
	side_open(&side, false);
	DAT_IA_ATTR claims = ia_attributes(&side);
	CHECK_EQ(claims.max_lmrs, device->max_mr);
	CHECK_EQ(claims.max_eps, device->max_qp);
	CHECK_EQ(claims.max_pzs, device->max_pd);
	CHECK_EQ(claims.max_srqs, device->max_srq);
	CHECK_EQ(claims.max_rdma_read_per_ep_in, device->max_qp_rd_atom);
	CHECK_EQ(claims.max_rdma_read_per_ep_out, device->max_qp_init_rd_atom);
	CHECK(claims.max_evds >= device->max_cq && claims.max_evd_qlen >= device->max_cqe);
	CHECK(!device->max_srq ||
	      claims.max_recv_per_srq >= MIN(MIN(device->max_srq_wr, device->max_cqe / 2), 65536));
	side_close(&side);
}

TEST(most_reads_out_work_with_a_peer_that_serves_fewer)
{
	struct side a, b;
	pair_open(&a, &b);
	DAT_EP_ATTR attributes = usual_ep_attributes();
	attributes.max_rdma_read_in = ia_attributes(&a).max_rdma_read_per_ep_in;
	attributes.max_rdma_read_out = ia_attributes(&a).max_rdma_read_per_ep_out;
	replace_ep(&a, attributes);
	replace_ep(&b, attributes);
	pair_join(&a, &b);
	transfer(&a, &b, READ, 0, SMALL);
	transfer(&b, &a, READ, 0, SMALL);
	pair_close(&a, &b);
}

TEST(extensions_and_windows_are_announced_only_if_they_work)
{
	struct side side;
	side_open(&side, false);
	CHECK_EQ(ia_attributes(&side).extension_supported,
	         card_profile()->fabric == IWARP ? DAT_EXTENSION_NONE : DAT_EXTENSION_IB);
	bool windows = card_profile()->device.device_cap_flags & IBV_DEVICE_MEM_WINDOW_TYPE_2B;
	CHECK_EQ(provider_attributes(&side).rmr_scope_supported,
	         windows && !has_habit(FEIGNS_WINDOWS) ? DAT_RMR_SCOPE_ANY : DAT_RMR_SCOPE_PZ);
	side_close(&side);
}

/* A ring is a power of two, so the last queue may be nearly empty and each other have room left over. */
TEST(completion_queues_pin_little_more_than_twice_what_is_needed)
{
	enum { ENDPOINTS = 600 };
	static struct side siblings[ENDPOINTS];
	struct side side;
	side_open(&side, false);
	for (size_t i = 0; i < ENDPOINTS; i++) {
		siblings[i] = sibling_of(&side);
		size_t needed = (i + 2) * 2 * QUEUE_DEPTH;
		note("%u entries for %zu", card_cq_entries(), needed);
		CHECK(card_cq_entries() <= 2 * needed + needed / 4 + 4096);
	}
	for (size_t i = 0; i < ENDPOINTS; i++)
		free_ep(&siblings[i]);
	side_close(&side);
}

TEST(suppressed_requests_are_confirmed_with_no_key_that_is_invalid)
{
	struct side a, b;
	pair_connect(&a, &b);
	post(&a, &b, WRITE, 0, SMALL, 0, DAT_COMPLETION_SUPPRESS_FLAG);
	DAT_BOOLEAN idle = DAT_FALSE;
	EVENTUALLY(dat_ep_get_status(a.ep, NULL, NULL, &idle) == DAT_SUCCESS && idle);
	check_traffic(&a, &b);
	pair_close(&a, &b);
}

TEST(failure_is_reported_for_the_request_that_failed)
{
	struct side a, b;
	pair_connect(&a, &b);
	for (uint64_t cookie = 0; cookie < FEW; cookie++)
		post(&a, &b, WRITE, 0, SMALL, cookie, DAT_COMPLETION_SUPPRESS_FLAG);
	DAT_LMR_TRIPLET source = local_span(&a.memory, 0, SMALL);
	CHECK_OK(try_post(&a, WRITE, 1, &source, remote_span(&b.memory, MEMORY_SIZE, SMALL), FEW, 0));
	expect_completion(&a, a.request_evd, FEW, DAT_DTO_ERR_REMOTE_ACCESS);
	expect_end(&a);
	expect_end(&b);
	pair_close(&a, &b);
}

TEST(registered_memory_stays_the_parents_after_a_fork)
{
	struct side a, b;
	pair_connect(&a, &b);
	pid_t child = fork();
	if (!child)
		_exit(EXIT_SUCCESS);
	CHECK_EQ(waitpid(child, NULL, 0), child);
	transfer(&a, &b, WRITE, 0, KIB);
	pair_close(&a, &b);
}

static void skip_unless_partitioned(void)
{
	REQUIRE(card_profile()->fabric == INFINIBAND && !strstr(options.adapter, "cma"),
	        "the variable is for scm and ucm on InfiniBand");
}

TEST(partition_is_found_with_either_membership)
{
	skip_unless_partitioned();
	configure("DAPL_IB_PKEY", 0x8012);
	struct side side;
	side_open(&side, false);
	CHECK_EQ(card_last_pkey(), 0x0012);
	side_close(&side);
}

TEST(full_membership_is_preferred)
{
	skip_unless_partitioned();
	configure("DAPL_IB_PKEY", 0x8034);
	struct side a, b;
	pair_connect(&a, &b);
	CHECK_EQ(card_last_pkey(), 0x8034);
	check_traffic(&a, &b);
	pair_close(&a, &b);
}
