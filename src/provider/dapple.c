/* libdapple.so.2: the adapters that need no device. */
#include "base/log.h"
#include "core/provider.h"
#include "transport/shm/shm.h"

#include <strings.h>

void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *parameters)
{
	static const struct transport_ops *const shared_memory[MAX_TRANSPORTS] = {&shm_transport};
	if (strcasecmp(parameters, "auto") == 0 || strcasecmp(parameters, "shm") == 0)
		provider_register(info, shared_memory, "");
	else
		log_error("%s: \"%s\" names no transport; give \"auto\" or \"shm\" in dat.conf",
		          info->ia_name, parameters);
}

void dat_provider_fini(const DAT_PROVIDER_INFO *info)
{
	provider_unregister(info);
}
