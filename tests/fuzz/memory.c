#include "memory.h"

#include "asan.h"
#include "fuzz.h"
#include "program.h"

#include <stdalign.h>
#include <string.h>
#include <sys/param.h>

enum { GAP = 64, SMALL = 4096, UNTOUCHED = 0xA5 };

enum kind { OPEN, READ_ONLY, OTHER_ZONE, BEHIND_WINDOW, POSTS, WINDOW, KINDS };

static struct {
	alignas(GAP) uint8_t first_gap[GAP];
	uint8_t open[MOST_BYTES + GAP], read_only[SMALL + GAP], other_zone[SMALL + GAP],
		behind_window[SMALL + GAP], posts[12 * MOST_BYTES + GAP];
} arena;

static struct area {
	uint8_t *start;
	uint32_t size;
	DAT_MEM_PRIV_FLAGS rights;
	DAT_LMR_HANDLE lmr;
	DAT_LMR_CONTEXT local_key;
	DAT_RMR_CONTEXT key;
} areas[KINDS] = {
	[OPEN] = {arena.open, sizeof arena.open - GAP, .rights = (DAT_MEM_PRIV_FLAGS)ALL_RIGHTS},
	[READ_ONLY] = {arena.read_only, sizeof arena.read_only - GAP,
                       .rights = DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_REMOTE_READ_FLAG},
	[OTHER_ZONE] = {arena.other_zone, sizeof arena.other_zone - GAP,
                        .rights = (DAT_MEM_PRIV_FLAGS)ALL_RIGHTS},
	[BEHIND_WINDOW] = {arena.behind_window, sizeof arena.behind_window - GAP,
                           .rights = DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG},
	[POSTS] = {arena.posts, sizeof arena.posts - GAP,
                   .rights = DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG},
	[WINDOW] = {.start = arena.behind_window + GAP, .size = SMALL / 2, .rights = DAT_MEM_PRIV_ALL_FLAG},
};

static DAT_PZ_HANDLE own_zone;
static DAT_RMR_HANDLE window;
static uint32_t lent;

static void seal(void *start, size_t size)
{
	__asan_unpoison_memory_region(start, size);
	memset(start, UNTOUCHED, size);
	__asan_poison_memory_region(start, size);
}

/* The sanitizer does not see what the kernel writes. */
static void check_untouched(const uint8_t *start, size_t size)
{
	__asan_unpoison_memory_region(start, size);
	REQUIRE(!size || (*start == UNTOUCHED && memcmp(start, start + 1, size - 1) == 0));
}

void memory_register(DAT_IA_HANDLE ia, DAT_PZ_HANDLE zone)
{
	seal(&arena, sizeof arena);
	__asan_unpoison_memory_region(areas[OPEN].start, areas[OPEN].size);
	__asan_unpoison_memory_region(areas[READ_ONLY].start, areas[READ_ONLY].size);
	own_zone = zone;
	window = NULL;
	lent = areas[WINDOW].key = 0;
	DAT_PZ_HANDLE other_zone;
	REQUIRE(dat_pz_create(ia, &other_zone) == DAT_SUCCESS);
	for (enum kind kind = 0; kind < WINDOW; kind++) {
		struct area *area = &areas[kind];
		REQUIRE(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL,
		                       (DAT_REGION_DESCRIPTION){.for_va = area->start}, area->size,
		                       kind == OTHER_ZONE ? other_zone : zone, area->rights, DAT_VA_TYPE_VA,
		                       &area->lmr, &area->local_key, &area->key, &(DAT_VLEN){0},
		                       &(DAT_VADDR){0}) == DAT_SUCCESS);
	}
}

void memory_check(void)
{
	if (areas[OPEN].lmr)
		seal(areas[OPEN].start, areas[OPEN].size);
	if (window)
		seal(areas[WINDOW].start, areas[WINDOW].size);
	check_untouched((uint8_t *)&arena, sizeof arena);
}

bool memory_lend(struct pieces *pieces, uint32_t length, unsigned count)
{
	const struct area *area = &areas[POSTS];
	if (!area->lmr || lent + length + count * 2 * GAP > area->size)
		return false;
	for (pieces->count = 0; count; count--) {
		uint32_t part = length / count;
		__asan_unpoison_memory_region(area->start + lent, part);
		pieces->list[pieces->count++] =
			(DAT_LMR_TRIPLET){(uintptr_t)area->start + lent, part, area->local_key};
		lent += roundup(part, (uint32_t)GAP) + GAP;
		length -= part;
	}
	return true;
}

void memory_take_back(const struct pieces *pieces, bool may_have_changed)
{
	for (const DAT_LMR_TRIPLET *piece = pieces->list; piece < pieces->list + pieces->count; piece++) {
		uint8_t *start = (uint8_t *)(uintptr_t)piece->virtual_address;
		if (!may_have_changed || !areas[POSTS].lmr)
			check_untouched(start, piece->segment_length);
		seal(start, piece->segment_length);
	}
}

void memory_revoke(bool of_posts)
{
	struct area *area = &areas[of_posts ? POSTS : OPEN];
	if (!area->lmr || dat_lmr_free(area->lmr) != DAT_SUCCESS)
		return;
	area->lmr = NULL;
	seal(area->start, area->size);
}

DAT_RETURN memory_bind_window(DAT_EP_HANDLE ep, DAT_DTO_COOKIE cookie)
{
	DAT_RETURN status = window ? DAT_SUCCESS : dat_rmr_create_for_ep(own_zone, &window);
	if (status != DAT_SUCCESS)
		return status;
	struct area *area = &areas[WINDOW];
	__asan_unpoison_memory_region(area->start, area->size);
	DAT_LMR_TRIPLET range = {(uintptr_t)area->start, area->size, areas[BEHIND_WINDOW].local_key};
	return dat_rmr_bind(window, areas[BEHIND_WINDOW].lmr, &range, area->rights, DAT_VA_TYPE_VA, ep,
	                    cookie, DAT_COMPLETION_DEFAULT_FLAG, &area->key);
}

DAT_RMR_TRIPLET take_target(uint32_t length)
{
	unsigned choice = take_below(256), kind = choice % 16, place = choice / 16;
	const struct area *area = &areas[kind < KINDS ? kind : OPEN];
	uint64_t last = (uint64_t)area->size - length;
	const uint64_t offsets[16] = {0, 8, 1, 64, 1000, last, last + 1, last + 8, UINT64_MAX, area->size};
	return (DAT_RMR_TRIPLET){(uintptr_t)area->start + offsets[place], length, area->key};
}

uint32_t take_key_to_invalidate(void)
{
	unsigned choice = take_below(16);
	return choice == 15 ? areas[OPEN].key : choice > 12 ? areas[WINDOW].key : 0;
}
