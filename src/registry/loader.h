/* The adapters whose providers are loaded. The first user of one loads it, and the last unloads it. */
#pragma once

#include "base/list.h"

#include <dat2/dat_registry.h>

/* Made by dat_registry_add_provider() and freed by dat_registry_remove_provider(), which users hold off. */
struct loaded_adapter {
	/* Fixed at creation. */
	DAT_PROVIDER_INFO info;
	const DAT_PROVIDER *table;

	/* Private to loader.c. */
	struct list node;
	size_t users;
	void *library; /* Owned; NULL if the program added the table itself. */
	DAT_PROVIDER_FINI_FUNC fini;
};

/* Reports the cause of a failure. */
DAT_RETURN adapter_acquire(const DAT_PROVIDER_INFO *wanted, struct loaded_adapter **adapter);

void adapter_release(struct loaded_adapter *adapter);
