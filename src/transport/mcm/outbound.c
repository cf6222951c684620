/* Cuts requests into descriptors, and completes them as the peer carries those out. */
#include "base/mem/copy.h"
#include "transport/mcm/channel.h"

enum { MOST_SEGMENTS_HELD = 32 }; /* By one connection, which limits the memory that a stream touches. */

static struct sent *sent_at(struct channel *channel, uint32_t position)
{
	return &channel->log[ring_index(area_of(channel), position)];
}

static struct slot *next_slot(const struct channel *channel)
{
	return area_slot(area_of(channel), channel->control, CLIENT, channel->out.tail);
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
	*sent_at(channel, channel->out.tail++) = sent;
	atomic_store_explicit(&channel->own->tail, channel->out.tail, memory_order_release);
}

void outbound_say(struct channel *channel, enum step step, uint8_t flags, const struct private_data *data)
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
	struct holding *holding = &channel->out.holding;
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
		segments_remove_piece(&channel->mcm->segments, &channel->out.holding, (uint32_t)sent->page);
}

void outbound_return_segments(struct channel *channel)
{
	for (; channel->out.reaped != channel->out.tail; channel->out.reaped++)
		return_room(channel, sent_at(channel, channel->out.reaped));
}

static enum issue plan(struct channel *channel, const struct work *work, struct sent *sent)
{
	const struct outbound *out = &channel->out;
	uint32_t remaining = requester_remaining(&out->sequence, work);
	*sent = (struct sent){
		.offset = out->sequence.offset, .page = -1, .fetches = op_fills_local_memory(work->op)};
	if (remaining <= area_of(channel)->geometry.inline_threshold || work->op > OP_READ) {
		sent->length = remaining;
	} else if (!out->sequence.begun && op_needs_receive(work->op)) {
		sent->length =
			0; /* It is this that waits for a receive, and it takes none of the peer's pool. */
	} else if ((sent->page = find_room(channel, cut(remaining, channel->segment_bytes))) >= 0) {
		sent->length = cut(remaining, channel->segment_bytes);
	} else if (out->holding.segments) {
		return ISSUE_BLOCKED;
	} else { /* Other connections' sends may be waiting for receives, and keep the pool for ever. */
		sent->length = cut(remaining, MAX_INLINE);
	}
	sent->last = sent->length == remaining;
	return ISSUE_READY;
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

static enum issue issue_piece(struct channel *channel, const struct work *work)
{
	struct outbound *out = &channel->out;
	struct sent sent;
	if (out->tail - out->reaped >= channel->window || plan(channel, work, &sent) == ISSUE_BLOCKED)
		return ISSUE_BLOCKED;
	struct piece piece = requester_cut(&out->sequence, work, sent.length);
	piece.data = place_of(channel, out->tail, &sent);
	if (sent.fetches) /* Or a peer could pass off what another left here as its answer. */
		memset(piece.data, 0, sent.length);
	if (requester_gather(&channel->conn, work, &piece) != ISSUE_READY) {
		return_room(channel, &sent);
		return ISSUE_BAD_KEY;
	}
	publish(channel, sent,
	        (struct operation){
			.op = work->op,
			.flags = piece.solicited ? OPERATION_SOLICITED : 0,
			.remaining = htole32(piece.remaining),
			.key = htole32(piece.key),
			.immediate = htole32(piece.immediate),
			.address = htole64(piece.address),
			.operand = htole64(piece.operand),
			.compare = htole64(piece.compare),
		});
	requester_advance(&channel->conn, &out->sequence, &piece);
	return ISSUE_READY;
}

void outbound_issue(struct conn *conn)
{
	struct channel *channel = channel_of(conn);
	const struct outbound *out = &channel->out;
	uint32_t before = out->tail;
	enum issue issue = ISSUE_READY;
	for (const struct work *work; issue == ISSUE_READY && (work = conn_next_request(conn));)
		issue = issue_piece(channel, work);
	if (out->tail != before)
		area_signal(area_of(channel), channel->number);
	/* Those before it get to succeed first. */
	if (issue == ISSUE_BAD_KEY && out->reaped == out->tail)
		channel_fail(channel, DAT_DTO_ERR_LOCAL_PROTECTION, 0, 0);
}

static bool place_answer(struct channel *channel, const struct sent *sent)
{
	const struct work *work = conn_request(&channel->conn, 0);
	const void *answer = place_of(channel, channel->out.reaped, sent);
	uint64_t word;
	if (work->op > OP_READ) {
		memcpy(&word, answer, sizeof word);
		word = le64toh(word);
		answer = &word;
	}
	return requester_place_answer(&channel->conn, sent->offset, answer, sent->length, sent->last);
}

bool outbound_reap(struct channel *channel)
{
	struct outbound *out = &channel->out;
	uint32_t done = atomic_load_explicit(&channel->relay->done, memory_order_seq_cst);
	if (done == out->reaped)
		return false;
	if (done - out->reaped > out->tail - out->reaped) {
		channel_violated(channel);
		return true;
	}
	while (out->reaped != done) {
		const struct sent *sent = sent_at(channel, out->reaped);
		if (sent->fetches && !place_answer(channel, sent)) {
			channel_fail(channel, DAT_DTO_ERR_LOCAL_PROTECTION, 0, 0);
			break;
		}
		return_room(channel, sent);
		out->reaped++;
		if (sent->last)
			conn_complete_requests(&channel->conn, 1);
	}
	return true;
}
