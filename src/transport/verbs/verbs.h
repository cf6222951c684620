/*
 * An adapter on an RDMA device. There is one data path, in which each connection is a link with a queue pair
 * of its own, and there are three connection managers, each a transport whose state begins with this.
 */
#pragma once

#include "core/device.h"
#include "transport/verbs/port.h"

struct link;
struct verbs;

/* What a link needs from the manager that made it. */
struct manager_ops {
	/* The core has released the link: tell the peer. As release() in transport.h. [IA] */
	void (*leave)(struct link *link);

	/* Some time after that, or at the close: call link_destroy() and free it, now or later. [IA] */
	void (*retire)(struct link *link);

	/* Optional. Data has overtaken the handshake's end. Returns whether it stands for that. [IA] */
	bool (*saw_data)(struct link *link);

	/* Optional. The port's addresses were read again. [IA] */
	void (*readdressed)(struct verbs *verbs);
};

struct verbs {
	struct transport transport;
	const struct manager_ops *manager;
	struct port port;
	bool closing; /* Links must be freed as soon as they are retired. */
	bool failed;

	struct watch events, completions, removals;
	struct ibv_comp_channel *channel;
	struct ibv_cq *spacer; /* See cq.c. */
	struct list cqs, links;
	struct ibv_qp_cap last_made; /* As it was asked for: see create_qp(). */
	bool offsets;                /* See expect_offsets() in core/device.h. */

	char guid[20], gid[INET6_ADDRSTRLEN], port_number[4], port_status[8];
	DAT_NAMED_ATTR details[5];
};

extern DAT_PROVIDER express_ep_calls, express_evd_calls;
extern const struct device_ops verbs_device;
extern const struct transport_ops cma_transport, scm_transport, ucm_transport;

/* The manager opens the port between these two. If anything fails, it calls verbs_close(). */
void verbs_init(struct verbs *verbs, const struct manager_ops *manager);
int verbs_start(struct verbs *verbs, struct adapter *adapter);

/* The device has failed or is being removed: tells the program, once, and breaks every link. [IA] */
void verbs_fail(struct verbs *verbs);

/* Retires all links. */
void verbs_retire_links(struct verbs *verbs);
void verbs_close(struct verbs *verbs);

static inline struct verbs *verbs_of(struct transport *transport)
{
	return container_of(transport, struct verbs, transport);
}
