/*
 * Tells a peer that is cut off from one that is only stopped, by whether its kernel still answers.
 *
 * An idle connection is left to TCP's keepalive, and so is the handshake, with TCP_USER_TIMEOUT. That
 * option would also end a connection whose peer is stopped with a full window. So an open connection with
 * bytes under way is checked by a timer instead.
 */
#pragma once

#include "net/keepalive.h"

#include <stdbool.h>
#include <stdint.h>

/* Zeroed before a series of checks. */
struct liveness {
	uint64_t due_ns, heard_ns;
	uint32_t segments; /* That had arrived by the previous check. */
};

enum verdict { PEER_IDLE, PEER_BUSY, PEER_SILENT };

bool liveness_prepare(int fd, uint32_t timeout_ms);

/* The handshake is over. */
void liveness_open(int fd, uint32_t prepared_ms, uint32_t timeout_ms);

/* Returns when to check next. */
uint64_t liveness_plan(struct liveness *liveness, uint32_t timeout_ms);

/* `peer_probes` says that the peer's kernel sends keepalives as often as ours. */
enum verdict liveness_check(struct liveness *liveness, int fd, uint32_t timeout_ms, bool peer_probes);

/* Bytes that the peer's kernel has not confirmed. A FIN counts as one. */
int unconfirmed_bytes(int fd);
