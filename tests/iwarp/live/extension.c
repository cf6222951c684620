/* The extension as docs/internals/iwarp-format.md gives it, spoken by the mock. These bytes must never
 * change. */
#include "mock.h"

enum notice { HELLO = 0x44415001, ACK, LONG_WRITE, WRITE_NOTIFY, STOP, REWOUND, GO, GOODBYE };

static struct side side;
static struct mock mock;

static void put_notice(enum notice notice, uint64_t value)
{
	mock_put(&mock, (struct frame){WIRE_WRITE, .key = notice, .offset = value});
}

static void expect_notice(enum notice notice, uint64_t value)
{
	struct frame frame = mock_get(&mock, WIRE_WRITE);
	CHECK(!frame.length && !frame.more);
	CHECK_EQ(frame.key, notice);
	CHECK_EQ(frame.offset, value);
}

static void join(uint64_t version)
{
	side_open(&side, false);
	mock_request(&mock, &side,
	             (struct start){ENHANCED, 2, PEER_TO_PEER | 4, .ord = RTR_BY_WRITE | RTR_BY_READ | 4});
	mock_put(&mock, read_request(HELLO, version << 32 | 20000, 0));
	expect_notice(HELLO, (uint64_t)1 << 32 | 20000);
	mock_get(&mock, WIRE_READ_RESPONSE);
	expect_established(&side);
}

static void part(void)
{
	put_notice(GOODBYE, 0);
	expect_disconnected(&side);
	mock_expect_end(&mock);
	side_close(&side);
}

static void put_text(enum wire_opcode opcode, const char *text)
{
	struct frame frame = {opcode, .length = strlen(text), .payload = (const uint8_t *)text};
	if (opcode == WIRE_WRITE) {
		frame.key = side.memory.remote_key;
		frame.offset = (uintptr_t)side.memory.bytes + 64;
	}
	mock_put(&mock, frame);
}

TEST(later_version_falls_back_and_a_disconnect_says_goodbye)
{
	join(2);
	CHECK_OK(dat_ep_disconnect(side.ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_disconnected(&side);
	expect_notice(GOODBYE, 0);
	mock_expect_end(&mock);
	side_close(&side);
}

TEST(end_without_a_goodbye_is_a_death)
{
	join(1);
	close(mock.fd);
	expect_broken(&side);
	side_close(&side);
}

TEST(request_completes_when_acknowledged_and_not_before)
{
	join(1);
	post(&side, &side, WRITE_IMMEDIATE, 0, 5, 1, DAT_COMPLETION_DEFAULT_FLAG);
	expect_notice(WRITE_NOTIFY, 5);
	CHECK_EQ(mock_get(&mock, WIRE_WRITE).length, 5);
	struct frame immediate = mock_get(&mock, WIRE_IMMEDIATE);
	CHECK(immediate.length == 8 && get_big(immediate.payload, 8) == (uint64_t)1 << 32);
	post(&side, &side, WRITE, 0, 100000, 2, DAT_COMPLETION_DEFAULT_FLAG);
	expect_notice(LONG_WRITE, 100000);
	CHECK_EQ(mock_get_message(&mock, WIRE_WRITE, (uintptr_t)side.memory.bytes, side.memory.bytes + MIB),
	         100000);
	expect_quiet(side.request_evd);
	put_notice(ACK, 2);
	expect_done(&side, 1, 5);
	expect_done(&side, 2, 100000);
	part();
}

/* Polls that find work take the connection from the service thread. */
static void join_and_poll(void)
{
	join(1);
	for (uint64_t i = 0; i < 100; i++) {
		post_recv(&side, 0, 64, i);
		put_text(WIRE_SEND, "poll");
		DAT_EVENT event;
		SPIN_UNTIL(dat_evd_dequeue(side.recv_evd, &event) == DAT_SUCCESS);
		SPIN_UNTIL(dat_evd_dequeue(side.recv_evd, &event) != DAT_SUCCESS && mock_has_input(&mock, 0));
		expect_notice(ACK, i + 2);
	}
}

static void expect_sends_have_left(uint64_t count)
{
	enum { REPLY_BYTES = 24, SEND_BYTES = 32 };
	CHECK(mock_bytes_sent_to(&mock) >= REPLY_BYTES + mock.position + count * SEND_BYTES);
}

static void take_sends(uint64_t first, uint64_t count)
{
	for (uint64_t i = 0; i < count; i++)
		mock_get(&mock, WIRE_SEND);
	put_notice(ACK, first + count);
	for (uint64_t i = 0; i < count; i++)
		expect_done(&side, i, 8);
}

/* MVAPICH2 posts its last messages, and then lets the peer free their buffers, with no poll between. */
TEST(a_few_posts_leave_at_once_also_after_a_stream)
{
	enum { STREAM = 40, FEW = 16 };
	join_and_poll();
	for (uint64_t i = 0; i < STREAM; i++)
		post_send(&side, 0, 8, i);
	take_sends(0, STREAM);
	for (uint64_t round = 0; round < 8; round++) {
		for (uint64_t start = now_us(); now_us() - start < 250;)
			expect_empty(side.request_evd);
		for (uint64_t i = 0; i < FEW; i++) {
			post_send(&side, 0, 8, i);
			expect_sends_have_left(i + 1);
		}
		take_sends(STREAM + round * FEW, FEW);
	}
	part();
}

/* Such a program looks as if it were always in the middle of a burst. */
TEST(slow_posts_between_polls_are_not_gathered_for_long)
{
	enum { POSTS = 32 };
	join_and_poll();
	for (uint64_t i = 0; i < POSTS; i++) {
		post_send(&side, 0, 8, i);
		for (uint64_t start = now_us(); now_us() - start < 50;)
			;
		expect_empty(side.request_evd);
		expect_sends_have_left(i + 1);
	}
	take_sends(0, POSTS);
	part();
}

TEST(stream_of_longer_posts_leaves_in_order_with_no_poll)
{
	enum { POSTS = 60, SIZE = 256, FRAME = SIZE + 24, MOST_WAITING = 24 };
	join_and_poll();
	for (uint64_t i = 0; i < POSTS; i++) {
		fill(side.memory.bytes + i * SIZE, SIZE, i);
		post_send(&side, i * SIZE, SIZE, i);
		CHECK(mock_bytes_sent_to(&mock) + (size_t)MOST_WAITING * FRAME >=
		      mock.position + (i + 1) * FRAME);
	}
	for (uint64_t i = 0; i < POSTS; i++)
		check_filled(mock_get(&mock, WIRE_SEND).payload, SIZE, i);
	put_notice(ACK, POSTS);
	for (uint64_t i = 0; i < POSTS; i++)
		expect_done(&side, i, SIZE);
	part();
}

TEST(stream_of_longer_posts_leaves_before_its_endpoint_is_freed)
{
	enum { POSTS = 30, SIZE = 256 };
	join_and_poll();
	for (uint64_t i = 0; i < POSTS; i++)
		post_send(&side, 0, SIZE, i);
	free_ep(&side);
	for (uint64_t i = 0; i < POSTS; i++)
		CHECK_EQ(mock_get(&mock, WIRE_SEND).length, SIZE);
	expect_notice(GOODBYE, 0);
	mock_expect_end(&mock);
	side_close(&side);
}

TEST(acknowledgement_of_too_much_is_a_breach)
{
	join(1);
	post_send(&side, 0, 8, 0);
	mock_get(&mock, WIRE_SEND);
	put_notice(ACK, 2);
	mock_expect_terminate(&mock, 0x0207);
	expect_broken(&side);
	expect_flushed(&side, side.request_evd, 0, 1);
	side_close(&side);
}

TEST(immediate_data_without_its_write_is_a_breach)
{
	join(1);
	post_receives(&side, 1);
	put_notice(WRITE_NOTIFY, UINT32_MAX);
	put_text(WIRE_IMMEDIATE, "12345678");
	mock_expect_terminate(&mock, 0x0207);
	expect_broken(&side);
	expect_flushed(&side, side.recv_evd, 0, 1);
	side_close(&side);
}

TEST(receiver_stops_a_send_that_has_no_receive)
{
	join(1);
	put_text(WIRE_SEND, "early");
	put_text(WIRE_WRITE, "!");
	expect_notice(STOP, 0);
	put_notice(REWOUND, 0);
	mock_await_reader(&mock);
	post_recv(&side, 0, 64, 1);
	expect_notice(GO, 0);
	CHECK_EQ(load(side.memory.bytes + 64, 1), 0);
	put_text(WIRE_SEND, "again");
	expect_notice(ACK, 2); /* The RTR was the first. */
	expect_received(&side, 1, 5);
	check_same(side.memory.bytes, (const uint8_t *)"again", 5);
	part();
}

TEST(sender_rewinds_and_starts_again_slowly)
{
	join(1);
	for (size_t i = 1; i <= 3; i++) {
		post_send(&side, 0, i, i);
		mock_get(&mock, WIRE_SEND);
	}
	put_notice(ACK, 1);
	put_notice(STOP, 0);
	expect_notice(REWOUND, 0);
	put_notice(GO, 0);
	for (size_t i = 2; i <= 3; i++) {
		CHECK_EQ(mock_get(&mock, WIRE_SEND).length, i);
		CHECK(!mock_has_input(&mock, options.moment_us));
		put_notice(ACK, i);
	}
	for (size_t i = 1; i <= 3; i++)
		expect_done(&side, i, i);
	part();
}
