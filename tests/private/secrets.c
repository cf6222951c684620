/* Where keys are, and whose OpenSSL is used. */
#include "net/crypto/crypto.h"
#include "tap.h"

#include <dlfcn.h>
#include <stdio.h>

static struct side a, b;

#if !defined __SANITIZE_ADDRESS__ && !defined __SANITIZE_THREAD__ /* Their shadows are too large to search.  \
                                                                   */

static struct tap tap;

struct finds {
	size_t dumped, left_out;
};

/* In all private memory that can be written, by whether a core dump would hold it. */
static struct finds search(bool (*is_it)(const uint8_t *bytes), size_t length, size_t step)
{
	struct finds finds = {0};
	FILE *maps = fopen("/proc/self/smaps", "re");
	uintptr_t start = 0, end = 0;
	bool writable = false;
	for (char line[512], *rest; fgets(line, sizeof line, maps);) {
		uintptr_t number = strtoull(line, &rest, 16);
		if (*rest == '-') {
			start = number;
			end = strtoull(rest + 1, &rest, 16);
			writable = strncmp(rest, " rw-p", 5) == 0;
		} else if (writable && strncmp(line, "VmFlags:", 8) == 0) {
			for (uintptr_t at = start; at + length <= end; at += step)
				if (*(const uint8_t *)at | *(const uint8_t *)(at + 1))
					*(strstr(line, " dd") ? &finds.left_out : &finds.dumped) +=
						is_it((const uint8_t *)at);
		}
	}
	fclose(maps);
	return finds;
}

static bool is_key(const uint8_t *bytes)
{
	size_t same = 0;
	while (same < SECRET_BYTES && bytes[same] == key_byte(3, same))
		same++;
	return same == SECRET_BYTES;
}

static bool is_keys_text(const uint8_t *bytes)
{
	size_t same = 0;
	while (same < SECRET_BYTES &&
	       (char)bytes[same] == "0123456789abcdef"[key_byte(3, same / 2) >> (same % 2 ? 0 : 4) & 15])
		same++;
	return same == SECRET_BYTES;
}

static struct gcm *trial;

static bool opens_request(const uint8_t *bytes)
{
	const struct unit *record = &tap.opening[REQUEST];
	uint8_t plain[sizeof record->bytes];
	return dapple_gcm_set_key(trial, bytes) &&
	       dapple_gcm_open(trial, (uint8_t[NONCE_BYTES]){0}, NULL, record->bytes + 4,
	                       record->size - 4 - TAG_BYTES, plain);
}

TEST(core_dump_would_hold_no_key)
{
	open_with(&a, "dapple-tcp", 3);
	open_with(&b, "dapple-tcp", 3);
	tap_open(&tap, &a, &b);
	struct finds finds = search(is_key, SECRET_BYTES, 1);
	CHECK_EQ(finds.dumped, 0);
	CHECK_EQ(finds.left_out, 2);
	CHECK_EQ(search(is_keys_text, SECRET_BYTES, 1).dumped, 0);

	trial = dapple_gcm_new();
	finds = search(opens_request, SECRET_BYTES, 8);
	CHECK_EQ(finds.dumped, 0);
	CHECK(finds.left_out >= 2);

	tap_close(&tap);
	side_abandon(&a);
	side_abandon(&b);
	finds = search(is_key, SECRET_BYTES, 1);
	CHECK_EQ(finds.dumped + finds.left_out, 0);
}

#endif

#ifdef OPENSSL_IS_OURS

/* The program has, and exports, a library of its own by these names. */
#define PROGRAMS_OWN(name)                                                                                   \
	void name(void);                                                                                     \
	void name(void)                                                                                      \
	{                                                                                                    \
		fail_test("the program's " #name " was called");                                             \
	}
PROGRAMS_OWN(CRYPTO_set_mem_functions)
PROGRAMS_OWN(CRYPTO_zalloc)
PROGRAMS_OWN(EVP_CipherUpdate)
PROGRAMS_OWN(EVP_PKEY_derive)
PROGRAMS_OWN(SHA256_Update)

TEST(program_and_library_do_not_see_each_others_openssl)
{
	CHECK(setenv("OPENSSL_CONF", "/dev/zero", true) == 0);
	pair_connect(&a, &b);
	check_traffic(&a, &b);
	CHECK(dlsym(RTLD_DEFAULT, "SHA256_Update") && !dlsym(RTLD_DEFAULT, "EVP_aes_256_gcm"));
	pair_close(&a, &b);
}

#endif
