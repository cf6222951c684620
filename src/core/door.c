#include "core/door.h"

#include "base/mem/dispose.h"
#include "base/mem/share.h"
#include "base/os/fd.h"
#include "core/ia.h"
#include "core/monitor.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/un.h>
#include <unistd.h>

enum { BACKLOG = 8 };

static bool memory_is_private(void)
{
	char scope = '0';
	int file = open("/proc/sys/kernel/yama/ptrace_scope", O_RDONLY | O_CLOEXEC);
	bool yama = file >= 0 && read(file, &scope, 1) == 1 && scope != '0';
	fd_close(file);
	return yama || prctl(PR_GET_DUMPABLE) != 1;
}

/*
 * The IA's lock keeps every struct in place. What the data path is changing meanwhile is read as it is from
 * outside, word by word: taking a domain's lock would stall the program, or wait for it if it is stuck.
 */
__attribute__((no_sanitize("thread"))) static bool read_own(const struct view *view, void *to,
                                                            const void *from, size_t size)
{
	(void)view;
	typedef uintptr_t __attribute__((may_alias)) word;
	for (size_t i = 0; i < size / sizeof(word); i++)
		((word *)to)[i] = ((const volatile word *)from)[i];
	return true;
}

static void send_snapshot(const struct monitor *monitor, int caller)
{
	struct snapshot *snapshot = snapshot_take(&(struct view){read_own}, monitor);
	if (!snapshot)
		return;
	uint64_t size = snapshot_size(snapshot->row_count);
	int memory = share_create(size);
	if (memory >= 0 && write(memory, snapshot, size) == (ssize_t)size)
		share_send(caller, &size, sizeof size, memory);
	fd_close(memory);
	dispose(snapshot);
}

static void answer(struct watch *door, uint32_t events)
{
	(void)events;
	for (int i = 0; i <= BACKLOG; i++) {
		int caller = fd_own(accept4(door->fd, NULL, NULL, SOCK_CLOEXEC));
		if (caller < 0)
			return;
		struct ucred who;
		if (getsockopt(caller, SOL_SOCKET, SO_PEERCRED, &who, &(socklen_t){sizeof who}) == 0 &&
		    (who.uid == geteuid() || who.uid == 0))
			send_snapshot(container_of(door, struct monitor, door), caller);
		fd_close(caller);
	}
}

void door_offer(struct ia *ia)
{
	struct monitor *monitor = ia->monitor;
	if (monitor->door_considered)
		return;
	monitor->door_considered = true;
	if (!memory_is_private())
		return;
	struct sockaddr_un name = {.sun_family = AF_UNIX};
	int length = snprintf(name.sun_path + 1, sizeof name.sun_path - 1, DOOR_PREFIX "%d-%llu", getpid(),
	                      (unsigned long long)now_ns());
	socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
	struct watch *door = &monitor->door;
	door->ready = answer;
	door->fd = fd_own(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
	/* By edge, so that a caller for whom there is no descriptor does not keep the thread awake. */
	if (door->fd < 0 || bind(door->fd, (struct sockaddr *)&name, size) != 0 ||
	    listen(door->fd, BACKLOG) != 0 || watch_add(&ia->loop, door, EPOLLIN | EPOLLET) != 0)
		watch_close(&ia->loop, door);
}
