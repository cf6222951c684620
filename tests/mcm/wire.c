/* The wire format, byte by byte, against a peer that uses the daemon's adapter by hand. */
#include "raw.h"

#define BYTES(text) text, sizeof(text) - 1
#define ZEROS_8 "\0\0\0\0\0\0\0\0"
#define NO_CREDIT ZEROS_8
#define ONE_CREDIT "\1\0\0\0\0\0\0\0"
#define BARE_OPERATION(op) op "\0\0\0\0\0\0\0" ZEROS_8 ZEROS_8 ZEROS_8 ZEROS_8
#define REQUEST "\1\0\x2a\0\2\0\0\0" BARE_OPERATION("\x10") "hi\0\0\0\0\0\0"
#define NO_GRANT ZEROS_8 ZEROS_8

static struct daemon mpxyd;
static struct side client;
static struct raw raw;

static void start(void)
{
	daemon_start(&mpxyd, "");
	side_open(&client, false);
	start_listening(&client);
	raw_open(&raw);
}

static void finish(void)
{
	side_abandon(&raw.side);
	side_abandon(&client);
	daemon_finish(&mpxyd);
}

static void say(const char *bytes, size_t size)
{
	raw_say_bytes(&raw, bytes, size);
}

static void expect_batch(uint64_t number, const char *bytes, size_t size)
{
	expect_received(&raw.side, number, size);
	check_same(raw.side.memory.bytes + RAW_INBOX + number * BATCH_BYTES, (const uint8_t *)bytes, size);
}

TEST(handshake_send_and_close_have_their_bytes)
{
	start();
	DAT_CONNECTION_EVENT_DATA reply = raw_call(&raw, &client);
	CHECK(reply.private_data_size >= 12 && !memcmp(reply.private_data, BYTES("mcm\2\x40\0\0\0\0\0\2\0")));
	say(BYTES(NO_CREDIT REQUEST));
	DAT_CR_HANDLE request = expect_connection_request(&client);
	DAT_CR_PARAM parameters;
	CHECK_OK(dat_cr_query(request, DAT_CR_FIELD_ALL, &parameters));
	CHECK(parameters.private_data_size == 2 && !memcmp(parameters.private_data, BYTES("hi")));
	CHECK_OK(dat_cr_accept(request, client.ep, 3, "yes"));
	expect_batch(0, BYTES("\1\0\0\0\0\0\0\0"
	                      "\1\0\x2b\0\3\0\0\0" BARE_OPERATION("\x11") "yes\0\0\0\0\0"));

	/* Positions start at 2^32 - 1000. */
	say(BYTES("\1\0\0\0\0\0\0\0"
	          "\2\0\0\0\x19\xfc\xff\xff"
	          "\1\0\x28\0\0\0\0\0" BARE_OPERATION("\x13")));
	expect_established(&client);
	expect_batch(1, BYTES("\2\0\0\0\0\0\0\0"
	                      "\2\0\0\0\x1a\xfc\xff\xff"));

	memcpy(client.memory.bytes, "data", sizeof("data"));
	post_send(&client, 0, 4, 5);
	expect_batch(2, BYTES("\2\0\0\0\0\0\0\0"
	                      "\1\0\x2c\0\4\0\0\0"
	                      "\0\0\0\0\4\0\0\0" ZEROS_8 ZEROS_8 ZEROS_8 ZEROS_8 "data\0\0\0\0"));
	say(BYTES("\3\0\0\0\0\0\0\0"
	          "\2\0\0\0\x1a\xfc\xff\xff"
	          "\3\1\0\0\0\0\0\0"));
	expect_done(&client, 5, 4);
	expect_disconnected(&client);
	expect_end(&raw.side);
	finish();
}

TEST(wrong_batch_ends_that_connection_only)
{
	static const struct {
		const char *bytes;
		size_t size;
		bool connected;
	} batches[] = {
		/* No grant, more than a segment, and nothing to pull. */
		{BYTES(ONE_CREDIT "\1\1\x28\0\0\x10\0\0" BARE_OPERATION("\1")), true},
		{BYTES(ONE_CREDIT "\1\1\x38\0\1\x20\0\0" BARE_OPERATION("\1") NO_GRANT), true},
		{BYTES(ONE_CREDIT "\1\1\x38\0\0\x10\0\0" BARE_OPERATION("\1") NO_GRANT), true},

		{BYTES("\0\0\0"), false},
		{BYTES("\1\0\0\0\0\0\0\0"), false},                   /* Credit for nothing. */
		{BYTES(NO_CREDIT "\1\0\0\0"), false},                 /* Part of a record. */
		{BYTES(NO_CREDIT "\x09\0\0\0\0\0\0\0"), false},       /* An unknown one. */
		{BYTES(NO_CREDIT "\1\0\x28\0\0\0\0\0"), false},       /* No body. */
		{BYTES(NO_CREDIT "\2\0\0\0\x19\xfc\xff\xff"), false}, /* Nothing to complete. */
		{BYTES(NO_CREDIT "\1\0\x28\0\1\0\0\0" BARE_OPERATION("\0")), false}, /* No data. */
		{BYTES(NO_CREDIT REQUEST REQUEST REQUEST REQUEST REQUEST), false},   /* Past the window. */
		/* The pool, before the client has accepted. */
		{BYTES(NO_CREDIT "\1\3\x38\0\0\x10\0\0" BARE_OPERATION("\2") NO_GRANT), false},
	};
	start();
	struct side a, b;
	side_open(&a, false);
	side_open(&b, false);
	pair_join(&a, &b);
	for (size_t i = 0; i < COUNT_OF(batches); i++) {
		note("batch %zu", i);
		if (batches[i].connected)
			raw_connect(&raw, &client);
		else
			raw_call(&raw, &client);
		say(batches[i].bytes, batches[i].size);
		raw_expect_end(&raw);
		if (batches[i].connected) {
			expect_broken(&client);
			CHECK_OK(dat_ep_reset(client.ep));
		}
		check_traffic(&a, &b);
	}
	pair_close(&a, &b);
	finish();
}

TEST(peer_of_another_user_is_refused_in_both_roles)
{
	start();
	raw_greeting[12]++;
	CHECK_OK(try_connect(&raw.side, &client, DAT_TIMEOUT_INFINITE, sizeof(raw_greeting), raw_greeting));
	expect_connection_event(&raw.side, DAT_CONNECTION_EVENT_PEER_REJECTED);
	expect_quiet(client.cr_evd);

	CHECK_OK(dat_ep_reset(raw.side.ep));
	start_listening(&raw.side);
	start_connecting(&client, &raw.side);
	CHECK_OK(dat_cr_accept(expect_connection_request(&raw.side), raw.side.ep, sizeof(raw_greeting),
	                       raw_greeting));
	expect_attempt_to_end(&raw.side);
	expect_connection_event(&client, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	finish();
}

TEST(other_protocols_and_versions_are_refused_in_both_roles)
{
	start();
	raw_greeting[3]++;
	CHECK_OK(try_connect(&raw.side, &client, DAT_TIMEOUT_INFINITE, sizeof(raw_greeting), raw_greeting));
	expect_connection_event(&raw.side, DAT_CONNECTION_EVENT_PEER_REJECTED);
	expect_empty(client.cr_evd);

	CHECK_OK(dat_ep_reset(raw.side.ep));
	start_listening(&raw.side);
	start_connecting(&client, &raw.side);
	accept_next(&raw.side);
	expect_connection_event(&client, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	finish();
}
