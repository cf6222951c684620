/*
 * The library's lasting descriptors. A forked child closes its copies at once, or it would keep
 * qualifiers taken and hide its parent's death from peers.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

/* Whether a call failed for want of descriptors or memory. */
static inline bool is_shortage(int error)
{
	return error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS || error == ENOSPC;
}

/* Takes a new descriptor, or -1, and returns it. Keeps errno. */
int fd_own(int fd);

/* Harmless for -1. Keeps errno, and is no cancellation point. */
void fd_close(int fd);

static inline bool socket_set(int fd, int level, int option, uint32_t value)
{
	return setsockopt(fd, level, option, &value, sizeof value) == 0;
}
