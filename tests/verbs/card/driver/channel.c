/* Real verbs are no cancellation points, so this makes its system calls itself. */
#include "channel.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

_Atomic uint32_t *completion_counts;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t acknowledgement = PTHREAD_COND_INITIALIZER;
static int calls_fd = -1;
static unsigned channels;

const struct profile *card_profile(void)
{
	return profile_named(getenv(PROFILE_VARIABLE));
}

void use_heap(void)
{
	void *volatile block = malloc(1);
	free(block);
}

static int dial(void)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	snprintf(address.sun_path, sizeof address.sun_path, "%s", getenv(SOCKET_VARIABLE));
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	if (fd < 0 || syscall(SYS_connect, fd, &address, sizeof address) == 0)
		return fd;
	close(fd);
	return -1;
}

static int exchange(int fd, struct call *call)
{
	int before = errno;
	long length;
	while ((length = syscall(SYS_sendto, fd, call, sizeof *call, MSG_NOSIGNAL, NULL, 0)) < 0 &&
	       errno == EINTR)
		continue;
	while (length > 0 && (length = syscall(SYS_recvfrom, fd, call, sizeof *call, 0, NULL, NULL)) < 0 &&
	       errno == EINTR)
		length = 1;
	errno = before;
	return length == sizeof *call ? call->error : EIO;
}

static void lock(void)
{
	pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
	pthread_mutex_unlock(&mutex);
}

int ask(struct call *call)
{
	lock();
	int error = exchange(calls_fd, call);
	unlock();
	return error;
}

static void detach(void)
{
	if (calls_fd >= 0)
		close(calls_fd);
	if (completion_counts)
		munmap((void *)completion_counts, MOST_HANDLES * sizeof *completion_counts);
	calls_fd = -1;
	completion_counts = NULL;
}

static bool attach(void)
{
	char path[PATH_MAX];
	snprintf(path, sizeof path, "%s" COUNTS_SUFFIX, getenv(SOCKET_VARIABLE));
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	void *counts = mmap(NULL, MOST_HANDLES * sizeof *completion_counts, PROT_READ, MAP_SHARED, fd, 0);
	close(fd);
	completion_counts = counts == MAP_FAILED ? NULL : counts;
	calls_fd = completion_counts ? dial() : -1;
	return calls_fd >= 0;
}

static void start_afresh(void)
{
	detach();
	channels = 0;
	unlock();
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(lock, unlock, start_afresh);
}

int channel_open(struct channel *channel)
{
	struct call call = {.verb = OPEN_CHANNEL};
	lock();
	channel->fd = channels || attach() ? dial() : -1;
	int error = channel->fd < 0 ? errno : exchange(channel->fd, &call);
	if (!error)
		channels++;
	else if (!channels)
		detach();
	unlock();
	channel->handle = call.handle;
	return error;
}

void channel_close(const struct channel *channel)
{
	ask(&(struct call){.verb = CLOSE_CHANNEL, .handle = channel->handle});
	close(channel->fd);
	lock();
	if (--channels == 0)
		detach();
	unlock();
}

/* An event may have been withdrawn since its byte was written. */
int channel_take_event(const struct channel *channel, struct call *call)
{
	call->verb = GET_EVENT;
	call->handle = channel->handle;
	for (char byte; read(channel->fd, &byte, 1) == 1;)
		if (ask(call) == 0)
			return 0;
	return -1;
}

int destroy(handle_t handle, const uint32_t *acknowledged)
{
	struct call call = {.verb = DESTROY, .handle = handle};
	int error = ask(&call);
	lock();
	while (!error && acknowledged && *acknowledged < call.count)
		pthread_cond_wait(&acknowledgement, &mutex);
	unlock();
	return error;
}

void acknowledge(uint32_t *acknowledged, uint32_t count)
{
	lock();
	*acknowledged += count;
	pthread_cond_broadcast(&acknowledgement);
	unlock();
}
