/* What scm and ucm put into a request and a reply, and make of them. */
#pragma once

#include "transport/verbs/cm/route.h"
#include "transport/verbs/port/path.h"
#include "transport/verbs/qp/qp.h"

struct handshake {
	struct qp *qp;
	struct cm_message request; /* Ours or the peer's. */
	struct cm_message reply;   /* Likewise. */

	/*
	 * The manager's, and called with 0 or an errno unless the connection has been released. Then the
	 * queue pair has its peer, and on the passive side the reply is complete. [IA]
	 */
	void (*joined)(struct qp *qp, int error);

	bool passive;
	struct path path;
	struct ibv_qp_attr attributes;
	struct ibv_ah *ah;
	struct slow_call call;
};

/* In connect() and accept(). [both] */
void handshake_begin_request(struct handshake *handshake, const struct conn_request *request);
void handshake_begin_reply(struct handshake *handshake, const struct private_data *data);

/* The active side: completes the request, or gives an errno; and later takes the peer's reply. [steps out] */
int handshake_request(struct handshake *handshake);
void handshake_complete(struct handshake *handshake, const struct cm_message *reply);

/* The passive side. [steps out] */
void handshake_reply(struct handshake *handshake);

struct private_data handshake_data(const struct cm_message *message);
