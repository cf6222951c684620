/* One end of a connection: an open adapter with the objects that nearly every test needs. */
#pragma once

#include "memory.h"

#include <netinet/in.h>

#define MEMORY_SIZE (4 * MIB)
enum { QUEUE_DEPTH = 256, EVD_LENGTH = 1024, SEGMENTS = 4, READS_IN_FLIGHT = 4 };

/* A test that frees `ep`, `psp` or `memory.lmr` itself sets it to NULL. */
struct side {
	DAT_IA_HANDLE ia;
	DAT_PZ_HANDLE pz;
	DAT_EVD_HANDLE async_evd, cr_evd, connect_evd, request_evd, recv_evd;
	DAT_EP_HANDLE ep;
	struct region memory; /* Zeroed heap, with all rights. */
	DAT_PSP_HANDLE psp;
	DAT_CONN_QUAL qualifier;
	struct sockaddr_in6 address;
	bool second; /* Uses the second adapter and namespace, where the run names them. */
};

void side_open(struct side *side, bool second);

/* Fails on an unread event, and on any object that the test has left in the adapter. */
void side_close(struct side *side);

/* Closes the adapter abruptly, with whatever is in it. */
void side_abandon(struct side *side);

/* Moves this thread to the side's network namespace. Call it before listening or connecting by hand. */
void side_enter(const struct side *side);

DAT_IA_ATTR ia_attributes(const struct side *side);
DAT_PROVIDER_ATTR provider_attributes(const struct side *side);

/* Looks in all three lists of named attributes; NULL if it is in none. */
const char *named_attribute(const struct side *side, const char *name);
bool has_feature(const struct side *side, const char *name);
#define REQUIRE_FEATURE(side, name) REQUIRE(has_feature(side, name), "the adapter does not announce " name)

DAT_EVD_HANDLE new_evd(const struct side *side, DAT_COUNT length, DAT_EVD_FLAGS flags);
struct region new_region(const struct side *side, void *bytes, size_t size, DAT_MEM_PRIV_FLAGS rights);

DAT_EP_ATTR usual_ep_attributes(void);
DAT_RETURN try_new_ep(const struct side *side, const DAT_EP_ATTR *attributes, DAT_EP_HANDLE *ep);
void replace_ep(struct side *side, DAT_EP_ATTR attributes);
void free_ep(struct side *side);
DAT_EP_STATE ep_state(const struct side *side);

/* A copy that shares everything but the endpoint. free_ep() ends it. */
struct side sibling_of(const struct side *side);

/* Events */

DAT_EVENT next_event(DAT_EVD_HANDLE evd);
DAT_EVENT expect_event(DAT_EVD_HANDLE evd, unsigned number);
void expect_empty(DAT_EVD_HANDLE evd);
void expect_quiet(DAT_EVD_HANDLE evd); /* Stays empty for a moment. */
unsigned drain(DAT_EVD_HANDLE evd);
void post_software_event(DAT_EVD_HANDLE evd, uintptr_t value);

/* Connections */

void start_listening(struct side *side); /* Does nothing if it listens already. */
void stop_listening(struct side *side);
DAT_RETURN try_connect(const struct side *side, const struct side *listener, DAT_TIMEOUT timeout,
                       DAT_COUNT size, void *private_data);
void start_connecting(const struct side *side, const struct side *listener);
DAT_CR_HANDLE expect_connection_request(const struct side *listener);
void accept_next(const struct side *listener);

DAT_CONNECTION_EVENT_DATA expect_connection_event(const struct side *side, DAT_EVENT_NUMBER number);
void expect_established(const struct side *side);
void expect_disconnected(const struct side *side);
void expect_broken(const struct side *side);
void expect_end(const struct side *side); /* DISCONNECTED or BROKEN. */

/* One event that ends the attempt, or ESTABLISHED and an end. Returns the last event. */
DAT_EVENT_NUMBER expect_attempt_to_end(const struct side *side);

/* Pairs: two sides in this process */

void pair_open(struct side *a, struct side *b);
void pair_join(struct side *a, struct side *b);    /* `b` listens if the seed is odd, else `a`. */
void pair_connect(struct side *a, struct side *b); /* Opens and joins. */
void pair_part(struct side *a, struct side *b);
void pair_rejoin(struct side *a, struct side *b); /* Resets both endpoints and joins them. */
void pair_close(struct side *a, struct side *b);  /* Parts first, if they are connected. */
