#include "transport/shm/rendezvous.h"

#include "base/loop/acceptor.h"
#include "base/mem/dispose.h"
#include "base/os/fd.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* Most pairs of processes have a connection or two. Each further link costs two descriptors. */
enum { FIRST_CAPACITY = 4, GROWTH = 8 };

struct shm_listener {
	struct table_entry entry;
	struct listener listener;
	struct rendezvous *rendezvous;
	struct acceptor acceptor;
};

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

static void accept_link(struct acceptor *acceptor, int socket, const union address *address)
{
	(void)address;
	struct shm_listener *listener = container_of(acceptor, struct shm_listener, acceptor);
	pid_t peer = socket_peer(socket);
	if (peer >= 0)
		link_accept(&listener->rendezvous->links, socket, peer);
	else
		fd_close(socket);
}

static int open_listening_socket(uint64_t qualifier)
{
	struct sockaddr_un name;
	socklen_t size = name_qualifier(qualifier, &name);
	int socket = open_socket();
	if (socket >= 0 && bind(socket, (struct sockaddr *)&name, size) == 0 &&
	    listen(socket, SOMAXCONN) == 0)
		return socket;
	fd_close(socket);
	return -1;
}

int rendezvous_listen(struct rendezvous *rendezvous, uint64_t qualifier, struct listener **made)
{
	struct shm_listener *listener = malloc(sizeof *listener);
	if (!listener)
		return ENOMEM;
	*listener = (struct shm_listener){
		.rendezvous = rendezvous,
		.acceptor = {.loop = rendezvous->links.transport->loop,
	                     .qualifier = qualifier,
	                     .accepted = accept_link},
	};
	int error = table_insert(&rendezvous->listeners, &listener->entry, qualifier)
	                    ? acceptor_start(&listener->acceptor, open_listening_socket(qualifier))
	                    : ENOMEM;
	if (error) {
		table_remove(&rendezvous->listeners, &listener->entry);
		dispose(listener);
		return error;
	}
	*made = &listener->listener;
	return 0;
}

void rendezvous_unlisten(struct rendezvous *rendezvous, struct listener *listener)
{
	struct shm_listener *own = container_of(listener, struct shm_listener, listener);
	list_for_each (node, &rendezvous->links.all) {
		struct link *link = container_of(node, struct link, node);
		if (link->side == ACCEPTOR && link->shared &&
		    atomic_load_explicit(&link->shared->listening, memory_order_relaxed) == own->entry.key)
			atomic_store_explicit(&link->shared->listening, 0, memory_order_release);
	}
	table_remove(&rendezvous->listeners, &own->entry);
	acceptor_stop(&own->acceptor);
	dispose(own);
}

struct listener *rendezvous_find(struct rendezvous *rendezvous, uint64_t qualifier)
{
	struct table_entry *found = table_find(&rendezvous->listeners, qualifier);
	return found ? &container_of(found, struct shm_listener, entry)->listener : NULL;
}

static bool takes_channel(const struct link *link, uint64_t after)
{
	return link->side == DIALER && link->serial > after && link->user_count < link->capacity;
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
	uint32_t capacity = FIRST_CAPACITY;
	list_for_each (node, &rendezvous->links.all) {
		*link = container_of(node, struct link, node);
		/* Processes in other PID namespaces cannot be told apart by their ids. */
		if (peer && (*link)->peer == peer && takes_channel(*link, after)) {
			fd_close(socket);
			return 0;
		}
		if ((peer ? (*link)->peer == peer : (*link)->dialled == qualifier) &&
		    (*link)->user_count == (*link)->capacity)
			capacity = MAX(capacity, MIN(GROWTH * (*link)->capacity, (uint32_t)MAX_CHANNELS));
	}
	return link_dial(&rendezvous->links, socket, peer, capacity, link);
}

int rendezvous_dial(struct rendezvous *rendezvous, uint64_t qualifier, uint64_t after, struct link **link)
{
	list_for_each (node, &rendezvous->links.all) {
		*link = container_of(node, struct link, node);
		if (qualifier && (*link)->dialled == qualifier && takes_channel(*link, after) &&
		    atomic_load_explicit(&(*link)->shared->listening, memory_order_acquire) == qualifier)
			return 0;
	}
	int error = call(rendezvous, qualifier, after, link);
	if (!error)
		(*link)->dialled = qualifier;
	return error;
}
