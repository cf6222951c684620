/* Listening sockets, and their connections until the MPA Request is in. */
#include "base/log.h"
#include "base/loop/callers.h"
#include "base/mem/dispose.h"
#include "base/os/fd.h"
#include "transport/iwarp/setup/greeting.h"
#include "transport/iwarp/tcp.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

/* It has one socket for all of the host's addresses, or one for each that is chosen. */
struct tcp_listener {
	struct listener listener;
	struct tcp_transport *transport; /* The core may know it only by its heir. */
	uint64_t qualifier;
	int claim; /* Keeps the qualifier taken where no one port does; or -1. */
	size_t count;
	struct entrance entrances[];
};

struct tcp_caller {
	struct caller caller;
	struct noise *noise; /* Once it has greeted. */
	uint8_t greeting[GREETING_BYTES];
	struct startup_reader reader;
};

static struct tcp_transport *transport_of(const struct tcp_caller *own)
{
	return ((const struct tcp_listener *)own->caller.listener)->transport;
}

static void promote(struct tcp_caller *own, const struct startup *request)
{
	struct tcp_listener *listener = own->caller.listener;
	struct tcp_conn *tcp = tcp_conn_new(listener->transport, &own->caller.peer);
	if (!tcp)
		return;
	if (tcp_attach(tcp, caller_take_socket(&own->caller), EPOLLRDHUP) != 0) {
		tcp_conn_free(tcp);
		return;
	}
	tcp->conn.peer = own->reader.sender;
	tcp->noise = own->noise;
	own->noise = NULL;
	tcp->phase = PHASE_REQUESTED;
	tcp->startups->request = *request;
	if (request->downgraded)
		startup_undo_downgrade(&tcp->startups->request);
	struct conn_request offer = {
		.address = tcp->peer,
		.qualifier = listener->qualifier,
		.datagrams = request->kind == STARTUP_DATAGRAM_REQUEST,
		.private_data = request->private_data,
	};
	conn_requested(&tcp->conn, &listener->listener, &offer);
}

static bool is_callee(const struct tcp_transport *transport, const struct contact *callee)
{
	return contact_is_of(callee, transport->host) &&
	       adapter_answers_to(transport->transport.adapter, callee);
}

/* No program hears of a call that is meant for another adapter. */
static void answer(struct tcp_caller *own, const struct startup *request)
{
	struct startup reply;
	if (request->addressed && !is_callee(transport_of(own), &request->callee)) {
		startup_object(&reply, OBJECTION_WRONG_HOST);
	} else if (request->kind == STARTUP_PROBE) {
		startup_confirm(&reply, &request->callee);
	} else {
		promote(own, request);
		return;
	}
	socket_send_startup(own->caller.watch.fd, own->noise, &reply, tcp_own(transport_of(own)));
}

static void explain(const struct tcp_caller *own, enum objection objection)
{
	const struct key *key = transport_of(own)->key;
	char address[INET6_ADDRSTRLEN], fingerprint[FINGERPRINT_SIZE];
	address_format(&own->caller.peer, address);
	if (objection == OBJECTION_NO_KEY)
		log_error("a call from %s is refused: %s", address, key->trouble);
	else if (objection == OBJECTION_WRONG_KEY)
		log_error("a call from %s is refused, as it lacks the key in %s (%s); if the caller is "
		          "yours, give it a copy of that file",
		          address, key->path, key_fingerprint(key, fingerprint));
	else if (objection == OBJECTION_ONLY_PRIVATE)
		log_error(
			"a call from %s is refused, as it is plain iWARP; for a standard peer or Dapple 0.1, "
			"set DAPPLE_IA=dapple-iwarp here",
			address);
	else
		log_error("a call from %s is refused, as it is private and this adapter speaks plain iWARP; "
		          "use dapple at both ends, or dapple-iwarp at both",
		          address);
}

/* In plain text. A caller that is on its way through the range of ports is no news. */
static bool object(struct tcp_caller *own, enum objection objection)
{
	if (objection != OBJECTION_WRONG_QUALIFIER && tcp_may_explain(&transport_of(own)->callers_quiet_ns))
		explain(own, objection);
	struct startup reply;
	startup_object(&reply, objection);
	socket_send_startup(own->caller.watch.fd, NULL, &reply, NULL);
	return false;
}

/* Each dial has a greeting of its own. */
static bool repeats_waiting_caller(const struct tcp_caller *own)
{
	list_for_each (node, &own->caller.callers->vouched.list) {
		const struct tcp_caller *other = container_of(node, struct tcp_caller, caller.node);
		if (memcmp(other->greeting, own->greeting, sizeof own->greeting) == 0)
			return true;
	}
	return false;
}

/* The greeting may be a recording. Only the Request shows that it is not. Returns whether to wait for that.
 */
static bool greet(struct tcp_caller *own, const struct startup *greeting)
{
	const struct tcp_listener *listener = own->caller.listener;
	struct key *key = listener->transport->key;
	uint16_t wanted = greeting_port(greeting);
	if (wanted && wanted != port_of_qualifier(listener->qualifier))
		return object(own, OBJECTION_WRONG_QUALIFIER);
	if (!key || *key->trouble)
		return object(own, key ? OBJECTION_NO_KEY : OBJECTION_ONLY_PLAIN);

	memcpy(own->greeting, greeting->private_data.bytes, sizeof own->greeting);
	if (repeats_waiting_caller(own))
		return false;

	struct startup welcome;
	int error = greeting_answer(key, greeting, &welcome, &own->noise);
	if (error == EKEYREJECTED)
		return object(own, OBJECTION_WRONG_KEY);
	if (error || socket_send_startup(own->caller.watch.fd, NULL, &welcome, NULL) != 0)
		return false;
	own->reader.length = 0;
	caller_vouch(&own->caller);
	key_ephemeral(key); /* For the next, while this caller computes. */
	return true;
}

static bool hear(struct caller *caller)
{
	struct tcp_caller *own = container_of(caller, struct tcp_caller, caller);
	struct startup frame;
	int error = socket_receive_startup(caller->watch.fd, own->noise, &own->reader, &frame);
	if (error)
		return error == EAGAIN;
	if (frame.kind == STARTUP_GREETING && !own->noise)
		return greet(own, &frame);
	bool requests = frame.kind == STARTUP_REQUEST || frame.kind == STARTUP_DATAGRAM_REQUEST;
	if (requests && !own->noise && transport_of(own)->key)
		return object(own, OBJECTION_ONLY_PRIVATE);
	if (requests || frame.kind == STARTUP_PROBE)
		answer(own, &frame);
	return false;
}

static void forget(struct caller *caller)
{
	noise_free(container_of(caller, struct tcp_caller, caller)->noise);
}

const struct caller_ops tcp_caller_ops = {sizeof(struct tcp_caller), hear, forget};

static int open_entrance(struct tcp_listener *listener, const union address *address, uint16_t port)
{
	struct tcp_transport *transport = listener->transport;
	int error = entrance_open(&listener->entrances[listener->count], &transport->callers, listener,
	                          listener->qualifier,
	                          socket_listen(transport->device, address, port, transport->timeout_ms));
	listener->count += !error;
	return error;
}

/* Every interface has a link-local IPv6 address, which is worth a socket only if it has nothing else. */
static int open_chosen_entrances(struct tcp_listener *listener, uint16_t port)
{
	int error = 0;
	host_for_each (own, listener->transport->host)
		if (!error && own->chosen && (!listener->count || own->merit != MERIT_LINK_LOCAL_IPV6))
			error = open_entrance(listener, &own->address, port);
	return error;
}

static void close_entrances(struct tcp_listener *listener)
{
	while (listener->count)
		entrance_close(&listener->entrances[--listener->count]);
}

/* Adapters of different networks may listen on one qualifier. */
static int claim_qualifier(struct tcp_listener *listener, uint16_t usual_port)
{
	const struct adapter *adapter = listener->transport->transport.adapter;
	char address[INET6_ADDRSTRLEN], name[sizeof "dapple-tcp/65535/" + sizeof address];
	(void)snprintf(name, sizeof name, "dapple-tcp/%u/%s", usual_port,
	               adapter->confined ? address_format(&adapter->address, address) : "");
	listener->claim = socket_claim(name);
	return listener->claim < 0 ? errno : 0;
}

static int take_port(struct tcp_listener *listener)
{
	const struct tcp_transport *transport = listener->transport;
	uint16_t usual_port = port_of_qualifier(listener->qualifier);
	int error = transport->ports.choices > 1 ? claim_qualifier(listener, usual_port) : 0;
	if (error)
		return error;
	unsigned choice = 0;
	do {
		close_entrances(listener);
		uint16_t port = ports_choice(&transport->ports, usual_port, choice);
		error = transport->transport.adapter->confined ? open_chosen_entrances(listener, port)
		                                               : open_entrance(listener, NULL, port);
	} while (error == EADDRINUSE && ++choice < transport->ports.choices);
	if (error == EADDRINUSE && choice > 1) {
		log_error("qualifier %u finds no free port within DAPPLE_PORTS; widen that range",
		          usual_port);
		return ENOBUFS;
	}
	return error;
}

int tcp_listen(struct transport *transport, uint64_t qualifier, struct listener **listener)
{
	const struct tcp_transport *own = tcp_transport_of(transport);
	size_t most = transport->adapter->confined ? own->host->count : 1;
	struct tcp_listener *made = malloc(sizeof *made + most * sizeof *made->entrances);
	if (!made)
		return ENOMEM;
	*made = (struct tcp_listener){
		.transport = tcp_transport_of(transport), .qualifier = qualifier, .claim = -1};
	int error = take_port(made);
	if (error)
		tcp_unlisten(&made->listener);
	else
		*listener = &made->listener;
	return error;
}

uint64_t tcp_suggest_qualifier(struct transport *transport)
{
	return ports_suggest(&tcp_transport_of(transport)->ports);
}

void tcp_unlisten(struct listener *listener)
{
	struct tcp_listener *own = container_of(listener, struct tcp_listener, listener);
	close_entrances(own);
	fd_close(own->claim);
	dispose(own);
}
