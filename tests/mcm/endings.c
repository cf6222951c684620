/* Connections, clients and daemons that end, in every way, leave nothing behind. */
#include "daemon.h"

#include <signal.h>

enum { BURST = 8, PIECE = 300 * 1024 };

static struct daemon first, second;

/* More than the rings and the pool hold, as half of the sends find no receive. */
static STEP(floods)
{
	for (unsigned i = 0; i < BURST / 2; i++)
		post_recv(self, 2 * MIB, PIECE, i);
	for (unsigned i = 0; i < BURST; i++)
		post_send(self, 0, PIECE, i);
}

static STEP(sees_flood_end)
{
	expect_end(self);
	expect_each_once(self->recv_evd, BURST / 2);
	CHECK(expect_each_once(self->request_evd, BURST) <= BURST / 2);
}

TEST(killed_client_ends_a_stream_in_both_directions)
{
	daemon_start(&first, "");
	for (unsigned round = 0; round < rounds(20); round++) {
		struct side side;
		struct peer peer;
		peer_connect(&side, &peer);
		floods(&side, NULL, 0);
		peer_do(&peer, floods, 0);
		jitter();
		peer_kill(&peer);
		sees_flood_end(&side, NULL, 0);
		side_close(&side);
	}
	expect_service();
	daemon_finish(&first);
}

TEST(nothing_of_a_freed_endpoint_reaches_the_next)
{
	daemon_start(&first, TINY_POOL);
	struct side a, b;
	pair_connect(&a, &b);
	for (unsigned round = 0; round < rounds(1000); round++) {
		note("round %u", round);
		floods(&a, NULL, 0);
		floods(&b, NULL, 0);
		jitter();
		replace_ep(&a, usual_ep_attributes());
		drain(a.recv_evd);
		drain(a.request_evd);
		sees_flood_end(&b, NULL, 0);
		CHECK_OK(dat_ep_reset(b.ep));
		pair_join(&a, &b);
		transfer(&a, &b, SEND, 0, 5000);
		transfer(&b, &a, SEND, 0, 5000);
	}
	pair_close(&a, &b);
	daemon_finish(&first);
}

TEST(break_with_every_queue_full_flushes_both_directions)
{
	daemon_start(&first, "proxy_tx_depth 4");
	daemon_start(&second, "");
	struct side a, b;
	pair_connect_across(&first, &a, &second, &b);
	for (unsigned i = 0; i < BURST; i++) {
		post_send(&a, 0, MIB, i);
		post_send(&b, 0, MIB, i);
	}
	EVENTUALLY(daemon_counter(&first, "segments") && daemon_counter(&second, "segments"));
	post_recv(&b, 0, 8, 0);
	expect_broken(&a);
	expect_broken(&b);
	expect_completion(&b, b.recv_evd, 0, DAT_DTO_ERR_LOCAL_LENGTH);
	expect_completion(&a, a.request_evd, 0, DAT_DTO_ERR_REMOTE_RESPONDER);
	expect_flushed(&a, a.request_evd, 1, BURST);
	expect_flushed(&b, b.request_evd, 0, BURST);
	EVENTUALLY(!daemon_counter(&first, "segments") && !daemon_counter(&second, "segments"));
	EVENTUALLY(!daemon_counter(&first, "connections") && !daemon_counter(&second, "connections"));
	pair_close(&a, &b);
	daemon_finish(&first);
	daemon_finish(&second);
}

/* The daemon takes a moment to end what a client has let go of, hence the slack in the limits. */
TEST(ports_come_back_on_disconnect_close_and_death)
{
	daemon_start(&first, "max_connections 4\nmax_clients 3");
	struct side a;
	side_open(&a, false);
	for (unsigned round = 0; round < 12 + rounds(100); round++) {
		note("round %u", round);
		struct peer peer;
		peer_start(&peer, &a);
		peer_do(&peer, listens, 0);
		start_connecting(&a, &peer.side);
		peer_do(&peer, accepts, 0);
		expect_established(&a);
		peer_do(&peer, sees_event, DAT_CONNECTION_EVENT_ESTABLISHED);
		if (round % 2) {
			peer_kill(&peer);
			expect_broken(&a);
		} else {
			peer_part(&a, &peer);
			peer_finish(&peer);
		}
		CHECK_OK(dat_ep_reset(a.ep));
		CHECK_OK(dat_psp_create(a.ia, peer.side.qualifier, a.cr_evd, DAT_PSP_CONSUMER_FLAG, &a.psp));
		stop_listening(&a);
		EVENTUALLY(daemon_counter(&first, "clients") == 1 && !daemon_counter(&first, "listeners"));
	}
	side_close(&a);
	daemon_finish(&first);
}

static void disconnect(struct side *side)
{
	CHECK_OK(dat_ep_disconnect(side->ep, DAT_CLOSE_ABRUPT_FLAG));
}

/* Both clients stay, since a client's departure would sweep up whatever had been forgotten. */
TEST(daemon_keeps_nothing_of_an_endpoint_freed_at_an_awkward_moment)
{
	daemon_start(&first, "");
	struct side a, b;
	pair_open(&a, &b);
	for (unsigned round = 0; round < 2 * rounds(100); round++) {
		note("round %u", round);
		start_listening(&b);
		start_connecting(&a, &b);
		accept_next(&b);
		if (round % 2) {
			expect_established(&a);
			race(disconnect, &a, free_ep, &b);
			expect_disconnected(&a);
		} else {
			jitter();
			free_ep(&b);
			expect_attempt_to_end(&a);
		}
		stop_listening(&b);
		EVENTUALLY(!daemon_counter(&first, "connections") && !daemon_counter(&first, "listeners"));
		drain(b.connect_evd);
		replace_ep(&b, usual_ep_attributes());
		CHECK_OK(dat_ep_reset(a.ep));
	}
	pair_close(&a, &b);
	daemon_finish(&first);
}

static void expect_no_daemon(void)
{
	DAT_EVD_HANDLE async_evd = NULL;
	DAT_IA_HANDLE ia;
	uint64_t start = now_us();
	CHECK_FAILS(dat_ia_open(options.adapter, 8, &async_evd, &ia), DAT_INVALID_ADDRESS);
	CHECK(now_us() - start < options.patience_us / 4);
}

TEST(open_fails_without_a_daemon_and_works_after_a_restart)
{
	daemon_start(&first, "");
	daemon_signal(&first, SIGTERM);
	expect_no_daemon();
	daemon_restart(&first);
	expect_service();
	daemon_signal(&first, SIGKILL);
	expect_no_daemon();
	daemon_restart(&first);
	expect_service();
	daemon_finish(&first);
}

static void end_daemon_under_load(int signal)
{
	daemon_start(&first, "");
	daemon_start(&second, "");
	struct side a, b;
	pair_connect_across(&first, &a, &second, &b);
	start_listening(&a);
	floods(&a, NULL, 0);
	floods(&b, NULL, 0);
	daemon_signal(&first, signal);

	expect_event(a.async_evd, DAT_ASYNC_ERROR_IA_CATASTROPHIC);
	CHECK_EQ(ep_state(&a), DAT_EP_STATE_DISCONNECTED);
	expect_broken(&a);
	expect_each_once(a.recv_evd, BURST / 2);
	expect_each_once(a.request_evd, BURST);
	CHECK_OK(dat_ep_reset(a.ep));
	CHECK_FAILS(try_connect(&a, &a, DAT_TIMEOUT_INFINITE, 0, NULL), DAT_INSUFFICIENT_RESOURCES);
	side_close(&a);
	sees_flood_end(&b, NULL, 0);
	side_close(&b);
	if (signal == SIGKILL)
		daemon_restart(&first);
	daemon_finish(&first);
	daemon_finish(&second);
}

TEST(killed_daemon_breaks_its_clients_connections)
{
	end_daemon_under_load(SIGKILL);
}

TEST(abrupt_close_needs_no_daemon)
{
	daemon_start(&first, "");
	struct side a, b;
	pair_connect(&a, &b);
	start_listening(&a);
	floods(&a, NULL, 0);
	floods(&b, NULL, 0);
	daemon_signal(&first, SIGKILL);
	side_abandon(&a); /* Perhaps before it has noticed. */
	expect_event(b.async_evd, DAT_ASYNC_ERROR_IA_CATASTROPHIC);
	side_abandon(&b);
	daemon_restart(&first);
	daemon_finish(&first);
}

TEST(terminated_daemon_ends_cleanly_under_load)
{
	end_daemon_under_load(SIGTERM);
}

static atomic_int listening_thread;

static void *listen_in_vain(void *argument)
{
	struct side *side = argument;
	DAT_CONN_QUAL qualifier;
	DAT_PSP_HANDLE psp;
	listening_thread = gettid();
	CHECK_FAILS(dat_psp_create_any(side->ia, &qualifier, side->cr_evd, DAT_PSP_CONSUMER_FLAG, &psp),
	            DAT_INSUFFICIENT_RESOURCES);
	return NULL;
}

TEST(listen_that_waits_for_the_daemon_holds_up_no_other_call)
{
	daemon_start(&first, "");
	configure("DAPPLE_PEER_TIMEOUT_MS", 24 * 60 * 60 * 1000);
	struct side a;
	side_open(&a, false);
	start_listening(&a);
	daemon_signal(&first, SIGSTOP);
	pthread_t listener = start_thread(listen_in_vain, &a);
	EVENTUALLY(listening_thread && is_blocked(listening_thread));

	CHECK_OK(dat_lmr_free(new_region(&a, a.memory.bytes, 8, ALL_RIGHTS).lmr));
	stop_listening(&a);
	CHECK_FAILS(dat_evd_free(a.cr_evd), DAT_INVALID_STATE);
	side_abandon(&a);
	join_thread(listener);
	daemon_signal(&first, SIGCONT);
	daemon_finish(&first);
}

TEST(stopped_daemon_holds_up_no_call_and_reclaims_later)
{
	daemon_start(&first, "");
	struct side a, b, hasty;
	pair_connect(&a, &b);
	configure("DAPPLE_PEER_TIMEOUT_MS", options.patience_us / 20000);
	side_open(&hasty, false);
	start_listening(&a);
	floods(&a, NULL, 0);
	floods(&b, NULL, 0);
	daemon_signal(&first, SIGSTOP);

	DAT_EVD_HANDLE async_evd = NULL;
	DAT_IA_HANDLE ia;
	DAT_PSP_HANDLE psp;
	CHECK_FAILS(dat_ia_open(options.adapter, 8, &async_evd, &ia), DAT_INSUFFICIENT_RESOURCES);
	CHECK_FAILS(dat_psp_create_any(hasty.ia, &hasty.qualifier, hasty.cr_evd, DAT_PSP_CONSUMER_FLAG, &psp),
	            DAT_INSUFFICIENT_RESOURCES);
	CHECK_OK(try_connect(&hasty, &a, options.moment_us, 0, NULL));
	expect_connection_event(&hasty, DAT_CONNECTION_EVENT_TIMED_OUT);
	uint64_t start = now_us();
	stop_listening(&a);
	free_ep(&a);
	side_abandon(&a);
	side_abandon(&b);
	CHECK(now_us() - start < options.patience_us / 4);

	daemon_signal(&first, SIGCONT);
	EVENTUALLY(daemon_counter(&first, "clients") == 1 && !daemon_counter(&first, "listeners") &&
	           !daemon_counter(&first, "connections"));
	side_close(&hasty);
	daemon_finish(&first);
}

enum { LIFE_STEPS = 8 };

static void live_one_step(struct side *a, struct side *b, uint64_t step)
{
	switch (step) {
	case 0:
		side_open(b, true);
		break;
	case 1:
		start_listening(b);
		break;
	case 2:
		start_connecting(a, b);
		break;
	case 3:
		accept_next(b);
		break;
	case 4:
		expect_established(a);
		expect_established(b);
		post(a, b, READ, 0, PIECE, 0, 0);
		break;
	case 5:
		post(b, a, WRITE, 0, PIECE, 0, 0);
		break;
	case 6:
		floods(a, NULL, 0);
		floods(b, NULL, 0);
		break;
	default:
		CHECK_OK(dat_ep_disconnect(a->ep, DAT_CLOSE_ABRUPT_FLAG));
	}
}

/* The answer to an order says that the peer has got so far. Its death then finds it at a random point. */
static STEP(lives)
{
	static struct side other_end;
	static uint64_t step;
	while (step < argument)
		live_one_step(self, &other_end, step++);
}

static void kill_clients(unsigned count)
{
	static struct side nobody;
	for (unsigned round = 0; round < count; round++) {
		struct peer peer;
		peer_start(&peer, &nobody);
		peer_do(&peer, lives, round % (LIFE_STEPS + 1));
		if (random_below(4))
			peer_begin(&peer, lives, LIFE_STEPS);
		jitter();
		sleep_us(random_below(1U << random_below(11)));
		peer_kill(&peer);
	}
	expect_nothing_held(&first);
}

static bool is_back_to(struct footprint before)
{
	enum { ALLOCATOR_CACHES_KIB = 1024 };
	struct footprint now = daemon_footprint(&first);
	note("descriptors %zu/%zu, threads %zu/%zu, shared mappings %zu/%zu, pinned %zu/%zu, heap %zu/%zu",
	     now.descriptors, before.descriptors, now.threads, before.threads, now.shared_mappings,
	     before.shared_mappings, now.pinned_kib, before.pinned_kib, now.anonymous_kib,
	     before.anonymous_kib);
	/* A sanitizer keeps freed memory. AddressSanitizer reports a leak when the daemon ends. */
	return now.descriptors <= before.descriptors && now.threads <= before.threads &&
	       now.shared_mappings <= before.shared_mappings && now.pinned_kib <= before.pinned_kib &&
	       (SANITIZED || now.anonymous_kib <= before.anonymous_kib + ALLOCATOR_CACHES_KIB);
}

TEST(a_thousand_killed_clients_leave_nothing)
{
	daemon_start(&first, "");
	expect_service(); /* The adapter makes some things at their first use. */
	expect_nothing_held(&first);
	struct footprint before = daemon_footprint(&first);
	kill_clients(2 * (LIFE_STEPS + 1));
	before.anonymous_kib = daemon_footprint(&first).anonymous_kib;
	kill_clients(rounds(1000));
	EVENTUALLY(is_back_to(before));
	report("the daemon's own memory went from %zu to %zu KiB", before.anonymous_kib,
	       daemon_footprint(&first).anonymous_kib);
	expect_service();
	daemon_finish(&first);
}
