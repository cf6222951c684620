/* How this port is addressed, and from which of its GIDs it reaches a peer. No I/O here. */
#pragma once

#include "transport/verbs/message.h"

#include <infiniband/verbs.h>

enum { MAX_GIDS = 64 };

struct gid {
	struct in6_addr address;
	uint8_t index; /* In the port's table. */
	uint8_t type;  /* enum ibv_gid_type */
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

/* The IPv4 address in the best GID, or INADDR_ANY. */
struct in_addr addresses_ipv4(const struct addresses *addresses);

/* The GID from which this port takes the route. It is looked up each time, as the table can change. */
const struct gid *route_source(const struct addresses *addresses, const struct route *route);

/* To the sender of a request or a reply. False if no GID here is of the same kind as one of the sender's. */
bool route_to_sender(struct route *route, const struct addresses *addresses,
                     const struct cm_message *message);

/* Both fill in the port's part of the source address, and the offer. */
void route_describe_request(const struct addresses *addresses, struct cm_message *request);
void route_describe_reply(const struct addresses *addresses, const struct route *route,
                          struct cm_message *reply);

/* ucm's adapter address, which names a port and the queue pair of a connection manager there. */
struct sockaddr_in6 route_ucm_address(const struct addresses *addresses, uint32_t qpn);
struct sockaddr_in6 route_peer_address(const struct route *route, uint32_t qpn);
bool route_to_ucm_address(struct route *route, uint32_t *qpn, const struct addresses *addresses,
                          const struct sockaddr_in6 *address);
