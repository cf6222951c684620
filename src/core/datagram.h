/*
 * UD endpoints over reliable connections. Each peer that a UD endpoint resolves gets a path: a hidden
 * endpoint with a connection of its own, which borrows the owner's receives. An address handle is a path.
 * On a device the owner has real datagrams, and a path's connection only holds the peer's address.
 */
#pragma once

#include "core/post.h"

/* With the IA's lock and no domain's. */
void paths_share_domain(struct ep *ep);
struct ep *path_create(struct ep *owner);
void path_destroy(struct object *object);

/* Lets go of the IA's lock while freed endpoints' last datagrams leave, for a moment at most. */
void paths_await_orphans(struct ia *ia);

/* With both locks: the owner is being freed. Paths with datagrams to deliver live on for that. */
void paths_orphan(struct ep *owner);

/* With the domain's lock. */
bool path_is_spent(const struct ep *path);    /* It can be destroyed. */
bool path_is_unwanted(const struct ep *path); /* Its connection can end. */
void *path_take_notice(struct ep *path, enum op op,
                       uint32_t length);                /* Where it may land; NULL if it is none. */
bool path_translate(struct ep *path, DAT_EVENT *event); /* False if UD has no such event. */

DAT_RETURN datagram_send(DAT_EP_HANDLE handle, const struct post *post, const DAT_IB_ADDR_HANDLE *address);
DAT_RETURN datagram_free_address(DAT_EP_HANDLE handle, const DAT_IB_ADDR_HANDLE *address);
DAT_RETURN datagram_free_context(DAT_EP_HANDLE handle, DAT_CONTEXT context);
