/*
 * Completion queues. The links of a domain share one, for both directions, so that a poll costs the same
 * however many there are. Each reserves room for all it can have outstanding, so none can overflow; when one
 * is booked up, the domain gets another, larger one.
 */
#pragma once

#include "transport/verbs/verbs.h"

/*
 * A work request's id is a ticket: its kind in the lowest bits, then the link's seat, and from TICKET_STEP up
 * the number of the link's requests that were posted before it.
 */
enum ticket {
	TICKET_PLAIN, /* A send or write that is to be reported, and comes from express.c. */
	TICKET_RECEIVE,
	TICKET_REQUEST,
	TICKET_MARK,
	TICKET_SHARED, /* The rest is no ticket, but the address of a struct shared_receive. */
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
	struct ibv_wc latest; /* Here, and not on the stack of express.c. */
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

/* Not for TICKET_SHARED. [domain] */
static inline struct link *cq_link(const struct cq *cq, uint64_t ticket)
{
	return cq->seats[ticket % TICKET_STEP / TICKET_KINDS];
}
