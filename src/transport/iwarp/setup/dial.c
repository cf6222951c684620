/* From a connect to the Reply: where to call, calling again, and saying why nobody answers. */
#include "base/log.h"
#include "base/os/fd.h"
#include "transport/iwarp/setup/greeting.h"
#include "transport/iwarp/tcp.h"

#include <stdio.h>
#include <string.h>

/*
 * A responder that knows only revision 1 hangs up on revision 2. So does Dapple on a caller that was too
 * slow with its Request, and so does one that dies.
 */
enum { DIALS_WITH_REVISION_2 = 2 };

enum { SILENCE_S = 4 };

static const char firewall[] = "check that the host is up, and that no firewall blocks the port";
static const char no_network[] = "check that the hosts share a network, and name it in DAPPLE_NETWORK";

static void explain(struct tcp_conn *tcp, const char *cause, const char *cure)
{
	char address[INET6_ADDRSTRLEN], text[1024];
	(void)snprintf(text, sizeof text, "a connect to %s port %u%s %s; %s",
	               address_format(&tcp->peer, address), tcp->port,
	               tcp->phase == PHASE_SEARCHING ? ", or wherever else that host might be," : "", cause,
	               cure);
	conn_explain(&tcp->conn, text);
	if (tcp_may_explain(&tcp->transport->connects_quiet_ns))
		log_error("%s", text);
}

static void explain_silence(struct tcp_conn *tcp)
{
	char cause[40];
	(void)snprintf(cause, sizeof cause, "has had no answer for %d s", SILENCE_S);
	explain(tcp, cause, firewall);
}

/* The errno that stands for each. ENOKEY is for a caller that has none. */
static const int objections[OBJECTION_COUNT] = {
	[OBJECTION_WRONG_HOST] = EREMOTE,           [OBJECTION_WRONG_QUALIFIER] = ECONNREFUSED,
	[OBJECTION_WRONG_KEY] = EKEYREJECTED,       [OBJECTION_NO_KEY] = EKEYREVOKED,
	[OBJECTION_ONLY_PRIVATE] = EPROTONOSUPPORT, [OBJECTION_ONLY_PLAIN] = EPROTONOSUPPORT,
};

static bool concerns_privacy(int error)
{
	return error == ENOKEY || error == EKEYREJECTED || error == EKEYREVOKED || error == EPROTONOSUPPORT ||
	       error == EBADMSG;
}

static void explain_privacy(struct tcp_conn *tcp, int error)
{
	const struct key *key = tcp->transport->key;
	char cause[400], fingerprint[FINGERPRINT_SIZE];
	if (!key) {
		explain(tcp, "is refused, as the listener is private and this adapter speaks plain iWARP",
		        "use dapple at both ends, or dapple-iwarp at both");
	} else if (error == EPROTONOSUPPORT) {
		explain(tcp, "is refused, as the listener speaks plain iWARP",
		        "use dapple at both ends, or set DAPPLE_IA=dapple-iwarp here");
	} else if (error == ENOKEY) {
		explain(tcp, "needs a key", key->trouble);
	} else if (error == EBADMSG) {
		explain(tcp, "gets an answer that was changed on the way, or forged", "check the network");
	} else {
		(void)snprintf(cause, sizeof cause, "is refused, as the listener %s in %.300s (%s)",
		               error == EKEYREJECTED ? "has another key than the one"
		                                     : "has no key to match the one",
		               key->path, key_fingerprint(key, fingerprint));
		explain(tcp, cause, "copy that file to the other host, and compare with 'dapple key' there");
	}
}

static enum cause give_up(struct tcp_conn *tcp, int error)
{
	if (concerns_privacy(error)) {
		explain_privacy(tcp, error);
		return CAUSE_REFUSED;
	}
	switch (error) {
	case ECONNREFUSED:
		return CAUSE_NO_LISTENER;
	case EPROTO:
		tcp_complain(tcp, "does not speak iWARP on port %u: check the qualifier", tcp->port);
		return CAUSE_REFUSED;
	case ECONNRESET:
	case EPIPE:
		if (tcp->phase == PHASE_AWAITING_WELCOME)
			explain(tcp, "is dropped before the listener has shown the key",
			        "for a standard iWARP peer or Dapple 0.1, set DAPPLE_IA=dapple-iwarp here");
		if (!tcp->startups->reader.length && tcp->startups->request.downgraded &&
		    tcp->startups->request.kind == STARTUP_DATAGRAM_REQUEST)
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

/* A plain address may lead through a forwarded port, to a listener that has another. */
static int send_greeting(struct tcp_conn *tcp)
{
	struct key *key = tcp->transport->key;
	int error = socket_connect_status(tcp->watch.fd);
	if (error || *key->trouble)
		return error ?: ENOKEY;
	struct startup greeting;
	bool particular = tcp->startups->request.addressed || tcp->transport->ports.count;
	tcp->noise = greeting_write(key, particular ? tcp->usual_port : 0, &greeting);
	if (!tcp->noise)
		return ENOMEM;
	error = socket_send_startup(tcp->watch.fd, NULL, &greeting, NULL);
	key_ephemeral(key); /* For the next, while the listener computes. */
	return error == EAGAIN ? ENOBUFS : error;
}

static int send_first_frame(struct tcp_conn *tcp)
{
	bool greets = tcp->transport->key;
	int error = greets ? send_greeting(tcp)
	                   : socket_send_startup(tcp->watch.fd, NULL, &tcp->startups->request, NULL);
	tcp->phase = error ? PHASE_DIALING : greets ? PHASE_AWAITING_WELCOME : PHASE_AWAITING_REPLY;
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
	if (++tcp->dials > DIALS_WITH_REVISION_2 && !tcp->startups->request.addressed && !tcp->transport->key)
		startup_downgrade(&tcp->startups->request);
	tcp->phase = PHASE_DIALING;
	tcp->startups->reader.length = 0;
	noise_free(tcp->noise);
	tcp->noise = NULL;
	tcp->local = host_has(tcp->transport->host, &tcp->peer);
	tcp->startups->request.crc = tcp_wants_crc(tcp);
	int fd = open_call(tcp, &tcp->peer);
	int error = fd < 0 ? errno : tcp_attach(tcp, fd, EPOLLIN);
	if (!error)
		error = send_first_frame(tcp);
	if (!error && tcp->phase == PHASE_DIALING)
		tcp_wake_at(tcp, now_ns() + SILENCE_S * NS_PER_S);
	return error;
}

static void choose_port(struct tcp_conn *tcp, unsigned choice)
{
	tcp->choice = choice;
	tcp->port = ports_choice(&tcp->transport->ports, tcp->usual_port, choice);
	tcp->dials = 0;
}

/* If another port may have the qualifier. Other users' listeners may have it too, with other keys. */
static bool choose_next_port(struct tcp_conn *tcp, int error)
{
	bool passes = error == ECONNREFUSED || error == EPROTO || error == EPIPE || error == ECONNRESET ||
	              (concerns_privacy(error) && error != ENOKEY);
	if (!passes || tcp->choice + 1 == tcp->transport->ports.choices)
		return false;
	if (concerns_privacy(error))
		tcp->refusal = error;
	choose_port(tcp, tcp->choice + 1);
	return true;
}

static int dial_other_ports(struct tcp_conn *tcp, int error)
{
	while (choose_next_port(tcp, error))
		error = dial(tcp);
	return error == ECONNREFUSED && tcp->refusal ? tcp->refusal : error;
}

static int find_callee(struct tcp_conn *tcp);

static void end_search(void *owner, int error)
{
	struct tcp_conn *tcp = owner;
	search_free(tcp->search);
	tcp->search = NULL;
	conn_lock(&tcp->conn);
	if (tcp->phase == PHASE_SEARCHING) {
		timer_stop(tcp->transport->transport.loop, &tcp->timer);
		if (!error) {
			tcp->peer = *route_find(&tcp->transport->routes, &tcp->startups->request.callee);
			error = dial_other_ports(tcp, dial(tcp));
		} else if (choose_next_port(tcp, error)) {
			error = find_callee(tcp);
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
		.contact = tcp->startups->request.callee,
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
	size_t count = contact_candidates(&tcp->startups->request.callee, tcp->transport->host, candidates);
	if (!count)
		return ENETUNREACH;
	tcp->peer = candidates[0];
	return count == 1 ? dial_other_ports(tcp, dial(tcp)) : begin_search(tcp, candidates, count);
}

/* Returns an errno if nothing more can be tried. */
static int try_again(struct tcp_conn *tcp, int error)
{
	bool hung_up = (error == EPIPE || error == ECONNRESET) && !tcp->startups->reader.length;
	if (hung_up && tcp->dials <= DIALS_WITH_REVISION_2)
		return dial_other_ports(tcp, dial(tcp));
	error = dial_other_ports(tcp, error);
	if (!error || !tcp->may_search || error == ECONNREFUSED || is_shortage(error))
		return error;
	tcp->may_search = false;
	choose_port(tcp, 0);
	route_forget(&tcp->transport->routes, &tcp->startups->request.callee);
	return find_callee(tcp);
}

static int start(struct tcp_conn *tcp)
{
	const union address *known = route_find(&tcp->transport->routes, &tcp->startups->request.callee);
	if (tcp->startups->request.addressed && !known)
		return find_callee(tcp);
	tcp->may_search = tcp->startups->request.addressed;
	if (tcp->may_search)
		tcp->peer = *known;
	int error = dial(tcp);
	return error ? try_again(tcp, error) : 0;
}

int tcp_connect(struct transport *transport, const struct conn_request *request, struct conn **conn)
{
	struct tcp_conn *tcp = tcp_conn_new(tcp_transport_of(transport), &request->address);
	if (!tcp)
		return ENOMEM;
	tcp->usual_port = port_of_qualifier(request->qualifier);
	choose_port(tcp, 0);
	startup_request(&tcp->startups->request, request);
	tcp->startups->request.addressed = contact_of(&request->address, &tcp->startups->request.callee);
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

/* Nothing else that comes in plain text counts: it is not known to be the listener's. */
static int receive_welcome(struct tcp_conn *tcp)
{
	struct startup welcome;
	int error = socket_receive_startup(tcp->watch.fd, NULL, &tcp->startups->reader, &welcome);
	if (error)
		return error == EAGAIN ? 0 : error;
	if (welcome.kind == STARTUP_REPLY)
		return objections[startup_objection(&welcome)] ?: EPROTONOSUPPORT;
	if (welcome.kind != STARTUP_WELCOME) /* See below. */
		return ECONNREFUSED;
	if (!greeting_take_welcome(tcp->noise, &welcome))
		return EBADMSG;
	tcp->startups->reader.length = 0;
	tcp->phase = PHASE_AWAITING_REPLY;
	conn_explain(&tcp->conn, ""); /* Any silence is over. */
	return socket_send_startup(tcp->watch.fd, tcp->noise, &tcp->startups->request,
	                           tcp_own(tcp->transport));
}

static int receive_reply(struct tcp_conn *tcp)
{
	struct startup reply;
	int error = socket_receive_startup(tcp->watch.fd, tcp->noise, &tcp->startups->reader, &reply);
	if (error)
		return error == EAGAIN ? 0 : error;
	/* Dialing a free port of this host, TCP can pick that very port and connect it to itself. */
	if (reply.kind != STARTUP_REPLY)
		return ECONNREFUSED;
	tcp->conn.peer = tcp->startups->reader.sender;
	if (!reply.rejected) {
		timer_stop(tcp->transport->transport.loop, &tcp->timer);
		handshake_take_reply(tcp, &reply);
		return 0;
	}
	if (startup_objection(&reply))
		return objections[startup_objection(&reply)];
	enum cause cause = startup_rejection(&reply);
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
	int error = tcp->phase == PHASE_DIALING            ? send_first_frame(tcp)
	            : tcp->phase == PHASE_AWAITING_WELCOME ? receive_welcome(tcp)
	                                                   : receive_reply(tcp);
	if (error)
		error = try_again(tcp, error);
	else if (timer_due && tcp->phase == PHASE_DIALING)
		explain_silence(tcp);
	if (error)
		conn_ended(&tcp->conn, give_up(tcp, error), NULL);
}
