/* mpxyd's relay in this process, with shared memory as its fabric. */
#pragma once

#include "relay/area/format.h"

#define FABRIC "fabric"

/* Small, so that short inputs fill the rings and the pool. */
enum { CHANNEL_COUNT = 8, RING_DEPTH = 8, SEGMENT_COUNT = 4, SEGMENT_BYTES = 16384 };

/* An mcm adapter that is opened meanwhile goes through it. */
void daemon_start(void);

/* Takes over a socket. */
void daemon_admit(int socket);

/* Once its clients have left. Fails if it still holds anything of theirs. */
void daemon_stop(void);
