#include "lock_rules.h"

#include "base/sync/lock.h"
#include "check.h"
#include "options.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <time.h>

enum { MOST_LOCKS = 32, MOST_PROVIDERS = 8 };

struct locks {
	struct held {
		const void *lock;
		enum lock_rank rank;
	} each[MOST_LOCKS];
	size_t count;
};

static _Thread_local struct locks taken, waived;
static _Thread_local const struct bias *biases[MOST_PROVIDERS]; /* Taking a lock by its bias tells nobody. */
static _Thread_local bool failing;

#define BROKEN(...) (options.lock_rules && !failing ? (failing = true, fail_test(__VA_ARGS__)) : (void)0)

static const char *name_of(enum lock_rank rank)
{
	static const char *const names[] = {"PROVIDERS",      "RELAY",     "ADAPTER",    "DOMAIN",
	                                    "CONNECTION_EVD", "ASYNC_EVD", "CNO",        "OBJECT",
	                                    "TIMERS",         "PROCESS",   "DESCRIPTORS"};
	_Static_assert(sizeof names / sizeof *names == LOCK_DESCRIPTORS - LOCK_PROVIDERS + 1, "each has one");
	return names[rank - LOCK_PROVIDERS];
}

static void add(struct locks *locks, struct held held)
{
	if (locks->count == MOST_LOCKS)
		abort();
	locks->each[locks->count++] = held;
}

static struct held *find(struct locks *locks, const void *lock)
{
	for (size_t i = 0; i < locks->count; i++)
		if (locks->each[i].lock == lock)
			return &locks->each[i];
	return NULL;
}

/* Steps through all that this thread holds. `position` starts at 0. */
static bool next_held(size_t *position, struct held *held)
{
	if (*position < taken.count) {
		*held = taken.each[(*position)++];
		return true;
	}
	for (size_t i; (i = (*position)++ - taken.count) < MOST_PROVIDERS && biases[i];) {
		bool own = biases[i]->thread == __builtin_thread_pointer();
		const struct biased_lock *lock = own ? bias_held(biases[i]) : NULL;
		if (lock) {
			*held = (struct held){lock, lock->fair.rank};
			return true;
		}
	}
	return false;
}

void lock_rules_check_order(const void *lock, enum lock_rank rank)
{
	struct held held;
	for (size_t i = 0; next_held(&i, &held);) {
		bool in_order =
			held.rank < rank || (held.rank == rank && rank == LOCK_DOMAIN && held.lock < lock);
		if (!in_order && !find(&waived, held.lock))
			BROKEN("LOCK_%s is taken under LOCK_%s", name_of(rank), name_of(held.rank));
	}
}

void lock_rules_take(const void *lock, enum lock_rank rank)
{
	lock_rules_check_order(lock, rank);
	add(&taken, (struct held){lock, rank});
}

void lock_rules_release(const void *lock)
{
	struct held *held = find(&taken, lock);
	if (held)
		*held = taken.each[--taken.count];
	else
		BROKEN("a lock is released that this thread does not hold");
}

void lock_rules_watch_bias(const struct bias *bias)
{
	size_t i = 0;
	while (biases[i] && biases[i] != bias)
		if (++i == MOST_PROVIDERS)
			abort();
	biases[i] = bias;
}

void lock_rules_require(const void *lock)
{
	struct held held;
	for (size_t i = 0; next_held(&i, &held);)
		if (held.lock == lock)
			return;
	BROKEN("a lock that is needed is not held");
}

/* One that forbids to block or to free. */
static bool find_strict(struct held *held)
{
	for (size_t i = 0; next_held(&i, held);)
		if (held->rank >= LOCK_ADAPTER && !find(&waived, held->lock))
			return true;
	return false;
}

void check_no_lock_is_held(const char *call)
{
	struct held held;
	if (find_strict(&held))
		BROKEN("%s is called under LOCK_%s", call, name_of(held.rank));
}

void lock_rules_block(const char *call)
{
	check_no_lock_is_held(call);
}

size_t lock_rules_waive(void)
{
	size_t before = waived.count;
	struct held held;
	for (size_t i = 0; next_held(&i, &held);)
		add(&waived, held);
	return before;
}

void lock_rules_end_waiver(size_t waiver)
{
	waived.count = waiver;
}

/* The sanitizers replace these themselves. They are weak, so that a test may too. */
#if !SANITIZED
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved. */

/* glibc's own, under their second names, as dlsym() needs an allocator. */
void libc_free(void *block) __asm__("__libc_free");
void *libc_realloc(void *block, size_t size) __asm__("__libc_realloc");

__attribute__((weak)) void free(void *block)
{
	check_no_lock_is_held("free");
	libc_free(block);
}

__attribute__((weak)) void *realloc(void *block, size_t size)
{
	check_no_lock_is_held("realloc");
	return libc_realloc(block, size);
}

static bool would_block(int fd, int flags)
{
	struct held held;
	return !(flags & MSG_DONTWAIT) && find_strict(&held) && !(fcntl(fd, F_GETFL) & O_NONBLOCK);
}

#define FORBID_IF(name, condition, type, arguments, ...)                                                     \
	static __typeof__(name) *next_##name;                                                                \
	__attribute__((constructor(101))) static void find_##name(void)                                      \
	{                                                                                                    \
		next_##name = dlsym(RTLD_NEXT, #name);                                                       \
	}                                                                                                    \
	__attribute__((weak)) type name(__VA_ARGS__)                                                         \
	{                                                                                                    \
		if (condition)                                                                               \
			check_no_lock_is_held(#name);                                                        \
		if (!next_##name) /* Another library's constructor is first. */                              \
			find_##name();                                                                       \
		return next_##name arguments;                                                                \
	}

/* clang-format off */
FORBID_IF(memalign, true, void *, (alignment, size), size_t alignment, size_t size)
FORBID_IF(pthread_create, true, int, (thread, attributes, run, argument),
          pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument)
FORBID_IF(pthread_join, true, int, (thread, result), pthread_t thread, void **result)
FORBID_IF(nanosleep, true, int, (time, left), const struct timespec *time, struct timespec *left)
FORBID_IF(poll, timeout, int, (fds, count, timeout), struct pollfd *fds, nfds_t count, int timeout)
FORBID_IF(ppoll, !timeout || timeout->tv_sec || timeout->tv_nsec, int, (fds, count, timeout, signals),
          struct pollfd *fds, nfds_t count, const struct timespec *timeout, const sigset_t *signals)
FORBID_IF(epoll_wait, timeout, int, (set, events, most, timeout),
          int set, struct epoll_event *events, int most, int timeout)
FORBID_IF(recv, would_block(fd, flags), ssize_t, (fd, bytes, size, flags),
          int fd, void *bytes, size_t size, int flags)
FORBID_IF(recvmsg, would_block(fd, flags), ssize_t, (fd, message, flags),
          int fd, struct msghdr *message, int flags)
/* clang-format on */

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
#endif
