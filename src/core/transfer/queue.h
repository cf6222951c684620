/* A ring of posted operations. It grows as it is used, so a deep queue costs nothing until it is filled. */
#pragma once

#include "base/sync/lock.h"
#include "core/status/format.h"
#include "core/work.h"

#include <stddef.h>

/* Zeroed, it is empty and takes nothing. It needs its `level` before anything else. */
struct queue {
	char *slots;
	uint32_t stride, capacity; /* The capacity is 0 or a power of two. */
	uint32_t mask;             /* One less. */
	uint32_t head, count;
	uint32_t lent; /* Places that are kept: for the return of what queue_lend() took, or for a bind. */
	uint32_t depth, max_segments;
	struct queue_level *level; /* A copy for `dapple status`. */
};

/* After a change to `depth`, or to the `lent` of an SRQ. */
static inline void queue_publish(const struct queue *queue)
{
	*queue->level = (struct queue_level){queue->count, queue->lent, queue->depth};
}

/* Keeps what is queued. False if memory is short, and then nothing has changed. */
bool queue_shape(struct queue *queue, uint32_t depth, uint32_t max_segments);
void queue_destroy(struct queue *queue);
bool queue_grow(struct queue *queue);

static inline struct work *queue_at(const struct queue *queue, uint32_t number)
{
	uint32_t offset = ((queue->head + number) & queue->mask) * queue->stride;
	return (struct work *)(void *)(queue->slots + offset);
}

/* The slot after the last, which queue_push() adds to the queue. NULL if it is full or memory is short. */
static inline struct work *queue_vacancy(struct queue *queue)
{
	uint32_t used = queue->count + queue->lent;
	if (unlikely(used >= queue->depth) || (unlikely(used == queue->capacity) && !queue_grow(queue)))
		return NULL;
	return queue_at(queue, queue->count);
}

static inline void queue_push(struct queue *queue)
{
	queue->level->count = ++queue->count;
}

static inline void queue_pop_many(struct queue *queue, uint32_t count)
{
	queue->head += count;
	queue->count -= count;
	queue->level->count = queue->count;
}

static inline void queue_pop(struct queue *queue)
{
	queue_pop_many(queue, 1);
}

/* Moves the first of `from` to `to`, which is empty and has the same shape and room for one; and back. */
void queue_lend(struct queue *from, struct queue *to);
void queue_take_back(struct queue *from, struct queue *to);
