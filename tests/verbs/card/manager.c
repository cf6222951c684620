/* The kernel's connection manager: InfiniBand's, which RoCE shares, and iWARP's. */
#include "card.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

enum {
	REQUEST_DATA = 56, /* InfiniBand pads each to its full size. */
	REPLY_DATA = 196,
	REJECT_DATA = 148,
	REJECT_TIMEOUT = 4,
	REJECT_NO_LISTENER = 8,
	REJECT_BY_CONSUMER = 28,
	ACK_TIMER = 15,
};

enum state {
	IDLE,
	LISTENING,
	CALLING,
	CALLED,
	ACCEPTED,
	ANSWERED,
	CONNECTED,
	LEAVING,
	LEFT_BY_PEER,
	OVER,
};

struct id {
	struct object object;
	enum state state;
	uint16_t port; /* That it holds. */
	struct sockaddr_in destination;
	handle_t peer;
	struct rdma_conn_param own, peers;
};

static struct id *holders[UINT16_MAX + 1];

static bool is_iwarp(void)
{
	return profile->fabric == IWARP;
}

static bool is_own(const struct sockaddr_in *address)
{
	return address->sin_addr.s_addr == htonl(INADDR_LOOPBACK);
}

/* Each side gets the numbers of reads as they apply to itself. */
static struct event event_with(int type, int status, const struct cm_terms *terms, uint8_t padded)
{
	struct event event = {.type = type, .status = status, .terms = *terms};
	struct rdma_conn_param *parameters = &event.terms.parameters;
	parameters->responder_resources = terms->parameters.initiator_depth;
	parameters->initiator_depth = terms->parameters.responder_resources;
	if (!is_iwarp())
		parameters->private_data_len = padded;
	return event;
}

static void tell(struct id *id, enum state state, struct event event)
{
	id->state = state;
	event_raise(id->object.owner, &id->object, event);
}

static struct id *peer_of(const struct id *id)
{
	struct id *peer = object_find(id->peer, CM_ID);
	return peer && peer->state != OVER ? peer : NULL;
}

static void reject(struct id *id, int reason, const struct cm_terms *terms)
{
	struct id *peer = peer_of(id);
	id->state = OVER;
	if (peer && !(is_iwarp() && peer->state == CALLED)) /* There, only the accept finds out. */
		tell(peer, OVER,
		     event_with(RDMA_CM_EVENT_REJECTED, is_iwarp() ? -ECONNREFUSED : reason, terms,
		                REJECT_DATA));
}

static int call_listener(struct id *id, const struct cm_terms *terms)
{
	if (id->state != IDLE || (!is_iwarp() && terms->parameters.private_data_len > REQUEST_DATA))
		return EINVAL;
	struct id *listener = holders[ntohs(id->destination.sin_port)];
	id->own = terms->parameters;
	if (!listener || listener->state != LISTENING) {
		int status = is_iwarp() ? -ECONNREFUSED : REJECT_NO_LISTENER;
		tell(id, OVER,
		     event_with(RDMA_CM_EVENT_REJECTED, status, &(struct cm_terms){0}, REJECT_DATA));
		return 0;
	}
	struct id *called = object_create(CM_ID, sizeof *called, listener->object.owner, &(struct call){0});
	called->state = CALLED;
	called->peer = id->object.handle;
	called->peers = id->own;
	id->state = CALLING;
	id->peer = called->object.handle;
	struct event event = event_with(RDMA_CM_EVENT_CONNECT_REQUEST, 0, terms, REQUEST_DATA);
	event.caller = called->object.handle;
	event.address = id->destination;
	tell(listener, LISTENING, event);
	return 0;
}

static void open_stream(struct id *id, struct qp *qp, const struct id *peer)
{
	qp->cm_id = id->object.handle;
	qp->attributes.qp_state = IBV_QPS_RTS;
	qp->attributes.dest_qp_num = peer->own.qp_num;
	qp->attributes.max_dest_rd_atomic = id->own.responder_resources;
	qp->attributes.max_rd_atomic = MIN(id->own.initiator_depth, peer->own.responder_resources);
}

static int accept_caller(struct id *id, const struct cm_terms *terms)
{
	struct id *peer = peer_of(id);
	if (id->state != CALLED || (!is_iwarp() && terms->parameters.private_data_len > REPLY_DATA))
		return EINVAL;
	id->own = terms->parameters;
	if (!is_iwarp()) {
		id->state = ACCEPTED;
		peer->peers = id->own;
		tell(peer, ANSWERED, event_with(RDMA_CM_EVENT_CONNECT_RESPONSE, 0, terms, REPLY_DATA));
		return 0;
	}
	struct qp *own = object_find(id->own.qp_num, QP),
		  *peers = peer ? object_find(peer->own.qp_num, QP) : NULL;
	if (!own || !peers || own->attributes.qp_state > IBV_QPS_INIT ||
	    peers->attributes.qp_state > IBV_QPS_INIT) {
		reject(id, 0, &(struct cm_terms){0});
		return ECONNRESET;
	}
	open_stream(id, own, peer);
	open_stream(peer, peers, id);
	tell(id, CONNECTED, (struct event){.type = RDMA_CM_EVENT_ESTABLISHED});
	tell(peer, CONNECTED, event_with(RDMA_CM_EVENT_ESTABLISHED, 0, terms, 0));
	return 0;
}

static int confirm(struct id *id)
{
	struct id *peer = peer_of(id);
	if (id->state != ANSWERED)
		return EINVAL;
	id->state = CONNECTED;
	if (peer && peer->state == ACCEPTED)
		tell(peer, CONNECTED, (struct event){.type = RDMA_CM_EVENT_ESTABLISHED});
	return 0;
}

static void end_stream(struct id *id)
{
	struct qp *qp = id ? object_find(id->own.qp_num, QP) : NULL;
	if (id)
		tell(id, OVER, (struct event){.type = RDMA_CM_EVENT_DISCONNECTED});
	if (qp) {
		qp->cm_id = 0;
		qp_fail(qp);
	}
}

/* On iWARP the connection and the queue pair end together. */
void manager_close_stream(struct qp *qp)
{
	struct id *id = object_find(qp->cm_id, CM_ID);
	if (id) {
		end_stream(id);
		end_stream(peer_of(id));
	}
}

static int disconnect(struct id *id)
{
	struct id *peer = peer_of(id);
	struct event event = {.type = RDMA_CM_EVENT_DISCONNECTED};
	if (id->state == CONNECTED && is_iwarp()) {
		end_stream(id);
		end_stream(peer);
	} else if (id->state == CONNECTED) {
		id->state = LEAVING;
		tell(peer ? peer : id, peer ? LEFT_BY_PEER : OVER, event);
	} else if (id->state == LEFT_BY_PEER) {
		id->state = OVER;
		if (peer)
			tell(peer, OVER, event);
	}
	return id->state >= LEAVING ? 0 : EINVAL;
}

void manager_destroy(struct object *object)
{
	struct id *id = (struct id *)object;
	if (id->port)
		holders[id->port] = NULL;
	if (id->state >= CALLING && id->state <= ANSWERED)
		reject(id, id->state == CALLING ? REJECT_TIMEOUT : REJECT_BY_CONSUMER, &(struct cm_terms){0});
	else
		disconnect(id);
}

static int describe_qp(const struct id *id, struct ibv_qp_attr *attributes, int *mask)
{
	if (id->state != CALLED && id->state != ANSWERED)
		return EINVAL;
	enum ibv_qp_state state = attributes->qp_state;
	const struct rdma_conn_param *callers = id->state == CALLED ? &id->peers : &id->own;
	*attributes = (struct ibv_qp_attr){
		.qp_state = state,
		.port_num = 1,
		.qp_access_flags =
			IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
		.path_mtu = IBV_MTU_4096,
		.dest_qp_num = id->peers.qp_num,
		.max_dest_rd_atomic = id->peers.initiator_depth,
		.max_rd_atomic = id->peers.responder_resources,
		.timeout = ACK_TIMER,
		.retry_cnt = callers->retry_count,
		.rnr_retry = id->peers.rnr_retry_count,
		.ah_attr = {.dlid = CARD_LID,
	                    .port_num = 1,
	                    .is_global = profile->fabric == ROCE || has_habit(NEEDS_GRH)},
	};
	struct ibv_gid_entry entry;
	profile_gid(profile, profile->fabric == ROCE ? ROCE_IPV4_INDEX : 0, &entry);
	attributes->ah_attr.grh =
		(struct ibv_global_route){entry.gid, .sgid_index = (uint8_t)entry.gid_index};
	if (state == IBV_QPS_INIT)
		*mask = IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
	else if (state == IBV_QPS_RTR)
		*mask = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	else
		*mask = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
		        IBV_QP_MAX_QP_RD_ATOMIC;
	*mask |= IBV_QP_STATE;
	return 0;
}

static int bind_to(struct id *id, const struct sockaddr_in *address)
{
	uint16_t port = ntohs(address->sin_port);
	if (!is_own(address))
		return ENODEV;
	if (holders[port])
		return EADDRINUSE;
	id->port = port;
	holders[port] = port ? id : NULL;
	return 0;
}

int manager_serve(struct object *object, struct call *call)
{
	struct id *id = (struct id *)object;
	const struct rdma_conn_param *parameters = &call->terms.parameters;
	if ((call->verb == CM_CONNECT || call->verb == CM_ACCEPT) &&
	    (parameters->responder_resources > profile->device.max_qp_rd_atom ||
	     parameters->initiator_depth > profile->device.max_qp_init_rd_atom))
		return EINVAL;
	switch (call->verb) {
	case CM_CREATE:
		object_create(CM_ID, sizeof *id, object->owner, call);
		return 0;
	case CM_BIND:
		return bind_to(id, &call->address);
	case CM_LISTEN:
		id->state = LISTENING;
		return 0;
	case CM_RESOLVE_ADDRESS:
		id->destination = call->address;
		tell(id, IDLE,
		     is_own(&call->address)
		             ? (struct event){.type = RDMA_CM_EVENT_ADDR_RESOLVED}
		             : (struct event){.type = RDMA_CM_EVENT_ADDR_ERROR, .status = -ENETUNREACH});
		return 0;
	case CM_RESOLVE_ROUTE:
		tell(id, IDLE, (struct event){.type = RDMA_CM_EVENT_ROUTE_RESOLVED});
		return 0;
	case CM_QP_ATTRIBUTES:
		return describe_qp(id, &call->modify.attributes, &call->modify.mask);
	case CM_CONNECT:
		return call_listener(id, &call->terms);
	case CM_ACCEPT:
		return accept_caller(id, &call->terms);
	case CM_REJECT:
		if (id->state != CALLED || (!is_iwarp() && parameters->private_data_len > REJECT_DATA))
			return EINVAL;
		reject(id, REJECT_BY_CONSUMER, &call->terms);
		return 0;
	case CM_ESTABLISH:
		return confirm(id);
	case CM_NOTIFY:
		if (id->state != ACCEPTED)
			return EISCONN;
		tell(id, CONNECTED, (struct event){.type = RDMA_CM_EVENT_ESTABLISHED});
		return 0;
	default:
		return disconnect(id);
	}
}
