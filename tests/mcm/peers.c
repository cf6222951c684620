/* Whoever can reach the fabric gets what is meant for it, and keeps nothing from others for long. */
#include "raw.h"

#include <signal.h>

enum { SIZE = 5000, SCRATCH = 2 * MIB };

static struct daemon mpxyd, far;

static DAT_DTO_COMPLETION_STATUS reach(const struct raw *raw, enum op op, struct grant grant,
                                       DAT_SEG_LENGTH size)
{
	const struct region *memory = &raw->side.memory;
	DAT_LMR_TRIPLET local = local_span(memory, SCRATCH, size);
	fill(memory->bytes + SCRATCH, size, 0);
	CHECK_OK(
		try_post(&raw->side, op, 1, &local, (DAT_RMR_TRIPLET){grant.address, size, grant.key}, 0, 0));
	return next_completion(raw->side.request_evd).status;
}

static struct grant be_offered(struct raw *raw, const struct side *client, enum op op, size_t size,
                               uint64_t seed)
{
	fill(client->memory.bytes, size, seed);
	post(client, &raw->side, op, 0, size, seed, 0);
	return raw_hear_descriptor(raw);
}

enum trespass {
	PAST_THE_END,
	BEFORE_THE_START,
	WRITE_TO_DATA,
	READ_OF_ROOM,
	OTHERS_ADDRESS,
	OTHERS_GRANT,
	TOO_LATE,
	TRESPASSES
};

TEST(grant_opens_its_own_bytes_one_way_to_one_connection_until_completed)
{
	daemon_start(&mpxyd, "");
	struct side client;
	struct raw raw, honest;
	side_open(&client, false);
	start_listening(&client);
	struct side sibling = sibling_of(&client);
	raw_open(&raw);
	raw_open(&honest);
	raw_connect(&honest, &sibling);
	const struct grant secret = be_offered(&honest, &sibling, WRITE, SIZE, 1);
	for (enum trespass trespass = 0; trespass < TRESPASSES; trespass++) {
		note("trespass %d", trespass);
		raw_connect(&raw, &client);
		bool fetches = trespass == READ_OF_ROOM;
		const struct grant own = be_offered(&raw, &client, fetches ? READ : WRITE, SIZE, 2);
		CHECK_EQ(reach(&raw, fetches ? WRITE : READ, own, SIZE), DAT_DTO_SUCCESS);
		if (trespass == TOO_LATE) {
			raw_complete(&raw);
			expect_done(&client, 2, SIZE);
		}
		const struct grant tried = {trespass == OTHERS_ADDRESS || trespass == OTHERS_GRANT
		                                    ? secret.address
		                                    : own.address + (trespass == PAST_THE_END) -
		                                              (trespass == BEFORE_THE_START),
		                            .key = trespass == OTHERS_GRANT ? secret.key : own.key};
		CHECK(reach(&raw, trespass == WRITE_TO_DATA ? WRITE : READ, tried, SIZE) != DAT_DTO_SUCCESS);
		check_filled(raw.side.memory.bytes + SCRATCH, SIZE, 0);
		raw_expect_end(&raw);
		expect_broken(&client);
		drain(client.request_evd);
		CHECK_OK(dat_ep_reset(client.ep));
	}
	CHECK_EQ(reach(&honest, READ, secret, SIZE), DAT_DTO_SUCCESS);
	check_filled(honest.side.memory.bytes + SCRATCH, SIZE, 1);
	side_abandon(&honest.side);
	side_abandon(&raw.side);
	side_abandon(&client);
	daemon_finish(&mpxyd);
}

TEST(read_that_is_completed_without_an_answer_brings_nothing_of_an_earlier_peer)
{
	static const size_t lengths[] = {MAX_INLINE, SIZE};
	daemon_start(&mpxyd, "proxy_tx_depth 2");
	struct side client, earlier;
	struct raw raw;
	pair_open(&client, &earlier);
	start_listening(&client);
	start_connecting(&earlier, &client);
	accept_next(&client);
	expect_established(&client);
	expect_established(&earlier);
	for (size_t i = 0; i < 4; i++)
		transfer(&client, &earlier, READ, 0, lengths[i / 2]);
	pair_part(&earlier, &client);
	CHECK_OK(dat_ep_reset(client.ep));
	EVENTUALLY(!daemon_counter(&mpxyd, "connections"));
	sleep_us(options.moment_us); /* The next connection gets the same rings once the client has let go. */

	raw_open(&raw);
	raw_connect(&raw, &client);
	for (size_t i = 0; i < COUNT_OF(lengths); i++) {
		be_offered(&raw, &client, READ, lengths[i], 1);
		raw_complete(&raw);
		expect_done(&client, 1, lengths[i]);
		for (size_t at = 0; at < lengths[i]; at++)
			CHECK_EQ(client.memory.bytes[at], 0);
	}
	side_close(&earlier);
	side_abandon(&client);
	side_abandon(&raw.side);
	daemon_finish(&mpxyd);
}

/* A peer may reuse a slot once it has the answer, and a card can tell the daemon of that write much later. */
TEST(slot_is_reused_before_the_write_of_its_answer_completes)
{
	enum { READS = 4, SEGMENT = 8192 };
	REQUIRE(!strcmp(fabric_name(), "dapple-tcp"), "a send must wait for its receive");
	daemon_start(&mpxyd, "proxy_tx_depth 2\nbuffer_segment_size 8192");
	struct side client;
	struct raw raw;
	side_open(&client, false);
	start_listening(&client);
	raw_open(&raw);
	raw_connect(&raw, &client);
	raw_go_deaf(&raw, &client);
	uint64_t announced = daemon_counter(&mpxyd, "descriptors_out");
	post_send(&client, 0, 0, 1);
	EVENTUALLY(daemon_counter(&mpxyd, "descriptors_out") > announced);

	/* The daemon registers each answer as it posts its write, which waits behind that batch. */
	uint64_t regions = daemon_counter(&mpxyd, "regions");
	fill(client.memory.bytes + SCRATCH, READS * SEGMENT, 1);
	for (size_t i = 0; i < READS; i++) {
		raw_say_read(&raw, &client, SCRATCH + i * SEGMENT, SEGMENT);
		EVENTUALLY(daemon_counter(&mpxyd, "regions") == regions + i + 1);
	}
	CHECK_EQ(daemon_counter(&mpxyd, "segments"), READS);

	raw_hear_completions(&raw);
	check_filled(raw.side.memory.bytes + SCRATCH, READS * SEGMENT, 1);
	raw_complete(&raw);
	expect_done(&client, 1, 0);
	EVENTUALLY(!daemon_counter(&mpxyd, "segments"));
	side_abandon(&raw.side);
	side_abandon(&client);
	daemon_finish(&mpxyd);
}

TEST(data_that_comes_before_the_caller_is_established_is_held)
{
	daemon_start(&mpxyd, "");
	struct side client;
	struct raw raw;
	side_open(&client, false);
	raw_open(&raw);
	post_recv(&client, 0, 8, 1);
	raw_take_call(&raw, &client);
	raw_hear_descriptor(&raw);
	raw_say(&raw, STEP_ACCEPT);
	raw_hear_descriptor(&raw);
	raw_complete(&raw);
	raw_say(&raw, SEND);
	expect_quiet(client.connect_evd);
	expect_empty(client.recv_evd);
	raw_complete(&raw);
	expect_established(&client);
	expect_received(&client, 1, 0);
	side_abandon(&raw.side);
	side_abandon(&client);
	daemon_finish(&mpxyd);
}

TEST(unanswered_callers_take_half_of_a_client_and_silent_ones_give_way)
{
	enum { HALF = 4 };
	daemon_start(&mpxyd, "max_connections 8");
	struct side client, other;
	struct raw callers[HALF + 1];
	pair_open(&client, &other);
	start_listening(&client);
	for (size_t i = 0; i <= HALF; i++) {
		raw_open(&callers[i]);
		raw_call(&callers[i], &client);
		if (i != 1) {
			raw_say(&callers[i], STEP_REQUEST);
			expect_connection_request(&client);
		}
	}
	raw_expect_end(&callers[1]);

	start_connecting(&other, &client);
	expect_connection_event(&other, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	CHECK_EQ(daemon_counter(&mpxyd, "refusals"), 1);
	CHECK_OK(dat_ep_reset(other.ep));
	start_listening(&other);
	start_connecting(&client, &other);
	accept_next(&other);
	expect_established(&client);
	expect_established(&other);
	check_traffic(&client, &other);
	for (size_t i = 0; i <= HALF; i++)
		side_abandon(&callers[i].side);
	side_abandon(&other);
	side_abandon(&client);
	daemon_finish(&mpxyd);
}

TEST(stopped_daemon_loses_a_connection_only_when_others_wait_for_its_segments)
{
	REQUIRE(!strcmp(fabric_name(), "dapple-tcp"), "a device serves reads for a stopped process");
	const unsigned timeout_us = options.patience_us / 10;
	configure("DAPPLE_PEER_TIMEOUT_MS", timeout_us / 1000);
	daemon_start(&mpxyd, "buffer_pool_mb 1\nbuffer_segment_size 1048576");
	CHECK(unsetenv("DAPPLE_PEER_TIMEOUT_MS") == 0);
	daemon_start(&far, "");
	struct side client, stopped, near;
	pair_connect_across(&mpxyd, &client, &far, &stopped);
	daemon_use(&mpxyd);
	side_open(&near, false);
	struct side sibling = sibling_of(&client);
	pair_join(&sibling, &near);

	uint64_t before = daemon_counter(&far, "descriptors_out");
	daemon_signal(&mpxyd, SIGSTOP);
	post(&stopped, &client, WRITE, 0, SIZE, 0, 0);
	EVENTUALLY(daemon_counter(&far, "descriptors_out") > before);
	daemon_signal(&far, SIGSTOP);
	daemon_signal(&mpxyd, SIGCONT);
	EVENTUALLY(daemon_counter(&mpxyd, "segments"));
	sleep_us(timeout_us + timeout_us / 4);
	expect_empty(client.connect_evd);

	transfer(&near, &sibling, WRITE, MIB, SIZE);
	expect_broken(&client);
	daemon_signal(&far, SIGCONT);
	expect_broken(&stopped);
	side_abandon(&near);
	side_abandon(&stopped);
	side_abandon(&client);
	daemon_finish(&mpxyd);
	daemon_finish(&far);
}
