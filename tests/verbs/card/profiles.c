#include "profiles.h"

#include <arpa/inet.h>
#include <string.h>

#define GIB (UINT32_C(1) << 30)
#define WINDOWS IBV_DEVICE_MEM_WINDOW_TYPE_2B

#define MLX5                                                                                                 \
	.max_inline = 828, .max_message = GIB,                                                               \
	.device = {.vendor_id = 0x02c9,                                                                      \
	           .vendor_part_id = 4119,                                                                   \
	           .max_qp = 131072,                                                                         \
	           .max_qp_wr = 32768,                                                                       \
	           .max_sge = 30,                                                                            \
	           .max_sge_rd = 30,                                                                         \
	           .max_cq = 16777216,                                                                       \
	           .max_cqe = 4194303,                                                                       \
	           .max_mr = 16777216,                                                                       \
	           .max_pd = 8388608,                                                                        \
	           .max_qp_rd_atom = 16,                                                                     \
	           .max_qp_init_rd_atom = 16,                                                                \
	           .max_mw = 16777216,                                                                       \
	           .max_srq = 8388608,                                                                       \
	           .max_srq_wr = 32767,                                                                      \
	           .max_srq_sge = 31,                                                                        \
	           .atomic_cap = IBV_ATOMIC_HCA,                                                             \
	           .device_cap_flags = WINDOWS}
#define MLX5_HABITS (PLACES_AT_POLL | DIRECT_VERBS | COUNTS_BLOCKS)

#define IRDMA                                                                                                \
	.max_inline = 101, .max_message = 2 * GIB - 1,                                                       \
	.device = {.vendor_id = 0x8086,                                                                      \
	           .vendor_part_id = 0x1592,                                                                 \
	           .max_qp = 4092,                                                                           \
	           .max_qp_wr = 4063,                                                                        \
	           .max_sge = 13,                                                                            \
	           .max_sge_rd = 13,                                                                         \
	           .max_cq = 8189,                                                                           \
	           .max_cqe = 1048574,                                                                       \
	           .max_mr = 4194302,                                                                        \
	           .max_pd = 262141,                                                                         \
	           .max_qp_rd_atom = 127,                                                                    \
	           .max_qp_init_rd_atom = 255,                                                               \
	           .max_mw = 4194302,                                                                        \
	           .device_cap_flags = WINDOWS}
#define IRDMA_HABITS (READS_FIRST_SEGMENT | FLUSHES_SUCCESSES)

static const struct profile profiles[] = {
	{"mlx4", INFINIBAND, OLD_KERNEL, .max_inline = 912, .max_message = GIB,
         .device = {.vendor_id = 0x02c9,
                    .vendor_part_id = 4099,
                    .max_qp = 393144,
                    .max_qp_wr = 16351,
                    .max_sge = 32,
                    .max_sge_rd = 30,
                    .max_cq = 65408,
                    .max_cqe = 4194303,
                    .max_mr = 524032,
                    .max_pd = 32764,
                    .max_qp_rd_atom = 16,
                    .max_qp_init_rd_atom = 128,
                    .max_srq = 65472,
                    .max_srq_wr = 16383,
                    .max_srq_sge = 31,
                    .atomic_cap = IBV_ATOMIC_HCA,
                    .device_cap_flags = WINDOWS}},
	{"mlx5", INFINIBAND, MLX5_HABITS, MLX5},
	{"mlx5-vf", INFINIBAND, MLX5_HABITS | NEEDS_GRH, MLX5},
	{"mlx5-roce", ROCE, MLX5_HABITS, MLX5},
	{"defective", ROCE, MLX5_HABITS | GARBLES, MLX5},
	{"irdma", ROCE, IRDMA_HABITS, IRDMA},
	{"irdma-iwarp", IWARP, IRDMA_HABITS | CHECKS_EMPTY_WRITES, IRDMA},
	{"bnxt_re", ROCE, LEAVES_ERRNO | FLUSHES_SUCCESSES | FEIGNS_WINDOWS, .max_inline = 96,
         .max_message = GIB,
         .device = {.vendor_id = 0x14e4,
                    .max_qp = 65537,
                    .max_qp_wr = 65407,
                    .max_sge = 6,
                    .max_sge_rd = 6,
                    .max_cq = 65536,
                    .max_cqe = 1048575,
                    .max_mr = 262144,
                    .max_pd = 65536,
                    .max_qp_rd_atom = 126,
                    .max_qp_init_rd_atom = 126,
                    .max_srq = 8192,
                    .max_srq_wr = 65534,
                    .max_srq_sge = 6,
                    .atomic_cap = IBV_ATOMIC_GLOB,
                    .device_cap_flags = WINDOWS}},
	{"cxgb4", IWARP, READS_FIRST_SEGMENT | FLUSHES_SUCCESSES | CHECKS_EMPTY_WRITES | REFUSES_IN_ERROR,
         .max_inline = 280, .max_message = UINT32_MAX,
         .device = {.vendor_id = 0x1425,
                    .max_qp = 32768,
                    .max_qp_wr = 8191,
                    .max_sge = 4,
                    .max_sge_rd = 1,
                    .max_cq = 65536,
                    .max_cqe = 65518,
                    .max_mr = 698352,
                    .max_pd = 65536,
                    .max_qp_rd_atom = 32,
                    .max_qp_init_rd_atom = 32,
                    .max_srq = 64,
                    .max_srq_wr = 8191,
                    .max_srq_sge = 4}},
	{"hns", ROCE, PLACES_AT_POLL | LOWERS_INLINE, .max_inline = 32, .max_message = 2 * GIB,
         .device = {.vendor_id = 0x19e5,
                    .max_qp = 1048576,
                    .max_qp_wr = 32768,
                    .max_sge = 32,
                    .max_sge_rd = 1,
                    .max_cq = 1048576,
                    .max_cqe = 4194304,
                    .max_mr = 1048576,
                    .max_pd = 16777216,
                    .max_qp_rd_atom = 128,
                    .max_qp_init_rd_atom = 128,
                    .max_srq = 1048576,
                    .max_srq_wr = 32768,
                    .max_srq_sge = 64,
                    .atomic_cap = IBV_ATOMIC_HCA}},
	{"qedr", ROCE, FLUSHES_SUCCESSES, .max_inline = 256, .max_message = 2 * GIB,
         .device = {.vendor_id = 0x1077,
                    .max_qp = 8568,
                    .max_qp_wr = 32767,
                    .max_sge = 4,
                    .max_sge_rd = 4,
                    .max_cq = 17136,
                    .max_cqe = 8388480,
                    .max_mr = 131070,
                    .max_pd = 65536,
                    .max_qp_rd_atom = 32,
                    .max_qp_init_rd_atom = 128,
                    .max_srq = 8192,
                    .max_srq_wr = 32767,
                    .max_srq_sge = 4,
                    .atomic_cap = IBV_ATOMIC_GLOB}},
	{"hfi1", INFINIBAND, LOWERS_INLINE, .max_inline = 0, .max_message = 2 * GIB,
         .device = {.vendor_id = 0x1175,
                    .max_qp = 32768,
                    .max_qp_wr = 16383,
                    .max_sge = 96,
                    .max_sge_rd = 96,
                    .max_cq = 131071,
                    .max_cqe = 3145727,
                    .max_mr = 65536,
                    .max_pd = 65535,
                    .max_qp_rd_atom = 16,
                    .max_qp_init_rd_atom = 255,
                    .max_srq = 1024,
                    .max_srq_wr = 131071,
                    .max_srq_sge = 128,
                    .atomic_cap = IBV_ATOMIC_GLOB,
                    .device_cap_flags = IBV_DEVICE_SRQ_RESIZE}},
};

const struct profile *profile_named(const char *name)
{
	for (size_t i = 0; name && i < sizeof profiles / sizeof *profiles; i++)
		if (strcmp(profiles[i].name, name) == 0)
			return &profiles[i];
	return NULL;
}

/* RoCE has each address twice, for v1 and for v2: first the link-local one, then the IPv4 one. */
bool profile_gid(const struct profile *profile, uint32_t index, struct ibv_gid_entry *entry)
{
	bool roce = profile->fabric == ROCE;
	if (index > (roce ? ROCE_IPV4_INDEX : 0))
		return false;
	*entry = (struct ibv_gid_entry){.gid_index = index, .port_num = 1};
	if (roce)
		entry->gid_type = index % 2 ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_ROCE_V1;
	inet_pton(AF_INET6, index < 2 ? "fe80::2:c903:0:1" : "::ffff:127.0.0.1", &entry->gid);
	return true;
}
