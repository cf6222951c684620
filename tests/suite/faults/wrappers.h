/* A copy of the provider is linked so that its allocations and system calls come to wrappers.c. */
#pragma once

#include <stdbool.h>

/* Counts from now, and fails call number `nth`, or that and all after it. 0 fails none. */
void plan_fault(unsigned nth, bool persistent);

/* The first call that was failed under the plan, or NULL. */
const char *failed_call(void);
