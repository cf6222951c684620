/*
 * Between the driver, in each program, and the card, which is a process. A program has one socket for its
 * calls, and one for each channel: a context's, a completion channel or the connection manager's. The card
 * writes a byte to a channel when it has an event. The end of a channel destroys all that it owns.
 */
#pragma once

#include "profiles.h"

#include <rdma/rdma_cma.h>

#define SOCKET_VARIABLE "CARD_SOCKET"
#define PROFILE_VARIABLE "CARD_PROFILE"

enum { MOST_SEGMENTS = 32, MOST_INLINE = 1024, POLL_BATCH = 16, PLACED_AT_POLL = 32, MOST_CM_DATA = 255 };

/* The card's name for an object. It is never used again. */
typedef uint32_t handle_t;

enum verb {
	OPEN_CHANNEL, /* On the channel's own socket. */
	CLOSE_CHANNEL,
	GET_EVENT,
	DESTROY,
	ALLOC_PD,
	REG_MR,
	ALLOC_MW,
	CREATE_CQ,
	CREATE_SRQ,
	RESIZE_SRQ,
	CREATE_QP,
	MODIFY_QP,
	CREATE_AH,
	POST_SEND,
	POST_RECV,
	POLL_CQ,
	NOTIFY_CQ,
	LOSE_PAGES,
	COUNT_CQ_ENTRIES,
	CM_CREATE,
	CM_BIND,
	CM_LISTEN,
	CM_RESOLVE_ADDRESS,
	CM_RESOLVE_ROUTE,
	CM_QP_ATTRIBUTES,
	CM_CONNECT,
	CM_ACCEPT,
	CM_REJECT,
	CM_ESTABLISH,
	CM_NOTIFY,
	CM_DISCONNECT,
};

struct posting {
	struct ibv_send_wr wr; /* Its pointers mean nothing. A receive has only the id and the count. */
	handle_t target;       /* The address handle, or the region beneath a window. */
	union {
		struct ibv_sge segments[MOST_SEGMENTS];
		uint8_t bytes[MOST_INLINE]; /* With IBV_SEND_INLINE. */
	};
	uint32_t length;
};

struct completion {
	struct ibv_wc wc;
	uint64_t address; /* Where the driver is to put `bytes`. */
	uint32_t length;
	uint8_t bytes[PLACED_AT_POLL];
};

struct cm_terms {
	struct rdma_conn_param parameters;
	uint8_t data[MOST_CM_DATA];
};

struct event {
	void *subject; /* As the driver named it. For a connection request, the listener. */
	int type, status;
	handle_t caller;
	struct sockaddr_in address; /* That was called. */
	struct cm_terms terms;
};

/* The answer is the same struct. */
struct call {
	enum verb verb;
	int error;
	handle_t handle; /* What the verb acts on. In the answer, what it has made. */
	void *subject;   /* The driver's name for what it makes. */
	uint32_t count;
	union {
		struct {
			uint64_t start, length, base;
			unsigned access;
		} mr;
		handle_t channel;
		struct ibv_srq_attr srq;
		struct {
			handle_t send_cq, recv_cq, srq;
			struct ibv_qp_cap cap;
			enum ibv_qp_type type;
			bool signal_all, places_at_poll;
		} qp;
		struct {
			struct ibv_qp_attr attributes;
			int mask;
		} modify;
		struct ibv_ah_attr ah;
		struct posting posting;
		struct completion completions[POLL_BATCH];
		struct event event;
		struct sockaddr_in address;
		struct cm_terms terms;
	};
};

/* A file beside the socket counts each queue's completions, so that an empty poll needs no call. */
enum { MOST_HANDLES = 1 << 24 };
#define COUNTS_SUFFIX ".counts"
