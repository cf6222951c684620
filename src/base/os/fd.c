#include "base/os/fd.h"
#include "base/sync/mutex.h"

#include "base/sync/cancel.h"

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MOST_FDS = 1 << 20 }; /* The kernel's default for fs.nr_open. */

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static bool owned[MOST_FDS];
static int highest = -1;

static void lock_for_fork(void)
{
	pthread_mutex_lock(&mutex);
}

static void unlock_after_fork(void)
{
	pthread_mutex_unlock(&mutex);
}

static void close_in_child(void)
{
	for (; highest >= 0; highest--) {
		if (owned[highest])
			syscall(SYS_close, highest);
		owned[highest] = false;
	}
	unlock_after_fork();
}

/* First, so that a fork takes this lock last. */
__attribute__((constructor(101))) static void watch_forks(void)
{
	pthread_atfork(lock_for_fork, unlock_after_fork, close_in_child);
}

int fd_own(int fd)
{
	if (fd >= 0 && fd < MOST_FDS) {
		mutex_lock(&mutex, LOCK_DESCRIPTORS);
		owned[fd] = true;
		if (fd > highest)
			highest = fd;
		mutex_unlock(&mutex);
	}
	return fd;
}

void fd_close(int fd)
{
	if (fd < 0)
		return;
	int saved_errno = errno;
	struct cancellation cancellation = cancellation_forbid();
	mutex_lock(&mutex, LOCK_DESCRIPTORS);
	if (fd < MOST_FDS)
		owned[fd] = false;
	close(fd); /* Through libc, or ThreadSanitizer takes the number's next user for a rival. */
	mutex_unlock(&mutex);
	cancellation_restore(cancellation);
	errno = saved_errno;
}
