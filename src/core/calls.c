#include "core/calls.h"

/*
 * Calls that the old library exported but never implemented, with its codes. Each checks its handle.
 * Those that it did not export either have no entry.
 */

static DAT_RETURN missing(DAT_HANDLE handle, enum kind kind, DAT_RETURN bad_handle)
{
	return object_is(handle, kind) ? NOT_IMPLEMENTED : bad_handle;
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(readability-non-const-parameter): the table gives the types. */

static DAT_RETURN cr_handoff(DAT_CR_HANDLE cr, DAT_CONN_QUAL qualifier)
{
	return missing(cr, KIND_CR, BAD_HANDLE(_CR));
}

static DAT_RETURN ep_recv_query(DAT_EP_HANDLE ep, DAT_COUNT *allocated, DAT_COUNT *span)
{
	return missing(ep, KIND_EP, BAD_HANDLE(_EP));
}

static DAT_RETURN ep_set_watermark(DAT_EP_HANDLE ep, DAT_COUNT soft, DAT_COUNT hard)
{
	return missing(ep, KIND_EP, BAD_HANDLE(_EP));
}

static DAT_RETURN srq_set_lw(DAT_SRQ_HANDLE srq, DAT_COUNT watermark)
{
	return missing(srq, KIND_SRQ, BAD_HANDLE(_SRQ));
}

static DAT_RETURN rmr_create(DAT_PZ_HANDLE pz, DAT_RMR_HANDLE *rmr)
{
	return object_is(pz, KIND_PZ) ? OUT_OF(MEMORY_REGION) : BAD_HANDLE(_PZ);
}

static DAT_RETURN rmr_query(DAT_RMR_HANDLE rmr, DAT_RMR_PARAM_MASK mask, DAT_RMR_PARAM *param)
{
	return BAD_HANDLE(_RMR);
}

static DAT_RETURN rmr_bind(DAT_RMR_HANDLE rmr, DAT_LMR_HANDLE lmr, const DAT_LMR_TRIPLET *range,
                           DAT_MEM_PRIV_FLAGS rights, DAT_VA_TYPE va_type, DAT_EP_HANDLE ep,
                           DAT_RMR_COOKIE cookie, DAT_COMPLETION_FLAGS flags, DAT_RMR_CONTEXT *context)
{
	return BAD_HANDLE(_RMR);
}

static DAT_RETURN rmr_free(DAT_RMR_HANDLE rmr)
{
	return BAD_HANDLE(_RMR);
}

/* NOLINTEND(readability-non-const-parameter) */

const DAT_PROVIDER core_calls = {
	.ia_open_func = dp_ia_open,
	.ia_close_func = dp_ia_close,
	.ia_query_func = dp_ia_query,
	.set_consumer_context_func = dp_set_consumer_context,
	.get_consumer_context_func = dp_get_consumer_context,
	.get_handle_type_func = dp_get_handle_type,
	.pz_create_func = dp_pz_create,
	.pz_query_func = dp_pz_query,
	.pz_free_func = dp_pz_free,
	.lmr_create_func = dp_lmr_create,
	.lmr_query_func = dp_lmr_query,
	.lmr_free_func = dp_lmr_free,
	.lmr_sync_rdma_read_func = dp_lmr_sync,
	.lmr_sync_rdma_write_func = dp_lmr_sync,
	.cno_create_func = dp_cno_create,
	.cno_modify_agent_func = dp_cno_modify_agent,
	.cno_query_func = dp_cno_query,
	.cno_free_func = dp_cno_free,
	.cno_wait_func = dp_cno_wait,
	.evd_create_func = dp_evd_create,
	.evd_free_func = dp_evd_free,
	.evd_modify_cno_func = dp_evd_modify_cno,
	.evd_query_func = dp_evd_query,
	.evd_resize_func = dp_evd_resize,
	.evd_enable_func = dp_evd_enable,
	.evd_disable_func = dp_evd_disable,
	.evd_set_unwaitable_func = dp_evd_set_unwaitable,
	.evd_clear_unwaitable_func = dp_evd_clear_unwaitable,
	.evd_post_se_func = dp_evd_post_se,
	.evd_dequeue_func = dp_evd_dequeue,
	.evd_wait_func = dp_evd_wait,
	.ep_create_func = dp_ep_create,
	.ep_create_with_srq_func = dp_ep_create_with_srq,
	.ep_query_func = dp_ep_query,
	.ep_modify_func = dp_ep_modify,
	.ep_get_status_func = dp_ep_get_status,
	.ep_free_func = dp_ep_free,
	.ep_connect_func = dp_ep_connect,
	.ep_disconnect_func = dp_ep_disconnect,
	.ep_reset_func = dp_ep_reset,
	.ep_post_send_func = dp_ep_post_send,
	.ep_post_rdma_write_func = dp_ep_post_rdma_write,
	.ep_post_rdma_read_func = dp_ep_post_rdma_read,
	.ep_post_recv_func = dp_ep_post_recv,
	.srq_post_recv_func = dp_srq_post_recv,
	.srq_create_func = dp_srq_create,
	.srq_free_func = dp_srq_free,
	.srq_query_func = dp_srq_query,
	.srq_resize_func = dp_srq_resize,
	.psp_create_func = dp_psp_create,
	.psp_create_any_func = dp_psp_create_any,
	.rsp_create_func = dp_rsp_create,
	.psp_query_func = dp_psp_query,
	.rsp_query_func = dp_rsp_query,
	.psp_free_func = dp_psp_free,
	.rsp_free_func = dp_rsp_free,
	.cr_query_func = dp_cr_query,
	.cr_accept_func = dp_cr_accept,
	.cr_reject_func = dp_cr_reject,
	.handle_extendedop_func = dp_extension_op,
	.ep_dup_connect_func = dp_ep_dup_connect,

	.cr_handoff_func = cr_handoff,
	.ep_recv_query_func = ep_recv_query,
	.ep_set_watermark_func = ep_set_watermark,
	.srq_set_lw_func = srq_set_lw,
	.rmr_create_func = rmr_create,
	.rmr_query_func = rmr_query,
	.rmr_bind_func = rmr_bind,
	.rmr_free_func = rmr_free,
};
