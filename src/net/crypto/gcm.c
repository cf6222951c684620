#include "net/crypto/gcm.h"

#include "base/vector_state.h"

#include <pthread.h>

static const struct gcm_library *library = &openssl_gcm;

static void choose_library(void)
{
#ifdef HAVE_IPSEC_MB
	library = ipsec_mb_gcm() ?: library;
#endif
}

struct gcm *dapple_gcm_new(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	uint32_t found = vector_state_in_use();
	pthread_once(&once, choose_library);
	vector_state_restore(found);
	return library->create();
}

void dapple_gcm_free(struct gcm *gcm)
{
	if (gcm)
		library->destroy(gcm);
}

bool dapple_gcm_set_key(struct gcm *gcm, const uint8_t key[SECRET_BYTES])
{
	uint32_t found = vector_state_in_use();
	bool done = library->set_key(gcm, key);
	vector_state_restore(found);
	return done;
}

bool dapple_gcm_seal(struct gcm *gcm, const uint8_t nonce[NONCE_BYTES], const uint8_t *associated,
                     const struct iovec *pieces, size_t count, uint8_t *sealed)
{
	uint32_t found = vector_state_in_use();
	bool done = library->seal(gcm, nonce, associated, pieces, count, sealed);
	vector_state_restore(found);
	return done;
}

bool dapple_gcm_open(struct gcm *gcm, const uint8_t nonce[NONCE_BYTES], const uint8_t *associated,
                     const uint8_t *sealed, size_t size, uint8_t *plain)
{
	uint32_t found = vector_state_in_use();
	bool genuine = library->open(gcm, nonce, associated, sealed, size, plain);
	vector_state_restore(found);
	return genuine;
}
