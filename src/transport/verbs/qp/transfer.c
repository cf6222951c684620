/*
 * Posts and completions. Each post goes to the device at once. A failure is only noted here, and the service
 * thread ends the connection: that drains the completion queue, which a poll may be in the middle of.
 */
#include "transport/verbs/qp/transfer.h"

#include "base/log.h"
#include "base/mem/dispose.h"
#include "core/transfer/completion.h"
#include "transport/verbs/qp/regions.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* How many operations it takes with no growth. */
static uint32_t room_in(const struct ep *ep, const struct queue *queue)
{
	return ep->state == DAT_EP_STATE_CONNECTED ? MIN(queue->depth, queue->capacity) - queue->lent : 0;
}

static const struct work *oldest_request(const struct qp *qp)
{
	return queue_at(&qp->conn.ep->requests, 0);
}

/* These two follow a post that went the general way. */
static void allow_fast_requests(struct qp *qp)
{
	uint32_t room = room_in(qp->conn.ep, &qp->conn.ep->requests);
	qp->fast.requests = room;
	qp->fast.plain_requests = qp->signalled == qp->posted ? room : 0;
	bool in_order =
		!qp->local_binds && !qp->paused && !(qp->conn.ep->reads && qp->verbs->port.family.siw);
	qp->fast.request_evd = room && in_order ? qp->conn.ep->request_evd : NULL;
}

static void allow_fast_receives(struct qp *qp)
{
	const struct ep *ep = qp->conn.ep;
	qp->fast.receives = MIN(room_in(ep, &ep->inbox.queue), MIN(ep->soft_watermark, ep->hard_watermark));
	qp->fast.receive_evd = qp->fast.receives ? qp->conn.ep->receive_evd : NULL;
}

static void post(struct qp *qp, struct ibv_send_wr *request)
{
	struct ibv_send_wr *refused;
	if (unlikely(qp->refuses || (qp->receives_stopped && qp->verbs->port.family.siw) ||
	             ibv_post_send(qp->handle, request, &refused) != 0))
		qp_refused(qp);
	else if (qp_is_well(qp))
		allow_fast_requests(qp);
}

static void issue(struct qp *qp, const struct work *work, struct ibv_send_wr request)
{
	unsigned flags = qp_number_request(qp, work->flags & DAT_COMPLETION_SUPPRESS_FLAG, &request.wr_id);
	if (work->flags & DAT_COMPLETION_SOLICITED_WAIT_FLAG)
		flags |= IBV_SEND_SOLICITED;
	bool fenced = work->flags & DAT_COMPLETION_BARRIER_FENCE_FLAG;
	/* siw fails a read with a fence. Its reads keep their order without one. */
	if (fenced && !(work->op == OP_READ && qp->verbs->port.family.siw))
		flags |= IBV_SEND_FENCE;
	/* Behind a fence, it may be waiting for its own data. */
	if (!fenced && qp_inlines(qp, work->length) && !op_fills_local_memory(work->op))
		flags |= IBV_SEND_INLINE;
	request.send_flags = flags;
	struct ibv_sge pieces[MAX_SEGMENTS];
	request.num_sge = pieces_for(qp->zone, work, pieces);
	request.sg_list = request.num_sge ? pieces : NULL; /* irdma and cxgb4 read any list's first. */
	post(qp, &request);
}

static void finish_local_binds(struct qp *qp)
{
	for (; unlikely(qp->local_binds) && !qp->paused; qp->local_binds--) {
		const struct work *oldest = oldest_request(qp);
		if (oldest->op != OP_BIND || !oldest->local)
			return;
		ep_complete_requests(qp->conn.ep, 1);
	}
}

/*
 * Always signalled, as the core has to hear of it soon. With no window there is nothing for the device to do.
 * If that reports every request, as on iWARP, the bind just waits its turn; if not, an empty write does.
 */
void qp_bind(struct conn *conn, struct work *work, struct region *region)
{
	struct qp *qp = qp_of(conn);
	if (region)
		window_attach(qp, verbs_region_of(region));
	const struct registered *own = region ? verbs_region_of(region)->registered : NULL;
	struct ibv_mw *window = own ? own->window : NULL;
	work->local = !window && !qp->longest_silence;
	if (work->local) {
		qp->local_binds++;
		qp_leave_fast_path(qp);
		finish_local_binds(qp);
		return;
	}
	struct ibv_send_wr request = {.opcode = IBV_WR_RDMA_WRITE};
	request.send_flags = qp_number_request(qp, false, &request.wr_id);
	if (work->flags & DAT_COMPLETION_BARRIER_FENCE_FLAG)
		request.send_flags |= IBV_SEND_FENCE;
	if (window) {
		request.opcode = IBV_WR_BIND_MW;
		request.bind_mw.mw = window;
		request.bind_mw.rkey = region->remote_key;
		request.bind_mw.bind_info = (struct ibv_mw_bind_info){own->mr, own->window_start,
		                                                      own->mr->length, own->window_access};
		qp->has_windows = true;
		qp_leave_fast_path(qp);
	}
	post(qp, &request);
}

void qp_request(struct conn *conn, struct work *work)
{
	static const enum ibv_wr_opcode opcodes[] = {
		[OP_SEND] = IBV_WR_SEND,
		[OP_WRITE] = IBV_WR_RDMA_WRITE,
		[OP_WRITE_IMMEDIATE] = IBV_WR_RDMA_WRITE_WITH_IMM,
		[OP_READ] = IBV_WR_RDMA_READ,
		[OP_FETCH_ADD] = IBV_WR_ATOMIC_FETCH_AND_ADD,
		[OP_COMPARE_SWAP] = IBV_WR_ATOMIC_CMP_AND_SWP,
	};
	if (unlikely(work->flags & WORK_INTO_WINDOW))
		window_translate(qp_of(conn), work->segments);
	struct ibv_send_wr request = {.opcode = opcodes[work->op], .imm_data = work->immediate};
	if (work->op == OP_SEND && work->remote_key) {
		request.opcode = IBV_WR_SEND_WITH_INV;
		request.invalidate_rkey = work->remote_key;
	} else if (likely(work->op <= OP_READ)) {
		request.wr.rdma.remote_addr = work->remote_address;
		request.wr.rdma.rkey = work->remote_key;
	} else {
		request.wr.atomic.remote_addr = work->remote_address;
		request.wr.atomic.rkey = work->remote_key;
		request.wr.atomic.compare_add =
			work->op == OP_FETCH_ADD ? work->atomic.operand : work->atomic.compare;
		request.wr.atomic.swap = work->atomic.operand;
	}
	issue(qp_of(conn), work, request);
}

DAT_RETURN qp_send_datagram(struct ep *ep, struct ud_path *path, uint32_t peer_qpn, const struct work *work)
{
	if (!ep->conn && ep->state != DAT_EP_STATE_DISCONNECTED)
		return BAD_STATE(EP_UNCONNECTED);
	if (!path->ep.conn || path->ep.owner->pz != ep->pz)
		return BAD_ARGUMENT(4);
	if (ep->requests.count == ep->requests.depth)
		ep_catch_up(ep);
	struct work *queued = queue_vacancy(&ep->requests);
	if (!queued)
		return OUT_OF(TEP);
	memcpy(queued, work, offsetof(struct work, segments) + work->segment_count * sizeof *work->segments);
	queue_push(&ep->requests);
	/* A program may aim one handle at any endpoint of the peer's port. */
	struct ibv_send_wr request = {
		.opcode = IBV_WR_SEND,
		.wr.ud = {.ah = qp_of(path->ep.conn)->ah,
	                  .remote_qpn = peer_qpn,
	                  .remote_qkey = DATAGRAM_QKEY},
	};
	if (ep->conn)
		issue(qp_of(ep->conn), queued, request);
	else
		flush_queues(ep, DAT_DTO_ERR_FLUSHED, DAT_DTO_ERR_FLUSHED);
	return DAT_SUCCESS;
}

void qp_post_mark(struct qp *qp)
{
	struct ibv_send_wr *refused, request = {
					     .wr_id = qp->posted | WR_MARK,
					     .opcode = IBV_WR_RDMA_WRITE,
					     .send_flags = IBV_SEND_SIGNALED,
				     };
	qp->owes_mark = qp->marks == SPARE_REQUESTS;
	if (!qp->owes_mark && !qp->refuses && ibv_post_send(qp->handle, &request, &refused) == 0) {
		qp->marks++;
		qp->signalled = qp->posted;
	}
}

void qp_catch_up(struct conn *conn)
{
	struct qp *qp = qp_of(conn);
	if (!qp->open)
		return;
	qp_leave_fast_path(qp); /* A disconnect may follow. */
	cq_drain(qp->user.cq);
	if (qp->signalled != qp->posted && !qp->requests_stopped)
		qp_post_mark(qp);
}

void qp_post_receive(struct qp *qp, const struct work *work)
{
	struct ibv_sge pieces[MAX_SEGMENTS];
	struct ibv_recv_wr *refused, request = {
					     .wr_id = qp->plain_receive.wr_id,
					     .sg_list = pieces,
					     .num_sge = pieces_for(qp->zone, work, pieces),
				     };
	if (!request.num_sge)
		request.sg_list = NULL;
	if (unlikely(ibv_post_recv(qp->handle, &request, &refused) != 0))
		qp_refused(qp);
	else if (qp_is_well(qp) && !qp->has_windows)
		allow_fast_receives(qp);
}

void qp_receive(struct ep *ep)
{
	if (ep->conn && qp_of(ep->conn)->open) /* Or qp_open() will find it. */
		qp_post_receive(qp_of(ep->conn), queue_at(&ep->inbox.queue, ep->inbox.queue.count - 1));
}

static DAT_DTO_COMPLETION_STATUS status_of(enum ibv_wc_status status)
{
	switch (status) {
	case IBV_WC_SUCCESS:
		return DAT_DTO_SUCCESS;
	case IBV_WC_WR_FLUSH_ERR:
		return DAT_DTO_ERR_FLUSHED;
	case IBV_WC_LOC_LEN_ERR:
		return DAT_DTO_ERR_LOCAL_LENGTH;
	case IBV_WC_LOC_QP_OP_ERR:
		return DAT_DTO_ERR_LOCAL_EP;
	case IBV_WC_LOC_PROT_ERR:
	case IBV_WC_LOC_ACCESS_ERR:
		return DAT_DTO_ERR_LOCAL_PROTECTION;
	case IBV_WC_MW_BIND_ERR:
		return DAT_RMR_OPERATION_FAILED;
	case IBV_WC_BAD_RESP_ERR:
		return DAT_DTO_ERR_BAD_RESPONSE;
	case IBV_WC_REM_ACCESS_ERR:
		return DAT_DTO_ERR_REMOTE_ACCESS;
	case IBV_WC_REM_INV_REQ_ERR:
	case IBV_WC_REM_OP_ERR:
		return DAT_DTO_ERR_REMOTE_RESPONDER;
	case IBV_WC_RNR_RETRY_EXC_ERR:
		return DAT_DTO_ERR_RECEIVER_NOT_READY;
	default:
		return DAT_DTO_ERR_TRANSPORT;
	}
}

static void note_failure(struct qp *qp, const struct ibv_wc *done)
{
	if (done->status == IBV_WC_WR_FLUSH_ERR) {
		qp_stall(qp);
		return;
	}
	log_debug("%s: queue pair %u: %s", port_name(&qp->verbs->port), qp->qpn,
	          ibv_wc_status_str(done->status));
	qp_break(qp);
}

static void report_success(struct qp *qp)
{
	if (unlikely(qp->released))
		return;
	if (unlikely(qp->paused)) {
		qp->withheld++;
		return;
	}
	ep_complete_requests(qp->conn.ep, 1);
	finish_local_binds(qp);
}

void qp_resume(struct qp *qp)
{
	for (qp->paused = false; qp->withheld && !qp->paused; qp->withheld--)
		report_success(qp);
	if (!qp->released)
		finish_local_binds(qp);
}

static bool oldest_is_read(const struct qp *qp)
{
	return !qp->released && qp_has_requests(qp) && oldest_request(qp)->op == OP_READ;
}

/*
 * siw reports every request, but others as soon as TCP has them, ahead of earlier reads. A fence on each is
 * no cure: it holds up the answers to the peer's reads too, so two such ends would wait for each other.
 */
static void report_in_order(struct qp *qp, const struct ibv_wc *done)
{
	if (done->opcode == IBV_WC_RDMA_READ)
		report_success(qp);
	else
		qp->ahead++;
	for (; qp->ahead && !oldest_is_read(qp); qp->ahead--)
		report_success(qp);
	if (qp->fast.requests)
		allow_fast_requests(qp);
}

/* Elsewhere requests finish in order, so one completion speaks for all that were posted before it. */
static void complete_request(struct qp *qp, const struct ibv_wc *done, enum wr_kind kind)
{
	bool mark = kind == WR_MARK, failed = done->status != IBV_WC_SUCCESS;
	qp->marks -= mark;
	if (unlikely(qp->requests_stopped))
		return;
	bool siw = qp->verbs->port.family.siw;
	if (siw) {
		if (!failed && !mark)
			report_in_order(qp, done);
	} else if (kind != WR_PLAIN) {
		uint64_t end = done->wr_id - kind + (mark || failed ? 0 : WR_STEP);
		for (; qp->completed != end; qp->completed += WR_STEP)
			report_success(qp);
	} else if (!failed) {
		report_success(qp);
	}
	if (unlikely(failed)) {
		qp->requests_stopped = true;
		qp->peer_gone = done->status == IBV_WC_RETRY_EXC_ERR;
		bool oldest = !mark && !(siw && done->opcode != IBV_WC_RDMA_READ && oldest_is_read(qp));
		qp->request_status = oldest ? status_of(done->status) : DAT_DTO_ERR_FLUSHED;
		note_failure(qp, done);
	} else if (unlikely(qp->owes_mark) && mark && !qp->stopped) {
		qp_post_mark(qp);
	}
}

static bool make_room_for_early(struct qp *qp)
{
	if (qp->early_count < qp->early_room)
		return true;
	struct ibv_wc *early = calloc(2 * qp->early_room + 1, sizeof *early);
	if (!early)
		return false;
	if (qp->early)
		memcpy(early, qp->early, qp->early_count * sizeof *early);
	dispose(qp->early);
	qp->early = early;
	qp->early_room = 2 * qp->early_room + 1;
	return true;
}

/* The program must not see a message on an endpoint that cannot yet answer it. */
static bool hold_back(struct qp *qp, const struct ibv_wc *done)
{
	if (!make_room_for_early(qp)) {
		qp->receives_stopped = true;
		qp_break(qp);
		return false;
	}
	qp->early[qp->early_count++] = *done;
	qp_call_service(qp, 0);
	return true;
}

static struct arrival take_arrival(struct qp *qp, const struct ibv_wc *done)
{
	/* rxe sets the kernel's flag for this, which here is about the checksums of datagrams. */
	unsigned invalidated = IBV_WC_WITH_INV | IBV_WC_IP_CSUM_OK;
	if (unlikely(qp->has_windows) && done->status == IBV_WC_SUCCESS && done->wc_flags & invalidated)
		window_invalidated(qp, done->invalidated_rkey);
	bool immediate = done->status == IBV_WC_SUCCESS && done->opcode == IBV_WC_RECV_RDMA_WITH_IMM;
	/* A completion does not say whether it was solicited. To wake too often is the lesser fault. */
	return (struct arrival){done->byte_len, immediate ? done->imm_data : 0, immediate, true};
}

static void complete_receive(struct qp *qp, const struct ibv_wc *done)
{
	if (unlikely(qp->released || qp->receives_stopped))
		return;
	if (unlikely(done->status != IBV_WC_SUCCESS)) {
		qp->receives_stopped = true;
		qp->receive_status = status_of(done->status);
		note_failure(qp, done);
	} else if (unlikely(!qp->established)) {
		hold_back(qp, done);
	} else {
		ep_complete_receive(qp->conn.ep, take_arrival(qp, done));
	}
}

static void complete_shared(struct shared_receive *receive, const struct ibv_wc *done)
{
	struct table_entry *entry = table_find(&receive->srq->qps, done->qp_num);
	struct qp *qp = entry ? container_of(entry, struct qp, in_srq) : NULL;
	if (qp && !qp->released && qp->established) {
		srq_recycle(receive);
		ep_complete_shared(qp->conn.ep, receive->cookie, status_of(done->status),
		                   take_arrival(qp, done));
		if (done->status != IBV_WC_SUCCESS) {
			qp->receives_stopped = true;
			note_failure(qp, done);
		}
	} else if (!qp || qp->released || done->status != IBV_WC_SUCCESS || !hold_back(qp, done)) {
		srq_post(receive);
	}
}

static struct qp *numbered_qp(const struct cq *cq, uint64_t wr_id)
{
	return container_of(cq->slots[wr_id % WR_STEP / WR_KINDS], struct qp, user);
}

void qp_complete(struct cq *cq, const struct ibv_wc *done)
{
	enum wr_kind kind = done->wr_id % WR_KINDS;
	void *address = (void *)(uintptr_t)(done->wr_id - kind);
	if (kind == WR_SHARED)
		complete_shared(address, done);
	else if (kind == WR_RECEIVE)
		complete_receive(address, done);
	else
		complete_request(kind == WR_PLAIN ? address : numbered_qp(cq, done->wr_id), done, kind);
}
