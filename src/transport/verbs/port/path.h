/* Takes a queue pair through its states; cma leaves all but the first to the kernel. Errors are errnos. */
#pragma once

#include "transport/verbs/port/port.h"

/* What a handshake has settled. */
struct path {
	struct route route;
	uint32_t qpn;
	enum ibv_mtu mtu;
	uint8_t reads_in, reads_out;
};

/* These two need the IA's lock. What they give serves without it. */
struct ibv_ah_attr path_address(const struct port *port, const struct route *route);
struct ibv_qp_attr path_attributes(const struct port *port, const struct path *path);

/* After this, receives can be posted. A UD queue pair has no peer, and is then ready for all. [steps out] */
int path_prepare(const struct port *port, struct ibv_qp *qp);

/* With no lock. On RoCE it waits for the peer's link address, and so does ibv_create_ah(). */
int path_connect(struct ibv_qp *qp, struct ibv_qp_attr attributes);

/* It does not if the kernel has just had that address. Note each outcome. These need the IA's lock. */
bool path_may_wait(const struct port *port, const struct route *route);
void path_note_outcome(struct port *port, const struct route *route, bool reached);
