/*
 * All that libdapple-crypto exports. It hides its OpenSSL from the program, which may have another.
 *
 * Everything here works under any of Dapple's locks, and in a forked child. What returns false or NULL is out
 * of memory, unless it says otherwise. Each free takes NULL.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

enum { SECRET_BYTES = 32, HASH_BYTES = 32, POINT_BYTES = 32, NONCE_BYTES = 12, TAG_BYTES = 16 };

/* Zeroed memory that no core dump holds, and that is wiped when it is freed. */
void *dapple_secret_new(size_t size);
void dapple_secret_free(void *secret);

/* For a copy on the stack. */
void dapple_wipe(void *bytes, size_t size);

/* Of the two strings, one after the other. `hash` may be either. */
void dapple_sha256(uint8_t hash[HASH_BYTES], const void *first, size_t first_size, const void *second,
                   size_t second_size);

/* A key pair of X25519, from random bytes. */
struct x25519;
struct x25519 *dapple_x25519_new(const uint8_t secret[SECRET_BYTES], uint8_t point[POINT_BYTES]);
void dapple_x25519_free(struct x25519 *pair);

/* Also false for a point that would give all zeros. */
bool dapple_x25519_agree(struct x25519 *pair, const uint8_t point[POINT_BYTES], uint8_t shared[SECRET_BYTES]);

/* AES-256-GCM. `associated` is a hash, or NULL for no associated data. */
struct gcm;
struct gcm *dapple_gcm_new(void);
void dapple_gcm_free(struct gcm *gcm);
bool dapple_gcm_set_key(struct gcm *gcm, const uint8_t key[SECRET_BYTES]);

/* Writes the ciphertext of all the pieces, and then the tag. */
bool dapple_gcm_seal(struct gcm *gcm, const uint8_t nonce[NONCE_BYTES], const uint8_t *associated,
                     const struct iovec *pieces, size_t count, uint8_t *sealed);

/* `size` is without the tag. False if that is wrong, and then nobody may look at `plain`. */
bool dapple_gcm_open(struct gcm *gcm, const uint8_t nonce[NONCE_BYTES], const uint8_t *associated,
                     const uint8_t *sealed, size_t size, uint8_t *plain);
