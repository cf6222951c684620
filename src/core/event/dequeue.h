/* Parts of dat_evd_dequeue(), for a back end with a fast path of its own. With the domain's lock. */
#pragma once

#include "core/event/evd.h"

/* The whole call, for the table of a live EVD: see object_enter(). With no lock. */
DAT_RETURN evd_dequeue_fast(DAT_EVD_HANDLE handle, DAT_EVENT *event);

/* Catches up on the books for the events that the fast path has handed out. */
void evd_count_fast_path(struct evd *evd);

/* The rest of the call, after its checks and after a vain poll. Both let go of the lock. */
DAT_RETURN evd_dequeue_locked(struct evd *evd, DAT_EVENT *event);
DAT_RETURN evd_dequeue_nothing(struct evd *evd);
