#include "transport/shm/arena.h"

#include "base/mem/dispose.h"
#include "base/mem/share.h"
#include "base/os/fd.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

bool arena_open(struct arenas *arenas)
{
	struct arena *own = &arenas->own;
	if (own->memory)
		return true;
	uint64_t limit = share_size_limit();
	if (limit < arena_size(1))
		return false;
	own->buffers = (uint32_t)MIN((limit - arena_size(0)) / BOUNCE_BYTES, (uint64_t)MAX_BOUNCE_BUFFERS);
	arenas->file = share_create(arena_size(own->buffers));
	own->memory = arenas->file < 0 ? NULL : share_map(arenas->file, arena_size(own->buffers));
	if (!own->memory)
		fd_close(arenas->file);
	return own->memory;
}

void arena_close(struct arenas *arenas)
{
	if (!arenas->own.memory)
		return;
	munmap(arenas->own.memory, arena_size(arenas->own.buffers));
	fd_close(arenas->file);
	arenas->own.memory = NULL;
}

struct arena *arena_map(struct arenas *arenas, int file, uint32_t buffers)
{
	struct stat status;
	if (fstat(file, &status) != 0)
		return NULL;
	list_for_each (node, &arenas->peers) {
		struct arena *known = container_of(node, struct arena, node);
		if (known->inode == status.st_ino) {
			known->users++;
			return known;
		}
	}

	errno = EPROTO;
	struct arena *arena = buffers <= MAX_BOUNCE_BUFFERS ? malloc(sizeof *arena) : NULL;
	if (!arena)
		return NULL;
	*arena = (struct arena){share_map(file, arena_size(buffers)), buffers, status.st_ino, .users = 1};
	if (!arena->memory) {
		dispose(arena);
		return NULL;
	}
	list_append(&arenas->peers, &arena->node);
	return arena;
}

void arena_unmap(struct arena *arena)
{
	if (!arena || --arena->users)
		return;
	munmap(arena->memory, arena_size(arena->buffers));
	list_remove(&arena->node);
	dispose(arena);
}

/*
 * Sends may wait for their receives for ever, so a quarter of the buffers are kept for channels that hold
 * none, and no channel gets more of the rest than it leaves.
 */
int bounce_buffer_take(struct arenas *arenas, uint32_t held, uint32_t first)
{
	uint32_t buffers = arenas->own.buffers, buffer;
	uint64_t taken = atomic_load_explicit(&arenas->taken, memory_order_relaxed);
	do {
		buffer = first + (uint32_t)__builtin_ctzll(~taken >> first);
		if (buffer >= buffers)
			buffer = (uint32_t)__builtin_ctzll(~taken);
		if (buffer >= buffers ||
		    (held && (uint32_t)__builtin_popcountll(taken) + held >= buffers - buffers / 4))
			return -1;
	} while (!atomic_compare_exchange_weak_explicit(&arenas->taken, &taken, taken | UINT64_C(1) << buffer,
	                                                memory_order_acquire, memory_order_relaxed));
	return (int)buffer;
}

void bounce_buffer_return(struct arenas *arenas, uint32_t buffer)
{
	atomic_fetch_and_explicit(&arenas->taken, ~(UINT64_C(1) << buffer), memory_order_release);
}
