/* One test at one size, on a connection of its own, in batches until its time is up. */
#pragma once

#include "cli/bench/loops.h"
#include "cli/bench/partner.h"

/* What all measurements of a run share. */
struct conditions {
	const char *ia_name;
	int cpus[2]; /* The leader's and the follower's, or UNPINNED. */
	bool blocking, mem_alloc;
	uint64_t duration_ns;
};

struct measurement {
	const struct test *test;
	uint32_t size;
	uint64_t operations, elapsed_ns; /* Filled in by measure(), in the leader. */
};

enum { LARGEST_SIZE = 1 << 30 };

/* The leader calls this for each measurement, and then dismisses the follower. */
void measure(struct measurement *measurement, const struct conditions *conditions,
             const struct partner *partner);
void dismiss(const struct partner *partner);

/* The follower's whole part. It tells `progress`, unless that is NULL, of each measurement as it starts. */
void follow_orders(const char *ia_name, const struct partner *partner,
                   void (*progress)(const struct measurement *measurement));
