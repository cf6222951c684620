/*
 * One connection's queue pair. It is never reused, so a reset endpoint starts afresh.
 * link.c has its life, transfer.c its data path. The marks are those of core/transport.h.
 */
#pragma once

#include "transport/verbs/cq.h"
#include "transport/verbs/srq.h"

/* The first member of a manager's own connection, and freed by that manager: see struct manager_ops. */
struct link {
	struct conn conn;

	/* Fixed by link_open(). */
	struct verbs *verbs;
	struct ibv_qp *qp; /* NULL if the link only finds the address of a UD peer. */
	struct cq *cq;
	struct device_zone *zone;
	struct device_srq *srq;
	uint32_t qpn, ticket, entries;
	uint32_t max_inline, longest_message;
	uint64_t longest_silence; /* Between tickets that are signalled: the send queue is freed only by
	                             completions. */
	uint8_t reads_in, reads_out;
	bool datagrams;
	bool spare; /* It only holds a queue pair for an endpoint's first connection. */

	/* Of a UD peer. */
	struct ibv_ah *ah;
	uint32_t peer_qpn;

	/* Guarded by the domain's lock. */
	uint64_t posted, completed; /* The tickets of the next numbered request, and of the oldest. */
	uint64_t signalled;         /* What `completed` will be when the device next falls silent. */
	uint32_t marks;             /* Outstanding. */
	uint32_t ahead;             /* Requests that have succeeded behind a read that has yet to. */
	uint32_t inline_limit;      /* `max_inline`, or 0 while segments may hold offsets. */
	bool has_windows;           /* Of its own, which a message may close. */
	bool established, settled, released;
	bool requests_stopped, receives_stopped; /* By an error or a flush. */
	bool refuses;                            /* A post has failed, so no later one may be made. */
	bool broken, peer_gone;
	bool owes_mark; /* There was no room for one. */
	DAT_DTO_COMPLETION_STATUS request_status, receive_status;
	struct ibv_wc *early; /* Receives that completed before the link was established. */
	uint32_t early_count;

	/* What express.c may do: nothing, unless all is well. */
	struct express_room {
		uint32_t requests, plain_requests, receives; /* Up to how many it may queue. */
		const struct evd *request_evd, *receive_evd; /* To which it may report. */
	} express;

	/* Kept, so that a post fills in only what changes. */
	struct ibv_send_wr plain[OP_WRITE + 1][2]; /* By operation, and by whether it is inline. */
	struct ibv_send_wr numbered;
	struct ibv_recv_wr plain_receive;

	/* Guarded by the IA's lock. */
	bool left_srq;      /* The device says that the queue pair holds no shared receive any more. */
	uint64_t retire_ns; /* Once it is released. */

	struct timer errand; /* Has the service thread look at it. */
	struct list node;
};

static inline struct link *link_of(const struct conn *conn)
{
	return container_of(conn, struct link, conn);
}

/* For managers. */

/* Allocates a zeroed connection of the manager's, which starts with the link. NULL if it cannot. [IA] */
void *link_create(struct verbs *verbs, size_t size);

/* Takes or makes a queue pair, and posts the endpoint's receives. Gives 0 or an errno. [both] */
int link_open(struct link *link, struct ep *ep);

/* For a connect() that fails: the service thread retires the link. [both] */
int link_discard(struct link *link, int error);

/* As conn_established() and conn_ended(), but they take the domain's lock, and may come too late. [IA] */
void link_establish(struct link *link, const struct private_data *reply);
void link_end(struct link *link, enum cause cause, const struct private_data *reply);

/* Has the device find out whether the peer's queue pair is still there; if not, the link breaks. [IA] */
void link_probe(struct link *link);

/* The device has said so. [IA] */
void link_left_srq(struct link *link);

/* Frees the link itself too. [IA] */
void link_destroy(struct link *link);

/* For struct transport_ops and struct device_ops. */
int link_prepare(struct transport *transport, struct ep *ep, struct conn **spare);
void link_discard_spare(struct conn *spare);
void link_release(struct conn *conn, enum cause cause);
void link_request(struct conn *conn, const struct work *work);
void link_receive(struct conn *conn, const struct work *work);
void link_bind(struct conn *conn, const struct work *work, const struct device_region *region);
void links_expect_offsets(struct transport *transport, bool on);
void link_catch_up(struct conn *conn);
void link_settle(struct conn *conn);
int link_open_datagrams(struct transport *transport, struct ep *ep, struct conn **conn);
uint32_t link_peer_number(const struct conn *address);
void link_send_datagram(struct conn *conn, const struct work *work, const struct conn *address,
                        uint32_t peer_qpn);

/* Within the data path. [domain], but the last is [IA]. */
void link_complete(struct cq *cq, const struct ibv_wc *done);
void link_post_mark(struct link *link);
void link_break(struct link *link);
void link_stall(struct link *link);
void link_refused(struct link *link);
void link_retire(struct link *link);

/* Fills in what is kept. */
void express_init(struct link *link);

/* After a post that went the general way. [domain] */
void express_allow_requests(struct link *link);
void express_allow_receives(struct link *link);

static inline bool link_is_well(const struct link *link)
{
	return link->established && !link->datagrams && !link->refuses && !link->broken &&
	       !link->requests_stopped && !link->receives_stopped;
}

static inline void link_stop_express(struct link *link)
{
	link->express = (struct express_room){0};
}

/* Gives a request its ticket. Returns IBV_SEND_SIGNALED if the device is to report it, else 0. */
static inline unsigned link_number_request(struct link *link, bool suppressed, uint64_t *ticket)
{
	*ticket = link->posted | TICKET_REQUEST;
	link->posted += TICKET_STEP;
	if (suppressed && link->posted - link->signalled <= link->longest_silence) {
		link->express.plain_requests = 0;
		return 0;
	}
	link->signalled = link->posted;
	link->express.plain_requests = link->express.requests;
	return IBV_SEND_SIGNALED;
}

static inline bool link_inlines(const struct link *link, uint32_t length)
{
	return length - 1 < link->inline_limit;
}
