#include "core/memory/lmr.h"
#include "base/mem/pool.h"
#include "core/memory/stragglers.h"
#include "core/memory/window.h"
#include "core/object/call.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

static struct pool lmrs = {.size = sizeof(struct lmr), .kept = sizeof(struct object)};

/* The memory is the third argument of both calls. */
DAT_RETURN region_error(int error)
{
	return error == EFAULT       ? BAD_ARGUMENT(3)
	       : error == EOPNOTSUPP ? NOT_SUPPORTED
	                             : OUT_OF(MEMORY_REGION);
}

/* A card would refuse a hole too. This touches no page, so its cost does not grow with the length. */
static bool is_mapped(uintptr_t start, uint64_t length)
{
	uintptr_t page = start & ~((uintptr_t)getpagesize() - 1);
	return msync((void *)page, start - page + length, MS_ASYNC) == 0 || errno != ENOMEM;
}

static void share(struct ia *ia, struct lmr *lmr, struct file_place place)
{
	lmr->place = place;
	if (place.file >= 0)
		ia->backend->share_region(ia, lmr->region, &place);
}

DAT_RETURN lmr_share(DAT_LMR_HANDLE handle, struct file_place place)
{
	CALL(call);
	struct lmr *lmr = call_enter(&call, handle, KIND_LMR);
	if (!lmr)
		return BAD_HANDLE(_LMR);
	if (lmr->place.file < 0)
		share(call.ia, lmr, place);
	return DAT_SUCCESS;
}

/* What a description comes to. */
struct extent {
	uintptr_t start;
	uint64_t length;
	struct file_place place;
};

static DAT_RETURN find_extent(struct ia *ia, DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION description,
                              DAT_VLEN length, struct extent *extent)
{
	*extent = (struct extent){.length = length, .place.file = -1};
	if (type == DAT_MEM_TYPE_VIRTUAL) {
		extent->start = (uintptr_t)description.for_va;
	} else if (type == DAT_MEM_TYPE_SHARED_VIRTUAL) {
		/* The cookie lets a card share page tables among processes. There are none to share. */
		if (description.for_shared_memory.shared_memory_id)
			extent->start = (uintptr_t)description.for_shared_memory.virtual_address;
	} else if (type == DAT_MEM_TYPE_LMR) {
		const struct lmr *model = object_of(ia, description.for_lmr_handle, KIND_LMR);
		if (!model)
			return BAD_HANDLE(_LMR);
		*extent =
			(struct extent){(uintptr_t)model->region->start, model->region->length, model->place};
	} else {
		return BAD_ARGUMENT(2);
	}
	if (extent->length == 0 || extent->length > UINTPTR_MAX - extent->start)
		return BAD_ARGUMENT(4);
	return extent->start && is_mapped(extent->start, extent->length) ? DAT_SUCCESS : BAD_ARGUMENT(3);
}

DAT_RETURN dp_lmr_create(DAT_IA_HANDLE ia_handle, DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION description,
                         DAT_VLEN length, DAT_PZ_HANDLE pz_handle, DAT_MEM_PRIV_FLAGS rights,
                         DAT_VA_TYPE va_type, DAT_LMR_HANDLE *handle, DAT_LMR_CONTEXT *lmr_context,
                         DAT_RMR_CONTEXT *rmr_context, DAT_VLEN *registered_length,
                         DAT_VADDR *registered_address)
{
	CALL(call);
	struct ia *ia = call_enter(&call, ia_handle, KIND_IA);
	if (!ia)
		return BAD_HANDLE(_IA);
	struct pz *pz = object_of(ia, pz_handle, KIND_PZ);
	if (!pz)
		return BAD_HANDLE(_PZ);
	struct extent extent;
	DAT_RETURN status = find_extent(ia, type, description, length, &extent);
	if (status != DAT_SUCCESS)
		return status;
	if (rights & ~(unsigned)ALL_RIGHTS)
		return BAD_ARGUMENT(6);
	if (va_type != DAT_VA_TYPE_VA && va_type != DAT_VA_TYPE_ZB)
		return BAD_ARGUMENT(7);
	if (va_type == DAT_VA_TYPE_ZB && !ia->adapter.zero_based)
		return NOT_SUPPORTED;
	if (!handle)
		return BAD_ARGUMENT(8);

	struct lmr *lmr = ia_has_room(ia, KIND_LMR) ? pool_get(&lmrs) : NULL;
	if (!lmr)
		return OUT_OF(MEMORY_REGION);
	const struct region model = {
		.lmr = lmr,
		.rights = rights,
		.pz = pz,
		.base = va_type == DAT_VA_TYPE_ZB ? 0 : extent.start,
		.start = extent.start,
		.length = extent.length,
	};
	lmr->type = type;
	lmr->description = description;
	lmr->va_type = va_type;
	list_init(&lmr->windows);
	pz->users++; /* First, as the back end may let go of the lock. */
	int error = ia->backend->create_region(ia, &model, &lmr->region);
	if (error) {
		pz->users--;
		pool_put(&lmrs, lmr);
		return region_error(error);
	}
	share(ia, lmr, extent.place);
	object_publish(&lmr->object, KIND_LMR, ia);
	ia_count(ia, DCNT_IA_LMR_CREATE);

	*handle = lmr;
	if (lmr_context)
		*lmr_context = lmr->region->key;
	if (rmr_context)
		*rmr_context = lmr->region->remote_key;
	if (registered_length)
		*registered_length = lmr->region->length;
	if (registered_address)
		*registered_address = lmr->region->base;
	return DAT_SUCCESS;
}

DAT_RETURN lmr_find(DAT_RMR_HANDLE rmr, DAT_LMR_CONTEXT key, DAT_LMR_HANDLE *found)
{
	CALL(call);
	if (!call_enter(&call, rmr, KIND_RMR))
		return BAD_HANDLE(_RMR);
	if (call.ia->backend->find_region) {
		const struct region *region = call.ia->backend->find_region(call.ia, key);
		if (region && region->lmr)
			*found = region->lmr;
		return DAT_SUCCESS;
	}
	list_for_each (node, &call.ia->objects[KIND_LMR]) {
		struct lmr *lmr = container_of(node, struct lmr, object.node);
		if (lmr->region->key == key)
			*found = lmr;
	}
	return DAT_SUCCESS;
}

DAT_RETURN dp_lmr_query(DAT_LMR_HANDLE handle, DAT_LMR_PARAM_MASK mask, DAT_LMR_PARAM *param)
{
	CALL(call);
	const struct lmr *lmr = call_enter(&call, handle, KIND_LMR);
	if (!lmr)
		return BAD_HANDLE(_LMR);
	DAT_RETURN status = check_query(mask, DAT_LMR_FIELD_ALL, param);
	if (status == DAT_SUCCESS)
		*param = (DAT_LMR_PARAM){
			.ia_handle = ia_handle(call.ia),
			.mem_type = lmr->type,
			.region_desc = lmr->description,
			.length = lmr->region->length,
			.pz_handle = lmr->region->pz,
			.mem_priv = lmr->region->rights,
			.va_type = lmr->va_type,
			.lmr_context = lmr->region->key,
			.rmr_context = lmr->region->remote_key,
			.registered_size = lmr->region->length,
			.registered_address = lmr->region->base,
		};
	return status;
}

void lmr_destroy(struct object *object)
{
	struct lmr *lmr = container_of(object, struct lmr, object);
	struct ia *ia = object_ia(object);
	lmr->region->pz->users--;
	ia->backend->destroy_region(ia, lmr->region);
	ia_count(ia, DCNT_IA_LMR_FREE);
	object_retire(object);
	pool_put(&lmrs, lmr);
}

DAT_RETURN dp_lmr_free(DAT_LMR_HANDLE handle)
{
	CALL(call);
	struct lmr *lmr = call_enter(&call, handle, KIND_LMR);
	if (!lmr)
		return BAD_HANDLE(_LMR);
	if (!arrivals_catch_up(&lmr->object))
		return BAD_HANDLE(_LMR);
	list_for_each (node, &lmr->windows)
		if (window_is_live(container_of(node, struct region, of_lmr)))
			return BAD_STATE(LMR_IN_USE);
	list_for_each (node, &lmr->windows)
		window_destroy(call.ia, container_of(node, struct region, of_lmr));
	lmr_destroy(&lmr->object);
	stragglers_await(call.ia);
	return DAT_SUCCESS;
}

/* Memory is coherent, so there is only the checking to do, where the keys are known. */
DAT_RETURN dp_lmr_sync(DAT_IA_HANDLE ia_handle, const DAT_LMR_TRIPLET *segments, DAT_VLEN count)
{
	CALL(call);
	struct ia *ia = call_enter(&call, ia_handle, KIND_IA);
	if (!ia)
		return BAD_HANDLE(_IA);
	if (count && !segments)
		return BAD_ARGUMENT(2);
	for (DAT_VLEN i = 0; i < count && ia->backend->find_region; i++) {
		const struct region *region = ia->backend->find_region(ia, segments[i].lmr_context);
		if (!region || region->rmr ||
		    !region_covers(region, segments[i].virtual_address, segments[i].segment_length))
			return BAD_ARGUMENT(2);
	}
	return DAT_SUCCESS;
}
