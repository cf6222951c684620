/* The threads that make slow calls, in an order of events that a busy host brings about. */
#include "base/os/futex.h"
#include "transport/verbs/port/helpers.h"

#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { PATIENCE_S = 60 };

static struct fair_lock lock = {.rank = LOCK_ADAPTER};
static struct loop loop;
static struct helpers helpers;
static _Atomic uint32_t unfinished = 2;

static int succeed(struct slow_call *call)
{
	(void)call;
	return 0;
}

static void count(struct slow_call *call, int error)
{
	(void)call;
	if (!error && atomic_fetch_sub_explicit(&unfinished, 1, memory_order_release) == 1)
		futex_wake(&unfinished);
}

static struct slow_call first = {.call = succeed, .done = count}, second = {.call = succeed, .done = count};

/* Whoever starts a thread calls this last, with no lock. So it stands for being held up there. */
int __wrap_pthread_setname_np(pthread_t thread, const char *name);
int __wrap_pthread_setname_np(pthread_t thread, const char *name)
{
	(void)thread;
	for (bool idle = strcmp(name, "dapple-helper") != 0; !idle; sched_yield()) {
		fair_lock(&lock);
		idle = helpers.idle;
		if (idle)
			helpers_submit(&helpers, &second);
		fair_unlock(&lock);
	}
	return 0;
}

static void call_reaches_a_thread_that_is_idle_before_its_start_is_over(void **state)
{
	(void)state;
	loop_init(&loop, &lock);
	helpers_init(&helpers, &loop);
	fair_lock(&lock);
	assert_int_equal(loop_start(&loop), 0);
	helpers_submit(&helpers, &first);
	loop_run_deferred(&loop);
	fair_await_zero(&lock, &unfinished, PATIENCE_S * NS_PER_S);
	uint32_t left = atomic_load_explicit(&unfinished, memory_order_acquire);
	helpers_stop(&helpers);
	loop_stop(&loop);
	loop_destroy(&loop);
	fair_unlock(&lock);
	assert_int_equal(left, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(call_reaches_a_thread_that_is_idle_before_its_start_is_over),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
