/* Which address an adapter publishes. No name is resolved. */
#pragma once

#include "base/address.h"

#include <net/if.h>

/* The interface of the IPv4 default route, if there is one. */
bool interface_of_default_route(char name[IF_NAMESIZE]);

/* IPv4 if it can, as many programs know nothing else. Gives ENODEV or EADDRNOTAVAIL for none. */
int interface_address(const char *name, union address *address);
