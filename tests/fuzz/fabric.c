#include "fabric.h"

#include "fuzz.h"
#include "transport/ofi/fabric/port.h"
#include "transport/ofi/line.h"

#include <errno.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

enum { DEPTH = 256, FILLING = 0x5A };

struct operations {
	size_t count;
	struct operation {
		struct iovec memory;
		struct completion completion;
	} each[DEPTH];
};

struct mock_port {
	struct port port;
	struct operations receives, reads, ended;
	struct list regions;
};

struct region {
	struct fid_mr mr;
	struct list node;
	struct iovec memory;
};

/* The hub comes first. */
static struct list ports = {&ports, &ports};

void (*fabric_hear)(const struct frame *frame, size_t size);

static struct mock_port *mock_of(struct port *port)
{
	return container_of(port, struct mock_port, port);
}

static struct mock_port *mock_at(struct list *node)
{
	return container_of(node, struct mock_port, port.in_process);
}

static int add(struct operations *operations, struct iovec memory, struct completion completion)
{
	if (operations->count == DEPTH)
		return -FI_EAGAIN;
	operations->each[operations->count++] = (struct operation){memory, completion};
	return 0;
}

void fabric_deliver(const struct frame *frame, size_t size)
{
	struct mock_port *hub = mock_at(ports.next);
	if (!hub->receives.count || hub->ended.count == DEPTH)
		return;
	struct operation *receive = &hub->receives.each[--hub->receives.count];
	memcpy(receive->memory.iov_base, frame, size);
	add(&hub->ended, receive->memory, (struct completion){receive->completion.context, size, 0});
}

void fabric_move(bool fails)
{
	static uint8_t copy[1 << 20];
	list_for_each (node, &ports) {
		struct mock_port *mock = mock_at(node);
		while (mock->reads.count) {
			struct operation *read = &mock->reads.each[--mock->reads.count];
			memset(read->memory.iov_base, FILLING, read->memory.iov_len);
			add(&mock->ended, read->memory,
			    (struct completion){read->completion.context, .error = fails ? EIO : 0});
		}
		list_for_each (entry, &mock->regions) {
			struct iovec memory = container_of(entry, struct region, node)->memory;
			memcpy(copy, memory.iov_base, MIN(memory.iov_len, sizeof copy));
			__asm__("" : : "r"(copy) : "memory"); /* The sanitizer has to see it. */
		}
	}
}

bool fabric_is_closed(void)
{
	return list_empty(&ports);
}

int port_find(const char *provider, const char *domain, struct fi_info **info)
{
	(void)provider, (void)domain;
	static struct fi_tx_attr sending;
	static struct fi_rx_attr receiving;
	static struct fi_ep_attr endpoint = {.max_msg_size = 48
	                                                     << 10}; /* So a transfer can take two pulls. */
	static struct fi_domain_attr terms = {.name = MOCK_PROVIDER};
	static struct fi_fabric_attr fabric = {.prov_name = MOCK_PROVIDER};
	static struct fi_info found = {.tx_attr = &sending,
	                               .rx_attr = &receiving,
	                               .ep_attr = &endpoint,
	                               .domain_attr = &terms,
	                               .fabric_attr = &fabric};
	*info = &found;
	return 0;
}

struct fi_info *fi_dupinfo(const struct fi_info *info)
{
	return (struct fi_info *)info;
}

void fi_freeinfo(struct fi_info *info)
{
	(void)info;
}

const char *port_error_text(int error)
{
	return strerror(error);
}

int port_open(struct fi_info *info, struct loop *loop, struct port **opened)
{
	(void)loop;
	if (!fabric_is_closed() && take_one_in(32))
		return -FI_EMFILE;
	struct mock_port *mock = calloc(1, sizeof *mock);
	REQUIRE(mock);
	mock->port.info = info;
	list_init(&mock->port.peers);
	list_init(&mock->regions);
	list_append(&ports, &mock->port.in_process);
	*opened = &mock->port;
	return 0;
}

void port_stop(struct port *port)
{
	mock_of(port)->reads.count = 0;
}

void port_close(struct port *port)
{
	REQUIRE(list_empty(&mock_of(port)->regions) && !mock_of(port)->reads.count);
	list_for_each (node, &port->peers)
		port_forget(port, container_of(node, struct peer, node));
	list_remove(&port->in_process);
	free(mock_of(port));
}

struct peer *port_meet(struct port *port, const struct name *name)
{
	list_for_each (node, &port->peers)
		if (memcmp(&container_of(node, struct peer, node)->name, name, sizeof *name) == 0)
			return container_of(node, struct peer, node);
	struct peer *peer = name->process ? NULL : calloc(1, sizeof *peer);
	if (peer) {
		peer->name = *name;
		list_init(&peer->queue);
		list_append(&port->peers, &peer->node);
	}
	return peer;
}

void port_forget(struct port *port, struct peer *peer)
{
	(void)port;
	list_remove(&peer->node);
	free(peer);
}

int port_register(struct port *port, struct iovec memory, uint64_t access, struct fid_mr **mr)
{
	*mr = NULL;
	if (access != FI_REMOTE_READ)
		return 0;
	struct region *region = take_one_in(16) ? NULL : calloc(1, sizeof *region);
	if (!region)
		return -FI_ENOMEM;
	region->memory = memory;
	list_append(&mock_of(port)->regions, &region->node);
	*mr = &region->mr;
	return 0;
}

void port_deregister(struct port *port, struct fid_mr **mr)
{
	(void)port;
	struct region *region = (struct region *)*mr;
	if (region)
		list_remove(&region->node);
	free(region);
	*mr = NULL;
}

int port_offer(struct port *port, struct span span, struct offer *offer)
{
	*offer = (struct offer){.length = (uint32_t)span.memory.iov_len, .lane = port->name};
	return 0;
}

int port_map_key(struct port *port, const struct offer *offer, uint64_t *key)
{
	(void)port;
	*key = 0;
	return offer->key_size ? -FI_EINVAL : 0;
}

void port_unmap_key(struct port *port, uint64_t key)
{
	(void)port, (void)key;
}

int port_receive(struct port *port, struct span into, struct fi_context2 *context)
{
	return add(&mock_of(port)->receives, into.memory, (struct completion){context, 0, 0});
}

int port_send(struct port *port, struct span from, const struct peer *to, struct fi_context2 *context)
{
	(void)to;
	enum { REFUSED = 254, LOST };
	unsigned fate = take_below(256);
	int error = fate == REFUSED ? -FI_EAGAIN
	                            : add(&mock_of(port)->ended, from.memory,
	                                  (struct completion){context, .error = fate == LOST ? EIO : 0});
	if (!error && fate != LOST)
		fabric_hear(from.memory.iov_base, from.memory.iov_len);
	return error;
}

int port_read(struct port *port, struct span into, const struct peer *from, uint64_t address, uint64_t key,
              struct fi_context2 *context)
{
	(void)address, (void)key;
	REQUIRE(from->has_met_us);
	return add(&mock_of(port)->reads, into.memory, (struct completion){context, 0, 0});
}

/* The newest first. */
size_t port_poll(struct port *port, struct completion completions[static MOST_COMPLETIONS])
{
	struct operations *ended = &mock_of(port)->ended;
	size_t count = 0;
	while (count < MOST_COMPLETIONS && ended->count)
		completions[count++] = ended->each[--ended->count].completion;
	return count;
}

struct shim_scope shim_enter(struct shim *shim)
{
	return (struct shim_scope){shim, 0};
}

void shim_leave(const struct shim_scope *scope)
{
	(void)scope;
}

bool line_flush(struct line *line)
{
	(void)line;
	return true;
}

void line_send(struct line *line, const void *message, size_t size)
{
	send(line->watch.fd, message, size, MSG_DONTWAIT | MSG_NOSIGNAL);
}

int line_receive(struct line *line, void *message, size_t size)
{
	ssize_t received = recv(line->watch.fd, message, size, MSG_DONTWAIT);
	return received == (ssize_t)size         ? 0
	       : received > 0                    ? EPROTO
	       : received < 0 && errno == EAGAIN ? EAGAIN
	                                         : EPIPE;
}
