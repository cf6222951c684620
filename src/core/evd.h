/* Event dispatchers. Unless it says otherwise, all of this needs the EVD's domain lock. */
#pragma once

#include "core/object.h"

#include <netinet/in.h>

#include <dat2/dat_ib_extensions.h>

/* What the last wait taught about the next. */
struct wait_habits {
	bool slow;    /* The answer took so long that polling for it was wasted. */
	bool crowded; /* Another thread wanted the core. */
};

/* On the stack of the one thread in dat_evd_wait(). */
struct waiter {
	_Atomic uint32_t finished;
	DAT_RETURN outcome;
	uint32_t threshold;
	bool asleep;
};

struct evd {
	struct object object;
	DAT_EVENT *events; /* A ring. It grows past `length` rather than lose an event. */
	uint32_t mask, head, count;
	struct waiter *waiter;
	struct cno *cno; /* Changes under the IA's lock too. */
	uint64_t counters[DCNT_EVD_ALL_COUNTERS];
	uint64_t fast_dequeues; /* Not yet counted there: see evd_count_fast_path(). */

	DAT_COUNT length;
	DAT_EVD_FLAGS flags;
	bool disabled, unwaitable;
	struct wait_habits habits;
	size_t users;
	struct list cno_node;  /* Guarded by the IA's lock. */
	struct list triggered; /* Guarded by the CNO's. */
};

/* Connection and async EVDs may belong to another IA, which can close first. Then events are dropped. */
struct evd_ref {
	struct evd *evd;
	uint32_t serial;
};

static inline struct evd_ref evd_ref(struct evd *evd)
{
	return (struct evd_ref){.evd = evd, .serial = evd ? evd->object.serial : 0};
}

/* These need the IA's lock and no domain's. */
struct evd *evd_create(struct ia *ia, DAT_COUNT length, DAT_EVD_FLAGS flags);
void evd_destroy(struct object *object);
struct evd_ref evd_find(DAT_EVD_HANDLE handle, DAT_EVD_FLAGS flag); /* Empty, unless it has the flag. */
void evd_hold(struct evd_ref ref);
void evd_drop(struct evd_ref ref);

/* These take the domain's lock. An offer is refused if the EVD holds as many as its length. */
void evd_post(struct evd_ref ref, const DAT_EVENT *event);
bool evd_offer(struct evd *evd, const DAT_EVENT *event);

/* Reports the overflow if it fails. */
bool evd_grow(struct evd *evd);

/* The slot for a new event, to be filled at once. NULL if the event is lost. */
static inline DAT_EVENT *evd_append(struct evd *evd)
{
	if (unlikely(evd->count > evd->mask) && !evd_grow(evd))
		return NULL;
	return &evd->events[(evd->head + evd->count++) & evd->mask];
}

/* Tells the waiter or the CNO that an event has come. */
void evd_notify(struct evd *evd);

/* There must be one. */
void evd_take(struct evd *evd, DAT_EVENT *event);

/* Catches up on the books for the events that the fast path has handed out. */
void evd_count_fast_path(struct evd *evd);

/* The rest of dat_evd_dequeue(), after its checks and after a vain poll. Both let go of the lock. */
DAT_RETURN evd_dequeue_locked(struct evd *evd, DAT_EVENT *event);
DAT_RETURN evd_dequeue_nothing(struct evd *evd);

static inline void event_set_extension(DAT_EVENT *event, DAT_IB_EXTENSION_EVENT_DATA data)
{
	_Static_assert(sizeof data <= sizeof event->event_extension_data, "it has to fit");
	__builtin_memcpy(event->event_extension_data, &data, sizeof data);
}
