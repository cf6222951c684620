#include "transport/shm/requester.h"

#include "transport/shm/direct.h"
#include "transport/shm/mapped.h"

enum {
	LEAST_DIRECT = 32 * 1024, /* Below this, two system calls cost more than a second copy. */
	LEAST_BOUNCED = 225,      /* The ring holds a stream of smaller ones, but only a few of these. */
	BOUNCE_AHEAD = 4096,
	AHEAD = 8,       /* Slots: taking a line back from the peer's cache lasts several messages. */
	REPLY_NS = 1500, /* A round trip between distant cores, with time to spare. */
	DATA_OFFSET = offsetof(struct slot, data),
};

enum progress { BLOCKED, BAD_KEY, READY };

static struct arenas *arenas_of(const struct channel *channel)
{
	return &channel->port.link->links->arenas;
}

static uint8_t *bounced_data(const struct channel *channel, uint32_t offset)
{
	return arenas_of(channel)->own.memory->bounce_buffers + offset;
}

/* One always stays free, for clear_stale_mark(). */
static uint32_t free_slots(const struct requester *requester)
{
	return RING_SLOTS - 1 - (requester->tail - requester->reaped);
}

static uint32_t slots_to_wrap(const struct requester *requester)
{
	return RING_SLOTS - requester->tail % RING_SLOTS;
}

static inline enum progress plan_in_ring(const struct requester *requester, uint32_t remaining,
                                         struct sent *sent)
{
	uint32_t room = MIN(slots_to_wrap(requester) * SLOT_BYTES - DATA_OFFSET, (uint32_t)MAX_IN_RING);
	sent->length = cut(remaining, room);
	sent->slots = (uint8_t)slots_for(sent->length);
	return sent->slots <= free_slots(requester) ? READY : BLOCKED;
}

/* The rest of the buffer that holds the latest such fragment. */
static uint32_t room_in_buffer(const struct requester *requester)
{
	return requester->buffers ? -requester->bounce_end % BOUNCE_BYTES : 0;
}

static enum progress plan_bounced(struct channel *channel, uint32_t remaining, struct sent *sent)
{
	struct requester *requester = &channel->requester;
	sent->length = cut(remaining, BOUNCE_BYTES);
	sent->bounce_offset = requester->bounce_end;
	if (sent->length > room_in_buffer(requester)) {
		int buffer = link_may_bounce(channel->port.link)
		                     ? bounce_buffer_take(arenas_of(channel), requester->buffers)
		                     : -1;
		/* The others' fragments may be waiting for receives, so waiting for theirs could be for ever.
		 */
		if (buffer < 0)
			return requester->buffers ? BLOCKED : plan_in_ring(requester, remaining, sent);
		sent->bounce_offset = (uint32_t)buffer * BOUNCE_BYTES;
	}
	sent->flags = FRAGMENT_BOUNCED;
	sent->slots = 1;
	return READY;
}

static bool opens_buffer(const struct sent *sent)
{
	return sent->flags & FRAGMENT_BOUNCED && sent->bounce_offset % BOUNCE_BYTES == 0;
}

static void note_bounced(struct requester *requester, struct sent *sent)
{
	if (opens_buffer(sent))
		requester->buffers++;
	else
		requester->log[requester->last_bounced % RING_SLOTS].frees_buffer = false;
	sent->frees_buffer = true;
	requester->last_bounced = requester->tail;
	requester->bounce_end = sent->bounce_offset + roundup(sent->length, (uint32_t)SLOT_BYTES);
}

static void return_buffer(struct channel *channel, const struct sent *sent)
{
	if (sent->flags & FRAGMENT_BOUNCED && sent->frees_buffer) {
		bounce_buffer_return(arenas_of(channel), sent->bounce_offset / BOUNCE_BYTES);
		channel->requester.buffers--;
	}
}

void requester_return_buffers(struct channel *channel)
{
	const struct requester *requester = &channel->requester;
	for (uint32_t position = requester->reaped; requester->buffers;) {
		const struct sent *sent = &requester->log[position % RING_SLOTS];
		return_buffer(channel, sent);
		position += sent->slots;
	}
}

/* A direct copy leaves out the tail, which only an ordinary store can place whole. */
OUT_OF_LINE static enum progress plan_large(struct channel *channel, const struct work *work,
                                            struct slot *slot, struct sent *sent)
{
	const struct requester *requester = &channel->requester;
	uint32_t remaining = work->length - sent->offset;
	if (free_slots(requester) < DIRECT_SLOTS)
		return BLOCKED;
	if (remaining < LEAST_DIRECT || requester->avoid_direct || work->flags & WORK_INTO_WINDOW ||
	    !atomic_load_explicit(&channel->port.link->may_send_direct, memory_order_relaxed))
		return plan_bounced(channel, remaining, sent);
	if (slots_to_wrap(requester) < DIRECT_SLOTS)
		return plan_in_ring(requester, remaining, sent);

	struct iovec pieces[MAX_SEGMENTS];
	uint32_t length = MIN(remaining - TAIL_BYTES, (uint32_t)MAX_DIRECT);
	if (conn_map(&channel->base.conn, work, sent->offset, length, pieces) <= 0)
		return BAD_KEY;
	if (pieces[0].iov_len < LEAST_DIRECT - TAIL_BYTES)
		return plan_bounced(channel, remaining, sent);
	if (sent->brings_data && requester->answers_due)
		return BLOCKED; /* Or its data could land before theirs. */

	if (!direct_issue(channel, direct_of(slot), pieces[0]))
		return plan_bounced(channel, remaining, sent);
	sent->length = (uint32_t)pieces[0].iov_len;
	sent->flags = FRAGMENT_DIRECT;
	sent->slots = DIRECT_SLOTS;
	return READY;
}

static inline enum progress fill(struct channel *channel, const struct work *work, struct slot *slot,
                                 const struct sent *sent)
{
	void *data = slot_data(slot);
	if (unlikely(sent->flags & FRAGMENT_DIRECT))
		return READY;
	if (unlikely(sent->flags & FRAGMENT_BOUNCED)) {
		slot->bounce_offset = sent->bounce_offset;
		data = bounced_data(channel, sent->bounce_offset);
	}
	if (likely(!sent->brings_data))
		return conn_gather(&channel->base.conn, work, sent->offset, data, sent->length) ? READY
		                                                                                : BAD_KEY;
	if (work->op != OP_READ) {
		slot->atomic.operand = work->atomic.operand;
		slot->atomic.compare = work->atomic.compare;
	}
	channel->requester.answers_due++;
	return READY;
}

/* Only in a stream. Otherwise the peer's look at the slot after each message would miss its cache. */
static inline void fetch_ahead(const struct channel *channel, uint32_t slots, uint32_t bounced)
{
	const struct requester *requester = &channel->requester;
	if (requester->tail - requester->reaped < AHEAD)
		return;
	for (uint32_t i = 0; i < slots; i++)
		__builtin_prefetch(&channel->own->ring[(requester->tail + AHEAD + i) % RING_SLOTS], 1);
	for (uint32_t i = 0; i < MIN(MIN(bounced, room_in_buffer(requester)), (uint32_t)BOUNCE_AHEAD);
	     i += SLOT_BYTES)
		__builtin_prefetch(bounced_data(channel, requester->bounce_end + i), 1);
}

/* Ahead of a fragment of so many slots: old data in the slot after it must not pass for the next mark. */
static inline void clear_stale_mark(struct channel *channel, uint32_t slots)
{
	struct requester *requester = &channel->requester;
	if (unlikely(requester->overrun)) {
		uint32_t next = requester->tail + slots;
		_Atomic uint32_t *mark = &channel->own->ring[next % RING_SLOTS].mark;
		if (atomic_load_explicit(mark, memory_order_relaxed) == next + 1)
			atomic_store_explicit(mark, next, memory_order_relaxed);
		requester->overrun -= MIN(requester->overrun, slots);
	}
	if (unlikely(slots > 1))
		requester->overrun = RING_SLOTS;
}

static inline void publish(struct channel *channel, const struct work *work, struct slot *slot,
                           struct sent *sent)
{
	struct requester *requester = &channel->requester;
	uint32_t position = requester->tail, next = position + sent->slots;
	clear_stale_mark(channel, sent->slots);
	if (sent->flags & FRAGMENT_BOUNCED)
		note_bounced(requester, sent);

	slot->header = (struct header){
		.op = work->op,
		.flags = (uint8_t)(sent->flags | (requester->restarting ? FRAGMENT_RESTART : 0) |
	                           (work->flags & DAT_COMPLETION_SOLICITED_WAIT_FLAG ? FRAGMENT_SOLICITED
	                                                                             : 0)),
		.length = sent->length,
		.remaining = work->length - sent->offset,
		.key = work->remote_key,
		.immediate = work->op == OP_WRITE_IMMEDIATE ? work->immediate : channel->responder.published,
	};
	slot->address = work->remote_address + sent->offset;
	atomic_store_explicit(&slot->mark, position + 1, memory_order_release);
	fetch_ahead(channel, sent->slots, sent->flags & FRAGMENT_BOUNCED ? sent->length : 0);
	requester->tail = next;
	requester->unusual += sent->slots;
	channel->responder.stream_pause.on = false;
	requester->restarting = false;
}

static inline enum progress issue_fragment(struct channel *channel, const struct work *work)
{
	struct requester *requester = &channel->requester;
	struct slot *slot = &channel->own->ring[requester->tail % RING_SLOTS];
	struct sent *sent = &requester->log[requester->tail % RING_SLOTS];
	uint32_t remaining = work->length - requester->offset;
	sent->offset = requester->offset;
	sent->flags = 0;
	sent->small = false;
	sent->brings_data = op_fills_local_memory(work->op);
	enum progress progress = likely(remaining < LEAST_BOUNCED) ? plan_in_ring(requester, remaining, sent)
	                                                           : plan_large(channel, work, slot, sent);
	if (likely(progress == READY))
		progress = fill(channel, work, slot, sent);
	if (unlikely(progress != READY)) {
		if (opens_buffer(sent))
			bounce_buffer_return(arenas_of(channel), sent->bounce_offset / BOUNCE_BYTES);
		return progress;
	}
	publish(channel, work, slot, sent);
	sent->last = sent->length == remaining;
	requester->offset = sent->last ? 0 : requester->offset + sent->length;
	if (likely(sent->last)) {
		requester->avoid_direct = false;
		conn_mark_issued(&channel->base.conn);
	}
	return READY;
}

/* Carries out part of the request in the peer's memory, if that can be done from here. */
static enum mapped bypass_ring(struct channel *channel, const struct work *work, uint32_t *moved)
{
	struct requester *requester = &channel->requester;
	if (likely(work->op == OP_SEND))
		return NOT_MAPPED;
	enum mapped mapped = may_be_mapped(channel) && !requester->offset && !requester->restarting
	                             ? mapped_access(channel, work, moved)
	                             : NOT_MAPPED;
	if (mapped == NOT_MAPPED)
		requester->mapped = 0;
	return mapped;
}

FAST_PATH OUT_OF_LINE void requester_issue(struct channel *channel)
{
	struct requester *requester = &channel->requester;
	if (unlikely(requester->discarding))
		return;

	requester->unfinished = false;
	enum progress progress = READY;
	uint32_t moved = 0;
	for (const struct work *work; progress == READY && (work = conn_next_request(&channel->base.conn));) {
		if (unlikely(moved >= MAX_MAPPED_PIECE)) {
			requester->unfinished = true;
			source_schedule(&channel->base.conn.source);
			return;
		}
		enum mapped mapped = bypass_ring(channel, work, &moved);
		if (unlikely(mapped == MAPPED_LOST)) {
			channel_fail(channel, DAT_DTO_ERR_REMOTE_ACCESS, 0, 0);
			return;
		}
		if (mapped == MAPPED_MOVED)
			continue;
		progress = mapped == MAPPED_LATER ? BLOCKED : issue_fragment(channel, work);
		/* At once, so that the peer wakes while the next is being copied. */
		if (likely(progress == READY))
			channel_ring(channel);
	}
	/* Those before it get to succeed first. */
	if (unlikely(progress == BAD_KEY) && requester->reaped == requester->tail)
		channel_fail(channel, DAT_DTO_ERR_LOCAL_PROTECTION, 0, 0);
}

void requester_post(struct conn *conn)
{
	requester_issue(channel_of(conn));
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
	struct requester *requester = &channel->requester;
	uint32_t position = requester->tail;
	if (unlikely(requester->restarting || free_slots(requester) < slots ||
	             slots_to_wrap(requester) < slots || (work->op != OP_SEND && may_be_mapped(channel))))
		return false;
	clear_stale_mark(channel, slots);
	struct slot *slot = &channel->own->ring[position % RING_SLOTS];
	requester->log[position % RING_SLOTS] =
		(struct sent){.slots = slots, .last = true, .small = slots == 1};
	requester->unusual += slots == 1 ? 0 : slots;
	channel->responder.stream_pause.on = false; /* This may be what the peer waits for. */
	requester->tail = position + slots;
	copy_small(slot_data(slot), work->bytes, length);
	slot->header.op = work->op;
	slot->header.flags = 0;
	slot->header.length = slot->header.remaining = length;
	slot->header.key = work->remote_key;
	slot->header.done = channel->responder.published;
	slot->address = work->remote_address;
	atomic_store_explicit(&slot->mark, position + 1, memory_order_release);
	fetch_ahead(channel, slots, 0);
	return likely(peer_is_polling(channel)) ? true : ring_after_post(channel);
}

FAST_PATH bool requester_post_small(struct conn *conn, const struct work *work)
{
	_Static_assert(DATA_OFFSET + INLINE_BYTES <= 2 * SLOT_BYTES, "two slots hold it");
	uint32_t length = work->length;
	return likely(length <= SLOT_BYTES - DATA_OFFSET) ? post_in_slots(channel_of(conn), work, length, 1)
	                                                  : post_in_slots(channel_of(conn), work, length, 2);
}

static void reap_direct(struct channel *channel, struct direct *direct, const struct sent *sent)
{
	struct requester *requester = &channel->requester;
	direct_retire(channel);
	uint32_t verdict = direct->verdict;
	if (requester->discarding || verdict == VERDICT_COPIED)
		return;
	if (verdict == VERDICT_RESEND_ALWAYS)
		atomic_store_explicit(&channel->port.link->may_send_direct, false, memory_order_relaxed);
	conn_rewind(&channel->base.conn);
	requester->offset = sent->offset;
	requester->discarding = requester->restarting = requester->avoid_direct = true;
}

/* All but completing it. Returns false if the answer has nowhere to go. */
OUT_OF_LINE static bool reap_special(struct channel *channel, const struct sent *sent)
{
	struct requester *requester = &channel->requester;
	struct slot *slot = &channel->own->ring[requester->reaped % RING_SLOTS];
	if (sent->flags & FRAGMENT_DIRECT) {
		reap_direct(channel, direct_of(slot), sent);
		return true;
	}
	bool placed = true;
	if (sent->brings_data) {
		requester->answers_due--;
		const void *data = sent->flags & FRAGMENT_BOUNCED ? bounced_data(channel, sent->bounce_offset)
		                                                  : slot_data(slot);
		placed = requester->discarding ||
		         conn_scatter(&channel->base.conn, conn_request(&channel->base.conn, 0), sent->offset,
		                      data, sent->length, sent->last);
	}
	return_buffer(channel, sent);
	return placed;
}

static bool help_oldest(struct channel *channel)
{
	const struct requester *requester = &channel->requester;
	const struct sent *sent = &requester->log[requester->reaped % RING_SLOTS];
	return sent->flags & FRAGMENT_DIRECT && !requester->discarding &&
	       direct_help(channel, direct_of(&channel->own->ring[requester->reaped % RING_SLOTS]), sent);
}

FAST_PATH OUT_OF_LINE static bool reap(struct channel *channel, uint32_t ready)
{
	struct requester *requester = &channel->requester;
	if (unlikely(ready > requester->tail - requester->reaped)) {
		channel_violated(channel);
		return true;
	}
	while (ready) {
		const struct sent *sent = &requester->log[requester->reaped % RING_SLOTS];
		if (unlikely(sent->slots > ready)) {
			channel_violated(channel);
			return true;
		}
		bool placed = likely(!sent->flags && !sent->brings_data) || reap_special(channel, sent);
		ready -= sent->slots;
		requester->unusual -= sent->small ? 0 : sent->slots;
		requester->reaped += sent->slots;
		if (unlikely(!placed)) {
			channel_fail(channel, DAT_DTO_ERR_LOCAL_PROTECTION, 0, 0);
			return true;
		}
		if (likely(sent->last && !requester->discarding))
			conn_complete_requests(&channel->base.conn, 1);
	}
	if (requester->reaped == requester->tail)
		requester->discarding = false;
	return true;
}

FAST_PATH OUT_OF_LINE static bool reap_small(struct channel *channel, uint32_t ready)
{
	channel->requester.reaped += ready;
	conn_complete_requests(&channel->base.conn, ready);
	return true;
}

void requester_hear(struct channel *channel, uint32_t done)
{
	struct requester *requester = &channel->requester;
	/* A message that waited for its receive has old news. */
	if (done - requester->reaped <= requester->tail - requester->reaped)
		requester->heard = done;
	pause_set(&requester->reply_pause, done == requester->tail && done != requester->last_heard);
	requester->last_heard = done;
}

bool requester_reap(struct channel *channel, bool all)
{
	struct requester *requester = &channel->requester;
	if (requester->reaped == requester->tail)
		return false;
	uint32_t ready = requester->heard - requester->reaped;
	if ((int32_t)ready <= 0 || all) {
		bool lone_message = requester->tail - requester->reaped <= slots_for(MAX_IN_RING) &&
		                    !(requester->answers_due | channel->direct.issued);
		/*
		 * Reading `done` takes its cache line from the peer, whose next message then waits behind the
		 * store that fetches it back. So while the peer keeps replying, its reply gets a moment to
		 * bring the news.
		 */
		if (lone_message && !all &&
		    pause_lasts(&requester->reply_pause, &channel->base.conn.source, REPLY_NS))
			return false;
		requester->heard = atomic_load_explicit(&channel->peer->done, memory_order_acquire);
		ready = requester->heard - requester->reaped;
	}
	if (!ready)
		return unlikely(channel->direct.issued) && help_oldest(channel);
	return requester->unusual || ready > requester->tail - requester->reaped ? reap(channel, ready)
	                                                                         : reap_small(channel, ready);
}
