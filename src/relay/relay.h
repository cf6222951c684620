/*
 * A relay carries its clients' descriptors and segments over a fabric, which is any DAT adapter. It knows
 * nothing of their keys, receives or handshakes, and never touches memory that they have not shared.
 * It has a thread of its own, and these functions may be called from any other.
 */
#pragma once

#include "relay/config.h"

#include <stdio.h>

struct relay;

/* Returns an errno, and logs its cause. */
int relay_start(const char *adapter, const struct relay_config *config, struct relay **made);

/* Takes over a connected socket, and welcomes or refuses the client at its other end. */
void relay_admit(struct relay *relay, int socket);

/* Writes its counters and clients. The stream must not block. */
void relay_describe(struct relay *relay, FILE *stream);

/* Drops every client, gives their peers a moment to hear of it, and frees everything. */
void relay_stop(struct relay *relay);
