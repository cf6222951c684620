#include "base/loop/callers.h"

#include "base/mem/dispose.h"

#include <sys/param.h>

enum { MOST_CALLERS = 128, REQUEST_TIMEOUT_MS = 10000 };

void callers_init(struct callers *callers, struct loop *loop, uint64_t peer_timeout_ns)
{
	*callers = (struct callers){.loop = loop,
	                            .patience_ns = MIN(REQUEST_TIMEOUT_MS * NS_PER_MS, peer_timeout_ns)};
	list_init(&callers->waiting);
}

static void dismiss(struct caller *caller)
{
	struct callers *callers = caller->callers;
	watch_close(callers->loop, &caller->watch);
	timer_stop(callers->loop, &caller->deadline);
	list_remove(&caller->node);
	callers->count--;
	dispose(caller);
}

static void on_ready(struct watch *watch, uint32_t events)
{
	(void)events;
	struct caller *caller = container_of(watch, struct caller, watch);
	if (!caller->hear(caller))
		dismiss(caller);
}

/* One last look: it may be this process that was slow, or stopped. */
static void expire(struct timer *timer)
{
	struct caller *caller = container_of(timer, struct caller, deadline);
	caller->hear(caller);
	dismiss(caller);
}

bool callers_make_room(struct callers *callers)
{
	if (!callers->count)
		return false;
	expire(&container_of(callers->waiting.next, struct caller, node)->deadline);
	return true;
}

void callers_admit(struct callers *callers, struct caller *caller, int fd)
{
	caller->callers = callers;
	caller->watch = (struct watch){.fd = fd, .ready = on_ready};
	caller->deadline.due = expire;
	list_append(&callers->waiting, &caller->node);
	callers->count++;
	if (!caller->hear(caller) || watch_add(callers->loop, &caller->watch, EPOLLIN) != 0) {
		dismiss(caller);
		return;
	}
	timer_start(callers->loop, &caller->deadline, now_ns() + callers->patience_ns);
	if (callers->count > MOST_CALLERS)
		callers_make_room(callers);
}

void callers_dismiss(struct callers *callers, const void *listener)
{
	list_for_each (node, &callers->waiting)
		if (container_of(node, struct caller, node)->listener == listener)
			dismiss(container_of(node, struct caller, node));
}

int caller_take_socket(struct caller *caller)
{
	int fd = caller->watch.fd;
	watch_remove(caller->callers->loop, &caller->watch);
	caller->watch.fd = -1;
	return fd;
}
