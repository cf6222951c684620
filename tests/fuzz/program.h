/*
 * A program on a real provider, whose peer is a mock. The input says what each does next.
 * Whatever the peer does, these must hold:
 *
 * - Each post completes once and in order, and each connection gets one final event.
 * - No byte is touched but those of a pending post, and those that the peer has a key and the right for.
 * - No call hangs, no thread spins, and closing the adapter leaves nothing.
 */
#pragma once

#include "core/transport.h"

#define OK(call) REQUIRE((call) == DAT_SUCCESS)

enum {
	ENDPOINTS = 2,
	MOST_BYTES = 80 * 1024, /* Of one transfer. */

	/* What the program's reads, writes and atomics name. */
	PEER_KEY = 0x1234,
	PEER_ADDRESS = 0x100000,
};

struct peer {
	const char *library, *parameters;

	void (*step)(void);
	void (*hear)(void); /* Takes what the library has sent, and checks it. */
	void (*call)(void); /* Asks the program for a connection. */
	void (*leave)(void);

	/* Where the program can call it. */
	DAT_CONN_QUAL (*locate)(union address *address);
};

extern struct program_facts {
	DAT_CONN_QUAL qualifier;
	union address address;
	bool datagrams; /* Its endpoints are UD ones. */
} program;

void program_run(const struct peer *peer);

/* Memory of the program for the peer to name: in a region or at its edge, with or without the right. */
DAT_RMR_TRIPLET take_target(uint32_t length);

/* For a send with invalidate: 0 or some key. */
uint32_t take_key_to_invalidate(void);

/* Makes the adapter known to libdat2, until it is withdrawn. */
void adapter_offer(const char *name, const char *library, const char *parameters);
void adapter_withdraw(const char *name, const char *library);

union address loopback_address(uint16_t port);
