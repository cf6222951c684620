/* libibverbs and libmlx5: the objects of a context, and the data path. */
#include "driver.h"

#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#undef ibv_reg_mr

static _Atomic uint16_t last_pkey;
static atomic_bool prolonged;
static atomic_uint searches;
static _Atomic pthread_t sole_poller;

/* Returns zeroed memory for the verbs' own struct, or NULL. */
static void *create(struct call *call, size_t size)
{
	use_heap();
	void *object = call->subject = calloc(1, size);
	int error = object ? ask(call) : ENOMEM;
	if (!error)
		return object;
	free(object);
	if (call->verb != CREATE_QP || !(card_profile()->habits & LEAVES_ERRNO))
		errno = error;
	return NULL;
}

static int destroy_and_free(void *object, handle_t handle, const uint32_t *acknowledged)
{
	int error = destroy(handle, acknowledged);
	if (!error)
		free(object);
	return error;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct call call = {.verb = ALLOC_PD, .handle = context_of(context)->channel.handle};
	struct ibv_pd *pd = create(&call, sizeof *pd);
	if (pd)
		*pd = (struct ibv_pd){context, call.handle};
	return pd;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
	return destroy_and_free(pd, pd->handle, NULL);
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, unsigned access)
{
	/* In place of pinning all pages, which the card does not need, this tries the first. */
	void *page = (void *)((uintptr_t)addr & -(uintptr_t)getpagesize());
	if (madvise(page, 1, access & IBV_ACCESS_LOCAL_WRITE ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) !=
	    0) {
		errno = EFAULT;
		return NULL;
	}
	note_registration();
	struct call call = {
		.verb = REG_MR, .handle = pd->handle, .mr = {(uintptr_t)addr, length, iova, access}};
	struct ibv_mr *mr = create(&call, sizeof *mr);
	if (mr)
		*mr = (struct ibv_mr){pd->context,     pd, addr, length, call.handle, call.handle << 8,
		                      call.handle << 8};
	return mr;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, (unsigned)access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	return destroy_and_free(mr, mr->handle, NULL);
}

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	struct call call = {.verb = ALLOC_MW, .handle = pd->handle};
	struct ibv_mw *mw = create(&call, sizeof *mw);
	if (mw)
		*mw = (struct ibv_mw){pd->context, pd, call.handle << 8, call.handle, type};
	return mw;
}

static int dealloc_mw(struct ibv_mw *mw)
{
	return destroy_and_free(mw, mw->handle, NULL);
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                             struct ibv_comp_channel *channel, int comp_vector)
{
	(void)comp_vector;
	struct call call = {.verb = CREATE_CQ,
	                    .handle = context_of(context)->channel.handle,
	                    .count = (uint32_t)cqe,
	                    .channel = comp_channel_handle(channel)};
	struct ibv_cq *cq = create(&call, sizeof *cq);
	if (cq)
		*cq = (struct ibv_cq){context, channel, cq_context, call.handle, .cqe = (int)call.count};
	return cq;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
	return destroy_and_free(cq, cq->handle, &cq->comp_events_completed);
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
	struct call call = {.verb = CREATE_SRQ, .handle = pd->handle, .srq = srq_init_attr->attr};
	struct ibv_srq *srq = create(&call, sizeof *srq);
	if (srq)
		*srq = (struct ibv_srq){pd->context, srq_init_attr->srq_context, pd, .handle = call.handle};
	return srq;
}

int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr, int srq_attr_mask)
{
	struct call call = {.verb = RESIZE_SRQ, .handle = srq->handle, .count = srq_attr->max_wr};
	return srq_attr_mask == IBV_SRQ_MAX_WR ? ask(&call) : EOPNOTSUPP;
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
	return destroy_and_free(srq, srq->handle, NULL);
}

static struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *shape, bool places_at_poll)
{
	struct call call = {
		.verb = CREATE_QP,
		.handle = pd->handle,
		.qp = {shape->send_cq->handle, shape->recv_cq->handle, shape->srq ? shape->srq->handle : 0,
	               shape->cap, shape->qp_type, shape->sq_sig_all, places_at_poll},
	};
	struct ibv_qp *qp = create(&call, sizeof *qp);
	if (!qp)
		return NULL;
	*qp = (struct ibv_qp){pd->context,    shape->qp_context, pd,
	                      shape->send_cq, shape->recv_cq,    shape->srq,
	                      call.handle,    call.handle,       .qp_type = shape->qp_type};
	shape->cap = call.qp.cap;
	return qp;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	return create_qp(pd, qp_init_attr, card_profile()->habits & PLACES_AT_POLL);
}

bool mlx5dv_is_supported(struct ibv_device *device)
{
	(void)device;
	return card_profile()->habits & DIRECT_VERBS;
}

struct ibv_qp *mlx5dv_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *qp_attr,
                                struct mlx5dv_qp_init_attr *mlx5_qp_attr)
{
	if (!mlx5dv_is_supported(context->device) || qp_attr->comp_mask != IBV_QP_INIT_ATTR_PD) {
		errno = EOPNOTSUPP;
		return NULL;
	}
	bool off = mlx5_qp_attr->comp_mask & MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS &&
	           mlx5_qp_attr->create_flags & MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE;
	return create_qp(qp_attr->pd, (struct ibv_qp_init_attr *)qp_attr, !off);
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
	return destroy_and_free(qp, qp->handle, &qp->events_completed);
}

void card_prolong_searches(bool on)
{
	prolonged = on;
}

unsigned card_searches(void)
{
	return searches;
}

/* On RoCE the kernel waits for the peer's link address. A test's free() finds any lock held meanwhile. */
static int find_link_address(const struct ibv_ah_attr *address)
{
	struct ibv_gid_entry own;
	if (card_profile()->fabric != ROCE || !profile_gid(card_profile(), address->grh.sgid_index, &own))
		return 0;
	use_heap();
	if (memcmp(&own.gid, &address->grh.dgid, sizeof own.gid) == 0)
		return 0;
	searches++;
	do
		usleep(10000);
	while (prolonged);
	searches--;
	return ETIMEDOUT;
}

uint16_t card_last_pkey(void)
{
	return last_pkey;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	int error = attr_mask & IBV_QP_AV ? find_link_address(&attr->ah_attr) : 0;
	if (!error)
		error = ask(&(struct call){
			.verb = MODIFY_QP, .handle = qp->handle, .modify = {*attr, attr_mask}});
	if (!error && attr_mask & IBV_QP_PKEY_INDEX)
		last_pkey = card_pkeys[attr->pkey_index];
	return error;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct call call = {.verb = CREATE_AH, .handle = pd->handle, .ah = *attr};
	struct ibv_ah *ah = (errno = find_link_address(attr)) ? NULL : create(&call, sizeof *ah);
	if (ah)
		*ah = (struct ibv_ah){pd->context, pd, call.handle};
	return ah;
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
	return destroy_and_free(ah, ah->handle, NULL);
}

static int post(struct call *call, const struct ibv_sge *segments, int count)
{
	struct posting *posting = &call->posting;
	if (count > MOST_SEGMENTS)
		return EINVAL;
	posting->wr.num_sge = count;
	for (int i = 0; i < count; i++) {
		if (!(posting->wr.send_flags & IBV_SEND_INLINE))
			posting->segments[i] = segments[i];
		else if (posting->length + segments[i].length <= MOST_INLINE)
			memcpy(posting->bytes + posting->length, (void *)(uintptr_t)segments[i].addr,
			       segments[i].length);
		posting->length = (uint32_t)MIN((uint64_t)posting->length + segments[i].length, UINT32_MAX);
	}
	return ask(call);
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **refused)
{
	for (; wr; wr = wr->next) {
		if (!wr->num_sge && wr->sg_list &&
		    (wr->opcode == IBV_WR_RDMA_WRITE || wr->opcode == IBV_WR_RDMA_READ) &&
		    card_profile()->habits & READS_FIRST_SEGMENT) {
			fputs("card: the first segment of an empty list would be used\n", stderr);
			abort();
		}
		struct call call = {.verb = POST_SEND, .handle = qp->handle, .posting.wr = *wr};
		if (qp->qp_type == IBV_QPT_UD)
			call.posting.target = wr->wr.ud.ah->handle;
		else if (wr->opcode == IBV_WR_BIND_MW)
			call.posting.target = wr->bind_mw.bind_info.mr->handle;
		int error = post(&call, wr->sg_list, wr->num_sge);
		*refused = wr;
		if (error)
			return error;
	}
	return 0;
}

static int post_receives(handle_t queue, struct ibv_recv_wr *wr, struct ibv_recv_wr **refused)
{
	for (; wr; wr = wr->next) {
		struct call call = {.verb = POST_RECV, .handle = queue, .posting.wr.wr_id = wr->wr_id};
		int error = post(&call, wr->sg_list, wr->num_sge);
		*refused = wr;
		if (error)
			return error;
	}
	return 0;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **refused)
{
	return post_receives(qp->handle, wr, refused);
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **refused)
{
	return post_receives(srq->handle, wr, refused);
}

void card_poll_only_here(bool on)
{
	sole_poller = on ? pthread_self() : 0;
}

static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *wc)
{
	pthread_t poller = sole_poller;
	if (!completion_counts[cq->handle] || (poller && poller != pthread_self()))
		return 0;
	struct call call = {.verb = POLL_CQ, .handle = cq->handle, .count = (uint32_t)MIN(most, POLL_BATCH)};
	if (ask(&call) != 0)
		return -1;
	for (uint32_t i = 0; i < call.count; i++) {
		const struct completion *completion = &call.completions[i];
		wc[i] = completion->wc;
		if (completion->length)
			memcpy((void *)(uintptr_t)completion->address, completion->bytes, completion->length);
	}
	return (int)call.count;
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	return ask(
		&(struct call){.verb = NOTIFY_CQ, .handle = cq->handle, .count = (uint32_t)solicited_only});
}

const struct ibv_context_ops context_ops = {
	.alloc_mw = alloc_mw,
	.dealloc_mw = dealloc_mw,
	.poll_cq = poll_cq,
	.req_notify_cq = req_notify_cq,
	.post_srq_recv = post_srq_recv,
	.post_send = post_send,
	.post_recv = post_recv,
};
