/*
 * Completion queues. The links of a domain share one, for both directions, so that a poll costs the same
 * however many there are. Each reserves room for all it can have outstanding, so none can overflow; when one
 * is booked up, the domain gets another, larger one.
 */
#pragma once

#include "transport/verbs/verbs.h"

/*
 * A work request's id is a ticket, with its kind in the lowest bits. In a numbered one, the link's seat
 * follows, and from TICKET_STEP up the count of the link's numbered requests that were posted before it.
 */
enum ticket {
	/* On the link's address. Such a completion speaks for the oldest of its queue alone. */
	TICKET_PLAIN, /* A signalled send or write from express.c, with no unsignalled one just before it. */
	TICKET_RECEIVE,

	/* Numbered. */
	TICKET_REQUEST,
	TICKET_MARK,

	TICKET_SHARED, /* On the address of a struct shared_receive. */
	TICKET_KINDS = 8,
	TICKET_STEP = 1 << 28,
};

/* Freed with its last link. Changes need both locks. */
struct cq {
	struct source source;
	struct ibv_cq *queue;
	struct link **seats;
	bool armed; /* The domain's lock is enough for this. */
	uint32_t seat_count, occupied, next_seat;
	uint32_t capacity, reserved;
	struct list node;
};

/* To be called before making any queue on the device. False, with errno set, if it fails. [IA] */
bool cq_prepare_device(struct verbs *verbs);

/* Gives the link a seat, and room for `entries` besides those of its SRQ. Gives 0 or an errno. [both] */
int cq_join(struct link *link, const struct ep *ep, uint32_t entries);

/* Once the link's queue pair is destroyed. [IA] */
void cq_leave(struct link *link);

/* Takes in every completion that is there now. It never ends a connection. [domain] */
void cq_drain(struct cq *cq);

/* The completion channel has named it. [IA] */
void cq_notified(struct cq *cq);

/* Of a numbered ticket. [domain] */
static inline struct link *cq_link(const struct cq *cq, uint64_t ticket)
{
	return cq->seats[ticket % TICKET_STEP / TICKET_KINDS];
}
