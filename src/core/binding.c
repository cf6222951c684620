#include "core/binding.h"

#include "base/sync/mutex.h"

#include <errno.h>

static void lock(struct ia *ia)
{
	mutex_lock(&ia->bindings_lock, LOCK_OBJECT);
}

static void unlock(struct ia *ia)
{
	mutex_unlock(&ia->bindings_lock);
}

static struct binding *find(const struct ia *ia, uint32_t key)
{
	struct table_entry *entry = table_find(&ia->bindings, key);
	return entry ? container_of(entry, struct binding, by_key) : NULL;
}

/* Returns whether it was open. Then the device has yet to let go. */
static bool unlist(struct ia *ia, struct binding *binding)
{
	if (!binding || atomic_load_explicit(&binding->region.state, memory_order_acquire) == REGION_CLOSED)
		return false;
	table_remove(&ia->bindings, &binding->by_key);
	list_remove(&binding->of_ep);
	atomic_store_explicit(&binding->region.state, REGION_CLOSED, memory_order_seq_cst);
	return true;
}

/* [IA] */
static void shut(struct ia *ia, struct binding *binding)
{
	if (unlist(ia, binding))
		ia->device->destroy_region(&binding->device);
}

int binding_open(struct binding *binding, struct ep *binder)
{
	struct ia *ia = binder->ia;
	struct region *region = &binding->region;
	region->key = binding->device.remote_key;
	lock(ia);
	bool added = table_insert(&ia->bindings, &binding->by_key, region->key);
	if (added)
		list_append(&binder->bindings, &binding->of_ep);
	unlock(ia);
	if (!added)
		ia->device->destroy_region(&binding->device);
	return added ? 0 : ENOMEM;
}

void binding_close(struct ia *ia, struct binding *binding)
{
	lock(ia);
	shut(ia, binding);
	unlock(ia);
}

bool binding_lingers(struct ia *ia, struct binding *binding)
{
	lock(ia);
	bool lingers = binding->region.binder_only &&
	               atomic_load_explicit(&binding->region.state, memory_order_acquire) == REGION_PENDING;
	binding->replaced = true;
	unlock(ia);
	return lingers;
}

void bindings_close_with(struct ep *ep)
{
	lock(ep->ia);
	list_for_each (node, &ep->bindings)
		shut(ep->ia, container_of(node, struct binding, of_ep));
	unlock(ep->ia);
}

void binding_finish(struct ep *ep, const struct work *bind, bool succeeded)
{
	lock(ep->ia);
	struct binding *binding = find(ep->ia, bind->remote_key);
	if (binding && binding->region.window == bind->window) {
		if (!succeeded) /* Binds are flushed only under both locks. */
			shut(ep->ia, binding);
		else if (binding->replaced && unlist(ep->ia, binding))
			ep->ia->device->abandon_region(&binding->device, ep->conn);
		else
			atomic_store_explicit(&binding->region.state, REGION_OPEN, memory_order_seq_cst);
		if (!binding->region.binder_only)
			list_remove(&binding->of_ep);
	}
	unlock(ep->ia);
}

/* Otherwise the device gets the key as it is. That suits an LMR's, and it refuses any other. */
OUT_OF_LINE void binding_translate(const struct ep *ep, DAT_LMR_TRIPLET *sink)
{
	lock(ep->ia);
	const struct binding *binding = find(ep->ia, sink->lmr_context);
	const struct region *region = binding ? &binding->region : NULL;
	if (region && (!region->binder_only || region->binder == ep) &&
	    region_covers(region, sink->virtual_address, sink->segment_length)) {
		sink->lmr_context = binding->device.local_key;
		if (region->binder_only && region->base == 0)
			sink->virtual_address = (uintptr_t)region_memory(region, sink->virtual_address);
	}
	unlock(ep->ia);
}

void conn_invalidated(struct conn *conn, uint32_t key)
{
	struct ia *ia = conn->ep->ia;
	lock(ia);
	struct binding *binding = find(ia, key);
	if (unlist(ia, binding))
		ia->device->abandon_region(&binding->device, NULL);
	unlock(ia);
	conn->ep->invalidated = key;
}
