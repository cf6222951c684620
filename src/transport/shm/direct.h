/*
 * Large transfers go straight from one process's memory to the other's, each side's core copying about half.
 * Whatever goes wrong with that, a refusal by the kernel included, only sends them through a lane instead.
 */
#pragma once

#include "transport/shm/channel.h"

static inline struct direct *direct_of(struct slot *slot)
{
	return slot_data(slot);
}

static inline bool ranges_overlap(uint64_t start, uint64_t length, uint64_t other, uint64_t other_length)
{
	return start >= other ? start - other < other_length : other - start < length;
}

/* Returns an errno. `remote` must lie in shared memory, where the peer can take it back. */
int direct_copy(struct channel *channel, bool to_peer, const struct iovec *local, int count,
                const struct iovec *remote, int remote_count);

enum direct_step { DIRECT_COPIED, DIRECT_PENDING, DIRECT_REFUSED };

/* The responder's share. It follows the speed of the two cores, so that neither waits long for the other. */
uint32_t direct_first_half(const struct channel *channel, uint32_t length);

/* The responder's part. `halves` is its memory for each half, in so many pieces. */
enum direct_step direct_respond(struct channel *channel, struct direct *direct, uint32_t length, bool is_read,
                                struct iovec halves[2][MAX_SEGMENTS], const int counts[2]);

/* The requester's, for its oldest fragment. Returns whether there was anything to help with. */
bool direct_help(struct channel *channel, struct direct *direct, const struct sent *sent);

/* Tells the core whether the peer can reach any memory now. */
void direct_update_exposure(struct channel *channel);

/* Empties an iovec in shared memory if it overlaps this memory, and returns whether it did. */
bool direct_cancel(struct iovec *piece, uintptr_t start, size_t length);

/* Cancels the peer's copies to or from this memory. Returns whether one may be under way. */
bool direct_take_back(struct channel *channel, uintptr_t start, size_t length);

/* Until the peer has left this side's memory, or is seen to be stopped. */
void direct_await_copy(struct channel *channel);
void direct_wake_revoker(struct channel *channel);
