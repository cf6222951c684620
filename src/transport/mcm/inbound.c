/* Carries out the peer's descriptors, in order. Keys, ranges and rights are checked here, not by relays. */
#include "base/sync/lent.h"
#include "transport/mcm/channel.h"

#include <sys/param.h>

enum { PIECES_PER_POLL = 64, BYTES_PER_POLL = 1 << 20 };

static bool read_piece(const struct channel *channel, struct piece *piece)
{
	const struct area *area = area_of(channel);
	const struct inbound *in = &channel->in;
	struct slot *slot = area_slot(area, channel->control, RELAY, in->head);
	struct descriptor descriptor = slot_read(slot);
	if (!descriptor_valid(area, &descriptor, channel->segment_bytes))
		return false;

	const struct operation *wire = &descriptor.operation;
	bool in_pool = descriptor.flags & DESCRIPTOR_IN_POOL, fetches = descriptor.flags & DESCRIPTOR_FETCHES;
	*piece = (struct piece){
		.op = wire->op,
		.solicited = wire->flags & OPERATION_SOLICITED,
		.length = descriptor.length,
		.remaining = le32toh(wire->remaining),
		.key = le32toh(wire->key),
		.address = le64toh(wire->address),
		.immediate = le32toh(wire->immediate),
		.operand = le64toh(wire->operand),
		.compare = le64toh(wire->compare),
		.data = in_pool   ? area_page(area, RELAY, descriptor.page)
	                : fetches ? area_completion(area, channel->control, CLIENT, in->head)->answer
	                          : slot->data,
	};
	/* One that may wait for a receive could keep a segment that the relay counts on getting back. */
	return sequence_admit(&in->sequence, piece) && op_fills_local_memory(piece->op) == fetches &&
	       !(in_pool && !in->sequence.begun && op_needs_receive(piece->op));
}

static enum outcome carry_out(struct channel *channel, const struct piece *piece)
{
	const struct area *lender = area_of(channel);
	lent_memory_enter(lender);
	enum outcome outcome = responder_carry_out(&channel->conn, piece);
	if (outcome == OUTCOME_DONE && piece->op > OP_READ) {
		uint64_t *answer = piece->data;
		*answer = htole64(*answer);
	}
	lent_memory_leave(lender);
	if (outcome == OUTCOME_DONE) {
		sequence_advance(&channel->in.sequence, piece);
		channel->in.head++;
	} else if (outcome != OUTCOME_NO_RECEIVE) {
		conn_explain_refusal(&channel->conn, outcome_text(outcome));
		channel_fail(channel, 0, receive_status_after(outcome), request_status_after(outcome));
	}
	return outcome;
}

bool inbound_serve(struct channel *channel)
{
	const struct inbound *in = &channel->in;
	uint32_t before = in->head, bytes = 0;
	uint32_t tail = atomic_load_explicit(&channel->relay->tail, memory_order_seq_cst);
	enum outcome outcome = OUTCOME_DONE;
	while (outcome == OUTCOME_DONE && in->head != tail && in->head - before < PIECES_PER_POLL &&
	       bytes < BYTES_PER_POLL) {
		struct piece piece;
		if (!read_piece(channel, &piece)) {
			channel_violated(channel);
			return true;
		}
		outcome = carry_out(channel, &piece);
		bytes += piece.length;
	}
	if (outcome > OUTCOME_NO_RECEIVE)
		return true;
	if (in->head == before)
		return false;
	atomic_store_explicit(&channel->own->done, in->head, memory_order_release);
	area_signal(area_of(channel), channel->number);
	return true;
}

uint32_t inbound_backlog(struct source *source)
{
	const struct channel *channel = container_of(source, struct channel, conn.source);
	uint32_t tail = atomic_load_explicit(&channel->relay->tail, memory_order_acquire);
	uint32_t pieces = MIN(tail - channel->in.head, channel->window);
	return 1 + pieces / MAX(1, MIN((uint32_t)PIECES_PER_POLL, BYTES_PER_POLL / channel->segment_bytes));
}
