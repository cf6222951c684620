#include "transport/verbs/port/gids.h"

#include "base/os/rdma_core.h"

#include <string.h>

enum kind { KIND_LINK_LOCAL, KIND_IPV6, KIND_IPV4, KIND_COUNT };

static enum kind kind_of(const struct in6_addr *gid)
{
	if (IN6_IS_ADDR_V4MAPPED(gid))
		return KIND_IPV4;
	return IN6_IS_ADDR_LINKLOCAL(gid) ? KIND_LINK_LOCAL : KIND_IPV6;
}

static unsigned reach(const struct gid *gid)
{
	return kind_of(&gid->address) + (gid->type == GID_TYPE_ROCE_V2 ? KIND_COUNT : 0);
}

const struct gid *addresses_best(const struct addresses *addresses)
{
	const struct gid *best = addresses->gids;
	for (int i = 1; addresses->ethernet && i < addresses->count; i++)
		if (reach(&addresses->gids[i]) > reach(best))
			best = &addresses->gids[i];
	return best;
}

struct in_addr gid_ipv4(const struct in6_addr *gid)
{
	struct in_addr ipv4 = {0};
	if (IN6_IS_ADDR_V4MAPPED(gid))
		memcpy(&ipv4, &gid->s6_addr[IPV4_OFFSET], sizeof ipv4);
	return ipv4;
}

/* RoCE joins only GIDs of one kind and type. */
static bool fits(const struct gid *own, const struct route *route)
{
	return own->type == route->gid_type && kind_of(&own->address) == kind_of(&route->gid);
}

const struct gid *route_source(const struct addresses *addresses, const struct route *route)
{
	for (int i = 0; i < addresses->count; i++)
		if (fits(&addresses->gids[i], route))
			return &addresses->gids[i];
	return addresses->gids;
}

bool route_aim(struct route *route, const struct addresses *addresses, const struct in6_addr *peer,
               uint8_t type)
{
	route->gid = *peer;
	route->gid_type = type;
	return fits(route_source(addresses, route), route);
}
