/*
 * Other libraries' routines for AVX-512 may return with the wide registers full. While the upper halves of
 * the first sixteen are, the program's SSE code runs several times slower. A call need preserve none of these
 * registers. Put such a routine between these two, in a function that is not inlined, so that the compiler
 * keeps nothing in them meanwhile.
 */
#pragma once

#include <stdint.h>

#ifdef __x86_64__

/* Of the two parts of the processor's state that vzeroupper does not reach. */
static inline uint32_t vector_state_in_use(void)
{
	enum { OPMASK = 1 << 5, ZMM16_TO_31 = 1 << 7 };
	uint32_t state = 0;
	if (__builtin_cpu_supports("avx512vl")) /* Every such processor can tell. */
		__asm__ volatile("xgetbv" : "=a"(state) : "c"(1) : "edx", "memory");
	return state & (OPMASK | ZMM16_TO_31);
}

static inline void vector_state_restore(uint32_t found)
{
	static const _Alignas(64) char initial_state[4096];
	if (__builtin_cpu_supports("avx"))
		__asm__ volatile("vzeroupper" ::: "memory");
	/* This takes 60 ns, but is rare: the string functions of a recent glibc keep both parts in use. */
	uint32_t taken = vector_state_in_use() & ~found;
	if (taken)
		__asm__ volatile("xrstor64 %0" : : "m"(initial_state), "a"(taken), "d"(0));
}

#else

static inline uint32_t vector_state_in_use(void)
{
	return 0;
}

static inline void vector_state_restore(uint32_t found)
{
	(void)found;
}

#endif
