#include "core/rmr.h"

#include "base/mem/pool.h"
#include "core/calls.h"
#include "core/post.h"
#include "core/revocation.h"

#include <errno.h>

static struct pool rmrs = {.size = sizeof(struct rmr), .kept = sizeof(struct object)};
static struct pool bindings = {.size = sizeof(struct binding)};

static DAT_RETURN create(DAT_PZ_HANDLE pz_handle, DAT_RMR_SCOPE scope, DAT_RMR_HANDLE *handle)
{
	CALL(call);
	struct pz *pz = call_enter(&call, pz_handle, KIND_PZ);
	if (!pz)
		return BAD_HANDLE(_PZ);
	if (!handle)
		return BAD_ARGUMENT(2);
	if (scope == DAT_RMR_SCOPE_EP && !call.ia->adapter.endpoint_windows)
		return NOT_SUPPORTED;
	struct rmr *rmr = ia_has_room(call.ia, KIND_RMR) ? pool_get(&rmrs) : NULL;
	if (!rmr)
		return OUT_OF(MEMORY_REGION);
	rmr->pz = pz;
	rmr->scope = scope;
	list_init(&rmr->bindings);
	pz->users++;
	object_publish(&rmr->object, KIND_RMR, call.ia);
	ia_count(call.ia, DCNT_IA_RMR_CREATE);
	*handle = rmr;
	return DAT_SUCCESS;
}

DAT_RETURN dp_rmr_create(DAT_PZ_HANDLE pz, DAT_RMR_HANDLE *handle)
{
	return create(pz, DAT_RMR_SCOPE_PZ, handle);
}

DAT_RETURN dp_rmr_create_for_ep(DAT_PZ_HANDLE pz, DAT_RMR_HANDLE *handle)
{
	return create(pz, DAT_RMR_SCOPE_EP, handle);
}

/* A bind that was waiting when its endpoint was freed will never complete. */
static bool is_live(const struct binding *binding)
{
	const struct region *region = &binding->region;
	enum region_state state = atomic_load_explicit(&region->state, memory_order_acquire);
	return state == REGION_OPEN ||
	       (state == REGION_PENDING && object_serial(&region->binder->object) == region->binder_serial);
}

static void drop(struct binding *binding)
{
	struct rmr *rmr = binding->region.window;
	struct ia *ia = object_ia(&rmr->object);
	if (ia->device)
		binding_close(ia, binding);
	else
		region_remove(ia, &binding->region);
	list_remove(&binding->of_rmr);
	list_remove(&binding->of_lmr);
	if (rmr->bound == binding)
		rmr->bound = NULL;
	pool_put(&bindings, binding);
}

static void unbind(struct rmr *rmr)
{
	struct ia *ia = object_ia(&rmr->object);
	rmr->bound = NULL;
	list_for_each (node, &rmr->bindings) {
		struct binding *binding = container_of(node, struct binding, of_rmr);
		if (!ia->device || !binding_lingers(ia, binding))
			drop(binding);
	}
}

bool rmrs_let_go_of(struct lmr *lmr)
{
	list_for_each (node, &lmr->windows)
		if (is_live(container_of(node, struct binding, of_lmr)))
			return false;
	list_for_each (node, &lmr->windows)
		drop(container_of(node, struct binding, of_lmr));
	return true;
}

void rmr_destroy(struct object *object)
{
	struct rmr *rmr = container_of(object, struct rmr, object);
	list_for_each (node, &rmr->bindings)
		drop(container_of(node, struct binding, of_rmr));
	rmr->pz->users--;
	ia_count(object_ia(object), DCNT_IA_RMR_FREE);
	object_retire(object);
	pool_put(&rmrs, rmr);
}

DAT_RETURN dp_rmr_free(DAT_RMR_HANDLE handle)
{
	CALL(call);
	struct rmr *rmr = call_enter(&call, handle, KIND_RMR);
	if (!rmr)
		return BAD_HANDLE(_RMR);
	uint32_t serial = object_serial(&rmr->object);
	arrivals_catch_up(call.ia);
	if (object_serial(&rmr->object) != serial)
		return BAD_HANDLE(_RMR);
	rmr_destroy(&rmr->object);
	return DAT_SUCCESS;
}

DAT_RETURN dp_rmr_query(DAT_RMR_HANDLE handle, DAT_RMR_PARAM_MASK mask, DAT_RMR_PARAM *param)
{
	CALL(call);
	const struct rmr *rmr = call_enter(&call, handle, KIND_RMR);
	if (!rmr)
		return BAD_HANDLE(_RMR);
	if (mask & ~(unsigned)DAT_RMR_FIELD_ALL)
		return BAD_ARGUMENT(2);
	if (!param)
		return BAD_ARGUMENT(3);
	*param = (DAT_RMR_PARAM){
		.ia_handle = ia_handle(call.ia), .pz_handle = rmr->pz, .rmr_scope = rmr->scope};
	if (rmr->bound && is_live(rmr->bound)) {
		param->lmr_triplet = rmr->range;
		param->mem_priv = rmr->bound->region.rights;
		param->rmr_context = rmr->bound->region.key;
		param->va_type = rmr->va_type;
	}
	return DAT_SUCCESS;
}

static DAT_RETURN check_range(const struct rmr *rmr, const struct lmr *lmr, const DAT_LMR_TRIPLET *range,
                              DAT_MEM_PRIV_FLAGS rights)
{
	if (!lmr)
		return BAD_HANDLE(_LMR);
	const struct region *region = &lmr->region;
	if (range->lmr_context != region->key ||
	    !region_covers(region, range->virtual_address, range->segment_length))
		return BAD_ARGUMENT(3);
	if (region->pz != rmr->pz)
		return DAT_ERROR(DAT_PROTECTION_VIOLATION, DAT_NO_SUBTYPE);
	/* As on a card, a window cannot let a peer change what its owner may not. */
	if (rights & ((unsigned)DAT_MEM_PRIV_WRITE_FLAG | DAT_IB_MEM_PRIV_REMOTE_ATOMIC) &&
	    !(region->rights & DAT_MEM_PRIV_LOCAL_WRITE_FLAG))
		return DAT_ERROR(DAT_PRIVILEGES_VIOLATION, DAT_PRIVILEGES_WRITE);
	return DAT_SUCCESS;
}

static uint32_t serial_of(const struct object *object)
{
	return atomic_load_explicit(&object->serial, memory_order_relaxed);
}

/* Registering lets go of the lock. ESTALE if the program has freed one of the bind's objects meanwhile. */
static int open_on_device(struct binding *binding, const struct lmr *lmr, struct ep *ep)
{
	struct ia *ia = ep->ia;
	const struct rmr *rmr = binding->region.window;
	uint32_t rmr_serial = serial_of(&rmr->object), lmr_serial = serial_of(&lmr->object);
	int error = region_register(ia, &binding->region, &binding->device);
	if (error)
		return error;
	if (serial_of(&rmr->object) == rmr_serial && serial_of(&lmr->object) == lmr_serial &&
	    serial_of(&ep->object) == binding->region.binder_serial)
		return binding_open(binding, ep);
	ia->device->destroy_region(&binding->device);
	return ESTALE;
}

/* Makes a binding with a key, which is not yet the RMR's. */
static DAT_RETURN prepare(struct rmr *rmr, const struct lmr *lmr, const DAT_LMR_TRIPLET *range,
                          DAT_MEM_PRIV_FLAGS rights, DAT_VA_TYPE va_type, struct ep *ep,
                          struct binding **made)
{
	DAT_RETURN status = check_range(rmr, lmr, range, rights);
	if (status != DAT_SUCCESS)
		return status;
	struct binding *binding = pool_get(&bindings);
	if (!binding)
		return OUT_OF(MEMORY_REGION);
	uintptr_t start = (uintptr_t)region_memory(&lmr->region, range->virtual_address);
	binding->region = (struct region){
		.rights = rights,
		.pz = rmr->pz,
		.base = va_type == DAT_VA_TYPE_ZB ? 0 : range->virtual_address,
		.start = start,
		.length = range->segment_length,
		.window = rmr,
		.state = REGION_PENDING,
		.binder = ep,
		.binder_serial = object_serial(&ep->object),
		.binder_only = rmr->scope == DAT_RMR_SCOPE_EP,
	};
	list_init(&binding->of_rmr);
	list_init(&binding->of_lmr);
	int error = ep->ia->device                         ? open_on_device(binding, lmr, ep)
	            : region_add(ep->ia, &binding->region) ? 0
	                                                   : ENOMEM;
	if (error) {
		pool_put(&bindings, binding);
		return error == ESTALE ? DAT_ERROR(DAT_INVALID_HANDLE, DAT_NO_SUBTYPE) : region_error(error);
	}
	*made = binding;
	return DAT_SUCCESS;
}

/* The old key ends only once the bind is sure of its place, but before another thread can see it complete. */
static DAT_RETURN replace_binding(struct rmr *rmr, const struct binding *binding, struct ep *ep,
                                  DAT_RMR_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	struct domain *domain = member_lock(&ep->object.member);
	DAT_RETURN status = post_reserve(ep);
	if (status == DAT_SUCCESS) {
		bool takes_domain_locks = !ep->ia->device;
		if (takes_domain_locks)
			domain_unlock(domain);
		unbind(rmr);
		if (takes_domain_locks)
			biased_lock(&domain->lock);
		post_bind(ep, rmr, binding, cookie, flags);
	}
	domain_unlock(domain);
	return status;
}

DAT_RETURN dp_rmr_bind(DAT_RMR_HANDLE handle, DAT_LMR_HANDLE lmr_handle, const DAT_LMR_TRIPLET *range,
                       DAT_MEM_PRIV_FLAGS rights, DAT_VA_TYPE va_type, DAT_EP_HANDLE ep_handle,
                       DAT_RMR_COOKIE cookie, DAT_COMPLETION_FLAGS flags, DAT_RMR_CONTEXT *context)
{
	CALL(call);
	struct rmr *rmr = call_enter(&call, handle, KIND_RMR);
	if (!rmr)
		return BAD_HANDLE(_RMR);
	struct ep *ep = object_of(call.ia, ep_handle, KIND_EP);
	if (!ep)
		return BAD_HANDLE(_EP);
	if (!range)
		return BAD_ARGUMENT(3);
	if (rights & ~(unsigned)ALL_RIGHTS)
		return BAD_ARGUMENT(4);
	if (va_type != DAT_VA_TYPE_VA && va_type != DAT_VA_TYPE_ZB)
		return BAD_ARGUMENT(5);
	if (flags & ~(unsigned)COMPLETION_FLAGS)
		return BAD_ARGUMENT(8);
	if (!context)
		return BAD_ARGUMENT(9);
	if (ep->pz != rmr->pz)
		return DAT_ERROR(DAT_PROTECTION_VIOLATION, DAT_NO_SUBTYPE);

	/* A length of zero only unbinds. */
	struct lmr *lmr = object_of(call.ia, lmr_handle, KIND_LMR);
	struct binding *binding = NULL;
	DAT_RETURN status =
		range->segment_length ? prepare(rmr, lmr, range, rights, va_type, ep, &binding) : DAT_SUCCESS;
	if (status != DAT_SUCCESS)
		return status;

	status = replace_binding(rmr, binding, ep, cookie, flags);
	if (status != DAT_SUCCESS) {
		if (binding)
			drop(binding);
		return status;
	}
	if (binding) {
		rmr->bound = binding;
		rmr->range = *range;
		rmr->va_type = va_type;
		list_append(&rmr->bindings, &binding->of_rmr);
		list_append(&lmr->windows, &binding->of_lmr);
	}
	*context = binding ? binding->region.key : 0;
	return DAT_SUCCESS;
}

OUT_OF_LINE void rmr_finish_bind(struct ep *ep, const struct work *work, DAT_DTO_COMPLETION_STATUS status)
{
	/* It is gone if the RMR was freed or bound again meanwhile. */
	struct region *region = region_find_for(&ep->object, ep->ia, work->remote_key);
	if (region && region->window == work->window)
		atomic_store_explicit(&region->state, status == DAT_DTO_SUCCESS ? REGION_OPEN : REGION_CLOSED,
		                      memory_order_seq_cst);
	if (ep->ia->device)
		binding_finish(ep, work, status == DAT_DTO_SUCCESS);
	if (status == DAT_DTO_SUCCESS && work->flags & DAT_COMPLETION_SUPPRESS_FLAG)
		return;
	DAT_EVENT *event = evd_append(ep->request_evd);
	if (!event)
		return;
	*event = (DAT_EVENT){
		.event_number = DAT_RMR_BIND_COMPLETION_EVENT,
		.event_data.rmr_completion_event_data = {work->window, {.as_64 = work->cookie}, status},
	};
	evd_notify(ep->request_evd);
}

OUT_OF_LINE bool conn_invalidate(struct conn *conn, uint32_t key)
{
	struct ep *ep = conn->ep;
	struct region *region = region_find_for(&ep->object, ep->ia, key);
	if (!region || !region->window || region->pz != ep->pz || !window_serves(region, ep))
		return false;
	atomic_store_explicit(&region->state, REGION_CLOSED, memory_order_seq_cst);
	ep->invalidated = key;
	return true;
}
