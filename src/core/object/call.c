#include "core/object/call.h"

#include "base/mem/dispose.h"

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
