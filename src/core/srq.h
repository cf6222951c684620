/* Shared receive queues. */
#pragma once

#include "core/ep.h"

struct srq {
	struct object object;
	struct inbox inbox;
	struct device_srq *device; /* It holds the receives, which all count as lent. */
	struct status_record *record;
	DAT_COUNT low_watermark;
	bool armed;   /* To report it once. */
	size_t users; /* Guarded by the IA's lock. */
};

static inline uint32_t srq_available(const struct srq *srq)
{
	return srq->device ? srq->inbox.queue.lent : srq->inbox.queue.count;
}

void srq_destroy(struct object *object);

/* Moves the receive that was just queued. With the domain's lock. */
DAT_RETURN srq_pass_to_device(struct srq *srq);
