#include "transport/verbs/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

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
	if (!port_is_siw(&verbs->port))
		return 0;
	static char nothing;
	(*zone)->stand_in = ibv_reg_mr(pd, &nothing, sizeof nothing, IBV_ACCESS_LOCAL_WRITE);
	if ((*zone)->stand_in)
		return 0;
	int error = port_refused(&verbs->port, "register memory");
	zone_drop(*zone);
	*zone = NULL;
	return error;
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
	if (zone->stand_in)
		ibv_dereg_mr(zone->stand_in);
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

static int add_window(const struct device_zone *zone, unsigned access, struct device_region *region)
{
	struct ibv_mw *window = ibv_alloc_mw(zone->pd, IBV_MW_TYPE_2);
	if (!window) {
		int error = port_refused(&zone->verbs->port, "make a memory window");
		region_destroy(region);
		return error;
	}
	region->window = window;
	region->window_access = access;
	region->remote_key = ibv_inc_rkey(window->rkey);
	return 0;
}

/* A remote right on the region beneath a window would serve the whole zone. But a read may need one. */
static unsigned access_beneath(const struct verbs *verbs, unsigned access)
{
	unsigned kept = verbs->transport.adapter->reads_need_remote_write ? IBV_ACCESS_REMOTE_WRITE : 0;
	return IBV_ACCESS_MW_BIND | (access & (IBV_ACCESS_LOCAL_WRITE | kept));
}

int region_create(struct device_zone *zone, const struct device_range *range, struct device_region *region)
{
	const struct verbs *verbs = zone->verbs;
	unsigned access = access_for(&verbs->port, range->rights);
	bool window_counts = range->one_conn && range->base == 0; /* A window can, from any byte. */
	uint64_t start = (uintptr_t)range->start, base = window_counts ? start : range->base;
	/* The kernel wants a region's two addresses at the same place in their pages. */
	if (base != start &&
	    (!verbs->transport.adapter->zero_based || (start - base) % (uint64_t)getpagesize()))
		return EOPNOTSUPP;
	struct ibv_mr *mr = ibv_reg_mr_iova2(zone->pd, range->start, range->length, base,
	                                     range->one_conn ? access_beneath(verbs, access) : access);
	if (!mr)
		return port_refused(&verbs->port, "register memory");
	/* rxe gives no remote key to a region with no remote rights. */
	*region = (struct device_region){mr->lkey, mr->rkey ? mr->rkey : mr->lkey, .handle = mr};
	if (!range->one_conn)
		return 0;
	region->window_start = base;
	access &= ~(unsigned)IBV_ACCESS_LOCAL_WRITE;
	return add_window(zone, window_counts ? access | IBV_ACCESS_ZERO_BASED : access, region);
}

void region_destroy(struct device_region *region)
{
	if (region->window)
		ibv_dealloc_mw(region->window);
	ibv_dereg_mr(region->handle);
}

int pieces_for(const struct device_zone *zone, const struct work *work, struct ibv_sge *pieces)
{
	int count = 0;
	for (const DAT_LMR_TRIPLET *segment = work->segments; segment < work->segments + work->segment_count;
	     segment++)
		if (segment->segment_length)
			pieces[count++] = (struct ibv_sge){segment->virtual_address, segment->segment_length,
			                                   segment->lmr_context};
	if (!count && zone->stand_in && op_fills_local_memory(work->op))
		pieces[count++] = (struct ibv_sge){(uintptr_t)zone->stand_in->addr, 0, zone->stand_in->lkey};
	return count;
}
