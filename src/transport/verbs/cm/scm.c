/* scm: each connection is arranged over a TCP stream of its own, which then stays open to show its end. */
#include "base/log.h"
#include "base/loop/callers.h"
#include "base/mem/dispose.h"
#include "base/os/fd.h"
#include "base/settings.h"
#include "net/keepalive.h"
#include "transport/verbs/cm/handshake.h"
#include "transport/verbs/cm/host.h"
#include "transport/verbs/qp/adapter.h"
#include "transport/verbs/qp/connection.h"
#include "transport/verbs/verbs.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_SHORT_VERSION = 8 };

struct scm {
	struct verbs verbs;
	struct callers callers;
	struct list confirming; /* Connections that await their RTU. */
};

struct scm_listener {
	struct listener listener;
	struct entrance entrance;
};

struct input {
	uint8_t bytes[CM_MAX_BYTES + CM_SHORT_RTU_BYTES];
	size_t received;
};

struct scm_caller {
	struct caller caller;
	struct input input;
};

enum scm_state {
	SCM_DIALLING,
	SCM_AWAITING_REPLY,
	SCM_JOINING,  /* The queue pair is being pointed at the one in the reply. */
	SCM_DECIDING, /* Until our reply is sent. */
	SCM_AWAITING_RTU,
	SCM_CONNECTED,
	SCM_DONE,
};

struct scm_conn {
	struct handshake handshake;
	enum scm_state state;
	struct watch watch;
	struct sockaddr_in peer; /* On the calling side. */
	struct input input;
	struct list confirming;
	struct timer keep_alive; /* On the calling side, for starting that. */
};

static struct scm_conn *scm_conn_of(struct conn *conn)
{
	return container_of(conn, struct scm_conn, handshake.qp.conn);
}

static struct scm *scm_of(struct transport *transport)
{
	return container_of(transport, struct scm, verbs.transport);
}

static struct loop *loop_of(const struct scm_conn *self)
{
	return qp_loop(&self->handshake.qp);
}

/*
 * Without SO_REUSEADDR, a finished outgoing connection would keep a listener from its port. TCP_NODELAY would
 * change nothing, as each message is an answer or has a close behind it.
 */
static int open_socket(void)
{
	int fd = fd_own(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
	if (fd >= 0)
		socket_set(fd, SOL_SOCKET, SO_REUSEADDR, true);
	return fd;
}

static void keep_alive(int fd, const struct transport *transport)
{
	keepalive_set(fd, (uint32_t)(transport->peer_timeout_ns / NS_PER_MS));
}

/* In one piece, as the old library takes a short read for a failure. An empty socket has room for it. */
static int put(int fd, const void *bytes, size_t length)
{
	ssize_t sent = send(fd, bytes, length, MSG_NOSIGNAL);
	return sent == (ssize_t)length ? 0 : sent < 0 ? errno : EPIPE;
}

static int put_message(const struct scm_conn *self, int fd, struct cm_message *message)
{
	message->socket = self->handshake.qp.conn.transport->adapter->address.v4;
	uint8_t bytes[CM_MAX_BYTES + CM_SPARE_BYTES];
	size_t length = cm_encode(message, bytes);
	if (message->op != CM_REQ && self->handshake.request.version < FIRST_SHORT_VERSION) {
		memmove(bytes + CM_HEADER_BYTES + CM_SPARE_BYTES, bytes + CM_HEADER_BYTES,
		        message->data_size);
		memset(bytes + CM_HEADER_BYTES, 0, CM_SPARE_BYTES);
		length += CM_SPARE_BYTES;
	}
	return put(fd, bytes, length);
}

static void hang_up(struct scm_conn *self)
{
	watch_close(loop_of(self), &self->watch);
	timer_stop(loop_of(self), &self->keep_alive);
	list_remove(&self->confirming);
	self->state = SCM_DONE;
}

static void put_rejection(struct scm_conn *self, enum cm_op op, const struct private_data *data)
{
	struct cm_message rejection = self->handshake.request;
	rejection.op = (uint16_t)op;
	rejection.offer.present = false;
	rejection.data_size = data->size;
	memcpy(rejection.data, data->bytes, data->size);
	put_message(self, self->watch.fd, &rejection);
	hang_up(self);
}

static void leave(struct qp *qp)
{
	static const uint8_t goodbye[] = {0x00, 0x00, 0xde, 0xad};
	struct scm_conn *self = scm_conn_of(&qp->conn);
	if (self->state == SCM_DECIDING)
		put_rejection(self, CM_REJ_CM, &(struct private_data){0});
	else if (self->state == SCM_AWAITING_RTU || self->state == SCM_CONNECTED)
		put(self->watch.fd, goodbye, sizeof goodbye);
	hang_up(self);
}

static void establish(struct scm_conn *self, const struct private_data *reply)
{
	self->state = SCM_CONNECTED;
	list_remove(&self->confirming);
	if (self->handshake.qp.datagrams)
		hang_up(self);
	qp_establish(&self->handshake.qp, reply);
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
		struct scm_conn *self = container_of(node, struct scm_conn, confirming);
		uint8_t rtu[CM_SHORT_RTU_BYTES];
		if (self->input.received == 0 &&
		    recv(self->watch.fd, rtu, sizeof rtu, MSG_PEEK) == sizeof rtu && cm_is_short_rtu(rtu) &&
		    recv(self->watch.fd, rtu, sizeof rtu, 0) == sizeof rtu)
			establish(self, NULL);
	}
}

/* The stream has ended, or has brought something that is not due. `error` is 0 unless the socket gave one. */
static void lose_peer(struct scm_conn *self, int error)
{
	enum cause cause = CAUSE_REFUSED;
	if (self->state == SCM_CONNECTED || self->handshake.qp.established)
		cause = error == ETIMEDOUT || error == EHOSTUNREACH ? CAUSE_BROKEN : CAUSE_DISCONNECTED;
	else if (error && self->state <= SCM_AWAITING_REPLY)
		cause = cause_of(error);
	hang_up(self);
	if (cause == CAUSE_DISCONNECTED)
		take_confirmations(scm_of(self->handshake.qp.conn.transport));
	qp_end(&self->handshake.qp, cause, NULL);
}

/* Returns false if the stream has ended, with errno 0 unless the socket gave one. */
static bool fill(struct input *input, int fd)
{
	ssize_t count = recv(fd, input->bytes + input->received, sizeof input->bytes - input->received, 0);
	if (count > 0)
		input->received += (size_t)count;
	else if (count == 0)
		errno = 0;
	return count > 0 || errno == EAGAIN;
}

static void consume(struct input *input, size_t length)
{
	input->received -= length;
	memmove(input->bytes, input->bytes + length, input->received);
}

enum reading { INCOMPLETE, MALFORMED, COMPLETE };

static enum reading read_message(struct input *input, struct cm_message *message)
{
	if (input->received < CM_HEADER_BYTES)
		return INCOMPLETE;
	if (!cm_decode_header(message, input->bytes))
		return MALFORMED;
	/* The old library's second attempt has the long header of early versions, but does not say so. */
	size_t length = CM_HEADER_BYTES + message->data_size;
	if (message->version < FIRST_SHORT_VERSION ||
	    (message->op == CM_REQ && input->received == length + CM_SPARE_BYTES))
		length += CM_SPARE_BYTES;
	if (input->received < length)
		return INCOMPLETE;
	memcpy(message->data, input->bytes + length - message->data_size, message->data_size);
	consume(input, length);
	return COMPLETE;
}

static void take_reply(struct scm_conn *self)
{
	struct cm_message reply;
	enum reading reading = read_message(&self->input, &reply);
	if (reading == INCOMPLETE)
		return;
	if (reading == COMPLETE && reply.op == CM_REJ_USER) {
		struct private_data data = handshake_data(&reply);
		qp_end(&self->handshake.qp, CAUSE_REJECTED, &data);
	} else if (reading == MALFORMED || reply.op != CM_REP || self->input.received) {
		lose_peer(self, 0);
	} else {
		self->state = SCM_JOINING;
		handshake_take_reply(&self->handshake, &reply);
	}
}

static void take_rtu(struct scm_conn *self)
{
	if (self->input.received < CM_SHORT_RTU_BYTES)
		return;
	if (!cm_is_short_rtu(self->input.bytes)) {
		lose_peer(self, 0);
		return;
	}
	consume(&self->input, CM_SHORT_RTU_BYTES);
	establish(self, NULL);
	if (self->input.received && self->state == SCM_CONNECTED)
		lose_peer(self, 0);
}

static void stream_ready(struct watch *watch, uint32_t events)
{
	(void)events;
	struct scm_conn *self = container_of(watch, struct scm_conn, watch);
	if (self->state == SCM_DIALLING) {
		int error = put_message(self, self->watch.fd, &self->handshake.request);
		self->state = SCM_AWAITING_REPLY;
		if (error)
			lose_peer(self, error);
		else
			watch_change(loop_of(self), watch, EPOLLIN);
	} else if (!fill(&self->input, watch->fd)) {
		lose_peer(self, errno);
	} else if (self->state == SCM_AWAITING_REPLY) {
		take_reply(self);
	} else if (self->state == SCM_AWAITING_RTU) {
		take_rtu(self);
	} else if (self->input.received) {
		lose_peer(self, 0);
	}
}

static void start_keeping_alive(struct timer *timer)
{
	struct scm_conn *self = container_of(timer, struct scm_conn, keep_alive);
	keep_alive(self->watch.fd, self->handshake.qp.conn.transport);
}

/* The steps of handshake.h. */

static void confirm(struct qp *qp, const struct private_data *reply)
{
	struct scm_conn *self = scm_conn_of(&qp->conn);
	uint8_t rtu[CM_SHORT_RTU_BYTES];
	cm_encode_short_rtu(rtu);
	if (reply && put(self->watch.fd, rtu, sizeof rtu) == 0)
		establish(self, reply);
	else
		lose_peer(self, 0);
}

/* With no lock, as the kernel may do the peer's part too. EAGAIN if TCP has yet to connect. */
static int dial(struct scm_conn *self, int fd)
{
	if (connect(fd, (struct sockaddr *)&self->peer, sizeof self->peer) != 0 && errno != EINPROGRESS)
		return errno;
	return put_message(self, fd, &self->handshake.request);
}

static int await_reply(struct scm_conn *self, bool sent)
{
	self->state = sent ? SCM_AWAITING_REPLY : SCM_DIALLING;
	/* The first probe is due after half the timeout, so a burst of connects need not wait for this. */
	timer_start(loop_of(self), &self->keep_alive,
	            now_ns() + self->handshake.qp.conn.transport->peer_timeout_ns / 4);
	return watch_add(loop_of(self), &self->watch, sent ? EPOLLIN : EPOLLOUT);
}

/* It takes the socket along, as another thread may hang up meanwhile. */
static int send_request(struct qp *qp)
{
	struct scm_conn *self = scm_conn_of(&qp->conn);
	int error = 0, fd = self->watch.fd;
	self->watch.fd = -1;
	without_lock (loop_of(self))
		error = dial(self, fd);
	self->watch.fd = fd;
	if (qp->released)
		hang_up(self);
	else if (error && error != EAGAIN)
		qp_end(qp, cause_of(error), NULL);
	else
		return await_reply(self, !error);
	return 0;
}

static bool send_reply(struct qp *qp)
{
	struct scm_conn *self = scm_conn_of(&qp->conn);
	if (put_message(self, self->watch.fd, &self->handshake.reply) != 0)
		return false;
	self->state = SCM_AWAITING_RTU;
	list_append(&scm_of(qp->conn.transport)->confirming, &self->confirming);
	return true;
}

/* Takes the descriptor, even if it fails. */
static struct scm_conn *create(struct transport *transport, int fd, enum scm_state state)
{
	static const struct handshake_ops ops = {send_request, send_reply, confirm};
	struct scm_conn *self = handshake_create(transport, sizeof *self, &ops);
	if (!self) {
		fd_close(fd);
		return NULL;
	}
	self->state = state;
	self->watch = (struct watch){.fd = fd, .ready = stream_ready};
	self->keep_alive.due = start_keeping_alive;
	list_init(&self->confirming);
	return self;
}

/* The transport. */

static int scm_connect(struct transport *transport, const struct conn_request *request, struct conn **conn)
{
	if (request->address.any.sa_family != AF_INET)
		return EAFNOSUPPORT;
	int fd = open_socket();
	if (fd < 0)
		return errno;
	struct scm_conn *self = create(transport, fd, SCM_DIALLING);
	if (!self)
		return ENOMEM;
	self->peer = host_service(request->address.v4.sin_addr, request->qualifier);
	*conn = handshake_connect(&self->handshake, request);
	return 0;
}

static void scm_reject(struct conn *conn, const struct private_data *data)
{
	put_rejection(scm_conn_of(conn), CM_REJ_USER, data);
}

static void take_request(struct scm_caller *caller, const struct cm_message *message)
{
	struct listener *listener = caller->caller.listener;
	struct scm_conn *self =
		create(listener->transport, caller_take_socket(&caller->caller), SCM_DECIDING);
	if (!self)
		return;
	if (watch_add(loop_of(self), &self->watch, EPOLLIN) == 0)
		handshake_take_request(&self->handshake, listener, caller->caller.peer, message);
	else
		qp_release(&self->handshake.qp.conn, CAUSE_REFUSED);
}

static bool hear(struct caller *base)
{
	struct scm_caller *caller = container_of(base, struct scm_caller, caller);
	struct cm_message message;
	enum reading reading =
		fill(&caller->input, base->watch.fd) ? read_message(&caller->input, &message) : MALFORMED;
	if (reading == COMPLETE && message.op == CM_REQ && !caller->input.received)
		take_request(caller, &message);
	return reading == INCOMPLETE;
}

static int scm_listen(struct transport *transport, uint64_t qualifier, struct listener **made)
{
	struct sockaddr_in at = host_service(transport->adapter->address.v4.sin_addr, qualifier);
	if (at.sin_port == 0)
		return EADDRINUSE; /* Programs then try another. */
	struct scm_listener *listener = calloc(1, sizeof *listener);
	if (!listener)
		return ENOMEM;
	int fd = open_socket();
	if (fd >= 0)
		keep_alive(fd, transport);
	if (fd >= 0 && (bind(fd, (struct sockaddr *)&at, sizeof at) != 0 || listen(fd, SOMAXCONN) != 0)) {
		fd_close(fd);
		fd = -1;
	}
	int error = entrance_open(&listener->entrance, &scm_of(transport)->callers, &listener->listener,
	                          qualifier, fd);
	if (error)
		dispose(listener);
	else
		*made = &listener->listener;
	return error;
}

static void scm_unlisten(struct listener *base)
{
	struct scm_listener *listener = container_of(base, struct scm_listener, listener);
	entrance_close(&listener->entrance);
	dispose(listener);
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
	verbs_stop(verbs_of(transport));
	verbs_close(verbs_of(transport));
}

static int scm_open(struct transport *transport, const char *parameters, struct adapter *adapter)
{
	static const struct manager_ops manager = {.leave = leave};
	static const struct caller_ops callers = {.size = sizeof(struct scm_caller), .hear = hear};
	struct verbs *verbs = verbs_of(transport);
	verbs_init(verbs, &manager);
	callers_init(&scm_of(transport)->callers, &callers, transport->loop, transport->peer_timeout_ns);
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
	.backend = &verbs_backend,
	.open = scm_open,
	.close = scm_close,
	.listen = scm_listen,
	.unlisten = scm_unlisten,
	.connect = scm_connect,
	.accept = handshake_accept,
	.reject = scm_reject,
	.release = qp_release,
};
