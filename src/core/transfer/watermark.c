#include "core/transfer/watermark.h"
#include "core/event/deliver.h"
#include "core/object/call.h"

/* DAT gives these events a reason but no number. This is the one that tells of no broken object. */
static const DAT_EVENT_NUMBER WATERMARK_EVENT = DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR;

OUT_OF_LINE bool watermarks_allow(struct ep *ep, uint32_t held)
{
	if (held > ep->soft_watermark) {
		ep->soft_watermark = NO_WATERMARK;
		ia_report(ep->ia, WATERMARK_EVENT, ep, DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT);
	}
	if (held <= ep->hard_watermark)
		return true;
	if (ep->state == DAT_EP_STATE_CONNECTED) {
		ep->overdrawn = true;
		timer_start(&ep->ia->loop, &ep->timer, 0);
	}
	return false;
}

/* The paths of a UD endpoint take from an SRQ unseen. */
static bool is_countable(const struct ep *ep)
{
	return !ep->srq || (ep->ia->adapter.counts_shared_receives && !ep_is_datagram(ep));
}

DAT_RETURN dp_ep_set_watermark(DAT_EP_HANDLE handle, DAT_COUNT soft, DAT_COUNT hard)
{
	CALL(call);
	struct ep *ep = call_enter(&call, handle, KIND_EP);
	if (!ep)
		return BAD_HANDLE(_EP);
	if (soft < DAT_WATERMARK_INFINITE)
		return BAD_ARGUMENT(2);
	if (hard < DAT_WATERMARK_INFINITE)
		return BAD_ARGUMENT(3);
	if (!is_countable(ep) || ep_is_datagram(ep)) /* The latter has no connection to break. */
		return NOT_SUPPORTED;
	struct domain *domain = member_lock(&ep->object.member);
	ep_catch_up(ep); /* A fast path asks for its room anew after that. */
	ep->attributes.srq_soft_hw = soft;
	ep->soft_watermark = (uint32_t)soft;
	ep->hard_watermark = (uint32_t)hard;
	watermarks_allow(ep, ep->inbox.queue.count);
	domain_unlock(domain);
	return DAT_SUCCESS;
}

DAT_RETURN dp_ep_recv_query(DAT_EP_HANDLE handle, DAT_COUNT *held, DAT_COUNT *span)
{
	struct ep *ep = object_lock(handle, KIND_EP);
	if (!ep)
		return BAD_HANDLE(_EP);
	const struct queue *queue = &ep->inbox.queue;
	DAT_COUNT count = is_countable(ep) ? (DAT_COUNT)(queue->count + queue->lent) : DAT_VALUE_UNKNOWN;
	object_unlock(ep);
	if (held)
		*held = count;
	if (span)
		*span = count; /* Messages arrive in order, so there are no gaps. */
	return DAT_SUCCESS;
}

OUT_OF_LINE void srq_check_watermark(struct srq *srq)
{
	if (srq->armed && srq_available(srq) < (uint32_t)srq->low_watermark) {
		srq->armed = false;
		ia_report(object_ia(&srq->object), WATERMARK_EVENT, srq, DAT_SRQ_LOW_WATERMARK_EVENT);
	}
}

DAT_RETURN dp_srq_set_lw(DAT_SRQ_HANDLE handle, DAT_COUNT watermark)
{
	struct srq *srq = object_lock(handle, KIND_SRQ);
	if (!srq)
		return BAD_HANDLE(_SRQ);
	bool valid = (uint32_t)watermark <= srq->inbox.queue.depth;
	if (valid) {
		srq->low_watermark = watermark;
		srq->armed = true;
		srq_check_watermark(srq);
	}
	object_unlock(srq);
	return valid ? DAT_SUCCESS : BAD_ARGUMENT(2);
}
