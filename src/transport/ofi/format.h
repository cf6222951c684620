/* What two ends exchange, in their common byte order. docs/internals/ofi-format.md is the specification. */
#pragma once

#include <stdint.h>

enum {
	FORMAT_MAGIC = 0x44464902, /* "DFI", and the version. */
	FRAME_BYTES = 4096,        /* Every provider sends so many without a rendezvous of its own. */
	WINDOW = 64,               /* Pieces that are sent and not yet taken. */
};

/* A fabric's address, padded with zeros. */
struct name {
	uint8_t bytes[124];
	uint32_t process; /* On shm. */
};

/* Over TCP: one hello, and then notes. */

struct hello {
	uint32_t magic;
	uint32_t protocol; /* libfabric's number for it. */
	uint64_t token;    /* For the frames to this end. */
	char provider[32];
	struct name name;
};

enum note_kind { NOTE_BELL, NOTE_PING, NOTE_PONG, NOTE_GOODBYE, NOTE_BROKEN };

struct note {
	uint32_t kind;
	uint32_t sent, seen; /* Frames. */
	uint32_t mood;
	uint32_t done;   /* As in a header. */
	uint32_t status; /* With NOTE_BROKEN: of the first request that is not done. */
};

/* Over the fabric: frames. */

enum frame_kind {
	FRAME_ACK,
	FRAME_PIECE,
	FRAME_BULK, /* A piece whose bytes are to be pulled. Unless it is a read, it holds an offer. */
	FRAME_ANSWER,
	FRAME_OFFER,   /* Answers a bulk read, and is empty to decline. */
	FRAME_PULLING, /* With a name, it asks the lender to meet that lane first. */
	FRAME_MET,
	FRAME_PULLED,
	FRAME_ABORTED,
	FRAME_WITHDRAWN,
};

/* Where pulled bytes go. */
enum way { TO_RESPONDER, TO_REQUESTER, WAYS };

struct header {
	uint64_t token;
	uint32_t number;
	uint32_t mood;        /* Counts up. While it is odd, the sender polls and needs no bell. */
	uint32_t taken, done; /* The other end's pieces, and its requests. */
	uint8_t kind;
	uint8_t op, solicited, way;
	uint32_t length;
	uint32_t remaining, key, immediate, unused;
	uint64_t address;
};

/* Memory that the other end may read, for one pull. */
struct offer {
	uint64_t address;
	uint32_t length, key_size;
	uint8_t key[32];
	struct name lane;
};

enum { PAYLOAD_BYTES = FRAME_BYTES - sizeof(struct header) };

struct frame {
	struct header header;
	union {
		uint8_t bytes[PAYLOAD_BYTES];
		struct offer offer;
		struct name lane;
		struct {
			uint64_t operand, compare;
		} atomic;
	};
};

/* Of counters that wrap. */
static inline int32_t lead_of(uint32_t count, uint32_t other)
{
	return (int32_t)(count - other);
}
