/* Asks the kernel about TCP connections. That costs their programs nothing, and is right for stopped ones. */
#include "cli/output.h"
#include "cli/status/status.h"

#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TIMER_WINDOW_PROBE = 4, STALL_MS = 2000 };

/* One try that is unanswered may only be on its way. */
static const char *stall_of(const struct inet_diag_msg *socket, const struct tcp_info *info,
                            uint32_t silence_ms)
{
	if (silence_ms >= STALL_MS && MAX(info->tcpi_retransmits, info->tcpi_probes) >= 2)
		return "no-answer";
	bool held_back = socket->idiag_timer == TIMER_WINDOW_PROBE && info->tcpi_last_data_sent >= STALL_MS;
	return held_back ? "not-reading" : NULL;
}

static json_t *peer_of(const struct inet_diag_msg *socket)
{
	union address peer = {.any.sa_family = socket->idiag_family};
	if (socket->idiag_family == AF_INET)
		memcpy(&peer.v4.sin_addr, socket->id.idiag_dst, sizeof peer.v4.sin_addr);
	else
		memcpy(&peer.v6.sin6_addr, socket->id.idiag_dst, sizeof peer.v6.sin6_addr);
	address_unmap(&peer);
	return json_address(&peer);
}

/* Not by the RTA_ macros, which old headers write with signed arithmetic. */
static bool find_info(const struct nlmsghdr *message, struct tcp_info *info)
{
	size_t at = NLMSG_LENGTH(sizeof(struct inet_diag_msg));
	for (const struct nlattr *part; at + sizeof *part <= message->nlmsg_len;
	     at += NLMSG_ALIGN(part->nla_len)) {
		part = (const struct nlattr *)((const char *)message + at);
		if (part->nla_len < sizeof *part)
			break;
		if (part->nla_type == INET_DIAG_INFO) {
			memcpy(info, part + 1, MIN(part->nla_len - sizeof *part, sizeof *info));
			return true;
		}
	}
	return false;
}

static void add_socket(json_t *sockets, struct nlmsghdr *message)
{
	const struct inet_diag_msg *socket = NLMSG_DATA(message);
	struct tcp_info info = {0};
	if (!find_info(message, &info))
		return;
	uint32_t silence_ms = MIN(info.tcpi_last_ack_recv, info.tcpi_last_data_recv);
	OWNED_TEXT inode = format("%u", socket->idiag_inode);
	json_object_set_new(sockets, inode,
	                    json_pack("{so sI sI sI ss?}", "address", peer_of(socket), "heard_ms",
	                              (json_int_t)silence_ms, "rtt_us", (json_int_t)info.tcpi_rtt,
	                              "retransmissions", (json_int_t)info.tcpi_total_retrans, "stalled",
	                              stall_of(socket, &info, silence_ms)));
}

static void add_family(json_t *sockets, int netlink, uint8_t family)
{
	const struct {
		struct nlmsghdr header;
		struct inet_diag_req_v2 body;
	} request = {
		{sizeof request, SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
		{family, IPPROTO_TCP, 1 << (INET_DIAG_INFO - 1),
	         .idiag_states = 1 << TCP_ESTABLISHED | 1 << TCP_CLOSE_WAIT},
	};
	if (send(netlink, &request, sizeof request, 0) < 0)
		return;
	static struct nlmsghdr answer[2048];
	for (ssize_t size; (size = recv(netlink, answer, sizeof answer, 0)) > 0;) {
		for (struct nlmsghdr *message = answer; NLMSG_OK(message, size);
		     message = NLMSG_NEXT(message, size)) {
			if (message->nlmsg_type != SOCK_DIAG_BY_FAMILY)
				return; /* The end, or an error. */
			add_socket(sockets, message);
		}
	}
}

/* A socket stays in the namespace in which it was made. Only root can enter another's. */
static int open_netlink(const char *network)
{
	int ours = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC),
	    theirs = open(network, O_RDONLY | O_CLOEXEC);
	struct stat here, there;
	bool visiting = ours >= 0 && theirs >= 0 && fstat(ours, &here) == 0 && fstat(theirs, &there) == 0 &&
	                here.st_ino != there.st_ino && setns(ours, CLONE_NEWNET) == 0 &&
	                setns(theirs, CLONE_NEWNET) == 0;
	int netlink = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	if (visiting)
		(void)setns(ours, CLONE_NEWNET);
	if (ours >= 0)
		close(ours);
	if (theirs >= 0)
		close(theirs);
	return netlink;
}

/* By inode. */
static json_t *read_sockets(const char *network)
{
	json_t *sockets = json_object();
	int netlink = open_netlink(network);
	if (netlink >= 0) {
		add_family(sockets, netlink, AF_INET);
		add_family(sockets, netlink, AF_INET6);
		close(netlink);
	}
	return sockets;
}

/* For free(). */
static char *inode_of(const char *path)
{
	struct stat status;
	return format("%llu", stat(path, &status) == 0 ? (unsigned long long)status.st_ino : ULLONG_MAX);
}

json_t *describe_socket(struct subject *subject, int descriptor)
{
	if (descriptor < 0)
		return json_null();
	OWNED_TEXT network_path = format("/proc/%d/ns/net", subject->pid);
	OWNED_TEXT socket_path = format("/proc/%d/fd/%d", subject->pid, descriptor);
	OWNED_TEXT network = inode_of(network_path);
	OWNED_TEXT socket = inode_of(socket_path);
	if (!json_object_get(subject->networks, network))
		json_object_set_new(subject->networks, network, read_sockets(network_path));
	return json_incref(json_object_get(json_object_get(subject->networks, network), socket))
	               ?: json_null();
}
