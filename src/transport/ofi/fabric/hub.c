#include "transport/ofi/fabric/hub.h"

#include "base/mem/dispose.h"
#include "base/os/random.h"
#include "base/os/signals.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
	RECEIVES = 128,
	SLAB_BUFFERS = 64,
	MOST_AHEAD = 16 * WINDOW, /* A peer that keeps the rules has far fewer frames under way. */
	MOST_IDLE_PEERS = 128,
	MOST_FLYING = WINDOW, /* To one peer. udp takes more than it has room for, and then stalls. */
};

/* Whole pages, as a child may not inherit what is registered. */
struct slab {
	struct list node;
	struct fid_mr *mr;
	struct buffer buffers[SLAB_BUFFERS];
};

static struct buffer *buffer_of(struct list *node)
{
	return container_of(node, struct buffer, node);
}

static int add_slab(struct hub *hub)
{
	struct slab *slab =
		mmap(NULL, sizeof *slab, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (slab == MAP_FAILED)
		return -FI_ENOMEM;
	int error =
		port_register(hub->port, (struct iovec){slab, sizeof *slab}, FI_SEND | FI_RECV, &slab->mr);
	if (error) {
		munmap(slab, sizeof *slab);
		return error;
	}
	list_append(&hub->slabs, &slab->node);
	for (struct buffer *buffer = slab->buffers; buffer < slab->buffers + SLAB_BUFFERS; buffer++) {
		buffer->mr = slab->mr;
		list_init(&buffer->in_queue);
		list_append(&hub->unused, &buffer->node);
	}
	return 0;
}

static struct buffer *take_buffer(struct hub *hub)
{
	if (unlikely(list_empty(&hub->unused)) && add_slab(hub) != 0)
		return NULL;
	struct buffer *buffer = buffer_of(hub->unused.previous);
	list_remove(&buffer->node);
	return buffer;
}

static void move(struct buffer *buffer, struct list *to)
{
	list_remove(&buffer->node);
	list_append(to, &buffer->node);
}

static void recycle_all(struct hub *hub, struct list *buffers)
{
	list_for_each (node, buffers)
		move(buffer_of(node), &hub->unused);
}

static void post_receives(struct hub *hub)
{
	for (struct buffer *buffer; hub->receives < RECEIVES && (buffer = take_buffer(hub));
	     hub->receives++) {
		buffer->receiving = true;
		if (port_receive(hub->port, (struct span){{&buffer->frame, FRAME_BYTES}, buffer->mr},
		                 &buffer->context) != 0) {
			move(buffer, &hub->unused);
			return;
		}
	}
}

int hub_open(struct hub *hub, struct fi_info *info, struct loop *loop)
{
	KEEP_SIGNAL_HANDLERS(); /* A provider sets its own with its first endpoint. */
	*hub = (struct hub){.loop = loop, .lock.rank = LOCK_OBJECT};
	list_init(&hub->slabs);
	list_init(&hub->unused);
	list_init(&hub->awake);
	int error = port_open(info, loop, &hub->port) ?: add_slab(hub);
	if (error && hub->port)
		port_close(hub->port);
	return error;
}

void hub_close(struct hub *hub)
{
	port_stop(hub->port);
	list_for_each (node, &hub->slabs)
		port_deregister(hub->port, &container_of(node, struct slab, node)->mr);
	port_close(hub->port);
	list_for_each (node, &hub->slabs)
		munmap(container_of(node, struct slab, node), sizeof(struct slab));
}

static void unlock_hub(struct hub **hub)
{
	fair_unlock(&(*hub)->lock);
}

/* To the end of the scope. */
#define ENTER(own)                                                                                           \
	__attribute__((cleanup(unlock_hub))) struct hub *hub = (own);                                        \
	fair_lock(&hub->lock);                                                                               \
	IN_LIBFABRIC(hub->port)

int flow_open(struct flow *flow, struct hub *own, struct source *source, struct timer *alarm)
{
	*flow = (struct flow){.hub = own, .source = source, .alarm = alarm};
	struct list *lists[] = {&flow->fresh, &flow->spent, &flow->arrived, &flow->sending, &flow->in_awake};
	for (size_t i = 0; i < sizeof lists / sizeof(struct list *); i++)
		list_init(lists[i]);
	uint64_t token;
	if (!random_fill(&token, sizeof token))
		return -FI_EIO;
	ENTER(own);
	flow->next = take_buffer(hub);
	return flow->next && table_insert(&hub->flows, &flow->entry, token) ? 0 : -FI_ENOMEM;
}

bool flow_connect(struct flow *flow, const struct name *name, uint64_t token)
{
	ENTER(flow->hub);
	flow->peer_token = token;
	flow->peer = port_meet(hub->port, name);
	if (flow->peer)
		flow->peer->users++;
	return flow->peer;
}

/*
 * A peer that lives may connect again at any time, and what it sends while its address is being removed can
 * be lost. So that waits until many others have been met since.
 */
static void forget_idle_peers(struct hub *hub)
{
	uint32_t idle = 0;
	for (struct list *node = hub->port->peers.previous; node != &hub->port->peers;) {
		struct peer *peer = container_of(node, struct peer, node);
		node = node->previous;
		if (!peer->users && !peer->frames && ++idle > MOST_IDLE_PEERS)
			port_forget(hub->port, peer);
	}
}

bool flow_close(struct flow *flow, bool peer_is_dead)
{
	ENTER(flow->hub);
	table_remove(&hub->flows, &flow->entry);
	list_remove(&flow->in_awake);
	if (flow->next)
		move(flow->next, &hub->unused);
	recycle_all(hub, &flow->fresh);
	recycle_all(hub, &flow->spent);
	recycle_all(hub, &flow->arrived);
	list_for_each (node, &flow->sending) {
		struct buffer *buffer = buffer_of(node);
		buffer->sender = NULL;
		list_remove(node);
		if (!list_empty(&buffer->in_queue))
			move(buffer, &hub->unused);
		list_remove(&buffer->in_queue);
	}
	if (!flow->peer || --flow->peer->users)
		return false;
	if (peer_is_dead && !flow->peer->frames)
		port_forget(hub->port, flow->peer);
	else
		forget_idle_peers(hub);
	return true;
}

/* All flows to a peer wait in one queue, so that none starves. */
static void flush(struct hub *hub, struct peer *peer)
{
	while (!list_empty(&peer->queue) && peer->frames < MOST_FLYING) {
		struct buffer *buffer = container_of(peer->queue.next, struct buffer, in_queue);
		struct span span = {{&buffer->frame, sizeof(struct header) + buffer->payload}, buffer->mr};
		int error = port_send(hub->port, span, peer, &buffer->context);
		if (error == -FI_EAGAIN)
			return;
		list_remove(&buffer->in_queue);
		if (unlikely(error))
			buffer->sender->failure = -error;
		if (error || hub->port->injects)
			move(buffer, &hub->unused);
		else
			peer->frames++;
	}
}

static void take_stock(struct flow *flow)
{
	flow->busy = !list_empty(&flow->sending);
	flow->blocked = flow->busy && !list_empty(&buffer_of(flow->sending.previous)->in_queue);
	flow->error = flow->failure;
}

void flow_send(struct flow *flow, uint32_t payload)
{
	ENTER(flow->hub);
	if (unlikely(!(flow->mood & 1)) && hub->pollers) {
		flow->mood++;
		list_append(&hub->awake, &flow->in_awake);
	}
	struct buffer *buffer = flow->next;
	buffer->frame.header.token = flow->peer_token;
	buffer->frame.header.number = flow->sent++;
	buffer->frame.header.mood = flow->mood;
	buffer->payload = payload;
	buffer->sender = flow;
	buffer->peer = flow->peer;
	buffer->receiving = false;
	list_append(&flow->sending, &buffer->node);
	list_append(&flow->peer->queue, &buffer->in_queue);
	if (likely(!flow->blocked))
		flush(hub, flow->peer);
	flow->next = take_buffer(hub);
	take_stock(flow);
}

/* Returns its flow, or NULL if it is dropped. Completions keep no order, whatever the messages do. */
static struct flow *sort_in(struct hub *hub, struct buffer *buffer, size_t length)
{
	const struct header *header = &buffer->frame.header;
	struct table_entry *entry = length < sizeof *header ? NULL : table_find(&hub->flows, header->token);
	struct flow *flow = entry ? container_of(entry, struct flow, entry) : NULL;
	if (!flow || header->number - flow->seen >= MOST_AHEAD)
		return NULL;
	struct list *before = flow->arrived.previous;
	while (before != &flow->arrived &&
	       lead_of(buffer_of(before)->frame.header.number, header->number) > 0)
		before = before->previous;
	if (before != &flow->arrived && buffer_of(before)->frame.header.number == header->number)
		return NULL;
	buffer->payload = (uint32_t)(length - sizeof *header);
	list_append(before->next, &buffer->node);
	return flow;
}

/* Returns the flow that has to hear of it, if any. */
static struct flow *complete(struct hub *hub, const struct completion *completion)
{
	struct buffer *buffer = completion->context;
	struct flow *flow = NULL;
	if (buffer->receiving) {
		hub->receives--;
		if ((flow = sort_in(hub, buffer, completion->length)))
			return flow;
	} else {
		buffer->peer->frames--;
		if (unlikely(completion->error) && (flow = buffer->sender))
			flow->failure = completion->error;
	}
	move(buffer, &hub->unused);
	return flow;
}

/* Sources of the polling thread's own domain, which need no service thread. */
struct neighbours {
	const struct domain *domain;
	size_t count;
	struct source *sources[MOST_COMPLETIONS];
};

static bool pump(struct hub *hub, const struct flow *own, struct neighbours *neighbours)
{
	post_receives(hub);
	struct completion completions[MOST_COMPLETIONS];
	size_t count = port_poll(hub->port, completions);
	for (size_t i = 0; i < count; i++) {
		struct flow *flow = completions[i].context ? complete(hub, &completions[i]) : NULL;
		if (!flow || flow == own || flow->polled)
			continue;
		if (own && member_domain(&flow->source->member) == neighbours->domain &&
		    flow->source->started)
			neighbours->sources[neighbours->count++] = flow->source;
		else
			timer_start(hub->loop, flow->alarm, 0);
	}
	return count;
}

static bool poll_in_hub(struct flow *flow, struct neighbours *neighbours)
{
	ENTER(flow->hub);
	recycle_all(hub, &flow->spent);
	bool happened = pump(hub, flow, neighbours);
	if (flow->peer)
		flush(hub, flow->peer);
	while (!list_empty(&flow->arrived) &&
	       buffer_of(flow->arrived.next)->frame.header.number == flow->seen) {
		move(buffer_of(flow->arrived.next), &flow->fresh);
		flow->seen++;
	}
	if (unlikely(!hub->pollers) && flow->mood & 1) {
		flow->mood++;
		list_remove(&flow->in_awake);
	}
	take_stock(flow);
	return happened;
}

bool flow_poll(struct flow *flow)
{
	struct neighbours neighbours;
	neighbours.domain = member_domain(&flow->source->member);
	neighbours.count = 0;
	bool happened = poll_in_hub(flow, &neighbours);
	for (size_t i = 0; i < neighbours.count; i++) {
		source_heat(neighbours.sources[i]);
		source_schedule(neighbours.sources[i]);
	}
	return happened;
}

void flow_set_polled(struct flow *flow, bool polled)
{
	if (polled == flow->polled)
		return;
	ENTER(flow->hub);
	flow->polled = polled;
	if (polled ? ++hub->pollers : --hub->pollers)
		return;
	list_for_each (node, &hub->awake)
		if (node != &flow->in_awake)
			timer_start(hub->loop, container_of(node, struct flow, in_awake)->alarm, 0);
}

void hub_catch_up(struct hub *own)
{
	ENTER(own);
	/* The peers may never stop, but this much cannot have been there before. */
	for (size_t polls = (size_t)hub->flows.count * MOST_AHEAD; polls && pump(hub, NULL, NULL);)
		polls--;
}
