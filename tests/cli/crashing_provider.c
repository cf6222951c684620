#include <dat2/udat.h>

#include <dat2/dat_registry.h>
#include <stdlib.h>

void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *parameters);

void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *parameters)
{
	(void)info;
	(void)parameters;
	abort();
}
