/* Carries out the peer's fragments, in order. Each header is copied once and checked before it is used. */
#include "base/mem/copy.h"
#include "base/sync/lent.h"
#include "transport/shm/direct.h"
#include "transport/shm/grant.h"

enum {
	FRAGMENTS_PER_POLL = 32,
	STREAM_PAUSE_NS = 1000,
	LONG_PIECE = 8192, /* In a lane. The news of shorter ones is worth gathering. */
	BEHIND_DIRECT = 3, /* Slots: its tail, and the next request. */
};

enum step { STEP_DONE, STEP_SKIPPED, STEP_WAIT, STEP_ENDED };

struct fragment {
	struct header header;
	uint64_t address;
	uint32_t slots;
	void *data; /* In the ring or a lane; a struct direct for a direct copy. */
};

static void publish(struct channel *channel)
{
	struct responder *responder = &channel->responder;
	if (responder->published == responder->head)
		return;
	responder->published = responder->head;
	atomic_store_explicit(&channel->own->done, responder->head, memory_order_release);
	channel_ring(channel);
}

/* Returns whether it lies where it may. */
static inline bool read_fragment(const struct channel *channel, struct slot *slot, struct fragment *fragment)
{
	fragment->header = slot->header;
	fragment->address = slot->address;
	uint32_t lane_offset = slot->lane_offset;
	atomic_signal_fence(
		memory_order_seq_cst); /* No second look, by which the peer could slip past a check. */

	const struct header *header = &fragment->header;
	uint32_t most = MAX_IN_RING;
	fragment->data = slot_data(slot);
	fragment->slots = slots_for(header->length);
	if (unlikely(header->flags & FRAGMENT_DIRECT)) {
		most = MAX_DIRECT;
		fragment->slots = DIRECT_SLOTS;
	} else if (unlikely(header->flags & FRAGMENT_IN_LANE)) {
		const struct link *link = channel->port.link;
		if ((uint64_t)lane_offset + header->length > sizeof *link->shared->lanes)
			return false;
		most = MAX_IN_LANE;
		fragment->slots = 1;
		fragment->data = link->shared->lanes[!link->side] + lane_offset;
	}
	return header->length <= most && channel->responder.head % RING_SLOTS + fragment->slots <= RING_SLOTS;
}

static inline bool makes_sense(const struct responder *responder, const struct header *header)
{
	const struct header *previous = &responder->previous;
	if (unlikely(responder->offset) &&
	    (header->op != previous->op || header->remaining != previous->remaining - previous->length))
		return false;
	if (unlikely(header->op > OP_READ))
		return header->op <= OP_COMPARE_SWAP && header->length == ATOMIC_BYTES &&
		       header->remaining == ATOMIC_BYTES &&
		       !(header->flags & (FRAGMENT_DIRECT | FRAGMENT_IN_LANE));
	return header->length == header->remaining ? !(header->flags & FRAGMENT_DIRECT)
	                                           : header->length && header->length < header->remaining;
}

static enum step fail(struct channel *channel, DAT_DTO_COMPLETION_STATUS own_receive,
                      DAT_DTO_COMPLETION_STATUS peer_request)
{
	channel_fail(channel, 0, own_receive, peer_request);
	return STEP_ENDED;
}

/* Into `receive` if there is one, else to or from `memory`. */
OUT_OF_LINE static enum step copy_directly(struct channel *channel, struct direct *direct, uint32_t length,
                                           bool is_read, const struct work *receive, void *memory)
{
	struct iovec halves[2][MAX_SEGMENTS];
	int counts[2] = {1, 1};
	uint32_t first = direct_first_half(channel, length);
	for (uint32_t half = 0, offset = 0; half < 2; half++, offset = first) {
		uint32_t size = half ? length - first : first;
		if (receive)
			counts[half] = conn_map(&channel->conn, receive, channel->responder.offset + offset,
			                        size, halves[half]);
		else
			halves[half][0] = (struct iovec){(char *)memory + offset, size};
		if (counts[half] < 0)
			return fail(channel, DAT_DTO_ERR_LOCAL_PROTECTION, DAT_DTO_ERR_REMOTE_RESPONDER);
	}
	publish(channel); /* The peer helps only with its oldest fragment. */
	for (uint32_t i = DIRECT_SLOTS; i < DIRECT_SLOTS + BEHIND_DIRECT; i++)
		__builtin_prefetch(&channel->peer->ring[(channel->responder.head + i) % RING_SLOTS]);
	enum direct_step step = direct_respond(channel, direct, length, is_read, halves, counts);
	channel->responder.skipping = step == DIRECT_REFUSED;
	return step == DIRECT_COPIED ? STEP_DONE : step == DIRECT_PENDING ? STEP_WAIT : STEP_SKIPPED;
}

static inline enum step place_send(struct channel *channel, const struct fragment *fragment,
                                   const struct work *receive)
{
	const struct header *header = &fragment->header;
	uint32_t offset = channel->responder.offset;
	if (unlikely((uint64_t)offset + header->remaining > receive->length))
		return fail(channel, DAT_DTO_ERR_LOCAL_LENGTH, DAT_DTO_ERR_REMOTE_RESPONDER);
	if (unlikely(header->flags & FRAGMENT_DIRECT))
		return copy_directly(channel, fragment->data, header->length, false, receive, NULL);
	if (unlikely(header->key) && header->length == header->remaining &&
	    !conn_invalidate(&channel->conn, header->key))
		return fail(channel, DAT_DTO_ERR_LOCAL_MM_ERROR, DAT_DTO_ERR_REMOTE_ACCESS);
	if (unlikely(!conn_scatter(&channel->conn, receive, offset, fragment->data, header->length,
	                           header->length == header->remaining)))
		return fail(channel, DAT_DTO_ERR_LOCAL_PROTECTION, DAT_DTO_ERR_REMOTE_RESPONDER);
	return STEP_DONE;
}

static inline enum step access_memory(struct channel *channel, const struct fragment *fragment)
{
	const struct header *header = &fragment->header;
	void *memory;
	/* For all that remains, so that a request which is out of range changes nothing. */
	if (unlikely(conn_access(&channel->conn, header->op, header->key, fragment->address,
	                         header->remaining, &memory) != ACCESS_GRANTED))
		return fail(channel, 0, DAT_DTO_ERR_REMOTE_ACCESS);
	if (unlikely(header->flags & FRAGMENT_DIRECT))
		return copy_directly(channel, fragment->data, header->length, header->op == OP_READ, NULL,
		                     memory);

	if (header->op == OP_READ) {
		copy_bytes(fragment->data, memory, header->length);
	} else if (header->op > OP_READ) {
		uint64_t *words = fragment->data;
		words[0] = apply_atomic(header->op, memory, words[0], words[1]);
	} else if (header->length == header->remaining) {
		if (unlikely(channel->conn.source.watched) && header->length)
			grant_give(channel, header->key);
		copy_tail_last(memory, fragment->data, header->length);
	} else {
		memcpy(memory, fragment->data, header->length);
	}
	return STEP_DONE;
}

static inline enum step carry_out(struct channel *channel, const struct fragment *fragment)
{
	struct responder *responder = &channel->responder;
	const struct header *header = &fragment->header;
	const struct work *receive = NULL;
	if (header->op == OP_SEND || header->op == OP_WRITE_IMMEDIATE) {
		receive = conn_receive(&channel->conn);
		if (unlikely(!receive))
			return STEP_WAIT;
	}
	const struct link *lender = channel->port.link;
	lent_memory_enter(lender);
	enum step step = header->op == OP_SEND ? place_send(channel, fragment, receive)
	                                       : access_memory(channel, fragment);
	lent_memory_leave(lender);
	if (unlikely(step != STEP_DONE))
		return step;
	if (unlikely(header->length < header->remaining)) {
		responder->offset += header->length;
		responder->previous = *header;
		return STEP_DONE;
	}
	if (receive)
		conn_complete_receive(&channel->conn,
		                      (struct arrival){
					      .length = responder->offset + header->length,
					      .immediate = header->immediate,
					      .has_immediate = header->op == OP_WRITE_IMMEDIATE,
					      .solicited = header->flags & FRAGMENT_SOLICITED,
				      });
	responder->offset = 0;
	return STEP_DONE;
}

static inline struct slot *arrived(const struct channel *channel)
{
	uint32_t head = channel->responder.head;
	struct slot *slot = &channel->peer->ring[head % RING_SLOTS];
	return atomic_load_explicit(&slot->mark, memory_order_acquire) == head + 1 ? slot : NULL;
}

/* Right behind a stream, each look would take from the peer the line that it is about to fill. */
static inline bool end_turn(struct channel *channel, bool caught_up_with_stream)
{
	pause_set(&channel->responder.stream_pause, caught_up_with_stream);
	publish(channel);
	return true;
}

FAST_PATH OUT_OF_LINE static bool serve(struct channel *channel, struct slot *slot)
{
	struct responder *responder = &channel->responder;
	uint32_t before = responder->head, requests = 0;
	for (int i = 0; slot && i < FRAGMENTS_PER_POLL; i++, slot = arrived(channel)) {
		struct fragment fragment;
		bool valid = read_fragment(channel, slot, &fragment);
		if (unlikely(responder->skipping) && fragment.header.flags & FRAGMENT_RESTART)
			responder->skipping = false;
		if (unlikely(!valid || (!responder->skipping && !makes_sense(responder, &fragment.header)))) {
			channel_violated(channel);
			return true;
		}
		bool was_helped = responder->helped;
		enum step step = unlikely(responder->skipping) ? STEP_SKIPPED : carry_out(channel, &fragment);
		if (unlikely(step == STEP_ENDED))
			return true;
		if (unlikely(step == STEP_WAIT)) {
			publish(channel);
			return responder->head != before || (responder->helped && !was_helped);
		}
		responder->head += fragment.slots;
		responder->expected_slots = !i && !fragment.header.flags ? (uint8_t)fragment.slots : 0;
		requests += !responder->offset;
		if (fragment.header.op != OP_WRITE_IMMEDIATE)
			requester_hear(channel, fragment.header.done);
		if (unlikely(fragment.header.flags & FRAGMENT_IN_LANE) &&
		    fragment.header.length >= LONG_PIECE)
			publish(channel); /* The peer is waiting to fill it again. */
		else if (unlikely(fragment.header.flags & FRAGMENT_DIRECT))
			i += FRAGMENTS_PER_POLL / 8;
	}
	return end_turn(channel, !slot && requests > 1 && !responder->offset);
}

/* Plain sends and writes of a few bytes are the commonest fragments by far, and need few of the checks. */
static inline bool deliver_small(struct channel *channel, struct slot *slot, uint32_t *done)
{
	uint32_t length = slot->header.length, key = slot->header.key, heard = slot->header.done;
	uint8_t op = slot->header.op;
	bool plain = !slot->header.flags && slot->header.remaining == length;
	atomic_signal_fence(memory_order_seq_cst);
	bool two_slots = length > sizeof slot->data;
	if (!plain ||
	    (unlikely(two_slots) && (length > INLINE_BYTES || slot == &channel->peer->ring[RING_SLOTS - 1])))
		return false;
	if (likely(op == OP_SEND)) {
		if (key || !conn_deliver(&channel->conn, slot_data(slot), length))
			return false;
	} else {
		void *memory;
		if (op != OP_WRITE || channel->conn.source.watched ||
		    conn_access(&channel->conn, OP_WRITE, key, slot->address, length, &memory) !=
		            ACCESS_GRANTED)
			return false;
		copy_tail_last(memory, slot_data(slot), length);
	}
	channel->responder.head++;
	/* A branch, so that the look at the next slot need not wait for `length`. */
	if (unlikely(two_slots)) {
		channel->responder.head++;
		channel->responder.expected_slots = 2;
	}
	*done = heard;
	return true;
}

FAST_PATH OUT_OF_LINE static bool serve_small(struct channel *channel, struct slot *slot)
{
	int served = 0;
	uint32_t done = 0;
	for (; slot && served < FRAGMENTS_PER_POLL && deliver_small(channel, slot, &done); served++)
		slot = arrived(channel);
	if (!served)
		return serve(channel, slot);
	if (served > 1)
		channel->responder.expected_slots = 0;
	requester_hear(channel, done);
	return end_turn(channel, !slot && served > 1);
}

/* If the program replied to the last message, the line for its next reply can be on its way already. */
static inline void fetch_for_reply(struct channel *channel)
{
	uint32_t tail = channel->requester.tail;
	if (tail != channel->responder.own_tail)
		__builtin_prefetch(&channel->own->ring[tail % RING_SLOTS], 1);
	channel->responder.own_tail = tail;
}

/* After a lone message of several slots, another is likely. Its later lines can travel beside its first. */
static inline void fetch_expected(const struct channel *channel)
{
	const struct responder *responder = &channel->responder;
	for (uint32_t i = 1; unlikely(i < responder->expected_slots); i++)
		__builtin_prefetch(&channel->peer->ring[(responder->head + i) % RING_SLOTS]);
}

bool responder_serve(struct channel *channel, bool all)
{
	if (!all && pause_lasts(&channel->responder.stream_pause, &channel->conn.source, STREAM_PAUSE_NS))
		return false;
	struct slot *slot = arrived(channel);
	if (!slot) {
		fetch_expected(channel);
		return false;
	}
	channel->responder.expected_slots = 0;
	fetch_for_reply(channel);
	return channel->responder.offset || channel->responder.skipping ? serve(channel, slot)
	                                                                : serve_small(channel, slot);
}
