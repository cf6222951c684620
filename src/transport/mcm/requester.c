/* Cuts requests into descriptors, and completes them as the peer carries those out. */
#include "base/mem/copy.h"
#include "transport/mcm/channel.h"

#include <sys/param.h>

enum { MOST_SEGMENTS_HELD = 32 }; /* By one connection. More would only push each other out of the caches. */

enum progress { BLOCKED, BAD_KEY, READY };

static struct sent *sent_at(struct channel *channel, uint32_t position)
{
	return &channel->log[ring_index(area_of(channel), position)];
}

static struct slot *next_slot(const struct channel *channel)
{
	return area_slot(area_of(channel), channel->control, CLIENT, channel->requester.tail);
}

static void publish(struct channel *channel, struct sent sent, struct operation operation)
{
	next_slot(channel)->descriptor = (struct descriptor){
		.flags =
			(sent.page >= 0 ? DESCRIPTOR_IN_POOL : 0U) | (sent.fetches ? DESCRIPTOR_FETCHES : 0U),
		.length = sent.length,
		.page = (uint32_t)sent.page,
		.operation = operation,
	};
	*sent_at(channel, channel->requester.tail++) = sent;
	atomic_store_explicit(&channel->own->tail, channel->requester.tail, memory_order_release);
}

void requester_say(struct channel *channel, enum step step, uint8_t flags, const struct private_data *data)
{
	memcpy(next_slot(channel)->data, data->bytes, data->size);
	publish(channel, (struct sent){.length = data->size, .page = -1},
	        (struct operation){.op = (uint8_t)step, .flags = flags});
	area_signal(area_of(channel), channel->number);
}

/* Half of the pool is for each connection's first segment, and none gets more of the rest than it leaves. */
static int32_t find_room(struct channel *channel, uint32_t length)
{
	struct segments *pool = &channel->mcm->segments;
	struct holding *holding = &channel->requester.holding;
	uint32_t held = holding->segments;
	int32_t page = segments_add_piece(pool, holding, length);
	if (page < 0 &&
	    (!held || (held < MOST_SEGMENTS_HELD &&
	               held + atomic_load_explicit(&pool->held, memory_order_relaxed) < pool->count / 2)))
		page = segments_take(pool, holding, length);
	return page;
}

static void return_room(struct channel *channel, const struct sent *sent)
{
	if (sent->page >= 0)
		segments_remove_piece(&channel->mcm->segments, &channel->requester.holding,
		                      (uint32_t)sent->page);
}

void requester_return_segments(struct channel *channel)
{
	for (; channel->requester.reaped != channel->requester.tail; channel->requester.reaped++)
		return_room(channel, sent_at(channel, channel->requester.reaped));
}

static enum progress plan(struct channel *channel, const struct work *work, struct sent *sent)
{
	const struct requester *requester = &channel->requester;
	uint32_t remaining = work->length - requester->offset;
	*sent = (struct sent){
		.offset = requester->offset, .page = -1, .fetches = op_fills_local_memory(work->op)};
	if (remaining <= area_of(channel)->geometry.inline_threshold || work->op > OP_READ) {
		sent->length = remaining;
	} else if (!requester->begun && (work->op == OP_SEND || work->op == OP_WRITE_IMMEDIATE)) {
		sent->length =
			0; /* It is this that waits for a receive, and it takes none of the peer's pool. */
	} else if ((sent->page = find_room(channel, cut(remaining, channel->segment_bytes))) >= 0) {
		sent->length = cut(remaining, channel->segment_bytes);
	} else if (requester->holding.segments) {
		return BLOCKED;
	} else { /* Other connections' sends may be waiting for receives, and keep the pool for ever. */
		sent->length = cut(remaining, MAX_INLINE);
	}
	sent->last = sent->length == remaining;
	return READY;
}

/* Where the data of the descriptor at `position` lies, or its answer. */
static void *place_of(const struct channel *channel, uint32_t position, const struct sent *sent)
{
	const struct area *area = area_of(channel);
	if (sent->page >= 0)
		return area_page(area, CLIENT, (uint32_t)sent->page);
	return sent->fetches ? area_completion(area, channel->control, RELAY, position)->answer
	                     : area_slot(area, channel->control, CLIENT, position)->data;
}

static enum progress issue_piece(struct channel *channel, const struct work *work)
{
	struct requester *requester = &channel->requester;
	struct sent sent;
	if (requester->tail - requester->reaped >= channel->window || plan(channel, work, &sent) == BLOCKED)
		return BLOCKED;
	void *data = place_of(channel, requester->tail, &sent);
	if (sent.fetches) {
		memset(data, 0,
		       sent.length); /* Or a peer could pass off what another left here as its answer. */
	} else if (!conn_gather(&channel->conn, work, sent.offset, data, sent.length)) {
		return_room(channel, &sent);
		return BAD_KEY;
	}
	bool atomic = work->op > OP_READ;
	publish(channel, sent,
	        (struct operation){
			.op = work->op,
			.flags = work->flags & DAT_COMPLETION_SOLICITED_WAIT_FLAG ? OPERATION_SOLICITED : 0,
			.remaining = htole32(work->length - sent.offset),
			.key = htole32(work->remote_key),
			.immediate = htole32(work->immediate),
			.address = htole64(work->remote_address + sent.offset),
			.operand = atomic ? htole64(work->atomic.operand) : 0,
			.compare = atomic ? htole64(work->atomic.compare) : 0,
		});
	requester->offset = sent.last ? 0 : sent.offset + sent.length;
	requester->begun = !sent.last;
	if (sent.last)
		conn_mark_issued(&channel->conn);
	return READY;
}

bool requester_issue(struct channel *channel)
{
	const struct requester *requester = &channel->requester;
	uint32_t before = requester->tail;
	enum progress progress = READY;
	for (const struct work *work; progress == READY && (work = conn_next_request(&channel->conn));)
		progress = issue_piece(channel, work);
	if (requester->tail != before)
		area_signal(area_of(channel), channel->number);
	/* Those before it get to succeed first. */
	if (progress == BAD_KEY && requester->reaped == requester->tail)
		channel_fail(channel, DAT_DTO_ERR_LOCAL_PROTECTION, 0, 0);
	return requester->tail != before;
}

static bool place_answer(struct channel *channel, const struct sent *sent)
{
	const struct work *work = conn_request(&channel->conn, 0);
	const void *answer = place_of(channel, channel->requester.reaped, sent);
	uint64_t word;
	if (work->op > OP_READ) {
		memcpy(&word, answer, sizeof word);
		word = le64toh(word);
		answer = &word;
	}
	return conn_scatter(&channel->conn, work, sent->offset, answer, sent->length, sent->last);
}

bool requester_reap(struct channel *channel)
{
	struct requester *requester = &channel->requester;
	uint32_t done = atomic_load_explicit(&channel->relay->done, memory_order_seq_cst);
	if (done == requester->reaped)
		return false;
	if (done - requester->reaped > requester->tail - requester->reaped) {
		channel_violated(channel);
		return true;
	}
	while (requester->reaped != done) {
		const struct sent *sent = sent_at(channel, requester->reaped);
		if (sent->fetches && !place_answer(channel, sent)) {
			channel_fail(channel, DAT_DTO_ERR_LOCAL_PROTECTION, 0, 0);
			break;
		}
		return_room(channel, sent);
		requester->reaped++;
		if (sent->last)
			conn_complete_requests(&channel->conn, 1);
	}
	return true;
}
