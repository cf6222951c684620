/* Making and changing a context's objects, within the profile's limits. */
#include "card.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* mlx5 leaves room in every request of a reliable queue pair for the binding of a window. */
enum { RC_OVERHEAD = 192, UD_OVERHEAD = 112, INLINE_HEADER = 4 };
static const uint32_t block = 64, segment = 16;

static void *create_in(struct object *pd, enum kind kind, size_t size, struct call *call)
{
	struct object *object = object_create(kind, size, pd->owner, call);
	object_use(object, pd);
	return object;
}

static int register_memory(struct object *pd, struct call *call)
{
	unsigned access = call->mr.access;
	bool changed_by_peer = access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC);
	if (!call->mr.length || (changed_by_peer && !(access & IBV_ACCESS_LOCAL_WRITE)) ||
	    (call->mr.start - call->mr.base) % (uint64_t)getpagesize())
		return EINVAL;
	struct memory *mr = create_in(pd, MR, sizeof *mr, call);
	mr->pd = pd;
	mr->key = mr->object.handle << 8;
	mr->start = call->mr.start;
	mr->length = call->mr.length;
	mr->base = call->mr.base;
	mr->access = access;
	return 0;
}

static int create_window(struct object *pd, struct call *call)
{
	if (has_habit(FEIGNS_WINDOWS) || !(profile->device.device_cap_flags & IBV_DEVICE_MEM_WINDOW_TYPE_2B))
		return EOPNOTSUPP;
	struct memory *mw = create_in(pd, MW, sizeof *mw, call);
	mw->pd = pd;
	return 0;
}

/* The ring is a power of two, of which one place stays empty. */
static int create_cq(struct channel *context, struct call *call)
{
	if (call->count < 1 || call->count > (uint32_t)profile->device.max_cqe)
		return EINVAL;
	struct cq *cq = object_create(CQ, sizeof *cq, context, call);
	cq->channel = call->channel;
	list_init(&cq->entries);
	while (cq->capacity < call->count)
		cq->capacity = 2 * cq->capacity + 1;
	call->count = cq->capacity;
	return 0;
}

static void shape_receives(struct receive_queue *queue, struct object *pd, uint32_t depth, uint32_t segments)
{
	*queue = (struct receive_queue){.depth = depth, .segments = segments, .pd = pd};
	list_init(&queue->posted);
}

static int create_srq(struct object *pd, struct call *call)
{
	if (!profile->device.max_srq)
		return EOPNOTSUPP;
	if (!call->srq.max_wr || call->srq.max_wr > (uint32_t)profile->device.max_srq_wr ||
	    call->srq.max_sge > (uint32_t)profile->device.max_srq_sge)
		return EINVAL;
	struct srq *srq = create_in(pd, SRQ, sizeof *srq, call);
	shape_receives(&srq->receives, pd, call->srq.max_wr, call->srq.max_sge);
	return 0;
}

static int resize_srq(struct srq *srq, uint32_t depth)
{
	if (!(profile->device.device_cap_flags & IBV_DEVICE_SRQ_RESIZE) ||
	    depth > (uint32_t)profile->device.max_srq_wr)
		return EINVAL;
	srq->receives.depth = depth;
	return 0;
}

static bool fits_in_blocks(struct ibv_qp_cap *cap, enum ibv_qp_type type)
{
	uint32_t overhead = type == IBV_QPT_RC ? RC_OVERHEAD : UD_OVERHEAD;
	uint32_t inlined = cap->max_inline_data ? roundup(cap->max_inline_data + INLINE_HEADER, segment) : 0;
	uint32_t size = roundup(overhead + MAX(cap->max_send_sge * segment, inlined), block);
	cap->max_inline_data = size - overhead - INLINE_HEADER;
	return cap->max_send_wr * (size / block) <= (uint32_t)profile->device.max_qp_wr;
}

static int create_qp(struct object *pd, struct call *call)
{
	struct ibv_qp_cap *cap = &call->qp.cap;
	struct cq *send_cq = object_find(call->qp.send_cq, CQ), *recv_cq = object_find(call->qp.recv_cq, CQ);
	if (has_habit(LOWERS_INLINE))
		cap->max_inline_data = MIN(cap->max_inline_data, profile->max_inline);
	if (!send_cq || !recv_cq || !cap->max_send_wr || cap->max_inline_data > profile->max_inline ||
	    MAX(cap->max_send_wr, cap->max_recv_wr) > (uint32_t)profile->device.max_qp_wr ||
	    MAX(cap->max_send_sge, cap->max_recv_sge) > (uint32_t)profile->device.max_sge ||
	    (has_habit(COUNTS_BLOCKS) && !fits_in_blocks(cap, call->qp.type)))
		return EINVAL;
	if (call->qp.type != IBV_QPT_RC && (call->qp.type != IBV_QPT_UD || profile->fabric == IWARP))
		return EOPNOTSUPP;
	struct qp *qp = create_in(pd, QP, sizeof *qp, call);
	qp->pd = pd;
	object_use(&qp->object, qp->send_cq = send_cq);
	object_use(&qp->object, qp->recv_cq = recv_cq);
	object_use(&qp->object, qp->srq = object_find(call->qp.srq, SRQ));
	qp->type = call->qp.type;
	qp->signal_all = call->qp.signal_all;
	qp->places_at_poll = call->qp.places_at_poll;
	qp->attributes.cap = *cap;
	shape_receives(&qp->receives, pd, qp->srq ? 0 : cap->max_recv_wr, cap->max_recv_sge);
	list_init(&qp->requests);
	list_init(&qp->unreported);
	list_init(&qp->busy);
	return 0;
}

bool address_is_valid(const struct ibv_ah_attr *address)
{
	struct ibv_gid_entry source;
	if (address->port_num != 1 || (profile->fabric == INFINIBAND && !address->dlid))
		return false;
	if (!address->is_global)
		return profile->fabric == INFINIBAND && !has_habit(NEEDS_GRH);
	return profile_gid(profile, address->grh.sgid_index, &source);
}

/* What each step has to name, and what more it may: see ibv_modify_qp(3). */
static bool is_allowed(const struct qp *qp, enum ibv_qp_state to, int mask)
{
	enum ibv_qp_state from = qp->attributes.qp_state;
	bool reliable = qp->type == IBV_QPT_RC;
	int own = reliable ? IBV_QP_ACCESS_FLAGS : IBV_QP_QKEY, needed = 0, optional = 0;
	if (profile->fabric == IWARP)
		return to != IBV_QPS_RTR && to != IBV_QPS_RTS && !(mask & IBV_QP_PKEY_INDEX);
	if (to == IBV_QPS_INIT && from <= IBV_QPS_INIT) {
		optional = IBV_QP_PKEY_INDEX | IBV_QP_PORT | own;
		needed = from == IBV_QPS_RESET ? optional : 0;
	} else if (to == IBV_QPS_RTR && from == IBV_QPS_INIT) {
		optional = IBV_QP_PKEY_INDEX | own;
		needed = reliable ? IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		                            IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER
		                  : 0;
	} else if (to == IBV_QPS_RTS && from == IBV_QPS_RTR) {
		optional = own | IBV_QP_MIN_RNR_TIMER;
		needed = IBV_QP_SQ_PSN | (reliable ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
		                                             IBV_QP_MAX_QP_RD_ATOMIC
		                                   : 0);
	} else if (to != IBV_QPS_ERR && to != IBV_QPS_RESET) {
		return false;
	}
	return (mask & needed) == needed && !(mask & ~(IBV_QP_STATE | needed | optional));
}

static int modify_qp(struct qp *qp, const struct ibv_qp_attr *given, int mask)
{
	struct ibv_qp_attr next = qp->attributes;
#define TAKE(bit, field) (next.field = mask & (bit) ? given->field : next.field)
	TAKE(IBV_QP_STATE, qp_state);
	TAKE(IBV_QP_ACCESS_FLAGS, qp_access_flags);
	TAKE(IBV_QP_PKEY_INDEX, pkey_index);
	TAKE(IBV_QP_QKEY, qkey);
	TAKE(IBV_QP_AV, ah_attr);
	TAKE(IBV_QP_PATH_MTU, path_mtu);
	TAKE(IBV_QP_DEST_QPN, dest_qp_num);
	TAKE(IBV_QP_RQ_PSN, rq_psn);
	TAKE(IBV_QP_SQ_PSN, sq_psn);
	TAKE(IBV_QP_TIMEOUT, timeout);
	TAKE(IBV_QP_RETRY_CNT, retry_cnt);
	TAKE(IBV_QP_RNR_RETRY, rnr_retry);
	TAKE(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic);
	TAKE(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
#undef TAKE
	if (!is_allowed(qp, next.qp_state, mask) || (mask & IBV_QP_AV && !address_is_valid(&next.ah_attr)) ||
	    next.pkey_index >= (profile->fabric == INFINIBAND ? sizeof card_pkeys / sizeof *card_pkeys : 1) ||
	    next.max_rd_atomic > profile->device.max_qp_init_rd_atom ||
	    next.max_dest_rd_atomic > profile->device.max_qp_rd_atom)
		return EINVAL;
	if (next.qp_state == IBV_QPS_ERR || next.qp_state == IBV_QPS_SQD) {
		qp_fail(qp);
		return 0;
	}
	if (next.qp_state == IBV_QPS_RESET)
		queues_discard(qp);
	qp->attributes = next;
	return 0;
}

static int create_ah(struct object *pd, struct call *call)
{
	if (!address_is_valid(&call->ah))
		return EINVAL;
	struct ah *ah = create_in(pd, AH, sizeof *ah, call);
	ah->address = call->ah;
	return 0;
}

static void survey(struct channel *context, struct call *call)
{
	list_for_each (node, &context->objects) {
		struct object *object = container_of(node, struct object, node);
		if (call->verb == LOSE_PAGES && object->kind == MR)
			((struct memory *)object)->lost = true;
		if (call->verb == COUNT_CQ_ENTRIES && object->kind == CQ)
			call->count += ((struct cq *)object)->capacity + 1;
	}
}

int verbs_serve(struct object *object, struct call *call)
{
	switch (call->verb) {
	case ALLOC_PD:
		object_create(PD, sizeof *object, object->owner, call);
		return 0;
	case REG_MR:
		return register_memory(object, call);
	case ALLOC_MW:
		return create_window(object, call);
	case CREATE_CQ:
		return create_cq(object->owner, call);
	case CREATE_SRQ:
		return create_srq(object, call);
	case RESIZE_SRQ:
		return resize_srq((struct srq *)object, call->count);
	case CREATE_QP:
		return create_qp(object, call);
	case MODIFY_QP:
		return modify_qp((struct qp *)object, &call->modify.attributes, call->modify.mask);
	case CREATE_AH:
		return create_ah(object, call);
	default:
		survey(object->owner, call);
		return 0;
	}
}

void verbs_destroy(struct object *object)
{
	if (object->kind == QP) {
		manager_close_stream((struct qp *)object);
		queues_discard((struct qp *)object);
	} else if (object->kind == SRQ) {
		list_free(&((struct srq *)object)->receives.posted);
	} else if (object->kind == CQ) {
		list_free(&((struct cq *)object)->entries);
	}
}
