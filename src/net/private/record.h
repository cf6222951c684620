/*
 * A byte stream as Noise's transport messages, with no I/O. A record is a message's length in two bytes with
 * the high one first, those bytes inverted, and the message. The repeat ends a stream whose length was
 * damaged, which might otherwise wait for bytes that never come.
 */
#pragma once

#include "net/private/noise.h"

enum {
	RECORD_HEADER_BYTES = 4,
	RECORD_OVERHEAD = RECORD_HEADER_BYTES + TAG_BYTES,
	RECORD_MAX_BYTES = RECORD_HEADER_BYTES + NOISE_MAX_MESSAGE,
	RECORD_PAYLOAD = 65472, /* The most that we send in one: whole cache lines. */
};

static inline size_t records_size(size_t payload)
{
	return payload + (payload + RECORD_PAYLOAD - 1) / RECORD_PAYLOAD * RECORD_OVERHEAD;
}

/* Makes records_size() bytes of the pieces, and uses up their list. */
bool records_seal(struct noise *noise, struct iovec *pieces, size_t count, uint8_t *records);

/* How long the record that begins with these bytes is at least; 0 if they begin none. */
size_t record_size(const uint8_t *bytes, size_t length);

/* Of a whole record, whose payload is RECORD_OVERHEAD shorter. If false, nobody may look at `payload`. */
static inline bool record_open(struct noise *noise, const uint8_t *record, size_t size, uint8_t *payload)
{
	return noise_open(noise, record + RECORD_HEADER_BYTES, size - RECORD_OVERHEAD, payload);
}
