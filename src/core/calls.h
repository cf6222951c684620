/* The provider's side of each DAT call, and the table through which libdat2 reaches them. */
#pragma once

#include <dat2/udat.h>

#include <dat2/dat_registry.h>

/* adapter/table.c */
extern const DAT_PROVIDER core_calls;

/* adapter/open.c */
DAT_RETURN dp_ia_open(DAT_NAME_PTR name, DAT_COUNT async_length, DAT_EVD_HANDLE *async_evd,
                      DAT_IA_HANDLE *handle);
DAT_RETURN dp_ia_close(DAT_IA_HANDLE handle, DAT_CLOSE_FLAGS flags);

/* adapter/attributes.c */
DAT_RETURN dp_ia_query(DAT_IA_HANDLE handle, DAT_EVD_HANDLE *async_evd, DAT_IA_ATTR_MASK adapter_mask,
                       DAT_IA_ATTR *adapter, DAT_PROVIDER_ATTR_MASK provider_mask,
                       DAT_PROVIDER_ATTR *provider);
DAT_RETURN dp_ia_ha_related(DAT_IA_HANDLE handle, DAT_NAME_PTR name, DAT_BOOLEAN *related);

/* object/call.c */
DAT_RETURN dp_set_consumer_context(DAT_HANDLE handle, DAT_CONTEXT context);
DAT_RETURN dp_get_consumer_context(DAT_HANDLE handle, DAT_CONTEXT *context);
DAT_RETURN dp_get_handle_type(DAT_HANDLE handle, DAT_HANDLE_TYPE *type);

/* object/pz.c */
DAT_RETURN dp_pz_create(DAT_IA_HANDLE ia_handle, DAT_PZ_HANDLE *handle);
DAT_RETURN dp_pz_query(DAT_PZ_HANDLE handle, DAT_PZ_PARAM_MASK mask, DAT_PZ_PARAM *param);
DAT_RETURN dp_pz_free(DAT_PZ_HANDLE handle);

/* memory/lmr.c */
DAT_RETURN dp_lmr_create(DAT_IA_HANDLE ia_handle, DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION description,
                         DAT_VLEN length, DAT_PZ_HANDLE pz_handle, DAT_MEM_PRIV_FLAGS rights,
                         DAT_VA_TYPE va_type, DAT_LMR_HANDLE *handle, DAT_LMR_CONTEXT *lmr_context,
                         DAT_RMR_CONTEXT *rmr_context, DAT_VLEN *registered_length,
                         DAT_VADDR *registered_address);
DAT_RETURN dp_lmr_query(DAT_LMR_HANDLE handle, DAT_LMR_PARAM_MASK mask, DAT_LMR_PARAM *param);
DAT_RETURN dp_lmr_free(DAT_LMR_HANDLE handle);
DAT_RETURN dp_lmr_sync(DAT_IA_HANDLE ia_handle, const DAT_LMR_TRIPLET *segments, DAT_VLEN count);

/* memory/rmr.c */
DAT_RETURN dp_rmr_create(DAT_PZ_HANDLE pz, DAT_RMR_HANDLE *handle);
DAT_RETURN dp_rmr_create_for_ep(DAT_PZ_HANDLE pz, DAT_RMR_HANDLE *handle);
DAT_RETURN dp_rmr_free(DAT_RMR_HANDLE handle);
DAT_RETURN dp_rmr_query(DAT_RMR_HANDLE handle, DAT_RMR_PARAM_MASK mask, DAT_RMR_PARAM *param);
DAT_RETURN dp_rmr_bind(DAT_RMR_HANDLE handle, DAT_LMR_HANDLE lmr_handle, const DAT_LMR_TRIPLET *range,
                       DAT_MEM_PRIV_FLAGS rights, DAT_VA_TYPE va_type, DAT_EP_HANDLE ep_handle,
                       DAT_RMR_COOKIE cookie, DAT_COMPLETION_FLAGS flags, DAT_RMR_CONTEXT *context);

/* event/cno.c */
DAT_RETURN dp_cno_create(DAT_IA_HANDLE ia, DAT_OS_WAIT_PROXY_AGENT agent, DAT_CNO_HANDLE *handle);
DAT_RETURN dp_cno_fd_create(DAT_IA_HANDLE ia, DAT_FD *fd, DAT_CNO_HANDLE *handle);
DAT_RETURN dp_cno_trigger(DAT_CNO_HANDLE handle, DAT_EVD_HANDLE *evd);
DAT_RETURN dp_cno_modify_agent(DAT_CNO_HANDLE handle, DAT_OS_WAIT_PROXY_AGENT agent);
DAT_RETURN dp_cno_query(DAT_CNO_HANDLE handle, DAT_CNO_PARAM_MASK mask, DAT_CNO_PARAM *param);
DAT_RETURN dp_cno_free(DAT_CNO_HANDLE handle);
DAT_RETURN dp_cno_wait(DAT_CNO_HANDLE handle, DAT_TIMEOUT timeout, DAT_EVD_HANDLE *evd);

/* event/evd_calls.c */
DAT_RETURN dp_evd_create(DAT_IA_HANDLE ia_handle, DAT_COUNT length, DAT_CNO_HANDLE cno, DAT_EVD_FLAGS flags,
                         DAT_EVD_HANDLE *handle);
DAT_RETURN dp_evd_free(DAT_EVD_HANDLE handle);
DAT_RETURN dp_evd_modify_cno(DAT_EVD_HANDLE handle, DAT_CNO_HANDLE cno);
DAT_RETURN dp_evd_query(DAT_EVD_HANDLE handle, DAT_EVD_PARAM_MASK mask, DAT_EVD_PARAM *param);
DAT_RETURN dp_evd_resize(DAT_EVD_HANDLE handle, DAT_COUNT length);
DAT_RETURN dp_evd_enable(DAT_EVD_HANDLE handle);
DAT_RETURN dp_evd_disable(DAT_EVD_HANDLE handle);
DAT_RETURN dp_evd_set_unwaitable(DAT_EVD_HANDLE handle);
DAT_RETURN dp_evd_clear_unwaitable(DAT_EVD_HANDLE handle);

/* event/deliver.c */
DAT_RETURN dp_evd_post_se(DAT_EVD_HANDLE handle, const DAT_EVENT *event);

/* event/dequeue.c */
DAT_RETURN dp_evd_dequeue(DAT_EVD_HANDLE handle, DAT_EVENT *event);

/* event/evd_wait.c */
DAT_RETURN dp_evd_wait(DAT_EVD_HANDLE handle, DAT_TIMEOUT timeout, DAT_COUNT threshold, DAT_EVENT *event,
                       DAT_COUNT *remaining);

/* cm/ep_calls.c */
DAT_RETURN dp_ep_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE receive_evd,
                        DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd, const DAT_EP_ATTR *attributes,
                        DAT_EP_HANDLE *handle);
DAT_RETURN dp_ep_create_with_srq(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE receive_evd,
                                 DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd, DAT_SRQ_HANDLE srq,
                                 const DAT_EP_ATTR *attributes, DAT_EP_HANDLE *handle);
DAT_RETURN dp_ep_query(DAT_EP_HANDLE handle, DAT_EP_PARAM_MASK mask, DAT_EP_PARAM *param);
DAT_RETURN dp_ep_modify(DAT_EP_HANDLE handle, DAT_EP_PARAM_MASK mask, const DAT_EP_PARAM *changes);
DAT_RETURN dp_ep_get_status(DAT_EP_HANDLE handle, DAT_EP_STATE *state, DAT_BOOLEAN *receives_idle,
                            DAT_BOOLEAN *requests_idle);
DAT_RETURN dp_ep_free(DAT_EP_HANDLE handle);

/* cm/connect.c */
DAT_RETURN dp_ep_connect(DAT_EP_HANDLE handle, DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL qualifier,
                         DAT_TIMEOUT timeout, DAT_COUNT size, DAT_PVOID bytes, DAT_QOS qos,
                         DAT_CONNECT_FLAGS flags);
DAT_RETURN dp_ep_dup_connect(DAT_EP_HANDLE handle, DAT_EP_HANDLE model_handle, DAT_TIMEOUT timeout,
                             DAT_COUNT size, DAT_PVOID bytes, DAT_QOS qos);
DAT_RETURN dp_ep_disconnect(DAT_EP_HANDLE handle, DAT_CLOSE_FLAGS flags);
DAT_RETURN dp_ep_reset(DAT_EP_HANDLE handle);

/* transfer/post.c */
DAT_RETURN dp_ep_post_send(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
                           DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags);
DAT_RETURN dp_ep_post_rdma_write(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
                                 DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
                                 DAT_COMPLETION_FLAGS flags);
DAT_RETURN dp_ep_post_rdma_read(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
                                DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
                                DAT_COMPLETION_FLAGS flags);
DAT_RETURN dp_ep_post_send_with_invalidate(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
                                           DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags,
                                           DAT_BOOLEAN invalidate, DAT_RMR_CONTEXT key);
DAT_RETURN dp_ep_post_rdma_read_to_rmr(DAT_EP_HANDLE handle, const DAT_RMR_TRIPLET *local,
                                       DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
                                       DAT_COMPLETION_FLAGS flags);
DAT_RETURN dp_ep_post_recv(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
                           DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags);
DAT_RETURN dp_srq_post_recv(DAT_SRQ_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
                            DAT_DTO_COOKIE cookie);

/* transfer/srq.c */
DAT_RETURN dp_srq_create(DAT_IA_HANDLE ia_handle, DAT_PZ_HANDLE pz_handle, DAT_SRQ_ATTR *attributes,
                         DAT_SRQ_HANDLE *handle);
DAT_RETURN dp_srq_free(DAT_SRQ_HANDLE handle);
DAT_RETURN dp_srq_query(DAT_SRQ_HANDLE handle, DAT_SRQ_PARAM_MASK mask, DAT_SRQ_PARAM *param);
DAT_RETURN dp_srq_resize(DAT_SRQ_HANDLE handle, DAT_COUNT depth);

/* transfer/watermark.c */
DAT_RETURN dp_ep_set_watermark(DAT_EP_HANDLE handle, DAT_COUNT soft, DAT_COUNT hard);
DAT_RETURN dp_ep_recv_query(DAT_EP_HANDLE handle, DAT_COUNT *held, DAT_COUNT *span);
DAT_RETURN dp_srq_set_lw(DAT_SRQ_HANDLE handle, DAT_COUNT watermark);

/* cm/sp.c */
DAT_RETURN dp_psp_create(DAT_IA_HANDLE ia, DAT_CONN_QUAL qualifier, DAT_EVD_HANDLE evd, DAT_PSP_FLAGS flags,
                         DAT_PSP_HANDLE *handle);
DAT_RETURN dp_psp_create_any(DAT_IA_HANDLE ia, DAT_CONN_QUAL *qualifier, DAT_EVD_HANDLE evd,
                             DAT_PSP_FLAGS flags, DAT_PSP_HANDLE *handle);
DAT_RETURN dp_rsp_create(DAT_IA_HANDLE ia, DAT_CONN_QUAL qualifier, DAT_EP_HANDLE ep_handle,
                         DAT_EVD_HANDLE evd, DAT_RSP_HANDLE *handle);
DAT_RETURN dp_psp_query(DAT_PSP_HANDLE handle, DAT_PSP_PARAM_MASK mask, DAT_PSP_PARAM *param);
DAT_RETURN dp_rsp_query(DAT_RSP_HANDLE handle, DAT_RSP_PARAM_MASK mask, DAT_RSP_PARAM *param);
DAT_RETURN dp_psp_free(DAT_PSP_HANDLE handle);
DAT_RETURN dp_rsp_free(DAT_RSP_HANDLE handle);
DAT_RETURN dp_csp_free(DAT_CSP_HANDLE handle);

/* cm/csp.c */
DAT_RETURN dp_csp_create(DAT_IA_HANDLE ia, DAT_COMM *comm, DAT_IA_ADDRESS_PTR given, DAT_EVD_HANDLE evd,
                         DAT_CSP_HANDLE *handle);
DAT_RETURN dp_csp_query(DAT_CSP_HANDLE handle, DAT_CSP_PARAM_MASK mask, DAT_CSP_PARAM *param);
DAT_RETURN dp_ep_common_connect(DAT_EP_HANDLE handle, DAT_IA_ADDRESS_PTR given, DAT_TIMEOUT timeout,
                                DAT_COUNT size, DAT_PVOID bytes);

/* cm/cr.c */
DAT_RETURN dp_cr_handoff(DAT_CR_HANDLE handle, DAT_CONN_QUAL qualifier);
DAT_RETURN dp_cr_query(DAT_CR_HANDLE handle, DAT_CR_PARAM_MASK mask, DAT_CR_PARAM *param);
DAT_RETURN dp_cr_accept(DAT_CR_HANDLE handle, DAT_EP_HANDLE ep_handle, DAT_COUNT size, DAT_PVOID bytes);
DAT_RETURN dp_cr_reject(DAT_CR_HANDLE handle, DAT_COUNT size, DAT_PVOID bytes);

/* adapter/extension.c */
DAT_RETURN dp_extension_op(DAT_HANDLE handle, DAT_EXTENDED_OP op, va_list arguments);
