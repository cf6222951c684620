#include "core/binding.h"

#include "base/mem/dispose.h"
#include "base/sync/mutex.h"

#include <errno.h>
#include <stdlib.h>

static void lock(struct ia *ia)
{
	mutex_lock(&ia->bindings_lock, LOCK_OBJECT);
}

static void unlock(struct ia *ia)
{
	mutex_unlock(&ia->bindings_lock);
}

/* Chained through the bindings, as tdelete() would free under the lock. There is none while it would be
 * empty. */
struct binding_table {
	uint32_t size, count;
	struct binding *chains[];
};

/* Where the chain points at that key's binding, or ends. */
static struct binding **place_of(struct binding_table *table, uint32_t key)
{
	struct binding **place = &table->chains[key % table->size];
	while (*place && (*place)->region.key != key)
		place = &(*place)->next;
	return place;
}

static struct binding *find(const struct ia *ia, uint32_t key)
{
	return ia->bindings ? *place_of(ia->bindings, key) : NULL;
}

static void insert(struct binding_table *table, struct binding *binding)
{
	struct binding **chain = &table->chains[binding->region.key % table->size];
	binding->next = *chain;
	*chain = binding;
	table->count++;
}

static bool make_room(struct ia *ia)
{
	struct binding_table *old = ia->bindings;
	if (old && old->count < old->size)
		return true;
	uint32_t size = old ? 2 * old->size + 1 : 15; /* Odd, as a key's lowest byte may be constant. */
	struct binding_table *table = calloc(1, sizeof *table + size * sizeof(struct binding *));
	if (!table)
		return false;
	table->size = size;
	for (uint32_t i = 0; old && i < old->size; i++) {
		for (struct binding *binding = old->chains[i], *next; binding; binding = next) {
			next = binding->next;
			insert(table, binding);
		}
	}
	dispose(old);
	ia->bindings = table;
	return true;
}

static void take_out(struct ia *ia, const struct binding *binding)
{
	*place_of(ia->bindings, binding->region.key) = binding->next;
	if (--ia->bindings->count == 0) {
		dispose(ia->bindings);
		ia->bindings = NULL;
	}
}

/* All under the lock, so that whoever finds it closed knows that the device has let go. */
static void shut(struct ia *ia, struct binding *binding)
{
	if (!binding || atomic_load_explicit(&binding->region.state, memory_order_acquire) == REGION_CLOSED)
		return;
	take_out(ia, binding);
	list_remove(&binding->of_ep);
	ia->device->destroy_region(&binding->device);
	atomic_store_explicit(&binding->region.state, REGION_CLOSED, memory_order_seq_cst);
}

int binding_open(struct binding *binding, struct ep *binder)
{
	struct ia *ia = binder->ia;
	struct region *region = &binding->region;
	int error = region_register(ia, region, &binding->device);
	if (error)
		return error;
	region->key = binding->device.remote_key;
	lock(ia);
	bool added = make_room(ia);
	if (added) {
		insert(ia->bindings, binding);
		list_append(&binder->bindings, &binding->of_ep);
	}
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
		if (!succeeded || binding->replaced)
			shut(ep->ia, binding);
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
	shut(ia, find(ia, key));
	unlock(ia);
	conn->ep->invalidated = key;
}
