/*
 * A qualifier is held by a listening socket in the abstract namespace, so it belongs to one user in one
 * network namespace, and nothing is left behind when its process dies. All of this needs the IA's lock.
 */
#pragma once

#include "base/mem/table.h"
#include "transport/shm/link.h"

struct rendezvous {
	struct links links;
	struct table listeners; /* By qualifier. */
};

int rendezvous_listen(struct rendezvous *rendezvous, uint64_t qualifier, struct listener **made);
void rendezvous_unlisten(struct rendezvous *rendezvous, struct listener *listener);

/* NULL if this adapter does not hold the qualifier. */
struct listener *rendezvous_find(struct rendezvous *rendezvous, uint64_t qualifier);

/*
 * A link with a free channel, to the process that holds the qualifier. An existing one is preferred, the
 * oldest with a serial above `after`; it may lead to another adapter of that process.
 * ECONNREFUSED if nobody listens, and EAGAIN if the listener is too busy to be asked.
 */
int rendezvous_dial(struct rendezvous *rendezvous, uint64_t qualifier, uint64_t after, struct link **link);
