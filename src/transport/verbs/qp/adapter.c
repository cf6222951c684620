#include "transport/verbs/qp/adapter.h"

#include "base/log.h"
#include "transport/verbs/port/removal.h"
#include "transport/verbs/qp/connection.h"
#include "transport/verbs/qp/transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

/* As in "fe80:0000", with no zero left out. */
static void write_groups(char *text, const void *number, size_t size)
{
	const uint8_t *bytes = number;
	for (size_t i = 0; i < size; i += 2)
		text += snprintf(text, sizeof ":ffff", i ? ":%02x%02x" : "%02x%02x", bytes[i], bytes[i + 1]);
}

static void describe_port(struct verbs *verbs)
{
	bool active = verbs->port.attributes.state == IBV_PORT_ACTIVE && !verbs->failed;
	(void)snprintf(verbs->port_status, sizeof verbs->port_status, active ? "ACTIVE" : "DOWN");
	write_groups(verbs->gid, &addresses_best(&verbs->port.addresses)->address, sizeof(struct in6_addr));
}

static void break_qp(struct qp *qp)
{
	if (!qp->open)
		return;
	conn_lock(&qp->conn);
	qp_break(qp);
	conn_unlock(&qp->conn);
}

/* Of those that use this completion queue, or of all. */
static void break_qps(struct verbs *verbs, const struct cq *cq)
{
	list_for_each (node, &verbs->qps) {
		struct qp *qp = container_of(node, struct qp, node);
		if (!cq || qp->user.cq == cq)
			break_qp(qp);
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
	break_qps(verbs, NULL);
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
		if (event->element.cq->cq_context)
			break_qps(verbs, event->element.cq->cq_context);
		break;
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
		if (event->element.qp->qp_context)
			break_qp(event->element.qp->qp_context);
		break;
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		if (event->element.qp->qp_context)
			qp_left_srq(event->element.qp->qp_context);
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
		handle_event(verbs, &event);
		ibv_ack_async_event(&event); /* Until then, what it names cannot be destroyed. */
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
		if (cq) /* Or it is being destroyed. */
			cq_notified(cq);
		ibv_ack_cq_events(queue, 1);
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
	if (verbs->port.family.rxe || verbs->port.family.siw)
		verbs->removals.fd = removal_listen();
	return verbs->removals.fd < 0 ? 0 : watch_add(verbs->transport.loop, &verbs->removals, EPOLLIN);
}

static void describe(struct verbs *verbs)
{
	const struct port *port = &verbs->port;
	write_groups(verbs->guid, &port->device.node_guid, sizeof port->device.node_guid);
	(void)snprintf(verbs->port_number, sizeof verbs->port_number, "%u", port->number);
	describe_port(verbs);
	verbs->details[0] = (DAT_NAMED_ATTR){"DAT_IB_NODE_GUID", verbs->guid};
	verbs->details[1] = (DAT_NAMED_ATTR){"DAT_IB_GID", verbs->gid};
	verbs->details[2] = (DAT_NAMED_ATTR){"DAT_IB_PORT_NUMBER", verbs->port_number};
	verbs->details[3] = (DAT_NAMED_ATTR){"DAT_IB_PORT_STATUS", verbs->port_status};
}

int verbs_watch(struct verbs *verbs, struct watch *watch, int fd, void (*ready)(struct watch *, uint32_t))
{
	*watch = (struct watch){.fd = fd, .ready = ready};
	fcntl(fd, F_SETFL, O_NONBLOCK);
	return watch_add(verbs->transport.loop, watch, EPOLLIN);
}

static void sweep_due(struct timer *timer)
{
	regions_sweep(container_of(timer, struct verbs, sweep));
}

static void resume_all(struct timer *timer)
{
	struct verbs *verbs = container_of(timer, struct verbs, windows_closed);
	list_for_each (node, &verbs->qps) {
		struct qp *qp = container_of(node, struct qp, node);
		conn_lock(&qp->conn);
		if (qp->paused && !atomic_load_explicit(&verbs->open_windows, memory_order_relaxed))
			qp_resume(qp);
		conn_unlock(&qp->conn);
	}
}

void verbs_init(struct verbs *verbs, const struct manager_ops *manager)
{
	verbs->manager = manager;
	verbs->port.adapter = verbs->transport.adapter->name;
	verbs->port.loop = verbs->transport.loop;
	verbs->sweep.due = sweep_due;
	verbs->windows_closed.due = resume_all;
	helpers_init(&verbs->helpers, verbs->transport.loop);
	verbs->removals = (struct watch){.fd = -1, .ready = removal_ready};
	list_init(&verbs->cqs);
	list_init(&verbs->qps);
	/* Before Linux 5.12 a fork would take registered pages from the parent. Later, this does nothing. */
	int error = ibv_fork_init();
	if (error)
		log_debug("registered memory is not safe from fork(): %s", strerror(error));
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
		error = verbs_watch(verbs, &verbs->events, port->context->async_fd, event_ready);
	if (!error)
		error = watch_removals(verbs);
	return error ? error : verbs_watch(verbs, &verbs->completions, verbs->channel->fd, completion_ready);
}

void verbs_stop(struct verbs *verbs)
{
	struct loop *loop = verbs->transport.loop;
	verbs->closing = true;
	watch_remove(loop, &verbs->events);
	watch_remove(loop, &verbs->completions);
	watch_close(loop, &verbs->removals);
	loop_run_deferred(loop);
	helpers_stop(&verbs->helpers);
	loop_run_deferred(loop);
	list_for_each (node, &verbs->qps)
		qp_retire(container_of(node, struct qp, node));
}

void verbs_close(struct verbs *verbs)
{
	struct loop *loop = verbs->transport.loop;
	timer_stop(loop, &verbs->sweep);
	regions_sweep(verbs);
	loop_run_deferred(loop);
	timer_stop(loop, &verbs->windows_closed);
	without_lock (loop) {
		if (verbs->siw_padding)
			ibv_destroy_cq(verbs->siw_padding);
		if (verbs->channel)
			ibv_destroy_comp_channel(verbs->channel);
		port_close(&verbs->port);
	}
}
