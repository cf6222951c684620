/*
 * The owner's side of memory from dapple_mem_alloc(); mapped.h has the other. Its regions are offered to
 * every peer. A mapping cannot be taken away, so if a peer does not leave a region that has been withdrawn,
 * the owner moves to other pages. With the IA's lock, or for a channel with its domain's.
 */
#pragma once

#include "transport/shm/channel.h"

struct shared_region {
	uint64_t start, length;
	struct file_place place;
};

/* Zeroed at first, but for `arenas`. */
struct offering {
	struct arenas *arenas;
	pthread_mutex_t mutex;         /* Guards `regions`. */
	struct shared_region *regions; /* By their place among the offers, which peers could change. */
};

void offering_add(struct offering *offering, const struct region *region, const struct file_place *file);

/* Returns its place, or OFFERS if it had none. */
uint32_t offering_withdraw(struct offering *offering, uint32_t key);

/* After a withdrawal or the connection's end. Does nothing unless the peer is in the offer at that place. */
enum { ANY_PLACE = OFFERS };
void offering_await_exit(struct offering *offering, struct channel *channel, uint32_t place);

/* Half of the transport's still_copies(). */
bool offering_still_copies(struct channel *channel, struct shared_futex *futex);
