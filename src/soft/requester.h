/*
 * Cuts the endpoint's requests into pieces, and places their answers. A transport only says how much fits its
 * next frame. It takes each request from conn_next_request(), and reports conn_complete_requests() once the
 * peer has carried out the last piece. With the domain's lock.
 */
#pragma once

#include "soft/piece.h"
#include "soft/transfer.h"

/* What comes of trying to frame a piece. */
enum issue {
	ISSUE_READY,
	ISSUE_BLOCKED, /* For now: there is no room. */
	ISSUE_BAD_KEY, /* DAT_DTO_ERR_LOCAL_PROTECTION, once all before it have completed. */
};

static inline uint32_t requester_remaining(const struct sequence *sequence, const struct work *work)
{
	return work->length - sequence->offset;
}

/* The next `length` bytes of it, with no `data` yet. */
static inline struct piece requester_cut(const struct sequence *sequence, const struct work *work,
                                         uint32_t length)
{
	bool atomic = work->op > OP_READ;
	return (struct piece){
		.op = work->op,
		.last = length == requester_remaining(sequence, work),
		.solicited = work->flags & DAT_COMPLETION_SOLICITED_WAIT_FLAG,
		.offset = sequence->offset,
		.length = length,
		.remaining = requester_remaining(sequence, work),
		.key = work->remote_key,
		.address = work->remote_address + sequence->offset,
		.immediate = work->op == OP_WRITE_IMMEDIATE ? work->immediate : 0,
		.operand = atomic ? work->atomic.operand : 0,
		.compare = atomic ? work->atomic.compare : 0,
	};
}

/* Copies its bytes to `data`, if it has any. */
static inline enum issue requester_gather(const struct conn *conn, const struct work *work,
                                          const struct piece *piece)
{
	return op_fills_local_memory(piece->op) ||
	                       conn_gather(conn, work, piece->offset, piece->data, piece->length)
	               ? ISSUE_READY
	               : ISSUE_BAD_KEY;
}

/* It is framed. */
static inline void requester_advance(struct conn *conn, struct sequence *sequence, const struct piece *piece)
{
	sequence_advance(sequence, piece);
	if (likely(piece->last))
		conn_mark_issued(conn);
}

/* The peer has dropped all that is under way, from this offset into the oldest request. */
static inline void requester_rewind(struct conn *conn, struct sequence *sequence, uint32_t offset)
{
	conn_rewind(conn);
	*sequence = (struct sequence){.begun = offset, .offset = offset};
}

/* Part of the answer to the oldest request. Failure means DAT_DTO_ERR_LOCAL_PROTECTION. */
static inline bool requester_place_answer(const struct conn *conn, uint32_t offset, const void *answer,
                                          uint32_t length, bool last)
{
	return conn_scatter(conn, conn_request(conn, 0), offset, answer, length, last);
}
