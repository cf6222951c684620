/*
 * Hands out one half of a pool. A segment belongs to one connection at a time, which may put several pieces
 * into it, each from the start of a page. Any thread may use the pool, but only one at a time a holding.
 */
#pragma once

#include "relay/area/format.h"

struct segments {
	uint32_t count, pages_each;
	_Atomic uint32_t held;
	struct bitmap claimed;
	uint16_t *pieces; /* In each segment. */
};

/* One connection's share. Zeroed, it is empty. */
struct holding {
	uint32_t segments;
	uint32_t next_page, pages_left; /* Of the segment that it is filling. */
};

/* On zeroed memory. False if there is no memory for it. */
bool segments_init(struct segments *pool, const struct geometry *geometry);
void segments_destroy(struct segments *pool);

/* These two return a piece's first page, or -1: in the segment that is being filled, or in a new one. */
int32_t segments_add_piece(struct segments *pool, struct holding *holding, uint32_t length);
int32_t segments_take(struct segments *pool, struct holding *holding, uint32_t length);

/* Returns whether that has freed its segment. */
bool segments_remove_piece(struct segments *pool, struct holding *holding, uint32_t page);
