/*
 * An adapter's service thread: it sleeps until a descriptor is ready or a timer is due, and runs
 * the handler with the owner's lock held. So whoever holds that lock and stops a timer or removes a
 * watch knows that its handler will not run, and may free it. Functions returning int give an errno.
 */
#pragma once

#include "base/loop/heap.h"
#include "base/os/clock.h"
#include "base/sync/lock.h"

#include <stddef.h>
#include <sys/epoll.h>

struct watch {
	int fd;
	void (*ready)(struct watch *watch, uint32_t events);
	uint32_t generation; /* Tells a late event from one for the descriptor's next user. */
};

/* Ready for use when zeroed, once `due` is set. */
struct timer {
	struct heap_node node;
	void (*due)(struct timer *timer);
};

/* See loop_defer(). */
struct job {
	struct job *next;
	void (*run)(struct job *job);
};

struct loop {
	struct fair_lock *lock; /* The owner's. Guards the next group. */

	bool running, stopping;
	bool closing;             /* The owner is waiting for the waiters, and will then go. */
	uint32_t starting;        /* Calls in loop_start_thread(). */
	_Atomic uint32_t waiters; /* Calls that have let go of the lock. */
	_Atomic uint32_t notices;
	struct job *deferred; /* The newest first. */
	pthread_t thread;
	int epoll_fd, timer_fd;
	struct watch **watches; /* By descriptor. */
	size_t watch_capacity;
	uint32_t generation;

	pthread_mutex_t timer_mutex; /* Innermost of all locks. Guards the rest. */
	struct heap_node *timers;
	uint64_t alarm_ns; /* When timer_fd fires; NEVER if it does not. */
	bool awake;        /* The thread will look at the timers before it sleeps. */
};

void loop_init(struct loop *loop, struct fair_lock *lock);

/*
 * These four let go of the lock, which only a call of the program's may do. The owner outlives that: before
 * it goes, it calls loop_dismiss_waiters(). Anything else may have been freed when they return.
 */

/* Makes the thread and its descriptors, unless they exist, or logs why not. Watches and timers need this
 * first. */
int loop_start(struct loop *loop);

/* thread_start() for any thread of the owner's, and a wait until none is being started. */
int loop_start_thread(struct loop *loop, pthread_t *thread, const char *name, void *(*body)(void *),
                      void *argument);
void loop_await_starts(struct loop *loop);

/* Until loop_notify(), and may return early. Give up once `closing` is set. */
void loop_wait(struct loop *loop, uint64_t deadline_ns);

void loop_notify(struct loop *loop);
void loop_dismiss_waiters(struct loop *loop);

/*
 * Lets go of the lock for one statement, which may then block or free, but not jump out. The same holds as
 * for the four above, but handlers and jobs may do it too.
 */
#define without_lock(loop)                                                                                   \
	for (struct absence absence = loop_step_out(loop); absence.from; loop_step_in(&absence))

struct absence {
	struct loop *from;
	struct job *deferred;
	bool counted;
};

struct absence loop_step_out(struct loop *loop);
void loop_step_in(struct absence *absence);

/*
 * For what needs without_lock() where that is not safe, as under a second lock. This thread runs the job,
 * with the lock, before its call returns or the service thread sleeps. Jobs start in the order given.
 */
void loop_defer(struct loop *loop, struct job *job, void (*run_job)(struct job *job));
void loop_run_deferred(struct loop *loop);

/* On the calling thread, handles all that is ready or due. The service thread may then call a handler in
 * vain. */
void loop_catch_up(struct loop *loop);

/* Ends the thread, letting go of the lock meanwhile. Watches and timers can still be removed. */
void loop_stop(struct loop *loop);
void loop_destroy(struct loop *loop);

/* Level-triggered, and with the owner's lock. The caller sets `fd` and `ready`, and closes `fd`. */
int watch_add(struct loop *loop, struct watch *watch, uint32_t events);
void watch_remove(struct loop *loop, struct watch *watch);

/* Removes the watch if it was added, closes its descriptor and sets that to -1. */
void watch_close(struct loop *loop, struct watch *watch);

/* These four work under any lock. A deadline of 0 hands a job to the thread. */
void watch_change(struct loop *loop, const struct watch *watch, uint32_t events);
void timer_start(struct loop *loop, struct timer *timer, uint64_t deadline_ns);
/* timer_start(), and the thread is not woken for the old deadline. That may cost a system call. */
void timer_postpone(struct loop *loop, struct timer *timer, uint64_t deadline_ns);
void timer_stop(struct loop *loop, struct timer *timer);
