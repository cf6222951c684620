/* Rings and pools that are full make transfers wait, and do nothing worse. */
#include "daemon.h"

#include <signal.h>
#include <time.h>

static struct daemon first, second;

static void join_sibling(struct side *a, struct side *b, struct side *next_a, struct side *next_b)
{
	start_listening(b);
	*next_a = sibling_of(a);
	*next_b = sibling_of(b);
	start_connecting(next_a, next_b);
	accept_next(next_b);
	expect_established(next_a);
	expect_established(next_b);
}

static void part_sibling(struct side *a, struct side *b)
{
	pair_part(a, b);
	free_ep(a);
	free_ep(b);
}

static void finish(struct side *a, struct side *b)
{
	EVENTUALLY(!daemon_counter(&first, "segments") && !daemon_counter(&second, "segments"));
	pair_close(a, b);
	daemon_finish(&first);
	daemon_finish(&second);
}

static void start(struct side *a, const char *first_settings, struct side *b, const char *second_settings)
{
	daemon_start(&first, first_settings);
	daemon_start(&second, second_settings);
	pair_connect_across(&first, a, &second, b);
}

TEST(daemons_of_different_sizes_agree)
{
	struct side a, b;
	start(&a, "proxy_rx_depth 512\nbuffer_segment_size 1048576\nbuffer_inline_threshold 0", &b,
	      "proxy_tx_depth 3\nbuffer_segment_size 10000\nmcm_rr_max_pending 1\nmcm_wc_max 1");
	for (enum op op = SEND; op <= READ; op++) {
		for (size_t i = 0; i < SIZE_COUNT; i++) {
			transfer(&a, &b, op, 3, sizes[i]);
			transfer(&b, &a, op, 3, sizes[i]);
		}
	}
	CHECK(!strcmp(named_attribute(&a, "DAT_IB_CONNECTIVITY_MODE"), "PROXY"));
	CHECK(daemon_counter(&first, "bytes_out") > 3 * LARGE);
	CHECK_EQ(daemon_counter(&first, "bytes_out"), daemon_counter(&second, "bytes_in"));
	finish(&a, &b);
}

/* Each batch is all posted before its first receive is, with one completion at its end. */
static void stream_to_slow_receivers(const char *settings, unsigned batches, size_t most)
{
	enum { LINKS = 2, BATCH = 8 };
	struct side a[LINKS], b[LINKS];
	start(&a[0], settings, &b[0], settings);
	join_sibling(&a[0], &b[0], &a[1], &b[1]);
	const size_t room = MEMORY_SIZE / LINKS / BATCH;
	for (uint64_t batch = 0; batch < batches; batch++) {
		size_t lengths[LINKS * BATCH];
		for (size_t i = 0; i < COUNT_OF(lengths); i++) {
			lengths[i] = random_below((uint32_t)most >> random_below(12));
			fill(a->memory.bytes + i * room, lengths[i], batch + i);
			CHECK_OK(try_send(&a[i % LINKS], i * room, lengths[i], i,
			                  i / LINKS == BATCH - 1 ? 0 : DAT_COMPLETION_SUPPRESS_FLAG));
		}
		for (size_t i = 0; i < COUNT_OF(lengths); i++) {
			jitter();
			post_recv(&b[i % LINKS], i * room, room, i);
			expect_received(&b[i % LINKS], i, lengths[i]);
			check_filled(b->memory.bytes + i * room, lengths[i], batch + i);
			if (i / LINKS == BATCH - 1)
				expect_done(&a[i % LINKS], i, lengths[i]);
		}
	}
	part_sibling(&a[1], &b[1]);
	finish(&a[0], &b[0]);
}

TEST(slow_receiver_gets_every_byte_of_many_rings_full)
{
	stream_to_slow_receivers("proxy_tx_depth 8\nbuffer_segment_size 8192", 10 + rounds(100), 256 * KIB);
}

TEST(two_slots_serve_two_endpoints)
{
	stream_to_slow_receivers(TINY_RINGS, 2 + rounds(50), 256 * KIB);
}

/* The peer reuses a read's slot as soon as it has the answer, which can be before the daemon knows. */
TEST(two_slots_carry_huge_transfers_both_ways_at_once)
{
	struct side a, b;
	start(&a, TINY_RINGS, &b, TINY_RINGS);
	for (uint64_t round = 0; round < rounds(5); round++) {
		fill(a.memory.bytes, 2 * MIB, round);
		fill(b.memory.bytes + 2 * MIB, 2 * MIB, round + 1);
		post(&a, &b, READ, 2 * MIB, MIB, 0, 0);
		post(&b, &a, READ, 0, MIB, 0, 0);
		post(&a, &b, WRITE, MIB, MIB, 1, 0);
		post(&b, &a, WRITE, 3 * MIB, MIB, 1, 0);
		for (uint64_t cookie = 0; cookie < 2; cookie++) {
			expect_done(&a, cookie, MIB);
			expect_done(&b, cookie, MIB);
		}
		check_filled(b.memory.bytes, 2 * MIB, round);
		check_filled(a.memory.bytes + 2 * MIB, 2 * MIB, round + 1);
	}
	finish(&a, &b);
}

TEST(write_with_immediate_in_many_segments_completes_once)
{
	struct side a, b;
	start(&a, TINY_RINGS, &b, "");
	fill(a.memory.bytes, MIB + 1, 1);
	post_recv(&b, 0, 0, 7);
	post(&a, &b, WRITE_IMMEDIATE, 0, MIB + 1, 8, 0);
	DAT_EVENT arrival = expect_received(&b, 7, MIB + 1);
	check_filled(b.memory.bytes, MIB + 1, 1);
	CHECK_EQ(extension_data(&arrival).val.immed.data, 1);
	expect_done(&a, 8, MIB + 1);
	CHECK(daemon_counter(&second, "descriptors_in") > MIB / 4096);
	finish(&a, &b);
}

TEST(graceful_disconnect_delivers_what_the_daemons_hold)
{
	enum { MESSAGES = 8, SIZE = 400 * 1024 };
	struct side a, b;
	start(&a, "", &b, "");
	for (size_t i = 0; i < MESSAGES; i++) {
		fill(a.memory.bytes + i * SIZE, SIZE, i);
		post_send(&a, i * SIZE, SIZE, i);
	}
	EVENTUALLY(daemon_counter(&second, "segments"));
	CHECK_OK(dat_ep_disconnect(a.ep, DAT_CLOSE_GRACEFUL_FLAG));
	for (size_t i = 0; i < MESSAGES; i++)
		post_recv(&b, i * SIZE, SIZE, i);
	expect_disconnected(&b);
	expect_disconnected(&a);
	CHECK_EQ(expect_each_once(b.recv_evd, MESSAGES), MESSAGES);
	CHECK_EQ(expect_each_once(a.request_evd, MESSAGES), MESSAGES);
	for (size_t i = 0; i < MESSAGES; i++)
		check_filled(b.memory.bytes + i * SIZE, SIZE, i);
	finish(&a, &b);
}

/* Or a server that counts its ESTABLISHED events could find a DISCONNECTED among them. */
TEST(caller_is_not_established_before_its_acceptor)
{
	daemon_start(&first, "");
	struct side side;
	struct peer peer;
	side_open(&side, false);
	peer_start(&peer, &side);
	peer_do(&peer, listens, 0);
	start_connecting(&side, &peer.side);
	EVENTUALLY(daemon_counter(&first, "descriptors_in") == 1);
	daemon_signal(&first, SIGSTOP);
	peer_do(&peer, accepts, 0);
	peer_stop(&peer);
	daemon_signal(&first, SIGCONT);
	EVENTUALLY(daemon_counter(&first, "descriptors_in") == 3);
	expect_quiet(side.connect_evd);
	peer_resume(&peer);
	expect_established(&side);
	peer_do(&peer, sees_event, DAT_CONNECTION_EVENT_ESTABLISHED);
	peer_close(&side, &peer);
	daemon_finish(&first);
}

TEST(stopped_client_with_full_queues_delays_nobody)
{
	enum { WRITES = 200 };
	daemon_start(&first, "");
	struct side side;
	struct peer peer;
	peer_connect(&side, &peer);
	peer_stop(&peer);
	for (unsigned i = 0; i < WRITES; i++)
		post(&side, &peer.side, WRITE, 0, 256 * KIB, i, 0);
	EVENTUALLY(daemon_counter(&first, "segments"));
	expect_service();
	CHECK(daemon_counter(&first, "bytes_in") < 4 * MIB); /* No more than the sender's pool was taken. */
	expect_empty(side.request_evd);
	peer_resume(&peer);
	CHECK_EQ(expect_each_once(side.request_evd, WRITES), WRITES);
	peer_close(&side, &peer);
	daemon_finish(&first);
}

TEST(waiting_sends_that_hold_the_whole_pool_block_no_other_transfer)
{
	enum { STUCK = 6 };
	struct side a, b, stuck_a[STUCK], stuck_b[STUCK];
	start(&a, TINY_POOL, &b, TINY_POOL);
	for (unsigned i = 0; i < STUCK; i++) {
		join_sibling(&a, &b, &stuck_a[i], &stuck_b[i]);
		post_send(&stuck_a[i], 3 * MIB, MIB, i);
	}
	for (enum op op = SEND; op <= READ; op++) {
		transfer(&a, &b, op, 0, 100 * KIB);
		transfer(&b, &a, op, 0, 100 * KIB);
		transfer(&stuck_b[0], &stuck_a[0], op, 0, 100 * KIB);
	}
	for (unsigned i = 0; i < STUCK; i++) {
		post_recv(&stuck_b[i], 3 * MIB, MIB, i);
		expect_received(&stuck_b[i], i, MIB);
		expect_done(&stuck_a[i], i, MIB);
		part_sibling(&stuck_a[i], &stuck_b[i]);
	}
	finish(&a, &b);
}

TEST(small_messages_share_a_segment)
{
	enum { MESSAGES = 30, SIZE = 4000 };
	struct side a, b;
	start(&a, "", &b, "");
	uint64_t before = daemon_counter(&second, "bytes_in");
	for (size_t i = 0; i < MESSAGES; i++) {
		fill(a.memory.bytes + i * SIZE, SIZE, i);
		post_send(&a, i * SIZE, SIZE, i);
	}
	EVENTUALLY(daemon_counter(&second, "bytes_in") - before == MESSAGES * SIZE);
	CHECK_EQ(daemon_counter(&second, "segments"), 1);
	for (size_t i = 0; i < MESSAGES; i++) {
		post_recv(&b, i * SIZE, SIZE, i);
		expect_received(&b, i, SIZE);
		check_filled(b.memory.bytes + i * SIZE, SIZE, i);
	}
	CHECK_EQ(expect_each_once(a.request_evd, MESSAGES), MESSAGES);
	finish(&a, &b);
}

TEST(all_to_all_exhausts_the_pools_and_leaves_them_whole)
{
	enum { CLIENTS = 4, OTHERS = CLIENTS - 1, SIZE = 1000 * 1024 };
	struct side clients[CLIENTS], ends[CLIENTS][CLIENTS];
	daemon_start(&first, "buffer_pool_mb 1\nbuffer_segment_size 524288");
	for (size_t i = 0; i < CLIENTS; i++) {
		side_open(&clients[i], false);
		for (size_t j = 0; j < i; j++)
			join_sibling(&clients[i], &clients[j], &ends[i][j], &ends[j][i]);
	}
	for (uint64_t round = 0; round < 2 + rounds(10); round++) {
		for (size_t i = 0; i < CLIENTS; i++) {
			fill(clients[i].memory.bytes + i * SIZE, SIZE, round + i);
			for (size_t j = 0; j < CLIENTS; j++)
				if (j != i)
					post(&ends[i][j], &clients[j], WRITE, i * SIZE, SIZE, round, 0);
		}
		for (size_t i = 0; i < CLIENTS * OTHERS; i++)
			CHECK_EQ(next_completion(clients[i / OTHERS].request_evd).status, DAT_DTO_SUCCESS);
		for (size_t i = 0; i < CLIENTS * CLIENTS; i++)
			check_filled(clients[i / CLIENTS].memory.bytes + i % CLIENTS * SIZE, SIZE,
			             round + i % CLIENTS);
		EVENTUALLY(!daemon_counter(&first, "segments"));
	}
	/* With a segment lost, this would take thousands of small descriptors. */
	uint64_t before = daemon_counter(&first, "descriptors_out");
	transfer(&ends[0][1], &ends[1][0], WRITE, 0, SIZE);
	CHECK_EQ(daemon_counter(&first, "descriptors_out") - before, 2);
	for (size_t i = 0; i < CLIENTS; i++)
		for (size_t j = 0; j < i; j++)
			part_sibling(&ends[i][j], &ends[j][i]);
	for (size_t i = 0; i < CLIENTS; i++)
		side_close(&clients[i]);
	daemon_finish(&first);
}

static bool daemon_sleeps(void)
{
	clockid_t clock;
	struct timespec before, after;
	CHECK(clock_getcpuclockid(first.pid, &clock) == 0 && clock_gettime(clock, &before) == 0);
	sleep_us(250000);
	CHECK(clock_gettime(clock, &after) == 0);
	return (after.tv_sec - before.tv_sec) * 1000000000 + after.tv_nsec - before.tv_nsec < 2500000;
}

TEST(daemon_sleeps_with_a_send_held_up_and_after_a_death)
{
	daemon_start(&first, "");
	struct side side;
	struct peer peer;
	peer_connect(&side, &peer);
	peer_echo(&side, &peer, LARGE);
	post_send(&side, 0, LARGE, 0);
	EVENTUALLY(daemon_sleeps());
	peer_kill(&peer);
	expect_broken(&side);
	expect_flushed(&side, side.request_evd, 0, 1);
	EVENTUALLY(daemon_sleeps());
	side_close(&side);
	daemon_finish(&first);
}
