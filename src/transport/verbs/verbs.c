/* Opening and closing the device, and the events that it raises. */
#include "transport/verbs/verbs.h"

#include "base/log.h"
#include "transport/verbs/link.h"
#include "transport/verbs/removal.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

const struct device_ops verbs_device = {
	.ep_calls = &express_ep_calls,
	.evd_calls = &express_evd_calls,
	.create_zone = zone_create,
	.destroy_zone = zone_drop,
	.create_region = region_create,
	.destroy_region = region_destroy,
	.expect_offsets = links_expect_offsets,
	.create_srq = srq_open,
	.destroy_srq = srq_drop,
	.resize_srq = srq_resize,
	.prepare = link_prepare,
	.discard = link_discard_spare,
	.request = link_request,
	.receive = link_receive,
	.receive_shared = srq_receive,
	.bind = link_bind,
	.catch_up = link_catch_up,
	.settle = link_settle,
	.open_datagrams = link_open_datagrams,
	.peer_number = link_peer_number,
	.send_datagram = link_send_datagram,
};

static void describe_port(struct verbs *verbs)
{
	bool active = verbs->port.attributes.state == IBV_PORT_ACTIVE && !verbs->failed;
	(void)snprintf(verbs->port_status, sizeof verbs->port_status, active ? "ACTIVE" : "DOWN");
	inet_ntop(AF_INET6, &addresses_best(&verbs->port.addresses)->address, verbs->gid, sizeof verbs->gid);
}

static void break_link(struct link *link)
{
	if (link->spare)
		return;
	conn_lock(&link->conn);
	link_break(link);
	conn_unlock(&link->conn);
}

/* Of those that use this completion queue, or of all. */
static void break_links(struct verbs *verbs, const struct cq *cq)
{
	list_for_each (node, &verbs->links) {
		struct link *link = container_of(node, struct link, node);
		if (link->qp && (!cq || link->cq == cq))
			break_link(link);
	}
}

void verbs_fail(struct verbs *verbs)
{
	if (verbs->failed)
		return;
	log_error("%s has failed or was removed", port_name(&verbs->port));
	verbs->failed = true;
	describe_port(verbs);
	transport_failed(&verbs->transport);
	break_links(verbs, NULL);
}

static void follow_port(struct verbs *verbs, enum ibv_event_type type)
{
	port_refresh(&verbs->port);
	describe_port(verbs);
	if (verbs->manager->readdressed)
		verbs->manager->readdressed(verbs);
	if (type == IBV_EVENT_PORT_ERR) { /* Connections survive it if it is brief. */
		log_error("%s: port %u is down", port_name(&verbs->port), verbs->port.number);
		transport_failed(&verbs->transport);
	}
}

static void handle_event(struct verbs *verbs, const struct ibv_async_event *event)
{
	const char *name = port_name(&verbs->port), *what = ibv_event_type_str(event->event_type);
	log_debug("%s: %s", name, what);
	switch (event->event_type) {
	case IBV_EVENT_PORT_ACTIVE:
	case IBV_EVENT_PORT_ERR:
	case IBV_EVENT_LID_CHANGE:
	case IBV_EVENT_GID_CHANGE:
	case IBV_EVENT_PKEY_CHANGE:
	case IBV_EVENT_CLIENT_REREGISTER:
		if (event->element.port_num == verbs->port.number)
			follow_port(verbs, event->event_type);
		break;
	case IBV_EVENT_DEVICE_FATAL:
		verbs_fail(verbs);
		break;
	case IBV_EVENT_CQ_ERR:
		log_error("%s: %s", name, what);
		break_links(verbs, event->element.cq->cq_context);
		break;
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
		if (event->element.qp->qp_context)
			break_link(event->element.qp->qp_context);
		break;
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		if (event->element.qp->qp_context)
			link_left_srq(event->element.qp->qp_context);
		break;
	default:
		break;
	}
}

static void event_ready(struct watch *watch, uint32_t events)
{
	(void)events;
	struct verbs *verbs = container_of(watch, struct verbs, events);
	struct ibv_async_event event;
	if (ibv_get_async_event(verbs->port.context, &event) == 0) {
		ibv_ack_async_event(
			&event); /* What it names stays, as only the IA's lock lets that be freed. */
		handle_event(verbs, &event);
	} else if (errno != EAGAIN) {
		watch_remove(verbs->transport.loop, watch);
	}
}

static void completion_ready(struct watch *watch, uint32_t events)
{
	(void)events;
	struct verbs *verbs = container_of(watch, struct verbs, completions);
	struct ibv_cq *queue;
	void *cq;
	if (ibv_get_cq_event(verbs->channel, &queue, &cq) == 0) {
		ibv_ack_cq_events(queue, 1);
		cq_notified(cq);
	} else if (errno != EAGAIN) {
		watch_remove(verbs->transport.loop, watch);
	}
}

static void removal_ready(struct watch *watch, uint32_t events)
{
	(void)events;
	struct verbs *verbs = container_of(watch, struct verbs, removals);
	if (removal_is_announced(watch->fd, verbs->port.context->device))
		verbs_fail(verbs);
}

/* A sandbox may refuse the socket. The adapter works without it. */
static int watch_removals(struct verbs *verbs)
{
	if (port_is_rxe(&verbs->port) || port_is_siw(&verbs->port))
		verbs->removals.fd = removal_listen();
	return verbs->removals.fd < 0 ? 0 : watch_add(verbs->transport.loop, &verbs->removals, EPOLLIN);
}

static void describe(struct verbs *verbs)
{
	const struct port *port = &verbs->port;
	uint64_t guid = be64toh(port->device.node_guid);
	(void)snprintf(verbs->guid, sizeof verbs->guid, "%04x:%04x:%04x:%04x", (uint16_t)(guid >> 48),
	               (uint16_t)(guid >> 32), (uint16_t)(guid >> 16), (uint16_t)guid);
	(void)snprintf(verbs->port_number, sizeof verbs->port_number, "%u", port->number);
	describe_port(verbs);
	verbs->details[0] = (DAT_NAMED_ATTR){"DAT_IB_NODE_GUID", verbs->guid};
	verbs->details[1] = (DAT_NAMED_ATTR){"DAT_IB_GID", verbs->gid};
	verbs->details[2] = (DAT_NAMED_ATTR){"DAT_IB_PORT_NUMBER", verbs->port_number};
	verbs->details[3] = (DAT_NAMED_ATTR){"DAT_IB_PORT_STATUS", verbs->port_status};
}

static int watch_readable(struct verbs *verbs, struct watch *watch, int fd)
{
	watch->fd = fd;
	fcntl(fd, F_SETFL, O_NONBLOCK);
	return watch_add(verbs->transport.loop, watch, EPOLLIN);
}

void verbs_init(struct verbs *verbs, const struct manager_ops *manager)
{
	verbs->manager = manager;
	verbs->port.adapter = verbs->transport.adapter->name;
	verbs->events = (struct watch){.fd = -1, .ready = event_ready};
	verbs->completions = (struct watch){.fd = -1, .ready = completion_ready};
	verbs->removals = (struct watch){.fd = -1, .ready = removal_ready};
	list_init(&verbs->cqs);
	list_init(&verbs->links);
}

int verbs_start(struct verbs *verbs, struct adapter *adapter)
{
	struct port *port = &verbs->port;
	verbs->channel = ibv_create_comp_channel(port->context);
	if (!verbs->channel)
		return port_refused(port, "make a completion channel");
	port_limit_adapter(port, adapter);
	describe(verbs);
	adapter->details = verbs->details;
	int error = loop_start(verbs->transport.loop); /* A port can fail before there is any connection. */
	if (!error)
		error = watch_readable(verbs, &verbs->events, port->context->async_fd);
	if (!error)
		error = watch_removals(verbs);
	return error ? error : watch_readable(verbs, &verbs->completions, verbs->channel->fd);
}

void verbs_retire_links(struct verbs *verbs)
{
	verbs->closing = true;
	list_for_each (node, &verbs->links)
		link_retire(container_of(node, struct link, node));
}

void verbs_close(struct verbs *verbs)
{
	watch_remove(verbs->transport.loop, &verbs->events);
	watch_remove(verbs->transport.loop, &verbs->completions);
	watch_close(verbs->transport.loop, &verbs->removals);
	if (verbs->spacer)
		ibv_destroy_cq(verbs->spacer);
	if (verbs->channel)
		ibv_destroy_comp_channel(verbs->channel);
	port_close(&verbs->port);
}
