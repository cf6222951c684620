#include "transport/shm/mapped.h"

#include "base/mem/copy.h"
#include "base/mem/dispose.h"
#include "base/os/fd.h"
#include "base/os/memory_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

struct mapping {
	uint32_t key;
	struct terms terms;
	void *pages; /* NULL if it could not be mapped. */
	size_t size;
	char *memory;
	_Atomic uint32_t *state; /* enum allocation_state */
};

static const struct offers *offers_of(const struct channel *channel)
{
	return &link_peer_arena(channel->user.link)->memory->offers;
}

static uint32_t key_at(const struct channel *channel, uint32_t place)
{
	return atomic_load_explicit(&offers_of(channel)->table[place].key, memory_order_seq_cst);
}

static void unmap(struct mapping *mapping)
{
	if (mapping->pages)
		munmap(mapping->pages, mapping->size);
	if (mapping->state)
		munmap((void *)mapping->state, sizeof *mapping->state);
	*mapping = (struct mapping){0};
}

void mapped_unmap_all(struct channel *channel)
{
	for (uint32_t place = 0; place < OFFERS && channel->mappings; place++)
		if (channel->mappings[place].key)
			unmap(&channel->mappings[place]);
	dispose(channel->mappings);
}

/* Nothing tells of a withdrawal, so this is done whenever a mapping is about to be added. */
static void unmap_withdrawn(struct channel *channel)
{
	for (uint32_t place = 0; place < OFFERS; place++) {
		struct mapping *mapping = &channel->mappings[place];
		if (mapping->key && mapping->key != key_at(channel, place))
			unmap(mapping);
	}
}

/* Only a file that cannot shrink, and is long enough, is safe to touch. */
static bool holds(int file, const struct terms *terms)
{
	struct stat status;
	return memory_file_is_safe(file, &status) && status.st_ino == terms->inode &&
	       terms->state_offset < terms->offset && terms->offset <= (uint64_t)status.st_size &&
	       terms->length <= (uint64_t)status.st_size - terms->offset;
}

static void *map_part(int file, uint64_t offset, size_t size)
{
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, (off_t)offset);
	if (pages == MAP_FAILED)
		return NULL;
	madvise(pages, size, MADV_DONTFORK);
	return pages;
}

/* Opening the owner's descriptor needs less than ptrace's rights, so Yama and seccomp filters allow it. */
static void map(pid_t owner, struct mapping *mapping)
{
	const struct terms *terms = &mapping->terms;
	char path[64];
	(void)snprintf(path, sizeof path, "/proc/%d/fd/%d", owner, terms->file);
	int file =
		fd_own((int)syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));

	size_t before = terms->offset % (size_t)getpagesize();
	mapping->size = before + (size_t)terms->length;
	if (file >= 0 && holds(file, terms) && mapping->size >= terms->length)
		mapping->state = map_part(file, terms->state_offset, sizeof *mapping->state);
	if (mapping->state && (mapping->pages = map_part(file, terms->offset - before, mapping->size)))
		mapping->memory = (char *)mapping->pages + before;
	fd_close(file);
}

/* The key alone would not do: it comes round again in the end, maybe for other pages. */
static bool is_of(const struct mapping *mapping, const struct offer *offer, uint32_t key)
{
	return mapping->key == key && mapping->terms.offset == offer->terms.offset;
}

/* NULL if the offer cannot be used. */
static const struct mapping *mapping_of(struct channel *channel, uint32_t place, uint32_t key)
{
	if (!channel->mappings)
		channel->mappings = calloc(OFFERS, sizeof(struct mapping));
	if (!channel->mappings)
		return NULL;
	struct mapping *mapping = &channel->mappings[place];
	const struct offer *offer = &offers_of(channel)->table[place];
	if (unlikely(!is_of(mapping, offer, key))) {
		unmap(mapping);
		unmap_withdrawn(channel);
		mapping->terms = offer->terms;
		atomic_thread_fence(memory_order_seq_cst);
		if (key_at(channel, place) != key)
			return NULL; /* The terms may be its successor's. */
		mapping->key = key;
		map(channel->user.link->peer, mapping);
	}
	return mapping->pages ? mapping : NULL;
}

/* NULL if the request is not allowed. */
static char *target_of(const struct channel *channel, const struct mapping *mapping, enum op op,
                       uint64_t address, uint32_t length)
{
	const struct terms *terms = &mapping->terms;
	uint64_t offset = address - terms->base;
	bool allowed = terms->zone == atomic_load_explicit(&channel->peer->zone, memory_order_relaxed) &&
	               terms->rights & right_for(op) && offset <= terms->length &&
	               length <= terms->length - offset &&
	               (op <= OP_READ || (uintptr_t)(mapping->memory + offset) % ATOMIC_BYTES == 0);
	return allowed ? mapping->memory + offset : NULL;
}

static enum allocation_state state_of(const struct mapping *mapping)
{
	return atomic_load_explicit(mapping->state, memory_order_seq_cst);
}

/* Returns whether the offer still stands. leave() follows either way. */
static bool enter(struct channel *channel, uint32_t place, const char *target)
{
	const struct mapping *mapping = &channel->mappings[place];
	/* The owner withdraws, and then looks at this word; so one of us sees the other. */
	atomic_store_explicit(&channel->own->inside, inside_at(place, (uint64_t)(target - mapping->memory)),
	                      memory_order_seq_cst);
	return likely(key_at(channel, place) == mapping->key) &&
	       likely(atomic_load_explicit(&channel->peer->ending, memory_order_seq_cst) == ENDING_OPEN) &&
	       likely(state_of(mapping) == ALLOCATION_OPEN);
}

/* Whether the owner has had all that was stored so far. It closes long before it moves, so only that is
 * fenced. */
static bool is_in_place(const struct mapping *mapping)
{
	atomic_signal_fence(memory_order_seq_cst);
	if (likely(atomic_load_explicit(mapping->state, memory_order_relaxed) == ALLOCATION_OPEN))
		return true;
	atomic_thread_fence(memory_order_seq_cst);
	return state_of(mapping) != ALLOCATION_MOVED;
}

static void leave(struct channel *channel)
{
	atomic_store_explicit(&channel->own->inside, 0, memory_order_release);
	channel_wake_revoker(channel, &channel->own->inside);
}

/* Returns false if the request has to take the ring after all. Then its tail has not landed. */
static bool move_piece(struct conn *conn, const struct work *work, const struct mapping *mapping,
                       char *target, uint32_t offset, uint32_t length)
{
	bool last = offset + length == work->length;
	if (work->op > OP_READ) {
		struct iovec result[MAX_SEGMENTS];
		/* Beforehand, as it must not be done twice. */
		if (conn_map(conn, work, 0, ATOMIC_BYTES, result) < 0)
			return false;
		uint64_t earlier = apply_atomic(work->op, target, work->atomic.operand, work->atomic.compare);
		channel_of(conn)->out.lost_write =
			!conn_scatter(conn, work, 0, &earlier, sizeof earlier, true);
		return true;
	}

	uint8_t tail[TAIL_BYTES];
	uint32_t body = length - (last ? MIN(length, (uint32_t)TAIL_BYTES) : 0), rest = length - body;
	if (work->op == OP_READ) {
		memcpy(tail, target + body, rest);
		return (!body || conn_scatter(conn, work, offset, target, body, false)) &&
		       is_in_place(mapping) && conn_scatter(conn, work, offset + body, tail, rest, last);
	}
	if (!conn_gather(conn, work, offset + body, tail, rest) ||
	    (body && !conn_gather(conn, work, offset, target, body)) || !is_in_place(mapping))
		return false;
	copy_tail_last(target + body, tail, rest);
	return true;
}

FAST_PATH OUT_OF_LINE enum mapped mapped_access(struct channel *channel, const struct work *work,
                                                uint32_t *moved)
{
	struct outbound *out = &channel->out;
	if (unlikely(out->lost_write))
		return MAPPED_LOST;
	uint32_t key = work->remote_key;
	uint32_t place = key && work->length && work->op != OP_WRITE_IMMEDIATE
	                         ? offers_find(offers_of(channel), key, key)
	                         : OFFERS;
	const struct mapping *mapping = place < OFFERS ? mapping_of(channel, place, key) : NULL;
	char *target =
		mapping ? target_of(channel, mapping, work->op, work->remote_address, work->length) : NULL;
	if (!target)
		return NOT_MAPPED;
	if (out->reaped != out->tail)
		return MAPPED_LATER;
	channel->latest_mapping = place;
	channel->base.mapped_key = key;
	channel->base.mapped_shift = (uintptr_t)target - (uintptr_t)work->remote_address;

	uint32_t offset = out->mapped, length = cut(work->length - offset, MAX_MAPPED_PIECE);
	bool last = offset + length == work->length;
	bool done = enter(channel, place, target + offset) &&
	            move_piece(&channel->base.conn, work, mapping, target + offset, offset, length);
	bool lost = done && last && work->op != OP_READ && (!is_in_place(mapping) || out->lost_write);
	leave(channel);
	if (!done || lost)
		return done ? MAPPED_LOST : NOT_MAPPED;

	conn_count_mapped(&channel->base.conn, work->op, length);
	*moved += length;
	out->mapped = last ? 0 : offset + length;
	if (last) {
		conn_mark_issued(&channel->base.conn);
		conn_complete_requests(&channel->base.conn, 1);
	}
	return MAPPED_MOVED;
}

FAST_PATH bool mapped_write_now(struct conn *conn, uint64_t address, const void *bytes, uint32_t length)
{
	struct channel *channel = channel_of(conn);
	uint32_t place = channel->latest_mapping;
	const struct mapping *mapping = &channel->mappings[place];
	if (unlikely(!is_of(mapping, &offers_of(channel)->table[place], channel->base.mapped_key) ||
	             !mapping->pages))
		return false;
	char *target = target_of(channel, mapping, OP_WRITE, address, length);
	if (unlikely(!target))
		return false;
	bool done = enter(channel, place, target);
	if (likely(done)) {
		copy_tail_last(target, bytes, length);
		if (unlikely(!is_in_place(mapping))) {
			channel->out.lost_write = true;
			done = false;
		}
	}
	leave(channel);
	if (likely(done))
		conn_count_mapped(conn, OP_WRITE, length);
	return done;
}
