/* A set of small numbers that threads and processes change without a lock. Zeroed, it is empty. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum { BITMAP_BITS = 16384 };

struct bitmap {
	_Atomic uint64_t words[BITMAP_BITS / 64];
};

static inline void bitmap_add(struct bitmap *bitmap, uint32_t number)
{
	atomic_fetch_or_explicit(&bitmap->words[number / 64], UINT64_C(1) << number % 64,
	                         memory_order_seq_cst);
}

static inline void bitmap_remove(struct bitmap *bitmap, uint32_t number)
{
	atomic_fetch_and_explicit(&bitmap->words[number / 64], ~(UINT64_C(1) << number % 64),
	                          memory_order_seq_cst);
}

/*
 * Adds the lowest missing number below `limit`, so that little of what the numbers stand for is ever
 * touched. Returns -1 if there is none. It tries each number once, so another process cannot keep it here.
 */
static inline int32_t bitmap_claim(struct bitmap *bitmap, uint32_t limit)
{
	for (uint32_t first = 0; first < limit; first += 64) {
		_Atomic uint64_t *word = &bitmap->words[first / 64];
		for (uint64_t missing = ~atomic_load_explicit(word, memory_order_seq_cst); missing;
		     missing &= missing - 1) {
			uint32_t number = first + (uint32_t)__builtin_ctzll(missing);
			uint64_t bit = missing & -missing;
			if (number < limit &&
			    !(atomic_fetch_or_explicit(word, bit, memory_order_seq_cst) & bit))
				return (int32_t)number;
		}
	}
	return -1;
}
