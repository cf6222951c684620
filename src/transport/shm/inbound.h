/* Reads the peer's fragments, in order. Each header is copied once and checked before it is used. */
#pragma once

#include "transport/shm/channel.h"

enum { FRAGMENTS_PER_POLL = 32, DIRECTS_PER_POLL = 4 };

/* Like outbound_reap(), and it can end the connection too. */
bool inbound_serve(struct channel *channel, bool all);
