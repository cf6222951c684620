/* Streams in a seeded simulation: bytes in pieces of any size, receives at any time, and damaged input. */
#include "end.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>
#include <stdlib.h>

/* An end's memory: a source that never changes, a counter, and a place for each kind of arrival. */
enum { MOST = 70000, COUNTER = MOST, WRITTEN = COUNTER + 8, LOCAL = WRITTEN + MOST };
enum {
	READ_SINK = LOCAL,
	RESULTS = END_MEMORY - 8 * END_WORKS,
	MOST_READ = 20000,
	RECEIVED = READ_SINK + MOST_READ
};

static unsigned seed;

static uint32_t below(uint32_t bound)
{
	return (uint32_t)rand_r(&seed) % bound;
}

static uint32_t any_length(uint32_t most)
{
	return below(1 + (most >> below(16)));
}

static struct end *new_end(bool initiator, enum rtr rtr, bool crc)
{
	struct end *end = end_new(initiator, rtr, crc);
	for (uint32_t i = 0; i < MOST; i++)
		end->memory[i] = (uint8_t)(i * 2654435761U >> 24 ^ initiator);
	return end;
}

static void post_any(struct end *end, enum op last_op, uint32_t most)
{
	enum op op = below(last_op + 1);
	if (last_op == OP_READ && op == OP_WRITE_IMMEDIATE)
		op = OP_SEND;
	uint32_t length = any_length(op == OP_READ && most > MOST_READ ? MOST_READ : most),
		 source = below(MOST - length + 1);
	if (op == OP_READ)
		end_post(end, op, READ_SINK, source, length);
	else if (op == OP_FETCH_ADD)
		end_post(end, op, RESULTS + 8 * end->posted, COUNTER, 8)->atomic.operand = 1;
	else
		end_post(end, op, source, WRITTEN, length)->immediate = end->posted;
}

static void carry(struct end *from, struct end *to, size_t most)
{
	static uint8_t bytes[BUFFER_BYTES];
	end_feed(to, bytes, end_drain(from, bytes, most));
}

/* Each request must have had its effect exactly once, and in order. */
static void check_outcome(const struct end *from, const struct end *to)
{
	static uint8_t written[MOST], received[MOST], read[MOST_READ];
	memset(written, 0, sizeof written);
	memset(received, 0, sizeof received);
	memset(read, 0, sizeof read);
	uint64_t adds = 0;
	const struct arrival *arrival = to->arrivals;
	for (const struct work *work = from->requests; work < from->requests + from->posted; work++) {
		const uint8_t *local = from->memory + work->segments[0].virtual_address;
		if (work->op == OP_READ) {
			memcpy(read, to->memory + work->remote_address, work->length);
		} else if (work->op == OP_FETCH_ADD) {
			assert_memory_equal(local, &adds, 8);
			adds++;
		} else {
			memcpy(work->op == OP_SEND ? received : written, local, work->length);
		}
		if (work->op == OP_SEND || work->op == OP_WRITE_IMMEDIATE) {
			assert_int_equal(arrival->length, work->length);
			assert_int_equal(arrival->has_immediate, work->op != OP_SEND);
			assert_int_equal(arrival++->immediate, work->op == OP_SEND ? 0 : work->immediate);
		}
	}
	assert_int_equal(to->received, arrival - to->arrivals);
	assert_memory_equal(to->memory + COUNTER, &adds, 8);
	assert_memory_equal(to->memory + WRITTEN, written, sizeof written);
	assert_memory_equal(to->memory + RECEIVED, received, sizeof received);
	assert_memory_equal(from->memory + READ_SINK, read, sizeof read);
}

static bool is_done(struct end *end, uint32_t requests)
{
	return end->completed == requests && !end->unused && !outbox_size(&end->stream.outbox);
}

/* Returns the number of refusals. */
static unsigned simulate(bool extended, bool crc)
{
	enum { REQUESTS = 150 };
	enum rtr rtr = extended ? RTR_READ : RTR_WRITE;
	struct end *ends[2] = {new_end(true, rtr, crc), new_end(false, rtr, crc)};
	unsigned refusals = 0;
	for (unsigned steps = 0; !is_done(ends[0], REQUESTS) || !is_done(ends[1], REQUESTS); steps++) {
		uint32_t side = below(2), action = below(16);
		struct end *end = ends[side];
		assert_true(steps < 1000000 && end->stream.state != STREAM_ENDED);
		if (action < 4 && end->posted < REQUESTS) {
			post_any(end, extended ? OP_FETCH_ADD : OP_READ, MOST);
		} else if (action == 4 && end->receives_posted < end->received + 3) {
			end_post_receive(end, RECEIVED, MOST);
		} else if (action < 8 && extended && end->stream.in.starved) {
			stream_refuse(&end->stream, end->inbox);
			refusals++;
		} else {
			carry(end, ends[!side], any_length(COPY_BYTES));
		}
	}
	assert_true(ends[0]->stream.extended == extended && ends[1]->stream.extended == extended);
	check_outcome(ends[0], ends[1]);
	check_outcome(ends[1], ends[0]);
	end_free(ends[0]);
	end_free(ends[1]);
	return refusals;
}

static void any_schedule_gives_the_same_result(void **state)
{
	(void)state;
	unsigned refusals = 0;
	for (unsigned round = 0; round < 80; round++) {
		seed = round;
		refusals += simulate(round % 4, round / 4 % 2);
	}
	assert_true(refusals > 500);
}

static void failure_is_blamed_on_its_own_request(void **state)
{
	(void)state;
	struct end *a = new_end(true, RTR_READ, false), *b = new_end(false, RTR_READ, false);
	end_post(a, OP_WRITE, 0, WRITTEN, 8);
	end_post(a, OP_READ, READ_SINK, 0, MOST_READ);
	end_post(a, OP_WRITE, 0, WRITTEN, 8);
	end_post(a, OP_WRITE, 0, END_MEMORY - MOST + 1, MOST); /* Only its second segment is out of range. */
	end_post(a, OP_WRITE, 8, WRITTEN, 8);
	for (int round = 0; round < 4; round++) {
		carry(a, b, BUFFER_BYTES);
		carry(b, a, BUFFER_BYTES);
	}
	assert_int_equal(b->stream.state, STREAM_ENDED);
	stream_close(&b->stream, b->stream.ending.cause);
	carry(b, a, BUFFER_BYTES);
	assert_int_equal(a->completed, 3);
	assert_int_equal(a->stream.ending.request_status, DAT_DTO_ERR_REMOTE_ACCESS);
	assert_memory_equal(b->memory + WRITTEN, a->memory, 8);
	assert_memory_equal(b->memory + END_MEMORY - MOST, (uint8_t[64]){0}, 64);
	end_free(a);
	end_free(b);
}

static void open_pair(struct end **a, struct end **b)
{
	*a = new_end(true, RTR_READ, false);
	*b = new_end(false, RTR_READ, false);
	for (int round = 0; round < 2; round++) {
		carry(*a, *b, BUFFER_BYTES);
		carry(*b, *a, BUFFER_BYTES);
	}
}

static void no_acknowledgement_is_left_behind_a_full_outbox(void **state)
{
	(void)state;
	struct end *a, *b;
	open_pair(&a, &b);
	for (size_t size = 0; size + MAX_PAYLOAD < BUFFER_BYTES; size += MAX_PAYLOAD)
		end_post(a, OP_READ, LOCAL, 0, MAX_PAYLOAD);
	end_post(a, OP_WRITE, 0, WRITTEN, 8);
	carry(a, b, BUFFER_BYTES);
	stream_fill(&b->stream);
	assert_false(outbox_has_room(&b->stream.outbox) || stream_has_output(&b->stream));
	carry(b, a, BUFFER_BYTES);
	assert_int_equal(a->completed, a->posted);
	end_free(a);
	end_free(b);
}

/* The core does that when a UD endpoint is freed. */
static void receive_may_shrink_within_a_segment(void **state)
{
	(void)state;
	struct end *a, *b;
	open_pair(&a, &b);
	end_post_receive(b, RECEIVED, 10000);
	end_post(a, OP_SEND, 0, 0, 10000);
	carry(a, b, 1000);
	b->receives[0].length = 2000;
	carry(a, b, BUFFER_BYTES);
	assert_int_equal(b->stream.ending.fault, FAULT_TOO_LONG);
	end_free(a);
	end_free(b);
}

/* A responder with requests of its own under way, so that responses and acknowledgements are in place. */
static struct end *new_listener(bool crc)
{
	struct end *end = new_end(false, RTR_READ, crc);
	seed = 1;
	for (int i = 0; i < 12; i++)
		post_any(end, OP_FETCH_ADD, 400);
	for (int i = 0; i < 30; i++)
		end_post_receive(end, RECEIVED, 400);
	return end;
}

struct session {
	uint8_t bytes[16384];
	size_t opening, size;
};

/* Everything that an initiator says to such a responder. */
static void record(struct session *session, bool crc)
{
	struct end *listener = new_listener(crc), *caller = new_end(true, RTR_READ, crc);
	for (int i = 0; i < 24; i++) {
		post_any(caller, OP_FETCH_ADD, 400);
		end_post_receive(caller, RECEIVED, 400);
	}
	session->size = 0;
	for (int round = 0; round < 2; round++) {
		uint8_t *next = session->bytes + session->size;
		size_t length = end_drain(caller, next, sizeof session->bytes - session->size);
		end_feed(listener, next, length);
		carry(listener, caller, BUFFER_BYTES); /* Its hello goes alone. */
		carry(listener, caller, BUFFER_BYTES);
		session->opening = session->size;
		session->size += length;
	}
	assert_true(listener->completed > 4 && listener->received > 4 &&
	            session->size < sizeof session->bytes);
	end_free(caller);
	end_free(listener);
}

static struct end *replay(const struct session *session, bool crc, size_t cut)
{
	static uint8_t ignored[BUFFER_BYTES];
	struct end *end = new_listener(crc);
	size_t cuts[] = {0, cut < session->opening ? cut : 0, session->opening,
	                 cut < session->opening ? session->opening : cut, session->size};
	for (size_t i = 0; i < 4; i++) {
		end_feed(end, session->bytes + cuts[i], cuts[i + 1] - cuts[i]);
		while (i % 2 && end_drain(end, ignored, sizeof ignored))
			;
	}
	return end;
}

static void split_at_any_byte_gives_the_same_result(void **state)
{
	(void)state;
	static struct session session;
	for (int crc = 0; crc < 2; crc++) {
		record(&session, crc);
		struct end *whole = replay(&session, crc, 0);
		assert_true(whole->stream.state == STREAM_OPEN && whole->received > 4);
		for (size_t cut = 1; cut < session.size; cut++) {
			struct end *split = replay(&session, crc, cut);
			assert_true(split->stream.state == STREAM_OPEN && !split->unused);
			assert_int_equal(split->completed, whole->completed);
			assert_int_equal(split->received, whole->received);
			assert_int_equal(split->stream.outbox.position, whole->stream.outbox.position);
			assert_int_equal(memcmp(split->memory, whole->memory, END_MEMORY), 0);
			end_free(split);
		}
		end_free(whole);
	}
}

/* The stand-in for the core aborts on any breach of its contract. */
static void damaged_input_is_survived(void **state)
{
	(void)state;
	static struct session good, damaged;
	record(&good, false);
	unsigned ended = 0;
	for (unsigned round = 0; round < 1500; round++) {
		damaged = good;
		seed = round;
		for (uint32_t i = below(4); i < 4; i++) {
			size_t at = 0; /* Of some frame, as headers are what matters. */
			for (size_t limit = below((uint32_t)good.size);
			     at + fpdu_size(good.bytes + at) <= limit;)
				at += fpdu_size(good.bytes + at);
			damaged.bytes[at + below(20)] ^= (uint8_t)(1 << below(8));
		}
		struct end *end = replay(&damaged, false, below((uint32_t)good.size));
		ended += end->stream.state == STREAM_ENDED;
		stream_close(&end->stream, CAUSE_BROKEN);
		end_free(end);
	}
	assert_in_range(ended, 750, 1499);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_schedule_gives_the_same_result),
		cmocka_unit_test(failure_is_blamed_on_its_own_request),
		cmocka_unit_test(no_acknowledgement_is_left_behind_a_full_outbox),
		cmocka_unit_test(receive_may_shrink_within_a_segment),
		cmocka_unit_test(split_at_any_byte_gives_the_same_result),
		cmocka_unit_test(damaged_input_is_survived),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
