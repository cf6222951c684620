/* Big-endian fields at any alignment. */
#pragma once

#include <endian.h>
#include <stdint.h>
#include <string.h>

#define DEFINE_FIELD(bits)                                                                                   \
	static inline uint##bits##_t get##bits(const uint8_t *from)                                          \
	{                                                                                                    \
		uint##bits##_t value;                                                                        \
		memcpy(&value, from, sizeof value);                                                          \
		return be##bits##toh(value);                                                                 \
	}                                                                                                    \
	static inline void put##bits(uint8_t *to, uint##bits##_t value)                                      \
	{                                                                                                    \
		value = htobe##bits(value);                                                                  \
		memcpy(to, &value, sizeof value);                                                            \
	}

DEFINE_FIELD(16)
DEFINE_FIELD(32)
DEFINE_FIELD(64)
