/*
 * The core's regions, on a device. A window is a memory region of its own, over just its range, and for one
 * endpoint also a memory window on that region. Windows are found by key in a table, which has a lock.
 */
#pragma once

#include "transport/verbs/qp/qp.h"

struct verbs_region {
	struct region region;
	struct registered *registered; /* Until it is closed. */

	/* Of a window. Guarded by the table's lock. */
	struct table_entry by_key;
	struct list of_qp; /* While it would close with its binder's connection. */
	bool replaced;
};

static inline struct verbs_region *verbs_region_of(struct region *region)
{
	return container_of(region, struct verbs_region, region);
}

/* See struct backend. */
int regions_create(struct ia *ia, const struct region *model, struct region **made);
void regions_destroy(struct ia *ia, struct region *region);
bool window_lingers(struct ia *ia, struct region *region);
void window_finish_bind(struct ep *ep, const struct work *bind, bool succeeded);

/* Its bind is being posted there, and that connection has been released. [both] */
void window_attach(struct qp *qp, struct verbs_region *window);
void windows_close_with(struct qp *qp);

/* For a read into a window: puts it as the device knows that memory, if the window allows it. [domain] */
void window_translate(const struct qp *qp, DAT_LMR_TRIPLET *sink);

/* The arriving message has closed this window. Its receive completes next. [domain] */
void window_invalidated(struct qp *qp, uint32_t key);
