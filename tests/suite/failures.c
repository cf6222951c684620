/* Peers that are killed or stopped. */
#include "harness/suite.h"

#include <signal.h>

static void expect_death(const struct side *side)
{
	if (traits.death_is_broken)
		expect_broken(side);
	else
		expect_end(side);
}

static void start_over(struct side *side, struct peer *peer)
{
	CHECK_OK(dat_ep_reset(side->ep));
	peer_start(peer, side);
}

static int compare_times(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
	return (a > b) - (a < b);
}

/* A busy machine delays some rounds, so the promise is held against the median. */
TEST(killed_peer_breaks_and_flushes_promptly)
{
	enum { KILLS = 9, PENDING = 8 };
	uint64_t times[KILLS];
	struct side side;
	struct peer peer;
	side_open(&side, false);
	for (int round = 0; round < KILLS; round++) {
		start_over(&side, &peer);
		peer_join(&side, &peer);
		post_receives(&side, PENDING);
		unsigned sends = round % 2 && traits.sends_wait ? PENDING : 0;
		for (unsigned i = 0; i < sends; i++)
			post_send(&side, 0, sizes[i % SIZE_COUNT], i);

		uint64_t start = now_us();
		CHECK(kill(peer.pid, SIGKILL) == 0);
		expect_death(&side);
		expect_flushed(&side, side.recv_evd, 0, PENDING);
		/* A device may be the first to notice, by the send that it cannot deliver. */
		unsigned first = sends && !traits.software;
		CHECK(!first || next_completion(side.request_evd).status != DAT_DTO_SUCCESS);
		expect_flushed(&side, side.request_evd, first, sends);
		times[round] = now_us() - start;
		peer_kill(&peer);
	}
	qsort(times, KILLS, sizeof(*times), compare_times);
	uint64_t median = times[KILLS / 2];
	report("from kill to the last flush: median %.1f ms, longest %.1f ms", (double)median / 1e3,
	       (double)times[KILLS - 1] / 1e3);
	CHECK(!traits.death_ms || median <= traits.death_ms * UINT64_C(1000));
	side_close(&side);
}

TEST(death_is_noticed_by_a_program_that_only_polls)
{
	struct side side;
	struct peer peer;
	peer_connect(&side, &peer);
	post_receives(&side, 1);
	CHECK(kill(peer.pid, SIGKILL) == 0);
	SPIN_UNTIL(drain(side.recv_evd));
	expect_death(&side);
	peer_kill(&peer);
	side_close(&side);
}

TEST(death_spares_connections_to_others)
{
	struct side side;
	struct peer victim, survivor;
	peer_connect(&side, &survivor);
	struct side doomed = sibling_of(&side);
	peer_start(&victim, &doomed);
	peer_join(&doomed, &victim);
	peer_kill(&victim);
	expect_death(&doomed);
	if (doomed.psp != side.psp)
		stop_listening(&doomed);
	free_ep(&doomed);
	for (size_t i = 0; i < SIZE_COUNT; i++)
		peer_echo(&side, &survivor, sizes[i]);
	peer_close(&side, &survivor);
}

static STEP(takes_the_request)
{
	expect_connection_request(self);
}

TEST(listener_killed_at_each_step_ends_the_attempt)
{
	enum { BEFORE_THE_REQUEST, HOLDING_THE_REQUEST, AFTER_ACCEPTING, STEPS };
	configure("DAPL_UCM_RETRY", 3); /* Datagrams cannot tell a dead listener from a slow one. */
	struct side side;
	struct peer peer;
	side_open(&side, false);
	for (int step = 0; step < STEPS; step++) {
		note("step %d", step);
		start_over(&side, &peer);
		peer_do(&peer, listens, 0);
		if (step == BEFORE_THE_REQUEST)
			peer_stop(&peer);
		post_receives(&side, 2);
		start_connecting(&side, &peer.side);
		if (step != BEFORE_THE_REQUEST)
			peer_do(&peer, step == AFTER_ACCEPTING ? accepts : takes_the_request, 0);
		peer_kill(&peer);
		CHECK(expect_attempt_to_end(&side) != DAT_CONNECTION_EVENT_PEER_REJECTED);
		expect_flushed(&side, side.recv_evd, 0, 2);
	}
	side_close(&side);
}

TEST(caller_killed_at_each_step_ends_the_attempt)
{
	enum { BEFORE_THE_ACCEPT, BEFORE_CONFIRMING, WHILE_CONFIRMING, STEPS };
	struct side side;
	struct peer peer;
	side_open(&side, false);
	start_listening(&side);
	for (int step = 0; step < STEPS; step++) {
		note("step %d", step);
		start_over(&side, &peer);
		peer_do(&peer, connects, 0);
		DAT_CR_HANDLE request = expect_connection_request(&side);
		if (step == BEFORE_THE_ACCEPT)
			peer_kill(&peer);
		if (step == BEFORE_CONFIRMING)
			peer_stop(&peer);
		post_receives(&side, 2);
		CHECK_OK(dat_cr_accept(request, side.ep, 0, NULL));
		if (step != BEFORE_THE_ACCEPT)
			peer_kill(&peer);
		expect_attempt_to_end(&side);
		expect_flushed(&side, side.recv_evd, 0, 2);
	}
	side_close(&side);
}

/* Alternates two patterns, so that a message that arrived in part differs from a whole one. */
static STEP(sends_for_ever)
{
	fill(self->memory.bytes, argument, 0);
	fill(self->memory.bytes + 2 * MIB, argument, 1);
	post_send(self, 0, argument, 0);
	for (uint64_t i = 1;; i++) {
		post_send(self, i % 2 * 2 * MIB, argument, i);
		expect_done(self, i - 1, argument);
	}
}

TEST(message_cut_by_death_never_succeeds)
{
	REQUIRE(traits.sends_wait, "the sender runs ahead of the receives");
	struct side side;
	struct peer peer;
	side_open(&side, false);
	for (unsigned round = 0; round < 4 * rounds(10); round++) {
		size_t size = round % 4 ? 2 * MIB >> 3 * (round % 4 - 1) : 700;
		note("round %u: %zu bytes", round, size);
		start_over(&side, &peer);
		peer_join(&side, &peer);
		peer_begin(&peer, sends_for_ever, size);
		uint64_t fatal = 1 + random_below(4);
		for (uint64_t i = 0;; i++) {
			post_recv(&side, 0, size, i);
			if (i == fatal) {
				jitter();
				CHECK(kill(peer.pid, SIGKILL) == 0);
			}
			DAT_DTO_COMPLETION_EVENT_DATA message = next_completion(side.recv_evd);
			if (message.status != DAT_DTO_SUCCESS)
				break;
			CHECK_EQ(message.transfered_length, size);
			check_filled(side.memory.bytes, size, i % 2);
		}
		expect_death(&side);
		peer_kill(&peer);
	}
	side_close(&side);
}

static STEP(fills_memory)
{
	fill(self->memory.bytes, argument, 1);
}

TEST(requests_to_a_dying_target_each_complete_once)
{
	struct side side;
	struct peer peer;
	side_open(&side, false);
	for (unsigned round = 0; round < 2 * SIZE_COUNT * rounds(3); round++) {
		enum op op = round % 2 ? READ : WRITE;
		size_t size = sizes[round / 2 % SIZE_COUNT];
		note("round %u: %s of %zu bytes", round, op_names[op], size);
		start_over(&side, &peer);
		peer_join(&side, &peer);
		peer_do(&peer, fills_memory, size);
		for (uint64_t i = 0;; i++) {
			fill(side.memory.bytes, size, op == WRITE);
			post(&side, &peer.side, op, 0, size, i, 0);
			if (i == 2) {
				jitter();
				CHECK(kill(peer.pid, SIGKILL) == 0);
			}
			DAT_DTO_COMPLETION_EVENT_DATA completion = next_completion(side.request_evd);
			CHECK_EQ(completion.user_cookie.as_64, i);
			if (completion.status != DAT_DTO_SUCCESS)
				break;
			check_filled(side.memory.bytes, size, 1);
		}
		expect_death(&side);
		peer_kill(&peer);
	}
	side_close(&side);
}

TEST(teardown_does_not_wait_for_a_stopped_peer)
{
	struct side side;
	struct peer peer;
	peer_connect(&side, &peer);
	peer_stop(&peer);
	for (unsigned i = 0; i < 2 * SIZE_COUNT; i++)
		post(&side, &peer.side, i % 2 ? READ : WRITE, 0, sizes[i / 2], i, 0);
	uint64_t start = now_us();
	CHECK_OK(dat_ep_disconnect(side.ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_disconnected(&side);
	CHECK_EQ(drain(side.request_evd), 2 * SIZE_COUNT);
	side_close(&side);
	CHECK(now_us() - start < options.patience_us / 10);
	peer_resume(&peer);
	peer_do(&peer, sees_end, 0);
	peer_finish(&peer);
}

static void disconnect_behind_a_stopped_peer(uint64_t deadline_us, bool then_abruptly)
{
	REQUIRE(traits.sends_wait, "no request can be kept pending");
	configure("DAPPLE_DISCONNECT_TIMEOUT_MS", deadline_us / 1000);
	struct side side;
	struct peer peer;
	peer_connect(&side, &peer);
	peer_stop(&peer);
	for (unsigned i = 0; i < SIZE_COUNT; i++)
		post_send(&side, 0, sizes[i], i);
	uint64_t start = now_us();
	CHECK_OK(dat_ep_disconnect(side.ep, DAT_CLOSE_GRACEFUL_FLAG));
	if (then_abruptly) {
		expect_quiet(side.connect_evd);
		CHECK_OK(dat_ep_disconnect(side.ep, DAT_CLOSE_ABRUPT_FLAG));
	}
	expect_disconnected(&side);
	CHECK_EQ(now_us() - start < deadline_us, then_abruptly);
	expect_flushed(&side, side.request_evd, 0, SIZE_COUNT);
	peer_resume(&peer);
	peer_do(&peer, sees_end, 0);
	peer_close(&side, &peer);
}

TEST(graceful_disconnect_gives_up_on_a_stopped_peer)
{
	disconnect_behind_a_stopped_peer(2 * options.moment_us, false);
}

TEST(abrupt_disconnect_cuts_a_graceful_one_short)
{
	disconnect_behind_a_stopped_peer(2 * (uint64_t)options.patience_us, true);
}

TEST(stopped_peer_keeps_its_connection)
{
	configure("DAPPLE_PEER_TIMEOUT_MS", 10 * options.moment_us / 1000);
	struct side side;
	struct peer peer;
	peer_connect(&side, &peer);
	peer_stop(&peer);
	for (unsigned i = 0; i < SIZE_COUNT; i++)
		post(&side, &peer.side, WRITE, 0, sizes[i], i, 0);
	sleep_us(20 * options.moment_us);
	peer_resume(&peer);
	for (unsigned i = 0; i < SIZE_COUNT; i++)
		expect_done(&side, i, sizes[i]);
	peer_echo(&side, &peer, 100);
	peer_close(&side, &peer);
}

/* Accepts a peer that was stopped after its request, and so cannot confirm. */
static void accept_a_silent_caller(struct side *side, struct peer *peer)
{
	REQUIRE(!traits.iwarp, "the kernel confirms for a stopped process");
	side_open(side, false);
	start_listening(side);
	peer_start(peer, side);
	peer_do(peer, connects, 0);
	DAT_CR_HANDLE request = expect_connection_request(side);
	peer_stop(peer);
	CHECK_OK(dat_cr_accept(request, side->ep, 0, NULL));
}

static STEP(sees_its_attempt_end)
{
	expect_attempt_to_end(self);
}

static void dismiss_the_caller(struct side *side, struct peer *peer)
{
	peer_resume(peer);
	peer_do(peer, sees_its_attempt_end, 0);
	peer_close(side, peer);
}

TEST(silent_caller_is_dropped)
{
	configure("DAPPLE_PEER_TIMEOUT_MS", 10 * options.moment_us / 1000);
	struct side side;
	struct peer peer;
	accept_a_silent_caller(&side, &peer);
	expect_connection_event(&side, DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
	dismiss_the_caller(&side, &peer);
}

TEST(silent_caller_delays_nobody_and_its_endpoint_can_be_freed)
{
	struct side side, caller;
	struct peer peer;
	accept_a_silent_caller(&side, &peer);
	struct side other = sibling_of(&side);
	side_open(&caller, true);
	start_connecting(&caller, &other);
	accept_next(&other);
	expect_established(&caller);
	expect_established(&other);
	check_traffic(&caller, &other);
	pair_part(&caller, &other);
	free_ep(&other);
	side_close(&caller);

	CHECK_EQ(ep_state(&side), DAT_EP_STATE_COMPLETION_PENDING);
	free_ep(&side);
	drain(side.connect_evd);
	dismiss_the_caller(&side, &peer);
}

TEST(accept_can_be_cancelled_by_a_disconnect)
{
	struct side side;
	struct peer peer;
	accept_a_silent_caller(&side, &peer);
	CHECK_OK(dat_ep_disconnect(side.ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_disconnected(&side);
	dismiss_the_caller(&side, &peer);
}

static STEP(exits_without_closing)
{
	exit(EXIT_SUCCESS);
}

TEST(peer_may_exit_without_closing_anything)
{
	struct side side;
	struct peer peer;
	peer_connect(&side, &peer);
	peer_begin(&peer, exits_without_closing, 0);
	expect_end(&side);
	peer_close(&side, &peer);
}
