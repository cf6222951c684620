#pragma once

#include <stddef.h>
#include <stdint.h>

/* Spreads every bit of its input over the result, alike on all processors. No defence against an attacker. */
static inline uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t size)
{
	uint64_t hash = seed;
	for (size_t i = 0; i < size; i++) {
		hash = (hash + ((const uint8_t *)bytes)[i] + 1) * UINT64_C(0x9E3779B97F4A7C15);
		hash ^= hash >> 32;
	}
	return hash;
}
