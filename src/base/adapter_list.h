/* dat_registry_list_providers(), for callers that want all of them. */
#pragma once

#include <dat2/udat.h>
#include <stdlib.h>

struct adapter_list {
	DAT_PROVIDER_INFO *entries; /* For free(). NULL if memory ran out. */
	DAT_COUNT count;
};

/* Takes that function, as libdat has one of its own by the same name. */
static inline struct adapter_list adapter_list_from(__typeof__(dat_registry_list_providers) *list)
{
	DAT_COUNT count = 0;
	(void)list(0, &count, NULL); /* It fails, and gives the number. */
	struct adapter_list all = {.entries = calloc((size_t)count + 1, sizeof *all.entries)};
	DAT_PROVIDER_INFO **places = calloc((size_t)count + 1, sizeof(DAT_PROVIDER_INFO *));
	for (DAT_COUNT i = 0; all.entries && places && i < count; i++)
		places[i] = &all.entries[i];
	if (!all.entries || !places || list(count, &all.count, places) != DAT_SUCCESS) {
		free(all.entries);
		all = (struct adapter_list){0};
	}
	free(places);
	return all;
}
