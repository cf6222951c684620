#include "transport/verbs/qp/srq.h"

#include "base/mem/dispose.h"
#include "transport/verbs/qp/cq.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

static bool can_resize(const struct verbs *verbs)
{
	return verbs->port.device.device_cap_flags & IBV_DEVICE_SRQ_RESIZE;
}

int srq_open(struct srq *owner)
{
	struct device_zone *zone = owner->inbox.pz->backend_state;
	uint32_t depth = owner->inbox.queue.depth, segments = owner->inbox.queue.max_segments;
	struct verbs *verbs = zone->verbs;
	struct device_srq *srq = malloc(sizeof *srq);
	if (!srq)
		return ENOMEM;
	*srq = (struct device_srq){.zone = zone_hold(zone), .users = 1, .segments = segments};
	list_init(&srq->posted);
	list_init(&srq->spare);
	struct ibv_srq_init_attr shape = {.attr = {.max_wr = depth, .max_sge = segments}};
	if (cq_prepare_device(verbs))
		without_lock (verbs->transport.loop)
			srq->queue = ibv_create_srq(zone->pd, &shape);
	if (!srq->queue) {
		int error = port_refused(&verbs->port, "make a shared receive queue");
		srq_drop(srq);
		return error;
	}
	uint32_t most = (uint32_t)verbs->transport.adapter->max_srq_dtos;
	srq->depth = MIN(shape.attr.max_wr, most);
	srq->greatest_depth = can_resize(verbs) ? most : srq->depth;
	owner->backend_state = srq;
	owner->record->on_device = true;
	return 0;
}

static void dispose_receives(struct list *receives)
{
	list_for_each (node, receives)
		dispose(container_of(node, struct shared_receive, node));
}

static void end_srq(struct job *job)
{
	struct device_srq *srq = container_of(job, struct device_srq, end);
	if (srq->queue)
		without_lock (srq->zone->verbs->transport.loop)
			ibv_destroy_srq(srq->queue);
	dispose_receives(&srq->posted);
	dispose_receives(&srq->spare);
	zone_drop(srq->zone);
	dispose(srq);
}

void srq_drop(struct device_srq *srq)
{
	if (--srq->users == 0)
		loop_defer(srq->zone->verbs->transport.loop, &srq->end, end_srq);
}

/* Only devices in software can. They map the queue anew, which no post may race, and free nothing. */
int srq_resize(struct srq *owner, uint32_t depth)
{
	struct device_srq *srq = owner->backend_state;
	if (depth <= srq->depth)
		return 0;
	if (!can_resize(srq->zone->verbs))
		return EOPNOTSUPP;
	int error = ibv_modify_srq(srq->queue, &(struct ibv_srq_attr){.max_wr = depth}, IBV_SRQ_MAX_WR);
	if (!error)
		srq->depth = depth;
	return error;
}

void srq_recycle(struct shared_receive *receive)
{
	list_remove(&receive->node);
	list_append(&receive->srq->spare, &receive->node);
}

int srq_post(struct shared_receive *receive)
{
	struct ibv_recv_wr *refused, request = {
					     .wr_id = (uintptr_t)receive | WR_SHARED,
					     .sg_list = receive->count ? receive->pieces : NULL,
					     .num_sge = receive->count,
				     };
	int error = ibv_post_srq_recv(receive->srq->queue, &request, &refused);
	if (error)
		srq_recycle(receive);
	return error ? ENOMEM : 0;
}

static int take_receive(struct device_srq *srq, const struct work *work)
{
	struct shared_receive *receive;
	if (list_empty(&srq->spare)) {
		receive = malloc(sizeof *receive + srq->segments * sizeof *receive->pieces);
		if (!receive)
			return ENOMEM;
	} else {
		receive = container_of(srq->spare.previous, struct shared_receive, node);
		list_remove(&receive->node);
	}
	list_append(&srq->posted, &receive->node);
	receive->srq = srq;
	receive->cookie = work->cookie;
	receive->count = pieces_for(srq->zone, work, receive->pieces);
	return srq_post(receive);
}

int srq_receive(struct srq *owner)
{
	int error = take_receive(owner->backend_state, queue_at(&owner->inbox.queue, 0));
	srq_hand_over(owner, !error);
	return error;
}
