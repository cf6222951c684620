/*
 * Sockets that an adapter's listeners have accepted, until each has said what it wants. Anybody can open one,
 * so they have a deadline and are few: a further one displaces the oldest. Those that have shown a credential
 * are counted apart, so that strangers cannot displace them. All of this needs the loop's lock.
 */
#pragma once

#include "base/list.h"
#include "base/loop/acceptor.h"

struct caller;

struct caller_ops {
	size_t size; /* Of the transport's own record of one, which starts with struct caller and is zeroed.
	              */
	bool (*hear)(struct caller *caller); /* Reads what has come, and returns whether it waits for more. */
	void (*forget)(struct caller *caller); /* Optional: frees what that record points to. */
};

struct callers {
	const struct caller_ops *ops;
	struct loop *loop;
	uint64_t patience_ns;
	struct caller_queue {
		struct list list; /* The oldest first. */
		size_t count, most;
	} strangers, vouched;
};

/* A listening socket. A listener may have several. */
struct entrance {
	struct acceptor acceptor;
	struct callers *callers;
	void *listener;
};

struct caller {
	void *listener;
	union address peer;

	struct callers *callers;
	struct caller_queue *among;
	struct watch watch;
	struct timer deadline;
	struct list node;
};

void callers_init(struct callers *callers, const struct caller_ops *ops, struct loop *loop,
                  uint64_t peer_timeout_ns);

/* Takes the socket as acceptor_start() does. */
int entrance_open(struct entrance *entrance, struct callers *callers, void *listener, uint64_t qualifier,
                  int socket);

/* Dismisses its listener's callers too. */
void entrance_close(struct entrance *entrance);

/* In hear(): it has shown a credential. */
void caller_vouch(struct caller *caller);

/* In hear(): keeps the descriptor from being closed with the caller. */
int caller_take_socket(struct caller *caller);
