/* Watermarks on receives. With the domain's lock. */
#pragma once

#include "core/transfer/srq.h"

/* The endpoint holds this many. Returns false if that is too many; its timer then breaks the connection. */
bool watermarks_allow(struct ep *ep, uint32_t held);

static inline bool ep_may_hold(struct ep *ep, uint32_t held)
{
	return likely(held <= ep->soft_watermark && held <= ep->hard_watermark) || watermarks_allow(ep, held);
}

void srq_check_watermark(struct srq *srq);
