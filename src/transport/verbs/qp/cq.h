/*
 * Completion queues. The queue pairs of a domain share one, for both directions, so that a poll costs the
 * same however many there are. Each reserves room for all it can have outstanding, so none can overflow; when
 * one is booked up, the domain gets another, as large as all before it.
 */
#pragma once

#include "transport/verbs/qp/device.h"

/*
 * A work request's id has its kind in the lowest bits. In a numbered one, the queue pair's slot follows, and
 * from WR_STEP up the count of its numbered requests that were posted before.
 */
enum wr_kind {
	/* On the queue pair's address. Such a completion speaks for the oldest of its queue alone. */
	WR_PLAIN, /* A signalled send or write from fast_path.c, with no unsignalled one just before it. */
	WR_RECEIVE,

	/* Numbered. */
	WR_REQUEST,
	WR_MARK, /* An empty write of the library's own. */

	WR_SHARED, /* On the address of a struct shared_receive. */
	WR_KINDS = 8,
	WR_STEP = 1 << 28,
};

/* Freed with its last user. Changes need both locks. */
struct cq {
	struct source source;
	struct ibv_cq *queue;
	void (*complete)(struct cq *cq, const struct ibv_wc *done);
	struct cq_user **slots;
	bool armed; /* The domain's lock is enough for this. */
	uint32_t slot_count, occupied, next_slot;
	uint32_t capacity, reserved;
	struct list node;
};

/* A queue pair's share in one. The room for an SRQ is reserved once for all that use it. */
struct cq_user {
	struct cq *cq;
	const struct device_srq *srq;
	uint32_t slot, entries, srq_entries;
};

/* To be called before making any queue on the device. False, with errno set, if it fails. [steps out] */
bool cq_prepare_device(struct verbs *verbs);

/* Fills in `cq` and `slot`, in the domain of `home`. Gives 0 or an errno. [steps out] */
int cq_join(struct verbs *verbs, struct cq_user *user, const struct member *home,
            void (*complete)(struct cq *cq, const struct ibv_wc *done));

/* If it has a `cq`, once its queue pair is destroyed and its completions are taken. [steps out] */
void cq_leave(struct verbs *verbs, const struct cq_user *user);

/* Takes in every completion that is there now. It never ends a connection. [domain], then [IA] */
void cq_drain(struct cq *cq);
void cq_drain_all(struct verbs *verbs);

/* The completion channel has named it. [IA] */
void cq_notified(struct cq *cq);
