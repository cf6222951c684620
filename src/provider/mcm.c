/* libdaplomcm.so.2: RDMA through mpxyd, or in its protocol on a device of one's own. */
#include "transport/mcm/mcm.h"
#include "core/adapter/provider.h"

void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *parameters)
{
	provider_register(info, (const struct transport_ops *const[MAX_TRANSPORTS]){&mcm_transport.core},
	                  parameters);
}

void dat_provider_fini(const DAT_PROVIDER_INFO *info)
{
	provider_unregister(info);
}
