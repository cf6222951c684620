/* Whether other hosts can call this one, as far as it can tell alone. */
#include "base/os/sysfs.h"
#include "base/settings.h"
#include "cli/doctor/checks.h"
#include "cli/output.h"
#include "net/contact.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

enum { PATIENCE_MS = 500, FIRST_FIXED_PORT = 1024, FIXED_PORTS = 100 };

static const char check[] = "network";

static bool leads_out(const struct host_address *own)
{
	return own->chosen && own->merit > MERIT_GUEST_BRIDGE;
}

struct reach {
	size_t count;
	union address addresses[MAX_CANDIDATES];
};

/* Where a peer that has all of this host's networks would look for it. */
static struct reach reach_of(struct host *host)
{
	struct reach reach;
	struct contact contact;
	union address published = contact_publish(host);
	contact_of(&published, &contact);
	host->id = ~host->id;
	reach.count = contact_candidates(&contact, host, reach.addresses);
	return reach;
}

static bool is_within(const struct reach *reach, const struct host_address *own)
{
	for (size_t i = 0; i < reach->count; i++)
		if (address_equal(&reach->addresses[i], &own->address))
			return true;
	return false;
}

static bool interface_is_within(const struct reach *reach, const struct host *host, const char *label)
{
	host_for_each (own, host)
		if (leads_out(own) && strcmp(own->label, label) == 0 && is_within(reach, own))
			return true;
	return false;
}

static void check_addresses(struct findings *findings, struct host *host)
{
	struct reach reach = reach_of(host);
	host_for_each (own, host) {
		if (!leads_out(own))
			continue;
		OWNED_TEXT address = address_text(&own->address);
		OWNED_TEXT cure = format(
			"if the job's hosts share only that network, export DAPPLE_NETWORK=%s", own->label);
		if (own->merit == MERIT_UNPLUGGED)
			find(findings, NOTE, check, "if the job needs it, check its cable",
			     "%s has %s, but no carrier", own->label, address);
		else if (is_within(&reach, own))
			find(findings, FINE, check, NULL, "peers can find this host at %s/%u on %s", address,
			     own->prefix, own->label);
		else if (!interface_is_within(&reach, host, own->label))
			find(findings, WARNING, check, cure,
			     "%s on %s does not fit into the address that peers get", address, own->label);
	}
}

/* Calls a listener of its own. Returns an errno; a port of 0 becomes the one that the kernel chose. */
static int call_self(union address *address)
{
	int listener = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct pollfd caller = {socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
	                        POLLOUT, 0};
	int error = ETIMEDOUT;
	if (bind(listener, &address->any, sizeof *address) != 0 || listen(listener, 1) != 0 ||
	    getsockname(listener, &address->any, &(socklen_t){sizeof *address}) != 0)
		error = EADDRINUSE;
	else if (connect(caller.fd, &address->any, sizeof *address) != 0 && errno != EINPROGRESS)
		error = errno;
	else if (poll(&caller, 1, PATIENCE_MS) == 1)
		getsockopt(caller.fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
	close(listener);
	close(caller.fd);
	return error;
}

/* Returns the port if it is blocked, or else 0. */
static unsigned find_blocked(union address address, unsigned first, unsigned count)
{
	int error = EADDRINUSE;
	for (unsigned port = first; port < first + count && error == EADDRINUSE; port++) {
		*address_port(&address) = htons((in_port_t)port);
		error = call_self(&address);
	}
	return error && error != EADDRINUSE ? ntohs(*address_port(&address)) : 0;
}

static char *describe_usual_ports(void)
{
	char range[32];
	char *rest = *sysfs_read(range, sizeof range, "/proc/sys/net/ipv4/ip_local_port_range")
	                     ? range
	                     : "32768 60999";
	unsigned long first = strtoul(rest, &rest, 10), last = strtoul(rest, NULL, 10);
	return format("let the job's hosts in on TCP ports %lu to %lu, and on those that the program chooses "
	              "itself; or name a range that is open in DAPPLE_PORTS",
	              first, last);
}

static void check_ports(struct findings *findings, const struct host_address *own)
{
	uint32_t first, last;
	bool ranged = setting_ports(&first, &last);
	OWNED_TEXT cure =
		ranged ? format("let the job's hosts in on TCP ports %u to %u (DAPPLE_PORTS)", first, last)
		       : describe_usual_ports();
	OWNED_TEXT address = address_text(&own->address);
	unsigned port = ranged ? find_blocked(own->address, first, last - first + 1) :
		find_blocked(own->address, 0, 1) ?: find_blocked(own->address, FIRST_FIXED_PORT, FIXED_PORTS);
	if (port)
		find(findings, WARNING, "firewall", cure,
		     "a firewall blocks even this host's own call to %s port %u", address, port);
	else
		find(findings, NOTE, "firewall", cure,
		     "a firewall that stops only other hosts would hang a job, and only 'dapple doctor --job "
		     "FOLDER' can see it");
}

void check_network(struct findings *findings)
{
	struct host *host = must_have(host_read());
	const char *network = setting_text(SETTING_NETWORK);
	const struct host_address *best = network ? host_choose(host, network) : host->addresses;
	if (!host->count)
		find(findings, WARNING, check,
		     "let the job open IPv4 sockets and read /proc, and bring up an interface",
		     "no IP address can be seen, so only shared memory works");
	else if (best && best->merit == MERIT_NONE)
		find(findings, NOTE, check,
		     "for a job on several hosts, bring up an interface with an address",
		     "there is only loopback, which other hosts cannot call");
	else if (best && best->merit <= MERIT_LINK_LOCAL)
		find(findings, WARNING, check,
		     "for a job on several hosts, connect an interface and give it an address",
		     "the best address is on %s, and is link-local, unplugged or a bridge for guests",
		     best->label);
	if (host->count && best && best->merit > MERIT_NONE) {
		check_addresses(findings, host);
		check_ports(findings, best);
	}
	free(host);
}
