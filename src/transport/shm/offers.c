#include "transport/shm/offers.h"

#include "base/sync/mutex.h"
#include "transport/shm/guard.h"

#include <stdlib.h>

/*
 * First for the peer that has to leave. Then for any others in the same allocation, once that is closed, as
 * an access that the move interrupts has to fail. Neither time decides whether a byte can land.
 */
enum { PATIENCE_NS = 10000000 };

static void change_count(struct offers *offers, int change)
{
	atomic_fetch_add_explicit(&offers->count, (uint32_t)change, memory_order_relaxed);
}

void offering_add(struct offering *offering, const struct region *region, const struct file_place *file)
{
	if (region->length > MOST_OFFERED_BYTES || !arena_open(offering->arenas))
		return;
	struct offers *offers = &offering->arenas->own.memory->offers;
	uint32_t place = offers_find(offers, region->key, 0);
	mutex_lock(&offering->mutex, LOCK_OBJECT);
	if (!offering->regions)
		offering->regions = calloc(OFFERS, sizeof *offering->regions);
	bool room = offering->regions && place < OFFERS;
	if (room)
		offering->regions[place] = (struct shared_region){region->start, region->length, *file};
	mutex_unlock(&offering->mutex);
	if (!room)
		return;

	offers->table[place].terms = (struct terms){
		.rights = region->rights,
		.file = file->file,
		.inode = file->inode,
		.offset = file->offset,
		.state_offset = file->state_offset,
		.zone = (uintptr_t)region->pz,
		.base = region->base,
		.length = region->length,
	};
	atomic_store_explicit(&offers->table[place].key, region->key, memory_order_release);
	change_count(offers, 1);
}

uint32_t offering_withdraw(struct offering *offering, uint32_t key)
{
	struct arena_memory *arena = offering->arenas->own.memory;
	uint32_t place = arena && offering->regions ? offers_find(&arena->offers, key, key) : OFFERS;
	if (place < OFFERS) {
		atomic_store_explicit(&arena->offers.table[place].key, 0, memory_order_seq_cst);
		change_count(&arena->offers, -1);
	}
	return place;
}

void offering_await_exit(struct offering *offering, struct channel *channel, uint32_t place)
{
	uint32_t inside = atomic_load_explicit(&channel->peer->inside, memory_order_seq_cst);
	if (!inside || inside == channel->eviction.inside ||
	    (place != ANY_PLACE && inside_place(inside) != place))
		return;

	mutex_lock(&offering->mutex, LOCK_OBJECT);
	struct shared_region region = {0};
	if (offering->regions)
		region = offering->regions[inside_place(inside)];
	mutex_unlock(&offering->mutex);

	/* A piece may run on into the next stretch of that size. */
	uint64_t offset = inside_offset(inside);
	if (offset >= region.length)
		return;
	channel->eviction = (struct eviction){
		.inside = inside,
		.start = (void *)(uintptr_t)(region.start + offset),
		.length = (size_t)MIN(region.length - offset, 2 * (uint64_t)MAX_MAPPED_PIECE),
		.place = region.place,
		.next_state = ALLOCATION_CLOSED,
		.deadline_ns = now_ns() + PATIENCE_NS,
	};
	channel_note_straggler(channel);
}

bool offering_still_copies(struct channel *channel, struct shared_futex *futex)
{
	struct eviction *eviction = &channel->eviction;
	if (atomic_load_explicit(&channel->peer->inside, memory_order_seq_cst) != eviction->inside)
		eviction->inside = 0;

	if (eviction->inside && now_ns() >= eviction->deadline_ns) {
		guard_suspend(); /* A direct copy could have pinned the old pages. */
		eviction->place.withhold(&eviction->place, eviction->start, eviction->length,
		                         eviction->next_state);
		guard_resume();
		if (eviction->next_state == ALLOCATION_MOVED)
			eviction->inside = 0;
		eviction->next_state = ALLOCATION_MOVED;
		eviction->deadline_ns = now_ns() + PATIENCE_NS;
	}
	*futex = (struct shared_futex){&channel->peer->inside, eviction->inside};
	return eviction->inside;
}
