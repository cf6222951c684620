/* What the data path of one adapter shares. Each connection manager's state begins with it. */
#pragma once

#include "base/mem/table.h"
#include "core/object/ia.h"
#include "transport/verbs/port/helpers.h"
#include "transport/verbs/port/port.h"

struct qp;
struct verbs;

/* What a queue pair needs from the manager that made it. */
struct manager_ops {
	/* The core has released it: tell the peer. As release() in transport.h. [IA] */
	void (*leave)(struct qp *qp);

	/* Optional. In place of the qp_destroy() that follows some time later: calls it now or later. [steps
	 * out] */
	void (*retire)(struct qp *qp);

	/* Optional. Data has overtaken the handshake's end. Returns whether it stands for that. [IA] */
	bool (*saw_data)(struct qp *qp);

	/* Optional. The port's addresses were read again. [IA] */
	void (*readdressed)(struct verbs *verbs);
};

struct verbs {
	struct transport transport;
	const struct manager_ops *manager;
	struct port port;
	struct helpers helpers;
	bool closing; /* Queue pairs must be destroyed as soon as they are retired. */
	bool failed;

	struct watch events, completions, removals;
	struct ibv_comp_channel *channel;
	struct ibv_cq *siw_padding; /* See cq.c. */
	struct list cqs, qps;
	struct ibv_qp_cap last_made; /* See opening.c. */
	uint32_t zero_based_lmrs; /* While there are any, a segment may hold an offset, which only the device
	                             can follow. */

	pthread_mutex_t windows_lock;
	struct table windows; /* See regions.h. */

	_Atomic(struct registered *) abandoned; /* See region_abandon(). */
	_Atomic uint32_t open_windows;          /* Of those, and of those that are being destroyed. */
	struct timer sweep, windows_closed;

	char guid[20], gid[INET6_ADDRSTRLEN], port_number[4], port_status[8];
	DAT_NAMED_ATTR details[5];
};

static inline struct verbs *verbs_of(struct transport *transport)
{
	return container_of(transport, struct verbs, transport);
}

/* It is its adapter's only transport. */
static inline struct verbs *verbs_of_ia(const struct ia *ia)
{
	return verbs_of(ia->transports[0]);
}
