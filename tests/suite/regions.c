/* Protection zones and memory regions. */
#include "harness/suite.h"

#include <sys/mman.h>

TEST(queries_repeat_what_was_registered)
{
	struct side side;
	side_open(&side, false);
	DAT_PZ_PARAM zone;
	CHECK_OK(dat_pz_query(side.pz, DAT_PZ_FIELD_ALL, &zone));
	CHECK_EQ(zone.ia_handle, side.ia);

	struct region region = new_region(&side, side.memory.bytes + 3, 1001, DAT_MEM_PRIV_ALL_FLAG);
	DAT_LMR_PARAM lmr;
	CHECK_OK(dat_lmr_query(region.lmr, DAT_LMR_FIELD_ALL, &lmr));
	CHECK(lmr.ia_handle == side.ia && lmr.pz_handle == side.pz);
	CHECK(lmr.mem_type == DAT_MEM_TYPE_VIRTUAL && lmr.va_type == DAT_VA_TYPE_VA);
	CHECK(lmr.region_desc.for_va == region.bytes && lmr.length == region.size);
	CHECK(lmr.lmr_context == region.local_key && lmr.rmr_context == region.remote_key);
	CHECK(lmr.registered_address == (uintptr_t)region.bytes && lmr.registered_size == region.size);
	CHECK_EQ(lmr.mem_priv, DAT_MEM_PRIV_ALL_FLAG);
	CHECK(region.remote_key != side.memory.remote_key);

	DAT_LMR_TRIPLET span = local_span(&region, 0, region.size);
	CHECK_OK(dat_lmr_sync_rdma_read(side.ia, &span, 1));
	CHECK_OK(dat_lmr_sync_rdma_write(side.ia, &span, 1));
	CHECK_OK(dat_lmr_free(region.lmr));
	side_close(&side);
}

TEST(remote_key_need_not_be_asked_for)
{
	struct side a, b;
	pair_connect(&a, &b);
	CHECK_OK(dat_lmr_free(a.memory.lmr));
	DAT_VLEN size;
	DAT_VADDR start;
	CHECK_OK(dat_lmr_create(a.ia, DAT_MEM_TYPE_VIRTUAL,
	                        (DAT_REGION_DESCRIPTION){.for_va = a.memory.bytes}, MEMORY_SIZE, a.pz,
	                        DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &a.memory.lmr, &a.memory.local_key,
	                        NULL, &size, &start));
	check_traffic(&a, &b);
	pair_close(&a, &b);
}

TEST(zone_in_use_cannot_be_freed)
{
	const DAT_RETURN in_use = ERROR_WORD(DAT_INVALID_STATE, DAT_INVALID_STATE_PZ_IN_USE);
	struct side a, b;
	pair_connect(&a, &b);
	CHECK_RETURNS(dat_pz_free(a.pz), in_use);
	check_traffic(&a, &b);

	struct side other = a;
	CHECK_OK(dat_pz_create(a.ia, &other.pz));
	struct region region = new_region(&other, a.memory.bytes, 64, ALL_RIGHTS);
	CHECK_RETURNS(dat_pz_free(other.pz), in_use);
	CHECK_OK(dat_lmr_free(region.lmr));
	other = sibling_of(&other);
	CHECK_RETURNS(dat_pz_free(other.pz), in_use);
	free_ep(&other);
	CHECK_OK(dat_pz_free(other.pz));
	pair_close(&a, &b);
}

TEST(region_can_be_freed_under_posted_receives)
{
	struct side a, b;
	pair_open(&a, &b);
	post_receives(&a, 4);
	CHECK_OK(dat_lmr_free(a.memory.lmr));
	pair_join(&a, &b);
	post_receives(&b, 4);
	CHECK_OK(dat_lmr_free(b.memory.lmr));
	a.memory.lmr = b.memory.lmr = NULL;
	pair_part(&a, &b);
	expect_flushed(&a, a.recv_evd, 0, 4);
	expect_flushed(&b, b.recv_evd, 0, 4);
	pair_close(&a, &b);
}

TEST(overlapping_regions_are_independent)
{
	struct side a, b;
	pair_connect(&a, &b);
	struct region first = b.memory;
	b.memory = new_region(&b, first.bytes, MEMORY_SIZE, ALL_RIGHTS);
	CHECK_OK(dat_lmr_free(first.lmr));
	for (enum op op = SEND; op <= READ; op++)
		transfer(&a, &b, op, 0, LARGE);
	pair_close(&a, &b);
}

/* Every kind and size of transfer, into and out of the memory. */
static void use_memory(uint8_t *bytes, size_t size)
{
	struct side a, b;
	pair_connect(&a, &b);
	struct side user = b;
	user.memory = new_region(&b, bytes, size, ALL_RIGHTS);
	for (size_t i = 0; i < SIZE_COUNT && sizes[i] < size; i++)
		for (enum op op = SEND; op <= READ; op++) {
			note("%s of %zu bytes", op_names[op], sizes[i]);
			transfer(&a, &user, op, 1, sizes[i]);
			transfer(&user, &a, op, 1, sizes[i]);
		}
	CHECK_OK(dat_lmr_free(user.memory.lmr));
	pair_close(&a, &b);
}

TEST(stack_can_be_registered)
{
	uint8_t bytes[300 * KIB];
	use_memory(bytes, sizeof(bytes));
}

TEST(static_data_can_be_registered)
{
	static uint8_t bytes[300 * KIB];
	use_memory(bytes, sizeof(bytes));
}

TEST(mapped_file_can_be_registered_and_gets_the_data)
{
	REQUIRE(traits.software, "the kernel does not let a device pin a file's pages");
	FILE *file = tmpfile();
	CHECK(file && ftruncate(fileno(file), MEMORY_SIZE) == 0);
	uint8_t *bytes = mmap(NULL, MEMORY_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fileno(file), 0);
	CHECK(bytes != MAP_FAILED);
	use_memory(bytes, MEMORY_SIZE);

	uint8_t *contents = map_pages(MEMORY_SIZE);
	CHECK_EQ(pread(fileno(file), contents, MEMORY_SIZE, 0), MEMORY_SIZE);
	check_same(contents, bytes, MEMORY_SIZE);
	munmap(bytes, MEMORY_SIZE);
	fclose(file);
}

TEST(read_only_memory_can_be_sent_and_read)
{
	struct side a, b;
	pair_connect(&a, &b);
	uint8_t *bytes = map_pages(LARGE);
	fill(bytes, LARGE, 1);
	CHECK(mprotect(bytes, LARGE, PROT_READ) == 0);
	struct side owner = a;
	owner.memory =
		new_region(&a, bytes, LARGE, DAT_MEM_PRIV_REMOTE_READ_FLAG); /* No local right is needed. */

	post_recv(&b, 0, LARGE, 1);
	post_send(&owner, 0, LARGE, 1);
	expect_received(&b, 1, LARGE);
	expect_done(&a, 1, LARGE);
	check_filled(b.memory.bytes, LARGE, 1);
	fill(b.memory.bytes, LARGE, 2);
	post(&b, &owner, READ, 0, LARGE, 2, 0);
	expect_done(&b, 2, LARGE);
	check_filled(b.memory.bytes, LARGE, 1);
	CHECK_OK(dat_lmr_free(owner.memory.lmr));
	pair_close(&a, &b);
}

TEST(registering_neither_touches_nor_pins)
{
	REQUIRE(traits.software, "a device pins what is registered");
	const size_t size = 256 * MIB, pages = size / (size_t)getpagesize();
	struct side a, b;
	pair_connect(&a, &b);
	struct side user = b;
	user.memory = new_region(&b, map_pages(size), size, ALL_RIGHTS);
	transfer(&a, &user, WRITE, 0, LARGE);

	CHECK(madvise(user.memory.bytes, 4 * MIB, MADV_DONTNEED) == 0); /* Fails on locked pages. */
	uint8_t *resident = map_pages(pages);
	CHECK(mincore(user.memory.bytes, size, resident) == 0);
	for (size_t page = 0; page < pages; page++)
		CHECK_EQ(resident[page] & 1, 0);
	transfer(&a, &user, WRITE, 0, LARGE);
	CHECK_OK(dat_lmr_free(user.memory.lmr));
	pair_close(&a, &b);
}

/* The registration caches of MPI libraries do this. */
TEST(remapped_region_shows_its_new_contents)
{
	REQUIRE(traits.software, "a device keeps the pages that it pinned");
	struct side a, b;
	pair_connect(&a, &b);
	struct side user = a;
	user.memory = new_region(&a, map_pages(MIB), MIB, ALL_RIGHTS);
	for (enum op op = SEND; op <= READ; op++) {
		transfer(&user, &b, op, 0, MIB);
		CHECK_EQ(mmap(user.memory.bytes, MIB, PROT_READ | PROT_WRITE,
		              MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
		         user.memory.bytes);
		transfer(&user, &b, op, 0, MIB);
		transfer(&b, &user, op, 0, MIB);
	}
	CHECK_OK(dat_lmr_free(user.memory.lmr));
	pair_close(&a, &b);
}
