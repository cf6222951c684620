#include "core/evd.h"

#include "base/mem/dispose.h"
#include "base/mem/pool.h"
#include "core/calls.h"
#include "core/cno.h"
#include "core/ia.h"
#include "core/wait.h"

#include <stdlib.h>

/* In units of a source's poll_cost, since a socket takes a hundred times as long to poll as a ring. */
enum { DEQUEUE_COST = 3, YIELD_AFTER = 4096 };

static struct pool evds = {.size = sizeof(struct evd), .kept = sizeof(struct object)};

static bool reallocate(struct evd *evd, uint32_t at_least)
{
	uint32_t capacity = 8;
	while (capacity < at_least)
		capacity *= 2;
	DAT_EVENT *events = malloc(capacity * sizeof *events);
	if (!events)
		return false;
	for (uint32_t i = 0; i < evd->count; i++)
		events[i] = evd->events[(evd->head + i) & evd->mask];
	dispose(evd->events);
	evd->events = events;
	evd->mask = capacity - 1;
	evd->head = 0;
	return true;
}

OUT_OF_LINE bool evd_grow(struct evd *evd)
{
	struct ia *ia = evd->object.ia;
	if (evd->count < (uint32_t)ia->adapter.max_events && reallocate(evd, evd->count + 1))
		return true;
	if (!(evd->flags & DAT_EVD_ASYNC_FLAG))
		ia_report(ia, DAT_ASYNC_ERROR_EVD_OVERFLOW, ia_handle(ia), DAT_EVD_OVERFLOW_ERROR);
	return false;
}

static void finish_wait(struct evd *evd, DAT_RETURN outcome)
{
	struct waiter *waiter = evd->waiter;
	if (!waiter)
		return;
	waiter->outcome = outcome;
	atomic_store_explicit(&waiter->finished, 1, memory_order_relaxed);
	if (waiter->asleep)
		domain_wake(member_domain(&evd->object.member), &waiter->finished);
	waiter->asleep = false;
}

void evd_notify(struct evd *evd)
{
	if (evd->waiter) {
		if (evd->count >= evd->waiter->threshold && evd->waiter->outcome == DAT_SUCCESS)
			finish_wait(evd, DAT_SUCCESS);
	} else if (unlikely(evd->cno) && !evd->disabled) {
		cno_trigger(evd->cno, evd);
	}
}

static void add(struct evd *evd, const DAT_EVENT *event)
{
	DAT_EVENT *slot = evd_append(evd);
	if (slot) {
		*slot = *event;
		evd_notify(evd);
	}
}

static struct evd *lock_ref(struct evd_ref ref)
{
	struct evd *evd = object_lock(ref.evd, KIND_EVD);
	if (!evd || evd->object.serial == ref.serial)
		return evd;
	object_unlock(evd);
	return NULL;
}

void evd_post(struct evd_ref ref, const DAT_EVENT *event)
{
	/* Looks first as well: the memory's next use could be in a domain whose lock we hold. */
	struct evd *evd = ref.evd && ref.evd->object.serial == ref.serial ? lock_ref(ref) : NULL;
	if (!evd)
		return;
	evd->counters[DCNT_EVD_CONN_CALLBACK]++;
	add(evd, event);
	object_unlock(evd);
}

static bool add_if_room(struct evd *evd, const DAT_EVENT *event)
{
	bool room = evd->count < (uint32_t)evd->length;
	if (room)
		add(evd, event);
	return room;
}

bool evd_offer(struct evd *evd, const DAT_EVENT *event)
{
	struct domain *domain = member_lock(&evd->object.member);
	bool taken = add_if_room(evd, event);
	domain_unlock(domain);
	return taken;
}

void evd_take(struct evd *evd, DAT_EVENT *event)
{
	const DAT_EVENT *slot = &evd->events[evd->head];
	if (likely(slot->event_number == DAT_DTO_COMPLETION_EVENT)) {
		/* By field, as they were just stored: see copy_words(). */
		const DAT_DTO_COMPLETION_EVENT_DATA *from = &slot->event_data.dto_completion_event_data;
		DAT_DTO_COMPLETION_EVENT_DATA *to = &event->event_data.dto_completion_event_data;
		event->event_number = DAT_DTO_COMPLETION_EVENT;
		to->ep_handle = from->ep_handle;
		to->user_cookie = from->user_cookie;
		to->status = from->status;
		to->transfered_length = from->transfered_length;
		to->operation = from->operation;
		to->rmr_context = from->rmr_context;
	} else {
		*event = *slot;
	}
	event->evd_handle = evd;
	/* Starting over keeps a long EVD from touching all of its memory. */
	evd->head = --evd->count ? (evd->head + 1) & evd->mask : 0;
}

struct evd_ref evd_find(DAT_EVD_HANDLE handle, DAT_EVD_FLAGS flag)
{
	struct evd *evd = object_lock(handle, KIND_EVD);
	if (!evd)
		return evd_ref(NULL);
	struct evd_ref ref = evd_ref(evd->flags & flag ? evd : NULL);
	object_unlock(evd);
	return ref;
}

void evd_hold(struct evd_ref ref)
{
	if (lock_ref(ref)) {
		ref.evd->users++;
		object_unlock(ref.evd);
	}
}

void evd_drop(struct evd_ref ref)
{
	if (lock_ref(ref)) {
		ref.evd->users--;
		object_unlock(ref.evd);
	}
}

struct evd *evd_create(struct ia *ia, DAT_COUNT length, DAT_EVD_FLAGS flags)
{
	struct evd *evd = pool_get(&evds);
	if (!evd)
		return NULL;
	enum lock_rank rank = flags & DAT_EVD_ASYNC_FLAG        ? LOCK_ASYNC_EVD
	                      : flags & DAT_EVD_CONNECTION_FLAG ? LOCK_CONNECTION_EVD
	                                                        : LOCK_DOMAIN;
	if (!reallocate(evd, (uint32_t)length) || !member_found_domain(&evd->object.member, ia, rank)) {
		dispose(evd->events);
		pool_put(&evds, evd);
		return NULL;
	}
	evd->length = length;
	evd->flags = flags;
	list_init(&evd->triggered);
	object_publish(&evd->object, KIND_EVD, ia);
	ia_count(ia, DCNT_IA_EVD_CREATE);
	return evd;
}

void evd_destroy(struct object *object)
{
	struct evd *evd = container_of(object, struct evd, object);
	struct domain *domain = member_lock(&object->member);
	finish_wait(evd, DAT_ERROR(DAT_ABORT, DAT_NO_SUBTYPE));
	cno_assign(evd, NULL);
	object_retire(object);
	domain_unlock(domain);
	member_leave(&object->member);
	ia_count(object->ia, DCNT_IA_EVD_FREE);
	dispose(evd->events);
	pool_put(&evds, evd);
}

static bool valid_flags(DAT_EVD_FLAGS flags)
{
	const unsigned known = DAT_EVD_SOFTWARE_FLAG | DAT_EVD_CR_FLAG | DAT_EVD_DTO_FLAG |
	                       DAT_EVD_CONNECTION_FLAG | DAT_EVD_RMR_BIND_FLAG | DAT_IB_EVD_EXTENSION_FLAG;
	/* The order of locks depends on keeping these two apart: see domain.h. */
	return !(flags & ~known) && !(flags & DAT_EVD_DTO_FLAG && flags & DAT_EVD_CONNECTION_FLAG);
}

static void assign_cno(struct evd *evd, struct cno *cno)
{
	struct domain *domain = member_lock(&evd->object.member);
	cno_assign(evd, cno);
	domain_unlock(domain);
}

DAT_RETURN dp_evd_create(DAT_IA_HANDLE ia_handle, DAT_COUNT length, DAT_CNO_HANDLE cno, DAT_EVD_FLAGS flags,
                         DAT_EVD_HANDLE *handle)
{
	CALL(call);
	struct ia *ia = call_enter(&call, ia_handle, KIND_IA);
	if (!ia)
		return BAD_HANDLE(_IA);
	if (length <= 0)
		return BAD_ARGUMENT(2);
	if (cno && !object_of(ia, cno, KIND_CNO))
		return BAD_HANDLE(_CNO);
	if (!valid_flags(flags))
		return BAD_ARGUMENT(4);
	if (!handle)
		return BAD_ARGUMENT(5);
	if (length > ia->adapter.max_events || !ia_has_room(ia, KIND_EVD))
		return OUT_OF(TEVD);
	struct evd *evd = evd_create(ia, length, flags);
	if (!evd)
		return OUT_OF(MEMORY);
	assign_cno(evd, cno);
	*handle = evd;
	return DAT_SUCCESS;
}

DAT_RETURN dp_evd_free(DAT_EVD_HANDLE handle)
{
	CALL(call);
	struct evd *evd = call_enter(&call, handle, KIND_EVD);
	if (!evd)
		return BAD_HANDLE(1);
	struct domain *domain = member_lock(&evd->object.member);
	bool in_use = evd->users || evd->flags & DAT_EVD_ASYNC_FLAG;
	domain_unlock(domain);
	if (in_use)
		return BAD_STATE(EVD_IN_USE);
	evd_destroy(&evd->object);
	return DAT_SUCCESS;
}

DAT_RETURN dp_evd_modify_cno(DAT_EVD_HANDLE handle, DAT_CNO_HANDLE cno)
{
	CALL(call);
	struct evd *evd = call_enter(&call, handle, KIND_EVD);
	if (!evd)
		return BAD_HANDLE(1);
	if (cno && !object_of(call.ia, cno, KIND_CNO))
		return BAD_HANDLE(_CNO);
	assign_cno(evd, cno);
	return DAT_SUCCESS;
}

DAT_RETURN dp_evd_query(DAT_EVD_HANDLE handle, DAT_EVD_PARAM_MASK mask, DAT_EVD_PARAM *param)
{
	CALL(call);
	struct evd *evd = call_enter(&call, handle, KIND_EVD);
	if (!evd)
		return BAD_HANDLE(1);
	if (mask & ~(unsigned)DAT_EVD_FIELD_ALL)
		return BAD_ARGUMENT(2);
	if (!param)
		return BAD_ARGUMENT(3);
	param->ia_handle = ia_handle(call.ia);
	struct domain *domain = member_lock(&evd->object.member);
	param->evd_qlen = evd->length;
	param->evd_state = (evd->disabled ? DAT_EVD_STATE_DISABLED : DAT_EVD_STATE_ENABLED) |
	                   (evd->unwaitable ? DAT_EVD_STATE_UNWAITABLE : DAT_EVD_STATE_WAITABLE);
	param->cno_handle = evd->cno;
	param->evd_flags = evd->flags;
	domain_unlock(domain);
	return DAT_SUCCESS;
}

static DAT_RETURN resize(struct evd *evd, DAT_COUNT length)
{
	if (length <= 0)
		return BAD_ARGUMENT(2);
	if (length > evd->object.ia->adapter.max_events)
		return OUT_OF(TEVD);
	if (evd->waiter)
		return BAD_STATE(EVD_WAITER);
	if ((uint32_t)length < evd->count)
		return BAD_STATE(EVD_IN_USE);
	if (!reallocate(evd, (uint32_t)length))
		return OUT_OF(MEMORY);
	evd->length = length;
	return DAT_SUCCESS;
}

DAT_RETURN dp_evd_resize(DAT_EVD_HANDLE handle, DAT_COUNT length)
{
	struct evd *evd = object_lock(handle, KIND_EVD);
	if (!evd)
		return BAD_HANDLE(1);
	DAT_RETURN status = resize(evd, length);
	object_unlock(evd);
	return status;
}

static DAT_RETURN set_disabled(DAT_EVD_HANDLE handle, bool disabled)
{
	struct evd *evd = object_lock(handle, KIND_EVD);
	if (!evd)
		return BAD_HANDLE(1);
	evd->disabled = disabled;
	if (evd->cno)
		cno_follow(evd);
	object_unlock(evd);
	return DAT_SUCCESS;
}

DAT_RETURN dp_evd_enable(DAT_EVD_HANDLE handle)
{
	return set_disabled(handle, false);
}

DAT_RETURN dp_evd_disable(DAT_EVD_HANDLE handle)
{
	return set_disabled(handle, true);
}

static DAT_RETURN set_unwaitable(DAT_EVD_HANDLE handle, bool unwaitable)
{
	struct evd *evd = object_lock(handle, KIND_EVD);
	if (!evd)
		return BAD_HANDLE(1);
	evd->unwaitable = unwaitable;
	if (unwaitable)
		finish_wait(evd, BAD_STATE(EVD_UNWAITABLE));
	object_unlock(evd);
	return DAT_SUCCESS;
}

DAT_RETURN dp_evd_set_unwaitable(DAT_EVD_HANDLE handle)
{
	return set_unwaitable(handle, true);
}

DAT_RETURN dp_evd_clear_unwaitable(DAT_EVD_HANDLE handle)
{
	return set_unwaitable(handle, false);
}

DAT_RETURN dp_evd_post_se(DAT_EVD_HANDLE handle, const DAT_EVENT *event)
{
	struct evd *evd = object_lock(handle, KIND_EVD);
	if (!evd)
		return BAD_HANDLE(1);
	DAT_RETURN status = BAD_ARGUMENT(2);
	if (event && event->event_number == DAT_SOFTWARE_EVENT)
		status = add_if_room(evd, event) ? DAT_SUCCESS : DAT_ERROR(DAT_QUEUE_FULL, DAT_NO_SUBTYPE);
	object_unlock(evd);
	return status;
}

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
	/* Programs compare the whole word, which the old library left bare on DTO EVDs only. */
	DAT_RETURN status = evd->flags & DAT_EVD_DTO_FLAG ? DAT_QUEUE_EMPTY : DAT_ERROR(DAT_QUEUE_EMPTY, 0);
	domain->idleness += DEQUEUE_COST;
	bool long_idle = domain->idleness >= YIELD_AFTER;
	if (unlikely(long_idle))
		domain->idleness = 0;
	domain_unlock(domain);
	if (unlikely(long_idle))
		wait_offer_core();
	return status;
}

DAT_RETURN evd_dequeue_locked(struct evd *evd, DAT_EVENT *event)
{
	struct domain *domain = member_domain(&evd->object.member);
	evd->counters[DCNT_EVD_DEQUEUE]++;
	if (!evd->count) {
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

OUT_OF_LINE static DAT_RETURN dequeue(DAT_EVD_HANDLE handle, DAT_EVENT *event, struct bias *bias)
{
	if (bias)
		bias_leave(bias);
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
	return evd_dequeue_locked(evd, event);
}

FAST_PATH DAT_RETURN dp_evd_dequeue(DAT_EVD_HANDLE handle, DAT_EVENT *event)
{
	struct evd *evd = handle;
	struct bias *bias;
	if (unlikely(!object_enter(handle, KIND_EVD, &bias) || !event || evd->waiter || evd->cno))
		return dequeue(handle, event, bias);
	if (!evd->count)
		return poll_with_bias(evd, event, bias);
	evd->counters[DCNT_EVD_DEQUEUE]++;
	evd->counters[DCNT_EVD_DEQUEUE_FOUND]++;
	evd_take(evd, event);
	bias_leave(bias);
	return DAT_SUCCESS;
}
