/* One end of a stream, on a small stand-in for the core: no socket, thread or clock. */
#pragma once

#include "transport/iwarp/protocol/stream.h"

enum { END_KEY = 0x1234, END_WORKS = 160, END_MEMORY = 1 << 18 };

struct end {
	struct conn conn;
	struct stream stream;
	uint8_t *memory; /* END_MEMORY bytes, which the peer names by their offset. */

	struct work requests[END_WORKS], receives[END_WORKS];
	uint32_t completed, issued, posted;
	uint32_t received, receives_posted;
	struct arrival arrivals[END_WORKS];

	uint8_t *inbox;
	size_t unused; /* Bytes in the inbox. */
};

/* An initiator offers the extension if `rtr` is RTR_READ. */
struct end *end_new(bool initiator, enum rtr rtr, bool crc);
void end_free(struct end *end);

/* Local memory is named by its offset too. */
struct work *end_post(struct end *end, enum op op, uint32_t local, uint32_t remote, uint32_t length);
void end_post_receive(struct end *end, uint32_t local, uint32_t length);

/* Takes any bytes, as one read of a socket would. */
void end_feed(struct end *end, const uint8_t *bytes, size_t length);

/* Gives up to `most` bytes, as one write to a socket would. */
size_t end_drain(struct end *end, uint8_t *bytes, size_t most);
