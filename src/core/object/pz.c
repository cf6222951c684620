#include "core/object/pz.h"
#include "base/mem/pool.h"
#include "core/object/call.h"

static struct pool pzs = {.size = sizeof(struct pz), .kept = sizeof(struct object)};

DAT_RETURN dp_pz_create(DAT_IA_HANDLE ia_handle, DAT_PZ_HANDLE *handle)
{
	CALL(call);
	struct ia *ia = call_enter(&call, ia_handle, KIND_IA);
	if (!ia)
		return BAD_HANDLE(_IA);
	if (!handle)
		return BAD_ARGUMENT(2);
	struct pz *pz = ia_has_room(ia, KIND_PZ) ? pool_get(&pzs) : NULL;
	if (!pz)
		return OUT_OF(PROTECTION_DOMAIN);
	if (ia->backend->create_pz && ia->backend->create_pz(ia, pz) != 0) {
		pool_put(&pzs, pz);
		return OUT_OF(PROTECTION_DOMAIN);
	}
	object_publish(&pz->object, KIND_PZ, ia);
	ia_count(ia, DCNT_IA_PZ_CREATE);
	*handle = pz;
	return DAT_SUCCESS;
}

DAT_RETURN dp_pz_query(DAT_PZ_HANDLE handle, DAT_PZ_PARAM_MASK mask, DAT_PZ_PARAM *param)
{
	CALL(call);
	if (!call_enter(&call, handle, KIND_PZ))
		return BAD_HANDLE(_PZ);
	DAT_RETURN status = check_query(mask, DAT_PZ_FIELD_ALL, param);
	if (status == DAT_SUCCESS)
		param->ia_handle = ia_handle(call.ia);
	return status;
}

void pz_destroy(struct object *object)
{
	struct ia *ia = object_ia(object);
	if (ia->backend->destroy_pz)
		ia->backend->destroy_pz(container_of(object, struct pz, object));
	ia_count(ia, DCNT_IA_PZ_FREE);
	object_retire(object);
	pool_put(&pzs, object);
}

DAT_RETURN dp_pz_free(DAT_PZ_HANDLE handle)
{
	CALL(call);
	struct pz *pz = call_enter(&call, handle, KIND_PZ);
	if (!pz)
		return BAD_HANDLE(_PZ);
	if (pz->users)
		return BAD_STATE(PZ_IN_USE);
	pz_destroy(&pz->object);
	return DAT_SUCCESS;
}
