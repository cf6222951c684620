/* The job runs, with no setting, however its hosts are wired and restricted. */
#include "hosts.h"
#include "job.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define ETH0 "wire eth0 192.0.2.$N/24; "

static void run_on(const char *layout)
{
	make_hosts(layout);
	run_job((struct job){0});
}

TEST(no_default_route)
{
	run_on(ETH0 ":");
}

TEST(only_ipv6)
{
	run_on("wire eth0 2001:db8::$N/64; ip route add default via 2001:db8::$M");
}

TEST(only_ipv6_with_long_addresses_beside_a_guest_bridge)
{
	run_on("dead_end docker0 203.0.113.1/24; wire eth0 2001:db8::a${N}1c:42ff:fe17:9b0$N/64");
}

TEST(only_ipv6_with_a_route_between_subnets)
{
	run_on("wire eth0 2001:db8:$N:7::1/64; ip route add 2001:db8:$M:7::/64 dev eth0");
}

TEST(only_ipv6_behind_a_dead_end)
{
	run_on("wire eth0 2001:db8:1::$N/64; dead_end eth1 2001:db8:2::7$N/64");
}

TEST(ipv6_in_common_and_ipv4_not)
{
	run_on("dead_end eth0 192.0.2.$N/24; ip route add default dev eth0; wire eth1 2001:db8::$N/64");
}

TEST(own_address_on_loopback)
{
	run_on("ip a add 198.51.100.$N/32 dev lo; wire eth0 169.254.0.1/32; "
	       "ip route add default dev eth0 src 198.51.100.$N");
}

TEST(link_local_address_comes_first)
{
	run_on("wire eth0 169.254.$N.1/24 192.0.2.$N/24; ip route add default via 192.0.2.254");
}

TEST(only_link_local_addresses)
{
	run_on("dead_end docker0 203.0.113.1/24; wire eth0 169.254.$N.7/16");
}

#define ALIAS "wire eth0 198.51.100.${N}0/32; ip a add 192.0.2.$N/24 dev eth0 label eth0:1"

TEST(adapter_of_an_alias)
{
	make_hosts(ALIAS);
	run_job((struct job){.adapters = {"dapple-tcp-eth0:1", "dapple-tcp-eth0:1"},
	                     .network = "192.0.2.0/24",
	                     .without_shared_memory = true});
}

TEST(entry_that_names_an_address)
{
	make_hosts(ALIAS);
	char path[] = "/tmp/dat.conf.XXXXXX";
	int conf = mkstemp(path);
	/* Each host's file would have one of these, under one name. */
	for (int host = 1; host <= 2; host++)
		dprintf(conf,
		        "host%d u2.0 nonthreadsafe default \"" PROVIDER
		        "\" dapl.2.0 \"tcp 192.0.2.%d\" \"\"\n",
		        host, host);
	CHECK(close(conf) == 0 && setenv("DAT_OVERRIDE", path, true) == 0);
	run_job((struct job){
		.adapters = {"host1", "host2"}, .network = "192.0.2.0/24", .without_shared_memory = true});
	unlink(path);
}

TEST(firewall_lets_in_only_the_local_port_range)
{
	run_on(ETH0
	       "echo 50000 51000 >/proc/sys/net/ipv4/ip_local_port_range; "
	       "nft 'add table inet wall; add chain inet wall in { type filter hook input priority 0; }; "
	       "add rule inet wall in iifname eth0 tcp dport != 50000-51000 drop'");
}

/* The dead end makes callers search. The range holds neither the fixed qualifier nor any local port. */
TEST(firewall_lets_in_only_the_range_that_is_named)
{
	CHECK(setenv("DAPPLE_PORTS", "20000-20001", true) == 0);
	run_on("dead_end eth1 198.51.100.$N/24; " ETH0
	       "nft 'add table inet wall; add chain inet wall in { type filter hook input priority 0; }; "
	       "add rule inet wall in iifname eth0 tcp flags == syn tcp dport != 20000-20001 drop'");
}

static void refuse_netlink(void)
{
	refuse_call_with(SYS_socket, 0, AF_NETLINK, EAFNOSUPPORT);
}

TEST(netlink_is_refused)
{
	make_hosts("dead_end eth1 198.51.100.$N/24; " ETH0 "ip route add default dev eth1");
	run_job((struct job){.restrict_ranks = refuse_netlink});
}

TEST(default_route_leads_elsewhere)
{
	run_on("dead_end eth1 198.51.100.$N/24; ip route add default via 198.51.100.254; " ETH0 ":");
}

/* As on virtual machines behind NAT. */
TEST(default_route_has_the_same_address_on_every_host)
{
	run_on("dead_end eth1 198.51.100.15/24; ip route add default via 198.51.100.2; " ETH0 ":");
}

TEST(second_network_is_routed)
{
	run_on("dead_end eth1 198.51.100.15/24; ip route add default dev eth1; dead_end docker0 "
	       "203.0.113.1/24; "
	       "wire eth0 192.0.2.$((N * 64 + 1))/26; ip route add 192.0.2.0/24 dev eth0");
}

TEST(one_network_in_common_among_many)
{
	run_on("dead_end docker0 203.0.113.1/26; dead_end virbr0 203.0.113.65/26; "
	       "unplugged eth4 203.0.113.$((130 + N))/26; dead_end usb0 169.254.3.1/24; "
	       "dead_end eth1 198.51.100.$((10 + N))/26; ip route add default dev eth1; "
	       "dead_end eth2 198.51.100.$((80 + N))/26; dead_end eth3 198.51.100.$((150 + N))/26; "
	       "wire eth0 192.0.2.$((200 + N))/24");
}

/* Each host has, on a network of its own, the address that the other publishes first. */
TEST(published_address_is_also_the_callers_own)
{
	run_on("dead_end eth1 198.51.100.$N/24; ip route add default dev eth1; " ETH0
	       "unplugged eth2 198.51.100.$M/32");
}

#define TWO_NETWORKS ETH0 "ip route add default dev eth0; wire ib0 198.51.100.$N/24"

TEST(default_route_is_preferred)
{
	make_hosts("wire eth1 203.0.113.$N/24; " TWO_NETWORKS);
	run_job((struct job){.network = "192.0.2.0/24"});
}

TEST(variable_picks_a_network_and_keeps_shared_memory)
{
	static const char *const names[] = {"ib0", "198.51.0.0/16", "2001:db8::/32"};
	make_hosts(TWO_NETWORKS "; wire eth1 2001:db8::$N/64");
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		note("DAPPLE_NETWORK=%s", names[i]);
		CHECK(setenv("DAPPLE_NETWORK", names[i], true) == 0);
		run_job((struct job){.network = i < 2 ? "198.51.100.0/24" : "[2001:db8::/64]"});
	}
}

static void refuse_binding_to_a_device(void)
{
	refuse_call_with(SYS_setsockopt, 2, SO_BINDTODEVICE, EPERM);
}

TEST(adapter_of_an_interface_needs_no_privilege)
{
	make_hosts(TWO_NETWORKS);
	run_job((struct job){.adapters = {"dapple-tcp-ib0", "dapple-tcp-ib0"},
	                     refuse_binding_to_a_device,
	                     "198.51.100.0/24",
	                     .without_shared_memory = true});
}

static void run_without_shared_memory(void (*restrict_ranks)(void))
{
	make_hosts(ETH0 ":");
	run_job((struct job){.restrict_ranks = restrict_ranks, .without_shared_memory = true});
}

static void refuse_memfd(void)
{
	refuse_call(SYS_memfd_create, EPERM);
}

TEST(memfd_is_refused)
{
	run_without_shared_memory(refuse_memfd);
}

static void refuse_shared_mappings(void)
{
	refuse_call_with(SYS_mmap, 3, MAP_SHARED, ENOMEM);
}

TEST(shared_mappings_are_refused)
{
	run_without_shared_memory(refuse_shared_mappings);
}

static void refuse_unix_sockets(void)
{
	refuse_call_with(SYS_socket, 0, AF_UNIX, EAFNOSUPPORT);
}

TEST(unix_sockets_are_refused)
{
	run_without_shared_memory(refuse_unix_sockets);
}

/* Batch systems send stderr to a file, where even a line about the limit would raise SIGXFSZ. */
static void allow_no_file(void)
{
	CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, RLIM_INFINITY}) == 0);
}

TEST(no_file_may_have_a_size)
{
	REQUIRE(!getenv("GCOV_ERROR_FILE"), "gcov's counts would meet the limit too");
	CHECK(setenv("TMPDIR", "/proc/absent", true) == 0); /* Or ThreadSanitizer writes a file there. */
	hear_complaints();
	run_without_shared_memory(allow_no_file);
	CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}) == 0);
	fputs("nothing else\n", stderr);
	expect_complaint("nothing else");
}
