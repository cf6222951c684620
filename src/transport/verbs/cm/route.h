/* Routes, as scm's and ucm's messages and ucm's addresses give them. No I/O here. */
#pragma once

#include "transport/verbs/cm/message.h"
#include "transport/verbs/port/gids.h"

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
