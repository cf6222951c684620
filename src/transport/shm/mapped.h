/*
 * Regions that the peer offers (see offers.h) are mapped. This side then checks key, range and right itself,
 * and a write, read or atomic is plain loads and stores. Whatever it cannot map, or finds wrong, goes through
 * the ring instead, and gets its error there.
 */
#pragma once

#include "transport/shm/channel.h"

static inline bool may_be_mapped(const struct channel *channel)
{
	const struct arena *arena = link_peer_arena(channel->user.link);
	return arena && atomic_load_explicit(&arena->memory->offers.count, memory_order_relaxed);
}

enum mapped {
	NOT_MAPPED,
	MAPPED_LATER, /* Once all earlier requests are complete. */
	MAPPED_MOVED,
	MAPPED_LOST, /* The owner moved to other pages meanwhile, and may or may not have had the access. */
};

/* Carries out up to MAX_MAPPED_PIECE of the next request, and adds that to `moved`. Completes it at its end.
 */
enum mapped mapped_access(struct channel *channel, const struct work *work, uint32_t *moved);

/* The transport's write_now(). */
bool mapped_write_now(struct conn *conn, uint64_t address, const void *bytes, uint32_t length);

void mapped_unmap_all(struct channel *channel);
