/* Transfers with a standard peer. */
#include "mock.h"
#include "tools.h"
#include "transport/iwarp/protocol/terminate.h"

static struct side side;
static struct mock mock;
static uint8_t theirs[MEMORY_SIZE];

/* Stands for the mock's memory in posts. */
static const struct side remote = {
	.memory = {.bytes = theirs, .size = sizeof theirs, .remote_key = 0xC0FFEE}};

static uint64_t address_of(const struct side *owner, size_t offset)
{
	return (uintptr_t)owner->memory.bytes + offset;
}

static void put_message(struct frame frame, size_t length, size_t most)
{
	frame.payload = theirs;
	do {
		frame.length = length < most ? length : most;
		length -= frame.length;
		frame.more = length;
		mock_put(&mock, frame);
		frame.offset += frame.length;
		frame.payload += frame.length;
	} while (length);
}

static void answer_read(size_t most)
{
	const uint8_t *request = mock_get(&mock, WIRE_READ).payload;
	CHECK_EQ(get_big(request + 16, 4), remote.memory.remote_key);
	CHECK_EQ(get_big(request + 20, 8), address_of(&remote, 0));
	struct frame response = {WIRE_READ_RESPONSE, .key = (uint32_t)get_big(request, 4),
	                         .offset = get_big(request + 4, 8)};
	put_message(response, get_big(request + 12, 4), most);
}

static void check_outgoing(size_t size)
{
	fill(side.memory.bytes, size, size + 1);
	post_send(&side, 0, size, 1);
	CHECK_EQ(mock_get_message(&mock, WIRE_SEND, 0, theirs), size);
	check_filled(theirs, size, size + 1);
	expect_done(&side, 1, size);

	fill(side.memory.bytes, size, size + 2);
	post(&side, &remote, WRITE, 0, size, 2, DAT_COMPLETION_DEFAULT_FLAG);
	CHECK(!size || mock_get_message(&mock, WIRE_WRITE, address_of(&remote, 0), theirs) == size);
	check_filled(theirs, size, size + 2);
	expect_done(&side, 2, size);

	fill(side.memory.bytes, size, size + 3);
	mock_put(&mock, read_request(side.memory.remote_key, address_of(&side, 0), (uint32_t)size));
	CHECK_EQ(mock_get_message(&mock, WIRE_READ_RESPONSE, MOCK_SINK_OFFSET, theirs), size);
	check_filled(theirs, size, size + 3);
}

/* `most` is the mock's segment size. */
static void check_incoming(size_t size, size_t most)
{
	fill(theirs, size, size + 4);
	post_recv(&side, 0, size, 3);
	post_recv(&side, size, size, 4);
	put_message((struct frame){WIRE_WRITE, .key = side.memory.remote_key,
	                           .offset = address_of(&side, 2 * size)},
	            size, most);
	put_message((struct frame){.opcode = WIRE_SEND}, size, most);
	put_message((struct frame){.opcode = WIRE_SEND_SOLICITED}, size, most);
	expect_received(&side, 3, size);
	expect_received(&side, 4, size);
	for (size_t i = 0; i < 3; i++)
		check_filled(side.memory.bytes + i * size, size, size + 4);

	fill(theirs, size, size + 5);
	post(&side, &remote, READ, 0, size, 5, DAT_COMPLETION_DEFAULT_FLAG);
	answer_read(most);
	expect_done(&side, 5, size);
	check_filled(side.memory.bytes, size, size + 5);
}

TEST(every_operation_works_with_and_without_crc_and_markers)
{
	static const size_t lengths[] = {0, 1, 2, 3, 7, 9, 488, 4097, 65517, 700001};
	side_open(&side, false);
	for (unsigned flags = 0; flags <= (MARKERS | CRC); flags += CRC) {
		mock_join(&mock, &side, (uint8_t)flags);
		for (size_t i = 0; i < COUNT_OF(lengths); i++) {
			note("flags %#x, %zu bytes", flags, lengths[i]);
			check_outgoing(lengths[i]);
			check_incoming(lengths[i], i % 2 ? 65517 : 1429);
		}
		mock_part(&mock, &side);
	}
	side_close(&side);
}

TEST(markers_fall_on_every_part_of_a_frame)
{
	side_open(&side, false);
	mock_join(&mock, &side, MARKERS | CRC);
	for (size_t size = 0; size < 1100; size++) {
		note("%zu bytes", size);
		check_outgoing(size);
	}
	mock_part(&mock, &side);
	side_close(&side);
}

TEST(frames_fit_tcp_segments_and_never_split_the_tail)
{
	make_network();
	side_open(&side, false);
	mock_join(&mock, &side, 0);
	for (size_t size = 2840; size < 2880; size++) {
		post_send(&side, 0, size, 1);
		for (bool more = true; more;) {
			struct frame frame = mock_get(&mock, WIRE_SEND);
			CHECK(frame.length >= 8 && frame.length + 24 <= 1460);
			more = frame.more;
		}
		expect_done(&side, 1, size);
	}
	mock_part(&mock, &side);
	side_close(&side);
}

TEST(session_split_at_any_byte_gives_the_same_result)
{
	uint8_t script[512];
	side_open(&side, false);
	start_listening(&side);
	fill(theirs, 160, 1);
	for (unsigned flags = 0; flags <= CRC; flags += CRC) {
		struct start request = {
			(uint8_t)(flags | ENHANCED), 2, PEER_TO_PEER, RTR_BY_WRITE | 1, 3, "abc"};
		mock = (struct mock){.crc = flags};
		size_t first = encode_start(REQUEST_KEY, &request, script), size = first;
		struct frame frames[] = {
			{WIRE_WRITE, .key = 1},
			{WIRE_WRITE, .key = side.memory.remote_key, .offset = address_of(&side, 200),
		         .length = 157, .payload = theirs},
			read_request(side.memory.remote_key, address_of(&side, 200), 157),
			{WIRE_SEND, .more = true, .length = 10, .payload = theirs},
			{WIRE_SEND, .offset = 10, .length = 3, .payload = theirs + 10},
		};
		for (size_t i = 0; i < COUNT_OF(frames); i++)
			size += mock_encode(&mock, frames[i], script + size);

		for (size_t cut = 1; cut < size; cut++) {
			note("flags %#x, cut at %zu", flags, cut);
			fill(side.memory.bytes, 400, 2);
			post_recv(&side, 0, 64, cut);
			mock_dial(&mock, (uint16_t)side.qualifier);
			mock.crc = flags;
			size_t early = cut < first ? cut : 0, late = cut > first ? cut : first;
			mock_write(&mock, script, early);
			if (early)
				mock_await_reader(&mock);
			mock_write(&mock, script + early, first - early);
			accept_next(&side);
			mock_get_start(&mock, REPLY_KEY);
			mock_write(&mock, script + first, late - first);
			mock_await_reader(&mock);
			mock_write(&mock, script + late, size - late);

			expect_established(&side);
			expect_received(&side, cut, 13);
			check_same(side.memory.bytes, theirs, 13);
			struct frame response = mock_get(&mock, WIRE_READ_RESPONSE);
			CHECK(response.length == 157 && memcmp(response.payload, theirs, 157) == 0);
			mock_part(&mock, &side);
		}
	}
	side_close(&side);
}

TEST(reads_keep_within_what_the_peer_allows)
{
	side_open(&side, false);
	mock_join(&mock, &side, 0);
	for (uint64_t i = 0; i < 6; i++)
		post(&side, &remote, READ, 0, 0, i, DAT_COMPLETION_DEFAULT_FLAG);
	for (int i = 0; i < 4; i++)
		mock_get(&mock, WIRE_READ);
	for (uint64_t i = 0; i < 6; i++) {
		CHECK(!mock_has_input(&mock, options.moment_us));
		mock_put(&mock, (struct frame){.opcode = WIRE_READ_RESPONSE});
		expect_done(&side, i, 0);
		if (i < 2)
			mock_get(&mock, WIRE_READ);
	}
	mock_part(&mock, &side);
	side_close(&side);
}

TEST(send_behind_a_read_completes_with_it)
{
	side_open(&side, false);
	mock_join(&mock, &side, 0);
	post(&side, &remote, READ, 0, 0, 1, DAT_COMPLETION_DEFAULT_FLAG);
	post_send(&side, 0, 8, 2);
	mock_get(&mock, WIRE_READ);
	mock_get(&mock, WIRE_SEND);
	mock_put(&mock, (struct frame){.opcode = WIRE_READ_RESPONSE});
	expect_done(&side, 1, 0);
	expect_done(&side, 2, 8);
	mock_part(&mock, &side);
	side_close(&side);
}

TEST(last_send_waits_for_its_receive_although_the_peer_has_closed)
{
	side_open(&side, false);
	mock_join(&mock, &side, 0);
	put_message((struct frame){.opcode = WIRE_SEND}, 8, 8);
	close(mock.fd);
	expect_quiet(side.connect_evd);
	post_recv(&side, 0, 64, 1);
	expect_received(&side, 1, 8);
	expect_disconnected(&side);
	side_close(&side);
}

TEST(what_needs_the_extension_fails_in_turn_and_says_why)
{
	static const enum op ops[] = {WRITE_IMMEDIATE, FETCH_ADD, COMPARE_SWAP};
	side_open(&side, false);
	for (size_t i = 0; i < COUNT_OF(ops); i++) {
		mock_join(&mock, &side, 0);
		hear_complaints();
		post(&side, &remote, READ, 0, 8, 1, DAT_COMPLETION_DEFAULT_FLAG);
		post(&side, &remote, ops[i], 0, 8, 2, DAT_COMPLETION_DEFAULT_FLAG);
		answer_read(8);
		expect_done(&side, 1, 8);
		expect_completion(&side, side.request_evd, 2, DAT_DTO_ERR_LOCAL_EP);
		expect_broken(&side);
		expect_complaint("Dapple at both ends");
		mock_expect_terminate(&mock, 0x1000);
		CHECK_OK(dat_ep_reset(side.ep));
	}

	mock_request(&mock, &side, (struct start){ENHANCED, 2, PEER_TO_PEER | 0, .ord = RTR_BY_WRITE});
	mock_put(&mock, (struct frame){WIRE_WRITE, .key = 1});
	expect_established(&side);
	hear_complaints();
	post(&side, &remote, READ, 0, 8, 1, DAT_COMPLETION_DEFAULT_FLAG);
	expect_completion(&side, side.request_evd, 1, DAT_DTO_ERR_LOCAL_EP);
	expect_broken(&side);
	expect_complaint("cannot take reads");
	mock_expect_terminate(&mock, 0x1000);
	side_close(&side);
}

static uint64_t ask_atomic(uint32_t code, uint64_t operand, uint64_t compare)
{
	uint8_t request[52];
	put_big(request, 4, code);
	put_big(request + 4, 4, 77);
	put_big(request + 8, 4, side.memory.remote_key);
	put_big(request + 12, 8, address_of(&side, 8));
	put_big(request + 20, 8, operand);
	put_big(request + 28, 8, code ? UINT64_MAX : 0);
	put_big(request + 36, 8, compare);
	put_big(request + 44, 8, UINT64_MAX);
	mock_put(&mock, (struct frame){WIRE_ATOMIC, .length = sizeof request, .payload = request});
	struct frame response = mock_get(&mock, WIRE_ATOMIC_RESPONSE);
	CHECK(response.length == 12 && get_big(response.payload, 4) == 77);
	return get_big(response.payload + 4, 8);
}

TEST(atomics_of_rfc_7306_are_served)
{
	side_open(&side, false);
	mock_join(&mock, &side, CRC);
	CHECK_EQ(ask_atomic(0, 0x100000005, 0), 0);
	CHECK_EQ(ask_atomic(2, 9, 5), 0x100000005);
	CHECK_EQ(ask_atomic(2, 9, 0x100000005), 0x100000005);
	CHECK_EQ(load(side.memory.bytes + 8, 8), 9);
	mock_part(&mock, &side);
	side_close(&side);
}

TEST(send_waits_for_its_receive_until_the_timeout)
{
	configure("DAPPLE_PEER_TIMEOUT_MS", 2000);
	side_open(&side, false);
	mock_join(&mock, &side, 0);
	put_message((struct frame){.opcode = WIRE_SEND}, 8, 8);
	put_message((struct frame){.opcode = WIRE_SEND}, 9, 9);
	expect_quiet(side.connect_evd);
	post_recv(&side, 0, 64, 1);
	expect_received(&side, 1, 8);
	mock_expect_terminate(&mock, 0x1202);
	expect_broken(&side);
	side_close(&side);
}

TEST(terminate_gives_a_read_its_status_also_as_siw_writes_it)
{
	static const uint8_t bounds[][4] = {{0x01, 0x01, 0x00, 0}, {0x10, 0x01, 0x07, 0}};
	side_open(&side, false);
	for (size_t i = 0; i < COUNT_OF(bounds); i++) {
		mock_join(&mock, &side, 0);
		hear_complaints();
		post(&side, &remote, READ, 0, 8, 1, DAT_COMPLETION_DEFAULT_FLAG);
		mock_get(&mock, WIRE_READ);
		mock_put(&mock, (struct frame){WIRE_TERMINATE, .length = 4, .payload = bounds[i]});
		expect_completion(&side, side.request_evd, 1, DAT_DTO_ERR_REMOTE_ACCESS);
		expect_broken(&side);
		expect_complaint("outside its region");
		mock_expect_end(&mock);
		CHECK_OK(dat_ep_reset(side.ep));
	}
	side_close(&side);
}

TEST(end_within_a_message_or_by_reset_is_broken)
{
	uint8_t bytes[512];
	side_open(&side, false);
	for (size_t cut = 0; cut <= 324; cut += 12) {
		note("cut at %zu", cut);
		mock_join(&mock, &side, 0);
		post_recv(&side, 0, 1024, 0);
		struct frame first = {WIRE_SEND, .more = true, .length = 300, .payload = theirs};
		CHECK_EQ(mock_encode(&mock, first, bytes), 324);
		mock_write(&mock, bytes, cut);
		struct linger reset = {.l_onoff = !cut};
		CHECK(setsockopt(mock.fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset) == 0);
		close(mock.fd);
		expect_broken(&side);
		expect_flushed(&side, side.recv_evd, 0, 1);
		CHECK_OK(dat_ep_reset(side.ep));
	}
	side_close(&side);
}
