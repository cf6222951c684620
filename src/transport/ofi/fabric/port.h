/*
 * One of libfabric's endpoints, with a domain, a queue and addresses of its own, so that ports share no lock.
 * Functions returning int give one of libfabric's negated errors.
 */
#pragma once

#include "base/list.h"
#include "base/lock_rules.h"
#include "transport/ofi/format.h"

#include <pthread.h>
#include <rdma/fi_endpoint.h>
#include <sys/uio.h>

static inline int forbid_cancelling(void)
{
	int state;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	return state;
}

static inline void restore_cancelling(const int *state)
{
	pthread_setcancelstate(*state, NULL);
}

/* Opens a scope that calls libfabric, which has cancellation points, and frees its blocks when it likes. */
#define IN_LIBFABRIC()                                                                                       \
	WAIVE_LOCK_RULES();                                                                                  \
	__attribute__((cleanup(restore_cancelling), unused)) const int cancelling = forbid_cancelling()

struct port {
	struct fi_info *info; /* Borrowed. */
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	struct name name;
	struct list peers; /* The last one used comes last. */
};

struct peer {
	struct list node;
	struct name name;
	fi_addr_t address;
	uint32_t users, frames; /* For its owner: flows to it, and sends that have not ended. */
};

/* What a provider has for Dapple, for fi_freeinfo(). An empty domain stands for the first. */
int port_find(const char *provider, const char *domain, struct fi_info **info);

int port_open(struct port *port, struct fi_info *info);

/* Closing has two steps, and registrations are closed between them. After both, no transfer goes on. */
void port_stop(struct port *port);
void port_close(struct port *port);

/* NULL if it cannot be added. */
struct peer *port_meet(struct port *port, const struct name *name);
void port_forget(struct port *port, struct peer *peer);

/* Gives NULL for memory that is only used locally, unless the provider needs that registered. */
int port_register(struct port *port, struct iovec memory, uint64_t access, struct fid_mr **mr);
void port_deregister(struct fid_mr **mr);

static inline void *descriptor_of(struct fid_mr *mr)
{
	return mr ? fi_mr_desc(mr) : NULL;
}

/* Describes a registration for the peer. */
int port_offer(const struct port *port, struct fid_mr *mr, struct iovec memory, struct offer *offer);

/* The key for reading what was offered. */
int port_map_key(struct port *port, const struct offer *offer, uint64_t *key);
void port_unmap_key(struct port *port, uint64_t key);

/* Of a positive error. It may be called under a lock. */
const char *port_error_text(int error);

struct completion {
	void *context;
	size_t length; /* Of what was received. */
	int error;
};

enum { MOST_COMPLETIONS = 32 };

/* Makes progress. Returns how many operations have ended. */
size_t port_poll(struct port *port, struct completion completions[static MOST_COMPLETIONS]);
