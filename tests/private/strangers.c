/* Callers and listeners that lack the key. */
#include "tap.h"

static struct side a, b;

/* However often it is tried, each end says so once. */
static void expect_refusal(const char *callers_line, const char *listeners_line)
{
	start_listening(&b);
	hear_complaints();
	for (int i = 0; i < 3; i++) {
		CHECK_OK(try_connect(&a, &b, DAT_TIMEOUT_INFINITE, sizeof CALLERS_DATA, CALLERS_DATA));
		CHECK_EQ(
			expect_connection_event(&a, DAT_CONNECTION_EVENT_NON_PEER_REJECTED).private_data_size,
			0);
		CHECK_OK(dat_ep_reset(a.ep));
	}
	expect_complaints((const char *[]){callers_line, listeners_line}, listeners_line ? 2 : 1);
	expect_quiet(b.cr_evd);
	pair_close(&a, &b);
}

TEST(caller_with_another_key_is_refused_and_told_the_file_and_the_cure)
{
	open_with(&a, "dapple-tcp", 1);
	open_with(&b, "dapple", 2);
	expect_refusal("/key-1 (f4ed-1eb7-bd82-3828); copy that file to the other host",
	               "/key-2 (50eb-9024-6082-cd02); if the caller is yours");
}

TEST(plain_caller_of_a_private_listener)
{
	open_with(&a, "dapple-iwarp", 0);
	open_with(&b, "dapple-tcp", 0);
	expect_refusal("the listener is private", "set DAPPLE_IA=dapple-iwarp here");
}

TEST(private_caller_of_a_plain_listener)
{
	open_with(&a, "dapple-tcp-lo", 0);
	open_with(&b, "dapple-iwarp-lo", 0);
	expect_refusal("the listener speaks plain iWARP", "as it is private");
}

static void lose_home(void)
{
	CHECK(setenv("HOME", "/dev/null", true) == 0);
}

TEST(caller_with_no_key_is_told_what_to_do)
{
	open_with(&b, "dapple-tcp", 0);
	lose_home();
	open_with(&a, "dapple", 0);
	expect_refusal("/dev/null/.dapple/key: Not a directory; name a file", NULL);
}

TEST(listener_with_no_key_is_told_what_to_do)
{
	open_with(&a, "dapple-tcp", 0);
	lose_home();
	open_with(&b, "dapple", 0);
	expect_refusal("the listener has no key", "in DAPPLE_KEY_FILE");
}

TEST(shared_memory_needs_no_key_and_says_nothing_of_it)
{
	lose_home();
	hear_complaints();
	open_with(&a, "dapple", 0);
	open_with(&b, "dapple", 0);
	pair_join(&a, &b);
	check_traffic(&a, &b);
	pair_close(&a, &b);
	expect_complaints(NULL, 0);
}

TEST(dat_conf_joins_plain_iwarp_with_shared_memory)
{
	shell("echo 'both u2.0 nonthreadsafe default %s dapl.2.0 \"SHM+iwarp lo\" \"\"' >\"$HOME/both.conf\"",
	      PROVIDER);
	const char *home = getenv("HOME");
	CHECK(home && chdir(home) == 0 && setenv("DAT_OVERRIDE", "both.conf", true) == 0);
	static char *const callers[] = {"dapple-shm", "dapple-iwarp"};
	for (size_t i = 0; i < 2; i++) {
		open_with(&a, callers[i], 0);
		open_with(&b, "both", 0);
		pair_join(&a, &b);
		check_traffic(&a, &b);
		pair_close(&a, &b);
	}
}

/* They come while the good caller is between its greeting and its Request. */
TEST(flood_costs_little_and_locks_out_no_good_caller)
{
	enum { FLOOD = 600, MOST_HELD = 128 };
	struct tap tap;
	pair_open(&a, &b);
	tap_open_until(&tap, &a, &b, REQUEST);
	hear_complaints();
	size_t descriptors = usage_now().descriptors;
	int sockets[FLOOD];
	for (size_t i = 0; i < FLOOD; i++) {
		struct unit greeting = tap.opening[GREETING];
		greeting.bytes[40] ^= 1;
		greeting.size -= i % 2 == 0; /* These leave the listener waiting. */
		sockets[i] = dial_port(b.qualifier);
		put_unit(sockets[i], &greeting);
		if (i % 2)
			CHECK(strcmp((char *)take_unit(sockets[i]).bytes + 20, "Dapple: wrong key") == 0);
	}
	EVENTUALLY(usage_now().descriptors <= descriptors + FLOOD + MOST_HELD);
	expect_complaint("lacks the key");
	expect_empty(b.cr_evd);

	for (unsigned step = REQUEST; step < OPENING_STEPS; step++)
		put_unit(tap_intercept(&tap, &b, step), &tap.opening[step]);
	expect_established(&a);
	expect_established(&b);
	for (size_t i = 0; i < FLOOD; i++)
		close(sockets[i]);
	tap_close(&tap);
	side_abandon(&a);
	side_abandon(&b);
}

TEST(replayed_greetings_get_no_place_and_displace_nobody)
{
	pair_open(&a, &b);
	struct tap tap;
	tap_open_until(&tap, &a, &b, REQUEST);
	for (int i = 0; i < 200; i++) {
		int socket = dial_port(b.qualifier);
		put_unit(socket, &tap.opening[GREETING]);
		CHECK_EQ(await_end(socket), 0);
	}
	expect_empty(b.cr_evd);

	for (unsigned step = REQUEST; step < OPENING_STEPS; step++)
		put_unit(tap_intercept(&tap, &b, step), &tap.opening[step]);
	expect_established(&a);
	expect_established(&b);
	tap_close(&tap);
	side_abandon(&a);
	side_abandon(&b);
}

TEST(replayed_greeting_is_held_for_a_limited_time)
{
	struct tap tap;
	configure("DAPPLE_PEER_TIMEOUT_MS", 2000);
	pair_open(&a, &b);
	tap_open_until(&tap, &a, &b, REQUEST);
	side_abandon(&a);
	CHECK_EQ(await_end(dup(tap.sockets[LISTENER])), 0);
	tap_close(&tap);
	side_close(&b);
}
