#include "core/object/ia.h"

#include "core/calls.h"

static void set_calls(struct object *object, const DAT_PROVIDER *calls)
{
	atomic_store_explicit(&object->provider, calls, memory_order_release);
}

void object_publish(struct object *object, enum kind kind, struct ia *ia)
{
	assert_locked(&ia->lock);
	if (kind != KIND_IA)
		set_calls(object, kind == KIND_EP    ? ia->backend->ep_calls
		                  : kind == KIND_EVD ? ia->backend->evd_calls
		                                     : &core_calls);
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
	if (object != &ia->object)
		set_calls(object, &core_calls);
	atomic_store_explicit(&object->tag, 0, memory_order_release);
	atomic_fetch_add_explicit(&object->serial, 1, memory_order_release);
}

DAT_IA_HANDLE ia_handle(struct ia *ia)
{
	DAT_IA_HANDLE index;
	return dats_get_ia_handle(ia, &index) == DAT_SUCCESS ? index : ia;
}
