#include "core/transfer/srq.h"
#include "base/mem/pool.h"
#include "core/object/call.h"

#include <sys/param.h>

static struct pool srqs = {.size = sizeof(struct srq), .kept = sizeof(struct object)};

DAT_RETURN dp_srq_create(DAT_IA_HANDLE ia_handle, DAT_PZ_HANDLE pz_handle, DAT_SRQ_ATTR *attributes,
                         DAT_SRQ_HANDLE *handle)
{
	CALL(call);
	struct ia *ia = call_enter(&call, ia_handle, KIND_IA);
	if (!ia)
		return BAD_HANDLE(_IA);
	struct pz *pz = object_of(ia, pz_handle, KIND_PZ);
	if (!pz)
		return BAD_HANDLE(_PZ);
	if (!attributes || attributes->max_recv_dtos <= 0 ||
	    attributes->max_recv_dtos > ia->adapter.max_srq_dtos || attributes->max_recv_iov < 0 ||
	    attributes->max_recv_iov > ia->adapter.max_segments || attributes->low_watermark < 0 ||
	    attributes->low_watermark > attributes->max_recv_dtos)
		return BAD_ARGUMENT(3);
	if (!handle)
		return BAD_ARGUMENT(4);
	if (!ia->adapter.shared_queues)
		return NOT_SUPPORTED;
	struct srq *srq = ia_has_room(ia, KIND_SRQ) ? pool_get(&srqs) : NULL;
	if (!srq)
		return OUT_OF(SRQ);
	srq->record = status_add_live(&ia->status, RECORD_SRQ);
	if (!srq->record || !member_found_domain(&srq->object.member, &ia->domains, LOCK_DOMAIN)) {
		status_remove(srq->record);
		pool_put(&srqs, srq);
		return OUT_OF(MEMORY);
	}
	srq->inbox.queue.level = &srq->record->receives;
	queue_shape(&srq->inbox.queue, (uint32_t)attributes->max_recv_dtos,
	            (uint32_t)MAX(attributes->max_recv_iov, 1));
	srq->inbox.pz = pz;
	pz->users++; /* First, as the back end may let go of the lock. */
	if (ia->backend->create_srq && ia->backend->create_srq(srq) != 0) {
		pz->users--;
		member_leave(&srq->object.member);
		status_remove(srq->record);
		pool_put(&srqs, srq);
		return OUT_OF(SRQ);
	}
	list_init(&srq->inbox.starving);
	srq->low_watermark = attributes->low_watermark;
	srq->armed = true;
	object_publish(&srq->object, KIND_SRQ, ia);
	ia_count(ia, DCNT_IA_SRQ_CREATE);
	*handle = srq;
	return DAT_SUCCESS;
}

void srq_destroy(struct object *object)
{
	struct srq *srq = container_of(object, struct srq, object);
	struct domain *domain = member_lock(&object->member);
	object_retire(object);
	domain_unlock(domain);
	member_leave(&object->member);
	struct ia *ia = object_ia(object);
	if (ia->backend->destroy_srq)
		ia->backend->destroy_srq(srq);
	srq->inbox.pz->users--;
	ia_count(ia, DCNT_IA_SRQ_FREE);
	queue_destroy(&srq->inbox.queue);
	status_remove(srq->record);
	pool_put(&srqs, srq);
}

void srq_hand_over(struct srq *srq, bool taken)
{
	struct queue *queue = &srq->inbox.queue;
	queue_pop(queue);
	queue->lent += taken;
	srq->handed_over += taken;
	queue_publish(queue);
}

DAT_RETURN dp_srq_free(DAT_SRQ_HANDLE handle)
{
	CALL(call);
	struct srq *srq = call_enter(&call, handle, KIND_SRQ);
	if (!srq)
		return BAD_HANDLE(_SRQ);
	if (srq->users)
		return BAD_STATE(SRQ_IN_USE);
	srq_destroy(&srq->object);
	return DAT_SUCCESS;
}

DAT_RETURN dp_srq_query(DAT_SRQ_HANDLE handle, DAT_SRQ_PARAM_MASK mask, DAT_SRQ_PARAM *param)
{
	CALL(call);
	struct srq *srq = call_enter(&call, handle, KIND_SRQ);
	if (!srq)
		return BAD_HANDLE(_SRQ);
	DAT_RETURN status = check_query(mask, DAT_SRQ_FIELD_ALL, param);
	if (status != DAT_SUCCESS)
		return status;
	DAT_IA_HANDLE ia = ia_handle(call.ia);
	struct domain *domain = member_lock(&srq->object.member);
	const struct queue *queue = &srq->inbox.queue;
	*param = (DAT_SRQ_PARAM){
		.ia_handle = ia,
		.srq_state = DAT_SRQ_STATE_OPERATIONAL,
		.pz_handle = srq->inbox.pz,
		.max_recv_dtos = (DAT_COUNT)queue->depth,
		.max_recv_iov = (DAT_COUNT)queue->max_segments,
		.low_watermark = srq->low_watermark,
		.available_dto_count = (DAT_COUNT)srq_available(srq),
		.outstanding_dto_count = (DAT_COUNT)(queue->count + queue->lent),
	};
	domain_unlock(domain);
	return DAT_SUCCESS;
}

DAT_RETURN dp_srq_resize(DAT_SRQ_HANDLE handle, DAT_COUNT depth)
{
	CALL(call);
	struct srq *srq = call_enter(&call, handle, KIND_SRQ);
	if (!srq)
		return BAD_HANDLE(_SRQ);
	if (depth <= 0 || depth > call.ia->adapter.max_srq_dtos)
		return BAD_ARGUMENT(2);
	struct domain *domain = member_lock(&srq->object.member);
	struct queue *queue = &srq->inbox.queue;
	bool fits = (uint32_t)depth >= queue->count + queue->lent && depth >= srq->low_watermark;
	const struct backend *backend = call.ia->backend;
	int error = fits && backend->resize_srq ? backend->resize_srq(srq, (uint32_t)depth) : 0;
	if (fits && !error)
		queue->depth = (uint32_t)depth;
	queue_publish(queue);
	domain_unlock(domain);
	return fits ? status_of_errno(error) : BAD_STATE(SRQ_IN_USE);
}
