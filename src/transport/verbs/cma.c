/*
 * cma: the kernel's connection manager, through librdmacm. Queue pairs are made and moved here and not by
 * librdmacm, whose one context for each device would have all adapters of a process share their events.
 */
#include "base/log.h"
#include "base/os/fd.h"
#include "transport/verbs/dialler.h"
#include "transport/verbs/host.h"
#include "transport/verbs/link.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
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
};

struct cma_listener {
	struct listener listener;
	struct rdma_cm_id *id;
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

struct cma_link {
	struct link link;
	enum cma_state state;
	struct rdma_cm_id *id;
	struct sockaddr_in peer;
	struct private_data request;
	uint8_t reads_in, reads_out; /* As the request asks them of the passive side. */
	int tries_left;
	struct dialler dialler;
	bool retired;
};

static struct cma *cma_of(struct transport *transport)
{
	return container_of(transport, struct cma, verbs.transport);
}

static struct cma_link *cma_link_of(struct conn *conn)
{
	return container_of(conn, struct cma_link, link.conn);
}

static struct sockaddr_in service_at(struct sockaddr_in host, uint64_t qualifier)
{
	host.sin_port =
		htons((uint16_t)(qualifier <= UINT16_MAX ? qualifier
	                                                 : FIRST_FOLDED_PORT + qualifier % FOLDED_PORTS));
	return host;
}

/* The end of a link. */

static void leave(struct link *link)
{
	static const uint8_t refusal[sizeof reject_prefix];
	struct cma_link *self = cma_link_of(&link->conn);
	if (self->state == CMA_DECIDING) {
		rdma_reject(self->id, refusal, sizeof refusal);
		self->state = CMA_DONE;
	} else if (self->state == CMA_CONNECTED) {
		self->state = rdma_disconnect(self->id) == 0 ? CMA_DISCONNECTING : CMA_DONE;
	}
}

/*
 * On iWARP, to destroy an id would block until its handshake is over, and to destroy the queue pair would
 * cut an orderly close short. The kernel limits these waits.
 */
static void retire(struct link *link)
{
	struct cma_link *self = cma_link_of(&link->conn);
	bool shaking_hands = self->state == CMA_CONNECTING || self->state == CMA_ACCEPTING;
	bool awaits_event =
		self->state == CMA_DISCONNECTING || (shaking_hands && port_is_iwarp(&link->verbs->port));
	self->retired = true;
	if (awaits_event && !link->verbs->closing)
		return;
	dialler_interrupt(&self->dialler);
	if (self->id)
		rdma_destroy_id(self->id);
	link_destroy(link);
}

/* The kernel has no more to say of a released link. */
static void stop_awaiting(struct cma_link *self)
{
	self->state = CMA_DONE;
	if (self->retired)
		retire(&self->link);
}

static void end(struct cma_link *self, enum cause cause, const struct private_data *reply)
{
	self->state = CMA_DONE;
	link_end(&self->link, cause, reply);
}

/* Its start. */

static int move_qp(struct cma_link *self, enum ibv_qp_state state)
{
	struct ibv_qp_attr attributes = {.qp_state = state};
	int mask;
	if (rdma_init_qp_attr(self->id, &attributes, &mask) != 0)
		return errno;
	attributes.max_dest_rd_atomic = self->reads_in;
	attributes.max_rd_atomic = self->reads_out;
	return ibv_modify_qp(self->link.qp, &attributes, mask);
}

/* InfiniBand repeats the first step, as only now does the kernel know the partition. iWARP needs no step. */
static int ready_qp(struct cma_link *self)
{
	const struct port *port = &self->link.verbs->port;
	if (port_is_iwarp(port))
		return 0;
	int error = port->addresses.ethernet ? 0 : move_qp(self, IBV_QPS_INIT);
	if (!error)
		error = move_qp(self, IBV_QPS_RTR);
	return error ? error : move_qp(self, IBV_QPS_RTS);
}

static struct rdma_conn_param parameters_for(const struct cma_link *self, const struct private_data *data)
{
	return (struct rdma_conn_param){
		.private_data = data->size ? data->bytes : NULL,
		.private_data_len = (uint8_t)data->size,
		.responder_resources = self->reads_in,
		.initiator_depth = self->reads_out,
		.flow_control = true,
		.retry_count = port_most_retries(&self->link.verbs->port),
		.rnr_retry_count = RNR_FOR_EVER,
		.srq = self->link.srq != NULL,
		.qp_num = self->link.qpn,
	};
}

static int resolve_address(struct cma_link *self)
{
	struct sockaddr_in own = self->link.conn.transport->adapter->address.v4;
	return rdma_resolve_addr(self->id, (struct sockaddr *)&own, (struct sockaddr *)&self->peer,
	                         self->link.verbs->port.tuning.cma.address_ms);
}

static int resolve_route(struct cma_link *self)
{
	return rdma_resolve_route(self->id, self->link.verbs->port.tuning.cma.route_ms);
}

static void fail_to_call(struct cma_link *self, int error)
{
	end(self, error == ECONNREFUSED ? CAUSE_NO_LISTENER : CAUSE_UNREACHABLE, NULL);
}

static void dialling_failed(struct dialler *dialler, int error)
{
	struct cma_link *self = container_of(dialler, struct cma_link, dialler);
	if (self->link.released)
		stop_awaiting(self);
	else
		fail_to_call(self, error);
}

static int send_request(struct cma_link *self)
{
	struct verbs *verbs = self->link.verbs;
	struct rdma_conn_param parameters = parameters_for(self, &self->request);
	self->state = CMA_CONNECTING;
	if (!port_is_siw(&verbs->port))
		return rdma_connect(self->id, &parameters) == 0 ? 0 : errno;
	self->dialler.failed = dialling_failed;
	return dialler_start(&self->dialler, verbs->transport.loop, self->id, parameters);
}

static void continue_resolving(struct cma_link *self, const struct rdma_cm_event *event)
{
	bool again = event->status == -ETIMEDOUT && self->tries_left-- > 0;
	int result = EHOSTUNREACH;
	if (event->event == RDMA_CM_EVENT_ADDR_ERROR && again) {
		result = resolve_address(self);
	} else if (event->event == RDMA_CM_EVENT_ADDR_RESOLVED) {
		self->tries_left = self->link.verbs->port.tuning.cma.route_tries;
		result = resolve_route(self);
	} else if (event->event == RDMA_CM_EVENT_ROUTE_ERROR && again) {
		result = resolve_route(self);
	} else if (event->event == RDMA_CM_EVENT_ROUTE_RESOLVED) {
		result = send_request(self);
	}
	if (result != 0)
		fail_to_call(self, result);
}

static void take_rejection(struct cma_link *self, int status, struct private_data *data)
{
	bool iwarp = port_is_iwarp(&self->link.verbs->port);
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

static void continue_connecting(struct cma_link *self, const struct rdma_cm_event *event,
                                struct private_data *data)
{
	if (event->event == RDMA_CM_EVENT_REJECTED) {
		take_rejection(self, event->status, data);
		return;
	}
	if (event->event == RDMA_CM_EVENT_CONNECT_RESPONSE) {
		self->reads_out = MIN(self->reads_out, event->param.conn.initiator_depth);
		if (ready_qp(self) != 0 || rdma_establish(self->id) != 0) {
			end(self, CAUSE_BROKEN, NULL);
			return;
		}
	} else if (event->event != RDMA_CM_EVENT_ESTABLISHED) {
		end(self, event->event == RDMA_CM_EVENT_DISCONNECTED ? CAUSE_REFUSED : CAUSE_UNREACHABLE,
		    NULL);
		return;
	}
	self->state = CMA_CONNECTED;
	link_establish(&self->link, data);
}

static void continue_connection(struct cma_link *self, enum rdma_cm_event_type type)
{
	if (type != RDMA_CM_EVENT_ESTABLISHED && type != RDMA_CM_EVENT_DISCONNECTED) {
		end(self, CAUSE_BROKEN, NULL);
		return;
	}
	if (self->state == CMA_ACCEPTING) { /* A disconnect can overtake the confirmation. */
		self->state = CMA_CONNECTED;
		link_establish(&self->link, NULL);
	}
	if (type == RDMA_CM_EVENT_DISCONNECTED) {
		link_end(&self->link, CAUSE_DISCONNECTED, NULL); /* Which sends the peer its reply. */
		self->state = CMA_DONE;
	}
}

static bool saw_data(struct link *link)
{
	struct cma_link *self = cma_link_of(&link->conn);
	if (self->state != CMA_ACCEPTING)
		return false; /* The event is on its way, with the reply's data. */
	self->state = CMA_CONNECTED;
	if (!port_is_iwarp(&link->verbs->port))
		rdma_notify(self->id, IBV_EVENT_COMM_EST);
	return true;
}

static void take_request(struct cma *cma, const struct rdma_cm_event *event, const struct private_data *data)
{
	struct cma_listener *listener = event->id->context;
	struct cma_link *self = link_create(&cma->verbs, sizeof *self);
	if (!self) {
		rdma_destroy_id(event->id);
		return;
	}
	uint8_t most_reads = (uint8_t)cma->verbs.transport.adapter->max_reads;
	self->state = CMA_DECIDING;
	self->id = event->id;
	self->id->context = self;
	self->reads_in = MIN(event->param.conn.responder_resources, most_reads);
	self->reads_out = MIN(event->param.conn.initiator_depth, most_reads);
	struct conn_request request = {.address.v4 = self->id->route.addr.dst_sin, .private_data = *data};
	conn_requested(&self->link.conn, &listener->listener, &request);
}

static void handle_event(struct cma *cma, const struct rdma_cm_event *event, struct private_data *data)
{
	log_debug("%s, status %d", rdma_event_str(event->event), event->status);
	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
		take_request(cma, event, data);
		return;
	}
	if (event->event == RDMA_CM_EVENT_DEVICE_REMOVAL) {
		verbs_fail(&cma->verbs);
		return;
	}
	/* Only links get the rest. */
	if (event->event == RDMA_CM_EVENT_ADDR_CHANGE || event->event == RDMA_CM_EVENT_TIMEWAIT_EXIT)
		return;
	struct cma_link *self = event->id->context;
	dialler_finish(&self->dialler);
	if (self->link.released) {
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
static void events_ready(struct watch *watch, uint32_t events)
{
	(void)events;
	struct cma *cma = container_of(watch, struct cma, events);
	struct rdma_cm_event *original;
	for (int i = 0; i < EVENTS_PER_TURN && rdma_get_cm_event(cma->channel, &original) == 0; i++) {
		struct rdma_cm_event event = *original;
		struct private_data data = {
			.size = event.param.conn.private_data ? event.param.conn.private_data_len : 0};
		if (data.size)
			memcpy(data.bytes, event.param.conn.private_data, data.size);
		rdma_ack_cm_event(original);
		handle_event(cma, &event, &data);
	}
}

static int start(struct cma *cma, struct cma_link *self, const struct conn_request *request)
{
	uint8_t *service = &cma->verbs.port.tuning.cma.type_of_service;
	int error = link_open(&self->link, request->ep);
	if (error)
		return error;
	self->peer = service_at(request->address.v4, request->qualifier);
	self->request = request->private_data;
	self->reads_in = self->link.reads_in;
	self->reads_out = self->link.reads_out;
	self->tries_left = cma->verbs.port.tuning.cma.address_tries;
	if (rdma_create_id(cma->channel, &self->id, self, RDMA_PS_TCP) != 0 ||
	    (*service &&
	     rdma_set_option(self->id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, service, sizeof *service) != 0))
		return errno;
	return resolve_address(self) == 0 ? 0 : EHOSTUNREACH;
}

static int cma_connect(struct transport *transport, const struct conn_request *request,
                       const DAT_EP_ATTR *attributes, struct conn **conn)
{
	(void)attributes;
	if (request->address.any.sa_family != AF_INET)
		return EAFNOSUPPORT;
	struct cma_link *self = link_create(verbs_of(transport), sizeof *self);
	if (!self)
		return ENOMEM;
	*conn = &self->link.conn;
	int error = start(cma_of(transport), self, request);
	return error ? link_discard(&self->link, error) : 0;
}

static void cma_accept(struct conn *conn, const struct private_data *data, const DAT_EP_ATTR *attributes)
{
	(void)attributes;
	struct cma_link *self = cma_link_of(conn);
	bool ready = link_open(&self->link, conn->ep) == 0 && ready_qp(self) == 0;
	struct rdma_conn_param parameters = parameters_for(self, data);
	if (ready && rdma_accept(self->id, &parameters) == 0)
		self->state = CMA_ACCEPTING;
	else
		conn_ended(conn, CAUSE_BROKEN, NULL);
}

static void cma_reject(struct conn *conn, const struct private_data *data)
{
	struct cma_link *self = cma_link_of(conn);
	uint8_t bytes[sizeof reject_prefix + MAX_REJECT_DATA];
	memcpy(mempcpy(bytes, reject_prefix, sizeof reject_prefix), data->bytes, data->size);
	rdma_reject(self->id, bytes, (uint8_t)(sizeof reject_prefix + data->size));
	self->state = CMA_DONE;
}

static void cma_unlisten(struct listener *base)
{
	struct cma_listener *listener = container_of(base, struct cma_listener, listener);
	if (listener->id)
		rdma_destroy_id(listener->id);
	free(listener);
}

static int cma_listen(struct transport *transport, uint64_t qualifier, struct listener **made)
{
	if (qualifier == 0)
		return EINVAL;
	struct cma_listener *listener = calloc(1, sizeof *listener);
	if (!listener)
		return ENOMEM;
	struct sockaddr_in at = service_at(transport->adapter->address.v4, qualifier);
	if (rdma_create_id(cma_of(transport)->channel, &listener->id, listener, RDMA_PS_TCP) == 0 &&
	    rdma_bind_addr(listener->id, (struct sockaddr *)&at) == 0 &&
	    rdma_listen(listener->id, BACKLOG) == 0) {
		*made = &listener->listener;
		return 0;
	}
	int error = errno == EBUSY || errno == EADDRNOTAVAIL ? EADDRINUSE : errno;
	cma_unlisten(&listener->listener);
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
	cma->events.fd = fd_own(cma->channel->fd);
	struct rdma_cm_id *id;
	if (cma->events.fd < 0 || rdma_create_id(cma->channel, &id, NULL, RDMA_PS_TCP) != 0)
		return errno;
	int error = ENODEV;
	if (rdma_bind_addr(id, (struct sockaddr *)address) == 0 && id->verbs)
		error = port_open(&cma->verbs.port, id->verbs->device, id->port_num, MANAGER_CMA);
	else
		log_error("%s: no RDMA device serves %s; name an interface that 'rdma link' lists",
		          cma->verbs.port.adapter, name);
	rdma_destroy_id(id);
	return error;
}

static void cma_close(struct transport *transport)
{
	struct cma *cma = cma_of(transport);
	verbs_retire_links(&cma->verbs);
	if (cma->channel) {
		watch_close(transport->loop, &cma->events);
		cma->channel->fd = -1;
		rdma_destroy_event_channel(cma->channel);
	}
	verbs_close(&cma->verbs);
}

static int cma_open(struct transport *transport, const char *parameters, struct adapter *adapter)
{
	static const struct manager_ops manager = {.leave = leave, .retire = retire, .saw_data = saw_data};
	struct cma *cma = cma_of(transport);
	verbs_init(&cma->verbs, &manager);
	cma->events.ready = events_ready;
	adapter->max_private_data = MAX_DATA;
	adapter->max_accept_data = MAX_ACCEPT_DATA;
	adapter->max_reject_data = MAX_REJECT_DATA;
	adapter->datagrams = false;
	int error = open_port(cma, parameters, &adapter->address.v4);
	if (!error)
		error = verbs_start(&cma->verbs, adapter);
	if (!error) {
		fcntl(cma->events.fd, F_SETFL, O_NONBLOCK);
		error = watch_add(transport->loop, &cma->events, EPOLLIN);
	}
	if (error)
		cma_close(transport);
	return error;
}

const struct transport_ops cma_transport = {
	.name = "cma",
	.size = sizeof(struct cma),
	.device = &verbs_device,
	.open = cma_open,
	.close = cma_close,
	.listen = cma_listen,
	.unlisten = cma_unlisten,
	.connect = cma_connect,
	.accept = cma_accept,
	.reject = cma_reject,
	.release = link_release,
};
