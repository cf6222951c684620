/*
 * Carries out the peer's requests, as a card would: checks the key, places the bytes with the tail last, and
 * completes the receive. A transport only cuts what arrives into pieces, and hands them over in order. Their
 * fields may be anything: they come from the peer. With the domain's lock.
 */
#pragma once

#include "soft/piece.h"
#include "soft/transfer.h"

enum outcome responder_carry_out(struct conn *conn, const struct piece *piece);

/*
 * For a piece whose bytes the transport moves itself, and which is not the last of a request that needs a
 * receive: makes the checks, and lists the memory.
 */
enum outcome responder_locate(struct conn *conn, const struct piece *piece, struct iovec memory[MAX_SEGMENTS],
                              int *count);

/* What a failure means to an operator, for the receive here, and for the request at the peer. */
const char *outcome_text(enum outcome failure);
DAT_DTO_COMPLETION_STATUS receive_status_after(enum outcome failure);
DAT_DTO_COMPLETION_STATUS request_status_after(enum outcome failure);

/*
 * For a transport whose pieces each say how much remains, but not where they belong. Sets `offset` and
 * `last`. Returns whether the piece makes sense, and follows on from the one before.
 */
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
