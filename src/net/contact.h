/*
 * A contact is the address that an adapter publishes: a sockaddr_in, as programs copy no more than that,
 * whose spare bytes say which host it is and where else that can be called. docs/internals/address-format.md
 * has the format. Any other address is plain, and means whoever answers there.
 */
#pragma once

#include "net/host.h"

enum { CONTACT_BYTES = 12, MAX_CANDIDATES = 64 };

/* sin_addr and sin_zero. */
struct contact {
	uint8_t bytes[CONTACT_BYTES];
};

/* Of the chosen addresses, as many as fit. With none, only its own host can call it. */
union address contact_publish(const struct host *host);

/* False for a plain address. */
bool contact_of(const union address *address, struct contact *contact);

/* Whether it was published on this host. */
bool contact_is_of(const struct contact *contact, const struct host *host);

/* Where `host` might reach it, the likeliest first. Returns how many. */
size_t contact_candidates(const struct contact *contact, const struct host *host,
                          union address candidates[static MAX_CANDIDATES]);

/* Whether both are one contact, or one plain address. */
bool address_means_same(const union address *a, const union address *b);

/* Whether a contact or a plain address means this host, as it is now. Returns an errno. */
int address_is_local(const union address *address, bool *local);
