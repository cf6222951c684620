#include "base/loop/callers.h"

#include "base/mem/dispose.h"
#include "base/os/fd.h"

#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>

enum { MOST_STRANGERS = 128, MOST_VOUCHED = 4096, REQUEST_TIMEOUT_MS = 10000 };

/* A credential may be a recording, which must not take all of the program's descriptors. */
static size_t most_vouched(void)
{
	struct rlimit files = {0};
	getrlimit(RLIMIT_NOFILE, &files);
	return MAX(MIN(files.rlim_cur / 2, MOST_VOUCHED), MOST_STRANGERS);
}

void callers_init(struct callers *callers, const struct caller_ops *ops, struct loop *loop,
                  uint64_t peer_timeout_ns)
{
	*callers = (struct callers){
		.ops = ops,
		.loop = loop,
		.patience_ns = MIN(REQUEST_TIMEOUT_MS * NS_PER_MS, peer_timeout_ns),
		.strangers.most = MOST_STRANGERS,
		.vouched.most = most_vouched(),
	};
	list_init(&callers->strangers.list);
	list_init(&callers->vouched.list);
}

static void join(struct caller *caller, struct caller_queue *queue)
{
	caller->among = queue;
	list_append(&queue->list, &caller->node);
	queue->count++;
}

static void leave(struct caller *caller)
{
	list_remove(&caller->node);
	caller->among->count--;
}

static void dismiss(struct caller *caller)
{
	struct callers *callers = caller->callers;
	watch_close(callers->loop, &caller->watch);
	timer_stop(callers->loop, &caller->deadline);
	leave(caller);
	if (callers->ops->forget)
		callers->ops->forget(caller);
	dispose(caller);
}

static void on_ready(struct watch *watch, uint32_t events)
{
	(void)events;
	struct caller *caller = container_of(watch, struct caller, watch);
	if (!caller->callers->ops->hear(caller))
		dismiss(caller);
}

/* One last look: it may be this process that was slow, or stopped. */
static void expire(struct timer *timer)
{
	struct caller *caller = container_of(timer, struct caller, deadline);
	caller->callers->ops->hear(caller);
	dismiss(caller);
}

/* With a last look too, which may earn a stranger another place. */
static bool displace_oldest(struct caller_queue *queue)
{
	if (!queue->count)
		return false;
	struct caller *caller = container_of(queue->list.next, struct caller, node);
	if (!caller->callers->ops->hear(caller) || caller->among == queue)
		dismiss(caller);
	return true;
}

static bool make_room(struct acceptor *acceptor)
{
	struct callers *callers = container_of(acceptor, struct entrance, acceptor)->callers;
	return displace_oldest(&callers->strangers) || displace_oldest(&callers->vouched);
}

static void admit(struct acceptor *acceptor, int fd, const union address *peer)
{
	const struct entrance *entrance = container_of(acceptor, struct entrance, acceptor);
	struct callers *callers = entrance->callers;
	struct caller *caller = calloc(1, callers->ops->size);
	if (!caller) {
		fd_close(fd);
		return;
	}
	*caller = (struct caller){entrance->listener, *peer, callers, .watch = {.fd = fd, .ready = on_ready},
	                          .deadline.due = expire};
	join(caller, &callers->strangers);
	if (!callers->ops->hear(caller) || watch_add(callers->loop, &caller->watch, EPOLLIN) != 0) {
		dismiss(caller);
		return;
	}
	timer_start(callers->loop, &caller->deadline, now_ns() + callers->patience_ns);
	if (callers->strangers.count > callers->strangers.most)
		displace_oldest(&callers->strangers);
	while (callers->vouched.count > callers->vouched.most)
		displace_oldest(&callers->vouched);
}

int entrance_open(struct entrance *entrance, struct callers *callers, void *listener, uint64_t qualifier,
                  int socket)
{
	struct acceptor acceptor = {
		.loop = callers->loop, .qualifier = qualifier, .accepted = admit, .make_room = make_room};
	*entrance = (struct entrance){acceptor, callers, listener};
	return acceptor_start(&entrance->acceptor, socket);
}

static void dismiss_among(struct caller_queue *queue, const void *listener)
{
	list_for_each (node, &queue->list)
		if (container_of(node, struct caller, node)->listener == listener)
			dismiss(container_of(node, struct caller, node));
}

void entrance_close(struct entrance *entrance)
{
	acceptor_stop(&entrance->acceptor);
	dismiss_among(&entrance->callers->strangers, entrance->listener);
	dismiss_among(&entrance->callers->vouched, entrance->listener);
}

void caller_vouch(struct caller *caller)
{
	leave(caller);
	join(caller, &caller->callers->vouched);
}

int caller_take_socket(struct caller *caller)
{
	int fd = caller->watch.fd;
	watch_remove(caller->callers->loop, &caller->watch);
	caller->watch.fd = -1;
	return fd;
}
