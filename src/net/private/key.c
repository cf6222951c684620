#include "net/private/key.h"

#include "base/os/fd.h"
#include "base/os/random.h"
#include "base/settings.h"
#include "base/sync/cancel.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FOLDER "/.dapple"
#define ELSEWHERE "name a file that 'dapple key --new' has made in DAPPLE_KEY_FILE"
#define RENEW "copy it again, or make a new one with 'dapple key --new'"

enum { DIGITS = 2 * SECRET_BYTES, TEXT_BYTES = 256 };

static const char digits[] = "0123456789abcdef";

__attribute__((format(printf, 2, 3))) static bool refuse(struct key *key, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	(void)vsnprintf(key->trouble, sizeof key->trouble, format, arguments);
	va_end(arguments);
	return false;
}

static bool is_named(void)
{
	return setting_text(SETTING_KEY_FILE);
}

static bool find_path(struct key *key)
{
	const char *start = is_named() ? setting_text(SETTING_KEY_FILE) : secure_getenv("HOME");
	if (!start || !*start)
		return refuse(key, "there is no key, as HOME is not set; set it, or " ELSEWHERE);
	return snprintf(key->path, PATH_MAX, "%s%s", start, is_named() ? "" : FOLDER "/key") < PATH_MAX ||
	       refuse(key, "the key file's name is too long; " ELSEWHERE);
}

/* Editors add blanks, line ends and a byte order mark. */
static bool parse(struct key *key, const char *text, const char *end)
{
	if (strncmp(text, "\xef\xbb\xbf", 3) == 0)
		text += 3;
	size_t count = 0;
	for (; text < end; text++) {
		if (isspace((unsigned char)*text))
			continue;
		if (!isxdigit((unsigned char)*text) || count == DIGITS)
			return refuse(
				key,
				"the key file %s holds something else than %d hexadecimal digits; " RENEW,
				key->path, DIGITS);
		uint8_t *byte = &key->bytes[count++ / 2];
		*byte = (uint8_t)(*byte << 4 | ((*text & 0xF) + (*text >> 6) * 9));
	}
	return count == DIGITS || refuse(key, "the key file %s is too short, with %zu of %d digits; " RENEW,
	                                 key->path, count, DIGITS);
}

/* Root can read a file that another user has planted, as when HOME is /tmp. */
static bool is_guarded(struct key *key, const struct stat *status)
{
	if (!S_ISREG(status->st_mode))
		return refuse(key, "the key file %s is no ordinary file; " ELSEWHERE, key->path);
	if (status->st_mode & (S_IRWXG | S_IRWXO))
		return refuse(key,
		              "other users have access to the key file %s (mode %04o); run chmod 600 on it",
		              key->path, status->st_mode & ALLPERMS);
	return is_named() || geteuid() != 0 || status->st_uid == 0 ||
	       refuse(key,
	              "the key file %s belongs to user %u; if root is to use it, name it in DAPPLE_KEY_FILE",
	              key->path, status->st_uid);
}

static int read_open_file(struct key *key, int file)
{
	struct stat status;
	if (fstat(file, &status) != 0)
		return errno;
	if (!is_guarded(key, &status))
		return 0;
	char text[TEXT_BYTES + 1] = "";
	ssize_t size = TEMP_FAILURE_RETRY(read(file, text, TEXT_BYTES));
	if (size < 0)
		return errno;
	parse(key, text, text + size);
	dapple_wipe(text, sizeof text);
	return 0;
}

static bool write_random_key(int file)
{
	uint8_t random[SECRET_BYTES];
	char text[DIGITS + 1] = {[DIGITS] = '\n'};
	if (!random_fill(random, sizeof random))
		return false;
	for (size_t i = 0; i < DIGITS; i++)
		text[i] = digits[random[i / 2] >> (i % 2 ? 0 : 4) & 0xF];
	errno = ENOSPC; /* For a short write. */
	bool written = write(file, text, sizeof text) == sizeof text && fsync(file) == 0;
	dapple_wipe(random, sizeof random);
	dapple_wipe(text, sizeof text);
	return written;
}

/* Not as root in a user's home, as under sudo: that user could not read the key, or make another. */
static bool make_folder(struct key *key)
{
	const char *home = secure_getenv("HOME");
	struct stat status;
	if (geteuid() == 0 && stat(home, &status) == 0 && status.st_uid != 0)
		return refuse(key, "root makes no key in %s, which belongs to user %u; " ELSEWHERE, home,
		              status.st_uid);
	char *slash = strrchr(key->path, '/');
	*slash = '\0';
	int error = mkdir(key->path, S_IRWXU) == 0 ? 0 : errno;
	*slash = '/';
	return !error || error == EEXIST ||
	       refuse(key, "cannot make the key file %s: %s; " ELSEWHERE, key->path, strerror(error));
}

/*
 * The file gets its name only once it is whole. Of the processes that race to make it, one wins, as link() is
 * atomic on NFS too. There it may report EEXIST to the winner, which like the rest reads what is there.
 */
static bool make_file(struct key *key, bool replacing)
{
	if (!is_named() && !make_folder(key))
		return false;
	char draft[PATH_MAX + sizeof ".XXXXXX"];
	(void)snprintf(draft, sizeof draft, "%s.XXXXXX", key->path);
	int file = mkostemp(draft, O_CLOEXEC), error = 0;
	if (file < 0 || !write_random_key(file))
		error = errno;
	if (file >= 0)
		close(file);
	if (!error && (replacing ? rename : link)(draft, key->path) != 0 && errno != EEXIST)
		error = errno;
	if (file >= 0)
		unlink(draft);
	return !error ||
	       refuse(key, "cannot make the key file %s: %s; " ELSEWHERE, key->path, strerror(error));
}

static int open_file(const struct key *key)
{
	return open(key->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

/* Returns an errno, if that was the trouble with reading. */
static int read_file(struct key *key)
{
	int file = open_file(key);
	if (file < 0 && errno == ENOENT && !is_named()) {
		if (!make_file(key, false))
			return 0;
		file = open_file(key);
	}
	int error = file < 0 ? errno : read_open_file(key, file);
	if (error)
		refuse(key, "cannot read the key file %s: %s; %s", key->path, strerror(error),
		       error == ENOENT ? "copy it there, or make it with 'dapple key --new'" : ELSEWHERE);
	if (file >= 0)
		close(file);
	return error;
}

static struct key *obtain(bool renewing)
{
	struct cancellation cancellation = cancellation_forbid();
	struct key *key = dapple_secret_new(sizeof *key);
	if (key && find_path(key) && (!renewing || make_file(key, true)) && is_shortage(read_file(key))) {
		key_free(key);
		key = NULL;
	}
	cancellation_restore(cancellation);
	return key;
}

struct key *key_load(void)
{
	return obtain(false);
}

struct key *key_renew(void)
{
	return obtain(true);
}

void key_free(struct key *key)
{
	if (key)
		ephemeral_drop(&key->spare);
	dapple_secret_free(key);
}

const char *key_fingerprint(const struct key *key, char text[FINGERPRINT_SIZE])
{
	static const char purpose[] = "Dapple fingerprint";
	uint8_t h[HASH_BYTES];
	dapple_sha256(h, purpose, sizeof purpose - 1, key->bytes, sizeof key->bytes);
	(void)snprintf(text, FINGERPRINT_SIZE, "%02x%02x-%02x%02x-%02x%02x-%02x%02x", h[0], h[1], h[2], h[3],
	               h[4], h[5], h[6], h[7]);
	return text;
}

struct ephemeral *key_ephemeral(struct key *key)
{
	uint8_t random[SECRET_BYTES];
	if (!key->spare.pair && random_fill(random, sizeof random))
		ephemeral_make(&key->spare, random);
	dapple_wipe(random, sizeof random);
	return &key->spare;
}
