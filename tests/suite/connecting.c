/* Making connections, and failing to. */
#include "harness/suite.h"

enum { MAX_PRIVATE_DATA = 4096 };

/* A device may pad private data. */
static void check_private_data(const void *data, DAT_COUNT size, DAT_COUNT sent, uint64_t pattern)
{
	CHECK(traits.software ? size == sent : size >= sent);
	check_filled(data, (size_t)sent, pattern);
}

static DAT_COUNT private_data_limit(const struct side *side)
{
	DAT_COUNT limit = provider_attributes(side).max_private_data_size;
	CHECK(limit < MAX_PRIVATE_DATA);
	return limit;
}

TEST(private_data_of_any_size_goes_both_ways)
{
	struct side a, b;
	pair_open(&a, &b);
	start_listening(&b);
	const DAT_COUNT lengths[] = {0, 1, 4, 47, 48, private_data_limit(&a)};
	for (size_t i = 0; i < COUNT_OF(lengths); i++) {
		DAT_COUNT size = lengths[i];
		note("%d bytes", size);
		uint8_t data[MAX_PRIVATE_DATA];
		fill(data, (size_t)size, 1);
		CHECK_OK(try_connect(&a, &b, DAT_TIMEOUT_INFINITE, size, data));
		fill(data, (size_t)size, 0); /* The call has copied it. */

		DAT_CR_HANDLE request = expect_connection_request(&b);
		DAT_CR_PARAM parameters;
		CHECK_OK(dat_cr_query(request, DAT_CR_FIELD_PRIVATE_DATA, &parameters));
		check_private_data(parameters.private_data, parameters.private_data_size, size, 1);
		fill(parameters.private_data, (size_t)size,
		     2); /* Programs answer from the request's buffer. */
		CHECK_OK(dat_cr_accept(request, b.ep, size, parameters.private_data));

		DAT_CONNECTION_EVENT_DATA answer =
			expect_connection_event(&a, DAT_CONNECTION_EVENT_ESTABLISHED);
		CHECK_EQ(expect_connection_event(&b, DAT_CONNECTION_EVENT_ESTABLISHED).private_data_size, 0);
		check_traffic(&a, &b);
		check_private_data(answer.private_data, answer.private_data_size, size, 2);
		pair_part(&a, &b);
		CHECK_OK(dat_ep_reset(a.ep));
		CHECK_OK(dat_ep_reset(b.ep));
	}
	pair_close(&a, &b);
}

TEST(too_much_private_data_changes_nothing)
{
	struct side a, b;
	pair_open(&a, &b);
	start_listening(&b);
	uint8_t data[MAX_PRIVATE_DATA] = {0};
	DAT_COUNT excess = private_data_limit(&a) + 1;
	CHECK_FAILS(try_connect(&a, &b, DAT_TIMEOUT_INFINITE, excess, data), DAT_INVALID_PARAMETER);
	start_connecting(&a, &b);
	DAT_CR_HANDLE request = expect_connection_request(&b);
	if (traits.roomy_answers)
		excess = MAX_PRIVATE_DATA;
	CHECK_FAILS(dat_cr_reject(request, excess, data), DAT_INVALID_PARAMETER);
	CHECK_FAILS(dat_cr_accept(request, b.ep, excess, data), DAT_INVALID_PARAMETER);
	CHECK_OK(dat_cr_accept(request, b.ep, 0, NULL));
	expect_established(&a);
	expect_established(&b);
	pair_close(&a, &b);
}

TEST(address_is_sixteen_bytes_whatever_its_port)
{
	struct side a, b;
	pair_open(&a, &b);
	REQUIRE(b.address.sin6_family == AF_INET, "the adapter's address is not IPv4");
	start_listening(&b);
	struct sockaddr_in *address = malloc(sizeof(*address));
	CHECK(address);
	memcpy(address, &b.address, sizeof(*address));
	address->sin_port = htons(9);
	side_enter(&a);
	CHECK_OK(dat_ep_connect(a.ep, (DAT_IA_ADDRESS_PTR)address, b.qualifier, DAT_TIMEOUT_INFINITE, 0, NULL,
	                        DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
	CHECK_EQ(ntohs(address->sin_port), 9);
	free(address);
	accept_next(&b);
	expect_established(&a);
	expect_established(&b);
	pair_close(&a, &b);
}

TEST(adapter_can_connect_to_itself)
{
	struct side a;
	side_open(&a, false);
	struct side b = sibling_of(&a);
	b.connect_evd = new_evd(&a, 4, DAT_EVD_CONNECTION_FLAG);
	replace_ep(&b, usual_ep_attributes());
	b.memory = new_region(&b, map_pages(MEMORY_SIZE), MEMORY_SIZE, ALL_RIGHTS);
	pair_join(&a, &b);
	for (size_t i = 0; i < SIZE_COUNT; i++)
		for (enum op op = SEND; op <= READ; op++)
			transfer(&a, &b, op, 0, sizes[i]);
	pair_part(&a, &b);
	free_ep(&b);
	CHECK_OK(dat_evd_free(b.connect_evd));
	CHECK_OK(dat_lmr_free(b.memory.lmr));
	side_close(&a);
}

TEST(duplicate_goes_to_the_same_listener)
{
	struct side a, b;
	pair_open(&a, &b);
	start_listening(&b);
	struct side a2 = sibling_of(&a), b2 = sibling_of(&b);
	CHECK_FAILS(dat_ep_dup_connect(a2.ep, a.ep, DAT_TIMEOUT_INFINITE, 0, NULL, DAT_QOS_BEST_EFFORT),
	            DAT_INVALID_STATE);
	start_connecting(&a, &b);
	accept_next(&b);
	expect_established(&a);
	expect_established(&b);

	CHECK_OK(dat_ep_dup_connect(a2.ep, a.ep, DAT_TIMEOUT_INFINITE, 0, NULL, DAT_QOS_BEST_EFFORT));
	accept_next(&b2);
	expect_established(&a2);
	expect_established(&b2);
	check_traffic(&a2, &b2);
	pair_part(&a2, &b2);
	free_ep(&a2);
	free_ep(&b2);
	pair_close(&a, &b);
}

TEST(rejection_carries_private_data_and_flushes)
{
	struct side a, b;
	pair_open(&a, &b);
	start_listening(&b);
	post_receives(&a, 3);
	start_connecting(&a, &b);
	uint8_t reason[24];
	fill(reason, sizeof(reason), 1);
	CHECK_OK(dat_cr_reject(expect_connection_request(&b), sizeof(reason), reason));
	DAT_CONNECTION_EVENT_DATA answer = expect_connection_event(&a, DAT_CONNECTION_EVENT_PEER_REJECTED);
	check_private_data(answer.private_data, answer.private_data_size, sizeof(reason), 1);
	expect_flushed(&a, a.recv_evd, 0, 3);
	pair_rejoin(&a, &b);
	check_traffic(&a, &b);
	pair_close(&a, &b);
}

TEST(absent_listener_is_not_a_rejection_by_the_peer)
{
	struct side a, b;
	pair_open(&a, &b);
	start_listening(&b);
	stop_listening(&b);
	post_receives(&a, 3);
	start_connecting(&a, &b);
	expect_connection_event(&a, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	expect_flushed(&a, a.recv_evd, 0, 3);
	pair_close(&a, &b);
}

TEST(listener_that_comes_a_little_late_is_found)
{
	configure("DAPPLE_CONNECT_RETRY_MS", options.patience_us / 1000);
	struct side a, b;
	pair_open(&a, &b);
	start_listening(&b);
	stop_listening(&b);
	start_connecting(&a, &b);
	expect_quiet(a.connect_evd);
	side_enter(&b);
	CHECK_OK(dat_psp_create(b.ia, b.qualifier, b.cr_evd, DAT_PSP_CONSUMER_FLAG, &b.psp));
	accept_next(&b);
	expect_established(&a);
	expect_established(&b);
	pair_close(&a, &b);
}

static DAT_CR_HANDLE leave_unanswered(const struct side *a, struct side *b)
{
	DAT_TIMEOUT timeout = 5 * options.moment_us;
	start_listening(b);
	post_receives(a, 3);
	uint64_t start = now_us();
	CHECK_OK(try_connect(a, b, timeout, 0, NULL));
	DAT_CR_HANDLE request = expect_connection_request(b);
	expect_connection_event(a, DAT_CONNECTION_EVENT_TIMED_OUT);
	CHECK(now_us() - start >= timeout);
	expect_flushed(a, a->recv_evd, 0, 3);
	return request;
}

TEST(unanswered_request_times_out_once)
{
	struct side a, b;
	pair_open(&a, &b);
	DAT_CR_HANDLE request = leave_unanswered(&a, &b);
	CHECK_OK(dat_cr_reject(request, 0, NULL));
	expect_quiet(a.connect_evd);
	pair_close(&a, &b);
}

TEST(accept_after_the_timeout_fails_on_the_accepting_side)
{
	struct side a, b;
	pair_open(&a, &b);
	DAT_CR_HANDLE request = leave_unanswered(&a, &b);
	post_receives(&b, 3);
	CHECK_OK(dat_cr_accept(request, b.ep, 0, NULL));
	DAT_EVENT_NUMBER outcome = expect_attempt_to_end(&b);
	CHECK(outcome >= DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR &&
	      outcome <= DAT_CONNECTION_EVENT_BROKEN);
	expect_flushed(&b, b.recv_evd, 0, 3);
	expect_quiet(a.connect_evd);
	pair_close(&a, &b);
}

TEST(timeout_does_not_outlive_the_attempt)
{
	struct side a, b;
	pair_open(&a, &b);
	start_listening(&b);
	DAT_TIMEOUT timeout = 15 * options.moment_us;
	struct side cancelled = sibling_of(&a);
	CHECK_OK(try_connect(&cancelled, &b, timeout, 0, NULL));
	DAT_CR_HANDLE request = expect_connection_request(&b);
	CHECK_OK(dat_ep_disconnect(cancelled.ep, DAT_CLOSE_GRACEFUL_FLAG));
	expect_disconnected(&cancelled);
	CHECK_OK(try_connect(&a, &b, timeout, 0, NULL));
	accept_next(&b);
	expect_established(&a);
	expect_established(&b);

	sleep_us(timeout);
	expect_quiet(a.connect_evd);
	check_traffic(&a, &b);
	CHECK_OK(dat_cr_reject(request, 0, NULL));
	free_ep(&cancelled);
	pair_close(&a, &b);
}

TEST(slow_answer_is_awaited_as_long_as_the_caller_asked)
{
	configure("DAPPLE_PEER_TIMEOUT_MS", 10 * options.moment_us / 1000);
	struct side a, b;
	pair_open(&a, &b);
	start_listening(&b);
	start_connecting(&a, &b);
	DAT_CR_HANDLE request = expect_connection_request(&b);
	sleep_us(15 * options.moment_us);
	CHECK_OK(dat_cr_accept(request, b.ep, 0, NULL));
	expect_established(&a);
	expect_established(&b);
	pair_close(&a, &b);
}

TEST(passive_side_may_send_first)
{
	REQUIRE(!traits.siw, "siw takes data right behind MPA's reply for a breach of the protocol");
	struct side a, b;
	pair_open(&a, &b);
	start_listening(&b);
	for (unsigned round = 0; round < rounds(100); round++) {
		post_recv(&a, 0, 100, round);
		start_connecting(&a, &b);
		accept_next(&b);
		expect_established(&b);
		fill(b.memory.bytes, 100, round);
		post_send(&b, 0, 100, round);
		expect_received(&a, round, 100);
		check_filled(a.memory.bytes, 100, round);
		expect_established(&a);
		expect_done(&b, round, 100);
		pair_part(&a, &b);
		CHECK_OK(dat_ep_reset(a.ep));
		CHECK_OK(dat_ep_reset(b.ep));
	}
	pair_close(&a, &b);
}

TEST(crossed_connects_make_two_connections)
{
	struct side a, b;
	pair_open(&a, &b);
	start_listening(&a);
	start_listening(&b);
	struct side a2 = sibling_of(&a), b2 = sibling_of(&b);
	start_connecting(&a, &b);
	start_connecting(&b, &a);
	accept_next(&b2);
	expect_established(&a);
	expect_established(&b2);
	accept_next(&a2);
	expect_established(&b);
	expect_established(&a2);
	check_traffic(&a, &b2);
	check_traffic(&b, &a2);
	pair_part(&a, &b2);
	pair_part(&b, &a2);
	free_ep(&a2);
	free_ep(&b2);
	pair_close(&a, &b);
}

enum { CROWD = 1000 };
static struct side crowd[CROWD];

static STEP(accepts_the_crowd)
{
	for (unsigned i = 0; i < argument; i++) {
		crowd[i] = sibling_of(self);
		post_recv(&crowd[i], 8 * i, 8, i);
		accept_next(&crowd[i]);
	}
	for (unsigned i = 0; i < argument; i++)
		expect_event(self->connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
}

/* Frees the endpoint that each event names, so that a second event for one fails. */
static STEP(sees_the_crowd_leave)
{
	for (unsigned i = 0; i < argument; i++) {
		DAT_EVENT event = expect_event(self->connect_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
		CHECK_OK(dat_ep_free(event.event_data.connect_event_data.ep_handle));
	}
}

static STEP(hears_the_crowd)
{
	uint64_t sum = 0;
	for (unsigned i = 0; i < argument; i++) {
		DAT_DTO_COMPLETION_EVENT_DATA message = next_completion(self->recv_evd);
		CHECK_EQ(message.status, DAT_DTO_SUCCESS);
		CHECK_EQ(message.ep_handle, crowd[message.user_cookie.as_64].ep);
		sum += load(self->memory.bytes + 8 * message.user_cookie.as_64, 8);
	}
	CHECK_EQ(sum, argument * (argument + 1) / 2);
}

TEST(a_thousand_connect_at_once)
{
	unsigned count = traits.software || rounds(CROWD) > CROWD ? CROWD : rounds(CROWD);
	limit_descriptors(traits.shared_memory ? 1024 : 4096);
	struct side side;
	struct peer peer;
	side_open(&side, false);
	peer_start(&peer, &side);
	peer_do(&peer, listens, 0);
	peer_begin(&peer, accepts_the_crowd, count);
	for (unsigned i = 0; i < count; i++) {
		crowd[i] = sibling_of(&side);
		start_connecting(&crowd[i], &peer.side);
	}
	for (unsigned i = 0; i < count; i++)
		expect_event(side.connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
	peer_await(&peer);

	peer_begin(&peer, hears_the_crowd, count);
	for (unsigned i = 0; i < count; i++) {
		store(side.memory.bytes, 8, i + 1);
		post_send(&crowd[i], 0, 8, i);
		expect_done(&crowd[i], i, 8);
	}
	peer_await(&peer);

	for (unsigned i = 0; i < count; i++)
		CHECK_OK(dat_ep_disconnect(crowd[i].ep, DAT_CLOSE_ABRUPT_FLAG));
	sees_the_crowd_leave(&side, NULL, count);
	peer_do(&peer, sees_the_crowd_leave, count);
	peer_close(&side, &peer);
}
