/* Frames this end's requests, and completes them as the peer carries them out. */
#include "transport/ofi/circuit.h"

#include "base/mem/copy.h"

#include <sys/param.h>

enum {
	LEAST_BULK = 32 << 10, /* Less is copied sooner than a pull is agreed on. */
	MOST_BULK = 4 << 20,   /* So much may be pinned for one connection. */
};

/* The part of the request that one pull could move. A window can close with no word to the transport. */
static struct iovec find_bulk(struct circuit *circuit, const struct work *work)
{
	const struct outbound *out = &circuit->out;
	uint32_t remaining = requester_remaining(&out->sequence, work);
	if (likely(remaining < LEAST_BULK + TAIL_BYTES) || out->copying || work->flags & WORK_INTO_WINDOW)
		return (struct iovec){0};
	size_t most = MIN((size_t)MOST_BULK, circuit->ofi->info->ep_attr->max_msg_size);
	struct iovec memory[MAX_SEGMENTS];
	int count = conn_map(&circuit->base.conn, work, out->sequence.offset,
	                     (uint32_t)MIN(remaining - TAIL_BYTES, most), memory);
	return count > 0 && memory->iov_len >= LEAST_BULK ? *memory : (struct iovec){0};
}

static void put_piece(struct circuit *circuit, struct frame *frame, enum frame_kind kind,
                      const struct piece *piece, uint32_t payload)
{
	frame->header = (struct header){
		.op = (uint8_t)piece->op,
		.solicited = piece->solicited,
		.length = piece->length,
		.remaining = piece->remaining,
		.key = piece->key,
		.immediate = piece->immediate,
		.address = piece->address,
	};
	circuit->out.pieces++;
	circuit_put(circuit, kind, payload);
}

/* If false, the bytes have to go in frames. */
static bool issue_bulk(struct circuit *circuit, const struct work *work, struct iovec memory,
                       struct frame *frame)
{
	struct outbound *out = &circuit->out;
	bool lends = work->op != OP_READ;
	if (lends && !bulk_lend(circuit, TO_RESPONDER, memory, &frame->offer)) {
		out->copying = true;
		return false;
	}
	out->bulk = (uint32_t)memory.iov_len;
	struct piece piece = requester_cut(&out->sequence, work, out->bulk);
	put_piece(circuit, frame, FRAME_BULK, &piece, lends ? sizeof frame->offer : 0);
	return true;
}

static enum issue issue_piece(struct circuit *circuit, const struct work *work)
{
	struct outbound *out = &circuit->out;
	struct frame *frame = out->bulk || out->pieces - out->taken >= WINDOW ? NULL : circuit_frame(circuit);
	if (!frame)
		return ISSUE_BLOCKED;
	struct iovec bulk = find_bulk(circuit, work);
	if (unlikely(bulk.iov_len) && work->op != OP_READ && !bulk_prepare(circuit))
		return ISSUE_BLOCKED;
	if (unlikely(bulk.iov_len) && issue_bulk(circuit, work, bulk, frame))
		return ISSUE_READY;

	struct piece piece = requester_cut(&out->sequence, work,
	                                   cut(requester_remaining(&out->sequence, work), PAYLOAD_BYTES));
	piece.data = frame->bytes;
	if (requester_gather(&circuit->base.conn, work, &piece) != ISSUE_READY)
		return ISSUE_BAD_KEY;
	uint32_t payload = piece.op == OP_READ ? 0 : piece.length;
	if (unlikely(piece.op > OP_READ)) {
		frame->atomic.operand = piece.operand;
		frame->atomic.compare = piece.compare;
		payload = sizeof frame->atomic;
	}
	put_piece(circuit, frame, FRAME_PIECE, &piece, payload);
	out->copying &= !piece.last;
	requester_advance(&circuit->base.conn, &out->sequence, &piece);
	return ISSUE_READY;
}

/* The oldest request is a read. */
static void pull_answer(struct circuit *circuit)
{
	struct outbound *out = &circuit->out;
	const struct conn *conn = &circuit->base.conn;
	struct iovec memory[MAX_SEGMENTS];
	bool usable = conn_map_to_fill(conn, conn_request(conn, 0), out->answered, out->bulk, memory) > 0;
	out->offered = false;
	bulk_pull(circuit, TO_REQUESTER, usable ? *memory : (struct iovec){0}, &out->offer);
}

bool requests_issue(struct circuit *circuit)
{
	struct outbound *out = &circuit->out;
	struct conn *conn = &circuit->base.conn;
	uint32_t before = out->pieces, length;
	if (unlikely(out->offered) && bulk_prepare(circuit))
		pull_answer(circuit);
	if (unlikely(out->bulk) && bulk_finish(circuit, TO_REQUESTER, &length))
		requests_take_result(circuit, TO_REQUESTER, length);
	enum issue issue = ISSUE_READY;
	for (const struct work *work; issue == ISSUE_READY && (work = conn_next_request(conn));)
		issue = issue_piece(circuit, work);
	/* Those before it get to succeed first. */
	if (issue == ISSUE_BAD_KEY && !conn_issued(conn))
		circuit_fail(circuit, DAT_DTO_ERR_LOCAL_PROTECTION, DAT_DTO_ERR_FLUSHED, DAT_DTO_ERR_FLUSHED);
	return out->pieces != before;
}

bool requests_take_counts(struct circuit *circuit, uint32_t taken, uint32_t done)
{
	struct outbound *out = &circuit->out;
	struct conn *conn = &circuit->base.conn;
	uint32_t count = done - out->completed;
	if (taken - out->taken > out->pieces - out->taken || count > conn_issued(conn))
		return false;
	for (uint32_t i = 0; i < count; i++)
		if (op_fills_local_memory(conn_request(conn, i)->op))
			return false;
	out->taken = taken;
	out->completed = done;
	if (count)
		conn_complete_requests(conn, count);
	return true;
}

/* The oldest request, if it is under way and brings data back. */
static const struct work *awaited(struct circuit *circuit)
{
	const struct outbound *out = &circuit->out;
	const struct conn *conn = &circuit->base.conn;
	const struct work *work =
		conn_issued(conn) || out->sequence.begun || out->bulk ? conn_request(conn, 0) : NULL;
	return work && op_fills_local_memory(work->op) ? work : NULL;
}

bool requests_take_answer(struct circuit *circuit, const struct buffer *buffer)
{
	struct outbound *out = &circuit->out;
	struct conn *conn = &circuit->base.conn;
	const struct work *work = awaited(circuit);
	if (!work)
		return false;
	uint32_t asked = conn_issued(conn) ? work->length : out->sequence.offset;
	if (buffer->payload > asked - out->answered)
		return false;
	bool last = out->answered + buffer->payload == work->length;
	if (!requester_place_answer(conn, out->answered, buffer->frame.bytes, buffer->payload, last)) {
		circuit_fail(circuit, DAT_DTO_ERR_LOCAL_PROTECTION, DAT_DTO_ERR_FLUSHED, DAT_DTO_ERR_FLUSHED);
		return true;
	}
	out->answered = last ? 0 : out->answered + buffer->payload;
	out->completed += last;
	if (last)
		conn_complete_requests(conn, 1);
	return true;
}

bool requests_take_offer(struct circuit *circuit, const struct buffer *buffer)
{
	struct outbound *out = &circuit->out;
	const struct conn *conn = &circuit->base.conn;
	const struct work *work = awaited(circuit);
	const struct offer *offer = &buffer->frame.offer;
	struct pull *pull = &circuit->pulls[TO_REQUESTER];
	if (!work || !out->bulk || conn_issued(conn) || out->answered != out->sequence.offset ||
	    out->offered || pull->state != PULL_NONE)
		return false;
	if (!buffer->payload)
		return requests_take_result(circuit, TO_REQUESTER, 0);
	if (buffer->payload != sizeof *offer || offer->length != out->bulk)
		return false;
	pull->withdrawn = false;
	out->offer = *offer;
	out->offered = true;
	return true;
}

bool requests_take_result(struct circuit *circuit, enum way way, uint32_t length)
{
	struct outbound *out = &circuit->out;
	struct conn *conn = &circuit->base.conn;
	const struct work *work = out->bulk ? conn_request(conn, conn_issued(conn)) : NULL;
	if (!work || length > out->bulk || (work->op == OP_READ) != (way == TO_REQUESTER))
		return false;
	out->bulk = 0;
	out->copying = !length;
	if (way == TO_REQUESTER)
		out->answered += length;
	struct piece piece = requester_cut(&out->sequence, work, length);
	requester_advance(conn, &out->sequence, &piece);
	return true;
}
