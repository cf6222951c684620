/* One of cma's connections, as the kernel's events lead it from state to state. */
#include "base/os/rdma_core.h"
#include "transport/verbs/cm/cma.h"
#include "transport/verbs/qp/connection.h"
#include "transport/verbs/qp/opening.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

enum {
	FIRST_FOLDED_PORT = 33534,
	FOLDED_PORTS = 32001,
	RNR_FOR_EVER = 7,
	REJECT_NO_LISTENER = 8, /* InfiniBand's reason codes. */
	REJECT_BY_CONSUMER = 28,
};

/* Before a program's reject data: DAT 2.0, provider 2.0. A refusal by the library has zeros there. */
static const uint8_t reject_prefix[] = {2, 0, 2, 0};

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

static struct cma_conn *cma_conn_of(struct conn *conn)
{
	return container_of(conn, struct cma_conn, qp.conn);
}

struct sockaddr_in cma_service(struct sockaddr_in host, uint64_t qualifier)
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

void cma_take_event(const struct rdma_cm_event *event, struct private_data *data)
{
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

const struct manager_ops cma_manager = {.leave = leave, .retire = retire, .saw_data = saw_data};

static struct cma_conn *create(struct verbs *verbs)
{
	struct cma_conn *self = qp_create(verbs, sizeof *self);
	if (self)
		self->ethernet = verbs->port.addresses.ethernet;
	return self;
}

static void call(struct qp *qp)
{
	int error = qp_open(qp);
	if (error)
		qp_give_up(qp, error);
	else
		resolve(cma_conn_of(&qp->conn), start_resolving);
}

int cma_connect(struct transport *transport, const struct conn_request *request, struct conn **conn)
{
	if (request->address.any.sa_family != AF_INET)
		return EAFNOSUPPORT;
	struct cma_conn *self = create(verbs_of(transport));
	if (!self)
		return ENOMEM;
	qp_claim(&self->qp, request->ep);
	self->peer = cma_service(request->address.v4, request->qualifier);
	self->data = request->private_data;
	self->reads_in = self->qp.reads_in;
	self->reads_out = self->qp.reads_out;
	self->tries_left = self->qp.verbs->port.tuning.cma.address_tries;
	qp_defer(&self->qp, call);
	*conn = &self->qp.conn;
	return 0;
}

bool cma_take_request(struct listener *listener, const struct rdma_cm_event *event,
                      const struct private_data *data)
{
	struct cma_conn *self = create(verbs_of(listener->transport));
	if (!self)
		return false;
	const struct adapter *adapter = listener->transport->adapter;
	self->state = CMA_DECIDING;
	self->id = event->id;
	self->id->context = self;
	self->reads_in = MIN(event->param.conn.responder_resources, (uint8_t)adapter->max_reads_in);
	self->reads_out = MIN(event->param.conn.initiator_depth, (uint8_t)adapter->max_reads_out);
	struct conn_request request = {.address.v4 = self->id->route.addr.dst_sin, .private_data = *data};
	conn_requested(&self->qp.conn, listener, &request);
	return true;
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

void cma_accept(struct conn *conn, const struct private_data *data)
{
	cma_conn_of(conn)->data = *data;
	qp_claim(qp_of(conn), conn->ep);
	qp_defer(qp_of(conn), answer);
}

void cma_reject(struct conn *conn, const struct private_data *data)
{
	struct cma_conn *self = cma_conn_of(conn);
	uint8_t bytes[sizeof reject_prefix + CMA_MAX_REJECT_DATA];
	memcpy(mempcpy(bytes, reject_prefix, sizeof reject_prefix), data->bytes, data->size);
	rdma_reject(self->id, bytes, (uint8_t)(sizeof reject_prefix + data->size));
	self->state = CMA_DONE;
}
