/* Event dispatchers: queueing and waiting. */
#include "harness/suite.h"

#include <signal.h>

static void expect_software_event(DAT_EVD_HANDLE evd, uintptr_t value)
{
	CHECK_EQ(expect_event(evd, DAT_SOFTWARE_EVENT).event_data.software_event_data.pointer, value);
}

static DAT_EVD_PARAM query(DAT_EVD_HANDLE evd)
{
	DAT_EVD_PARAM parameters;
	CHECK_OK(dat_evd_query(evd, DAT_EVD_FIELD_ALL, &parameters));
	return parameters;
}

/* Most tests here need only an adapter and one EVD for software events, which they leave empty. */
static DAT_EVD_HANDLE open_with_evd(struct side *side, DAT_COUNT length)
{
	side_open(side, false);
	return new_evd(side, length, DAT_EVD_SOFTWARE_FLAG);
}

static void close_with_evd(struct side *side, DAT_EVD_HANDLE evd)
{
	expect_empty(evd);
	CHECK_OK(dat_evd_free(evd));
	side_close(side);
}

TEST(query_follows_the_state)
{
	struct side side;
	DAT_EVD_HANDLE evd = open_with_evd(&side, 10);
	DAT_EVD_PARAM parameters = query(evd);
	CHECK(parameters.ia_handle == side.ia && parameters.evd_qlen >= 10 && !parameters.cno_handle);
	CHECK_EQ(parameters.evd_flags, DAT_EVD_SOFTWARE_FLAG);
	CHECK_EQ(parameters.evd_state & 0xf, DAT_EVD_STATE_ENABLED | DAT_EVD_STATE_WAITABLE);
	CHECK_OK(dat_evd_disable(evd));
	CHECK_OK(dat_evd_set_unwaitable(evd));
	CHECK_EQ(query(evd).evd_state & 0xf, DAT_EVD_STATE_DISABLED | DAT_EVD_STATE_UNWAITABLE);
	CHECK_OK(dat_evd_enable(evd));
	CHECK_OK(dat_evd_clear_unwaitable(evd));
	CHECK_EQ(query(evd).evd_state, parameters.evd_state);
	CHECK(query(side.async_evd).evd_flags & DAT_EVD_ASYNC_FLAG);
	close_with_evd(&side, evd);
}

TEST(streams_that_programs_merge_can_be_merged)
{
	struct side a, b;
	pair_open(&a, &b);
	struct side merged = b;
	merged.cr_evd = merged.connect_evd = new_evd(&b, 8, DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG);
	merged.recv_evd = merged.request_evd =
		new_evd(&b, 8, DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG | DAT_EVD_CR_FLAG);
	merged = sibling_of(&merged);
	pair_join(&a, &merged);
	check_traffic(&a, &merged);
	pair_part(&a, &merged);
	free_ep(&merged);
	CHECK_OK(dat_evd_free(merged.cr_evd));
	CHECK_OK(dat_evd_free(merged.recv_evd));
	pair_close(&a, &b);
}

TEST(flags_combine_but_for_async_and_completions_with_connections)
{
	struct side side;
	side_open(&side, false);
	const unsigned apart = DAT_EVD_DTO_FLAG | DAT_EVD_CONNECTION_FLAG;
	const unsigned all = DAT_EVD_DEFAULT_FLAG | DAT_EVD_SOFTWARE_FLAG | DAT_EVD_EXTENSION_BASE;
	for (unsigned flags = all; flags; flags = (flags - 1) & all) {
		note("flags %#x", flags);
		DAT_EVD_HANDLE evd;
		bool refused = flags & DAT_EVD_ASYNC_FLAG || (flags & apart) == apart;
		CHECK_FAILS(dat_evd_create(side.ia, 1, DAT_HANDLE_NULL, (DAT_EVD_FLAGS)flags, &evd),
		            refused ? DAT_INVALID_PARAMETER : DAT_SUCCESS);
		if (!refused)
			CHECK_OK(dat_evd_free(evd));
	}
	side_close(&side);
}

TEST(empty_queue_gives_the_words_that_programs_compare)
{
	struct side side;
	side_open(&side, false);
	DAT_EVENT event;
	DAT_COUNT more = -1;
	CHECK_RETURNS(dat_evd_dequeue(side.recv_evd, &event), DAT_QUEUE_EMPTY);
	CHECK_RETURNS(dat_evd_wait(side.recv_evd, 0, 1, &event, &more), DAT_TIMEOUT_EXPIRED);
	CHECK_RETURNS(dat_evd_wait(side.recv_evd, 100, 1, &event, &more), DAT_TIMEOUT_EXPIRED);
	CHECK_EQ(more, 0);
	CHECK_RETURNS(dat_evd_dequeue(side.connect_evd, &event), ERROR_WORD(DAT_QUEUE_EMPTY, 0));
	CHECK_RETURNS(dat_evd_wait(side.connect_evd, 100, 1, &event, &more),
	              ERROR_WORD(DAT_TIMEOUT_EXPIRED, 0));
	side_close(&side);
}

TEST(full_queue_refuses_a_software_event_and_keeps_its_order)
{
	struct side side;
	DAT_EVD_HANDLE evd = open_with_evd(&side, 5);
	uintptr_t length = (uintptr_t)query(evd).evd_qlen;
	for (uintptr_t i = 0; i < length; i++)
		post_software_event(evd, i);
	for (uintptr_t i = 0; i < 3 * length; i++) {
		CHECK_FAILS(dat_evd_post_se(evd, &(DAT_EVENT){.event_number = DAT_SOFTWARE_EVENT}),
		            DAT_QUEUE_FULL);
		expect_software_event(evd, i);
		post_software_event(evd, length + i);
	}
	CHECK_EQ(drain(evd), length);
	close_with_evd(&side, evd);
}

TEST(resize_keeps_queued_events)
{
	struct side side;
	DAT_EVD_HANDLE evd = open_with_evd(&side, 8);
	for (uintptr_t i = 0; i < 12; i++) { /* Leaves 6 to 11, across the end of a ring of 8. */
		post_software_event(evd, i);
		if (i % 2)
			expect_software_event(evd, i / 2);
	}
	CHECK_FAILS(dat_evd_resize(evd, 5), DAT_INVALID_STATE);
	CHECK_OK(dat_evd_resize(evd, 6));
	CHECK_OK(dat_evd_resize(evd, 100));
	CHECK(query(evd).evd_qlen >= 100);
	for (uintptr_t i = 12; i < 106; i++)
		post_software_event(evd, i);
	for (uintptr_t i = 6; i < 106; i++)
		expect_software_event(evd, i);
	close_with_evd(&side, evd);
}

TEST(resize_keeps_completions_under_traffic)
{
	struct side a, b;
	pair_connect(&a, &b);
	post_receives(&b, 100);
	for (unsigned i = 0; i < 100; i++) {
		post_send(&a, 0, 8, i);
		if (i % 10 == 0)
			CHECK_OK(dat_evd_resize(b.recv_evd, EVD_LENGTH + 100 * (DAT_COUNT)i));
	}
	for (unsigned i = 0; i < 100; i++) {
		expect_received(&b, i, 8);
		expect_done(&a, i, 8);
	}
	pair_close(&a, &b);
}

TEST(wait_returns_at_its_threshold)
{
	struct side side;
	DAT_EVD_HANDLE evd = open_with_evd(&side, 8);
	struct waiter waiter;
	wait_on_evd(&waiter, evd, 3);
	post_software_event(evd, 1);
	post_software_event(evd, 2);
	expect_still_waiting(&waiter);
	post_software_event(evd, 3);
	CHECK_OK(waiter_result(&waiter));
	CHECK_EQ(waiter.event.event_data.software_event_data.pointer, 1);
	CHECK_EQ(waiter.more, 2);

	DAT_EVENT event;
	DAT_COUNT more;
	CHECK_FAILS(dat_evd_wait(evd, 1000, 3, &event, &more), DAT_TIMEOUT_EXPIRED);
	CHECK_EQ(more, 2);
	CHECK_OK(dat_evd_wait(evd, 0, 2, &event, &more));
	CHECK_EQ(more, 1);
	expect_software_event(evd, 3);
	close_with_evd(&side, evd);
}

TEST(threshold_counts_completions)
{
	struct side a, b;
	pair_connect(&a, &b);
	post_receives(&b, 3);
	struct waiter waiter;
	wait_on_evd(&waiter, b.recv_evd, 3);
	for (unsigned i = 0; i < 3; i++) {
		expect_still_waiting(&waiter);
		post_send(&a, 0, 8, i);
		expect_done(&a, i, 8);
	}
	CHECK_OK(waiter_result(&waiter));
	CHECK_EQ(waiter.event.event_data.dto_completion_event_data.user_cookie.as_64, 0);
	CHECK_EQ(waiter.more, 2);
	CHECK_EQ(drain(b.recv_evd), 2);
	pair_close(&a, &b);
}

TEST(waiter_has_the_queue_to_itself)
{
	struct side side;
	DAT_EVD_HANDLE evd = open_with_evd(&side, 8);
	struct waiter waiter;
	wait_on_evd(&waiter, evd, 1);
	DAT_EVENT event;
	DAT_COUNT more;
	CHECK_FAILS(dat_evd_wait(evd, 0, 1, &event, &more), DAT_INVALID_STATE);
	CHECK_FAILS(dat_evd_dequeue(evd, &event), DAT_INVALID_STATE);
	CHECK_FAILS(dat_evd_resize(evd, 16), DAT_INVALID_STATE);
	post_software_event(evd, 1);
	CHECK_OK(waiter_result(&waiter));
	close_with_evd(&side, evd);
}

TEST(unwaitable_releases_the_waiter)
{
	struct side a, b;
	pair_connect(&a, &b);
	struct waiter on_completions, on_connections;
	wait_on_evd(&on_completions, b.recv_evd, 1);
	wait_on_evd(&on_connections, b.connect_evd, 1);
	CHECK_OK(dat_evd_set_unwaitable(b.recv_evd));
	CHECK_FAILS(waiter_result(&on_completions), DAT_INVALID_STATE);
	expect_still_waiting(&on_connections);
	CHECK_OK(dat_evd_set_unwaitable(b.connect_evd));
	CHECK_FAILS(waiter_result(&on_connections), DAT_INVALID_STATE);

	post_recv(&b, 0, 8, 1);
	post_send(&a, 0, 8, 1);
	expect_done(&a, 1, 8);
	DAT_EVENT event;
	DAT_COUNT more;
	CHECK_RETURNS(dat_evd_wait(b.recv_evd, 0, 1, &event, &more),
	              ERROR_WORD(DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_UNWAITABLE));
	SPIN_UNTIL(dat_evd_dequeue(b.recv_evd, &event) == DAT_SUCCESS);
	CHECK_OK(dat_evd_clear_unwaitable(b.recv_evd));
	CHECK_OK(dat_evd_clear_unwaitable(b.connect_evd));
	check_traffic(&a, &b);
	pair_close(&a, &b);
}

static atomic_bool wait_is_over;

static void *trickle(void *evd)
{
	for (int i = 0; i < 100 && !wait_is_over; i++) {
		post_software_event(evd, 0);
		sleep_us(options.moment_us / 2);
	}
	return NULL;
}

TEST(trickle_does_not_extend_the_timeout)
{
	struct side side;
	DAT_EVD_HANDLE evd = open_with_evd(&side, 100);
	pthread_t thread = start_thread(trickle, evd);
	DAT_EVENT event;
	DAT_COUNT more;
	uint64_t start = now_us();
	CHECK_FAILS(dat_evd_wait(evd, 2 * options.moment_us, 100, &event, &more), DAT_TIMEOUT_EXPIRED);
	CHECK(now_us() - start >= 2 * options.moment_us);
	wait_is_over = true;
	join_thread(thread);
	CHECK(drain(evd) >= (unsigned)more);
	close_with_evd(&side, evd);
}

static void handle_signal(int number)
{
	(void)number;
}

TEST(signal_interrupts_only_a_wait_for_completions)
{
	struct side a, b;
	pair_connect(&a, &b);
	CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle_signal}, NULL) == 0);
	struct waiter waiter;
	wait_on_evd(&waiter, b.recv_evd, 1);
	CHECK_EQ(pthread_kill(waiter.thread, SIGUSR1), 0);
	CHECK_RETURNS(waiter_result(&waiter), DAT_INTERRUPTED_CALL);

	wait_on_evd(&waiter, b.connect_evd, 1);
	CHECK_EQ(pthread_kill(waiter.thread, SIGUSR1), 0);
	expect_still_waiting(&waiter);
	CHECK_OK(dat_ep_disconnect(a.ep, DAT_CLOSE_ABRUPT_FLAG));
	CHECK_OK(waiter_result(&waiter));
	expect_disconnected(&a);
	pair_close(&a, &b);
}

TEST(queue_in_use_cannot_be_freed)
{
	struct side a, b;
	pair_connect(&a, &b);
	start_listening(&a);
	DAT_EVD_HANDLE evds[] = {a.recv_evd, a.request_evd, a.connect_evd, a.cr_evd};
	for (size_t i = 0; i < COUNT_OF(evds); i++)
		CHECK_RETURNS(dat_evd_free(evds[i]),
		              ERROR_WORD(DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_IN_USE));
	CHECK_FAILS(dat_evd_free(a.async_evd), DAT_INVALID_STATE);
	check_traffic(&a, &b);
	pair_close(&a, &b);
}

TEST(short_queues_lose_no_completion)
{
	struct side a, b;
	pair_open(&a, &b);
	struct side tight = b;
	tight.recv_evd = new_evd(&b, 1, DAT_EVD_DTO_FLAG);
	tight = sibling_of(&tight);
	pair_join(&a, &tight);
	post_receives(&tight, QUEUE_DEPTH);
	for (unsigned i = 0; i < QUEUE_DEPTH; i++) {
		post_send(&a, 0, 8, i);
		expect_done(&a, i, 8);
	}
	for (unsigned i = 0; i < QUEUE_DEPTH; i++)
		expect_received(&tight, i, 8);
	pair_part(&a, &tight);
	free_ep(&tight);
	CHECK_OK(dat_evd_free(tight.recv_evd));
	pair_close(&a, &b);
}

static void bounce(struct side *side, bool serves)
{
	for (uint64_t round = 0; round < rounds(25000); round++) {
		if (!serves)
			expect_received(side, round, 8);
		post_recv(side, 0, 8, round + !serves);
		if (random_below(4) == 0)
			jitter();
		CHECK_OK(try_send(side, 8, 8, round, round % 64 ? DAT_COMPLETION_SUPPRESS_FLAG : 0));
		if (serves)
			expect_received(side, round, 8);
		if (round % 64 == 0)
			expect_done(side, round, 8);
	}
}

static void serve(struct side *side)
{
	bounce(side, true);
}

static void return_service(struct side *side)
{
	bounce(side, false);
}

/* Each message arrives as its receiver is about to sleep, or has just begun to. */
TEST(no_wake_up_is_lost)
{
	for (uint64_t spin_us = 0; spin_us <= 5; spin_us += 5) {
		configure("DAPPLE_SPIN_US", spin_us);
		struct side a, b;
		pair_connect(&a, &b);
		post_recv(&b, 0, 8, 0);
		race(serve, &a, return_service, &b);
		pair_part(&a, &b);
		CHECK_EQ(next_completion(b.recv_evd).status, DAT_DTO_ERR_FLUSHED);
		pair_close(&a, &b);
	}
}
