/*
 * Carries out the peer's requests, as a card would: checks the key, places the bytes with the tail last, and
 * completes the receive. A transport only cuts what arrives into pieces, and hands them over in order. With
 * the domain's lock.
 */
#pragma once

#include "soft/transfer.h"

/* Part of a request, or all of it. Its fields may be anything: they come from the peer. */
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

enum outcome responder_carry_out(struct conn *conn, const struct piece *piece);

/*
 * For a piece whose bytes the transport moves itself, and which is not the last of a request that needs a
 * receive: makes the checks, and lists the memory.
 */
enum outcome responder_locate(struct conn *conn, const struct piece *piece, struct iovec memory[MAX_SEGMENTS],
                              int *count);

/* What a failure means for the receive here, and for the request at the peer. */
DAT_DTO_COMPLETION_STATUS receive_status_after(enum outcome failure);
DAT_DTO_COMPLETION_STATUS request_status_after(enum outcome failure);

static inline bool op_needs_receive(enum op op)
{
	return op == OP_SEND || op == OP_WRITE_IMMEDIATE;
}

/* For a transport whose pieces each say how much remains, but not where they belong. Zeroed at first. */
struct sequence {
	bool begun; /* If so, the rest describes the next piece. */
	uint8_t op;
	uint32_t offset, remaining;
};

/* Sets `offset` and `last`. Returns whether the piece makes sense, and follows on from the one before. */
static inline bool sequence_admit(const struct sequence *sequence, struct piece *piece)
{
	piece->offset = sequence->offset;
	piece->last = piece->length == piece->remaining;
	if (unlikely(sequence->begun) &&
	    (piece->op != sequence->op || piece->remaining != sequence->remaining))
		return false;
	if (unlikely(piece->op > OP_READ))
		return piece->op <= OP_COMPARE_SWAP && piece->length == ATOMIC_BYTES && piece->last;
	return piece->length <= piece->remaining;
}

static inline void sequence_advance(struct sequence *sequence, const struct piece *piece)
{
	*sequence = (struct sequence){
		.begun = !piece->last,
		.op = (uint8_t)piece->op,
		.offset = piece->last ? 0 : piece->offset + piece->length,
		.remaining = piece->remaining - piece->length,
	};
}
