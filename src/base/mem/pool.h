/*
 * Memory that keeps its type for the life of the process, so that a stale handle can still be read
 * and refused. A returned item waits behind many others before it is used again.
 */
#pragma once

#include <stddef.h>

struct pool {
	size_t size;
	size_t kept; /* Leading bytes that survive from one use to the next. All start as zeros. */

	void *first, *last; /* Free items. */
	size_t free_count;
	char *unused, *unused_end; /* The rest of the latest slab. */
	void *slabs;
};

/* On cache lines of its own, and zeroed past `kept`. NULL if out of memory. */
void *pool_get(struct pool *pool);
void pool_put(struct pool *pool, void *item);
