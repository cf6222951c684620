/*
 * ISA-L's routine for AVX-512 returns with zmm0 to zmm17 full. While the upper halves of the first sixteen
 * are, the program's SSE code runs several times slower. A call need preserve none of these registers.
 */
#include "transport/iwarp/crc.h"

#include "base/compiler.h"

#include <endian.h>
#include <isa-l/crc.h>

#ifdef __x86_64__

/* Of the two parts of the processor's state that vzeroupper does not reach. */
static uint32_t avx512_state_in_use(void)
{
	enum { OPMASK = 1 << 5, ZMM16_TO_31 = 1 << 7 };
	uint32_t state = 0;
	if (__builtin_cpu_supports("avx512vl")) /* Every such processor can tell. */
		__asm__ volatile("xgetbv" : "=a"(state) : "c"(1) : "edx", "memory");
	return state & (OPMASK | ZMM16_TO_31);
}

/* Not inlined, so that the compiler keeps nothing in those registers meanwhile. */
OUT_OF_LINE static uint32_t crc32c(const uint8_t *bytes, size_t length)
{
	static const _Alignas(64) char initial_state[4096];
	uint32_t found = avx512_state_in_use();
	uint32_t crc = crc32_iscsi((uint8_t *)bytes, (int)length, UINT32_MAX);
	if (__builtin_cpu_supports("avx"))
		__asm__ volatile("vzeroupper" ::: "memory");
	/* This takes 60 ns, but is rare: the string functions of a recent glibc keep both parts in use. */
	uint32_t taken = avx512_state_in_use() & ~found;
	if (taken)
		__asm__ volatile("xrstor64 %0" : : "m"(initial_state), "a"(taken), "d"(0));
	return crc;
}

#else

static uint32_t crc32c(const uint8_t *bytes, size_t length)
{
	return crc32_iscsi((uint8_t *)bytes, (int)length, UINT32_MAX);
}

#endif

uint32_t fpdu_crc(const uint8_t *fpdu, size_t length)
{
	return htole32(~crc32c(fpdu, length));
}
