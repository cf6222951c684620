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

/* Ignores ports. */
bool address_equal(const union address *a, const union address *b);

/* Whether it names this host: loopback, or an address of one of its interfaces. */
bool address_is_local(const union address *address);
