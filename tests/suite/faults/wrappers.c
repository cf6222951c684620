/* The build reads the names to wrap from the lines here that start with WRAP. */
#include "wrappers.h"
#include "net/crypto/crypto.h"

#include <dlfcn.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <grp.h>
#include <ifaddrs.h>
#include <malloc.h>
#include <net/if.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <search.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

static struct plan {
	atomic_uint calls, first_to_fail;
	atomic_bool persists, verbose, failed;
} own_plan, *plan = &own_plan;
static atomic_bool exempt;

static void map_plan(int fd)
{
	plan = mmap(NULL, sizeof(*plan), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (plan == MAP_FAILED)
		err(EXIT_FAILURE, "cannot map the plan");
}

__attribute__((constructor)) static void inherit_plan(void)
{
	const char *number = getenv("FAULT_PLAN");
	if (number)
		map_plan((int)strtol(number, NULL, 10));
}

int plan_for_children(void)
{
	char number[12];
	int fd = memfd_create("plan", 0);
	snprintf(number, sizeof(number), "%d", fd);
	if (fd < 0 || ftruncate(fd, sizeof(*plan)) != 0 || setenv("FAULT_PLAN", number, true) != 0)
		err(EXIT_FAILURE, "cannot share the plan");
	map_plan(fd);
	exempt = true;
	return fd;
}

void stop_planning_for_children(int fd)
{
	munmap(plan, sizeof(*plan));
	close(fd);
	plan = &own_plan;
}

void plan_fault(unsigned nth, bool persistent)
{
	plan->first_to_fail = 0;
	plan->calls = 0;
	plan->failed = false;
	plan->persists = persistent;
	plan->verbose = getenv("DAPPLE_DEBUG");
	plan->first_to_fail = nth;
}

bool a_call_has_failed(void)
{
	return plan->failed;
}

static void become_exempt(int status, void *unused)
{
	(void)status;
	(void)unused;
	exempt = true;
}

static bool fails(const char *name, int error)
{
	static atomic_bool called;
	if (!atomic_exchange(&called, true))
		on_exit(become_exempt,
		        NULL); /* Ahead of gcov, which writes its files through the wrappers. */
	if (exempt)
		return false;
	unsigned number = ++plan->calls, first = plan->first_to_fail;
	if (!first || number < first || (number > first && !plan->persists))
		return false;
	plan->failed = true;
	if (number == first && plan->verbose)
		fprintf(stderr, "  call %u, %s, fails in process %d\n", number, name, getpid());
	errno = error;
	return true;
}

/* Waiting, waking and closing need nothing that can run out. Nor do the log and an eventfd. */
static bool needs_resources(long system_call)
{
	return system_call != SYS_futex && system_call != SYS_close && system_call != SYS_write &&
	       system_call != SYS_read;
}

static int fail_to_glob(glob_t *found)
{
	*found = (glob_t){0};
	return GLOB_NOSPACE;
}

/* dlerror() has to have something to say. */
static void *fail_to_load(void)
{
	return dlopen("/dev/null", RTLD_NOW);
}

/* `applies` tells the uses of a call that can fail for lack of resources from those that cannot. */
#define WRAP_IF(name, applies, type, failure, error, arguments, ...)                                         \
	type __wrap_##name(__VA_ARGS__);                                                                     \
	type __wrap_##name(__VA_ARGS__)                                                                      \
	{                                                                                                    \
		return (applies) && fails(#name, error) ? (failure) : name arguments;                        \
	}
#define WRAP(name, ...) WRAP_IF(name, true, __VA_ARGS__)

/* clang-format off */
WRAP(malloc, void *, NULL, ENOMEM, (size), size_t size)
WRAP(calloc, void *, NULL, ENOMEM, (count, size), size_t count, size_t size)
WRAP(realloc, void *, NULL, ENOMEM, (old, size), void *old, size_t size)
WRAP(reallocarray, void *, NULL, ENOMEM, (old, count, size), void *old, size_t count, size_t size)
WRAP(memalign, void *, NULL, ENOMEM, (alignment, size), size_t alignment, size_t size)
WRAP(mmap, void *, MAP_FAILED, ENOMEM, (at, size, rights, flags, fd, offset),
     void *at, size_t size, int rights, int flags, int fd, off_t offset)
WRAP(pthread_create, int, EAGAIN, EAGAIN, (thread, attributes, run, argument),
     pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument)
WRAP(pthread_key_create, int, EAGAIN, EAGAIN, (key, destroy), pthread_key_t *key, void (*destroy)(void *))
WRAP(pthread_setspecific, int, ENOMEM, ENOMEM, (key, value), pthread_key_t key, const void *value)
WRAP(tsearch, void *, NULL, ENOMEM, (key, root, compare),
     const void *key, void **root, int (*compare)(const void *, const void *))
WRAP(dapple_secret_new, void *, NULL, ENOMEM, (size), size_t size)
WRAP(dapple_gcm_new, struct gcm *, NULL, ENOMEM, (), void)
WRAP(dapple_x25519_new, struct x25519 *, NULL, ENOMEM, (secret, point), const uint8_t secret[SECRET_BYTES], uint8_t point[POINT_BYTES])
WRAP(dapple_x25519_agree, bool, false, ENOMEM, (pair, point, shared), struct x25519 *pair, const uint8_t point[POINT_BYTES], uint8_t shared[SECRET_BYTES])
WRAP(getrandom, ssize_t, -1, ENOMEM, (bytes, size, flags), void *bytes, size_t size, unsigned flags)
WRAP(getifaddrs, int, -1, ENOMEM, (list), struct ifaddrs **list)
WRAP(glob, int, fail_to_glob(found), ENOMEM, (pattern, flags, on_error, found),
     const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *found)
WRAP(dlopen, void *, fail_to_load(), ENOMEM, (path, flags), const char *path, int flags)
WRAP(setenv, int, -1, ENOMEM, (name, value, replace), const char *name, const char *value, int replace)
WRAP(getgrnam, struct group *, NULL, ENOMEM, (name), const char *name)
WRAP(open_memstream, FILE *, NULL, ENOMEM, (text, size), char **text, size_t *size)
WRAP(madvise, int, -1, ENOMEM, (at, size, advice), void *at, size_t size, int advice)

WRAP(fork, pid_t, -1, EAGAIN, (), void)
WRAP(pidfd_open, int, -1, EMFILE, (pid, flags), pid_t pid, unsigned flags)
WRAP(pidfd_send_signal, int, -1, EPERM, (fd, number, details, flags),
     int fd, int number, siginfo_t *details, unsigned flags)
WRAP(sched_setaffinity, int, -1, ENOMEM, (pid, size, cores), pid_t pid, size_t size, const cpu_set_t *cores)
WRAP(setrlimit, int, -1, EPERM, (resource, limit), __rlimit_resource_t resource, const struct rlimit *limit)
WRAP(timer_create, int, -1, EAGAIN, (clock, event, timer), clockid_t clock, struct sigevent *event, timer_t *timer)
WRAP(signalfd, int, -1, EMFILE, (fd, signals, flags), int fd, const sigset_t *signals, int flags)

WRAP(access, int, -1, ENOMEM, (path, mode), const char *path, int mode)
WRAP(stat, int, -1, ENOMEM, (path, status), const char *path, struct stat *status)
WRAP(lstat, int, -1, ENOMEM, (path, status), const char *path, struct stat *status)
WRAP(fsync, int, -1, ENOSPC, (fd), int fd)
WRAP(link, int, -1, ENOSPC, (from, to), const char *from, const char *to)
WRAP(rename, int, -1, ENOSPC, (from, to), const char *from, const char *to)
WRAP(mkdir, int, -1, ENOSPC, (path, mode), const char *path, mode_t mode)
WRAP(chmod, int, -1, ENOMEM, (path, mode), const char *path, mode_t mode)
WRAP(lchown, int, -1, ENOMEM, (path, user, group), const char *path, uid_t user, gid_t group)
WRAP(dup, int, -1, EMFILE, (fd), int fd)
WRAP(pipe2, int, -1, EMFILE, (ends, flags), int ends[2], int flags)
WRAP(poll, int, -1, ENOMEM, (fds, count, timeout), struct pollfd *fds, nfds_t count, int timeout)
WRAP(ppoll, int, -1, ENOMEM, (fds, count, timeout, signals),
     struct pollfd *fds, nfds_t count, const struct timespec *timeout, const sigset_t *signals)
WRAP(fopen, FILE *, NULL, EMFILE, (path, mode), const char *path, const char *mode)
WRAP(memfd_create, int, -1, EMFILE, (name, flags), const char *name, unsigned flags)
WRAP(mkostemp, int, -1, EMFILE, (path, flags), char *path, int flags)
WRAP(ftruncate, int, -1, ENOSPC, (fd, size), int fd, off_t size)
WRAP(fstat, int, -1, ENOMEM, (fd, status), int fd, struct stat *status)
WRAP(eventfd, int, -1, EMFILE, (value, flags), unsigned value, int flags)
WRAP(timerfd_create, int, -1, EMFILE, (clock, flags), int clock, int flags)
WRAP(epoll_create1, int, -1, EMFILE, (flags), int flags)
WRAP_IF(epoll_ctl, operation == EPOLL_CTL_ADD, int, -1, ENOSPC, (set, operation, fd, event),
        int set, int operation, int fd, struct epoll_event *event)

WRAP(socket, int, -1, EMFILE, (family, kind, protocol), int family, int kind, int protocol)
WRAP(socketpair, int, -1, EMFILE, (family, kind, protocol, ends), int family, int kind, int protocol, int ends[2])
WRAP(bind, int, -1, ENOMEM, (fd, address, size), int fd, const struct sockaddr *address, socklen_t size)
WRAP(listen, int, -1, ENOMEM, (fd, backlog), int fd, int backlog)
WRAP(connect, int, -1, ENOBUFS, (fd, address, size), int fd, const struct sockaddr *address, socklen_t size)
WRAP(accept4, int, -1, EMFILE, (fd, address, size, flags),
     int fd, struct sockaddr *address, socklen_t *size, int flags)
WRAP(getsockname, int, -1, ENOBUFS, (fd, address, size), int fd, struct sockaddr *address, socklen_t *size)
WRAP(if_nametoindex, unsigned, 0, EMFILE, (name), const char *name)
WRAP(getsockopt, int, -1, ENOMEM, (fd, level, option, value, size),
     int fd, int level, int option, void *value, socklen_t *size)
WRAP(setsockopt, int, -1, ENOMEM, (fd, level, option, value, size),
     int fd, int level, int option, const void *value, socklen_t size)
WRAP(recv, ssize_t, -1, ENOMEM, (fd, bytes, size, flags), int fd, void *bytes, size_t size, int flags)
WRAP(send, ssize_t, -1, ENOBUFS, (fd, bytes, size, flags), int fd, const void *bytes, size_t size, int flags)
WRAP(sendto, ssize_t, -1, ENOBUFS, (fd, bytes, size, flags, to, to_size),
     int fd, const void *bytes, size_t size, int flags, const struct sockaddr *to, socklen_t to_size)
WRAP(sendmsg, ssize_t, -1, ENOBUFS, (fd, message, flags), int fd, const struct msghdr *message, int flags)
WRAP(recvmsg, ssize_t, -1, ENOMEM, (fd, message, flags), int fd, struct msghdr *message, int flags)

/* These are variadic, but on Linux's 64-bit targets that passes integers as any call does. */
WRAP(open, int, -1, EMFILE, (path, flags, mode), const char *path, int flags, mode_t mode)
WRAP(ioctl, int, -1, ENOMEM, (fd, request, argument), int fd, unsigned long request, long argument)
WRAP(fcntl, int, -1, ENOMEM, (fd, command, argument), int fd, int command, long argument)
WRAP_IF(syscall, needs_resources(number), long, -1, ENOMEM, (number, a, b, c, d, e, f),
        long number, long a, long b, long c, long d, long e, long f)
/* clang-format on */
