/*
 * The benchmark's other process, and a socket to it for everything that is not measured. The first process
 * leads and the second follows. Here and in the rest of the benchmark, a failure ends the program.
 */
#pragma once

#include "base/address.h"

#include <net/if.h>
#include <stddef.h>
#include <sys/types.h>

enum { UNPINNED = -1, PARTNER_TICK_MS = 100, PARTNER_MESSAGE_BYTES = 512 };

struct partner {
	int socket;
	bool leading;   /* This process leads. */
	pid_t follower; /* In a leader that forked it, or else 0. */

	/* Of a partner on another host (remote.h), or else zeros. */
	struct noise *noise; /* Each message is a record. */
	union address address;
	char host[INET6_ADDRSTRLEN + IF_NAMESIZE]; /* That address as text. */
	char ia_name[256];                         /* As it sent it: any bytes. */
};

/* Moves this process to a CPU, unless that is UNPINNED. */
void pin(int cpu);

/* Returns in both processes, each on its CPU. The follower does not outlive the leader. */
struct partner partner_fork(int leader_cpu, int follower_cpu);

/* In the leader: waits for the follower to exit, which it must do with success. */
void partner_join(const struct partner *partner);
void partner_leave(const struct partner *partner);

/* Each message is heard whole, and has at most PARTNER_MESSAGE_BYTES. */
void partner_tell(const struct partner *partner, const void *message, size_t size);
void partner_hear(const struct partner *partner, void *message, size_t size);

/*
 * Whoever waits calls this every PARTNER_TICK_MS, with a count that starts at 0. It fails if the partner is
 * gone or the wait is too long. Counting ticks, not time, lets a suspended run go on.
 */
void partner_tick(const struct partner *partner, unsigned *ticks);
