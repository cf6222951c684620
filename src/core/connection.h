/* The endpoint's state machine. Unless it says otherwise, this needs the IA's lock and the domain's. */
#pragma once

#include "core/ep.h"

/* Checks and copies what the program passed. `number` is the position of `size` among its arguments. */
DAT_RETURN private_data_take(struct private_data *data, int32_t limit, DAT_COUNT size, const void *bytes,
                             unsigned number);

/* dp_ep_connect(), for a call whose arguments from the timeout on come one place earlier. With no lock. */
DAT_RETURN connect_with_implied_qualifier(DAT_EP_HANDLE handle, DAT_IA_ADDRESS_PTR address,
                                          DAT_CONN_QUAL qualifier, DAT_TIMEOUT timeout, DAT_COUNT size,
                                          DAT_PVOID bytes, DAT_QOS qos);

/* `conn` is NULL if the requester has given up. */
void connection_accept(struct ep *ep, struct conn *conn, const struct conn_request *request,
                       const struct private_data *reply);

/* Gives a UD endpoint on a device the connection for its transfers, unless it has one. Returns an errno. */
int connection_open_datagrams(struct ep *ep);

/* Ends it once its requests are through, or at the deadline. */
void connection_drain(struct ep *ep);

/*
 * Ahead of the next, with the IA's lock alone: waits until no peer is in the endpoint's buffers. False if
 * another thread has freed it meanwhile.
 */
bool connection_vacate(struct ep *ep);

/* Ends it with no event and no flush, for an endpoint that is being freed. */
void connection_abandon(struct ep *ep);

/*
 * Takes in what the peer has done so far, which can end it. Returns whether a software transport found
 * anything. The domain's lock is enough.
 */
bool connection_catch_up(struct ep *ep);

void connection_timer_due(struct timer *timer);
