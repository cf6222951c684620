/*
 * cma: the kernel's connection manager, through librdmacm. Queue pairs are made and moved here and not by
 * librdmacm, whose one context for each device would have all adapters of a process share their events.
 */
#pragma once

#include "transport/verbs/qp/device.h"

#include <rdma/rdma_cma.h>

/* What InfiniBand leaves of a request. Its answers have more room. */
enum { CMA_MAX_DATA = 56, CMA_MAX_ACCEPT_DATA = 160, CMA_MAX_REJECT_DATA = 144 };

struct cma {
	struct verbs verbs;
	struct rdma_event_channel *channel;
	struct watch events;
	struct list listeners;

	/* While there is one id on a device, librdmacm makes and destroys no PD for the others. */
	struct rdma_cm_id *anchor;
};

static inline struct cma *cma_of(struct transport *transport)
{
	return container_of(transport, struct cma, verbs.transport);
}

/* cma_conn.c */
extern const struct manager_ops cma_manager;
struct sockaddr_in cma_service(struct sockaddr_in host, uint64_t qualifier);
int cma_connect(struct transport *transport, const struct conn_request *request, struct conn **conn);
void cma_accept(struct conn *conn, const struct private_data *data);
void cma_reject(struct conn *conn, const struct private_data *data);

/* Takes the event's id, unless memory is short. */
bool cma_take_request(struct listener *listener, const struct rdma_cm_event *event,
                      const struct private_data *data);

/* For any later event of a connection's id. [steps out] */
void cma_take_event(const struct rdma_cm_event *event, struct private_data *data);
