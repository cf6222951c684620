/* Large buffers that connections hold only while they are busy, so that an idle one costs little. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

enum {
	BUFFER_BYTES = 1152 * 1024,
	COPY_BYTES = 336 * 1024, /* As much of one as stays in a core's own cache. */
	SEALED_AT =
		BUFFER_BYTES / 2, /* A private connection has plain text before this, and records after. */
};

/* Ready for use when zeroed, and under any lock. */
struct buffers {
	pthread_mutex_t mutex;
	unsigned count;
	uint8_t *spare[8];
};

/* Fills an empty slot. False if memory is short. */
bool buffer_take(struct buffers *buffers, uint8_t **slot);

/* Empties the slot. */
void buffer_give(struct buffers *buffers, uint8_t **slot);

void buffers_destroy(struct buffers *buffers);
