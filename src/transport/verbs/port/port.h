/* One port of an open device, and what it can do. Functions returning int give 0 or an errno. */
#pragma once

#include "core/transport.h"
#include "transport/verbs/port/family.h"
#include "transport/verbs/port/gids.h"
#include "transport/verbs/port/tuning.h"

enum {
	SPARE_REQUESTS = 2, /* In each send queue, for the empty writes that probe a peer and end a stream. */
	DATAGRAM_QKEY = 0x78654321,
	FIRST_PSN = 1,
	NEIGHBOURS = 64,
};

struct port {
	/* Set these two first. */
	const char *adapter; /* Its name, for messages. */
	struct loop *loop;

	struct ibv_context *context;
	uint8_t number;
	enum manager manager;
	struct ibv_device_attr device;
	struct family family;
	struct tuning tuning;

	/* These follow the port, under the IA's lock. */
	struct ibv_port_attr attributes;
	struct addresses addresses;
	uint16_t pkey_index;
	enum ibv_mtu mtu;

	struct neighbour {
		uint64_t route, until_ns;
	} neighbours[NEIGHBOURS]; /* See path_may_wait(). */
};

/* These two log the cause of a failure. The second takes instance data, as in "mlx5_0 1". */
int port_open(struct port *port, struct ibv_device *device, uint8_t number, enum manager manager);
int port_open_named(struct port *port, const char *parameters, enum manager manager);

/* Reads the port's state, MTU, partition and addresses again. While it has no GID, it keeps the last ones.
 * [steps out] */
void port_refresh(struct port *port);

/* Harmless for a port that is not open. With no lock. */
void port_close(struct port *port);

void port_limit_adapter(const struct port *port, struct adapter *adapter);

static inline const char *port_name(const struct port *port)
{
	return ibv_get_device_name(port->context->device);
}

static inline bool port_is_iwarp(const struct port *port)
{
	return port->context->device->transport_type == IBV_TRANSPORT_IWARP;
}

/* Of a packet that is not acknowledged. rxe takes 7 to mean for ever. */
static inline uint8_t port_most_retries(const struct port *port)
{
	return port->family.rxe ? 6 : 7;
}

/* For a call of libibverbs that has just returned NULL: logs why, and returns its errno. */
int port_refused(const struct port *port, const char *what);
