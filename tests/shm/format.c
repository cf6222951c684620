/* The format, byte for byte, and what the library does with anything else. */
#include "mock.h"

#include <sys/socket.h>
#include <sys/stat.h>

static void expect_packet(int socket, const char *expected, size_t size, int *descriptor)
{
	uint8_t packet[600];
	CHECK_EQ(mock_receive(socket, packet, sizeof packet, descriptor), size);
	check_same(packet, (const uint8_t *)expected, size);
}

#define EXPECT_PACKET(socket, text, descriptor) expect_packet(socket, text, sizeof(text) - 1, descriptor)

TEST(handshake_matches_fixed_bytes)
{
	REQUIRE_MACHINE(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
	                "the bytes are written out for little-endian hosts");
	struct side side;
	side_open(&side, false);
	struct side fake = side;
	memset(((struct sockaddr_in *)&fake.address)->sin_zero, 0, 8); /* A contact differs between hosts. */
	fake.qualifier = 0x0102030405060708;
	int listener = mock_listen(&fake), memory, arena;
	CHECK_OK(try_connect(&side, &fake, options.patience_us, 3, "abc"));

	int socket = accept(listener, NULL, NULL);
	EXPECT_PACKET(socket, "\3\0\0\0\4\0\0\0\0\0\0\0\0\0\0\0", &memory);
	EXPECT_PACKET(socket, "\3\0\7\0\73\0\0\0\0\0\0\0\0\0\0\0", &arena);
	EXPECT_PACKET(socket, "\3\0\1\0\0\0\0\0\10\7\6\5\4\3\2\1abc", NULL);
	struct stat status;
	CHECK(fstat(memory, &status) == 0);
	CHECK_EQ(status.st_size, SHARED_BYTES);
	CHECK(ftruncate(memory, 0) != 0);
	CHECK(fstat(arena, &status) == 0);
	CHECK_EQ(status.st_size, ARENA_BYTES(59));
	CHECK(ftruncate(arena, 0) != 0);
	close(arena);

	mock_send(socket, "\3\0\2\0\0\0\0\0\0\0\0\0\0\0\0\0xy", 18, -1);
	DAT_CONNECTION_EVENT_DATA data = expect_connection_event(&side, DAT_CONNECTION_EVENT_ESTABLISHED);
	CHECK_EQ(data.private_data_size, 2);
	check_same(data.private_data, (const uint8_t *)"xy", 2);
	EXPECT_PACKET(socket, "\3\0\3\0\0\0\0\0\0\0\0\0\0\0\0\0", NULL);
	CHECK_OK(dat_ep_disconnect(side.ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_disconnected(&side);
	EXPECT_PACKET(socket, "\3\0\4\0\0\0\0\0\0\0\0\0\0\0\0\0", NULL);
	close(memory);
	close(socket);
	close(listener);
	side_close(&side);
}

static void hang_up(struct mock *mock, struct side *side)
{
	mock_close(mock);
	expect_broken(side);
	side_close(side);
}

TEST(fragments_match_fixed_bytes_both_ways)
{
	REQUIRE_MACHINE(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
	                "the bytes are written out for little-endian hosts");
	struct side side;
	struct mock mock;
	side_open(&side, false);
	mock_connect(&mock, &side);

	memcpy(side.memory.bytes, "payload!", 8);
	DAT_LMR_TRIPLET local = local_span(&side.memory, 0, 8);
	CHECK_OK(try_post(&side, WRITE, 1, &local, (DAT_RMR_TRIPLET){0x1122334455667788, 8, 0xA1B2C3D4}, 7,
	                  0));
	const char expected[] = "\x01\xFC\xFF\xFF\1\0\0\0\10\0\0\0\10\0\0\0\xD4\xC3\xB2\xA1\0\xFC\xFF\xFF"
				"\x88\x77\x66\x55\x44\x33\x22\x11payload!";
	check_same((const uint8_t *)mock.library->ring, (const uint8_t *)expected, sizeof expected - 1);
	mock.own->done = FIRST_POSITION + 1;
	mock_ring(&mock);
	expect_done(&side, 7, 8);

	post_recv(&side, 64, 64, 8);
	mock_post(&mock, 0, &(struct slot){.op = SEND, .length = 4, .remaining = 4, .data = {0x21646170}});
	expect_received(&side, 8, 4);
	check_same(side.memory.bytes + 64, (const uint8_t *)"pad!", 4);
	CHECK_EQ(mock.library->done, FIRST_POSITION + 1);
	hang_up(&mock, &side);
}

TEST(dialer_that_closed_before_its_ready_could_leave_is_heard)
{
	struct side side;
	struct mock mock;
	side_open(&side, false);
	post_recv(&side, 0, 64, 1);
	mock_request(&mock, &side);
	mock.own->ready = 1;
	mock_post(&mock, 0, &(struct slot){.op = SEND, .length = 4, .remaining = 4});
	mock.own->ending = 2;
	mock_close(&mock);
	expect_established(&side);
	expect_received(&side, 1, 4);
	expect_disconnected(&side);
	side_close(&side);
}

static void expect_dropped(int socket)
{
	struct packet packet;
	CHECK_EQ(mock_receive(socket, &packet, sizeof packet, NULL), 0);
	close(socket);
}

TEST(bad_hello_drops_that_client_alone)
{
	static const struct {
		const char *name;
		struct packet hello;
		size_t size, memory_size;
		bool unsealed;
	} cases[] = {
		{"another version", {.version = 1, .channel = CHANNELS}, 16, SHARED_BYTES, false},
		{"another type",
	         {.version = VERSION, .type = DOORBELL, .channel = CHANNELS},
	         16,
	         SHARED_BYTES,
	         false},
		{"no channels", {.version = VERSION}, 16, offsetof(struct link, halves), false},
		{"too short", {.version = VERSION, .channel = CHANNELS}, 15, SHARED_BYTES, false},
		{"no memory", {.version = VERSION, .channel = CHANNELS}, 16, 0, false},
		{"too little memory",
	         {.version = VERSION, .channel = CHANNELS},
	         16,
	         SHARED_BYTES - 4096,
	         false},
		{"memory that can shrink", {.version = VERSION, .channel = CHANNELS}, 16, SHARED_BYTES, true},
	};
	struct side a, b;
	pair_connect(&a, &b);
	start_listening(&a);
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		note("%s", cases[i].name);
		int socket = mock_dial(&a);
		int memory =
			cases[i].memory_size ? mock_memory(cases[i].memory_size, !cases[i].unsealed) : -1;
		mock_send(socket, &cases[i].hello, cases[i].size, memory);
		if (memory >= 0)
			close(memory);
		expect_dropped(socket);
		check_traffic(&a, &b);
	}
	pair_close(&a, &b);
}

TEST(silent_client_delays_nobody_and_is_dropped)
{
	configure("DAPPLE_PEER_TIMEOUT_MS", 2000);
	struct side a, b;
	pair_open(&a, &b);
	start_listening(&a);
	start_listening(&b);
	int first = mock_dial(&a), second = mock_dial(&b);
	pair_join(&a, &b);
	check_traffic(&a, &b);
	expect_dropped(first);
	expect_dropped(second);
	check_traffic(&a, &b);
	pair_close(&a, &b);
}

/* Breaks the protocol on a second connection of an adapter, which must be the only one to suffer. */
static void expect_only_it_breaks(void (*misbehave)(struct mock *, struct side *, size_t), size_t cases)
{
	struct side a, b;
	pair_connect(&a, &b);
	start_listening(&a);
	for (size_t i = 0; i < cases; i++) {
		note("case %zu", i);
		struct side victim = sibling_of(&a);
		struct mock mock;
		mock_connect(&mock, &victim);
		fill(a.memory.bytes, 64 * KIB, i);
		post_recv(&victim, 0, 32 * KIB, 0);
		misbehave(&mock, &victim, i);
		expect_broken(&victim);
		expect_flushed(&victim, a.recv_evd, 0, 1);
		drain(a.request_evd);
		check_filled(a.memory.bytes, 64 * KIB, i);
		mock_close(&mock);
		free_ep(&victim);
		check_traffic(&a, &b);
	}
	pair_close(&a, &b);
}

static const struct {
	struct packet packet;
	size_t size;
} bad_packets[] = {
	{{.version = 1, .type = DOORBELL}, 16},
	{{.version = VERSION, .type = DOORBELL}, 15},
	{{.version = VERSION, .type = DOORBELL}, 16 + 513},
	{{.version = VERSION, .type = CLOSE, .channel = CHANNELS}, 16},
	{{.version = VERSION, .type = READY, .channel = 1}, 16},
	{{.version = VERSION, .type = HELLO}, 16},
	{{.version = VERSION, .type = REQUEST}, 16},
	{{.version = VERSION, .type = ACCEPT}, 16},
	{{.version = VERSION, .type = READY}, 16},
	{{.version = VERSION, .type = NOT_HERE}, 16},
	{{.version = VERSION, .type = ARENA}, 16},
	{{.version = VERSION, .type = 8}, 16},
};

static void send_bad_packet(struct mock *mock, struct side *victim, size_t which)
{
	(void)victim;
	uint8_t bytes[600] = {0};
	memcpy(bytes, &bad_packets[which].packet, sizeof(struct packet));
	mock_send(mock->socket, bytes, bad_packets[which].size, -1);
}

TEST(bad_packet_ends_that_link_alone)
{
	expect_only_it_breaks(send_bad_packet, COUNT_OF(bad_packets));
}

enum { OP_WRITE_IMMEDIATE = 2, OP_READ, OP_FETCH_ADD };

static const struct slot bad_fragments[] = {
	{.op = 6, .length = 8, .remaining = 8},
	{.op = 255, .length = 8, .remaining = 8},
	{.op = SEND, .length = 9, .remaining = 8},
	{.op = SEND, .length = 0, .remaining = 8},
	{.op = SEND, .length = 993, .remaining = 993},
	{.op = WRITE, .length = UINT32_MAX, .remaining = UINT32_MAX},
	{.op = SEND, .flags = BOUNCED, .length = 64, .remaining = 64, .data = {BUFFERS * 16 * KIB - 63}},
	{.op = OP_READ, .flags = BOUNCED, .length = 64, .remaining = 64, .data = {UINT32_MAX - 8}},
	{.op = SEND, .flags = BOUNCED, .length = 16 * KIB + 1, .remaining = 16 * KIB + 1},
	{.op = WRITE, .flags = DIRECT, .length = MIB + 1, .remaining = 2 * MIB},
	{.op = WRITE, .flags = DIRECT, .length = 4096, .remaining = 4096},
	{.op = OP_FETCH_ADD, .length = 4, .remaining = 4, .data = {1}},
	{.op = OP_FETCH_ADD, .flags = BOUNCED, .length = 8, .remaining = 8},
};

static void post_bad_fragment(struct mock *mock, struct side *victim, size_t which)
{
	struct slot fragment = bad_fragments[which];
	fragment.key = victim->memory.remote_key;
	fragment.address = (uintptr_t)victim->memory.bytes;
	mock_post(mock, 0, &fragment);
}

TEST(bad_fragment_ends_that_connection_alone)
{
	expect_only_it_breaks(post_bad_fragment, COUNT_OF(bad_fragments));
}

static void post_bad_sequence(struct mock *mock, struct side *victim, size_t which)
{
	struct slot read = {.op = OP_READ, .length = 8, .remaining = 8};
	read.key = victim->memory.remote_key;
	read.address = (uintptr_t)victim->memory.bytes;
	if (which == 0) { /* Over the end of the ring. */
		for (uint32_t i = 0; i < 127; i++)
			mock_post(mock, i, &read);
		read.length = read.remaining = 33;
		mock_post(mock, 127, &read);
		return;
	}
	read.remaining = 24;
	mock_post(mock, 0, &read);
	read.op = which == 1 ? SEND : OP_READ; /* Another operation, or another length, in mid-request. */
	read.remaining = which == 1 ? 16 : 8;
	mock_post(mock, 1, &read);
}

TEST(bad_sequence_ends_that_connection_alone)
{
	expect_only_it_breaks(post_bad_sequence, 3);
}

static void report_bad_position(struct mock *mock, struct side *victim, size_t which)
{
	/* Of a request that takes two slots: its middle, past its end, and before its start. */
	static const uint32_t positions[] = {FIRST_POSITION + 1, FIRST_POSITION + 3, FIRST_POSITION - 1};
	post_send(victim, 0, 64, 0);
	mock->own->done = positions[which];
	mock_ring(mock);
}

TEST(bad_ring_position_ends_that_connection_alone)
{
	expect_only_it_breaks(report_bad_position, 3);
}
