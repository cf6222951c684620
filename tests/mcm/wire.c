/* The wire format, byte by byte, against a peer that uses the daemon's adapter by hand. */
#include "daemon.h"

#define BYTES(text) text, sizeof(text) - 1
#define ZEROS_8 "\0\0\0\0\0\0\0\0"
#define NO_CREDIT ZEROS_8
#define BARE_OPERATION(op) op "\0\0\0\0\0\0\0" ZEROS_8 ZEROS_8 ZEROS_8 ZEROS_8
#define REQUEST "\1\0\x2a\0\2\0\0\0" ZEROS_8 BARE_OPERATION("\x10") "hi\0\0\0\0\0\0"

enum { BATCH_BYTES = 2048, RECEIVES = 8 };

/* Version 1, 4 slots, segments of 8 KiB, and no pool. */
static char greeting[] = "mcm\1\4\0\0\0\0\x20\0\0\0\0\0\0" ZEROS_8;

static struct daemon mpxyd;
static struct side client, raw;

static void start(void)
{
	daemon_start(&mpxyd, "");
	side_open(&client, false);
	start_listening(&client);
	options.second_adapter = fabric_name();
	side_open(&raw, true);
}

static void finish(void)
{
	side_abandon(&raw);
	side_abandon(&client);
	daemon_finish(&mpxyd);
}

static DAT_CONNECTION_EVENT_DATA call(void)
{
	for (size_t i = 0; i < RECEIVES; i++)
		post_recv(&raw, MIB + i * BATCH_BYTES, BATCH_BYTES, i);
	CHECK_OK(try_connect(&raw, &client, DAT_TIMEOUT_INFINITE, sizeof(greeting) - 1, greeting));
	return expect_connection_event(&raw, DAT_CONNECTION_EVENT_ESTABLISHED);
}

static void say(const char *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		store(raw.memory.bytes + i, 1, (uint8_t)bytes[i]);
	post_send(&raw, 0, size, 0);
	next_completion(raw.request_evd);
}

static void expect_batch(uint64_t number, const char *bytes, size_t size)
{
	expect_received(&raw, number, size);
	check_same(raw.memory.bytes + MIB + number * BATCH_BYTES, (const uint8_t *)bytes, size);
}

TEST(handshake_send_and_close_have_their_bytes)
{
	start();
	DAT_CONNECTION_EVENT_DATA reply = call();
	CHECK(reply.private_data_size >= 24 && !memcmp(reply.private_data, BYTES("mcm\1\x40\0\0\0\0\0\2\0")));
	say(BYTES(NO_CREDIT REQUEST));
	DAT_CR_HANDLE request = expect_connection_request(&client);
	DAT_CR_PARAM parameters;
	CHECK_OK(dat_cr_query(request, DAT_CR_FIELD_ALL, &parameters));
	CHECK(parameters.private_data_size == 2 && !memcmp(parameters.private_data, BYTES("hi")));
	CHECK_OK(dat_cr_accept(request, client.ep, 3, "yes"));
	expect_batch(0, BYTES("\1\0\0\0\0\0\0\0"
	                      "\1\0\x2b\0\3\0\0\0" ZEROS_8 BARE_OPERATION("\x11") "yes\0\0\0\0\0"));

	/* Positions start at 2^32 - 1000. */
	say(BYTES("\1\0\0\0\0\0\0\0"
	          "\2\0\0\0\x19\xfc\xff\xff" ZEROS_8 "\1\0\x28\0\0\0\0\0" ZEROS_8 BARE_OPERATION("\x13")));
	expect_established(&client);
	expect_batch(1, BYTES("\2\0\0\0\0\0\0\0"
	                      "\2\0\0\0\x1a\xfc\xff\xff" ZEROS_8));

	memcpy(client.memory.bytes, "data", sizeof("data"));
	post_send(&client, 0, 4, 5);
	expect_batch(2, BYTES("\2\0\0\0\0\0\0\0"
	                      "\1\0\x2c\0\4\0\0\0" ZEROS_8 "\0\0\0\0\4\0\0\0" ZEROS_8 ZEROS_8 ZEROS_8 ZEROS_8
	                      "data\0\0\0\0"));
	say(BYTES("\3\0\0\0\0\0\0\0"
	          "\2\0\0\0\x1a\xfc\xff\xff" ZEROS_8 "\3\1\0\0\0\0\0\0" ZEROS_8));
	expect_done(&client, 5, 4);
	expect_disconnected(&client);
	expect_end(&raw);
	finish();
}

TEST(wrong_batch_ends_that_connection_only)
{
	static const struct {
		const char *bytes;
		size_t size;
	} batches[] = {
		{BYTES("\0\0\0")},
		{BYTES("\1\0\0\0\0\0\0\0")},                           /* Credit for nothing. */
		{BYTES(NO_CREDIT "\1\0\0\0")},                         /* Part of a record. */
		{BYTES(NO_CREDIT "\x09\0\0\0\0\0\0\0" ZEROS_8)},       /* An unknown one. */
		{BYTES(NO_CREDIT "\1\0\x28\0\0\0\0\0" ZEROS_8)},       /* No body. */
		{BYTES(NO_CREDIT "\2\0\0\0\x19\xfc\xff\xff" ZEROS_8)}, /* Nothing to complete. */
		{BYTES(NO_CREDIT "\1\0\x28\0\1\0\0\0" ZEROS_8 BARE_OPERATION("\0"))},   /* No data. */
		{BYTES(NO_CREDIT "\1\1\x28\0\1\x20\0\0" ZEROS_8 BARE_OPERATION("\1"))}, /* Past a segment. */
		{BYTES(NO_CREDIT "\1\1\x28\0\0\x10\0\0" ZEROS_8 BARE_OPERATION("\1"))}, /* Nothing to pull. */
		{BYTES(NO_CREDIT REQUEST REQUEST REQUEST REQUEST REQUEST)},             /* Past the window. */
	};
	start();
	struct side a, b;
	side_open(&a, false);
	side_open(&b, false);
	pair_join(&a, &b);
	for (size_t i = 0; i < COUNT_OF(batches); i++) {
		note("batch %zu", i);
		call();
		say(batches[i].bytes, batches[i].size);
		expect_end(&raw);
		for (int j = 0; j < RECEIVES; j++)
			next_completion(raw.recv_evd);
		CHECK_OK(dat_ep_reset(raw.ep));
		check_traffic(&a, &b);
	}
	pair_close(&a, &b);
	finish();
}

TEST(other_protocols_and_versions_are_refused_in_both_roles)
{
	start();
	greeting[3]++;
	CHECK_OK(try_connect(&raw, &client, DAT_TIMEOUT_INFINITE, sizeof(greeting) - 1, greeting));
	expect_connection_event(&raw, DAT_CONNECTION_EVENT_PEER_REJECTED);
	expect_empty(client.cr_evd);

	CHECK_OK(dat_ep_reset(raw.ep));
	start_listening(&raw);
	start_connecting(&client, &raw);
	accept_next(&raw);
	expect_connection_event(&client, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	finish();
}
