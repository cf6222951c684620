/*
 * What old versions of rdma-core lack. The library that runs may be older or newer than its headers, so the
 * newer calls are looked up by name.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

#undef ibv_reg_mr /* The macro may call a newer function. */

/* As enum ibv_gid_type has them, from version 32 on. */
enum gid_type { GID_TYPE_IB, GID_TYPE_ROCE_V1, GID_TYPE_ROCE_V2 };

struct gid_entry {
	union ibv_gid gid;
	uint32_t index, port, type, interface;
};

/* False for an empty place. */
bool query_gid(struct ibv_context *context, uint8_t port, bool ethernet, int index, struct gid_entry *entry);

/* `base` is the address by which transfers name the first byte. Before version 28, it can only be `start`. */
struct ibv_mr *register_at(struct ibv_pd *pd, void *start, size_t length, uint64_t base, unsigned access);

/* Both are NULL before version 23, whose librdmacm moves a queue pair only by itself, as the id's `qp`. */
struct rdma_cm_id;
extern int (*cm_init_qp_attr)(struct rdma_cm_id *id, struct ibv_qp_attr *attributes, int *mask);
extern int (*cm_establish)(struct rdma_cm_id *id);
