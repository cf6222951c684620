/* What the host, which knows nothing of DAT, shares with its plug-in. */
#pragma once

#include "../../harness/usage.h"

#include <stdbool.h>

struct life {
	char *adapter;
	int partner; /* A socket to the process at the connection's other end. */
	bool listens;
	unsigned number;
	struct usage settled; /* What the process held after its first life. */
};

/* Opens, connects, disconnects and closes. Returns whether another life is to follow. */
typedef bool live_function(struct life *life);
live_function live;
