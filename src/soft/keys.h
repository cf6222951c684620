/* The table that finds a region by its key. */
#pragma once

#include "base/mem/guarded.h"
#include "core/object/region.h"
#include "core/transfer/ep.h"
#include "soft/soft.h"

/* What a page has been seen to allow. Registering touches none, so this is found out at first use. */
enum page_right { PAGE_UNTRIED, PAGE_READABLE, PAGE_WRITABLE };

struct soft_region {
	struct region region;
	_Atomic(_Atomic uint8_t *) pages; /* An enum page_right for each, once a peer has used one. */
	uintptr_t first_page;
	bool shared; /* See zero_copy_share(). */
};

static inline struct soft_region *soft_region_of(struct region *region)
{
	return container_of(region, struct soft_region, region);
}

/*
 * Keys are random, and drawn until their low bits name a free slot. So a key cannot be guessed, a stale
 * one matches nothing, a look-up is one probe, and no two collide when the table doubles.
 */
struct key_table {
	uint32_t mask, count;
	struct key_table *older; /* Kept until the IA closes, as a reader may still be in it. */
	_Atomic(struct region *) slots[];
};

/* These need the IA's lock and no domain's. */
bool keys_create(struct soft *soft);
void keys_destroy(struct soft *soft);

/* Gives it a key, which is never 0. */
bool keys_add(struct soft *soft, struct region *region);

/* Transfers that have found it may go on until they let go of their lock. */
void keys_remove(struct soft *soft, const struct region *region);

/* With the IA's lock or a busy domain's, for as long as the result is used. */
static inline struct region *region_find(const struct ia *ia, uint32_t key)
{
	const struct key_table *table = atomic_load_explicit(&soft_of(ia)->keys, memory_order_acquire);
	struct region *region = atomic_load_explicit(&table->slots[key & table->mask], memory_order_acquire);
	return region && region->key == key ? region : NULL;
}

/* With the endpoint's domain lock. */
static inline struct region *region_find_for(const struct ep *ep, uint32_t key)
{
	domain_mark_busy(member_domain(&ep->object.member));
	return region_find(ep->ia, key);
}

static inline size_t region_page(struct region *region, const char *byte)
{
	return (uintptr_t)byte / PROBED_BYTES - soft_region_of(region)->first_page;
}

bool region_try_pages(struct region *region, const char *memory, uint32_t length, enum page_right needed);

/* Before a peer's transfer touches this part of it, which may be mapped read-only or not at all. */
static inline bool region_pages_allow(struct region *region, const char *memory, uint32_t length,
                                      enum page_right needed)
{
	_Atomic uint8_t *pages = atomic_load_explicit(&soft_region_of(region)->pages, memory_order_acquire);
	bool in_one_page = ((uintptr_t)memory ^ ((uintptr_t)memory + length - 1)) < PROBED_BYTES;
	return likely(pages && in_one_page &&
	              atomic_load_explicit(&pages[region_page(region, memory)], memory_order_relaxed) >=
	                      needed) ||
	       region_try_pages(region, memory, length, needed);
}
