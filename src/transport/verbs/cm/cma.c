/*
 * cma: the kernel's connection manager, through librdmacm. Queue pairs are made and moved here and not by
 * librdmacm, whose one context for each device would have all adapters of a process share their events.
 */
#include "base/log.h"
#include "base/mem/dispose.h"
#include "base/os/fd.h"
#include "base/os/rdma_core.h"
#include "transport/verbs/cm/host.h"
#include "transport/verbs/qp/adapter.h"
#include "transport/verbs/qp/connection.h"
#include "transport/verbs/qp/opening.h"
#include "transport/verbs/verbs.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum {
	MAX_DATA = 56, /* What InfiniBand leaves of a request. Its answers have more room. */
	MAX_ACCEPT_DATA = 160,
	MAX_REJECT_DATA = 144,
	FIRST_FOLDED_PORT = 33534,
	FOLDED_PORTS = 32001,
	RNR_FOR_EVER = 7,
	REJECT_NO_LISTENER = 8, /* InfiniBand's reason codes. */
	REJECT_BY_CONSUMER = 28,
	BACKLOG = 4096,
	EVENTS_PER_TURN = 16,
};

/* Before a program's reject data: DAT 2.0, provider 2.0. A refusal by the library has zeros there. */
static const uint8_t reject_prefix[] = {2, 0, 2, 0};

struct cma {
	struct verbs verbs;
	struct rdma_event_channel *channel;
	struct watch events;
	struct list listeners;

	/* While there is one id on a device, librdmacm makes and destroys no PD for the others. */
	struct rdma_cm_id *anchor;
};

struct cma_listener {
	struct listener listener;
	struct rdma_cm_id *id;
	struct list node;
	struct job end;
};

enum cma_state {
	CMA_RESOLVING,
	CMA_CONNECTING,
	CMA_DECIDING,
	CMA_ACCEPTING,
	CMA_CONNECTED,
	CMA_DISCONNECTING, /* The kernel resends the disconnect only while the id lives. */
	CMA_DONE,
};

struct cma_conn {
	struct qp qp;
	enum cma_state state;
	struct rdma_cm_id *id;
	struct sockaddr_in peer;
	struct private_data data;    /* Of our request or reply. */
	uint8_t reads_in, reads_out; /* As the request asks them of the passive side. */
	int tries_left;
	struct slow_call dial;
	bool ethernet, retired;
};

static struct cma *cma_of(struct transport *transport)
{
	return container_of(transport, struct cma, verbs.transport);
}

static struct cma_conn *cma_conn_of(struct conn *conn)
{
	return container_of(conn, struct cma_conn, qp.conn);
}

static struct sockaddr_in service_at(struct sockaddr_in host, uint64_t qualifier)
{
	host.sin_port =
		htons((uint16_t)(qualifier <= UINT16_MAX ? qualifier
	                                                 : FIRST_FOLDED_PORT + qualifier % FOLDED_PORTS));
	return host;
}

/* The end of a queue pair. */

static void refuse(struct cma_conn *self)
{
	static const uint8_t refusal[sizeof reject_prefix];
	rdma_reject(self->id, refusal, sizeof refusal);
	self->state = CMA_DONE;
}

static void leave(struct qp *qp)
{
	struct cma_conn *self = cma_conn_of(&qp->conn);
	if (self->state == CMA_DECIDING) {
		refuse(self);
	} else if (self->state == CMA_CONNECTED) {
		self->state = rdma_disconnect(self->id) == 0 ? CMA_DISCONNECTING : CMA_DONE;
	}
}

/*
 * On iWARP, to destroy an id would block until its handshake is over, and to destroy the queue pair would
 * cut an orderly close short. The kernel limits these waits.
 */
static void retire(struct qp *qp)
{
	struct cma_conn *self = cma_conn_of(&qp->conn);
	bool shaking_hands = self->state == CMA_CONNECTING || self->state == CMA_ACCEPTING;
	bool awaits_event =
		self->state == CMA_DISCONNECTING || (shaking_hands && port_is_iwarp(&qp->verbs->port));
	self->retired = true;
	if (awaits_event && !qp->verbs->closing)
		return;
	if (self->id)
		without_lock (qp_loop(qp))
			rdma_destroy_id(self->id);
	qp_destroy(qp);
}

/* The kernel has no more to say of a released queue pair. */
static void stop_awaiting(struct cma_conn *self)
{
	self->state = CMA_DONE;
	if (self->retired)
		retire(&self->qp);
}

static void end(struct cma_conn *self, enum cause cause, const struct private_data *reply)
{
	self->state = CMA_DONE;
	qp_end(&self->qp, cause, reply);
}

/* Its start. */

/* This and the next run with no lock. */
static int move_qp(struct cma_conn *self, enum ibv_qp_state state)
{
	struct ibv_qp_attr attributes = {.qp_state = state};
	int mask;
	if (cm_init_qp_attr(self->id, &attributes, &mask) != 0)
		return errno;
	attributes.max_dest_rd_atomic = self->reads_in;
	attributes.max_rd_atomic = self->reads_out;
	attributes.min_rnr_timer = self->qp.verbs->port.tuning.rnr_timer; /* The kernel's is 655 ms. */
	return ibv_modify_qp(self->qp.handle, &attributes, mask);
}

/* InfiniBand repeats the first step, as only now does the kernel know the partition. iWARP needs no step. */
static int ready_qp(struct cma_conn *self)
{
	const struct port *port = &self->qp.verbs->port;
	if (port_is_iwarp(port) || self->id->qp)
		return 0;
	int error = self->ethernet ? 0 : move_qp(self, IBV_QPS_INIT);
	if (!error)
		error = move_qp(self, IBV_QPS_RTR);
	return error ? error : move_qp(self, IBV_QPS_RTS);
}

/* Where only librdmacm can move it. It then confirms a reply by itself too. */
static void lend_qp(struct cma_conn *self)
{
	if (!cm_establish && !port_is_iwarp(&self->qp.verbs->port))
		self->id->qp = self->qp.handle;
}

static struct rdma_conn_param parameters_for(const struct cma_conn *self, const struct private_data *data)
{
	return (struct rdma_conn_param){
		.private_data = data->size ? data->bytes : NULL,
		.private_data_len = (uint8_t)data->size,
		.responder_resources = self->reads_in,
		.initiator_depth = self->reads_out,
		.flow_control = true,
		.retry_count = port_most_retries(&self->qp.verbs->port),
		.rnr_retry_count = RNR_FOR_EVER,
		.srq = self->qp.srq != NULL,
		.qp_num = self->qp.qpn,
	};
}

/* These four give 0 or an errno, and run with no lock. */

static int resolve_address(struct cma_conn *self)
{
	struct sockaddr_in own = self->qp.conn.transport->adapter->address.v4;
	int result = rdma_resolve_addr(self->id, (struct sockaddr *)&own, (struct sockaddr *)&self->peer,
	                               self->qp.verbs->port.tuning.cma.address_ms);
	return result == 0 ? 0 : EHOSTUNREACH;
}

static int resolve_route(struct cma_conn *self)
{
	return rdma_resolve_route(self->id, self->qp.verbs->port.tuning.cma.route_ms) == 0 ? 0 : EHOSTUNREACH;
}

static int start_resolving(struct cma_conn *self)
{
	struct cma *cma = cma_of(self->qp.conn.transport);
	uint8_t service = cma->verbs.port.tuning.cma.type_of_service;
	if (rdma_create_id(cma->channel, &self->id, self, RDMA_PS_TCP) != 0 ||
	    (service &&
	     rdma_set_option(self->id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &service, sizeof service) != 0))
		return errno;
	return resolve_address(self);
}

static int send_request(struct slow_call *dial)
{
	struct cma_conn *self = container_of(dial, struct cma_conn, dial);
	struct rdma_conn_param parameters = parameters_for(self, &self->data);
	return rdma_connect(self->id, &parameters) == 0 ? 0 : errno;
}

static void resolve(struct cma_conn *self, int (*step)(struct cma_conn *self))
{
	int error = 0;
	without_lock (qp_loop(&self->qp))
		error = step(self);
	if (error)
		qp_give_up(&self->qp, error);
}

/* Unless it has failed, the id gets an event. */
static void request_sent(struct slow_call *dial, int error)
{
	struct cma_conn *self = container_of(dial, struct cma_conn, dial);
	if (error) {
		self->state = CMA_DONE;
		qp_give_up(&self->qp, error);
	}
	qp_let_go(&self->qp);
}

/* siw makes its TCP connection inside rdma_connect(), which takes minutes if the host is silent. */
static void dial(struct cma_conn *self)
{
	struct verbs *verbs = self->qp.verbs;
	lend_qp(self);
	self->state = CMA_CONNECTING;
	self->qp.holds++;
	self->dial = (struct slow_call){.call = send_request, .done = request_sent, .endless = true};
	if (verbs->port.family.siw)
		helpers_submit(&verbs->helpers, &self->dial);
	else
		helpers_bypass(&verbs->helpers, &self->dial);
}

static void continue_resolving(struct cma_conn *self, const struct rdma_cm_event *event)
{
	bool again = event->status == -ETIMEDOUT && self->tries_left-- > 0;
	if (event->event == RDMA_CM_EVENT_ADDR_ERROR && again) {
		resolve(self, resolve_address);
	} else if (event->event == RDMA_CM_EVENT_ADDR_RESOLVED) {
		self->tries_left = self->qp.verbs->port.tuning.cma.route_tries;
		resolve(self, resolve_route);
	} else if (event->event == RDMA_CM_EVENT_ROUTE_ERROR && again) {
		resolve(self, resolve_route);
	} else if (event->event == RDMA_CM_EVENT_ROUTE_RESOLVED) {
		dial(self);
	} else {
		end(self, CAUSE_UNREACHABLE, NULL);
	}
}

static void take_rejection(struct cma_conn *self, int status, struct private_data *data)
{
	bool iwarp = port_is_iwarp(&self->qp.verbs->port);
	if ((iwarp || status == REJECT_BY_CONSUMER) && data->size >= sizeof reject_prefix &&
	    memcmp(data->bytes, reject_prefix, sizeof reject_prefix) == 0) {
		data->size = (uint16_t)(data->size - sizeof reject_prefix);
		memmove(data->bytes, data->bytes + sizeof reject_prefix, data->size);
		end(self, CAUSE_REJECTED, data);
	} else {
		bool nobody = iwarp ? data->size == 0 : status == REJECT_NO_LISTENER;
		end(self, nobody ? CAUSE_NO_LISTENER : CAUSE_REFUSED, NULL);
	}
}

static void continue_connecting(struct cma_conn *self, const struct rdma_cm_event *event,
                                struct private_data *data)
{
	if (event->event == RDMA_CM_EVENT_REJECTED) {
		take_rejection(self, event->status, data);
		return;
	}
	if (event->event == RDMA_CM_EVENT_CONNECT_RESPONSE) {
		self->reads_out = MIN(self->reads_out, event->param.conn.initiator_depth);
		bool confirmed = false;
		without_lock (qp_loop(&self->qp))
			confirmed = ready_qp(self) == 0 && cm_establish(self->id) == 0;
		if (!confirmed || self->qp.released) {
			end(self, CAUSE_BROKEN, NULL);
			return;
		}
	} else if (event->event != RDMA_CM_EVENT_ESTABLISHED) {
		end(self, event->event == RDMA_CM_EVENT_DISCONNECTED ? CAUSE_REFUSED : CAUSE_UNREACHABLE,
		    NULL);
		return;
	}
	self->state = CMA_CONNECTED;
	qp_establish(&self->qp, data);
}

static void continue_connection(struct cma_conn *self, enum rdma_cm_event_type type)
{
	if (type != RDMA_CM_EVENT_ESTABLISHED && type != RDMA_CM_EVENT_DISCONNECTED) {
		end(self, CAUSE_BROKEN, NULL);
		return;
	}
	if (self->state == CMA_ACCEPTING) { /* A disconnect can overtake the confirmation. */
		self->state = CMA_CONNECTED;
		qp_establish(&self->qp, NULL);
	}
	if (type == RDMA_CM_EVENT_DISCONNECTED) {
		qp_end(&self->qp, CAUSE_DISCONNECTED, NULL);
		leave(&self->qp); /* The peer's reply, unless that has sent it. */
		self->state = CMA_DONE;
	}
}

static bool saw_data(struct qp *qp)
{
	struct cma_conn *self = cma_conn_of(&qp->conn);
	if (self->state != CMA_ACCEPTING)
		return false; /* The event is on its way, with the reply's data. */
	self->state = CMA_CONNECTED;
	if (!port_is_iwarp(&qp->verbs->port))
		rdma_notify(self->id, IBV_EVENT_COMM_EST);
	return true;
}

static struct cma_conn *create(struct verbs *verbs)
{
	struct cma_conn *self = qp_create(verbs, sizeof *self);
	if (self)
		self->ethernet = verbs->port.addresses.ethernet;
	return self;
}

/* By its port, as it may have been freed while the event was being read. */
static struct cma_listener *find_listener(struct cma *cma, const struct rdma_cm_id *called)
{
	list_for_each (node, &cma->listeners) {
		struct cma_listener *listener = container_of(node, struct cma_listener, node);
		if (listener->id->route.addr.src_sin.sin_port == called->route.addr.src_sin.sin_port)
			return listener;
	}
	return NULL;
}

static void take_request(struct cma *cma, const struct rdma_cm_event *event, const struct private_data *data)
{
	struct cma_listener *listener = find_listener(cma, event->id);
	struct cma_conn *self = listener ? create(&cma->verbs) : NULL;
	if (!self) {
		without_lock (cma->verbs.transport.loop)
			rdma_destroy_id(event->id);
		return;
	}
	const struct adapter *adapter = cma->verbs.transport.adapter;
	self->state = CMA_DECIDING;
	self->id = event->id;
	self->id->context = self;
	self->reads_in = MIN(event->param.conn.responder_resources, (uint8_t)adapter->max_reads_in);
	self->reads_out = MIN(event->param.conn.initiator_depth, (uint8_t)adapter->max_reads_out);
	struct conn_request request = {.address.v4 = self->id->route.addr.dst_sin, .private_data = *data};
	conn_requested(&self->qp.conn, &listener->listener, &request);
}

/* [steps out] */
static void handle_event(struct cma *cma, const struct rdma_cm_event *event, struct private_data *data)
{
	if (event->status > 0) /* Only the fabric's own specification has names for those. */
		log_debug("%s, for the fabric's reason %d", rdma_event_str(event->event), event->status);
	else
		log_debug("%s: %s", rdma_event_str(event->event), strerror(-event->status));
	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
		take_request(cma, event, data);
		return;
	}
	if (event->event == RDMA_CM_EVENT_DEVICE_REMOVAL) {
		verbs_fail(&cma->verbs);
		return;
	}
	/* Only queue pairs get the rest. */
	if (event->event == RDMA_CM_EVENT_ADDR_CHANGE || event->event == RDMA_CM_EVENT_TIMEWAIT_EXIT)
		return;
	struct cma_conn *self = event->id->context;
	if (self->qp.released) {
		if (self->state != CMA_DISCONNECTING || event->event != RDMA_CM_EVENT_ESTABLISHED)
			stop_awaiting(self);
	} else if (self->state == CMA_RESOLVING) {
		continue_resolving(self, event);
	} else if (self->state == CMA_CONNECTING) {
		continue_connecting(self, event, data);
	} else {
		continue_connection(self, event->event);
	}
}

/* An id cannot be destroyed while it has an event that is not acknowledged, so handlers get a copy. */
static bool read_event(struct cma *cma, struct rdma_cm_event *event, struct private_data *data)
{
	struct rdma_cm_event *original;
	if (rdma_get_cm_event(cma->channel, &original) != 0)
		return false;
	*event = *original;
	data->size = event->param.conn.private_data ? event->param.conn.private_data_len : 0;
	if (data->size)
		memcpy(data->bytes, event->param.conn.private_data, data->size);
	rdma_ack_cm_event(original);
	return true;
}

static void events_ready(struct watch *watch, uint32_t events)
{
	(void)events;
	struct cma *cma = container_of(watch, struct cma, events);
	bool found = true;
	for (int i = 0; i < EVENTS_PER_TURN && found; i++) {
		struct rdma_cm_event event = {0};
		struct private_data data = {0};
		without_lock (cma->verbs.transport.loop)
			found = read_event(cma, &event, &data);
		if (found && event.id)
			handle_event(cma, &event, &data);
	}
}

static void call(struct qp *qp)
{
	int error = qp_open(qp);
	if (error)
		qp_give_up(qp, error);
	else
		resolve(cma_conn_of(&qp->conn), start_resolving);
}

static int cma_connect(struct transport *transport, const struct conn_request *request, struct conn **conn)
{
	if (request->address.any.sa_family != AF_INET)
		return EAFNOSUPPORT;
	struct cma_conn *self = create(verbs_of(transport));
	if (!self)
		return ENOMEM;
	qp_claim(&self->qp, request->ep);
	self->peer = service_at(request->address.v4, request->qualifier);
	self->data = request->private_data;
	self->reads_in = self->qp.reads_in;
	self->reads_out = self->qp.reads_out;
	self->tries_left = self->qp.verbs->port.tuning.cma.address_tries;
	qp_defer(&self->qp, call);
	*conn = &self->qp.conn;
	return 0;
}

/* The state changes first, as the confirmation may come before this thread has the lock again. */
static void answer(struct qp *qp)
{
	struct cma_conn *self = cma_conn_of(&qp->conn);
	if (qp_open(qp) != 0) {
		qp_end(qp, CAUSE_BROKEN, NULL);
		return;
	}
	struct rdma_conn_param parameters = parameters_for(self, &self->data);
	bool accepted = false;
	lend_qp(self);
	self->state = CMA_ACCEPTING;
	without_lock (qp_loop(qp))
		accepted = ready_qp(self) == 0 && rdma_accept(self->id, &parameters) == 0;
	if (!accepted) {
		refuse(self);
		qp_end(qp, CAUSE_BROKEN, NULL);
	}
}

static void cma_accept(struct conn *conn, const struct private_data *data)
{
	cma_conn_of(conn)->data = *data;
	qp_claim(qp_of(conn), conn->ep);
	qp_defer(qp_of(conn), answer);
}

static void cma_reject(struct conn *conn, const struct private_data *data)
{
	struct cma_conn *self = cma_conn_of(conn);
	uint8_t bytes[sizeof reject_prefix + MAX_REJECT_DATA];
	memcpy(mempcpy(bytes, reject_prefix, sizeof reject_prefix), data->bytes, data->size);
	rdma_reject(self->id, bytes, (uint8_t)(sizeof reject_prefix + data->size));
	self->state = CMA_DONE;
}

static void end_listener(struct job *job)
{
	struct cma_listener *listener = container_of(job, struct cma_listener, end);
	if (listener->id)
		without_lock (listener->listener.transport->loop)
			rdma_destroy_id(listener->id);
	dispose(listener);
}

static void cma_unlisten(struct listener *base)
{
	struct cma_listener *listener = container_of(base, struct cma_listener, listener);
	list_remove(&listener->node);
	loop_defer(base->transport->loop, &listener->end, end_listener);
}

/* The last step keeps the lock, so that no request comes before the core knows of the listener. */
static int cma_listen(struct transport *transport, uint64_t qualifier, struct listener **made)
{
	if (qualifier == 0)
		return EINVAL;
	struct cma_listener *listener = calloc(1, sizeof *listener);
	if (!listener)
		return ENOMEM;
	struct sockaddr_in at = service_at(transport->adapter->address.v4, qualifier);
	bool bound = false;
	without_lock (transport->loop)
		bound = rdma_create_id(cma_of(transport)->channel, &listener->id, NULL, RDMA_PS_TCP) == 0 &&
		        rdma_bind_addr(listener->id, (struct sockaddr *)&at) == 0;
	if (bound && rdma_listen(listener->id, BACKLOG) == 0) {
		list_append(&cma_of(transport)->listeners, &listener->node);
		*made = &listener->listener;
		return 0;
	}
	int error = errno == EBUSY || errno == EADDRNOTAVAIL ? EADDRINUSE : errno;
	listener->listener.transport = transport;
	end_listener(&listener->end);
	return error;
}

/* The adapter. */

static bool own_name_address(const char *name, struct sockaddr_in *address)
{
	char own[HOST_NAME_MAX + 1];
	struct addrinfo *found;
	if (gethostname(own, sizeof own) != 0 || strcmp(name, own) != 0 ||
	    getaddrinfo(name, NULL, &(struct addrinfo){.ai_family = AF_INET}, &found) != 0)
		return false;
	memcpy(address, found->ai_addr, sizeof *address);
	freeaddrinfo(found);
	return true;
}

static int open_port(struct cma *cma, const char *parameters, struct sockaddr_in *address)
{
	char name[HOST_NAME_MAX + 1] = "";
	(void)sscanf(parameters, "%64s", name);
	if (!host_interface_address(name, address) && inet_pton(AF_INET, name, &address->sin_addr) != 1 &&
	    !own_name_address(name, address)) {
		log_error(
			"%s: there is no interface %s with an IPv4 address; name one that 'rdma link' lists",
			cma->verbs.port.adapter, name);
		return ENODEV;
	}
	cma->channel = rdma_create_event_channel();
	if (!cma->channel) {
		log_error("%s: no connection manager for %s: %s; is there a device, and is rdma_ucm loaded?",
		          cma->verbs.port.adapter, name, strerror(errno));
		return ENODEV;
	}
	fd_own(cma->channel->fd);
	if (rdma_create_id(cma->channel, &cma->anchor, NULL, RDMA_PS_TCP) != 0)
		return errno;
	if (rdma_bind_addr(cma->anchor, (struct sockaddr *)address) == 0 && cma->anchor->verbs)
		return port_open(&cma->verbs.port, cma->anchor->verbs->device, cma->anchor->port_num,
		                 MANAGER_CMA);
	log_error("%s: no RDMA device serves %s; name an interface that 'rdma link' lists",
	          cma->verbs.port.adapter, name);
	return ENODEV;
}

static void close_channel(struct cma *cma)
{
	if (cma->anchor)
		rdma_destroy_id(cma->anchor);
	if (cma->channel) {
		fd_close(cma->channel->fd);
		cma->channel->fd = -1;
		rdma_destroy_event_channel(cma->channel);
	}
}

static void cma_close(struct transport *transport)
{
	struct cma *cma = cma_of(transport);
	watch_remove(transport->loop, &cma->events);
	verbs_stop(&cma->verbs);
	without_lock (transport->loop)
		close_channel(cma);
	verbs_close(&cma->verbs);
}

static int cma_open(struct transport *transport, const char *parameters, struct adapter *adapter)
{
	static const struct manager_ops manager = {.leave = leave, .retire = retire, .saw_data = saw_data};
	struct cma *cma = cma_of(transport);
	verbs_init(&cma->verbs, &manager);
	list_init(&cma->listeners);
	adapter->max_private_data = MAX_DATA;
	adapter->max_accept_data = MAX_ACCEPT_DATA;
	adapter->max_reject_data = MAX_REJECT_DATA;
	adapter->datagrams = false;
	int error = open_port(cma, parameters, &adapter->address.v4);
	if (!error)
		error = verbs_start(&cma->verbs, adapter);
	if (!error)
		error = verbs_watch(&cma->verbs, &cma->events, cma->channel->fd, events_ready);
	if (error)
		cma_close(transport);
	return error;
}

const struct transport_ops cma_transport = {
	.name = "cma",
	.size = sizeof(struct cma),
	.backend = &verbs_backend,
	.open = cma_open,
	.close = cma_close,
	.listen = cma_listen,
	.unlisten = cma_unlisten,
	.connect = cma_connect,
	.accept = cma_accept,
	.reject = cma_reject,
	.release = qp_release,
};
