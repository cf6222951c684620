/* What a key stands for, and the table that finds it. Devices keep their own. */
#pragma once

#include "base/mem/guarded.h"
#include "core/ia.h"

enum region_state { REGION_OPEN, REGION_PENDING, REGION_CLOSED };

/* What a page has been seen to allow. Registering touches none, so this is found out at first use. */
enum page_right { PAGE_UNTRIED, PAGE_READABLE, PAGE_WRITABLE };

/* An LMR, or one binding of an RMR. Only `state` and `pages` change while it is in the table. */
struct region {
	uint32_t key;
	DAT_MEM_PRIV_FLAGS rights;
	struct pz *pz;
	uint64_t base; /* The address by which transfers name its first byte: `start`, or 0. */
	uint64_t start, length;
	_Atomic(_Atomic uint8_t *) pages; /* An enum page_right for each, once a peer has used one. */

	struct rmr *window; /* NULL for an LMR, and then the rest is unused. */
	_Atomic enum region_state state;
	const struct ep *binder; /* With its serial, as it may have been freed. */
	uint32_t binder_serial;
	bool binder_only; /* The window serves no other endpoint. */
};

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
bool keys_create(struct ia *ia);
void keys_destroy(struct ia *ia);

/* Gives it a key, which is never 0. */
bool region_add(struct ia *ia, struct region *region);

/* Once this returns, no transfer is using it or will, but for a straggler: see revocation.h. */
void region_remove(struct ia *ia, struct region *region);

/* With the IA's lock or a busy domain's, for as long as the result is used. */
static inline struct region *region_find(const struct ia *ia, uint32_t key)
{
	const struct key_table *table = atomic_load_explicit(&ia->keys, memory_order_acquire);
	struct region *region = atomic_load_explicit(&table->slots[key & table->mask], memory_order_acquire);
	return region && region->key == key ? region : NULL;
}

/* With this member's domain lock. */
static inline struct region *region_find_for(const struct object *user, const struct ia *ia, uint32_t key)
{
	domain_mark_busy(member_domain(&user->member));
	return region_find(ia, key);
}

static inline bool region_covers(const struct region *region, uint64_t address, uint64_t length)
{
	uint64_t offset = address - region->base;
	return offset <= region->length && length <= region->length - offset;
}

static inline char *region_memory(const struct region *region, uint64_t address)
{
	return (char *)(uintptr_t)(region->start + (address - region->base));
}

static inline size_t region_page(const struct region *region, const char *byte)
{
	return (uintptr_t)byte / PROBED_BYTES - region->start / PROBED_BYTES;
}

bool region_try_pages(struct region *region, const char *memory, uint32_t length, enum page_right needed);

/* Before a peer's transfer touches this part of it, which may be mapped read-only or not at all. */
static inline bool region_pages_allow(struct region *region, const char *memory, uint32_t length,
                                      enum page_right needed)
{
	_Atomic uint8_t *pages = atomic_load_explicit(&region->pages, memory_order_acquire);
	return likely(pages && (uintptr_t)memory % PROBED_BYTES + length <= PROBED_BYTES && length &&
	              atomic_load_explicit(&pages[region_page(region, memory)], memory_order_relaxed) >=
	                      needed) ||
	       region_try_pages(region, memory, length, needed);
}
