#include "base/mem/share.h"

#include "base/log.h"
#include "base/os/fd.h"
#include "base/os/memory_file.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

uint64_t share_size_limit(void)
{
	struct rlimit limit;
	return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;
}

int share_create(size_t size)
{
	if (size > share_size_limit()) {
		static atomic_flag told = ATOMIC_FLAG_INIT; /* Each connect gets here, and goes on by TCP. */
		if (!atomic_flag_test_and_set_explicit(&told, memory_order_relaxed))
			log_error("shared memory needs a file size limit (ulimit -f) of at least %zu KiB",
			          size / 1024 + 1);
		errno = EFBIG;
		return -1;
	}
	int memory = memory_file_create("dapple");
	if (memory >= 0 && ftruncate(memory, (off_t)size) == 0 && memory_file_seal(memory, false))
		return memory;
	fd_close(memory);
	return -1;
}

void *share_map(int memory, size_t size)
{
	struct stat status;
	if (!memory_file_is_safe(memory, &status))
		return NULL;
	if (status.st_size != (off_t)size) {
		errno = EPROTO;
		return NULL;
	}
	void *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
	if (shared == MAP_FAILED)
		return NULL;
	/* A forked child would keep it alive, and a core dump would fill in every hole. */
	madvise(shared, size, MADV_DONTFORK);
	madvise(shared, size, MADV_DONTDUMP);
	return shared;
}

ssize_t share_send(int socket, const void *packet, size_t size, int memory)
{
	union control control = {
		.header = {.cmsg_len = CMSG_LEN(sizeof memory),
	                   .cmsg_level = SOL_SOCKET,
	                   .cmsg_type = SCM_RIGHTS},
	};
	memcpy(CMSG_DATA(&control.header), &memory, sizeof memory);
	struct msghdr message = {
		.msg_iov = &(struct iovec){(void *)packet, size},
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = memory < 0 ? 0 : CMSG_LEN(sizeof memory),
	};
	return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

ssize_t share_receive(int socket, void *packet, size_t size, int flags, int *memory)
{
	union control control;
	struct msghdr message = {
		.msg_iov = &(struct iovec){packet, size},
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen =
			CMSG_LEN(sizeof *memory), /* No room for a second, so the kernel drops it. */
	};
	*memory = -1;
	ssize_t received = recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC);
	if (received < 0)
		return -1;
	const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
	if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
		memcpy(memory, CMSG_DATA(header), sizeof *memory);
	} else if (message.msg_flags & MSG_CTRUNC) {
		errno = EMFILE;
		return -1;
	}
	return received;
}
