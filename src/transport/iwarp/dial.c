/* From a connect to the Reply: where to call, calling again, and saying why nobody answers. */
#include "base/log.h"
#include "base/os/fd.h"
#include "transport/iwarp/tcp.h"

#include <stdio.h>
#include <string.h>

/*
 * A responder that knows only revision 1 hangs up on revision 2. So does Dapple on a caller that was too
 * slow with its Request, and so does one that dies.
 */
enum { DIALS_WITH_REVISION_2 = 2 };

enum { SILENCE_S = 4, QUIET_S = 60 };

static const char firewall[] = "check that the host is up, and that no firewall blocks the port";
static const char no_network[] = "check that the hosts share a network, and name it in DAPPLE_NETWORK";

/* A rank may have hundreds of connects, which all fail alike. */
static void explain(struct tcp_conn *tcp, const char *cause, const char *cure)
{
	uint64_t now = now_ns();
	if (now < tcp->transport->quiet_until_ns)
		return;
	tcp->transport->quiet_until_ns = now + QUIET_S * NS_PER_S;
	char address[INET6_ADDRSTRLEN];
	log_error("a connect to %s port %u%s %s; %s", address_format(&tcp->peer, address), tcp->port,
	          tcp->phase == PHASE_SEARCHING ? ", or wherever else that host might be," : "", cause, cure);
}

static void explain_silence(struct tcp_conn *tcp)
{
	char cause[40];
	(void)snprintf(cause, sizeof cause, "has had no answer for %d s", SILENCE_S);
	explain(tcp, cause, firewall);
}

/* EREMOTE stands for a listener that is not on the callee's host. */
static enum cause give_up(struct tcp_conn *tcp, int error)
{
	switch (error) {
	case ECONNREFUSED:
		return CAUSE_NO_LISTENER;
	case EPROTO:
		tcp_complain(tcp, "does not speak iWARP on port %u: check the qualifier", tcp->port);
		return CAUSE_REFUSED;
	case ECONNRESET:
	case EPIPE:
		if (!tcp->reader.length && tcp->request.downgraded &&
		    tcp->request.kind == STARTUP_DATAGRAM_REQUEST)
			tcp_complain(tcp, "hangs up on a UD endpoint: that needs Dapple at both ends");
		return CAUSE_REFUSED;
	case EREMOTE:
		explain(tcp, "reaches another host than the one that published the address", no_network);
		break;
	case ENETUNREACH:
		explain(tcp, "finds no route", no_network);
		break;
	case EHOSTUNREACH:
	case ETIMEDOUT:
	case EACCES:
	case EPERM:
		explain(tcp, "does not get through", firewall);
		break;
	default:
		explain(tcp, "fails", strerror(error));
	}
	return CAUSE_UNREACHABLE;
}

static int send_request(struct tcp_conn *tcp)
{
	int error = socket_send_startup(tcp->watch.fd, &tcp->request);
	tcp->phase = error ? PHASE_DIALING : PHASE_AWAITING_REPLY;
	tcp_watch(tcp, error ? EPOLLOUT : EPOLLIN);
	return error == EAGAIN ? 0 : error;
}

static int open_call(void *owner, const union address *address)
{
	const struct tcp_conn *tcp = owner;
	const struct tcp_transport *transport = tcp->transport;
	/* Only the loopback device leads to some of the host's own addresses. */
	const char *device = host_has(transport->host, address) ? "" : transport->device;
	return socket_connect(device, address, tcp->port, transport->timeout_ms);
}

static int dial(struct tcp_conn *tcp)
{
	if (++tcp->dials > DIALS_WITH_REVISION_2 && !tcp->request.addressed)
		startup_downgrade(&tcp->request);
	tcp->phase = PHASE_DIALING;
	tcp->reader.length = 0;
	tcp->local = host_has(tcp->transport->host, &tcp->peer);
	tcp->request.crc = tcp_wants_crc(tcp);
	int fd = open_call(tcp, &tcp->peer);
	int error = fd < 0 ? errno : tcp_attach(tcp, fd, EPOLLIN);
	if (!error)
		error = send_request(tcp);
	if (!error && tcp->phase == PHASE_DIALING)
		tcp_wake_at(tcp, now_ns() + SILENCE_S * NS_PER_S);
	return error;
}

static void end_search(void *owner, int error)
{
	struct tcp_conn *tcp = owner;
	search_free(tcp->search);
	tcp->search = NULL;
	conn_lock(&tcp->conn);
	if (tcp->phase == PHASE_SEARCHING) {
		timer_stop(tcp->transport->transport.loop, &tcp->timer);
		if (!error) {
			tcp->peer = *route_find(&tcp->transport->routes, &tcp->request.callee);
			error = dial(tcp);
		}
		if (error)
			conn_ended(&tcp->conn, give_up(tcp, error), NULL);
	}
	conn_unlock(&tcp->conn);
}

static size_t encode_short(const struct startup *startup, uint8_t bytes[static MAX_PROBE_BYTES])
{
	uint8_t frame[STARTUP_MAX_BYTES];
	size_t size = startup_encode(startup, frame);
	memcpy(bytes, frame, size);
	return size;
}

static int begin_search(struct tcp_conn *tcp, const union address *candidates, size_t count)
{
	struct search_terms terms = {
		.loop = tcp->transport->transport.loop,
		.routes = &tcp->transport->routes,
		.contact = tcp->request.callee,
		.host = tcp->transport->host,
		.owner = tcp,
		.dial = open_call,
		.done = end_search,
	};
	struct startup startup;
	startup_probe(&startup, &terms.contact);
	terms.size = encode_short(&startup, terms.question);
	startup_confirm(&startup, &terms.contact);
	encode_short(&startup, terms.answer);

	watch_close(terms.loop, &tcp->watch);
	tcp->phase = PHASE_SEARCHING;
	tcp->search = search_start(&terms, candidates, count);
	tcp_wake_at(tcp, now_ns() + SILENCE_S * NS_PER_S);
	return tcp->search ? 0 : ENOMEM;
}

/* With one place to call, the Request is its own probe. */
static int find_callee(struct tcp_conn *tcp)
{
	union address candidates[MAX_CANDIDATES];
	size_t count = contact_candidates(&tcp->request.callee, tcp->transport->host, candidates);
	if (!count)
		return ENETUNREACH;
	tcp->peer = candidates[0];
	return count == 1 ? dial(tcp) : begin_search(tcp, candidates, count);
}

/* Returns an errno if nothing more can be tried. */
static int try_again(struct tcp_conn *tcp, int error)
{
	bool hung_up = (error == EPIPE || error == ECONNRESET) && !tcp->reader.length;
	if (hung_up && tcp->dials <= DIALS_WITH_REVISION_2)
		return dial(tcp);
	if (!tcp->may_search || error == ECONNREFUSED || is_shortage(error))
		return error;
	tcp->may_search = false;
	tcp->dials = 0;
	route_forget(&tcp->transport->routes, &tcp->request.callee);
	return find_callee(tcp);
}

static int start(struct tcp_conn *tcp)
{
	const union address *known = route_find(&tcp->transport->routes, &tcp->request.callee);
	if (tcp->request.addressed && !known)
		return find_callee(tcp);
	tcp->may_search = tcp->request.addressed;
	if (tcp->may_search)
		tcp->peer = *known;
	int error = dial(tcp);
	return error ? try_again(tcp, error) : 0;
}

int tcp_connect(struct transport *transport, const struct conn_request *request,
                const DAT_EP_ATTR *attributes, struct conn **conn)
{
	struct tcp_conn *tcp = tcp_conn_new(tcp_transport_of(transport), &request->address);
	if (!tcp)
		return ENOMEM;
	tcp->port = port_of_qualifier(request->qualifier);
	tcp->usual_reads = (uint32_t)attributes->max_rdma_read_out;
	startup_request(&tcp->request, request, false);
	tcp->request.addressed = contact_of(&request->address, &tcp->request.callee);
	int error = start(tcp);
	if (!error) {
		*conn = &tcp->conn;
		return 0;
	}
	if (!is_shortage(error))
		error = give_up(tcp, error) == CAUSE_UNREACHABLE ? EHOSTUNREACH : ECONNREFUSED;
	tcp_conn_free(tcp);
	return error;
}

static int receive_reply(struct tcp_conn *tcp)
{
	struct startup reply;
	int error = socket_receive_startup(tcp->watch.fd, &tcp->reader, &reply);
	if (error)
		return error == EAGAIN ? 0 : error;
	/* Dialing a free port of this host, TCP can pick that very port and connect it to itself. */
	if (reply.kind != STARTUP_REPLY)
		return ECONNREFUSED;
	if (!reply.rejected) {
		timer_stop(tcp->transport->transport.loop, &tcp->timer);
		handshake_take_reply(tcp, &reply);
		return 0;
	}
	enum cause cause = startup_rejection(&reply);
	if (cause == CAUSE_UNREACHABLE)
		return EREMOTE;
	conn_ended(&tcp->conn, cause, cause == CAUSE_REJECTED ? &reply.private_data : NULL);
	return 0;
}

void dial_step(struct tcp_conn *tcp, bool timer_due)
{
	if (tcp->phase == PHASE_SEARCHING) {
		if (!search_has_reached(tcp->search))
			explain_silence(tcp);
		return;
	}
	int error = tcp->phase == PHASE_DIALING ? send_request(tcp) : receive_reply(tcp);
	if (error)
		error = try_again(tcp, error);
	else if (timer_due && tcp->phase == PHASE_DIALING)
		explain_silence(tcp);
	if (error)
		conn_ended(&tcp->conn, give_up(tcp, error), NULL);
}
