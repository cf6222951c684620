#include "transport/verbs/qp/opening.h"

#include "base/mem/dispose.h"
#include "transport/verbs/port/path.h"
#include "transport/verbs/qp/transfer.h"

#include <errno.h>
#include <sys/param.h>

/*
 * No verb tells how much a device can inline, and that may depend on the size of the queue. Some devices
 * answer with less than was asked. Others refuse, with any errno or none, and are then asked for less.
 */
static struct ibv_qp *create_with_inline(const struct qp *qp, uint32_t *bytes)
{
	for (;; *bytes = *bytes > INLINE_BYTES ? MAX(*bytes / 2, INLINE_BYTES) : 0) {
		struct ibv_qp_init_attr shape = {
			.send_cq = qp->user.cq->queue,
			.recv_cq = qp->user.cq->queue,
			.srq = qp->srq ? qp->srq->queue : NULL,
			.cap = qp->asked,
			.qp_type = qp->datagrams ? IBV_QPT_UD : IBV_QPT_RC,
		};
		shape.cap.max_inline_data = *bytes;
		errno = 0;
		struct ibv_qp *handle = family_create_qp(&qp->verbs->port.family, qp->zone->pd, &shape);
		if (handle)
			*bytes = MIN(*bytes, shape.cap.max_inline_data);
		if (handle || *bytes == 0)
			return handle;
	}
}

/* One of the same shape as the last starts from what that got. */
static int create_handle(struct qp *qp)
{
	const struct port *port = &qp->verbs->port;
	struct ibv_qp_cap *last = &qp->verbs->last_made;
	bool known =
		last->max_send_wr == qp->asked.max_send_wr && last->max_send_sge == qp->asked.max_send_sge;
	uint32_t bytes = known ? last->max_inline_data : port->tuning.max_inline;
	struct ibv_qp *handle = NULL;
	without_lock (port->loop)
		handle = create_with_inline(qp, &bytes);
	if (!handle)
		return port_refused(port, "make a queue pair");
	*last = qp->asked;
	last->max_inline_data = qp->max_inline = bytes;
	handle->qp_context = qp;
	qp->handle = handle;
	qp->qpn = handle->qp_num;
	errno = path_prepare(port, handle);
	return errno ? port_refused(port, "start a queue pair") : 0;
}

static int make_parts(struct qp *qp, const struct member *home)
{
	int error = qp->zone ? 0 : zone_create(qp->verbs, &qp->zone);
	if (error)
		return error;
	qp->user = (struct cq_user){
		.entries = qp->asked.max_send_wr + qp->asked.max_recv_wr,
		.srq = qp->srq,
		.srq_entries = qp->srq ? qp->srq->greatest_depth : 0,
	};
	error = cq_join(qp->verbs, &qp->user, home, qp_complete);
	return error ? error : create_handle(qp);
}

static void note_shape(struct qp *qp, const struct ep *ep)
{
	qp->zone = ep->pz ? zone_hold(ep->pz->backend_state) : NULL;
	qp->srq = ep->srq ? ep->srq->backend_state : NULL;
	if (qp->srq)
		qp->srq->users++;
	qp->asked = (struct ibv_qp_cap){
		.max_send_wr = ep->requests.depth + SPARE_REQUESTS,
		.max_send_sge = ep->requests.max_segments,
		.max_recv_wr = qp->srq ? 0 : MAX(ep->inbox.queue.depth, 1),
		.max_recv_sge = qp->srq ? 0 : ep->inbox.queue.max_segments,
	};
}

int qp_open_spare(struct qp *spare, const struct ep *ep)
{
	note_shape(spare, ep);
	return make_parts(spare, &ep->object.member);
}

static void take_over(struct qp *qp, struct qp *spare)
{
	qp->handle = spare->handle;
	qp->user = spare->user;
	qp->zone = spare->zone;
	qp->srq = spare->srq;
	qp->asked = spare->asked;
	qp->qpn = spare->qpn;
	qp->max_inline = spare->max_inline;
	qp->handle->qp_context = qp;
	qp->user.cq->slots[qp->user.slot] = &qp->user;
	list_remove(&spare->node);
	dispose(spare);
}

void qp_claim(struct qp *qp, struct ep *ep)
{
	struct qp *spare = ep->backend_state;
	ep->backend_state = NULL;
	qp->reads_in = (uint8_t)ep->attributes.max_rdma_read_in;
	qp->reads_out = (uint8_t)ep->attributes.max_rdma_read_out;
	if (ep_is_path(ep)) {
		qp->datagrams = true;
		qp->carrier = qp_of(ep->owner->conn);
		qp->carrier->holds++;
	} else if (spare) {
		take_over(qp, spare);
	} else {
		note_shape(qp, ep);
	}
}

static int start_transfers(struct qp *qp)
{
	if (qp->released)
		return ECANCELED;
	if (qp->srq && !table_insert(&qp->srq->qps, &qp->in_srq, qp->qpn))
		return ENOMEM;
	qp->open = true;
	qp->posted = qp->completed = qp->signalled = (uint64_t)qp->user.slot * WR_KINDS;
	qp->longest_message = qp->verbs->transport.adapter->max_message;
	/* Datagrams have no empty write to follow them, so each reports for itself. */
	if (!qp->datagrams && qp->verbs->port.family.exact_failures)
		qp->longest_silence = (uint64_t)((qp->asked.max_send_wr - SPARE_REQUESTS) / 2) * WR_STEP;
	qp_choose_inline(qp);
	const struct queue *receives = &qp->conn.ep->inbox.queue;
	for (uint32_t i = 0; i < receives->count; i++)
		qp_post_receive(qp, queue_at(receives, i));
	return 0;
}

static int open_own(struct qp *qp)
{
	int error = qp->handle || qp->released ? 0 : make_parts(qp, &qp->conn.source.member);
	if (error)
		return error;
	conn_lock(&qp->conn);
	error = start_transfers(qp);
	conn_unlock(&qp->conn);
	return error;
}

/* The first connection to need it does this. A carrier that fails ends, and the next connect has a new one.
 */
static int open_carrier(struct qp *carrier)
{
	while (carrier->opening)
		loop_wait(qp_loop(carrier), NEVER);
	if (carrier->open || carrier->user.entries)
		return carrier->open ? 0 : ENOMEM;
	carrier->opening = true;
	int error = open_own(carrier);
	carrier->opening = false;
	loop_notify(qp_loop(carrier));
	if (error) {
		conn_lock(&carrier->conn);
		qp_break(carrier);
		conn_unlock(&carrier->conn);
	}
	return error;
}

int qp_open(struct qp *qp)
{
	struct qp *carrier = qp->carrier;
	if (!carrier)
		return open_own(qp);
	int error = open_carrier(carrier);
	if (!error) {
		qp->qpn = carrier->qpn;
		qp->zone = zone_hold(carrier->zone);
	}
	qp->carrier = NULL;
	qp_let_go(carrier);
	return qp->released ? ECANCELED : error;
}
