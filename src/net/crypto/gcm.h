/* Within libdapple-crypto: a library's AES-256-GCM. Each call is as in crypto.h. */
#pragma once

#include "net/crypto/crypto.h"

struct gcm_library {
	struct gcm *(*create)(void);
	void (*destroy)(struct gcm *gcm);
	bool (*set_key)(struct gcm *gcm, const uint8_t *key);
	bool (*seal)(struct gcm *gcm, const uint8_t *nonce, const uint8_t *associated,
	             const struct iovec *pieces, size_t count, uint8_t *sealed);
	bool (*open)(struct gcm *gcm, const uint8_t *nonce, const uint8_t *associated, const uint8_t *sealed,
	             size_t size, uint8_t *plain);
};

extern const struct gcm_library openssl_gcm;

/* NULL if the processor lacks what it needs. */
const struct gcm_library *ipsec_mb_gcm(void);
