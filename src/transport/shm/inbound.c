#include "transport/shm/inbound.h"

#include "base/sync/lent.h"
#include "transport/shm/direct.h"
#include "transport/shm/outbound.h"

/* Heuristics: docs/internals/heuristics.md has the gain of each. */
enum {
	STREAM_PAUSE_NS = 1000,
	LONG_PIECE = 8192, /* In a bounce buffer. The news of shorter ones is worth gathering. */
};

struct fragment {
	struct piece piece; /* Its data is a struct direct for a direct copy. */
	uint8_t flags;
	uint32_t slots;
};

static void publish(struct channel *channel)
{
	struct inbound *in = &channel->in;
	if (in->published == in->head)
		return;
	in->published = in->head;
	atomic_store_explicit(&channel->own->done, in->head, memory_order_release);
	channel_ring(channel);
}

/* Returns whether it lies where it may. */
static inline bool read_fragment(const struct channel *channel, struct slot *slot, struct fragment *fragment)
{
	struct header header = slot->header;
	uint32_t bounce_offset = slot->bounce_offset, most = MAX_IN_RING;
	/* By field: a copy of the whole would load in vectors what was just stored in words. */
	struct piece *piece = &fragment->piece;
	piece->op = header.op;
	piece->solicited = header.flags & FRAGMENT_SOLICITED;
	piece->length = header.length;
	piece->remaining = header.remaining;
	piece->key = header.key;
	piece->address = slot->address;
	piece->immediate = header.immediate;
	piece->operand = slot->atomic.operand;
	piece->compare = slot->atomic.compare;
	piece->data = slot_data(slot);
	fragment->flags = header.flags;
	fragment->slots = slots_for(header.length);
	/* No second look, by which the peer could slip past a check. */
	atomic_signal_fence(memory_order_seq_cst);

	if (unlikely(header.flags & FRAGMENT_DIRECT)) {
		most = MAX_DIRECT;
		fragment->slots = DIRECT_SLOTS;
	} else if (unlikely(header.flags & FRAGMENT_BOUNCED)) {
		const struct arena *arena = link_peer_arena(channel->user.link);
		if (!arena ||
		    (uint64_t)bounce_offset + header.length > (uint64_t)arena->buffers * BOUNCE_BYTES)
			return false;
		most = BOUNCE_BYTES;
		fragment->slots = 1;
		piece->data = arena->memory->bounce_buffers + bounce_offset;
	}
	return header.length <= most && channel->in.head % RING_SLOTS + fragment->slots <= RING_SLOTS;
}

static inline bool makes_sense(const struct inbound *in, struct fragment *fragment)
{
	struct piece *piece = &fragment->piece;
	if (unlikely(piece->op > OP_READ) && fragment->flags & (FRAGMENT_DIRECT | FRAGMENT_BOUNCED))
		return false;
	return sequence_admit(&in->sequence, piece) &&
	       (piece->last ? !(fragment->flags & FRAGMENT_DIRECT) : piece->length > 0);
}

OUT_OF_LINE static enum outcome copy_directly(struct channel *channel, const struct piece *piece,
                                              enum step *step)
{
	publish(channel); /* The peer helps only with its oldest fragment. */
	enum outcome outcome = direct_respond(channel, piece, step);
	if (outcome == OUTCOME_DONE && *step == STEP_DONE && piece->op != OP_SEND)
		conn_count_access(&channel->base.conn, piece->op, piece->length);
	channel->in.skipping = *step == STEP_SKIPPED;
	return outcome;
}

static inline enum step step_after(struct channel *channel, enum outcome outcome, enum step if_done)
{
	if (likely(outcome == OUTCOME_DONE))
		return if_done;
	if (outcome == OUTCOME_NO_RECEIVE)
		return STEP_WAIT;
	conn_explain_refusal(&channel->base.conn, outcome_text(outcome));
	channel_fail(channel, 0, receive_status_after(outcome), request_status_after(outcome));
	return STEP_ENDED;
}

static inline enum step carry_out(struct channel *channel, const struct fragment *fragment)
{
	const struct links *lender = channel->user.link->links;
	enum step step = STEP_DONE;
	lent_memory_enter(lender);
	enum outcome outcome = unlikely(fragment->flags & FRAGMENT_DIRECT)
	                               ? copy_directly(channel, &fragment->piece, &step)
	                               : responder_carry_out(&channel->base.conn, &fragment->piece);
	lent_memory_leave(lender);
	step = step_after(channel, outcome, step);
	if (likely(step == STEP_DONE))
		sequence_advance(&channel->in.sequence, &fragment->piece);
	return step;
}

static inline struct slot *arrived(const struct channel *channel)
{
	uint32_t head = channel->in.head;
	struct slot *slot = &channel->peer->ring[head % RING_SLOTS];
	return atomic_load_explicit(&slot->mark, memory_order_acquire) == head + 1 ? slot : NULL;
}

/* Right behind a stream, each look would take from the peer the line that it is about to fill. */
static inline bool end_turn(struct channel *channel, bool caught_up_with_stream)
{
	pause_set(&channel->in.stream_pause, caught_up_with_stream);
	publish(channel);
	return true;
}

FAST_PATH OUT_OF_LINE static bool serve(struct channel *channel, struct slot *slot)
{
	struct inbound *in = &channel->in;
	uint32_t before = in->head, requests = 0;
	for (int i = 0; slot && i < FRAGMENTS_PER_POLL; i++, slot = arrived(channel)) {
		struct fragment fragment;
		bool valid = read_fragment(channel, slot, &fragment);
		if (unlikely(in->skipping) && fragment.flags & FRAGMENT_RESTART)
			in->skipping = false;
		if (unlikely(!valid || (!in->skipping && !makes_sense(in, &fragment)))) {
			channel_violated(channel);
			return true;
		}
		bool was_helped = channel->direct.invited;
		enum step step = unlikely(in->skipping) ? STEP_SKIPPED : carry_out(channel, &fragment);
		if (unlikely(step == STEP_ENDED))
			return true;
		if (unlikely(step == STEP_WAIT)) {
			publish(channel);
			return in->head != before || (channel->direct.invited && !was_helped);
		}
		in->head += fragment.slots;
		in->expected_slots = !i && !fragment.flags ? (uint8_t)fragment.slots : 0;
		requests += !in->sequence.begun;
		if (fragment.piece.op != OP_WRITE_IMMEDIATE)
			outbound_hear(channel, fragment.piece.immediate);
		if (unlikely(fragment.flags & FRAGMENT_BOUNCED) && fragment.piece.length >= LONG_PIECE)
			publish(channel); /* The peer is waiting to fill it again. */
		else if (unlikely(fragment.flags & FRAGMENT_DIRECT))
			i += FRAGMENTS_PER_POLL / DIRECTS_PER_POLL - 2; /* Its tail counts too. */
	}
	return end_turn(channel, !slot && requests > 1 && !in->sequence.begun);
}

/*
 * Whole sends and writes of a few bytes are the commonest fragments by far. With that known, the compiler
 * drops most of the responder. Returns false, having changed nothing, for all else; serve() then finds out
 * why.
 */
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

	struct piece piece = {OP_SEND, .last = true, .length = length, .remaining = length,
	                      .data = slot_data(slot)};
	if (likely(op == OP_SEND && !key)) {
		if (responder_carry_out(&channel->base.conn, &piece) != OUTCOME_DONE)
			return false;
	} else {
		piece.op = OP_WRITE;
		piece.key = key;
		piece.address = slot->address;
		if (op != OP_WRITE || responder_carry_out(&channel->base.conn, &piece) != OUTCOME_DONE)
			return false;
	}
	channel->in.head++;
	/* A branch, so that the look at the next slot need not wait for `length`. */
	if (unlikely(two_slots)) {
		channel->in.head++;
		channel->in.expected_slots = 2;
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
		channel->in.expected_slots = 0;
	outbound_hear(channel, done);
	return end_turn(channel, !slot && served > 1);
}

/* If the program replied to the last message in one slot, the line for its next reply can be on its way
 * already. */
static inline void fetch_for_reply(struct channel *channel)
{
	uint32_t tail = channel->out.tail;
	if (tail - channel->in.own_tail == 1)
		__builtin_prefetch(&channel->own->ring[tail % RING_SLOTS], 1);
	channel->in.own_tail = tail;
}

/* After a lone message of several slots, another is likely. Its later lines can travel beside its first. */
static inline void fetch_expected(const struct channel *channel)
{
	const struct inbound *in = &channel->in;
	for (uint32_t i = 1; unlikely(i < in->expected_slots); i++)
		__builtin_prefetch(&channel->peer->ring[(in->head + i) % RING_SLOTS]);
}

bool inbound_serve(struct channel *channel, bool all)
{
	if (!all && pause_lasts(&channel->in.stream_pause, &channel->base.conn.source, STREAM_PAUSE_NS))
		return false;
	struct slot *slot = arrived(channel);
	if (!slot) {
		fetch_expected(channel);
		return false;
	}
	channel->in.expected_slots = 0;
	fetch_for_reply(channel);
	return channel->in.sequence.begun || channel->in.skipping ? serve(channel, slot)
	                                                          : serve_small(channel, slot);
}
