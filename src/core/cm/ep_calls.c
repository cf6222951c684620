#include "core/cm/ep_calls.h"
#include "base/mem/pool.h"
#include "core/cm/connection.h"
#include "core/cm/path.h"
#include "core/object/call.h"
#include "core/progress/merge.h"
#include "core/transfer/srq.h"

#include <string.h>
#include <sys/param.h>

enum { USUAL_DEPTH = 16 };

static struct pool eps = {.size = sizeof(struct ep), .kept = sizeof(struct object)};

/* What an endpoint is made of, checked before anything changes. */
struct recipe {
	struct pz *pz;
	struct evd_ref receive_evd, request_evd, connect_evd;
	struct srq *srq;
	DAT_EP_ATTR attributes;
};

/* By a service point or a request. */
static bool is_spoken_for(DAT_EP_STATE state)
{
	return state == DAT_EP_STATE_RESERVED || state == DAT_EP_STATE_PASSIVE_CONNECTION_PENDING ||
	       state == DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING;
}

static DAT_EP_ATTR default_attributes(const struct adapter *adapter, const struct recipe *recipe)
{
	DAT_COUNT segments = MIN(4, adapter->max_segments),
		  reads = MIN(4, MIN(adapter->max_reads_in, adapter->max_reads_out));
	return (DAT_EP_ATTR){
		.service_type = DAT_SERVICE_TYPE_RC,
		.max_message_size = adapter->max_message,
		.max_rdma_size = adapter->max_message,
		.max_recv_dtos = recipe->receive_evd.evd ? USUAL_DEPTH : 0,
		.max_request_dtos = recipe->request_evd.evd ? USUAL_DEPTH : 0,
		.max_recv_iov = segments,
		.max_request_iov = segments,
		.max_rdma_read_in = reads,
		.max_rdma_read_out = reads,
		.max_rdma_read_iov = MIN(segments, adapter->max_read_segments),
		.max_rdma_write_iov = segments,
	};
}

static bool within(DAT_COUNT value, int32_t most)
{
	return value >= 0 && value <= most;
}

static bool valid_attributes(const struct adapter *adapter, const struct recipe *recipe)
{
	const DAT_EP_ATTR *a = &recipe->attributes;
	bool datagrams = adapter->datagrams && (int)a->service_type == DAT_IB_SERVICE_TYPE_UD;
	bool receives = recipe->srq || a->max_recv_dtos;
	return (a->service_type == DAT_SERVICE_TYPE_RC || datagrams) &&
	       a->max_message_size <= adapter->max_message && a->max_rdma_size <= adapter->max_message &&
	       !(a->recv_completion_flags & DAT_COMPLETION_SUPPRESS_FLAG) &&
	       !((a->recv_completion_flags | a->request_completion_flags) & ~(unsigned)COMPLETION_FLAGS) &&
	       within(a->max_recv_dtos, adapter->max_dtos) &&
	       within(a->max_request_dtos, adapter->max_dtos) &&
	       within(a->max_recv_iov, adapter->max_segments) &&
	       within(a->max_request_iov, adapter->max_segments) &&
	       within(a->max_rdma_read_in, adapter->max_reads_in) &&
	       within(a->max_rdma_read_out, adapter->max_reads_out) &&
	       receives == !!recipe->receive_evd.evd && !a->max_request_dtos == !recipe->request_evd.evd;
}

static bool find_dto_evd(struct ia *ia, DAT_EVD_HANDLE handle, struct evd_ref *ref)
{
	*ref = evd_find(object_of(ia, handle, KIND_EVD), DAT_EVD_DTO_FLAG);
	return ref->evd || !handle;
}

static DAT_RETURN find_parts(struct ia *ia, const DAT_EP_PARAM *handles, struct recipe *recipe)
{
	recipe->pz = object_of(ia, handles->pz_handle, KIND_PZ);
	if (handles->pz_handle && !recipe->pz)
		return BAD_HANDLE(_PZ);
	if (!find_dto_evd(ia, handles->recv_evd_handle, &recipe->receive_evd))
		return BAD_HANDLE(_EVD_RECV);
	if (!find_dto_evd(ia, handles->request_evd_handle, &recipe->request_evd))
		return BAD_HANDLE(_EVD_REQUEST);
	recipe->connect_evd = evd_find(handles->connect_evd_handle, DAT_EVD_CONNECTION_FLAG);
	if (handles->connect_evd_handle && !recipe->connect_evd.evd)
		return BAD_HANDLE(_EVD_CONN);
	return DAT_SUCCESS;
}

/* Programs leave the counts for RDMA at 0, or unset, and expect the general one to serve. */
static uint32_t request_segments(const struct adapter *adapter, const DAT_EP_ATTR *attributes)
{
	DAT_COUNT rdma = MAX(attributes->max_rdma_read_iov, attributes->max_rdma_write_iov);
	return (uint32_t)MAX(MAX(attributes->max_request_iov, MIN(rdma, adapter->max_segments)), 1);
}

static bool shape_queues(struct ep *ep, const struct recipe *recipe)
{
	const DAT_EP_ATTR *attributes = &recipe->attributes;
	struct queue *receives = &ep->inbox.queue;
	bool shaped = recipe->srq ? queue_shape(receives, 1, recipe->srq->inbox.queue.max_segments) &&
	                                    queue_vacancy(receives)
	                          : queue_shape(receives, (uint32_t)attributes->max_recv_dtos,
	                                        (uint32_t)MAX(attributes->max_recv_iov, 1));
	return shaped && queue_shape(&ep->requests, (uint32_t)attributes->max_request_dtos,
	                             request_segments(&ep->ia->adapter, attributes));
}

static void count_users(const struct recipe *recipe, int change)
{
	if (recipe->pz)
		recipe->pz->users += change;
	if (recipe->srq)
		recipe->srq->users += change;
	evd_count_users(recipe->receive_evd, change);
	evd_count_users(recipe->request_evd, change);
	evd_count_users(recipe->connect_evd, change);
}

static struct recipe recipe_of(const struct ep *ep)
{
	return (struct recipe){
		.pz = ep->pz,
		.receive_evd = evd_ref(ep->receive_evd),
		.request_evd = evd_ref(ep->request_evd),
		.connect_evd = ep->connect_evd,
		.srq = ep->srq,
		.attributes = ep->attributes,
	};
}

static void share_domains(struct ep *ep, const struct recipe *recipe)
{
	struct member *member = &ep->object.member;
	if (recipe->receive_evd.evd)
		domains_merge(&recipe->receive_evd.evd->object.member, member);
	if (recipe->request_evd.evd)
		domains_merge(&recipe->request_evd.evd->object.member, member);
	if (recipe->srq)
		domains_merge(&recipe->srq->object.member, member);
	if (recipe->attributes.service_type != DAT_SERVICE_TYPE_RC)
		paths_share_domain(ep);
}

static bool keeps_receives(const struct queue *receives, const DAT_EP_ATTR *attributes)
{
	for (uint32_t i = 0; i < receives->count; i++)
		if (queue_at(receives, i)->segment_count > MAX(attributes->max_recv_iov, 1))
			return false;
	return receives->count <= (uint32_t)attributes->max_recv_dtos;
}

static DAT_RETURN follow_recipe(struct ep *ep, const struct recipe *recipe)
{
	share_domains(ep, recipe);
	struct recipe before = recipe_of(ep);
	struct domain *domain = member_lock(&ep->object.member);
	DAT_RETURN status = DAT_SUCCESS;
	if (!recipe->srq && !keeps_receives(&ep->inbox.queue, &recipe->attributes)) {
		status = BAD_STATE(EP_NOTREADY);
	} else if (!shape_queues(ep, recipe)) {
		shape_queues(ep, &before);
		status = OUT_OF(MEMORY);
	} else {
		ep->pz = recipe->pz;
		ep->receive_evd = recipe->receive_evd.evd;
		ep->request_evd = recipe->request_evd.evd;
		ep->connect_evd = recipe->connect_evd;
		ep->srq = recipe->srq;
		ep->record->srq = recipe->srq ? recipe->srq->record->serial : 0;
		ep->inbox.pz = recipe->pz;
		ep->supply = recipe->srq ? &recipe->srq->inbox : &ep->inbox;
		ep->attributes = recipe->attributes;
		ep->plain_receives =
			!ep->srq && !ep_is_datagram(ep) &&
			!(ep->attributes.recv_completion_flags & DAT_COMPLETION_SOLICITED_WAIT_FLAG);
		/* These would point into the caller's memory, and no transport has any. */
		ep->attributes.ep_transport_specific_count = ep->attributes.ep_provider_specific_count = 0;
		ep->attributes.ep_transport_specific = ep->attributes.ep_provider_specific = NULL;
		ep_publish(ep);
	}
	domain_unlock(domain);
	if (status == DAT_SUCCESS) {
		count_users(recipe, +1);
		count_users(&before, -1);
	}
	return status;
}

static void discard(struct ep *ep)
{
	if (ep->ia->backend->discard_ep)
		ep->ia->backend->discard_ep(ep);
}

/* This may let go of the IA's lock. An endpoint with no PZ will be modified before it is of any use. */
static bool prepare(struct ep *ep)
{
	const struct backend *backend = ep->ia->backend;
	return !backend->prepare_ep || ep_is_datagram(ep) || !ep->pz || backend->prepare_ep(ep) == 0;
}

static struct ep *allocate(struct ia *ia)
{
	struct ep *ep = ia_has_room(ia, KIND_EP) ? pool_get(&eps) : NULL;
	if (!ep || ep_init(ep, ia, connection_timer_due))
		return ep;
	pool_put(&eps, ep);
	return NULL;
}

static void deallocate(struct ep *ep)
{
	ep_finish(ep);
	pool_put(&eps, ep);
}

/* With an SRQ, the last two arguments come one place later. */
static DAT_RETURN create(struct ia *ia, const DAT_EP_PARAM *handles, struct srq *srq,
                         const DAT_EP_ATTR *attributes, DAT_EP_HANDLE *handle)
{
	struct recipe recipe = {.srq = srq};
	DAT_RETURN status = find_parts(ia, handles, &recipe);
	if (status != DAT_SUCCESS)
		return status;
	recipe.attributes = attributes ? *attributes : default_attributes(&ia->adapter, &recipe);
	if (!valid_attributes(&ia->adapter, &recipe))
		return srq ? BAD_ARGUMENT(7) : BAD_ARGUMENT(6);
	if (!handle)
		return srq ? BAD_ARGUMENT(8) : BAD_ARGUMENT(7);

	struct ep *ep = allocate(ia);
	if (!ep)
		return OUT_OF(TEP);
	if (!member_found_domain(&ep->object.member, &ia->domains, LOCK_DOMAIN)) {
		deallocate(ep);
		return OUT_OF(MEMORY);
	}
	status = follow_recipe(ep, &recipe);
	if (status != DAT_SUCCESS) {
		member_leave(&ep->object.member);
		deallocate(ep);
		return status;
	}
	object_publish(&ep->object, KIND_EP, ia);
	ia_count(ia, DCNT_IA_EP_CREATE);
	if (!prepare(ep)) {
		ep_destroy(&ep->object);
		return OUT_OF(TEP);
	}
	*handle = ep;
	return DAT_SUCCESS;
}

struct ep *ep_create_tentative(struct ia *ia)
{
	DAT_EP_HANDLE ep = NULL;
	if (create(ia, &(DAT_EP_PARAM){0}, NULL, NULL, &ep) == DAT_SUCCESS)
		ep_change_state(ep, DAT_EP_STATE_UNCONNECTED, DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING);
	return ep;
}

static DAT_EP_PARAM name_parts(DAT_PZ_HANDLE pz, DAT_EVD_HANDLE receive_evd, DAT_EVD_HANDLE request_evd,
                               DAT_EVD_HANDLE connect_evd)
{
	return (DAT_EP_PARAM){
		.pz_handle = pz,
		.recv_evd_handle = receive_evd,
		.request_evd_handle = request_evd,
		.connect_evd_handle = connect_evd,
	};
}

DAT_RETURN dp_ep_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE receive_evd,
                        DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd, const DAT_EP_ATTR *attributes,
                        DAT_EP_HANDLE *handle)
{
	CALL(call);
	if (!call_enter(&call, ia, KIND_IA))
		return BAD_HANDLE(_IA);
	DAT_EP_PARAM handles = name_parts(pz, receive_evd, request_evd, connect_evd);
	return create(ia, &handles, NULL, attributes, handle);
}

DAT_RETURN dp_ep_create_with_srq(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE receive_evd,
                                 DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd, DAT_SRQ_HANDLE srq,
                                 const DAT_EP_ATTR *attributes, DAT_EP_HANDLE *handle)
{
	CALL(call);
	if (!call_enter(&call, ia, KIND_IA))
		return BAD_HANDLE(_IA);
	if (!object_of(ia, srq, KIND_SRQ))
		return BAD_HANDLE(_SRQ);
	DAT_EP_PARAM handles = name_parts(pz, receive_evd, request_evd, connect_evd);
	return create(ia, &handles, srq, attributes, handle);
}

static DAT_EP_PARAM describe(struct ep *ep)
{
	DAT_EP_PARAM param = name_parts(ep->pz, ep->receive_evd, ep->request_evd, ep->connect_evd.evd);
	param.ia_handle = ia_handle(ep->ia);
	param.comm = (DAT_COMM){.domain = ep->ia->adapter.address.any.sa_family, .type = SOCK_SEQPACKET};
	param.local_ia_address_ptr = &ep->ia->adapter.address.any;
	param.remote_ia_address_ptr = &ep->request.address.any;
	*(ep->passive ? &param.local_port_qual : &param.remote_port_qual) = ep->request.qualifier;
	param.srq_handle = ep->srq;
	param.ep_attr = ep->attributes;
	struct domain *domain = member_lock(&ep->object.member);
	param.ep_state = ep->state;
	domain_unlock(domain);
	return param;
}

DAT_RETURN dp_ep_query(DAT_EP_HANDLE handle, DAT_EP_PARAM_MASK mask, DAT_EP_PARAM *param)
{
	CALL(call);
	struct ep *ep = call_enter(&call, handle, KIND_EP);
	if (!ep)
		return BAD_HANDLE(_EP);
	DAT_RETURN status = check_query(mask, DAT_EP_FIELD_ALL, param);
	if (status == DAT_SUCCESS)
		*param = describe(ep);
	return status;
}

static void overlay(DAT_EP_PARAM *param, DAT_EP_PARAM_MASK mask, const DAT_EP_PARAM *changes)
{
#define FIELD(bit, member)                                                                                   \
	{                                                                                                    \
		DAT_EP_FIELD_##bit, offsetof(DAT_EP_PARAM, member), sizeof param->member                     \
	}
	static const struct {
		DAT_EP_PARAM_MASK bit;
		size_t offset, size;
	} fields[] = {
		FIELD(PZ_HANDLE, pz_handle),
		FIELD(RECV_EVD_HANDLE, recv_evd_handle),
		FIELD(REQUEST_EVD_HANDLE, request_evd_handle),
		FIELD(CONNECT_EVD_HANDLE, connect_evd_handle),
		FIELD(EP_ATTR_SERVICE_TYPE, ep_attr.service_type),
		FIELD(EP_ATTR_MAX_MESSAGE_SIZE, ep_attr.max_message_size),
		FIELD(EP_ATTR_MAX_RDMA_SIZE, ep_attr.max_rdma_size),
		FIELD(EP_ATTR_QOS, ep_attr.qos),
		FIELD(EP_ATTR_RECV_COMPLETION_FLAGS, ep_attr.recv_completion_flags),
		FIELD(EP_ATTR_REQUEST_COMPLETION_FLAGS, ep_attr.request_completion_flags),
		FIELD(EP_ATTR_MAX_RECV_DTOS, ep_attr.max_recv_dtos),
		FIELD(EP_ATTR_MAX_REQUEST_DTOS, ep_attr.max_request_dtos),
		FIELD(EP_ATTR_MAX_RECV_IOV, ep_attr.max_recv_iov),
		FIELD(EP_ATTR_MAX_REQUEST_IOV, ep_attr.max_request_iov),
		FIELD(EP_ATTR_MAX_RDMA_READ_IN, ep_attr.max_rdma_read_in),
		FIELD(EP_ATTR_MAX_RDMA_READ_OUT, ep_attr.max_rdma_read_out),
		FIELD(EP_ATTR_SRQ_SOFT_HW, ep_attr.srq_soft_hw),
		FIELD(EP_ATTR_MAX_RDMA_READ_IOV, ep_attr.max_rdma_read_iov),
		FIELD(EP_ATTR_MAX_RDMA_WRITE_IOV, ep_attr.max_rdma_write_iov),
	};
#undef FIELD
	for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
		if (mask & fields[i].bit)
			memcpy((char *)param + fields[i].offset, (const char *)changes + fields[i].offset,
			       fields[i].size);
}

DAT_RETURN dp_ep_modify(DAT_EP_HANDLE handle, DAT_EP_PARAM_MASK mask, const DAT_EP_PARAM *changes)
{
	const DAT_EP_PARAM_MASK changeable = DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_RECV_EVD_HANDLE |
	                                     DAT_EP_FIELD_REQUEST_EVD_HANDLE |
	                                     DAT_EP_FIELD_CONNECT_EVD_HANDLE | DAT_EP_FIELD_EP_ATTR_ALL;
	CALL(call);
	struct ep *ep = call_enter(&call, handle, KIND_EP);
	if (!ep)
		return BAD_HANDLE(_EP);
	if (mask & ~changeable)
		return BAD_ARGUMENT(2);
	if (!changes)
		return BAD_ARGUMENT(3);
	DAT_EP_PARAM param = describe(ep);
	if (param.ep_state != DAT_EP_STATE_UNCONNECTED && !is_spoken_for(param.ep_state))
		return ep_state_error(param.ep_state);
	if (!list_empty(&ep->paths) || ep->conn)
		return BAD_STATE(EP_ACTCONNPENDING);

	/* A queue that only now gets an EVD gets the usual depth, unless the program names one. */
	if (!param.recv_evd_handle && mask & DAT_EP_FIELD_RECV_EVD_HANDLE && changes->recv_evd_handle)
		param.ep_attr.max_recv_dtos = USUAL_DEPTH;
	if (!param.request_evd_handle && mask & DAT_EP_FIELD_REQUEST_EVD_HANDLE &&
	    changes->request_evd_handle)
		param.ep_attr.max_request_dtos = USUAL_DEPTH;
	overlay(&param, mask, changes);
	struct recipe recipe = {.srq = ep->srq, .attributes = param.ep_attr};
	DAT_RETURN status = find_parts(call.ia, &param, &recipe);
	if (status != DAT_SUCCESS)
		return status;
	if (!valid_attributes(&call.ia->adapter, &recipe))
		return BAD_ARGUMENT(3);
	discard(ep);
	return follow_recipe(ep, &recipe);
}

DAT_RETURN dp_ep_get_status(DAT_EP_HANDLE handle, DAT_EP_STATE *state, DAT_BOOLEAN *receives_idle,
                            DAT_BOOLEAN *requests_idle)
{
	struct ep *ep = object_lock(handle, KIND_EP);
	if (!ep)
		return BAD_HANDLE(_EP);
	ep_catch_up(ep);
	if (state)
		*state = ep->state;
	if (receives_idle)
		*receives_idle = ep->inbox.queue.count ? DAT_FALSE : DAT_TRUE;
	if (requests_idle)
		*requests_idle = ep->requests.count ? DAT_FALSE : DAT_TRUE;
	object_unlock(ep);
	return DAT_SUCCESS;
}

void ep_destroy(struct object *object)
{
	struct ep *ep = container_of(object, struct ep, object);
	struct domain *domain = member_lock(&object->member);
	connection_abandon(ep);
	paths_orphan(ep);
	object_retire(object);
	domain_unlock(domain);
	discard(ep);
	member_leave(&object->member);
	struct recipe recipe = recipe_of(ep);
	count_users(&recipe, -1);
	ia_count(ep->ia, DCNT_IA_EP_FREE);
	deallocate(ep);
}

DAT_RETURN dp_ep_free(DAT_EP_HANDLE handle)
{
	CALL(call);
	struct ep *ep = call_enter(&call, handle, KIND_EP);
	if (!ep)
		return BAD_HANDLE(_EP);
	struct domain *domain = member_lock(&ep->object.member);
	DAT_EP_STATE state = ep->state;
	domain_unlock(domain);
	if (is_spoken_for(state))
		return ep_state_error(state);
	if (!connection_vacate(ep))
		return BAD_HANDLE(_EP);
	ep_destroy(&ep->object);
	return DAT_SUCCESS;
}
