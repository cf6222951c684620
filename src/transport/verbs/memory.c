#include "transport/verbs/memory.h"

#include <errno.h>
#include <stdlib.h>

#include <dat2/dat_ib_extensions.h>

int zone_create(struct transport *transport, struct device_zone **zone)
{
	struct verbs *verbs = verbs_of(transport);
	struct ibv_pd *pd = ibv_alloc_pd(verbs->port.context);
	if (!pd)
		return port_refused(&verbs->port, "make a protection domain");
	*zone = malloc(sizeof **zone);
	if (!*zone) {
		ibv_dealloc_pd(pd);
		return ENOMEM;
	}
	**zone = (struct device_zone){.verbs = verbs, .pd = pd, .users = 1};
	return 0;
}

struct device_zone *zone_hold(struct device_zone *zone)
{
	zone->users++;
	return zone;
}

void zone_drop(struct device_zone *zone)
{
	if (--zone->users)
		return;
	ibv_dealloc_pd(zone->pd);
	free(zone);
}

/* Verbs let no peer write where the owner may not. */
static unsigned access_for(const struct port *port, DAT_MEM_PRIV_FLAGS rights)
{
	unsigned access = 0;
	if (rights & DAT_MEM_PRIV_LOCAL_WRITE_FLAG)
		access |= IBV_ACCESS_LOCAL_WRITE;
	if (rights & DAT_MEM_PRIV_REMOTE_READ_FLAG)
		access |= IBV_ACCESS_REMOTE_READ;
	if (rights & DAT_MEM_PRIV_REMOTE_WRITE_FLAG)
		access |= IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
	if (rights & (unsigned)DAT_IB_MEM_PRIV_REMOTE_ATOMIC && port->device.atomic_cap != IBV_ATOMIC_NONE)
		access |= IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
	return access;
}

int region_create(struct device_zone *zone, void *start, size_t length, DAT_MEM_PRIV_FLAGS rights,
                  struct device_region *region)
{
	const struct port *port = &zone->verbs->port;
	struct ibv_mr *mr = ibv_reg_mr(zone->pd, start, length, access_for(port, rights));
	if (!mr)
		return port_refused(port, "register memory");
	*region = (struct device_region){.handle = mr, .local_key = mr->lkey, .remote_key = mr->rkey};
	return 0;
}

void region_destroy(struct device_region *region)
{
	ibv_dereg_mr(region->handle);
}
