/*
 * One connection and its queue pair. That is never reused, so a reset endpoint starts afresh. opening.c makes
 * it, transfer.c and fast_path.c use it, and connection.c ends it. The marks are those of core/transport.h.
 */
#pragma once

#include "core/transfer/ep.h"
#include "transport/verbs/qp/cq.h"
#include "transport/verbs/qp/srq.h"

/*
 * A flush may be the first sign of a disconnect. The manager gets this long to say so, or the connection
 * counts as broken.
 */
enum { STALL_WAIT_NS = 200000000 };

/* The first member of a manager's own connection, and destroyed by that manager: see struct manager_ops. */
struct qp {
	struct conn conn;

	/* Fixed once it is `open`. */
	struct verbs *verbs;
	struct ibv_qp *handle; /* NULL if it only finds the address of a UD peer. */
	struct cq_user user;
	struct device_zone *zone;
	struct device_srq *srq;
	struct table_entry in_srq;
	struct ibv_qp_cap asked;
	uint32_t qpn, max_inline, longest_message;
	uint64_t longest_silence; /* Between ids that are signalled: only completions free the send queue. */
	uint8_t reads_in, reads_out;
	bool datagrams;

	/* Of a UD peer. */
	struct qp *carrier; /* The endpoint's own queue pair, which is held until this is open. */
	struct ibv_ah *ah;
	uint32_t peer_qpn;

	/* Guarded by the domain's lock. */
	uint64_t posted, completed; /* The ids of the next numbered request, and of the oldest. */
	uint64_t signalled;         /* What `completed` will be when the device next falls silent. */
	uint32_t marks;             /* Outstanding. */
	uint32_t local_binds;       /* Outstanding, and unknown to the device. */
	uint32_t ahead;             /* Requests that have succeeded behind a read that has yet to. */
	uint32_t withheld;          /* Requests that have succeeded while it was `paused`. */
	bool paused;                /* Until a window that the program has replaced is closed. */
	uint32_t inline_limit;      /* `max_inline`, or 0 while segments may hold offsets. */
	bool has_windows;           /* Of its own, which a message may close. */
	bool open, established, stopped, released; /* These change under the IA's lock too. */
	bool requests_stopped, receives_stopped;   /* By an error or a flush. */
	bool refuses;                              /* A post has failed, so no later one may be made. */
	bool broken, peer_gone;
	bool owes_mark; /* There was no room for one. */
	DAT_DTO_COMPLETION_STATUS request_status, receive_status;
	struct ibv_wc *early; /* Receives that completed before it was established. */
	uint32_t early_count, early_room;

	/* What fast_path.c may do: nothing, unless all is well. */
	struct fast_room {
		uint32_t requests, plain_requests, receives; /* Up to how many it may queue. */
		const struct evd *request_evd, *receive_evd; /* To which it may report. */
	} fast;

	/* Kept, so that a post fills in only what changes. */
	struct ibv_send_wr plain[OP_WRITE + 1][2]; /* By operation, and by whether it is inline. */
	struct ibv_send_wr numbered;
	struct ibv_recv_wr plain_receive;

	/* Guarded by the IA's lock. */
	uint32_t holds; /* By threads that have let go of the lock, or will. It is not retired meanwhile. */
	bool opening;
	bool left_srq;      /* The device says that it holds no shared receive any more. */
	uint64_t retire_ns; /* Once it is released. */
	struct job job;
	void (*step)(struct qp *qp);

	struct list windows;  /* See regions.h. */
	struct timer service; /* Has the service thread look at it. */
	struct list node;
};

static inline struct qp *qp_of(const struct conn *conn)
{
	return container_of(conn, struct qp, conn);
}

static inline struct loop *qp_loop(const struct qp *qp)
{
	return qp->verbs->transport.loop;
}

static inline void qp_call_service(struct qp *qp, uint64_t deadline_ns)
{
	timer_start(qp_loop(qp), &qp->service, deadline_ns);
}

/* Ends a hold. [IA] */
static inline void qp_let_go(struct qp *qp)
{
	if (--qp->holds == 0 && qp->released)
		qp_call_service(qp, qp->retire_ns);
}

/* The rest needs the domain's lock. */

static inline bool qp_is_well(const struct qp *qp)
{
	return qp->established && !qp->stopped && !qp->datagrams && !qp->refuses && !qp->broken &&
	       !qp->requests_stopped && !qp->receives_stopped;
}

static inline void qp_leave_fast_path(struct qp *qp)
{
	qp->fast = (struct fast_room){0};
}

static inline void qp_break(struct qp *qp)
{
	qp->broken = true;
	qp_leave_fast_path(qp);
	qp_call_service(qp, 0);
}

static inline void qp_stall(struct qp *qp)
{
	qp_leave_fast_path(qp);
	if (!qp->broken && !qp->released && !qp->early_count)
		qp_call_service(qp, now_ns() + STALL_WAIT_NS);
}

/* A post has failed. Such a request is flushed, whether or not it was to be reported. */
static inline void qp_refused(struct qp *qp)
{
	qp->refuses = true;
	qp->signalled = qp->posted;
	qp_stall(qp);
}

/* Gives a request its id. Returns IBV_SEND_SIGNALED if the device is to report it, else 0. */
static inline unsigned qp_number_request(struct qp *qp, bool suppressed, uint64_t *wr_id)
{
	*wr_id = qp->posted | WR_REQUEST;
	qp->posted += WR_STEP;
	if (suppressed && qp->posted - qp->signalled <= qp->longest_silence) {
		qp->fast.plain_requests = 0;
		return 0;
	}
	qp->signalled = qp->posted;
	qp->fast.plain_requests = qp->fast.requests;
	return IBV_SEND_SIGNALED;
}

/* Whether any has yet to complete. */
static inline bool qp_has_requests(const struct qp *qp)
{
	return qp->conn.ep->requests.count;
}

static inline void qp_choose_inline(struct qp *qp)
{
	qp->inline_limit = qp->verbs->zero_based_lmrs ? 0 : qp->max_inline;
}

static inline bool qp_inlines(const struct qp *qp, uint32_t length)
{
	return length - 1 < qp->inline_limit;
}
