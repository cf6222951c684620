/* For qsort() and bsearch(). */
#pragma once

#include <stdint.h>

static inline int compare_numbers(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}
