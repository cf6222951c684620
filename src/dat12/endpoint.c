/* Endpoints, their connection requests and their shared receive queues. */
#include "dat12/dat1.h"

FROM_LIBDAT2(dat_ep_create)
FROM_LIBDAT2(dat_ep_create_with_srq)
FROM_LIBDAT2(dat_ep_query)
FROM_LIBDAT2(dat_ep_modify)
FROM_LIBDAT2(dat_cr_reject)
FROM_LIBDAT2(dat_srq_query)

#define DAT1_EP_FIELD_ALL UINT64_C(0x7FFFF7FF)

/* Returns `to`, or NULL for NULL. */
static const DAT_EP_ATTR *attributes_up(DAT_EP_ATTR *to, const struct dat1_ep_attr *from)
{
	if (!from)
		return NULL;
	to->service_type = from->service_type;
	to->max_message_size = saturate(from->max_message_size);
	to->max_rdma_size = saturate(from->max_rdma_size);
	COPY_MEMBERS(to, from, qos, ep_transport_specific_count);
	COPY_MEMBERS(to, from, ep_transport_specific, ep_provider_specific);
	return to;
}

static void attributes_down(struct dat1_ep_attr *to, const DAT_EP_ATTR *from)
{
	to->service_type = from->service_type;
	to->max_message_size = from->max_message_size;
	to->max_rdma_size = from->max_rdma_size;
	COPY_MEMBERS(to, from, qos, ep_transport_specific_count);
	COPY_MEMBERS(to, from, ep_transport_specific, ep_provider_specific);
}

/* 2.0 put DAT_EP_FIELD_COMM third, and moved those after it into a gap before the attributes. */
static DAT_EP_PARAM_MASK ep_mask_up(DAT_EP_PARAM_MASK mask)
{
	const DAT_EP_PARAM_MASK moved = 0x7FC;
	return mask & ~DAT1_EP_FIELD_ALL ? UINT64_MAX : (mask & ~moved) | (mask & moved) << 1;
}

DAT1(dat_ep_create, DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd, DAT_EVD_HANDLE request_evd,
     DAT_EVD_HANDLE connect_evd, const struct dat1_ep_attr *attr, DAT_EP_HANDLE *ep)
{
	DAT_EP_ATTR room;
	return status_down(
		v2_dat_ep_create(ia, pz, recv_evd, request_evd, connect_evd, attributes_up(&room, attr), ep));
}

DAT1(dat_ep_create_with_srq, DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
     DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd, DAT_SRQ_HANDLE srq,
     const struct dat1_ep_attr *attr, DAT_EP_HANDLE *ep)
{
	DAT_EP_ATTR room;
	return status_down(v2_dat_ep_create_with_srq(ia, pz, recv_evd, request_evd, connect_evd, srq,
	                                             attributes_up(&room, attr), ep));
}

DAT1(dat_ep_query, DAT_EP_HANDLE ep, DAT_EP_PARAM_MASK mask, struct dat1_ep_param *param)
{
	DAT_EP_PARAM answer = {0};
	DAT_RETURN status = v2_dat_ep_query(ep, ep_mask_up(mask), param ? &answer : NULL);
	if (status == DAT_SUCCESS && param) {
		COPY_MEMBERS(param, &answer, ia_handle, ep_state);
		COPY_MEMBERS(param, &answer, local_ia_address_ptr, srq_handle);
		attributes_down(&param->ep_attr, &answer.ep_attr);
	}
	return status_down(status);
}

DAT1(dat_ep_modify, DAT_EP_HANDLE ep, DAT_EP_PARAM_MASK mask, const struct dat1_ep_param *param)
{
	DAT_EP_PARAM changes = {0};
	if (param) {
		COPY_MEMBERS(&changes, param, local_ia_address_ptr, srq_handle);
		attributes_up(&changes.ep_attr, &param->ep_attr);
	}
	return status_down(v2_dat_ep_modify(ep, ep_mask_up(mask), param ? &changes : NULL));
}

DAT1(dat_cr_reject, DAT_CR_HANDLE cr)
{
	return status_down(v2_dat_cr_reject(cr, 0, NULL));
}

DAT1(dat_srq_query, DAT_SRQ_HANDLE srq, DAT_SRQ_PARAM_MASK mask, DAT_SRQ_PARAM *param)
{
	enum { DAT1_SRQ_STATE_OPERATIONAL, DAT1_SRQ_STATE_ERROR };
	DAT_RETURN status = v2_dat_srq_query(srq, mask, param);
	if (status == DAT_SUCCESS)
		param->srq_state = (DAT_SRQ_STATE)(param->srq_state == DAT_SRQ_STATE_OPERATIONAL
		                                           ? DAT1_SRQ_STATE_OPERATIONAL
		                                           : DAT1_SRQ_STATE_ERROR);
	return status_down(status);
}
