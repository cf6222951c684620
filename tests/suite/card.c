/* What programs expect because a card gives it: progress without calls, the tail last, and one order. */
#include "harness/suite.h"
#include "harness/window.h"

/* Where a step says that it has finished, without a call. */
#define DONE_FLAG (MEMORY_SIZE - 8)

static STEP(posts_one_receive)
{
	post_recv(self, 0, argument, 1);
}

static STEP(holds_pattern)
{
	check_filled(self->memory.bytes, argument, argument);
}

static STEP(finds_its_receive_complete)
{
	CHECK_EQ(drain(self->recv_evd), 1);
}

TEST(target_is_served_while_it_blocks_elsewhere)
{
	struct side side;
	struct peer peer;
	peer_connect(&side, &peer);
	for (size_t i = 0; i < SIZE_COUNT; i++) {
		size_t size = sizes[i];
		note("%zu bytes", size);
		peer_do(&peer, posts_one_receive, size);
		for (enum op op = SEND; op <= WRITE; op++) {
			fill(side.memory.bytes, size, op == WRITE ? size : 0);
			post(&side, &peer.side, op, 0, size, 1, 0);
			expect_done(&side, 1, size);
		}
		fill(side.memory.bytes, size, 0);
		post(&side, &peer.side, READ, 0, size, 1, 0);
		expect_done(&side, 1, size);
		check_filled(side.memory.bytes, size, size);
		peer_do(&peer, holds_pattern, size);
		peer_do(&peer, finds_its_receive_complete, 0);
	}
	peer_close(&side, &peer);
}

enum { BACKLOG = 200 };

/* Far more than any ring holds. The last write carries the flag. */
static STEP(posts_a_backlog)
{
	fill(self->memory.bytes, argument, argument);
	store(self->memory.bytes + DONE_FLAG, 8, argument);
	for (unsigned i = 0; i < (argument < MIB ? BACKLOG : 4); i++)
		post(self, other, WRITE, 0, argument, i, DAT_COMPLETION_SUPPRESS_FLAG);
	post(self, other, WRITE, DONE_FLAG, 8, BACKLOG, 0);
}

static STEP(finds_the_backlog_done)
{
	expect_done(self, BACKLOG, 8);
}

TEST(requests_go_out_with_no_call_on_either_side)
{
	struct side side;
	struct peer peer;
	peer_connect(&side, &peer);
	for (size_t i = 0; i < SIZE_COUNT; i++) {
		note("%zu bytes", sizes[i]);
		expect_empty(side.recv_evd); /* This thread has just been doing the library's work. */
		peer_do(&peer, posts_a_backlog, sizes[i]);
		SPIN_UNTIL(load(side.memory.bytes + DONE_FLAG, 8) == sizes[i]);
		check_filled(side.memory.bytes, sizes[i], sizes[i]);
		peer_do(&peer, finds_the_backlog_done, 0);
	}
	peer_close(&side, &peer);
}

TEST(read_arrives_with_no_call_on_either_side)
{
	struct side a, b;
	pair_connect(&a, &b);
	for (size_t i = 0; i < SIZE_COUNT; i++) {
		size_t body = sizes[i] - 1;
		fill(b.memory.bytes, body, i);
		store(b.memory.bytes + body, 1, 1);
		store(a.memory.bytes + body, 1, 0);
		post(&a, &b, READ, 0, sizes[i], i, 0);
		SPIN_UNTIL(load(a.memory.bytes + body, 1));
		check_filled(a.memory.bytes, body, i);
		expect_done(&a, i, sizes[i]);
	}
	pair_close(&a, &b);
}

TEST(connection_is_made_and_ended_while_the_peer_blocks_elsewhere)
{
	struct side side;
	struct peer peer;
	side_open(&side, false);
	peer_start(&peer, &side);
	start_listening(&side);
	peer_do(&peer, connects, 0);
	accept_next(&side);
	expect_established(&side);
	post(&side, &peer.side, READ, 0, 8, 1, 0);
	expect_done(&side, 1, 8);
	CHECK_OK(dat_ep_disconnect(side.ep, DAT_CLOSE_GRACEFUL_FLAG));
	expect_disconnected(&side);
	peer_do(&peer, sees_event, DAT_CONNECTION_EVENT_ESTABLISHED);
	peer_do(&peer, sees_event, DAT_CONNECTION_EVENT_DISCONNECTED);
	peer_close(&side, &peer);
}

/*
 * Ping-pong on a flag at the end of each message, as MPI libraries do it. Outgoing messages end at OUTBOX and
 * incoming ones at INBOX, less a few bytes when the flag is a byte. Both sides derive each round's shape.
 */
#define INBOX (2 * MIB)
#define OUTBOX (4 * MIB)

struct shape {
	size_t body, width, slack;
	uint64_t flag;
};

static struct shape shape_of(uint64_t round)
{
	uint64_t hash = (round + options.seed) * 0x9e3779b97f4a7c15 >> 16;
	size_t width = (size_t[]){1, 4, 8}[round % 3];
	size_t largest = round % 100 == 99 ? 2 * MIB - 16 : (size_t)16 << hash % 15;
	return (struct shape){
		.body = (hash >> 8) % largest,
		.width = width,
		.slack = (hash >> 40) % 8 / width * width,
		.flag = (1 + round % 255) * 0x0101010101010101 >> (64 - 8 * width),
	};
}

static void expect_message(const struct side *side, enum op op, uint64_t round)
{
	if (op == SEND) {
		struct shape shape = shape_of(round);
		size_t size = shape.body + shape.width;
		post_recv(side, INBOX - shape.slack - size, size, round);
	}
}

static void send_message(const struct side *self, const struct side *other, enum op op, uint64_t round)
{
	struct shape shape = shape_of(round);
	size_t size = shape.body + shape.width, back = shape.slack + size;
	fill(self->memory.bytes + OUTBOX - back, shape.body, round);
	store(self->memory.bytes + OUTBOX - back + shape.body, shape.width, shape.flag);
	DAT_LMR_TRIPLET local = local_span(&self->memory, OUTBOX - back, size);
	CHECK_OK(try_post(self, op, 1, &local, remote_span(&other->memory, INBOX - back, size), round,
	                  round % 16 ? DAT_COMPLETION_SUPPRESS_FLAG : 0));
}

static void watch_for_message(const struct side *self, enum op op, uint64_t round)
{
	struct shape shape = shape_of(round);
	note("round %" PRIu64 ": %zu bytes and a flag of %zu", round, shape.body, shape.width);
	uint8_t *flag = self->memory.bytes + INBOX - shape.slack - shape.width;
	if (round % 5 == 0) /* Takes the work from the library's thread, and then abandons it. */
		drain(self->request_evd);
	uint64_t seen;
	SPIN_UNTIL((seen = load(flag, shape.width)));
	store(flag, shape.width, 0);
	CHECK_EQ(seen, shape.flag);
	check_filled(flag - shape.body, shape.body, round);
	if (op == SEND && traits.software) {
		DAT_EVENT event;
		CHECK_OK(dat_evd_dequeue(self->recv_evd, &event));
	} else if (op == SEND) {
		next_completion(self->recv_evd);
	}
	CHECK_EQ(load(flag, shape.width), 0); /* The tail was stored once. */
	store(self->memory.bytes + INBOX - 16, 8, 0);
	store(self->memory.bytes + INBOX - 8, 8, 0);
}

static STEP(gets_ready)
{
	expect_message(self, (enum op)argument, 0);
}

static STEP(plays)
{
	enum op op = (enum op)argument;
	const uint64_t count = rounds(6000);
	for (uint64_t round = 0; round < count; round++) {
		if (!self->second)
			send_message(self, other, op, round);
		watch_for_message(self, op, round);
		if (round + 1 < count)
			expect_message(self, op, round + 1);
		if (self->second)
			send_message(self, other, op, round);
	}
	post(self, other, READ, 0, 0, count, 0);
	while (next_completion(self->request_evd).user_cookie.as_64 != count)
		;
}

static void play(enum op op)
{
	REQUIRE(traits.software, "emulated devices tear the last word");
	struct side side;
	struct peer peer;
	peer_connect(&side, &peer);
	gets_ready(&side, &peer.side, op);
	peer_do(&peer, gets_ready, op);
	peer_begin(&peer, plays, op);
	plays(&side, &peer.side, op);
	peer_await(&peer);
	peer_close(&side, &peer);
}

TEST(tail_of_a_write_lands_last_once_and_whole)
{
	play(WRITE);
}

TEST(tail_of_a_send_lands_last_and_its_completion_is_ready)
{
	play(SEND);
}

enum manner { POLLS, SLEEPS, COMPUTES, MANNERS };

/* In each round three writes of different sizes go to one place, and a send follows them. */
static size_t size_of_write(uint64_t round, unsigned which)
{
	const size_t choices[] = {8, 1, 500, 3 * KIB, 40 * KIB, 100 * KIB, MIB};
	for (; which; which--)
		round /= COUNT_OF(choices);
	return choices[round % COUNT_OF(choices)];
}

static STEP(checks_the_order)
{
	uint8_t *flag = self->memory.bytes + DONE_FLAG;
	for (uint64_t round = 0; round < rounds(343); round++) {
		store(flag, 8, 0);
		post_recv(self, DONE_FLAG, 8, round);
		post_send(self, 0, 0, round);
		expect_done(self, round, 0);
		if (argument == POLLS)
			SPIN_UNTIL(drain(self->recv_evd));
		else if (argument == SLEEPS)
			expect_received(self, round, 8);
		else
			SPIN_UNTIL(load(flag, 8));

		/* Each write shows only where no later one covers it. */
		size_t covered = 0;
		for (unsigned which = 3; which--;) {
			note("manner %" PRIu64 ", round %" PRIu64 ", write %u", argument, round, which);
			size_t size = size_of_write(round, which);
			fill(self->memory.bytes + MIB, size, 3 * round + which);
			if (size > covered) {
				check_same(self->memory.bytes + covered, self->memory.bytes + MIB + covered,
				           size - covered);
				covered = size;
			}
		}
		if (argument == COMPUTES)
			expect_received(self, round, 8);
	}
}

TEST(writes_and_sends_keep_one_order_whatever_their_sizes)
{
	configure("DAPPLE_SPIN_US", 0);
	struct side side;
	struct peer peer;
	peer_connect(&side, &peer);
	store(side.memory.bytes + DONE_FLAG, 8, 1);
	for (enum manner manner = 0; manner < MANNERS; manner++) {
		post_recv(&side, 0, 0, 0);
		peer_begin(&peer, checks_the_order, manner);
		for (uint64_t round = 0; round < rounds(343); round++) {
			for (unsigned which = 0; which < 3; which++)
				fill(side.memory.bytes + which * MIB, size_of_write(round, which),
				     3 * round + which);
			expect_received(&side, round, 0);
			if (round + 1 < rounds(343))
				post_recv(&side, 0, 0, round + 1);
			for (unsigned which = 0; which < 3; which++) {
				DAT_LMR_TRIPLET local =
					local_span(&side.memory, which * MIB, size_of_write(round, which));
				CHECK_OK(try_post(&side, WRITE, 1, &local,
				                  remote_span(&peer.side.memory, 0, 0), 0,
				                  DAT_COMPLETION_SUPPRESS_FLAG));
			}
			post_send(&side, DONE_FLAG, 8, round);
			expect_done(&side, round, 8);
		}
		peer_await(&peer);
	}
	peer_close(&side, &peer);
}

/* Polling takes the work from the service thread, so what comes next lies waiting. */
static void poll_a_while(const struct side *a, const struct side *b)
{
	for (uint64_t cookie = 0; cookie < 64; cookie++) {
		post_recv(b, 0, 8, cookie);
		post_send(a, 0, 8, cookie);
		SPIN_UNTIL(drain(b->recv_evd));
		expect_done(a, cookie, 8);
	}
}

/* MPI libraries end so: the last credits are sent unawaited, and all free their buffers after a barrier. */
TEST(what_has_arrived_is_placed_before_its_key_is_freed)
{
	enum { MESSAGES = 100, SIZE = 8 };
	REQUIRE(traits.shared_memory, "a posted message need not have arrived");
	struct side a, b;
	pair_connect(&a, &b);
	for (unsigned round = 0; round < 3 * rounds(20); round++) {
		enum op op = round % 3 ? WRITE : SEND;
		DAT_RMR_HANDLE rmr = round % 3 == 2 ? new_rmr(&b) : NULL;
		note("round %u: %s%s", round, op_names[op], rmr ? " to a window" : "");
		DAT_RMR_TRIPLET all = rmr ? open_window(&b, rmr, 0, MESSAGES * SIZE, REMOTE_RIGHTS)
		                          : remote_span(&b.memory, 0, MESSAGES * SIZE);
		poll_a_while(&a, &b);
		fill(a.memory.bytes, MESSAGES * SIZE, round);
		for (size_t i = 0; i < MESSAGES && op == SEND; i++)
			post_recv(&b, i * SIZE, SIZE, i);
		for (size_t i = 0; i < MESSAGES; i++) {
			DAT_LMR_TRIPLET local = local_span(&a.memory, i * SIZE, SIZE);
			DAT_RMR_TRIPLET remote = {all.virtual_address + i * SIZE, SIZE, all.rmr_context};
			CHECK_OK(try_post(&a, op, 1, &local, remote, i, 0));
		}
		CHECK_OK(rmr ? dat_rmr_free(rmr) : dat_lmr_free(b.memory.lmr));
		check_filled(b.memory.bytes, MESSAGES * SIZE, round);
		for (size_t i = 0; i < MESSAGES; i++) {
			expect_done(&a, i, SIZE);
			if (op == SEND)
				expect_received(&b, i, SIZE);
		}
		if (!rmr)
			b.memory = new_region(&b, b.memory.bytes, MEMORY_SIZE, ALL_RIGHTS);
	}
	pair_close(&a, &b);
}
