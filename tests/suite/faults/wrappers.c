/* The build reads the names to wrap from the lines here that start with WRAP. */
#include "wrappers.h"

#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

static atomic_uint calls, first_to_fail;
static atomic_bool persists, verbose;
static const char *_Atomic first_failure;

void plan_fault(unsigned nth, bool persistent)
{
	first_to_fail = 0;
	calls = 0;
	first_failure = NULL;
	persists = persistent;
	verbose = getenv("DAPPLE_DEBUG");
	first_to_fail = nth;
}

const char *failed_call(void)
{
	return first_failure;
}

static bool fails(const char *name, int error)
{
	unsigned number = ++calls, first = first_to_fail;
	if (!first || number < first || (number > first && !persists))
		return false;
	if (number == first) {
		first_failure = name;
		if (verbose)
			fprintf(stderr, "  call %u, %s, fails\n", number, name);
	}
	errno = error;
	return true;
}

static bool needs_resources(long system_call)
{
	return system_call == SYS_sendto || system_call == SYS_pidfd_open || system_call == SYS_openat ||
	       system_call == SYS_process_vm_readv || system_call == SYS_process_vm_writev;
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
WRAP(aligned_alloc, void *, NULL, ENOMEM, (alignment, size), size_t alignment, size_t size)
WRAP(mmap, void *, MAP_FAILED, ENOMEM, (at, size, rights, flags, fd, offset),
     void *at, size_t size, int rights, int flags, int fd, off_t offset)
WRAP(pthread_create, int, EAGAIN, EAGAIN, (thread, attributes, run, argument),
     pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument)
WRAP(tsearch, void *, NULL, ENOMEM, (key, root, compare),
     const void *key, void **root, int (*compare)(const void *, const void *))
WRAP(getrandom, ssize_t, -1, ENOMEM, (bytes, size, flags), void *bytes, size_t size, unsigned flags)
WRAP(getifaddrs, int, -1, ENOMEM, (list), struct ifaddrs **list)

WRAP(fopen, FILE *, NULL, EMFILE, (path, mode), const char *path, const char *mode)
WRAP(memfd_create, int, -1, EMFILE, (name, flags), const char *name, unsigned flags)
WRAP(ftruncate, int, -1, ENOSPC, (fd, size), int fd, off_t size)
WRAP(fstat, int, -1, ENOMEM, (fd, status), int fd, struct stat *status)
WRAP(eventfd, int, -1, EMFILE, (value, flags), unsigned value, int flags)
WRAP(timerfd_create, int, -1, EMFILE, (clock, flags), int clock, int flags)
WRAP(epoll_create1, int, -1, EMFILE, (flags), int flags)
WRAP_IF(epoll_ctl, operation == EPOLL_CTL_ADD, int, -1, ENOSPC, (set, operation, fd, event),
        int set, int operation, int fd, struct epoll_event *event)

WRAP(socket, int, -1, EMFILE, (family, kind, protocol), int family, int kind, int protocol)
WRAP(bind, int, -1, ENOMEM, (fd, address, size), int fd, const struct sockaddr *address, socklen_t size)
WRAP(listen, int, -1, ENOMEM, (fd, backlog), int fd, int backlog)
WRAP(connect, int, -1, ENOBUFS, (fd, address, size), int fd, const struct sockaddr *address, socklen_t size)
WRAP(accept4, int, -1, EMFILE, (fd, address, size, flags),
     int fd, struct sockaddr *address, socklen_t *size, int flags)
WRAP(getsockopt, int, -1, ENOMEM, (fd, level, option, value, size),
     int fd, int level, int option, void *value, socklen_t *size)
WRAP(setsockopt, int, -1, ENOMEM, (fd, level, option, value, size),
     int fd, int level, int option, const void *value, socklen_t size)
WRAP(recv, ssize_t, -1, ENOMEM, (fd, bytes, size, flags), int fd, void *bytes, size_t size, int flags)
WRAP(sendmsg, ssize_t, -1, ENOBUFS, (fd, message, flags), int fd, const struct msghdr *message, int flags)
WRAP(recvmsg, ssize_t, -1, ENOMEM, (fd, message, flags), int fd, struct msghdr *message, int flags)

/* These two are variadic, but on Linux's 64-bit targets that passes integers as any call does. */
WRAP(fcntl, int, -1, ENOMEM, (fd, command, argument), int fd, int command, long argument)
WRAP_IF(syscall, needs_resources(number), long, -1, ENOMEM, (number, a, b, c, d, e, f),
        long number, long a, long b, long c, long d, long e, long f)
/* clang-format on */
