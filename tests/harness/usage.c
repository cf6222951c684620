#include "usage.h"

#include "options.h"
#include "waiter.h"

#include <dirent.h>
#include <malloc.h>

/* What the allocator's per-thread caches and arenas, and the cache of thread stacks, can add. */
enum { HEAP_ALLOWANCE = 48 * 1024, MAPPING_ALLOWANCE = 16 };

static size_t count_entries(const char *path)
{
	DIR *directory = opendir(path);
	CHECK(directory);
	size_t count = 0;
	for (const struct dirent *entry; (entry = readdir(directory));)
		count += entry->d_name[0] != '.';
	closedir(directory);
	return count;
}

static size_t heap_bytes(void)
{
#if SANITIZED
	size_t __sanitizer_get_current_allocated_bytes(void);
	return __sanitizer_get_current_allocated_bytes();
#else
	struct mallinfo2 heap = mallinfo2();
	return heap.uordblks + heap.hblkhd;
#endif
}

struct usage usage_now(void)
{
	struct usage usage = {
		.heap_bytes = heap_bytes(),
		.descriptors = count_entries("/proc/self/fd") - 1,
		.threads = count_entries("/proc/self/task"),
	};
	FILE *maps = fopen("/proc/self/maps", "re");
	CHECK(maps);
	for (char rights[5]; fscanf(maps, "%*s %4s%*[^\n]", rights) == 1;) {
		usage.mappings += !SANITIZED; /* A sanitizer's own mappings grow without end. */
		usage.shared_mappings += rights[3] == 's';
	}
	fclose(maps);
	return usage;
}

static void *do_nothing(void *argument)
{
	return argument;
}

struct usage usage_at_start(void)
{
	if (!THREAD_SANITIZED)
		return usage_now();
	/* The sanitizer starts a thread of its own beside the first that the program starts. */
	join_thread(start_thread(do_nothing, NULL));
	EVENTUALLY(usage_now().threads <= 2);
	return usage_now();
}

/* TCP keeps a few spare buffers for each of the two sides, as many as were ever in use at once. */
static size_t without_spare_buffers(size_t heap_bytes, size_t limit)
{
	const size_t buffer_bytes = 1152 * KIB, most = 20;
	if (heap_bytes <= limit || traits.shared_memory)
		return heap_bytes;
	size_t buffers = (heap_bytes - limit + 2 * (size_t)HEAP_ALLOWANCE) / buffer_bytes;
	return buffers <= most ? heap_bytes - buffers * buffer_bytes : heap_bytes;
}

/* The library may finish a teardown in the background, and the kernel lists a joined thread for a moment. */
static bool is_within(struct usage limit)
{
	struct usage now = usage_now();
	bool within = now.descriptors <= limit.descriptors && now.threads <= limit.threads &&
	              now.shared_mappings <= limit.shared_mappings && now.mappings <= limit.mappings &&
	              without_spare_buffers(now.heap_bytes, limit.heap_bytes) <= limit.heap_bytes;
	if (!within)
		note("descriptors %zu/%zu, threads %zu/%zu, shared mappings %zu/%zu, mappings %zu/%zu, heap "
		     "%zu/%zu",
		     now.descriptors, limit.descriptors, now.threads, limit.threads, now.shared_mappings,
		     limit.shared_mappings, now.mappings, limit.mappings, now.heap_bytes, limit.heap_bytes);
	return within;
}

void expect_released(struct usage before)
{
	before.mappings = before.heap_bytes = SIZE_MAX;
	EVENTUALLY(is_within(before));
}

void expect_flat(struct usage before)
{
	before.mappings += MAPPING_ALLOWANCE;
	before.heap_bytes += HEAP_ALLOWANCE;
	if (!traits.software) /* Each side's newest endpoint may have had to start a completion queue. */
		before.shared_mappings += 2;
	EVENTUALLY(is_within(before));
}
