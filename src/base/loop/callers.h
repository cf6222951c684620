/*
 * Sockets that an adapter's listeners have accepted, until each has said what it wants. Anybody can open one,
 * so they have a deadline and are few: a further one displaces the oldest. Those that have shown a credential
 * are counted apart, so that strangers cannot displace them. All of this needs the loop's lock.
 */
#pragma once

#include "base/list.h"
#include "base/loop/loop.h"

struct callers {
	struct loop *loop;
	uint64_t patience_ns;
	struct caller_queue {
		struct list list; /* The oldest first. */
		size_t count, most;
	} strangers, vouched;
};

/* The first member of a zeroed block from the heap, which is disposed of when the caller is dismissed. */
struct caller {
	/* Set by the listener. `hear` reads what has come, and returns whether it waits for more. */
	bool (*hear)(struct caller *caller);
	void (*forget)(struct caller *caller); /* Optional: frees what the block points to. */
	void *listener;

	struct callers *callers;
	struct caller_queue *among;
	struct watch watch;
	struct timer deadline;
	struct list node;
};

void callers_init(struct callers *callers, struct loop *loop, uint64_t peer_timeout_ns);

/* Takes the block and the descriptor. */
void callers_admit(struct callers *callers, struct caller *caller, int fd);

/* Returns whether there was one to displace. For struct acceptor. */
bool callers_make_room(struct callers *callers);

/* Those of a listener that is closing. */
void callers_dismiss(struct callers *callers, const void *listener);

/* In hear(): it has shown a credential. */
void caller_vouch(struct caller *caller);

/* In hear(): keeps the descriptor from being closed with the caller. */
int caller_take_socket(struct caller *caller);
