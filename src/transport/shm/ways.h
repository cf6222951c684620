/*
 * A large transfer can take two ways, and which is quicker depends on the processor, on how far apart the
 * two cores are, and on whether both are attending. So a channel times them: long runs on the better way
 * alternate with short trials of the other.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum way { WAY_DIRECT, WAY_BOUNCED };

/* Ready for use when zeroed. */
struct ways {
	uint8_t present, better; /* Each an enum way. */
	uint8_t stage;
	uint8_t under_way; /* Timed fragments in the ring. */
	uint32_t issued;   /* Bytes of the present run or trial. */
	uint32_t reaped;   /* Of the oldest that is unfinished, which has taken `busy_ns`. */
	uint32_t ns_per_mib[2];
	uint64_t busy_ns, since_ns;
};

/* For each fragment that took the present way. Returns whether it is the last to. */
bool ways_note_issued(struct ways *ways, uint32_t length);
void ways_note_reaped(struct ways *ways, enum way way, uint32_t length, bool was_last);
