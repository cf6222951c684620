/*
 * One binding of an RMR, and what becomes of it on a device. There it is a region of its own, over just its
 * range, and for one endpoint also a window of the device's on that region. A device's keys do not suit the
 * table of keys.h, so these have one of their own, with a lock.
 */
#pragma once

#include "core/ep.h"

struct binding {
	struct region region;
	struct list of_rmr, of_lmr; /* Guarded by the IA's lock. */

	/* On a device, until it is closed. Guarded by that table's lock. */
	struct table_entry by_key;
	struct device_region device;
	struct list of_ep; /* While it would close with its binder's connection. */
	bool replaced;
};

/* Once it is registered: gives it its key. Returns 0 or an errno. [IA] */
int binding_open(struct binding *binding, struct ep *binder);

/* Harmless if it is closed. [IA] */
void binding_close(struct ia *ia, struct binding *binding);

/*
 * A device fails a bind whose window has gone, and the connection with it. So if there is such a bind to
 * come, this returns true, and the binding closes as that completes. [IA]
 */
bool binding_lingers(struct ia *ia, struct binding *binding);

/* The endpoint's connection has been released. [both] */
void bindings_close_with(struct ep *ep);

/* The bind has completed. [domain] */
void binding_finish(struct ep *ep, const struct work *bind, bool succeeded);

/* For a read into a window: puts it as the device knows that memory, if the window allows it. [domain] */
void binding_translate(const struct ep *ep, DAT_LMR_TRIPLET *sink);
