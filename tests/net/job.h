/*
 * A job that starts as MPI does. Each of four ranks, two on each host, opens the adapter and publishes 16
 * bytes of its address and a qualifier. All connect to all, and then solve a heat equation by exchanging
 * halos.
 */
#pragma once

#include <stdbool.h>

enum { JOB_FIXED_QUALIFIER = 50500 }; /* Of one rank on each host. The other takes a free one. */

struct job {
	char *adapters[2]; /* Of each host, if not the run's. */
	void (*restrict_ranks)(
		void);       /* Optional. Runs in the launcher, and the ranks inherit what it does. */
	const char *network; /* If set, all traffic between the hosts has to use this subnet. */
	bool without_shared_memory;
};

/* On the hosts that make_hosts() has made. */
void run_job(struct job job);
