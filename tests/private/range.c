/* DAPPLE_PORTS. */
#include "tap.h"

enum { FIRST = 50000, COUNT = 4, QUALIFIER = 7001 };
static struct side a, listeners[COUNT];

static DAT_RETURN try_listen(struct side *side, DAT_CONN_QUAL qualifier)
{
	side->qualifier = qualifier;
	return dat_psp_create(side->ia, qualifier, side->cr_evd, DAT_PSP_CONSUMER_FLAG, &side->psp);
}

static void confine(void)
{
	make_network();
	CHECK(setenv("DAPPLE_PORTS", "50000-50003", true) == 0);
}

static void expect_listening(unsigned count)
{
	shell("test $(ss -Hltn | wc -l) = %u; test $(ss -Hltn | grep -c ':5000[0-3] ') = %u", count, count);
}

static void reach(struct side *listener)
{
	start_connecting(&a, listener);
	accept_next(listener);
	expect_established(&a);
	expect_established(listener);
	check_traffic(&a, listener);
	pair_part(&a, listener);
	CHECK_OK(dat_ep_reset(a.ep));
	CHECK_OK(dat_ep_reset(listener->ep));
}

TEST(qualifiers_that_want_one_port_fill_the_range_and_each_is_reached)
{
	confine();
	side_open(&a, false);
	for (unsigned i = 0; i < COUNT; i++) {
		side_open(&listeners[i], false);
		CHECK_OK(try_listen(&listeners[i], QUALIFIER + i * COUNT));
	}
	expect_listening(COUNT);
	hear_complaints();
	for (unsigned i = 0; i < COUNT; i++)
		reach(&listeners[i]);
	CHECK_FAILS(try_listen(&a, QUALIFIER + 1), DAT_INSUFFICIENT_RESOURCES);
	expect_complaint("no free port within DAPPLE_PORTS");

	for (unsigned i = 0; i + 1 < COUNT; i++)
		side_close(&listeners[i]);
	struct side *last = &listeners[COUNT - 1];
	reach(last);
	CHECK_FAILS(try_listen(&a, last->qualifier), DAT_CONN_QUAL_IN_USE);
	start_connecting(&a, &(struct side){.address = last->address, .qualifier = QUALIFIER});
	expect_connection_event(&a, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	pair_close(&a, last);
}

TEST(caller_passes_a_listener_with_another_key_in_silence)
{
	confine();
	open_with(&listeners[0], "dapple-tcp", 1);
	open_with(&listeners[1], "dapple-tcp", 0);
	open_with(&a, "dapple-tcp", 0);
	CHECK_OK(try_listen(&listeners[0], QUALIFIER));
	CHECK_OK(try_listen(&listeners[1], QUALIFIER + COUNT));
	hear_complaints();
	reach(&listeners[1]);
	expect_complaints(NULL, 0);

	hear_complaints();
	start_connecting(&a, &listeners[0]);
	expect_connection_event(&a, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	expect_complaints((const char *[]){"has another key", "lacks the key"}, 2);
	side_close(&listeners[0]);
	pair_close(&a, &listeners[1]);
}

TEST(any_qualifier_and_a_programs_own_keep_to_the_range_on_each_adapter)
{
	static char *const adapters[] = {"dapple", "dapple-tcp-lo", "dapple-iwarp"};
	confine();
	for (size_t i = 0; i < 3; i++) {
		note("%s", adapters[i]);
		open_with(&a, adapters[i], 0);
		open_with(&listeners[0], adapters[i], 0);
		CHECK_OK(try_listen(&listeners[0], 4000000 + i));
		start_listening(&a);
		CHECK(a.qualifier >= FIRST && a.qualifier < FIRST + COUNT);
		shell("! ss -Hltn | grep -v ':5000[0-3] '");
		reach(&listeners[0]);
		pair_close(&a, &listeners[0]);
	}
}

TEST(wrong_range_is_reported)
{
	CHECK(setenv("DAPPLE_PORTS", "51000-50000", true) == 0);
	hear_complaints();
	side_open(&a, false);
	expect_complaint("DAPPLE_PORTS=51000-50000 is ignored: give a range like 50000-51000");
	side_close(&a);
}
