/*
 * A UD endpoint has a path for each peer that it has resolved: a hidden endpoint with a connection of its
 * own, which borrows the owner's receives. An address handle is a path. The back end may send datagrams
 * through that connection, or keep only the peer's address in it.
 */
#pragma once

#include "core/transfer/post.h"

enum { PATH_BACKLOG = 1 << 16 }; /* Datagrams for one peer. Further ones are dropped, as a fabric would. */

/* What keeps a path. Its connection ends when neither program has an address handle for it. */
enum path_handle { HELD_ADDRESS = 1, HELD_CONTEXT = 2, HELD_BY_PEER = 4 };

struct ud_path {
	struct ep ep;
	struct list node;      /* On its owner's list. */
	unsigned handles_held; /* enum path_handle */
	uint8_t notice;        /* For the peer to write to, when it lets go. */
};

static inline struct ud_path *path_of(struct ep *ep)
{
	return container_of(ep, struct ud_path, ep);
}

/* With the IA's lock and no domain's. */
void paths_share_domain(struct ep *ep);
struct ep *path_create(struct ep *owner);
void path_destroy(struct object *object);

/* Lets go of the IA's lock while freed endpoints' last datagrams leave, for a moment at most. */
void paths_await_orphans(struct ia *ia);

/* With both locks: the owner is being freed. Paths with datagrams to deliver live on for that. */
void paths_orphan(struct ep *owner);

/* With the domain's lock. */
void path_let_go(struct ud_path *path, enum path_handle handle);

DAT_RETURN datagram_send(DAT_EP_HANDLE handle, const struct post *post, const DAT_IB_ADDR_HANDLE *address);
DAT_RETURN datagram_free_address(DAT_EP_HANDLE handle, const DAT_IB_ADDR_HANDLE *address);
DAT_RETURN datagram_free_context(DAT_EP_HANDLE handle, DAT_CONTEXT context);
