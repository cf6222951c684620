#pragma once

#include <netinet/in.h>
#include <stdbool.h>

union address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/* Reads no more of `from` than its family has. False for a family other than these two. */
bool address_copy(union address *to, const struct sockaddr *from);

static inline in_port_t *address_port(union address *address)
{
	return address->any.sa_family == AF_INET ? &address->v4.sin_port : &address->v6.sin6_port;
}

/* An IPv6 socket shows an IPv4 peer as a mapped address. This makes that IPv4 again, with no port. */
void address_unmap(union address *address);
/* Without the port. NULL unless it is IPv4 or IPv6. */
const char *address_format(const union address *address, char text[static INET6_ADDRSTRLEN]);

/* Ignores ports. */
bool address_equal(const union address *a, const union address *b);

static inline unsigned address_bits(const union address *address)
{
	return address->any.sa_family == AF_INET ? 32 : 128;
}

/* Whether the two are of one family, and agree in their first `prefix` bits. */
bool address_in_subnet(const union address *address, const union address *subnet, unsigned prefix);

bool address_is_loopback(const union address *address);
