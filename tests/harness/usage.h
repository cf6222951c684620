/* What the process holds, to find leaks. */
#pragma once

#include <stddef.h>

struct usage {
	size_t descriptors, threads, shared_mappings;
	size_t mappings, heap_bytes; /* These two include caches, which fill during the first round. */
};

struct usage usage_now(void);
struct usage usage_at_start(void);

/* No more descriptors, threads or shared mappings than before. Every test and peer ends with this. */
void expect_released(struct usage before);

/* That, and no growth of the rest beyond a small fixed allowance. Take `before` after a warm-up. */
void expect_flat(struct usage before);
