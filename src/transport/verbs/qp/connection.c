#include "transport/verbs/qp/connection.h"

#include "base/log.h"
#include "base/mem/dispose.h"
#include "transport/verbs/qp/fast_path.h"
#include "transport/verbs/qp/opening.h"
#include "transport/verbs/qp/transfer.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

/* A card flushes in microseconds, but a software device may have to be scheduled. */
enum { FLUSH_WAIT_NS = 100000000 };

/* The start. */

static void serve(struct timer *timer);

void *qp_create(struct verbs *verbs, size_t size)
{
	struct qp *qp = calloc(1, size);
	if (!qp)
		return NULL;
	conn_init(&qp->conn, &verbs->transport, NULL);
	qp->verbs = verbs;
	qp->request_status = qp->receive_status = DAT_DTO_ERR_FLUSHED;
	fast_init(qp);
	list_init(&qp->windows);
	qp->service.due = serve;
	list_append(&verbs->qps, &qp->node);
	return qp;
}

static void run_step(struct job *job)
{
	struct qp *qp = container_of(job, struct qp, job);
	qp->step(qp);
	qp_let_go(qp);
}

void qp_defer(struct qp *qp, void (*step)(struct qp *qp))
{
	qp->holds++;
	qp->step = step;
	loop_defer(qp_loop(qp), &qp->job, run_step);
}

int qp_prepare(struct ep *ep)
{
	struct qp *qp = qp_create(verbs_of_ia(ep->ia), sizeof *qp);
	if (!qp)
		return ENOMEM;
	int error = qp_open_spare(qp, ep);
	if (error)
		qp_destroy(qp);
	else
		ep->backend_state = qp;
	return error;
}

static void destroy_spare(struct job *job)
{
	qp_destroy(container_of(job, struct qp, job));
}

void qp_discard_spare(struct ep *ep)
{
	struct qp *spare = ep->backend_state;
	ep->backend_state = NULL;
	if (spare)
		loop_defer(qp_loop(spare), &spare->job, destroy_spare);
}

/* It carries a UD endpoint's transfers, and is none of a manager's. */
static bool is_carrier(const struct qp *qp)
{
	return qp->datagrams && qp->established && !qp->ah;
}

int qp_open_datagrams(struct ep *ep, struct conn **conn)
{
	struct qp *qp = qp_create(verbs_of_ia(ep->ia), sizeof *qp);
	if (!qp)
		return ENOMEM;
	qp->datagrams = qp->established = true;
	qp_claim(qp, ep);
	*conn = &qp->conn;
	return 0;
}

static void complete_early(struct qp *qp)
{
	for (uint32_t i = 0; i < qp->early_count; i++)
		qp_complete(qp->user.cq, &qp->early[i]);
	qp->early_count = 0;
}

void qp_establish(struct qp *qp, const struct private_data *reply)
{
	conn_lock(&qp->conn);
	if (!qp->released && !qp->established) {
		qp->established = true;
		conn_established(&qp->conn, reply);
		bool stopped = qp->receives_stopped; /* That came after what was held back. */
		qp->receives_stopped = false;
		complete_early(qp);
		qp->receives_stopped = stopped;
		if (stopped)
			qp_stall(qp);
	}
	conn_unlock(&qp->conn);
}

void qp_probe(struct qp *qp)
{
	conn_lock(&qp->conn);
	if (!qp->stopped && !qp->marks)
		qp_post_mark(qp);
	conn_unlock(&qp->conn);
}

/* The end. */

/* Datagrams are all numbered, and are waited for even when the core has let go of them. */
static bool is_sending(const struct qp *qp)
{
	return qp->datagrams ? qp->completed != qp->posted : !qp->released && qp_has_requests(qp);
}

/* siw has flushed by the time it is stopped, and never later. */
static bool awaits_device(struct qp *qp)
{
	if (!qp->open)
		return false;
	cq_drain(qp->user.cq);
	return is_sending(qp) && !qp->requests_stopped && !qp->refuses && !qp->verbs->port.family.siw;
}

static bool move_qp(struct qp *qp, enum ibv_qp_state state)
{
	return ibv_modify_qp(qp->handle, &(struct ibv_qp_attr){.qp_state = state}, IBV_QP_STATE) == 0;
}

/*
 * On iWARP, the error state resets the TCP connection, and so may lose requests that have completed here.
 * SQD closes it in order, but only a queue pair with nothing left to send can do that. The completions are
 * taken now, as some devices touch the program's memory when they are polled.
 */
static void halt(struct qp *qp)
{
	if (qp->stopped || !qp->open)
		return;
	bool orderly = port_is_iwarp(&qp->verbs->port) && qp_is_well(qp) && !qp_has_requests(qp);
	qp->stopped = true;
	qp_leave_fast_path(qp);
	if (!orderly || !move_qp(qp, IBV_QPS_SQD))
		move_qp(qp, IBV_QPS_ERR);
	qp_resume(qp);
	cq_drain(qp->user.cq);
}

/*
 * Only the device knows which suppressed requests succeeded: all before the first that it flushes. A mark
 * behind them makes sure that it says something.
 */
void qp_settle(struct conn *conn)
{
	if (!qp_of(conn)->stopped)
		qp_catch_up(conn);
	halt(qp_of(conn));
}

/* Waits for the device, not for the peer. */
struct flush_wait {
	struct job job;
	struct qp *qp;
	void (*then)(struct qp *qp, enum cause cause); /* [both] */
	enum cause cause;
};

static void await_device(struct job *job)
{
	struct flush_wait *wait = container_of(job, struct flush_wait, job);
	struct qp *qp = wait->qp;
	conn_lock(&qp->conn);
	for (uint64_t deadline_ns = now_ns() + FLUSH_WAIT_NS; awaits_device(qp) && now_ns() < deadline_ns;) {
		conn_unlock(&qp->conn);
		without_lock (qp_loop(qp))
			sched_yield();
		conn_lock(&qp->conn);
	}
	wait->then(qp, wait->cause);
	conn_unlock(&qp->conn);
	qp_let_go(qp);
	dispose(wait);
}

/* Returns whether `then` will be called. It is not if there is nothing to wait for. [both] */
static bool defer_until_flushed(struct qp *qp, void (*then)(struct qp *, enum cause), enum cause cause)
{
	struct flush_wait *wait = awaits_device(qp) ? malloc(sizeof *wait) : NULL;
	if (!wait)
		return false;
	*wait = (struct flush_wait){.qp = qp, .then = then, .cause = cause};
	qp->holds++;
	loop_defer(qp_loop(qp), &wait->job, await_device);
	return true;
}

static void hang_up(struct qp *qp, enum cause cause)
{
	(void)cause;
	if (!qp->released)
		conn_hung_up(&qp->conn);
}

bool qp_stop(struct conn *conn)
{
	qp_settle(conn);
	return !defer_until_flushed(qp_of(conn), hang_up, CAUSE_DISCONNECTED);
}

/* To find the peer gone is no error if it has said that it was leaving. */
static void report_end(struct qp *qp, enum cause cause)
{
	if (qp->released)
		return;
	if (cause == CAUSE_BROKEN || (qp->broken && !qp->peer_gone))
		conn_failed(&qp->conn, qp->request_status, qp->receive_status);
	else
		conn_ended(&qp->conn, cause, NULL);
}

void qp_end(struct qp *qp, enum cause cause, const struct private_data *reply)
{
	conn_lock(&qp->conn);
	if (!qp->established) {
		conn_ended(&qp->conn, cause, reply);
	} else if (!qp->released && !qp->stopped) { /* If it is, a job is about to report its end. */
		qp_settle(&qp->conn);
		if (!defer_until_flushed(qp, report_end, cause))
			report_end(qp, cause);
	}
	conn_unlock(&qp->conn);
}

void qp_give_up(struct qp *qp, int error)
{
	bool own_fault = error == ENOMEM || error == EMFILE || error == ENFILE || error == EINVAL;
	if (own_fault)
		log_error("%s: cannot connect: %s", qp->verbs->port.adapter, strerror(error));
	qp_end(qp,
	       own_fault               ? CAUSE_BROKEN
	       : error == ECONNREFUSED ? CAUSE_NO_LISTENER
	                               : CAUSE_UNREACHABLE,
	       NULL);
}

/*
 * A receive that the queue pair has taken from an SRQ is lost, unless it is flushed before that is destroyed.
 * Cards say when they are through; rxe and siw do not.
 */
static void shut_down(struct qp *qp, enum cause cause)
{
	(void)cause;
	halt(qp);
	complete_early(qp);
	if (qp->srq && qp->open && qp->established && !qp->left_srq)
		qp->retire_ns = now_ns() + FLUSH_WAIT_NS;
}

void qp_release(struct conn *conn, enum cause cause)
{
	struct qp *qp = qp_of(conn);
	qp->released = true;
	/* Programs free the endpoint right after their last datagram. */
	if (!qp->datagrams || qp->stopped || !defer_until_flushed(qp, shut_down, cause))
		shut_down(qp, cause);
	if (!is_carrier(qp))
		qp->verbs->manager->leave(qp);
	qp_call_service(qp, qp->retire_ns);
}

void qp_left_srq(struct qp *qp)
{
	qp->left_srq = true;
	if (qp->retire_ns) {
		qp->retire_ns = 0;
		qp_call_service(qp, 0);
	}
}

void qp_retire(struct qp *qp)
{
	if (is_carrier(qp) || !qp->verbs->manager->retire)
		qp_destroy(qp);
	else
		qp->verbs->manager->retire(qp);
}

static void serve(struct timer *timer)
{
	struct qp *qp = container_of(timer, struct qp, service);
	conn_lock(&qp->conn);
	bool early = qp->early_count;
	bool failed = qp->broken || qp->refuses || qp->requests_stopped || qp->receives_stopped;
	conn_unlock(&qp->conn);
	if (qp->released && now_ns() < qp->retire_ns) {
		qp_call_service(qp, qp->retire_ns);
	} else if (qp->released) {
		qp->retire_ns = 0;
		if (!qp->holds)
			qp_retire(qp);
	} else if (early) {
		if (qp->verbs->manager->saw_data && qp->verbs->manager->saw_data(qp))
			qp_establish(qp, NULL);
	} else if (failed) {
		qp_end(qp, CAUSE_BROKEN, NULL);
	}
}

static void take_last_completions(struct qp *qp)
{
	source_lock(&qp->user.cq->source);
	cq_drain(qp->user.cq);
	if (qp->srq && !qp->handle)
		table_remove(&qp->srq->qps, &qp->in_srq);
	source_unlock(&qp->user.cq->source);
}

/* Only the service thread does this to a connection, until the close. So it never loses one by stepping out.
 */
void qp_destroy(struct qp *qp)
{
	struct loop *loop = qp_loop(qp);
	list_remove(&qp->node);
	conn_destroy(&qp->conn);
	if (qp->handle) {
		if (qp->srq) /* Destroying a queue pair may discard its completions. */
			take_last_completions(qp);
		qp->handle->qp_context = NULL;
		without_lock (loop)
			ibv_destroy_qp(qp->handle);
		qp->handle = NULL;
	}
	if (qp->user.cq) {
		take_last_completions(qp); /* Nothing that names the slot may be left for its next holder. */
		cq_leave(qp->verbs, &qp->user);
	}
	if (qp->ah)
		without_lock (loop)
			ibv_destroy_ah(qp->ah);
	if (qp->srq)
		srq_drop(qp->srq);
	if (qp->zone)
		zone_drop(qp->zone);
	timer_stop(loop, &qp->service);
	dispose(qp->early);
	dispose(qp);
}
