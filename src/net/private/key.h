/* The key that a user's processes share, and its file: DAPPLE_KEY_FILE, or else $HOME/.dapple/key. */
#pragma once

#include "net/private/noise.h"

#include <limits.h>

enum { FINGERPRINT_SIZE = sizeof "0123-4567-89ab-cdef" };

/* In secret memory. One thread at a time may use it. */
struct key {
	uint8_t bytes[SECRET_BYTES];
	char trouble[512];   /* Why there is no key, and the cure. Empty if there is one. */
	char path[PATH_MAX]; /* Empty if nothing names a file. */
	struct ephemeral spare;
};

/*
 * Reads the file, after making it if the one in the home folder is missing. Both of these may block, and give
 * NULL only if memory or descriptors are short.
 */
struct key *key_load(void);

/* Puts a new key in place of any that is there. */
struct key *key_renew(void);

void key_free(struct key *key);

/* Tells keys apart, and gives nothing of them away. */
const char *key_fingerprint(const struct key *key, char text[FINGERPRINT_SIZE]);

/* For noise_write(). It is made now, unless an earlier call, at a time with nothing else to do, has done so.
 */
struct ephemeral *key_ephemeral(struct key *key);
