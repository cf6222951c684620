#include "transport/verbs/qp/memory.h"

#include "base/mem/dispose.h"
#include "base/os/rdma_core.h"
#include "transport/verbs/qp/cq.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <dat2/dat_ib_extensions.h>

struct ibv_mr *pages_register(struct ibv_pd *pd, size_t size)
{
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ibv_mr *mr = pages == MAP_FAILED ? NULL : ibv_reg_mr(pd, pages, size, IBV_ACCESS_LOCAL_WRITE);
	if (!mr && pages != MAP_FAILED)
		munmap(pages, size);
	return mr;
}

void pages_free(struct ibv_mr *mr)
{
	if (!mr)
		return;
	struct ibv_mr gone = *mr;
	ibv_dereg_mr(mr);
	munmap(gone.addr, gone.length);
}

static int fill_zone(struct device_zone *zone)
{
	const struct port *port = &zone->verbs->port;
	zone->pd = ibv_alloc_pd(port->context);
	if (!zone->pd)
		return port_refused(port, "make a protection domain");
	if (port->family.siw && !(zone->stand_in = pages_register(zone->pd, 1)))
		return port_refused(port, "register memory");
	return 0;
}

static void empty_zone(const struct device_zone *zone)
{
	pages_free(zone->stand_in);
	if (zone->pd)
		ibv_dealloc_pd(zone->pd);
}

int zone_create(struct verbs *verbs, struct device_zone **made)
{
	struct device_zone *zone = malloc(sizeof *zone);
	if (!zone)
		return ENOMEM;
	*zone = (struct device_zone){.verbs = verbs, .users = 1};
	int error = 0;
	without_lock (verbs->transport.loop)
		error = fill_zone(zone);
	if (error)
		zone_drop(zone);
	else
		*made = zone;
	return error;
}

struct device_zone *zone_hold(struct device_zone *zone)
{
	zone->users++;
	return zone;
}

static void end_zone(struct job *job)
{
	struct device_zone *zone = container_of(job, struct device_zone, end);
	without_lock (zone->verbs->transport.loop)
		empty_zone(zone);
	dispose(zone);
}

void zone_drop(struct device_zone *zone)
{
	if (--zone->users == 0)
		loop_defer(zone->verbs->transport.loop, &zone->end, end_zone);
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

/* A remote right on the region beneath a window would serve the whole zone. But a read may need one. */
static unsigned access_beneath(const struct verbs *verbs, unsigned access)
{
	unsigned kept = verbs->transport.adapter->reads_need_remote_write ? IBV_ACCESS_REMOTE_WRITE : 0;
	return IBV_ACCESS_MW_BIND | (access & (IBV_ACCESS_LOCAL_WRITE | kept));
}

static int fill_region(struct registered *region, const struct region *range)
{
	const struct verbs *verbs = region->zone->verbs;
	unsigned access = access_for(&verbs->port, range->rights);
	bool window_counts = range->binder_only && range->base == 0; /* A window can, from any byte. */
	uint64_t start = range->start, base = window_counts ? start : range->base;
	/* The kernel wants a region's two addresses at the same place in their pages. */
	if (base != start &&
	    (!verbs->transport.adapter->zero_based || (start - base) % (uint64_t)getpagesize()))
		return EOPNOTSUPP;
	region->mr = register_at(region->zone->pd, (void *)(uintptr_t)start, range->length, base,
	                         range->binder_only ? access_beneath(verbs, access) : access);
	if (!region->mr)
		return port_refused(&verbs->port, "register memory");
	if (!range->binder_only)
		return 0;
	region->window_start = base;
	region->window_access = access & ~(unsigned)IBV_ACCESS_LOCAL_WRITE;
	if (window_counts)
		region->window_access |= IBV_ACCESS_ZERO_BASED;
	region->window = ibv_alloc_mw(region->zone->pd, IBV_MW_TYPE_2);
	return region->window ? 0 : port_refused(&verbs->port, "make a memory window");
}

static void end_region(struct job *job)
{
	struct registered *region = container_of(job, struct registered, end);
	struct verbs *verbs = region->zone->verbs;
	without_lock (verbs->transport.loop) {
		if (region->window)
			ibv_dealloc_mw(region->window);
		if (region->mr)
			ibv_dereg_mr(region->mr);
	}
	if (verbs->port.family.places_at_poll)
		cq_drain_all(verbs);
	if (region->still_open &&
	    atomic_fetch_sub_explicit(&verbs->open_windows, 1, memory_order_relaxed) == 1)
		timer_start(verbs->transport.loop, &verbs->windows_closed, 0);
	zone_drop(region->zone);
	dispose(region);
}

int region_create(struct device_zone *zone, const struct region *range, struct registered **made)
{
	struct registered *region = calloc(1, sizeof *region);
	if (!region)
		return ENOMEM;
	region->zone = zone_hold(zone);
	int error = 0;
	without_lock (zone->verbs->transport.loop)
		error = fill_region(region, range);
	if (error || !region->mr) {
		end_region(&region->end);
		return error;
	}
	/* rxe gives no remote key to a region with no remote rights. */
	const struct ibv_mr *mr = region->mr;
	uint32_t remote_key = region->window ? ibv_inc_rkey(region->window->rkey) : mr->rkey;
	region->local_key = mr->lkey;
	region->remote_key = remote_key ? remote_key : mr->lkey;
	*made = region;
	return 0;
}

void regions_sweep(struct verbs *verbs)
{
	struct registered *region = atomic_exchange_explicit(&verbs->abandoned, NULL, memory_order_acquire);
	for (; region; region = region->next_abandoned)
		loop_defer(verbs->transport.loop, &region->end, end_region);
}

/* An abandoned window may lie on the memory that is now to be given back. */
void region_destroy(struct registered *region)
{
	regions_sweep(region->zone->verbs);
	loop_defer(region->zone->verbs->transport.loop, &region->end, end_region);
}

void region_abandon(struct registered *region, bool still_open)
{
	struct verbs *verbs = region->zone->verbs;
	region->still_open = still_open;
	atomic_fetch_add_explicit(&verbs->open_windows, still_open, memory_order_relaxed);
	region->next_abandoned = atomic_load_explicit(&verbs->abandoned, memory_order_relaxed);
	while (!atomic_compare_exchange_weak_explicit(&verbs->abandoned, &region->next_abandoned, region,
	                                              memory_order_release, memory_order_relaxed))
		continue;
	timer_start(verbs->transport.loop, &verbs->sweep, 0);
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
