/*
 * Programs cancel threads asynchronously, which must not find a lock held. Disabling that is not enough:
 * glibc 2.36 acts on a signal that is already under way unless the type is deferred.
 */
#pragma once

#include <pthread.h>

/* Until pthread_setcanceltype() restores the result, only cancellation points can end the thread. */
static inline int cancellation_defer(void)
{
	int type;
	pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, &type);
	return type;
}

struct cancellation {
	int type, state;
};

static inline struct cancellation cancellation_forbid(void)
{
	struct cancellation before = {.type = cancellation_defer()};
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before.state);
	return before;
}

static inline void cancellation_restore(struct cancellation before)
{
	pthread_setcancelstate(before.state, NULL);
	pthread_setcanceltype(before.type, NULL);
}
