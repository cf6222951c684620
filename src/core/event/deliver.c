#include "core/event/deliver.h"

#include "core/calls.h"
#include "core/event/cno.h"

OUT_OF_LINE bool evd_grow(struct evd *evd)
{
	struct ia *ia = object_ia(&evd->object);
	if (evd->count < (uint32_t)ia->adapter.max_events && evd_reallocate(evd, evd->count + 1))
		return true;
	if (!(evd->flags & DAT_EVD_ASYNC_FLAG))
		ia_report(ia, DAT_ASYNC_ERROR_EVD_OVERFLOW, ia_handle(ia), DAT_EVD_OVERFLOW_ERROR);
	return false;
}

void evd_notify(struct evd *evd)
{
	if (evd->waiter) {
		if (evd->count >= evd->waiter->threshold && evd->waiter->outcome == DAT_SUCCESS)
			evd_finish_wait(evd, DAT_SUCCESS);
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

void evd_post(struct evd_ref ref, const DAT_EVENT *event)
{
	/* Looks first as well: the memory's next use could be in a domain whose lock we hold. */
	struct evd *evd = ref.evd && object_serial(&ref.evd->object) == ref.serial ? evd_lock_ref(ref) : NULL;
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

void ia_report(struct ia *ia, DAT_EVENT_NUMBER number, DAT_HANDLE handle, DAT_COUNT reason)
{
	ia_count(ia, DCNT_IA_ASYNC_ERROR);
	DAT_EVENT event = {
		.event_number = number,
		.event_data.asynch_error_event_data = {.dat_handle = handle, .reason = reason},
	};
	evd_post(ia->async_evd, &event);
}

void transport_failed(struct transport *transport)
{
	struct ia *ia = transport->ia;
	ia_report(ia, DAT_ASYNC_ERROR_IA_CATASTROPHIC, ia_handle(ia), DAT_IA_CATASTROPHIC_ERROR);
}
