#include "core/keys.h"

#include "base/mem/dispose.h"

#include <stdlib.h>
#include <sys/random.h>

static bool resize(struct ia *ia, uint32_t slots)
{
	struct key_table *table = calloc(1, sizeof *table + slots * sizeof *table->slots);
	if (!table)
		return false;
	table->mask = slots - 1;
	table->older = ia->keys;
	for (uint32_t i = 0; table->older && i <= table->older->mask; i++) {
		struct region *region = table->older->slots[i];
		if (region) {
			atomic_init(&table->slots[region->key & table->mask], region);
			table->count++;
		}
	}
	ia->keys = table;
	return true;
}

bool keys_create(struct ia *ia)
{
	return resize(ia, 64);
}

void keys_destroy(struct ia *ia)
{
	for (struct key_table *table = ia->keys, *older; table; table = older) {
		older = table->older;
		dispose(table);
	}
}

bool region_add(struct ia *ia, struct region *region)
{
	struct key_table *table = ia->keys;
	if (table->count > table->mask / 2 && !resize(ia, 2 * (table->mask + 1)))
		return false;
	table = ia->keys;
	uint32_t key = 0;
	while (!key || table->slots[key & table->mask])
		if (getrandom(&key, sizeof key, 0) != sizeof key)
			return false;
	region->key = key;
	table->slots[key & table->mask] = region;
	table->count++;
	return true;
}

void region_revoke(struct domain *domain, const struct region *region)
{
	list_for_each (node, &domain->exposed) {
		struct conn *conn = container_of(node, struct conn, exposed);
		conn->transport->ops->revoke(conn, region->start, region->length);
	}
}

/* Once each domain's lock has been had, every transfer that found the key has finished its piece. */
void region_remove(struct ia *ia, const struct region *region)
{
	struct key_table *table = ia->keys;
	table->slots[region->key & table->mask] = NULL;
	table->count--;
	list_for_each (node, &ia->active_domains) {
		struct domain *domain = container_of(node, struct domain, node);
		biased_lock(&domain->lock);
		region_revoke(domain, region);
		domain_unlock(domain);
	}
}
