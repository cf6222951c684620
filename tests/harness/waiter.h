/* Second threads: one that waits in the library, or one that races the test's own. */
#pragma once

#include "side.h"

#include <pthread.h>
#include <stdatomic.h>

struct waiter {
	DAT_HANDLE handle;
	DAT_COUNT threshold; /* 0 for a CNO. */
	pthread_t thread;
	atomic_int tid;
	atomic_bool returned;

	/* The call's results. */
	DAT_RETURN status;
	DAT_EVENT event;
	DAT_COUNT more;
	DAT_EVD_HANDLE notifier;
};

/* Starts a thread that waits without a timeout, and can be cancelled at any instruction. */
void begin_waiting(struct waiter *waiter, DAT_EVD_HANDLE evd, DAT_COUNT threshold);

/* The same, but these return only once the thread sleeps. */
void wait_on_evd(struct waiter *waiter, DAT_EVD_HANDLE evd, DAT_COUNT threshold);
void wait_on_cno(struct waiter *waiter, DAT_CNO_HANDLE cno);

void expect_still_waiting(struct waiter *waiter);
DAT_RETURN waiter_result(struct waiter *waiter);

bool is_blocked(int tid); /* In a system call, just now. */

pthread_t start_thread(void *(*run)(void *), void *argument);
void *join_thread(pthread_t thread);

/* Runs the two on two threads, at nearly the same time. */
void race(void (*first)(struct side *), struct side *a, void (*second)(struct side *), struct side *b);
