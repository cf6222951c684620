/* The queue half of transfer.h. */
#include "soft/queues.h"

#include "core/transfer/completion.h"
#include "core/transfer/watermark.h"
#include "soft/soft.h"
#include "soft/transfer.h"

#include <sys/param.h>

enum { DATAGRAM_HEADER_BYTES = 40 }; /* Where InfiniBand puts its routing header in a UD receive. */

static bool fenced(const struct ep *ep)
{
	for (uint32_t i = ep->issued; i > 0; i--)
		if (op_fills_local_memory(queue_at(&ep->requests, i - 1)->op))
			return true;
	return false;
}

const struct work *conn_next_request(struct conn *conn)
{
	const struct ep *ep = conn->ep;
	if (ep->issued == ep->requests.count)
		return NULL;
	const struct work *work = queue_at(&ep->requests, ep->issued);
	if (unlikely(work->flags & DAT_COMPLETION_BARRIER_FENCE_FLAG) && ep->reads && fenced(ep))
		return NULL;
	return unlikely(work->op == OP_BIND) ? NULL : work;
}

const struct work *conn_newest_request(const struct conn *conn)
{
	return queue_at(&conn->ep->requests, conn->ep->requests.count - 1);
}

void conn_mark_issued(struct conn *conn)
{
	conn->ep->issued++;
}

uint32_t conn_max_reads(const struct conn *conn)
{
	return (uint32_t)conn->ep->attributes.max_rdma_read_out;
}

uint32_t conn_issued(const struct conn *conn)
{
	return conn->ep->issued;
}

const struct work *conn_request(const struct conn *conn, uint32_t number)
{
	return queue_at(&conn->ep->requests, number);
}

void conn_rewind(struct conn *conn)
{
	conn->ep->issued = 0;
}

/* Transports are held at a bind until it is the oldest request. */
OUT_OF_LINE static void finish_binds(struct ep *ep)
{
	while (ep->requests.count && queue_at(&ep->requests, 0)->op == OP_BIND && !ep->issued)
		ep_complete_requests(ep, 1);
}

void conn_complete_requests(struct conn *conn, uint32_t count)
{
	struct ep *ep = conn->ep;
	ep->issued -= count;
	ep_complete_requests(ep, count);
	if (unlikely(ep->unusual_requests))
		finish_binds(ep);
}

void queues_request(struct conn *conn, struct work *work)
{
	(void)work;
	soft_send(conn);
}

void queues_bind(struct conn *conn, struct work *work, struct region *window)
{
	(void)work;
	(void)window;
	finish_binds(conn->ep);
}

OUT_OF_LINE static const struct work *borrow_receive(struct ep *ep)
{
	if (!ep->supply->queue.count) {
		ep_starve(ep);
		return NULL;
	}
	if (!ep_may_hold(ep, 1))
		return NULL;
	queue_lend(&ep->supply->queue, &ep->inbox.queue);
	if (ep->owner->srq)
		srq_check_watermark(ep->owner->srq);
	struct work *work = queue_at(&ep->inbox.queue, 0);
	if (ep_is_datagram(ep)) {
		work->skipped = MIN(work->length, (uint32_t)DATAGRAM_HEADER_BYTES);
		/* No more than the MTU, so that whatever was begun also fits the bin of an orphaned path. */
		work->length = MIN(work->length - work->skipped, ep->ia->adapter.datagram_mtu);
	}
	return work;
}

const struct work *conn_receive(struct conn *conn)
{
	struct ep *ep = conn->ep;
	if (unlikely(!ep->inbox.queue.count))
		return borrow_receive(ep);
	const struct work *receive = queue_at(&ep->inbox.queue, 0);
	/* Spares the responder two tests. */
	if (!receive || receive->op != OP_RECEIVE)
		__builtin_unreachable();
	return receive;
}

void conn_complete_receive(struct conn *conn, struct arrival arrival)
{
	ep_complete_receive(conn->ep, arrival);
}

/* In the order in which they began to wait, for as long as the receives last. */
OUT_OF_LINE static void feed_starving(struct inbox *inbox)
{
	while (inbox->queue.count && !list_empty(&inbox->starving)) {
		struct ep *ep = container_of(inbox->starving.next, struct ep, starving);
		ep_stop_starving(ep);
		conn_receive(ep->conn); /* Now, or whoever is polled first would take them all. */
		source_resume(&ep->conn->source);
	}
}

void queues_receive(struct ep *ep)
{
	if (unlikely(!list_empty(&ep->inbox.starving)))
		feed_starving(&ep->inbox);
}

int queues_receive_shared(struct srq *srq)
{
	if (unlikely(!list_empty(&srq->inbox.starving)))
		feed_starving(&srq->inbox);
	return 0;
}
