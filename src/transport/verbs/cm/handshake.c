#include "transport/verbs/cm/handshake.h"

#include "base/log.h"
#include "transport/verbs/qp/connection.h"
#include "transport/verbs/qp/opening.h"

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>

void *handshake_create(struct transport *transport, size_t size, const struct handshake_ops *ops)
{
	struct handshake *handshake = qp_create(verbs_of(transport), size);
	if (handshake)
		handshake->ops = ops;
	return handshake;
}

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

static enum ibv_mtu agree_on_mtu(const struct port *port, const struct cm_message *message)
{
	if (message->mtu)
		return MIN(port->mtu, (enum ibv_mtu)message->mtu);
	return port->tuning.mtu_given ? port->mtu : MIN(port->mtu, IBV_MTU_2048);
}

static int reach_peer(struct slow_call *slow)
{
	struct handshake *handshake = container_of(slow, struct handshake, call);
	const struct qp *qp = &handshake->qp;
	if (!qp->datagrams)
		return path_connect(qp->handle, handshake->attributes);
	handshake->ah = ibv_create_ah(qp->zone->pd, &handshake->attributes.ah_attr);
	return handshake->ah ? 0 : errno ? errno : EINVAL;
}

static void finish(struct slow_call *slow, int error)
{
	struct handshake *handshake = container_of(slow, struct handshake, call);
	struct qp *qp = &handshake->qp;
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
	if (!qp->released && !handshake->passive) {
		struct private_data data = handshake_data(&handshake->reply);
		handshake->ops->confirm(qp, error ? NULL : &data);
	} else if (!qp->released) {
		handshake->reply.source.qpn = qp->qpn;
		handshake->reply.mtu = (uint8_t)path->mtu;
		route_describe_reply(&port->addresses, &path->route, &handshake->reply);
		if (error || !handshake->ops->send_reply(qp))
			qp_end(qp, CAUSE_BROKEN, NULL);
	}
	qp_let_go(qp);
}

static void join(struct handshake *handshake, const struct cm_message *peer)
{
	struct qp *qp = &handshake->qp;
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

static void call(struct qp *qp)
{
	struct handshake *handshake = container_of(qp, struct handshake, qp);
	int error = qp_open(qp);
	handshake->request.source.qpn = qp->qpn;
	handshake->request.mtu = (uint8_t)qp->verbs->port.mtu;
	route_describe_request(&qp->verbs->port.addresses, &handshake->request);
	if (!error)
		error = handshake->ops->send_request(qp);
	if (error)
		qp_give_up(qp, error);
}

struct conn *handshake_connect(struct handshake *handshake, const struct conn_request *request)
{
	begin(&handshake->qp, request->ep, CM_REQ, &request->private_data, &handshake->request);
	qp_defer(&handshake->qp, call);
	return &handshake->qp.conn;
}

void handshake_take_reply(struct handshake *handshake, const struct cm_message *reply)
{
	handshake->reply = *reply;
	join(handshake, reply);
}

void handshake_take_request(struct handshake *handshake, struct listener *listener, union address from,
                            const struct cm_message *request)
{
	handshake->passive = true;
	handshake->request = *request;
	struct conn_request offer = {
		.address = from,
		.datagrams = request->source.qp_type == CM_QP_UD,
		.private_data = handshake_data(request),
	};
	conn_requested(&handshake->qp.conn, listener, &offer);
}

static void answer(struct qp *qp)
{
	struct handshake *handshake = container_of(qp, struct handshake, qp);
	if (qp_open(qp) == 0)
		join(handshake, &handshake->request);
	else
		qp_end(qp, CAUSE_BROKEN, NULL);
}

void handshake_accept(struct conn *conn, const struct private_data *data)
{
	begin(qp_of(conn), conn->ep, CM_REP, data, &container_of(conn, struct handshake, qp.conn)->reply);
	qp_defer(qp_of(conn), answer);
}
