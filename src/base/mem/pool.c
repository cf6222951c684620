#include "base/mem/pool.h"

#include "base/sync/process_lock.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { LINE = 64, SLAB_ITEMS = 64, QUARANTINE = 32 };

PROCESS_LOCK()

static void **next_of(const struct pool *pool, void *item)
{
	return (void **)(void *)((char *)item + pool->size);
}

static void append(struct pool *pool, void *item)
{
	*(pool->free_count++ ? next_of(pool, pool->last) : &pool->first) = item;
	pool->last = item;
}

static void add_slab(struct pool *pool, size_t stride)
{
	void **slab = malloc(LINE + SLAB_ITEMS * stride); /* Untouched until it is used. */
	if (!slab)
		return;
	char *items = (char *)slab + LINE - (uintptr_t)slab % LINE;
	*slab = pool->slabs; /* Only so that leak checkers can find them all. */
	pool->slabs = slab;
	pool->unused = items;
	pool->unused_end = items + SLAB_ITEMS * stride;
}

void *pool_get(struct pool *pool)
{
	size_t stride = (pool->size + sizeof(void *) + LINE - 1) / LINE * LINE;
	lock();
	if (pool->free_count <= QUARANTINE && pool->unused == pool->unused_end)
		add_slab(pool, stride);
	void *item = NULL;
	if (pool->free_count > QUARANTINE) {
		item = pool->first;
		pool->first = *next_of(pool, item);
		pool->free_count--;
	} else if (pool->unused != pool->unused_end) {
		item = memset(pool->unused, 0, stride);
		pool->unused += stride;
	}
	unlock();
	return item;
}

void pool_put(struct pool *pool, void *item)
{
	memset((char *)item + pool->kept, 0, pool->size - pool->kept);
	lock();
	append(pool, item);
	unlock();
}
