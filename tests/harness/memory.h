/* Registered memory, and what is in it. */
#pragma once

#include "check.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

#define ALL_RIGHTS (DAT_MEM_PRIV_ALL_FLAG | (DAT_MEM_PRIV_FLAGS)DAT_IB_MEM_PRIV_REMOTE_ATOMIC)

struct region {
	uint8_t *bytes;
	size_t size;
	DAT_LMR_HANDLE lmr;
	DAT_LMR_CONTEXT local_key;
	DAT_RMR_CONTEXT remote_key;
};

DAT_RETURN try_register(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, void *bytes, size_t size,
                        DAT_MEM_PRIV_FLAGS rights, struct region *region);

DAT_LMR_TRIPLET local_span(const struct region *region, size_t offset, size_t size);
DAT_RMR_TRIPLET remote_span(const struct region *region, size_t offset, size_t size);

/* Zeroed pages that cost nothing until touched. */
uint8_t *map_pages(size_t size);

/*
 * Touch memory that a transfer may use through these alone. They are hidden from ThreadSanitizer, which
 * cannot see the order that a wire, or a ring mapped at two addresses, gives to the accesses at its ends.
 */
void fill(uint8_t *bytes, size_t size, uint64_t pattern);
void check_filled(const uint8_t *bytes, size_t size, uint64_t pattern);
void check_same(const uint8_t *bytes, const uint8_t *expected, size_t size);

/* One aligned access of 1, 4 or 8 bytes, with acquire or release order. */
uint64_t load(const uint8_t *bytes, size_t width);
void store(uint8_t *bytes, size_t width, uint64_t value);
