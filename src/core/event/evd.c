#include "core/event/evd.h"
#include "base/mem/dispose.h"

#include <stdlib.h>

bool evd_reallocate(struct evd *evd, uint32_t at_least)
{
	uint32_t capacity = 8;
	while (capacity < at_least)
		capacity *= 2;
	union event_slot *events = malloc(capacity * sizeof *events);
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

void evd_finish_wait(struct evd *evd, DAT_RETURN outcome)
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

struct evd *evd_lock_ref(struct evd_ref ref)
{
	struct evd *evd = object_lock(ref.evd, KIND_EVD);
	if (!evd || object_serial(&evd->object) == ref.serial)
		return evd;
	object_unlock(evd);
	return NULL;
}

void evd_take(struct evd *evd, DAT_EVENT *event)
{
	const DAT_EVENT *slot = &evd->events[evd->head].event;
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

void evd_count_users(struct evd_ref ref, int change)
{
	if (evd_lock_ref(ref)) {
		ref.evd->users += change;
		object_unlock(ref.evd);
	}
}
