#include "registry/catalog/devices.h"

#include "base/os/sysfs.h"

#include <arpa/inet.h>
#include <errno.h>
#include <glob.h>
#include <ifaddrs.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netpacket/packet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DEVICES "/sys/class/infiniband/"

enum { GIDS_SEARCHED = 64, IPV4_OFFSET = 12 };
enum { NODE_CHANNEL_ADAPTER = 1, NODE_IWARP = 4, PORT_ACTIVE = 4 };

/* Of a file that reads like "4: ACTIVE". */
static long read_number(const char *port, const char *name)
{
	char text[8];
	return strtol(sysfs_read(text, sizeof text, "%s/%s", port, name), NULL, 10);
}

static bool is_iwarp(const char *port)
{
	return read_number(port, "../../node_type") == NODE_IWARP;
}

/* EFA and usNIC are of other types than a channel adapter and an iWARP card. */
static bool is_ready(const char *port)
{
	char device[64];
	long type = read_number(port, "../../node_type");
	return (type == NODE_CHANNEL_ADAPTER || type == NODE_IWARP) &&
	       read_number(port, "state") == PORT_ACTIVE && sscanf(port, DEVICES "%63[^/]", device) == 1 &&
	       sysfs_may_open_device(device);
}

static bool find_ports(glob_t *ports)
{
	return glob(DEVICES "*/ports/*", 0, NULL, ports) != GLOB_NOSPACE;
}

bool devices_each_port(bool ready, bool (*found)(void *context, const char *device, const char *port),
                       void *context)
{
	glob_t ports;
	bool going = find_ports(&ports);
	for (size_t i = 0; going && i < ports.gl_pathc; i++) {
		char device[64], port[4];
		if (sscanf(ports.gl_pathv[i], DEVICES "%63[^/]/ports/%3s", device, port) == 2 &&
		    !is_iwarp(ports.gl_pathv[i]) && is_ready(ports.gl_pathv[i]) == ready)
			going = found(context, device, port);
	}
	globfree(&ports);
	return going;
}

static bool has_gid(const char *port, const struct in6_addr *wanted)
{
	for (int index = 0; index < GIDS_SEARCHED; index++) {
		char text[INET6_ADDRSTRLEN];
		struct in6_addr gid;
		sysfs_read(text, sizeof text, "%s/gids/%d", port, index);
		if (inet_pton(AF_INET6, text, &gid) != 1)
			break;
		if (IN6_ARE_ADDR_EQUAL(&gid, wanted) && !IN6_IS_ADDR_UNSPECIFIED(&gid))
			return true;
	}
	return false;
}

static const struct ifaddrs *find_entry(const struct ifaddrs *entry, const char *name, int family)
{
	while (entry && (!entry->ifa_addr || entry->ifa_addr->sa_family != family ||
	                 strcmp(entry->ifa_name, name) != 0))
		entry = entry->ifa_next;
	return entry;
}

/*
 * A RoCE port has the interface's IPv4 address among its GIDs, and an iWARP port its Ethernet address. The
 * link address on InfiniBand is too long for sockaddr_ll, so any ready port stands for that one's.
 */
static const char *port_of(const glob_t *ports, const struct sockaddr_ll *link,
                           const struct sockaddr_in *ipv4)
{
	struct in6_addr roce = {.s6_addr = {[10] = 0xff, [11] = 0xff}}, iwarp = {0};
	memcpy(&roce.s6_addr[IPV4_OFFSET], &ipv4->sin_addr, sizeof ipv4->sin_addr);
	memcpy(&iwarp, link->sll_addr, ETH_ALEN);
	for (size_t i = 0; i < ports->gl_pathc; i++) {
		const char *port = ports->gl_pathv[i];
		if ((link->sll_hatype == ARPHRD_INFINIBAND && (is_ready(port) || i + 1 == ports->gl_pathc)) ||
		    (link->sll_hatype == ARPHRD_ETHER && has_gid(port, is_iwarp(port) ? &iwarp : &roce)))
			return port;
	}
	return NULL;
}

bool devices_each_interface(bool ready, bool (*found)(void *context, const char *interface), void *context)
{
	glob_t ports;
	struct ifaddrs *all = NULL;
	bool going = find_ports(&ports) && (!ports.gl_pathc || getifaddrs(&all) == 0 || errno != ENOMEM);
	for (const struct ifaddrs *link = all; going && link; link = link->ifa_next) {
		if (!link->ifa_addr || link->ifa_addr->sa_family != AF_PACKET)
			continue;
		const struct ifaddrs *ipv4 = find_entry(all, link->ifa_name, AF_INET);
		const char *port =
			ipv4 ? port_of(&ports, (const void *)link->ifa_addr, (const void *)ipv4->ifa_addr)
			     : NULL;
		if (port && (link->ifa_flags & IFF_RUNNING && is_ready(port) &&
		             access("/dev/infiniband/rdma_cm", R_OK | W_OK) == 0) == ready)
			going = found(context, link->ifa_name);
	}
	if (all)
		freeifaddrs(all);
	globfree(&ports);
	return going;
}

bool devices_each_fabric(bool (*found)(void *context, const char *provider), void *context)
{
	static const struct {
		const char *provider, *sign;
	} fabrics[] = {
		{"efa", "/sys/bus/pci/drivers/efa/*:*"},
		{"cxi", "/sys/class/cxi/cxi*"},
		{"opx", DEVICES "hfi1_*"},
		{"psm3", "/sys/bus/auxiliary/drivers/irdma*/ice.*"},
	};
	for (size_t i = 0; i < sizeof fabrics / sizeof *fabrics; i++) {
		glob_t signs;
		int result = glob(fabrics[i].sign, 0, NULL, &signs);
		globfree(&signs);
		if (result == GLOB_NOSPACE || (result == 0 && !found(context, fabrics[i].provider)))
			return false;
	}
	return true;
}
