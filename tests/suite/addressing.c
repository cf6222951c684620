/* Regions made from another region or from shared memory, and offsets in place of addresses. */
#include "harness/suite.h"
#include "harness/window.h"

#include <sys/mman.h>

static struct side a, b;

struct registration {
	DAT_LMR_HANDLE lmr;
	DAT_LMR_CONTEXT local_key;
	DAT_RMR_CONTEXT remote_key;
	DAT_VLEN length;
	DAT_VADDR address;
};

static DAT_RETURN try_create(const struct side *side, DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION description,
                             size_t size, DAT_MEM_PRIV_FLAGS rights, DAT_VA_TYPE va_type,
                             struct registration *made)
{
	return dat_lmr_create(side->ia, type, description, size, side->pz, rights, va_type, &made->lmr,
	                      &made->local_key, &made->remote_key, &made->length, &made->address);
}

static DAT_LMR_PARAM lmr_param(DAT_LMR_HANDLE lmr)
{
	DAT_LMR_PARAM param;
	CHECK_OK(dat_lmr_query(lmr, DAT_LMR_FIELD_ALL, &param));
	return param;
}

TEST(region_of_a_region_has_its_own_key_rights_and_life)
{
	pair_connect(&a, &b);
	DAT_REGION_DESCRIPTION model = {.for_lmr_handle = b.memory.lmr};
	struct registration copy;
	CHECK_OK(try_create(&b, DAT_MEM_TYPE_LMR, model, 0, DAT_MEM_PRIV_READ_FLAG, DAT_VA_TYPE_VA, &copy));
	CHECK(copy.address == (uintptr_t)b.memory.bytes && copy.length == MEMORY_SIZE);
	DAT_LMR_PARAM param = lmr_param(copy.lmr);
	CHECK(param.mem_type == DAT_MEM_TYPE_LMR && param.region_desc.for_lmr_handle == b.memory.lmr);
	DAT_RMR_TRIPLET remote = {copy.address, LARGE, copy.remote_key};
	expect_refusal(&a, &b, WRITE, remote);

	CHECK_OK(dat_lmr_free(b.memory.lmr));
	fill(b.memory.bytes, LARGE, 3);
	access_remote(&a, READ, remote);
	check_filled(a.memory.bytes, LARGE, 3);
	b.memory.lmr = copy.lmr;

	DAT_HANDLE wrong[] = {NULL, model.for_lmr_handle, b.pz, a.memory.lmr};
	for (size_t i = 0; i < COUNT_OF(wrong); i++) {
		model.for_lmr_handle = wrong[i];
		CHECK_FAILS(try_create(&b, DAT_MEM_TYPE_LMR, model, 8, 0, DAT_VA_TYPE_VA, &copy),
		            DAT_INVALID_HANDLE);
	}
	pair_close(&a, &b);
}

TEST(region_of_a_region_can_be_in_another_zone)
{
	pair_open(&a, &b);
	DAT_PZ_HANDLE first_zone = b.pz;
	CHECK_OK(dat_pz_create(b.ia, &b.pz));
	replace_ep(&b, usual_ep_attributes());
	pair_join(&a, &b);
	struct registration copy;
	CHECK_OK(try_create(&b, DAT_MEM_TYPE_LMR, (DAT_REGION_DESCRIPTION){.for_lmr_handle = b.memory.lmr}, 0,
	                    ALL_RIGHTS, DAT_VA_TYPE_VA, &copy));
	expect_refusal(&a, &b, READ, remote_span(&b.memory, 0, KIB));
	check_access(&a, (DAT_RMR_TRIPLET){copy.address, KIB, copy.remote_key}, b.memory.bytes);
	CHECK_FAILS(dat_pz_free(first_zone), DAT_INVALID_STATE);
	side_abandon(&b);
	expect_end(&a);
	side_close(&a);
}

TEST(shared_virtual_region_is_the_memory_that_others_map)
{
	pair_connect(&a, &b);
	int file = scratch_file();
	CHECK(file >= 0 && ftruncate(file, MIB) == 0);
	char name[DAT_LMR_COOKIE_SIZE] = "shared";
	uint8_t *views[2];
	struct registration regions[2];
	for (int i = 0; i < 2; i++) {
		views[i] = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
		CHECK(views[i] != MAP_FAILED);
		DAT_REGION_DESCRIPTION shared = {.for_shared_memory = {views[i], &name}};
		CHECK_OK(try_create(&b, DAT_MEM_TYPE_SHARED_VIRTUAL, shared, MIB, ALL_RIGHTS, DAT_VA_TYPE_VA,
		                    &regions[i]));
	}
	for (int i = 0; i < 2; i++) {
		DAT_LMR_PARAM param = lmr_param(regions[i].lmr);
		CHECK_EQ(param.mem_type, DAT_MEM_TYPE_SHARED_VIRTUAL);
		CHECK_EQ(param.region_desc.for_shared_memory.virtual_address, views[i]);
		check_access(&a, (DAT_RMR_TRIPLET){regions[i].address, MIB, regions[i].remote_key},
		             views[!i]);
		CHECK_OK(dat_lmr_free(regions[i].lmr));
	}

	DAT_SHARED_MEMORY wrong[] = {{views[0], NULL}, {NULL, &name}};
	for (size_t i = 0; i < COUNT_OF(wrong); i++)
		CHECK_FAILS(try_create(&b, DAT_MEM_TYPE_SHARED_VIRTUAL,
		                       (DAT_REGION_DESCRIPTION){.for_shared_memory = wrong[i]}, MIB,
		                       ALL_RIGHTS, DAT_VA_TYPE_VA, regions),
		            DAT_INVALID_PARAMETER);
	CHECK(munmap(views[0], MIB) == 0 && munmap(views[1], MIB) == 0 && close(file) == 0);
	pair_close(&a, &b);
}

/* An odd place in the side's memory; but on a device, offsets count only from the start of a page. */
static size_t origin(const struct side *side, size_t odd)
{
	return traits.software ? odd : -(uintptr_t)(side->memory.bytes + odd) % (size_t)getpagesize() + odd;
}

static struct registration zero_based(const struct side *side, size_t offset, size_t size)
{
	REQUIRE(ia_attributes(side).zb_supported, "the adapter has no zero-based addressing");
	struct registration made;
	CHECK_OK(try_create(side, DAT_MEM_TYPE_VIRTUAL,
	                    (DAT_REGION_DESCRIPTION){.for_va = side->memory.bytes + offset}, size, ALL_RIGHTS,
	                    DAT_VA_TYPE_ZB, &made));
	CHECK(made.address == 0 && made.length == size && lmr_param(made.lmr).va_type == DAT_VA_TYPE_ZB);
	return made;
}

/* `whole` starts at zero, and stands for b's memory from `start` on. */
static void check_offsets(DAT_RMR_TRIPLET whole, size_t start)
{
	DAT_SEG_LENGTH size = whole.segment_length;
	DAT_RMR_CONTEXT key = whole.rmr_context;
	check_access(&a, whole, b.memory.bytes + start);
	check_access(&a, (DAT_RMR_TRIPLET){size / 2, size - size / 2, key},
	             b.memory.bytes + start + size / 2);
	expect_refusal(&a, &b, WRITE, (DAT_RMR_TRIPLET){1, size, key});
	expect_refusal(&a, &b, WRITE, (DAT_RMR_TRIPLET){UINT64_MAX, size, key});
	expect_refusal(&a, &b, READ, (DAT_RMR_TRIPLET){(uintptr_t)b.memory.bytes + start, size, key});
}

TEST(peer_names_a_zero_based_region_by_offset)
{
	pair_connect(&a, &b);
	for (size_t i = 0; i <= SIZE_COUNT; i++) {
		size_t size = i < SIZE_COUNT ? sizes[i] : 1;
		note("%zu bytes", size);
		struct registration region = zero_based(&b, origin(&b, 101), size);
		check_offsets((DAT_RMR_TRIPLET){0, (DAT_SEG_LENGTH)size, region.remote_key}, origin(&b, 101));
		CHECK_OK(dat_lmr_free(region.lmr));
	}
	pair_close(&a, &b);
}

TEST(owner_names_a_zero_based_region_by_offset)
{
	pair_connect(&a, &b);
	struct registration here = zero_based(&a, origin(&a, 101), LARGE),
			    there = zero_based(&b, origin(&b, 7), LARGE);
	enum op last = ia_attributes(&a).max_iov_segments_per_rdma_read > 1 ? READ : WRITE;
	for (size_t i = 0; i < SIZE_COUNT; i++) {
		DAT_SEG_LENGTH size = (DAT_SEG_LENGTH)sizes[i];
		DAT_LMR_TRIPLET local[] = {{0, 3, here.local_key}, {3, size - 3, here.local_key}};
		DAT_LMR_TRIPLET room = {0, size, there.local_key};
		for (enum op op = SEND; op <= last; op++) {
			note("%s of %u bytes", op_names[op], size);
			uint8_t *near = a.memory.bytes + origin(&a, 101),
				*far = b.memory.bytes + origin(&b, 7);
			fill(op == READ ? far : near, size, 3 * i + op);
			if (op == SEND)
				CHECK_OK(dat_ep_post_recv(b.ep, 1, &room, cookie_of(0), 0));
			CHECK_OK(try_post(&a, op, 2, local, (DAT_RMR_TRIPLET){0, size, there.remote_key}, 0,
			                  0));
			if (op == SEND)
				expect_received(&b, 0, size);
			expect_done(&a, 0, size);
			check_filled(op == READ ? near : far, size, 3 * i + op);
		}
	}
	CHECK_OK(dat_lmr_free(here.lmr));
	CHECK_OK(dat_lmr_free(there.lmr));
	pair_close(&a, &b);
}

TEST(busy_thread_sends_from_offsets)
{
	pair_connect(&a, &b);
	transfer(&a, &b, SEND, 0, 8);
	struct registration region = zero_based(&a, origin(&a, 101), KIB);
	DAT_LMR_TRIPLET local = {16, 8, region.local_key};
	DAT_EVENT event;
	for (uint64_t round = 0; round < 3; round++) {
		for (int i = 0; i < 3000; i++)
			CHECK_RETURNS(dat_evd_dequeue(a.request_evd, &event), DAT_QUEUE_EMPTY);
		fill(a.memory.bytes + origin(&a, 101) + 16, 8, round);
		post_recv(&b, 0, 8, round);
		CHECK_OK(dat_ep_post_send(a.ep, 1, &local, cookie_of(round), 0));
		expect_received(&b, round, 8);
		expect_done(&a, round, 8);
		check_filled(b.memory.bytes, 8, round);
	}
	CHECK_OK(dat_lmr_free(region.lmr));
	pair_close(&a, &b);
}

TEST(device_refuses_offsets_that_count_from_within_a_page)
{
	REQUIRE(!traits.software, "the library counts from any byte");
	pair_connect(&a, &b);
	size_t start = origin(&b, 1) + 1;
	struct registration region;
	CHECK_FAILS(try_create(&b, DAT_MEM_TYPE_VIRTUAL,
	                       (DAT_REGION_DESCRIPTION){.for_va = b.memory.bytes + start}, KIB, ALL_RIGHTS,
	                       DAT_VA_TYPE_ZB, &region),
	            DAT_MODEL_NOT_SUPPORTED);
	DAT_RMR_HANDLE rmr = new_rmr(&b);
	DAT_RMR_CONTEXT key, earlier = open_window(&b, rmr, 0, 8, REMOTE_RIGHTS).rmr_context;
	DAT_LMR_TRIPLET range = local_span(&b.memory, start, KIB);
	CHECK_FAILS(dat_rmr_bind(rmr, b.memory.lmr, &range, REMOTE_RIGHTS, DAT_VA_TYPE_ZB, b.ep, cookie_of(0),
	                         0, &key),
	            DAT_MODEL_NOT_SUPPORTED);
	CHECK_EQ(rmr_param(rmr).rmr_context, earlier);
	CHECK_OK(dat_rmr_free(rmr));
	pair_close(&a, &b);
}

TEST(small_send_needs_a_key_while_offsets_are_in_use)
{
	REQUIRE(traits.software, "this is how the library itself copies small sends");
	pair_connect(&a, &b);
	struct registration region = zero_based(&a, 0, KIB);
	fill(a.memory.bytes, 8, 1);
	post_send(&a, 0, 8, 0);
	fill(a.memory.bytes, 8, 2); /* With a good key, it has been copied as ever. */
	post_recv(&b, 0, 8, 0);
	expect_received(&b, 0, 8);
	expect_done(&a, 0, 8);
	check_filled(b.memory.bytes, 8, 1);

	DAT_LMR_TRIPLET keyless = {(uintptr_t)a.memory.bytes, 8, 0};
	CHECK_OK(dat_ep_post_send(a.ep, 1, &keyless, cookie_of(0), 0));
	expect_completion(&a, a.request_evd, 0, DAT_DTO_ERR_LOCAL_PROTECTION);
	expect_end(&a);
	expect_end(&b);

	CHECK_OK(dat_lmr_free(region.lmr));
	pair_rejoin(&a, &b);
	post_recv(&b, 0, 8, 0);
	CHECK_OK(dat_ep_post_send(a.ep, 1, &keyless, cookie_of(0), 0));
	expect_received(&b, 0, 8);
	expect_done(&a, 0, 8);
	pair_close(&a, &b);
}

TEST(zero_based_window_counts_from_its_own_start)
{
	pair_connect(&a, &b);
	struct registration region = zero_based(&b, origin(&b, 100), 3 * MIB);
	size_t inside = traits.software ? 11 : (size_t)getpagesize(), start = origin(&b, 100) + inside;
	DAT_RMR_HANDLE rmr = new_rmr(&b);
	for (size_t i = 0; i <= SIZE_COUNT; i++) {
		DAT_RMR_TRIPLET window = {.segment_length = i < SIZE_COUNT ? (DAT_SEG_LENGTH)sizes[i] : 1};
		note("%u bytes", window.segment_length);
		/* The same bytes, through either kind of region. */
		DAT_LMR_TRIPLET range =
			i % 2 ? local_span(&b.memory, start, window.segment_length)
			      : (DAT_LMR_TRIPLET){inside, window.segment_length, region.local_key};
		CHECK_OK(dat_rmr_bind(rmr, i % 2 ? b.memory.lmr : region.lmr, &range, REMOTE_RIGHTS,
		                      DAT_VA_TYPE_ZB, b.ep, cookie_of(i), 0, &window.rmr_context));
		expect_bind(&b, rmr, i, DAT_RMR_BIND_SUCCESS);
		CHECK_EQ(rmr_param(rmr).va_type, DAT_VA_TYPE_ZB);
		check_offsets(window, start);
	}
	CHECK_OK(dat_rmr_free(rmr));
	CHECK_OK(dat_lmr_free(region.lmr));
	pair_close(&a, &b);
}

static DAT_RMR_TRIPLET bind_part(DAT_RMR_HANDLE rmr, const struct registration *region, DAT_VA_TYPE va_type)
{
	DAT_LMR_TRIPLET range = {11, KIB, region->local_key};
	DAT_RMR_TRIPLET window = {va_type == DAT_VA_TYPE_ZB ? 0 : 11, KIB, 0};
	CHECK_OK(dat_rmr_bind(rmr, region->lmr, &range, REMOTE_RIGHTS, va_type, b.ep, cookie_of(0), 0,
	                      &window.rmr_context));
	expect_bind(&b, rmr, 0, DAT_RMR_BIND_SUCCESS);
	return window;
}

TEST(window_for_an_endpoint_counts_from_any_byte_or_as_its_region_does)
{
	pair_connect(&a, &b);
	DAT_RMR_HANDLE rmr = new_rmr_for_ep(&b);
	struct registration region = zero_based(&b, origin(&b, 100), MIB);
	uint8_t *bytes = b.memory.bytes + origin(&b, 100) + 11;
	const DAT_VA_TYPE types[] = {DAT_VA_TYPE_ZB, DAT_VA_TYPE_VA};
	for (size_t i = 0; i < COUNT_OF(types); i++) {
		DAT_RMR_TRIPLET window = bind_part(rmr, &region, types[i]),
				remote = remote_span(&a.memory, 0, KIB);
		check_access(&a, window, bytes);
		fill(a.memory.bytes, KIB, i);
		CHECK_OK(dat_ep_post_rdma_read_to_rmr(b.ep, &window, cookie_of(1), &remote, 0));
		expect_done(&b, 1, KIB);
		check_filled(bytes, KIB, i);
		window.virtual_address++;
		expect_refusal(&a, &b, WRITE, window);
	}
	CHECK_OK(dat_rmr_free(rmr));
	CHECK_OK(dat_lmr_free(region.lmr));
	pair_close(&a, &b);
}
