/* What someone on the path can see and do. */
#include "tap.h"

enum { SIZE = 64 };
static const uint8_t zeros[2 * SIZE];
static struct side a, b;
static struct tap tap;

static bool shows(const struct unit *unit, const void *bytes, size_t size)
{
	return memmem(unit->bytes, unit->size, bytes, size);
}

/* The record of a write to the listener, which has yet to get it. */
static struct unit intercept_write(size_t offset)
{
	fill(a.memory.bytes + offset, SIZE, 7);
	post(&a, &b, WRITE, offset, SIZE, offset, 0);
	return take_unit(tap.sockets[CALLER]);
}

static void await_write(void)
{
	EVENTUALLY(load(b.memory.bytes + SIZE - 8, 8));
	check_filled(b.memory.bytes, SIZE, 7);
}

/* Only the listener has seen anything wrong. */
static void expect_break_and_reset(size_t writes)
{
	expect_broken(&b);
	tap_close(&tap);
	expect_broken(&a);
	CHECK_EQ(drain(a.request_evd), writes);
	CHECK_OK(dat_ep_reset(a.ep));
	CHECK_OK(dat_ep_reset(b.ep));
}

TEST(capture_shows_no_payload_key_or_private_data)
{
	pair_open(&a, &b);
	tap_open(&tap, &a, &b);
	for (size_t step = 0; step < OPENING_STEPS; step++)
		CHECK(!shows(&tap.opening[step], "private data", 12) && !shows(&tap.opening[step], "MPA", 3));
	const uint32_t introduction[] = {htonl((uint32_t)getpid()), 0};
	CHECK(!shows(&tap.opening[REQUEST], introduction, sizeof introduction) &&
	      !shows(&tap.opening[REPLY], introduction, sizeof introduction));
	struct unit record = intercept_write(0);
	uint32_t key = htonl(b.memory.remote_key);
	CHECK(!shows(&record, &key, sizeof key));
	for (size_t at = 0; at < SIZE; at += 8)
		CHECK(!shows(&record, a.memory.bytes + at, 8));
	put_unit(tap.sockets[LISTENER], &record);
	await_write();
	tap_close(&tap);
	side_abandon(&a);
	side_abandon(&b);
}

TEST(capture_of_plain_iwarp_does_show_them)
{
	open_with(&a, "dapple-iwarp", 0);
	tap_call(&tap, &a);
	struct unit request = take_unit(tap.sockets[CALLER]);
	CHECK(shows(&request, "private data", 12) && shows(&request, "MPA", 3));
	side_abandon(&a);
	tap_close(&tap);
}

TEST(no_two_connections_share_a_key_pair_or_a_key)
{
	struct tap earlier;
	pair_open(&a, &b);
	for (int round = 0; round < 2; round++) {
		earlier = tap;
		tap_open(&tap, &a, &b);
		shutdown(tap.sockets[LISTENER], SHUT_WR);
		expect_break_and_reset(0);
	}
	for (size_t step = 0; step < OPENING_STEPS; step++) /* Those bytes are a point's, or ciphertext. */
		CHECK(!shows(&tap.opening[step], earlier.opening[step].bytes + 24, 8));
	pair_close(&a, &b);
}

TEST(record_with_any_byte_changed_places_nothing_and_breaks)
{
	pair_open(&a, &b);
	struct unit record = {.size = 1};
	for (size_t at = 0; at < record.size; at++) {
		note("byte %zu", at);
		tap_open(&tap, &a, &b);
		record = intercept_write(0);
		record.bytes[at] ^= (uint8_t)(1 << random_below(8));
		hear_complaints();
		put_unit(tap.sockets[LISTENER], &record);
		expect_break_and_reset(1);
		expect_complaint("was changed on the way");
		check_same(b.memory.bytes, zeros, sizeof zeros);
	}
	pair_close(&a, &b);
}

TEST(repeated_record_breaks_and_is_not_placed_again)
{
	pair_open(&a, &b);
	tap_open(&tap, &a, &b);
	struct unit record = intercept_write(0);
	put_unit(tap.sockets[LISTENER], &record);
	await_write();
	fill(b.memory.bytes, SIZE, 8);
	put_unit(tap.sockets[LISTENER], &record);
	expect_break_and_reset(1);
	check_filled(b.memory.bytes, SIZE, 8);
	pair_close(&a, &b);
}

TEST(record_out_of_order_breaks)
{
	pair_open(&a, &b);
	tap_open(&tap, &a, &b);
	intercept_write(0);
	struct unit second = intercept_write(SIZE);
	put_unit(tap.sockets[LISTENER], &second);
	expect_break_and_reset(2);
	check_same(b.memory.bytes, zeros, sizeof zeros);
	pair_close(&a, &b);
}

TEST(cut_stream_is_no_disconnect_and_places_no_part_of_a_record)
{
	pair_open(&a, &b);
	for (size_t missing = 0; missing < 2; missing++) {
		tap_open(&tap, &a, &b);
		struct unit record = intercept_write(0);
		record.size = missing ? record.size - 1 : 0;
		put_unit(tap.sockets[LISTENER], &record);
		shutdown(tap.sockets[LISTENER], SHUT_WR);
		expect_break_and_reset(1);
		check_same(b.memory.bytes, zeros, sizeof zeros);
	}
	pair_close(&a, &b);
}

TEST(record_that_arrives_byte_by_byte_is_placed)
{
	pair_open(&a, &b);
	tap_open(&tap, &a, &b);
	struct unit record = intercept_write(0);
	for (size_t at = 0; at < record.size; at++) {
		check_same(b.memory.bytes, zeros, sizeof zeros);
		put_unit(tap.sockets[LISTENER], &(struct unit){1, {record.bytes[at]}});
		expect_empty(b.recv_evd);
	}
	await_write();
	tap_close(&tap);
	side_abandon(&a);
	side_abandon(&b);
}

TEST(opening_with_any_byte_changed_makes_no_connection)
{
	configure("DAPPLE_CONNECT_RETRY_MS", 0);
	pair_open(&a, &b);
	for (unsigned step = GREETING; step <= REPLY; step++) {
		struct unit *unit = &tap.opening[step];
		for (size_t at = 0, size = 1; at < size; at++) {
			note("byte %zu of step %u", at, step);
			tap_open_until(&tap, &a, &b, step);
			int target = tap_intercept(&tap, &b, step);
			size = unit->size;
			unit->bytes[at] ^= 0x04;
			put_unit(target, unit);
			close(tap.door);
			/* A listener may say that it refuses. A caller says no more. */
			CHECK(await_end(target) < (step == GREETING ? 48U : 1U));
			close(tap.sockets[step % 2]);
			expect_connection_event(&a, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
			CHECK_OK(dat_ep_reset(a.ep));
			if (step == REPLY) {
				expect_connection_event(&b, DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
				CHECK_OK(dat_ep_reset(b.ep));
			}
			expect_empty(b.cr_evd);
		}
	}
	pair_close(&a, &b);
}

TEST(replayed_recording_makes_no_event)
{
	pair_open(&a, &b);
	tap_open(&tap, &a, &b);
	int socket = dial_port(b.qualifier);
	put_unit(socket, &tap.opening[GREETING]);
	CHECK_EQ(take_unit(socket).size, tap.opening[WELCOME].size);
	put_unit(socket, &tap.opening[REQUEST]);
	CHECK_EQ(await_end(socket), 0);
	expect_quiet(b.cr_evd);

	struct side caller;
	struct tap impostor;
	side_open(&caller, false);
	tap_call(&impostor, &caller);
	take_unit(impostor.sockets[CALLER]);
	put_unit(impostor.sockets[CALLER], &tap.opening[WELCOME]);
	CHECK_EQ(await_end(impostor.sockets[CALLER]), 0);
	close(impostor.door);
	expect_connection_event(&caller, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	side_close(&caller);
	tap_close(&tap);
	side_abandon(&a);
	side_abandon(&b);
}

/* An acceptance, and a program's rejection with its data. */
TEST(plain_answer_leads_to_no_plain_text_and_is_not_believed)
{
	static const struct unit replies[] = {
		{20, "MPA ID Rep Frame\x00\x01\x00\x00"},
		{25, "MPA ID Rep Frame\x20\x01\x00\x05\x02\x00\x02\x00!"},
	};
	side_open(&a, false);
	for (size_t i = 0; i < 2; i++) {
		tap_call(&tap, &a);
		take_unit(tap.sockets[CALLER]);
		put_unit(tap.sockets[CALLER], &replies[i]);
		CHECK_EQ(await_end(tap.sockets[CALLER]), 0);
		CHECK_EQ(
			expect_connection_event(&a, DAT_CONNECTION_EVENT_NON_PEER_REJECTED).private_data_size,
			0);
		CHECK_OK(dat_ep_reset(a.ep));
		close(tap.door);
	}
	side_close(&a);
}

/* As a standard listener does, and Dapple 0.1. */
TEST(hanging_up_leads_to_no_plain_text_and_the_cure_is_named)
{
	side_open(&a, false);
	hear_complaints();
	tap_call(&tap, &a);
	for (int dial = 0; dial < 3; dial++) {
		int socket = dial ? accept(tap.door, NULL, NULL) : tap.sockets[CALLER];
		struct unit first = take_unit(socket);
		CHECK(shows(&first, "Dapple Noise1 v2", 16));
		close(socket);
	}
	expect_connection_event(&a, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	expect_complaint("Dapple 0.1, set DAPPLE_IA=dapple-iwarp");
	close(tap.door);
	side_close(&a);
}
