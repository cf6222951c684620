/* How posted operations leave their queues. All of this needs the endpoint's domain lock. */
#pragma once

#include "core/ep.h"

enum { DATAGRAM_HEADER_BYTES = 40 }; /* Where InfiniBand puts its routing header in a UD receive. */

/* Reports a request that is in no queue. A success is silent if the program asked for that. */
void report_request(struct ep *ep, const struct work *work, DAT_DTO_COMPLETION_STATUS status);

/* Carries out those at the head of the queue. Transports are held at a bind until it gets there. */
void finish_binds(struct ep *ep);

/* Completes all that is queued. The oldest of each queue gets the given status, the rest are flushed. */
void flush_queues(struct ep *ep, DAT_DTO_COMPLETION_STATUS request_status,
                  DAT_DTO_COMPLETION_STATUS receive_status);

/* Stops waiting for a receive, and gives back one that was borrowed. */
void leave_supply(struct ep *ep);
