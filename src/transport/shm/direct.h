/*
 * Large transfers go straight from one process's memory to the other's, each side's core copying about half.
 * Whatever goes wrong with that, a refusal by the kernel included, only sends them through bounce buffers.
 */
#pragma once

#include "transport/shm/channel.h"

static inline struct direct *direct_of(struct slot *slot)
{
	return slot_data(slot);
}

/* The requester's side. Fills in a fragment that shows this memory to the peer, unless it returns false. */
bool direct_issue(struct channel *channel, struct direct *direct, struct iovec memory);
void direct_retire(struct channel *channel);

/* For its oldest fragment. Returns whether there was anything to help with. */
bool direct_help(struct channel *channel, struct direct *direct, const struct sent *sent);

/* What comes of a fragment. One whose direct copy was refused is skipped. */
enum step { STEP_DONE, STEP_SKIPPED, STEP_WAIT, STEP_ENDED };

/* The responder's side. `step` is set with OUTCOME_DONE. */
enum outcome direct_respond(struct channel *channel, const struct piece *piece, enum step *step);

/* The transport's revoke(), and half of its still_copies(). */
void direct_revoke(struct conn *conn, uintptr_t start, size_t length);
bool direct_still_copies(struct channel *channel, struct shared_futex *futex);
