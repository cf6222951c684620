#include "registry/catalog/entry.h"

#include "base/compare.h"

#include <stdlib.h>
#include <string.h>

int info_compare(const DAT_PROVIDER_INFO *a, const DAT_PROVIDER_INFO *b)
{
	int order = compare_numbers(a->dapl_version_major, b->dapl_version_major);
	order = order ?: compare_numbers(a->dapl_version_minor, b->dapl_version_minor);
	order = order ?: compare_numbers(a->is_thread_safe, b->is_thread_safe);
	return order ?: strncmp(a->ia_name, b->ia_name, sizeof a->ia_name);
}

bool entries_append(struct list *entries, const struct ia_entry *entry)
{
	size_t library_size = strlen(entry->library) + 1;
	size_t parameters_size = strlen(entry->parameters) + 1;
	struct ia_entry *copy = malloc(sizeof *copy + library_size + parameters_size);
	if (!copy)
		return false;
	char *strings = (char *)(copy + 1);
	*copy = *entry;
	copy->library = memcpy(strings, entry->library, library_size);
	copy->parameters = memcpy(strings + library_size, entry->parameters, parameters_size);
	list_append(entries, &copy->node);
	return true;
}

void entries_free(struct list *entries)
{
	list_for_each (node, entries)
		free(entry_of(node));
	list_init(entries);
}
