/* The primitives, from OpenSSL 1.1.1 or later. */
#define OPENSSL_SUPPRESS_DEPRECATED /* SHA256_Init(): its successor allocates, and can fail. */

#include "base/vector_state.h"
#include "net/crypto/gcm.h"
#include "net/crypto/secret.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <pthread.h>

static void *allocate(size_t size, __attribute__((unused)) const char *file, __attribute__((unused)) int line)
{
	return dapple_secret_new(size);
}

static void *resize(void *block, size_t size, __attribute__((unused)) const char *file,
                    __attribute__((unused)) int line)
{
	return secret_resize(block, size);
}

static void release(void *block, __attribute__((unused)) const char *file, __attribute__((unused)) int line)
{
	dapple_secret_free(block);
}

/* Held around calls that take OpenSSL's own locks, so that a forked child finds those free. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock(void)
{
	pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
	pthread_mutex_unlock(&mutex);
}

/*
 * Later than the allocator's constructor, so fork() takes this mutex before that one. A shared OpenSSL that
 * the program has already used, or given an allocator, keeps its own, and the program decides how it starts.
 */
static void start(void)
{
	pthread_atfork(lock, unlock, unlock);
	lock();
	void *(*present)(size_t, const char *, int) = NULL;
	CRYPTO_get_mem_functions(&present, NULL, NULL);
	if (present == CRYPTO_malloc)
		CRYPTO_set_mem_functions(allocate, resize, release);
#ifdef OPENSSL_IS_OURS
	OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_LOAD_CRYPTO_STRINGS |
	                            OPENSSL_INIT_NO_ADD_ALL_CIPHERS | OPENSSL_INIT_NO_ADD_ALL_DIGESTS |
	                            OPENSSL_INIT_NO_ATEXIT,
	                    NULL);
#endif
	unlock();
}

static uint32_t enter(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	uint32_t found = vector_state_in_use();
	pthread_once(&once, start);
	lock();
	return found;
}

static void leave(uint32_t found)
{
	unlock();
	vector_state_restore(found);
}

void dapple_wipe(void *bytes, size_t size)
{
	OPENSSL_cleanse(bytes, size);
}

void dapple_sha256(uint8_t hash[HASH_BYTES], const void *first, size_t first_size, const void *second,
                   size_t second_size)
{
	uint32_t found = vector_state_in_use();
	SHA256_CTX state;
	SHA256_Init(&state);
	SHA256_Update(&state, first, first_size);
	SHA256_Update(&state, second, second_size);
	SHA256_Final(hash, &state);
	dapple_wipe(&state, sizeof state);
	vector_state_restore(found);
}

struct x25519 *dapple_x25519_new(const uint8_t secret[SECRET_BYTES], uint8_t point[POINT_BYTES])
{
	uint32_t found = enter();
	EVP_PKEY *pair = EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, NULL, secret, SECRET_BYTES);
	bool made = pair && EVP_PKEY_get_raw_public_key(pair, point, &(size_t){POINT_BYTES}) == 1;
	EVP_PKEY_CTX *context = made ? EVP_PKEY_CTX_new(pair, NULL) : NULL;
	EVP_PKEY_free(pair);
	if (context && EVP_PKEY_derive_init(context) != 1) {
		EVP_PKEY_CTX_free(context);
		context = NULL;
	}
	leave(found);
	return (struct x25519 *)context;
}

void dapple_x25519_free(struct x25519 *pair)
{
	if (!pair)
		return;
	uint32_t found = enter();
	EVP_PKEY_CTX_free((EVP_PKEY_CTX *)pair);
	leave(found);
}

bool dapple_x25519_agree(struct x25519 *pair, const uint8_t point[POINT_BYTES], uint8_t shared[SECRET_BYTES])
{
	uint32_t found = enter();
	EVP_PKEY_CTX *context = (EVP_PKEY_CTX *)pair;
	EVP_PKEY *peer = EVP_PKEY_new_raw_public_key(EVP_PKEY_X25519, NULL, point, POINT_BYTES);
	bool agreed = peer && EVP_PKEY_derive_set_peer(context, peer) == 1 &&
	              EVP_PKEY_derive(context, shared, &(size_t){SECRET_BYTES}) == 1;
	EVP_PKEY_free(peer);
	if (!agreed)
		ERR_clear_error();
	leave(found);
	return agreed;
}

static struct gcm *create(void)
{
	uint32_t found = enter();
	EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
	if (context && EVP_EncryptInit_ex(context, EVP_aes_256_gcm(), NULL, NULL, NULL) != 1) {
		EVP_CIPHER_CTX_free(context);
		context = NULL;
	}
	leave(found);
	return (struct gcm *)context;
}

static void destroy(struct gcm *gcm)
{
	uint32_t found = enter();
	EVP_CIPHER_CTX_free((EVP_CIPHER_CTX *)gcm);
	leave(found);
}

static bool set_key(struct gcm *gcm, const uint8_t *key)
{
	return EVP_EncryptInit_ex((EVP_CIPHER_CTX *)gcm, NULL, NULL, key, NULL) == 1;
}

static bool update(EVP_CIPHER_CTX *context, uint8_t *to, const uint8_t *from, size_t size)
{
	return !size || EVP_CipherUpdate(context, to, &(int){0}, from, (int)size) == 1;
}

static bool begin(EVP_CIPHER_CTX *context, bool sealing, const uint8_t *nonce, const uint8_t *associated)
{
	return EVP_CipherInit_ex(context, NULL, NULL, NULL, nonce, sealing) == 1 &&
	       update(context, NULL, associated, associated ? HASH_BYTES : 0);
}

static bool seal(struct gcm *gcm, const uint8_t *nonce, const uint8_t *associated, const struct iovec *pieces,
                 size_t count, uint8_t *sealed)
{
	EVP_CIPHER_CTX *context = (EVP_CIPHER_CTX *)gcm;
	bool done = begin(context, true, nonce, associated);
	for (size_t i = 0; done && i < count; sealed += pieces[i++].iov_len)
		done = update(context, sealed, pieces[i].iov_base, pieces[i].iov_len);
	return done && EVP_EncryptFinal_ex(context, sealed, &(int){0}) == 1 &&
	       EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_GCM_GET_TAG, TAG_BYTES, sealed) == 1;
}

static bool unseal(struct gcm *gcm, const uint8_t *nonce, const uint8_t *associated, const uint8_t *sealed,
                   size_t size, uint8_t *plain)
{
	EVP_CIPHER_CTX *context = (EVP_CIPHER_CTX *)gcm;
	return begin(context, false, nonce, associated) && update(context, plain, sealed, size) &&
	       EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_GCM_SET_TAG, TAG_BYTES, (void *)(sealed + size)) == 1 &&
	       EVP_DecryptFinal_ex(context, (uint8_t[TAG_BYTES]){0}, &(int){0}) == 1;
}

const struct gcm_library openssl_gcm = {create, destroy, set_key, seal, unseal};
