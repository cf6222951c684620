/* Copies of the libraries and the daemon are linked so that their allocations and system calls come here. */
#pragma once

#include <stdbool.h>

/* Counts from now, and fails call number `nth`, or that and all after it. 0 fails none. */
void plan_fault(unsigned nth, bool persistent);
bool a_call_has_failed(void);

/* Between these two, the plan is for the programs that this process starts, and not for itself. */
int plan_for_children(void);
void stop_planning_for_children(int fd);
