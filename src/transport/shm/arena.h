/*
 * An adapter's arena holds its bounce buffers and its offers, and all of its peers map it. So their size does
 * not depend on how many peers there are. Unless it says otherwise, this needs the IA's lock.
 */
#pragma once

#include "transport/shm/format.h"

/* A mapping of one. */
struct arena {
	struct arena_memory *memory;
	uint32_t buffers;

	/* Of a peer's, which all links to that peer share. */
	uint64_t inode;
	unsigned users;
	struct list node;
};

/* Zeroed at first, but for `peers`. */
struct arenas {
	struct arena own;
	int file;               /* If `own` has memory. */
	_Atomic uint64_t taken; /* A bit for each of its bounce buffers. */
	struct list peers;
};

/* Makes the own one, unless it exists. Without one, everything takes a slower way. */
bool arena_open(struct arenas *arenas);
void arena_close(struct arenas *arenas);

/* A peer's. NULL and errno on failure, which is EPROTO if it is not as the peer says. */
struct arena *arena_map(struct arenas *arenas, int file, uint32_t buffers);
void arena_unmap(struct arena *arena);

/* Any thread may use these two. Searches from `first` on. Returns -1 if a channel that holds so many gets no
 * more. */
int bounce_buffer_take(struct arenas *arenas, uint32_t held, uint32_t first);
void bounce_buffer_return(struct arenas *arenas, uint32_t buffer);
