#include "core/event/dequeue.h"

#include "core/calls.h"
#include "core/event/cno.h"
#include "core/progress/source.h"
#include "core/progress/wait.h"
#include "core/progress/ward.h"

enum { DEQUEUE_COST = 3 }; /* In units of a source's poll_cost. */

void evd_count_fast_path(struct evd *evd)
{
	struct domain *domain = member_domain(&evd->object.member);
	evd->counters[DCNT_EVD_DEQUEUE] += evd->fast_dequeues;
	evd->counters[DCNT_EVD_DEQUEUE_POLL] += evd->fast_dequeues;
	evd->counters[DCNT_EVD_DEQUEUE_FOUND] += evd->fast_dequeues;
	domain->finds += (uint32_t)evd->fast_dequeues;
	domain->idleness = 0;
	evd->fast_dequeues = 0;
}

DAT_RETURN evd_dequeue_nothing(struct evd *evd)
{
	struct domain *domain = member_domain(&evd->object.member);
	evd->counters[DCNT_EVD_DEQUEUE_NOT_FOUND]++;
	if (unlikely(evd->cno) && domain->leased)
		cno_follow(evd);
	bool takes_dtos = evd->flags & DAT_EVD_DTO_FLAG;
	domain->idleness += DEQUEUE_COST;
	bool long_idle = domain_is_long_idle(domain);
	/* Other EVDs' pollers do not expect to touch the program's buffers. */
	if (unlikely(domain_has_wards(domain)) && takes_dtos)
		long_idle |= domain_unlock_and_poll_wards(domain);
	else
		domain_unlock(domain);
	if (unlikely(long_idle))
		wait_offer_core();
	/* Programs compare the whole word, which the old library left bare on DTO EVDs only. */
	return likely(takes_dtos) ? DAT_QUEUE_EMPTY : DAT_ERROR(DAT_QUEUE_EMPTY, 0);
}

static inline DAT_RETURN dequeue_locked(struct evd *evd, DAT_EVENT *event, bool is_empty)
{
	struct domain *domain = member_domain(&evd->object.member);
	evd->counters[DCNT_EVD_DEQUEUE]++;
	if (is_empty) {
		evd->counters[DCNT_EVD_DEQUEUE_POLL]++;
		domain_poll(domain);
	}
	if (!evd->count)
		return evd_dequeue_nothing(evd);
	evd->counters[DCNT_EVD_DEQUEUE_FOUND]++;
	evd_take(evd, event);
	if (unlikely(evd->cno) && !evd->count)
		cno_follow(evd);
	domain_unlock(domain);
	return DAT_SUCCESS;
}

DAT_RETURN evd_dequeue_locked(struct evd *evd, DAT_EVENT *event)
{
	return dequeue_locked(evd, event, !evd->count);
}

FAST_PATH OUT_OF_LINE DAT_RETURN dp_evd_dequeue(DAT_EVD_HANDLE handle, DAT_EVENT *event)
{
	struct evd *evd = object_lock(handle, KIND_EVD);
	if (unlikely(!evd))
		return BAD_HANDLE(1);
	if (likely(event && !evd->waiter))
		return evd_dequeue_locked(evd, event);
	object_unlock(evd);
	return event ? BAD_STATE(EVD_WAITER) : BAD_ARGUMENT(2);
}

FAST_PATH OUT_OF_LINE static DAT_RETURN poll_with_bias(struct evd *evd, DAT_EVENT *event, struct bias *bias)
{
	bias_keep(bias);
	return dequeue_locked(evd, event, true);
}

OUT_OF_LINE static DAT_RETURN leave_and_dequeue(struct evd *evd, DAT_EVENT *event, struct bias *bias)
{
	if (bias)
		bias_leave(bias);
	return dp_evd_dequeue(evd, event);
}

FAST_PATH OUT_OF_LINE DAT_RETURN evd_dequeue_fast(DAT_EVD_HANDLE handle, DAT_EVENT *event)
{
	struct evd *evd = handle;
	struct bias *bias;
	if (unlikely(!object_enter(handle, &bias)) || unlikely(!event) ||
	    unlikely((uintptr_t)evd->waiter | (uintptr_t)evd->cno))
		return leave_and_dequeue(evd, event, bias);
	if (!evd->count)
		return poll_with_bias(evd, event, bias);
	evd->counters[DCNT_EVD_DEQUEUE]++;
	evd->counters[DCNT_EVD_DEQUEUE_FOUND]++;
	evd_take(evd, event);
	bias_leave(bias);
	return DAT_SUCCESS;
}
