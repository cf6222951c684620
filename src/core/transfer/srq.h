/* Shared receive queues. */
#pragma once

#include "core/transfer/ep.h"

struct srq {
	struct object object;
	struct inbox inbox;
	void *backend_state;
	uint32_t handed_over; /* Receives that the back end keeps itself. They count as lent. */
	struct status_record *record;
	DAT_COUNT low_watermark;
	bool armed; /* To report it once. */
	int users;  /* Guarded by the IA's lock. */
};

static inline uint32_t srq_available(const struct srq *srq)
{
	return srq->inbox.queue.count + srq->handed_over;
}

void srq_destroy(struct object *object);

/* The back end has taken the receive that was just queued, or has refused it. With the domain's lock. */
void srq_hand_over(struct srq *srq, bool taken);
