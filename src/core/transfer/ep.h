/* An endpoint: its queues and its state. */
#pragma once

#include "core/event/evd.h"
#include "core/object/pz.h"
#include "core/transfer/queue.h"

#define NO_WATERMARK ((uint32_t)DAT_WATERMARK_INFINITE)

/* Posted receives, of an endpoint or an SRQ. */
struct inbox {
	struct queue queue;
	struct pz *pz;
	struct list starving; /* Endpoints with a message that waits for one. */
};

/* How a connection ends. */
struct ep_ending {
	enum cause cause;
	DAT_EVENT_NUMBER event;
	const struct private_data *reply;
	DAT_DTO_COMPLETION_STATUS request_status, receive_status;
};

/* A connect that is under way. */
struct attempt {
	uint64_t deadline_ns;
	uint64_t retry_until_ns, retry_delay_ns;
	size_t transport; /* The next to try. */
	bool refused;     /* By one of them, in this round. */
};

/*
 * Owned by its IA and freed only by ep_destroy(). Guarded by its domain's lock; what only set-up changes is
 * written under the IA's too.
 */
struct ep {
	struct object object;
	DAT_EP_STATE state; /* Changed by ep_set_state(). */
	struct conn *conn;  /* Borrowed from the transport until release(). */
	struct ia *ia;
	struct pz *pz;

	struct queue requests;
	uint32_t issued;           /* So many requests have left, if the back end counts them. */
	uint32_t reads;            /* Requests that bring data back. */
	uint32_t unusual_requests; /* Neither sends nor plain writes. */
	struct evd *request_evd;

	struct inbox inbox;
	struct inbox *supply; /* `inbox`, or a shared one from which that borrows one receive at a time. */
	struct list starving;
	uint32_t soft_watermark, hard_watermark;
	bool plain_receives;  /* They are its own, take no datagrams, and each notifies. */
	bool overdrawn;       /* It passed the hard one. */
	uint32_t invalidated; /* The key that the arriving message has closed, or 0. */
	struct evd *receive_evd;
	struct ep *owner; /* Whom events name: itself, or a path's UD endpoint. NULL for an orphaned path. */
	DAT_EP_ATTR attributes;
	uint64_t *counters; /* Those in `record`. */

	struct evd_ref connect_evd;
	struct srq *srq;
	struct status_record *record;
	void *backend_state; /* Guarded by the IA's lock. */
	struct timer timer;  /* The deadline of the present state. */
	struct attempt attempt;
	bool released; /* Its connection has gone, but a straggler holds up the event and the flush. */
	struct ep_ending ending;
	bool passive;
	struct conn_request request; /* That it made or accepted. */
	struct private_data reply;   /* The last event points here. */
	bool refused_transfer;       /* These two are from conn_explain(). */
	char explanation[240];

	struct list paths; /* Of a UD endpoint: see cm/path.h. */
	bool (*translate)(struct ep *ep,
	                  DAT_EVENT *event); /* If set, edits connection events, or drops them. */
};

static inline bool ep_is_datagram(const struct ep *ep)
{
	return ep->attributes.service_type != DAT_SERVICE_TYPE_RC;
}

static inline bool ep_is_path(const struct ep *ep)
{
	return ep->owner != ep;
}

/* A message waits for a receive. */
static inline void ep_starve(struct ep *ep)
{
	if (list_empty(&ep->starving))
		list_append(&ep->supply->starving, &ep->starving);
	ep->record->starving = true;
}

static inline void ep_stop_starving(struct ep *ep)
{
	list_remove(&ep->starving);
	ep->record->starving = false;
}

/* `conn` may be NULL. */
void record_peer(struct status_record *record, const struct conn_request *request, bool passive,
                 const struct conn *conn);

/* Brings `record` up to date, but for what the data path writes there itself. */
void ep_publish(const struct ep *ep);

static inline void ep_set_state(struct ep *ep, DAT_EP_STATE state)
{
	ep->state = state;
	ep_publish(ep);
}

DAT_RETURN ep_state_error(DAT_EP_STATE state);

/* Of a zeroed one. It gets empty queues, but no domain and no handle. With the IA's lock. */
bool ep_init(struct ep *ep, struct ia *ia, void (*timer_due)(struct timer *timer));
void ep_finish(struct ep *ep);

/* Takes in what the peer has done so far, which can end the connection. */
static inline void ep_catch_up(struct ep *ep)
{
	if (ep->conn)
		ep->ia->backend->catch_up(ep->conn);
}

/*
 * Between the states in which an endpoint has no connection. False if it was not in `from`.
 * Takes the domain's lock.
 */
bool ep_change_state(struct ep *ep, DAT_EP_STATE from, DAT_EP_STATE to);
