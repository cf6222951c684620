/* What differs between devices. Each trial has a process and an open pair to itself, and ends in conclude().
 */
#pragma once

#include "cli/doctor/thorough/pair.h"

struct trial {
	const char *name; /* NULL after the last. */
	void (*run)(struct pair *pair);
};

extern const struct trial trials[];
