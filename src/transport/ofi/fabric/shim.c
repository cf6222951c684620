#include "transport/ofi/fabric/shim.h"

#include "base/list.h"
#include "base/mem/dispose.h"
#include "base/mem/table.h"
#include "base/os/thread.h"
#include "base/sync/process_lock.h"
#include "transport/ofi/fabric/imports.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
	SWEEP_AFTER = 1024, /* Blocks. A program that only polls never wakes the service thread. */
	SPINS_PER_LOOK = 1 << 16,
};

static pthread_spinlock_t unlocked;
static bool knows_sizes; /* A program's own malloc() need not come with malloc_usable_size(). */

static _Thread_local struct shim *current __attribute__((tls_model("initial-exec")));

/* Blocks of malloc() that begin with their entry, by the aligned address that libfabric was given. */
static struct table aligned;

PROCESS_LOCK()

/* Then this thread has the lock, and libfabric's own handlers may free. */
static _Thread_local bool is_forking __attribute__((tls_model("initial-exec")));

static void toggle_forking(void)
{
	is_forking = !is_forking;
}

struct shim_scope shim_enter(struct shim *shim)
{
	struct shim_scope scope = {.outer = current};
	if (!current)
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &scope.cancelling);
	current = shim;
	return scope;
}

void shim_leave(const struct shim_scope *scope)
{
	current = scope->outer;
	if (!current)
		pthread_setcancelstate(scope->cancelling, NULL);
}

static char *block_of(void *memory, bool forget)
{
	if (!is_forking)
		lock();
	struct table_entry *entry = table_find(&aligned, (uintptr_t)memory);
	if (entry && forget)
		table_remove(&aligned, entry);
	if (!is_forking)
		unlock();
	return entry ? (void *)entry : memory;
}

static void own_free(void *memory)
{
	(current ? dispose : free)(block_of(memory, true));
	if (current && current->loop && ++current->unswept % SWEEP_AFTER == 0)
		timer_start(current->loop, &current->sweep, 0);
}

static void *own_realloc(void *memory, size_t size)
{
	char *block = block_of(memory, false);
	if ((!current || !knows_sizes) && block == memory)
		return realloc(memory, size);
	void *moved = malloc(MAX(size, 1));
	if (moved && memory) {
		memcpy(moved, memory,
		       MIN(size, malloc_usable_size(block) - (size_t)((char *)memory - block)));
		own_free(memory);
	}
	return moved;
}

static int own_memalign(void **memory, size_t alignment, size_t size)
{
	if (!current)
		return posix_memalign(memory, alignment, size);
	struct table_entry *entry = size < PTRDIFF_MAX ? malloc(sizeof *entry + alignment + size) : NULL;
	if (!entry)
		return ENOMEM;
	uintptr_t start = roundup((uintptr_t)(entry + 1), alignment);
	lock();
	bool noted = table_insert(&aligned, entry, start);
	unlock();
	if (noted)
		*memory = (void *)start;
	else
		dispose(entry);
	return noted ? 0 : ENOMEM;
}

struct open_file {
	struct disposal disposal;
	FILE *file;
	pid_t process; /* A child may have another use for the descriptor. */
};

static void close_file(struct disposal *disposal)
{
	const struct open_file *later = container_of(disposal, struct open_file, disposal);
	if (later->process == getpid())
		(void)fclose(later->file);
	free(disposal);
}

/* It reads the size of huge pages whenever a pool grows. */
static int own_fclose(FILE *file)
{
	struct open_file *later = current && current->loop ? malloc(sizeof *later) : NULL;
	if (!later)
		return fclose(file);
	*later = (struct open_file){.disposal.finish = close_file, file, getpid()};
	int result = fflush(file);
	dispose_by(&later->disposal);
	timer_start(current->loop, &current->sweep, 0);
	return result;
}

static bool has_died(pid_t thread)
{
	char path[32];
	(void)snprintf(path, sizeof path, "/proc/%d/exe", thread);
	return access(path, F_OK) != 0 && errno == ENOENT && access("/proc/self/exe", F_OK) == 0;
}

/* The shm of 1.17 takes spin locks in its peers' memory. These name their holder, and so survive its death.
 */
static int own_spin_trylock(pthread_spinlock_t *spin)
{
	if (!current || !current->shares_locks)
		return pthread_spin_trylock(spin);
	return atomic_compare_exchange_strong_explicit((atomic_int *)spin, &(int){unlocked}, -thread_id(),
	                                               memory_order_acquire, memory_order_relaxed)
	               ? 0
	               : EBUSY;
}

static int own_spin_lock(pthread_spinlock_t *spin)
{
	if (!current || !current->shares_locks)
		return pthread_spin_lock(spin);
	for (unsigned tries = 1; own_spin_trylock(spin) != 0;) {
		for (int word;
		     (word = atomic_load_explicit((atomic_int *)spin, memory_order_relaxed)) != unlocked;) {
			if (++tries % SPINS_PER_LOOK)
				continue;
			if (word < 0 && has_died(-word))
				atomic_compare_exchange_strong_explicit((atomic_int *)spin, &word, unlocked,
				                                        memory_order_relaxed,
				                                        memory_order_relaxed);
			sched_yield();
		}
	}
	return 0;
}

static int own_spin_unlock(pthread_spinlock_t *spin)
{
	if (!current || !current->shares_locks)
		return pthread_spin_unlock(spin);
	atomic_store_explicit((atomic_int *)spin, unlocked, memory_order_release);
	return 0;
}

static int closing_on_exec(void)
{
	return current ? SOCK_CLOEXEC : 0;
}

static int own_socket(int family, int type, int protocol)
{
	return socket(family, type | closing_on_exec(), protocol);
}

static int own_socketpair(int family, int type, int protocol, int ends[2])
{
	return socketpair(family, type | closing_on_exec(), protocol, ends);
}

static int own_epoll_create(int size)
{
	(void)size;
	return epoll_create1(closing_on_exec());
}

static ino_t inode_of(int fd)
{
	struct stat status;
	return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

static int own_accept(int listener, struct sockaddr *address, socklen_t *size)
{
	/* tcp would wait for the rest of a request from anyone who sends half. */
	int fd = accept4(listener, address, size, current ? SOCK_CLOEXEC | SOCK_NONBLOCK : 0);
	if (fd < 0 || !current)
		return fd;
	size_t slot = (size_t)fd;
	ino_t *grown = slot < current->capacity ? NULL : calloc(2 * slot + 1, sizeof *grown);
	if (grown) {
		for (size_t i = 0; i < current->capacity; i++)
			grown[i] = current->accepted[i];
		dispose(current->accepted);
		current->accepted = grown;
		current->capacity = 2 * slot + 1;
	}
	if (slot < current->capacity)
		current->accepted[slot] = inode_of(fd);
	return fd;
}

static void prepare(void)
{
	pthread_spin_init(&unlocked, PTHREAD_PROCESS_SHARED);
	pthread_atfork(toggle_forking, toggle_forking, toggle_forking);
	Dl_info allocator, sizer;
	knows_sizes = dladdr(dlsym(RTLD_DEFAULT, "malloc"), &allocator) &&
	              dladdr(dlsym(RTLD_DEFAULT, "malloc_usable_size"), &sizer) &&
	              allocator.dli_fbase == sizer.dli_fbase;
}

void shims_install(void)
{
	/* libfabric, its loadable providers, and the drivers of their cards. */
	static const char *const libraries[] = {"libfabric*.so*", "lib*-fi.so", "libibverbs.so*",
	                                        "lib*-rdmav*.so", "libefa.so*", "libcxi.so*",
	                                        "libpsm*.so*"};
	static const struct import imports[] = {
		{"free", own_free},
		{"realloc", own_realloc},
		{"posix_memalign", own_memalign},
		{"fclose", own_fclose},
		{"pthread_spin_trylock", own_spin_trylock},
		{"pthread_spin_lock", own_spin_lock},
		{"pthread_spin_unlock", own_spin_unlock},
		{"socket", own_socket},
		{"socketpair", own_socketpair},
		{"epoll_create", own_epoll_create},
		{"accept", own_accept},
	};
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, prepare);
	for (size_t i = 0; i < sizeof libraries / sizeof *libraries; i++)
		imports_replace(libraries[i], imports, sizeof imports / sizeof *imports);
}

static void do_nothing(struct timer *timer)
{
	(void)timer;
}

void shim_set_loop(struct shim *shim, struct loop *loop)
{
	if (shim->loop)
		timer_stop(shim->loop, &shim->sweep);
	shim->loop = loop;
	shim->sweep.due = do_nothing;
}

void shim_destroy(struct shim *shim)
{
	for (size_t fd = 0; fd < shim->capacity; fd++)
		if (shim->accepted[fd] && shim->accepted[fd] == inode_of((int)fd))
			close((int)fd);
	dispose(shim->accepted);
}
