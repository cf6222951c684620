#include "transport/shm/outbound.h"

#include "transport/shm/direct.h"
#include "transport/shm/mapped.h"

/* Heuristics: docs/internals/heuristics.md has the gain of each. */
enum {
	LEAST_DIRECT = 32 * 1024, /* Below this, two system calls cost more than a second copy. */
	LEAST_BOUNCED = 225,      /* The ring holds a stream of smaller ones, but only a few of these. */
	BOUNCE_AHEAD = 4096,
	AHEAD = 8,       /* Slots: taking a line back from the peer's cache lasts several messages. */
	REPLY_NS = 1500, /* A round trip between distant cores, with time to spare. */
	DATA_OFFSET = offsetof(struct slot, data),
};

static struct arenas *arenas_of(const struct channel *channel)
{
	return &channel->user.link->links->arenas;
}

static uint8_t *bounced_data(const struct channel *channel, uint32_t offset)
{
	return arenas_of(channel)->own.memory->bounce_buffers + offset;
}

/* One always stays free, for clear_stale_mark(). */
static uint32_t free_slots(const struct outbound *out)
{
	return RING_SLOTS - 1 - (out->tail - out->reaped);
}

static uint32_t slots_to_wrap(const struct outbound *out)
{
	return RING_SLOTS - out->tail % RING_SLOTS;
}

static inline enum issue plan_in_ring(const struct outbound *out, uint32_t remaining, struct sent *sent)
{
	uint32_t room = MIN(slots_to_wrap(out) * SLOT_BYTES - DATA_OFFSET, (uint32_t)MAX_IN_RING);
	sent->length = cut(remaining, room);
	sent->slots = (uint8_t)slots_for(sent->length);
	return sent->slots <= free_slots(out) ? ISSUE_READY : ISSUE_BLOCKED;
}

/* The rest of the buffer that holds the latest such fragment. */
static uint32_t room_in_buffer(const struct outbound *out)
{
	return out->buffers ? -out->bounce_end % BOUNCE_BYTES : 0;
}

static enum issue plan_bounced(struct channel *channel, uint32_t remaining, struct sent *sent)
{
	struct outbound *out = &channel->out;
	sent->length = cut(remaining, BOUNCE_BYTES);
	sent->bounce_offset = out->bounce_end;
	if (sent->length > room_in_buffer(out)) {
		int buffer = link_may_bounce(channel->user.link)
		                     ? bounce_buffer_take(arenas_of(channel), out->buffers, out->next_buffer)
		                     : -1;
		/* The others' fragments may be waiting for receives, so waiting for theirs could be for ever.
		 */
		if (buffer < 0)
			return out->buffers ? ISSUE_BLOCKED : plan_in_ring(out, remaining, sent);
		sent->bounce_offset = (uint32_t)buffer * BOUNCE_BYTES;
		out->next_buffer = (uint32_t)buffer + 1;
	}
	sent->flags = FRAGMENT_BOUNCED;
	sent->slots = 1;
	return ISSUE_READY;
}

static bool opens_buffer(const struct sent *sent)
{
	return sent->flags & FRAGMENT_BOUNCED && sent->bounce_offset % BOUNCE_BYTES == 0;
}

static void note_bounced(struct outbound *out, struct sent *sent)
{
	if (opens_buffer(sent))
		out->buffers++;
	else
		out->log[out->last_bounced % RING_SLOTS].frees_buffer = false;
	sent->frees_buffer = true;
	out->last_bounced = out->tail;
	out->bounce_end = sent->bounce_offset + roundup(sent->length, (uint32_t)SLOT_BYTES);
}

static void return_buffer(struct channel *channel, const struct sent *sent)
{
	if (sent->flags & FRAGMENT_BOUNCED && sent->frees_buffer) {
		bounce_buffer_return(arenas_of(channel), sent->bounce_offset / BOUNCE_BYTES);
		channel->out.buffers--;
	}
}

void outbound_return_buffers(struct channel *channel)
{
	const struct outbound *out = &channel->out;
	for (uint32_t position = out->reaped; out->buffers;) {
		const struct sent *sent = &out->log[position % RING_SLOTS];
		return_buffer(channel, sent);
		position += sent->slots;
	}
}

/* A direct copy leaves out the tail, which only an ordinary store can place whole. */
OUT_OF_LINE static enum issue plan_large(struct channel *channel, const struct work *work, struct slot *slot,
                                         struct sent *sent)
{
	const struct outbound *out = &channel->out;
	uint32_t remaining = work->length - sent->offset;
	if (out->avoid_direct || work->flags & WORK_INTO_WINDOW ||
	    !atomic_load_explicit(&channel->user.link->may_send_direct, memory_order_relaxed))
		return plan_bounced(channel, remaining, sent);
	sent->timed = out->ways.present == WAY_BOUNCED;
	if (sent->timed || remaining < LEAST_DIRECT)
		return plan_bounced(channel, remaining, sent);
	if (slots_to_wrap(out) < DIRECT_SLOTS)
		return plan_in_ring(out, remaining, sent);

	struct iovec pieces[MAX_SEGMENTS];
	uint32_t length = MIN(remaining - TAIL_BYTES, (uint32_t)MAX_DIRECT);
	if (conn_map(&channel->base.conn, work, sent->offset, length, pieces) <= 0)
		return ISSUE_BAD_KEY;
	if (pieces[0].iov_len < LEAST_DIRECT - TAIL_BYTES)
		return plan_bounced(channel, remaining, sent);
	if (sent->brings_data && out->answers_due)
		return ISSUE_BLOCKED; /* Or its data could land before theirs. */

	if (!direct_issue(channel, direct_of(slot), pieces[0]))
		return plan_bounced(channel, remaining, sent);
	sent->length = (uint32_t)pieces[0].iov_len;
	sent->flags = FRAGMENT_DIRECT;
	sent->slots = DIRECT_SLOTS;
	sent->timed = true;
	return ISSUE_READY;
}

static inline enum issue plan(struct channel *channel, const struct work *work, struct slot *slot,
                              struct sent *sent)
{
	uint32_t remaining = work->length - sent->offset;
	if (likely(remaining < LEAST_BOUNCED))
		return plan_in_ring(&channel->out, remaining, sent);
	if (free_slots(&channel->out) < DIRECT_SLOTS)
		return ISSUE_BLOCKED;
	return work->length < LEAST_DIRECT ? plan_bounced(channel, remaining, sent)
	                                   : plan_large(channel, work, slot, sent);
}

static inline enum issue fill(struct channel *channel, const struct work *work, struct slot *slot,
                              const struct sent *sent, struct piece *piece)
{
	if (unlikely(sent->flags & FRAGMENT_DIRECT))
		return ISSUE_READY;
	piece->data = slot_data(slot);
	if (unlikely(sent->flags & FRAGMENT_BOUNCED)) {
		slot->bounce_offset = sent->bounce_offset;
		piece->data = bounced_data(channel, sent->bounce_offset);
	}
	if (unlikely(piece->op > OP_READ)) {
		slot->atomic.operand = piece->operand;
		slot->atomic.compare = piece->compare;
	}
	channel->out.answers_due += sent->brings_data;
	return requester_gather(&channel->base.conn, work, piece);
}

/* Only in a stream. Otherwise the peer's look at the slot after each message would miss its cache. */
static inline void fetch_ahead(const struct channel *channel, uint32_t slots, uint32_t bounced)
{
	const struct outbound *out = &channel->out;
	if (out->tail - out->reaped < AHEAD)
		return;
	for (uint32_t i = 0; i < slots; i++)
		__builtin_prefetch(&channel->own->ring[(out->tail + AHEAD + i) % RING_SLOTS], 1);
	for (uint32_t i = 0; i < MIN(bounced, (uint32_t)BOUNCE_AHEAD); i += SLOT_BYTES)
		__builtin_prefetch(bounced_data(channel, out->bounce_end + i), 1);
}

/*
 * While a lone message travels, takes the lines for the next back from the peer's cache. With stores, as so
 * many prefetches do next to nothing.
 */
OUT_OF_LINE static void warm_next_buffer(struct channel *channel, const struct sent *sent)
{
	struct arenas *arenas = arenas_of(channel);
	int buffer = bounce_buffer_take(arenas, 0, 0); /* Only for a moment, so any will do. */
	if (buffer < 0)
		return;
	volatile uint8_t *next = bounced_data(channel, (uint32_t)buffer * BOUNCE_BYTES);
	for (uint32_t i = 0; i < sent->length; i += SLOT_BYTES)
		next[i] = 0;
	bounce_buffer_return(arenas, (uint32_t)buffer);
	channel->out.next_buffer = (uint32_t)buffer;
}

/* Ahead of a fragment of so many slots: old data in the slot after it must not pass for the next mark. */
static inline void clear_stale_mark(struct channel *channel, uint32_t slots)
{
	struct outbound *out = &channel->out;
	if (unlikely(out->overrun)) {
		uint32_t next = out->tail + slots;
		_Atomic uint32_t *mark = &channel->own->ring[next % RING_SLOTS].mark;
		if (atomic_load_explicit(mark, memory_order_relaxed) == next + 1)
			atomic_store_explicit(mark, next, memory_order_relaxed);
		out->overrun -= MIN(out->overrun, slots);
	}
	if (unlikely(slots > 1))
		out->overrun = RING_SLOTS;
}

static inline void publish(struct channel *channel, const struct piece *piece, struct slot *slot,
                           struct sent *sent)
{
	struct outbound *out = &channel->out;
	uint32_t position = out->tail, next = position + sent->slots;
	clear_stale_mark(channel, sent->slots);
	if (sent->flags & FRAGMENT_BOUNCED)
		note_bounced(out, sent);

	slot->header = (struct header){
		.op = (uint8_t)piece->op,
		.flags = (uint8_t)(sent->flags | (out->restarting ? FRAGMENT_RESTART : 0) |
	                           (piece->solicited ? FRAGMENT_SOLICITED : 0)),
		.length = piece->length,
		.remaining = piece->remaining,
		.key = piece->key,
		.immediate = piece->op == OP_WRITE_IMMEDIATE ? piece->immediate : channel->in.published,
	};
	slot->address = piece->address;
	atomic_store_explicit(&slot->mark, position + 1, memory_order_release);
	fetch_ahead(channel, sent->slots, sent->flags & FRAGMENT_BOUNCED ? sent->length : 0);
	out->tail = next;
	out->unusual += sent->slots;
	channel->in.stream_pause.on = false;
	out->restarting = false;
}

static inline enum issue issue_fragment(struct channel *channel, const struct work *work)
{
	struct outbound *out = &channel->out;
	struct slot *slot = &channel->own->ring[out->tail % RING_SLOTS];
	struct sent *sent = &out->log[out->tail % RING_SLOTS];
	sent->offset = out->sequence.offset;
	sent->flags = 0;
	sent->small = sent->timed = false;
	sent->brings_data = work->op >= OP_READ;
	enum issue issue = plan(channel, work, slot, sent);
	struct piece piece = requester_cut(&out->sequence, work, sent->length);
	if (likely(issue == ISSUE_READY))
		issue = fill(channel, work, slot, sent, &piece);
	if (unlikely(issue != ISSUE_READY)) {
		if (opens_buffer(sent))
			bounce_buffer_return(arenas_of(channel), sent->bounce_offset / BOUNCE_BYTES);
		return issue;
	}
	publish(channel, &piece, slot, sent);
	sent->last = piece.last;
	if (unlikely(sent->timed))
		sent->last_timed = ways_note_issued(&out->ways, sent->length);
	if (unlikely(opens_buffer(sent)) && piece.last && !piece.offset && !sent->brings_data &&
	    !conn_issued(&channel->base.conn))
		warm_next_buffer(channel, sent);
	out->avoid_direct &= !piece.last;
	requester_advance(&channel->base.conn, &out->sequence, &piece);
	return ISSUE_READY;
}

/* Carries out part of the request in the peer's memory, if that can be done from here. */
static enum mapped bypass_ring(struct channel *channel, const struct work *work, uint32_t *moved)
{
	struct outbound *out = &channel->out;
	if (likely(work->op == OP_SEND))
		return NOT_MAPPED;
	enum mapped mapped = may_be_mapped(channel) && !out->sequence.offset && !out->restarting
	                             ? mapped_access(channel, work, moved)
	                             : NOT_MAPPED;
	if (mapped == NOT_MAPPED)
		out->mapped = 0;
	return mapped;
}

FAST_PATH OUT_OF_LINE void outbound_issue(struct conn *conn)
{
	struct channel *channel = channel_of(conn);
	struct outbound *out = &channel->out;
	if (unlikely(out->discarding))
		return;

	out->unfinished = false;
	enum issue issue = ISSUE_READY;
	uint32_t moved = 0;
	for (const struct work *work; issue == ISSUE_READY && (work = conn_next_request(conn));) {
		if (unlikely(moved >= MAX_MAPPED_PIECE)) {
			out->unfinished = true;
			source_schedule(&conn->source);
			return;
		}
		enum mapped mapped = bypass_ring(channel, work, &moved);
		if (unlikely(mapped == MAPPED_LOST)) {
			channel_fail(channel, DAT_DTO_ERR_REMOTE_ACCESS, 0, 0);
			return;
		}
		if (mapped == MAPPED_MOVED)
			continue;
		issue = mapped == MAPPED_LATER ? ISSUE_BLOCKED : issue_fragment(channel, work);
		/* At once, so that the peer wakes while the next is being copied. */
		if (likely(issue == ISSUE_READY))
			channel_ring(channel);
	}
	/* Those before it get to succeed first. */
	if (unlikely(issue == ISSUE_BAD_KEY) && out->reaped == out->tail)
		channel_fail(channel, DAT_DTO_ERR_LOCAL_PROTECTION, 0, 0);
}

OUT_OF_LINE static bool ring_after_post(struct channel *channel)
{
	channel_ring(channel);
	return true;
}

/* What issue_fragment() comes to for a request that is stored inline. */
static inline bool post_in_slots(struct channel *channel, const struct work *work, uint32_t length,
                                 uint8_t slots)
{
	struct outbound *out = &channel->out;
	uint32_t position = out->tail;
	if (unlikely(out->restarting || free_slots(out) < slots || slots_to_wrap(out) < slots ||
	             (work->op != OP_SEND && may_be_mapped(channel))))
		return false;
	clear_stale_mark(channel, slots);
	struct slot *slot = &channel->own->ring[position % RING_SLOTS];
	out->log[position % RING_SLOTS] = (struct sent){.slots = slots, .last = true, .small = slots == 1};
	out->unusual += slots == 1 ? 0 : slots;
	channel->in.stream_pause.on = false; /* This may be what the peer waits for. */
	out->tail = position + slots;
	copy_small(slot_data(slot), work->bytes, length);
	slot->header.op = work->op;
	slot->header.flags = 0;
	slot->header.length = slot->header.remaining = length;
	slot->header.key = work->remote_key;
	slot->header.done = channel->in.published;
	slot->address = work->remote_address;
	atomic_store_explicit(&slot->mark, position + 1, memory_order_release);
	fetch_ahead(channel, slots, 0);
	return likely(peer_is_polling(channel)) ? true : ring_after_post(channel);
}

FAST_PATH bool outbound_post_small(struct conn *conn, const struct work *work)
{
	_Static_assert(DATA_OFFSET + INLINE_BYTES <= 2 * SLOT_BYTES, "two slots hold it");
	uint32_t length = work->length;
	return likely(length <= SLOT_BYTES - DATA_OFFSET) ? post_in_slots(channel_of(conn), work, length, 1)
	                                                  : post_in_slots(channel_of(conn), work, length, 2);
}

static void reap_direct(struct channel *channel, struct direct *direct, const struct sent *sent)
{
	struct outbound *out = &channel->out;
	direct_retire(channel);
	uint32_t verdict = direct->verdict;
	if (out->discarding || verdict == VERDICT_COPIED)
		return;
	if (verdict == VERDICT_RESEND_ALWAYS)
		atomic_store_explicit(&channel->user.link->may_send_direct, false, memory_order_relaxed);
	requester_rewind(&channel->base.conn, &out->sequence, sent->offset);
	out->discarding = out->restarting = out->avoid_direct = true;
}

/* All but completing it. Returns false if the answer has nowhere to go. */
OUT_OF_LINE static bool reap_special(struct channel *channel, const struct sent *sent)
{
	struct outbound *out = &channel->out;
	struct slot *slot = &channel->own->ring[out->reaped % RING_SLOTS];
	if (sent->flags & FRAGMENT_DIRECT) {
		reap_direct(channel, direct_of(slot), sent);
		return true;
	}
	bool placed = true;
	if (sent->brings_data) {
		out->answers_due--;
		const void *data = sent->flags & FRAGMENT_BOUNCED ? bounced_data(channel, sent->bounce_offset)
		                                                  : slot_data(slot);
		placed = out->discarding || requester_place_answer(&channel->base.conn, sent->offset, data,
		                                                   sent->length, sent->last);
	}
	return_buffer(channel, sent);
	return placed;
}

static bool help_oldest(struct channel *channel)
{
	const struct outbound *out = &channel->out;
	const struct sent *sent = &out->log[out->reaped % RING_SLOTS];
	return sent->flags & FRAGMENT_DIRECT && !out->discarding &&
	       direct_help(channel, direct_of(&channel->own->ring[out->reaped % RING_SLOTS]), sent);
}

FAST_PATH OUT_OF_LINE static bool reap(struct channel *channel, uint32_t ready)
{
	struct outbound *out = &channel->out;
	if (unlikely(ready > out->tail - out->reaped)) {
		channel_violated(channel);
		return true;
	}
	while (ready) {
		const struct sent *sent = &out->log[out->reaped % RING_SLOTS];
		if (unlikely(sent->slots > ready)) {
			channel_violated(channel);
			return true;
		}
		bool placed = likely(!sent->flags && !sent->brings_data) || reap_special(channel, sent);
		if (unlikely(sent->timed))
			ways_note_reaped(&out->ways, sent->flags & FRAGMENT_DIRECT ? WAY_DIRECT : WAY_BOUNCED,
			                 sent->length, sent->last_timed);
		ready -= sent->slots;
		out->unusual -= sent->small ? 0 : sent->slots;
		out->reaped += sent->slots;
		if (unlikely(!placed)) {
			channel_fail(channel, DAT_DTO_ERR_LOCAL_PROTECTION, 0, 0);
			return true;
		}
		if (likely(sent->last && !out->discarding))
			conn_complete_requests(&channel->base.conn, 1);
	}
	if (out->reaped == out->tail)
		out->discarding = false;
	return true;
}

FAST_PATH OUT_OF_LINE static bool reap_small(struct channel *channel, uint32_t ready)
{
	channel->out.reaped += ready;
	conn_complete_requests(&channel->base.conn, ready);
	return true;
}

void outbound_hear(struct channel *channel, uint32_t done)
{
	struct outbound *out = &channel->out;
	/* A message that waited for its receive has old news. */
	if (done - out->reaped <= out->tail - out->reaped)
		out->heard = done;
	pause_set(&out->reply_pause, done == out->tail && done != out->last_heard);
	out->last_heard = done;
}

bool outbound_reap(struct channel *channel, bool all)
{
	struct outbound *out = &channel->out;
	if (out->reaped == out->tail)
		return false;
	uint32_t ready = out->heard - out->reaped;
	if ((int32_t)ready <= 0 || all) {
		bool lone_message = out->tail - out->reaped <= slots_for(MAX_IN_RING) &&
		                    !(out->answers_due | channel->direct.issued);
		/*
		 * Reading `done` takes its cache line from the peer, whose next message then waits behind the
		 * store that fetches it back. So while the peer keeps replying, its reply gets a moment to
		 * bring the news.
		 */
		if (lone_message && !all &&
		    pause_lasts(&out->reply_pause, &channel->base.conn.source, REPLY_NS))
			return false;
		if (unlikely(out->answers_due)) /* The answer can travel beside the news of it. */
			__builtin_prefetch(&channel->own->ring[out->reaped % RING_SLOTS]);
		out->heard = atomic_load_explicit(&channel->peer->done, memory_order_acquire);
		ready = out->heard - out->reaped;
	}
	if (!ready)
		return unlikely(channel->direct.issued) && help_oldest(channel);
	return out->unusual || ready > out->tail - out->reaped ? reap(channel, ready)
	                                                       : reap_small(channel, ready);
}
