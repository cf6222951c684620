/* From a call to a queued operation. */
#include "core/post.h"

#include "base/mem/copy.h"
#include "core/calls.h"
#include "core/completion.h"
#include "core/connection.h"
#include "core/watermark.h"

#include <sys/param.h>

static DAT_RETURN check_segments(const struct queue *queue, DAT_COUNT count, const DAT_LMR_TRIPLET *segments)
{
	if (unlikely((uint32_t)count > queue->max_segments))
		return BAD_ARGUMENT(2);
	return unlikely(count && !segments) ? BAD_ARGUMENT(3) : DAT_SUCCESS;
}

/* Returns their total length. */
static uint64_t copy_segments(struct work *work, DAT_COUNT count, const DAT_LMR_TRIPLET *segments)
{
	uint64_t length = 0;
	for (DAT_COUNT i = 0; i < count; i++) {
		/* By field, as the caller has just stored them: see copy_words(). */
		work->segments[i].virtual_address = segments[i].virtual_address;
		work->segments[i].segment_length = segments[i].segment_length;
		work->segments[i].lmr_context = segments[i].lmr_context;
		length += segments[i].segment_length;
	}
	work->segment_count = (uint8_t)count;
	work->storage = STORED_IN_SEGMENTS;
	return length;
}

OUT_OF_LINE static bool names_offsets(const struct ep *ep, const struct work *work)
{
	for (uint32_t i = 0; i < work->segment_count; i++) {
		const struct region *region =
			region_find_for(&ep->object, ep->ia, work->segments[i].lmr_context);
		if (region ? region->base != region->start : true)
			return true;
	}
	return false;
}

/* Programs rely on both the copy and the lack of a key. But a fence may be there to wait for this data. */
static bool may_inline(const struct ep *ep, const struct work *work)
{
	const struct ia *ia = ep->ia;
	if (ia->device || (unlikely(work->flags & DAT_COMPLETION_BARRIER_FENCE_FLAG) && ep->reads))
		return false;
	return likely(!atomic_load_explicit(&ia->zero_based_regions, memory_order_relaxed)) ||
	       !names_offsets(ep, work);
}

static DAT_RETURN describe(const struct ep *ep, const struct post *post, struct work *work)
{
	DAT_RETURN status = check_segments(&ep->requests, post->segment_count, post->segments);
	if (unlikely(status != DAT_SUCCESS))
		return status;
	if (unlikely(post->op != OP_SEND && !post->remote))
		return BAD_ARGUMENT(5);
	if (unlikely(post->flags & ~(unsigned)COMPLETION_FLAGS))
		return post->op == OP_SEND ? BAD_ARGUMENT(5) : BAD_ARGUMENT(6);
	if (post->op == OP_READ && post->segment_count > ep->ia->adapter.max_read_segments)
		return BAD_ARGUMENT(2);
	uint64_t length = copy_segments(work, post->segment_count, post->segments);
	if (post->op > OP_READ) {
		if (length < ATOMIC_BYTES)
			return DAT_ERROR(DAT_LENGTH_ERROR, DAT_NO_SUBTYPE);
		length = work->atomic.result.segment_length = ATOMIC_BYTES;
		work->atomic.operand = post->operand;
		work->atomic.compare = post->compare;
	}
	if (unlikely(length > ep->ia->adapter.max_message))
		return DAT_ERROR(DAT_LENGTH_ERROR, DAT_NO_SUBTYPE);
	work->cookie = post->cookie.as_64;
	work->remote_address = post->op == OP_SEND ? 0 : post->remote->virtual_address;
	work->remote_key = post->op == OP_SEND ? post->invalidate : post->remote->rmr_context;
	work->length = (uint32_t)length;
	work->immediate = post->immediate;
	work->op = (uint8_t)post->op;
	work->flags = (uint8_t)(post->flags | (post->into_window ? WORK_INTO_WINDOW : 0));

	if (!op_fills_local_memory(post->op) && length <= INLINE_BYTES && may_inline(ep, work)) {
		uint8_t *to =
			(uint8_t *)work + offsetof(struct work, bytes); /* Or gcc takes it for a segment. */
		for (DAT_COUNT i = 0; i < post->segment_count; to += post->segments[i++].segment_length) {
			const DAT_LMR_TRIPLET *segment = &post->segments[i];
			if (unlikely(!segment->virtual_address && segment->segment_length))
				return BAD_ARGUMENT(3);
			copy_bytes(to, (const void *)(uintptr_t)segment->virtual_address,
			           segment->segment_length);
		}
		work->storage = STORED_INLINE;
	}
	return DAT_SUCCESS;
}

DAT_RETURN post_describe(const struct ep *ep, const struct post *post, struct work *work)
{
	return describe(ep, post, work);
}

void post_send_off(struct ep *ep)
{
	struct conn *conn = ep->conn;
	source_heat(&conn->source);
	conn->transport->ops->send(conn);
}

/* A program that suppresses completions need never poll, so its queue may hold finished work. */
OUT_OF_LINE static struct work *make_room(struct ep *ep)
{
	connection_catch_up(ep);
	return queue_vacancy(&ep->requests);
}

static void count_post(struct ep *ep, enum op op, uint32_t length)
{
	static const DAT_EP_COUNTERS counters[] = {
		[OP_SEND] = DCNT_EP_POST_SEND,
		[OP_WRITE] = DCNT_EP_POST_WRITE,
		[OP_WRITE_IMMEDIATE] = DCNT_EP_POST_WRITE_IMM,
		[OP_READ] = DCNT_EP_POST_READ,
		[OP_FETCH_ADD] = DCNT_EP_POST_FETCH_ADD,
		[OP_COMPARE_SWAP] = DCNT_EP_POST_CMP_SWAP,
		[OP_RECEIVE] = DCNT_EP_POST_RECV,
	};
	ep->counters[counters[op]]++;
	if (op != OP_FETCH_ADD && op != OP_COMPARE_SWAP)
		ep->counters[counters[op] + 1] += length;
}

static DAT_RETURN find_room(struct ep *ep, struct work **work)
{
	if (unlikely(ep_is_datagram(ep)))
		return BAD_HANDLE(_EP);
	if (unlikely(ep->state != DAT_EP_STATE_CONNECTED) && ep->state != DAT_EP_STATE_DISCONNECTED &&
	    !ep->released)
		return BAD_STATE(EP_UNCONNECTED);
	*work = queue_vacancy(&ep->requests);
	if (unlikely(!*work))
		*work = make_room(ep);
	return likely(*work) ? DAT_SUCCESS : OUT_OF(TEP);
}

DAT_RETURN post_reserve(struct ep *ep)
{
	struct work *work;
	DAT_RETURN status = find_room(ep, &work);
	if (status == DAT_SUCCESS)
		ep->requests.lent++;
	return status;
}

void post_bind(struct ep *ep, struct rmr *rmr, const struct binding *binding, DAT_RMR_COOKIE cookie,
               DAT_COMPLETION_FLAGS flags)
{
	ep->requests.lent--;
	struct work *work = queue_at(&ep->requests, ep->requests.count);
	work->op = OP_BIND;
	work->cookie = cookie.as_64;
	work->flags = (uint8_t)flags;
	work->remote_key = binding ? binding->region.key : 0;
	work->window = rmr;
	queue_push(&ep->requests);
	if (ep->conn && ep->ia->device)
		ep->ia->device->bind(ep->conn, work, binding ? &binding->device : NULL);
	else if (ep->conn)
		finish_binds(ep);
	else
		flush_queues(ep, DAT_DTO_ERR_FLUSHED, DAT_DTO_ERR_FLUSHED);
}

static DAT_RETURN queue_request(struct ep *ep, const struct post *post)
{
	if (unlikely(post->invalidate) && !ep->ia->adapter.endpoint_windows)
		return NOT_SUPPORTED;
	struct work *work = NULL;
	DAT_RETURN status = find_room(ep, &work);
	if (unlikely(!work))
		return status;
	status = describe(ep, post, work);
	if (unlikely(status != DAT_SUCCESS))
		return status;
	if (unlikely(post->into_window) && ep->ia->device)
		binding_translate(ep, work->segments);
	queue_push(&ep->requests);
	ep->reads += op_fills_local_memory(post->op);
	count_post(ep, post->op, work->length);
	if (likely(ep->conn && !ep->ia->device))
		post_send_off(ep);
	else if (ep->conn)
		ep->ia->device->request(ep->conn, work);
	else
		flush_queues(ep, DAT_DTO_ERR_FLUSHED, DAT_DTO_ERR_FLUSHED);
	return DAT_SUCCESS;
}

static DAT_RETURN request(DAT_EP_HANDLE handle, const struct post *post)
{
	struct ep *ep = object_lock(handle, KIND_EP);
	if (unlikely(!ep))
		return BAD_HANDLE(_EP);
	DAT_RETURN status = queue_request(ep, post);
	object_unlock(ep);
	return status;
}

/* The calls below are compiled for their operation, and for one segment. */
OUT_OF_LINE DAT_RETURN post_request(DAT_EP_HANDLE handle, const struct post *post)
{
	return request(handle, post);
}

/* Whether a request needs no look at keys, fences or other requests before it goes to the transport. */
static inline bool has_short_way(const struct ep *ep, const DAT_LMR_TRIPLET *segment,
                                 DAT_COMPLETION_FLAGS flags)
{
	const struct queue *queue = &ep->requests;
	return segment->segment_length <= INLINE_BYTES && segment->virtual_address &&
	       !(flags & ~(unsigned)DAT_COMPLETION_SUPPRESS_FLAG) && ep->state == DAT_EP_STATE_CONNECTED &&
	       !ep_is_datagram(ep) && ep->issued == queue->count &&
	       queue->count + queue->lent < MIN(queue->depth, queue->capacity) && queue->max_segments &&
	       !ep->ia->device && !atomic_load_explicit(&ep->ia->zero_based_regions, memory_order_relaxed);
}

OUT_OF_LINE static DAT_RETURN send_off_and_leave(struct ep *ep, struct bias *bias)
{
	bias_keep(bias);
	post_send_off(ep);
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
	const struct transport_ops *ops = conn->transport->ops;
	if (unlikely(!ops->send_small || list_empty(&conn->source.hot) || !ops->send_small(conn, work)))
		return send_off_and_leave(ep, bias);
	ep->conn->source.idleness = 0;
	ep->issued++;
	bias_leave(bias);
	return DAT_SUCCESS;
}

FAST_PATH OUT_OF_LINE static DAT_RETURN post_send(DAT_EP_HANDLE handle, DAT_COUNT count,
                                                  const DAT_LMR_TRIPLET *segments, DAT_DTO_COOKIE cookie,
                                                  DAT_COMPLETION_FLAGS flags)
{
	if (unlikely(count != 1))
		return post_request(handle, &(struct post){OP_SEND, count, segments, cookie, .flags = flags});
	return request(handle, &(struct post){OP_SEND, 1, segments, cookie, .flags = flags});
}

FAST_PATH DAT_RETURN dp_ep_post_send(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
                                     DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	struct bias *bias = NULL;
	if (likely(count == 1 && segments && object_enter(handle, KIND_EP, &bias) &&
	           has_short_way(handle, segments, flags)))
		return post_small(handle, bias, OP_SEND, segments, cookie, NULL, flags);
	if (bias)
		bias_leave(bias);
	return post_send(handle, count, segments, cookie, flags);
}

FAST_PATH OUT_OF_LINE static DAT_RETURN post_write(DAT_EP_HANDLE handle, DAT_COUNT count,
                                                   const DAT_LMR_TRIPLET *segments, DAT_DTO_COOKIE cookie,
                                                   const DAT_RMR_TRIPLET *remote, DAT_COMPLETION_FLAGS flags)
{
	if (unlikely(count != 1))
		return post_request(
			handle, &(struct post){OP_WRITE, count, segments, cookie, remote, .flags = flags});
	return request(handle, &(struct post){OP_WRITE, 1, segments, cookie, remote, .flags = flags});
}

/* First of all: taking the line from a peer that watches it lasts longer than all the checks. */
static inline bool fetch_if_mapped(const struct ep *ep, const DAT_RMR_TRIPLET *remote)
{
	const struct conn *conn = ep->conn;
	if (!conn || conn->mapped_key != remote->rmr_context || !conn->mapped_key)
		return false;
	__builtin_prefetch((void *)((uintptr_t)remote->virtual_address + conn->mapped_shift), 1);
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
	             !conn->transport->ops->write_now(conn, remote->virtual_address, bytes, length)))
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

FAST_PATH DAT_RETURN dp_ep_post_rdma_write(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
                                           DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
                                           DAT_COMPLETION_FLAGS flags)
{
	struct ep *ep = handle;
	struct bias *bias = NULL;
	if (likely(count == 1 && segments && remote && object_enter(handle, KIND_EP, &bias))) {
		bool mapped = fetch_if_mapped(ep, remote);
		if (likely(has_short_way(ep, segments, flags)))
			return mapped && !ep->requests.count
			               ? write_now(ep, bias, segments, cookie, remote, flags)
			               : post_small(ep, bias, OP_WRITE, segments, cookie, remote, flags);
	}
	if (bias)
		bias_leave(bias);
	return post_write(handle, count, segments, cookie, remote, flags);
}

FAST_PATH DAT_RETURN dp_ep_post_rdma_read(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
                                          DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
                                          DAT_COMPLETION_FLAGS flags)
{
	return request(handle, &(struct post){OP_READ, count, segments, cookie, remote, .flags = flags});
}

DAT_RETURN dp_ep_post_send_with_invalidate(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
                                           DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags,
                                           DAT_BOOLEAN invalidate, DAT_RMR_CONTEXT key)
{
	if (invalidate && !key)
		return object_is(handle, KIND_EP) ? BAD_ARGUMENT(7) : BAD_HANDLE(_EP);
	return post_request(handle, &(struct post){OP_SEND, count, segments, cookie, .flags = flags,
	                                           .invalidate = invalidate ? key : 0});
}

DAT_RETURN dp_ep_post_rdma_read_to_rmr(DAT_EP_HANDLE handle, const DAT_RMR_TRIPLET *local,
                                       DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
                                       DAT_COMPLETION_FLAGS flags)
{
	if (!object_is(handle, KIND_EP))
		return BAD_HANDLE(_EP);
	if (!local)
		return BAD_ARGUMENT(2);
	if (!remote)
		return BAD_ARGUMENT(4);
	if (flags & ~(unsigned)COMPLETION_FLAGS)
		return BAD_ARGUMENT(5);
	DAT_LMR_TRIPLET segment = {local->virtual_address, local->segment_length, local->rmr_context};
	return post_request(handle,
	                    &(struct post){OP_READ, 1, &segment, cookie, remote, flags, .into_window = true});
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

/* Returns the room in it. */
static uint32_t describe_receive(struct work *work, DAT_COUNT count, const DAT_LMR_TRIPLET *segments,
                                 DAT_DTO_COOKIE cookie)
{
	uint64_t length = copy_segments(work, count, segments);
	work->cookie = cookie.as_64;
	work->skipped = 0;
	work->op = OP_RECEIVE;
	return work->length = (uint32_t)MIN(length, UINT32_MAX);
}

static DAT_RETURN queue_receive(struct inbox *inbox, DAT_COUNT count, const DAT_LMR_TRIPLET *segments,
                                DAT_DTO_COOKIE cookie, uint32_t *room)
{
	DAT_RETURN status = check_segments(&inbox->queue, count, segments);
	if (unlikely(status != DAT_SUCCESS))
		return status;
	struct work *work = queue_vacancy(&inbox->queue);
	if (unlikely(!work))
		return OUT_OF(TEP);
	*room = describe_receive(work, count, segments, cookie);
	queue_push(&inbox->queue);
	if (unlikely(!list_empty(&inbox->starving)))
		feed_starving(inbox);
	return DAT_SUCCESS;
}

FAST_PATH OUT_OF_LINE static DAT_RETURN post_receive(DAT_EP_HANDLE handle, DAT_COUNT count,
                                                     const DAT_LMR_TRIPLET *segments, DAT_DTO_COOKIE cookie,
                                                     DAT_COMPLETION_FLAGS flags, struct bias *bias)
{
	if (bias)
		bias_leave(bias);
	struct ep *ep = object_lock(handle, KIND_EP);
	if (unlikely(!ep))
		return BAD_HANDLE(_EP);
	uint32_t room;
	DAT_RETURN status = ep->srq ? BAD_STATE(EP_NOTREADY) : BAD_ARGUMENT(5);
	if (likely(!ep->srq && !(flags & ~(unsigned)COMPLETION_FLAGS)))
		status = queue_receive(&ep->inbox, count, segments, cookie, &room);
	if (likely(status == DAT_SUCCESS)) {
		count_post(ep, OP_RECEIVE, room);
		ep_may_hold(ep, ep->inbox.queue.count);
		if (unlikely(ep->state == DAT_EP_STATE_DISCONNECTED))
			flush_queues(ep, DAT_DTO_ERR_FLUSHED, DAT_DTO_ERR_FLUSHED);
		else if (ep->ia->device && ep->conn)
			ep->ia->device->receive(ep->conn,
			                        queue_at(&ep->inbox.queue, ep->inbox.queue.count - 1));
	}
	object_unlock(ep);
	return status;
}

/* Whether one more receive needs nothing but writing down. */
static bool takes_receive_quietly(const struct ep *ep)
{
	const struct queue *queue = &ep->inbox.queue;
	return ep->state == DAT_EP_STATE_CONNECTED && !ep->srq && !ep->ia->device &&
	       queue->count + queue->lent < MIN(queue->depth, queue->capacity) &&
	       list_empty(&ep->inbox.starving) && (ep->soft_watermark & ep->hard_watermark) == NO_WATERMARK;
}

FAST_PATH DAT_RETURN dp_ep_post_recv(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
                                     DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	struct ep *ep = handle;
	struct bias *bias = NULL;
	if (unlikely(count != 1 || !segments || flags || !object_enter(handle, KIND_EP, &bias) ||
	             !takes_receive_quietly(ep)))
		return post_receive(handle, count, segments, cookie, flags, bias);
	struct queue *queue = &ep->inbox.queue;
	count_post(ep, OP_RECEIVE, describe_receive(queue_at(queue, queue->count), 1, segments, cookie));
	queue_push(queue);
	bias_leave(bias);
	return DAT_SUCCESS;
}

FAST_PATH DAT_RETURN dp_srq_post_recv(DAT_SRQ_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
                                      DAT_DTO_COOKIE cookie)
{
	struct srq *srq = object_lock(handle, KIND_SRQ);
	if (unlikely(!srq))
		return BAD_HANDLE(_SRQ);
	uint32_t room;
	DAT_RETURN status = queue_receive(&srq->inbox, count, segments, cookie, &room);
	if (srq->device && status == DAT_SUCCESS)
		status = srq_pass_to_device(srq);
	object_unlock(srq);
	return status;
}
