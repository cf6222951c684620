/* Notification objects (CNOs) and their agents. */
#include "harness/suite.h"

/* A connected pair in which `b` has a CNO on its receive EVD. */
static struct side a, b;
static DAT_CNO_HANDLE cno;

static void set_up(void)
{
	pair_connect(&a, &b);
	CHECK_OK(dat_cno_create(b.ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
	CHECK_OK(dat_evd_modify_cno(b.recv_evd, cno));
}

static void tear_down(void)
{
	CHECK_OK(dat_evd_modify_cno(b.recv_evd, NULL));
	CHECK_OK(dat_cno_free(cno));
	pair_close(&a, &b);
}

static void deliver(uint64_t cookie, DAT_COMPLETION_FLAGS flags)
{
	post_recv(&b, 0, 8, cookie);
	CHECK_OK(try_send(&a, 0, 8, cookie, flags));
	expect_done(&a, cookie, 8);
}

static void expect_trigger(DAT_EVD_HANDLE evd)
{
	DAT_EVD_HANDLE notifier;
	uint64_t start = now_us();
	CHECK_OK(dat_cno_wait(cno, options.patience_us, &notifier));
	CHECK(now_us() - start < options.patience_us);
	CHECK_EQ(notifier, evd);
}

static void expect_no_trigger(void)
{
	DAT_EVD_HANDLE notifier = &notifier;
	CHECK_RETURNS(dat_cno_wait(cno, options.moment_us, &notifier), DAT_QUEUE_EMPTY);
	CHECK_EQ(notifier, NULL);
}

TEST(trigger_before_the_wait_is_kept_once)
{
	set_up();
	expect_no_trigger();
	deliver(1, 0);
	expect_trigger(b.recv_evd);
	expect_no_trigger(); /* The event is still queued, but is no news. */
	expect_received(&b, 1, 8);
	tear_down();
}

TEST(trigger_during_the_wait_names_its_queue)
{
	set_up();
	DAT_EVD_HANDLE software;
	CHECK_OK(dat_evd_create(b.ia, 4, cno, DAT_EVD_SOFTWARE_FLAG, &software));
	CHECK_OK(dat_evd_modify_cno(b.connect_evd, cno));
	struct waiter waiter;

	wait_on_cno(&waiter, cno);
	deliver(1, 0);
	CHECK_OK(waiter_result(&waiter));
	CHECK_EQ(waiter.notifier, b.recv_evd);
	expect_received(&b, 1, 8);

	wait_on_cno(&waiter, cno);
	post_software_event(software, 1);
	CHECK_OK(waiter_result(&waiter));
	CHECK_EQ(waiter.notifier, software);

	wait_on_cno(&waiter, cno);
	CHECK_OK(dat_ep_disconnect(a.ep, DAT_CLOSE_ABRUPT_FLAG));
	CHECK_OK(waiter_result(&waiter));
	CHECK_EQ(waiter.notifier, b.connect_evd);
	expect_disconnected(&a);
	expect_disconnected(&b);
	CHECK_OK(dat_evd_modify_cno(b.connect_evd, NULL));
	CHECK_OK(dat_evd_free(software));
	tear_down();
}

TEST(disabled_or_awaited_queue_does_not_trigger)
{
	set_up();
	CHECK_OK(dat_evd_disable(b.recv_evd));
	deliver(1, 0);
	expect_no_trigger();
	expect_received(&b, 1, 8);
	CHECK_OK(dat_evd_enable(b.recv_evd));

	struct waiter waiter;
	wait_on_evd(&waiter, b.recv_evd, 1);
	deliver(2, 0);
	CHECK_OK(waiter_result(&waiter));
	expect_no_trigger();

	deliver(3, 0);
	expect_trigger(b.recv_evd);
	expect_received(&b, 3, 8);
	tear_down();
}

TEST(queue_can_move_to_another_object)
{
	set_up();
	CHECK_RETURNS(dat_cno_free(cno), ERROR_WORD(DAT_INVALID_STATE, DAT_INVALID_STATE_CNO_IN_USE));
	DAT_CNO_HANDLE first = cno;
	CHECK_OK(dat_cno_create(b.ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
	CHECK_OK(dat_evd_modify_cno(b.recv_evd, cno));
	CHECK_OK(dat_cno_free(first));
	DAT_EVD_PARAM parameters;
	CHECK_OK(dat_evd_query(b.recv_evd, DAT_EVD_FIELD_ALL, &parameters));
	CHECK_EQ(parameters.cno_handle, cno);
	deliver(1, 0);
	expect_trigger(b.recv_evd);
	expect_received(&b, 1, 8);
	tear_down();
}

TEST(freeing_the_last_queue_releases_the_waiter)
{
	side_open(&b, false);
	CHECK_OK(dat_cno_create(b.ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
	DAT_EVD_HANDLE evds[2];
	for (int i = 0; i < 2; i++)
		CHECK_OK(dat_evd_create(b.ia, 4, cno, DAT_EVD_SOFTWARE_FLAG, &evds[i]));
	struct waiter waiter;
	wait_on_cno(&waiter, cno);
	CHECK_OK(dat_evd_free(evds[0]));
	expect_still_waiting(&waiter);
	CHECK_OK(dat_evd_free(evds[1]));
	waiter_result(&waiter);
	CHECK_EQ(waiter.notifier, NULL);
	CHECK_OK(dat_cno_free(cno));
	side_close(&b);
}

static void count_call(void *calls, DAT_EVD_HANDLE evd)
{
	CHECK_EQ(evd, b.recv_evd);
	++*(atomic_int *)calls;
}

TEST(agent_runs_once_without_any_call)
{
	set_up();
	atomic_int calls = 0;
	CHECK_OK(dat_cno_modify_agent(cno, (DAT_OS_WAIT_PROXY_AGENT){&calls, count_call}));
	DAT_CNO_PARAM parameters;
	CHECK_OK(dat_cno_query(cno, DAT_CNO_FIELD_ALL, &parameters));
	CHECK(parameters.ia_handle == b.ia && parameters.proxy_type == DAT_PROXY_TYPE_AGENT);
	CHECK(parameters.proxy.agent.instance_data == &calls &&
	      parameters.proxy.agent.proxy_agent_func == count_call);

	deliver(1, 0);
	EVENTUALLY(calls == 1);
	expect_received(&b, 1, 8);
	deliver(2, 0);
	expect_received(&b, 2, 8);
	expect_quiet(b.recv_evd);
	CHECK_EQ(calls, 1);
	CHECK_OK(dat_cno_query(cno, DAT_CNO_FIELD_ALL, &parameters));
	CHECK(!parameters.proxy.agent.proxy_agent_func);
	tear_down();
}

static void consume_and_rearm(void *consumed, DAT_EVD_HANDLE evd)
{
	CHECK_OK(dat_cno_modify_agent(cno, (DAT_OS_WAIT_PROXY_AGENT){consumed, consume_and_rearm}));
	*(atomic_uint *)consumed += drain(evd);
}

TEST(agent_may_call_the_library)
{
	set_up();
	atomic_uint consumed = 0;
	CHECK_OK(dat_cno_modify_agent(cno, (DAT_OS_WAIT_PROXY_AGENT){&consumed, consume_and_rearm}));
	for (unsigned round = 0; round < rounds(500); round++) {
		deliver(round, 0);
		SPIN_UNTIL(consumed == round + 1);
	}
	CHECK_OK(dat_cno_modify_agent(cno, DAT_OS_WAIT_PROXY_AGENT_NULL));
	tear_down();
}

static void consume(void *consumed, DAT_EVD_HANDLE evd)
{
	*(atomic_uint *)consumed += drain(evd);
}

TEST(agent_given_at_creation_runs_before_any_connection)
{
	side_open(&b, false);
	atomic_uint consumed = 0;
	CHECK_OK(dat_cno_create(b.ia, (DAT_OS_WAIT_PROXY_AGENT){&consumed, consume}, &cno));
	DAT_EVD_HANDLE evd;
	CHECK_OK(dat_evd_create(b.ia, 4, cno, DAT_EVD_SOFTWARE_FLAG, &evd));
	post_software_event(evd, 1);
	EVENTUALLY(consumed == 1);
	CHECK_OK(dat_evd_free(evd));
	CHECK_OK(dat_cno_free(cno));
	side_close(&b);
}

static void send_and_await_answers(struct side *side)
{
	for (unsigned round = 0; round < rounds(20000); round++) {
		post_recv(side, 0, 8, round);
		if (random_below(4) == 0)
			jitter();
		post_send(side, 8, 8, round);
		expect_received(side, round, 8);
		expect_done(side, round, 8);
	}
}

static void answer_on_trigger(struct side *side)
{
	for (unsigned round = 0; round < rounds(20000); round++) {
		expect_trigger(side->recv_evd);
		CHECK_EQ(drain(side->recv_evd), 1);
		post_recv(side, 0, 8, round);
		post_send(side, 8, 8, round);
		expect_done(side, round, 8);
	}
}

TEST(no_trigger_is_lost)
{
	configure("DAPPLE_SPIN_US", 2);
	set_up();
	post_recv(&b, 0, 8, 0);
	race(send_and_await_answers, &a, answer_on_trigger, &b);
	pair_part(&a, &b);
	CHECK_EQ(next_completion(b.recv_evd).status, DAT_DTO_ERR_FLUSHED);
	tear_down();
}

static void ask_for_solicited_wake_ups(void)
{
	REQUIRE(traits.software, "a device's completion does not say whether it was solicited");
	pair_part(&a, &b);
	DAT_EP_ATTR attributes = usual_ep_attributes();
	attributes.recv_completion_flags = DAT_COMPLETION_SOLICITED_WAIT_FLAG;
	replace_ep(&b, attributes);
	pair_rejoin(&a, &b);
}

TEST(only_a_solicited_message_triggers_when_so_asked)
{
	set_up();
	ask_for_solicited_wake_ups();
	deliver(1, 0);
	expect_no_trigger();
	deliver(2, DAT_COMPLETION_SOLICITED_WAIT_FLAG);
	expect_trigger(b.recv_evd);
	expect_received(&b, 1, 8);
	expect_received(&b, 2, 8);
	tear_down();
}

TEST(only_a_solicited_message_or_an_error_wakes_when_so_asked)
{
	set_up();
	ask_for_solicited_wake_ups();
	struct waiter waiter;
	wait_on_evd(&waiter, b.recv_evd, 1);
	deliver(1, 0);
	expect_still_waiting(&waiter);
	deliver(2, DAT_COMPLETION_SOLICITED_WAIT_FLAG);
	CHECK_OK(waiter_result(&waiter));
	CHECK_EQ(waiter.event.event_data.dto_completion_event_data.user_cookie.as_64, 1);
	expect_received(&b, 2, 8);

	post_recv(&b, 0, 8, 3);
	wait_on_evd(&waiter, b.recv_evd, 1);
	pair_part(&a, &b);
	CHECK_OK(waiter_result(&waiter));
	CHECK_EQ(waiter.event.event_data.dto_completion_event_data.status, DAT_DTO_ERR_FLUSHED);
	tear_down();
}
