/*
 * One of libfabric's endpoints, with a domain, a queue and addresses of its own, so that ports share no lock.
 * Functions returning int give one of libfabric's negated errors.
 *
 * Nothing may be sent to a port, nor read from it, before that has met the sender. Some providers crash when
 * they hear of a stranger that has closed since.
 */
#pragma once

#include "base/list.h"
#include "transport/ofi/fabric/shim.h"
#include "transport/ofi/format.h"

#include <rdma/fi_endpoint.h>
#include <sys/uio.h>

struct port {
	struct fi_info *info; /* Borrowed. */
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	struct name name;
	struct list peers; /* The last one used comes last. */
	struct shim shim;
	bool injects; /* A send is over when it returns, and has no completion. Elsewhere an injection may
	                 need polls. */

	/* Its owner, and the peers that stand for it. Guarded by a lock of the process. */
	uint32_t holders;
	struct list in_process;
};

/* Opens a scope that calls libfabric. One around several costs less. */
#define IN_LIBFABRIC(port)                                                                                   \
	__attribute__((cleanup(shim_leave), unused)) const struct shim_scope scope = shim_enter(&(port)->shim)

struct peer {
	struct list node;
	struct name name;
	fi_addr_t address;
	struct port *held; /* Or NULL. */

	/* For the port's owner. */
	bool has_met_us;
	struct list queue;      /* Of frames to send. */
	uint32_t users, frames; /* Flows to it, and sends that have not ended. */
};

/* Memory as the provider knows it. */
struct span {
	struct iovec memory;
	struct fid_mr *mr;
};

/* What a provider has for Dapple, for fi_freeinfo(). An empty domain stands for the first. With no lock. */
int port_find(const char *provider, const char *domain, struct fi_info **info);

/* With no lock. */
int port_open(struct fi_info *info, struct loop *loop, struct port **opened);

/* Closing has two steps, and registrations are closed between them. After both, no transfer goes on. */
void port_stop(struct port *port);
void port_close(struct port *port);

/* Whether that is another port of this process, on shm. */
static inline bool port_is_beside(const struct port *port, const struct name *name)
{
	return port->name.process && name->process == port->name.process;
}

/* NULL if it cannot be added. */
struct peer *port_meet(struct port *port, const struct name *name);
void port_forget(struct port *port, struct peer *peer);

/* Gives NULL for memory that is only used locally, unless the provider needs that registered. */
int port_register(struct port *port, struct iovec memory, uint64_t access, struct fid_mr **mr);
void port_deregister(struct port *port, struct fid_mr **mr);

/* Describes a registration for the peer. */
int port_offer(struct port *port, struct span span, struct offer *offer);

/* The key for reading what was offered. */
int port_map_key(struct port *port, const struct offer *offer, uint64_t *key);
void port_unmap_key(struct port *port, uint64_t key);

/* These three post an operation, or give -FI_EAGAIN. */
int port_receive(struct port *port, struct span into, struct fi_context2 *context);
int port_send(struct port *port, struct span from, const struct peer *to, struct fi_context2 *context);
int port_read(struct port *port, struct span into, const struct peer *from, uint64_t address, uint64_t key,
              struct fi_context2 *context);

/* Of a positive error. It may be called under a lock. */
const char *port_error_text(int error);

struct completion {
	void *context; /* An error may come without. */
	size_t length; /* Of what was received. */
	int error;
};

enum { MOST_COMPLETIONS = 32 };

/* Makes progress. Returns how many operations have ended. */
size_t port_poll(struct port *port, struct completion completions[static MOST_COMPLETIONS]);
