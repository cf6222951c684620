/*
 * What the library runs in. Its threads take turns on the caller's, and its clock jumps whenever all of them
 * wait. So an input does the same each time, a timeout costs nothing, and a deadlock is found at once.
 * Sockets and shared memory are real. The host has only its loopback interface.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/uio.h>

/* Around each input. The second fails if a thread or a descriptor is left. */
void world_begin(void);
void world_end(void);

/* Lets the library's threads run until all wait. Fails if one never does. */
void world_settle(void);

void world_pass_time(uint64_t ns);

/* Lines that the library has logged. They are shown only with DAPPLE_DEBUG=1. */
extern unsigned world_complaints;

/* Takes the place of process_vm_readv() and process_vm_writev(), as a peer has no memory of its own here. */
extern ssize_t (*world_copy)(bool to_peer, const struct iovec *local, size_t count,
                             const struct iovec *remote, size_t remote_count);

/* Gets the far end of each socket that is connected to a path, as only mpxyd has one. */
extern void (*world_daemon)(int socket);
