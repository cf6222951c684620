/*
 * Large transfers go straight from one process's memory to the other's, each side's core copying one half.
 * Whatever goes wrong with that, a refusal by the kernel included, only sends them through a lane instead.
 */
#pragma once

#include "transport/shm/channel.h"

static inline struct direct *direct_of(struct slot *slot)
{
	return slot_data(slot);
}

enum direct_step { DIRECT_COPIED, DIRECT_PENDING, DIRECT_REFUSED };

/* The responder's part. `halves` is its memory for each half, in so many pieces. */
enum direct_step direct_respond(struct channel *channel, struct direct *direct, bool is_read,
                                struct iovec halves[2][MAX_SEGMENTS], const int counts[2]);

/* The requester's, for its oldest fragment. Returns whether there was anything to help with. */
bool direct_help(struct channel *channel, struct direct *direct, const struct sent *sent);

/* Tells the core whether the peer can reach any memory now. */
void direct_update_exposure(struct channel *channel);

/* Once this returns, the peer cannot touch this memory. Waits at most for a copy that is under way. */
void direct_revoke(struct conn *conn, uintptr_t start, size_t length);

/* Until the peer has left this side's memory, or is seen to be stopped. */
void direct_await_copy(struct channel *channel);
void direct_wake_revoker(struct channel *channel);
