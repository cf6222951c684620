/* A relay by hand, on the daemon's adapter. It has 4 slots and segments of 8 KiB. */
#pragma once

#include "daemon.h"

#include "relay/records.h"

enum { RAW_INBOX = MIB }; /* Where in its memory the batches arrive, one after the other. */

struct raw {
	struct side side;
	const uint8_t *next, *end; /* The rest of the latest batch. */
	uint32_t posted, received; /* Batches. */
	uint32_t said, answered;   /* Positions of its own descriptors. */
	uint32_t done;             /* And of the daemon's. */
	bool deaf;
};

extern char raw_greeting[sizeof(struct greeting)];

void raw_open(struct raw *raw);

/* These connect the two relays, and no more. A raw relay that has been connected can be used again. */
DAT_CONNECTION_EVENT_DATA raw_call(struct raw *raw, const struct side *client);
void raw_take_call(struct raw *raw, const struct side *client);

/* The whole handshake, with a client that listens. */
void raw_connect(struct raw *raw, const struct side *client);

void raw_say_bytes(struct raw *raw, const void *batch, size_t size);

/* A descriptor with no data. */
void raw_say(struct raw *raw, uint8_t op);

/* A read of the client's memory, whose answer goes through the daemon's pool to the same offset here. */
void raw_say_read(struct raw *raw, const struct side *client, size_t offset, uint32_t length);

/* Until all that it has said is completed. */
void raw_hear_completions(struct raw *raw);

/* Uses up its receives but not the daemon's credit, so the next batch and all behind it wait until it hears.
 */
void raw_go_deaf(struct raw *raw, const struct side *client);

/* Passes over completions. The grant is zeroed if the descriptor has none. */
struct grant raw_hear_descriptor(struct raw *raw);

/* Completes the next descriptor, with no answer. */
void raw_complete(struct raw *raw);

void raw_expect_end(struct raw *raw);
