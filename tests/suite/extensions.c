/* Immediate data, atomics and counters. */
#include "harness/suite.h"

#include <sys/mman.h>

static void check_extension(const DAT_EVENT *event, DAT_IB_EXT_TYPE type, DAT_IB_DTOS operation)
{
	CHECK_EQ(event->event_number, DAT_IB_DTO_EVENT);
	CHECK_EQ(event->event_data.dto_completion_event_data.operation, operation);
	CHECK_EQ(extension_data(event).type, type);
	CHECK_EQ(extension_data(event).status, DAT_OP_SUCCESS);
}

static void write_with_immediate(const struct side *a, const struct side *b, size_t size, uint32_t value)
{
	fill(a->memory.bytes, size, value);
	DAT_LMR_TRIPLET local = local_span(&a->memory, 0, size);
	DAT_RMR_TRIPLET remote = remote_span(&b->memory, 0, size);
	CHECK_OK(dat_ib_post_rdma_write_immed(a->ep, size > 0, &local, cookie_of(1), &remote, value, 0));
}

static void expect_immediate(const struct side *a, const struct side *b, size_t size, uint32_t value)
{
	DAT_EVENT event = expect_received(b, 2, size);
	check_extension(&event, DAT_IB_RDMA_WRITE_IMMED_DATA, DAT_IB_DTO_RECV_IMMED);
	CHECK_EQ(extension_data(&event).val.immed.data, value);
	check_filled(b->memory.bytes, size, value);
	event = expect_done(a, 1, size);
	check_extension(&event, DAT_IB_RDMA_WRITE_IMMED, DAT_IB_DTO_RDMA_WRITE_IMMED);
}

TEST(immediate_data_takes_a_receive_but_not_its_buffer)
{
	struct side a, b;
	pair_connect(&a, &b);
	REQUIRE_FEATURE(&a, DAT_IB_ATTR_IMMED_DATA);
	fill(b.memory.bytes + 3 * MIB, 8, 0);
	for (uint32_t i = 0; i <= SIZE_COUNT; i++) {
		size_t size = i < SIZE_COUNT ? sizes[i] : 0;
		note("%zu bytes", size);
		post_recv(&b, 3 * MIB, 8, 2);
		write_with_immediate(&a, &b, size, 0x81020300 + i);
		expect_immediate(&a, &b, size, 0x81020300 + i);
	}
	check_filled(b.memory.bytes + 3 * MIB, 8, 0);
	pair_close(&a, &b);
}

TEST(immediate_data_waits_for_a_receive)
{
	REQUIRE(traits.sends_wait, "this device breaks the connection instead");
	struct side a, b;
	pair_connect(&a, &b);
	REQUIRE_FEATURE(&a, DAT_IB_ATTR_IMMED_DATA);
	for (uint32_t i = 0; i < SIZE_COUNT; i++) {
		write_with_immediate(&a, &b, sizes[i], i);
		expect_quiet(a.request_evd);
		CHECK_OK(dat_ep_post_recv(b.ep, 0, NULL, cookie_of(2), 0));
		expect_immediate(&a, &b, sizes[i], i);
	}
	pair_close(&a, &b);
}

/* Both act on the target's first word, and return what it held. Programs give 256 as the remote length. */
static uint64_t fetch_add(const struct side *side, const struct side *target, uint64_t addend)
{
	DAT_LMR_TRIPLET local = local_span(&side->memory, 8, 8);
	DAT_RMR_TRIPLET remote = remote_span(&target->memory, 0, 256);
	CHECK_OK(dat_ib_post_fetch_and_add(side->ep, addend, &local, cookie_of(1), &remote, 0));
	DAT_EVENT event = expect_done(side, 1, 8);
	check_extension(&event, DAT_IB_FETCH_AND_ADD, DAT_IB_DTO_FETCH_ADD);
	return load(side->memory.bytes + 8, 8);
}

static uint64_t compare_swap(const struct side *side, const struct side *target, uint64_t expected,
                             uint64_t replacement)
{
	DAT_LMR_TRIPLET local = local_span(&side->memory, 8, 8);
	DAT_RMR_TRIPLET remote = remote_span(&target->memory, 0, 256);
	CHECK_OK(dat_ib_post_cmp_and_swap(side->ep, expected, replacement, &local, cookie_of(2), &remote, 0));
	DAT_EVENT event = expect_done(side, 2, 8);
	check_extension(&event, DAT_IB_CMP_AND_SWAP, DAT_IB_DTO_CMP_SWAP);
	return load(side->memory.bytes + 8, 8);
}

TEST(atomics_act_on_one_whole_word_in_host_order)
{
	const uint64_t start = 0x01020304fffffff0, other = 0x8877665544332211;
	struct side a, b;
	pair_connect(&a, &b);
	REQUIRE_FEATURE(&a, DAT_IB_ATTR_FETCH_AND_ADD);
	store(b.memory.bytes, 8, start);
	fill(b.memory.bytes + 8, 256, 1);
	CHECK_EQ(fetch_add(&a, &b, 0x100000020), start);
	CHECK_EQ(fetch_add(&a, &b, -UINT64_C(0x100000020)), start + 0x100000020);
	CHECK_EQ(compare_swap(&a, &b, start ^ UINT64_C(1) << 63, other), start);
	CHECK_EQ(compare_swap(&a, &b, start, other), start);
	CHECK_EQ(load(b.memory.bytes, 8), other);
	check_filled(b.memory.bytes + 8, 256, 1);
	pair_close(&a, &b);
}

TEST(atomics_keep_their_place_in_the_order)
{
	struct side side;
	struct peer peer; /* It makes no call. */
	peer_connect(&side, &peer);
	REQUIRE_FEATURE(&side, DAT_IB_ATTR_FETCH_AND_ADD);
	for (size_t i = 0; i < SIZE_COUNT; i++) {
		enum { ADDS = 100 };
		store(side.memory.bytes, 8, 1000 * i);
		post(&side, &peer.side, WRITE, 0, sizes[i], 0, DAT_COMPLETION_SUPPRESS_FLAG);
		for (size_t add = 0; add < ADDS; add++) {
			DAT_LMR_TRIPLET result = local_span(&side.memory, 3 * MIB + 8 * add, 8);
			CHECK_OK(try_post(&side, FETCH_ADD, 1, &result, remote_span(&peer.side.memory, 0, 8),
			                  add, add < ADDS - 1 ? DAT_COMPLETION_SUPPRESS_FLAG : 0));
		}
		expect_done(&side, ADDS - 1, 8);
		for (size_t add = 0; add < ADDS; add++)
			CHECK_EQ(load(side.memory.bytes + 3 * MIB + 8 * add, 8), 1000 * i + add);
	}
	peer_close(&side, &peer);
}

static STEP(increments)
{
	for (uint64_t i = 0; i < argument; i++) {
		uint64_t seen = fetch_add(self, other, 1) + 1;
		for (uint64_t found; (found = compare_swap(self, other, seen, seen + 1)) != seen;)
			seen = found;
	}
}

TEST(atomics_from_several_processes_lose_no_update)
{
	enum { PEERS = 3 };
	struct side side, ends[PEERS];
	struct peer peers[PEERS];
	side_open(&side, false);
	REQUIRE_FEATURE(&side, DAT_IB_ATTR_FETCH_AND_ADD);
	for (int i = 0; i < PEERS; i++) {
		ends[i] = sibling_of(&side);
		peer_start(&peers[i], &ends[i]);
		peer_join(&ends[i], &peers[i]);
		stop_listening(&ends[i]);
	}
	for (int i = 0; i < PEERS; i++)
		peer_begin(&peers[i], increments, rounds(2000));
	for (int i = 0; i < PEERS; i++)
		peer_await(&peers[i]);
	CHECK_EQ(load(side.memory.bytes, 8), 2 * PEERS * rounds(2000));
	for (int i = 0; i < PEERS; i++) {
		peer_part(&ends[i], &peers[i]);
		peer_finish(&peers[i]);
		free_ep(&ends[i]);
	}
	side_close(&side);
}

static uint64_t counter(DAT_HANDLE handle, int which, bool reset)
{
	DAT_UINT64 values[DCNT_IA_ALL_COUNTERS] = {0};
	CHECK_OK(dat_ib_query_counters(handle, which, values, reset));
	return values[0];
}

TEST(counters_count_and_reset)
{
	struct side a, b;
	pair_connect(&a, &b);
	REQUIRE_FEATURE(&a, DAT_IB_ATTR_COUNTERS);
	transfer(&a, &b, SEND, 0, 100);
	transfer(&a, &b, SEND, 0, 11);
	transfer(&a, &b, READ, 0, 300);
	DAT_UINT64 all[DCNT_EP_ALL_COUNTERS];
	CHECK_OK(dat_ib_query_counters(a.ep, DCNT_EP_ALL_COUNTERS, all, false));
	CHECK(all[DCNT_EP_POST_SEND] == 2 && all[DCNT_EP_POST_SEND_DATA] == 111);
	CHECK(all[DCNT_EP_POST_READ] == 1 && all[DCNT_EP_POST_READ_DATA] == 300 &&
	      all[DCNT_EP_POST_WRITE] == 0);
	CHECK(counter(b.ep, DCNT_EP_POST_RECV, false) == 2 && counter(b.ep, DCNT_EP_RECV_DATA, false) == 111);
	CHECK_EQ(counter(b.recv_evd, DCNT_EVD_WAIT, false), 2);
	CHECK_EQ(counter(a.ia, DCNT_IA_LMR_CREATE, false), 1);

	CHECK_EQ(counter(a.ep, DCNT_EP_POST_SEND, true), 2);
	CHECK(counter(a.ep, DCNT_EP_POST_SEND, false) == 0 && counter(a.ep, DCNT_EP_POST_READ, false) == 1);
	CHECK_FAILS(dat_ib_query_counters(a.ep, DCNT_EP_ALL_COUNTERS + 1, all, false), DAT_INVALID_PARAMETER);
	CHECK_FAILS(dat_ib_query_counters(a.ep, -1, all, false), DAT_INVALID_PARAMETER);
	CHECK_FAILS(dat_ib_query_counters(a.ep, 0, NULL, false), DAT_INVALID_PARAMETER);
	CHECK_OK(dat_extension_op(a.ia, DAT_IB_START_COUNTERS_OP, DCNT_IA_CM));
	CHECK_OK(dat_extension_op(a.ia, DAT_IB_STOP_COUNTERS_OP, DCNT_IA_CM));
	pair_close(&a, &b);
}

TEST(counters_are_printed_by_name)
{
	struct side a, b;
	pair_connect(&a, &b);
	REQUIRE_FEATURE(&a, DAT_IB_ATTR_COUNTERS);
	transfer(&a, &b, SEND, 0, 4321);
	int output = scratch_file(), saved = dup(STDOUT_FILENO);
	CHECK(dup2(output, STDOUT_FILENO) >= 0);
	CHECK_OK(dat_ib_print_counters(a.ep, DCNT_EP_ALL_COUNTERS, true));
	fflush(stdout);
	CHECK(dup2(saved, STDOUT_FILENO) >= 0);
	char text[4096] = "";
	CHECK(pread(output, text, sizeof(text) - 1, 0) > 0);
	CHECK(strstr(text, "POST_SEND_DATA") && strstr(text, "4321"));
	CHECK_EQ(counter(a.ep, DCNT_EP_POST_SEND_DATA, false), 0);
	close(output);
	close(saved);
	pair_close(&a, &b);
}

TEST(unknown_operation_is_not_implemented)
{
	struct side side;
	side_open(&side, false);
	CHECK_RETURNS(dat_extension_op(side.ep, 0x777), DAT_NOT_IMPLEMENTED);
	CHECK_RETURNS(dat_extension_op(side.ia, DAT_IB_COLLECTIVE_BARRIER_OP), DAT_NOT_IMPLEMENTED);
	side_close(&side);
}
