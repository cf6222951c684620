/* This host's IPv4 addresses and sockets, as the connection managers use them. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

/* False if there is no such interface, or it has no IPv4 address. */
bool host_interface_address(const char *name, struct sockaddr_in *address);

/* The likeliest to reach other hosts: best one that is not IP over InfiniBand, and at worst loopback. */
struct sockaddr_in host_default_address(void);

/* scm's TCP port for a qualifier, and the UDP port on which ucm is looked up. */
static inline struct sockaddr_in host_service(struct in_addr host, uint64_t qualifier)
{
	return (struct sockaddr_in){
		.sin_family = AF_INET,
		.sin_port = htons((uint16_t)(qualifier + 1000)),
		.sin_addr = host,
	};
}
