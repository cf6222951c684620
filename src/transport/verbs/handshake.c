#include "transport/verbs/handshake.h"

#include "base/log.h"
#include "transport/verbs/path.h"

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

static enum cm_qp_type type_of(const struct link *link)
{
	return link->datagrams ? CM_QP_UD : CM_QP_RC;
}

static int begin(struct link *link, struct ep *ep, const struct private_data *data,
                 struct cm_message *message)
{
	int error = link_open(link, ep);
	if (error)
		return error;
	*message = (struct cm_message){
		.source = {.qpn = link->qpn, .qp_type = (uint8_t)type_of(link)},
		.reads_in = link->reads_in,
		.mtu = (uint8_t)link->verbs->port.mtu,
		.data_size = data->size,
	};
	memcpy(message->data, data->bytes, data->size);
	return 0;
}

static int join(struct link *link, const struct cm_message *message, struct path *path)
{
	const struct port *port = &link->verbs->port;
	*path = (struct path){
		.qpn = message->source.qpn,
		.mtu = path_mtu(port, message),
		.reads_in = link->reads_in,
		.reads_out = MIN(link->reads_out, message->reads_in),
	};
	if (message->source.qp_type != type_of(link) ||
	    !route_to_sender(&path->route, &port->addresses, message))
		return EHOSTUNREACH;
	if (!link->datagrams)
		return path_connect(port, link->qp, path);
	struct ibv_ah_attr address = path_address(port, &path->route);
	link->peer_qpn = path->qpn;
	link->ah = ibv_create_ah(link->zone->pd, &address);
	return link->ah ? 0 : errno;
}

static int join_or_complain(struct link *link, const struct cm_message *message, struct path *path)
{
	int error = join(link, message, path);
	if (error) {
		char gid[INET6_ADDRSTRLEN];
		log_error("%s: no path to the peer at LID %u, GID %s: %s; see DAPPLE_GID_INDEX",
		          port_name(&link->verbs->port), message->source.lid,
		          inet_ntop(AF_INET6, &path->route.gid, gid, sizeof gid), strerror(error));
	}
	return error;
}

int handshake_request(struct link *link, const struct conn_request *request, struct cm_message *message)
{
	int error = begin(link, request->ep, &request->private_data, message);
	if (error)
		return error;
	message->op = CM_REQ;
	route_describe_request(&link->verbs->port.addresses, message);
	return 0;
}

int handshake_complete(struct link *link, const struct cm_message *reply)
{
	struct path path;
	return join_or_complain(link, reply, &path);
}

int handshake_reply(struct link *link, const struct cm_message *request, const struct private_data *data,
                    struct cm_message *reply)
{
	struct path path;
	int error = begin(link, link->conn.ep, data, reply);
	if (!error)
		error = join_or_complain(link, request, &path);
	if (error)
		return error;
	reply->op = CM_REP;
	reply->mtu = (uint8_t)path.mtu;
	route_describe_reply(&link->verbs->port.addresses, &path.route, reply);
	return 0;
}
