/* A standard iWARP peer on a plain socket, written from the RFCs. It shares no code with the transport. */
#pragma once

#include "suite.h"

#define REQUEST_KEY "MPA ID Req Frame"
#define REPLY_KEY "MPA ID Rep Frame"

enum { MARKERS = 0x80, CRC = 0x40, REJECTED = 0x20, ENHANCED = 0x10 };
enum { DOWNGRADED = 0x01 }; /* A reserved flag, which Dapple sets for its own kind. */
enum { PEER_TO_PEER = 0x8000, RTR_BY_SEND = 0x4000 }; /* With the IRD. */
enum { RTR_BY_WRITE = 0x8000, RTR_BY_READ = 0x4000 }; /* With the ORD. */

enum wire_opcode {
	WIRE_WRITE,
	WIRE_READ,
	WIRE_READ_RESPONSE,
	WIRE_SEND,
	WIRE_SEND_INVALIDATE,
	WIRE_SEND_SOLICITED,
	WIRE_TERMINATE = 7,
	WIRE_IMMEDIATE,
	WIRE_ATOMIC = 10,
	WIRE_ATOMIC_RESPONSE,
};

enum { MOST_FRAME_BYTES = 65544 };

struct start {
	uint8_t flags, revision;
	uint16_t ird, ord; /* With their flags. */
	size_t size;
	uint8_t data[512];
};

struct frame {
	enum wire_opcode opcode;
	uint32_t key;
	uint32_t sequence; /* 0 stands for the right one. */
	bool more;         /* Not the last segment. */
	uint64_t offset;
	size_t length;
	const uint8_t *payload;
};

struct mock {
	int fd;
	bool crc, markers;
	uint32_t sent[4], received[4]; /* Messages, by queue. */
	size_t position;               /* In what arrives, for the markers. */
	uint8_t frame[MOST_FRAME_BYTES];
};

void put_big(uint8_t *to, size_t width, uint64_t value);
uint64_t get_big(const uint8_t *from, size_t width);

/* TCP */

void mock_dial(struct mock *mock, uint16_t port);
int mock_listen(uint16_t *port); /* On loopback. A port of 0 is chosen. */
void mock_pick_up(struct mock *mock, int listener);
void mock_write(const struct mock *mock, const void *bytes, size_t size);
void mock_read(const struct mock *mock, void *bytes, size_t size);
bool mock_has_input(const struct mock *mock, uint64_t wait_us);

/* Returns once the other end has read all that was written. */
void mock_await_reader(const struct mock *mock);

/* How many bytes the other end has given to TCP, or a few more. */
size_t mock_bytes_sent_to(const struct mock *mock);

/* Nothing more arrives but the end. Closes the socket. */
void mock_expect_end(struct mock *mock);

/* MPA */

size_t encode_start(const char *key, const struct start *start, uint8_t *bytes);
void mock_put_start(const struct mock *mock, const char *key, const struct start *start);
struct start mock_get_start(const struct mock *mock, const char *key);

/* Sends the Request to the side's listener, has it accepted, and returns the Reply. */
struct start mock_request(struct mock *mock, struct side *side, struct start request);

/* That, and the RTR by Write. */
void mock_join(struct mock *mock, struct side *side, uint8_t flags);

/* Has the side connect to a port of 127.0.0.1. */
void connect_to_mock(const struct side *side, DAT_CONN_QUAL qualifier, char *private_data);

/* Closes between messages, which the side must take as a disconnect. */
void mock_part(struct mock *mock, const struct side *side);

/* FPDUs */

size_t mock_encode(struct mock *mock, struct frame frame, uint8_t *bytes);
void seal(uint8_t *fpdu, size_t size); /* Gives it the right CRC. */
void mock_put(struct mock *mock, struct frame frame);

/* The payload lasts until the next call. */
struct frame read_request(uint32_t key, uint64_t address, uint32_t size);
enum { MOCK_SINK_KEY = 0x5151, MOCK_SINK_OFFSET = 0x7000 };

/* Checks framing, markers, CRC, queue and sequence. Skips empty Writes. Its payload lasts until the next. */
struct frame mock_get(struct mock *mock, enum wire_opcode opcode);
struct frame mock_get_any(struct mock *mock);

/* Puts a message together, and checks its offsets. Returns the length. */
size_t mock_get_message(struct mock *mock, enum wire_opcode opcode, uint64_t offset, uint8_t *to);

/* The code has a hex digit for the layer, one for the type, and two more. The end must follow. */
struct frame mock_expect_terminate(struct mock *mock, unsigned code);
