/* How posted operations leave their queues. All of this needs the endpoint's domain lock. */
#pragma once

#include "core/transfer/ep.h"

/* Reports a request that is in no queue. A success is silent if the program asked for that. */
void report_request(struct ep *ep, const struct work *work, DAT_DTO_COMPLETION_STATUS status);

/* The oldest have succeeded. */
void ep_complete_requests(struct ep *ep, uint32_t count);
void ep_complete_receive(struct ep *ep, struct arrival arrival);

/* One that the SRQ had handed over. */
void ep_complete_shared(struct ep *ep, uint64_t cookie, DAT_DTO_COMPLETION_STATUS status,
                        struct arrival arrival);

/* Completes all that is queued. The oldest of each queue gets the given status, the rest are flushed. */
void flush_queues(struct ep *ep, DAT_DTO_COMPLETION_STATUS request_status,
                  DAT_DTO_COMPLETION_STATUS receive_status);

/* Stops waiting for a receive, and gives back one that was borrowed. */
void leave_supply(struct ep *ep);
