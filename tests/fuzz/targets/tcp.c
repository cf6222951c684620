/*
 * The whole receive stream of iWARP, from the MPA Request or Reply on, through a real socket and in pieces
 * of any size. All that the library answers must be well formed.
 */
#include "fuzz.h"
#include "loopback.h"
#include "program.h"
#include "transport/iwarp/protocol/stream.h"

#include <sys/param.h>

enum { QUEUE_BYTES = 4 * FPDU_MAX_BYTES, MARKER_SPACING = 512, MARKER_BYTES = 4, FILLING = 0x5A };

static struct queue {
	size_t size;
	uint8_t bytes[QUEUE_BYTES];
} unsent, unread;

static int listener = -1, connection = -1;
static uint16_t port;

static struct {
	enum { AWAITING_REQUEST, AWAITING_REPLY, OPEN, LOST_TRACK } stage;
	struct startup startup; /* Ours. */
	bool crc;
	size_t heard; /* Bytes since the library's Request or Reply, with markers. */

	uint32_t ended[DDP_QUEUE_COUNT], send_offset;
	uint32_t requests; /* Of the library, that have arrived whole. */
	uint32_t answered, asked, answer_offset;
	struct query queries[MAX_READS];
} mock;

static void drop_front(struct queue *queue, size_t size)
{
	queue->size -= size;
	memmove(queue->bytes, queue->bytes + size, queue->size);
}

static void flush(void)
{
	size_t size = take_one_in(4) ? take_length((uint32_t)unsent.size) : unsent.size;
	ssize_t sent = size ? send(connection, unsent.bytes, size, MSG_NOSIGNAL) : 0;
	drop_front(&unsent, (size_t)MAX(sent, 0));
}

/* Without a payload, it has filling. The CRC is taken after the damage, and so lets that through. */
static void put(struct segment segment, const void *payload)
{
	if (unsent.size + FPDU_MAX_BYTES > QUEUE_BYTES)
		return;
	enum ddp_queue queue = ddp_queue_of(segment.opcode);
	if (queue != DDP_QUEUE_NONE) {
		segment.sequence = mock.ended[queue] + 1;
		mock.ended[queue] += segment.last;
	}
	uint8_t *fpdu = unsent.bytes + unsent.size;
	size_t header = segment_encode(&segment, fpdu), size = fpdu_size(fpdu);
	memset(fpdu + header, FILLING, size - header);
	if (payload)
		memcpy(fpdu + header, payload, segment.length);
	take_damage(fpdu, header + (payload ? segment.length : 0));
	if (fpdu_size(fpdu) < size)
		size = fpdu_size(fpdu);
	uint32_t crc = fpdu_crc(fpdu, size - CRC_BYTES);
	memcpy(fpdu + size - CRC_BYTES, &crc, CRC_BYTES);
	unsent.size += size;
}

static void put_notice(enum notice notice, uint64_t value)
{
	put((struct segment){OPCODE_WRITE, .last = true, .key = NOTICE_KEY | notice, .offset = value}, NULL);
}

static void put_query(const struct query *query)
{
	uint8_t payload[ATOMIC_REQUEST_BYTES];
	put((struct segment){query->op == OP_READ ? OPCODE_READ_REQUEST : OPCODE_ATOMIC_REQUEST, .last = true,
	                     .length = query_encode(query, payload)},
	    payload);
}

static void put_send(void)
{
	struct segment segment = {.offset = mock.send_offset, .length = take_length(MAX_PAYLOAD)};
	unsigned kind = take_below(8);
	segment.key = take_key_to_invalidate();
	segment.last = kind % 4 != 3;
	segment.opcode = (kind < 4 ? OPCODE_SEND : OPCODE_SEND_SOLICITED) + (segment.key != 0);
	mock.send_offset = segment.last ? 0 : mock.send_offset + segment.length;
	put(segment, NULL);
}

static void put_write(void)
{
	enum { IN_TWO = 1, ANNOUNCED = 2, IMMEDIATE = 4, CHOICES = 8 };
	unsigned kind = take_below(CHOICES);
	DAT_RMR_TRIPLET target = take_target(take_length(MAX_PAYLOAD));
	uint32_t first = kind & IN_TWO ? target.segment_length / 2 : 0;
	if (kind & (ANNOUNCED | IMMEDIATE))
		put_notice(kind & IMMEDIATE ? NOTICE_WRITE_NOTIFY : NOTICE_WRITE, target.segment_length);
	struct segment segment = {OPCODE_WRITE, .key = target.rmr_context, .offset = target.virtual_address,
	                          .length = first};
	if (first)
		put(segment, NULL);
	segment.last = true;
	segment.offset += first;
	segment.length = target.segment_length - first;
	put(segment, NULL);
	if (kind & IMMEDIATE)
		put((struct segment){OPCODE_IMMEDIATE, .last = true, .length = IMMEDIATE_BYTES}, NULL);
}

static void put_queries(void)
{
	enum op op = OP_READ + take_below(3);
	DAT_RMR_TRIPLET target = take_target(op == OP_READ ? take_length(MOST_BYTES) : ATOMIC_BYTES);
	struct query query = {op, target.rmr_context, target.virtual_address, target.segment_length,
	                      .operand = 1};
	for (unsigned times = query.length < 100 && take_one_in(32) ? MAX_READS + 1 : 1; times; times--)
		put_query(&query);
}

static void put_response(void)
{
	const struct query *query = &mock.queries[mock.answered % MAX_READS];
	if (query->op > OP_READ) {
		uint8_t payload[ATOMIC_RESPONSE_BYTES] = {0};
		put32(payload, query->tag);
		put((struct segment){OPCODE_ATOMIC_RESPONSE, .last = true, .length = sizeof payload},
		    payload);
		mock.answered++;
		return;
	}
	uint32_t left = query->length - MIN(mock.answer_offset, query->length);
	uint32_t length = MIN(take_one_in(4) ? left / 2 : left, (uint32_t)MAX_PAYLOAD);
	put((struct segment){OPCODE_READ_RESPONSE, .last = length == left, .key = query->tag,
	                     .offset = query->sink_offset + mock.answer_offset, .length = length},
	    NULL);
	mock.answer_offset = length == left ? 0 : mock.answer_offset + length;
	mock.answered += length == left;
}

static void put_any_notice(void)
{
	enum notice notice = take_below(NOTICE_GOODBYE + 2);
	if (notice == NOTICE_REWOUND && mock.send_offset) {
		mock.ended[DDP_QUEUE_SEND]++;
		mock.send_offset = 0;
	}
	put_notice(notice, notice == NOTICE_ACK ? mock.requests - take_below(4) : take_length(MOST_BYTES));
}

static void put_ending(void)
{
	uint8_t bytes[64];
	uint32_t size = take_below(sizeof bytes);
	switch (take_below(4)) {
	case 0:
		take_bytes(bytes, TERMINATE_MIN_BYTES);
		put((struct segment){OPCODE_TERMINATE, .last = true,
		                     .length = MIN(size, TERMINATE_MIN_BYTES)},
		    bytes);
		break;
	case 1:
		take_bytes(bytes, size);
		send(connection, bytes, size, MSG_NOSIGNAL);
		mock.stage = mock.stage == OPEN && mock.heard ? OPEN : LOST_TRACK;
		break;
	case 2:
		shutdown(connection, SHUT_WR);
		break;
	default:
		hang_up(&connection);
	}
}

static void step(void)
{
	static void (*const steps[])(void) = {put_send,     put_write,      put_queries, put_response,
	                                      put_response, put_any_notice, put_send,    put_ending};
	if (mock.stage != OPEN)
		mock.stage = LOST_TRACK;
	steps[take_below(COUNT_OF(steps))]();
	flush();
}

/* The handshake. */

static void put_startup(void)
{
	enum { CRC = 1, MARKERS = 6, OLD = 0x18, RTR_SHIFT = 5 };
	struct startup *startup = &mock.startup;
	unsigned variant = take_below(256);
	startup->crc |= variant & CRC;
	startup->markers = (variant & MARKERS) == MARKERS;
	startup->rtr ^= (uint8_t)(variant >> RTR_SHIFT);
	startup->private_data.size =
		(uint16_t)take_size(startup->private_data.size, STARTUP_MAX_PRIVATE_DATA);
	if ((variant & OLD) == OLD)
		startup_downgrade(startup);
	startup->downgraded = false; /* As a standard peer has it. */
	uint8_t *frame = unsent.bytes;
	unsent.size = startup_encode(startup, frame);
	take_damage(frame, STARTUP_HEADER_BYTES + 8);
	if (startup_size(frame, unsent.size) == unsent.size)
		startup_decode(frame, startup);
	else
		mock.stage = LOST_TRACK;
	flush();
}

static void begin(int fd)
{
	hang_up(&connection);
	connection = fd;
	memset(&mock, 0, sizeof mock);
	unsent.size = unread.size = 0;
}

static void call(void)
{
	REQUIRE(program.qualifier >= IPPORT_RESERVED &&
	        program.qualifier <= UINT16_MAX); /* So it is the port. */
	begin(loopback_connect(SOCK_STREAM, (uint16_t)program.qualifier));
	mock.stage = AWAITING_REPLY;
	startup_request(&mock.startup, &(struct conn_request){.datagrams = program.datagrams});
	put_startup();
}

static void put_rtr(enum rtr rtr)
{
	uint32_t key = take_one_in(3) ? UNCHECKED_KEY : NOTICE_KEY | NOTICE_HELLO;
	if (rtr == RTR_READ)
		put_query(&(struct query){OP_READ, key, hello_value(30000), .tag = UNCHECKED_KEY});
	else if (rtr)
		put((struct segment){rtr == RTR_SEND ? OPCODE_SEND : OPCODE_WRITE, .last = true}, NULL);
	flush();
}

static void hear_startup(void)
{
	uint8_t frame[STARTUP_MAX_BYTES];
	ssize_t length = recv(connection, frame, sizeof frame, MSG_PEEK);
	if (length <= 0)
		return;
	size_t size = startup_size(frame, (size_t)length);
	REQUIRE(size && recv(connection, frame, size, 0) == (ssize_t)size);
	struct startup theirs;
	startup_decode(frame, &theirs);
	REQUIRE((theirs.kind == STARTUP_REPLY) == (mock.stage == AWAITING_REPLY));
	mock.stage = OPEN;
	if (theirs.kind == STARTUP_REPLY) {
		put_rtr(theirs.rtr);
	} else if (take_one_in(16)) {
		hang_up(&connection); /* As one does that knows only revision 1. */
	} else {
		const struct private_data none = {0};
		if (take_one_in(16))
			startup_reject(&mock.startup, &theirs, &none);
		else
			startup_accept(&mock.startup, &theirs, &none, false);
		put_startup();
	}
	mock.crc = theirs.crc || mock.startup.crc;
}

/* What the library sends after that. */

static void hear_segment(const uint8_t *fpdu)
{
	struct segment segment;
	REQUIRE(segment_decode(fpdu, &segment) == FAULT_NONE && segment.length <= MAX_PAYLOAD);
	size_t covered = fpdu_size(fpdu) - CRC_BYTES;
	uint32_t crc = mock.crc ? fpdu_crc(fpdu, covered) : 0;
	REQUIRE(mock.startup.markers || memcmp(&crc, fpdu + covered, CRC_BYTES) == 0);
	enum opcode opcode = segment.opcode;
	mock.requests += segment.last && !notice_in(&segment) && opcode != OPCODE_READ_RESPONSE &&
	                 opcode < OPCODE_TERMINATE;
	mock.requests += opcode == OPCODE_ATOMIC_REQUEST;
	if (ddp_queue_of(opcode) != DDP_QUEUE_REQUEST)
		return;
	struct query *query = &mock.queries[mock.asked++ % MAX_READS];
	REQUIRE(query_decode(&segment, fpdu + UNTAGGED_HEADER_BYTES, query) == FAULT_NONE);
	if (query->key != (NOTICE_KEY | NOTICE_HELLO))
		return;
	if (!take_one_in(3))
		put_notice(NOTICE_HELLO, hello_value(30000));
	put_response();
	flush();
}

static bool read_stream(void)
{
	size_t room = QUEUE_BYTES - unread.size, past_marker = mock.heard % MARKER_SPACING;
	bool in_marker = mock.startup.markers && past_marker < MARKER_BYTES;
	if (mock.startup.markers)
		room = (in_marker ? MARKER_BYTES : MARKER_SPACING) - past_marker;
	ssize_t size = recv(connection, unread.bytes + unread.size, room, 0);
	if (size <= 0)
		return false;
	mock.heard += (size_t)size;
	unread.size += in_marker ? 0 : (size_t)size;
	return true;
}

static void hear(void)
{
	int caller = loopback_accept(listener);
	if (caller >= 0)
		begin(caller);
	if (mock.stage < OPEN)
		hear_startup();
	while (mock.stage == OPEN && read_stream())
		while (unread.size >= LENGTH_BYTES && unread.size >= fpdu_size(unread.bytes)) {
			hear_segment(unread.bytes);
			drop_front(&unread, fpdu_size(unread.bytes));
		}
}

static DAT_CONN_QUAL locate(union address *address)
{
	if (listener < 0)
		listener = loopback_bind(SOCK_STREAM, &port);
	*address = loopback_address(0);
	return port;
}

static void leave(void)
{
	begin(-1);
}

void fuzz_tcp(void)
{
	program_run(&(struct peer){"libdapple", "iwarp lo", step, hear, call, leave, locate});
	hang_up(&listener);
}
