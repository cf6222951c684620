#include "transport/verbs/qp/fast_path.h"

#include "core/calls.h"
#include "core/event/dequeue.h"
#include "transport/verbs/qp/transfer.h"

DAT_PROVIDER fast_ep_calls, fast_evd_calls;

/* Read at run time, so that the general calls do not become part of the fast ones. */
static const DAT_PROVIDER *volatile general = &core_calls;

static enum ibv_wr_opcode opcode_of(enum op op)
{
	return op == OP_SEND ? IBV_WR_SEND : IBV_WR_RDMA_WRITE;
}

void fast_init(struct qp *qp)
{
	for (enum op op = OP_SEND; op <= OP_WRITE; op++) {
		qp->plain[op][false] = qp->plain[op][true] = (struct ibv_send_wr){
			.wr_id = (uintptr_t)qp | WR_PLAIN,
			.num_sge = 1,
			.opcode = opcode_of(op),
			.send_flags = IBV_SEND_SIGNALED,
		};
		qp->plain[op][true].send_flags |= IBV_SEND_INLINE;
	}
	qp->numbered.num_sge = 1;
	qp->plain_receive = (struct ibv_recv_wr){.wr_id = (uintptr_t)qp | WR_RECEIVE, .num_sge = 1};
}

static struct domain *domain_of(const void *object)
{
	return member_domain(&((const struct object *)object)->member);
}

/* Nobody may have been woken. */
static DAT_RETURN fast_leave(struct bias *bias)
{
	bias_leave(bias);
	DAT_RETURN status = DAT_SUCCESS;
	__asm__("" : "+r"(status)); /* Or gcc saves an argument that it knows to be 0, to return that. */
	return status;
}

/* Records what a flush or a completion needs. The device has the rest. */
static void fast_queue(struct ep *ep, enum op op, DAT_DTO_COOKIE cookie, uint64_t length,
                       DAT_COMPLETION_FLAGS flags)
{
	struct queue *queue = op == OP_RECEIVE ? &ep->inbox.queue : &ep->requests;
	struct work *work = queue_at(queue, queue->count);
	work->cookie = cookie.as_64;
	if (op == OP_RECEIVE) {
		work->skipped = 0;
	} else {
		work->length = (uint32_t)length;
		work->op = (uint8_t)op;
		work->flags = (uint8_t)flags;
		work->storage = STORED_IN_SEGMENTS; /* With these two it is one plain store. */
		work->segment_count = 0;
	}
	queue_push(queue);
	count_post(ep, op, (uint32_t)length);
}

/* The source to poll, if there is just that to do for a dequeue. */
static struct source *fast_source(struct domain *domain, const struct evd *evd)
{
	atomic_store_explicit(&domain->renewed, true, memory_order_relaxed);
	return unlikely(evd->count | (uintptr_t)evd->waiter | (uintptr_t)evd->cno) ? NULL : domain->sole;
}

static void fast_report(struct ep *ep, struct queue *queue, DAT_DTOS operation, uint32_t length,
                        struct evd *evd, DAT_EVENT *event)
{
	DAT_DTO_COOKIE cookie = {.as_64 = queue_at(queue, 0)->cookie};
	evd->fast_dequeues++;
	event->event_number = DAT_DTO_COMPLETION_EVENT;
	event->evd_handle = evd;
	DAT_DTO_COMPLETION_EVENT_DATA *data = &event->event_data.dto_completion_event_data;
	data->ep_handle = ep;
	data->user_cookie = cookie;
	data->status = DAT_DTO_SUCCESS;
	data->transfered_length = length;
	data->operation = operation;
	data->rmr_context = 0;
	queue_pop(queue);
}

/* These hand a plain send, write or receive, the oldest, to the program as a success. `evd` is its EVD. */

static void fast_report_request(struct ep *ep, struct evd *evd, DAT_EVENT *event)
{
	_Static_assert((int)OP_SEND == DAT_DTO_SEND && (int)OP_WRITE == DAT_DTO_RDMA_WRITE, "they convert");
	const struct work *work = queue_at(&ep->requests, 0);
	fast_report(ep, &ep->requests, (DAT_DTOS)work->op, work->length, evd, event);
}

static void fast_report_receive(struct ep *ep, uint32_t length, struct evd *evd, DAT_EVENT *event)
{
	ep->counters[DCNT_EP_RECV]++;
	ep->counters[DCNT_EP_RECV_DATA] += length;
	fast_report(ep, &ep->inbox.queue, DAT_DTO_RECEIVE, length, evd, event);
}

/*
 * Every way off the fast path is a jump to a function of its own, with the arguments where they are. And
 * what has to outlast a verb lies beside the verb's own output. So the path saves no registers.
 */

struct posting {
	union {
		struct ibv_send_wr *request;
		struct ibv_recv_wr *receive;
	} refused;
	struct bias *bias;
	struct qp *qp;
};

OUT_OF_LINE static DAT_RETURN leave_refused(struct qp *qp, struct bias *bias)
{
	qp_refused(qp);
	return fast_leave(bias);
}

/* A write has `remote`. */
static DAT_RETURN issue(struct ep *ep, struct bias *bias, struct ibv_send_wr *request,
                        const DAT_LMR_TRIPLET *segment, DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
                        DAT_COMPLETION_FLAGS flags)
{
	struct qp *qp = qp_of(ep->conn);
	uint64_t length = segment->segment_length;
	struct posting posting;
	posting.bias = bias;
	posting.qp = qp;
	request->sg_list = pieces_of(segment);
	if (remote) {
		request->wr.rdma.remote_addr = remote->virtual_address;
		request->wr.rdma.rkey = remote->rmr_context;
	}
	fast_queue(ep, remote ? OP_WRITE : OP_SEND, cookie, length, flags);
	if (unlikely(ibv_post_send(qp->handle, request, &posting.refused.request) != 0))
		return leave_refused(posting.qp, posting.bias);
	return fast_leave(posting.bias);
}

static bool takes_length(const struct qp *qp, uint32_t length)
{
	return length - 1 < qp->longest_message;
}

/* For a request that is suppressed, or follows one that is. It passes on what it cannot take either. */
FAST_PATH OUT_OF_LINE static DAT_RETURN post_numbered(struct ep *ep, struct bias *bias,
                                                      DAT_LMR_TRIPLET *segment, DAT_DTO_COOKIE cookie,
                                                      const DAT_RMR_TRIPLET *remote,
                                                      DAT_COMPLETION_FLAGS flags)
{
	struct qp *qp = qp_of(ep->conn);
	if (unlikely((unsigned)flags > DAT_COMPLETION_SUPPRESS_FLAG ||
	             ep->requests.count >= qp->fast.requests || !takes_length(qp, segment->segment_length))) {
		fast_leave(bias);
		return remote ? general->ep_post_rdma_write_func(ep, 1, segment, cookie, remote, flags)
		              : general->ep_post_send_func(ep, 1, segment, cookie, flags);
	}
	struct ibv_send_wr *request = &qp->numbered;
	request->opcode = opcode_of(remote ? OP_WRITE : OP_SEND);
	request->send_flags = qp_number_request(qp, flags, &request->wr_id) |
	                      (qp_inlines(qp, segment->segment_length) ? IBV_SEND_INLINE : 0);
	return issue(ep, bias, request, segment, cookie, remote, flags);
}

static DAT_RETURN post(struct ep *ep, struct bias *bias, DAT_LMR_TRIPLET *segment, DAT_DTO_COOKIE cookie,
                       const DAT_RMR_TRIPLET *remote, DAT_COMPLETION_FLAGS flags)
{
	struct qp *qp = qp_of(ep->conn);
	struct ibv_send_wr *plain = qp->plain[remote ? OP_WRITE : OP_SEND];
	if (unlikely(flags) || unlikely(ep->requests.count >= qp->fast.plain_requests))
		return post_numbered(ep, bias, segment, cookie, remote, flags);
	if (qp_inlines(qp, segment->segment_length))
		return issue(ep, bias, &plain[true], segment, cookie, remote, 0);
	if (likely(takes_length(qp, segment->segment_length)))
		return issue(ep, bias, &plain[false], segment, cookie, remote, 0);
	return post_numbered(ep, bias, segment, cookie, remote, flags);
}

OUT_OF_LINE static DAT_RETURN send_generally(struct ep *ep, struct bias *bias, DAT_LMR_TRIPLET *segment,
                                             DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	fast_leave(bias);
	return general->ep_post_send_func(ep, 1, segment, cookie, flags);
}

FAST_PATH static DAT_RETURN post_send(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
                                      DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	struct ep *ep = handle;
	struct biased_lock *lock = &domain_of(ep)->lock;
	struct bias *bias = likely(count == 1) ? biased_to_self(lock) : NULL;
	if (unlikely(!bias))
		return general->ep_post_send_func(ep, count, segments, cookie, flags);
	if (unlikely(!bias_enter(lock, bias)) || unlikely(!ep->conn) || unlikely(!segments))
		return send_generally(ep, bias, segments, cookie, flags);
	return post(ep, bias, segments, cookie, NULL, flags);
}

OUT_OF_LINE static DAT_RETURN write_generally(struct ep *ep, struct bias *bias, DAT_LMR_TRIPLET *segment,
                                              DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
                                              DAT_COMPLETION_FLAGS flags)
{
	fast_leave(bias);
	return general->ep_post_rdma_write_func(ep, 1, segment, cookie, remote, flags);
}

FAST_PATH static DAT_RETURN post_write(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
                                       DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
                                       DAT_COMPLETION_FLAGS flags)
{
	struct ep *ep = handle;
	struct biased_lock *lock = &domain_of(ep)->lock;
	struct bias *bias = likely(count == 1) ? biased_to_self(lock) : NULL;
	if (unlikely(!bias))
		return general->ep_post_rdma_write_func(ep, count, segments, cookie, remote, flags);
	if (unlikely(!bias_enter(lock, bias)) || unlikely(!remote) || unlikely(!ep->conn) ||
	    unlikely(!segments))
		return write_generally(ep, bias, segments, cookie, remote, flags);
	return post(ep, bias, segments, cookie, remote, flags);
}

OUT_OF_LINE static DAT_RETURN receive_generally(struct ep *ep, struct bias *bias, DAT_LMR_TRIPLET *segment,
                                                DAT_DTO_COOKIE cookie)
{
	fast_leave(bias);
	return general->ep_post_recv_func(ep, 1, segment, cookie, DAT_COMPLETION_DEFAULT_FLAG);
}

FAST_PATH static DAT_RETURN post_receive(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
                                         DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	struct ep *ep = handle;
	struct biased_lock *lock = &domain_of(ep)->lock;
	struct bias *bias = likely(count == 1) ? biased_to_self(lock) : NULL;
	if (unlikely(!bias) || unlikely((unsigned)flags > DAT_COMPLETION_SUPPRESS_FLAG))
		return general->ep_post_recv_func(ep, count, segments, cookie, flags);
	if (unlikely(!bias_enter(lock, bias)) || unlikely(!ep->conn) || unlikely(!segments) ||
	    unlikely(!segments->segment_length) ||
	    unlikely(ep->inbox.queue.count >= qp_of(ep->conn)->fast.receives))
		return receive_generally(ep, bias, segments, cookie);
	struct qp *qp = qp_of(ep->conn);
	struct posting posting;
	posting.bias = bias;
	posting.qp = qp;
	qp->plain_receive.sg_list = pieces_of(segments);
	fast_queue(ep, OP_RECEIVE, cookie, segments->segment_length, 0);
	if (unlikely(ibv_post_recv(qp->handle, &qp->plain_receive, &posting.refused.receive) != 0))
		return leave_refused(posting.qp, posting.bias);
	return fast_leave(posting.bias);
}

struct polling {
	struct ibv_wc done;
	struct bias *bias;
	struct evd *evd;
	DAT_EVENT *event;
};

static struct cq *cq_of(struct source *source)
{
	return container_of(source, struct cq, source);
}

OUT_OF_LINE static DAT_RETURN complete_generally(struct polling polling)
{
	bias_keep(polling.bias);
	qp_complete(cq_of(domain_of(polling.evd)->sole), &polling.done);
	return evd_dequeue_locked(polling.evd, polling.event);
}

FAST_PATH OUT_OF_LINE static DAT_RETURN leave_empty(struct bias *bias, struct evd *evd)
{
	bias_keep(bias);
	if (evd->fast_dequeues)
		evd_count_fast_path(evd);
	evd->counters[DCNT_EVD_DEQUEUE]++;
	evd->counters[DCNT_EVD_DEQUEUE_POLL]++;
	return evd_dequeue_nothing(evd);
}

/* The fast path is for a success of a queue pair's oldest operation, which this EVD is to report plainly. */
static DAT_RETURN report(const struct polling *polling)
{
	const struct ibv_wc *done = &polling->done;
	struct evd *evd = polling->evd;
	if (unlikely(done->status != IBV_WC_SUCCESS))
		return complete_generally(*polling);
	const struct qp *qp = (struct qp *)(uintptr_t)done->wr_id;
	if (likely(done->wr_id % WR_KINDS == WR_PLAIN)) {
		if (unlikely(qp->fast.request_evd != evd))
			return complete_generally(*polling);
		fast_report_request(qp->conn.ep, evd, polling->event);
		return fast_leave(polling->bias);
	}
	qp = (struct qp *)(uintptr_t)(done->wr_id - WR_RECEIVE);
	if (unlikely((uintptr_t)qp % WR_KINDS) || unlikely(qp->fast.receive_evd != evd) ||
	    unlikely(done->opcode != IBV_WC_RECV))
		return complete_generally(*polling);
	fast_report_receive(qp->conn.ep, done->byte_len, evd, polling->event);
	return fast_leave(polling->bias);
}

OUT_OF_LINE static DAT_RETURN dequeue_generally(struct evd *evd, DAT_EVENT *event, struct bias *bias)
{
	fast_leave(bias);
	return evd_dequeue_fast(evd, event);
}

FAST_PATH static DAT_RETURN dequeue(DAT_EVD_HANDLE evd, DAT_EVENT *event)
{
	struct domain *domain = domain_of(evd);
	struct bias *bias = biased_to_self(&domain->lock);
	if (unlikely(!bias) || unlikely(!event))
		return general->evd_dequeue_func(evd, event);
	struct source *source = likely(bias_enter(&domain->lock, bias)) ? fast_source(domain, evd) : NULL;
	if (unlikely(!source))
		return dequeue_generally(evd, event, bias);
	struct polling polling;
	polling.bias = bias;
	polling.evd = evd;
	polling.event = event;
	if (ibv_poll_cq(cq_of(source)->queue, 1, &polling.done) <= 0)
		return leave_empty(polling.bias, polling.evd);
	return report(&polling);
}

__attribute__((constructor)) static void fill_tables(void)
{
	fast_ep_calls = fast_evd_calls = core_calls;
	fast_ep_calls.ep_post_send_func = post_send;
	fast_ep_calls.ep_post_rdma_write_func = post_write;
	fast_ep_calls.ep_post_recv_func = post_receive;
	fast_evd_calls.evd_dequeue_func = dequeue;
}
