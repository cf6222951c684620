/* What a requester and a responder exchange. A transport turns pieces into frames, and back. */
#pragma once

#include "core/work.h"

/* Part of a request, or all of it. */
struct piece {
	enum op op;
	bool last, solicited;
	uint32_t offset, length; /* Within the request. */
	uint32_t remaining;      /* From `offset` on, as far as it is known. All of that has to be allowed. */
	uint32_t key;            /* For a send, the window to invalidate, or 0. */
	uint64_t address;        /* Of this piece. */
	uint32_t immediate;
	uint64_t operand, compare;
	void *data; /* Its bytes, or the place for the answer. */
};

static inline bool op_needs_receive(enum op op)
{
	return op == OP_SEND || op == OP_WRITE_IMMEDIATE;
}

/* How far one direction has come within a request. Zeroed at first. */
struct sequence {
	bool begun; /* If so, the rest describes the next piece. */
	uint8_t op;
	uint32_t offset, remaining;
};

static inline void sequence_advance(struct sequence *sequence, const struct piece *piece)
{
	*sequence = (struct sequence){
		.begun = !piece->last,
		.op = (uint8_t)piece->op,
		.offset = piece->last ? 0 : piece->offset + piece->length,
		.remaining = piece->remaining - piece->length,
	};
}
