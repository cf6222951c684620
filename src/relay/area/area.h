/* One side's view of the memory in format.h. Any thread may use it. */
#pragma once

#include "relay/area/format.h"

#include <stddef.h>

struct area {
	enum party side;
	int socket; /* Borrowed. */
	struct geometry geometry;
	struct area_header *header;
};

bool geometry_valid(const struct geometry *geometry);
size_t area_bytes(const struct geometry *geometry);

struct control *area_control(const struct area *area, uint32_t channel);
uint8_t *area_page(const struct area *area, enum party owner, uint32_t page);

/* The number of a channel that was free and is now in its first state, or -1. */
int32_t area_claim(const struct area *area);

/* Has the other side look at the channel. Never blocks, and is no cancellation point. */
void area_signal(const struct area *area, uint32_t channel);

/* Lets the other side ring again. Returns 0, EPIPE if the other side has left, or EPROTO. */
int area_take_wakeup(const struct area *area);

/* Calls `look` for each channel that was signalled since the last time. */
void area_attend(struct area *area, void (*look)(struct area *area, uint32_t channel));

static inline uint32_t pool_pages(const struct geometry *geometry)
{
	return geometry->segments * pages_for(geometry->segment_bytes);
}

static inline uint32_t ring_index(const struct area *area, uint32_t position)
{
	return (position - FIRST_POSITION) & (area->geometry.depth - 1);
}

static inline struct slot *area_slot(const struct area *area, struct control *control, enum party writer,
                                     uint32_t position)
{
	return (struct slot *)(control + 1) + 2 * ring_index(area, position) + writer;
}

static inline struct completion *area_completion(const struct area *area, struct control *control,
                                                 enum party writer, uint32_t position)
{
	uint32_t depth = area->geometry.depth;
	struct completion *rings = (struct completion *)((struct slot *)(control + 1) + 2 * depth);
	return rings + 2 * ring_index(area, position) + writer;
}

/* Copied once, so that its writer cannot change it between a check and a use. */
static inline struct descriptor slot_read(const struct slot *slot)
{
	struct descriptor descriptor = slot->descriptor;
	atomic_signal_fence(memory_order_seq_cst);
	return descriptor;
}

/* Whether its data lies where it may, on a connection whose segments have this size. */
bool descriptor_valid(const struct area *area, const struct descriptor *descriptor, uint32_t segment_bytes);
