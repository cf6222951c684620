/*
 * A side in another process, which can be stopped and killed. It runs the steps that the test names, and
 * between them it blocks outside the library.
 */
#pragma once

#include "side.h"

/* `self` is the peer's side, and `other` a copy of the test's. */
typedef void step_function(struct side *self, const struct side *other, uint64_t argument);

#define MAYBE_UNUSED __attribute__((unused))
#define STEP(name)                                                                                           \
	void name(struct side *self MAYBE_UNUSED, const struct side *other MAYBE_UNUSED,                     \
	          uint64_t argument MAYBE_UNUSED)

struct peer {
	pid_t pid;
	int control;
	const struct side *partner;
	struct side side; /* As its latest step left it: good for its address and keys. */
};

void peer_start(struct peer *peer, const struct side *partner);

/* The peer closes its side, with all the usual checks, and exits. */
void peer_finish(struct peer *peer);

void peer_begin(struct peer *peer, step_function *step, uint64_t argument);
void peer_await(struct peer *peer);
void peer_do(struct peer *peer, step_function *step, uint64_t argument); /* Begins and awaits. */

/* Each returns once the signal has had its effect. */
void peer_stop(const struct peer *peer);
void peer_resume(const struct peer *peer);
void peer_kill(struct peer *peer);

/* Returns whether it holds one of the locks that `traits.shares_locks` tells of. peer_stop() avoids that. */
bool peer_stop_anywhere(const struct peer *peer);

/* Like the pair_ functions. */
void peer_join(struct side *side, struct peer *peer);
void peer_connect(struct side *side, struct peer *peer);
void peer_part(struct side *side, struct peer *peer);
void peer_rejoin(struct side *side, struct peer *peer);
void peer_close(struct side *side, struct peer *peer);

/* Sends `size` bytes to the peer and back, and checks them at both ends. */
void peer_echo(const struct side *side, struct peer *peer, size_t size);

/* Steps of general use. */
STEP(listens);
STEP(connects);
STEP(accepts);
STEP(sees_event); /* The argument is the connection event's number. */
STEP(sees_end);

/* The life of a peer process. */
void peer_serve(void);
