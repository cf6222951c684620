#include "transport/verbs/link.h"

#include "transport/verbs/path.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
	FLUSH_WAIT_NS =
		100000000, /* A device takes microseconds, but a software one may have to be scheduled. */
	STALL_WAIT_NS = 200000000,
};

static void call_service(struct link *link, uint64_t deadline_ns)
{
	timer_start(link->verbs->transport.loop, &link->errand, deadline_ns);
}

/* Making a link. */

static void run_errand(struct timer *timer);

void *link_create(struct verbs *verbs, size_t size)
{
	struct link *link = calloc(1, size);
	if (!link)
		return NULL;
	conn_init(&link->conn, &verbs->transport, NULL);
	link->verbs = verbs;
	link->request_status = link->receive_status = DAT_DTO_ERR_FLUSHED;
	express_init(link);
	link->errand.due = run_errand;
	list_append(&verbs->links, &link->node);
	return link;
}

static void choose_inline(struct link *link)
{
	link->inline_limit = link->verbs->offsets ? 0 : link->max_inline;
}

void links_expect_offsets(struct transport *transport, bool on)
{
	struct verbs *verbs = verbs_of(transport);
	verbs->offsets = on;
	list_for_each (node, &verbs->links) {
		struct link *link = container_of(node, struct link, node);
		conn_lock(&link->conn);
		choose_inline(link);
		conn_unlock(&link->conn);
	}
}

/*
 * No verb tells how much a device can inline, and that may depend on the size of the queue. It refuses more,
 * and is then asked for less. Only a queue of the same shape as the last starts from what that one got.
 */
static struct ibv_qp *create_qp(struct link *link, const struct ep_shape *shape)
{
	struct ibv_qp_cap *last = &link->verbs->last_made;
	uint32_t depth = shape->requests + SPARE_REQUESTS;
	bool known = last->max_send_wr == depth && last->max_send_sge == shape->request_segments;
	uint32_t bytes = known ? last->max_inline_data : link->verbs->port.tuning.max_inline;
	for (;; bytes = bytes > INLINE_BYTES ? MAX(bytes / 2, INLINE_BYTES) : 0) {
		struct ibv_qp_init_attr attributes = {
			.qp_context = link,
			.send_cq = link->cq->queue,
			.recv_cq = link->cq->queue,
			.srq = link->srq ? link->srq->queue : NULL,
			.cap = {.max_send_wr = depth,
		                .max_send_sge = shape->request_segments,
		                .max_recv_wr = link->srq ? 0 : MAX(shape->receives, 1),
		                .max_recv_sge = link->srq ? 0 : shape->receive_segments,
		                .max_inline_data = bytes},
			.qp_type = link->datagrams ? IBV_QPT_UD : IBV_QPT_RC,
		};
		struct ibv_qp *qp = ibv_create_qp(link->zone->pd, &attributes);
		if (qp) {
			*last = (struct ibv_qp_cap){.max_send_wr = depth,
			                            .max_send_sge = shape->request_segments,
			                            .max_inline_data = bytes};
			link->max_inline = bytes;
		}
		if (qp || errno != EINVAL || bytes == 0)
			return qp;
	}
}

static int open_qp(struct link *link, struct ep *ep, const struct ep_shape *shape)
{
	const struct port *port = &link->verbs->port;
	int error = shape->zone ? 0 : zone_create(&link->verbs->transport, &link->zone);
	if (error)
		return error;
	if (shape->zone)
		link->zone = zone_hold(shape->zone);
	link->srq = shape->srq;
	if (link->srq)
		link->srq->users++;
	error = cq_join(link, ep, shape->requests + SPARE_REQUESTS + shape->receives);
	if (error)
		return error;
	link->qp = create_qp(link, shape);
	if (!link->qp)
		return port_refused(port, "make a queue pair");
	link->qpn = link->qp->qp_num;
	/*
	 * Datagrams have no empty write to follow them, so each reports for itself. So does each request on
	 * siw, which is as silent about one that comes after a failure as about one that has succeeded.
	 */
	link->longest_silence =
		link->datagrams || port_is_siw(port) ? 0 : (uint64_t)(shape->requests / 2) * TICKET_STEP;
	errno = link->datagrams ? path_open_datagrams(port, link->qp) : path_prepare(port, link->qp);
	return errno ? port_refused(port, "start a queue pair") : 0;
}

int link_prepare(struct transport *transport, struct ep *ep, struct conn **spare)
{
	struct link *link = link_create(verbs_of(transport), sizeof *link);
	if (!link)
		return ENOMEM;
	link->spare = true;
	*spare = &link->conn;
	struct ep_shape shape = ep_shape(ep);
	return open_qp(link, ep, &shape);
}

void link_discard_spare(struct conn *spare)
{
	link_destroy(link_of(spare));
}

static void take_over(struct link *link, struct link *spare)
{
	link->qp = spare->qp;
	link->cq = spare->cq;
	link->zone = spare->zone;
	link->srq = spare->srq;
	link->qpn = spare->qpn;
	link->ticket = spare->ticket;
	link->entries = spare->entries;
	link->max_inline = spare->max_inline;
	link->longest_silence = spare->longest_silence;
	link->qp->qp_context = link;
	link->cq->seats[link->ticket / TICKET_KINDS] = link;
	list_remove(&spare->node);
	free(spare);
}

int link_open(struct link *link, struct ep *ep)
{
	struct ep_shape shape = ep_shape(ep);
	link->reads_in = shape.reads_in;
	link->reads_out = shape.reads_out;
	if (shape.datagrams) {
		const struct link *carrier = link_of(shape.datagrams);
		link->datagrams = true;
		link->qpn = carrier->qpn;
		link->zone = zone_hold(carrier->zone);
		return 0;
	}
	struct conn *spare = ep_take_spare(ep);
	int error = spare ? 0 : open_qp(link, ep, &shape);
	if (error)
		return error;
	if (spare)
		take_over(link, link_of(spare));
	link->posted = link->completed = link->signalled = link->ticket;
	choose_inline(link);
	link->longest_message = link->verbs->transport.adapter->max_message;
	if (link->srq && !srq_join(link->srq, link))
		return ENOMEM;
	const struct work *receive;
	for (uint32_t i = 0; (receive = ep_queued_receive(ep, i)); i++)
		link_receive(&link->conn, receive);
	return 0;
}

int link_discard(struct link *link, int error)
{
	link->released = true;
	call_service(link, 0);
	return error;
}

/* Such a link carries a UD endpoint's transfers, and is none of a manager's. */
static bool is_carrier(const struct link *link)
{
	return link->datagrams && link->established && !link->ah;
}

int link_open_datagrams(struct transport *transport, struct ep *ep, struct conn **conn)
{
	struct link *link = link_create(verbs_of(transport), sizeof *link);
	if (!link)
		return ENOMEM;
	link->datagrams = link->established = true;
	*conn = &link->conn;
	int error = link_open(link, ep);
	return error ? link_discard(link, error) : 0;
}

uint32_t link_peer_number(const struct conn *address)
{
	return link_of(address)->peer_qpn;
}

void link_establish(struct link *link, const struct private_data *reply)
{
	conn_lock(&link->conn);
	if (!link->released && !link->established) {
		link->established = true;
		conn_established(&link->conn, reply);
		bool stopped = link->receives_stopped; /* That came after what was held back. */
		link->receives_stopped = false;
		for (uint32_t i = 0; i < link->early_count; i++)
			link_complete(link->cq, &link->early[i]);
		link->early_count = 0;
		link->receives_stopped = stopped;
		if (stopped)
			link_stall(link);
	}
	conn_unlock(&link->conn);
}

/* Ending one. */

void link_break(struct link *link)
{
	link->broken = true;
	link_stop_express(link);
	call_service(link, 0);
}

/* A flush may be the first sign of a disconnect, so the manager gets a moment to say so. */
void link_stall(struct link *link)
{
	link_stop_express(link);
	if (!link->broken && !link->released && !link->early_count)
		call_service(link, now_ns() + STALL_WAIT_NS);
}

/* To find the peer gone is no error if it has said that it was leaving. */
static bool has_real_error(const struct link *link)
{
	return link->broken && !link->peer_gone;
}

void link_end(struct link *link, enum cause cause, const struct private_data *reply)
{
	conn_lock(&link->conn);
	bool open = link->established && !link->released;
	if (open)
		link_settle(&link->conn);
	if (open && (cause == CAUSE_BROKEN || has_real_error(link)))
		conn_failed(&link->conn, link->request_status, link->receive_status);
	else
		conn_ended(&link->conn, cause, reply);
	conn_unlock(&link->conn);
}

/* Such a request is flushed, whether or not it was to be reported. */
void link_refused(struct link *link)
{
	link->refuses = true;
	link->signalled = link->posted;
	link_stall(link);
}

void link_probe(struct link *link)
{
	conn_lock(&link->conn);
	if (!link->released && !link->marks)
		link_post_mark(link);
	conn_unlock(&link->conn);
}

/* Datagrams are all numbered, and are waited for even when the core has let go of them. */
static bool has_requests(const struct link *link)
{
	return link->datagrams ? link->completed != link->posted : conn_has_requests(&link->conn);
}

/* Waits for the device, not for the peer. */
static void await_requests(struct link *link)
{
	uint64_t deadline_ns = now_ns() + FLUSH_WAIT_NS;
	for (cq_drain(link->cq);
	     has_requests(link) && !link->requests_stopped && !link->refuses && now_ns() < deadline_ns;
	     cq_drain(link->cq))
		sched_yield();
}

static bool move_qp(struct link *link, enum ibv_qp_state state)
{
	return ibv_modify_qp(link->qp, &(struct ibv_qp_attr){.qp_state = state}, IBV_QP_STATE) == 0;
}

/*
 * On iWARP, the error state resets the TCP connection, and so may lose requests that have completed here.
 * SQD closes it in order, but only a queue pair with nothing left to send can do that.
 */
static void stop_qp(struct link *link)
{
	bool orderly = port_is_iwarp(&link->verbs->port) && link_is_well(link) && !has_requests(link) &&
	               !link->marks;
	if (!orderly || !move_qp(link, IBV_QPS_SQD))
		move_qp(link, IBV_QPS_ERR);
	link->settled = true;
}

/*
 * Only the device knows which suppressed requests succeeded: all before the first that it flushes. A mark
 * behind them makes sure that it says something. siw has flushed by the time it is stopped, and never later.
 */
void link_settle(struct conn *conn)
{
	struct link *link = link_of(conn);
	if (link->settled || !link->qp)
		return;
	link_catch_up(conn);
	stop_qp(link);
	if (!port_is_siw(&link->verbs->port))
		await_requests(link);
	cq_drain(link->cq);
}

void link_release(struct conn *conn, enum cause cause)
{
	(void)cause;
	struct link *link = link_of(conn);
	link->released = true;
	link_stop_express(link);
	if (link->qp && !link->settled) {
		if (link->datagrams) /* Programs free the endpoint right after their last datagram. */
			await_requests(link);
		stop_qp(link);
	}
	for (uint32_t i = 0; i < link->early_count; i++)
		link_complete(link->cq, &link->early[i]);
	link->early_count = 0;
	if (!is_carrier(link))
		link->verbs->manager->leave(link);
	/*
	 * A receive that the queue pair has taken from an SRQ is lost, unless it is flushed before that is
	 * destroyed. Cards say when they are through; rxe and siw do not.
	 */
	if (link->srq && link->qp && link->established && !link->left_srq)
		link->retire_ns = now_ns() + FLUSH_WAIT_NS;
	call_service(link, link->retire_ns);
}

void link_left_srq(struct link *link)
{
	link->left_srq = true;
	if (link->retire_ns) {
		link->retire_ns = 0;
		call_service(link, 0);
	}
}

void link_retire(struct link *link)
{
	if (is_carrier(link))
		link_destroy(link);
	else
		link->verbs->manager->retire(link);
}

static void run_errand(struct timer *timer)
{
	struct link *link = container_of(timer, struct link, errand);
	conn_lock(&link->conn);
	bool released = link->released, early = link->early_count;
	bool stopped = link->broken || link->refuses || link->requests_stopped || link->receives_stopped;
	conn_unlock(&link->conn);
	if (released && now_ns() < link->retire_ns) {
		call_service(link, link->retire_ns);
	} else if (released) {
		link->retire_ns = 0;
		link_retire(link);
	} else if (early) {
		if (link->verbs->manager->saw_data && link->verbs->manager->saw_data(link))
			link_establish(link, NULL);
	} else if (stopped) {
		link_end(link, CAUSE_BROKEN, NULL);
	}
}

void link_destroy(struct link *link)
{
	conn_destroy(&link->conn);
	if (link->qp && link->srq) { /* Destroying a queue pair may discard its completions. */
		source_lock(&link->cq->source);
		cq_drain(link->cq);
		source_unlock(&link->cq->source);
	}
	if (link->qp)
		ibv_destroy_qp(link->qp);
	if (link->cq)
		cq_leave(link);
	if (link->ah)
		ibv_destroy_ah(link->ah);
	if (link->srq)
		srq_drop(link->srq);
	if (link->zone)
		zone_drop(link->zone);
	timer_stop(link->verbs->transport.loop, &link->errand);
	list_remove(&link->node);
	free(link->early);
	free(link);
}
