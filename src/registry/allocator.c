/*
 * All allocations lie in one memfd, which only grows. A freed range becomes a hole and is never used again,
 * because a peer that was stopped in the middle of a store could still finish it.
 */
#include "registry/allocator.h"

#include "base/log.h"
#include "base/mem/dispose.h"
#include "base/os/fd.h"
#include "base/sync/process_lock.h"

#include <dapple.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

struct allocation {
	char *start;
	size_t size;
	uint64_t offset;
};

static struct file_place end = {.file = -1}; /* The file closes with the last allocation. */
static struct allocation *allocations; /* By falling address, as mmap() gives them. No tree, as tdelete()
                                          would free under the lock. */
static size_t count, capacity;

static void drop_table(void)
{
	dispose(allocations);
	allocations = NULL;
	count = capacity = 0;
}

/* The child has neither the mappings nor the descriptor. */
static void forget_in_child(void)
{
	drop_table();
	end = (struct file_place){.file = -1};
}

PROCESS_LOCK(forget_in_child())

/* Ranges that overlap are equal. */
static int compare(const void *first, const void *second)
{
	const struct allocation *a = first, *b = second;
	return ((uintptr_t)b->start >= (uintptr_t)a->start + a->size) -
	       ((uintptr_t)a->start >= (uintptr_t)b->start + b->size);
}

static struct allocation *find(const void *byte)
{
	const struct allocation wanted = {.start = (char *)byte, .size = 1};
	return count ? bsearch(&wanted, allocations, count, sizeof wanted, compare) : NULL;
}

static bool insert(struct allocation allocation)
{
	if (count == capacity) {
		struct allocation *grown = calloc(2 * capacity + 1, sizeof *grown);
		if (!grown)
			return false;
		for (size_t i = 0; i < count; i++)
			grown[i] = allocations[i];
		dispose(allocations);
		allocations = grown;
		capacity = 2 * capacity + 1;
	}
	size_t place = count++;
	for (; place && compare(&allocations[place - 1], &allocation) > 0; place--)
		allocations[place] = allocations[place - 1];
	allocations[place] = allocation;
	return true;
}

static bool open_file(void)
{
	struct stat status;
	end = (struct file_place){
		.file = fd_own(memfd_create("dapple-memory", MFD_CLOEXEC | MFD_ALLOW_SEALING))};
	if (end.file < 0 || fcntl(end.file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) != 0 ||
	    fstat(end.file, &status) != 0)
		return false;
	end.inode = status.st_ino;
	return true;
}

static void close_file_if_unused(void)
{
	if (count)
		return;
	drop_table();
	fd_close(end.file);
	end.file = -1;
}

static bool place_at_end(struct allocation *allocation)
{
	if (end.file < 0 && !open_file())
		return false;
	/* Going past this limit would raise SIGXFSZ. */
	struct rlimit limit;
	if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < end.offset + allocation->size) {
		errno = EFBIG;
		return false;
	}
	allocation->offset = end.offset;
	allocation->start =
		mmap(NULL, allocation->size, PROT_READ | PROT_WRITE, MAP_SHARED, end.file, (off_t)end.offset);
	if (allocation->start == MAP_FAILED)
		return false;
	madvise(allocation->start, allocation->size, MADV_DONTFORK);
	if (ftruncate(end.file, (off_t)(end.offset + allocation->size)) == 0) {
		end.offset += allocation->size;
		if (insert(*allocation))
			return true;
	}
	munmap(allocation->start, allocation->size);
	errno = ENOMEM;
	return false;
}

void *dapple_mem_alloc(size_t size)
{
	size_t page = (size_t)getpagesize();
	if (!size || size > PTRDIFF_MAX - page) {
		errno = size ? ENOMEM : EINVAL;
		return NULL;
	}
	struct allocation allocation = {.size = (size + page - 1) / page * page};
	lock();
	void *memory = place_at_end(&allocation) ? allocation.start : NULL;
	close_file_if_unused();
	unlock();
	dispose_flush();
	return memory;
}

void dapple_mem_free(void *memory)
{
	if (!memory)
		return;
	lock();
	struct allocation *allocation = find(memory);
	if (allocation && allocation->start == memory) {
		madvise(memory, allocation->size, MADV_REMOVE);
		munmap(memory, allocation->size);
		memmove(allocation, allocation + 1,
		        (size_t)(&allocations[--count] - allocation) * sizeof *allocation);
		close_file_if_unused();
	} else {
		log_error("dapple_mem_free: %p is not from dapple_mem_alloc, or was freed before", memory);
	}
	unlock();
	dispose_flush();
}

bool allocator_locate(const void *start, uint64_t length, struct file_place *place)
{
	lock();
	const struct allocation *allocation = find(start);
	size_t before = allocation ? (size_t)((const char *)start - allocation->start) : 0;
	bool inside = allocation && length <= allocation->size - before;
	if (inside)
		*place = (struct file_place){end.file, end.inode, allocation->offset + before};
	unlock();
	return inside;
}
