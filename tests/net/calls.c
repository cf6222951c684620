/* Whom a call reaches, and what is said when it reaches nobody. */
#include "hosts.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

enum { QUALIFIER = 5000, SILENCE_US = 4000000 };

#define ONE_NETWORK "wire eth0 192.0.2.$N/24"
#define BEHIND_A_DEAD_END "dead_end eth1 198.51.100.$N/24; ip route add default dev eth1; " ONE_NETWORK

static struct side caller, callee, neighbour;

static void open_on(int host, struct side *side)
{
	enter_host(host);
	side_open(side, false);
}

static void listen_on(int host, struct side *side)
{
	enter_host(host);
	CHECK_OK(dat_psp_create(side->ia, side->qualifier = QUALIFIER, side->cr_evd, DAT_PSP_CONSUMER_FLAG,
	                        &side->psp));
	enter_host(1);
}

/* The caller is on host 1. The callee listens on host 2. */
static void set_up(const char *layout)
{
	make_hosts(layout);
	open_on(1, &caller);
	open_on(2, &callee);
	listen_on(2, &callee);
}

static void expect_call_to_work(const struct side *listener)
{
	start_connecting(&caller, listener);
	accept_next(listener);
	expect_established(&caller);
	expect_established(listener);
	check_traffic(&caller, listener);
	CHECK_OK(dat_ep_disconnect(caller.ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_disconnected(&caller);
	expect_disconnected(listener);
	CHECK_OK(dat_ep_reset(caller.ep));
	CHECK_OK(dat_ep_reset(listener->ep));
}

static void expect_call_to_fail(DAT_EVENT_NUMBER event)
{
	start_connecting(&caller, &callee);
	expect_connection_event(&caller, event);
	CHECK_OK(dat_ep_reset(caller.ep));
}

static void raise_firewall(const char *verdict)
{
	enter_host(2);
	shell("nft 'add table inet wall; add chain inet wall in { type filter hook input priority 0; }; "
	      "add rule inet wall in tcp dport %d %s'",
	      QUALIFIER, verdict);
	enter_host(1);
}

TEST(call_for_an_unreachable_host_does_not_reach_a_neighbour_with_its_address_and_qualifier)
{
	static const char *const layouts[] = {":", "dead_end eth0 192.0.2.1/24",
	                                      "dead_end eth0 2001:db8::1/64"};
	static char *const adapters[] = {"dapple", "dapple-tcp", "dapple-shm"};
	for (size_t i = 0; i < COUNT_OF(layouts) * COUNT_OF(adapters); i++) {
		options.adapter = adapters[i % COUNT_OF(adapters)];
		note("%s on \"%s\"", options.adapter, layouts[i / COUNT_OF(adapters)]);
		set_up(layouts[i / COUNT_OF(adapters)]);
		open_on(1, &neighbour);
		listen_on(1, &neighbour);
		bool by_tcp = strcmp(options.adapter, "dapple-shm") != 0;
		if (by_tcp)
			hear_complaints();
		expect_call_to_fail(DAT_CONNECTION_EVENT_UNREACHABLE);
		if (by_tcp)
			expect_complaint("port 5000");
		expect_call_to_work(&neighbour);
		side_close(&neighbour);
		pair_close(&caller, &callee);
	}
}

TEST(own_address_names_every_process_of_the_host)
{
	set_up(BEHIND_A_DEAD_END);
	options.adapter = "dapple-shm";
	open_on(1, &neighbour);
	listen_on(1, &neighbour);
	expect_call_to_work(&neighbour);
	neighbour.address = caller.address;
	expect_call_to_work(&neighbour);
	side_close(&neighbour);
	pair_close(&caller, &callee);
}

/* The second address on eth0 gives the caller a hint that also fits eth1. */
TEST(call_does_not_reach_the_adapter_of_another_network_with_its_qualifier)
{
	make_hosts("wire eth0 192.0.2.$N/24 2001:db8::$N/64; wire eth1 198.51.100.$N/24");
	open_on(1, &caller);
	options.adapter = "dapple-tcp-eth0";
	open_on(2, &callee);
	options.adapter = "dapple-tcp-eth1";
	open_on(2, &neighbour);
	listen_on(2, &neighbour);
	callee.qualifier = QUALIFIER;
	expect_call_to_fail(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	listen_on(2, &callee);
	expect_call_to_work(&callee);
	expect_call_to_work(&neighbour);
	side_close(&neighbour);
	pair_close(&caller, &callee);
}

TEST(call_through_shared_memory_does_not_reach_it_either)
{
	make_hosts(ONE_NETWORK "; wire eth1 198.51.100.$N/24");
	open_on(1, &caller);
	CHECK(setenv("DAPPLE_NETWORK", "eth0", true) == 0);
	open_on(1, &neighbour);
	listen_on(1, &neighbour);
	options.adapter = "dapple-tcp-eth1";
	open_on(1, &callee);
	listen_on(1, &callee);
	expect_call_to_work(&callee);
	expect_call_to_work(&neighbour);
	side_close(&neighbour);
	pair_close(&caller, &callee);
}

TEST(plain_address_works_whatever_follows_it)
{
	set_up(ONE_NETWORK);
	struct sockaddr_in published, plain = {.sin_family = AF_INET};
	memcpy(&published, &callee.address, sizeof published);
	CHECK_EQ(published.sin_addr.s_addr, inet_addr("192.0.2.2"));
	plain.sin_addr = published.sin_addr;
	void *pointer = &plain;
	const void *leftovers[] = {"\0\0\0\0\0\0\0\0", "\xff\xff\xff\xff\xff\xff\xff\xff", "host.lan",
	                           &pointer};
	for (size_t i = 0; i < COUNT_OF(leftovers); i++) {
		memcpy(plain.sin_zero, leftovers[i], sizeof plain.sin_zero);
		memcpy(&callee.address, &plain, sizeof plain);
		expect_call_to_work(&callee);
	}
	pair_close(&caller, &callee);
}

static void expect_calls_taken(int count)
{
	enter_host(2);
	shell("test $(awk '/^Tcp: [0-9]/ { print $7 }' /proc/net/snmp) = %d", count);
	enter_host(1);
}

TEST(way_to_a_host_is_searched_once_and_again_when_it_fails)
{
	set_up(BEHIND_A_DEAD_END
	       "; wire eth2 203.0.113.$N/24; [ $N = 2 ] || ip route add unreachable 203.0.113.2");
	for (int i = 0; i < 5; i++)
		expect_call_to_work(&callee);
	expect_calls_taken(1 + 5);
	shell("ip route del unreachable 203.0.113.2; ip route add unreachable 192.0.2.2");
	expect_call_to_work(&callee);
	pair_close(&caller, &callee);
}

/* The dead end holds the search open for far longer than a refusal is retried. */
TEST(listener_that_comes_during_a_search_is_found)
{
	configure("DAPPLE_CONNECT_RETRY_MS", 0);
	set_up(BEHIND_A_DEAD_END "; ip neighbour add 198.51.100.$M lladdr 02:00:00:00:00:01 dev eth1");
	stop_listening(&callee);
	start_connecting(&caller, &callee);
	shell("until awk '/^Tcp: [0-9]/ { exit !$8 }' /proc/net/snmp; do :; done"); /* It was refused. */
	listen_on(2, &callee);
	accept_next(&callee);
	expect_established(&caller);
	expect_established(&callee);
	pair_close(&caller, &callee);
}

TEST(absent_listener_on_a_host_with_several_networks_is_a_rejection)
{
	set_up(ONE_NETWORK "; wire eth1 198.51.100.$N/24");
	stop_listening(&callee);
	expect_call_to_fail(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	pair_close(&caller, &callee);
}

static void expect_one_line_for_a_hundred_calls(const char *layout, const char *line)
{
	static struct side callers[100];
	set_up(layout);
	raise_firewall("drop");
	hear_complaints();
	for (size_t i = 0; i < COUNT_OF(callers); i++) {
		callers[i] = sibling_of(&caller);
		CHECK_OK(try_connect(&callers[i], &callee, SILENCE_US * 9 / 8, 0, NULL));
	}
	for (size_t i = 0; i < COUNT_OF(callers); i++)
		expect_event(caller.connect_evd, DAT_CONNECTION_EVENT_TIMED_OUT);
	struct utsname host;
	char expected[300];
	CHECK(uname(&host) == 0);
	snprintf(expected, sizeof expected,
	         "dapple: %s[%d]: a connect to %s has had no answer for 4 s; check that "
	         "the host is up, and that no firewall",
	         host.nodename, getpid(), line);
	expect_complaint(expected);
	for (size_t i = 0; i < COUNT_OF(callers); i++)
		free_ep(&callers[i]);
	pair_close(&caller, &callee);
}

TEST(firewall_that_drops_is_named_once)
{
	expect_one_line_for_a_hundred_calls(ONE_NETWORK, "192.0.2.2 port 5000");
}

TEST(firewall_that_drops_is_named_once_in_a_search)
{
	expect_one_line_for_a_hundred_calls(BEHIND_A_DEAD_END,
	                                    "198.51.100.2 port 5000, or wherever else that host might be,");
}

TEST(firewall_that_rejects_is_named)
{
	set_up(ONE_NETWORK);
	raise_firewall("reject with icmpx admin-prohibited");
	hear_complaints();
	expect_call_to_fail(DAT_CONNECTION_EVENT_UNREACHABLE);
	expect_complaint(
		"192.0.2.2 port 5000 does not get through; check that the host is up, and that no firewall");
	pair_close(&caller, &callee);
}

/* One call waits for the program, and one, still searching, for a process that is stopped. */
TEST(slow_peer_draws_no_line)
{
	struct peer stopped;
	set_up(BEHIND_A_DEAD_END);
	open_on(1, &neighbour);
	enter_host(2);
	peer_start(&stopped, &neighbour);
	peer_do(&stopped, listens, 0);
	peer_stop(&stopped);
	enter_host(1);
	hear_complaints();
	start_connecting(&caller, &callee);
	start_connecting(&neighbour, &stopped.side);
	sleep_us(SILENCE_US * 9 / 8);
	fputs("nothing else\n", stderr);
	expect_complaint("nothing else");
	peer_resume(&stopped);
	peer_do(&stopped, accepts, 0);
	expect_established(&neighbour);
	peer_do(&stopped, sees_event, DAT_CONNECTION_EVENT_ESTABLISHED);
	peer_close(&neighbour, &stopped);
	accept_next(&callee);
	expect_established(&caller);
	expect_established(&callee);
	pair_close(&caller, &callee);
}

TEST(network_that_the_host_lacks_is_named)
{
	static const char *const names[] = {"eth9", "198.51.100.0/24", "192.0.2.0/33"};
	make_hosts(ONE_NETWORK);
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		DAT_EVD_HANDLE async_evd = NULL;
		CHECK(setenv("DAPPLE_NETWORK", names[i], true) == 0);
		hear_complaints();
		CHECK(dat_ia_open("dapple", 8, &async_evd, &caller.ia) != DAT_SUCCESS);
		expect_complaint("(DAPPLE_NETWORK)");
	}
}

TEST(chosen_network_is_the_only_one_listened_on)
{
	CHECK(setenv("DAPPLE_NETWORK", "eth0", true) == 0);
	set_up(ONE_NETWORK "; wire eth1 198.51.100.$N/24");
	expect_call_to_work(&callee);
	memcpy(&callee.address, &(struct sockaddr_in){AF_INET, .sin_addr = {inet_addr("198.51.100.2")}},
	       sizeof(struct sockaddr_in));
	expect_call_to_fail(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	pair_close(&caller, &callee);
}

static STEP(refuses_shared_mappings)
{
	refuse_call_with(SYS_mmap, 3, MAP_SHARED, ENOMEM); /* Its service thread, which comes later, too. */
}

TEST(one_end_without_shared_memory_is_enough_for_tcp)
{
	struct peer peer;
	isolate_network(true);
	side_open(&caller, false);
	peer_start(&peer, &caller);
	peer_do(&peer, refuses_shared_mappings, 0);
	for (int round = 0; round < 2; round++, options.seed++) { /* Each side listens once. */
		peer_rejoin(&caller, &peer);
		shell("test $(ss -Htn state established | wc -l) = 2");
		peer_echo(&caller, &peer, LARGE);
		peer_part(&caller, &peer);
	}
	peer_close(&caller, &peer);
}
