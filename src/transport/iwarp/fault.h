/* What can be wrong with a stream, and the Terminate message that says it (RFC 5040 section 4.8). */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* As on the wire: four bits of layer, four of type, eight of code. */
enum fault {
	FAULT_NONE = 0,

	FAULT_SOURCE_KEY = 0x0100,
	FAULT_SOURCE_RANGE = 0x0101,
	FAULT_NO_RIGHT = 0x0102,
	FAULT_SOURCE_ZONE = 0x0103,
	FAULT_CANNOT_INVALIDATE = 0x0109,
	FAULT_RDMAP_VERSION = 0x0205,
	FAULT_OPCODE = 0x0206,
	FAULT_MALFORMED = 0x0207,
	FAULT_BAD_RECEIVE = 0x02FF,

	FAULT_LOCAL = 0x1000,
	FAULT_SINK_KEY = 0x1100,
	FAULT_SINK_RANGE = 0x1101,
	FAULT_SINK_ZONE = 0x1102,
	FAULT_TAGGED_VERSION = 0x1104,
	FAULT_QUEUE = 0x1201,
	FAULT_NO_RECEIVE = 0x1202,
	FAULT_SEQUENCE = 0x1203,
	FAULT_OFFSET = 0x1204,
	FAULT_TOO_LONG = 0x1205,
	FAULT_UNTAGGED_VERSION = 0x1206,

	FAULT_CRC = 0x2002,
	FAULT_TOO_MANY_READS = 0x2006,
	FAULT_NO_RTR = 0x2007,
};

enum {
	FAULT_CLASS_MASK = 0xFF00, /* Layer and type. */
	TERMINATE_MIN_BYTES = 4,
	TERMINATE_MAX_BYTES = 52,
};

/* The payload of a Terminate. */
struct terminate {
	uint8_t size;
	uint8_t bytes[TERMINATE_MAX_BYTES];
};

/* `culprit` is the FPDU at fault, with all the headers that its length allows, or NULL. */
void terminate_encode(struct terminate *terminate, enum fault fault, const uint8_t *culprit);

/* May give values that have no name here. */
enum fault terminate_decode(const uint8_t payload[TERMINATE_MIN_BYTES]);

const char *fault_text(enum fault fault);
