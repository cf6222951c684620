/* For providers: how libdat2 loads them, and how they announce their adapters. */
#ifndef _DAT_REGISTRY_H_
#define _DAT_REGISTRY_H_

#include <dat2/udat_redirection.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * A provider library exports these two. The first runs before an adapter's first open, with the parameters
 * from its dat.conf line, and adds a table for it. The second runs after the last close, and removes it.
 */
typedef void (*DAT_PROVIDER_INIT_FUNC)(const DAT_PROVIDER_INFO *info, const char *parameters);
typedef void (*DAT_PROVIDER_FINI_FUNC)(const DAT_PROVIDER_INFO *info);
#define DAT_PROVIDER_INIT_FUNC_NAME dat_provider_init
#define DAT_PROVIDER_FINI_FUNC_NAME dat_provider_fini
#define DAT_PROVIDER_INIT_FUNC_STR "dat_provider_init"
#define DAT_PROVIDER_FINI_FUNC_STR "dat_provider_fini"

/* The table is borrowed until it is removed, which fails while the adapter is open. */
DAT_RETURN dat_registry_add_provider(const DAT_PROVIDER *table, const DAT_PROVIDER_INFO *info);
DAT_RETURN dat_registry_remove_provider(const DAT_PROVIDER *table, const DAT_PROVIDER_INFO *info);

#if DAT_VERSION_MAJOR >= 2
/* Whether two adapters are redundant paths to the same place. */
typedef enum dat_ha_relationship {
	DAT_HA_FALSE,
	DAT_HA_TRUE,
	DAT_HA_UNKNOWN,
	DAT_HA_CONFLICTING,
	DAT_HA_EXTENSION_BASE
} DAT_HA_RELATIONSHIP;

DAT_RETURN dat_registry_providers_related(DAT_NAME_PTR name, DAT_NAME_PTR other_name,
                                          DAT_HA_RELATIONSHIP *relationship);
#endif

#ifdef __cplusplus
}
#endif

#endif
