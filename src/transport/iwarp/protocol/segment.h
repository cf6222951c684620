/* The layout of an FPDU (RFC 5044) and of the DDP segment in it (RFC 5041, RFC 5040, RFC 7306). */
#pragma once

#include "core/work.h"
#include "transport/iwarp/protocol/bytes.h"
#include "transport/iwarp/protocol/crc.h"
#include "transport/iwarp/protocol/fault.h"

enum {
	LENGTH_BYTES = 2,
	CRC_BYTES = 4,
	TAGGED_HEADER_BYTES = 16, /* Headers count from the start of the FPDU. */
	UNTAGGED_HEADER_BYTES = 20,
	MAX_PAYLOAD = 64704, /* That we send: the most whole cache lines that MPA allows. */

	READ_REQUEST_BYTES = 28,
	ATOMIC_REQUEST_BYTES = 52,
	ATOMIC_RESPONSE_BYTES = 12,
	IMMEDIATE_BYTES = 8,

	DDP_TAGGED = 0x80,
};

enum opcode {
	OPCODE_WRITE,
	OPCODE_READ_REQUEST,
	OPCODE_READ_RESPONSE,
	OPCODE_SEND,
	OPCODE_SEND_INVALIDATE,
	OPCODE_SEND_SOLICITED,
	OPCODE_SEND_SOLICITED_INVALIDATE,
	OPCODE_TERMINATE,
	OPCODE_IMMEDIATE,
	OPCODE_IMMEDIATE_SOLICITED,
	OPCODE_ATOMIC_REQUEST,
	OPCODE_ATOMIC_RESPONSE,
};

enum ddp_queue {
	DDP_QUEUE_SEND,
	DDP_QUEUE_REQUEST,
	DDP_QUEUE_TERMINATE,
	DDP_QUEUE_RESPONSE,
	DDP_QUEUE_COUNT,
	DDP_QUEUE_NONE = DDP_QUEUE_COUNT, /* Tagged. */
};

struct segment {
	enum opcode opcode;
	bool last;
	uint32_t key;      /* Tagged, or to invalidate. */
	uint32_t sequence; /* Untagged only. */
	uint64_t offset;   /* Tagged: an address. Untagged: within the message. */
	uint32_t length;   /* Of the payload. */
};

/* What a Read Request or an Atomic Request asks for. */
struct query {
	enum op op;
	uint32_t key;
	uint64_t address;
	uint32_t length;
	uint32_t tag; /* Repeated in the response: a read's sink key, an atomic's identifier. */
	uint64_t sink_offset;
	uint64_t operand, compare;
};

static inline size_t fpdu_size(const uint8_t *fpdu)
{
	return (((size_t)get16(fpdu) + LENGTH_BYTES + 3) & ~(size_t)3) + CRC_BYTES;
}

static inline size_t fpdu_header_size(const uint8_t *fpdu)
{
	return fpdu[LENGTH_BYTES] & DDP_TAGGED ? TAGGED_HEADER_BYTES : UNTAGGED_HEADER_BYTES;
}

static inline bool fpdu_has_header(const uint8_t *fpdu)
{
	return (size_t)get16(fpdu) + LENGTH_BYTES >= fpdu_header_size(fpdu);
}

enum ddp_queue ddp_queue_of(enum opcode opcode);

/* Returns the size of the header. */
size_t segment_encode(const struct segment *segment, uint8_t header[UNTAGGED_HEADER_BYTES]);
enum fault segment_decode(const uint8_t *fpdu, struct segment *segment);

/* Returns the size of the payload. */
uint32_t query_encode(const struct query *query, uint8_t payload[ATOMIC_REQUEST_BYTES]);
enum fault query_decode(const struct segment *segment, const uint8_t *payload, struct query *query);
