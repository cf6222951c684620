/* A program that has given a shared OpenSSL its own allocator keeps it. */
#include "net/crypto/crypto.h"

#include <openssl/crypto.h>
#include <stdlib.h>

static void *allocate(size_t size, __attribute__((unused)) const char *file, __attribute__((unused)) int line)
{
	return malloc(size);
}

int main(void)
{
	if (!CRYPTO_set_mem_functions(allocate, NULL, NULL))
		return EXIT_FAILURE;
	void *block = OPENSSL_malloc(100);
	const uint8_t secret[SECRET_BYTES] = {1};
	uint8_t point[POINT_BYTES];
	struct x25519 *pair = dapple_x25519_new(secret, point);
	dapple_x25519_free(pair);
	OPENSSL_free(block);

	void *(*present)(size_t, const char *, int) = NULL;
	CRYPTO_get_mem_functions(&present, NULL, NULL);
	return pair && present == allocate ? EXIT_SUCCESS : EXIT_FAILURE;
}
