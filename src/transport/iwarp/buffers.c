#include "transport/iwarp/buffers.h"

#include "base/dispose.h"

#include <stdlib.h>

bool buffer_take(struct buffers *buffers, uint8_t **slot)
{
	if (*slot)
		return true;
	pthread_mutex_lock(&buffers->mutex);
	if (buffers->count)
		*slot = buffers->spare[--buffers->count];
	pthread_mutex_unlock(&buffers->mutex);
	if (!*slot)
		*slot = malloc(BUFFER_BYTES);
	return *slot;
}

void buffer_give(struct buffers *buffers, uint8_t **slot)
{
	if (!*slot)
		return;
	pthread_mutex_lock(&buffers->mutex);
	bool kept = buffers->count < sizeof buffers->spare / sizeof *buffers->spare;
	if (kept)
		buffers->spare[buffers->count++] = *slot;
	pthread_mutex_unlock(&buffers->mutex);
	if (!kept)
		dispose(*slot);
	*slot = NULL;
}

void buffers_destroy(struct buffers *buffers)
{
	while (buffers->count)
		dispose(buffers->spare[--buffers->count]);
}
