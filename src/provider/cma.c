/* libdaplofa.so.2: RDMA devices, connected by the kernel. Parameters are as in "ib0 0". */
#include "core/adapter/provider.h"
#include "transport/verbs/verbs.h"

void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *parameters)
{
	provider_register(info, (const struct transport_ops *const[MAX_TRANSPORTS]){&cma_transport},
	                  parameters);
}

void dat_provider_fini(const DAT_PROVIDER_INFO *info)
{
	provider_unregister(info);
}
