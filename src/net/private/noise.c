#include "net/private/noise.h"

#include <endian.h>
#include <string.h>

static const char protocol_name[] = "Noise_NNpsk0_25519_AESGCM_SHA256";
_Static_assert(sizeof protocol_name - 1 == HASH_BYTES, "so it is the first hash as it stands (5.2)");

enum stage { FIRST_MESSAGE, SECOND_MESSAGE, TRANSPORT, FAILED };

struct cipher {
	struct gcm *gcm;
	uint64_t nonce;
};

/* In secret memory. */
struct noise {
	enum stage stage;
	bool initiator;
	struct cipher out, in; /* The handshake uses `out` in both directions. */

	uint8_t chaining_key[HASH_BYTES], hash[HASH_BYTES];
	uint8_t derived[3][HASH_BYTES];
	struct ephemeral own;
	uint8_t peer[POINT_BYTES];
};

void ephemeral_make(struct ephemeral *ephemeral, const uint8_t random[SECRET_BYTES])
{
	ephemeral->pair = dapple_x25519_new(random, ephemeral->point);
}

void ephemeral_drop(struct ephemeral *ephemeral)
{
	dapple_x25519_free(ephemeral->pair);
	ephemeral->pair = NULL;
}

/* RFC 2104. */
static void hmac(uint8_t mac[HASH_BYTES], const uint8_t key[HASH_BYTES], const void *data, size_t size)
{
	enum { BLOCK_BYTES = 64, INNER = 0x36, OUTER = 0x5C };
	uint8_t pad[BLOCK_BYTES];
	for (size_t i = 0; i < BLOCK_BYTES; i++)
		pad[i] = (i < HASH_BYTES ? key[i] : 0) ^ INNER;
	dapple_sha256(mac, pad, sizeof pad, data, size);
	for (size_t i = 0; i < BLOCK_BYTES; i++)
		pad[i] ^= INNER ^ OUTER;
	dapple_sha256(mac, pad, sizeof pad, mac, HASH_BYTES);
	dapple_wipe(pad, sizeof pad);
}

/* HKDF (4.3) of the chaining key, into `derived`. The first output is also the next chaining key. */
static void derive(struct noise *noise, const uint8_t *material, size_t size, uint8_t outputs)
{
	uint8_t input[HASH_BYTES + 1];
	hmac(noise->chaining_key, noise->chaining_key, material, size);
	for (uint8_t i = 0; i < outputs; i++) {
		size_t previous = i ? HASH_BYTES : 0;
		if (i)
			memcpy(input, noise->derived[i - 1], previous);
		input[previous] = (uint8_t)(i + 1);
		hmac(noise->derived[i], noise->chaining_key, input, previous + 1);
	}
	memcpy(noise->chaining_key, noise->derived[0], HASH_BYTES);
	dapple_wipe(input, sizeof input);
}

static void mix_hash(struct noise *noise, const void *data, size_t size)
{
	dapple_sha256(noise->hash, noise->hash, HASH_BYTES, data, size);
}

/* Leaves the cipher's key in derived[1]. Each key seals one payload at most, so its nonce is 0. */
static void mix_key(struct noise *noise, const uint8_t material[HASH_BYTES])
{
	derive(noise, material, HASH_BYTES, 2);
}

/* 12.4 */
static const uint8_t *nonce_bytes(uint8_t bytes[NONCE_BYTES], uint64_t nonce)
{
	nonce = htobe64(nonce);
	memset(bytes, 0, NONCE_BYTES - sizeof nonce);
	memcpy(bytes + NONCE_BYTES - sizeof nonce, &nonce, sizeof nonce);
	return bytes;
}

#define NONCE(number) nonce_bytes((uint8_t[NONCE_BYTES]){0}, number)

struct noise *noise_new(bool initiator, const uint8_t key[SECRET_BYTES], const void *prologue, size_t size)
{
	struct noise *noise = dapple_secret_new(sizeof *noise);
	if (!noise)
		return NULL;
	noise->initiator = initiator;
	noise->out.gcm = dapple_gcm_new();
	noise->in.gcm = dapple_gcm_new();
	if (!noise->out.gcm || !noise->in.gcm) {
		noise_free(noise);
		return NULL;
	}
	memcpy(noise->hash, protocol_name, HASH_BYTES);
	memcpy(noise->chaining_key, protocol_name, HASH_BYTES);
	mix_hash(noise, prologue, size);

	/* The token "psk". "e" replaces its cipher key before any use. */
	derive(noise, key, SECRET_BYTES, 2);
	mix_hash(noise, noise->derived[1], HASH_BYTES);
	return noise;
}

void noise_free(struct noise *noise)
{
	if (!noise)
		return;
	ephemeral_drop(&noise->own);
	dapple_gcm_free(noise->out.gcm);
	dapple_gcm_free(noise->in.gcm);
	dapple_secret_free(noise);
}

/* "e", as with a pre-shared key (9.2), and in the second message "ee". */
static bool mix_tokens(struct noise *noise, const uint8_t point[POINT_BYTES])
{
	mix_hash(noise, point, POINT_BYTES);
	mix_key(noise, point);
	if (noise->stage == SECOND_MESSAGE) {
		uint8_t *shared = noise->derived[2];
		if (!dapple_x25519_agree(noise->own.pair, noise->peer, shared))
			return false;
		ephemeral_drop(&noise->own);
		mix_key(noise, shared);
	}
	return dapple_gcm_set_key(noise->out.gcm, noise->derived[1]);
}

static bool split(struct noise *noise)
{
	derive(noise, NULL, 0, 2);
	bool keyed = dapple_gcm_set_key(noise->out.gcm, noise->derived[!noise->initiator]) &&
	             dapple_gcm_set_key(noise->in.gcm, noise->derived[noise->initiator]);
	dapple_wipe(noise->chaining_key, sizeof noise->chaining_key);
	dapple_wipe(noise->derived, sizeof noise->derived);
	return keyed;
}

static bool fail(struct noise *noise)
{
	noise->stage = FAILED;
	return false;
}

static bool end_message(struct noise *noise, const uint8_t *sealed, size_t size)
{
	mix_hash(noise, sealed, size + TAG_BYTES);
	noise->stage++;
	return noise->stage != TRANSPORT || split(noise) || fail(noise);
}

bool noise_write(struct noise *noise, struct ephemeral *ephemeral, const void *payload, size_t size,
                 uint8_t *message)
{
	if (noise->stage != (noise->initiator ? FIRST_MESSAGE : SECOND_MESSAGE) || !ephemeral->pair)
		return fail(noise);
	noise->own = *ephemeral;
	ephemeral->pair = NULL;
	memcpy(message, noise->own.point, POINT_BYTES);
	uint8_t *sealed = message + POINT_BYTES;
	if (!mix_tokens(noise, message) ||
	    !dapple_gcm_seal(noise->out.gcm, NONCE(0), noise->hash, &(struct iovec){(void *)payload, size}, 1,
	                     sealed))
		return fail(noise);
	return end_message(noise, sealed, size);
}

bool noise_read(struct noise *noise, const uint8_t *message, void *payload, size_t size)
{
	if (noise->stage != (noise->initiator ? SECOND_MESSAGE : FIRST_MESSAGE))
		return fail(noise);
	memcpy(noise->peer, message, POINT_BYTES);
	const uint8_t *sealed = message + POINT_BYTES;
	if (!mix_tokens(noise, message) ||
	    !dapple_gcm_open(noise->out.gcm, NONCE(0), noise->hash, sealed, size, payload))
		return fail(noise);
	return end_message(noise, sealed, size);
}

bool noise_is_ready(const struct noise *noise)
{
	return noise->stage == TRANSPORT;
}

/* 4.2. The nonce goes on counting. */
static bool rekey(struct cipher *cipher)
{
	static const uint8_t zeros[SECRET_BYTES];
	uint8_t key[SECRET_BYTES + TAG_BYTES];
	bool done = dapple_gcm_seal(cipher->gcm, NONCE(UINT64_MAX), NULL,
	                            &(struct iovec){(void *)zeros, sizeof zeros}, 1, key) &&
	            dapple_gcm_set_key(cipher->gcm, key);
	dapple_wipe(key, sizeof key);
	return done;
}

static bool advance(struct cipher *cipher)
{
	return ++cipher->nonce % NOISE_REKEY_MESSAGES ? cipher->nonce < UINT64_MAX : rekey(cipher);
}

bool noise_seal(struct noise *noise, const struct iovec *pieces, size_t count, uint8_t *message)
{
	struct cipher *out = &noise->out;
	return (noise_is_ready(noise) &&
	        dapple_gcm_seal(out->gcm, NONCE(out->nonce), NULL, pieces, count, message) && advance(out)) ||
	       fail(noise);
}

bool noise_open(struct noise *noise, const uint8_t *message, size_t size, uint8_t *payload)
{
	struct cipher *in = &noise->in;
	return (noise_is_ready(noise) &&
	        dapple_gcm_open(in->gcm, NONCE(in->nonce), NULL, message, size, payload) && advance(in)) ||
	       fail(noise);
}
