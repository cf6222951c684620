/*
 * The core's half of a device's fast path. Its calls serve only the commonest case: a thread that has the
 * domain to itself moves one segment, or finds one plain success. They change nothing unless they can see it
 * through, and leave all else, errors included, to the calls of calls.h.
 *
 * They are reached only through the table of a live object of the right kind, so they need not check the
 * handle. Nor can it go stale: a thread that still has the lock's bias knows that no other has had it.
 */
#pragma once

#include "core/calls.h"
#include "core/ep.h"

/* Nobody may have been woken. */
static inline DAT_RETURN fast_leave(struct bias *bias)
{
	bias_leave(bias);
	DAT_RETURN status = DAT_SUCCESS;
	__asm__("" : "+r"(status)); /* Or gcc saves an argument that it knows to be 0, to return that. */
	return status;
}

/* From here on the lock is held as any call holds it. */
static inline void fast_slow_down(struct bias *bias)
{
	bias_keep(bias);
}

/* Records what a flush or a completion needs. The device has the rest. */
static inline void fast_queue(struct ep *ep, enum op op, DAT_DTO_COOKIE cookie, uint64_t length,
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
	DAT_EP_COUNTERS counter = op == OP_SEND    ? DCNT_EP_POST_SEND
	                          : op == OP_WRITE ? DCNT_EP_POST_WRITE
	                                           : DCNT_EP_POST_RECV;
	ep->counters[counter]++;
	ep->counters[counter + 1] += length;
}

/* The source to poll, if there is just that to do for a dequeue. */
static inline struct source *fast_source(struct domain *domain, const struct evd *evd)
{
	atomic_store_explicit(&domain->renewed, true, memory_order_relaxed);
	return unlikely(evd->count | (uintptr_t)evd->waiter | (uintptr_t)evd->cno) ? NULL : domain->sole;
}

static inline DAT_RETURN fast_leave_empty(struct bias *bias, struct evd *evd)
{
	fast_slow_down(bias);
	if (evd->fast_dequeues)
		evd_count_fast_path(evd);
	evd->counters[DCNT_EVD_DEQUEUE]++;
	evd->counters[DCNT_EVD_DEQUEUE_POLL]++;
	return evd_dequeue_nothing(evd);
}

static inline void fast_report(struct ep *ep, struct queue *queue, DAT_DTOS operation, uint32_t length,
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

static inline void fast_report_request(struct ep *ep, struct evd *evd, DAT_EVENT *event)
{
	_Static_assert((int)OP_SEND == DAT_DTO_SEND && (int)OP_WRITE == DAT_DTO_RDMA_WRITE, "they convert");
	const struct work *work = queue_at(&ep->requests, 0);
	fast_report(ep, &ep->requests, (DAT_DTOS)work->op, work->length, evd, event);
}

static inline void fast_report_receive(struct ep *ep, uint32_t length, struct evd *evd, DAT_EVENT *event)
{
	ep->counters[DCNT_EP_RECV]++;
	ep->counters[DCNT_EP_RECV_DATA] += length;
	fast_report(ep, &ep->inbox.queue, DAT_DTO_RECEIVE, length, evd, event);
}
