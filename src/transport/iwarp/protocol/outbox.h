/*
 * Frames segments for the wire, and keeps them until the socket has taken them.
 *
 * The buffer is an image of the stream. A large payload is only borrowed: it leaves a hole in the image,
 * and is copied there if the socket does not take it at the first try. So no pointer into the program's
 * memory outlives outbox_sent(), and a frame that was begun can always be finished.
 */
#pragma once

#include "transport/iwarp/buffers.h"
#include "transport/iwarp/protocol/segment.h"

#include <sys/uio.h>

enum {
	OUTBOX_LOANS = 32,
	OUTBOX_PIECES = 2 * OUTBOX_LOANS + 1,
};

struct outbox {
	uint8_t *bytes; /* BUFFER_BYTES, from the owner, who may take them back while it is empty. */
	size_t start, end;
	size_t position; /* Of `bytes` in the stream. */
	bool crc, markers;
	bool sealed; /* Its owner encrypts the pieces, in place of handing them to the kernel. */
	unsigned loan_count;
	struct loan {
		size_t at;
		struct iovec memory;
	} loans[OUTBOX_LOANS];
};

static inline size_t outbox_size(const struct outbox *outbox)
{
	return outbox->end - outbox->start;
}

/* A CRC is taken of a copy: memory that is being read remotely may change at any time. */
static inline bool outbox_borrows(const struct outbox *outbox)
{
	return !outbox->crc && !outbox->markers;
}

/* Whether the largest segment fits, with its markers, its notices, and the last words of the stream. */
static inline bool outbox_has_room(const struct outbox *outbox)
{
	bool copies = outbox->sealed || !outbox_borrows(outbox);
	return outbox->end + MAX_PAYLOAD + 2048 <= (copies ? COPY_BYTES : BUFFER_BYTES);
}

/* The largest payload whose FPDU fits a TCP segment of this size (RFC 5044 section 4.5). */
uint32_t outbox_payload_within(const struct outbox *outbox, uint32_t tcp_segment);

void outbox_put(struct outbox *outbox, const struct segment *segment, const void *payload);

/* For the program's memory, which it may borrow. False, with nothing framed, if that cannot be read. */
bool outbox_lend(struct outbox *outbox, const struct segment *segment, const struct iovec *pieces, int count);

/* Lists all that is unsent. outbox_sent() must follow, if only with 0. */
size_t outbox_pieces(const struct outbox *outbox, struct iovec pieces[OUTBOX_PIECES]);
void outbox_sent(struct outbox *outbox, size_t length);

/* Forgets what is unsent, for a socket that will take no more. */
void outbox_drop(struct outbox *outbox);
