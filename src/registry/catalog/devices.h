/* The host's RDMA devices, as /sys shows them: libdat2 has to load where rdma-core is not installed. */
#pragma once

#include <stdbool.h>

/*
 * These call `found` for each, until it returns false. Then they do too, as they do if memory is short. They
 * find either those that are `ready`, which means active, with reliable queue pairs and open to this process,
 * or the rest.
 */

/* InfiniBand and RoCE ports. */
bool devices_each_port(bool ready, bool (*found)(void *context, const char *device, const char *port),
                       void *context);

/* Network interfaces that have an IPv4 address and a device of any kind. */
bool devices_each_interface(bool ready, bool (*found)(void *context, const char *interface), void *context);

/* libfabric's providers whose hardware is in this host. */
bool devices_each_fabric(bool (*found)(void *context, const char *provider), void *context);
