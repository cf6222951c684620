#include "base/address.h"

#include <arpa/inet.h>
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

static const uint8_t *bytes_of(const union address *address)
{
	return address->any.sa_family == AF_INET ? (const uint8_t *)&address->v4.sin_addr
	                                         : address->v6.sin6_addr.s6_addr;
}

const char *address_format(const union address *address, char text[static INET6_ADDRSTRLEN])
{
	return inet_ntop(address->any.sa_family, bytes_of(address), text, INET6_ADDRSTRLEN);
}

bool address_in_subnet(const union address *address, const union address *subnet, unsigned prefix)
{
	const uint8_t *a = bytes_of(address), *b = bytes_of(subnet);
	unsigned whole = prefix / 8, rest = prefix % 8;
	return address->any.sa_family == subnet->any.sa_family && memcmp(a, b, whole) == 0 &&
	       (!rest || (a[whole] ^ b[whole]) >> (8 - rest) == 0);
}

bool address_equal(const union address *a, const union address *b)
{
	return address_in_subnet(a, b, address_bits(b));
}

bool address_is_loopback(const union address *address)
{
	if (address->any.sa_family == AF_INET)
		return bytes_of(address)[0] == IN_LOOPBACKNET;
	return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}
