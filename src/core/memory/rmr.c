#include "core/memory/rmr.h"
#include "base/mem/pool.h"
#include "core/memory/lmr.h"
#include "core/memory/stragglers.h"
#include "core/memory/window.h"
#include "core/object/call.h"
#include "core/transfer/post.h"

static struct pool rmrs = {.size = sizeof(struct rmr), .kept = sizeof(struct object)};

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
	list_init(&rmr->windows);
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

static void unbind(struct rmr *rmr)
{
	struct ia *ia = object_ia(&rmr->object);
	rmr->bound = NULL;
	list_for_each (node, &rmr->windows) {
		struct region *window = container_of(node, struct region, of_rmr);
		if (!ia->backend->region_lingers || !ia->backend->region_lingers(ia, window))
			window_destroy(ia, window);
	}
}

void rmr_destroy(struct object *object)
{
	struct rmr *rmr = container_of(object, struct rmr, object);
	list_for_each (node, &rmr->windows)
		window_destroy(object_ia(object), container_of(node, struct region, of_rmr));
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
	if (!arrivals_catch_up(&rmr->object))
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
	DAT_RETURN status = check_query(mask, DAT_RMR_FIELD_ALL, param);
	if (status != DAT_SUCCESS)
		return status;
	*param = (DAT_RMR_PARAM){
		.ia_handle = ia_handle(call.ia), .pz_handle = rmr->pz, .rmr_scope = rmr->scope};
	if (rmr->bound && window_is_live(rmr->bound)) {
		param->lmr_triplet = rmr->range;
		param->mem_priv = rmr->bound->rights;
		param->rmr_context = rmr->bound->key;
		param->va_type = rmr->va_type;
	}
	return DAT_SUCCESS;
}

static DAT_RETURN check_range(const struct rmr *rmr, const struct lmr *lmr, const DAT_LMR_TRIPLET *range,
                              DAT_MEM_PRIV_FLAGS rights)
{
	if (!lmr)
		return BAD_HANDLE(_LMR);
	const struct region *region = lmr->region;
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

/* Makes a window with a key, which is not yet the RMR's. This may let go of the lock. */
static DAT_RETURN prepare(struct rmr *rmr, const struct lmr *lmr, const DAT_LMR_TRIPLET *range,
                          DAT_MEM_PRIV_FLAGS rights, DAT_VA_TYPE va_type, struct ep *ep, struct region **made)
{
	DAT_RETURN status = check_range(rmr, lmr, range, rights);
	if (status != DAT_SUCCESS)
		return status;
	const struct region model = {
		.rights = rights,
		.pz = rmr->pz,
		.base = va_type == DAT_VA_TYPE_ZB ? 0 : range->virtual_address,
		.start = (uintptr_t)region_memory(lmr->region, range->virtual_address),
		.length = range->segment_length,
		.rmr = rmr,
		.state = REGION_PENDING,
		.binder = &ep->object,
		.binder_serial = object_serial(&ep->object),
		.binder_only = rmr->scope == DAT_RMR_SCOPE_EP,
	};
	struct ia *ia = ep->ia;
	uint32_t rmr_serial = object_serial(&rmr->object), lmr_serial = object_serial(&lmr->object);
	struct region *window;
	int error = ia->backend->create_region(ia, &model, &window);
	if (error)
		return region_error(error);
	if (object_serial(&rmr->object) != rmr_serial || object_serial(&lmr->object) != lmr_serial ||
	    object_serial(&ep->object) != model.binder_serial) {
		ia->backend->destroy_region(ia, window);
		return DAT_ERROR(DAT_INVALID_HANDLE, DAT_NO_SUBTYPE);
	}
	*made = window;
	return DAT_SUCCESS;
}

/* The old key ends only once the bind is sure of its place, but before another thread can see it complete. */
static DAT_RETURN replace_window(struct rmr *rmr, struct region *window, struct ep *ep, DAT_RMR_COOKIE cookie,
                                 DAT_COMPLETION_FLAGS flags)
{
	struct domain *domain = member_lock(&ep->object.member);
	DAT_RETURN status = post_reserve(ep);
	domain_unlock(domain);
	if (status != DAT_SUCCESS)
		return status;
	unbind(rmr);
	domain = member_lock(&ep->object.member);
	post_bind(ep, rmr, window, cookie, flags);
	domain_unlock(domain);
	return DAT_SUCCESS;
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
	struct region *window = NULL;
	DAT_RETURN status =
		range->segment_length ? prepare(rmr, lmr, range, rights, va_type, ep, &window) : DAT_SUCCESS;
	if (status != DAT_SUCCESS)
		return status;

	status = replace_window(rmr, window, ep, cookie, flags);
	if (status != DAT_SUCCESS) {
		if (window)
			call.ia->backend->destroy_region(call.ia, window);
		return status;
	}
	if (window) {
		rmr->bound = window;
		rmr->range = *range;
		rmr->va_type = va_type;
		list_append(&rmr->windows, &window->of_rmr);
		list_append(&lmr->windows, &window->of_lmr);
	}
	*context = window ? window->key : 0;
	return DAT_SUCCESS;
}
