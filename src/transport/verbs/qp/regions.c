#include "transport/verbs/qp/regions.h"

#include "base/mem/pool.h"
#include "base/sync/mutex.h"

#include <errno.h>

static struct pool regions = {.size = sizeof(struct verbs_region)};

static void lock(struct verbs *verbs)
{
	mutex_lock(&verbs->windows_lock, LOCK_OBJECT);
}

static void unlock(struct verbs *verbs)
{
	mutex_unlock(&verbs->windows_lock);
}

static struct verbs_region *find(const struct verbs *verbs, uint32_t key)
{
	struct table_entry *entry = table_find(&verbs->windows, key);
	return entry ? container_of(entry, struct verbs_region, by_key) : NULL;
}

/* Returns whether it was open. Then the device has yet to let go. */
static bool unlist(struct verbs *verbs, struct verbs_region *window)
{
	if (!window || region_state(&window->region) == REGION_CLOSED)
		return false;
	table_remove(&verbs->windows, &window->by_key);
	list_remove(&window->of_qp);
	region_set_state(&window->region, REGION_CLOSED);
	return true;
}

/* [IA] */
static void shut(struct verbs *verbs, struct verbs_region *window)
{
	if (unlist(verbs, window))
		region_destroy(window->registered);
}

static void count_zero_based(struct verbs *verbs, const struct region *lmr, bool created)
{
	if (lmr->base == lmr->start || (created ? verbs->zero_based_lmrs++ : --verbs->zero_based_lmrs))
		return;
	list_for_each (node, &verbs->qps) {
		struct qp *qp = container_of(node, struct qp, node);
		conn_lock(&qp->conn);
		qp_choose_inline(qp);
		conn_unlock(&qp->conn);
	}
}

static int enlist(struct verbs *verbs, struct verbs_region *window)
{
	window->region.key = window->region.remote_key;
	list_init(&window->of_qp);
	lock(verbs);
	bool added = table_insert(&verbs->windows, &window->by_key, window->region.key);
	unlock(verbs);
	if (!added)
		region_destroy(window->registered);
	return added ? 0 : ENOMEM;
}

int regions_create(struct ia *ia, const struct region *model, struct region **made)
{
	struct verbs_region *own = pool_get(&regions);
	if (!own)
		return ENOMEM;
	int error = region_create(model->pz->backend_state, model, &own->registered);
	if (!error) {
		own->region = *model;
		own->region.key = own->registered->local_key;
		own->region.remote_key = own->registered->remote_key;
		if (model->rmr)
			error = enlist(verbs_of_ia(ia), own);
		else
			count_zero_based(verbs_of_ia(ia), model, true);
	}
	if (error)
		pool_put(&regions, own);
	else
		*made = &own->region;
	return error;
}

void regions_destroy(struct ia *ia, struct region *region)
{
	struct verbs *verbs = verbs_of_ia(ia);
	struct verbs_region *own = verbs_region_of(region);
	if (region->rmr) {
		lock(verbs);
		shut(verbs, own);
		unlock(verbs);
	} else {
		region_destroy(own->registered);
		count_zero_based(verbs, region, false);
	}
	pool_put(&regions, own);
}

/* A device fails a bind whose window has gone, and the connection with it. */
bool window_lingers(struct ia *ia, struct region *region)
{
	lock(verbs_of_ia(ia));
	bool lingers = region->binder_only && region_state(region) == REGION_PENDING;
	verbs_region_of(region)->replaced = true;
	unlock(verbs_of_ia(ia));
	return lingers;
}

void window_attach(struct qp *qp, struct verbs_region *window)
{
	lock(qp->verbs);
	list_append(&qp->windows, &window->of_qp);
	unlock(qp->verbs);
}

void windows_close_with(struct qp *qp)
{
	lock(qp->verbs);
	list_for_each (node, &qp->windows)
		shut(qp->verbs, container_of(node, struct verbs_region, of_qp));
	unlock(qp->verbs);
}

/* It is still open on the device, so the binder's further requests complete only once it has gone. */
static void abandon_open(struct verbs_region *window, struct conn *binder)
{
	region_abandon(window->registered, binder);
	if (binder && !qp_of(binder)->stopped) {
		qp_of(binder)->paused = true;
		qp_leave_fast_path(qp_of(binder));
	}
}

void window_finish_bind(struct ep *ep, const struct work *bind, bool succeeded)
{
	struct verbs *verbs = verbs_of_ia(ep->ia);
	lock(verbs);
	struct verbs_region *window = find(verbs, bind->remote_key);
	if (window && window->region.rmr == bind->window) {
		if (!succeeded) /* Binds are flushed only under both locks. */
			shut(verbs, window);
		else if (window->replaced && unlist(verbs, window))
			abandon_open(window, ep->conn);
		else
			region_set_state(&window->region, REGION_OPEN);
		if (!window->region.binder_only)
			list_remove(&window->of_qp);
	}
	unlock(verbs);
}

/* Otherwise the device gets the key as it is. That suits an LMR's, and it refuses any other. */
OUT_OF_LINE void window_translate(const struct qp *qp, DAT_LMR_TRIPLET *sink)
{
	lock(qp->verbs);
	const struct verbs_region *window = find(qp->verbs, sink->lmr_context);
	const struct region *region = window ? &window->region : NULL;
	if (region && (!region->binder_only || region->binder == &qp->conn.ep->object) &&
	    region_covers(region, sink->virtual_address, sink->segment_length)) {
		sink->lmr_context = window->registered->local_key;
		if (region->binder_only && region->base == 0)
			sink->virtual_address = (uintptr_t)region_memory(region, sink->virtual_address);
	}
	unlock(qp->verbs);
}

void window_invalidated(struct qp *qp, uint32_t key)
{
	lock(qp->verbs);
	struct verbs_region *window = find(qp->verbs, key);
	if (unlist(qp->verbs, window))
		region_abandon(window->registered, false);
	unlock(qp->verbs);
	qp->conn.ep->invalidated = key;
}
