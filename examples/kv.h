/*
 * A key-value store, whose server only stores records. Clients do all the rest in its memory.
 *
 * A record is a key with a value. It is appended to the log by a message, and never changes after that. The
 * index is a hash table, whose slots hold the numbers of records. So a client
 *
 * - finds a key with RDMA reads: of a slot, and then of the record that it names;
 * - sets a key by appending a record, and swapping that record's number into the slot;
 * - counts with an atomic addition on the slot's second word.
 *
 * Nobody holds a lock, so a client that dies or stalls holds up no other. A slot keeps its key for good, and
 * old records are not reclaimed. All hosts must have the same byte order, as atomics work in the server's.
 */
#pragma once

#include <stdint.h>

enum { SLOTS = 256, RECORDS = 1024, KEY_BYTES = 32, VALUE_BYTES = 216 };

struct record {
	uint64_t number; /* Its place in the log, from 1. The server fills it in, and answers with it. */
	char key[KEY_BYTES], value[VALUE_BYTES]; /* Padded with zeros, but not always ended by one. */
};

struct slot {
	uint64_t record; /* 0 while the slot is free. */
	uint64_t counter;
};

/* The private data of the accept. */
struct directory {
	uint64_t index_address, log_address;
	uint32_t index_key, log_key;
};
