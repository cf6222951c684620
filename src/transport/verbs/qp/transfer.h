/* Posts and completions. All of this needs the domain's lock. */
#pragma once

#include "core/cm/path.h"
#include "transport/verbs/qp/qp.h"

/* See struct backend. */
void qp_request(struct conn *conn, struct work *work);
void qp_receive(struct ep *ep);
void qp_bind(struct conn *conn, struct work *work, struct region *region);
DAT_RETURN qp_send_datagram(struct ep *ep, struct ud_path *path, uint32_t peer_qpn, const struct work *work);
void qp_catch_up(struct conn *conn);

void qp_post_receive(struct qp *qp, const struct work *work);

/* Reports what was withheld since then. */
void qp_resume(struct qp *qp);

/* An empty write needs no receive, and the peer's program never knows of it. Not on iWARP. */
void qp_post_mark(struct qp *qp);

void qp_complete(struct cq *cq, const struct ibv_wc *done);
