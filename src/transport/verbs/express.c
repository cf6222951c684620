/* The calls that a busy program makes, cut down to little more than their verbs. See core/express.h. */
#include "core/express.h"

#include "transport/verbs/link.h"

DAT_PROVIDER express_ep_calls, express_evd_calls;

/* Read at run time, so that the general calls do not become part of the express ones. */
static const DAT_PROVIDER *volatile general = &core_calls;

/* Every way off the express path is a jump to a function of its own, so that the path saves few registers. */

OUT_OF_LINE static DAT_RETURN send_generally(struct ep *ep, struct seat *seat, DAT_LMR_TRIPLET *segment,
                                             DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	express_leave(seat);
	return general->ep_post_send_func(ep, 1, segment, cookie, flags);
}

OUT_OF_LINE static DAT_RETURN write_generally(struct ep *ep, struct seat *seat, DAT_LMR_TRIPLET *segment,
                                              DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
                                              DAT_COMPLETION_FLAGS flags)
{
	express_leave(seat);
	return general->ep_post_rdma_write_func(ep, 1, segment, cookie, remote, flags);
}

OUT_OF_LINE static DAT_RETURN receive_generally(struct ep *ep, struct seat *seat, DAT_LMR_TRIPLET *segment,
                                                DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	express_leave(seat);
	return general->ep_post_recv_func(ep, 1, segment, cookie, flags);
}

OUT_OF_LINE static DAT_RETURN dequeue_generally(struct evd *evd, DAT_EVENT *event, struct seat *seat)
{
	express_leave(seat);
	return general->evd_dequeue_func(evd, event);
}

OUT_OF_LINE static DAT_RETURN leave_refused(struct seat *seat, struct link *link)
{
	link_refused(link);
	return express_leave(seat);
}

static struct domain *domain_of(const void *object)
{
	return member_domain(&((const struct object *)object)->member);
}

static bool is_plain(const DAT_LMR_TRIPLET *segments, DAT_COMPLETION_FLAGS flags)
{
	return likely(segments) && likely((unsigned)flags <= DAT_COMPLETION_SUPPRESS_FLAG);
}

static bool takes_request(const struct ep *ep, const DAT_LMR_TRIPLET *segment, DAT_COMPLETION_FLAGS flags)
{
	if (unlikely(!ep->conn))
		return false;
	const struct link *link = link_of(ep->conn);
	if (unlikely(!segment) || unlikely(ep->requests.count >= link->express_requests))
		return false;
	return likely(segment->segment_length - 1 < link->longest_message) && is_plain(segment, flags);
}

static DAT_RETURN issue(struct ep *ep, struct seat *seat, enum op op, const DAT_LMR_TRIPLET *segment,
                        DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	struct link *link = link_of(ep->conn);
	uint32_t length = segment->segment_length;
	struct ibv_send_wr *request = &link->request;
	request->sg_list = pieces_of(segment);
	request->opcode = op == OP_SEND ? IBV_WR_SEND : IBV_WR_RDMA_WRITE;
	express_queue(ep, op, cookie, length, flags);
	unsigned signalled = unlikely(flags)
	                             ? link_number_request(link, TICKET_REQUEST, true, &request->wr_id)
	                             : link_number_request(link, TICKET_PLAIN, false, &request->wr_id);
	request->send_flags = length < link->inline_below ? signalled | IBV_SEND_INLINE : signalled;
	if (unlikely(ibv_post_send(link->qp, request, &link->refused) != 0))
		return leave_refused(seat, link);
	return express_leave(seat);
}

FAST_PATH static DAT_RETURN post_send(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
                                      DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	struct biased_lock *lock = &domain_of(ep)->lock;
	struct seat *seat = biased_own_seat(lock);
	if (unlikely(!seat) || unlikely(count != 1))
		return general->ep_post_send_func(ep, count, segments, cookie, flags);
	if (unlikely(!biased_take_seat(lock, seat) || !takes_request(ep, segments, flags)))
		return send_generally(ep, seat, segments, cookie, flags);
	return issue(ep, seat, OP_SEND, segments, cookie, flags);
}

FAST_PATH static DAT_RETURN post_write(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
                                       DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
                                       DAT_COMPLETION_FLAGS flags)
{
	struct biased_lock *lock = &domain_of(ep)->lock;
	struct seat *seat = biased_own_seat(lock);
	if (unlikely(!seat) || unlikely(count != 1))
		return general->ep_post_rdma_write_func(ep, count, segments, cookie, remote, flags);
	if (unlikely(!biased_take_seat(lock, seat) || !remote || !takes_request(ep, segments, flags)))
		return write_generally(ep, seat, segments, cookie, remote, flags);
	struct ibv_send_wr *request = &link_of(((struct ep *)ep)->conn)->request;
	request->wr.rdma.remote_addr = remote->virtual_address;
	request->wr.rdma.rkey = remote->rmr_context;
	return issue(ep, seat, OP_WRITE, segments, cookie, flags);
}

FAST_PATH static DAT_RETURN post_receive(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
                                         DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	struct ep *ep = handle;
	struct biased_lock *lock = &domain_of(ep)->lock;
	struct seat *seat = biased_own_seat(lock);
	if (unlikely(!seat) || unlikely(count != 1))
		return general->ep_post_recv_func(ep, count, segments, cookie, flags);
	if (unlikely(!biased_take_seat(lock, seat) || !is_plain(segments, flags) || !ep->conn ||
	             ep->inbox.queue.count >= link_of(ep->conn)->express_receives))
		return receive_generally(ep, seat, segments, cookie, flags);
	struct link *link = link_of(ep->conn);
	express_queue(ep, OP_RECEIVE, cookie, segments->segment_length, flags);
	if (unlikely(link_post_receive(link, segments, 1) != 0))
		return leave_refused(seat, link);
	return express_leave(seat);
}

/* False unless it is a success of a link's oldest operation, of which this EVD is to hear in the plain way.
 */
static bool report(const struct cq *cq, struct evd *evd, DAT_EVENT *event)
{
	const struct ibv_wc *done = &cq->latest;
	if (unlikely(done->status != IBV_WC_SUCCESS || done->wr_id % TICKET_KINDS > TICKET_RECEIVE))
		return false;
	struct link *link = cq_link(cq, done->wr_id);
	if (unlikely(done->wr_id != link->completed))
		return done->opcode == IBV_WC_RECV && link->express_receives &&
		       express_report_receive(link->conn.ep, done->byte_len, evd, event);
	if (unlikely(!link->express_requests || !express_report_request(link->conn.ep, evd, event)))
		return false;
	link->completed += TICKET_STEP;
	return true;
}

OUT_OF_LINE static DAT_RETURN complete_generally(struct evd *evd, DAT_EVENT *event, struct seat *seat,
                                                 struct cq *cq)
{
	express_slow_down(seat);
	link_complete(cq, &cq->latest);
	return evd_dequeue_locked(evd, event);
}

FAST_PATH static DAT_RETURN dequeue(DAT_EVD_HANDLE evd, DAT_EVENT *event)
{
	struct domain *domain = domain_of(evd);
	struct seat *seat = biased_own_seat(&domain->lock);
	if (unlikely(!seat) || unlikely(!event))
		return general->evd_dequeue_func(evd, event);
	struct source *source =
		likely(biased_take_seat(&domain->lock, seat)) ? express_source(domain, evd) : NULL;
	if (unlikely(!source))
		return dequeue_generally(evd, event, seat);
	struct cq *cq = container_of(source, struct cq, source);
	if (ibv_poll_cq(cq->queue, 1, &cq->latest) <= 0)
		return express_leave_empty(seat, evd);
	if (unlikely(!report(cq, evd, event)))
		return complete_generally(evd, event, seat, cq);
	return express_leave(seat);
}

/* In a forked child the parent's handles look alive, and only the general calls know better. */
static void withdraw(void)
{
	express_ep_calls = express_evd_calls = core_calls;
}

__attribute__((constructor)) static void fill_tables(void)
{
	withdraw();
	if (pthread_atfork(NULL, NULL, withdraw) != 0)
		return;
	express_ep_calls.ep_post_send_func = post_send;
	express_ep_calls.ep_post_rdma_write_func = post_write;
	express_ep_calls.ep_post_recv_func = post_receive;
	express_evd_calls.evd_dequeue_func = dequeue;
}
