/*
 * AES-256-GCM from Intel's IPsec library. It seals a short message in a sixth of OpenSSL 3.0's time, and
 * unlike that has routines for AVX-512.
 */
#include "net/crypto/gcm.h"

#include <intel-ipsec-mb.h>
#include <openssl/crypto.h>

enum { ALIGNMENT = 64 };

static IMB_MGR *manager; /* Only its choice of routines is used, so all threads can share it. */

static void *aligned(void *block)
{
	return (char *)block + -(uintptr_t)block % ALIGNMENT;
}

static struct gcm *create(void)
{
	return dapple_secret_new(sizeof(struct gcm_key_data) + ALIGNMENT);
}

static void destroy(struct gcm *gcm)
{
	dapple_secret_free(gcm);
}

static bool set_key(struct gcm *gcm, const uint8_t *key)
{
	IMB_AES256_GCM_PRE(manager, key, aligned(gcm));
	return true;
}

static bool seal(struct gcm *gcm, const uint8_t *nonce, const uint8_t *associated, const struct iovec *pieces,
                 size_t count, uint8_t *sealed)
{
	struct gcm_context_data state;
	IMB_AES256_GCM_INIT(manager, aligned(gcm), &state, nonce, associated, associated ? HASH_BYTES : 0);
	for (size_t i = 0; i < count; sealed += pieces[i++].iov_len)
		if (pieces[i].iov_len)
			IMB_AES256_GCM_ENC_UPDATE(manager, aligned(gcm), &state, sealed, pieces[i].iov_base,
			                          pieces[i].iov_len);
	IMB_AES256_GCM_ENC_FINALIZE(manager, aligned(gcm), &state, sealed, TAG_BYTES);
	return true;
}

/* A call that the library refuses leaves the tag as it was, so that starts out wrong. */
static bool unseal(struct gcm *gcm, const uint8_t *nonce, const uint8_t *associated, const uint8_t *sealed,
                   size_t size, uint8_t *plain)
{
	struct gcm_context_data state;
	uint8_t tag[TAG_BYTES] = {(uint8_t)~sealed[size]};
	IMB_AES256_GCM_DEC(manager, aligned(gcm), &state, plain, sealed, size, nonce, associated,
	                   associated ? HASH_BYTES : 0, tag, TAG_BYTES);
	return CRYPTO_memcmp(tag, sealed + size, TAG_BYTES) == 0;
}

const struct gcm_library *ipsec_mb_gcm(void)
{
	static const struct gcm_library library = {create, destroy, set_key, seal, unseal};
	bool suits = (imb_get_feature_flags() & IMB_CPUFLAGS_SSE) == IMB_CPUFLAGS_SSE;
	void *block = suits ? dapple_secret_new(imb_get_mb_mgr_size() + ALIGNMENT) : NULL;
	if (!block)
		return NULL;
	manager = imb_set_pointers_mb_mgr(aligned(block), 0, true);
	init_mb_mgr_auto(manager, NULL);
	return imb_get_errno(manager) == 0 ? &library : NULL;
}
