/* Takes a queue pair through its states; cma leaves all but the first to the kernel. Errors are errnos. */
#pragma once

#include "transport/verbs/port.h"

/* What a handshake has settled. */
struct path {
	struct route route;
	uint32_t qpn;
	enum ibv_mtu mtu;
	uint8_t reads_in, reads_out;
};

/* The MTU to use with the sender of a request or reply. */
enum ibv_mtu path_mtu(const struct port *port, const struct cm_message *message);

struct ibv_ah_attr path_address(const struct port *port, const struct route *route);

/* After the first, receives can be posted. After the second, everything. */
int path_prepare(const struct port *port, struct ibv_qp *qp);
int path_connect(const struct port *port, struct ibv_qp *qp, const struct path *path);

/* Both steps for a UD queue pair, which has no peer. */
int path_open_datagrams(const struct port *port, struct ibv_qp *qp);
