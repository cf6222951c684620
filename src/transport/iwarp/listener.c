/* Listening sockets, and their connections until the MPA Request is in. */
#include "base/fd.h"
#include "base/log.h"
#include "transport/iwarp/tcp.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
	MAX_APPLICANTS = 128, /* In one adapter. A further one displaces the oldest. */
	REQUEST_TIMEOUT_MS = 10000,
	PAUSE_MS = 50, /* After accept() ran out of something, which no event will announce is back. */
};

struct tcp_listener {
	struct listener listener;
	uint64_t qualifier;
	struct watch watch;
	struct timer resume;
	bool complained;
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
	free(applicant);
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
	struct conn_request offer = {
		.address = tcp->peer,
		.qualifier = listener->qualifier,
		.datagrams = request->kind == STARTUP_DATAGRAM_REQUEST,
		.private_data = request->private_data,
	};
	conn_requested(&tcp->conn, &listener->listener, &offer);
}

/* Returns whether the applicant is still there. */
static bool hear(struct applicant *applicant)
{
	struct startup request;
	int error = socket_receive_startup(applicant->watch.fd, &applicant->reader, &request);
	if (error == EAGAIN)
		return true;
	if (!error && request.kind != STARTUP_REPLY)
		promote(applicant, &request);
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

static void expire_oldest(struct tcp_transport *transport)
{
	expire(container_of(transport->applicants.next, struct applicant, node));
}

static void admit(struct tcp_listener *listener, int fd, const union address *peer)
{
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

static void pause_listening(struct tcp_listener *listener, int error)
{
	struct loop *loop = listener->listener.transport->loop;
	if (!listener->complained)
		log_error("connections to TCP port %u must wait: %s%s",
		          port_of_qualifier(listener->qualifier), strerror(error),
		          error == EMFILE ? "; each needs a descriptor, so raise ulimit -n" : "");
	listener->complained = true;
	watch_change(loop, &listener->watch, 0);
	timer_start(loop, &listener->resume, now_ns() + PAUSE_MS * NS_PER_MS);
}

static void resume_listening(struct timer *timer)
{
	struct tcp_listener *listener = container_of(timer, struct tcp_listener, resume);
	watch_change(listener->listener.transport->loop, &listener->watch, EPOLLIN);
}

/* One at a time: accept() reports a lack of descriptors even when nobody is waiting. */
static void on_listener_ready(struct watch *watch, uint32_t events)
{
	(void)events;
	struct tcp_listener *listener = container_of(watch, struct tcp_listener, watch);
	union address peer;
	int fd = socket_accept(watch->fd, &peer);
	if (fd >= 0)
		admit(listener, fd, &peer);
	else if (errno == EMFILE && transport_of(listener)->applicant_count)
		expire_oldest(transport_of(listener));
	else if (errno != EAGAIN && errno != ECONNABORTED)
		pause_listening(listener, errno);
}

int tcp_listen(struct transport *transport, uint64_t qualifier, struct listener **listener)
{
	struct tcp_transport *own = tcp_transport_of(transport);
	struct tcp_listener *made = malloc(sizeof *made);
	if (!made)
		return ENOMEM;
	*made = (struct tcp_listener){
		.qualifier = qualifier,
		.watch.fd = socket_listen(own->interface, port_of_qualifier(qualifier), own->timeout_ms),
		.watch.ready = on_listener_ready,
		.resume.due = resume_listening,
	};
	int error = made->watch.fd < 0 ? errno : watch_add(transport->loop, &made->watch, EPOLLIN);
	if (error) {
		fd_close(made->watch.fd);
		free(made);
		return error;
	}
	*listener = &made->listener;
	return 0;
}

void tcp_unlisten(struct listener *listener)
{
	struct tcp_listener *own = container_of(listener, struct tcp_listener, listener);
	watch_close(listener->transport->loop, &own->watch);
	timer_stop(listener->transport->loop, &own->resume);
	list_for_each (node, &transport_of(own)->applicants) {
		struct applicant *applicant = container_of(node, struct applicant, node);
		if (applicant->listener == own)
			dismiss(applicant);
	}
	free(own);
}
