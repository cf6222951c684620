/*
 * A client of the store in kv.h. It carries out its commands in turn:
 *
 *     put KEY VALUE    sets the key's value
 *     get KEY          prints it
 *     add KEY NUMBER   adds to the key's counter, and prints the sum; a new key's is 0, and its value empty
 */
#include "common.h"
#include "kv.h"

#include <dapple.h>
#include <dat2/dat_ib_extensions.h>
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define USAGE "usage: kv_client HOST (put KEY VALUE | get KEY | add KEY NUMBER)..."

/* All that transfers touch. There is only one request at a time. */
static struct {
	uint64_t word;
	struct record record;
} local;

static struct adapter adapter;
static DAT_EP_HANDLE ep;
static DAT_LMR_CONTEXT local_key;
static struct directory directory;
static const DAT_DTO_COOKIE unused;

/* ---- What a client can do to the server ---- */

static void await_atomic(void)
{
	/* An extension's completion has the usual data, under a number of its own. */
	DAT_DTO_COMPLETION_STATUS status = await_event(adapter.transfers, (DAT_EVENT_NUMBER)DAT_IB_DTO_EVENT)
	                                           .dto_completion_event_data.status;
	if (status != DAT_DTO_SUCCESS)
		errx(1, "an atomic failed with %s", dapple_dto_status_name(status));
}

static void read_into(void *memory, DAT_RMR_TRIPLET remote)
{
	DAT_LMR_TRIPLET target = segment(memory, remote.segment_length, local_key);
	CHECK(dat_ep_post_rdma_read(ep, 1, &target, unused, &remote, DAT_COMPLETION_DEFAULT_FLAG));
	await_success(&adapter);
}

static DAT_RMR_TRIPLET slot_word(size_t slot, size_t offset)
{
	return (DAT_RMR_TRIPLET){directory.index_address + slot * sizeof(struct slot) + offset,
	                         sizeof(uint64_t), directory.index_key};
}

static uint64_t read_slot(size_t slot)
{
	read_into(&local.word, slot_word(slot, offsetof(struct slot, record)));
	return local.word;
}

/* It is good until the next transfer. */
static const struct record *read_record(uint64_t number)
{
	read_into(&local.record, (DAT_RMR_TRIPLET){directory.log_address + number * sizeof(struct record),
	                                           sizeof(struct record), directory.log_key});
	return &local.record;
}

/* Fails if another client has changed the slot. */
static bool swap_slot(size_t slot, uint64_t old, uint64_t number)
{
	DAT_LMR_TRIPLET result = segment(&local.word, sizeof local.word, local_key);
	DAT_RMR_TRIPLET remote = slot_word(slot, offsetof(struct slot, record));
	CHECK(dat_ib_post_cmp_and_swap(ep, old, number, &result, unused, &remote,
	                               DAT_COMPLETION_DEFAULT_FLAG));
	await_atomic();
	return local.word == old;
}

/* Returns the sum. */
static uint64_t add_to_counter(size_t slot, uint64_t addend)
{
	DAT_LMR_TRIPLET result = segment(&local.word, sizeof local.word, local_key);
	DAT_RMR_TRIPLET remote = slot_word(slot, offsetof(struct slot, counter));
	CHECK(dat_ib_post_fetch_and_add(ep, addend, &result, unused, &remote, DAT_COMPLETION_DEFAULT_FLAG));
	await_atomic();
	return local.word + addend;
}

/* The only thing that the server's program hears of. Returns the record's number. */
static uint64_t append(const struct record *record)
{
	local.record = *record;
	DAT_LMR_TRIPLET answer = segment(&local.word, sizeof local.word, local_key);
	DAT_LMR_TRIPLET message = segment(&local.record, sizeof local.record, local_key);
	CHECK(dat_ep_post_recv(ep, 1, &answer, unused, DAT_COMPLETION_DEFAULT_FLAG));
	CHECK(dat_ep_post_send(ep, 1, &message, unused, DAT_COMPLETION_DEFAULT_FLAG));
	await_success(&adapter); /* The two complete in either order. */
	await_success(&adapter);
	if (!local.word)
		errx(1, "the log is full");
	return local.word;
}

/* ---- The store ---- */

struct place {
	size_t slot;     /* SLOTS if the key is absent, and none is free. */
	uint64_t record; /* 0 if the key is absent. Otherwise it was the last to be read. */
};

static size_t hash(const char key[KEY_BYTES])
{
	size_t sum = 0;
	for (size_t i = 0; i < KEY_BYTES; i++)
		sum = sum * 31 + (unsigned char)key[i];
	return sum % SLOTS;
}

/* A key lies in the first slot, from its hash on, that was free when it came. */
static struct place find(const char key[KEY_BYTES])
{
	for (size_t start = hash(key), i = 0; i < SLOTS; i++) {
		size_t slot = (start + i) % SLOTS;
		uint64_t number = read_slot(slot);
		if (!number || memcmp(read_record(number)->key, key, KEY_BYTES) == 0)
			return (struct place){slot, number};
	}
	return (struct place){SLOTS, 0};
}

/* Returns the key's slot. Of clients that race for a slot one wins, and the others look again. */
static size_t publish(const struct record *record, bool replace)
{
	for (uint64_t number = 0;;) {
		struct place place = find(record->key);
		if (place.slot == SLOTS)
			errx(1, "the index is full");
		if (place.record && !replace)
			return place.slot;
		if (!number)
			number = append(record);
		if (swap_slot(place.slot, place.record, number))
			return place.slot;
	}
}

/* ---- The commands ---- */

static struct record record_of(const char *key, const char *value)
{
	struct record record = {0};
	if (strlen(key) > KEY_BYTES || strlen(value) > VALUE_BYTES)
		errx(2, "a key has at most %d bytes, and a value %d", KEY_BYTES, VALUE_BYTES);
	memcpy(record.key, key, strnlen(key, KEY_BYTES));
	memcpy(record.value, value, strnlen(value, VALUE_BYTES));
	return record;
}

static void put(const char *key, const char *value)
{
	struct record record = record_of(key, value);
	publish(&record, true);
}

static void get(const char *key)
{
	struct record wanted = record_of(key, "");
	if (!find(wanted.key).record)
		errx(1, "there is no key \"%s\"", key);
	printf("%.*s\n", VALUE_BYTES, local.record.value);
}

static void add(const char *key, const char *number)
{
	char *end;
	errno = 0;
	int64_t addend = strtoll(number, &end, 10);
	if (errno || *end || end == number)
		errx(2, "\"%s\" is no number of 64 bits", number);
	struct record record = record_of(key, "");
	printf("%" PRId64 "\n", (int64_t)add_to_counter(publish(&record, false), (uint64_t)addend));
}

/* Returns how many words the command has. */
static int carry_out(char **words)
{
	if (words[1] && strcmp(words[0], "get") == 0) {
		get(words[1]);
		return 2;
	}
	if (words[1] && words[2] && strcmp(words[0], "put") == 0)
		put(words[1], words[2]);
	else if (words[1] && words[2] && strcmp(words[0], "add") == 0)
		add(words[1], words[2]);
	else
		errx(2, USAGE);
	return 3;
}

int main(int count, char **arguments)
{
	if (count < 3)
		errx(2, USAGE);
	adapter = adapter_open();
	/* On iWARP cards, the answer to a read is a remote write. */
	local_key = register_memory(&adapter, &local, sizeof local,
	                            DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_WRITE_FLAG, NULL);
	ep = endpoint_create(&adapter);
	DAT_CONNECTION_EVENT_DATA accepted = connect_to(&adapter, ep, arguments[1]);
	if (accepted.private_data_size < (DAT_COUNT)sizeof directory) /* Devices may pad it. */
		errx(1, "that server has no store");
	memcpy(&directory, accepted.private_data, sizeof directory);

	for (char **words = arguments + 2; *words;)
		words += carry_out(words);
	disconnect(&adapter, ep);
	CHECK(dat_ia_close(adapter.ia, DAT_CLOSE_ABRUPT_FLAG));
}
