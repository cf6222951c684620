/*
 * Frames that break the rules. Each must draw its Terminate, change no byte, and leave another connection
 * of the same adapter working.
 */
#include "mock.h"

enum { GRANTED_AT = 4096, GRANTED = 4096, WATCHED = 3 * 4096, RECEIVE = 64 };

static struct side base, bystander, side;
static struct mock mock;
static struct region granted;
static uint8_t junk[2 * GRANTED];
static uint8_t *watched;

static void begin(void)
{
	pair_connect(&base, &bystander);
	side = sibling_of(&base);
	watched = side.memory.bytes + MIB;
	granted = new_region(&side, watched + GRANTED_AT, GRANTED, ALL_RIGHTS);
	fill(watched, WATCHED, 1);
	fill(junk, sizeof junk, 2);
	start_listening(&base);
	side.psp = base.psp;
	side.qualifier = base.qualifier;
}

static void finish(void)
{
	CHECK_OK(dat_lmr_free(granted.lmr));
	free_ep(&side);
	pair_close(&base, &bystander);
}

static struct frame expect_only_the_end(unsigned code)
{
	struct frame terminate = mock_expect_terminate(&mock, code);
	expect_broken(&side);
	check_filled(watched, WATCHED, 1);
	CHECK_OK(dat_ep_reset(side.ep));
	return terminate;
}

static DAT_DTO_COMPLETION_STATUS receive_status(unsigned code)
{
	if (code == 0x1205)
		return DAT_DTO_ERR_LOCAL_LENGTH;
	return code == 0x0109 ? DAT_DTO_ERR_LOCAL_MM_ERROR : DAT_DTO_ERR_FLUSHED;
}

/* `flip` is applied to the frame's byte `at`, before the CRC is taken. */
static void check_altered(unsigned code, struct frame frame, size_t at, uint8_t flip)
{
	static uint8_t bytes[MOST_FRAME_BYTES];
	for (unsigned flags = 0; flags <= CRC; flags += CRC) {
		note("Terminate %#06x, flags %#x", code, flags);
		mock_join(&mock, &side, (uint8_t)flags);
		post_recv(&side, MIB + GRANTED_AT, RECEIVE, 0);
		size_t size = mock_encode(&mock, frame, bytes);
		bytes[at] ^= flip;
		seal(bytes, size);
		mock_write(&mock, bytes, size);

		struct frame terminate = expect_only_the_end(code);
		bool with_request = frame.opcode == WIRE_READ && code < 0x200;
		size_t quoted = (bytes[2] & 0x80 ? 16U : 20U) + (with_request ? 28 : 0);
		CHECK_EQ(terminate.payload[2], with_request ? 0xE0 : 0xC0);
		CHECK(terminate.length == 4 + quoted && memcmp(terminate.payload + 4, bytes, quoted) == 0);
		expect_completion(&side, side.recv_evd, 0, receive_status(code));
		check_traffic(&base, &bystander);
	}
}

static void check(unsigned code, struct frame frame)
{
	check_altered(code, frame, 0, 0);
}

static struct frame write_of(uint32_t key, uint64_t address, size_t length)
{
	return (struct frame){WIRE_WRITE, .key = key, .offset = address, .length = length, .payload = junk};
}

static struct frame untagged(enum wire_opcode opcode, size_t length)
{
	return (struct frame){opcode, .length = length, .payload = junk};
}

TEST(bad_crc)
{
	uint8_t bytes[256];
	begin();
	for (size_t at = 2; at < 120; at += 3) {
		note("byte %zu", at);
		mock_join(&mock, &side, CRC);
		size_t size = mock_encode(&mock, write_of(granted.remote_key, (uintptr_t)granted.bytes, 100),
		                          bytes);
		bytes[at] ^= (uint8_t)(1 << at % 8);
		mock_write(&mock, bytes, size);
		CHECK_EQ(expect_only_the_end(0x2002).length, 4);
	}
	check_traffic(&base, &bystander);
	finish();
}

TEST(bad_key)
{
	begin();
	uint64_t start = (uintptr_t)granted.bytes;
	struct region other = new_region(&side, granted.bytes, GRANTED, ALL_RIGHTS);
	CHECK_OK(dat_lmr_free(other.lmr));
	check(0x1100, write_of(other.remote_key, start, 8));
	check(0x0100, read_request(other.remote_key, start, 8));
	check(0x1100, write_of(0, start, 8));

	DAT_PZ_HANDLE zone;
	CHECK_OK(dat_pz_create(side.ia, &zone));
	CHECK_OK(try_register(side.ia, zone, granted.bytes, GRANTED, ALL_RIGHTS, &other));
	check(0x1102, write_of(other.remote_key, start, 8));
	check(0x0103, read_request(other.remote_key, start, 8));
	CHECK_OK(dat_lmr_free(other.lmr));
	CHECK_OK(dat_pz_free(zone));

	other = new_region(&side, granted.bytes, GRANTED, DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
	check(0x0102, write_of(other.remote_key, start, 8));
	check(0x0102, read_request(other.remote_key, start, 8));
	CHECK_OK(dat_lmr_free(other.lmr));

	struct frame invalidate = untagged(WIRE_SEND_INVALIDATE, 8);
	invalidate.key = granted.remote_key;
	check(0x0109, invalidate);
	finish();
}

TEST(bad_length)
{
	begin();
	uint32_t key = granted.remote_key;
	uint64_t start = (uintptr_t)granted.bytes;
	check(0x1101, write_of(key, start - 1, 8));
	check(0x1101, write_of(key, start, GRANTED + 1));
	check(0x1101, write_of(key, UINT64_MAX - 3, 8));
	check(0x0101, read_request(key, start + 1, GRANTED));
	check(0x0101, read_request(key, start, UINT32_MAX));
	check(0x1205, untagged(WIRE_SEND, RECEIVE + 1));
	check(0x0207, untagged(WIRE_READ, 24));
	check(0x0207, untagged(WIRE_ATOMIC, 2000));

	mock_join(&mock, &side, 0);
	mock_write(&mock, "\0\2\x41\x43\0\0\0", 8); /* Shorter than its header. */
	CHECK_EQ(expect_only_the_end(0x0207).length, 4);
	finish();
}

TEST(bad_sequence_number_offset_or_queue)
{
	begin();
	struct frame frame = untagged(WIRE_SEND, 8);
	check_altered(0x1203, frame, 15, 1);
	check_altered(0x1203, frame, 15, 3);
	check_altered(0x1204, frame, 19, 8);
	check_altered(0x1201, frame, 11, 1);
	check_altered(0x1201, frame, 8, 0x80);
	check_altered(0x1203, read_request(granted.remote_key, (uintptr_t)granted.bytes, 8), 15, 3);
	finish();
}

TEST(bad_version_or_opcode)
{
	begin();
	struct frame write = write_of(granted.remote_key, (uintptr_t)granted.bytes, 8);
	check_altered(0x1104, write, 2, 3);
	check_altered(0x1206, untagged(WIRE_SEND, 8), 2, 1);
	check_altered(0x0205, write, 3, 0xC0);
	check_altered(0x0206, write, 3, WIRE_SEND);
	check_altered(0x0206, untagged(WIRE_SEND, 8), 3, 0x0C);
	check(0x0206, untagged(WIRE_IMMEDIATE, 8));
	check(0x0206, untagged(WIRE_ATOMIC_RESPONSE, 12));
	write.opcode = WIRE_READ_RESPONSE; /* To no read. */
	check(0x0206, write);
	finish();
}

TEST(bad_read_response)
{
	static const struct {
		unsigned code;
		uint32_t key_change, offset, length;
	} cases[] = {{0x1100, 2, 0, 64}, {0x1101, 0, 8, 56}, {0x1101, 0, 0, 65}, {0x1101, 0, 0, 63}};
	begin();
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		note("case %zu", i);
		mock_join(&mock, &side, 0);
		post(&side, &side, READ, MIB + GRANTED_AT, 64, 0, DAT_COMPLETION_DEFAULT_FLAG);
		const uint8_t *request = mock_get(&mock, WIRE_READ).payload;
		struct frame response = write_of((uint32_t)get_big(request, 4) ^ cases[i].key_change,
		                                 get_big(request + 4, 8) + cases[i].offset, cases[i].length);
		response.opcode = WIRE_READ_RESPONSE;
		mock_put(&mock, response);
		expect_only_the_end(cases[i].code);
		expect_flushed(&side, side.request_evd, 0, 1);
	}
	finish();
}

TEST(more_reads_than_agreed)
{
	static uint8_t bytes[200 * 52];
	begin();
	mock_join(&mock, &side, 0);
	size_t size = 0;
	while (size < sizeof bytes)
		size += mock_encode(&mock, read_request(granted.remote_key, (uintptr_t)granted.bytes, 8),
		                    bytes + size);
	mock_write(&mock, bytes, size);
	expect_only_the_end(0x0207);
	finish();
}

TEST(region_freed_within_a_frame)
{
	static uint8_t bytes[MOST_FRAME_BYTES];
	begin();
	struct region brief = new_region(&side, watched - 30000, 30000 + WATCHED, ALL_RIGHTS);
	mock_join(&mock, &side, 0);
	struct frame write = {WIRE_WRITE, .key = brief.remote_key, .offset = (uintptr_t)brief.bytes,
	                      .length = brief.size, .payload = side.memory.bytes};
	size_t size = mock_encode(&mock, write, bytes);
	mock_write(&mock, bytes, 20000);
	mock_await_reader(&mock);
	CHECK_OK(dat_lmr_free(brief.lmr));
	mock_write(&mock, bytes + 20000, size - 20000);
	expect_only_the_end(0x1100);
	finish();
}

/* Counters or addresses would leave most bits alike, or repeat from one adapter to the next. */
TEST(keys_cannot_be_guessed)
{
	enum { KEYS = 256 };
	uint32_t keys[2][KEYS];
	for (int run = 0; run < 2; run++) {
		side_open(&side, false);
		unsigned changes[32] = {0};
		for (int i = 0; i < KEYS; i++) {
			struct region region = new_region(&side, side.memory.bytes, 64, ALL_RIGHTS);
			keys[run][i] = region.remote_key;
			for (int bit = 0; i && bit < 32; bit++)
				changes[bit] += (keys[run][i] ^ keys[run][i - 1]) >> bit & 1;
			CHECK_OK(dat_lmr_free(region.lmr));
		}
		for (int bit = 0; bit < 32; bit++)
			CHECK(changes[bit] > KEYS / 4 && changes[bit] < 3 * KEYS / 4);
		side_close(&side);
	}
	CHECK(keys[0][0] != keys[1][0] || keys[0][1] != keys[1][1]);
}
