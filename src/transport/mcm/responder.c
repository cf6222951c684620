/* Carries out the peer's descriptors, in order. Keys, ranges and rights are checked here, not by relays. */
#include "base/mem/copy.h"
#include "base/sync/lent.h"
#include "transport/mcm/channel.h"

enum { PIECES_PER_POLL = 64, BYTES_PER_POLL = 1 << 20 };

enum outcome { DONE, WAITING, ENDED };

struct piece {
	struct operation operation; /* In host order. */
	uint32_t length;
	bool last;
	void *data; /* Or the place for the answer. */
};

static bool needs_receive(enum op op)
{
	return op == OP_SEND || op == OP_WRITE_IMMEDIATE;
}

static bool makes_sense(const struct responder *responder, const struct piece *piece, uint32_t flags)
{
	const struct operation *operation = &piece->operation;
	if (operation->op > OP_COMPARE_SWAP ||
	    op_fills_local_memory(operation->op) != !!(flags & DESCRIPTOR_FETCHES))
		return false;
	if (responder->begun &&
	    (operation->op != responder->op || operation->remaining != responder->remaining))
		return false;
	if (!responder->begun && needs_receive(operation->op) && flags & DESCRIPTOR_IN_POOL)
		return false; /* It could keep a segment that the relay counts on getting back. */
	if (operation->op > OP_READ)
		return piece->length == ATOMIC_BYTES && piece->last;
	return piece->length <= operation->remaining;
}

static bool read_piece(const struct channel *channel, struct piece *piece)
{
	const struct area *area = area_of(channel);
	uint32_t position = channel->responder.head;
	struct slot *slot = area_slot(area, channel->control, RELAY, position);
	struct descriptor descriptor = slot_read(slot);
	if (!descriptor_valid(area, &descriptor, channel->segment_bytes))
		return false;
	const struct operation *wire = &descriptor.operation;
	*piece = (struct piece){
		.operation = {wire->op, wire->flags, 0, le32toh(wire->remaining), le32toh(wire->key),
	                      le32toh(wire->immediate), le64toh(wire->address), le64toh(wire->operand),
	                      le64toh(wire->compare)},
		.length = descriptor.length,
		.last = descriptor.length == le32toh(wire->remaining),
		.data = slot->data,
	};
	if (descriptor.flags & DESCRIPTOR_IN_POOL)
		piece->data = area_page(area, RELAY, descriptor.page);
	else if (descriptor.flags & DESCRIPTOR_FETCHES)
		piece->data = area_completion(area, channel->control, CLIENT, position)->answer;
	return makes_sense(&channel->responder, piece, descriptor.flags);
}

static enum outcome fail(struct channel *channel, DAT_DTO_COMPLETION_STATUS own_receive,
                         DAT_DTO_COMPLETION_STATUS peer_request)
{
	channel_fail(channel, 0, own_receive, peer_request);
	return ENDED;
}

static enum outcome place_send(struct channel *channel, const struct piece *piece, const struct work *receive)
{
	uint32_t offset = channel->responder.offset;
	if ((uint64_t)offset + piece->operation.remaining > receive->length)
		return fail(channel, DAT_DTO_ERR_LOCAL_LENGTH, DAT_DTO_ERR_REMOTE_RESPONDER);
	if (piece->operation.key && piece->last && !conn_invalidate(&channel->conn, piece->operation.key))
		return fail(channel, DAT_DTO_ERR_LOCAL_MM_ERROR, DAT_DTO_ERR_REMOTE_ACCESS);
	if (!conn_scatter(&channel->conn, receive, offset, piece->data, piece->length, piece->last))
		return fail(channel, DAT_DTO_ERR_LOCAL_PROTECTION, DAT_DTO_ERR_REMOTE_RESPONDER);
	return DONE;
}

static enum outcome access_memory(struct channel *channel, const struct piece *piece)
{
	const struct operation *operation = &piece->operation;
	void *memory;
	/* For all that remains, so that a request which is out of range changes nothing. */
	if (conn_access(&channel->conn, operation->op, operation->key, operation->address,
	                operation->remaining, &memory) != ACCESS_GRANTED)
		return fail(channel, 0, DAT_DTO_ERR_REMOTE_ACCESS);
	if (operation->op > OP_READ) {
		uint64_t before =
			htole64(apply_atomic(operation->op, memory, operation->operand, operation->compare));
		memcpy(piece->data, &before, sizeof before);
	} else if (operation->op == OP_READ) {
		copy_bytes(piece->data, memory, piece->length);
	} else if (piece->last) {
		copy_tail_last(memory, piece->data, piece->length);
	} else {
		copy_bytes(memory, piece->data, piece->length);
	}
	return DONE;
}

static enum outcome carry_out(struct channel *channel, const struct piece *piece)
{
	struct responder *responder = &channel->responder;
	const struct operation *operation = &piece->operation;
	const struct work *receive = needs_receive(operation->op) ? conn_receive(&channel->conn) : NULL;
	if (needs_receive(operation->op) && !receive)
		return WAITING;
	const struct area *lender = area_of(channel);
	lent_memory_enter(lender);
	enum outcome outcome = operation->op == OP_SEND ? place_send(channel, piece, receive)
	                                                : access_memory(channel, piece);
	lent_memory_leave(lender);
	if (outcome != DONE)
		return outcome;
	uint32_t placed = responder->offset + piece->length;
	*responder = (struct responder){
		.head = responder->head + 1,
		.offset = piece->last ? 0 : placed,
		.begun = !piece->last,
		.op = operation->op,
		.remaining = operation->remaining - piece->length,
	};
	if (receive && piece->last)
		conn_complete_receive(&channel->conn,
		                      (struct arrival){
					      .length = placed,
					      .immediate = operation->immediate,
					      .has_immediate = operation->op == OP_WRITE_IMMEDIATE,
					      .solicited = operation->flags & OPERATION_SOLICITED,
				      });
	return DONE;
}

bool responder_serve(struct channel *channel)
{
	const struct responder *responder = &channel->responder;
	uint32_t before = responder->head, tail = channel->relay->tail, bytes = 0;
	enum outcome outcome = DONE;
	while (outcome == DONE && responder->head != tail && responder->head - before < PIECES_PER_POLL &&
	       bytes < BYTES_PER_POLL) {
		struct piece piece;
		if (!read_piece(channel, &piece)) {
			channel_violated(channel);
			return true;
		}
		outcome = carry_out(channel, &piece);
		bytes += piece.length;
	}
	if (outcome == ENDED || responder->head == before)
		return outcome == ENDED;
	atomic_store_explicit(&channel->own->done, responder->head, memory_order_release);
	area_signal(area_of(channel), channel->number);
	return true;
}
