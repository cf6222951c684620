/* Hints for the data path. */
#pragma once

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

/*
 * Everything that a FAST_PATH function calls becomes part of it, except what is OUT_OF_LINE. Besides
 * their own cost, calls add stores, and the queue of those fills up behind each message in flight.
 */
#define FAST_PATH __attribute__((flatten))
#define OUT_OF_LINE __attribute__((noinline))
#define ALWAYS_INLINE                                                                                        \
	__attribute__((always_inline)) /* FAST_PATH misses what several files have a copy of.                \
	                                */
