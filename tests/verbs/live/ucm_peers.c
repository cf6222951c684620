/* ucm with its default timers, against dead peers and a lossy link. */
#include "lab.h"

enum { CONNECTIONS = 100, PROMISE_US = 15000000 };

TEST(killed_peer_is_noticed_in_time_busy_or_idle_and_a_stopped_one_is_spared)
{
	enum { IDLE, SENDING, WAITING_FOR_A_RECEIVE, STOPPED, COUNT };
	struct side sides[COUNT];
	struct peer peers[COUNT];
	for (int i = 0; i < COUNT; i++)
		peer_connect(&sides[i], &peers[i]);
	post_send(&sides[WAITING_FOR_A_RECEIVE], 0, 1, 0);
	peer_stop(&peers[STOPPED]);
	for (int i = 0; i < STOPPED; i++)
		peer_kill(&peers[i]);
	uint64_t killed = now_us();
	post_send(&sides[SENDING], 0, 1, 0);

	for (int i = STOPPED - 1; i >= 0; i--) {
		expect_broken(&sides[i]);
		report("%s: noticed within %.1f s", i == IDLE ? "idle" : "busy",
		       (double)(now_us() - killed) / 1e6);
		if (i != IDLE)
			expect_completion(&sides[i], sides[i].request_evd, 0, DAT_DTO_ERR_TRANSPORT);
	}
	CHECK(now_us() - killed < PROMISE_US);
	expect_quiet(sides[STOPPED].connect_evd);
	peer_resume(&peers[STOPPED]);
	peer_echo(&sides[STOPPED], &peers[STOPPED], 8);
	peer_close(&sides[STOPPED], &peers[STOPPED]);
	for (int i = 0; i < STOPPED; i++)
		side_close(&sides[i]);
}

TEST(unanswered_request_ends_as_the_variables_say)
{
	configure("DAPL_UCM_REP_TIME", 50);
	configure("DAPL_UCM_RETRY", 3);
	struct side a, b;
	pair_open(&a, &b);
	start_listening(&b);
	struct side gone = b;
	side_close(&b);
	start_connecting(&a, &gone);
	expect_connection_event(&a, DAT_CONNECTION_EVENT_UNREACHABLE);
	side_close(&a);
}

static void expect_each(const struct side *sides, DAT_EVENT_NUMBER number, DAT_EP_STATE state)
{
	for (int i = 0; i < CONNECTIONS; i++)
		expect_event(sides->connect_evd, number);
	for (int i = 0; i < CONNECTIONS; i++)
		CHECK_EQ(ep_state(&sides[i]), state);
}

TEST(hundred_connections_come_and_go_under_loss)
{
	shell("for end in near far; do tc qdisc add dev $end root netem loss 20%; done");
	configure("DAPPLE_PEER_TIMEOUT_MS", 60000); /* So that no run of bad luck outlasts an accept. */
	options.patience_us = 90000000;
	static struct side a, b, near[CONNECTIONS], far[CONNECTIONS];
	pair_open(&a, &b);
	start_listening(&b);
	for (int i = 0; i < CONNECTIONS; i++) {
		near[i] = sibling_of(&a);
		far[i] = sibling_of(&b);
		start_connecting(&near[i], &b);
	}
	for (int i = 0; i < CONNECTIONS; i++)
		accept_next(&far[i]);
	expect_each(near, DAT_CONNECTION_EVENT_ESTABLISHED, DAT_EP_STATE_CONNECTED);
	expect_each(far, DAT_CONNECTION_EVENT_ESTABLISHED, DAT_EP_STATE_CONNECTED);
	for (int i = 0; i < CONNECTIONS; i++)
		CHECK_OK(dat_ep_disconnect(near[i].ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_each(near, DAT_CONNECTION_EVENT_DISCONNECTED, DAT_EP_STATE_DISCONNECTED);
	expect_each(far, DAT_CONNECTION_EVENT_DISCONNECTED, DAT_EP_STATE_DISCONNECTED);
	for (int i = 0; i < CONNECTIONS; i++) {
		free_ep(&near[i]);
		free_ep(&far[i]);
	}
	pair_close(&a, &b);
	shell("for end in near far; do tc -s qdisc show dev $end | grep -E 'dropped [1-9][0-9]' &&"
	      " tc qdisc del dev $end root || exit; done");
}
