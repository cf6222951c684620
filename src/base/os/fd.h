/*
 * The library's lasting descriptors. A forked child closes its copies at once, or it would keep
 * qualifiers taken and hide its parent's death from peers.
 */
#pragma once

/* Takes a new descriptor, or -1, and returns it. Keeps errno. */
int fd_own(int fd);

/* Harmless for -1. Keeps errno, and is no cancellation point. */
void fd_close(int fd);
