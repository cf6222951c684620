/* Encodings against fixed bytes. The frame with a marker is from RFC 5044 section 4.4. */
#include "transport/iwarp/protocol/notice.h"
#include "transport/iwarp/protocol/startup.h"
#include "transport/iwarp/protocol/terminate.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>
#include <stdlib.h>

#define ZEROS_8 "0000000000000000"

/* Spaces are for the reader. */
static void assert_hex(const uint8_t *bytes, size_t size, const char *hex)
{
	uint8_t expected[128];
	size_t length = 0;
	for (; *(hex += strspn(hex, " ")); hex += 2)
		expected[length++] = (uint8_t)strtoul((char[]){hex[0], hex[1], 0}, NULL, 16);
	assert_int_equal(size, length);
	assert_memory_equal(bytes, expected, length);
}

static void assert_framed(struct segment segment, bool markers, const char *hex)
{
	static uint8_t bytes[BUFFER_BYTES];
	struct outbox outbox = {.bytes = bytes, .crc = true, .markers = markers};
	outbox_put(&outbox, &segment, (uint8_t[24]){0});
	assert_hex(bytes, outbox_size(&outbox), hex);
}

static void frames(void **state)
{
	(void)state;
	struct segment send = {OPCODE_SEND, .last = true, .sequence = 1, .length = 24};
	assert_framed(send, true,
	              "00000000 002a 4143 00000000 00000000 00000001 00000000" ZEROS_8 ZEROS_8 ZEROS_8
	              "52239983");
	assert_framed(send, false,
	              "002a 4143 00000000 00000000 00000001 00000000" ZEROS_8 ZEROS_8 ZEROS_8 "b7243ec3");
	assert_framed((struct segment){OPCODE_WRITE, .last = true, .key = 1}, false,
	              "000e c140 00000001" ZEROS_8 "ebd34c5f");
	assert_int_equal(le32toh(fpdu_crc((const uint8_t *)"123456789", 9)), 0xE3069283);
}

static void queries(void **state)
{
	(void)state;
	uint8_t payload[ATOMIC_REQUEST_BYTES];
	struct query query = {OP_READ,  .key = 1,         .address = 2, .length = 3,
	                      .tag = 4, .sink_offset = 5, .operand = 6, .compare = 7};
	assert_hex(payload, query_encode(&query, payload),
	           "00000004 0000000000000005 00000003 00000001 0000000000000002");
	query.op = OP_FETCH_ADD;
	assert_hex(payload, query_encode(&query, payload),
	           "00000000 00000004 00000001 0000000000000002 0000000000000006" ZEROS_8 ZEROS_8
	           "ffffffffffffffff");
	query.op = OP_COMPARE_SWAP;
	assert_hex(payload, query_encode(&query, payload),
	           "00000002 00000004 00000001 0000000000000002 0000000000000006 ffffffffffffffff"
	           "0000000000000007 ffffffffffffffff");

	struct segment segment = {OPCODE_ATOMIC_REQUEST, .last = true, .length = sizeof payload};
	assert_int_equal(query_decode(&segment, payload, &query), FAULT_NONE);
	payload[30] = 0; /* A mask that leaves a byte out. */
	assert_int_equal(query_decode(&segment, payload, &query), FAULT_OPCODE);
}

static void terminates(void **state)
{
	(void)state;
	uint8_t header[UNTAGGED_HEADER_BYTES];
	segment_encode(&(struct segment){OPCODE_SEND, .last = true, .sequence = 9, .length = 2}, header);
	struct terminate terminate;
	terminate_encode(&terminate, FAULT_NO_RECEIVE, header);
	assert_hex(terminate.bytes, terminate.size, "1202c000 0014 4143 00000000 00000000 00000009 00000000");
	assert_int_equal(terminate_decode(terminate.bytes), FAULT_NO_RECEIVE);
	assert_int_equal(terminate_decode((uint8_t[]){0x21, 0x02, 0x03, 0x00}),
	                 FAULT_NO_RECEIVE); /* siw's. */
	terminate_encode(&terminate, FAULT_CRC, header);
	assert_hex(terminate.bytes, terminate.size, "20020000");
}

static void startup_frames(void **state)
{
	(void)state;
	uint8_t frame[STARTUP_MAX_BYTES];
	struct startup request, decoded, reply;
	startup_request(&request, &(struct conn_request){.private_data = {2, "hi"}});
	request.crc = true;
	size_t size = startup_encode(&request, frame);
	assert_hex(frame, size, "4d504120494420526571204672616d65 50 02 0006 8080 c080 6869");
	for (size_t length = 0; length <= size; length++)
		assert_int_equal(startup_size(frame, length),
		                 length < STARTUP_HEADER_BYTES ? STARTUP_HEADER_BYTES : size);

	startup_decode(frame, &decoded);
	startup_accept(&reply, &decoded, &decoded.private_data, false);
	assert_hex(frame, startup_encode(&reply, frame),
	           "4d504120494420526570204672616d65 50 02 0006 8080 4080 6869");

	startup_reject(&reply, &decoded, &(struct private_data){.size = STARTUP_MAX_PRIVATE_DATA});
	assert_int_equal(startup_encode(&reply, frame), STARTUP_MAX_BYTES);
	startup_decode(frame, &decoded);
	assert_int_equal(startup_rejection(&decoded), CAUSE_REJECTED);
	assert_int_equal(decoded.private_data.size, STARTUP_MAX_PRIVATE_DATA);
}

static void addressed_frames(void **state)
{
	(void)state;
	uint8_t frame[STARTUP_MAX_BYTES];
	struct startup startup, decoded;
	const struct contact callee = {{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}};
	startup_request(&startup, &(struct conn_request){.private_data = {2, "hi"}});
	startup.addressed = true;
	startup.callee = callee;
	assert_hex(frame, startup_encode(&startup, frame),
	           "446170706c6520494420526571207631 10 02 0012 8080 c080 0102030405060708090a0b0c 6869");
	startup_decode(frame, &decoded);
	assert_memory_equal(&decoded.callee, &callee, sizeof callee);
	assert_int_equal(decoded.private_data.size, 2);
	frame[STARTUP_HEADER_BYTES - 1] = 15; /* Too short for the contact. */
	assert_int_equal(startup_size(frame, STARTUP_HEADER_BYTES), 0);

	startup_probe(&startup, &callee);
	assert_hex(frame, startup_encode(&startup, frame),
	           "446170706c652050726f626520207631 00 02 000c 0102030405060708090a0b0c");
}

static void introductions(void **state)
{
	(void)state;
	uint8_t bytes[INTRODUCTION_BYTES];
	assert_hex(
		bytes, introduction_encode(&(struct identity){4711, 4, "node1"}, bytes),
		"00001267 00000004 6e6f646531000000" ZEROS_8 ZEROS_8 ZEROS_8 ZEROS_8 ZEROS_8 ZEROS_8 ZEROS_8);
	char text[IDENTITY_TEXT_SIZE];
	struct identity peer = introduction_decode(bytes);
	assert_string_equal(identity_format(&peer, text), "rank 3, node1[4711]");

	static const uint8_t odd[] = {0x1b, '[', '\n', ' ', 0xff, 0, 'x'};
	memcpy(bytes + 8, odd, sizeof odd);
	peer = introduction_decode(bytes);
	assert_string_equal(identity_format(&peer, text), "rank 3, ?[?"
	                                                  "??[4711]");

	memset(bytes, 'a', sizeof bytes); /* A name with no end. */
	peer = introduction_decode(bytes);
	assert_int_equal(strlen(identity_format(&peer, text)),
	                 strlen("rank 1633771872, [1633771873]") + HOST_NAME_BYTES);
	bytes[0] = 0xff;
	assert_int_equal(introduction_decode(bytes).process, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(frames),           cmocka_unit_test(queries),
		cmocka_unit_test(terminates),       cmocka_unit_test(startup_frames),
		cmocka_unit_test(addressed_frames), cmocka_unit_test(introductions),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
