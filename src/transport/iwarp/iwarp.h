/* iWARP over ordinary TCP sockets. Its parameters name a network as host_choose() takes it, or none. */
#pragma once

#include "soft/soft.h"

/* Authenticated and encrypted under the user's key. */
extern const struct soft_transport_ops private_transport;

/* As the RFCs have it, in plain text. */
extern const struct soft_transport_ops iwarp_transport;

/* What is left of a private connection once it is accepted. */
struct tcp_estate {
	int fd;
	struct noise *noise;
	const union address *peer;
	const struct private_data *reply; /* NULL on the accepting side. */
};

/* Another transport, which has its connections made by a private one and then speaks its own protocol. */
struct tcp_heir {
	/* Calls conn_succeed(), and owns the descriptor and the keys. If false, it has done nothing. [both]
	 */
	bool (*inherit)(struct tcp_heir *heir, struct conn *conn, const struct tcp_estate *estate);
};

void tcp_name_heir(struct transport *transport, struct tcp_heir *heir);
