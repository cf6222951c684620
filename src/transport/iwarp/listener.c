/* Listening sockets, and their connections until the MPA Request is in. */
#include "base/loop/acceptor.h"
#include "base/mem/dispose.h"
#include "base/os/fd.h"
#include "transport/iwarp/tcp.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
	MAX_APPLICANTS = 128, /* In one adapter. A further one displaces the oldest. */
	REQUEST_TIMEOUT_MS = 10000,
};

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

/* Owned by the transport's list. */
struct applicant {
	struct list node;
	struct tcp_listener *listener;
	struct watch watch;
	struct timer deadline;
	union address peer;
	struct startup_reader reader;
};

static struct tcp_transport *transport_of(const struct tcp_listener *listener)
{
	return tcp_transport_of(listener->listener.transport);
}

static void dismiss(struct applicant *applicant)
{
	struct tcp_transport *transport = transport_of(applicant->listener);
	watch_close(transport->transport.loop, &applicant->watch);
	timer_stop(transport->transport.loop, &applicant->deadline);
	list_remove(&applicant->node);
	transport->applicant_count--;
	dispose(applicant);
}

static void promote(struct applicant *applicant, const struct startup *request)
{
	struct tcp_listener *listener = applicant->listener;
	struct tcp_conn *tcp = tcp_conn_new(transport_of(listener), &applicant->peer);
	if (!tcp)
		return;
	int fd = applicant->watch.fd;
	watch_remove(listener->listener.transport->loop, &applicant->watch);
	applicant->watch.fd = -1;
	if (tcp_attach(tcp, fd, EPOLLRDHUP) != 0) {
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

/* No program hears of a call that is meant for another host. */
static void answer(struct applicant *applicant, const struct startup *request)
{
	struct startup reply;
	if (request->addressed && !contact_is_of(&request->callee, transport_of(applicant->listener)->host)) {
		startup_disown(&reply);
	} else if (request->kind == STARTUP_PROBE) {
		startup_confirm(&reply, &request->callee);
	} else {
		promote(applicant, request);
		return;
	}
	socket_send_startup(applicant->watch.fd, &reply);
}

/* Returns whether the applicant is still there. */
static bool hear(struct applicant *applicant)
{
	struct startup request;
	int error = socket_receive_startup(applicant->watch.fd, &applicant->reader, &request);
	if (error == EAGAIN)
		return true;
	if (!error && request.kind != STARTUP_REPLY)
		answer(applicant, &request);
	dismiss(applicant);
	return false;
}

static void on_applicant_ready(struct watch *watch, uint32_t events)
{
	(void)events;
	hear(container_of(watch, struct applicant, watch));
}

/* One last look: it may be this process that was slow, or stopped. */
static void expire(struct applicant *applicant)
{
	if (hear(applicant))
		dismiss(applicant);
}

static void on_applicant_late(struct timer *timer)
{
	expire(container_of(timer, struct applicant, deadline));
}

/* Returns whether there was one. */
static bool expire_oldest(struct tcp_transport *transport)
{
	if (!transport->applicant_count)
		return false;
	expire(container_of(transport->applicants.next, struct applicant, node));
	return true;
}

static bool make_room(struct acceptor *acceptor)
{
	return expire_oldest(transport_of(container_of(acceptor, struct entrance, acceptor)->listener));
}

static void admit(struct acceptor *acceptor, int fd, const union address *peer)
{
	struct tcp_listener *listener = container_of(acceptor, struct entrance, acceptor)->listener;
	struct tcp_transport *transport = transport_of(listener);
	struct applicant *applicant = calloc(1, sizeof *applicant);
	if (!applicant) {
		fd_close(fd);
		return;
	}
	applicant->listener = listener;
	applicant->watch = (struct watch){.fd = fd, .ready = on_applicant_ready};
	applicant->deadline.due = on_applicant_late;
	applicant->peer = *peer;
	list_append(&transport->applicants, &applicant->node);
	transport->applicant_count++;
	if (!hear(applicant))
		return;
	if (watch_add(transport->transport.loop, &applicant->watch, EPOLLIN) != 0) {
		dismiss(applicant);
		return;
	}
	uint64_t patience_ns = MIN(REQUEST_TIMEOUT_MS, transport->timeout_ms) * NS_PER_MS;
	timer_start(transport->transport.loop, &applicant->deadline, now_ns() + patience_ns);
	if (transport->applicant_count > MAX_APPLICANTS)
		expire_oldest(transport);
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
	size_t most = own->confined ? own->host->count : 1;
	struct tcp_listener *made = malloc(sizeof *made + most * sizeof *made->entrances);
	if (!made)
		return ENOMEM;
	*made = (struct tcp_listener){.listener.transport = transport, .qualifier = qualifier};
	int error = own->confined ? open_chosen_entrances(made) : open_entrance(made, NULL);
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
	list_for_each (node, &transport_of(own)->applicants) {
		struct applicant *applicant = container_of(node, struct applicant, node);
		if (applicant->listener == own)
			dismiss(applicant);
	}
	dispose(own);
}
