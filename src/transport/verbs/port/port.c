#include "transport/verbs/port/port.h"

#include "base/log.h"
#include "base/os/rdma_core.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>

enum { PKEY_FULL_MEMBER = 0x8000 };

int port_refused(const struct port *port, const char *what)
{
	int error = errno ? errno : EINVAL; /* bnxt_re sets none for a size that it refuses. */
	struct rlimit limit;
	if ((error == ENOMEM || error == EPERM) && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 &&
	    limit.rlim_cur != RLIM_INFINITY) {
		log_error("%s cannot %s: locked memory is limited to %llu KiB; raise RLIMIT_MEMLOCK (ulimit "
		          "-l)",
		          port_name(port), what, (unsigned long long)limit.rlim_cur / 1024);
		return ENOMEM;
	}
	log_error("%s: %s cannot %s: %s", port->adapter, port_name(port), what, strerror(error));
	return error;
}

/* A port can be in a partition twice. Two limited members cannot talk, so the full one is better. */
static uint16_t find_pkey(const struct port *port)
{
	int found = -1;
	for (uint16_t i = 0; port->tuning.pkey && i < port->attributes.pkey_tbl_len; i++) {
		__be16 entry;
		if (ibv_query_pkey(port->context, port->number, i, &entry) != 0 ||
		    (ntohs(entry) | PKEY_FULL_MEMBER) != (port->tuning.pkey | PKEY_FULL_MEMBER))
			continue;
		if (ntohs(entry) & PKEY_FULL_MEMBER)
			return i;
		found = i;
	}
	if (port->tuning.pkey && found < 0)
		log_error("%s: %s has no partition key DAPL_IB_PKEY=%#x; using its first", port->adapter,
		          port_name(port), port->tuning.pkey);
	return (uint16_t)MAX(found, 0);
}

/* Tables have up to a thousand places, and fill from the front. */
static void read_gids(struct port *port)
{
	struct addresses *addresses = &port->addresses;
	bool just_one = port->tuning.gid_index >= 0 || !addresses->ethernet;
	int first = MAX(port->tuning.gid_index, 0), count = 0;
	int end = MIN(first + (just_one ? 1 : MAX_GIDS), port->attributes.gid_tbl_len);
	for (int index = first; index < end; index++) {
		struct gid_entry entry;
		if (!query_gid(port->context, port->number, addresses->ethernet, index, &entry))
			continue;
		struct gid *gid = &addresses->gids[count++];
		*gid = (struct gid){.index = (uint8_t)index, .type = (uint8_t)entry.type};
		memcpy(&gid->address, &entry.gid, sizeof gid->address);
	}
	if (count)
		addresses->count = count;
}

static void follow_attributes(struct port *port)
{
	port->mtu = MIN(port->attributes.active_mtu, port->tuning.max_mtu);
	port->pkey_index = find_pkey(port);
	port->addresses.ethernet = port->attributes.link_layer == IBV_LINK_LAYER_ETHERNET;
	port->addresses.lid = port->attributes.lid;
	read_gids(port);
}

void port_refresh(struct port *port)
{
	struct port fresh = *port;
	without_lock (port->loop)
		if (ibv_query_port(fresh.context, fresh.number, &fresh.attributes) == 0)
			follow_attributes(&fresh);
	port->attributes = fresh.attributes;
	port->addresses = fresh.addresses;
	port->pkey_index = fresh.pkey_index;
	port->mtu = fresh.mtu;
}

int port_open(struct port *port, struct ibv_device *device, uint8_t number, enum manager manager)
{
	port->context = ibv_open_device(device);
	port->number = number;
	port->manager = manager;
	port->tuning = tuning_read(manager);
	if (!port->context) {
		int error = errno;
		log_error("%s: cannot open %s: %s; check the rights on /dev/infiniband", port->adapter,
		          ibv_get_device_name(device), strerror(error));
		return error;
	}
	if (ibv_query_device(port->context, &port->device) != 0 ||
	    ibv_query_port(port->context, number, &port->attributes) != 0) {
		log_error("%s: %s has no port %u; ibv_devinfo lists its ports", port->adapter,
		          port_name(port), number);
		return ENODEV;
	}
	if (device->transport_type != IBV_TRANSPORT_IB && !port_is_iwarp(port)) {
		log_error("%s: %s has no reliable queue pairs; use the adapter dapple", port->adapter,
		          port_name(port));
		return ENODEV;
	}
	if (manager != MANAGER_CMA && port_is_iwarp(port)) {
		log_error("%s: %s is an iWARP device, which only cma can use", port->adapter,
		          port_name(port));
		return ENODEV;
	}
	if (manager == MANAGER_UCM && port->attributes.state != IBV_PORT_ACTIVE) {
		log_error("%s: %s port %u is not active; check its cable and its subnet manager",
		          port->adapter, port_name(port), number);
		return ENODEV;
	}
	port->family = family_of(device, &port->device, &port->attributes);
	follow_attributes(port);
	if (port->addresses.count)
		return 0;
	log_error("%s port %u has no GID at index %d; ibv_devinfo -v lists those that DAPPLE_GID_INDEX can "
	          "name",
	          port_name(port), number, MAX(port->tuning.gid_index, 0));
	return ENODEV;
}

int port_open_named(struct port *port, const char *parameters, enum manager manager)
{
	char name[IBV_SYSFS_NAME_MAX];
	int length = 0;
	unsigned long number = 0;
	if (sscanf(parameters, "%63s%n", name, &length) == 1)
		number = strtoul(parameters + length, NULL, 0);
	if (number == 0 || number > UINT8_MAX) {
		log_error("%s: \"%s\" names no device and port; write them as in \"mlx5_0 1\"", port->adapter,
		          parameters);
		return EINVAL;
	}
	struct ibv_device **devices = ibv_get_device_list(NULL), **device = devices;
	while (device && *device && strcmp(ibv_get_device_name(*device), name) != 0)
		device++;
	int error = ENODEV;
	if (device && *device)
		error = port_open(port, *device, (uint8_t)number, manager);
	else
		log_error("%s: there is no RDMA device %s; name one that ibv_devices lists", port->adapter,
		          name);
	if (devices)
		ibv_free_device_list(devices);
	return error;
}

void port_close(struct port *port)
{
	if (port->context)
		ibv_close_device(port->context);
	port->context = NULL;
}

static void lower(int32_t *limit, int64_t most)
{
	*limit = (int32_t)MIN(*limit, most);
}

/* The kernel announces windows for bnxt_re, whose driver in user space has none. */
static bool has_windows(const struct port *port)
{
	unsigned flags = IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B;
	struct ibv_pd *pd = port->device.device_cap_flags & flags ? ibv_alloc_pd(port->context) : NULL;
	struct ibv_mw *window = pd ? ibv_alloc_mw(pd, IBV_MW_TYPE_2) : NULL;
	bool made = window;
	if (window)
		ibv_dealloc_mw(window);
	if (pd)
		ibv_dealloc_pd(pd);
	return made;
}

void port_limit_adapter(const struct port *port, struct adapter *adapter)
{
	static const char *const old_providers[] = {
		[MANAGER_CMA] = "CMA", [MANAGER_SCM] = "SCM", [MANAGER_UCM] = "UCM"};
	const struct ibv_device_attr *device = &port->device;
	(void)snprintf(adapter->device_name, sizeof adapter->device_name, "%s", port_name(port));
	adapter->old_provider = old_providers[port->manager];
	adapter->max_endpoints = device->max_qp;
	adapter->max_zones = device->max_pd;
	adapter->max_regions = device->max_mr;
	adapter->max_srqs = device->max_srq;
	/* EVDs take nothing of the device's, but programs may count on its figures. */
	adapter->max_objects = MAX(adapter->max_objects, MAX(device->max_cq, device->max_qp));
	adapter->max_events = MAX(adapter->max_events, device->max_cqe);
	/* Both of an endpoint's queues have to fit in one completion queue. */
	lower(&adapter->max_dtos,
	      MIN(family_deepest_send_queue(&port->family, device), device->max_cqe / 2) - SPARE_REQUESTS);
	lower(&adapter->max_dtos, port->tuning.max_work);
	adapter->max_srq_dtos = MIN(device->max_srq_wr, device->max_cqe / 2);
	lower(&adapter->max_srq_dtos, port->tuning.max_work);
	lower(&adapter->max_segments,
	      device->max_srq ? MIN(device->max_sge, device->max_srq_sge) : device->max_sge);
	lower(&adapter->max_read_segments, adapter->max_segments);
	if (device->max_sge_rd)
		lower(&adapter->max_read_segments, device->max_sge_rd);
	adapter->max_reads_in = MIN(device->max_qp_rd_atom, UINT8_MAX);
	adapter->max_reads_out = MIN(device->max_qp_init_rd_atom, UINT8_MAX);
	adapter->max_message = MIN(adapter->max_message, port->attributes.max_msg_sz);
	adapter->datagram_mtu = 128U << port->mtu;
	adapter->atomics = device->atomic_cap != IBV_ATOMIC_NONE;
	adapter->shared_queues = device->max_srq > 0;
	adapter->immediate_data = !port_is_iwarp(port);
	adapter->endpoint_windows = has_windows(port);
	/* siw ignores the base that a region is given, and a poll would take an offset for an address. */
	adapter->zero_based = !port->family.siw && !port->family.places_at_poll;
	/* iWARP answers a read with writes. siw checks them against the read instead. */
	adapter->reads_need_remote_write = port_is_iwarp(port) && !port->family.siw;
}
