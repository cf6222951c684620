/* How a thread waits: it polls for a moment, in case the answer is quick, and then sleeps. */
#pragma once

#include <dat2/udat.h>

#include <stdbool.h>
#include <stdint.h>

/* What the last wait taught about the next. */
struct wait_habits {
	bool slow;    /* The answer took so long that polling for it was wasted. */
	bool crowded; /* Another thread wanted the core. */
	uint64_t no_yield_until_ns;
};

struct waiting {
	uint64_t deadline_ns;
	uint64_t spin_ns, active_ns; /* It polls for so long after it last saw progress. */
	unsigned turns;
	struct wait_habits habits;
};

struct waiting wait_begin(DAT_TIMEOUT timeout, uint64_t spin_ns, struct wait_habits habits);

/* Between two polls, with no lock. Returns whether to poll again rather than sleep. */
bool wait_spin(struct waiting *wait, bool progressed);

/* For a thread whose polls find nothing, with no lock. Whoever it is waiting for may need its core. */
void wait_offer_core(void);

/* Like futex_wait(), and a cancellation point. */
int wait_sleep(struct waiting *wait, _Atomic uint32_t *word, uint32_t expected);
