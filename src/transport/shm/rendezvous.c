#include "transport/shm/rendezvous.h"

#include "base/fd.h"
#include "base/log.h"

#include <errno.h>
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { ACCEPTS_PER_TURN = 64, PAUSE_NS = 100000000 };

struct shm_listener {
	uint64_t qualifier; /* First, to be the tree's key. */
	struct listener listener;
	struct rendezvous *rendezvous;
	struct watch socket;
	struct timer pause;
	bool complained;
};

static int compare_qualifiers(const void *a, const void *b)
{
	uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
	return (first > second) - (first < second);
}

/* With no version in it, so that two releases find each other and can say what is wrong. */
static socklen_t name_qualifier(uint64_t qualifier, struct sockaddr_un *name)
{
	*name = (struct sockaddr_un){.sun_family = AF_UNIX};
	int length = snprintf(name->sun_path + 1, sizeof name->sun_path - 1, "dapple/%u/%" PRIu64, geteuid(),
	                      qualifier);
	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

static int open_socket(void)
{
	return fd_own(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

static struct loop *loop_of(const struct rendezvous *rendezvous)
{
	return rendezvous->links.transport->loop;
}

static void resume_accepting(struct timer *timer)
{
	struct shm_listener *listener = container_of(timer, struct shm_listener, pause);
	watch_change(loop_of(listener->rendezvous), &listener->socket, EPOLLIN);
}

/* Nothing announces a free descriptor, and the socket stays readable meanwhile. */
static void pause_accepting(struct shm_listener *listener)
{
	if (!listener->complained)
		log_error("cannot accept on qualifier %" PRIu64 ": %s", listener->qualifier, strerror(errno));
	listener->complained = true;
	watch_change(loop_of(listener->rendezvous), &listener->socket, 0);
	timer_start(loop_of(listener->rendezvous), &listener->pause, now_ns() + PAUSE_NS);
}

static void accept_links(struct watch *watch, uint32_t events)
{
	(void)events;
	struct shm_listener *listener = container_of(watch, struct shm_listener, socket);
	for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
		int socket = fd_own(accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
		if (socket < 0) {
			/* With no descriptor left, accept4() fails even if nobody is waiting. */
			if (i == 0 && errno != EAGAIN && errno != ECONNABORTED)
				pause_accepting(listener);
			return;
		}
		pid_t peer = socket_peer(socket);
		if (peer >= 0)
			link_accept(&listener->rendezvous->links, socket, peer);
		else
			fd_close(socket);
	}
}

static int start_listening(struct shm_listener *listener)
{
	struct sockaddr_un name;
	socklen_t size = name_qualifier(listener->qualifier, &name);
	int socket = listener->socket.fd = open_socket();
	if (socket < 0 || bind(socket, (struct sockaddr *)&name, size) != 0 || listen(socket, SOMAXCONN) != 0)
		return errno;
	int error = watch_add(loop_of(listener->rendezvous), &listener->socket, EPOLLIN);
	if (!error && !tsearch(listener, &listener->rendezvous->listeners, compare_qualifiers))
		error = ENOMEM;
	return error;
}

static void destroy(struct shm_listener *listener)
{
	timer_stop(loop_of(listener->rendezvous), &listener->pause);
	watch_close(loop_of(listener->rendezvous), &listener->socket);
	free(listener);
}

int rendezvous_listen(struct rendezvous *rendezvous, uint64_t qualifier, struct listener **made)
{
	struct shm_listener *listener = malloc(sizeof *listener);
	if (!listener)
		return ENOMEM;
	*listener = (struct shm_listener){
		.qualifier = qualifier,
		.rendezvous = rendezvous,
		.socket.ready = accept_links,
		.pause.due = resume_accepting,
	};
	int error = start_listening(listener);
	if (error)
		destroy(listener);
	else
		*made = &listener->listener;
	return error;
}

void rendezvous_unlisten(struct rendezvous *rendezvous, struct listener *listener)
{
	struct shm_listener *own = container_of(listener, struct shm_listener, listener);
	list_for_each (node, &rendezvous->links.all) {
		struct link *link = container_of(node, struct link, node);
		if (link->side == ACCEPTOR && link->shared && link->shared->listening == own->qualifier)
			link->shared->listening = 0;
	}
	tdelete(own, &rendezvous->listeners, compare_qualifiers);
	destroy(own);
}

struct listener *rendezvous_find(struct rendezvous *rendezvous, uint64_t qualifier)
{
	struct shm_listener **found = tfind(&qualifier, &rendezvous->listeners, compare_qualifiers);
	return found ? &(*found)->listener : NULL;
}

static bool takes_channel(const struct link *link, uint64_t after)
{
	return link->side == DIALER && link->serial > after && link->port_count < CHANNELS;
}

/* Asks the kernel who listens. */
static int call(struct rendezvous *rendezvous, uint64_t qualifier, uint64_t after, struct link **link)
{
	struct sockaddr_un name;
	socklen_t size = name_qualifier(qualifier, &name);
	int socket = open_socket();
	if (socket < 0 || connect(socket, (struct sockaddr *)&name, size) != 0) {
		fd_close(socket);
		return errno;
	}
	pid_t peer = socket_peer(socket);
	if (peer < 0) {
		fd_close(socket);
		return ECONNREFUSED;
	}
	list_for_each (node, &rendezvous->links.all) {
		*link = container_of(node, struct link, node);
		if (takes_channel(*link, after) && (*link)->peer == peer) {
			fd_close(socket);
			return 0;
		}
	}
	return link_dial(&rendezvous->links, socket, peer, link);
}

int rendezvous_dial(struct rendezvous *rendezvous, uint64_t qualifier, uint64_t after, struct link **link)
{
	list_for_each (node, &rendezvous->links.all) {
		*link = container_of(node, struct link, node);
		if (qualifier && (*link)->dialled == qualifier && takes_channel(*link, after) &&
		    (*link)->shared->listening == qualifier)
			return 0;
	}
	int error = call(rendezvous, qualifier, after, link);
	if (!error)
		(*link)->dialled = qualifier;
	return error;
}
