/* Threads that take turns, and the clock that they share. They stand in for libc's. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

extern bool fibers_are_on; /* Otherwise pthread_create() makes real threads. */
extern uint64_t clock_ns;

/* Gives the others a turn, as the caller has nothing to do before the deadline unless they act. */
void fiber_wait(uint64_t deadline_ns);

/* The caller has stopped waiting, and may give the others something to do. */
void fiber_stir(void);

#define AWAIT(condition, deadline_ns)                                                                        \
	do {                                                                                                 \
		while (!(condition) && clock_ns < (deadline_ns))                                             \
			fiber_wait(deadline_ns);                                                             \
		fiber_stir();                                                                                \
	} while (0)

/* For the main thread: gives each of the others a turn. Returns whether any stirred. */
bool fibers_run(void);

bool fibers_are_gone(void);

/* For code that is built with this in place of pthread_self(), which the sanitizers need as it is. */
pthread_t fiber_self(void);
