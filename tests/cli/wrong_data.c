/* Linked into a copy of `dapple`, so that its two processes disagree about a few bytes of what they send. */
#include <dat2/udat.h>
#include <string.h>
#include <unistd.h>

__typeof__(dat_lmr_create) __real_dat_lmr_create, __wrap_dat_lmr_create;

DAT_RETURN __wrap_dat_lmr_create(DAT_IA_HANDLE ia, DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION region,
                                 DAT_VLEN length, DAT_PZ_HANDLE pz, DAT_MEM_PRIV_FLAGS privileges,
                                 DAT_VA_TYPE va_type, DAT_LMR_HANDLE *lmr, DAT_LMR_CONTEXT *lmr_context,
                                 DAT_RMR_CONTEXT *rmr_context, DAT_VLEN *size, DAT_VADDR *address)
{
	/* The source is the region's first half: spoil a large message's middle, or the first small one. */
	pid_t pid = getpid();
	memcpy((char *)region.for_va + (length > 1 << 20 ? length / 4 : 0), &pid, sizeof pid);
	return __real_dat_lmr_create(ia, type, region, length, pz, privileges, va_type, lmr, lmr_context,
	                             rmr_context, size, address);
}
