/*
 * A relay carries its clients' descriptors and segments over a fabric, which is any DAT adapter. It knows
 * nothing of their keys, receives or handshakes, and never touches memory that they have not shared.
 * It has a thread of its own, and these functions may be called from any other.
 */
#pragma once

#include "relay/area/format.h"

#include <stdio.h>

enum { MAX_TRANSFERS = 16 }; /* RDMA reads and writes in flight on one connection. */

enum log_level { LOG_REFUSALS = 1, LOG_CONNECTIONS = 2, LOG_CLIENTS = 8 };

struct relay_config {
	struct geometry geometry;
	uint32_t max_clients;
	uint32_t max_clients_per_user, max_connections_per_user;
	uint32_t max_transfers;
	uint32_t events_per_turn;
	uint32_t log_level;
	uint32_t log_counters;       /* Of each client, when it leaves. */
	void (*failed)(void);        /* If set, is told when the fabric is lost. Every client is dropped. */
	void (*hang_up)(int socket); /* Closes a client's socket, in which it may have left anything. */
};

struct relay;

/* Returns an errno, and logs its cause. */
int relay_start(const char *adapter, const struct relay_config *config, struct relay **made);

/* Takes over a connected socket, and welcomes or refuses the client at its other end. */
void relay_admit(struct relay *relay, int socket);

/* Writes its counters and clients. The stream must not block. */
void relay_describe(struct relay *relay, FILE *stream);

/* Drops every client, gives their peers a moment to hear of it, and frees everything. */
void relay_stop(struct relay *relay);
