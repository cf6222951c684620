#include "transport/verbs/host.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <string.h>

enum rank { UNFIT, LOOPBACK, INFINIBAND, FIT };

static enum rank rank_of(const struct ifaddrs *interface, const char *wanted)
{
	if (!interface->ifa_addr || interface->ifa_addr->sa_family != AF_INET)
		return UNFIT;
	if (wanted)
		return strcmp(interface->ifa_name, wanted) == 0 ? FIT : UNFIT;
	if (!(interface->ifa_flags & IFF_UP))
		return UNFIT;
	if (interface->ifa_flags & IFF_LOOPBACK)
		return LOOPBACK;
	return strncmp(interface->ifa_name, "ib", 2) == 0 ? INFINIBAND : FIT;
}

bool host_interface_address(const char *name, struct sockaddr_in *address)
{
	struct ifaddrs *interfaces;
	if (getifaddrs(&interfaces) != 0)
		return false;
	enum rank best = UNFIT;
	for (const struct ifaddrs *interface = interfaces; interface; interface = interface->ifa_next) {
		enum rank rank = rank_of(interface, name);
		if (rank > best) {
			best = rank;
			memcpy(address, interface->ifa_addr, sizeof *address);
		}
	}
	freeifaddrs(interfaces);
	return best != UNFIT;
}

struct sockaddr_in host_default_address(void)
{
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	host_interface_address(NULL, &address);
	return address;
}
