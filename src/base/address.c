#include "base/address.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <string.h>

bool address_copy(union address *to, const struct sockaddr *from)
{
	if (from->sa_family != AF_INET && from->sa_family != AF_INET6)
		return false;
	memset(to, 0, sizeof *to);
	memcpy(to, from, from->sa_family == AF_INET ? sizeof to->v4 : sizeof to->v6);
	return true;
}

void address_unmap(union address *address)
{
	if (address->any.sa_family != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&address->v6.sin6_addr))
		return;
	struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_addr = {address->v6.sin6_addr.s6_addr32[3]}};
	address_copy(address, (struct sockaddr *)&v4);
}

const char *address_format(const union address *address, char text[static INET6_ADDRSTRLEN])
{
	int family = address->any.sa_family;
	const void *bytes = family == AF_INET ? (const void *)&address->v4.sin_addr : &address->v6.sin6_addr;
	return inet_ntop(family, bytes, text, INET6_ADDRSTRLEN);
}

bool address_equal(const union address *a, const union address *b)
{
	if (a->any.sa_family != b->any.sa_family)
		return false;
	if (a->any.sa_family == AF_INET)
		return a->v4.sin_addr.s_addr == b->v4.sin_addr.s_addr;
	return IN6_ARE_ADDR_EQUAL(&a->v6.sin6_addr, &b->v6.sin6_addr);
}

static bool is_loopback(const union address *address)
{
	if (address->any.sa_family == AF_INET)
		return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

bool address_is_local(const union address *address)
{
	if (is_loopback(address))
		return true;
	struct ifaddrs *interfaces;
	if (getifaddrs(&interfaces) != 0)
		return false;
	bool found = false;
	for (const struct ifaddrs *interface = interfaces; interface && !found;
	     interface = interface->ifa_next) {
		union address own;
		found = interface->ifa_addr && address_copy(&own, interface->ifa_addr) &&
		        address_equal(&own, address);
	}
	freeifaddrs(interfaces);
	return found;
}
