/* The checks between a key and the program's memory. With the endpoint's domain lock. */
#pragma once

#include "core/ep.h"

/* conn_gather(), for work that has no connection. */
bool ep_gather(const struct ep *ep, const struct work *work, uint32_t offset, void *to, uint32_t length);

/* Of a receive that the endpoint posted itself. NULL unless it has one segment, with a good key. */
char *ep_receive_memory(const struct ep *ep, const struct work *receive);
