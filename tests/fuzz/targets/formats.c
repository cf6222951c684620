/*
 * The decoders of MPA, DDP, RDMAP and the scm and ucm message, on bare bytes. What one takes must survive
 * being encoded and decoded again.
 */
#include "fuzz.h"
#include "transport/iwarp/protocol/segment.h"
#include "transport/iwarp/protocol/startup.h"
#include "transport/iwarp/protocol/terminate.h"
#include "transport/verbs/cm/message.h"

#include <stdlib.h>

static void check_startup(const uint8_t *bytes, size_t length)
{
	size_t size = startup_size(bytes, length);
	REQUIRE(size <= STARTUP_MAX_BYTES);
	if (!size || size > length)
		return;
	for (size_t part = 0; part < size; part++) /* However it is cut, no byte behind it is asked for. */
		REQUIRE(startup_size(bytes, part) > part && startup_size(bytes, part) <= size);
	struct startup first, second;
	uint8_t frame[STARTUP_MAX_BYTES], again[STARTUP_MAX_BYTES];
	startup_decode(bytes, &first);
	REQUIRE(startup_encode(&first, frame) == size && startup_size(frame, size) == size);
	size_t data_size = first.private_data.size;
	REQUIRE(memcmp(frame + size - data_size, bytes + size - data_size, data_size) == 0);
	startup_decode(frame, &second);
	REQUIRE(startup_encode(&second, again) == size && memcmp(frame, again, size) == 0);

	startup_accept(&second, &first, &(struct private_data){0}, false);
	REQUIRE(startup_terms(&second, &first, UINT32_MAX).reads_out <= MAX_READS);
	REQUIRE(!startup_demands_too_many_reads(&second));
	successes++;
}

static void check_query(const struct segment *segment, const uint8_t *payload)
{
	struct query first, second;
	uint8_t again[ATOMIC_REQUEST_BYTES];
	if (query_decode(segment, payload, &first) != FAULT_NONE)
		return;
	REQUIRE(query_encode(&first, again) == segment->length);
	REQUIRE(query_decode(segment, again, &second) == FAULT_NONE);
	REQUIRE(first.op == second.op && first.key == second.key && first.address == second.address &&
	        first.length == second.length && first.tag == second.tag &&
	        first.sink_offset == second.sink_offset && first.operand == second.operand);
	REQUIRE(first.op != OP_COMPARE_SWAP || first.compare == second.compare);
}

static void check_segment(const uint8_t *bytes, size_t length)
{
	if (length < LENGTH_BYTES || length < fpdu_size(bytes))
		return;
	struct segment segment;
	enum fault fault = segment_decode(bytes, &segment);
	struct terminate terminate;
	terminate_encode(&terminate, fault ? fault : FAULT_NO_RIGHT, bytes);
	REQUIRE(terminate.size <= TERMINATE_MAX_BYTES);
	REQUIRE(terminate_decode(terminate.bytes) == (fault ? fault : FAULT_NO_RIGHT));
	if (fault)
		return;
	enum { CONTROL_END = 4 }; /* Only the two bytes before this have reserved bits. */
	uint8_t header[UNTAGGED_HEADER_BYTES];
	size_t size = segment_encode(&segment, header);
	REQUIRE(size + segment.length + CRC_BYTES <= fpdu_size(bytes));
	REQUIRE(memcmp(header, bytes, LENGTH_BYTES) == 0);
	REQUIRE(memcmp(header + CONTROL_END, bytes + CONTROL_END, size - CONTROL_END) == 0);
	if (ddp_queue_of(segment.opcode) == DDP_QUEUE_REQUEST)
		check_query(&segment, bytes + size);
	if (segment.opcode == OPCODE_TERMINATE && segment.length >= TERMINATE_MIN_BYTES)
		REQUIRE(fault_text(terminate_decode(bytes + size)));
	successes++;
}

static void check_message(const uint8_t *bytes, size_t length)
{
	struct cm_message first, second;
	if (!cm_decode(&first, bytes, length))
		return;
	uint8_t encoded[CM_MAX_BYTES], again[CM_MAX_BYTES];
	size_t size = cm_encode(&first, encoded);
	REQUIRE(size <= length && cm_decode(&second, encoded, size));
	REQUIRE(memcmp(second.data, bytes + CM_HEADER_BYTES, second.data_size) == 0);
	REQUIRE(cm_encode(&second, again) == size && memcmp(encoded, again, size) == 0);
	successes++;
}

void fuzz_formats(void)
{
	size_t length = input_left();
	uint8_t *bytes = malloc(length);
	take_bytes(bytes, length);
	check_startup(bytes, length);
	check_segment(bytes, length);
	check_message(bytes, length);
	free(bytes);
}
