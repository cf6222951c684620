#include "core/progress/wait.h"
#include "base/compiler.h"
#include "base/os/clock.h"
#include "base/os/futex.h"

#include <pthread.h>
#include <sched.h>
#include <sys/param.h>

/* Heuristics: docs/internals/heuristics.md has the gain of each. */
enum {
	TURNS_PER_LOOK = 16,   /* At the clock, which costs as much as a few polls. */
	YIELD_AFTER_NS = 4000, /* A peer on another core has answered by then. */
	SWITCHED_NS = 1500,    /* A yield that took longer let another thread run. */
	HOGGED_NS = 500000,    /* And this, one that keeps the core for as long as it may. */
	LONGEST_SLICE_NS = 8000000,
	BANNED_SPIN_NS = 25000, /* The busy thread may be the peer after all. */
	YIELD_BAN = 256,        /* Times as long as that yield took. */
	MOST_SKIPS = 15,
};

struct waiting wait_begin(DAT_TIMEOUT timeout, uint64_t spin_ns, struct wait_habits habits)
{
	uint64_t now = now_ns();
	return (struct waiting){
		.deadline_ns = timeout == DAT_TIMEOUT_INFINITE ? NEVER : now + timeout * NS_PER_US,
		.spin_ns = now < habits.no_yield_until_ns ? MIN(spin_ns, (uint64_t)BANNED_SPIN_NS) : spin_ns,
		.active_ns = now,
		.habits = habits,
	};
}

/*
 * A yield is the quickest way to a peer on this core, but gives an unrelated busy thread a whole time slice.
 * A sleeper gets the core back as soon as its answer comes.
 */
static void yield_core(struct wait_habits *habits, uint64_t now)
{
	sched_yield();
	uint64_t away = now_ns() - now;
	habits->crowded = away > SWITCHED_NS;
	if (away > HOGGED_NS)
		habits->no_yield_until_ns = now + YIELD_BAN * MIN(away, (uint64_t)LONGEST_SLICE_NS);
}

bool wait_spin(struct waiting *wait, bool progressed)
{
	if (progressed)
		wait->habits.slow = false;
	if (wait->habits.slow || !wait->spin_ns)
		return false;
	if (!progressed && !wait->habits.crowded && ++wait->turns % TURNS_PER_LOOK)
		return true;
	uint64_t now = now_ns();
	if (progressed)
		wait->active_ns = now;
	if (now >= wait->deadline_ns || now - wait->active_ns >= wait->spin_ns)
		return false;
	if (now < wait->habits.no_yield_until_ns)
		wait->habits.crowded = false;
	else if (!progressed && (wait->habits.crowded || now - wait->active_ns > YIELD_AFTER_NS))
		yield_core(&wait->habits, now);
	return true;
}

/* While nobody takes it, ever more offers are skipped. */
OUT_OF_LINE void wait_offer_core(void)
{
	/* In this model, the first use cannot allocate. */
	static _Thread_local __attribute__((tls_model("initial-exec"))) unsigned skips, skipped;
	if (skipped++ < skips)
		return;
	skipped = 0;
	uint64_t start = now_ns();
	sched_yield();
	skips = now_ns() - start > SWITCHED_NS ? 0 : MIN(2 * skips + 1, (unsigned)MOST_SKIPS);
}

int wait_sleep(struct waiting *wait, _Atomic uint32_t *word, uint32_t expected)
{
	/* Only around the system call, as libc does for its own. */
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
	int error = futex_wait(word, expected, wait->deadline_ns);
	pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, NULL);
	wait->habits.slow = error == ETIMEDOUT || now_ns() - wait->active_ns > 4 * wait->spin_ns;
	return error;
}
