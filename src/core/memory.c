#include "core/memory.h"

#include "base/pool.h"
#include "core/calls.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

static struct pool pzs = {.size = sizeof(struct pz), .kept = sizeof(struct object)};
static struct pool lmrs = {.size = sizeof(struct lmr), .kept = sizeof(struct object)};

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
	if (ia->device && ia->device->create_zone(ia->transports[0], &pz->device) != 0) {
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
	if (mask & ~(unsigned)DAT_PZ_FIELD_ALL)
		return BAD_ARGUMENT(2);
	if (!param)
		return BAD_ARGUMENT(3);
	param->ia_handle = ia_handle(call.ia);
	return DAT_SUCCESS;
}

void pz_destroy(struct object *object)
{
	struct ia *ia = object->ia;
	if (ia->device)
		ia->device->destroy_zone(container_of(object, struct pz, object)->device);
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

static bool keys_resize(struct ia *ia, uint32_t slots)
{
	struct key_table *table = calloc(1, sizeof *table + slots * sizeof *table->slots);
	if (!table)
		return false;
	table->mask = slots - 1;
	table->older = ia->keys;
	list_for_each (node, &ia->objects[KIND_LMR]) {
		struct lmr *lmr = container_of(node, struct lmr, object.node);
		atomic_init(&table->slots[lmr->key & table->mask], lmr);
	}
	ia->keys = table;
	return true;
}

bool keys_create(struct ia *ia)
{
	return keys_resize(ia, 64);
}

void keys_destroy(struct ia *ia)
{
	for (struct key_table *table = ia->keys, *older; table; table = older) {
		older = table->older;
		free(table);
	}
}

/* Returns 0, which is never a key, on failure. */
static uint32_t draw_key(struct ia *ia)
{
	uint32_t slots = ia->keys->mask + 1;
	if ((uint32_t)ia->object_counts[KIND_LMR] >= slots / 2 && !keys_resize(ia, 2 * slots))
		return 0;
	const struct key_table *table = ia->keys;
	uint32_t key = 0;
	while (!key || table->slots[key & table->mask])
		if (getrandom(&key, sizeof key, 0) != sizeof key)
			return 0;
	return key;
}

static int give_keys(struct ia *ia, struct lmr *lmr)
{
	if (ia->device) {
		int error = ia->device->create_region(lmr->pz->device, (void *)(uintptr_t)lmr->start,
		                                      lmr->length, lmr->rights, &lmr->device);
		lmr->key = lmr->device.local_key;
		return error;
	}
	lmr->key = draw_key(ia);
	if (!lmr->key)
		return ENOMEM;
	struct key_table *table = ia->keys;
	table->slots[lmr->key & table->mask] = lmr;
	return 0;
}

static uint32_t remote_key(const struct lmr *lmr)
{
	return lmr->device.handle ? lmr->device.remote_key : lmr->key;
}

/* A card would refuse a hole too. This touches no page, so its cost does not grow with the length. */
static bool is_mapped(uintptr_t start, uint64_t length)
{
	uintptr_t page = start & ~((uintptr_t)getpagesize() - 1);
	return msync((void *)page, start - page + length, MS_ASYNC) == 0 || errno != ENOMEM;
}

DAT_RETURN dp_lmr_create(DAT_IA_HANDLE ia_handle, DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION region,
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
	if (type == DAT_MEM_TYPE_LMR || type == DAT_MEM_TYPE_SHARED_VIRTUAL || va_type == DAT_VA_TYPE_ZB)
		return NOT_IMPLEMENTED;
	if (type != DAT_MEM_TYPE_VIRTUAL)
		return BAD_ARGUMENT(2);
	uintptr_t start = (uintptr_t)region.for_va;
	if (length == 0 || length > UINTPTR_MAX - start)
		return BAD_ARGUMENT(4);
	if (!start || !is_mapped(start, length))
		return BAD_ARGUMENT(3);
	if (rights & ~((unsigned)DAT_MEM_PRIV_ALL_FLAG | DAT_IB_MEM_PRIV_REMOTE_ATOMIC))
		return BAD_ARGUMENT(6);
	if (va_type != DAT_VA_TYPE_VA)
		return BAD_ARGUMENT(7);
	if (!handle)
		return BAD_ARGUMENT(8);

	struct lmr *lmr = ia_has_room(ia, KIND_LMR) ? pool_get(&lmrs) : NULL;
	if (!lmr)
		return OUT_OF(MEMORY_REGION);
	lmr->rights = rights;
	lmr->pz = pz;
	lmr->start = start;
	lmr->length = length;
	int error = give_keys(ia, lmr);
	if (error) {
		pool_put(&lmrs, lmr);
		return error == EFAULT ? BAD_ARGUMENT(3) : OUT_OF(MEMORY_REGION);
	}
	pz->users++;
	object_publish(&lmr->object, KIND_LMR, ia);
	ia_count(ia, DCNT_IA_LMR_CREATE);

	*handle = lmr;
	if (lmr_context)
		*lmr_context = lmr->key;
	if (rmr_context)
		*rmr_context = remote_key(lmr);
	if (registered_length)
		*registered_length = length;
	if (registered_address)
		*registered_address = start;
	return DAT_SUCCESS;
}

DAT_RETURN dp_lmr_query(DAT_LMR_HANDLE handle, DAT_LMR_PARAM_MASK mask, DAT_LMR_PARAM *param)
{
	CALL(call);
	const struct lmr *lmr = call_enter(&call, handle, KIND_LMR);
	if (!lmr)
		return BAD_HANDLE(_LMR);
	if (mask & ~(unsigned)DAT_LMR_FIELD_ALL)
		return BAD_ARGUMENT(2);
	if (!param)
		return BAD_ARGUMENT(3);
	*param = (DAT_LMR_PARAM){
		.ia_handle = ia_handle(call.ia),
		.mem_type = DAT_MEM_TYPE_VIRTUAL,
		.region_desc.for_va = (void *)(uintptr_t)lmr->start,
		.length = lmr->length,
		.pz_handle = lmr->pz,
		.mem_priv = lmr->rights,
		.va_type = DAT_VA_TYPE_VA,
		.lmr_context = lmr->key,
		.rmr_context = remote_key(lmr),
		.registered_size = lmr->length,
		.registered_address = lmr->start,
	};
	return DAT_SUCCESS;
}

/* Once each domain's lock has been had, every transfer that found the key has finished its piece. */
static void revoke_key(struct ia *ia, const struct lmr *lmr)
{
	struct key_table *table = ia->keys;
	table->slots[lmr->key & table->mask] = NULL;
	list_for_each (node, &ia->active_domains) {
		struct domain *domain = container_of(node, struct domain, node);
		biased_lock(&domain->lock);
		list_for_each (exposed, &domain->exposed) {
			struct conn *conn = container_of(exposed, struct conn, exposed);
			conn->transport->ops->revoke(conn, lmr->start, lmr->length);
		}
		domain_unlock(domain);
	}
}

void lmr_destroy(struct object *object)
{
	struct lmr *lmr = container_of(object, struct lmr, object);
	struct ia *ia = object->ia;
	if (ia->device)
		ia->device->destroy_region(&lmr->device);
	else
		revoke_key(ia, lmr);
	lmr->pz->users--;
	ia_count(ia, DCNT_IA_LMR_FREE);
	object_retire(object);
	pool_put(&lmrs, lmr);
}

DAT_RETURN dp_lmr_free(DAT_LMR_HANDLE handle)
{
	CALL(call);
	struct object *lmr = call_enter(&call, handle, KIND_LMR);
	if (!lmr)
		return BAD_HANDLE(_LMR);
	lmr_destroy(lmr);
	return DAT_SUCCESS;
}

/* Memory is coherent, so there is only the checking to do, and only a device can check its keys. */
DAT_RETURN dp_lmr_sync(DAT_IA_HANDLE ia_handle, const DAT_LMR_TRIPLET *segments, DAT_VLEN count)
{
	CALL(call);
	const struct ia *ia = call_enter(&call, ia_handle, KIND_IA);
	if (!ia)
		return BAD_HANDLE(_IA);
	if (count && !segments)
		return BAD_ARGUMENT(2);
	for (DAT_VLEN i = 0; i < count && !ia->device; i++) {
		const struct lmr *lmr = lmr_find(ia, segments[i].lmr_context);
		if (!lmr || !lmr_covers(lmr, segments[i].virtual_address, segments[i].segment_length))
			return BAD_ARGUMENT(2);
	}
	return DAT_SUCCESS;
}
