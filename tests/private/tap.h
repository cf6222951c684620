/* The test stands between a caller and a listener, and passes on one frame or record at a time. */
#pragma once

#include "tools.h"

/* The frames and records that open a connection. The caller sends those with even numbers. */
enum { GREETING, WELCOME, REQUEST, REPLY, FIRST_READ, FIRST_RESPONSE, OPENING_STEPS };

enum end { CALLER, LISTENER };

struct unit {
	size_t size;
	uint8_t bytes[1024];
};

struct tap {
	int door; /* Where the caller calls. */
	int sockets[2];
	struct unit opening[OPENING_STEPS];
};

#define CALLERS_DATA "the caller's private data"
#define LISTENERS_DATA "the listener's private data"

/* Opens a side on this adapter, with a key made from this number, or 0 for the usual one. */
void open_with(struct side *side, char *adapter, unsigned key);

/* The key's byte, and the file that holds it. */
uint8_t key_byte(unsigned key, size_t index);
const char *key_file(unsigned key);

int dial_port(DAT_CONN_QUAL port);
void put_unit(int socket, const struct unit *unit);
struct unit take_unit(int socket);

/* Returns how many bytes came before the end, and closes the socket. */
size_t await_end(int socket);

/* Has the caller call the tap, with CALLERS_DATA. */
void tap_call(struct tap *tap, const struct side *caller);

/* That, and passes on the steps before this one. It accepts with LISTENERS_DATA when the time has come. */
void tap_open_until(struct tap *tap, const struct side *caller, struct side *listener, unsigned step);

/* Takes a step's unit into `opening`, and returns the socket that it is meant for. */
int tap_intercept(struct tap *tap, struct side *listener, unsigned step);

/* All steps, until both sides are established. */
void tap_open(struct tap *tap, const struct side *caller, struct side *listener);
void tap_close(struct tap *tap);
