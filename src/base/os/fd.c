#include "base/os/fd.h"

#include "base/sync/cancel.h"
#include "base/sync/process_lock.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MOST_FDS = 1 << 20 }; /* The kernel's default for fs.nr_open. */

static bool owned[MOST_FDS];
static int highest = -1;

static void close_in_child(void)
{
	for (; highest >= 0; highest--) {
		if (owned[highest])
			syscall(SYS_close, highest);
		owned[highest] = false;
	}
}

RANKED_PROCESS_LOCK(LOCK_DESCRIPTORS, close_in_child())

int fd_own(int fd)
{
	if (fd >= 0 && fd < MOST_FDS) {
		lock();
		owned[fd] = true;
		if (fd > highest)
			highest = fd;
		unlock();
	}
	return fd;
}

void fd_close(int fd)
{
	if (fd < 0)
		return;
	int saved_errno = errno;
	struct cancellation cancellation = cancellation_forbid();
	lock();
	if (fd < MOST_FDS)
		owned[fd] = false;
	close(fd); /* Through libc, or ThreadSanitizer takes the number's next user for a rival. */
	unlock();
	cancellation_restore(cancellation);
	errno = saved_errno;
}
