#include "transport/verbs/cm/route.h"

#include <string.h>

/* RoCE has no LIDs, but programs take an address whose LID is zero for a mistake. */
enum { ETHERNET_LID = 1 };

static uint16_t published_lid(const struct addresses *addresses)
{
	return addresses->ethernet ? ETHERNET_LID : addresses->lid;
}

bool route_to_sender(struct route *route, const struct addresses *addresses, const struct cm_message *message)
{
	*route = (struct route){.gid = message->source.gid, .lid = message->source.lid};
	if (!addresses->ethernet)
		return route->lid != 0;
	if (message->offer.present &&
	    route_aim(route, addresses, &message->offer.gid, message->offer.gid_type))
		return true;
	return route_aim(route, addresses, &message->source.gid, addresses->gids[0].type);
}

static void describe(const struct addresses *addresses, const struct gid *plain, const struct gid *offered,
                     struct cm_message *message)
{
	message->source.lid = published_lid(addresses);
	message->source.gid = plain->address;
	if (addresses->ethernet)
		message->offer = (struct cm_offer){true, offered->type, offered->address};
}

/* An old peer answers from its first GID whatever it is sent, so the better one can only be offered. */
void route_describe_request(const struct addresses *addresses, struct cm_message *request)
{
	describe(addresses, addresses->gids, addresses_best(addresses), request);
}

void route_describe_reply(const struct addresses *addresses, const struct route *route,
                          struct cm_message *reply)
{
	const struct gid *own = route_source(addresses, route);
	describe(addresses, own, own, reply);
}

/*
 * Some programs pass on only the port, flow and scope fields. That is enough on InfiniBand; for RoCE the
 * scope repeats the IPv4 address in the GID.
 */
struct sockaddr_in6 route_peer_address(const struct route *route, uint32_t qpn)
{
	in_addr_t ipv4 = gid_ipv4(&route->gid).s_addr;
	return (struct sockaddr_in6){
		.sin6_family = AF_INET6,
		.sin6_port = htons(route->lid),
		.sin6_flowinfo = htonl(qpn),
		.sin6_addr = route->gid,
		.sin6_scope_id = ipv4 ? ipv4 : htonl(CM_QP_UD),
	};
}

struct sockaddr_in6 route_ucm_address(const struct addresses *addresses, uint32_t qpn)
{
	struct route self = {.gid = addresses_best(addresses)->address, .lid = published_lid(addresses)};
	return route_peer_address(&self, qpn);
}

static struct in6_addr complete_gid(const struct addresses *addresses, const struct sockaddr_in6 *address)
{
	if (!IN6_IS_ADDR_UNSPECIFIED(&address->sin6_addr))
		return address->sin6_addr;
	if (ntohl(address->sin6_scope_id) >> IN_CLASSA_NSHIFT == 0)
		return addresses_best(addresses)
		        ->address; /* No host at all means this one, as for sockets. */
	struct in6_addr gid = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
	memcpy(&gid.s6_addr[IPV4_OFFSET], &address->sin6_scope_id, sizeof address->sin6_scope_id);
	return gid;
}

bool route_to_ucm_address(struct route *route, uint32_t *qpn, const struct addresses *addresses,
                          const struct sockaddr_in6 *address)
{
	*route = (struct route){.gid = address->sin6_addr, .lid = ntohs(address->sin6_port)};
	*qpn = ntohl(address->sin6_flowinfo);
	if (*qpn == 0 || *qpn > LARGEST_QPN)
		return false;
	if (!addresses->ethernet)
		return route->lid != 0;
	struct in6_addr gid = complete_gid(addresses, address);
	return route_aim(route, addresses, &gid, addresses_best(addresses)->type);
}
