/* A plain mutex, under the rules of lock_rules.h. */
#pragma once

#include "base/lock_rules.h"

#include <pthread.h>

static inline void mutex_lock(pthread_mutex_t *mutex, enum lock_rank rank)
{
	(void)rank;
	LOCK_RULES(take, mutex, rank);
	pthread_mutex_lock(mutex);
}

static inline void mutex_unlock(pthread_mutex_t *mutex)
{
	LOCK_RULES(release, mutex);
	pthread_mutex_unlock(mutex);
}
