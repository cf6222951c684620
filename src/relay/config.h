/* How a relay is set up. */
#pragma once

#include "relay/area/format.h"

enum { MAX_TRANSFERS = 16 }; /* RDMA reads and writes in flight on one connection. */

enum log_level { LOG_REFUSALS = 1, LOG_CONNECTIONS = 2, LOG_CLIENTS = 8 };

struct relay_config {
	struct geometry geometry;
	uint32_t max_clients;
	uint32_t max_clients_per_user, max_connections_per_user;
	uint32_t any_user; /* Unless set, a client meets only peers of its own user. */
	uint32_t max_transfers;
	uint32_t events_per_turn;
	uint32_t log_level;
	uint32_t log_counters;       /* Of each client, when it leaves. */
	void (*failed)(void);        /* If set, is told when the fabric is lost. Every client is dropped. */
	void (*hang_up)(int socket); /* Closes a client's socket, in which it may have left anything. */
};
