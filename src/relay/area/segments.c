#include "relay/area/segments.h"

#include <stdlib.h>

bool segments_init(struct segments *pool, const struct geometry *geometry)
{
	pool->count = geometry->segments;
	pool->pages_each = pages_for(geometry->segment_bytes);
	pool->pieces = calloc(pool->count, sizeof *pool->pieces);
	return pool->pieces;
}

void segments_destroy(struct segments *pool)
{
	free(pool->pieces);
}

int32_t segments_add_piece(struct segments *pool, struct holding *holding, uint32_t length)
{
	uint32_t page = holding->next_page, pages = pages_for(length);
	if (pages > holding->pages_left)
		return -1;
	holding->next_page += pages;
	holding->pages_left -= pages;
	pool->pieces[page / pool->pages_each]++;
	return (int32_t)page;
}

int32_t segments_take(struct segments *pool, struct holding *holding, uint32_t length)
{
	int32_t segment = bitmap_claim(&pool->claimed, pool->count);
	if (segment < 0)
		return -1;
	atomic_fetch_add_explicit(&pool->held, 1, memory_order_relaxed);
	*holding = (struct holding){holding->segments + 1, (uint32_t)segment * pool->pages_each,
	                            pool->pages_each};
	return segments_add_piece(pool, holding, length);
}

bool segments_remove_piece(struct segments *pool, struct holding *holding, uint32_t page)
{
	uint32_t segment = page / pool->pages_each;
	if (--pool->pieces[segment])
		return false;
	if (holding->next_page / pool->pages_each == segment)
		holding->pages_left = 0;
	holding->segments--;
	atomic_fetch_sub_explicit(&pool->held, 1, memory_order_relaxed);
	bitmap_remove(&pool->claimed, segment);
	return true;
}
