#include "transport/shm/ways.h"

#include "base/os/clock.h"

#include <sys/param.h>

/* Heuristics: docs/internals/heuristics.md has the gain of each. */
enum {
	MIB = 1 << 20,
	TRIAL_BYTES = 4 * MIB,
	FIRST_RUN_BYTES = 16 * MIB,
	LAST_STAGE = 2, /* Each run is four times as long as the one before, up to this one. */
	MARGIN = 8,     /* A way has to be quicker by one part in so many to take over. */
};

bool ways_note_issued(struct ways *ways, uint32_t length)
{
	if (!ways->under_way++)
		ways->since_ns = now_ns();
	bool is_run = ways->present == ways->better;
	ways->issued += length;
	if (ways->issued < (is_run ? (uint32_t)FIRST_RUN_BYTES << 2 * ways->stage : TRIAL_BYTES))
		return false;
	ways->stage = (uint8_t)MIN(ways->stage + is_run, LAST_STAGE);
	ways->present = !ways->present;
	ways->issued = 0;
	return true;
}

void ways_note_reaped(struct ways *ways, enum way way, uint32_t length, bool was_last)
{
	ways->reaped += length;
	if (--ways->under_way && !was_last)
		return;
	uint64_t now = now_ns();
	ways->busy_ns += now - ways->since_ns;
	ways->since_ns = now;
	if (!was_last)
		return;
	uint32_t cost = (uint32_t)MIN(ways->busy_ns / (ways->reaped / MIB), UINT32_MAX);
	uint32_t to_beat = ways->ns_per_mib[ways->better];
	if (way != ways->better && cost < to_beat - to_beat / MARGIN) {
		ways->better = (uint8_t)way;
		/* The other may only have waited for a receive, so it is soon tried again. */
		ways->stage = 0;
	}
	ways->ns_per_mib[way] = cost;
	ways->busy_ns = ways->reaped = 0;
}
