/* The calls whose arguments are the same in both versions. */
#include "dat12/dat1.h"
#include "registry/handles.h"

#define FORWARD(name, arguments, ...)                                                                        \
	FROM_LIBDAT2(name)                                                                                   \
	DAT1(name, __VA_ARGS__)                                                                              \
	{                                                                                                    \
		return status_down(v2_##name arguments);                                                     \
	}

FORWARD(dat_ia_openv, (name, async_evd_length, async_evd, ia, version_major, version_minor, thread_safe),
        DAT_NAME_PTR name, DAT_COUNT async_evd_length, DAT_EVD_HANDLE *async_evd, DAT_IA_HANDLE *ia,
        DAT_UINT32 version_major, DAT_UINT32 version_minor, DAT_BOOLEAN thread_safe)
FORWARD(dat_ia_close, (ia, flags), DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags)
FORWARD(dat_set_consumer_context, (handle, context), DAT_HANDLE handle, DAT_CONTEXT context)
FORWARD(dat_get_consumer_context, (handle, context), DAT_HANDLE handle, DAT_CONTEXT *context)
FORWARD(dat_get_handle_type, (handle, type), DAT_HANDLE handle, DAT_HANDLE_TYPE *type)
FORWARD(dat_pz_create, (ia, pz), DAT_IA_HANDLE ia, DAT_PZ_HANDLE *pz)
FORWARD(dat_pz_query, (pz, mask, param), DAT_PZ_HANDLE pz, DAT_PZ_PARAM_MASK mask, DAT_PZ_PARAM *param)
FORWARD(dat_pz_free, (pz), DAT_PZ_HANDLE pz)
FORWARD(dat_lmr_free, (lmr), DAT_LMR_HANDLE lmr)
FORWARD(dat_rmr_create, (pz, rmr), DAT_PZ_HANDLE pz, DAT_RMR_HANDLE *rmr)
FORWARD(dat_rmr_free, (rmr), DAT_RMR_HANDLE rmr)
FORWARD(dat_evd_create, (ia, min_length, cno, flags, evd), DAT_IA_HANDLE ia, DAT_COUNT min_length,
        DAT_CNO_HANDLE cno, DAT_EVD_FLAGS flags, DAT_EVD_HANDLE *evd)
FORWARD(dat_evd_set_unwaitable, (evd), DAT_EVD_HANDLE evd)
FORWARD(dat_evd_clear_unwaitable, (evd), DAT_EVD_HANDLE evd)
FORWARD(dat_evd_enable, (evd), DAT_EVD_HANDLE evd)
FORWARD(dat_evd_disable, (evd), DAT_EVD_HANDLE evd)
FORWARD(dat_evd_modify_cno, (evd, cno), DAT_EVD_HANDLE evd, DAT_CNO_HANDLE cno)
FORWARD(dat_evd_resize, (evd, min_length), DAT_EVD_HANDLE evd, DAT_COUNT min_length)
FORWARD(dat_evd_query, (evd, mask, param), DAT_EVD_HANDLE evd, DAT_EVD_PARAM_MASK mask, DAT_EVD_PARAM *param)
FORWARD(dat_evd_free, (evd), DAT_EVD_HANDLE evd)
FORWARD(dat_cno_create, (ia, agent, cno), DAT_IA_HANDLE ia, DAT_OS_WAIT_PROXY_AGENT agent,
        DAT_CNO_HANDLE *cno)
FORWARD(dat_cno_wait, (cno, timeout, evd), DAT_CNO_HANDLE cno, DAT_TIMEOUT timeout, DAT_EVD_HANDLE *evd)
FORWARD(dat_cno_modify_agent, (cno, agent), DAT_CNO_HANDLE cno, DAT_OS_WAIT_PROXY_AGENT agent)
FORWARD(dat_cno_free, (cno), DAT_CNO_HANDLE cno)
FORWARD(dat_ep_get_status, (ep, state, recv_idle, request_idle), DAT_EP_HANDLE ep, DAT_EP_STATE *state,
        DAT_BOOLEAN *recv_idle, DAT_BOOLEAN *request_idle)
FORWARD(dat_ep_recv_query, (ep, allocated, span), DAT_EP_HANDLE ep, DAT_COUNT *allocated, DAT_COUNT *span)
FORWARD(dat_ep_set_watermark, (ep, soft, hard), DAT_EP_HANDLE ep, DAT_COUNT soft, DAT_COUNT hard)
FORWARD(dat_ep_free, (ep), DAT_EP_HANDLE ep)
FORWARD(dat_ep_connect, (ep, address, qualifier, timeout, private_data_size, private_data, qos, flags),
        DAT_EP_HANDLE ep, DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL qualifier, DAT_TIMEOUT timeout,
        DAT_COUNT private_data_size, DAT_PVOID private_data, DAT_QOS qos, DAT_CONNECT_FLAGS flags)
FORWARD(dat_ep_dup_connect, (ep, connected_ep, timeout, private_data_size, private_data, qos),
        DAT_EP_HANDLE ep, DAT_EP_HANDLE connected_ep, DAT_TIMEOUT timeout, DAT_COUNT private_data_size,
        DAT_PVOID private_data, DAT_QOS qos)
FORWARD(dat_ep_disconnect, (ep, flags), DAT_EP_HANDLE ep, DAT_CLOSE_FLAGS flags)
FORWARD(dat_ep_reset, (ep), DAT_EP_HANDLE ep)
FORWARD(dat_psp_create, (ia, qualifier, evd, flags, psp), DAT_IA_HANDLE ia, DAT_CONN_QUAL qualifier,
        DAT_EVD_HANDLE evd, DAT_PSP_FLAGS flags, DAT_PSP_HANDLE *psp)
FORWARD(dat_psp_create_any, (ia, qualifier, evd, flags, psp), DAT_IA_HANDLE ia, DAT_CONN_QUAL *qualifier,
        DAT_EVD_HANDLE evd, DAT_PSP_FLAGS flags, DAT_PSP_HANDLE *psp)
FORWARD(dat_psp_query, (psp, mask, param), DAT_PSP_HANDLE psp, DAT_PSP_PARAM_MASK mask, DAT_PSP_PARAM *param)
FORWARD(dat_psp_free, (psp), DAT_PSP_HANDLE psp)
FORWARD(dat_rsp_create, (ia, qualifier, ep, evd, rsp), DAT_IA_HANDLE ia, DAT_CONN_QUAL qualifier,
        DAT_EP_HANDLE ep, DAT_EVD_HANDLE evd, DAT_RSP_HANDLE *rsp)
FORWARD(dat_rsp_query, (rsp, mask, param), DAT_RSP_HANDLE rsp, DAT_RSP_PARAM_MASK mask, DAT_RSP_PARAM *param)
FORWARD(dat_rsp_free, (rsp), DAT_RSP_HANDLE rsp)
FORWARD(dat_cr_query, (cr, mask, param), DAT_CR_HANDLE cr, DAT_CR_PARAM_MASK mask, DAT_CR_PARAM *param)
FORWARD(dat_cr_accept, (cr, ep, private_data_size, private_data), DAT_CR_HANDLE cr, DAT_EP_HANDLE ep,
        DAT_COUNT private_data_size, DAT_PVOID private_data)
FORWARD(dat_cr_handoff, (cr, qualifier), DAT_CR_HANDLE cr, DAT_CONN_QUAL qualifier)
FORWARD(dat_srq_create, (ia, pz, attr, srq), DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_SRQ_ATTR *attr,
        DAT_SRQ_HANDLE *srq)
FORWARD(dat_srq_set_lw, (srq, low_watermark), DAT_SRQ_HANDLE srq, DAT_COUNT low_watermark)
FORWARD(dat_srq_resize, (srq, max_recv_dtos), DAT_SRQ_HANDLE srq, DAT_COUNT max_recv_dtos)
FORWARD(dat_srq_free, (srq), DAT_SRQ_HANDLE srq)
FORWARD(dats_get_ia_handle, (ia, converted), DAT_IA_HANDLE ia, DAT_IA_HANDLE *converted)
