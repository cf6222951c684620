#include "transport/verbs/port/helpers.h"

#include "base/mem/dispose.h"
#include "base/os/futex.h"

#include <stdlib.h>

/* A live host answers well within this. It is also how long one dead host can delay a call to another. */
enum { STUCK_NS = 100000000 };

struct helper {
	struct helpers *helpers;
	pthread_t thread;
	bool in_endless_call;
	struct list node;
};

static struct slow_call *take_call(struct helpers *helpers)
{
	struct slow_call *call = container_of(helpers->calls.next, struct slow_call, node);
	list_remove(&call->node);
	helpers->moved = true;
	return call;
}

void helpers_bypass(struct helpers *helpers, struct slow_call *call)
{
	int error = 0;
	without_lock (helpers->loop)
		error = call->call(call);
	call->done(call, error);
}

static void make_calls_here(struct helpers *helpers)
{
	while (!list_empty(&helpers->calls)) {
		struct slow_call *call = take_call(helpers);
		if (!call->endless || !helpers->stopped)
			helpers_bypass(helpers, call);
	}
}

/* The close joins these threads, so it need not count them as it does those without_lock(). */
static void make_call(struct helper *self, struct slow_call *call)
{
	struct loop *loop = self->helpers->loop;
	self->in_endless_call = call->endless;
	fair_unlock(loop->lock);
	pthread_setcancelstate(call->endless ? PTHREAD_CANCEL_ENABLE : PTHREAD_CANCEL_DISABLE, NULL);
	int error = call->call(call);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
	fair_lock(loop->lock);
	self->in_endless_call = false;
	call->done(call, error);
	loop_run_deferred(loop);
}

static void await_call(struct helpers *helpers)
{
	uint32_t seen = atomic_load_explicit(&helpers->doorbell, memory_order_relaxed);
	helpers->idle++;
	fair_unlock(helpers->loop->lock);
	futex_wait(&helpers->doorbell, seen, NEVER);
	fair_lock(helpers->loop->lock);
	helpers->idle--;
}

static void *serve(void *argument)
{
	struct helper *self = argument;
	struct helpers *helpers = self->helpers;
	struct fair_lock *lock = helpers->loop->lock;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
	fair_lock(lock);
	while (!helpers->stopped) {
		if (!list_empty(&helpers->calls)) {
			make_call(self, take_call(helpers));
		} else if (!helpers->idle || list_empty(&self->node)) {
			await_call(helpers);
		} else { /* One that waits is enough. */
			pthread_detach(pthread_self());
			list_remove(&self->node);
			dispose(self);
			break;
		}
	}
	fair_unlock(lock);
	return NULL;
}

static void ring(struct helpers *helpers)
{
	atomic_fetch_add_explicit(&helpers->doorbell, 1, memory_order_relaxed);
	futex_wake(&helpers->doorbell);
}

static bool start_thread(struct helpers *helpers)
{
	struct helper *helper = calloc(1, sizeof *helper);
	if (!helper)
		return false;
	helper->helpers = helpers;
	list_init(&helper->node);
	if (loop_start_thread(helpers->loop, &helper->thread, "dapple-helper", serve, helper) != 0) {
		dispose(helper);
		return false;
	}
	list_append(&helpers->threads, &helper->node);
	return true;
}

static void add_thread(struct job *job)
{
	struct helpers *helpers = container_of(job, struct helpers, start);
	bool added = !helpers->stopped && start_thread(helpers);
	helpers->starting = false;
	if (!added)
		make_calls_here(helpers);
}

static void ask_for_thread(struct helpers *helpers)
{
	if (!helpers->starting)
		loop_defer(helpers->loop, &helpers->start, add_thread);
	helpers->starting = true;
}

static void watch_progress(struct helpers *helpers)
{
	helpers->moved = false;
	helpers->watched = true;
	timer_start(helpers->loop, &helpers->stuck, now_ns() + STUCK_NS);
}

static void check_progress(struct timer *timer)
{
	struct helpers *helpers = container_of(timer, struct helpers, stuck);
	helpers->watched = false;
	if (list_empty(&helpers->calls))
		return;
	if (!helpers->moved && !helpers->idle)
		ask_for_thread(helpers);
	watch_progress(helpers);
}

void helpers_init(struct helpers *helpers, struct loop *loop)
{
	*helpers = (struct helpers){.loop = loop, .stuck.due = check_progress};
	list_init(&helpers->calls);
	list_init(&helpers->threads);
}

void helpers_submit(struct helpers *helpers, struct slow_call *call)
{
	bool first = list_empty(&helpers->calls);
	list_append(&helpers->calls, &call->node);
	if (helpers->idle && first) /* It may not be on the list yet. */
		ring(helpers);
	else if (list_empty(&helpers->threads))
		ask_for_thread(helpers);
	if (!helpers->watched && !helpers->stopped)
		watch_progress(helpers);
}

void helpers_stop(struct helpers *helpers)
{
	helpers->stopped = true;
	timer_stop(helpers->loop, &helpers->stuck);
	loop_await_starts(helpers->loop);
	ring(helpers);
	list_for_each (node, &helpers->threads) {
		struct helper *helper = container_of(node, struct helper, node);
		bool cancels = helper->in_endless_call;
		without_lock (helpers->loop) {
			if (cancels)
				pthread_cancel(helper->thread);
			pthread_join(helper->thread, NULL);
		}
		list_remove(node);
		dispose(helper);
	}
	make_calls_here(helpers);
}
