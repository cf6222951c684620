#include "soft/keys.h"

#include "base/mem/dispose.h"
#include "base/os/random.h"

#include <stdlib.h>

/* With the IA's lock, under which alone the table and its slots change. */
static struct key_table *current_table(const struct soft *soft)
{
	return atomic_load_explicit(&soft->keys, memory_order_relaxed);
}

static bool resize(struct soft *soft, uint32_t slots)
{
	struct key_table *table = calloc(1, sizeof *table + slots * sizeof *table->slots);
	if (!table)
		return false;
	table->mask = slots - 1;
	table->older = current_table(soft);
	for (uint32_t i = 0; table->older && i <= table->older->mask; i++) {
		struct region *region = atomic_load_explicit(&table->older->slots[i], memory_order_relaxed);
		if (region) {
			atomic_init(&table->slots[region->key & table->mask], region);
			table->count++;
		}
	}
	atomic_store_explicit(&soft->keys, table, memory_order_seq_cst);
	return true;
}

bool keys_create(struct soft *soft)
{
	return resize(soft, 64);
}

void keys_destroy(struct soft *soft)
{
	for (struct key_table *table = current_table(soft), *older; table; table = older) {
		older = table->older;
		dispose(table);
	}
}

bool keys_add(struct soft *soft, struct region *region)
{
	struct key_table *table = current_table(soft);
	if (table->count > table->mask / 2 && !resize(soft, 2 * (table->mask + 1)))
		return false;
	table = current_table(soft);
	uint32_t key = 0;
	while (!key || atomic_load_explicit(&table->slots[key & table->mask], memory_order_relaxed))
		if (!random_fill(&key, sizeof key))
			return false;
	region->key = region->remote_key = key;
	atomic_store_explicit(&table->slots[key & table->mask], region, memory_order_seq_cst);
	table->count++;
	return true;
}

void keys_remove(struct soft *soft, const struct region *region)
{
	struct key_table *table = current_table(soft);
	atomic_store_explicit(&table->slots[region->key & table->mask], NULL, memory_order_seq_cst);
	table->count--;
}

/* NULL if memory is short. Threads in different domains may come at once. */
static _Atomic uint8_t *pages_of(struct soft_region *region)
{
	_Atomic uint8_t *pages = atomic_load_explicit(&region->pages, memory_order_acquire), *made;
	if (pages || !(made = calloc(1, region->region.length / PROBED_BYTES + 2 + sizeof(void *))))
		return pages;
	if (atomic_compare_exchange_strong_explicit(&region->pages, &pages, made, memory_order_acq_rel,
	                                            memory_order_acquire))
		return made;
	dispose((void *)made);
	return pages;
}

OUT_OF_LINE bool region_try_pages(struct region *region, const char *memory, uint32_t length,
                                  enum page_right needed)
{
	if (!length || copies_are_guarded) /* Such a copy finds out for itself. */
		return true;
	_Atomic uint8_t *pages = pages_of(soft_region_of(region));
	size_t page = region_page(region, memory), last = region_page(region, memory + length - 1);
	while (pages && page <= last && atomic_load_explicit(&pages[page], memory_order_relaxed) >= needed)
		page++;
	if (page <= last && !memory_probe(memory, length, needed == PAGE_WRITABLE))
		return false;
	for (; pages && page <= last; page++)
		atomic_store_explicit(&pages[page], (uint8_t)needed, memory_order_relaxed);
	return true;
}
