/* What a key stands for: an LMR, or one binding of an RMR, which is called a window. */
#pragma once

#include "core/object/pz.h"

enum region_state { REGION_OPEN, REGION_PENDING, REGION_CLOSED };

/* The first member of the back end's own. Transfers see no change to it but in `state`. */
struct region {
	uint32_t key, remote_key; /* Which is the same for a window. */
	DAT_MEM_PRIV_FLAGS rights;
	struct pz *pz;
	uint64_t base; /* The address by which transfers name its first byte: `start`, or 0. */
	uint64_t start, length;

	struct rmr *rmr; /* NULL for an LMR, and then only `lmr` is used of the rest. */
	_Atomic enum region_state state;
	const struct object *binder; /* An endpoint. With its serial, as it may have been freed. */
	uint32_t binder_serial;
	bool binder_only; /* The window serves no other endpoint. */

	/* Guarded by the IA's lock. */
	struct list of_rmr, of_lmr;
	struct lmr *lmr;
};

static inline bool region_covers(const struct region *region, uint64_t address, uint64_t length)
{
	uint64_t end;
	return !__builtin_add_overflow(address - region->base, length, &end) && end <= region->length;
}

static inline char *region_memory(const struct region *region, uint64_t address)
{
	return (char *)(uintptr_t)(region->start + (address - region->base));
}

static inline enum region_state region_state(const struct region *region)
{
	return atomic_load_explicit(&region->state, memory_order_acquire);
}

static inline void region_set_state(struct region *region, enum region_state state)
{
	atomic_store_explicit(&region->state, state, memory_order_seq_cst);
}

static inline bool window_serves(const struct region *window, const struct object *ep)
{
	return region_state(window) == REGION_OPEN &&
	       (!window->binder_only || (window->binder == ep && window->binder_serial == object_serial(ep)));
}
