/*
 * The allocator for keys, and for all of OpenSSL's memory. It never calls the program's, whose free() may not
 * run under a lock (base/mem/dispose.h). A small block is kept for the next of its size.
 */
#include "net/crypto/secret.h"

#include "base/sync/process_lock.h"
#include "net/crypto/crypto.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

enum { GRAIN = 32, LARGEST_KEPT = 8192, CHUNK_BYTES = 256 * 1024 };

struct block {
	size_t size; /* With this header. */
	struct block *next;
};

#ifdef __SANITIZE_ADDRESS__ /* Or it could see neither leaks nor stray accesses. */

static struct block *take(size_t size)
{
	return calloc(1, size);
}

static void give(struct block *block)
{
	free(block);
}

#else

static struct block *kept[LARGEST_KEPT / GRAIN + 1];
static char *chunk;
static size_t chunk_left;

PROCESS_LOCK()

static void *map(size_t size)
{
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (pages == MAP_FAILED)
		return NULL;
	madvise(pages, size, MADV_DONTDUMP);
	return pages;
}

static struct block *carve(size_t size)
{
	if (chunk_left < size) {
		chunk = map(CHUNK_BYTES);
		chunk_left = chunk ? CHUNK_BYTES : 0;
	}
	if (!chunk)
		return NULL;
	chunk_left -= size;
	return (void *)(chunk + chunk_left);
}

static struct block *take(size_t size)
{
	if (size > LARGEST_KEPT)
		return map(size);
	lock();
	struct block *block = kept[size / GRAIN];
	if (block)
		kept[size / GRAIN] = block->next;
	else
		block = carve(size);
	unlock();
	return block;
}

static void give(struct block *block)
{
	if (block->size > LARGEST_KEPT) {
		munmap(block, block->size);
		return;
	}
	lock();
	block->next = kept[block->size / GRAIN];
	kept[block->size / GRAIN] = block;
	unlock();
}

#endif

static struct block *block_of(void *secret)
{
	return (struct block *)secret - 1;
}

static size_t size_of(void *secret)
{
	return block_of(secret)->size - sizeof(struct block);
}

void *dapple_secret_new(size_t size)
{
	size_t whole = howmany(sizeof(struct block) + size, GRAIN) * GRAIN;
	struct block *block = whole > size ? take(whole) : NULL;
	if (!block)
		return NULL;
	block->size = whole;
	return block + 1;
}

void dapple_secret_free(void *secret)
{
	if (!secret)
		return;
	dapple_wipe(secret, size_of(secret));
	give(block_of(secret));
}

void *secret_resize(void *secret, size_t size)
{
	void *resized = dapple_secret_new(size);
	if (resized && secret) {
		memcpy(resized, secret, MIN(size, size_of(secret)));
		dapple_secret_free(secret);
	}
	return resized;
}
