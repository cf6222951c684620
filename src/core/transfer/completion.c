#include "core/transfer/completion.h"
#include "base/mem/dispose.h"
#include "core/event/deliver.h"
#include "core/transfer/watermark.h"

#include <sys/param.h>

static inline void fill_completion(DAT_EVENT *event, struct ep *ep, const struct work *work,
                                   DAT_DTO_COMPLETION_STATUS status, uint32_t length, DAT_DTOS operation)
{
	event->event_number = DAT_DTO_COMPLETION_EVENT;
	DAT_DTO_COMPLETION_EVENT_DATA *data = &event->event_data.dto_completion_event_data;
	data->ep_handle = ep;
	data->user_cookie.as_64 = work->cookie;
	data->status = status;
	data->transfered_length = length;
	data->operation = operation;
	data->rmr_context = 0;
}

/* NULL if the event is lost. */
static inline DAT_EVENT *append_completion(struct evd *evd, struct ep *ep, const struct work *work,
                                           DAT_DTO_COMPLETION_STATUS status, uint32_t length,
                                           DAT_DTOS operation)
{
	DAT_EVENT *event = evd_append(evd);
	if (likely(event))
		fill_completion(event, ep, work, status, length, operation);
	return event;
}

OUT_OF_LINE static void extend(DAT_EVENT *event, DAT_IB_DTOS operation, DAT_IB_EXT_TYPE type,
                               uint32_t immediate)
{
	DAT_DTO_COMPLETION_EVENT_DATA *data = &event->event_data.dto_completion_event_data;
	event->event_number = (DAT_EVENT_NUMBER)DAT_IB_DTO_EVENT;
	data->operation = (DAT_DTOS)operation;
	event_set_extension(event, (DAT_IB_EXTENSION_EVENT_DATA){
					   .type = type,
					   .status = data->status ? DAT_IB_OP_ERR : DAT_OP_SUCCESS,
					   .val.immed.data = immediate,
				   });
}

void report_request(struct ep *ep, const struct work *work, DAT_DTO_COMPLETION_STATUS status)
{
	static const DAT_DTOS operations[OP_RECEIVE] = {
		[OP_SEND] = DAT_DTO_SEND,
		[OP_WRITE] = DAT_DTO_RDMA_WRITE,
		[OP_READ] = DAT_DTO_RDMA_READ,
	};
	if (status == DAT_DTO_SUCCESS && work->flags & DAT_COMPLETION_SUPPRESS_FLAG)
		return;
	DAT_EVENT *event = append_completion(ep->request_evd, ep, work, status, status ? 0 : work->length,
	                                     operations[work->op]);
	if (unlikely(!event))
		return;
	if (unlikely(work->op == OP_WRITE_IMMEDIATE))
		extend(event, DAT_IB_DTO_RDMA_WRITE_IMMED, DAT_IB_RDMA_WRITE_IMMED, 0);
	else if (unlikely(work->op == OP_FETCH_ADD))
		extend(event, DAT_IB_DTO_FETCH_ADD, DAT_IB_FETCH_AND_ADD, 0);
	else if (unlikely(work->op == OP_COMPARE_SWAP))
		extend(event, DAT_IB_DTO_CMP_SWAP, DAT_IB_CMP_AND_SWAP, 0);
	else if (unlikely(ep_is_datagram(ep)))
		extend(event, DAT_IB_DTO_SEND_UD, DAT_IB_UD_SEND, 0);
	evd_notify(ep->request_evd);
}

OUT_OF_LINE static void finish_bind(struct ep *ep, const struct work *work, DAT_DTO_COMPLETION_STATUS status)
{
	ep->ia->backend->finish_bind(ep, work, status == DAT_DTO_SUCCESS);
	if (status == DAT_DTO_SUCCESS && work->flags & DAT_COMPLETION_SUPPRESS_FLAG)
		return;
	DAT_EVENT *event = evd_append(ep->request_evd);
	if (!event)
		return;
	*event = (DAT_EVENT){
		.event_number = DAT_RMR_BIND_COMPLETION_EVENT,
		.event_data.rmr_completion_event_data = {work->window, {.as_64 = work->cookie}, status},
	};
	evd_notify(ep->request_evd);
}

static void finish_request(struct ep *ep, DAT_DTO_COMPLETION_STATUS status)
{
	struct work *work = queue_at(&ep->requests, 0);
	if (unlikely(work->op == OP_BIND))
		finish_bind(ep, work, status);
	else if (likely(!ep_is_path(ep)))
		report_request(ep, work, status);
	else if (work->storage == STORED_IN_COPY)
		dispose(work->copy);
	ep->reads -= op_fills_local_memory(work->op);
	ep->unusual_requests -= work->op > OP_WRITE;
	queue_pop(&ep->requests);
}

static void count_arrival(struct ep *ep, struct arrival arrival)
{
	DAT_EP_COUNTERS counter = arrival.has_immediate ? DCNT_EP_RECV_RDMA_IMM
	                          : ep_is_datagram(ep)  ? DCNT_EP_RECV_UD
	                                                : DCNT_EP_RECV;
	ep->counters[counter]++;
	ep->counters[counter + 1] += arrival.length;
}

static inline void finish_receive(struct ep *ep, DAT_DTO_COMPLETION_STATUS status, struct arrival arrival)
{
	const struct work *work = queue_at(&ep->inbox.queue, 0);
	DAT_EVENT *event = append_completion(ep->receive_evd, ep->owner, work, status,
	                                     status ? 0 : work->skipped + arrival.length, DAT_DTO_RECEIVE);
	queue_pop(&ep->inbox.queue);
	if (unlikely(ep->supply != &ep->inbox))
		ep->supply->queue.level->lent = --ep->supply->queue.lent;
	uint32_t invalidated = ep->invalidated;
	if (unlikely(invalidated))
		ep->invalidated = 0;
	if (unlikely(!event))
		return;
	if (unlikely(invalidated)) {
		event->event_data.dto_completion_event_data.operation = DAT_DTO_RECEIVE_WITH_INVALIDATE;
		event->event_data.dto_completion_event_data.rmr_context = invalidated;
	}
	if (unlikely(arrival.has_immediate))
		extend(event, DAT_IB_DTO_RECV_IMMED, DAT_IB_RDMA_WRITE_IMMED_DATA, arrival.immediate);
	else if (unlikely(ep_is_datagram(ep)))
		extend(event, DAT_IB_DTO_RECV_UD, DAT_IB_UD_RECV, 0);
	if (status || arrival.solicited ||
	    !(ep->attributes.recv_completion_flags & DAT_COMPLETION_SOLICITED_WAIT_FLAG))
		evd_notify(ep->receive_evd);
}

void leave_supply(struct ep *ep)
{
	ep_stop_starving(ep);
	if (ep->supply == &ep->inbox || !ep->inbox.queue.count)
		return;
	struct work *work = queue_at(&ep->inbox.queue, 0);
	uint64_t room = 0;
	for (uint32_t i = 0; i < work->segment_count; i++)
		room += work->segments[i].segment_length;
	work->length = (uint32_t)MIN(room, UINT32_MAX);
	work->skipped = 0;
	queue_take_back(&ep->supply->queue, &ep->inbox.queue);
	list_for_each (node, &ep->supply->starving) {
		struct ep *other = container_of(node, struct ep, starving);
		ep_stop_starving(other);
		source_schedule(&other->conn->source);
	}
}

OUT_OF_LINE void flush_queues(struct ep *ep, DAT_DTO_COMPLETION_STATUS request_status,
                              DAT_DTO_COMPLETION_STATUS receive_status)
{
	if (ep->released) /* Its event comes first. */
		return;
	ep->invalidated = 0;
	for (ep->issued = 0; ep->requests.count; request_status = DAT_DTO_ERR_FLUSHED)
		finish_request(ep, request_status);
	if (!ep->owner)
		return;
	if (receive_status != DAT_DTO_ERR_FLUSHED && ep->inbox.queue.count)
		finish_receive(ep, receive_status, (struct arrival){0});
	leave_supply(ep);
	while (ep->inbox.queue.count)
		finish_receive(ep, DAT_DTO_ERR_FLUSHED, (struct arrival){0});
}

OUT_OF_LINE static void complete_one_by_one(struct ep *ep, uint32_t count)
{
	while (count--)
		finish_request(ep, DAT_DTO_SUCCESS);
	if (ep->state == DAT_EP_STATE_DISCONNECT_PENDING && !ep->requests.count)
		timer_start(&ep->ia->loop, &ep->timer, 0);
}

void ep_complete_requests(struct ep *ep, uint32_t count)
{
	struct evd *evd = ep->request_evd;
	if (unlikely(ep->state != DAT_EP_STATE_CONNECTED || ep_is_datagram(ep) || ep->unusual_requests ||
	             evd->count + count > evd->mask + 1)) {
		complete_one_by_one(ep, count);
		return;
	}
	/* Copies, which the stores below cannot be taken to change. */
	const struct queue queue = ep->requests;
	union event_slot *events = evd->events;
	uint32_t mask = evd->mask, end = evd->head + evd->count;
	for (uint32_t i = 0; i < count; i++) {
		const struct work *work = queue_at(&queue, i);
		if (!(work->flags & DAT_COMPLETION_SUPPRESS_FLAG))
			fill_completion(&events[end++ & mask].event, ep, work, DAT_DTO_SUCCESS, work->length,
			                work->op == OP_SEND ? DAT_DTO_SEND : DAT_DTO_RDMA_WRITE);
	}
	bool reported = end != evd->head + evd->count;
	evd->count = end - evd->head;
	queue_pop_many(&ep->requests, count);
	if (reported)
		evd_notify(evd);
}

void ep_complete_receive(struct ep *ep, struct arrival arrival)
{
	if (unlikely(!ep->plain_receives || ep->invalidated || arrival.has_immediate)) {
		if (!ep->owner)
			return; /* An orphaned path keeps its one receive, in which all that comes is dropped.
			         */
		count_arrival(ep->owner, arrival);
		finish_receive(ep, DAT_DTO_SUCCESS, arrival);
		return;
	}
	struct evd *evd = ep->receive_evd;
	const struct work *work = queue_at(&ep->inbox.queue, 0);
	queue_pop(&ep->inbox.queue);
	ep->counters[DCNT_EP_RECV]++;
	ep->counters[DCNT_EP_RECV_DATA] += arrival.length;
	if (likely(append_completion(evd, ep, work, DAT_DTO_SUCCESS, arrival.length, DAT_DTO_RECEIVE)))
		evd_notify(evd);
}

void ep_complete_shared(struct ep *ep, uint64_t cookie, DAT_DTO_COMPLETION_STATUS status,
                        struct arrival arrival)
{
	struct work *work = queue_at(&ep->inbox.queue, 0);
	work->cookie = cookie;
	work->skipped = 0;
	queue_push(&ep->inbox.queue);
	ep->srq->handed_over--;
	if (status == DAT_DTO_SUCCESS)
		count_arrival(ep, arrival);
	finish_receive(ep, status, arrival);
	srq_check_watermark(ep->srq);
}
