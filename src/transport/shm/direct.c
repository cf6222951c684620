#include "transport/shm/direct.h"

#include "base/log.h"
#include "base/os/fd.h"
#include "base/os/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	COPY_NS = 1000000,            /* A running peer has finished its half long before. */
	LONGEST_COPY_NS = 2000000000, /* For one that can be neither waited out nor seen to be stopped. */
	SHARES = 128,                 /* Of a fragment. The split moves by one at a time. */
	MOST_LEAN = SHARES / 4,
};

OUT_OF_LINE void direct_wake_revoker(struct channel *channel)
{
	syscall(SYS_futex, &channel->own->copies, FUTEX_WAKE, 1);
}

int direct_copy(struct channel *channel, bool to_peer, const struct iovec *local, int count,
                const struct iovec *remote, int remote_count)
{
	struct link *link = channel->port.link;
	if (!link->may_copy)
		return EPERM;
	size_t length = 0;
	for (int i = 0; i < count; i++)
		length += local[i].iov_len;

	struct half *own = channel->own;
	atomic_store_explicit(&own->copier, thread_id(), memory_order_relaxed);
	own->copies++;
	atomic_thread_fence(memory_order_seq_cst);
	/* Not through libc, where a sanitizer would read the iovec first. */
	long copied = syscall(to_peer ? SYS_process_vm_writev : SYS_process_vm_readv, link->peer, local,
	                      count, remote, remote_count, 0);
	int error = copied < 0 ? errno : (size_t)copied == length ? 0 : EFAULT;
	own->copies++;
	if (channel->peer->revoking)
		direct_wake_revoker(channel);

	if (error && error != EFAULT && error != ENOMEM) {
		log_debug("no direct copies with process %d: %s", link->peer, strerror(error));
		link->may_copy = false;
	}
	return error;
}

OUT_OF_LINE void direct_update_exposure(struct channel *channel)
{
	conn_expose(&channel->conn,
	            channel->requester.directs || channel->responder.helped || channel->grants.given);
}

static void set_helped(struct channel *channel, struct direct *direct)
{
	channel->responder.helped = direct;
	direct_update_exposure(channel);
}

uint32_t direct_first_half(const struct channel *channel, uint32_t length)
{
	return length / SHARES * (uint32_t)(SHARES / 2 + channel->responder.lean) / SLOT_BYTES * SLOT_BYTES;
}

/* Gives more to the side that finished first. */
static void move_split(struct responder *responder, bool helper_was_first)
{
	int lean = responder->lean + (helper_was_first ? -1 : 1);
	responder->lean = (int8_t)MAX(-MOST_LEAN, MIN(lean, MOST_LEAN));
}

static int copy_part(struct channel *channel, struct direct *direct, bool is_read, const struct iovec *local,
                     int count, uint32_t offset, uint32_t length)
{
	direct->part = (struct iovec){(void *)((uintptr_t)direct->whole.iov_base + offset), length};
	atomic_thread_fence(memory_order_seq_cst);
	if (atomic_load((_Atomic size_t *)&direct->whole.iov_len) < offset + length)
		return EFAULT;
	return direct_copy(channel, is_read, local, count, &direct->part, 1);
}

enum direct_step direct_respond(struct channel *channel, struct direct *direct, uint32_t length, bool is_read,
                                struct iovec halves[2][MAX_SEGMENTS], const int counts[2])
{
	struct responder *responder = &channel->responder;
	uint32_t first = direct_first_half(channel, length);
	bool waited = responder->helped;
	if (!waited) {
		bool offering = counts[1] == 1 && channel->port.link->may_copy;
		if (offering) {
			direct->offer = halves[1][0];
			direct->help = HELP_OFFERED;
			channel_ring(channel);
		}
		responder->first_half_error =
			copy_part(channel, direct, is_read, halves[0], counts[0], 0, first);
		uint32_t offered = HELP_OFFERED;
		if (offering && !atomic_compare_exchange_strong(&direct->help, &offered, HELP_UNASKED))
			set_helped(channel, direct);
	}
	uint32_t help = responder->helped ? direct->help : HELP_UNASKED;
	if (help == HELP_TAKEN)
		return DIRECT_PENDING;
	set_helped(channel, NULL);
	move_split(responder, help == HELP_DONE && !waited);

	int error = responder->first_half_error;
	if (!error && help != HELP_DONE)
		error = copy_part(channel, direct, is_read, halves[1], counts[1], first, length - first);
	if (!error)
		return DIRECT_COPIED;
	direct->verdict = channel->port.link->may_copy ? VERDICT_RESEND : VERDICT_RESEND_ALWAYS;
	return DIRECT_REFUSED;
}

OUT_OF_LINE bool direct_help(struct channel *channel, struct direct *direct, const struct sent *sent)
{
	uint32_t offered = HELP_OFFERED;
	if (atomic_load_explicit(&direct->help, memory_order_relaxed) != offered ||
	    !channel->port.link->may_copy ||
	    !atomic_compare_exchange_strong(&direct->help, &offered, HELP_TAKEN))
		return false;
	const struct work *work = conn_request(&channel->conn, 0);
	size_t offered_length = atomic_load((_Atomic size_t *)&direct->offer.iov_len);
	uint32_t second = (uint32_t)MIN(offered_length, sent->length);
	struct iovec local[MAX_SEGMENTS];
	int count = conn_map(&channel->conn, work, sent->offset + sent->length - second, second, local);
	bool copied = second && count > 0 &&
	              direct_copy(channel, work->op != OP_READ, local, count, &direct->offer, 1) == 0;
	direct->help = copied ? HELP_DONE : HELP_FAILED;
	channel_ring(channel);
	return true;
}

/* A thread stops only outside system calls. Whatever it calls afterwards finds the iovec emptied. */
static bool may_be_copying(pid_t process, pid_t thread)
{
	if (!thread)
		thread = process;
	if (syscall(SYS_tgkill, process, thread, 0) != 0 && errno != EPERM)
		return false;
	char text[128];
	(void)snprintf(text, sizeof text, "/proc/%d/task/%d/stat", process, thread);
	int file = (int)syscall(SYS_openat, AT_FDCWD, text, O_RDONLY | O_CLOEXEC);
	long size = file < 0 ? -1 : syscall(SYS_read, file, text, sizeof text - 1);
	fd_close(file);
	text[size > 0 ? size : 0] = '\0';
	const char *name_end = strrchr(text, ')');
	return !name_end || !name_end[1] || !name_end[2] || !strchr("TtZX", name_end[2]);
}

void direct_await_copy(struct channel *channel)
{
	struct half *peer = channel->peer;
	channel->own->revoking = 1;
	uint32_t copies = peer->copies;
	uint64_t deadline = now_ns() + LONGEST_COPY_NS;
	while (copies % 2 && peer->copies == copies && now_ns() < deadline) {
		syscall(SYS_futex, &peer->copies, FUTEX_WAIT, copies, &(struct timespec){.tv_nsec = COPY_NS});
		if (peer->copies == copies && !may_be_copying(channel->port.link->peer, peer->copier))
			break;
	}
	channel->own->revoking = 0;
}

bool direct_cancel(struct iovec *piece, uintptr_t start, size_t length)
{
	bool overlaps = ranges_overlap((uintptr_t)piece->iov_base, piece->iov_len, start, length);
	if (overlaps)
		atomic_store((_Atomic size_t *)&piece->iov_len, 0);
	return overlaps;
}

bool direct_take_back(struct channel *channel, uintptr_t start, size_t length)
{
	const struct requester *requester = &channel->requester;
	bool any =
		channel->responder.helped && direct_cancel(&channel->responder.helped->offer, start, length);
	for (uint32_t position = requester->reaped; requester->directs && position != requester->tail;) {
		const struct sent *sent = &requester->log[position % RING_SLOTS];
		struct direct *direct = direct_of(&channel->own->ring[position % RING_SLOTS]);
		if (sent->flags & FRAGMENT_DIRECT && direct_cancel(&direct->whole, start, length)) {
			atomic_store((_Atomic size_t *)&direct->part.iov_len, 0);
			any = true;
		}
		position += sent->slots;
	}
	return any;
}
