/*
 * Writes to a program that is not polling. Its service thread would have to be woken for each, so once it has
 * placed one, it grants the peer that region. The peer then checks the range itself, and writes with one
 * system call for as long as the owner's bell is armed. Whatever it cannot write goes through the ring.
 */
#pragma once

#include "transport/shm/channel.h"

/* The owner's side. The key is one that the peer has just been allowed to write with. */
void grant_give(struct channel *channel, uint32_t key);

/* Returns whether a write to this memory may be under way. */
bool grant_take_back(struct channel *channel, uintptr_t start, size_t length);

/* Since the last call. A poll counts that as work, so that a program which does poll gets its lease. */
bool grant_was_used(struct channel *channel);

/* The writer's side. */
static inline bool may_be_granted(const struct channel *channel)
{
	return atomic_load_explicit(&channel->peer->bell, memory_order_relaxed) == BELL_ARMED &&
	       channel->requester.reaped == channel->requester.tail;
}

/* Carries out and completes the next request, or does nothing. */
bool grant_use(struct channel *channel, const struct work *work);
