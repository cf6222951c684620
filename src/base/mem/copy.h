/* Copies for the data path. */
#pragma once

#include "base/compiler.h"

#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

enum { TAIL_BYTES = 8 }; /* The widest flag that a program may poll at the end of a transfer. */

/* The next piece of a transfer: as much as fits, but the last piece must hold the whole tail. */
static inline uint32_t cut(uint32_t remaining, uint32_t room)
{
	return remaining <= room ? remaining : MIN(room, remaining - TAIL_BYTES);
}

/*
 * From 8 to 32 bytes. It moves single words, because a wider load of what was just stored in words would
 * stall until every earlier store has left the core.
 */
static inline void copy_words(void *restrict to, const void *restrict from, size_t length)
{
	memcpy(to, from, 8);
	if (length == 8)
		return;
	if (length > 16) {
		memcpy((char *)to + 8, (const char *)from + 8, 8);
		memcpy((char *)to + length - 16, (const char *)from + length - 16, 8);
	}
	memcpy((char *)to + length - 8, (const char *)from + length - 8, 8);
}

/* Up to 64 bytes, with no call at all. */
static inline ALWAYS_INLINE void copy_small(void *restrict to, const void *restrict from, size_t length)
{
	if (likely(length >= 8 && length <= 32)) {
		copy_words(to, from, length);
	} else if (length > 32) {
		memcpy(to, from, 32);
		memcpy((char *)to + length - 32, (const char *)from + length - 32, 32);
	} else {
		for (size_t i = 0; i < length; i++)
			((volatile char *)to)[i] = ((const char *)from)[i]; /* Or it becomes a call again. */
	}
}

/* memcpy() without the call for a few bytes. */
static inline ALWAYS_INLINE void copy_bytes(void *restrict to, const void *restrict from, size_t length)
{
	if (length <= 64)
		copy_small(to, from, length);
	else
		memcpy(to, from, length);
}

#define COPY_WITH_TAIL_OF(type)                                                                              \
	do {                                                                                                 \
		type tail;                                                                                   \
		size_t body = length - sizeof tail;                                                          \
		memcpy(&tail, (const char *)from + body, sizeof tail);                                       \
		if (body)                                                                                    \
			copy_bytes(to, from, body);                                                          \
		atomic_store_explicit((_Atomic(type) *)(void *)((char *)to + body), tail,                    \
		                      memory_order_release);                                                 \
	} while (0)

static inline void copy_short_tail_last(void *restrict to, const void *restrict from, size_t length)
{
	uintptr_t end = (uintptr_t)to + length;
	if (length >= 4 && end % 4 == 0)
		COPY_WITH_TAIL_OF(uint32_t);
	else if (length >= 2 && end % 2 == 0)
		COPY_WITH_TAIL_OF(uint16_t);
	else if (length)
		COPY_WITH_TAIL_OF(uint8_t);
}

/*
 * For the last piece of a transfer, which must hold its last TAIL_BYTES. The final aligned word
 * lands last, once and whole: programs poll it, read the rest, and reset it.
 */
static inline ALWAYS_INLINE void copy_tail_last(void *restrict to, const void *restrict from, size_t length)
{
	if (likely(length >= 8 && ((uintptr_t)to + length) % 8 == 0))
		COPY_WITH_TAIL_OF(uint64_t);
	else
		copy_short_tail_last(to, from, length);
}
