/* Tests and peers are fresh runs of this program: a plain fork would confuse the sanitizers. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

enum { CONTROL_FD = 3 };

/* Runs "PROGRAM MODE ADAPTER [NAME]". Unless it is -1, `control` becomes the child's CONTROL_FD. */
pid_t process_start(char *mode, char *name, int control);

/* Returns the wait status. A process that outstays the time is made to show its stack, and killed. */
int process_reap(pid_t pid, uint64_t timeout_us);
