/* The program exports these functions of libc's, so the providers' own calls come here. */
#include "world.h"

#include "base/os/clock.h"
#include "base/settings.h"
#include "fiber.h"
#include "fuzz.h"

#include <dlfcn.h>
#include <errno.h>
#include <grp.h>
#include <ifaddrs.h>
#include <linux/futex.h>
#include <net/if.h>
#include <netinet/in.h>
#include <poll.h>
#include <sched.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/un.h>
#include <unistd.h>

enum {
	MOST_FDS = 64,
	MOST_ROUNDS = 20000,
	YIELD_NS = 300000,
	LEAST_NAP_NS = 200000000, /* Sleeps may overrun. Loops of short ones then end soon. */
};

unsigned world_complaints;
ssize_t (*world_copy)(bool to_peer, const struct iovec *local, size_t count, const struct iovec *remote,
                      size_t remote_count);

void (*world_daemon)(int socket);

static unsigned random_state;
static int closed_at_start;

/* A timerfd is an eventfd here. */
static uint64_t alarms_ns[MOST_FDS];

static long kernel(long number, long a, long b, long c, long d, long e, long f)
{
	static long (*libcs)(long, ...);
	if (!libcs)
		libcs = dlsym(RTLD_NEXT, "syscall");
	return libcs(number, a, b, c, d, e, f);
}

static int poll_once(struct pollfd *fds, nfds_t count)
{
	return (int)kernel(SYS_ppoll, (long)fds, (long)count, (long)&(struct timespec){0}, 0, 0, 0);
}

static int closed_fds(void)
{
	struct pollfd fds[MOST_FDS];
	for (int fd = 0; fd < MOST_FDS; fd++)
		fds[fd] = (struct pollfd){.fd = fd};
	poll_once(fds, MOST_FDS);
	int count = 0;
	for (int fd = 0; fd < MOST_FDS; fd++)
		count += fds[fd].revents == POLLNVAL;
	return count;
}

void world_begin(void)
{
	static uint64_t start_ns = NS_PER_S;
	start_ns += world_complaints * NS_PER_S; /* Or the log would begin to leave lines out. */
	clock_ns = start_ns;
	random_state = 1;
	world_complaints = 0;
	memset(alarms_ns, 0, sizeof alarms_ns);
	closed_at_start = closed_fds();
	fibers_are_on = true;
}

void world_end(void)
{
	fibers_are_on = false;
	REQUIRE(fibers_are_gone());
	REQUIRE(closed_fds() == closed_at_start);
}

void world_settle(void)
{
	for (unsigned rounds = 0; fibers_run(); rounds++)
		REQUIRE(rounds < MOST_ROUNDS);
}

void world_pass_time(uint64_t ns)
{
	clock_ns += ns;
}

static uint64_t ns_of(const struct timespec *time)
{
	return time->tv_sec >= (time_t)(NEVER / NS_PER_S)
	               ? NEVER
	               : (uint64_t)time->tv_sec * NS_PER_S + (uint64_t)time->tv_nsec;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved ones. */

/* Looking takes a moment, so that loops which watch the clock end. */
int clock_gettime(clockid_t clock, struct timespec *time)
{
	if (clock != CLOCK_MONOTONIC)
		return (int)kernel(SYS_clock_gettime, clock, (long)time, 0, 0, 0, 0);
	*time = timespec_of(clock_ns += NS_PER_US);
	return 0;
}

int sched_yield(void)
{
	clock_ns += YIELD_NS;
	return 0;
}

int timerfd_create(clockid_t clock, int flags)
{
	(void)clock, (void)flags;
	return eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
}

int timerfd_settime(int fd, int flags, const struct itimerspec *when, struct itimerspec *before)
{
	REQUIRE(fd < MOST_FDS && flags == TFD_TIMER_ABSTIME && !before);
	if (!alarms_ns[fd])
		eventfd_read(fd, &(eventfd_t){0});
	alarms_ns[fd] = ns_of(&when->it_value) ? ns_of(&when->it_value) : NEVER;
	return 0;
}

int close(int fd)
{
	if (fd >= 0 && fd < MOST_FDS)
		alarms_ns[fd] = 0;
	return (int)kernel(SYS_close, fd, 0, 0, 0, 0, 0);
}

/* Returns when the next is due. */
static uint64_t ring_alarms(void)
{
	uint64_t next_ns = NEVER;
	for (int fd = 0; fd < MOST_FDS; fd++) {
		if (alarms_ns[fd] && alarms_ns[fd] <= clock_ns) {
			alarms_ns[fd] = 0;
			eventfd_write(fd, 1);
			fiber_stir();
		} else if (alarms_ns[fd]) {
			next_ns = MIN(next_ns, alarms_ns[fd]);
		}
	}
	return next_ns;
}

/* Only service threads call it, and a busy one must not keep the others from their turns. */
int epoll_wait(int set, struct epoll_event *events, int most, int timeout_ms)
{
	int count;
	uint64_t next_ns = 0;
	do {
		fiber_wait(next_ns);
		next_ns = ring_alarms();
		count = (int)kernel(SYS_epoll_pwait, set, (long)events, most, 0, 0, 0);
	} while (count <= 0 && timeout_ms);
	fiber_stir();
	return count;
}

int ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout, const sigset_t *mask)
{
	(void)mask;
	uint64_t deadline_ns = timeout ? clock_ns + ns_of(timeout) : NEVER;
	int ready;
	AWAIT((ready = poll_once(fds, count)), deadline_ns);
	return ready;
}

int poll(struct pollfd *fds, nfds_t count, int timeout_ms)
{
	struct timespec timeout = timespec_of((uint64_t)timeout_ms * NS_PER_MS);
	return ppoll(fds, count, timeout_ms < 0 ? NULL : &timeout, NULL);
}

static long refuse(int error)
{
	errno = error;
	return -1;
}

static long futex(const volatile uint32_t *word, int operation, uint32_t expected,
                  const struct timespec *time)
{
	if (operation != FUTEX_WAIT && operation != FUTEX_WAIT_BITSET) /* A wake-up, or a probe of memory. */
		return 0;
	uint64_t deadline_ns = !time                     ? NEVER
	                       : operation == FUTEX_WAIT ? clock_ns + MAX(ns_of(time), (uint64_t)LEAST_NAP_NS)
	                                                 : ns_of(time);
	AWAIT(*word != expected, deadline_ns);
	return *word != expected ? 0 : refuse(ETIMEDOUT);
}

/* Whatever a peer or a file has put into it, it is one line. */
static long log_line(const char *line, size_t size)
{
	for (size_t i = 0; i < size; i++)
		REQUIRE(i == size - 1 ? line[i] == '\n' : (unsigned char)line[i] >= ' ');
	world_complaints++;
	return setting_number(SETTING_DEBUG) ? write(STDERR_FILENO, line, size) : (long)size;
}

/* Like libc's, it reads six arguments however many there are. */
__attribute__((no_sanitize("address"))) long syscall(long number, ...)
{
	long a[6];
	va_list arguments;
	va_start(arguments, number);
	for (size_t i = 0; i < COUNT_OF(a); i++)
		a[i] = va_arg(arguments, long);
	va_end(arguments);
	if (number == SYS_futex)
		return futex((uint32_t *)a[0], (int)a[1] & FUTEX_CMD_MASK, (uint32_t)a[2], (void *)a[3]);
	if (number == SYS_membarrier) /* A biased lock would take all fibers for one thread. */
		return refuse(ENOSYS);
	if (number == SYS_sched_getattr)
		return refuse(EPERM);
	if (number == SYS_write && (int)a[0] == STDERR_FILENO)
		return log_line((char *)a[1], (size_t)a[2]);
	if (number == SYS_process_vm_readv || number == SYS_process_vm_writev)
		/* Only a copy between processes has guards around it. */
		return world_copy && a[4] > 1 ? world_copy(number == SYS_process_vm_writev, (void *)a[1],
		                                           (unsigned)a[2], (void *)a[3], (unsigned)a[4])
		                              : refuse(EPERM);
	return kernel(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

/* No input leads to another host, or to a real daemon. */
int connect(int fd, __CONST_SOCKADDR_ARG address, socklen_t size)
{
	const struct sockaddr_un *name = address.__sockaddr_un__;
	REQUIRE(name->sun_family == AF_UNIX ||
	        (name->sun_family == AF_INET &&
	         address.__sockaddr_in__->sin_addr.s_addr == htonl(INADDR_LOOPBACK)));
	if (name->sun_family != AF_UNIX || !*name->sun_path)
		return (int)kernel(SYS_connect, fd, (long)name, size, 0, 0, 0);
	int ends[2];
	REQUIRE(world_daemon && socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0 && dup2(ends[0], fd) == fd);
	close(ends[0]);
	world_daemon(ends[1]);
	return 0;
}

ssize_t getrandom(void *bytes, size_t size, unsigned flags)
{
	(void)flags;
	for (size_t i = 0; i < size; i++)
		((uint8_t *)bytes)[i] = (uint8_t)rand_r(&random_state);
	return (ssize_t)size;
}

int getifaddrs(struct ifaddrs **interfaces)
{
	static struct sockaddr_in address = {.sin_family = AF_INET};
	static struct ifaddrs loopback = {.ifa_name = "lo",
	                                  .ifa_flags = IFF_UP | IFF_RUNNING | IFF_LOOPBACK,
	                                  .ifa_addr = (struct sockaddr *)&address};
	address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	*interfaces = &loopback;
	return 0;
}

void freeifaddrs(struct ifaddrs *interfaces)
{
	(void)interfaces;
}

/* The real one might ask a directory server. */
struct group *getgrnam(const char *name)
{
	static struct group staff = {.gr_gid = 50};
	return strcmp(name, "staff") == 0 ? &staff : NULL;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
