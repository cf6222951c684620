/* Protection zones, memory regions, and the table that finds a region by its key. */
#pragma once

#include "core/ia.h"

struct pz {
	struct object object;
	size_t users; /* Guarded by the IA's lock. */
	struct device_zone *device;
};

/* Does not change. The data path reads it under a domain's lock alone: see lmr_destroy(). */
struct lmr {
	struct object object;
	uint32_t key; /* Serves as LMR and as RMR context. */
	DAT_MEM_PRIV_FLAGS rights;
	struct pz *pz;
	uint64_t start, length;
	struct device_region device; /* Such a region has the device's keys, and is not in the table. */
};

/*
 * Keys are random, and drawn until their low bits name a free slot. So a key cannot be guessed, a stale
 * one matches nothing, a look-up is one probe, and no two collide when the table doubles.
 */
struct key_table {
	uint32_t mask;
	struct key_table *older; /* Kept until the IA closes, as a reader may still be in it. */
	_Atomic(struct lmr *) slots[];
};

bool keys_create(struct ia *ia);
void keys_destroy(struct ia *ia);

static inline const struct lmr *lmr_find(const struct ia *ia, uint32_t key)
{
	const struct key_table *table = atomic_load_explicit(&ia->keys, memory_order_acquire);
	const struct lmr *lmr = atomic_load_explicit(&table->slots[key & table->mask], memory_order_acquire);
	return lmr && lmr->key == key ? lmr : NULL;
}

static inline bool lmr_covers(const struct lmr *lmr, uint64_t address, uint64_t length)
{
	uint64_t offset = address - lmr->start;
	return offset <= lmr->length && length <= lmr->length - offset;
}

void pz_destroy(struct object *object);
void lmr_destroy(struct object *object);
