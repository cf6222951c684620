#include "transport/verbs/srq.h"

#include "base/compare.h"
#include "transport/verbs/link.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>

int srq_open(struct device_zone *zone, uint32_t depth, uint32_t segments, struct device_srq **made)
{
	struct device_srq *srq = calloc(1, sizeof *srq);
	if (!srq)
		return ENOMEM;
	struct ibv_srq_init_attr shape = {.attr = {.max_wr = depth, .max_sge = segments}};
	srq->queue = cq_prepare_device(zone->verbs) ? ibv_create_srq(zone->pd, &shape) : NULL;
	if (!srq->queue) {
		int error = port_refused(&zone->verbs->port, "make a shared receive queue");
		free(srq);
		return error;
	}
	srq->zone = zone_hold(zone);
	srq->users = 1;
	srq->depth = shape.attr.max_wr;
	srq->segments = segments;
	list_init(&srq->posted);
	list_init(&srq->spare);
	*made = srq;
	return 0;
}

static void free_receives(struct list *receives)
{
	list_for_each (node, receives)
		free(container_of(node, struct shared_receive, node));
}

void srq_drop(struct device_srq *srq)
{
	if (--srq->users)
		return;
	ibv_destroy_srq(srq->queue);
	free_receives(&srq->posted);
	free_receives(&srq->spare);
	zone_drop(srq->zone);
	free(srq);
}

int srq_resize(struct device_srq *srq, uint32_t depth)
{
	if (depth <= srq->depth)
		return 0;
	if (!(srq->zone->verbs->port.device.device_cap_flags & IBV_DEVICE_SRQ_RESIZE))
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
					     .wr_id = (uintptr_t)receive | TICKET_SHARED,
					     .sg_list = receive->pieces,
					     .num_sge = receive->count,
				     };
	int error = ibv_post_srq_recv(receive->srq->queue, &request, &refused);
	if (error)
		srq_recycle(receive);
	return error ? ENOMEM : 0;
}

int srq_receive(struct device_srq *srq, const struct work *work)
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

/* The tree holds the addresses of the links' numbers. */
bool srq_join(struct device_srq *srq, struct link *link)
{
	return tsearch(&link->qpn, &srq->links, compare_32_bits);
}

void srq_leave(struct device_srq *srq, struct link *link)
{
	tdelete(&link->qpn, &srq->links, compare_32_bits);
}

struct link *srq_find_link(const struct device_srq *srq, uint32_t qpn)
{
	uint32_t **found = tfind(&qpn, &srq->links, compare_32_bits);
	return found ? container_of(*found, struct link, qpn) : NULL;
}
