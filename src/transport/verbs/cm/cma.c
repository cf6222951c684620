/* cma's adapter: its device, its listeners, and the channel on which the kernel's events come. */
#include "transport/verbs/cm/cma.h"

#include "base/log.h"
#include "base/mem/dispose.h"
#include "base/os/fd.h"
#include "transport/verbs/cm/host.h"
#include "transport/verbs/qp/adapter.h"
#include "transport/verbs/qp/connection.h"
#include "transport/verbs/verbs.h"

#include <arpa/inet.h>
#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BACKLOG = 4096, EVENTS_PER_TURN = 16 };

struct cma_listener {
	struct listener listener;
	struct rdma_cm_id *id;
	struct list node;
	struct job end;
};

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
	if (!listener || !cma_take_request(&listener->listener, event, data))
		without_lock (cma->verbs.transport.loop)
			rdma_destroy_id(event->id);
}

/* [steps out] */
static void handle_event(struct cma *cma, const struct rdma_cm_event *event, struct private_data *data)
{
	if (event->status > 0) /* Only the fabric's own specification has names for those. */
		log_debug("%s, for the fabric's reason %d", rdma_event_str(event->event), event->status);
	else
		log_debug("%s: %s", rdma_event_str(event->event), strerror(-event->status));
	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		take_request(cma, event, data);
	else if (event->event == RDMA_CM_EVENT_DEVICE_REMOVAL)
		verbs_fail(&cma->verbs);
	else if (event->event != RDMA_CM_EVENT_ADDR_CHANGE && event->event != RDMA_CM_EVENT_TIMEWAIT_EXIT)
		cma_take_event(event, data); /* Only connections get the rest. */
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
	struct sockaddr_in at = cma_service(transport->adapter->address.v4, qualifier);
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
	struct cma *cma = cma_of(transport);
	verbs_init(&cma->verbs, &cma_manager);
	list_init(&cma->listeners);
	adapter->max_private_data = CMA_MAX_DATA;
	adapter->max_accept_data = CMA_MAX_ACCEPT_DATA;
	adapter->max_reject_data = CMA_MAX_REJECT_DATA;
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
