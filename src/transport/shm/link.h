/* A link is a socket and memory, which several connections from one adapter to another share. */
#pragma once

#include "transport/shm/arena.h"

#include <sys/types.h>

struct link;

/* One channel's place on a link. It has room for every message, so sending cannot fail or block. */
struct link_user {
	struct link *link; /* NULL when it has no place. */
	uint32_t number;
	struct message content; /* Of its REQUEST, ACCEPT or CLOSE, whichever is sent first. */
	size_t content_size;

	/* Guarded by the link's mutex. */
	unsigned unsent; /* A bit for each message type. */
	struct list node;
};

/* Called on the service thread. Any of them may remove the user that it is given, but no other. */
struct link_events {
	/* Returns false if the message breaks the protocol. `user` is NULL for a channel not in use. */
	bool (*received)(struct link *link, struct link_user *user, const struct message *message,
	                 size_t data_size);
	void (*rung)(struct link_user *user);
	void (*flushed)(struct link_user *user);
	void (*lost)(struct link_user *user); /* Must remove it. */
};

/* An adapter's links. Guarded by the IA's lock. */
struct links {
	struct transport *transport;
	const struct link_events *events;
	struct list all; /* Oldest first. */
	uint64_t made;
	bool direct; /* Copies are allowed. */
	struct arenas arenas;
};

/* Ends when its peer does, or a while after its last user is removed. */
struct link {
	/* Fixed once it has users. */
	struct links *links;
	uint64_t serial;
	enum side side;
	pid_t peer; /* 0 if it is in another PID namespace. */
	struct link_memory *shared;
	uint32_t capacity; /* In channels. */

	_Atomic(struct arena *) peer_arena; /* NULL until it is mapped, which may be never. */
	atomic_bool sent_arena, may_send_direct, may_copy;

	pthread_mutex_t mutex;
	struct list outbox; /* Users with unsent messages. */

	/* Guarded by the IA's lock. */
	struct watch socket, peer_exit;
	struct timer idle, resend_arena;
	uint64_t dialled; /* The qualifier that last led to it. */
	struct link_user **users;
	uint32_t user_count, first_free, ever_used;
	struct list node;
};

/* Functions returning int give an errno. All but link_send() and link_ring() need the IA's lock. */

/* The process at the other end, if it is this user's. Otherwise -1. */
pid_t socket_peer(int socket);

/* Each takes over a connected socket, even if it fails. A limit may lower the capacity. */
int link_dial(struct links *links, int socket, pid_t peer, uint32_t capacity, struct link **link);
void link_accept(struct links *links, int socket, pid_t peer);

/* Loses its users. */
void link_close(struct link *link);

/* The dialer's: a number that is free, with its memory cleared. The link must not be full. */
uint32_t link_prepare_channel(struct link *link);

void link_add_user(struct link *link, struct link_user *user, uint32_t number);
void link_remove_user(struct link_user *user);

void link_send(struct link_user *user, enum message_type type);
bool link_has_unsent(struct link_user *user);

/* Has the peer look at the user's channel. */
void link_ring(const struct link_user *user);

/* For messages: "process N", or what can be said without a number. */
enum { PEER_NAME_SIZE = 40 };
const char *link_peer_name(pid_t peer, char name[PEER_NAME_SIZE]);

static inline const struct arena *link_peer_arena(const struct link *link)
{
	return atomic_load_explicit(&link->peer_arena, memory_order_acquire);
}

/* Whether fragments may lie in this adapter's bounce buffers. */
static inline bool link_may_bounce(const struct link *link)
{
	return atomic_load_explicit(&link->shared->has_arena[!link->side], memory_order_relaxed) &&
	       atomic_load_explicit(&link->sent_arena, memory_order_acquire);
}
