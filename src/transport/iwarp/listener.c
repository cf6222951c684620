/* Listening sockets, and their connections until the MPA Request is in. */
#include "base/loop/acceptor.h"
#include "base/loop/callers.h"
#include "base/mem/dispose.h"
#include "base/os/fd.h"
#include "transport/iwarp/tcp.h"

#include <errno.h>
#include <stdlib.h>

/* It has one socket for all of the host's addresses, or one for each that is chosen. */
struct tcp_listener {
	struct listener listener;
	uint64_t qualifier;
	size_t count;
	struct entrance {
		struct acceptor acceptor;
		struct tcp_listener *listener;
	} entrances[];
};

struct tcp_caller {
	struct caller caller;
	union address peer;
	struct startup_reader reader;
};

static struct tcp_transport *transport_of(const struct tcp_listener *listener)
{
	return tcp_transport_of(listener->listener.transport);
}

static void promote(struct tcp_caller *own, const struct startup *request)
{
	struct tcp_listener *listener = own->caller.listener;
	struct tcp_conn *tcp = tcp_conn_new(transport_of(listener), &own->peer);
	if (!tcp)
		return;
	if (tcp_attach(tcp, caller_take_socket(&own->caller), EPOLLRDHUP) != 0) {
		tcp_conn_free(tcp);
		return;
	}
	tcp->phase = PHASE_REQUESTED;
	tcp->request = *request;
	if (request->downgraded)
		startup_undo_downgrade(&tcp->request);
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
	if (request->addressed && !is_callee(transport_of(own->caller.listener), &request->callee)) {
		startup_disown(&reply);
	} else if (request->kind == STARTUP_PROBE) {
		startup_confirm(&reply, &request->callee);
	} else {
		promote(own, request);
		return;
	}
	socket_send_startup(own->caller.watch.fd, &reply);
}

static bool hear(struct caller *caller)
{
	struct tcp_caller *own = container_of(caller, struct tcp_caller, caller);
	struct startup request;
	int error = socket_receive_startup(caller->watch.fd, &own->reader, &request);
	if (!error && request.kind != STARTUP_REPLY)
		answer(own, &request);
	return error == EAGAIN;
}

static bool make_room(struct acceptor *acceptor)
{
	return callers_make_room(
		&transport_of(container_of(acceptor, struct entrance, acceptor)->listener)->callers);
}

static void admit(struct acceptor *acceptor, int fd, const union address *peer)
{
	struct tcp_listener *listener = container_of(acceptor, struct entrance, acceptor)->listener;
	struct tcp_caller *own = calloc(1, sizeof *own);
	if (!own) {
		fd_close(fd);
		return;
	}
	own->caller = (struct caller){.hear = hear, .listener = listener};
	own->peer = *peer;
	callers_admit(&transport_of(listener)->callers, &own->caller, fd);
}

static int open_entrance(struct tcp_listener *listener, const union address *address)
{
	struct tcp_transport *transport = transport_of(listener);
	struct entrance *entrance = &listener->entrances[listener->count];
	*entrance = (struct entrance){
		{.loop = transport->transport.loop,
	         .qualifier = listener->qualifier,
	         .accepted = admit,
	         .make_room = make_room},
		listener,
	};
	uint16_t port = port_of_qualifier(listener->qualifier);
	int error = acceptor_start(&entrance->acceptor,
	                           socket_listen(transport->device, address, port, transport->timeout_ms));
	listener->count += !error;
	return error;
}

/* Every interface has a link-local IPv6 address, which is worth a socket only if it has nothing else. */
static int open_chosen_entrances(struct tcp_listener *listener)
{
	int error = 0;
	host_for_each (own, transport_of(listener)->host)
		if (!error && own->chosen && (!listener->count || own->merit != MERIT_LINK_LOCAL_IPV6))
			error = open_entrance(listener, &own->address);
	return error;
}

int tcp_listen(struct transport *transport, uint64_t qualifier, struct listener **listener)
{
	const struct tcp_transport *own = tcp_transport_of(transport);
	size_t most = transport->adapter->confined ? own->host->count : 1;
	struct tcp_listener *made = malloc(sizeof *made + most * sizeof *made->entrances);
	if (!made)
		return ENOMEM;
	*made = (struct tcp_listener){.listener.transport = transport, .qualifier = qualifier};
	int error = transport->adapter->confined ? open_chosen_entrances(made) : open_entrance(made, NULL);
	if (error)
		tcp_unlisten(&made->listener);
	else
		*listener = &made->listener;
	return error;
}

/* A firewall between the hosts of a cluster is likeliest to let those ports in. */
uint64_t tcp_suggest_qualifier(struct transport *transport)
{
	(void)transport;
	return socket_free_port();
}

void tcp_unlisten(struct listener *listener)
{
	struct tcp_listener *own = container_of(listener, struct tcp_listener, listener);
	for (size_t i = 0; i < own->count; i++)
		acceptor_stop(&own->entrances[i].acceptor);
	callers_dismiss(&transport_of(own)->callers, own);
	dispose(own);
}
