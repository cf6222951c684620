/* Regions and windows. */
#include "base/private_ops.h"
#include "dat12/dat1.h"

FROM_LIBDAT2(dat_lmr_create)
FROM_LIBDAT2(dat_lmr_query)
FROM_LIBDAT2(dat_lmr_sync_rdma_read)
FROM_LIBDAT2(dat_lmr_sync_rdma_write)
FROM_LIBDAT2(dat_rmr_bind)
FROM_LIBDAT2(dat_rmr_query)

/* For a call that has gained the argument `added` in 2.0: an error must blame the later ones by their old
 * place. */
static DAT_RETURN without_argument(DAT_RETURN status, DAT_RETURN_SUBTYPE added)
{
	DAT_UINT32 subtype = DAT_GET_SUBTYPE(status);
	return status - (subtype > added && subtype <= DAT_INVALID_ARG10);
}

DAT1(dat_lmr_create, DAT_IA_HANDLE ia, DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION region, DAT_VLEN length,
     DAT_PZ_HANDLE pz, DAT_MEM_PRIV_FLAGS privileges, DAT_LMR_HANDLE *lmr, DAT_LMR_CONTEXT *lmr_context,
     DAT_RMR_CONTEXT *rmr_context, DAT_VLEN *registered_length, DAT_VADDR *registered_address)
{
	DAT_RETURN status =
		v2_dat_lmr_create(ia, type, region, length, pz, privileges, DAT_VA_TYPE_VA, lmr, lmr_context,
	                          rmr_context, registered_length, registered_address);
	return status_down(without_argument(status, DAT_INVALID_ARG7));
}

DAT1(dat_lmr_query, DAT_LMR_HANDLE lmr, unsigned mask, struct dat1_lmr_param *param)
{
	DAT_LMR_PARAM answer = {0};
	DAT_RETURN status = v2_dat_lmr_query(lmr, (DAT_LMR_PARAM_MASK)mask_up(mask, 0x3FF, DAT_LMR_FIELD_ALL),
	                                     param ? &answer : NULL);
	if (status == DAT_SUCCESS && param) {
		COPY_MEMBERS(param, &answer, ia_handle, mem_priv);
		COPY_MEMBERS(param, &answer, lmr_context, rmr_context);
		COPY_MEMBERS(param, &answer, registered_size, registered_address);
	}
	return status_down(status);
}

/* One by one, as there may be any number. */
static DAT_RETURN synchronize(__typeof__(dat_lmr_sync_rdma_read) *call, DAT_IA_HANDLE ia,
                              const struct dat1_lmr_triplet *segments, DAT_VLEN count)
{
	if (!segments || !count)
		return status_down(call(ia, NULL, count));
	DAT_RETURN status = DAT_SUCCESS;
	for (DAT_VLEN i = 0; i < count && status == DAT_SUCCESS; i++) {
		DAT_LMR_TRIPLET segment = segment_up(&segments[i]);
		status = call(ia, &segment, 1);
	}
	return status_down(status);
}

DAT1(dat_lmr_sync_rdma_read, DAT_IA_HANDLE ia, const struct dat1_lmr_triplet *segments, DAT_VLEN count)
{
	return synchronize(v2_dat_lmr_sync_rdma_read, ia, segments, count);
}

DAT1(dat_lmr_sync_rdma_write, DAT_IA_HANDLE ia, const struct dat1_lmr_triplet *segments, DAT_VLEN count)
{
	return synchronize(v2_dat_lmr_sync_rdma_write, ia, segments, count);
}

DAT1(dat_rmr_bind, DAT_RMR_HANDLE rmr, const struct dat1_lmr_triplet *range, DAT_MEM_PRIV_FLAGS privileges,
     DAT_EP_HANDLE ep, DAT_RMR_COOKIE cookie, DAT_COMPLETION_FLAGS flags, DAT_RMR_CONTEXT *rmr_context)
{
	DAT_LMR_TRIPLET segment;
	DAT_LMR_HANDLE lmr = DAT_HANDLE_NULL;
	if (range) {
		if (range->segment_length > UINT32_MAX)
			return DAT_ERROR(DAT_LENGTH_ERROR, DAT_NO_SUBTYPE);
		segment = segment_up(range);
		(void)dat_extension_op(rmr, FIND_REGION_OP, range->lmr_context, &lmr);
	}
	DAT_RETURN status = v2_dat_rmr_bind(rmr, lmr, range ? &segment : NULL, privileges, DAT_VA_TYPE_VA, ep,
	                                    cookie, flags, rmr_context);
	if (status == DAT_ERROR(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_LMR))
		status = DAT_ERROR(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3); /* The range's key is wrong. */
	return status_down(without_argument(without_argument(status, DAT_INVALID_ARG5), DAT_INVALID_ARG2));
}

DAT1(dat_rmr_query, DAT_RMR_HANDLE rmr, unsigned mask, struct dat1_rmr_param *param)
{
	DAT_RMR_PARAM answer = {0};
	DAT_RETURN status = v2_dat_rmr_query(rmr, (DAT_RMR_PARAM_MASK)mask_up(mask, 0x1F, DAT_RMR_FIELD_ALL),
	                                     param ? &answer : NULL);
	const DAT_LMR_TRIPLET *range = &answer.lmr_triplet;
	if (status == DAT_SUCCESS && param)
		*param = (struct dat1_rmr_param){
			answer.ia_handle,
			answer.pz_handle,
			{range->lmr_context, 0, range->virtual_address, range->segment_length},
			answer.mem_priv,
			answer.rmr_context};
	return status_down(status);
}
