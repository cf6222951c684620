#include "core/transfer/queue.h"

#include "base/mem/dispose.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static bool reallocate(struct queue *queue, uint32_t capacity, uint32_t stride)
{
	char *slots = malloc((size_t)capacity * stride);
	if (!slots)
		return false;
	for (uint32_t i = 0; i < queue->count; i++)
		memcpy(slots + (size_t)i * stride, queue_at(queue, i), queue->stride);
	dispose(queue->slots);
	queue->slots = slots;
	queue->stride = stride;
	queue->capacity = capacity;
	queue->mask = capacity - 1;
	queue->head = 0;
	return true;
}

bool queue_shape(struct queue *queue, uint32_t depth, uint32_t max_segments)
{
	size_t body = MAX(max_segments * sizeof(DAT_LMR_TRIPLET), (size_t)INLINE_BYTES);
	uint32_t stride = (uint32_t)(offsetof(struct work, segments) + body);
	if (stride > queue->stride) {
		if (queue->capacity && !reallocate(queue, queue->capacity, stride))
			return false;
		queue->stride = stride;
	}
	queue->depth = depth;
	queue->max_segments = max_segments;
	queue_publish(queue);
	return true;
}

void queue_destroy(struct queue *queue)
{
	dispose(queue->slots);
}

OUT_OF_LINE bool queue_grow(struct queue *queue)
{
	return reallocate(queue, queue->capacity ? 2 * queue->capacity : 4, queue->stride);
}

static void copy_receive(struct work *to, const struct work *from)
{
	memcpy(to, from, offsetof(struct work, segments) + from->segment_count * sizeof *from->segments);
}

void queue_lend(struct queue *from, struct queue *to)
{
	copy_receive(queue_at(to, 0), queue_at(from, 0));
	queue_push(to);
	queue_pop(from);
	from->lent++;
}

void queue_take_back(struct queue *from, struct queue *to)
{
	from->lent--;
	from->head--;
	queue_push(from);
	copy_receive(queue_at(from, 0), queue_at(to, 0));
	queue_pop(to);
}
