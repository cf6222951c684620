#include "base/mem/table.h"

#include "base/mem/dispose.h"

#include <stdlib.h>

enum { FIRST_SIZE = 15 }; /* Sizes stay odd, as a key's lowest bits may be constant. */

static struct table_entry **chain_of(const struct table *table, uint64_t key)
{
	return &table->chains[key % table->size];
}

static void push(struct table *table, struct table_entry *entry)
{
	struct table_entry **chain = chain_of(table, entry->key);
	entry->next = *chain;
	*chain = entry;
}

static bool grow(struct table *table)
{
	struct table grown = {.size = table->size ? 2 * table->size + 1 : FIRST_SIZE, .count = table->count};
	grown.chains = calloc(grown.size, sizeof(struct table_entry *));
	if (!grown.chains)
		return false;
	for (uint32_t i = 0; i < table->size; i++) {
		for (struct table_entry *entry = table->chains[i], *next; entry; entry = next) {
			next = entry->next;
			push(&grown, entry);
		}
	}
	dispose(table->chains);
	*table = grown;
	return true;
}

bool table_insert(struct table *table, struct table_entry *entry, uint64_t key)
{
	if (table->count == table->size && !grow(table))
		return false;
	entry->key = key;
	push(table, entry);
	table->count++;
	return true;
}

void table_remove(struct table *table, const struct table_entry *entry)
{
	if (!table->count)
		return;
	struct table_entry **place = chain_of(table, entry->key);
	while (*place && *place != entry)
		place = &(*place)->next;
	if (!*place)
		return;
	*place = entry->next;
	if (--table->count == 0) {
		dispose(table->chains);
		*table = (struct table){0};
	}
}

static struct table_entry *first_with(struct table_entry *entry, uint64_t key)
{
	while (entry && entry->key != key)
		entry = entry->next;
	return entry;
}

struct table_entry *table_find(const struct table *table, uint64_t key)
{
	return table->count ? first_with(*chain_of(table, key), key) : NULL;
}

struct table_entry *table_find_next(const struct table_entry *entry)
{
	return first_with(entry->next, entry->key);
}
