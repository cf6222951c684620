/* The handshake and the records, with no socket. */
#include "net/private/record.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

/* It needs those first. */
#include <cmocka.h>

/*
 * The vector for Noise_NNpsk0_25519_AESGCM_SHA256 from vectors/cacophony.txt of Cacophony, by John Galt
 * (https://github.com/haskell-cryptography/cacophony), which is in the public domain.
 */
static const char prologue[] = "John Galt", shared_key[] = "This is my Austrian perspective!";
static const char *const secrets[] = {
	"893e28b9dc6ca8d611ab664754b8ceb7bac5117349a4439a6b0569da977c464a",
	"bbdb4cdbd309f1a1f2e1456967fe288cadd6f712d65dc7b7793d5e63da6b375b",
};
static const struct {
	const char *payload, *message;
} vector[] = {
	{"Ludwig von Mises", "ca35def5ae56cec33dc2036731ab14896bc4c75dbb07a61f879f8e3afa4c7944"
                             "7c37a89fc17813788d30df2d59501d6066f5f8aecc3406bbd9829f2d24a531b1"},
	{"Murray Rothbard", "95ebc60d2b1fa672c1f46a8aa265ef51bfe38e7ccb39ec5be34069f144808843"
                            "2f29d79368ef9de4e1ae7a362fb05bf0ad668e026bf5714554497b3a720461"},
	{"F. A. Hayek", "7c01e898a6201f36aecee532e29cd0b7f8ffa29d3366ad0dce39a6"},
	{"Carl Menger", "a9ff535aace3db6a1da1a7fb00fe2de2622bb373abad9fb42c00e0"},
	{"Jean-Baptiste Say", "6cfc49a3e65472edc2d0152abe5ce950170a8a47c959f30bd48b5f0aacf29adbfd"},
	{"Eugen B\xf6hm von Bawerk",
         "9bc86e6d974ed21ba04604a94aa68de21677eb409ead070c0cd569b069ee19ba142aa4c1a9"},
};

enum { INITIATOR, RESPONDER, ROOM = 128 };
static struct noise *ends[2];

static size_t unhex(const char *text, uint8_t *bytes)
{
	for (size_t i = 0; text[2 * i]; i++)
		bytes[i] = (uint8_t)strtoul((char[]){text[2 * i], text[2 * i + 1], '\0'}, NULL, 16);
	return strlen(text) / 2;
}

static void expect_bytes(const uint8_t *bytes, const char *hex)
{
	uint8_t expected[ROOM];
	assert_memory_equal(bytes, expected, unhex(hex, expected));
}

static int free_ends(void **state)
{
	(void)state;
	noise_free(ends[INITIATOR]);
	noise_free(ends[RESPONDER]);
	memset(ends, 0, sizeof ends);
	return 0;
}

static void begin(void)
{
	free_ends(NULL);
	for (size_t end = INITIATOR; end <= RESPONDER; end++)
		ends[end] =
			noise_new(end == INITIATOR, (const uint8_t *)shared_key, prologue, strlen(prologue));
}

/* The vector's message of this number, by the end whose turn it is. Returns the payload's size. */
static size_t say(size_t number, uint8_t message[ROOM])
{
	const char *payload = vector[number].payload;
	if (number < 2) {
		uint8_t secret[SECRET_BYTES];
		struct ephemeral ephemeral;
		unhex(secrets[number], secret);
		ephemeral_make(&ephemeral, secret);
		assert_true(noise_write(ends[number], &ephemeral, payload, strlen(payload), message));
		assert_null(ephemeral.pair);
	} else {
		assert_true(noise_seal(ends[number % 2], &(struct iovec){(void *)payload, strlen(payload)}, 1,
		                       message));
	}
	return strlen(payload);
}

static bool hear(size_t number, const uint8_t *message, uint8_t *payload)
{
	size_t size = strlen(vector[number].payload);
	struct noise *end = ends[(number + 1) % 2];
	return number < 2 ? noise_read(end, message, payload, size) : noise_open(end, message, size, payload);
}

static void play(size_t count)
{
	begin();
	for (size_t i = 0; i < count; i++) {
		uint8_t message[ROOM], payload[ROOM];
		size_t size = say(i, message);
		expect_bytes(message, vector[i].message);
		assert_true(hear(i, message, payload));
		assert_memory_equal(payload, vector[i].payload, size);
	}
}

static void published_vector_is_matched(void **state)
{
	(void)state;
	play(sizeof vector / sizeof *vector);
}

static void any_changed_byte_fails_its_message_and_all_later_ones(void **state)
{
	(void)state;
	for (size_t number = 0; number < 4; number++) {
		for (size_t at = 0; at < strlen(vector[number].message) / 2; at++) {
			uint8_t message[ROOM], payload[ROOM], flip = (uint8_t)(0x80 >> (at + 1) % 8);
			play(number);
			say(number, message);
			message[at] ^= flip;
			assert_false(hear(number, message, payload));
			message[at] ^= flip;
			assert_false(hear(number, message, payload));
		}
	}
}

static void other_key_or_prologue_fails_the_first_message(void **state)
{
	(void)state;
	for (size_t other_key = 0; other_key < 2; other_key++) {
		uint8_t message[ROOM], payload[ROOM];
		begin();
		noise_free(ends[RESPONDER]);
		ends[RESPONDER] =
			noise_new(false, other_key ? (uint8_t[SECRET_BYTES]){1} : (const uint8_t *)shared_key,
		                  prologue, strlen(prologue) - !other_key);
		say(0, message);
		assert_false(hear(0, message, payload));
	}
}

static void nothing_is_sealed_before_the_handshake_ends(void **state)
{
	(void)state;
	uint8_t message[ROOM];
	play(1);
	assert_false(noise_seal(ends[INITIATOR], NULL, 0, message));
	assert_false(noise_seal(ends[RESPONDER], NULL, 0, message));
}

static void message_does_not_open_twice_or_for_its_sender(void **state)
{
	(void)state;
	uint8_t message[ROOM], payload[ROOM];
	play(2);
	size_t size = say(2, message);
	assert_false(noise_open(ends[INITIATOR], message, size, payload));
	assert_true(hear(2, message, payload));
	assert_false(hear(2, message, payload));
}

static void point_of_low_order_is_refused(void **state)
{
	(void)state;
	uint8_t point[POINT_BYTES], shared[SECRET_BYTES];
	struct x25519 *pair = dapple_x25519_new((const uint8_t *)shared_key, point);
	assert_false(dapple_x25519_agree(pair, (uint8_t[POINT_BYTES]){1}, shared));
	assert_true(dapple_x25519_agree(pair, point, shared));
	dapple_x25519_free(pair);
}

/* The vector stops short of that. This value is from section 4.2, worked out with Python's cryptography. */
static void key_changes_in_step_at_both_ends(void **state)
{
	(void)state;
	uint8_t message[ROOM], payload[ROOM];
	play(2);
	for (size_t i = 0; i <= NOISE_REKEY_MESSAGES; i++) {
		assert_true(noise_seal(ends[INITIATOR], &(struct iovec){"x", 1}, 1, message));
		assert_true(noise_open(ends[RESPONDER], message, 1, payload));
	}
	expect_bytes(message, "398c0eb238e0d30515a3e41d5ba6cd95e3");
}

static void records_carry_pieces_of_any_sizes(void **state)
{
	(void)state;
	static const size_t sizes[] = {0, 1, 17, RECORD_PAYLOAD - 1, RECORD_PAYLOAD, 2 * RECORD_PAYLOAD + 1};
	enum { SIZES = sizeof sizes / sizeof *sizes, MOST = 7 * RECORD_PAYLOAD };
	static uint8_t sent[MOST], records[MOST], received[MOST];
	for (size_t i = 0; i < MOST; i++)
		sent[i] = (uint8_t)(i % 251);
	play(2);
	for (size_t choice = 0; choice < (size_t)SIZES * SIZES * SIZES; choice++) {
		struct iovec pieces[3];
		size_t total = 0, opened = 0;
		for (size_t i = 0, rest = choice; i < 3; total += pieces[i++].iov_len, rest /= SIZES)
			pieces[i] = (struct iovec){sent + total, sizes[rest % SIZES]};
		assert_true(records_seal(ends[INITIATOR], pieces, 3, records));
		for (size_t at = 0, size, end = records_size(total); at < end; at += size) {
			size = record_size(records + at, end - at);
			assert_in_range(size, RECORD_OVERHEAD + 1, end - at);
			assert_true(record_open(ends[RESPONDER], records + at, size, received + opened));
			opened += size - RECORD_OVERHEAD;
		}
		assert_int_equal(opened, total);
		assert_int_equal(memcmp(received, sent, total), 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(published_vector_is_matched),
		cmocka_unit_test(any_changed_byte_fails_its_message_and_all_later_ones),
		cmocka_unit_test(other_key_or_prologue_fails_the_first_message),
		cmocka_unit_test(nothing_is_sealed_before_the_handshake_ends),
		cmocka_unit_test(message_does_not_open_twice_or_for_its_sender),
		cmocka_unit_test(point_of_low_order_is_refused),
		cmocka_unit_test(key_changes_in_step_at_both_ends),
		cmocka_unit_test(records_carry_pieces_of_any_sizes),
	};
	return cmocka_run_group_tests(tests, NULL, free_ends);
}
