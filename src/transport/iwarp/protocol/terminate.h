/* The message that tells the peer of a fault. */
#pragma once

#include "transport/iwarp/protocol/fault.h"

#include <stdint.h>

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
