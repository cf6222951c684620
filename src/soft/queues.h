/* The back end's side of an endpoint's queues. With the domain's lock. */
#pragma once

#include "core/transfer/srq.h"

/* See struct backend. */
void queues_request(struct conn *conn, struct work *work);
void queues_bind(struct conn *conn, struct work *work, struct region *window);
void queues_receive(struct ep *ep);
int queues_receive_shared(struct srq *srq);
