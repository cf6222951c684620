/* Two Dapple ends on a network that fails, and a peer that only seems to. */
#include "tools.h"

enum { TIMEOUT_MS = 3000, STREAM = 24 };

/* Room for a busy machine. The default timeout, or TCP's own, is far beyond it. */
enum { LATEST_MS = 3 * TIMEOUT_MS };

static struct side a, b;
static struct peer peer;

static void prepare(void)
{
	make_network();
	configure("DAPPLE_PEER_TIMEOUT_MS", TIMEOUT_MS);
}

static void expect_broken_in_time(const struct side *side, uint64_t since_us)
{
	expect_broken(side);
	uint64_t elapsed_ms = (now_us() - since_us) / 1000;
	report("BROKEN after %u ms", (unsigned)elapsed_ms);
	CHECK(elapsed_ms < LATEST_MS);
}

/* Far more than the sockets hold. */
static void post_stream(const struct side *side, const struct side *target)
{
	for (uint64_t i = 0; i < STREAM; i++)
		post(side, target, WRITE, 0, MEMORY_SIZE, i, DAT_COMPLETION_DEFAULT_FLAG);
}

/* Some may have been placed; the last cannot have been. */
static void expect_stream_cut(const struct side *side)
{
	bool flushing = false;
	for (uint64_t i = 0; i < STREAM; i++) {
		DAT_DTO_COMPLETION_EVENT_DATA completion = next_completion(side->request_evd);
		flushing |= completion.status != DAT_DTO_SUCCESS;
		CHECK_EQ(completion.user_cookie.as_64, i);
		CHECK_EQ(completion.status, flushing ? DAT_DTO_ERR_FLUSHED : DAT_DTO_SUCCESS);
	}
	CHECK(flushing);
}

TEST(five_percent_loss_loses_no_data)
{
	static const size_t lengths[] = {8, 3000, 70000, 300000};
	make_network();
	configure("DAPPLE_TCP_CRC", 1);
	drop_packets("meta l4proto tcp numgen inc mod 100 { 7, 31, 32, 64, 90 }");
	pair_connect(&a, &b);
	for (size_t i = 0; i < 3 * COUNT_OF(lengths); i++)
		for (enum op op = SEND; op <= READ; op++)
			transfer(i % 2 ? &a : &b, i % 2 ? &b : &a, op, 64, lengths[i / 3]);
	pair_part(&a, &b);
	heal();
	pair_close(&a, &b);
}

TEST(partition_breaks_an_idle_connection)
{
	prepare();
	pair_connect(&a, &b);
	post_receives(&a, 4);
	drop_packets("");
	uint64_t start = now_us();
	expect_broken_in_time(&a, start);
	expect_broken_in_time(&b, start);
	expect_flushed(&a, a.recv_evd, 0, 4);
	heal();
	pair_close(&a, &b);
}

TEST(partition_breaks_a_busy_connection)
{
	prepare();
	pair_connect(&a, &b);
	check_traffic(&a, &b);
	drop_packets("");
	uint64_t start = now_us();
	post_stream(&a, &b);
	post_send(&b, 0, 8, 0);
	expect_broken_in_time(&a, start);
	expect_broken_in_time(&b, start);
	expect_stream_cut(&a);
	expect_flushed(&b, b.request_evd, 0, 1);
	heal();
	pair_close(&a, &b);
}

TEST(partition_ends_an_attempt_to_connect)
{
	prepare();
	pair_open(&a, &b);
	start_listening(&b);
	drop_packets("");
	start_connecting(&a, &b);
	expect_connection_event(&a, DAT_CONNECTION_EVENT_UNREACHABLE);
	heal();
	pair_close(&a, &b);
}

TEST(short_outage_is_survived)
{
	make_network();
	pair_connect(&a, &b);
	drop_packets("");
	post_recv(&b, 0, MIB, 1);
	fill(a.memory.bytes, MIB, 1);
	post_send(&a, 0, MIB, 2);
	expect_quiet(a.request_evd);
	heal();
	expect_received(&b, 1, MIB);
	expect_done(&a, 2, MIB);
	check_filled(b.memory.bytes, MIB, 1);
	pair_close(&a, &b);
}

static void stay_connected_for(unsigned timeouts)
{
	DAT_EVENT event;
	DAT_COUNT more;
	CHECK_FAILS(dat_evd_wait(a.connect_evd, timeouts * TIMEOUT_MS * 1000, 1, &event, &more),
	            DAT_TIMEOUT_EXPIRED);
}

TEST(stopped_peer_keeps_its_connection_idle_and_with_a_full_window)
{
	prepare();
	peer_connect(&a, &peer);
	peer_stop(&peer);
	stay_connected_for(1);
	post_stream(&a, &peer.side);
	stay_connected_for(3); /* Until TCP probes the window less often than the timeout. */
	peer_resume(&peer);
	for (uint64_t i = 0; i < STREAM; i++)
		expect_done(&a, i, MEMORY_SIZE);
	peer_echo(&a, &peer, 100);
	peer_close(&a, &peer);
}

TEST(partition_is_noticed_behind_a_stopped_peers_full_window)
{
	prepare();
	peer_connect(&a, &peer);
	peer_stop(&peer);
	post_stream(&a, &peer.side);
	stay_connected_for(1);
	drop_packets("");
	expect_broken_in_time(&a, now_us());
	expect_stream_cut(&a);
	heal();
	peer_kill(&peer);
	side_close(&a);
}

static STEP(closes_amid_its_own_writes)
{
	post_recv(self, 0, 8, 1);
	expect_received(self, 1, 8);
	post_stream(self, other);
	side_abandon(self);
	side_open(self, true);
}

/* The goodbye is behind what the peer had queued, and a reset drawn by our writes would destroy it. */
TEST(goodbye_survives_an_adapter_that_closes_under_load)
{
	make_network();
	for (unsigned round = 0; round < rounds(5); round++) {
		peer_connect(&a, &peer);
		peer_begin(&peer, closes_amid_its_own_writes, 0);
		post_send(&a, 0, 8, STREAM);
		post_stream(&a, &peer.side);
		peer_await(&peer);
		expect_disconnected(&a);
		expect_done(&a, STREAM, 8);
		CHECK_EQ(drain(a.request_evd), STREAM);
		peer_finish(&peer);
		side_close(&a);
	}
}
