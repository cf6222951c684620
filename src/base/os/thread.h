#pragma once

#include <pthread.h>

/* Starts a thread that takes none of the program's signals. Returns an errno, and logs it. With no lock held.
 */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

/* Asks that the calling thread, once woken, displace one that spins on its core. */
void thread_prefer_short_turns(void);

/* gettid() without the system call. */
pid_t thread_id(void);
