/* Carries out the peer's pieces, in order. */
#include "transport/ofi/circuit.h"

#include "base/mem/copy.h"

static bool has_right_size(const struct buffer *buffer)
{
	const struct header *header = &buffer->frame.header;
	if (header->kind == FRAME_BULK)
		return header->op <= OP_READ && header->length &&
		       (uint64_t)header->length + TAIL_BYTES <= header->remaining &&
		       buffer->payload == (header->op == OP_READ ? 0 : sizeof buffer->frame.offer);
	return header->length <= PAYLOAD_BYTES &&
	       buffer->payload == (header->op < OP_READ    ? header->length
	                           : header->op == OP_READ ? 0
	                                                   : sizeof buffer->frame.atomic);
}

bool pieces_admit(struct circuit *circuit, struct buffer *buffer)
{
	struct inbound *in = &circuit->in;
	if (!has_right_size(buffer) || in->admitted - in->told >= WINDOW)
		return false;
	if (buffer->frame.header.kind == FRAME_BULK && buffer->frame.header.op != OP_READ)
		circuit->pulls[TO_RESPONDER].withdrawn = false;
	in->admitted++;
	list_remove(&buffer->node);
	list_append(&in->waiting, &buffer->node);
	return true;
}

static bool read_piece(const struct inbound *in, struct frame *frame, struct piece *piece)
{
	const struct header *header = &frame->header;
	bool atomic = header->op > OP_READ;
	*piece = (struct piece){
		.op = header->op,
		.solicited = header->solicited,
		.length = header->length,
		.remaining = header->remaining,
		.key = header->key,
		.address = header->address,
		.immediate = header->immediate,
		.operand = atomic ? frame->atomic.operand : 0,
		.compare = atomic ? frame->atomic.compare : 0,
		.data = frame->bytes,
	};
	return sequence_admit(&in->sequence, piece);
}

/* Where a bulk piece's bytes begin. `memory` is empty if frames have to carry them, or find the fault. */
static enum outcome locate(struct conn *conn, const struct piece *piece, struct iovec *memory)
{
	struct iovec parts[MAX_SEGMENTS];
	int count;
	enum outcome outcome = responder_locate(conn, piece, parts, &count);
	bool usable =
		outcome == OUTCOME_DONE &&
		(piece->op == OP_SEND
	                 ? conn_map_to_fill(conn, conn_receive(conn), piece->offset, piece->length, parts) > 0
	                 : !conn_names_window(conn, piece->key) &&
	                           conn_access(conn, piece->op, piece->key, piece->address, piece->length,
	                                       piece->length, &parts->iov_base) == OUTCOME_DONE);
	*memory = usable ? *parts : (struct iovec){0};
	return outcome;
}

/* These three return OUTCOME_NO_RECEIVE for whatever the piece has to wait for. */
static enum outcome pull_bytes(struct circuit *circuit, struct piece *piece, const struct offer *offer)
{
	if (circuit->pulls[TO_RESPONDER].state == PULL_NONE) {
		struct iovec memory;
		enum outcome outcome = locate(&circuit->base.conn, piece, &memory);
		if (outcome != OUTCOME_DONE)
			return outcome;
		if (memory.iov_len && !bulk_prepare(circuit))
			return OUTCOME_NO_RECEIVE;
		bulk_pull(circuit, TO_RESPONDER, memory, offer);
	}
	return bulk_finish(circuit, TO_RESPONDER, &piece->length) ? OUTCOME_DONE : OUTCOME_NO_RECEIVE;
}

static enum outcome answer(struct circuit *circuit, struct piece *piece, bool bulk)
{
	struct frame *frame = circuit_frame(circuit);
	if (!frame)
		return OUTCOME_NO_RECEIVE;
	struct iovec memory = {0};
	piece->data = frame->bytes;
	enum outcome outcome = bulk ? locate(&circuit->base.conn, piece, &memory)
	                            : responder_carry_out(&circuit->base.conn, piece);
	if (outcome != OUTCOME_DONE)
		return outcome;
	if (memory.iov_len && !bulk_prepare(circuit))
		return OUTCOME_NO_RECEIVE;
	bool lent = memory.iov_len && bulk_lend(circuit, TO_REQUESTER, memory, &frame->offer);
	circuit->in.taken++;
	circuit_put(circuit, bulk ? FRAME_OFFER : FRAME_ANSWER,
	            lent   ? sizeof frame->offer
	            : bulk ? 0
	                   : piece->length);
	return outcome;
}

static enum outcome carry_out(struct circuit *circuit, struct piece *piece, const struct frame *frame)
{
	bool bulk = frame->header.kind == FRAME_BULK;
	if (op_fills_local_memory(
		    piece->op)) /* Each stands alone, as only the peer knows what it will pull. */
		return answer(circuit, piece, bulk);
	enum outcome outcome = unlikely(bulk) ? pull_bytes(circuit, piece, &frame->offer)
	                                      : responder_carry_out(&circuit->base.conn, piece);
	if (outcome == OUTCOME_DONE) {
		sequence_advance(&circuit->in.sequence, piece);
		circuit->in.taken++;
	}
	return outcome;
}

bool pieces_serve(struct circuit *circuit)
{
	struct inbound *in = &circuit->in;
	uint32_t before = in->taken;
	list_for_each (node, &in->waiting) {
		struct frame *frame = &container_of(node, struct buffer, node)->frame;
		struct piece piece;
		if (!read_piece(in, frame, &piece)) {
			circuit_violated(circuit);
			return true;
		}
		enum outcome outcome = carry_out(circuit, &piece, frame);
		if (outcome == OUTCOME_NO_RECEIVE)
			break;
		if (outcome != OUTCOME_DONE) {
			circuit_fail(circuit, DAT_DTO_ERR_FLUSHED, receive_status_after(outcome),
			             request_status_after(outcome));
			return true;
		}
		in->done += piece.last;
		list_remove(node);
		list_append(&circuit->flow.spent, node);
	}
	if (in->taken != before)
		acks_note_request(&in->acks);
	return in->taken != before;
}
