#include "core/object.h"

#include "base/mem/dispose.h"
#include "core/calls.h"
#include "core/ia.h"

#include <errno.h>

uint32_t object_epoch = 0xDA770000;

static void disown_parents_objects(void)
{
	object_epoch += KIND_COUNT;
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, disown_parents_objects);
}

enum kind object_kind(const struct object *object)
{
	return (enum kind)(atomic_load_explicit(&object->tag, memory_order_acquire) - object_epoch);
}

void object_publish(struct object *object, enum kind kind, struct ia *ia)
{
	assert_locked(&ia->lock);
	if (ia->device && (kind == KIND_EP || kind == KIND_EVD))
		object->provider = kind == KIND_EP ? ia->device->ep_calls : ia->device->evd_calls;
	else if (!object->provider)
		object->provider = &core_calls;
	atomic_store_explicit(&object->ia, ia, memory_order_release);
	object->context.as_64 = 0;
	list_append(&ia->objects[kind], &object->node);
	ia->object_counts[kind]++;
	atomic_store_explicit(&object->tag, object_epoch + kind, memory_order_release);
}

void object_retire(struct object *object)
{
	struct ia *ia = object_ia(object);
	assert_locked(&ia->lock);
	ia->object_counts[object_kind(object)]--;
	list_remove(&object->node);
	if (ia->device && object != &ia->object)
		object->provider = &core_calls; /* The fast path takes a handle on trust. */
	atomic_store_explicit(&object->tag, 0, memory_order_release);
	atomic_fetch_add_explicit(&object->serial, 1, memory_order_release);
}

void *object_of(struct ia *ia, DAT_HANDLE handle, enum kind kind)
{
	struct object *object = handle;
	return object_is(object, kind) && object_ia(object) == ia ? object : NULL;
}

void call_lock(struct call *call, struct ia *ia)
{
	call->cancellation = cancellation_forbid();
	call->ia = ia;
	fair_lock(&ia->lock);
}

void *call_enter(struct call *call, DAT_HANDLE handle, enum kind kind)
{
	struct object *object = handle;
	if (kind == KIND_COUNT && handle_is_address(object)) {
		kind = object_kind(object);
		if (kind >= KIND_PATH)
			return NULL;
	}
	if (!object_is(object, kind))
		return NULL;
	call_lock(call, object_ia(object));
	/* Closing lets go of the lock now and then, but retires the IA first. */
	return object_is(call->ia, KIND_IA) ? object_of(call->ia, object, kind) : NULL;
}

void call_leave(struct call *call)
{
	if (!call->ia)
		return;
	if (object_is(call->ia, KIND_IA)) /* Otherwise its close does that. */
		loop_run_deferred(&call->ia->loop);
	fair_unlock(&call->ia->lock);
	call->ia = NULL;
	dispose_flush();
	cancellation_restore(call->cancellation);
}

DAT_RETURN status_of_errno(int error)
{
	switch (error) {
	case 0:
		return DAT_SUCCESS;
	case EADDRINUSE:
		return DAT_ERROR(DAT_CONN_QUAL_IN_USE, DAT_NO_SUBTYPE);
	case EACCES:
		return DAT_ERROR(DAT_CONN_QUAL_UNAVAILABLE, DAT_NO_SUBTYPE);
	case EINVAL:
		return DAT_ERROR(DAT_INVALID_PARAMETER, DAT_NO_SUBTYPE);
	case EAFNOSUPPORT:
		return DAT_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED);
	case EADDRNOTAVAIL:
	case ENODEV:
		return DAT_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE);
	case EOPNOTSUPP:
		return NOT_SUPPORTED;
	case ENOMEM:
		return OUT_OF(MEMORY);
	default:
		return OUT_OF(DEVICE);
	}
}

DAT_RETURN dp_set_consumer_context(DAT_HANDLE handle, DAT_CONTEXT context)
{
	CALL(call);
	struct object *object = call_enter(&call, handle, KIND_COUNT);
	if (!object)
		return BAD_HANDLE(1);
	object->context = context;
	return DAT_SUCCESS;
}

DAT_RETURN dp_get_consumer_context(DAT_HANDLE handle, DAT_CONTEXT *context)
{
	CALL(call);
	struct object *object = call_enter(&call, handle, KIND_COUNT);
	if (!object)
		return BAD_HANDLE(1);
	if (!context)
		return BAD_ARGUMENT(2);
	*context = object->context;
	return DAT_SUCCESS;
}

DAT_RETURN dp_get_handle_type(DAT_HANDLE handle, DAT_HANDLE_TYPE *type)
{
	CALL(call);
	struct object *object = call_enter(&call, handle, KIND_COUNT);
	if (!object)
		return BAD_HANDLE(1);
	if (!type)
		return BAD_ARGUMENT(2);
	*type = (DAT_HANDLE_TYPE)object_kind(object);
	return DAT_SUCCESS;
}
