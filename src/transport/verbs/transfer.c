/*
 * Posts and completions. Each post goes to the device at once. A failure is only noted here, and the service
 * thread ends the connection: that drains the completion queue, which a poll may be in the middle of.
 */
#include "base/log.h"
#include "transport/verbs/link.h"

#include <stdlib.h>

static void post(struct link *link, struct ibv_send_wr *request)
{
	struct ibv_send_wr *refused;
	if (unlikely(link->refuses || (link->receives_stopped && port_is_siw(&link->verbs->port)) ||
	             ibv_post_send(link->qp, request, &refused) != 0))
		link_refused(link);
	else if (link_is_well(link))
		express_allow_requests(link);
}

static void issue(struct link *link, const struct work *work, struct ibv_send_wr request)
{
	unsigned flags =
		link_number_request(link, work->flags & DAT_COMPLETION_SUPPRESS_FLAG, &request.wr_id);
	if (work->flags & DAT_COMPLETION_SOLICITED_WAIT_FLAG)
		flags |= IBV_SEND_SOLICITED;
	bool fenced = work->flags & DAT_COMPLETION_BARRIER_FENCE_FLAG;
	/* siw fails a read with a fence. Its reads keep their order without one. */
	if (fenced && !(work->op == OP_READ && port_is_siw(&link->verbs->port)))
		flags |= IBV_SEND_FENCE;
	/* Behind a fence, it may be waiting for its own data. */
	if (!fenced && link_inlines(link, work->length) && !op_fills_local_memory(work->op))
		flags |= IBV_SEND_INLINE;
	request.send_flags = flags;
	struct ibv_sge pieces[MAX_SEGMENTS];
	request.sg_list = pieces;
	request.num_sge = pieces_for(link->zone, work, pieces);
	post(link, &request);
}

/* Always signalled, as the core has to hear of it soon. With no window, an empty write keeps its place. */
void link_bind(struct conn *conn, const struct work *work, const struct device_region *region)
{
	struct link *link = link_of(conn);
	struct ibv_send_wr request = {.opcode = IBV_WR_RDMA_WRITE};
	request.send_flags = link_number_request(link, false, &request.wr_id);
	if (work->flags & DAT_COMPLETION_BARRIER_FENCE_FLAG)
		request.send_flags |= IBV_SEND_FENCE;
	if (region && region->window) {
		struct ibv_mr *mr = region->handle;
		request.opcode = IBV_WR_BIND_MW;
		request.bind_mw.mw = region->window;
		request.bind_mw.rkey = region->remote_key;
		request.bind_mw.bind_info = (struct ibv_mw_bind_info){mr, region->window_start, mr->length,
		                                                      region->window_access};
		link->has_windows = true;
		link_stop_express(link);
	}
	post(link, &request);
}

void link_request(struct conn *conn, const struct work *work)
{
	static const enum ibv_wr_opcode opcodes[] = {
		[OP_SEND] = IBV_WR_SEND,
		[OP_WRITE] = IBV_WR_RDMA_WRITE,
		[OP_WRITE_IMMEDIATE] = IBV_WR_RDMA_WRITE_WITH_IMM,
		[OP_READ] = IBV_WR_RDMA_READ,
		[OP_FETCH_ADD] = IBV_WR_ATOMIC_FETCH_AND_ADD,
		[OP_COMPARE_SWAP] = IBV_WR_ATOMIC_CMP_AND_SWP,
	};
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
	issue(link_of(conn), work, request);
}

void link_send_datagram(struct conn *conn, const struct work *work, const struct conn *address,
                        uint32_t peer_qpn)
{
	struct ibv_send_wr request = {
		.opcode = IBV_WR_SEND,
		.wr.ud = {.ah = link_of(address)->ah, .remote_qpn = peer_qpn, .remote_qkey = DATAGRAM_QKEY},
	};
	issue(link_of(conn), work, request);
}

/* An empty write needs no key and no receive, and the peer's program never knows of it. */
void link_post_mark(struct link *link)
{
	struct ibv_send_wr *refused, request = {
					     .wr_id = link->posted | TICKET_MARK,
					     .opcode = IBV_WR_RDMA_WRITE,
					     .send_flags = IBV_SEND_SIGNALED,
				     };
	link->owes_mark = link->marks == SPARE_REQUESTS;
	if (!link->owes_mark && !link->refuses && ibv_post_send(link->qp, &request, &refused) == 0) {
		link->marks++;
		link->signalled = link->posted;
	}
}

void link_catch_up(struct conn *conn)
{
	struct link *link = link_of(conn);
	if (!link->qp)
		return;
	link_stop_express(link); /* A disconnect may follow. */
	cq_drain(link->cq);
	if (link->signalled != link->posted && !link->requests_stopped)
		link_post_mark(link);
}

void link_receive(struct conn *conn, const struct work *work)
{
	struct link *link = link_of(conn);
	struct ibv_sge pieces[MAX_SEGMENTS];
	struct ibv_recv_wr *refused, request = {
					     .wr_id = link->plain_receive.wr_id,
					     .sg_list = pieces,
					     .num_sge = pieces_for(link->zone, work, pieces),
				     };
	if (unlikely(ibv_post_recv(link->qp, &request, &refused) != 0))
		link_refused(link);
	else if (link_is_well(link) && !link->has_windows)
		express_allow_receives(link);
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

static void note_failure(struct link *link, const struct ibv_wc *done)
{
	if (done->status == IBV_WC_WR_FLUSH_ERR) {
		link_stall(link);
		return;
	}
	log_debug("%s: queue pair %u: %s", port_name(&link->verbs->port), link->qpn,
	          ibv_wc_status_str(done->status));
	link_break(link);
}

static void report_success(struct link *link)
{
	if (likely(!link->released))
		conn_complete_request(&link->conn);
}

static bool oldest_is_read(const struct link *link)
{
	return !link->released && conn_has_requests(&link->conn) &&
	       conn_request(&link->conn, 0)->op == OP_READ;
}

/*
 * siw reports every request, but others as soon as TCP has them, ahead of earlier reads. A fence on each is
 * no cure: it holds up the answers to the peer's reads too, so two such ends would wait for each other.
 */
static void report_in_order(struct link *link, const struct ibv_wc *done)
{
	if (done->opcode == IBV_WC_RDMA_READ)
		report_success(link);
	else
		link->ahead++;
	for (; link->ahead && !oldest_is_read(link); link->ahead--)
		report_success(link);
	if (link->express.requests)
		express_allow_requests(link);
}

/* Elsewhere requests finish in order, so one completion speaks for all that were posted before it. */
static void complete_request(struct link *link, const struct ibv_wc *done, enum ticket kind)
{
	bool mark = kind == TICKET_MARK, failed = done->status != IBV_WC_SUCCESS;
	link->marks -= mark;
	if (unlikely(link->requests_stopped))
		return;
	bool siw = port_is_siw(&link->verbs->port);
	if (siw) {
		if (!failed && !mark)
			report_in_order(link, done);
	} else if (kind != TICKET_PLAIN) {
		uint64_t end = done->wr_id - kind + (mark || failed ? 0 : TICKET_STEP);
		for (; link->completed != end; link->completed += TICKET_STEP)
			report_success(link);
	} else if (!failed) {
		report_success(link);
	}
	if (unlikely(failed)) {
		link->requests_stopped = true;
		link->peer_gone = done->status == IBV_WC_RETRY_EXC_ERR;
		bool oldest = !mark && !(siw && done->opcode != IBV_WC_RDMA_READ && oldest_is_read(link));
		link->request_status = oldest ? status_of(done->status) : DAT_DTO_ERR_FLUSHED;
		note_failure(link, done);
	} else if (unlikely(link->owes_mark) && mark && !link->settled) {
		link_post_mark(link);
	}
}

/* The program must not see a message on an endpoint that cannot yet answer it. */
static bool hold_back(struct link *link, const struct ibv_wc *done)
{
	struct ibv_wc *early = reallocarray(link->early, link->early_count + 1, sizeof *early);
	if (!early) {
		link->receives_stopped = true;
		link_break(link);
		return false;
	}
	link->early = early;
	early[link->early_count++] = *done;
	timer_start(link->verbs->transport.loop, &link->errand, 0);
	return true;
}

static struct arrival take_arrival(struct link *link, const struct ibv_wc *done)
{
	/* rxe sets the kernel's flag for this, which here is about the checksums of datagrams. */
	unsigned invalidated = IBV_WC_WITH_INV | IBV_WC_IP_CSUM_OK;
	if (unlikely(link->has_windows) && done->status == IBV_WC_SUCCESS && done->wc_flags & invalidated)
		conn_invalidated(&link->conn, done->invalidated_rkey);
	bool immediate = done->status == IBV_WC_SUCCESS && done->opcode == IBV_WC_RECV_RDMA_WITH_IMM;
	/* A completion does not say whether it was solicited. To wake too often is the lesser fault. */
	return (struct arrival){done->byte_len, immediate ? done->imm_data : 0, immediate, true};
}

static void complete_receive(struct link *link, const struct ibv_wc *done)
{
	if (unlikely(link->released || link->receives_stopped))
		return;
	if (unlikely(done->status != IBV_WC_SUCCESS)) {
		link->receives_stopped = true;
		link->receive_status = status_of(done->status);
		note_failure(link, done);
	} else if (unlikely(!link->established)) {
		hold_back(link, done);
	} else {
		conn_complete_receive(&link->conn, take_arrival(link, done));
	}
}

static void complete_shared(struct shared_receive *receive, const struct ibv_wc *done)
{
	struct link *link = srq_find_link(receive->srq, done->qp_num);
	if (link && !link->released && link->established) {
		srq_recycle(receive);
		conn_complete_shared(&link->conn, receive->cookie, status_of(done->status),
		                     take_arrival(link, done));
		if (done->status != IBV_WC_SUCCESS) {
			link->receives_stopped = true;
			note_failure(link, done);
		}
	} else if (!link || link->released || done->status != IBV_WC_SUCCESS || !hold_back(link, done)) {
		srq_post(receive);
	}
}

void link_complete(struct cq *cq, const struct ibv_wc *done)
{
	enum ticket kind = done->wr_id % TICKET_KINDS;
	void *address = (void *)(uintptr_t)(done->wr_id - kind);
	if (kind == TICKET_SHARED)
		complete_shared(address, done);
	else if (kind == TICKET_RECEIVE)
		complete_receive(address, done);
	else
		complete_request(kind == TICKET_PLAIN ? address : cq_link(cq, done->wr_id), done, kind);
}
