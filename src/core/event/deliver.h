/* How events reach an EVD, and whoever waits for them. */
#pragma once

#include "core/event/evd.h"

/* These take the domain's lock. An offer is refused if the EVD holds as many as its length. */
void evd_post(struct evd_ref ref, const DAT_EVENT *event);
bool evd_offer(struct evd *evd, const DAT_EVENT *event);

/* Under any lock but that of the async EVD's domain. */
void ia_report(struct ia *ia, DAT_EVENT_NUMBER number, DAT_HANDLE handle, DAT_COUNT reason);

/* The rest needs the domain's lock. */

/* Reports the overflow if it fails. */
bool evd_grow(struct evd *evd);

/* The slot for a new event, to be filled at once. NULL if the event is lost. */
static inline DAT_EVENT *evd_append(struct evd *evd)
{
	if (unlikely(evd->count > evd->mask) && !evd_grow(evd))
		return NULL;
	return &evd->events[(evd->head + evd->count++) & evd->mask].event;
}

/* Tells the waiter or the CNO that an event has come. */
void evd_notify(struct evd *evd);

static inline void event_set_extension(DAT_EVENT *event, DAT_IB_EXTENSION_EVENT_DATA data)
{
	_Static_assert(sizeof data <= sizeof event->event_extension_data, "it has to fit");
	__builtin_memcpy(event->event_extension_data, &data, sizeof data);
}
