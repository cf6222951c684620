/* libdappleofi.so.2: the fabrics that libfabric reaches. Parameters are as in "efa" or "cxi cxi1". */
#include "transport/ofi/ofi.h"
#include "core/adapter/provider.h"
#include "transport/shm/shm.h"

void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *parameters)
{
	static const struct transport_ops *const alone[MAX_TRANSPORTS] = {&ofi_transport.core};
	static const struct transport_ops *const both[MAX_TRANSPORTS] = {&shm_transport.core,
	                                                                 &ofi_transport.core};
	provider_register(info, ofi_is_for_tests(parameters) ? alone : both, parameters);
}

void dat_provider_fini(const DAT_PROVIDER_INFO *info)
{
	provider_unregister(info);
}
