#include "transport/iwarp/buffers.h"

#include "base/mem/dispose.h"
#include "base/sync/mutex.h"

#include <stdlib.h>

enum { LINE = 64 };

/*
 * From a cache line on: AMD's CPUs copy out of the kernel four times slower to malloc()'s 16 bytes into a
 * page. By hand, as memalign() may not be called under a lock. The byte before says where the block begins.
 */
static uint8_t *allocate(void)
{
	uint8_t *block = malloc(LINE + BUFFER_BYTES);
	if (!block)
		return NULL;
	uint8_t skipped = LINE - (uintptr_t)block % LINE;
	block[skipped - 1] = skipped;
	return block + skipped;
}

static void release(uint8_t *buffer)
{
	dispose(buffer - buffer[-1]);
}

bool buffer_take(struct buffers *buffers, uint8_t **slot)
{
	if (*slot)
		return true;
	mutex_lock(&buffers->mutex, LOCK_OBJECT);
	if (buffers->count)
		*slot = buffers->spare[--buffers->count];
	mutex_unlock(&buffers->mutex);
	if (!*slot)
		*slot = allocate();
	return *slot;
}

void buffer_give(struct buffers *buffers, uint8_t **slot)
{
	if (!*slot)
		return;
	mutex_lock(&buffers->mutex, LOCK_OBJECT);
	bool kept = buffers->count < sizeof buffers->spare / sizeof *buffers->spare;
	if (kept)
		buffers->spare[buffers->count++] = *slot;
	mutex_unlock(&buffers->mutex);
	if (!kept)
		release(*slot);
	*slot = NULL;
}

void buffers_destroy(struct buffers *buffers)
{
	while (buffers->count)
		release(buffers->spare[--buffers->count]);
}
