/* UD over reliable connections: a path's connection carries its datagrams as sends. With the domain's lock.
 */
#pragma once

#include "core/cm/path.h"

/* See struct backend. */
uint32_t datagrams_resolve(struct ud_path *path);
DAT_RETURN datagrams_send(struct ep *ep, struct ud_path *path, uint32_t number, const struct work *work);
bool datagrams_free_address(struct ud_path *path, uint32_t number);
