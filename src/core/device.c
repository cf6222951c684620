/* What the core shows a device of its endpoints. */
#include "core/device.h"

#include "core/srq.h"

#include <sys/param.h>

struct ep_shape ep_shape(const struct ep *ep)
{
	const struct ep *owner = ep->owner;
	return (struct ep_shape){
		.member = &ep->object.member,
		.zone = owner->pz ? owner->pz->device : NULL,
		.srq = owner->srq ? owner->srq->device : NULL,
		.datagrams = ep_is_path(ep) ? owner->conn : NULL,
		.requests = ep->requests.depth,
		.request_segments = ep->requests.max_segments,
		.receives = owner->srq ? 0 : ep->inbox.queue.depth,
		.receive_segments = ep->inbox.queue.max_segments,
		.reads_in = (uint8_t)ep->attributes.max_rdma_read_in,
		.reads_out = (uint8_t)ep->attributes.max_rdma_read_out,
	};
}

struct conn *ep_take_spare(struct ep *ep)
{
	struct conn *spare = ep->spare;
	ep->spare = NULL;
	return spare;
}

const struct work *ep_queued_receive(const struct ep *ep, uint32_t number)
{
	return number < ep->inbox.queue.count ? queue_at(&ep->inbox.queue, number) : NULL;
}

void source_start_beside(struct source *source, const struct member *member)
{
	struct domain *domain = member_lock(member);
	member_join(&source->member, domain);
	source_start(source);
	domain_unlock(domain);
}

bool source_is_beside(const struct source *source, const struct member *member)
{
	return member_domain(&source->member) == member_domain(member);
}

void source_lock(struct source *source)
{
	member_lock(&source->member);
}

void source_unlock(struct source *source)
{
	member_unlock(&source->member);
}

static uint32_t room_in(const struct ep *ep, const struct queue *queue)
{
	return ep->state == DAT_EP_STATE_CONNECTED ? MIN(queue->depth, queue->capacity) : 0;
}

uint32_t conn_request_room(const struct conn *conn)
{
	return room_in(conn->ep, &conn->ep->requests);
}

uint32_t conn_receive_room(const struct conn *conn)
{
	const struct ep *ep = conn->ep;
	return MIN(room_in(ep, &ep->inbox.queue), MIN(ep->soft_watermark, ep->hard_watermark));
}

bool conn_has_requests(const struct conn *conn)
{
	return conn->ep->requests.count;
}
