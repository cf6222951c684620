/* Two ends of Noise, with the input on the path between them. Only what was sent may open, and in order. */
#include "fuzz.h"
#include "net/private/record.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { MOST_PIECES = 4, MOST_PIECE = RECORD_PAYLOAD + 100, MOST_PAYLOAD = 40 };

static uint8_t text[MOST_PIECES * MOST_PIECE];

/* Returns whether the receiver took it. */
static bool pass_handshake(struct noise *from, struct noise *to, uint8_t seed)
{
	uint8_t message[NOISE_HANDSHAKE_BYTES + MOST_PAYLOAD], sent[sizeof message], payload[MOST_PAYLOAD];
	size_t size = take_below(MOST_PAYLOAD + 1), whole = NOISE_HANDSHAKE_BYTES + size;
	struct ephemeral ephemeral;
	ephemeral_make(&ephemeral, (uint8_t[SECRET_BYTES]){[1] = seed});
	REQUIRE(noise_write(from, &ephemeral, text, size, message));
	memcpy(sent, message, whole);
	take_damage(message, whole);
	bool taken = noise_read(to, message, payload, size);
	REQUIRE(taken == (memcmp(sent, message, whole) == 0));
	REQUIRE(!taken || memcmp(payload, text, size) == 0);
	return taken;
}

/* Returns whether all arrived. The blocks have exact sizes, for the sanitizer to watch. */
static bool pass_records(struct noise *from, struct noise *to)
{
	struct iovec pieces[MOST_PIECES];
	size_t count = 1 + take_below(MOST_PIECES), total = 0;
	for (size_t i = 0; i < count; total += pieces[i++].iov_len)
		pieces[i] = (struct iovec){text + total, 1 + take_length(MOST_PIECE - 1)};
	size_t whole = records_size(total), length = take_size(whole, whole), at = 0, opened = 0;
	uint8_t *sent = malloc(MAX(whole, 1)), *arrived = malloc(MAX(length, 1));
	REQUIRE(records_seal(from, pieces, count, sent));
	memcpy(arrived, sent, length);
	if (length)
		take_damage(arrived, length);
	if (take_one_in(8))
		take_bytes(arrived, MIN(length, RECORD_HEADER_BYTES));

	for (size_t size; (size = record_size(arrived + at, length - at)) && size <= length - at;
	     at += size) {
		REQUIRE(size > RECORD_OVERHEAD && size <= RECORD_MAX_BYTES);
		uint8_t *payload = malloc(size - RECORD_OVERHEAD);
		bool genuine = record_open(to, arrived + at, size, payload);
		REQUIRE(genuine == (memcmp(arrived + at, sent + at, size) == 0));
		REQUIRE(!genuine || memcmp(payload, text + opened, size - RECORD_OVERHEAD) == 0);
		free(payload);
		REQUIRE(genuine || !noise_is_ready(to));
		if (!genuine)
			break;
		opened += size - RECORD_OVERHEAD;
	}
	REQUIRE((opened == total) == (length == whole && memcmp(arrived, sent, whole) == 0));
	free(sent);
	free(arrived);
	return opened == total;
}

void fuzz_private(void)
{
	for (size_t i = text[1] ? sizeof text : 0; i < sizeof text; i++)
		text[i] = (uint8_t)(i % 251);
	struct noise *ends[2];
	for (size_t i = 0; i < 2; i++)
		ends[i] = noise_new(i == 0, text, text, 1);
	bool open = pass_handshake(ends[0], ends[1], 1) && pass_handshake(ends[1], ends[0], 2);
	for (unsigned turn = 0; open && turn < 16 && (!turn || input_left()); turn++) {
		unsigned sender = take_below(2);
		open = pass_records(ends[sender], ends[!sender]);
		successes += open;
	}
	noise_free(ends[0]);
	noise_free(ends[1]);
}
