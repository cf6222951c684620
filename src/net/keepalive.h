/* Has the kernel find a host that has died without a word. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { MIN_TIMEOUT_MS = 2000 }; /* Keepalive counts in seconds. */

/* An idle TCP socket then fails a little before the timeout. Accepted sockets inherit this. */
bool keepalive_set(int fd, uint32_t timeout_ms);
