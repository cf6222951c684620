#include "transport/ofi/fabric/port.h"

#include "base/log.h"
#include "base/mem/dispose.h"
#include "base/os/random.h"
#include "base/os/signals.h"
#include "base/sync/process_lock.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { QUEUE_DEPTH = 256 };

/*
 * shm lets a port reach another of its process through that one's own mapping, which goes with it. So such
 * ports are listed, and a closed one only lies still until no other knows it.
 */
static struct list mapped_ports = {&mapped_ports, &mapped_ports};

PROCESS_LOCK(list_init(&mapped_ports))

int port_find(const char *provider, const char *domain, struct fi_info **info)
{
	/* By default libfabric patches the allocator, to keep a cache of registrations. */
	setenv("FI_MR_CACHE_MONITOR", "disabled", false);
	/* Its own window is more than a socket holds, and each loss costs it up to seconds. */
	if (strcmp(provider, "udp") == 0)
		setenv("FI_OFI_RXD_MAX_UNACKED", "32", false);
	/* Or Slingshot would leave memory open to reads after its registration is closed. */
	setenv("FI_CXI_PROV_KEY_CACHE", "0", false);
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
	int error = fi_getinfo(FI_VERSION(1, 9), NULL, NULL, 0, &hints, info);
	shims_install();
	return error;
}

static int open_parts(struct port *port)
{
	IN_LIBFABRIC(port);
	struct fi_cq_attr queue = {.format = FI_CQ_FORMAT_MSG, .size = 4 * (size_t)QUEUE_DEPTH};
	int error = fi_fabric(port->info->fabric_attr, &port->fabric, NULL);
	error = error ?: fi_domain(port->fabric, port->info, &port->domain, NULL);
	error = error ?: fi_av_open(port->domain, &(struct fi_av_attr){0}, &port->av, NULL);
	error = error ?: fi_cq_open(port->domain, &queue, &port->cq, NULL);
	error = error ?: fi_endpoint(port->domain, port->info, &port->ep, NULL);
	error = error ?: fi_ep_bind(port->ep, &port->av->fid, 0);
	error = error ?: fi_ep_bind(port->ep, &port->cq->fid, FI_TRANSMIT | FI_RECV);
	error = error ?: fi_enable(port->ep);
	return error ?: fi_getname(&port->ep->fid, port->name.bytes, &(size_t){sizeof port->name.bytes - 1});
}

int port_open(struct fi_info *info, struct loop *loop, struct port **opened)
{
	struct port *port = malloc(sizeof *port);
	if (!port)
		return -FI_ENOMEM;
	*port = (struct port){.info = info, .holders = 1};
	list_init(&port->peers);
	list_init(&port->in_process);
	int error = open_parts(port);
	if (error) {
		port_close(port);
		return error;
	}
	shim_set_loop(&port->shim, loop);
	if (strcmp(info->fabric_attr->prov_name, "shm") == 0) {
		port->shim.shares_locks = true;
		port->injects = info->tx_attr->inject_size >= FRAME_BYTES;
		port->name.process = (uint32_t)getpid();
		lock();
		list_append(&mapped_ports, &port->in_process);
		unlock();
	}
	*opened = port;
	return 0;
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
	IN_LIBFABRIC(port);
	if (!demands(port, FI_MR_ENDPOINT) && !port->name.process)
		CLOSE(port->ep);
}

static void close_parts(struct port *port)
{
	IN_LIBFABRIC(port);
	CLOSE(port->ep);
	CLOSE(port->cq);
	CLOSE(port->av);
	CLOSE(port->domain);
	CLOSE(port->fabric);
}

/* NULL if it has gone. */
static struct port *hold(const struct name *name)
{
	struct port *held = NULL;
	lock();
	list_for_each (node, &mapped_ports) {
		struct port *port = container_of(node, struct port, in_process);
		if (memcmp(&port->name, name, sizeof *name) == 0)
			held = port;
	}
	if (held)
		held->holders++;
	unlock();
	return held;
}

static void let_go(struct port *port)
{
	lock();
	bool last = !--port->holders;
	if (last)
		list_remove(&port->in_process);
	unlock();
	if (!last)
		return;
	close_parts(port);
	shim_destroy(&port->shim);
	dispose(port);
}

static void free_peer(struct peer *peer)
{
	if (peer->held)
		let_go(peer->held);
	list_remove(&peer->node);
	dispose(peer);
}

void port_close(struct port *port)
{
	shim_set_loop(&port->shim, NULL);
	list_for_each (node, &port->peers)
		free_peer(container_of(node, struct peer, node));
	let_go(port);
}

static struct peer *add_peer(struct port *port, const struct name *name)
{
	IN_LIBFABRIC(port);
	struct peer *peer = name->bytes[sizeof name->bytes - 1] ? NULL : calloc(1, sizeof *peer);
	if (!peer)
		return NULL;
	peer->name = *name;
	list_init(&peer->queue);
	list_append(&port->peers, &peer->node);
	if ((!port_is_beside(port, name) || (peer->held = hold(name))) &&
	    fi_av_insert(port->av, peer->name.bytes, 1, &peer->address, 0, NULL) == 1)
		return peer;
	free_peer(peer);
	return NULL;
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
	IN_LIBFABRIC(port);
	fi_av_remove(port->av, &peer->address, 1, 0);
	free_peer(peer);
}

int port_register(struct port *port, struct iovec memory, uint64_t access, struct fid_mr **mr)
{
	IN_LIBFABRIC(port);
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

void port_deregister(struct port *port, struct fid_mr **mr)
{
	IN_LIBFABRIC(port);
	CLOSE(*mr);
}

int port_offer(struct port *port, struct span span, struct offer *offer)
{
	IN_LIBFABRIC(port);
	*offer = (struct offer){
		.address = demands(port, FI_MR_VIRT_ADDR) ? (uintptr_t)span.memory.iov_base : 0,
		.length = (uint32_t)span.memory.iov_len,
		.lane = port->name,
	};
	if (!demands(port, FI_MR_RAW)) {
		uint64_t key = fi_mr_key(span.mr);
		memcpy(offer->key, &key, sizeof key);
		return 0;
	}
	size_t size = sizeof offer->key;
	int error = fi_mr_raw_attr(span.mr, &offer->address, offer->key, &size, 0);
	offer->key_size = (uint32_t)size;
	return error;
}

int port_map_key(struct port *port, const struct offer *offer, uint64_t *key)
{
	IN_LIBFABRIC(port);
	memcpy(key, offer->key, sizeof *key);
	if (!demands(port, FI_MR_RAW))
		return 0;
	if (offer->key_size > sizeof offer->key)
		return -FI_EINVAL;
	return fi_mr_map_raw(port->domain, offer->address, (uint8_t *)offer->key, offer->key_size, key, 0);
}

void port_unmap_key(struct port *port, uint64_t key)
{
	IN_LIBFABRIC(port);
	if (demands(port, FI_MR_RAW))
		fi_mr_unmap_key(port->domain, key);
}

static void *descriptor_of(struct span span)
{
	return span.mr ? fi_mr_desc(span.mr) : NULL;
}

int port_receive(struct port *port, struct span into, struct fi_context2 *context)
{
	IN_LIBFABRIC(port);
	return (int)fi_recv(port->ep, into.memory.iov_base, into.memory.iov_len, descriptor_of(into),
	                    FI_ADDR_UNSPEC, context);
}

int port_send(struct port *port, struct span from, const struct peer *to, struct fi_context2 *context)
{
	IN_LIBFABRIC(port);
	if (port->injects)
		return (int)fi_inject(port->ep, from.memory.iov_base, from.memory.iov_len, to->address);
	return (int)fi_send(port->ep, from.memory.iov_base, from.memory.iov_len, descriptor_of(from),
	                    to->address, context);
}

int port_read(struct port *port, struct span into, const struct peer *from, uint64_t address, uint64_t key,
              struct fi_context2 *context)
{
	IN_LIBFABRIC(port);
	return (int)fi_read(port->ep, into.memory.iov_base, into.memory.iov_len, descriptor_of(into),
	                    from->address, address, key, context);
}

const char *port_error_text(int error)
{
	return error < FI_ERRNO_OFFSET ? strerror(error) : fi_strerror(error);
}

size_t port_poll(struct port *port, struct completion completions[static MOST_COMPLETIONS])
{
	IN_LIBFABRIC(port);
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
	log_debug("libfabric: an operation has failed: %s", port_error_text(abs(failure.entry.err)));
	completions[0] = (struct completion){failure.entry.op_context, 0, abs(failure.entry.err) ?: FI_EIO};
	return 1;
}
