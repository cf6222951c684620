/*
 * All allocations lie in one memfd, which only grows. A freed range becomes a hole and is never used again,
 * because a peer that was stopped in the middle of a store could still finish it. Each has a page in front
 * of it, for its enum allocation_state.
 */
#include "registry/allocator.h"

#include "base/log.h"
#include "base/mem/dispose.h"
#include "base/mem/guarded.h"
#include "base/mem/share.h"
#include "base/os/fd.h"
#include "base/os/memory_file.h"
#include "base/os/system.h"
#include "base/sync/process_lock.h"

#include <dapple.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct allocation {
	char *start;
	size_t size;
	uint64_t offset;             /* 0 if it is in no file. */
	enum allocation_state state; /* Since peers could change the one in the file. */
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
	end = (struct file_place){.file = memory_file_create("dapple-memory")};
	if (end.file < 0 || !memory_file_seal(end.file, true) || fstat(end.file, &status) != 0)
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

static void set_state(struct allocation *allocation, enum allocation_state state)
{
	allocation->state = state;
	atomic_store_explicit((_Atomic uint32_t *)(void *)(allocation->start - getpagesize()), state,
	                      memory_order_seq_cst);
}

static void unmap(const struct allocation *allocation)
{
	size_t page = (size_t)getpagesize();
	if (allocation->offset)
		fallocate(end.file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
		          (off_t)(allocation->offset - page), (off_t)(page + allocation->size));
	munmap(allocation->start - page, page + allocation->size);
}

/* Where a limit keeps the file from growing, which would raise SIGXFSZ, it is memory like any other. */
static bool place_at_end(struct allocation *allocation)
{
	if (end.file < 0 && !open_file())
		return false;
	size_t page = (size_t)getpagesize(), size = page + allocation->size;
	bool in_file = end.offset + size <= share_size_limit();
	char *pages =
		mmap(NULL, size, PROT_READ | PROT_WRITE, in_file ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS,
	             in_file ? end.file : -1, in_file ? (off_t)end.offset : 0);
	if (pages == MAP_FAILED)
		return false;
	madvise(pages, size, MADV_DONTFORK);
	allocation->start = pages + page;

	if (in_file && ftruncate(end.file, (off_t)(end.offset + size)) == 0) {
		allocation->offset = end.offset + page;
		end.offset += size;
		set_state(allocation, ALLOCATION_OPEN);
	}
	if ((allocation->offset || !in_file) && insert(*allocation))
		return true;
	unmap(allocation);
	errno = ENOMEM;
	return false;
}

void *dapple_mem_alloc(size_t size)
{
	size_t page = (size_t)getpagesize();
	if (!size || size > PTRDIFF_MAX - 2 * page) {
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
		unmap(allocation);
		memmove(allocation, allocation + 1,
		        (size_t)(&allocations[--count] - allocation) * sizeof *allocation);
		close_file_if_unused();
	} else {
		log_error("dapple_mem_free: %p is not from dapple_mem_alloc, or was freed before", memory);
	}
	unlock();
	dispose_flush();
}

/*
 * A private mapping of the same file shows the same bytes, and a page parts from the file at its first store.
 * So unlike with a copy, no store of the program's other threads is lost.
 */
static void move(struct allocation *allocation, char *start, size_t length)
{
	if (allocation->state != ALLOCATION_MOVED) {
		set_state(allocation, ALLOCATION_MOVED);
		if (mmap(allocation->start, allocation->size, PROT_READ | PROT_WRITE,
		         MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, end.file,
		         (off_t)allocation->offset) == MAP_FAILED)
			log_error("cannot take memory back from a stopped peer: %s", strerror(errno));
		madvise(allocation->start, allocation->size, MADV_DONTFORK);
	}
	memory_probe(start, length, true);
}

static void withhold(const struct file_place *place, void *start, size_t length, enum allocation_state state)
{
	lock();
	struct allocation *allocation = find(start);
	if (allocation && end.inode == place->inode &&
	    allocation->offset == place->state_offset + (size_t)getpagesize()) {
		if (state == ALLOCATION_MOVED)
			move(allocation, start, length);
		else if (state < allocation->state)
			set_state(allocation, state);
	}
	unlock();
}

bool allocator_locate(const void *start, uint64_t length, struct file_place *place)
{
	lock();
	const struct allocation *allocation = find(start);
	size_t before = allocation ? (size_t)((const char *)start - allocation->start) : 0;
	bool inside =
		allocation && allocation->state == ALLOCATION_OPEN && length <= allocation->size - before;
	if (inside)
		*place = (struct file_place){end.file, end.inode, allocation->offset + before,
		                             allocation->offset - (size_t)getpagesize(), withhold};
	unlock();
	return inside;
}
