/* How a thread waits: it polls for a moment, in case the answer is quick, and then sleeps. */
#pragma once

#include "core/evd.h"

struct wait {
	uint64_t deadline_ns;
	uint64_t spin_ns, active_ns; /* It polls for so long after it last saw progress. */
	unsigned turns;
	struct wait_habits habits;
};

/*
 * Programs cancel waiting threads asynchronously, which must not find a lock held. So waits defer
 * cancellation to their sleep. Disabling it would not do: glibc 2.36 acts on a signal already under way.
 */
static inline int wait_defer_cancellation(void)
{
	int type;
	pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, &type);
	return type;
}

struct wait wait_begin(DAT_TIMEOUT timeout, uint64_t spin_ns, struct wait_habits habits);

/* Between two polls, with no lock. Returns whether to poll again rather than sleep. */
bool wait_spin(struct wait *wait, bool progressed);

/* Like futex_wait(), and a cancellation point. */
int wait_sleep(struct wait *wait, _Atomic uint32_t *word, uint32_t expected);
