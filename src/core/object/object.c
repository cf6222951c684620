#include "core/object/object.h"

#include <pthread.h>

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

void *object_of(struct ia *ia, DAT_HANDLE handle, enum kind kind)
{
	struct object *object = handle;
	return object_is(object, kind) && object_ia(object) == ia ? object : NULL;
}
