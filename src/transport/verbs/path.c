#include "transport/verbs/path.h"

#include <string.h>
#include <sys/param.h>

enum ibv_mtu path_mtu(const struct port *port, const struct cm_message *message)
{
	if (message->mtu)
		return MIN(port->mtu, (enum ibv_mtu)message->mtu);
	return port->tuning.mtu_given ? port->mtu : MIN(port->mtu, IBV_MTU_2048);
}

struct ibv_ah_attr path_address(const struct port *port, const struct route *route)
{
	const struct tuning *tuning = &port->tuning;
	struct ibv_ah_attr address = {
		.dlid = route->lid, .sl = tuning->service_level, .port_num = port->number};
	if (port->addresses.ethernet || (tuning->global_routing && !IN6_IS_ADDR_UNSPECIFIED(&route->gid))) {
		address.is_global = true;
		address.grh.sgid_index = route_source(&port->addresses, route)->index;
		address.grh.hop_limit = tuning->hop_limit;
		address.grh.traffic_class = tuning->traffic_class;
		memcpy(&address.grh.dgid, &route->gid, sizeof route->gid);
	}
	return address;
}

int path_prepare(const struct port *port, struct ibv_qp *qp)
{
	struct ibv_qp_attr init = {
		.qp_state = IBV_QPS_INIT,
		.pkey_index = port->pkey_index,
		.port_num = port->number,
		.qkey = DATAGRAM_QKEY,
		.qp_access_flags = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
	};
	if (port->device.atomic_cap != IBV_ATOMIC_NONE)
		init.qp_access_flags |= IBV_ACCESS_REMOTE_ATOMIC;
	int mask =
		IBV_QP_STATE | IBV_QP_PORT | (qp->qp_type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
	return ibv_modify_qp(qp, &init, port_is_iwarp(port) ? mask : mask | IBV_QP_PKEY_INDEX);
}

int path_connect(const struct port *port, struct ibv_qp *qp, const struct path *path)
{
	const struct tuning *tuning = &port->tuning;
	struct ibv_qp_attr receiving = {
		.qp_state = IBV_QPS_RTR,
		.ah_attr = path_address(port, &path->route),
		.path_mtu = path->mtu,
		.dest_qp_num = path->qpn,
		.rq_psn = FIRST_PSN,
		.max_dest_rd_atomic = path->reads_in,
		.min_rnr_timer = tuning->rnr_timer,
	};
	int error = ibv_modify_qp(qp, &receiving,
	                          IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
	                                  IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
	if (error)
		return error;
	struct ibv_qp_attr sending = {
		.qp_state = IBV_QPS_RTS,
		.sq_psn = FIRST_PSN,
		.timeout = tuning->ack_timer ? MAX(tuning->ack_timer, port->device.local_ca_ack_delay) : 0,
		.retry_cnt = MIN(tuning->ack_retry, port_most_retries(port)),
		.rnr_retry = tuning->rnr_retry,
		.max_rd_atomic = path->reads_out,
	};
	return ibv_modify_qp(qp, &sending,
	                     IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
	                             IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

int path_open_datagrams(const struct port *port, struct ibv_qp *qp)
{
	int error = path_prepare(port, qp);
	if (!error)
		error = ibv_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RTR}, IBV_QP_STATE);
	if (!error)
		error = ibv_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RTS, .sq_psn = FIRST_PSN},
		                      IBV_QP_STATE | IBV_QP_SQ_PSN);
	return error;
}
