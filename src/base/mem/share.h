/* Memory that two processes share, and its way from one to the other. Failure sets errno. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* To make a memfd any larger would raise SIGXFSZ. */
uint64_t share_size_limit(void);

/* A memfd whose size nobody can change, for fd_close(); or -1. */
int share_create(size_t size);

/* NULL on failure. EPROTO stands for another size, or for memory that its maker could shrink. */
void *share_map(int memory, size_t size);

/* One packet with a descriptor, or with none if that is -1. Never blocks. */
ssize_t share_send(int socket, const void *packet, size_t size, int memory);

/* `*memory` is for close(), and -1 if none came. EMFILE if one came and found no room. */
ssize_t share_receive(int socket, void *packet, size_t size, int flags, int *memory);
