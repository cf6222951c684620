/* Each limit that the adapter reports can be used, and no more. */
#include "harness/suite.h"

#include <sys/mman.h>

TEST(software_limits_are_at_least_a_cards)
{
	REQUIRE(traits.software, "a device has its own");
	struct side side;
	side_open(&side, false);
	DAT_IA_ATTR limits = ia_attributes(&side);
	CHECK(limits.max_dto_per_ep >= 65536 && limits.max_evd_qlen >= 1000000);
	CHECK(limits.max_message_size >= 2048 * MIB && limits.max_rdma_size >= 2048 * MIB);
	CHECK(limits.max_lmr_block_size >= 2048 * MIB && limits.max_iov_segments_per_dto >= 20);
	side_close(&side);
}

TEST(endpoint_attributes_end_at_the_reported_limits)
{
	struct side side;
	side_open(&side, false);
	DAT_IA_ATTR limits = ia_attributes(&side);
	DAT_EP_ATTR attributes = usual_ep_attributes();
	attributes.max_message_size = limits.max_message_size;
	attributes.max_rdma_size = limits.max_rdma_size;
	const struct {
		DAT_COUNT *field, limit;
	} counts[] = {
		{&attributes.max_recv_dtos, limits.max_dto_per_ep},
		{&attributes.max_request_dtos, limits.max_dto_per_ep},
		{&attributes.max_recv_iov, limits.max_iov_segments_per_dto},
		{&attributes.max_request_iov, limits.max_iov_segments_per_dto},
		{&attributes.max_rdma_read_in, limits.max_rdma_read_per_ep_in},
		{&attributes.max_rdma_read_out, limits.max_rdma_read_per_ep_out},
	};
	DAT_EP_HANDLE ep;
	for (size_t i = 0; i < COUNT_OF(counts); i++) {
		note("attribute %zu", i);
		DAT_COUNT usual = *counts[i].field;
		*counts[i].field = counts[i].limit;
		replace_ep(&side, attributes);
		*counts[i].field = counts[i].limit + 1;
		CHECK_FAILS(try_new_ep(&side, &attributes, &ep), DAT_INVALID_PARAMETER);
		*counts[i].field = -1;
		CHECK_FAILS(try_new_ep(&side, &attributes, &ep), DAT_INVALID_PARAMETER);
		*counts[i].field = usual;
	}
	side_close(&side);
}

TEST(longest_vector_is_accepted_and_no_longer)
{
	struct side a, b;
	pair_open(&a, &b);
	DAT_COUNT most = ia_attributes(&a).max_iov_segments_per_dto;
	DAT_EP_ATTR attributes = usual_ep_attributes();
	attributes.max_recv_iov = attributes.max_request_iov = most;
	replace_ep(&a, attributes);
	replace_ep(&b, attributes);
	pair_join(&a, &b);
	DAT_LMR_TRIPLET source[most + 1], sink[most + 1];
	for (DAT_COUNT i = 0; i <= most; i++) {
		source[i] = local_span(&a.memory, (size_t)i * 100, 100);
		sink[i] = local_span(&b.memory, (size_t)i * 100, 100);
	}
	CHECK_FAILS(dat_ep_post_recv(b.ep, most + 1, sink, cookie_of(0), 0), DAT_INVALID_PARAMETER);
	CHECK_FAILS(dat_ep_post_send(a.ep, most + 1, source, cookie_of(0), 0), DAT_INVALID_PARAMETER);

	size_t size = (size_t)most * 100;
	fill(a.memory.bytes, size, 1);
	CHECK_OK(dat_ep_post_recv(b.ep, most, sink, cookie_of(1), 0));
	CHECK_OK(dat_ep_post_send(a.ep, most, source, cookie_of(1), 0));
	expect_received(&b, 1, size);
	expect_done(&a, 1, size);
	check_filled(b.memory.bytes, size, 1);
	pair_close(&a, &b);
}

TEST(deepest_queues_can_be_filled)
{
	REQUIRE(traits.sends_wait, "no request can be kept pending");
	struct side a, b;
	pair_open(&a, &b);
	DAT_COUNT depth = ia_attributes(&a).max_dto_per_ep;
	DAT_EP_ATTR attributes = usual_ep_attributes();
	attributes.max_recv_dtos = attributes.max_request_dtos = depth;
	CHECK_OK(dat_evd_resize(a.request_evd, depth));
	CHECK_OK(dat_evd_resize(b.recv_evd, depth));
	replace_ep(&a, attributes);
	replace_ep(&b, attributes);
	pair_join(&a, &b);

	const size_t count = (size_t)depth;
	fill(a.memory.bytes, 4 * count, 1);
	for (size_t i = 0; i < count; i++)
		post_send(&a, 4 * i, 4, i);
	CHECK_FAILS(try_send(&a, 0, 4, 0, 0), DAT_INSUFFICIENT_RESOURCES);
	for (size_t i = 0; i < count; i++)
		post_recv(&b, 4 * i, 4, i);
	for (size_t i = 0; i < count; i++) {
		expect_received(&b, i, 4);
		expect_done(&a, i, 4);
	}
	check_filled(b.memory.bytes, 4 * count, 1);

	for (size_t i = 0; i < count; i++)
		post_recv(&b, 0, 4, i);
	CHECK_FAILS(try_recv(&b, 0, 4, 0), DAT_INSUFFICIENT_RESOURCES);
	pair_part(&a, &b);
	expect_flushed(&b, b.recv_evd, 0, count);
	pair_close(&a, &b);
}

TEST(longest_event_queue_can_be_filled)
{
	struct side side;
	side_open(&side, false);
	DAT_COUNT length = ia_attributes(&side).max_evd_qlen;
	DAT_EVD_HANDLE evd;
	CHECK_FAILS(dat_evd_create(side.ia, length + 1, NULL, DAT_EVD_SOFTWARE_FLAG, &evd),
	            DAT_INSUFFICIENT_RESOURCES);
	CHECK_FAILS(dat_evd_resize(side.cr_evd, length + 1), DAT_INSUFFICIENT_RESOURCES);
	CHECK_OK(dat_evd_free(new_evd(&side, length, DAT_EVD_DTO_FLAG)));

	evd = new_evd(&side, length, DAT_EVD_SOFTWARE_FLAG);
	uintptr_t count = options.scale_percent < 100 ? rounds((unsigned)length) : (uintptr_t)length;
	for (uintptr_t i = 0; i < count; i++)
		post_software_event(evd, i);
	for (uintptr_t i = 0; i < count; i++)
		CHECK_EQ(next_event(evd).event_data.software_event_data.pointer, i);
	CHECK_OK(dat_evd_free(evd));
	side_close(&side);
}

static size_t resident_bytes(void)
{
	size_t pages = 0;
	FILE *file = fopen("/proc/self/statm", "re");
	CHECK(file && fscanf(file, "%*u %zu", &pages) == 1);
	fclose(file);
	return pages * (size_t)getpagesize();
}

TEST(large_queues_cost_only_what_is_used)
{
	REQUIRE(traits.software, "a device pins its queues");
	REQUIRE(!traits.libfabric, "a provider takes megabytes of its own with its first connection");
	REQUIRE(!SANITIZED, "the sanitizers touch what is allocated");
	struct side a, b;
	pair_open(&a, &b);
	DAT_IA_ATTR limits = ia_attributes(&a);
	size_t before = resident_bytes();
	DAT_EP_ATTR attributes = usual_ep_attributes();
	attributes.max_recv_dtos = attributes.max_request_dtos = limits.max_dto_per_ep;
	struct side large = a;
	large.recv_evd = large.request_evd = new_evd(&a, limits.max_evd_qlen, DAT_EVD_DTO_FLAG);
	CHECK_OK(try_new_ep(&large, &attributes, &large.ep));
	pair_join(&large, &b);
	check_traffic(&large, &b);
	CHECK(resident_bytes() < before + 8 * MIB);
	pair_part(&large, &b);
	free_ep(&large);
	CHECK_OK(dat_evd_free(large.recv_evd));
	pair_close(&a, &b);
}

/* The source stays nearly untouched, and both reuse one sink, to spare the machine's memory. */
TEST(largest_message_arrives_and_no_larger_is_accepted)
{
	REQUIRE(traits.software, "a device would pin gigabytes");
	REQUIRE(!SANITIZED, "the sanitizers' shadow memory would take gigabytes");
	options.patience_us *= 4;
	struct side a, b;
	pair_connect(&a, &b);
	const size_t size = ia_attributes(&a).max_message_size, stride = 16 * MIB - 4099;
	struct side source = a, sink = b;
	source.memory = new_region(&a, map_pages(size), size, ALL_RIGHTS);
	sink.memory = new_region(&b, map_pages(size), size, ALL_RIGHTS);
	madvise(sink.memory.bytes, size, MADV_HUGEPAGE);

	DAT_LMR_TRIPLET excess[] = {local_span(&source.memory, 0, size), local_span(&source.memory, 0, 1)};
	for (enum op op = SEND; op <= READ; op++) {
		note("%s", op_names[op]);
		CHECK_FAILS(try_post(&a, op, 2, excess, remote_span(&sink.memory, 0, size), 0, 0),
		            DAT_LENGTH_ERROR);
		for (size_t at = 0; at < size; at += stride)
			fill(source.memory.bytes + at, 100, at + op);
		fill(source.memory.bytes + size - 100, 100, op);

		const struct side *initiator = op == READ ? &sink : &source;
		if (op == SEND)
			post_recv(&sink, 0, size, 1);
		post(initiator, op == READ ? &source : &sink, op, 0, size, 1, 0);
		expect_done(initiator, 1, size);
		if (op == SEND)
			expect_received(&b, 1, size);
		for (size_t at = 0; at < size; at += stride)
			check_filled(sink.memory.bytes + at, 100, at + op);
		check_filled(sink.memory.bytes + size - 100, 100, op);
	}
	CHECK_OK(dat_lmr_free(source.memory.lmr));
	CHECK_OK(dat_lmr_free(sink.memory.lmr));
	pair_close(&a, &b);
}

TEST(largest_region_can_be_registered)
{
	REQUIRE(traits.software, "a device would pin gigabytes");
	struct side a, b;
	pair_connect(&a, &b);
	const size_t size = ia_attributes(&b).max_lmr_block_size;
	struct region region = new_region(&b, map_pages(size), size, ALL_RIGHTS);
	struct side far_end = b;
	far_end.memory = region;
	far_end.memory.bytes += size - KIB;
	far_end.memory.size = KIB;
	for (enum op op = SEND; op <= READ; op++)
		transfer(&a, &far_end, op, 0, KIB);
	CHECK_OK(dat_lmr_free(region.lmr));
	pair_close(&a, &b);
}

static DAT_RETURN make_zone(const struct side *side)
{
	DAT_PZ_HANDLE pz;
	return dat_pz_create(side->ia, &pz);
}

static DAT_RETURN make_region(const struct side *side)
{
	struct region region;
	return try_register(side->ia, side->pz, side->memory.bytes, 8, ALL_RIGHTS, &region);
}

static DAT_RETURN make_evd(const struct side *side)
{
	DAT_EVD_HANDLE evd;
	return dat_evd_create(side->ia, 1, NULL, DAT_EVD_DTO_FLAG, &evd);
}

static DAT_RETURN make_endpoint(const struct side *side)
{
	DAT_EP_HANDLE ep;
	DAT_EP_ATTR smallest = {
		.max_recv_dtos = 1, .max_request_dtos = 1, .max_recv_iov = 1, .max_request_iov = 1};
	return try_new_ep(side, &smallest, &ep);
}

static DAT_RETURN make_srq(const struct side *side)
{
	DAT_SRQ_HANDLE srq;
	return dat_srq_create(side->ia, side->pz, &(DAT_SRQ_ATTR){.max_recv_dtos = 1, .max_recv_iov = 1},
	                      &srq);
}

/* A limit of millions would take gigabytes to reach; such a one is tried only as far as MOST. */
TEST(objects_can_be_made_up_to_their_limits)
{
	REQUIRE(traits.software, "a device's tables are shared with other programs");
	enum { MOST = 1 << 17, IN_A_SIDE = 5 };
	struct side side;
	side_open(&side, false);
	DAT_IA_ATTR limits = ia_attributes(&side);
	const struct {
		DAT_RETURN (*make)(const struct side *);
		DAT_COUNT limit;
	} kinds[] = {{make_zone, limits.max_pzs},
	             {make_region, limits.max_lmrs},
	             {make_evd, limits.max_evds},
	             {make_endpoint, limits.max_eps},
	             {make_srq, limits.max_srqs}};
	for (size_t i = 0; i < COUNT_OF(kinds); i++) {
		note("kind %zu", i);
		const DAT_COUNT enough = (DAT_COUNT)rounds(MOST);
		DAT_COUNT made = 0;
		DAT_RETURN status = DAT_SUCCESS;
		while (made < enough && (status = kinds[i].make(&side)) == DAT_SUCCESS)
			CHECK(++made <= kinds[i].limit);
		if (made < enough) {
			CHECK_FAILS(status, DAT_INSUFFICIENT_RESOURCES);
			CHECK(made >= kinds[i].limit - IN_A_SIDE);
		}
		side_abandon(&side);
		side_open(&side, false);
	}
	side_close(&side);
}
