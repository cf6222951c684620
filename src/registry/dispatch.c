/* The calls that only pass through to a handle's provider. */
#include "base/private_ops.h"
#include "base/status.h"
#include "registry/allocator.h"
#include "registry/handles.h"

#include <dat2/udat_redirection.h>

#define INVALID(subtype) DAT_ERROR(DAT_INVALID_HANDLE, subtype)

/* Defines a function that makes `call`, unless its handle cannot be an object's address. */
#define FORWARD(prototype, handle, kind, call)                                                               \
	DAT_RETURN prototype                                                                                 \
	{                                                                                                    \
		if (!handle_is_address(handle))                                                              \
			return INVALID(DAT_INVALID_HANDLE_##kind);                                           \
		return call;                                                                                 \
	}

/* The same for one whose handle is `ia`. Programs know that by its number, and `call` gets its object. */
#define FORWARD_IA(prototype, call)                                                                          \
	DAT_RETURN prototype                                                                                 \
	{                                                                                                    \
		ia = handle_object(ia);                                                                      \
		if (!ia)                                                                                     \
			return INVALID(DAT_INVALID_HANDLE_IA);                                               \
		return call;                                                                                 \
	}

FORWARD_IA(dat_ia_query(DAT_IA_HANDLE ia, DAT_EVD_HANDLE *async_evd, DAT_IA_ATTR_MASK ia_mask,
                        DAT_IA_ATTR *ia_attr, DAT_PROVIDER_ATTR_MASK provider_mask,
                        DAT_PROVIDER_ATTR *provider_attr),
           DAT_IA_QUERY(ia, async_evd, ia_mask, ia_attr, provider_mask, provider_attr))

DAT_RETURN dat_set_consumer_context(DAT_HANDLE handle, DAT_CONTEXT context)
{
	void *object = handle_any_object(handle);
	if (!object)
		return INVALID(DAT_INVALID_HANDLE1);
	return DAT_SET_CONSUMER_CONTEXT(object, context);
}

DAT_RETURN dat_get_consumer_context(DAT_HANDLE handle, DAT_CONTEXT *context)
{
	void *object = handle_any_object(handle);
	if (!object)
		return INVALID(DAT_INVALID_HANDLE1);
	return DAT_GET_CONSUMER_CONTEXT(object, context);
}

DAT_RETURN dat_get_handle_type(DAT_HANDLE handle, DAT_HANDLE_TYPE *type)
{
	void *object = handle_any_object(handle);
	if (!object)
		return INVALID(DAT_INVALID_HANDLE1);
	return DAT_GET_HANDLE_TYPE(object, type);
}

FORWARD_IA(dat_pz_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE *pz), DAT_PZ_CREATE(ia, pz))
FORWARD(dat_pz_query(DAT_PZ_HANDLE pz, DAT_PZ_PARAM_MASK mask, DAT_PZ_PARAM *param), pz, PZ,
        DAT_PZ_QUERY(pz, mask, param))
FORWARD(dat_pz_free(DAT_PZ_HANDLE pz), pz, PZ, DAT_PZ_FREE(pz))

DAT_RETURN dat_lmr_create(DAT_IA_HANDLE ia, DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION region, DAT_VLEN length,
                          DAT_PZ_HANDLE pz, DAT_MEM_PRIV_FLAGS privileges, DAT_VA_TYPE va_type,
                          DAT_LMR_HANDLE *lmr, DAT_LMR_CONTEXT *lmr_context, DAT_RMR_CONTEXT *rmr_context,
                          DAT_VLEN *registered_length, DAT_VADDR *registered_address)
{
	void *object = handle_object(ia);
	if (!object)
		return INVALID(DAT_INVALID_HANDLE_IA);
	DAT_RETURN status = DAT_LMR_CREATE(object, type, region, length, pz, privileges, va_type, lmr,
	                                   lmr_context, rmr_context, registered_length, registered_address);
	/* Both kinds of virtual memory have their address first. Other providers ignore the call. */
	struct file_place place;
	if (status == DAT_SUCCESS && type != DAT_MEM_TYPE_LMR &&
	    allocator_locate(region.for_va, length, &place))
		dat_extension_op(*lmr, SHARE_REGION_OP, &place);
	return status;
}

FORWARD(dat_lmr_query(DAT_LMR_HANDLE lmr, DAT_LMR_PARAM_MASK mask, DAT_LMR_PARAM *param), lmr, LMR,
        DAT_LMR_QUERY(lmr, mask, param))
FORWARD_IA(dat_lmr_sync_rdma_read(DAT_IA_HANDLE ia, const DAT_LMR_TRIPLET *segments, DAT_VLEN segment_count),
           DAT_LMR_SYNC_RDMA_READ(ia, segments, segment_count))
FORWARD_IA(dat_lmr_sync_rdma_write(DAT_IA_HANDLE ia, const DAT_LMR_TRIPLET *segments, DAT_VLEN segment_count),
           DAT_LMR_SYNC_RDMA_WRITE(ia, segments, segment_count))
FORWARD(dat_lmr_free(DAT_LMR_HANDLE lmr), lmr, LMR, DAT_LMR_FREE(lmr))

FORWARD(dat_rmr_create(DAT_PZ_HANDLE pz, DAT_RMR_HANDLE *rmr), pz, PZ, DAT_RMR_CREATE(pz, rmr))
FORWARD(dat_rmr_bind(DAT_RMR_HANDLE rmr, DAT_LMR_HANDLE lmr, const DAT_LMR_TRIPLET *range,
                     DAT_MEM_PRIV_FLAGS privileges, DAT_VA_TYPE va_type, DAT_EP_HANDLE ep,
                     DAT_RMR_COOKIE cookie, DAT_COMPLETION_FLAGS flags, DAT_RMR_CONTEXT *rmr_context),
        rmr, RMR, DAT_RMR_BIND(rmr, lmr, range, privileges, va_type, ep, cookie, flags, rmr_context))
FORWARD(dat_rmr_query(DAT_RMR_HANDLE rmr, DAT_RMR_PARAM_MASK mask, DAT_RMR_PARAM *param), rmr, RMR,
        DAT_RMR_QUERY(rmr, mask, param))
FORWARD(dat_rmr_free(DAT_RMR_HANDLE rmr), rmr, RMR, DAT_RMR_FREE(rmr))

FORWARD_IA(dat_evd_create(DAT_IA_HANDLE ia, DAT_COUNT min_length, DAT_CNO_HANDLE cno, DAT_EVD_FLAGS flags,
                          DAT_EVD_HANDLE *evd),
           DAT_EVD_CREATE(ia, min_length, cno, flags, evd))
FORWARD(dat_evd_dequeue(DAT_EVD_HANDLE evd, DAT_EVENT *event), evd, EVD_REQUEST, DAT_EVD_DEQUEUE(evd, event))
FORWARD(dat_evd_wait(DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout, DAT_COUNT threshold, DAT_EVENT *event,
                     DAT_COUNT *remaining),
        evd, EVD_REQUEST, DAT_EVD_WAIT(evd, timeout, threshold, event, remaining))
FORWARD(dat_evd_post_se(DAT_EVD_HANDLE evd, const DAT_EVENT *event), evd, EVD_REQUEST,
        DAT_EVD_POST_SE(evd, event))
FORWARD(dat_evd_set_unwaitable(DAT_EVD_HANDLE evd), evd, EVD_REQUEST, DAT_EVD_SET_UNWAITABLE(evd))
FORWARD(dat_evd_clear_unwaitable(DAT_EVD_HANDLE evd), evd, EVD_REQUEST, DAT_EVD_CLEAR_UNWAITABLE(evd))
FORWARD(dat_evd_enable(DAT_EVD_HANDLE evd), evd, EVD_REQUEST, DAT_EVD_ENABLE(evd))
FORWARD(dat_evd_disable(DAT_EVD_HANDLE evd), evd, EVD_REQUEST, DAT_EVD_DISABLE(evd))
FORWARD(dat_evd_modify_cno(DAT_EVD_HANDLE evd, DAT_CNO_HANDLE cno), evd, EVD_REQUEST,
        DAT_EVD_MODIFY_CNO(evd, cno))
FORWARD(dat_evd_resize(DAT_EVD_HANDLE evd, DAT_COUNT min_length), evd, EVD_REQUEST,
        DAT_EVD_RESIZE(evd, min_length))
FORWARD(dat_evd_query(DAT_EVD_HANDLE evd, DAT_EVD_PARAM_MASK mask, DAT_EVD_PARAM *param), evd, EVD_REQUEST,
        DAT_EVD_QUERY(evd, mask, param))
FORWARD(dat_evd_free(DAT_EVD_HANDLE evd), evd, EVD_REQUEST, DAT_EVD_FREE(evd))

FORWARD_IA(dat_cno_create(DAT_IA_HANDLE ia, DAT_OS_WAIT_PROXY_AGENT agent, DAT_CNO_HANDLE *cno),
           DAT_CNO_CREATE(ia, agent, cno))
FORWARD(dat_cno_wait(DAT_CNO_HANDLE cno, DAT_TIMEOUT timeout, DAT_EVD_HANDLE *evd), cno, CNO,
        DAT_CNO_WAIT(cno, timeout, evd))
FORWARD(dat_cno_modify_agent(DAT_CNO_HANDLE cno, DAT_OS_WAIT_PROXY_AGENT agent), cno, CNO,
        DAT_CNO_MODIFY_AGENT(cno, agent))
FORWARD(dat_cno_query(DAT_CNO_HANDLE cno, DAT_CNO_PARAM_MASK mask, DAT_CNO_PARAM *param), cno, CNO,
        DAT_CNO_QUERY(cno, mask, param))
FORWARD(dat_cno_free(DAT_CNO_HANDLE cno), cno, CNO, DAT_CNO_FREE(cno))

FORWARD_IA(dat_ep_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
                         DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd, const DAT_EP_ATTR *attr,
                         DAT_EP_HANDLE *ep),
           DAT_EP_CREATE(ia, pz, recv_evd, request_evd, connect_evd, attr, ep))
FORWARD_IA(dat_ep_create_with_srq(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
                                  DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd, DAT_SRQ_HANDLE srq,
                                  const DAT_EP_ATTR *attr, DAT_EP_HANDLE *ep),
           DAT_EP_CREATE_WITH_SRQ(ia, pz, recv_evd, request_evd, connect_evd, srq, attr, ep))
FORWARD(dat_ep_query(DAT_EP_HANDLE ep, DAT_EP_PARAM_MASK mask, DAT_EP_PARAM *param), ep, EP,
        DAT_EP_QUERY(ep, mask, param))
FORWARD(dat_ep_modify(DAT_EP_HANDLE ep, DAT_EP_PARAM_MASK mask, const DAT_EP_PARAM *param), ep, EP,
        DAT_EP_MODIFY(ep, mask, param))
FORWARD(dat_ep_get_status(DAT_EP_HANDLE ep, DAT_EP_STATE *state, DAT_BOOLEAN *recv_idle,
                          DAT_BOOLEAN *request_idle),
        ep, EP, DAT_EP_GET_STATUS(ep, state, recv_idle, request_idle))
FORWARD(dat_ep_recv_query(DAT_EP_HANDLE ep, DAT_COUNT *allocated, DAT_COUNT *span), ep, EP,
        DAT_EP_RECV_QUERY(ep, allocated, span))
FORWARD(dat_ep_set_watermark(DAT_EP_HANDLE ep, DAT_COUNT soft, DAT_COUNT hard), ep, EP,
        DAT_EP_SET_WATERMARK(ep, soft, hard))
FORWARD(dat_ep_free(DAT_EP_HANDLE ep), ep, EP, DAT_EP_FREE(ep))
FORWARD(dat_ep_connect(DAT_EP_HANDLE ep, DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL qualifier,
                       DAT_TIMEOUT timeout, DAT_COUNT private_data_size, DAT_PVOID private_data, DAT_QOS qos,
                       DAT_CONNECT_FLAGS flags),
        ep, EP, DAT_EP_CONNECT(ep, address, qualifier, timeout, private_data_size, private_data, qos, flags))
FORWARD(dat_ep_dup_connect(DAT_EP_HANDLE ep, DAT_EP_HANDLE connected_ep, DAT_TIMEOUT timeout,
                           DAT_COUNT private_data_size, DAT_PVOID private_data, DAT_QOS qos),
        ep, EP, DAT_EP_DUP_CONNECT(ep, connected_ep, timeout, private_data_size, private_data, qos))
FORWARD(dat_ep_disconnect(DAT_EP_HANDLE ep, DAT_CLOSE_FLAGS flags), ep, EP, DAT_EP_DISCONNECT(ep, flags))
FORWARD(dat_ep_reset(DAT_EP_HANDLE ep), ep, EP, DAT_EP_RESET(ep))

FORWARD_IA(dat_psp_create(DAT_IA_HANDLE ia, DAT_CONN_QUAL qualifier, DAT_EVD_HANDLE evd, DAT_PSP_FLAGS flags,
                          DAT_PSP_HANDLE *psp),
           DAT_PSP_CREATE(ia, qualifier, evd, flags, psp))
FORWARD_IA(dat_psp_create_any(DAT_IA_HANDLE ia, DAT_CONN_QUAL *qualifier, DAT_EVD_HANDLE evd,
                              DAT_PSP_FLAGS flags, DAT_PSP_HANDLE *psp),
           DAT_PSP_CREATE_ANY(ia, qualifier, evd, flags, psp))
FORWARD(dat_psp_query(DAT_PSP_HANDLE psp, DAT_PSP_PARAM_MASK mask, DAT_PSP_PARAM *param), psp, PSP,
        DAT_PSP_QUERY(psp, mask, param))
FORWARD(dat_psp_free(DAT_PSP_HANDLE psp), psp, PSP, DAT_PSP_FREE(psp))

FORWARD_IA(dat_rsp_create(DAT_IA_HANDLE ia, DAT_CONN_QUAL qualifier, DAT_EP_HANDLE ep, DAT_EVD_HANDLE evd,
                          DAT_RSP_HANDLE *rsp),
           DAT_RSP_CREATE(ia, qualifier, ep, evd, rsp))
FORWARD(dat_rsp_query(DAT_RSP_HANDLE rsp, DAT_RSP_PARAM_MASK mask, DAT_RSP_PARAM *param), rsp, RSP,
        DAT_RSP_QUERY(rsp, mask, param))
FORWARD(dat_rsp_free(DAT_RSP_HANDLE rsp), rsp, RSP, DAT_RSP_FREE(rsp))

FORWARD(dat_cr_query(DAT_CR_HANDLE cr, DAT_CR_PARAM_MASK mask, DAT_CR_PARAM *param), cr, CR,
        DAT_CR_QUERY(cr, mask, param))
FORWARD(dat_cr_accept(DAT_CR_HANDLE cr, DAT_EP_HANDLE ep, DAT_COUNT private_data_size,
                      DAT_PVOID private_data),
        cr, CR, DAT_CR_ACCEPT(cr, ep, private_data_size, private_data))
FORWARD(dat_cr_reject(DAT_CR_HANDLE cr, DAT_COUNT private_data_size, DAT_PVOID private_data), cr, CR,
        DAT_CR_REJECT(cr, private_data_size, private_data))
FORWARD(dat_cr_handoff(DAT_CR_HANDLE cr, DAT_CONN_QUAL qualifier), cr, CR, DAT_CR_HANDOFF(cr, qualifier))

FORWARD(dat_ep_post_recv(DAT_EP_HANDLE ep, DAT_COUNT segment_count, DAT_LMR_TRIPLET *segments,
                         DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags),
        ep, EP, DAT_EP_POST_RECV(ep, segment_count, segments, cookie, flags))
FORWARD(dat_ep_post_send(DAT_EP_HANDLE ep, DAT_COUNT segment_count, DAT_LMR_TRIPLET *segments,
                         DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags),
        ep, EP, DAT_EP_POST_SEND(ep, segment_count, segments, cookie, flags))
FORWARD(dat_ep_post_rdma_write(DAT_EP_HANDLE ep, DAT_COUNT segment_count, DAT_LMR_TRIPLET *segments,
                               DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
                               DAT_COMPLETION_FLAGS flags),
        ep, EP, DAT_EP_POST_RDMA_WRITE(ep, segment_count, segments, cookie, remote, flags))
FORWARD(dat_ep_post_rdma_read(DAT_EP_HANDLE ep, DAT_COUNT segment_count, DAT_LMR_TRIPLET *segments,
                              DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
                              DAT_COMPLETION_FLAGS flags),
        ep, EP, DAT_EP_POST_RDMA_READ(ep, segment_count, segments, cookie, remote, flags))

FORWARD_IA(dat_srq_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_SRQ_ATTR *attr, DAT_SRQ_HANDLE *srq),
           DAT_SRQ_CREATE(ia, pz, attr, srq))
FORWARD(dat_srq_post_recv(DAT_SRQ_HANDLE srq, DAT_COUNT segment_count, DAT_LMR_TRIPLET *segments,
                          DAT_DTO_COOKIE cookie),
        srq, SRQ, DAT_SRQ_POST_RECV(srq, segment_count, segments, cookie))
FORWARD(dat_srq_set_lw(DAT_SRQ_HANDLE srq, DAT_COUNT low_watermark), srq, SRQ,
        DAT_SRQ_SET_LW(srq, low_watermark))
FORWARD(dat_srq_resize(DAT_SRQ_HANDLE srq, DAT_COUNT max_recv_dtos), srq, SRQ,
        DAT_SRQ_RESIZE(srq, max_recv_dtos))
FORWARD(dat_srq_query(DAT_SRQ_HANDLE srq, DAT_SRQ_PARAM_MASK mask, DAT_SRQ_PARAM *param), srq, SRQ,
        DAT_SRQ_QUERY(srq, mask, param))
FORWARD(dat_srq_free(DAT_SRQ_HANDLE srq), srq, SRQ, DAT_SRQ_FREE(srq))

/* The old libdat2 never exported the rest, so a provider may have left their entries empty. */
#define IF_OFFERED(object, entry, call)                                                                      \
	(DAT_HANDLE_TO_PROVIDER(object)->entry ? (call) : DAT_ERROR(DAT_MODEL_NOT_SUPPORTED, DAT_NO_SUBTYPE))

FORWARD_IA(dat_cno_fd_create(DAT_IA_HANDLE ia, DAT_FD *fd, DAT_CNO_HANDLE *cno),
           IF_OFFERED(ia, cno_fd_create_func, DAT_CNO_FD_CREATE(ia, fd, cno)))
FORWARD(dat_cno_trigger(DAT_CNO_HANDLE cno, DAT_EVD_HANDLE *evd), cno, CNO,
        IF_OFFERED(cno, cno_trigger_func, DAT_CNO_TRIGGER(cno, evd)))
FORWARD_IA(dat_csp_create(DAT_IA_HANDLE ia, DAT_COMM *comm, DAT_IA_ADDRESS_PTR address, DAT_EVD_HANDLE evd,
                          DAT_CSP_HANDLE *csp),
           IF_OFFERED(ia, csp_create_func, DAT_CSP_CREATE(ia, comm, address, evd, csp)))
FORWARD(dat_csp_free(DAT_CSP_HANDLE csp), csp, CSP, IF_OFFERED(csp, csp_free_func, DAT_CSP_FREE(csp)))
FORWARD(dat_csp_query(DAT_CSP_HANDLE csp, DAT_CSP_PARAM_MASK mask, DAT_CSP_PARAM *param), csp, CSP,
        IF_OFFERED(csp, csp_query_func, DAT_CSP_QUERY(csp, mask, param)))
FORWARD(dat_ep_common_connect(DAT_EP_HANDLE ep, DAT_IA_ADDRESS_PTR address, DAT_TIMEOUT timeout,
                              DAT_COUNT private_data_size, DAT_PVOID private_data),
        ep, EP,
        IF_OFFERED(ep, ep_common_connect_func,
                   DAT_EP_COMMON_CONNECT(ep, address, timeout, private_data_size, private_data)))
FORWARD(dat_ep_post_rdma_read_to_rmr(DAT_EP_HANDLE ep, const DAT_RMR_TRIPLET *local, DAT_DTO_COOKIE cookie,
                                     const DAT_RMR_TRIPLET *remote, DAT_COMPLETION_FLAGS flags),
        ep, EP,
        IF_OFFERED(ep, ep_post_rdma_read_to_rmr_func,
                   DAT_EP_POST_RDMA_READ_TO_RMR(ep, local, cookie, remote, flags)))
FORWARD(dat_ep_post_send_with_invalidate(DAT_EP_HANDLE ep, DAT_COUNT segment_count, DAT_LMR_TRIPLET *segments,
                                         DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags,
                                         DAT_BOOLEAN invalidate, DAT_RMR_CONTEXT rmr_context),
        ep, EP,
        IF_OFFERED(ep, ep_post_send_with_invalidate_func,
                   DAT_EP_POST_SEND_WITH_INVALIDATE(ep, segment_count, segments, cookie, flags, invalidate,
                                                    rmr_context)))
FORWARD(dat_rmr_create_for_ep(DAT_PZ_HANDLE pz, DAT_RMR_HANDLE *rmr), pz, PZ,
        IF_OFFERED(pz, rmr_create_for_ep_func, DAT_RMR_CREATE_FOR_EP(pz, rmr)))
