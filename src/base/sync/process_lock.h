#pragma once

#include <pthread.h>

/*
 * Defines lock() and unlock(), for a mutex that guards a file's global state. fork() waits for it, so a
 * child finds that state whole. The argument, which may be empty, is run in the child with the mutex held.
 */
#define PROCESS_LOCK(in_child)                                                                               \
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;                                            \
	static void lock(void)                                                                               \
	{                                                                                                    \
		pthread_mutex_lock(&mutex);                                                                  \
	}                                                                                                    \
	static void unlock(void)                                                                             \
	{                                                                                                    \
		pthread_mutex_unlock(&mutex);                                                                \
	}                                                                                                    \
	static void unlock_in_child(void)                                                                    \
	{                                                                                                    \
		in_child;                                                                                    \
		unlock();                                                                                    \
	}                                                                                                    \
	__attribute__((constructor)) static void watch_forks(void)                                           \
	{                                                                                                    \
		pthread_atfork(lock, unlock, unlock_in_child);                                               \
	}
