#include "transport/shm/link.h"

#include "base/log.h"
#include "base/mem/dispose.h"
#include "base/mem/share.h"
#include "base/os/fd.h"
#include "base/os/system.h"
#include "base/sync/mutex.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	LINGER_NS = 100000000,    /* So that connecting in a loop does not make a link each time. */
	RESEND_NS = 5000000,      /* Nothing announces that the user has fewer descriptors in flight. */
	MESSAGES_PER_TURN = 1024, /* More than a socket holds. */
	HEADER_BYTES = offsetof(struct message, private_data),
};

static struct loop *loop_of(const struct link *link)
{
	return link->links->transport->loop;
}

pid_t socket_peer(int socket)
{
	struct ucred peer;
	socklen_t size = sizeof peer;
	bool known = getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0;
	return known && peer.uid == geteuid() ? peer.pid : -1;
}

const char *link_peer_name(pid_t peer, char name[PEER_NAME_SIZE])
{
	(void)snprintf(name, PEER_NAME_SIZE, "process %d", peer);
	return peer ? name : "a process in another PID namespace";
}

static void complain(pid_t peer, int error)
{
	char name[PEER_NAME_SIZE];
	log_error("cannot share memory with %s: %s", link_peer_name(peer, name), strerror(error));
}

/* Returns false if the socket is full. Any other failure ends the link, by way of the service thread. */
static bool transmit(const struct link *link, const struct link_user *user, enum message_type type)
{
	struct message bare;
	const struct message *message = &user->content;
	size_t size = HEADER_BYTES + user->content_size;
	if (message->type != type) {
		memset(&bare, 0, HEADER_BYTES);
		bare.version = SHM_VERSION;
		bare.type = (uint8_t)type;
		bare.channel = user->number;
		message = &bare;
		size = HEADER_BYTES;
	}
	if (syscall(SYS_sendto, link->socket.fd, message, size, MSG_DONTWAIT | MSG_NOSIGNAL, NULL, 0) >= 0)
		return true;
	if (errno == EAGAIN)
		return false;
	shutdown(link->socket.fd, SHUT_RDWR);
	return true;
}

void link_send(struct link_user *user, enum message_type type)
{
	struct link *link = user->link;
	mutex_lock(&link->mutex, LOCK_OBJECT);
	bool first = list_empty(&link->outbox);
	if (!first || !transmit(link, user, type)) {
		if (!user->unsent)
			list_append(&link->outbox, &user->node);
		user->unsent |= 1U << type;
		if (first)
			watch_change(loop_of(link), &link->socket, EPOLLIN | EPOLLOUT);
	}
	mutex_unlock(&link->mutex);
}

void link_ring(const struct link_user *user)
{
	struct link *link = user->link;
	struct link_doorbell *doorbell = &link->shared->doorbells[!link->side];
	atomic_fetch_or_explicit(&doorbell->channels[user->number / 64], UINT64_C(1) << user->number % 64,
	                         memory_order_seq_cst);
	/* Under the mutex, so that whoever finds it rung knows that the message has left. */
	mutex_lock(&link->mutex, LOCK_OBJECT);
	if (!atomic_exchange_explicit(&doorbell->rung, true, memory_order_seq_cst))
		transmit(link, user, MESSAGE_DOORBELL);
	mutex_unlock(&link->mutex);
}

static void answer_doorbell(struct link *link)
{
	struct link_doorbell *doorbell = &link->shared->doorbells[link->side];
	if (!atomic_exchange_explicit(&doorbell->rung, false, memory_order_seq_cst))
		return;
	for (uint32_t first = 0; first < link->capacity; first += 64) {
		_Atomic uint64_t *word = &doorbell->channels[first / 64];
		if (!atomic_load_explicit(word, memory_order_seq_cst))
			continue;
		for (uint64_t rung = atomic_exchange_explicit(word, 0, memory_order_seq_cst); rung;
		     rung &= rung - 1) {
			uint32_t number = first + (uint32_t)__builtin_ctzll(rung);
			if (number < link->capacity && link->users[number])
				link->links->events->rung(link->users[number]);
		}
	}
}

bool link_has_unsent(struct link_user *user)
{
	mutex_lock(&user->link->mutex, LOCK_OBJECT);
	bool unsent = user->unsent;
	mutex_unlock(&user->link->mutex);
	return unsent;
}

static void flush_outbox(struct link *link)
{
	mutex_lock(&link->mutex, LOCK_OBJECT);
	while (!list_empty(&link->outbox)) {
		struct link_user *user = container_of(link->outbox.next, struct link_user, node);
		if (!transmit(link, user, (enum message_type)__builtin_ctz(user->unsent)))
			break;
		user->unsent &= user->unsent - 1;
		if (user->unsent)
			continue;
		list_remove(&user->node);
		mutex_unlock(&link->mutex);
		link->links->events->flushed(user);
		mutex_lock(&link->mutex, LOCK_OBJECT);
	}
	if (list_empty(&link->outbox))
		watch_change(loop_of(link), &link->socket, EPOLLIN);
	mutex_unlock(&link->mutex);
}

static int map_shared(struct link *link, int memory, uint32_t capacity)
{
	if (!capacity || capacity > MAX_CHANNELS)
		return EPROTO;
	link->capacity = capacity;
	link->users = calloc(capacity, sizeof(struct link_user *));
	if (!link->users)
		return ENOMEM;
	link->shared = share_map(memory, link_size(capacity));
	return link->shared ? 0 : errno;
}

/* Returns an errno, which is EAGAIN if it is worth another try. */
static int send_memory(const struct link *link, enum message_type type, uint32_t count, int memory)
{
	struct message message = {.version = SHM_VERSION, .type = (uint8_t)type, .channel = count};
	if (share_send(link->socket.fd, &message, HEADER_BYTES, memory) >= 0)
		return 0;
	return errno == ETOOMANYREFS ? EAGAIN : errno == EPIPE || errno == ECONNRESET ? ECONNREFUSED : errno;
}

static void send_arena(struct timer *timer)
{
	struct link *link = container_of(timer, struct link, resend_arena);
	struct arenas *arenas = &link->links->arenas;
	int error = arena_open(arenas) ? send_memory(link, MESSAGE_ARENA, arenas->own.buffers, arenas->file)
	                               : ENOMEM;
	if (error == EAGAIN)
		timer_start(loop_of(link), timer, now_ns() + RESEND_NS);
	atomic_store_explicit(&link->sent_arena, !error, memory_order_release);
}

static bool take_arena(struct link *link, const struct message *message, int memory)
{
	if (memory < 0)
		return false;
	struct arena *arena = arena_map(&link->links->arenas, memory, message->channel);
	if (!arena)
		return errno != EPROTO;
	atomic_store_explicit(&link->peer_arena, arena, memory_order_release);
	atomic_store_explicit(&link->shared->has_arena[link->side], true, memory_order_release);
	return true;
}

static void peer_exited(struct watch *watch, uint32_t events);

/* The socket says the same, unless a child that was not made by fork() holds it open. So this may fail. */
static void watch_peer(struct link *link)
{
	if (!link->peer)
		return;
	link->peer_exit = (struct watch){fd_own((int)syscall(SYS_pidfd_open, link->peer, 0)), peer_exited, 0};
	if (link->peer_exit.fd >= 0 && watch_add(loop_of(link), &link->peer_exit, EPOLLIN) != 0)
		watch_close(loop_of(link), &link->peer_exit);
}

static bool take_hello(struct link *link, const struct message *message, size_t size, int memory)
{
	bool valid = size == HEADER_BYTES && message->type == MESSAGE_HELLO;
	char name[PEER_NAME_SIZE];
	if (valid && message->version != SHM_VERSION) {
		log_error("%s speaks shared-memory format %u and this one %u: run the same Dapple in both",
		          link_peer_name(link->peer, name), message->version, SHM_VERSION);
		return false;
	}
	int error = valid && memory >= 0 ? map_shared(link, memory, message->channel) : EPROTO;
	if (error) {
		if (error != EPROTO)
			complain(link->peer, error);
		return false;
	}
	watch_peer(link);
	send_arena(&link->resend_arena);
	return true;
}

static bool take_message(struct link *link, const struct message *message, size_t size, int memory)
{
	if (!link->shared)
		return take_hello(link, message, size, memory);
	if (size < HEADER_BYTES || size > sizeof *message || message->version != SHM_VERSION)
		return false;
	if (message->type == MESSAGE_ARENA)
		return take_arena(link, message, memory);
	return message->type == MESSAGE_DOORBELL ||
	       (message->channel < link->capacity &&
	        link->links->events->received(link, link->users[message->channel], message,
	                                      size - HEADER_BYTES));
}

enum reading { READ_ONE, READ_NOTHING, READ_END };

/* Returns its whole size. Once no more descriptors are expected, the kernel drops any that come. */
static ssize_t receive(const struct link *link, struct message *message, int *memory)
{
	const int flags = MSG_DONTWAIT | MSG_TRUNC;
	return link_peer_arena(link)
	               ? recv(link->socket.fd, message, sizeof *message, flags)
	               : share_receive(link->socket.fd, message, sizeof *message, flags, memory);
}

static enum reading read_message(struct link *link)
{
	struct message message;
	int memory = -1;
	ssize_t size = receive(link, &message, &memory);
	if (size < 0 && errno == ECONNRESET) /* Comes once, ahead of what the peer sent last. */
		size = receive(link, &message, &memory);
	if (size < 0 && errno == EMFILE) {
		if (link->shared) /* It was the arena, and there is a way without. */
			return READ_ONE;
		complain(link->peer, errno);
	}
	if (size < 0)
		return errno == EAGAIN ? READ_NOTHING : READ_END;

	bool valid = take_message(link, &message, (size_t)size, memory);
	if (memory >= 0)
		close(memory);
	return valid ? READ_ONE : READ_END;
}

static void read_messages(struct link *link)
{
	enum reading reading = READ_ONE;
	for (int i = 0; i < MESSAGES_PER_TURN && reading == READ_ONE; i++)
		reading = read_message(link);
	if (reading == READ_END)
		link_close(link);
	else if (link->shared)
		answer_doorbell(link);
}

static void socket_ready(struct watch *watch, uint32_t events)
{
	struct link *link = container_of(watch, struct link, socket);
	if (events & EPOLLOUT)
		flush_outbox(link);
	read_messages(link);
}

static void peer_exited(struct watch *watch, uint32_t events)
{
	(void)events;
	struct link *link = container_of(watch, struct link, peer_exit);
	watch_close(loop_of(link), watch);
	shutdown(link->socket.fd, SHUT_RDWR); /* What it sent is still read, and then the end. */
}

static void close_idle(struct timer *timer)
{
	link_close(container_of(timer, struct link, idle));
}

static void start_idling(struct link *link)
{
	uint64_t patience = link->side == DIALER ? LINGER_NS : link->links->transport->peer_timeout_ns;
	timer_start(loop_of(link), &link->idle, now_ns() + patience);
}

static int create(struct links *links, int socket, pid_t peer, enum side side, struct link **made)
{
	struct link *link = malloc(sizeof *link);
	if (!link) {
		fd_close(socket);
		return ENOMEM;
	}
	/* A process with narrower addresses could not name its peer's. */
	bool direct = peer > 0 && sizeof(void *) == sizeof(uint64_t) && links->direct;
	*link = (struct link){
		.links = links,
		.serial = ++links->made,
		.side = side,
		.peer = peer,
		.may_send_direct = direct,
		.may_copy = direct,
		.mutex = PTHREAD_MUTEX_INITIALIZER,
		.socket = {.fd = socket, .ready = socket_ready},
		.peer_exit.fd = -1,
		.idle.due = close_idle,
		.resend_arena.due = send_arena,
	};
	list_init(&link->outbox);
	list_append(&links->all, &link->node);
	int error = watch_add(loop_of(link), &link->socket, EPOLLIN);
	if (error) {
		link_close(link);
		return error;
	}
	start_idling(link);
	*made = link;
	return 0;
}

void link_accept(struct links *links, int socket, pid_t peer)
{
	struct link *link = NULL;
	int error = create(links, socket, peer, ACCEPTOR, &link);
	if (error)
		complain(peer, error);
	else
		read_messages(link);
}

static int share_memory(struct link *link, uint32_t capacity)
{
	for (uint64_t limit = share_size_limit(); capacity > 1 && link_size(capacity) > limit;)
		capacity /= 2;
	int memory = share_create(link_size(capacity));
	if (memory < 0)
		return errno;
	int error = map_shared(link, memory, capacity);
	if (!error)
		error = send_memory(link, MESSAGE_HELLO, capacity, memory);
	fd_close(memory);
	return error;
}

int link_dial(struct links *links, int socket, pid_t peer, uint32_t capacity, struct link **link)
{
	int error = create(links, socket, peer, DIALER, link);
	if (error)
		return error;
	error = share_memory(*link, capacity);
	if (error) {
		link_close(*link);
		return error;
	}
	watch_peer(*link);
	send_arena(&(*link)->resend_arena);
	return 0;
}

void link_close(struct link *link)
{
	for (uint32_t number = 0; link->user_count; number++)
		if (link->users[number])
			link->links->events->lost(link->users[number]);
	timer_stop(loop_of(link), &link->idle);
	timer_stop(loop_of(link), &link->resend_arena);
	watch_close(loop_of(link), &link->socket);
	watch_close(loop_of(link), &link->peer_exit);
	if (link->shared)
		munmap(link->shared, link_size(link->capacity));
	arena_unmap(atomic_load_explicit(&link->peer_arena, memory_order_relaxed));
	list_remove(&link->node);
	dispose(link->users);
	dispose(link);
}

uint32_t link_prepare_channel(struct link *link)
{
	while (link->users[link->first_free])
		link->first_free++;
	uint32_t number = link->first_free;
	struct half *halves = link->shared->halves[number];
	if (number < link->ever_used)
		memset(halves, 0, 2 * sizeof *halves);
	else
		link->ever_used = number + 1;
	atomic_init(&halves[DIALER].done, FIRST_POSITION);
	return number;
}

void link_add_user(struct link *link, struct link_user *user, uint32_t number)
{
	user->link = link;
	user->number = number;
	user->content.version = SHM_VERSION;
	user->content.channel = number;
	user->unsent = 0;
	list_init(&user->node);
	link->users[number] = user;
	if (link->user_count++ == 0)
		timer_stop(loop_of(link), &link->idle);
}

void link_remove_user(struct link_user *user)
{
	struct link *link = user->link;
	mutex_lock(&link->mutex, LOCK_OBJECT);
	list_remove(&user->node);
	mutex_unlock(&link->mutex);
	link->users[user->number] = NULL;
	if (user->number < link->first_free)
		link->first_free = user->number;
	if (--link->user_count == 0)
		start_idling(link);
	user->link = NULL;
}
