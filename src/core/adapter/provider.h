/* How a loadable provider joins the core to its transports. */
#pragma once

#include "core/transport.h"

#include <dat2/dat_registry.h>

/*
 * Makes the adapter known to libdat2, for dat_provider_init(). Connections try the transports in order.
 * Unused entries are NULL, and each transport's open() gets `parameters`.
 */
void provider_register(const DAT_PROVIDER_INFO *info,
                       const struct transport_ops *const transports[MAX_TRANSPORTS], const char *parameters);

/* For dat_provider_fini(). */
void provider_unregister(const DAT_PROVIDER_INFO *info);

struct registration {
	DAT_PROVIDER calls;
	DAT_PROVIDER_INFO info;
	const struct transport_ops *transports[MAX_TRANSPORTS];
	struct list node;
	char parameters[];
};

/* To be freed by the caller. NULL if the name is unknown or memory is short. */
struct registration *registration_copy(const char *name);

/* Each provider defines these two, and exports nothing else. */
void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *parameters);
void dat_provider_fini(const DAT_PROVIDER_INFO *info);
