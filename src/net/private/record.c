#include "net/private/record.h"

static bool seal_one(struct noise *noise, const struct iovec *pieces, size_t count, size_t payload,
                     uint8_t *record)
{
	record[0] = (uint8_t)((payload + TAG_BYTES) >> 8);
	record[1] = (uint8_t)(payload + TAG_BYTES);
	record[2] = (uint8_t)~record[0];
	record[3] = (uint8_t)~record[1];
	return noise_seal(noise, pieces, count, record + RECORD_HEADER_BYTES);
}

bool records_seal(struct noise *noise, struct iovec *pieces, size_t count, uint8_t *records)
{
	size_t first = 0, payload = 0;
	for (size_t i = 0; i < count; i++) {
		while (pieces[i].iov_len > RECORD_PAYLOAD - payload) {
			size_t part = RECORD_PAYLOAD - payload;
			struct iovec rest = {(uint8_t *)pieces[i].iov_base + part, pieces[i].iov_len - part};
			pieces[i].iov_len = part;
			if (!seal_one(noise, pieces + first, i + 1 - first, RECORD_PAYLOAD, records))
				return false;
			records += RECORD_PAYLOAD + RECORD_OVERHEAD;
			pieces[first = i] = rest;
			payload = 0;
		}
		payload += pieces[i].iov_len;
	}
	return !payload || seal_one(noise, pieces + first, count - first, payload, records);
}

size_t record_size(const uint8_t *bytes, size_t length)
{
	if (length < RECORD_HEADER_BYTES)
		return RECORD_HEADER_BYTES;
	size_t message = (size_t)bytes[0] << 8 | bytes[1];
	bool repeated = (bytes[0] ^ bytes[2]) == UINT8_MAX && (bytes[1] ^ bytes[3]) == UINT8_MAX;
	return repeated && message > TAG_BYTES ? RECORD_HEADER_BYTES + message : 0;
}
