#include "base/os/rdma_core.h"

#include "base/os/fd.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int (*newer_query_gid)(struct ibv_context *, uint32_t, uint32_t, struct gid_entry *, uint32_t, size_t);
static struct ibv_mr *(*newer_reg_mr)(struct ibv_pd *, void *, size_t, uint64_t, unsigned);
int (*cm_init_qp_attr)(struct rdma_cm_id *, struct ibv_qp_attr *, int *);
int (*cm_establish)(struct rdma_cm_id *);

__attribute__((constructor)) static void find_newer_verbs(void)
{
	newer_query_gid = (__typeof__(newer_query_gid))dlsym(RTLD_DEFAULT, "_ibv_query_gid_ex");
	newer_reg_mr = (__typeof__(newer_reg_mr))dlsym(RTLD_DEFAULT, "ibv_reg_mr_iova2");
	cm_init_qp_attr = (__typeof__(cm_init_qp_attr))dlsym(RTLD_DEFAULT, "rdma_init_qp_attr");
	cm_establish = (__typeof__(cm_establish))dlsym(RTLD_DEFAULT, "rdma_establish");
	(void)dlerror(); /* The program's next one is not to tell of these. */
}

/* A kernel without this file has no RoCE v2. */
static bool gid_is_roce_v2(const struct ibv_context *context, uint8_t port, int index)
{
	char path[PATH_MAX], type[16] = "";
	(void)snprintf(path, sizeof path, "%s/ports/%u/gid_attrs/types/%d", context->device->ibdev_path, port,
	               index);
	int file = open(path, O_RDONLY | O_CLOEXEC);
	bool is_v2 = file >= 0 && read(file, type, sizeof type - 1) > 0 && strstr(type, "v2");
	fd_close(file);
	return is_v2;
}

bool query_gid(struct ibv_context *context, uint8_t port, bool ethernet, int index, struct gid_entry *entry)
{
	if (newer_query_gid)
		return newer_query_gid(context, port, (uint32_t)index, entry, 0, sizeof *entry) == 0;
	if (ibv_query_gid(context, port, index, &entry->gid) != 0 || !entry->gid.global.interface_id)
		return false;
	entry->type = !ethernet                              ? GID_TYPE_IB
	              : gid_is_roce_v2(context, port, index) ? GID_TYPE_ROCE_V2
	                                                     : GID_TYPE_ROCE_V1;
	return true;
}

struct ibv_mr *register_at(struct ibv_pd *pd, void *start, size_t length, uint64_t base, unsigned access)
{
	if (newer_reg_mr)
		return newer_reg_mr(pd, start, length, base, access);
	errno = EOPNOTSUPP;
	return base == (uintptr_t)start ? ibv_reg_mr(pd, start, length, (int)access) : NULL;
}
