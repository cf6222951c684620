#include "core/transfer/post.h"
#include "base/mem/copy.h"
#include "core/calls.h"
#include "core/object/region.h"
#include "core/transfer/completion.h"
#include "core/transfer/watermark.h"

static DAT_RETURN check_segments(const struct queue *queue, DAT_COUNT count, const DAT_LMR_TRIPLET *segments)
{
	if (unlikely((uint32_t)count > queue->max_segments))
		return BAD_ARGUMENT(2);
	return unlikely(count && !segments) ? BAD_ARGUMENT(3) : DAT_SUCCESS;
}

DAT_RETURN post_describe(const struct ep *ep, const struct post *post, struct work *work)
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

	const struct backend *backend = ep->ia->backend;
	if (!op_fills_local_memory(post->op) && length <= INLINE_BYTES && backend->may_inline &&
	    backend->may_inline(ep, work)) {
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

/* A program that suppresses completions need never poll, so its queue may hold finished work. */
OUT_OF_LINE static struct work *make_room(struct ep *ep)
{
	ep_catch_up(ep);
	return queue_vacancy(&ep->requests);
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
	ep_catch_up(ep); /* A fast path asks for its room anew after that. */
	struct work *work;
	DAT_RETURN status = find_room(ep, &work);
	if (status == DAT_SUCCESS)
		ep->requests.lent++;
	return status;
}

void post_bind(struct ep *ep, struct rmr *rmr, struct region *window, DAT_RMR_COOKIE cookie,
               DAT_COMPLETION_FLAGS flags)
{
	ep->requests.lent--;
	struct work *work = queue_at(&ep->requests, ep->requests.count);
	work->op = OP_BIND;
	work->cookie = cookie.as_64;
	work->flags = (uint8_t)flags;
	work->remote_key = window ? window->key : 0;
	work->window = rmr;
	queue_push(&ep->requests);
	ep->unusual_requests++;
	if (ep->conn)
		ep->ia->backend->bind(ep->conn, work, window);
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
	status = post_describe(ep, post, work);
	if (unlikely(status != DAT_SUCCESS))
		return status;
	queue_push(&ep->requests);
	ep->reads += op_fills_local_memory(post->op);
	ep->unusual_requests += post->op > OP_WRITE;
	count_post(ep, post->op, work->length);
	if (likely(ep->conn))
		ep->ia->backend->request(ep->conn, work);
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

FAST_PATH OUT_OF_LINE DAT_RETURN dp_ep_post_send(DAT_EP_HANDLE handle, DAT_COUNT count,
                                                 DAT_LMR_TRIPLET *segments, DAT_DTO_COOKIE cookie,
                                                 DAT_COMPLETION_FLAGS flags)
{
	if (unlikely(count != 1))
		return post_request(handle, &(struct post){OP_SEND, count, segments, cookie, .flags = flags});
	return request(handle, &(struct post){OP_SEND, 1, segments, cookie, .flags = flags});
}

FAST_PATH OUT_OF_LINE DAT_RETURN dp_ep_post_rdma_write(DAT_EP_HANDLE handle, DAT_COUNT count,
                                                       DAT_LMR_TRIPLET *segments, DAT_DTO_COOKIE cookie,
                                                       const DAT_RMR_TRIPLET *remote,
                                                       DAT_COMPLETION_FLAGS flags)
{
	if (unlikely(count != 1))
		return post_request(
			handle, &(struct post){OP_WRITE, count, segments, cookie, remote, .flags = flags});
	return request(handle, &(struct post){OP_WRITE, 1, segments, cookie, remote, .flags = flags});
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
	return DAT_SUCCESS;
}

FAST_PATH OUT_OF_LINE DAT_RETURN dp_ep_post_recv(DAT_EP_HANDLE handle, DAT_COUNT count,
                                                 DAT_LMR_TRIPLET *segments, DAT_DTO_COOKIE cookie,
                                                 DAT_COMPLETION_FLAGS flags)
{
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
		else
			ep->ia->backend->receive(ep);
	}
	object_unlock(ep);
	return status;
}

FAST_PATH DAT_RETURN dp_srq_post_recv(DAT_SRQ_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
                                      DAT_DTO_COOKIE cookie)
{
	struct srq *srq = object_lock(handle, KIND_SRQ);
	if (unlikely(!srq))
		return BAD_HANDLE(_SRQ);
	uint32_t room;
	DAT_RETURN status = queue_receive(&srq->inbox, count, segments, cookie, &room);
	if (likely(status == DAT_SUCCESS) && unlikely(object_ia(&srq->object)->backend->receive_shared(srq)))
		status = OUT_OF(MEMORY);
	object_unlock(srq);
	return status;
}
