/* What the benchmark's DAT programs share. A failure ends the program. */
#pragma once

#include "cli/bench/must.h"
#include "cli/bench/partner.h"

#include <dapple.h>
#include <dat2/udat.h>
#include <err.h>
#include <stdlib.h>

enum { DEPTH = 64 }; /* Of queues, and the connects under way at once. */

struct request {
	const char *ia_name;
	size_t number;
	double seconds;
	int cpus[2];
};

struct place {
	struct sockaddr_storage address;
	DAT_CONN_QUAL qualifier;
};

struct host {
	DAT_IA_HANDLE ia;
	DAT_PZ_HANDLE pz;
	DAT_EVD_HANDLE connections, requests;
	struct place place;
};

struct test {
	const char *name;
	void (*run)(const struct request *request);
};

/* The one that the command line names. The table ends with an empty entry. */
_Noreturn void run_test(const struct test *tests, int argc, char **argv);

/* The follower takes SECOND_MPXYD_SOCKET as its daemon, and moves to SECOND_NETNS. */
struct partner fork_pair(const struct request *request);

/* It listens at its `place`. */
struct host open_host(const char *ia_name);

DAT_EVD_HANDLE create_evd(const struct host *host, size_t length, DAT_EVD_FLAGS flags);
DAT_LMR_HANDLE register_memory(const struct host *host, void *start, size_t size, DAT_LMR_CONTEXT *key);
DAT_EVENT expect(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number);

/* Neither waits for the connection to be established. */
DAT_EP_HANDLE dial(const struct host *host, DAT_EVD_HANDLE evd, struct place place);
DAT_EP_HANDLE answer(const struct host *host, DAT_EVD_HANDLE evd);
