/* scm: each connection is arranged over a TCP stream of its own, which then stays open to show its end. */
#include "base/log.h"
#include "base/loop/acceptor.h"
#include "base/os/fd.h"
#include "base/settings.h"
#include "transport/verbs/handshake.h"
#include "transport/verbs/host.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum { FIRST_SHORT_VERSION = 8, KEEPALIVE_PROBES = 4 };

struct scm {
	struct verbs verbs;
	struct list confirming; /* Links that await their RTU. */
};

struct scm_listener {
	struct listener listener;
	struct acceptor acceptor;
	struct list callers; /* Links whose request is not complete. */
};

enum scm_state {
	SCM_DIALLING,
	SCM_AWAITING_REPLY,
	SCM_AWAITING_REQUEST,
	SCM_DECIDING,
	SCM_AWAITING_RTU,
	SCM_CONNECTED,
	SCM_DONE,
};

struct scm_link {
	struct link link;
	enum scm_state state;
	struct watch watch;
	struct cm_message request; /* Ours or the peer's. */
	uint8_t inbox[CM_MAX_BYTES + CM_SHORT_RTU_BYTES];
	size_t received;

	struct list caller; /* Among its listener's callers, and later among those confirming. */

	struct timer deadline; /* For the peer's request. On the calling side, for starting keep-alive. */

	/* While the request is awaited. */
	struct scm_listener *listener;
	struct sockaddr_in peer;
};

static struct scm_link *scm_link_of(struct conn *conn)
{
	return container_of(conn, struct scm_link, link.conn);
}

static struct scm *scm_of(struct transport *transport)
{
	return container_of(transport, struct scm, verbs.transport);
}

static struct loop *loop_of(const struct scm_link *self)
{
	return self->link.verbs->transport.loop;
}

static void set_option(int fd, int level, int name, int value)
{
	setsockopt(fd, level, name, &value, sizeof value);
}

/*
 * Without SO_REUSEADDR, a finished outgoing connection would keep a listener from its port. TCP_NODELAY would
 * change nothing, as each message is an answer or has a close behind it.
 */
static int open_socket(void)
{
	int fd = fd_own(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
	if (fd >= 0)
		set_option(fd, SOL_SOCKET, SO_REUSEADDR, true);
	return fd;
}

/* Finds a host that has died without a word. Accepted sockets inherit this. */
static void keep_alive(int fd, const struct transport *transport)
{
	int half_s = (int)MIN(MAX(transport->peer_timeout_ns / 2 / NS_PER_S, 1), INT16_MAX);
	set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, half_s);
	set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, MAX(half_s / KEEPALIVE_PROBES, 1));
	set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
	set_option(fd, SOL_SOCKET, SO_KEEPALIVE, true);
}

/* In one piece, as the old library takes a short read for a failure. An empty socket has room for it. */
static int put(struct scm_link *self, const void *bytes, size_t length)
{
	ssize_t sent = send(self->watch.fd, bytes, length, MSG_NOSIGNAL);
	return sent == (ssize_t)length ? 0 : sent < 0 ? errno : EPIPE;
}

static int put_message(struct scm_link *self, struct cm_message *message)
{
	message->socket = self->link.conn.transport->adapter->address.v4;
	uint8_t bytes[CM_MAX_BYTES + CM_SPARE_BYTES];
	size_t length = cm_encode(message, bytes);
	if (message->op != CM_REQ && self->request.version < FIRST_SHORT_VERSION) {
		memmove(bytes + CM_HEADER_BYTES + CM_SPARE_BYTES, bytes + CM_HEADER_BYTES,
		        message->data_size);
		memset(bytes + CM_HEADER_BYTES, 0, CM_SPARE_BYTES);
		length += CM_SPARE_BYTES;
	}
	return put(self, bytes, length);
}

static void hang_up(struct scm_link *self)
{
	watch_close(loop_of(self), &self->watch);
	timer_stop(loop_of(self), &self->deadline);
	list_remove(&self->caller);
	self->state = SCM_DONE;
}

static void retire(struct link *link)
{
	hang_up(scm_link_of(&link->conn));
	link_destroy(link);
}

static void put_rejection(struct scm_link *self, enum cm_op op, const struct private_data *data)
{
	struct cm_message rejection = self->request;
	rejection.op = (uint16_t)op;
	rejection.offer.present = false;
	rejection.data_size = data->size;
	memcpy(rejection.data, data->bytes, data->size);
	put_message(self, &rejection);
	hang_up(self);
}

static void leave(struct link *link)
{
	static const uint8_t goodbye[] = {0x00, 0x00, 0xde, 0xad};
	struct scm_link *self = scm_link_of(&link->conn);
	if (self->state == SCM_DECIDING)
		put_rejection(self, CM_REJ_CM, &(struct private_data){0});
	else if (self->state == SCM_AWAITING_RTU || self->state == SCM_CONNECTED)
		put(self, goodbye, sizeof goodbye);
	hang_up(self);
}

static void establish(struct scm_link *self, const struct private_data *reply)
{
	self->state = SCM_CONNECTED;
	list_remove(&self->caller);
	if (self->link.datagrams)
		hang_up(self);
	link_establish(&self->link, reply);
}

static enum cause cause_of(int error)
{
	/* A listener resets those that were still in its backlog when it closed. */
	return error == ECONNREFUSED || error == ECONNRESET || error == EPIPE ? CAUSE_NO_LISTENER
	                                                                      : CAUSE_UNREACHABLE;
}

/*
 * Streams keep no order among themselves, but programs expect a peer's confirmations before the disconnect
 * that it sent after them.
 */
static void take_confirmations(struct scm *scm)
{
	list_for_each (node, &scm->confirming) {
		struct scm_link *self = container_of(node, struct scm_link, caller);
		uint8_t rtu[CM_SHORT_RTU_BYTES];
		if (self->received == 0 && recv(self->watch.fd, rtu, sizeof rtu, MSG_PEEK) == sizeof rtu &&
		    cm_is_short_rtu(rtu) && recv(self->watch.fd, rtu, sizeof rtu, 0) == sizeof rtu)
			establish(self, NULL);
	}
}

/* The stream has ended, or has brought something that is not due. `error` is 0 unless the socket gave one. */
static void lose_peer(struct scm_link *self, int error)
{
	if (self->state == SCM_AWAITING_REQUEST) {
		retire(&self->link);
		return;
	}
	enum cause cause = CAUSE_REFUSED;
	if (self->state == SCM_CONNECTED || self->link.established)
		cause = error == ETIMEDOUT || error == EHOSTUNREACH ? CAUSE_BROKEN : CAUSE_DISCONNECTED;
	else if (error && self->state <= SCM_AWAITING_REPLY)
		cause = cause_of(error);
	hang_up(self);
	if (cause == CAUSE_DISCONNECTED)
		take_confirmations(scm_of(self->link.conn.transport));
	link_end(&self->link, cause, NULL);
}

enum reading { INCOMPLETE, MALFORMED, COMPLETE };

static void consume(struct scm_link *self, size_t length)
{
	self->received -= length;
	memmove(self->inbox, self->inbox + length, self->received);
}

static enum reading read_message(struct scm_link *self, struct cm_message *message)
{
	if (self->received < CM_HEADER_BYTES)
		return INCOMPLETE;
	if (!cm_decode_header(message, self->inbox))
		return MALFORMED;
	/* The old library's second attempt has the long header of early versions, but does not say so. */
	size_t length = CM_HEADER_BYTES + message->data_size;
	if (message->version < FIRST_SHORT_VERSION ||
	    (message->op == CM_REQ && self->received == length + CM_SPARE_BYTES))
		length += CM_SPARE_BYTES;
	if (self->received < length)
		return INCOMPLETE;
	memcpy(message->data, self->inbox + length - message->data_size, message->data_size);
	consume(self, length);
	return COMPLETE;
}

static void take_request(struct scm_link *self)
{
	enum reading reading = read_message(self, &self->request);
	if (reading == INCOMPLETE)
		return;
	struct conn_request request = {.address.v4 = self->peer,
	                               .datagrams = self->request.source.qp_type == CM_QP_UD};
	if (reading == MALFORMED || self->request.op != CM_REQ || self->received) {
		lose_peer(self, 0);
		return;
	}
	request.private_data = handshake_data(&self->request);
	timer_stop(loop_of(self), &self->deadline);
	list_remove(&self->caller);
	self->state = SCM_DECIDING;
	conn_requested(&self->link.conn, &self->listener->listener, &request);
}

static void take_reply(struct scm_link *self)
{
	struct cm_message reply;
	enum reading reading = read_message(self, &reply);
	if (reading == INCOMPLETE)
		return;
	uint8_t rtu[CM_SHORT_RTU_BYTES];
	cm_encode_short_rtu(rtu);
	struct private_data data = reading == COMPLETE ? handshake_data(&reply) : (struct private_data){0};
	if (reading == COMPLETE && reply.op == CM_REJ_USER)
		link_end(&self->link, CAUSE_REJECTED, &data);
	else if (reading == MALFORMED || reply.op != CM_REP || handshake_complete(&self->link, &reply) != 0 ||
	         put(self, rtu, sizeof rtu) != 0)
		lose_peer(self, 0);
	else
		establish(self, &data);
}

static void take_rtu(struct scm_link *self)
{
	if (self->received < CM_SHORT_RTU_BYTES)
		return;
	if (!cm_is_short_rtu(self->inbox)) {
		lose_peer(self, 0);
		return;
	}
	consume(self, CM_SHORT_RTU_BYTES);
	establish(self, NULL);
}

static void stream_ready(struct watch *watch, uint32_t events)
{
	(void)events;
	struct scm_link *self = container_of(watch, struct scm_link, watch);
	if (self->state == SCM_DIALLING) {
		int error = put_message(self, &self->request);
		self->state = SCM_AWAITING_REPLY;
		if (error)
			lose_peer(self, error);
		else
			watch_change(loop_of(self), watch, EPOLLIN);
		return;
	}
	ssize_t count = recv(watch->fd, self->inbox + self->received, sizeof self->inbox - self->received, 0);
	if (count <= 0) {
		if (count == 0 || errno != EAGAIN)
			lose_peer(self, count ? errno : 0);
		return;
	}
	self->received += (size_t)count;
	if (self->state == SCM_AWAITING_REQUEST) {
		take_request(self);
		return;
	}
	if (self->state == SCM_AWAITING_REPLY)
		take_reply(self);
	else if (self->state == SCM_AWAITING_RTU)
		take_rtu(self);
	if (self->received && (self->state == SCM_DECIDING || self->state == SCM_CONNECTED))
		lose_peer(self, 0);
}

static void request_overdue(struct timer *timer)
{
	retire(&container_of(timer, struct scm_link, deadline)->link);
}

static void start_keeping_alive(struct timer *timer)
{
	struct scm_link *self = container_of(timer, struct scm_link, deadline);
	keep_alive(self->watch.fd, self->link.conn.transport);
}

/* Takes the descriptor, even if it fails. */
static struct scm_link *create(struct transport *transport, int fd, enum scm_state state)
{
	struct scm_link *self = link_create(verbs_of(transport), sizeof *self);
	if (!self) {
		fd_close(fd);
		return NULL;
	}
	self->state = state;
	self->watch = (struct watch){.fd = fd, .ready = stream_ready};
	list_init(&self->caller);
	return self;
}

static int dial(struct scm_link *self, const struct conn_request *request)
{
	struct sockaddr_in to = host_service(request->address.v4.sin_addr, request->qualifier);
	if (connect(self->watch.fd, (struct sockaddr *)&to, sizeof to) != 0 && errno != EINPROGRESS)
		return errno == ECONNREFUSED || errno == EADDRNOTAVAIL ? errno : EHOSTUNREACH;
	int error = handshake_request(&self->link, request, &self->request);
	if (error)
		return error;
	/* Making the queue pair often takes as long as the TCP handshake. */
	error = put_message(self, &self->request);
	if (error && error != EAGAIN)
		return cause_of(error) == CAUSE_NO_LISTENER ? ECONNREFUSED : EHOSTUNREACH;
	self->state = error ? SCM_DIALLING : SCM_AWAITING_REPLY;
	/* The first probe is due after half the timeout, so a burst of connects need not wait for this. */
	self->deadline.due = start_keeping_alive;
	timer_start(loop_of(self), &self->deadline,
	            now_ns() + self->link.conn.transport->peer_timeout_ns / 4);
	return watch_add(loop_of(self), &self->watch, error ? EPOLLOUT : EPOLLIN);
}

static int scm_connect(struct transport *transport, const struct conn_request *request,
                       const DAT_EP_ATTR *attributes, struct conn **conn)
{
	(void)attributes;
	if (request->address.any.sa_family != AF_INET)
		return EAFNOSUPPORT;
	int fd = open_socket();
	if (fd < 0)
		return errno;
	struct scm_link *self = create(transport, fd, SCM_DIALLING);
	if (!self)
		return ENOMEM;
	*conn = &self->link.conn;
	int error = dial(self, request);
	return error ? link_discard(&self->link, error) : 0;
}

static void scm_accept(struct conn *conn, const struct private_data *data, const DAT_EP_ATTR *attributes)
{
	(void)attributes;
	struct scm_link *self = scm_link_of(conn);
	struct cm_message reply;
	if (handshake_reply(&self->link, &self->request, data, &reply) != 0 ||
	    put_message(self, &reply) != 0) {
		conn_ended(conn, CAUSE_BROKEN, NULL);
		return;
	}
	self->state = SCM_AWAITING_RTU;
	list_append(&scm_of(conn->transport)->confirming, &self->caller);
}

static void scm_reject(struct conn *conn, const struct private_data *data)
{
	put_rejection(scm_link_of(conn), CM_REJ_USER, data);
}

static void greet(struct acceptor *acceptor, int fd, const union address *peer)
{
	struct scm_listener *listener = container_of(acceptor, struct scm_listener, acceptor);
	struct transport *transport = listener->listener.transport;
	struct scm_link *self = create(transport, fd, SCM_AWAITING_REQUEST);
	if (!self)
		return;
	self->listener = listener;
	self->peer = peer->v4;
	self->deadline.due = request_overdue;
	list_append(&listener->callers, &self->caller);
	timer_start(transport->loop, &self->deadline, now_ns() + transport->peer_timeout_ns);
	if (watch_add(transport->loop, &self->watch, EPOLLIN) != 0)
		retire(&self->link);
}

static int scm_listen(struct transport *transport, uint64_t qualifier, struct listener **made)
{
	struct sockaddr_in at = host_service(transport->adapter->address.v4.sin_addr, qualifier);
	if (at.sin_port == 0)
		return EADDRINUSE; /* Programs then try another. */
	struct scm_listener *listener = calloc(1, sizeof *listener);
	if (!listener)
		return ENOMEM;
	listener->acceptor =
		(struct acceptor){.loop = transport->loop, .qualifier = qualifier, .accepted = greet};
	list_init(&listener->callers);
	int fd = open_socket();
	if (fd >= 0)
		keep_alive(fd, transport);
	if (fd >= 0 && (bind(fd, (struct sockaddr *)&at, sizeof at) != 0 || listen(fd, SOMAXCONN) != 0)) {
		fd_close(fd);
		fd = -1;
	}
	int error = acceptor_start(&listener->acceptor, fd);
	if (error)
		free(listener);
	else
		*made = &listener->listener;
	return error;
}

static void scm_unlisten(struct listener *base)
{
	struct scm_listener *listener = container_of(base, struct scm_listener, listener);
	list_for_each (node, &listener->callers)
		retire(&container_of(node, struct scm_link, caller)->link);
	acceptor_stop(&listener->acceptor);
	free(listener);
}

static int choose_address(const char *adapter, struct sockaddr_in *address)
{
	const char *name = setting_text(SETTING_SCM_NETDEV);
	if (!name) {
		*address = host_default_address();
	} else if (!host_interface_address(name, address)) {
		log_error("%s: DAPL_SCM_NETDEV=%s: name an interface that has an IPv4 address", adapter,
		          name);
		return ENODEV;
	}
	return 0;
}

static void scm_close(struct transport *transport)
{
	verbs_retire_links(verbs_of(transport));
	verbs_close(verbs_of(transport));
}

static int scm_open(struct transport *transport, const char *parameters, struct adapter *adapter)
{
	static const struct manager_ops manager = {.leave = leave, .retire = retire};
	struct verbs *verbs = verbs_of(transport);
	verbs_init(verbs, &manager);
	list_init(&scm_of(transport)->confirming);
	adapter->max_private_data = CM_MAX_DATA;
	int error = port_open_named(&verbs->port, parameters, MANAGER_SCM);
	if (!error)
		error = choose_address(adapter->name, &adapter->address.v4);
	if (!error)
		error = verbs_start(verbs, adapter);
	if (error)
		scm_close(transport);
	return error;
}

const struct transport_ops scm_transport = {
	.name = "scm",
	.size = sizeof(struct scm),
	.device = &verbs_device,
	.open = scm_open,
	.close = scm_close,
	.listen = scm_listen,
	.unlisten = scm_unlisten,
	.connect = scm_connect,
	.accept = scm_accept,
	.reject = scm_reject,
	.release = link_release,
};
