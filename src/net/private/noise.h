/*
 * Noise_NNpsk0_25519_AESGCM_SHA256, as revision 34 of the Noise Protocol Framework has it. It does no I/O,
 * and is given its random bytes. Section numbers are the framework's.
 *
 *   -> psk, e
 *   <- e, ee
 *
 * The first message can be replayed. So a responder knows that its peer is alive and has the key only once it
 * has opened a transport message.
 */
#pragma once

#include "net/crypto/crypto.h"

enum {
	NOISE_HANDSHAKE_BYTES = POINT_BYTES + TAG_BYTES, /* Either message, beside its payload. */
	NOISE_MAX_MESSAGE = 65535,
	NOISE_REKEY_MESSAGES = 65536, /* So one key covers less than 4 GiB. */
};

/* A key pair for one handshake. Empty when zeroed. */
struct ephemeral {
	struct x25519 *pair;
	uint8_t point[POINT_BYTES];
};

/* Leaves it empty if memory is short. */
void ephemeral_make(struct ephemeral *ephemeral, const uint8_t random[SECRET_BYTES]);
void ephemeral_drop(struct ephemeral *ephemeral);

struct noise;

/* NULL if memory is short. */
struct noise *noise_new(bool initiator, const uint8_t key[SECRET_BYTES], const void *prologue, size_t size);
void noise_free(struct noise *noise);

/*
 * An initiator writes and then reads, and a responder reads and then writes. `size` is the payload's. Writing
 * empties `ephemeral`. After a false from any function here, all later ones fail too.
 */
bool noise_write(struct noise *noise, struct ephemeral *ephemeral, const void *payload, size_t size,
                 uint8_t *message);
bool noise_read(struct noise *noise, const uint8_t *message, void *payload, size_t size);

/* Whether both messages have passed, and nothing has failed. */
bool noise_is_ready(const struct noise *noise);

/* Transport messages, which are TAG_BYTES longer than their payloads. `size` is the payload's. */
bool noise_seal(struct noise *noise, const struct iovec *pieces, size_t count, uint8_t *message);
bool noise_open(struct noise *noise, const uint8_t *message, size_t size, uint8_t *payload);
