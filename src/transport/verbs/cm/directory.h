/*
 * Finds a ucm listener by IPv4 address and qualifier, for programs that know no more of their peer. Each
 * listener answers on a UDP port with its adapter's address. All of this needs the IA's lock.
 */
#pragma once

#include "core/transport.h"

struct listing {
	struct watch watch;
	const struct sockaddr_in6 *address;
};

/* If the port is taken, the listener can be reached only by its adapter's address. */
void listing_open(struct listing *listing, struct loop *loop, struct sockaddr_in at,
                  const struct sockaddr_in6 *address);
void listing_close(struct listing *listing, struct loop *loop);

/* Zeroed, it is stopped. */
struct lookup {
	/* Called once, with the address or else with a cause. */
	void (*done)(struct lookup *lookup, const struct sockaddr_in6 *address, enum cause cause);

	struct loop *loop;
	struct watch watch;
	struct timer timer;
	uint64_t interval_ns, give_up_ns;
};

/* Gives 0 or an errno. Set `done` first, and call lookup_stop() either way. */
int lookup_start(struct lookup *lookup, const struct transport *transport, struct sockaddr_in at);
void lookup_stop(struct lookup *lookup);
