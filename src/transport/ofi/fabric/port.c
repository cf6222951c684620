#include "transport/ofi/fabric/port.h"

#include "base/log.h"
#include "base/mem/dispose.h"
#include "base/os/random.h"
#include "base/os/signals.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>

enum { QUEUE_DEPTH = 256 };

int port_find(const char *provider, const char *domain, struct fi_info **info)
{
	/* By default libfabric patches the allocator, to keep a cache of registrations. */
	setenv("FI_MR_CACHE_MONITOR", "disabled", false);
	/* Before 1.18, today's tcp was called net. The tcp of that time crashes if a read is cut short. */
	if (strcmp(provider, "tcp") == 0 && fi_version() < FI_VERSION(1, 18))
		provider = "net";
	struct fi_tx_attr sending = {.msg_order = FI_ORDER_SAS, .size = QUEUE_DEPTH};
	struct fi_rx_attr receiving = {.msg_order = FI_ORDER_SAS, .size = QUEUE_DEPTH};
	struct fi_ep_attr endpoint = {.type = FI_EP_RDM, .max_msg_size = FRAME_BYTES};
	struct fi_fabric_attr fabric = {.prov_name = (char *)provider};
	struct fi_domain_attr terms = {
		.name = *domain ? (char *)domain : NULL,
		.threading = FI_THREAD_DOMAIN,
		.data_progress = FI_PROGRESS_MANUAL,
		.resource_mgmt = FI_RM_ENABLED,
		/* The last two ask nothing of one who has no counters, and remaps nothing. */
		.mr_mode = FI_MR_LOCAL | FI_MR_RAW | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY |
	                   FI_MR_ENDPOINT | FI_MR_RMA_EVENT | FI_MR_MMU_NOTIFY,
	};
	struct fi_info hints = {
		.caps = FI_MSG | FI_SEND | FI_RECV | FI_RMA | FI_READ | FI_REMOTE_READ,
		.mode = FI_CONTEXT | FI_CONTEXT2,
		.tx_attr = &sending,
		.rx_attr = &receiving,
		.ep_attr = &endpoint,
		.domain_attr = &terms,
		.fabric_attr = &fabric,
	};
	KEEP_SIGNAL_HANDLERS();
	return fi_getinfo(FI_VERSION(1, 9), NULL, NULL, 0, &hints, info);
}

static int open_parts(struct port *port)
{
	struct fi_cq_attr queue = {.format = FI_CQ_FORMAT_MSG, .size = 4 * (size_t)QUEUE_DEPTH};
	int error = fi_fabric(port->info->fabric_attr, &port->fabric, NULL);
	error = error ?: fi_domain(port->fabric, port->info, &port->domain, NULL);
	error = error ?: fi_av_open(port->domain, &(struct fi_av_attr){0}, &port->av, NULL);
	error = error ?: fi_cq_open(port->domain, &queue, &port->cq, NULL);
	error = error ?: fi_endpoint(port->domain, port->info, &port->ep, NULL);
	error = error ?: fi_ep_bind(port->ep, &port->av->fid, 0);
	error = error ?: fi_ep_bind(port->ep, &port->cq->fid, FI_TRANSMIT | FI_RECV);
	error = error ?: fi_enable(port->ep);
	return error ?: fi_getname(&port->ep->fid, port->name.bytes, &(size_t){sizeof port->name - 1});
}

int port_open(struct port *port, struct fi_info *info)
{
	KEEP_SIGNAL_HANDLERS();
	*port = (struct port){.info = info};
	list_init(&port->peers);
	int error = open_parts(port);
	if (error)
		port_close(port);
	return error;
}

#define CLOSE(object)                                                                                        \
	do {                                                                                                 \
		if (object)                                                                                  \
			fi_close(&(object)->fid);                                                            \
		(object) = NULL;                                                                             \
	} while (0)

static bool demands(const struct port *port, int mode)
{
	return port->info->domain_attr->mr_mode & mode;
}

/* An endpoint has to outlast what is bound to it, and any other registration the transfers that use it. */
void port_stop(struct port *port)
{
	if (!demands(port, FI_MR_ENDPOINT))
		CLOSE(port->ep);
}

void port_close(struct port *port)
{
	CLOSE(port->ep);
	CLOSE(port->cq);
	CLOSE(port->av);
	CLOSE(port->domain);
	CLOSE(port->fabric);
	list_for_each (node, &port->peers)
		dispose(container_of(node, struct peer, node));
	list_init(&port->peers);
}

static struct peer *add_peer(struct port *port, const struct name *name)
{
	struct peer *peer = name->bytes[sizeof name->bytes - 1] ? NULL : calloc(1, sizeof *peer);
	if (!peer)
		return NULL;
	peer->name = *name;
	if (fi_av_insert(port->av, peer->name.bytes, 1, &peer->address, 0, NULL) != 1) {
		dispose(peer);
		return NULL;
	}
	list_append(&port->peers, &peer->node);
	return peer;
}

struct peer *port_meet(struct port *port, const struct name *name)
{
	for (struct list *node = port->peers.previous; node != &port->peers; node = node->previous) {
		struct peer *peer = container_of(node, struct peer, node);
		if (memcmp(&peer->name, name, sizeof *name) == 0) {
			list_remove(node);
			list_append(&port->peers, node);
			return peer;
		}
	}
	return add_peer(port, name);
}

void port_forget(struct port *port, struct peer *peer)
{
	fi_av_remove(port->av, &peer->address, 1, 0);
	list_remove(&peer->node);
	dispose(peer);
}

int port_register(struct port *port, struct iovec memory, uint64_t access, struct fid_mr **mr)
{
	*mr = NULL;
	if (!(access & FI_REMOTE_READ) && !demands(port, FI_MR_LOCAL))
		return 0;
	uint64_t key = 0;
	size_t key_size = port->info->domain_attr->mr_key_size;
	if (!demands(port, FI_MR_PROV_KEY) && !random_fill(&key, sizeof key))
		return -FI_EIO;
	key >>= key_size && key_size < sizeof key ? 64 - 8 * key_size : 1; /* All ones would mean none. */

	struct fid_mr *made;
	int error = fi_mr_reg(port->domain, memory.iov_base, memory.iov_len, access, 0, key, 0, &made, NULL);
	if (error)
		return error;
	if (demands(port, FI_MR_ENDPOINT))
		error = fi_mr_bind(made, &port->ep->fid, 0) ?: fi_mr_enable(made);
	if (error)
		CLOSE(made);
	*mr = made;
	return error;
}

void port_deregister(struct fid_mr **mr)
{
	CLOSE(*mr);
}

int port_offer(const struct port *port, struct fid_mr *mr, struct iovec memory, struct offer *offer)
{
	*offer = (struct offer){
		.address = demands(port, FI_MR_VIRT_ADDR) ? (uintptr_t)memory.iov_base : 0,
		.length = (uint32_t)memory.iov_len,
		.lane = port->name,
	};
	if (!demands(port, FI_MR_RAW)) {
		uint64_t key = fi_mr_key(mr);
		memcpy(offer->key, &key, sizeof key);
		return 0;
	}
	size_t size = sizeof offer->key;
	int error = fi_mr_raw_attr(mr, &offer->address, offer->key, &size, 0);
	offer->key_size = (uint32_t)size;
	return error;
}

int port_map_key(struct port *port, const struct offer *offer, uint64_t *key)
{
	memcpy(key, offer->key, sizeof *key);
	if (!demands(port, FI_MR_RAW))
		return 0;
	if (offer->key_size > sizeof offer->key)
		return -FI_EINVAL;
	return fi_mr_map_raw(port->domain, offer->address, (uint8_t *)offer->key, offer->key_size, key, 0);
}

void port_unmap_key(struct port *port, uint64_t key)
{
	if (demands(port, FI_MR_RAW))
		fi_mr_unmap_key(port->domain, key);
}

const char *port_error_text(int error)
{
	return error < FI_ERRNO_OFFSET ? strerror(error) : fi_strerror(error);
}

size_t port_poll(struct port *port, struct completion completions[static MOST_COMPLETIONS])
{
	struct fi_cq_msg_entry entries[MOST_COMPLETIONS];
	ssize_t count = fi_cq_read(port->cq, entries, MOST_COMPLETIONS);
	for (ssize_t i = 0; i < count; i++)
		completions[i] = (struct completion){entries[i].op_context, entries[i].len, 0};
	if (count != -FI_EAVAIL)
		return count > 0 ? (size_t)count : 0;

	struct {
		struct fi_cq_err_entry entry;
		uint64_t room[4]; /* It has grown, and the library may be newer than these headers. */
	} failure = {0};
	if (fi_cq_readerr(port->cq, &failure.entry, 0) != 1)
		return 0;
	log_debug("libfabric: an operation has failed: %s", fi_strerror(abs(failure.entry.err)));
	completions[0] = (struct completion){failure.entry.op_context, 0, abs(failure.entry.err) ?: FI_EIO};
	return failure.entry.op_context != NULL;
}
