#include "core/revocation.h"
#include "base/mem/guarded.h"
#include "base/os/futex.h"
#include "base/sync/mutex.h"
#include "core/ep.h"

#include <sys/param.h>

/* A straggler that is stopped on its way out of the kernel wakes nobody, so a wait looks again at times. */
enum { FIRST_LOOK_NS = 250000, LONGEST_LOOK_NS = 50000000 };

void conn_note_straggler(struct conn *conn)
{
	struct ia *ia = container_of(conn->transport->loop, struct ia, loop);
	mutex_lock(&ia->lists_lock, LOCK_OBJECT);
	if (!conn->straggles)
		list_append(&ia->stragglers, &conn->straggler);
	conn->straggles = true;
	mutex_unlock(&ia->lists_lock);
}

void conn_forget_straggler(struct conn *conn)
{
	if (!conn->straggles)
		return;
	struct ia *ia = container_of(conn->transport->loop, struct ia, loop);
	mutex_lock(&ia->lists_lock, LOCK_OBJECT);
	list_remove(&conn->straggler);
	conn->straggles = false;
	mutex_unlock(&ia->lists_lock);
}

static bool find_straggler(struct ia *ia, struct shared_futex *futex)
{
	for (;;) {
		mutex_lock(&ia->lists_lock, LOCK_OBJECT);
		struct list *first = list_empty(&ia->stragglers) ? NULL : ia->stragglers.next;
		mutex_unlock(&ia->lists_lock);
		if (!first)
			return false;

		struct conn *conn = container_of(first, struct conn, straggler);
		conn_lock(conn);
		bool remains = conn->transport->ops->still_copies(conn, futex);
		if (!remains)
			conn_forget_straggler(conn);
		conn_unlock(conn);
		if (remains)
			return true;
	}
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

bool conn_is_catching_up(const struct conn *conn)
{
	return atomic_load_explicit(&conn->ep->ia->catching_up, memory_order_relaxed);
}

/* The watches show most of it. Their handlers call source_serve(), which now leaves nothing for later. */
static void visit_sources(struct ia *ia)
{
	bool guarded = copies_are_guarded;
	copies_are_guarded = true; /* A cache of registrations may have unmapped the memory first. */
	loop_catch_up(&ia->loop);
	busy_domains_visit(ia, domain_catch_up, NULL);
	copies_are_guarded = guarded;
}

void arrivals_catch_up(struct ia *ia)
{
	if (ia->device)
		return;
	atomic_fetch_add_explicit(&ia->catching_up, 1, memory_order_relaxed);
	visit_sources(ia);
	/* A peer was helping to place something. From now on none is asked to. */
	if (stragglers_remain(ia)) {
		stragglers_await(ia);
		visit_sources(ia);
	}
	atomic_fetch_sub_explicit(&ia->catching_up, 1, memory_order_relaxed);
}
