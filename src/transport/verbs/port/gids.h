/* How this port is addressed, and from which of its GIDs it reaches a peer. No I/O here. */
#pragma once

#include "base/hash.h"

#include <infiniband/verbs.h>
#include <netinet/in.h>
#include <stdbool.h>

enum { MAX_GIDS = 64, IPV4_OFFSET = 12 };

struct gid {
	struct in6_addr address;
	uint8_t index; /* In the port's table. */
	uint8_t type;  /* enum gid_type */
};

struct addresses {
	bool ethernet; /* Peers are named by GID. On InfiniBand they are named by LID. */
	uint16_t lid;
	int count;
	struct gid gids[MAX_GIDS]; /* In the table's order. There is at least one. */
};

struct route {
	struct in6_addr gid; /* The peer's. All zero if it is not known, which only InfiniBand can do with. */
	uint16_t lid;
	uint16_t gid_type; /* On RoCE, that of both ends. */
};

/* The GID that reaches furthest: RoCE v2 before v1, and IPv4 before IPv6 before link-local. */
const struct gid *addresses_best(const struct addresses *addresses);

/* The IPv4 address in a GID, or INADDR_ANY. */
struct in_addr gid_ipv4(const struct in6_addr *gid);

/* The GID from which this port takes the route. It is looked up each time, as the table can change. */
const struct gid *route_source(const struct addresses *addresses, const struct route *route);

/* Points the route at a GID. False if none here is of the same kind and type, which RoCE needs. */
bool route_aim(struct route *route, const struct addresses *addresses, const struct in6_addr *peer,
               uint8_t type);

static inline uint64_t route_hash(const struct route *route)
{
	return hash_bytes(route->lid, &route->gid, sizeof route->gid);
}
