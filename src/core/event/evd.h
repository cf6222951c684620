/* An event dispatcher's queue. Unless it says otherwise, all of this needs the EVD's domain lock. */
#pragma once

#include "core/object/ia.h"
#include "core/progress/wait.h"

/* On the stack of the one thread in dat_evd_wait(). */
struct waiter {
	_Atomic uint32_t finished;
	DAT_RETURN outcome;
	uint32_t threshold;
	bool asleep;
};

/* A power of two in size, so that it is found with one shift. */
union event_slot {
	DAT_EVENT event;
	char padding[128];
};

struct evd {
	struct object object;
	union event_slot *events; /* A ring. It grows past `length` rather than lose an event. */
	uint32_t mask, head, count;
	struct waiter *waiter;
	struct cno *cno; /* Changes under the IA's lock too. */
	uint64_t counters[DCNT_EVD_ALL_COUNTERS];
	uint64_t fast_dequeues; /* Not yet counted there: see evd_count_fast_path(). */

	DAT_COUNT length;
	DAT_EVD_FLAGS flags;
	bool disabled, unwaitable;
	struct wait_habits habits;
	int users;
	struct list cno_node;  /* Guarded by the IA's lock. */
	struct list triggered; /* Guarded by the CNO's. */
};

static inline struct evd_ref evd_ref(struct evd *evd)
{
	return (struct evd_ref){.evd = evd, .serial = evd ? object_serial(&evd->object) : 0};
}

/* These need the IA's lock and no domain's. */
struct evd_ref evd_find(DAT_EVD_HANDLE handle, DAT_EVD_FLAGS flag); /* Empty, unless it has the flag. */
void evd_count_users(struct evd_ref ref, int change);               /* One in use cannot be freed. */

/* Takes its lock. NULL if it has been freed. */
struct evd *evd_lock_ref(struct evd_ref ref);

/* Keeps the events. False if memory is short. */
bool evd_reallocate(struct evd *evd, uint32_t at_least);

/* There must be one. */
void evd_take(struct evd *evd, DAT_EVENT *event);

/* Harmless if nobody waits. */
void evd_finish_wait(struct evd *evd, DAT_RETURN outcome);
