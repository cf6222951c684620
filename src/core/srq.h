/* Shared receive queues. */
#pragma once

#include "core/ep.h"

struct srq {
	struct object object;
	struct inbox inbox;
	struct device_srq *device; /* It holds the receives, which all count as lent. */
	DAT_COUNT low_watermark;
	size_t users; /* Guarded by the IA's lock. */
};

void srq_destroy(struct object *object);

/* Moves the receive that was just queued. With the domain's lock. */
DAT_RETURN srq_pass_to_device(struct srq *srq);
