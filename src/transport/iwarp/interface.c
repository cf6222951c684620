#include "transport/iwarp/interface.h"

#include <errno.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <string.h>

/* The kernel lists the routes to one destination by rising metric. */
bool interface_of_default_route(char name[IF_NAMESIZE])
{
	FILE *routes = fopen("/proc/thread-self/net/route", "re");
	if (!routes)
		return false;
	bool found = false;
	for (char line[256], mask[9]; !found && fgets(line, sizeof line, routes);)
		found = sscanf(line, "%15s %*s %*s %*s %*s %*s %*s %8s", name, mask) == 2 &&
		        strcmp(mask, "00000000") == 0 && strcmp(name, "*") != 0;
	(void)fclose(routes);
	return found;
}

static int merit(const union address *address)
{
	if (address->any.sa_family == AF_INET)
		return 3;
	return IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr) ? 1 : 2;
}

int interface_address(const char *name, union address *address)
{
	struct ifaddrs *all;
	if (getifaddrs(&all) != 0)
		return errno;
	int best = 0;
	bool exists = false;
	for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next) {
		union address candidate;
		if (strcmp(entry->ifa_name, name) != 0)
			continue;
		exists = true;
		if (entry->ifa_addr && address_copy(&candidate, entry->ifa_addr) &&
		    merit(&candidate) > best) {
			*address = candidate;
			best = merit(&candidate);
		}
	}
	freeifaddrs(all);
	return best ? 0 : exists ? EADDRNOTAVAIL : ENODEV;
}
