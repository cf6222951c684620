#include "transport/shm/mapped.h"

#include "base/mem/copy.h"
#include "base/mem/dispose.h"
#include "base/os/fd.h"
#include "transport/shm/direct.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PIECE_BYTES = 1024 * 1024 }; /* The most that the owner has to wait for. */

struct mapping {
	uint32_t key;
	struct terms terms;
	void *pages; /* NULL if it could not be mapped. */
	size_t size;
	char *memory;
};

/* Returns OFFERS if there is none. */
static uint32_t find(const struct offers *offers, uint32_t key, uint32_t wanted)
{
	for (uint32_t i = 0; i < OFFER_PROBES; i++)
		if (atomic_load_explicit(&offers->table[(key + i) % OFFERS].key, memory_order_acquire) ==
		    wanted)
			return (key + i) % OFFERS;
	return OFFERS;
}

static void copy_offer(const struct offers *from, struct link *link, uint32_t place)
{
	struct offers *to = &link->shared->offers[link->side];
	if (from->table[place].key)
		to->table[place].terms = from->table[place].terms;
	to->table[place].key = from->table[place].key;
	to->count = from->count;
}

static void announce(const struct offering *offering, uint32_t place)
{
	list_for_each (node, &offering->links->all) {
		struct link *link = container_of(node, struct link, node);
		if (link->has_offers)
			copy_offer(offering->offers, link, place);
	}
}

void offering_add(struct offering *offering, const struct shared_region *region)
{
	if (!offering->offers) {
		offering->block = calloc(1, sizeof(struct offers) + alignof(struct offers));
		if (!offering->block)
			return;
		offering->offers =
			(struct offers *)roundup((uintptr_t)offering->block, alignof(struct offers));
	}
	uint32_t place = find(offering->offers, region->key, 0);
	if (place == OFFERS)
		return;
	struct offer *offer = &offering->offers->table[place];
	offer->terms = (struct terms){
		.rights = region->rights,
		.file = region->place.file,
		.inode = region->place.inode,
		.offset = region->place.offset,
		.zone = region->zone,
		.base = region->base,
		.length = region->length,
	};
	offer->key = region->key;
	offering->offers->count++;
	announce(offering, place);
}

void offering_withdraw(struct offering *offering, uint32_t key)
{
	uint32_t place = offering->offers ? find(offering->offers, key, key) : OFFERS;
	if (place == OFFERS)
		return;
	offering->offers->table[place].key = 0;
	offering->offers->count--;
	announce(offering, place);
}

void offering_show(const struct offering *offering, struct link *link)
{
	for (uint32_t place = 0; place < OFFERS && offering->offers && !link->has_offers; place++)
		if (offering->offers->table[place].key)
			copy_offer(offering->offers, link, place);
	link->has_offers = true;
}

static void unmap(struct mapping *mapping)
{
	if (mapping->pages)
		munmap(mapping->pages, mapping->size);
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
		if (mapping->key && mapping->key != channel->offers->table[place].key)
			unmap(mapping);
	}
}

/* Only a file that cannot shrink, and is long enough, is safe to touch. */
static bool holds(int file, const struct terms *terms)
{
	struct stat status;
	int seals = fcntl(file, F_GET_SEALS);
	return seals >= 0 && seals & F_SEAL_SHRINK && fstat(file, &status) == 0 &&
	       status.st_ino == terms->inode && terms->offset <= (uint64_t)status.st_size &&
	       terms->length <= (uint64_t)status.st_size - terms->offset;
}

/* Opening the owner's descriptor needs less than ptrace's rights, so Yama and seccomp filters allow it. */
static void map(pid_t owner, struct mapping *mapping)
{
	const struct terms *terms = &mapping->terms;
	char path[64];
	(void)snprintf(path, sizeof path, "/proc/%d/fd/%d", owner, terms->file);
	int file =
		fd_own((int)syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
	size_t before = terms->offset % (size_t)getpagesize(), size = before + (size_t)terms->length;
	void *pages = file >= 0 && holds(file, terms) && size >= terms->length
	                      ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file,
	                             (off_t)(terms->offset - before))
	                      : MAP_FAILED;
	fd_close(file);
	if (pages == MAP_FAILED)
		return;
	madvise(pages, size, MADV_DONTFORK);
	mapping->pages = pages;
	mapping->size = size;
	mapping->memory = (char *)pages + before;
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
	const struct offer *offer = &channel->offers->table[place];
	if (unlikely(!is_of(mapping, offer, key))) {
		unmap(mapping);
		unmap_withdrawn(channel);
		mapping->terms = offer->terms;
		atomic_thread_fence(memory_order_seq_cst);
		if (offer->key != key)
			return NULL; /* The terms may be its successor's. */
		mapping->key = key;
		map(channel->port.link->peer, mapping);
	}
	return mapping->pages ? mapping : NULL;
}

/* NULL if the request is not allowed. */
static char *target_of(const struct channel *channel, const struct mapping *mapping, enum op op,
                       uint64_t address, uint32_t length)
{
	const struct terms *terms = &mapping->terms;
	uint64_t offset = address - terms->base;
	bool allowed = terms->zone == channel->peer->zone && terms->rights & right_for(op) &&
	               offset <= terms->length && length <= terms->length - offset &&
	               (op <= OP_READ || (uintptr_t)(mapping->memory + offset) % ATOMIC_BYTES == 0);
	return allowed ? mapping->memory + offset : NULL;
}

/* Returns whether the offer still stands. leave_peer() follows either way. */
static bool enter_peer(struct channel *channel, uint32_t place, uint32_t key)
{
	struct half *own = channel->own;
	atomic_store_explicit(&own->copier, 0, memory_order_relaxed);
	own->copies++; /* The owner withdraws, and then looks at this count; so one of us sees the other. */
	return likely(channel->offers->table[place].key == key) &&
	       likely(channel->peer->ending == ENDING_OPEN);
}

static void leave_peer(struct channel *channel)
{
	_Atomic uint32_t *copies = &channel->own->copies;
	atomic_store_explicit(copies, atomic_load_explicit(copies, memory_order_relaxed) + 1,
	                      memory_order_release);
	if (unlikely(atomic_load_explicit(&channel->peer->revoking, memory_order_relaxed)))
		direct_wake_revoker(channel);
}

/* Returns false, having changed nothing, if a local key is bad. */
static bool move_piece(struct conn *conn, const struct work *work, char *target, uint32_t offset,
                       uint32_t length)
{
	bool last = offset + length == work->length;
	if (work->storage == STORED_INLINE) {
		copy_tail_last(target, work->bytes, length);
		return true;
	}
	if (work->op == OP_READ)
		return conn_scatter(conn, work, offset, target + offset, length, last);
	if (work->op != OP_WRITE) {
		struct iovec result[MAX_SEGMENTS];
		if (conn_map(conn, work, 0, ATOMIC_BYTES, result) < 0)
			return false;
		uint64_t earlier = apply_atomic(work->op, target, work->atomic.operand, work->atomic.compare);
		return conn_scatter(conn, work, 0, &earlier, sizeof earlier, true);
	}
	uint8_t tail[TAIL_BYTES];
	uint32_t body = length - (last ? MIN(length, (uint32_t)TAIL_BYTES) : 0);
	if (!conn_gather(conn, work, offset + body, tail, length - body) ||
	    (body && !conn_gather(conn, work, offset, target + offset, body)))
		return false;
	copy_tail_last(target + offset + body, tail, length - body);
	return true;
}

FAST_PATH OUT_OF_LINE enum mapped mapped_access(struct channel *channel, const struct work *work)
{
	struct requester *requester = &channel->requester;
	uint32_t key = work->remote_key;
	uint32_t place = key && work->length && work->op != OP_WRITE_IMMEDIATE
	                         ? find(channel->offers, key, key)
	                         : OFFERS;
	const struct mapping *mapping = place < OFFERS ? mapping_of(channel, place, key) : NULL;
	char *target =
		mapping ? target_of(channel, mapping, work->op, work->remote_address, work->length) : NULL;
	if (!target)
		return NOT_MAPPED;
	if (requester->reaped != requester->tail)
		return MAPPED_LATER;

	channel->latest_mapping = place;
	channel->conn.mapped_key = key;
	channel->conn.mapped_shift = (uintptr_t)target - (uintptr_t)work->remote_address;
	for (uint32_t offset = 0, length; offset < work->length; offset += length) {
		length = cut(work->length - offset, PIECE_BYTES);
		bool moved = enter_peer(channel, place, key) &&
		             move_piece(&channel->conn, work, target, offset, length);
		leave_peer(channel);
		if (!moved)
			return NOT_MAPPED;
	}
	conn_mark_issued(&channel->conn);
	conn_complete_request(&channel->conn);
	return MAPPED_DONE;
}

FAST_PATH bool mapped_write_now(struct conn *conn, uint64_t address, const void *bytes, uint32_t length)
{
	struct channel *channel = channel_of(conn);
	uint32_t place = channel->latest_mapping, key = conn->mapped_key;
	const struct mapping *mapping = &channel->mappings[place];
	if (unlikely(!is_of(mapping, &channel->offers->table[place], key) || !mapping->pages))
		return false;
	char *target = target_of(channel, mapping, OP_WRITE, address, length);
	if (unlikely(!target))
		return false;
	bool offered = enter_peer(channel, place, key);
	if (likely(offered))
		copy_tail_last(target, bytes, length);
	leave_peer(channel);
	return offered;
}
