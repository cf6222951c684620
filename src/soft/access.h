/* The checks between a key and the program's memory. With the endpoint's domain lock. */
#pragma once

#include "core/transfer/ep.h"

/* conn_gather(), for work that has no connection. */
bool ep_gather(const struct ep *ep, const struct work *work, uint32_t offset, void *to, uint32_t length);

/* See struct backend. */
bool access_may_inline(const struct ep *ep, const struct work *work);
void access_finish_bind(struct ep *ep, const struct work *work, bool succeeded);
