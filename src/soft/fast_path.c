#include "soft/fast_path.h"

#include "base/mem/copy.h"
#include "core/event/dequeue.h"
#include "core/transfer/completion.h"
#include "core/transfer/post.h"
#include "soft/zero_copy.h"

#include <sys/param.h>

DAT_PROVIDER soft_ep_calls, soft_evd_calls;

static inline bool is_small(DAT_COUNT count, const DAT_LMR_TRIPLET *segments)
{
	return count == 1 && segments && segments->segment_length <= INLINE_BYTES;
}

/* Whether a small request needs no look at keys, fences or other requests before it goes to the transport. */
static inline bool has_fast_path(const struct ep *ep, const DAT_LMR_TRIPLET *segment,
                                 DAT_COMPLETION_FLAGS flags)
{
	const struct queue *queue = &ep->requests;
	return segment->virtual_address && !(flags & ~(unsigned)DAT_COMPLETION_SUPPRESS_FLAG) &&
	       ep->state == DAT_EP_STATE_CONNECTED && !ep_is_datagram(ep) && ep->issued == queue->count &&
	       queue->count + queue->lent < MIN(queue->depth, queue->capacity) && queue->max_segments &&
	       !atomic_load_explicit(&soft_of(ep->ia)->zero_based_lmrs, memory_order_relaxed);
}

OUT_OF_LINE static DAT_RETURN send_off_and_leave(struct ep *ep, struct bias *bias)
{
	bias_keep(bias);
	soft_send(ep->conn);
	object_unlock(ep);
	return DAT_SUCCESS;
}

static inline DAT_RETURN post_small(struct ep *ep, struct bias *bias, enum op op,
                                    const DAT_LMR_TRIPLET *segment, DAT_DTO_COOKIE cookie,
                                    const DAT_RMR_TRIPLET *remote, DAT_COMPLETION_FLAGS flags)
{
	uint32_t length = segment->segment_length;
	struct work *work = queue_at(&ep->requests, ep->requests.count);
	queue_push(&ep->requests);
	count_post(ep, op, length);
	work->cookie = cookie.as_64;
	work->remote_address = op == OP_SEND ? 0 : remote->virtual_address;
	work->remote_key = op == OP_SEND ? 0 : remote->rmr_context;
	work->length = length;
	work->op = (uint8_t)op;
	work->flags = (uint8_t)flags;
	work->storage = STORED_INLINE;
	copy_small(work->bytes, (const void *)(uintptr_t)segment->virtual_address, length);

	struct conn *conn = ep->conn;
	const struct soft_transport_ops *ops = soft_ops(conn->transport);
	if (unlikely(!ops->send_small || list_empty(&conn->source.hot) || !ops->send_small(conn, work)))
		return send_off_and_leave(ep, bias);
	ep->conn->source.idleness = 0;
	ep->issued++;
	bias_leave(bias);
	return DAT_SUCCESS;
}

FAST_PATH static DAT_RETURN post_send(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
                                      DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	struct bias *bias = NULL;
	if (likely(is_small(count, segments) && object_enter(handle, &bias) &&
	           has_fast_path(handle, segments, flags)))
		return post_small(handle, bias, OP_SEND, segments, cookie, NULL, flags);
	if (bias)
		bias_leave(bias);
	return dp_ep_post_send(handle, count, segments, cookie, flags);
}

/* First of all: taking the line from a peer that watches it lasts longer than all the checks. */
static inline bool fetch_if_mapped(const struct ep *ep, const DAT_RMR_TRIPLET *remote)
{
	if (!ep->conn || !soft_ops(ep->conn->transport)->zero_copy)
		return false;
	const struct zero_copy_conn *own = zero_copy_conn_of(ep->conn);
	if (own->mapped_key != remote->rmr_context || !own->mapped_key)
		return false;
	__builtin_prefetch((void *)((uintptr_t)remote->virtual_address + own->mapped_shift), 1);
	return true;
}

/* A write that is over before its post returns needs no place in the queue. */
FAST_PATH OUT_OF_LINE static DAT_RETURN write_now(struct ep *ep, struct bias *bias,
                                                  const DAT_LMR_TRIPLET *segment, DAT_DTO_COOKIE cookie,
                                                  const DAT_RMR_TRIPLET *remote, DAT_COMPLETION_FLAGS flags)
{
	struct conn *conn = ep->conn;
	uint32_t length = segment->segment_length;
	uint8_t bytes[INLINE_BYTES]; /* Within one process, the source may overlap the target. */
	copy_small(bytes, (const void *)(uintptr_t)segment->virtual_address, length);
	if (unlikely(!length ||
	             !soft_ops(conn->transport)
	                      ->zero_copy->write_now(conn, remote->virtual_address, bytes, length)))
		return post_small(ep, bias, OP_WRITE, segment, cookie, remote, flags);
	bias_keep(bias);
	source_heat(&conn->source);
	count_post(ep, OP_WRITE, length);
	const struct work work = {
		.cookie = cookie.as_64, .length = length, .op = OP_WRITE, .flags = (uint8_t)flags};
	report_request(ep, &work, DAT_DTO_SUCCESS);
	object_unlock(ep);
	return DAT_SUCCESS;
}

FAST_PATH static DAT_RETURN post_write(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
                                       DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
                                       DAT_COMPLETION_FLAGS flags)
{
	struct ep *ep = handle;
	struct bias *bias = NULL;
	if (likely(remote && object_enter(handle, &bias))) {
		bool mapped = fetch_if_mapped(ep, remote);
		if (likely(is_small(count, segments) && has_fast_path(ep, segments, flags)))
			return mapped && !ep->requests.count
			               ? write_now(ep, bias, segments, cookie, remote, flags)
			               : post_small(ep, bias, OP_WRITE, segments, cookie, remote, flags);
	}
	if (bias)
		bias_leave(bias);
	return dp_ep_post_rdma_write(handle, count, segments, cookie, remote, flags);
}

/* Whether one more receive needs nothing but writing down. */
static bool takes_receive_quietly(const struct ep *ep)
{
	const struct queue *queue = &ep->inbox.queue;
	return ep->state == DAT_EP_STATE_CONNECTED && !ep->srq &&
	       queue->count + queue->lent < MIN(queue->depth, queue->capacity) &&
	       list_empty(&ep->inbox.starving) && (ep->soft_watermark & ep->hard_watermark) == NO_WATERMARK;
}

FAST_PATH static DAT_RETURN post_receive(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
                                         DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	struct ep *ep = handle;
	struct bias *bias = NULL;
	if (unlikely(count != 1 || !segments || flags || !object_enter(handle, &bias) ||
	             !takes_receive_quietly(ep))) {
		if (bias)
			bias_leave(bias);
		return dp_ep_post_recv(handle, count, segments, cookie, flags);
	}
	struct queue *queue = &ep->inbox.queue;
	count_post(ep, OP_RECEIVE, describe_receive(queue_at(queue, queue->count), 1, segments, cookie));
	queue_push(queue);
	bias_leave(bias);
	return DAT_SUCCESS;
}

__attribute__((constructor)) static void fill_tables(void)
{
	soft_ep_calls = soft_evd_calls = core_calls;
	soft_ep_calls.ep_post_send_func = post_send;
	soft_ep_calls.ep_post_rdma_write_func = post_write;
	soft_ep_calls.ep_post_recv_func = post_receive;
	soft_evd_calls.evd_dequeue_func = evd_dequeue_fast;
}
