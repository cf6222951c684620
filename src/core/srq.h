/* Shared receive queues. */
#pragma once

#include "core/ep.h"

struct srq {
	struct object object;
	struct inbox inbox;
	DAT_COUNT low_watermark;
	size_t users; /* Guarded by the IA's lock. */
};

void srq_destroy(struct object *object);
