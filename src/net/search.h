/*
 * Finds out at which of its candidates a contact's host can be called, by asking a listener there. Each gets
 * a short head start on the next, so a dead end costs little. All of this needs the loop's lock.
 */
#pragma once

#include "base/loop/loop.h"
#include "net/contact.h"

enum { REMEMBERED_ROUTES = 1024, MAX_PROBE_BYTES = 40 };

/* Where searches have ended. Ready for use when zeroed. */
struct routes {
	struct route {
		struct contact contact;
		union address address;
	} places[REMEMBERED_ROUTES];
};

/* NULL if it is not known. */
const union address *route_find(struct routes *routes, const struct contact *contact);
void route_forget(struct routes *routes, const struct contact *contact);

struct search_terms {
	struct loop *loop;
	struct routes *routes; /* Gets the result. */
	struct contact contact;
	const struct host *host;

	/* What is sent, and what only the right listener says to that. */
	uint8_t question[MAX_PROBE_BYTES], answer[MAX_PROBE_BYTES];
	size_t size; /* Of each. */

	void *owner;
	/* Gives a connecting socket that does not block and has a timeout, or -1 and errno. */
	int (*dial)(void *owner, const union address *address);
	/* Called from the loop, and must free the search. ECONNREFUSED if it may be that nobody listens. */
	void (*done)(void *owner, int error);
};

/* NULL if out of memory. */
struct search *search_start(const struct search_terms *terms, const union address *candidates, size_t count);

/* Whether some candidate has taken the call, and its process is only slow to answer. */
bool search_has_reached(const struct search *search);

/* Harmless for NULL. */
void search_free(struct search *search);
