/* Posts, and whether their completions and their bytes are right. */
#include "player.h"

#include <dapple.h>
#include <sys/param.h>

/*
 * A connection's memory is a row of equal slots. The first ones are the target for the other end: its
 * atomics, its writes with immediate data, and the cells that it writes and reads.
 */
enum slot {
	COUNTER_SLOT,
	IMMEDIATE_SLOT,
	CELL_SLOTS,
	REQUEST_SLOTS = CELL_SLOTS + CELLS,
	RECEIVE_SLOTS = REQUEST_SLOTS + DEPTH,
	SLOTS = RECEIVE_SLOTS + DEPTH,
};
enum { SLACK = 16 }; /* For odd alignments. */
#define RECEIVE_COOKIE (UINT64_C(1) << 63)

static uint32_t offset_of(const struct connection *now, uint64_t slot)
{
	return (uint32_t)slot * (now->ours.largest + SLACK);
}

static uint8_t *bytes_of(const struct connection *now, uint64_t slot)
{
	return now->memory.bytes + offset_of(now, slot);
}

void traffic_lay_out(struct link *link, uint32_t largest)
{
	struct connection *now = &link->now;
	now->ours.largest = largest;
	now->ours.room = link->shares_receives ? SHARED_RECEIVE_BYTES : largest;
	now->mapped = one_in(4);
	size_t size = offset_of(now, SLOTS);
	uint8_t *bytes = now->mapped ? dapple_mem_alloc(size) : malloc(size);
	CHECK(bytes);
	store(bytes, 8, 0);
	MUST(try_register(player.ia, player.pz, bytes, size, ALL_RIGHTS, &now->memory));
	now->ours.target = remote_span(&now->memory, 0, offset_of(now, REQUEST_SLOTS));
}

static DAT_COUNT split(const struct region *region, const uint8_t *bytes, uint32_t size,
                       DAT_LMR_TRIPLET segments[SEGMENTS])
{
	DAT_COUNT count = 0;
	size_t offset = (size_t)(bytes - region->bytes);
	while (count < SEGMENTS - 1 && one_in(4)) {
		uint32_t piece = dice(size + 1);
		segments[count++] = local_span(region, offset, piece);
		offset += piece;
		size -= piece;
	}
	segments[count++] = local_span(region, offset, size);
	return count;
}

/* Unique in the run. It serves as a cookie, and as a message's pattern. */
static uint64_t label(const struct connection *now, const struct end *end, uint64_t number)
{
	return (now->ours.id << 1 | (end == now->record->ends)) << 32 | number;
}

/* Requests */

static uint32_t any_size(uint32_t most)
{
	return dice(1 + (one_in(2) ? most : most >> dice(12)));
}

static bool may_post(const struct connection *now)
{
	return now->record && GET(now->near->established) && !GET(now->near->parting) &&
	       now->requests_posted < now->requests_done + DEPTH;
}

static struct request *add_request(struct connection *now, enum op op, uint32_t size)
{
	uint64_t place = now->requests_posted++ % DEPTH;
	struct request *request = &now->requests[place];
	*request = (struct request){
		.op = op,
		.suppressed = now->requests_posted < now->requests_done + DEPTH && one_in(4),
		.bytes = bytes_of(now, REQUEST_SLOTS + place) + (op < FETCH_ADD ? dice(SLACK / 2) : 0),
		.size = size,
	};
	tally(POSTS, 1);
	return request;
}

static DAT_DTO_COOKIE last_cookie(const struct connection *now)
{
	return cookie_of(label(now, now->near, now->requests_posted - 1));
}

/* As on a card, what changes memory or closes a window needs a fence behind a read. */
static DAT_COMPLETION_FLAGS flags_of(const struct connection *now, const struct request *request,
                                     bool changes)
{
	bool fenced = one_in(16);
	for (uint64_t i = now->requests_done; changes && i < now->requests_posted; i++)
		fenced |= now->requests[i % DEPTH].op == READ;
	return (request->suppressed ? DAT_COMPLETION_SUPPRESS_FLAG : 0) |
	       (fenced ? DAT_COMPLETION_BARRIER_FENCE_FLAG : 0) |
	       (one_in(16) ? DAT_COMPLETION_SOLICITED_WAIT_FLAG : 0);
}

static DAT_RMR_TRIPLET aim(const struct connection *now, uint32_t offset, uint32_t size)
{
	DAT_RMR_TRIPLET remote =
		now->far_window.rmr_context && one_in(2) ? now->far_window : now->theirs.target;
	remote.virtual_address += offset;
	remote.segment_length = size;
	return remote;
}

static void announce(struct connection *now, const struct request *request, DAT_RMR_CONTEXT invalidates)
{
	fill(request->bytes, request->size, label(now, now->near, now->messages_sent));
	struct message *message = &now->near->sent[now->messages_sent++ % MESSAGES_NOTED];
	SET(message->size, request->size);
	SET(message->immediate, request->op == WRITE_IMMEDIATE);
	SET(message->invalidates, invalidates);
	SET(message->offers, now->window_offered ? 0 : now->window);
	SET(message->zero_based, now->window_zero_based);
	now->window_offered = true;
}

static struct request *send_message(struct link *link, uint32_t size)
{
	struct connection *now = &link->now;
	struct request *request = add_request(now, SEND, size);
	DAT_RMR_CONTEXT key = one_in(3) ? now->far_window.rmr_context : 0;
	announce(now, request, key);
	DAT_LMR_TRIPLET local[SEGMENTS];
	DAT_COUNT count = split(&now->memory, request->bytes, size, local);
	DAT_COMPLETION_FLAGS flags = flags_of(now, request, key);
	if (key) {
		now->far_window.rmr_context = 0;
		MUST(dat_ep_post_send_with_invalidate(link->ep, count, local, last_cookie(now), flags,
		                                      DAT_TRUE, key));
	} else {
		MUST(dat_ep_post_send(link->ep, count, local, last_cookie(now), flags));
	}
	return request;
}

static void write_with_immediate(struct link *link)
{
	struct connection *now = &link->now;
	if (GET(now->far->received) < now->immediate_sent)
		return; /* The last one's bytes have not been checked yet. */
	struct request *request = add_request(now, WRITE_IMMEDIATE, any_size(now->ours.largest));
	announce(now, request, 0);
	now->immediate_sent = now->messages_sent;
	DAT_LMR_TRIPLET local[SEGMENTS];
	DAT_COUNT count = split(&now->memory, request->bytes, request->size, local);
	DAT_RMR_TRIPLET remote = aim(now, offset_of(now, IMMEDIATE_SLOT), request->size);
	MUST(dat_ib_post_rdma_write_immed(link->ep, count, local, last_cookie(now), &remote,
	                                  now->messages_sent, flags_of(now, request, false)));
}

static void post_rdma(struct link *link, const struct request *request, DAT_RMR_TRIPLET remote)
{
	const struct connection *now = &link->now;
	DAT_LMR_TRIPLET local[SEGMENTS];
	DAT_COUNT count = split(&now->memory, request->bytes, request->size, local);
	DAT_COMPLETION_FLAGS flags = flags_of(now, request, request->op == WRITE);
	if (request->op == WRITE)
		MUST(dat_ep_post_rdma_write(link->ep, count, local, last_cookie(now), &remote, flags));
	else
		MUST(dat_ep_post_rdma_read(link->ep, count, local, last_cookie(now), &remote, flags));
}

static void use_cell(struct link *link, enum op op)
{
	struct connection *now = &link->now;
	uint32_t index = dice(CELLS);
	struct cell *cell = &now->cells[index];
	if (op == WRITE)
		*cell = (struct cell){dice(SLACK / 2), any_size(now->ours.largest), ~last_cookie(now).as_64};
	struct request *request = add_request(now, op, cell->size);
	request->expected = cell->pattern;
	if (op == WRITE)
		fill(request->bytes, cell->size, cell->pattern);
	post_rdma(link, request, aim(now, offset_of(now, CELL_SLOTS + index) + cell->offset, cell->size));
}

static void use_counter(struct link *link, enum op op)
{
	struct connection *now = &link->now;
	struct request *request = add_request(now, op, 8);
	request->expected = now->counter;
	DAT_LMR_TRIPLET result = local_span(&now->memory, (size_t)(request->bytes - now->memory.bytes), 8);
	DAT_RMR_TRIPLET remote = aim(now, offset_of(now, COUNTER_SLOT), 8);
	DAT_COMPLETION_FLAGS flags = flags_of(now, request, false);
	uint64_t operand = (uint64_t)dice(INT32_MAX) << dice(33), guess = now->counter + one_in(3);
	if (op == FETCH_ADD) {
		now->counter += operand;
		MUST(dat_ib_post_fetch_and_add(link->ep, operand, &result, last_cookie(now), &remote, flags));
	} else {
		now->counter = guess == now->counter ? operand : now->counter;
		MUST(dat_ib_post_cmp_and_swap(link->ep, guess, operand, &result, last_cookie(now), &remote,
		                              flags));
	}
}

/* Over the target. The next message offers it to the other end, which uses it and then invalidates it. */
static void bind_window(struct link *link)
{
	struct connection *now = &link->now;
	if (now->window || !now->memory.lmr)
		return;
	if (!now->rmr)
		MUST((one_in(2) ? dat_rmr_create : dat_rmr_create_for_ep)(player.pz, &now->rmr));
	struct request *request = add_request(now, WRITE, 0);
	request->binds = true;
	now->window_offered = false;
	now->window_zero_based = one_in(2);
	DAT_LMR_TRIPLET range = local_span(&now->memory, 0, now->ours.target.segment_length);
	MUST(dat_rmr_bind(now->rmr, now->memory.lmr, &range, ALL_RIGHTS,
	                  now->window_zero_based ? DAT_VA_TYPE_ZB : DAT_VA_TYPE_VA, link->ep,
	                  last_cookie(now), flags_of(now, request, false), &now->window));
}

bool traffic_request(struct link *link)
{
	const struct connection *now = &link->now;
	if (!may_post(now))
		return false;
	uint32_t roll = dice(100);
	if (roll < 35)
		send_message(link, any_size(MIN(now->ours.largest, now->theirs.room)));
	else if (roll < 80)
		use_cell(link, roll < 60 ? WRITE : READ);
	else if (roll < 90)
		use_counter(link, roll < 85 ? FETCH_ADD : COMPARE_SWAP);
	else if (roll < 96)
		write_with_immediate(link);
	else
		bind_window(link);
	return true;
}

/* A request that must fail, and break the connection. */
void traffic_blunder(struct link *link)
{
	struct connection *now = &link->now;
	if (!may_post(now))
		return;
	SET(now->record->spoiled, true);
	if (now->theirs.room <= now->ours.largest && one_in(3)) {
		send_message(link, now->theirs.room + 1)->doomed = true;
		return;
	}
	struct request *request = add_request(now, one_in(2) ? WRITE : READ, 1 + any_size(now->ours.largest));
	request->doomed = true;
	DAT_RMR_TRIPLET remote = now->theirs.target;
	remote.segment_length = request->size;
	if (one_in(2))
		remote.rmr_context ^= 1U << dice(32);
	else
		remote.virtual_address += offset_of(now, SLOTS) - request->size + 1;
	post_rdma(link, request, remote);
}

void traffic_confirm(struct link *link)
{
	struct connection *now = &link->now;
	if (!may_post(now) || now->requests_done == now->requests_posted ||
	    !now->requests[(now->requests_posted - 1) % DEPTH].suppressed)
		return;
	struct request *request = add_request(now, WRITE, 0);
	request->suppressed = false;
	post_rdma(link, request, aim(now, 0, 0));
}

/* Receives */

bool traffic_receive(struct link *link)
{
	struct connection *now = &link->now;
	if (!now->record || link->shares_receives || now->receives_posted == now->receives_done + DEPTH)
		return false;
	uint64_t number = now->receives_posted++;
	DAT_LMR_TRIPLET local[SEGMENTS];
	uint8_t *bytes = bytes_of(now, RECEIVE_SLOTS + number % DEPTH) + number % (SLACK / 2);
	DAT_COUNT count = split(&now->memory, bytes, now->ours.room, local);
	tally(POSTS, 1);
	MUST(dat_ep_post_recv(link->ep, count, local,
	                      cookie_of(RECEIVE_COOKIE | label(now, now->near, number)), 0));
	return true;
}

static uint8_t *shared_receive_bytes(uint64_t index)
{
	return player.shared_memory.bytes + index * SHARED_RECEIVE_BYTES;
}

void post_shared_receives(uint32_t which)
{
	for (unsigned index = 0; index < SHARED_RECEIVES; index++) {
		if (!(which & 1U << index))
			continue;
		DAT_LMR_TRIPLET local[SEGMENTS];
		DAT_COUNT count = split(&player.shared_memory, shared_receive_bytes(index),
		                        SHARED_RECEIVE_BYTES, local);
		SET(player.shared_receive_posted[index], true);
		tally(POSTS, 1);
		MUST(dat_srq_post_recv(player.srq, count, local, cookie_of(RECEIVE_COOKIE | index)));
	}
}

/* Completions */

/* At both ends, which is where a transfer that is still reading them is likeliest to be. */
static void scribble(uint8_t *bytes, uint32_t size)
{
	uint32_t edge = MIN(size, 64U);
	fill(bytes, edge, 0);
	fill(bytes + size - edge, edge, 0);
}

void traffic_scribble(struct link *link)
{
	struct connection *now = &link->now;
	if (now->mapped)
		return; /* A peer that was stopped in the middle of a load finishes it. */
	for (uint64_t i = now->requests_done; i < now->requests_posted; i++) {
		const struct request *request = &now->requests[i % DEPTH];
		if (request->op == SEND || request->op == WRITE || request->op == WRITE_IMMEDIATE)
			scribble(request->bytes, request->size);
	}
	fill(bytes_of(now, CELL_SLOTS), offset_of(now, CELLS), 0);
}

/* A message whose send has succeeded must complete at the receiver. Whichever end is later sees if not. */
static void check_delivery(const struct end *sender, const struct end *receiver)
{
	if (GET(receiver->finished) && GET(sender->delivered) > GET(receiver->received))
		fail_test("%u sends have succeeded, but only %u were received", GET(sender->delivered),
		          GET(receiver->received));
}

static void request_succeeded(struct connection *now)
{
	const struct request *request = &now->requests[now->requests_done++ % DEPTH];
	if (request->doomed || now->request_failed)
		fail_test("a %s has succeeded that must fail", op_names[request->op]);
	if (request->op == READ)
		check_filled(request->bytes, request->size, request->expected);
	if (request->op >= FETCH_ADD)
		CHECK_EQ(load(request->bytes, 8), request->expected);
	if (request->op == SEND || request->op == WRITE_IMMEDIATE) {
		ADD(now->near->delivered, 1);
		check_delivery(now->near, now->far);
	}
	scribble(request->bytes, request->size);
	tally(BYTES, request->size);
}

static void pass_suppressed(struct connection *now, uint64_t end)
{
	while (now->requests_done < end) {
		if (!now->requests[now->requests_done % DEPTH].suppressed)
			fail_test("request %" PRIu64 " has had no completion", now->requests_done);
		request_succeeded(now);
	}
}

/* Only the first failure in a queue has a status of its own, and the connection's event comes before. */
static void check_failure(struct link *link, DAT_DTO_COMPLETION_STATUS status, bool *failed_before)
{
	const struct connection *now = &link->now;
	if (status != DAT_DTO_ERR_FLUSHED && (*failed_before || !GET(now->record->spoiled)))
		fail_test("status %u has no cause", status);
	*failed_before = true;
	take_events(link->worker, link->worker->connect_evd);
	link_note(link);
	CHECK(GET(now->near->ended));
}

static void on_request(struct link *link, uint64_t cookie, DAT_DTO_COMPLETION_STATUS status, uint32_t length)
{
	struct connection *now = &link->now;
	uint32_t number = (uint32_t)cookie;
	CHECK_EQ(cookie, label(now, now->near, number));
	CHECK(number >= now->requests_done && number < now->requests_posted);
	pass_suppressed(now, number);
	const struct request *request = &now->requests[number % DEPTH];
	if (status == DAT_DTO_SUCCESS) {
		CHECK(!request->suppressed);
		CHECK_EQ(length, request->size);
		request_succeeded(now);
		return;
	}
	check_failure(link, status, &now->request_failed);
	/* A graceful disconnect lets its own requests finish. */
	CHECK(GET(now->near->cut) || GET(now->record->spoiled) || is_over(player.life) ||
	      has_hung_up(now->far) || !GET(now->far->established));
	scribble(request->bytes, request->size);
	now->requests_done++;
}

static void check_message(struct link *link, const DAT_EVENT *event, const uint8_t *bytes)
{
	struct connection *now = &link->now;
	const DAT_DTO_COMPLETION_EVENT_DATA *data = &event->event_data.dto_completion_event_data;
	if (!GET(now->near->established))
		take_events(link->worker, link->worker->connect_evd);
	link_note(link);
	CHECK(GET(now->near->established) && !now->receive_failed);

	uint32_t number = GET(now->near->received);
	const struct message *message = &now->far->sent[number % MESSAGES_NOTED];
	CHECK_EQ(data->transfered_length, GET(message->size));
	CHECK_EQ(event->event_number != DAT_DTO_COMPLETION_EVENT, GET(message->immediate));
	if (GET(message->immediate)) {
		CHECK_EQ(extension_data(event).val.immed.data, number + 1);
		bytes = bytes_of(now, IMMEDIATE_SLOT);
	}
	check_filled(bytes, data->transfered_length, label(now, now->far, number));

	bool invalidated = data->operation == DAT_DTO_RECEIVE_WITH_INVALIDATE;
	CHECK_EQ(invalidated ? data->rmr_context : 0, GET(message->invalidates));
	if (invalidated)
		now->window = 0;
	if (GET(message->offers))
		now->far_window = (DAT_RMR_TRIPLET){
			.virtual_address = GET(message->zero_based) ? 0 : now->theirs.target.virtual_address,
			.rmr_context = GET(message->offers),
		};
	SET(now->near->received, number + 1);
}

static void on_receive(struct link *link, const DAT_EVENT *event)
{
	struct connection *now = &link->now;
	const DAT_DTO_COMPLETION_EVENT_DATA *data = &event->event_data.dto_completion_event_data;
	uint64_t cookie = data->user_cookie.as_64 & ~RECEIVE_COOKIE;
	const uint8_t *bytes;
	if (link->shares_receives) {
		CHECK(cookie < SHARED_RECEIVES && GET(player.shared_receive_posted[cookie]));
		SET(player.shared_receive_posted[cookie], false);
		link->worker->shared_receives_held |= 1U << cookie;
		bytes = shared_receive_bytes(cookie);
	} else {
		uint64_t number = now->receives_done++;
		CHECK(number < now->receives_posted);
		CHECK_EQ(cookie, label(now, now->near, number));
		bytes = bytes_of(now, RECEIVE_SLOTS + number % DEPTH) + number % (SLACK / 2);
	}
	if (data->status == DAT_DTO_SUCCESS)
		check_message(link, event, bytes);
	else
		check_failure(link, data->status, &now->receive_failed);
}

/* Its event names no endpoint. */
static void on_bind(struct worker *worker, const DAT_RMR_BIND_COMPLETION_EVENT_DATA *data)
{
	uint64_t cookie = data->user_cookie.as_64;
	for (struct link *link = worker->links; link < worker->links + LINKS; link++) {
		if (link->now.record && label(&link->now, link->now.near, (uint32_t)cookie) == cookie) {
			link_note(link);
			CHECK(link->now.requests[cookie % DEPTH].binds);
			on_request(link, cookie, data->status, 0);
			return;
		}
	}
	fail_test("a bind has completed after its connection");
}

void on_completion(struct worker *worker, const DAT_EVENT *event)
{
	const DAT_DTO_COMPLETION_EVENT_DATA *data = &event->event_data.dto_completion_event_data;
	if (event->event_number == DAT_RMR_BIND_COMPLETION_EVENT) {
		on_bind(worker, &event->event_data.rmr_completion_event_data);
		return;
	}
	bool receive = data->user_cookie.as_64 & RECEIVE_COOKIE;
	CHECK_EQ(event->evd_handle, receive ? worker->recv_evd : worker->request_evd);
	struct link *link = link_of(worker, data->ep_handle);
	if (receive)
		on_receive(link, event);
	else
		on_request(link, data->user_cookie.as_64, data->status, data->transfered_length);
}

/* After the last event. Freeing an endpoint drops what it has queued. */
void traffic_conclude(struct link *link)
{
	struct connection *now = &link->now;
	if (GET(now->near->ended)) {
		pass_suppressed(now, now->requests_posted);
		CHECK_EQ(now->receives_done, now->receives_posted);
	}
	SET(now->near->finished, true);
	check_delivery(now->far, now->near);
}
