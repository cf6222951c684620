/* libdaploucm.so.2: RDMA devices, connected by datagrams. Parameters are as in "mlx5_0 1". */
#include "core/adapter/provider.h"
#include "transport/verbs/verbs.h"

void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *parameters)
{
	provider_register(info, (const struct transport_ops *const[MAX_TRANSPORTS]){&ucm_transport},
	                  parameters);
}

void dat_provider_fini(const DAT_PROVIDER_INFO *info)
{
	provider_unregister(info);
}
