/*
 * Threads for calls in which the kernel waits for another host: for its link address on RoCE, which takes a
 * second if it is dead, and for siw's TCP connection, which takes minutes. There is one from the first such
 * call, and more only while that is stuck. All of this needs the IA's lock.
 */
#pragma once

#include "base/list.h"
#include "base/loop/loop.h"

struct slow_call {
	int (*call)(struct slow_call *self); /* With no lock. Gives 0 or an errno. */
	void (*done)(struct slow_call *self, int error);
	bool endless; /* helpers_stop() cancels it, and then done() is not called. */

	struct list node;
};

struct helpers {
	struct loop *loop;
	struct list calls, threads;
	uint32_t idle;
	_Atomic uint32_t doorbell;
	bool starting, stopped;
	struct job start;
	struct timer stuck;
	bool watched, moved; /* Whether that is running, and whether a call was begun since it started. */
};

void helpers_init(struct helpers *helpers, struct loop *loop);

/* Once they are stopped, the call is deferred on this thread. */
void helpers_submit(struct helpers *helpers, struct slow_call *call);

/* For a call that will not wait: makes it on this thread, now. [steps out] */
void helpers_bypass(struct helpers *helpers, struct slow_call *call);

/* Finishes all calls. [steps out] */
void helpers_stop(struct helpers *helpers);
