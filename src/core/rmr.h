/* Memory windows. */
#pragma once

#include "core/binding.h"

/*
 * A bind makes its key at once and closes the old one. The new one opens in its turn among the endpoint's
 * requests. Guarded by the IA's lock.
 */
struct rmr {
	struct object object;
	struct pz *pz;
	DAT_RMR_SCOPE scope;
	struct binding *bound; /* By the last bind, or NULL. */
	struct list bindings;  /* That one, and those that linger. */
	DAT_LMR_TRIPLET range;
	DAT_VA_TYPE va_type;
};

/* These need the IA's lock and no domain's. */
void rmr_destroy(struct object *object);
bool rmrs_let_go_of(struct lmr *lmr); /* False if one is bound to it. */

/* These need the endpoint's domain lock. */
void rmr_finish_bind(struct ep *ep, const struct work *work, DAT_DTO_COMPLETION_STATUS status);

static inline bool window_serves(const struct region *region, const struct ep *ep)
{
	return atomic_load_explicit(&region->state, memory_order_acquire) == REGION_OPEN &&
	       (!region->binder_only ||
	        (region->binder == ep && region->binder_serial == object_serial(&ep->object)));
}
