/* Cuts requests into fragments, and completes them as the peer carries those out. Each can end the
 * connection. */
#pragma once

#include "transport/shm/channel.h"

/* The transport's send() and send_small(). */
void outbound_issue(struct conn *conn);
bool outbound_post_small(struct conn *conn, const struct work *work);

/* Returns whether it did anything. Without `all`, it may leave that for a later poll. */
bool outbound_reap(struct channel *channel, bool all);

/* A message from the peer has brought its `done`. */
void outbound_hear(struct channel *channel, uint32_t done);

/* Once the peer has no more use for them. */
void outbound_return_buffers(struct channel *channel);
