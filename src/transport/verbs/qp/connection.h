/* A connection's life, as managers and the core see it. */
#pragma once

#include "transport/verbs/qp/qp.h"

/* For managers. */

/* Allocates a zeroed connection of the manager's, which starts with struct qp. NULL if it cannot. [IA] */
void *qp_create(struct verbs *verbs, size_t size);

/* Has this thread run `step`, which may step out, with the queue pair held. One at a time. [IA] */
void qp_defer(struct qp *qp, void (*step)(struct qp *qp));

/*
 * As conn_established() and conn_ended(), but they take the domain's lock, and may come too late. An
 * established connection stops at once, and may be released only by a deferred job. [IA]
 */
void qp_establish(struct qp *qp, const struct private_data *reply);
void qp_end(struct qp *qp, enum cause cause, const struct private_data *reply);

/* Ends an attempt to connect, for the cause that an errno stands for. [IA] */
void qp_give_up(struct qp *qp, int error);

/* Has the device find out whether the peer's queue pair is still there; if not, this one breaks. [IA] */
void qp_probe(struct qp *qp);

/* Frees the manager's connection too. [steps out] */
void qp_destroy(struct qp *qp);

/* For adapter.c. */

/* The device has said so. [IA] */
void qp_left_srq(struct qp *qp);

/* [steps out] */
void qp_retire(struct qp *qp);

/* For struct transport_ops and struct backend. */
int qp_prepare(struct ep *ep);
void qp_discard_spare(struct ep *ep);
int qp_open_datagrams(struct ep *ep, struct conn **conn);
bool qp_stop(struct conn *conn);
void qp_settle(struct conn *conn);
void qp_release(struct conn *conn, enum cause cause);
