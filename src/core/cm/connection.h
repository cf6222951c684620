/* The endpoint's state machine. Unless it says otherwise, this needs the IA's lock and the domain's. */
#pragma once

#include "core/transfer/ep.h"

/* Returns an errno if this host could not even try. */
int connection_dial(struct ep *ep, const struct conn_request *request, DAT_TIMEOUT timeout);

/* `conn` is NULL if the requester has given up. */
void connection_accept(struct ep *ep, struct conn *conn, const struct conn_request *request,
                       const struct private_data *reply);

/* Gives a UD endpoint a connection for its transfers, if it needs one. Returns an errno. */
int connection_open_datagrams(struct ep *ep);

/* Ends it once its requests are through, or at the deadline. */
void connection_drain(struct ep *ep);
void connection_hang_up(struct ep *ep);

/* For an endpoint that is `released`, unless a straggler still holds that up. With the IA's lock alone. */
void connection_finish_postponed_end(struct ep *ep);

/*
 * Ahead of the next, with the IA's lock alone: waits until no peer is in the endpoint's buffers. False if
 * another thread has freed it meanwhile.
 */
bool connection_vacate(struct ep *ep);

/* Ends it with no event and no flush, for an endpoint that is being freed. */
void connection_abandon(struct ep *ep);

void connection_timer_due(struct timer *timer);
