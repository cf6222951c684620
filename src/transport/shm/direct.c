#include "transport/shm/direct.h"

#include "base/log.h"
#include "base/os/fd.h"
#include "base/os/thread.h"
#include "transport/shm/guard.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	SHARES = 128, /* Of a fragment. The split moves by one at a time. */
	MOST_LEAN = SHARES / 4,
	USUAL_COPY_NS = 1000000, /* A running peer has finished its share long before. */
};

/*
 * The kernel takes the remote pieces in order. A write tells the owner that it has begun and that it has
 * ended, by itself and not before or after the call, where this thread could be stopped. The owner unmaps
 * its guard and then looks at that word; so either it sees the word, or the kernel misses the guard.
 */
static long copy(struct channel *channel, bool to_peer, struct iovec *local, int count,
                 const struct exposure *peer, struct iovec data, size_t *expected)
{
	const struct iovec guard = {(void *)(uintptr_t)peer->guard, 1};
	const struct iovec mark = {(void *)(uintptr_t)peer->writing, 1};
	const struct iovec for_read[] = {guard, data, guard},
			   for_write[] = {guard, mark, guard, data, mark, guard};
	uint8_t before[] = {0, (uint8_t)(++channel->direct.writes % UINT8_MAX + 1), 0}, after[2] = {0};
	local[0] = (struct iovec){before, to_peer ? sizeof before : 1};
	local[count + 1] = (struct iovec){after, to_peer ? sizeof after : 1};
	*expected = local[0].iov_len + data.iov_len + local[count + 1].iov_len;

	/* Not through libc, where a sanitizer would look at the memory first. */
	long process = channel->port.link->peer, pieces = count + 2;
	return to_peer ? syscall(SYS_process_vm_writev, process, local, pieces, for_write, 6L, 0L)
	               : syscall(SYS_process_vm_readv, process, local, pieces, for_read, 3L, 0L);
}

/* Own memory for one copy, from `pieces + 1` on, with a spare entry on either side. */
struct local {
	int count;
	struct iovec pieces[MAX_SEGMENTS + 2];
};

static bool copy_share(struct channel *channel, bool to_peer, struct local *local, struct exposure peer,
                       uint32_t offset, uint32_t length)
{
	struct link *link = channel->port.link;
	if (!atomic_load_explicit(&link->may_copy, memory_order_relaxed) || offset + length > peer.length)
		return false;

	struct half *own = channel->own;
	atomic_store_explicit(&own->writer, thread_id(), memory_order_release);
	size_t expected;
	long copied = copy(channel, to_peer, local->pieces, local->count, &peer,
	                   (struct iovec){(void *)(uintptr_t)(peer.address + offset), length}, &expected);
	if (copied < 0 && errno != EFAULT && errno != ENOMEM) {
		log_debug("no direct copies with process %d: %s", link->peer, strerror(errno));
		atomic_store_explicit(&link->may_copy, false, memory_order_relaxed);
	}
	if (to_peer) {
		atomic_store_explicit(&own->writing, 0, memory_order_seq_cst);
		channel_wake_revoker(channel, &own->writing);
	}
	return (size_t)copied == expected;
}

static void update_exposure(struct channel *channel)
{
	zero_copy_expose(&channel->base, channel->direct.issued || channel->direct.offered);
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
	uint32_t offered = HELP_OFFERED;
	if (atomic_load_explicit(&direct->help, memory_order_relaxed) != offered ||
	    !atomic_load_explicit(&channel->port.link->may_copy, memory_order_relaxed) ||
	    !atomic_compare_exchange_strong_explicit(&direct->help, &offered, HELP_TAKEN,
	                                             memory_order_acquire, memory_order_relaxed))
		return false;

	const struct work *work = conn_request(&channel->base.conn, 0);
	struct exposure offer = direct->responder;
	atomic_signal_fence(
		memory_order_seq_cst); /* No second look, by which the peer could slip past a check. */
	uint32_t share = (uint32_t)MIN(offer.length, sent->length);
	struct local local;
	local.count = conn_map(&channel->base.conn, work, sent->offset + sent->length - share, share,
	                       local.pieces + 1);
	bool copied = local.count > 0 && copy_share(channel, work->op != OP_READ, &local, offer, 0, share);
	atomic_store_explicit(&direct->help, copied ? HELP_DONE : HELP_FAILED, memory_order_release);
	channel_ring(channel);
	return true;
}

/* Returns whether the peer is still writing. Its reads do no harm: they fail at the second guard. */
static bool cancel(struct channel *channel, const struct exposure *exposure)
{
	guard_revoke(exposure->guard);
	uint32_t writing = atomic_load_explicit(&channel->peer->writing, memory_order_seq_cst);
	if (writing && writing != channel->direct.awaited) {
		channel->direct.awaited = writing;
		channel->direct.awaited_ns = now_ns();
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

static bool offer_share(struct channel *channel, const struct piece *piece, const struct local *share)
{
	struct direct *direct = piece->data;
	if (share->count != 1 || !atomic_load_explicit(&channel->port.link->may_copy, memory_order_relaxed) ||
	    zero_copy_is_catching_up(&channel->base) ||
	    (piece->op != OP_SEND && conn_names_window(&channel->base.conn, piece->key)) ||
	    !expose(channel, &channel->direct.offer, share->pieces[1]))
		return false;
	direct->responder = channel->direct.offer;
	atomic_store_explicit(&direct->help, HELP_OFFERED, memory_order_release);
	channel_ring(channel);
	return true;
}

static void set_offered(struct channel *channel, bool offered)
{
	channel->direct.offered = offered;
	update_exposure(channel);
}

OUT_OF_LINE enum outcome direct_respond(struct channel *channel, const struct piece *piece,
                                        enum direct_step *step)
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

	bool is_read = piece->op == OP_READ, waited = state->offered;
	if (!waited) {
		bool offering = offer_share(channel, piece, &other);
		state->first_share_copied = copy_share(channel, is_read, &own, direct->requester, 0, first);
		uint32_t offered = HELP_OFFERED;
		if (offering &&
		    !atomic_compare_exchange_strong_explicit(&direct->help, &offered, HELP_UNASKED,
		                                             memory_order_relaxed, memory_order_relaxed))
			set_offered(channel, true);
	}

	uint32_t help =
		state->offered ? atomic_load_explicit(&direct->help, memory_order_acquire) : HELP_UNASKED;
	*step = DIRECT_PENDING;
	if (help == HELP_TAKEN &&
	    (!zero_copy_is_catching_up(&channel->base) || cancel(channel, &state->offer)))
		return OUTCOME_DONE;
	set_offered(channel, false);
	move_split(state, help == HELP_DONE && !waited);

	*step = DIRECT_COPIED;
	if (!state->first_share_copied ||
	    (help != HELP_DONE &&
	     !copy_share(channel, is_read, &other, direct->requester, first, piece->length - first))) {
		bool may_copy = atomic_load_explicit(&channel->port.link->may_copy, memory_order_relaxed);
		direct->verdict = may_copy ? VERDICT_RESEND : VERDICT_RESEND_ALWAYS;
		*step = DIRECT_REFUSED;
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
	if (channel->direct.offered)
		cancel_if_within(channel, channel->direct.offer, start, length);
	for (uint32_t position = out->reaped; channel->direct.issued && position != out->tail;) {
		const struct sent *sent = &out->log[position % RING_SLOTS];
		if (sent->flags & FRAGMENT_DIRECT)
			cancel_if_within(channel,
			                 direct_of(&channel->own->ring[position % RING_SLOTS])->requester,
			                 start, length);
		position += sent->slots;
	}
}

/* A write that failed has not marked its end. If its thread is gone or stopped, it has left the kernel. */
static bool may_be_in_kernel(pid_t process, pid_t thread)
{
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

bool direct_still_copies(struct channel *channel, struct shared_futex *futex)
{
	struct directs *state = &channel->direct;
	const struct half *peer = channel->peer;
	if (state->awaited &&
	    (atomic_load_explicit(&peer->writing, memory_order_seq_cst) != state->awaited ||
	     (now_ns() - state->awaited_ns > USUAL_COPY_NS &&
	      !may_be_in_kernel(channel->port.link->peer,
	                        atomic_load_explicit(&peer->writer, memory_order_acquire)))))
		state->awaited = 0;
	*futex = (struct shared_futex){&peer->writing, state->awaited};
	return state->awaited;
}
