#include "memory.h"

#include <sys/mman.h>

#define UNWATCHED __attribute__((no_sanitize("thread")))

typedef uint64_t any_word __attribute__((aligned(1), may_alias));

DAT_RETURN try_register(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, void *bytes, size_t size,
                        DAT_MEM_PRIV_FLAGS rights, struct region *region)
{
	*region = (struct region){.bytes = bytes, .size = size};
	DAT_VLEN covered;
	DAT_VADDR start;
	DAT_RETURN status = dat_lmr_create(
		ia, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){.for_va = bytes}, size, pz, rights,
		DAT_VA_TYPE_VA, &region->lmr, &region->local_key, &region->remote_key, &covered, &start);
	if (status == DAT_SUCCESS)
		CHECK(start <= (uintptr_t)bytes && start + covered >= (uintptr_t)bytes + size);
	return status;
}

DAT_LMR_TRIPLET local_span(const struct region *region, size_t offset, size_t size)
{
	return (DAT_LMR_TRIPLET){(uintptr_t)region->bytes + offset, (DAT_SEG_LENGTH)size, region->local_key};
}

DAT_RMR_TRIPLET remote_span(const struct region *region, size_t offset, size_t size)
{
	return (DAT_RMR_TRIPLET){(uintptr_t)region->bytes + offset, (DAT_SEG_LENGTH)size, region->remote_key};
}

uint8_t *map_pages(size_t size)
{
	void *pages =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	CHECK(pages != MAP_FAILED);
	return pages;
}

/* Differs from word to word and from pattern to pattern, so that a misplaced piece shows. */
#define PATTERN_WORD(pattern, offset) ((((pattern) + 1) * 0xd1342543de82ef95 + (offset)) * 0x9e3779b97f4a7c15)
#define PATTERN_BYTE(pattern, offset) ((uint8_t)(PATTERN_WORD(pattern, offset) >> 56))

UNWATCHED void fill(uint8_t *bytes, size_t size, uint64_t pattern)
{
	size_t at = 0;
	for (; at + 8 <= size; at += 8)
		*(any_word *)(bytes + at) = PATTERN_WORD(pattern, at);
	for (; at < size; at++)
		bytes[at] = PATTERN_BYTE(pattern, at);
}

/* From the end backwards: a body that lags behind its tail is likeliest to show there. */
UNWATCHED void check_filled(const uint8_t *bytes, size_t size, uint64_t pattern)
{
	size_t at = size;
	while (at % 8) {
		at--;
		if (bytes[at] != PATTERN_BYTE(pattern, at))
			fail_test("byte %zu of %zu is wrong", at, size);
	}
	while (at) {
		at -= 8;
		if (*(const any_word *)(bytes + at) != PATTERN_WORD(pattern, at))
			fail_test("the word at byte %zu of %zu is wrong", at, size);
	}
}

UNWATCHED void check_same(const uint8_t *bytes, const uint8_t *expected, size_t size)
{
	for (size_t at = 0; at < size; at++)
		if (bytes[at] != expected[at])
			fail_test("byte %zu of %zu is %#x, not %#x", at, size, bytes[at], expected[at]);
}

UNWATCHED uint64_t load(const uint8_t *bytes, size_t width)
{
	if (width == 8)
		return __atomic_load_n((const uint64_t *)bytes, __ATOMIC_ACQUIRE);
	if (width == 4)
		return __atomic_load_n((const uint32_t *)bytes, __ATOMIC_ACQUIRE);
	return __atomic_load_n(bytes, __ATOMIC_ACQUIRE);
}

UNWATCHED void store(uint8_t *bytes, size_t width, uint64_t value)
{
	void *place = bytes;
	if (width == 8)
		__atomic_store_n((uint64_t *)place, value, __ATOMIC_RELEASE);
	else if (width == 4)
		__atomic_store_n((uint32_t *)place, (uint32_t)value, __ATOMIC_RELEASE);
	else
		__atomic_store_n((uint8_t *)place, (uint8_t)value, __ATOMIC_RELEASE);
}
