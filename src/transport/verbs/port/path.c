#include "transport/verbs/port/path.h"

#include <string.h>
#include <sys/param.h>

/*
 * Linux keeps a link address for at least 15 s. So of a burst of connections to one host, only the first has
 * to pay for the two switches to the helper thread and back.
 */
enum { NEIGHBOUR_S = 5 };

bool path_may_wait(const struct port *port, const struct route *route)
{
	uint64_t hash = route_hash(route);
	const struct neighbour *known = &port->neighbours[hash % NEIGHBOURS];
	return port->addresses.ethernet && (known->route != hash || now_ns() >= known->until_ns);
}

void path_note_outcome(struct port *port, const struct route *route, bool reached)
{
	uint64_t hash = route_hash(route);
	port->neighbours[hash % NEIGHBOURS] =
		(struct neighbour){hash, reached ? now_ns() + NEIGHBOUR_S * NS_PER_S : 0};
}

struct ibv_ah_attr path_address(const struct port *port, const struct route *route)
{
	const struct tuning *tuning = &port->tuning;
	struct ibv_ah_attr address = {
		.dlid = route->lid, .sl = tuning->service_level, .port_num = port->number};
	bool global = tuning->global_routing || port->attributes.flags & IBV_QPF_GRH_REQUIRED;
	if (port->addresses.ethernet || (global && !IN6_IS_ADDR_UNSPECIFIED(&route->gid))) {
		address.is_global = true;
		address.grh.sgid_index = route_source(&port->addresses, route)->index;
		address.grh.hop_limit = tuning->hop_limit;
		address.grh.traffic_class = tuning->traffic_class;
		memcpy(&address.grh.dgid, &route->gid, sizeof route->gid);
	}
	return address;
}

struct ibv_qp_attr path_attributes(const struct port *port, const struct path *path)
{
	const struct tuning *tuning = &port->tuning;
	return (struct ibv_qp_attr){
		.ah_attr = path_address(port, &path->route),
		.path_mtu = path->mtu,
		.dest_qp_num = path->qpn,
		.rq_psn = FIRST_PSN,
		.sq_psn = FIRST_PSN,
		.max_dest_rd_atomic = path->reads_in,
		.max_rd_atomic = path->reads_out,
		.min_rnr_timer = tuning->rnr_timer,
		.timeout = tuning->ack_timer ? MAX(tuning->ack_timer, port->device.local_ca_ack_delay) : 0,
		.retry_cnt = MIN(tuning->ack_retry, port_most_retries(port)),
		.rnr_retry = tuning->rnr_retry,
	};
}

static int move(struct ibv_qp *qp, struct ibv_qp_attr *attributes, enum ibv_qp_state state, int mask)
{
	attributes->qp_state = state;
	return ibv_modify_qp(qp, attributes, IBV_QP_STATE | mask);
}

static int start_datagrams(struct ibv_qp *qp, struct ibv_qp_attr *attributes)
{
	int error = move(qp, attributes, IBV_QPS_INIT, IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_QKEY);
	if (!error)
		error = move(qp, attributes, IBV_QPS_RTR, 0);
	return error ? error : move(qp, attributes, IBV_QPS_RTS, IBV_QP_SQ_PSN);
}

int path_prepare(const struct port *port, struct ibv_qp *qp)
{
	struct ibv_qp_attr attributes = {
		.pkey_index = port->pkey_index,
		.port_num = port->number,
		.qkey = DATAGRAM_QKEY,
		.sq_psn = FIRST_PSN,
		.qp_access_flags = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
	};
	if (port->device.atomic_cap != IBV_ATOMIC_NONE)
		attributes.qp_access_flags |= IBV_ACCESS_REMOTE_ATOMIC;
	int mask = IBV_QP_PORT | IBV_QP_ACCESS_FLAGS | (port_is_iwarp(port) ? 0 : IBV_QP_PKEY_INDEX),
	    error = 0;
	without_lock (port->loop)
		error = qp->qp_type == IBV_QPT_UD ? start_datagrams(qp, &attributes)
		                                  : move(qp, &attributes, IBV_QPS_INIT, mask);
	return error;
}

int path_connect(struct ibv_qp *qp, struct ibv_qp_attr attributes)
{
	int error = move(qp, &attributes, IBV_QPS_RTR,
	                 IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
	                         IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
	if (error)
		return error;
	return move(qp, &attributes, IBV_QPS_RTS,
	            IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
	                    IBV_QP_MAX_QP_RD_ATOMIC);
}
