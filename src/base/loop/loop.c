#include "base/loop/loop.h"
#include "base/sync/mutex.h"

#include "base/list.h"
#include "base/log.h"
#include "base/mem/dispose.h"
#include "base/mem/guarded.h"
#include "base/os/fd.h"
#include "base/os/futex.h"
#include "base/os/thread.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/timerfd.h>

enum { BATCH = 64 }; /* Events, and timers, handled before others get the lock. */

static const uint64_t ALARM_EVENT = UINT64_MAX;

void loop_init(struct loop *loop, struct fair_lock *lock)
{
	*loop = (struct loop){
		.lock = lock,
		.epoll_fd = -1,
		.timer_fd = -1,
		.timer_mutex = PTHREAD_MUTEX_INITIALIZER,
		.alarm_ns = NEVER,
	};
}

/* Also clears an alarm that has fired. Needs timer_mutex. */
static void set_alarm(struct loop *loop, uint64_t deadline_ns)
{
	struct itimerspec when = {0};
	if (deadline_ns != NEVER)
		when.it_value = timespec_of(deadline_ns | 1); /* Zero would mean never. */
	timerfd_settime(loop->timer_fd, TFD_TIMER_ABSTIME, &when, NULL);
	loop->alarm_ns =
		loop->timer_fd < 0 ? NEVER : deadline_ns; /* Early timers wait for the first event. */
}

OUT_OF_LINE void timer_start(struct loop *loop, struct timer *timer, uint64_t deadline_ns)
{
	mutex_lock(&loop->timer_mutex, LOCK_TIMERS);
	heap_remove(&loop->timers, &timer->node);
	/* Jobs queue behind what is due, so one that keeps restarting itself runs once a round. */
	timer->node.key = deadline_ns ? deadline_ns : now_ns();
	heap_insert(&loop->timers, &timer->node);
	if (!loop->awake && deadline_ns < loop->alarm_ns)
		set_alarm(loop, deadline_ns);
	mutex_unlock(&loop->timer_mutex);
}

void timer_postpone(struct loop *loop, struct timer *timer, uint64_t deadline_ns)
{
	timer_start(loop, timer, deadline_ns);
	mutex_lock(&loop->timer_mutex, LOCK_TIMERS);
	bool is_call = loop->alarm_ns == 0; /* To run a job, or to stop. */
	if (!loop->awake && !is_call && loop->timers && loop->alarm_ns < loop->timers->key)
		set_alarm(loop, loop->timers->key);
	mutex_unlock(&loop->timer_mutex);
}

void timer_stop(struct loop *loop, struct timer *timer)
{
	mutex_lock(&loop->timer_mutex, LOCK_TIMERS);
	heap_remove(&loop->timers, &timer->node);
	mutex_unlock(&loop->timer_mutex);
}

/* Comes and goes with timer_mutex. */
static void run_due(struct loop *loop, size_t most)
{
	uint64_t now = loop->timers ? now_ns() : 0;
	for (size_t i = 0; i < most && loop->timers && loop->timers->key <= now; i++) {
		struct timer *timer = container_of(loop->timers, struct timer, node);
		heap_remove(&loop->timers, &timer->node);
		mutex_unlock(&loop->timer_mutex);
		timer->due(timer);
		loop_run_deferred(loop);
		mutex_lock(&loop->timer_mutex, LOCK_TIMERS);
	}
}

/* Returns whether more are due. */
static bool run_timers(struct loop *loop, bool alarm_fired)
{
	mutex_lock(&loop->timer_mutex, LOCK_TIMERS);
	run_due(loop, BATCH);
	uint64_t next = loop->timers ? loop->timers->key : NEVER;
	loop->awake = next <= now_ns();
	if (!loop->awake && (alarm_fired || next < loop->alarm_ns))
		set_alarm(loop, next);
	bool more = loop->awake;
	mutex_unlock(&loop->timer_mutex);
	return more;
}

static void dispatch(struct loop *loop, const struct epoll_event *event)
{
	struct watch *watch = loop->watches[(uint32_t)event->data.u64];
	if (watch && watch->generation == event->data.u64 >> 32)
		watch->ready(watch, event->events);
}

static void *run(void *argument)
{
	struct loop *loop = argument;
	thread_prefer_short_turns();
	copies_are_guarded = true;
	for (bool busy = false;;) {
		struct epoll_event events[BATCH];
		int count = epoll_wait(loop->epoll_fd, events, BATCH, busy ? 0 : -1);
		fair_lock(loop->lock);
		if (loop->stopping)
			break;
		mutex_lock(&loop->timer_mutex, LOCK_TIMERS);
		loop->awake = true;
		mutex_unlock(&loop->timer_mutex);

		bool alarm_fired = false;
		for (int i = 0; i < count; i++) {
			if (events[i].data.u64 == ALARM_EVENT)
				alarm_fired = true;
			else
				dispatch(loop, &events[i]);
		}
		loop_run_deferred(loop);
		busy = run_timers(loop, alarm_fired) || loop->stopping; /* A handler may have stepped out. */
		fair_unlock(loop->lock);
		dispose_flush();
	}
	fair_unlock(loop->lock);
	return NULL;
}

void loop_catch_up(struct loop *loop)
{
	if (!loop->running || loop->closing)
		return;
	/* Those that stay ready go to the back of the line, so this comes to each at least once. */
	int count = BATCH;
	for (size_t seen = 0, most = loop->watch_capacity; count == BATCH && seen <= most; seen += BATCH) {
		struct epoll_event events[BATCH];
		count = epoll_wait(loop->epoll_fd, events, BATCH, 0);
		for (int i = 0; i < count; i++)
			if (events[i].data.u64 != ALARM_EVENT)
				dispatch(loop, &events[i]);
	}
	mutex_lock(&loop->timer_mutex, LOCK_TIMERS);
	run_due(loop, SIZE_MAX);
	mutex_unlock(&loop->timer_mutex);
}

/* The service thread is joined, not waited for. A flood of events could keep it from ever being in. */
static bool counts_as_waiter(const struct loop *loop)
{
	return !loop->running || !pthread_equal(pthread_self(), loop->thread);
}

/* It takes its jobs along, or the next holder of the lock would run them. */
struct absence loop_step_out(struct loop *loop)
{
	struct absence absence = {loop, loop->deferred, counts_as_waiter(loop)};
	loop->deferred = NULL;
	atomic_fetch_add_explicit(&loop->waiters, absence.counted, memory_order_relaxed);
	fair_unlock(loop->lock);
	return absence;
}

void loop_step_in(struct absence *absence)
{
	struct loop *loop = absence->from;
	fair_lock(loop->lock);
	if (absence->counted && atomic_fetch_sub_explicit(&loop->waiters, 1, memory_order_relaxed) == 1 &&
	    loop->closing)
		futex_wake(&loop->waiters);
	struct job **end = &loop->deferred; /* A call that has met the close leaves its jobs behind. */
	while (*end)
		end = &(*end)->next;
	*end = absence->deferred;
	absence->from = NULL;
}

void loop_defer(struct loop *loop, struct job *job, void (*run_job)(struct job *job))
{
	assert_locked(loop->lock);
	*job = (struct job){loop->deferred, run_job};
	loop->deferred = job;
}

void loop_run_deferred(struct loop *loop)
{
	while (loop->deferred) {
		struct job *oldest = NULL;
		while (loop->deferred) {
			struct job *job = loop->deferred;
			loop->deferred = job->next;
			job->next = oldest;
			oldest = job;
		}
		for (struct job *next; oldest; oldest = next) {
			next = oldest->next;
			oldest->run(oldest);
		}
	}
}

void loop_wait(struct loop *loop, uint64_t deadline_ns)
{
	uint32_t seen = atomic_load_explicit(&loop->notices, memory_order_relaxed);
	without_lock (loop)
		futex_wait(&loop->notices, seen, deadline_ns);
}

void loop_notify(struct loop *loop)
{
	assert_locked(loop->lock);
	atomic_fetch_add_explicit(&loop->notices, 1, memory_order_relaxed);
	if (atomic_load_explicit(&loop->waiters, memory_order_relaxed))
		futex_wake(&loop->notices);
}

void loop_dismiss_waiters(struct loop *loop)
{
	loop->closing = true;
	loop_notify(loop);
	fair_await_zero(loop->lock, &loop->waiters, NEVER);
}

int loop_start_thread(struct loop *loop, pthread_t *thread, const char *name, void *(*body)(void *),
                      void *argument)
{
	loop->starting++;
	int error = 0;
	without_lock (loop)
		error = thread_start(thread, name, body, argument);
	loop->starting--;
	loop_notify(loop);
	return error;
}

void loop_await_starts(struct loop *loop)
{
	while (loop->starting)
		loop_wait(loop, NEVER);
}

static int open_descriptors(struct loop *loop)
{
	loop->epoll_fd = fd_own(epoll_create1(EPOLL_CLOEXEC));
	if (loop->epoll_fd < 0)
		return errno;
	loop->timer_fd = fd_own(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
	struct epoll_event alarm = {.events = EPOLLIN, .data.u64 = ALARM_EVENT};
	if (loop->timer_fd < 0 || epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, loop->timer_fd, &alarm) != 0)
		return errno;
	return 0;
}

static void close_descriptors(struct loop *loop)
{
	fd_close(loop->timer_fd);
	fd_close(loop->epoll_fd);
	loop->timer_fd = loop->epoll_fd = -1;
}

int loop_start(struct loop *loop)
{
	assert_locked(loop->lock);
	if (!loop->running)
		loop_await_starts(loop);
	if (loop->running)
		return 0;
	int error = open_descriptors(loop);
	if (error)
		log_error("cannot start the service thread: %s%s", strerror(error),
		          error == EMFILE ? "; raise ulimit -n" : "");
	else
		error = loop_start_thread(loop, &loop->thread, "dapple", run, loop);
	if (error)
		close_descriptors(loop);
	loop->running = !error;
	return error;
}

void loop_stop(struct loop *loop)
{
	if (!loop->running)
		return;
	loop->stopping = true;
	mutex_lock(&loop->timer_mutex, LOCK_TIMERS);
	set_alarm(loop, 0);
	mutex_unlock(&loop->timer_mutex);
	fair_unlock(loop->lock);
	pthread_join(loop->thread, NULL);
	fair_lock(loop->lock);
}

void loop_destroy(struct loop *loop)
{
	close_descriptors(loop);
	dispose(loop->watches);
}

static int control(struct loop *loop, int operation, const struct watch *watch, uint32_t events)
{
	struct epoll_event event = {
		.events = events,
		.data.u64 = (uint64_t)watch->generation << 32 | (uint32_t)watch->fd,
	};
	return epoll_ctl(loop->epoll_fd, operation, watch->fd, &event) == 0 ? 0 : errno;
}

int watch_add(struct loop *loop, struct watch *watch, uint32_t events)
{
	assert_locked(loop->lock);
	size_t slot = (size_t)watch->fd;
	if (slot >= loop->watch_capacity) {
		size_t capacity = 2 * slot + 64;
		struct watch **watches = calloc(capacity, sizeof(struct watch *));
		if (!watches)
			return ENOMEM;
		for (size_t i = 0; i < loop->watch_capacity; i++)
			watches[i] = loop->watches[i];
		dispose(loop->watches);
		loop->watches = watches;
		loop->watch_capacity = capacity;
	}
	watch->generation = ++loop->generation;
	int error = control(loop, EPOLL_CTL_ADD, watch, events);
	if (!error)
		loop->watches[slot] = watch;
	return error;
}

void watch_change(struct loop *loop, const struct watch *watch, uint32_t events)
{
	control(loop, EPOLL_CTL_MOD, watch, events);
}

void watch_remove(struct loop *loop, struct watch *watch)
{
	assert_locked(loop->lock);
	size_t slot = (size_t)watch->fd;
	if (slot < loop->watch_capacity && loop->watches[slot] == watch) {
		control(loop, EPOLL_CTL_DEL, watch, 0);
		loop->watches[slot] = NULL;
	}
}

void watch_close(struct loop *loop, struct watch *watch)
{
	watch_remove(loop, watch);
	fd_close(watch->fd);
	watch->fd = -1;
}
