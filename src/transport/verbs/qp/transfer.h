/* Posts and completions. See struct device_ops. All of this needs the domain's lock. */
#pragma once

#include "transport/verbs/qp/qp.h"

void qp_request(struct conn *conn, const struct work *work);
void qp_receive(struct conn *conn, const struct work *work);
void qp_bind(struct conn *conn, struct work *work, const struct device_region *region);
void qp_send_datagram(struct conn *conn, const struct work *work, const struct conn *address,
                      uint32_t peer_qpn);
void qp_catch_up(struct conn *conn);
void qp_abandon_region(struct device_region *region, struct conn *binder);

/* Reports what was withheld since then. */
void qp_resume(struct qp *qp);

/* An empty write needs no receive, and the peer's program never knows of it. Not on iWARP. */
void qp_post_mark(struct qp *qp);

void qp_complete(struct cq *cq, const struct ibv_wc *done);
