#include "core/keys.h"

#include "base/mem/dispose.h"

#include <stdlib.h>
#include <sys/random.h>

/* With the IA's lock, under which alone the table and its slots change. */
static struct key_table *current_table(const struct ia *ia)
{
	return atomic_load_explicit(&ia->keys, memory_order_relaxed);
}

static bool resize(struct ia *ia, uint32_t slots)
{
	struct key_table *table = calloc(1, sizeof *table + slots * sizeof *table->slots);
	if (!table)
		return false;
	table->mask = slots - 1;
	table->older = current_table(ia);
	for (uint32_t i = 0; table->older && i <= table->older->mask; i++) {
		struct region *region = atomic_load_explicit(&table->older->slots[i], memory_order_relaxed);
		if (region) {
			atomic_init(&table->slots[region->key & table->mask], region);
			table->count++;
		}
	}
	atomic_store_explicit(&ia->keys, table, memory_order_seq_cst);
	return true;
}

bool keys_create(struct ia *ia)
{
	return resize(ia, 64);
}

void keys_destroy(struct ia *ia)
{
	for (struct key_table *table = current_table(ia), *older; table; table = older) {
		older = table->older;
		dispose(table);
	}
}

bool region_add(struct ia *ia, struct region *region)
{
	struct key_table *table = current_table(ia);
	if (table->count > table->mask / 2 && !resize(ia, 2 * (table->mask + 1)))
		return false;
	table = current_table(ia);
	uint32_t key = 0;
	while (!key || atomic_load_explicit(&table->slots[key & table->mask], memory_order_relaxed))
		if (getrandom(&key, sizeof key, 0) != sizeof key)
			return false;
	region->key = key;
	atomic_store_explicit(&table->slots[key & table->mask], region, memory_order_seq_cst);
	table->count++;
	return true;
}

/* Windows are never exposed. */
static bool revoke_in(struct domain *domain, const void *argument)
{
	const struct region *region = argument;
	if (!region->window) {
		list_for_each (node, &domain->exposed) {
			struct conn *conn = container_of(node, struct conn, exposed);
			conn->transport->ops->revoke(conn, region->start, region->length);
		}
	}
	return !list_empty(&domain->exposed) || !list_empty(&domain->unwatched);
}

/* Once each busy domain's lock has been had, every transfer that found the key has finished its piece. */
void region_remove(struct ia *ia, struct region *region)
{
	struct key_table *table = current_table(ia);
	atomic_store_explicit(&table->slots[region->key & table->mask], NULL, memory_order_seq_cst);
	table->count--;
	busy_domains_visit(ia, revoke_in, region);
	dispose((void *)atomic_load_explicit(&region->pages, memory_order_relaxed));
}

/* NULL if memory is short. Threads in different domains may come at once. */
static _Atomic uint8_t *pages_of(struct region *region)
{
	_Atomic uint8_t *pages = atomic_load_explicit(&region->pages, memory_order_acquire), *made;
	if (pages || !(made = calloc(1, region->length / PROBED_BYTES + 2 + sizeof(void *))))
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
	_Atomic uint8_t *pages = pages_of(region);
	size_t page = region_page(region, memory), last = region_page(region, memory + length - 1);
	while (pages && page <= last && atomic_load_explicit(&pages[page], memory_order_relaxed) >= needed)
		page++;
	if (page <= last && !memory_probe(memory, length, needed == PAGE_WRITABLE))
		return false;
	for (; pages && page <= last; page++)
		atomic_store_explicit(&pages[page], (uint8_t)needed, memory_order_relaxed);
	return true;
}
