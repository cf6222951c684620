#include "transport/verbs/cm/handshake.h"

#include "base/log.h"
#include "transport/verbs/qp/opening.h"

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>

struct private_data handshake_data(const struct cm_message *message)
{
	struct private_data data = {.size = message->data_size};
	memcpy(data.bytes, message->data, data.size);
	return data;
}

static enum cm_qp_type type_of(const struct qp *qp)
{
	return qp->datagrams ? CM_QP_UD : CM_QP_RC;
}

static void begin(struct qp *qp, struct ep *ep, enum cm_op op, const struct private_data *data,
                  struct cm_message *message)
{
	qp_claim(qp, ep);
	*message = (struct cm_message){
		.op = (uint16_t)op,
		.source.qp_type = (uint8_t)type_of(qp),
		.reads_in = qp->reads_in,
		.data_size = data->size,
	};
	memcpy(message->data, data->bytes, data->size);
}

void handshake_begin_request(struct handshake *handshake, const struct conn_request *request)
{
	begin(handshake->qp, request->ep, CM_REQ, &request->private_data, &handshake->request);
}

void handshake_begin_reply(struct handshake *handshake, const struct private_data *data)
{
	handshake->passive = true;
	begin(handshake->qp, handshake->qp->conn.ep, CM_REP, data, &handshake->reply);
}

static enum ibv_mtu agree_on_mtu(const struct port *port, const struct cm_message *message)
{
	if (message->mtu)
		return MIN(port->mtu, (enum ibv_mtu)message->mtu);
	return port->tuning.mtu_given ? port->mtu : MIN(port->mtu, IBV_MTU_2048);
}

static int reach_peer(struct slow_call *call)
{
	struct handshake *handshake = container_of(call, struct handshake, call);
	const struct qp *qp = handshake->qp;
	if (!qp->datagrams)
		return path_connect(qp->handle, handshake->attributes);
	handshake->ah = ibv_create_ah(qp->zone->pd, &handshake->attributes.ah_attr);
	return handshake->ah ? 0 : errno ? errno : EINVAL;
}

static void finish(struct slow_call *call, int error)
{
	struct handshake *handshake = container_of(call, struct handshake, call);
	struct qp *qp = handshake->qp;
	struct port *port = &qp->verbs->port;
	const struct path *path = &handshake->path;
	path_note_outcome(port, &path->route, !error);
	qp->ah = handshake->ah;
	qp->peer_qpn = path->qpn;
	if (error && !qp->released) {
		char gid[INET6_ADDRSTRLEN];
		log_error("%s: no path to the peer at LID %u, GID %s: %s; see DAPPLE_GID_INDEX",
		          port_name(port), path->route.lid,
		          inet_ntop(AF_INET6, &path->route.gid, gid, sizeof gid), strerror(error));
	}
	if (handshake->passive) {
		handshake->reply.source.qpn = qp->qpn;
		handshake->reply.mtu = (uint8_t)path->mtu;
		route_describe_reply(&port->addresses, &path->route, &handshake->reply);
	}
	if (!qp->released)
		handshake->joined(qp, error);
	qp_let_go(qp);
}

static void join(struct handshake *handshake, const struct cm_message *peer)
{
	struct qp *qp = handshake->qp;
	const struct port *port = &qp->verbs->port;
	struct path *path = &handshake->path;
	*path = (struct path){
		.qpn = peer->source.qpn,
		.mtu = agree_on_mtu(port, peer),
		.reads_in = qp->reads_in,
		.reads_out = MIN(qp->reads_out, peer->reads_in),
	};
	qp->holds++;
	handshake->call = (struct slow_call){.call = reach_peer, .done = finish};
	if (!route_to_sender(&path->route, &port->addresses, peer) || peer->source.qp_type != type_of(qp)) {
		finish(&handshake->call, EHOSTUNREACH);
		return;
	}
	handshake->attributes = path_attributes(port, path);
	if (path_may_wait(port, &path->route))
		helpers_submit(&qp->verbs->helpers, &handshake->call);
	else
		helpers_bypass(&qp->verbs->helpers, &handshake->call);
}

int handshake_request(struct handshake *handshake)
{
	struct qp *qp = handshake->qp;
	int error = qp_open(qp);
	handshake->request.source.qpn = qp->qpn;
	handshake->request.mtu = (uint8_t)qp->verbs->port.mtu;
	route_describe_request(&qp->verbs->port.addresses, &handshake->request);
	return error;
}

void handshake_complete(struct handshake *handshake, const struct cm_message *reply)
{
	handshake->reply = *reply;
	join(handshake, reply);
}

void handshake_reply(struct handshake *handshake)
{
	int error = qp_open(handshake->qp);
	if (!error)
		join(handshake, &handshake->request);
	else if (!handshake->qp->released)
		handshake->joined(handshake->qp, error);
}
