/* Preloaded, it hides the functions that rdma-core 22, of CentOS 7, did not have. */
#include <dlfcn.h>
#include <string.h>

#ifdef __x86_64__
#define FIRST_GLIBC "GLIBC_2.2.5"
#else
#define FIRST_GLIBC "GLIBC_2.17"
#endif

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved. */
void *dlsym(void *library, const char *name)
{
	if (strcmp(name, "_ibv_query_gid_ex") == 0 || strcmp(name, "ibv_reg_mr_iova2") == 0 ||
	    strcmp(name, "rdma_establish") == 0 || strcmp(name, "rdma_init_qp_attr") == 0)
		return NULL;
	return ((__typeof__(dlsym) *)dlvsym(RTLD_NEXT, "dlsym", FIRST_GLIBC))(library, name);
}
