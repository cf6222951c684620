#include "core/transfer/ep.h"

#include <string.h>

DAT_RETURN ep_state_error(DAT_EP_STATE state)
{
	switch (state) {
	case DAT_EP_STATE_UNCONNECTED:
		return BAD_STATE(EP_UNCONNECTED);
	case DAT_EP_STATE_RESERVED:
		return BAD_STATE(EP_RESERVED);
	case DAT_EP_STATE_PASSIVE_CONNECTION_PENDING:
		return BAD_STATE(EP_PASSCONNPENDING);
	case DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING:
		return BAD_STATE(EP_TENTCONNPENDING);
	case DAT_EP_STATE_ACTIVE_CONNECTION_PENDING:
		return BAD_STATE(EP_ACTCONNPENDING);
	case DAT_EP_STATE_COMPLETION_PENDING:
		return BAD_STATE(EP_COMPLPENDING);
	case DAT_EP_STATE_CONNECTED:
		return BAD_STATE(EP_CONNECTED);
	case DAT_EP_STATE_DISCONNECT_PENDING:
		return BAD_STATE(EP_DISCPENDING);
	default:
		return BAD_STATE(EP_DISCONNECTED);
	}
}

void record_peer(struct status_record *record, const struct conn_request *request, bool passive,
                 const struct conn *conn)
{
	record->address = request->address;
	record->qualifier = request->qualifier;
	record->passive = passive;
	record->identity = conn ? conn->peer : (struct identity){0};
	record->twin = conn ? conn->twin : 0;
	record->socket = conn ? conn->socket : -1;
	static const char none[TRANSPORT_NAME_SIZE];
	memcpy(record->transport, conn ? conn->transport->ops->name : none, sizeof record->transport);
}

void ep_publish(const struct ep *ep)
{
	struct status_record *record = ep->record;
	/* It has no connection then, and one that is being freed may never have had any. */
	record->state = (uint8_t)(ep->released ? DAT_EP_STATE_DISCONNECTED : ep->state);
	record_peer(record, &ep->request, ep->passive, ep->conn);
	atomic_store_explicit(&record->kind,
	                      ep_is_path(ep)       ? RECORD_DATAGRAM_PEER
	                      : ep_is_datagram(ep) ? RECORD_DATAGRAM_ENDPOINT
	                                           : RECORD_ENDPOINT,
	                      memory_order_release);
}

bool ep_change_state(struct ep *ep, DAT_EP_STATE from, DAT_EP_STATE to)
{
	struct domain *domain = member_lock(&ep->object.member);
	bool was = ep->state == from;
	if (was)
		ep_set_state(ep, to);
	domain_unlock(domain);
	return was;
}

bool ep_init(struct ep *ep, struct ia *ia, void (*timer_due)(struct timer *timer))
{
	ep->record = status_add_live(&ia->status, RECORD_ENDPOINT);
	if (!ep->record)
		return false;
	ep->record->counts_peer = ia->backend->counts_peers;
	ep->counters = ep->record->counters;
	ep->requests.level = &ep->record->requests;
	ep->inbox.queue.level = &ep->record->receives;
	ep->ia = ia;
	ep->owner = ep;
	ep->supply = &ep->inbox;
	ep->state = DAT_EP_STATE_UNCONNECTED;
	ep->soft_watermark = ep->hard_watermark = NO_WATERMARK;
	ep->timer.due = timer_due;
	list_init(&ep->inbox.starving);
	list_init(&ep->starving);
	list_init(&ep->paths);
	return true;
}

void ep_finish(struct ep *ep)
{
	timer_stop(&ep->ia->loop, &ep->timer);
	queue_destroy(&ep->requests);
	queue_destroy(&ep->inbox.queue);
	status_remove(ep->record);
}
