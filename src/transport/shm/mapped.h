/*
 * Regions in memory from dapple_mem_alloc() are offered to every peer, which maps them. It then checks key,
 * range and right itself, and a write, read or atomic is plain loads and stores. Whatever it cannot map, or
 * finds wrong, goes through the ring instead, and gets its error there.
 */
#pragma once

#include "transport/shm/channel.h"

/* An adapter's offers. Each of its links holds a copy. Guarded by the IA's lock. */
struct offering {
	struct links *links;
	struct offers *offers; /* NULL until there is one. */
	void *block;           /* That it lies in. */
};

void offering_add(struct offering *offering, const struct shared_region *region);
void offering_withdraw(struct offering *offering, uint32_t key);
void offering_show(const struct offering *offering, struct link *link);

enum mapped { NOT_MAPPED, MAPPED_LATER, MAPPED_DONE };

/* Carries out and completes the next request, if it can and all before it are complete. */
enum mapped mapped_access(struct channel *channel, const struct work *work);

/* The transport's write_now(). */
bool mapped_write_now(struct conn *conn, uint64_t address, const void *bytes, uint32_t length);

static inline bool may_be_mapped(const struct channel *channel)
{
	return atomic_load_explicit(&channel->offers->count, memory_order_relaxed);
}

void mapped_unmap_all(struct channel *channel);
