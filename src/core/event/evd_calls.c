#include "core/event/evd_calls.h"

#include "base/mem/dispose.h"
#include "base/mem/pool.h"
#include "core/event/cno.h"
#include "core/object/call.h"

static struct pool evds = {.size = sizeof(struct evd), .kept = sizeof(struct object)};

struct evd *evd_create(struct ia *ia, DAT_COUNT length, DAT_EVD_FLAGS flags)
{
	struct evd *evd = pool_get(&evds);
	if (!evd)
		return NULL;
	enum lock_rank rank = flags & DAT_EVD_ASYNC_FLAG        ? LOCK_ASYNC_EVD
	                      : flags & DAT_EVD_CONNECTION_FLAG ? LOCK_CONNECTION_EVD
	                                                        : LOCK_DOMAIN;
	if (!evd_reallocate(evd, (uint32_t)length) ||
	    !member_found_domain(&evd->object.member, &ia->domains, rank)) {
		dispose(evd->events);
		pool_put(&evds, evd);
		return NULL;
	}
	evd->length = length;
	evd->flags = flags;
	list_init(&evd->triggered);
	object_publish(&evd->object, KIND_EVD, ia);
	ia_count(ia, DCNT_IA_EVD_CREATE);
	return evd;
}

void evd_destroy(struct object *object)
{
	struct evd *evd = container_of(object, struct evd, object);
	struct domain *domain = member_lock(&object->member);
	evd_finish_wait(evd, DAT_ERROR(DAT_ABORT, DAT_NO_SUBTYPE));
	cno_assign(evd, NULL);
	object_retire(object);
	domain_unlock(domain);
	member_leave(&object->member);
	ia_count(object_ia(object), DCNT_IA_EVD_FREE);
	dispose(evd->events);
	pool_put(&evds, evd);
}

static bool valid_flags(DAT_EVD_FLAGS flags)
{
	const unsigned known = DAT_EVD_SOFTWARE_FLAG | DAT_EVD_CR_FLAG | DAT_EVD_DTO_FLAG |
	                       DAT_EVD_CONNECTION_FLAG | DAT_EVD_RMR_BIND_FLAG | DAT_IB_EVD_EXTENSION_FLAG;
	/* The order of locks depends on keeping these two apart: see domain.h. */
	return !(flags & ~known) && !(flags & DAT_EVD_DTO_FLAG && flags & DAT_EVD_CONNECTION_FLAG);
}

static void assign_cno(struct evd *evd, struct cno *cno)
{
	struct domain *domain = member_lock(&evd->object.member);
	cno_assign(evd, cno);
	domain_unlock(domain);
}

DAT_RETURN dp_evd_create(DAT_IA_HANDLE ia_handle, DAT_COUNT length, DAT_CNO_HANDLE cno, DAT_EVD_FLAGS flags,
                         DAT_EVD_HANDLE *handle)
{
	CALL(call);
	struct ia *ia = call_enter(&call, ia_handle, KIND_IA);
	if (!ia)
		return BAD_HANDLE(_IA);
	if (length <= 0)
		return BAD_ARGUMENT(2);
	if (cno && !object_of(ia, cno, KIND_CNO))
		return BAD_HANDLE(_CNO);
	if (!valid_flags(flags))
		return BAD_ARGUMENT(4);
	if (!handle)
		return BAD_ARGUMENT(5);
	if (length > ia->adapter.max_events || !ia_has_room(ia, KIND_EVD))
		return OUT_OF(TEVD);
	struct evd *evd = evd_create(ia, length, flags);
	if (!evd)
		return OUT_OF(MEMORY);
	assign_cno(evd, cno);
	*handle = evd;
	return DAT_SUCCESS;
}

DAT_RETURN dp_evd_free(DAT_EVD_HANDLE handle)
{
	CALL(call);
	struct evd *evd = call_enter(&call, handle, KIND_EVD);
	if (!evd)
		return BAD_HANDLE(1);
	struct domain *domain = member_lock(&evd->object.member);
	bool in_use = evd->users || evd->flags & DAT_EVD_ASYNC_FLAG;
	domain_unlock(domain);
	if (in_use)
		return BAD_STATE(EVD_IN_USE);
	evd_destroy(&evd->object);
	return DAT_SUCCESS;
}

DAT_RETURN dp_evd_modify_cno(DAT_EVD_HANDLE handle, DAT_CNO_HANDLE cno)
{
	CALL(call);
	struct evd *evd = call_enter(&call, handle, KIND_EVD);
	if (!evd)
		return BAD_HANDLE(1);
	if (cno && !object_of(call.ia, cno, KIND_CNO))
		return BAD_HANDLE(_CNO);
	assign_cno(evd, cno);
	return DAT_SUCCESS;
}

DAT_RETURN dp_evd_query(DAT_EVD_HANDLE handle, DAT_EVD_PARAM_MASK mask, DAT_EVD_PARAM *param)
{
	CALL(call);
	struct evd *evd = call_enter(&call, handle, KIND_EVD);
	if (!evd)
		return BAD_HANDLE(1);
	DAT_RETURN status = check_query(mask, DAT_EVD_FIELD_ALL, param);
	if (status != DAT_SUCCESS)
		return status;
	param->ia_handle = ia_handle(call.ia);
	struct domain *domain = member_lock(&evd->object.member);
	param->evd_qlen = evd->length;
	param->evd_state = (evd->disabled ? DAT_EVD_STATE_DISABLED : DAT_EVD_STATE_ENABLED) |
	                   (evd->unwaitable ? DAT_EVD_STATE_UNWAITABLE : DAT_EVD_STATE_WAITABLE);
	param->cno_handle = evd->cno;
	param->evd_flags = evd->flags;
	domain_unlock(domain);
	return DAT_SUCCESS;
}

static DAT_RETURN resize(struct evd *evd, DAT_COUNT length)
{
	if (length <= 0)
		return BAD_ARGUMENT(2);
	if (length > object_ia(&evd->object)->adapter.max_events)
		return OUT_OF(TEVD);
	if (evd->waiter)
		return BAD_STATE(EVD_WAITER);
	if ((uint32_t)length < evd->count)
		return BAD_STATE(EVD_IN_USE);
	if (!evd_reallocate(evd, (uint32_t)length))
		return OUT_OF(MEMORY);
	evd->length = length;
	return DAT_SUCCESS;
}

DAT_RETURN dp_evd_resize(DAT_EVD_HANDLE handle, DAT_COUNT length)
{
	struct evd *evd = object_lock(handle, KIND_EVD);
	if (!evd)
		return BAD_HANDLE(1);
	DAT_RETURN status = resize(evd, length);
	object_unlock(evd);
	return status;
}

static DAT_RETURN set_disabled(DAT_EVD_HANDLE handle, bool disabled)
{
	struct evd *evd = object_lock(handle, KIND_EVD);
	if (!evd)
		return BAD_HANDLE(1);
	evd->disabled = disabled;
	if (evd->cno)
		cno_follow(evd);
	object_unlock(evd);
	return DAT_SUCCESS;
}

DAT_RETURN dp_evd_enable(DAT_EVD_HANDLE handle)
{
	return set_disabled(handle, false);
}

DAT_RETURN dp_evd_disable(DAT_EVD_HANDLE handle)
{
	return set_disabled(handle, true);
}

static DAT_RETURN set_unwaitable(DAT_EVD_HANDLE handle, bool unwaitable)
{
	struct evd *evd = object_lock(handle, KIND_EVD);
	if (!evd)
		return BAD_HANDLE(1);
	evd->unwaitable = unwaitable;
	if (unwaitable)
		evd_finish_wait(evd, BAD_STATE(EVD_UNWAITABLE));
	object_unlock(evd);
	return DAT_SUCCESS;
}

DAT_RETURN dp_evd_set_unwaitable(DAT_EVD_HANDLE handle)
{
	return set_unwaitable(handle, true);
}

DAT_RETURN dp_evd_clear_unwaitable(DAT_EVD_HANDLE handle)
{
	return set_unwaitable(handle, false);
}
