#include "transport/shm/direct.h"

#include "base/log.h"
#include "base/os/fd.h"
#include "base/os/thread.h"
#include "transport/shm/guard.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	SHARES = 128, /* Of a fragment. The split moves by one at a time. */
	MOST_LEAN = SHARES / 4,
	TASK_TEXT_SIZE = 128,
	USUAL_COPY_NS = 1000000, /* A running peer has finished its share long before. */
};

/* Each piece of the peer's memory costs the kernel as much as 5 KiB of data, so a copy names few. */
enum copy_kind {
	COPY_READ,         /* Guard, data. */
	COPY_WRITE,        /* Guard, data, `writing`. The owner sees for itself whether its guard stayed. */
	COPY_WRITE_ANSWER, /* The same and the guard again, as the owner cannot ask for it anew. */
};

/* Own memory for one copy, from `pieces + 1` on, with a spare entry on either side. */
struct local {
	int count;
	struct iovec pieces[MAX_SEGMENTS + 2];
};

/*
 * The kernel takes the pieces in order. It clears `writing` itself, since a thread that is stopped or frozen
 * during the call stays at its end. Returns whether all was copied.
 */
static bool copy(struct link *link, enum copy_kind kind, struct local *local, const struct exposure *peer,
                 struct iovec data)
{
	const struct iovec guard = {(void *)(uintptr_t)peer->guard, 1};
	const struct iovec remote[] = {guard, data, {(void *)(uintptr_t)peer->writing, 1}, guard};
	uint8_t before = 0, after[2] = {0};
	size_t trailing = kind;
	local->pieces[0] = (struct iovec){&before, 1};
	local->pieces[local->count + 1] = (struct iovec){after, trailing};

	/* Not through libc, where a sanitizer would look at the memory first. */
	long copied = syscall(kind == COPY_READ ? SYS_process_vm_readv : SYS_process_vm_writev,
	                      (long)link->peer, local->pieces, local->count + 2L, remote, 2 + trailing, 0L);
	if (copied < 0 && errno != EFAULT && errno != ENOMEM) {
		log_debug("no direct copies with process %d: %s", link->peer, strerror(errno));
		atomic_store_explicit(&link->may_copy, false, memory_order_relaxed);
	}
	return (size_t)copied == 1 + data.iov_len + trailing;
}

/*
 * An owner that takes memory back unmaps its guard, counts that, and looks at `writing`. So a copy misses the
 * guard; or else a read sees the count change, and a write is seen by the owner.
 */
static bool copy_share(struct channel *channel, enum copy_kind kind, struct local *local,
                       struct exposure peer, uint32_t offset, uint32_t length)
{
	struct link *link = channel->user.link;
	if (!atomic_load_explicit(&link->may_copy, memory_order_relaxed) || offset + length > peer.length)
		return false;
	const struct iovec data = {(void *)(uintptr_t)(peer.address + offset), length};
	if (kind == COPY_READ) {
		uint32_t revocations =
			atomic_load_explicit(&channel->peer->revocations, memory_order_seq_cst);
		bool copied = copy(link, kind, local, &peer, data);
		atomic_thread_fence(memory_order_acquire);
		return copied &&
		       revocations == atomic_load_explicit(&channel->peer->revocations, memory_order_relaxed);
	}

	struct half *own = channel->own;
	atomic_store_explicit(&own->writer, thread_id(), memory_order_release);
	uint32_t mark = htole32(++channel->direct.writes % UINT8_MAX + 1);
	atomic_store_explicit(&own->writing, mark, memory_order_seq_cst);
	bool copied = copy(link, kind, local, &peer, data);
	atomic_store_explicit(&own->writing, 0, memory_order_seq_cst);
	channel_wake_revoker(channel, &own->writing);
	return copied;
}

static void update_exposure(struct channel *channel)
{
	zero_copy_expose(&channel->base, channel->direct.issued || channel->direct.invited);
}

static bool expose(const struct channel *channel, struct exposure *exposure, struct iovec memory)
{
	uint64_t guard = guard_address();
	*exposure = (struct exposure){(uintptr_t)memory.iov_base, memory.iov_len, guard,
	                              (uintptr_t)&channel->peer->writing};
	return guard;
}

bool direct_issue(struct channel *channel, struct direct *direct, struct iovec memory)
{
	struct direct fresh = {0};
	if (!expose(channel, &fresh.requester, memory))
		return false;
	memcpy(direct, &fresh, sizeof fresh);
	channel->direct.issued++;
	update_exposure(channel);
	return true;
}

OUT_OF_LINE void direct_retire(struct channel *channel)
{
	channel->direct.issued--;
	update_exposure(channel);
}

OUT_OF_LINE bool direct_help(struct channel *channel, struct direct *direct, const struct sent *sent)
{
	uint32_t invited = HELP_INVITED;
	if (atomic_load_explicit(&direct->help, memory_order_relaxed) != invited ||
	    !atomic_load_explicit(&channel->user.link->may_copy, memory_order_relaxed) ||
	    !atomic_compare_exchange_strong_explicit(&direct->help, &invited, HELP_TAKEN,
	                                             memory_order_acquire, memory_order_relaxed))
		return false;

	const struct work *work = conn_request(&channel->base.conn, 0);
	struct exposure invitation = direct->responder;
	/* No second look, by which the peer could slip past a check. */
	atomic_signal_fence(memory_order_seq_cst);
	uint32_t share = (uint32_t)MIN(invitation.length, sent->length);
	struct local local;
	local.count = conn_map(&channel->base.conn, work, sent->offset + sent->length - share, share,
	                       local.pieces + 1);
	bool copied = local.count > 0 && copy_share(channel, work->op == OP_READ ? COPY_READ : COPY_WRITE,
	                                            &local, invitation, 0, share);
	atomic_store_explicit(&direct->help, copied ? HELP_DONE : HELP_FAILED, memory_order_release);
	channel_ring(channel);
	return true;
}

/* Returns whether the peer is still writing. */
static bool cancel(struct channel *channel, const struct exposure *exposure)
{
	guard_revoke(exposure->guard);
	atomic_fetch_add_explicit(&channel->own->revocations, 1, memory_order_seq_cst);
	uint32_t writing = atomic_load_explicit(&channel->peer->writing, memory_order_seq_cst);
	if (writing && writing != channel->direct.last_mark) {
		channel->direct.last_mark = writing;
		channel->direct.awaited_ns = now_ns();
	}
	if (writing) {
		channel->direct.awaited = writing;
		channel_note_straggler(channel);
	}
	return writing && direct_still_copies(channel, &(struct shared_futex){0});
}

/* Gives more to the side that finished first, so that neither waits long for the other. */
static void move_split(struct directs *state, bool helper_was_first)
{
	int lean = state->lean + (helper_was_first ? -1 : 1);
	state->lean = (int8_t)MAX(-MOST_LEAN, MIN(lean, MOST_LEAN));
}

static enum outcome locate(struct channel *channel, struct piece piece, uint32_t offset, uint32_t length,
                           struct local *local)
{
	piece.offset += offset;
	piece.address += offset;
	piece.remaining -= offset;
	piece.length = length;
	return responder_locate(&channel->base.conn, &piece, local->pieces + 1, &local->count);
}

static bool invite_help(struct channel *channel, const struct piece *piece, const struct local *share)
{
	struct direct *direct = piece->data;
	if (share->count != 1 || !atomic_load_explicit(&channel->user.link->may_copy, memory_order_relaxed) ||
	    zero_copy_is_catching_up(&channel->base) ||
	    (piece->op != OP_SEND && conn_names_window(&channel->base.conn, piece->key)) ||
	    !expose(channel, &channel->direct.invitation, share->pieces[1]))
		return false;
	direct->responder = channel->direct.invitation;
	atomic_store_explicit(&direct->help, HELP_INVITED, memory_order_release);
	channel_ring(channel);
	return true;
}

static void set_invited(struct channel *channel, bool invited)
{
	channel->direct.invited = invited;
	update_exposure(channel);
}

OUT_OF_LINE enum outcome direct_respond(struct channel *channel, const struct piece *piece, enum step *step)
{
	struct directs *state = &channel->direct;
	struct direct *direct = piece->data;
	uint32_t first =
		piece->length / SHARES * (uint32_t)(SHARES / 2 + state->lean) / SLOT_BYTES * SLOT_BYTES;
	struct local own, other;
	enum outcome outcome = locate(channel, *piece, 0, first, &own);
	if (outcome == OUTCOME_DONE)
		outcome = locate(channel, *piece, first, piece->length - first, &other);
	if (outcome != OUTCOME_DONE)
		return outcome;

	enum copy_kind kind = piece->op == OP_READ ? COPY_WRITE_ANSWER : COPY_READ;
	bool waited = state->invited;
	if (!waited) {
		bool inviting = invite_help(channel, piece, &other);
		state->first_share_copied = copy_share(channel, kind, &own, direct->requester, 0, first);
		uint32_t invited = HELP_INVITED;
		if (inviting &&
		    !atomic_compare_exchange_strong_explicit(&direct->help, &invited, HELP_UNASKED,
		                                             memory_order_relaxed, memory_order_relaxed))
			set_invited(channel, true);
	}

	uint32_t help =
		state->invited ? atomic_load_explicit(&direct->help, memory_order_acquire) : HELP_UNASKED;
	*step = STEP_WAIT;
	if (help == HELP_TAKEN &&
	    (!zero_copy_is_catching_up(&channel->base) || cancel(channel, &state->invitation)))
		return OUTCOME_DONE;
	set_invited(channel, false);
	move_split(state, help == HELP_DONE && !waited);

	/* If the guard has gone meanwhile, the pages that the peer wrote to may have too: see offers.c. */
	bool helped = help == HELP_DONE && state->invitation.guard == guard_address();
	/* A read that was not waited for may yet overwrite whatever is written for it now. */
	bool spoiled = help == HELP_TAKEN && piece->op == OP_READ;
	*step = STEP_DONE;
	if (!state->first_share_copied || spoiled ||
	    (!helped &&
	     !copy_share(channel, kind, &other, direct->requester, first, piece->length - first))) {
		bool may_copy = atomic_load_explicit(&channel->user.link->may_copy, memory_order_relaxed);
		direct->verdict = may_copy ? VERDICT_RESEND : VERDICT_RESEND_ALWAYS;
		*step = STEP_SKIPPED;
	}
	return OUTCOME_DONE;
}

static void cancel_if_within(struct channel *channel, struct exposure exposure, uintptr_t start,
                             size_t length)
{
	if (exposure.address >= start ? exposure.address - start < length
	                              : start - exposure.address < exposure.length)
		cancel(channel, &exposure);
}

void direct_revoke(struct conn *conn, uintptr_t start, size_t length)
{
	struct channel *channel = channel_of(conn);
	const struct outbound *out = &channel->out;
	if (channel->direct.invited)
		cancel_if_within(channel, channel->direct.invitation, start, length);
	for (uint32_t position = out->reaped; channel->direct.issued && position != out->tail;) {
		const struct sent *sent = &out->log[position % RING_SLOTS];
		if (sent->flags & FRAGMENT_DIRECT)
			cancel_if_within(channel,
			                 direct_of(&channel->own->ring[position % RING_SLOTS])->requester,
			                 start, length);
		position += sent->slots;
	}
}

/* Not through libc's cancellation points. The text is empty if it cannot be read. */
static void read_task_file(pid_t process, pid_t thread, const char *name, char text[TASK_TEXT_SIZE])
{
	(void)snprintf(text, TASK_TEXT_SIZE, "/proc/%d/task/%d/%s", process, thread, name);
	int file = (int)syscall(SYS_openat, AT_FDCWD, text, O_RDONLY | O_CLOEXEC);
	long size = file < 0 ? -1 : syscall(SYS_read, file, text, TASK_TEXT_SIZE - 1);
	fd_close(file);
	text[size > 0 ? size : 0] = '\0';
}

/* A write that has yet to begin, or has failed, does not end its mark while its thread is stopped. */
static bool may_be_copying(pid_t process, pid_t thread)
{
	if (syscall(SYS_tgkill, process, thread, 0) != 0 && errno != EPERM)
		return false;
	char text[TASK_TEXT_SIZE];
	read_task_file(process, thread, "stat", text);
	const char *name_end = strrchr(text, ')');
	if (name_end && name_end[1] && name_end[2] && strchr("TtZX", name_end[2]))
		return false;
	/* By its state, a frozen thread cannot be told from one that waits for a page. */
	read_task_file(process, thread, "wchan", text);
	return !strstr(text, "refrigerator") && !strstr(text, "freezer") && !strstr(text, "get_signal");
}

bool direct_still_copies(struct channel *channel, struct shared_futex *futex)
{
	struct directs *state = &channel->direct;
	const struct half *peer = channel->peer;
	if (state->awaited && (atomic_load_explicit(&peer->writing, memory_order_seq_cst) != state->awaited ||
	                       (now_ns() - state->awaited_ns > USUAL_COPY_NS &&
	                        !may_be_copying(channel->user.link->peer,
	                                        atomic_load_explicit(&peer->writer, memory_order_acquire)))))
		state->awaited = 0;
	*futex = (struct shared_futex){&peer->writing, state->awaited};
	return state->awaited;
}
