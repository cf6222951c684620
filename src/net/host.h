/*
 * This host's IP addresses, where a host is the calling thread's network namespace. Nothing here calls free()
 * or opens a netlink socket, so it works under a lock and in a sandbox.
 */
#pragma once

#include "base/address.h"

#include <net/if.h>
#include <stddef.h>
#include <stdint.h>

/* How likely it is that other hosts can call an address. */
enum merit {
	MERIT_NONE, /* Loopback, or on an interface that is down. */
	MERIT_LINK_LOCAL_IPV6,
	MERIT_GUEST_BRIDGE, /* Such as docker0, which has the same address on every host. */
	MERIT_UNPLUGGED,
	MERIT_LINK_LOCAL,
	MERIT_IPV6,
	MERIT_NO_SUBNET, /* Only a route can lead to it. */
	MERIT_IPV4,
	MERIT_DEFAULT_ROUTE, /* Its source address. */
};

struct host_address {
	union address address;
	unsigned prefix; /* The length of its network's. */
	enum merit merit;
	bool chosen;             /* All are, until host_choose(). */
	char label[IF_NAMESIZE]; /* Its interface, or an alias such as eth0:1. */
};

struct host {
	uint64_t id;
	size_t count;
	struct host_address addresses[]; /* By falling merit. */
};

#define host_for_each(own, host)                                                                             \
	for (const struct host_address *(own) = (host)->addresses;                                           \
	     (own) < (host)->addresses + (host)->count; (own)++)

/* Tells this host from any other, even one with the same addresses. Returns an errno. */
int host_id(uint64_t *id);

/* One block, for the caller to free. NULL and errno only if memory or descriptors are short. */
struct host *host_read(void);

/*
 * Leaves only the addresses of one network chosen: an interface, an alias, an address, or a subnet such as
 * 10.1.0.0/16. Returns the best of them, or NULL if there is none.
 */
const struct host_address *host_choose(struct host *host, const char *network);

/* Whether it is a loopback address, or one of the host's. */
bool host_has(const struct host *host, const union address *address);

static inline bool in_network_of(const struct host_address *own, const union address *address)
{
	return address_in_subnet(address, &own->address, own->prefix);
}
