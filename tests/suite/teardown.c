/* Disconnecting and freeing, alone and in races. */
#include "harness/suite.h"

static void disconnect_abruptly(struct side *side)
{
	CHECK_OK(dat_ep_disconnect(side->ep, DAT_CLOSE_ABRUPT_FLAG));
}

static void disconnect_gracefully(struct side *side)
{
	CHECK_OK(dat_ep_disconnect(side->ep, DAT_CLOSE_GRACEFUL_FLAG));
}

/* What was queued before the endpoint went stays; nothing may follow it. */
static void free_and_forget(struct side *side)
{
	free_ep(side);
	drain(side->connect_evd);
	drain(side->request_evd);
	drain(side->recv_evd);
}

static void renew(struct side *side)
{
	expect_empty(side->connect_evd);
	expect_empty(side->request_evd);
	expect_empty(side->recv_evd);
	replace_ep(side, usual_ep_attributes());
}

TEST(disconnect_flushes_both_sides_after_the_event)
{
	struct side a, b;
	pair_connect(&a, &b);
	for (int graceful = 0; graceful < 2; graceful++) {
		post_receives(&a, 8);
		post_receives(&b, 8);
		(graceful ? disconnect_gracefully : disconnect_abruptly)(&a);
		CHECK_EQ(drain(a.recv_evd), 8); /* With no request to wait for, they are there on return. */
		expect_disconnected(&a);

		expect_flushed(&b, b.recv_evd, 0, 1);
		DAT_EVENT event;
		CHECK_OK(dat_evd_dequeue(b.connect_evd, &event));
		CHECK_EQ(event.event_number, DAT_CONNECTION_EVENT_DISCONNECTED);
		expect_flushed(&b, b.recv_evd, 1, 8);
		pair_rejoin(&a, &b);
	}
	pair_close(&a, &b);
}

TEST(unconnected_endpoint_cannot_be_disconnected)
{
	struct side side;
	side_open(&side, false);
	CHECK_FAILS(dat_ep_disconnect(side.ep, DAT_CLOSE_ABRUPT_FLAG), DAT_INVALID_STATE);
	CHECK_FAILS(dat_ep_disconnect(side.ep, DAT_CLOSE_GRACEFUL_FLAG), DAT_INVALID_STATE);
	side_close(&side);
}

TEST(crossed_and_repeated_disconnects_give_one_event_each)
{
	struct side a, b;
	pair_connect(&a, &b);
	for (unsigned round = 0; round < rounds(1000); round++) {
		note("round %u", round);
		race(round & 1 ? disconnect_gracefully : disconnect_abruptly, &a,
		     round & 2 ? disconnect_gracefully : disconnect_abruptly, &b);
		expect_disconnected(&a);
		expect_disconnected(&b);
		disconnect_abruptly(&a);
		disconnect_gracefully(&b);
		renew(&a);
		renew(&b);
		pair_join(&a, &b);
	}
	pair_close(&a, &b);
}

TEST(graceful_disconnect_delivers_what_was_posted)
{
	enum { SENDS = 100, SPARE = 5, SLOT = 40 * KIB };
	struct side a, b;
	pair_connect(&a, &b);
	for (unsigned i = 0; i < SENDS + SPARE; i++)
		post_recv(&b, i % SENDS * SLOT, SLOT, i);
	for (unsigned i = 0; i < SENDS; i++) {
		fill(a.memory.bytes + i * SLOT, 4 * i * i, i);
		post_send(&a, i * SLOT, 4 * i * i, i);
	}
	disconnect_gracefully(&a);
	for (unsigned i = 0; i < SENDS; i++) {
		expect_received(&b, i, 4 * i * i);
		check_filled(b.memory.bytes + i * SLOT, 4 * i * i, i);
		expect_done(&a, i, 4 * i * i);
	}
	expect_flushed(&b, b.recv_evd, SENDS, SENDS + SPARE);
	expect_disconnected(&a);
	expect_disconnected(&b);
	pair_close(&a, &b);
}

TEST(graceful_disconnect_waits_for_a_late_receive)
{
	REQUIRE(traits.sends_wait, "no request can be kept pending");
	configure("DAPPLE_DISCONNECT_TIMEOUT_MS", options.patience_us / 1000);
	struct side a, b;
	pair_connect(&a, &b);
	post_send(&a, 0, 8, 1);
	disconnect_gracefully(&a);
	expect_quiet(a.connect_evd);
	CHECK_EQ(ep_state(&a), DAT_EP_STATE_DISCONNECT_PENDING);
	CHECK_FAILS(try_send(&a, 0, 8, 2, 0), DAT_INVALID_STATE);
	CHECK_FAILS(dat_ep_disconnect(a.ep, DAT_CLOSE_GRACEFUL_FLAG), DAT_INVALID_STATE);
	post_recv(&b, 0, 8, 1);
	expect_received(&b, 1, 8);
	expect_done(&a, 1, 8);
	expect_disconnected(&a);
	expect_disconnected(&b);
	pair_close(&a, &b);
}

TEST(what_the_peer_saw_completes_with_success)
{
	struct side a, b;
	pair_connect(&a, &b);
	for (unsigned round = 0; round < rounds(600); round++) {
		size_t size = sizes[round % SIZE_COUNT];
		enum op op = random_below(2) ? SEND : WRITE;
		note("round %u: %s of %zu bytes", round, op_names[op], size);
		store(a.memory.bytes + size - 1, 1, 1);
		store(b.memory.bytes + size - 1, 1, 0);
		if (op == SEND)
			post_recv(&b, 0, size, round);
		post(&a, &b, op, 0, size, round, 0);
		SPIN_UNTIL(load(b.memory.bytes + size - 1, 1));
		pair_part(&b, &a);
		if (op == SEND)
			expect_received(&b, round, size);
		expect_done(&a, round, size);
		pair_rejoin(&a, &b);
	}
	pair_close(&a, &b);
}

/* Successes, then only flushes, in order. Returns the number of successes. */
static unsigned count_successes(const struct side *side, DAT_EVD_HANDLE evd, unsigned posted)
{
	for (unsigned i = 0; i < posted; i++) {
		DAT_DTO_COMPLETION_EVENT_DATA completion = next_completion(evd);
		CHECK_EQ(completion.user_cookie.as_64, i);
		if (completion.status != DAT_DTO_SUCCESS) {
			CHECK_EQ(completion.status, DAT_DTO_ERR_FLUSHED);
			expect_flushed(side, evd, i + 1, posted);
			return i;
		}
	}
	return posted;
}

TEST(disconnect_in_mid_stream_completes_every_post_once)
{
	enum { MESSAGES = 32 };
	struct side a, b;
	pair_connect(&a, &b);
	for (unsigned round = 0; round < rounds(300); round++) {
		size_t size = sizes[round % SIZE_COUNT];
		note("round %u: %zu bytes", round, size);
		for (unsigned i = 0; i < MESSAGES; i++)
			post_recv(&b, 0, size, i);
		for (unsigned i = 0; i < MESSAGES; i++)
			post_send(&a, 0, size, i);
		jitter();
		bool by_sender = random_below(2);
		pair_part(by_sender ? &a : &b, by_sender ? &b : &a);
		unsigned sent = count_successes(&a, a.request_evd, MESSAGES);
		unsigned received = count_successes(&b, b.recv_evd, MESSAGES);
		if (traits.software) /* A sender that leaves first cannot learn what else arrives. */
			CHECK(by_sender ? sent <= received : sent == received);
		pair_rejoin(&a, &b);
	}
	pair_close(&a, &b);
}

TEST(freeing_a_connected_endpoint_disconnects)
{
	struct side a, b;
	pair_connect(&a, &b);
	post_receives(&a, 4);
	post_receives(&b, 4);
	free_ep(&a);
	DAT_EVD_HANDLE evds[] = {a.recv_evd, a.request_evd, a.connect_evd};
	for (size_t i = 0; i < COUNT_OF(evds); i++)
		CHECK_OK(dat_evd_free(evds[i]));
	CHECK_OK(dat_lmr_free(a.memory.lmr));
	CHECK_OK(dat_pz_free(a.pz));
	expect_end(&b); /* Before the close, which would end it too. */
	expect_flushed(&b, b.recv_evd, 0, 4);
	side_abandon(&a);
	side_close(&b);
}

TEST(queued_events_outlive_their_endpoint)
{
	struct side a, b;
	pair_connect(&a, &b);
	post_receives(&a, 4);
	disconnect_abruptly(&a);
	expect_disconnected(&b);
	EVENTUALLY(ep_state(&a) == DAT_EP_STATE_DISCONNECTED);
	CHECK_OK(dat_ep_free(a.ep));
	expect_flushed(&a, a.recv_evd, 0, 4);
	DAT_EVENT event = expect_event(a.connect_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
	CHECK_EQ(event.event_data.connect_event_data.ep_handle, a.ep);
	a.ep = NULL;
	pair_close(&a, &b);
}

TEST(endpoint_can_be_freed_while_connecting)
{
	struct side a, b;
	pair_open(&a, &b);
	start_listening(&b);
	start_connecting(&a, &b);
	DAT_CR_HANDLE request = expect_connection_request(&b);
	CHECK_EQ(ep_state(&a), DAT_EP_STATE_ACTIVE_CONNECTION_PENDING);
	free_and_forget(&a);
	CHECK_OK(dat_cr_accept(request, b.ep, 0, NULL));
	expect_attempt_to_end(&b);
	pair_close(&a, &b);
}

TEST(endpoint_can_be_freed_while_disconnecting)
{
	REQUIRE(traits.sends_wait, "no request can be kept pending");
	struct side a, b;
	pair_connect(&a, &b);
	post_send(&a, 0, LARGE, 1);
	disconnect_gracefully(&a);
	CHECK_EQ(ep_state(&a), DAT_EP_STATE_DISCONNECT_PENDING);
	free_and_forget(&a);
	expect_end(&b);
	pair_close(&a, &b);
}

TEST(freeing_one_endpoint_costs_its_neighbour_nothing)
{
	enum { MESSAGES = 100, DOOMED = 1000 };
	struct side a, b;
	pair_connect(&a, &b);
	for (unsigned round = 0; round < rounds(100); round++) {
		size_t size = sizes[round % (SIZE_COUNT - 1)];
		note("round %u: %zu bytes", round, size);
		struct side a2 = sibling_of(&a), b2 = sibling_of(&b);
		pair_join(&a2, &b2);
		for (unsigned i = 0; i < MESSAGES; i++) {
			post_recv(&b, 0, size, i);
			post_recv(&b2, MIB, size, DOOMED);
		}
		unsigned last = random_below(MESSAGES);
		fill(a.memory.bytes, size, round);
		for (unsigned i = 0; i < MESSAGES; i++) {
			post_send(&a, 0, size, i);
			if (i <= last)
				post_send(&a2, MIB, size, DOOMED);
			if (i == last)
				free_ep(round % 2 ? &a2 : &b2);
		}
		DAT_EVD_HANDLE evds[] = {a.request_evd, b.recv_evd};
		for (size_t i = 0; i < COUNT_OF(evds); i++)
			for (unsigned next = 0; next < MESSAGES;) {
				DAT_DTO_COMPLETION_EVENT_DATA completion = next_completion(evds[i]);
				if (completion.user_cookie.as_64 == DOOMED)
					continue;
				CHECK_EQ(completion.user_cookie.as_64, next++);
				CHECK_EQ(completion.status, DAT_DTO_SUCCESS);
			}
		check_filled(b.memory.bytes, size, round);
		expect_end(a2.ep ? &a2 : &b2);
		free_and_forget(&a2);
		free_and_forget(&b2);
	}
	pair_close(&a, &b);
}

TEST(free_races_the_peers_disconnect)
{
	struct side a, b;
	pair_connect(&a, &b);
	for (unsigned round = 0; round < rounds(1000); round++) {
		note("round %u", round);
		post_receives(&b, 2);
		race(disconnect_abruptly, &a, free_and_forget, &b);
		expect_disconnected(&a);
		renew(&a);
		renew(&b);
		pair_join(&a, &b);
	}
	pair_close(&a, &b);
}

TEST(free_right_after_accept_ends_the_attempt)
{
	struct side a, b;
	pair_open(&a, &b);
	start_listening(&b);
	for (unsigned round = 0; round < rounds(1000); round++) {
		note("round %u", round);
		start_connecting(&a, &b);
		accept_next(&b);
		jitter();
		free_and_forget(&b);
		expect_attempt_to_end(&a);
		renew(&a);
		renew(&b);
	}
	pair_close(&a, &b);
}

static DAT_CR_HANDLE raced_request;

static void accept_raced_request(struct side *side)
{
	CHECK_OK(dat_cr_accept(raced_request, side->ep, 0, NULL));
}

TEST(accept_races_the_callers_disconnect)
{
	struct side a, b;
	pair_open(&a, &b);
	start_listening(&b);
	for (unsigned round = 0; round < rounds(1000); round++) {
		note("round %u", round);
		start_connecting(&a, &b);
		raced_request = expect_connection_request(&b);
		race(disconnect_abruptly, &a, accept_raced_request, &b);
		CHECK_EQ(expect_attempt_to_end(&a), DAT_CONNECTION_EVENT_DISCONNECTED);
		expect_attempt_to_end(&b);
		renew(&a);
		renew(&b);
	}
	pair_close(&a, &b);
}

static void answer(struct side *side, DAT_CR_HANDLE request)
{
	if (random_below(2)) {
		CHECK_OK(dat_cr_reject(request, 0, NULL));
		return;
	}
	CHECK_OK(dat_cr_accept(request, side->ep, 0, NULL));
	jitter();
	free_and_forget(side);
	renew(side);
}

static void answer_whatever_came(struct side *side)
{
	for (DAT_EVENT event; dat_evd_dequeue(side->cr_evd, &event) == DAT_SUCCESS;)
		answer(side, event.event_data.cr_arrival_event_data.cr_handle);
}

TEST(frees_race_requests_rejects_and_disconnects)
{
	configure("DAPPLE_CONNECT_RETRY_MS", 0);
	struct side a, b;
	pair_open(&a, &b);
	for (unsigned round = 0; round < rounds(10000); round++) {
		note("round %u", round);
		start_listening(&b);
		start_connecting(&a, &b);
		if (round % 2) /* Or a slow transport would never get as far as an answer. */
			answer(&b, expect_connection_request(&b));
		jitter();
		answer_whatever_came(&b);
		void (*const moves[])(struct side *) = {free_and_forget, disconnect_abruptly, NULL};
		void (*move)(struct side *) = moves[random_below(COUNT_OF(moves))];
		if (move)
			race(move, &a, stop_listening, &b);
		stop_listening(&b);
		answer_whatever_came(&b);
		if (a.ep)
			expect_attempt_to_end(&a);
		renew(&a);
	}
	pair_close(&a, &b);
}

TEST(close_races_the_peers_traffic)
{
	for (unsigned round = 0; round < rounds(200); round++) {
		size_t size = sizes[round % SIZE_COUNT];
		note("round %u: %zu bytes", round, size);
		struct side a, b;
		pair_connect(&a, &b);
		for (unsigned i = 0; i < 8; i++) {
			post(&a, &b, i % 2 ? READ : WRITE, 0, size, i, 0);
			post(&b, &a, i % 2 ? WRITE : READ, 0, size, i, 0);
		}
		jitter();
		side_abandon(&a);
		expect_end(&b);
		for (unsigned i = 0; i < 8; i++)
			CHECK_EQ(next_completion(b.request_evd).user_cookie.as_64, i);
		side_close(&b);
	}
}
