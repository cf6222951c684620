/* What scm and ucm put into a request and a reply, and make of them. */
#pragma once

#include "transport/verbs/cm/route.h"
#include "transport/verbs/port/path.h"
#include "transport/verbs/qp/qp.h"

/* The manager's part. None is called once the connection has been released. [IA] */
struct handshake_ops {
	/* The request is complete. Gives 0 or an errno. [steps out] */
	int (*send_request)(struct qp *qp);

	/* The queue pair has its peer, and the reply is complete. False if it cannot be sent. */
	bool (*send_reply)(struct qp *qp);

	/* Follows handshake_take_reply(), with that reply's data. That is NULL if there is no path to the
	 * peer. */
	void (*confirm)(struct qp *qp, const struct private_data *reply);
};

/* The first member of a manager's own connection. */
struct handshake {
	struct qp qp;
	const struct handshake_ops *ops;
	struct cm_message request; /* Ours or the peer's. */
	struct cm_message reply;   /* Likewise. */

	bool passive;
	struct path path;
	struct ibv_qp_attr attributes;
	struct ibv_ah *ah;
	struct slow_call call;
};

/* As qp_create(). */
void *handshake_create(struct transport *transport, size_t size, const struct handshake_ops *ops);

/* The active side: in connect(), and when the reply has come. The second [steps out]. */
struct conn *handshake_connect(struct handshake *handshake, const struct conn_request *request);
void handshake_take_reply(struct handshake *handshake, const struct cm_message *reply);

/* The passive side: as conn_requested(), and as accept(). */
void handshake_take_request(struct handshake *handshake, struct listener *listener, union address from,
                            const struct cm_message *request);
void handshake_accept(struct conn *conn, const struct private_data *data);

struct private_data handshake_data(const struct cm_message *message);
