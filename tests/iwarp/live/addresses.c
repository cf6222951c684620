/* Interfaces, address families, and which transport `dapple` picks. */
#include "tools.h"

#include <arpa/inet.h>
#include <stdio.h>

static struct side a, b;

/* Two interfaces with both families, and a third with IPv6 alone. */
static void make_interfaces(void)
{
	isolate_network(true);
	shell("for n in 1 2 3; do ip link add name net$n type veth peer name far$n; "
	      "ip link set net$n up; ip link set far$n up; ip address add fd00:$n::1/64 dev net$n nodad; "
	      "done; "
	      "ip address add 10.1.0.1/24 dev net1; ip address add 10.2.0.1/24 dev net2");
}

static void open_as(struct side *side, char *adapter)
{
	options.adapter = adapter;
	side_open(side, false);
}

static void set_address(struct side *side, const char *text)
{
	struct sockaddr_in v4 = {.sin_family = AF_INET};
	side->address = (struct sockaddr_in6){.sin6_family = AF_INET6};
	if (inet_pton(AF_INET, text, &v4.sin_addr) == 1)
		memcpy(&side->address, &v4, sizeof v4);
	else
		CHECK(inet_pton(AF_INET6, text, &side->address.sin6_addr) == 1);
}

static void expect_address(const struct sockaddr *address, const char *expected)
{
	char text[INET6_ADDRSTRLEN];
	const void *bytes = &((const struct sockaddr_in6 *)address)->sin6_addr;
	if (address->sa_family == AF_INET)
		bytes = &((const struct sockaddr_in *)address)->sin_addr;
	if (strcmp(inet_ntop(address->sa_family, bytes, text, sizeof text), expected) != 0)
		fail_test("the address is %s, not %s", text, expected);
}

static void expect_published(char *adapter, const char *expected)
{
	open_as(&a, adapter);
	expect_address(ia_attributes(&a).ia_address_ptr, expected);
	side_close(&a);
}

/* From `a` to `b`, which must see the caller at the same address. */
static void expect_reachable(const char *address)
{
	set_address(&b, address);
	start_connecting(&a, &b);
	DAT_CR_HANDLE request = expect_connection_request(&b);
	DAT_CR_PARAM parameters;
	CHECK_OK(dat_cr_query(request, DAT_CR_FIELD_ALL, &parameters));
	expect_address(parameters.remote_ia_address_ptr, address);
	CHECK_OK(dat_cr_accept(request, b.ep, 0, NULL));
	expect_established(&a);
	expect_established(&b);
	check_traffic(&a, &b);
	pair_part(&a, &b);
	CHECK_OK(dat_ep_reset(a.ep));
	CHECK_OK(dat_ep_reset(b.ep));
}

static void expect_connect_to_fail(const char *address, DAT_EVENT_NUMBER event)
{
	set_address(&b, address);
	start_connecting(&a, &b);
	expect_connection_event(&a, event);
	CHECK_OK(dat_ep_reset(a.ep));
}

TEST(published_address_follows_the_interface_or_the_default_route)
{
	make_interfaces();
	expect_published("dapple-tcp", "10.1.0.1");
	shell("ip route add default dev net1 metric 9; ip route add default dev net2 metric 5");
	expect_published("dapple-tcp", "10.2.0.1");
	expect_published("dapple", "10.2.0.1");
	expect_published("dapple-tcp-net1", "10.1.0.1");
	expect_published("dapple-tcp-net3", "fd00:3::1");
	expect_published("dapple-tcp-lo", "127.0.0.1");
}

TEST(one_listener_serves_both_families_on_every_address)
{
	make_interfaces();
	pair_open(&a, &b);
	start_listening(&b);
	expect_reachable("127.0.0.1");
	expect_reachable("::1");
	expect_reachable("10.2.0.1");
	expect_reachable("fd00:3::1");
	expect_connect_to_fail("10.9.0.1",
	                       DAT_CONNECTION_EVENT_UNREACHABLE); /* The namespace has no route there. */
	expect_connect_to_fail("fd00:9::1", DAT_CONNECTION_EVENT_UNREACHABLE);
	pair_close(&a, &b);
}

TEST(adapter_of_one_interface_listens_there_alone)
{
	make_interfaces();
	open_as(&b, "dapple-tcp-net1");
	open_as(&a, "dapple-tcp-net2");
	start_listening(&b);
	expect_reachable("10.1.0.1");
	expect_reachable("fd00:1::1");
	expect_connect_to_fail("10.2.0.1", DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	expect_connect_to_fail("fd00:2::1", DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	expect_connect_to_fail("127.0.0.1", DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	CHECK_OK(dat_psp_create(a.ia, b.qualifier, a.cr_evd, DAT_PSP_CONSUMER_FLAG, &a.psp));
	pair_close(&a, &b);
}

TEST(interface_that_is_absent_or_has_no_address_is_named)
{
	isolate_network(false);
	char path[] = "/tmp/dat.conf.XXXXXX";
	int conf = mkstemp(path);
	const char *middle = "u2.0 nonthreadsafe default \"" PROVIDER "\" dapl.2.0";
	dprintf(conf, "absent %s \"tcp eth9\" \"\"\nbare %s \" AUTO\tlo \" \"\"\n", middle, middle);
	CHECK(close(conf) == 0 && setenv("DAT_OVERRIDE", path, true) == 0);
	DAT_EVD_HANDLE async_evd = NULL;
	CHECK_FAILS(dat_ia_open("dapple-tcp-lo", 8, &async_evd, &a.ia), DAT_PROVIDER_NOT_FOUND);
	unlink(path);

	hear_complaints();
	CHECK(dat_ia_open("absent", 8, &async_evd, &a.ia) != DAT_SUCCESS);
	expect_complaint("no network interface \"eth9\"");
	hear_complaints();
	CHECK(dat_ia_open("bare", 8, &async_evd, &a.ia) != DAT_SUCCESS);
	expect_complaint("lo has no IP address");
}

static void expect_tcp_connections(int count)
{
	shell("test $(ss -Htn state established | wc -l) = %d", 2 * count);
}

TEST(dapple_serves_shared_memory_and_tcp_with_one_listener_and_one_evd)
{
	struct side callers[2], ends[2];
	isolate_network(true);
	open_as(&callers[0], "dapple");
	open_as(&callers[1], "dapple-tcp");
	open_as(&b, "dapple");
	start_listening(&b);
	for (int i = 0; i < 2; i++) {
		ends[i] = sibling_of(&b);
		start_connecting(&callers[i], &b);
		accept_next(&ends[i]);
		expect_established(&ends[i]);
		expect_established(&callers[i]);
		expect_tcp_connections(i);
	}
	for (int i = 0; i < 20; i++)
		check_traffic(&callers[i % 2], &ends[i % 2]);
	for (int i = 0; i < 2; i++) {
		pair_part(&callers[i], &ends[i]);
		free_ep(&ends[i]);
		side_close(&callers[i]);
	}
	side_close(&b);
}

TEST(dapple_reaches_a_listener_that_has_only_tcp)
{
	isolate_network(true);
	open_as(&a, "dapple");
	open_as(&b, "dapple-tcp");
	start_listening(&b);
	expect_reachable("127.0.0.1");
	pair_close(&a, &b);
}

static DAT_RETURN try_listen(struct side *side, DAT_CONN_QUAL qualifier)
{
	DAT_PSP_HANDLE psp;
	DAT_RETURN status = dat_psp_create(side->ia, qualifier, side->cr_evd, DAT_PSP_CONSUMER_FLAG, &psp);
	side->psp = status == DAT_SUCCESS ? psp : NULL;
	return status;
}

TEST(dapple_holds_a_qualifier_for_both_transports_or_neither)
{
	struct side single[2];
	isolate_network(true);
	open_as(&single[0], "dapple-shm");
	open_as(&single[1], "dapple-tcp");
	open_as(&a, "dapple");
	for (int i = 0; i < 2; i++) {
		CHECK_OK(try_listen(&single[i], 5000));
		CHECK_FAILS(try_listen(&a, 5000), DAT_CONN_QUAL_IN_USE);
		CHECK_OK(try_listen(&single[!i], 5000));
		stop_listening(&single[0]);
		stop_listening(&single[1]);
	}
	CHECK_OK(try_listen(&a, 5000));
	for (int i = 0; i < 2; i++) {
		CHECK_FAILS(try_listen(&single[i], 5000), DAT_CONN_QUAL_IN_USE);
		side_close(&single[i]);
	}
	side_close(&a);
}

TEST(port_of_an_outgoing_connection_can_become_a_listeners)
{
	isolate_network(true);
	shell("echo 40000 40000 >/proc/sys/net/ipv4/ip_local_port_range");
	pair_open(&a, &b);
	CHECK_OK(try_listen(&b, b.qualifier = 5000));
	expect_reachable("127.0.0.1");
	CHECK_OK(try_listen(&a, 40000));
	pair_close(&a, &b);
}

TEST(socket_that_tcp_connects_to_itself_is_no_listener)
{
	isolate_network(true);
	shell("echo 40000 40000 >/proc/sys/net/ipv4/ip_local_port_range");
	configure("DAPPLE_CONNECT_RETRY_MS", 0);
	side_open(&a, false);
	b.qualifier = 40000;
	expect_connect_to_fail("127.0.0.1", DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	side_close(&a);
}
