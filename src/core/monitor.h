/* What an open adapter keeps for `dapple status`: a way to be found, and why its last connections ended. */
#pragma once

#include "core/snapshot.h"

#define ANCHOR_MARK "dapple monitors"

/* The command searches a provider's data for this. Every version lays it out alike. */
struct anchor {
	char mark[16];
	const struct anchor *self;
	struct build build;
	struct list monitors;
};

/* Owned by its IA. */
struct monitor {
	struct list node; /* On the anchor's list. */
	struct ia *ia;
	struct watch door; /* See door.h. Guarded by the IA's lock. */
	bool door_considered;

	pthread_mutex_t mutex; /* Innermost. Only writers of `history` take it. */
	struct history history;
};

/* With the IA's lock. Stopping comes after the service thread's end, and is harmless if it never started. */
bool monitor_start(struct ia *ia);
void monitor_stop(struct ia *ia);

/* Just before a connection or an attempt ends. With the domain's lock. */
void monitor_ending(const struct ep *ep, struct why why);
