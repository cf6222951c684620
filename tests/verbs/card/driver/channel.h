/* The driver's way to the card. Functions returning int give 0 or an errno. */
#pragma once

#include "card/protocol.h"
#include "controls.h"

#include <stdatomic.h>

struct channel {
	int fd;
	handle_t handle;
};

extern _Atomic uint32_t *completion_counts; /* Mapped while a channel is open. */

int channel_open(struct channel *channel);
void channel_close(const struct channel *channel);

/* Blocks unless the descriptor says otherwise. Returns 0, or -1 with errno. */
int channel_take_event(const struct channel *channel, struct call *call);

int ask(struct call *call);

/* Frees a block, as rdma-core does in nearly every call that makes, finds or destroys something. */
void use_heap(void);

/* Destroys the object, and waits until the program has acknowledged the events that it took. */
int destroy(handle_t handle, const uint32_t *acknowledged);
void acknowledge(uint32_t *acknowledged, uint32_t count);
