#pragma once

#include "base/sync/mutex.h"

/*
 * Defines lock() and unlock(), for a mutex that guards a file's global state. fork() waits for it, so a
 * child finds that state whole. The argument, which may be empty, is run in the child with the mutex held.
 * Only fork() holds several of these at once, and the rules do not apply to it.
 */
#define PROCESS_LOCK(in_child) RANKED_PROCESS_LOCK(LOCK_PROCESS, in_child)

/* A higher rank registers earlier, so that a fork takes it later. */
#define RANKED_PROCESS_LOCK(rank, in_child)                                                                  \
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;                                            \
	static void lock(void)                                                                               \
	{                                                                                                    \
		mutex_lock(&mutex, rank);                                                                    \
	}                                                                                                    \
	static void unlock(void)                                                                             \
	{                                                                                                    \
		mutex_unlock(&mutex);                                                                        \
	}                                                                                                    \
	static void lock_for_fork(void)                                                                      \
	{                                                                                                    \
		pthread_mutex_lock(&mutex);                                                                  \
	}                                                                                                    \
	static void unlock_in_parent(void)                                                                   \
	{                                                                                                    \
		pthread_mutex_unlock(&mutex);                                                                \
	}                                                                                                    \
	static void unlock_in_child(void)                                                                    \
	{                                                                                                    \
		in_child;                                                                                    \
		pthread_mutex_unlock(&mutex);                                                                \
	}                                                                                                    \
	__attribute__((constructor(200 - (rank)))) static void watch_forks(void)                             \
	{                                                                                                    \
		pthread_atfork(lock_for_fork, unlock_in_parent, unlock_in_child);                            \
	}
