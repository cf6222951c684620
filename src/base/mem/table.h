/*
 * A hash table whose entries are part of what they find. Unlike tdelete(), it calls no free(), so it can be
 * used under a lock. Zeroed, it is empty, and while empty it has no memory.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct table_entry {
	struct table_entry *next;
	uint64_t key;
};

struct table {
	struct table_entry **chains;
	uint32_t size, count;
};

/* False if memory is short. */
bool table_insert(struct table *table, struct table_entry *entry, uint64_t key);

/* Harmless if the entry is in no table. */
void table_remove(struct table *table, const struct table_entry *entry);

/* Several entries may have one key. These give the first and the next, or NULL. */
struct table_entry *table_find(const struct table *table, uint64_t key);
struct table_entry *table_find_next(const struct table_entry *entry);
