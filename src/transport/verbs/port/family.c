#include "transport/verbs/port/family.h"

#include <infiniband/mlx5dv.h>
#include <string.h>

enum {
	MELLANOX_VENDOR = 0x02c9,
	HUAWEI_VENDOR = 0x19e5,
	SIW_VENDOR = 0x626d74,
	RXE_VENDOR = 0xffffff,

	/* mlx5's limit counts blocks of 64 bytes. A request takes three, and one for every four segments. */
	MLX5_BLOCKS_PER_REQUEST = 4,
};

struct family family_of(struct ibv_device *device, const struct ibv_device_attr *attributes,
                        const struct ibv_port_attr *port)
{
	uint32_t vendor = attributes->vendor_id;
	return (struct family){
		.mlx5 = mlx5dv_is_supported(device),
		.rxe = vendor == RXE_VENDOR,
		.siw = vendor == SIW_VENDOR,
		.exact_failures = port->link_layer != IBV_LINK_LAYER_ETHERNET || vendor == MELLANOX_VENDOR ||
	                          vendor == HUAWEI_VENDOR || vendor == RXE_VENDOR,
		.places_at_poll = vendor == HUAWEI_VENDOR,
	};
}

int family_deepest_send_queue(const struct family *family, const struct ibv_device_attr *attributes)
{
	return attributes->max_qp_wr / (family->mlx5 ? MLX5_BLOCKS_PER_REQUEST : 1);
}

/*
 * mlx5 would deliver small messages inside their completions, for ibv_poll_cq() to copy. That knows no keys:
 * it would write to a region that has been freed, and take a zero-based region's offset for an address.
 */
struct ibv_qp *family_create_qp(const struct family *family, struct ibv_pd *pd,
                                struct ibv_qp_init_attr *shape)
{
	if (!family->mlx5)
		return ibv_create_qp(pd, shape);
	struct ibv_qp_init_attr_ex extended = {.comp_mask = IBV_QP_INIT_ATTR_PD, .pd = pd};
	memcpy(&extended, shape, offsetof(struct ibv_qp_init_attr_ex, comp_mask));
	struct mlx5dv_qp_init_attr own = {.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS,
	                                  .create_flags = MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE};
	struct ibv_qp *qp = mlx5dv_create_qp(pd->context, &extended, &own);
	shape->cap = extended.cap;
	return qp;
}
