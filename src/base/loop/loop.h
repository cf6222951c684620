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

struct loop {
	struct fair_lock *lock; /* The owner's. Guards the next group. */

	bool running, stopping;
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

/* Makes the thread and its descriptors, unless they exist. Watches and timers need this first. */
int loop_start(struct loop *loop);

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
