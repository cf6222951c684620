#include "core/progress/wait.h"
#include "base/compiler.h"
#include "base/os/clock.h"
#include "base/os/futex.h"

#include <pthread.h>
#include <sched.h>

enum {
	TURNS_PER_LOOK = 16,   /* At the clock, which costs as much as a few polls. */
	YIELD_AFTER_NS = 4000, /* A peer on another core has answered by then. */
	SWITCHED_NS = 1500,    /* A yield that took longer let another thread run. */
};

struct waiting wait_begin(DAT_TIMEOUT timeout, uint64_t spin_ns, struct wait_habits habits)
{
	uint64_t now = now_ns();
	return (struct waiting){
		.deadline_ns = timeout == DAT_TIMEOUT_INFINITE ? NEVER : now + timeout * NS_PER_US,
		.spin_ns = spin_ns,
		.active_ns = now,
		.habits = habits,
	};
}

/* Returns whether another thread took the core. */
static bool yield_core(uint64_t now)
{
	sched_yield();
	return now_ns() - now > SWITCHED_NS;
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
	if (!progressed && (wait->habits.crowded || now - wait->active_ns > YIELD_AFTER_NS))
		wait->habits.crowded = yield_core(now);
	return true;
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
