#include "core/memory/stragglers.h"

#include <sys/param.h>

/* A straggler that is stopped on its way out of the kernel wakes nobody, so a wait looks again at times. */
enum { FIRST_LOOK_NS = 250000, LONGEST_LOOK_NS = 50000000 };

static bool find_straggler(struct ia *ia, struct shared_futex *futex)
{
	return ia->backend->find_straggler && ia->backend->find_straggler(ia, futex);
}

bool stragglers_remain(struct ia *ia)
{
	return find_straggler(ia, &(struct shared_futex){0});
}

void stragglers_await(struct ia *ia)
{
	struct shared_futex futex;
	for (uint64_t patience_ns = FIRST_LOOK_NS; find_straggler(ia, &futex);
	     patience_ns = MIN(2 * patience_ns, (uint64_t)LONGEST_LOOK_NS))
		without_lock (&ia->loop)
			shared_futex_wait(futex, patience_ns);
}

bool arrivals_catch_up(const struct object *object)
{
	struct ia *ia = object_ia(object);
	uint32_t serial = object_serial(object);
	if (ia->backend->catch_up_arrivals)
		ia->backend->catch_up_arrivals(ia);
	return object_serial(object) == serial;
}
