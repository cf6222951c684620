/*
 * Proxy-in: pulls the peer's segments into the client's pool, shows the client its descriptors in order,
 * and answers those that it has carried out.
 */
#include "relay/state.h"

#include <string.h>

static struct inbound *inbound_at(const struct proxy *proxy, uint32_t position)
{
	return &proxy->in.ring[ring_index(&proxy->client->area, position)];
}

bool proxy_in_look(struct proxy *proxy)
{
	struct proxy_in *in = &proxy->in;
	uint32_t done = atomic_load_explicit(&proxy->control->halves[CLIENT].done, memory_order_seq_cst);
	if (done - in->done > in->published - in->done)
		return false;
	in->accepted |= done != in->done;
	in->done = done;
	return true;
}

bool proxy_in_take_descriptor(struct proxy *proxy, struct record record, const uint8_t *body)
{
	struct proxy_in *in = &proxy->in;
	const struct area *area = &proxy->client->area;
	struct descriptor descriptor = {.flags = record.flags, .length = record.length};
	bool in_pool = descriptor.flags & DESCRIPTOR_IN_POOL;
	if (in->arrived - in->reported >= proxy->window || (in_pool && !in->accepted) ||
	    !descriptor_valid(area, &descriptor, proxy->segment_bytes) ||
	    record.body_bytes != body_bytes_of(&descriptor))
		return false;

	struct slot *slot = area_slot(area, proxy->control, RELAY, in->arrived);
	struct grant grant = {0};
	memcpy(&descriptor.operation, body, sizeof descriptor.operation);
	slot->descriptor = descriptor;
	memcpy(in_pool ? (void *)&grant : slot->data, body + sizeof descriptor.operation,
	       record.body_bytes - sizeof descriptor.operation);
	*inbound_at(proxy, in->arrived++) = (struct inbound){
		.grant = {.address = le64toh(grant.address), .key = le32toh(grant.key)},
		.length = record.length,
		.flags = record.flags,
	};
	count(proxy->client, COUNT_DESCRIPTORS_IN, 1);
	count(proxy->client, record.flags & DESCRIPTOR_FETCHES ? COUNT_BYTES_OUT : COUNT_BYTES_IN,
	      record.length);
	return true;
}

static uint32_t free_segments(const struct client *client)
{
	return client->segments.count - atomic_load_explicit(&client->segments.held, memory_order_relaxed);
}

static void feed_starving(const struct client *client)
{
	if (!list_empty(&client->starving) && free_segments(client))
		proxy_schedule(container_of(client->starving.next, struct proxy, in.starving));
}

static void stop_starving(struct proxy *proxy)
{
	list_remove(&proxy->in.starving);
	feed_starving(proxy->client);
}

/*
 * The client can always use the descriptor that is next in line: a message that needs a receive begins
 * with one that has no segment. Any further ahead may come to wait for a receive, and keep its segment for
 * ever. So those leave half of the pool alone, and no connection gets more of the rest than it leaves.
 */
static bool has_spare_segment(const struct proxy *proxy)
{
	const struct client *client = proxy->client;
	return free_segments(client) > (client->segments.count + 1) / 2 + proxy->in.holding.segments;
}

static bool may_take_segment(struct proxy *proxy)
{
	struct client *client = proxy->client;
	struct proxy_in *in = &proxy->in;
	if (in->staged != in->done)
		return has_spare_segment(proxy);
	if (list_empty(&in->starving))
		list_append(&client->starving, &in->starving);
	if (client->starving.next == &in->starving && free_segments(client))
		return true;
	count(client, COUNT_POOL_STALLS, 1);
	return false;
}

static int32_t find_room(struct proxy *proxy, uint32_t length)
{
	struct client *client = proxy->client;
	struct holding *holding = &proxy->in.holding;
	int32_t page = segments_add_piece(&client->segments, holding, length);
	if (page >= 0 || !may_take_segment(proxy))
		return page;
	bool spare = has_spare_segment(proxy);
	page = segments_take(&client->segments, holding, length);
	if (!spare)
		holding->pages_left = 0; /* No piece that could come to wait may join this one. */
	count(client, COUNT_SEGMENTS, 1);
	stop_starving(proxy);
	return page;
}

static void return_room(struct proxy *proxy, uint32_t page)
{
	if (!segments_remove_piece(&proxy->client->segments, &proxy->in.holding, page))
		return;
	count(proxy->client, COUNT_SEGMENTS, -1);
	feed_starving(proxy->client);
}

static bool may_transfer(const struct proxy *proxy)
{
	return proxy->in.transfers_started - proxy->in.transfers_finished <
	       proxy->client->relay->config.max_transfers;
}

static void start_transfer(struct proxy *proxy, uint32_t position, bool pull)
{
	struct inbound *inbound = inbound_at(proxy, position);
	inbound->pulling = pull;
	struct transfer *transfer = &proxy->in.transfers[proxy->in.transfers_started++ % MAX_TRANSFERS];
	*transfer = (struct transfer){.position = position, .page = inbound->page, .pull = pull};
	uint8_t *start = area_page(&proxy->client->area, RELAY, inbound->page);
	/* On iWARP, the answer to a read arrives as a write. */
	DAT_MEM_PRIV_FLAGS rights = pull ? DAT_MEM_PRIV_LOCAL_WRITE_FLAG | DAT_MEM_PRIV_REMOTE_WRITE_FLAG
	                                 : DAT_MEM_PRIV_LOCAL_READ_FLAG;
	if (proxy_register(proxy, start, inbound->length, rights, &transfer->region))
		wire_transfer(
			&proxy->wire, pull,
			(DAT_LMR_TRIPLET){(uintptr_t)start, inbound->length, transfer->region.local_key},
			(DAT_RMR_TRIPLET){inbound->grant.address, inbound->length, inbound->grant.key});
}

void proxy_in_finish_transfer(struct proxy *proxy, bool succeeded)
{
	struct transfer *transfer = &proxy->in.transfers[proxy->in.transfers_finished++ % MAX_TRANSFERS];
	proxy_unregister(proxy, &transfer->region);
	if (!transfer->pull)
		return_room(proxy, transfer->page);
	else if (succeeded)
		inbound_at(proxy, transfer->position)->pulling = false;
}

static bool stage_next(struct proxy *proxy)
{
	uint32_t position = proxy->in.staged;
	struct inbound *inbound = inbound_at(proxy, position);
	if (!(inbound->flags & DESCRIPTOR_IN_POOL))
		return true;
	if (proxy->state != PROXY_UP || proxy->closing) {
		stop_starving(proxy);
		return false;
	}
	int32_t page = may_transfer(proxy) ? find_room(proxy, inbound->length) : -1;
	if (page < 0)
		return false;
	inbound->page = (uint32_t)page;
	area_slot(&proxy->client->area, proxy->control, RELAY, position)->descriptor.page = inbound->page;
	if (!(inbound->flags & DESCRIPTOR_FETCHES))
		start_transfer(proxy, position, true);
	return true;
}

void proxy_in_stage(struct proxy *proxy)
{
	struct proxy_in *in = &proxy->in;
	while (in->staged != in->arrived && stage_next(proxy))
		in->staged++;
	while (in->published != in->staged && !inbound_at(proxy, in->published)->pulling)
		in->published++;
}

/* Completes all before `position`, with so many bytes of the last one's answer. */
static bool report(struct proxy *proxy, uint32_t position, uint32_t answer_bytes)
{
	struct record record = {
		.type = RECORD_COMPLETION, .body_bytes = (uint16_t)answer_bytes, .position = position};
	uint8_t *body = wire_append(&proxy->wire, record);
	if (!body)
		return false;
	memcpy(body, area_completion(&proxy->client->area, proxy->control, CLIENT, position - 1)->answer,
	       answer_bytes);
	proxy->in.reported = position;
	return true;
}

static bool retire_next(struct proxy *proxy)
{
	uint32_t position = proxy->in.retired;
	const struct inbound *inbound = inbound_at(proxy, position);
	switch (inbound->flags) {
	case DESCRIPTOR_IN_POOL:
		return_room(proxy, inbound->page);
		return true;
	case DESCRIPTOR_FETCHES:
		return report(proxy, position + 1, inbound->length);
	case DESCRIPTOR_FETCHES | DESCRIPTOR_IN_POOL:
		if (!may_transfer(proxy))
			return false;
		start_transfer(proxy, position, false); /* The fabric delivers it ahead of its completion. */
		return true;
	default:
		return true;
	}
}

void proxy_in_answer(struct proxy *proxy)
{
	struct proxy_in *in = &proxy->in;
	while (in->retired != in->done && proxy->state == PROXY_UP && retire_next(proxy))
		in->retired++;
	if (in->reported != in->retired)
		report(proxy, in->retired, 0);
}

static void start_stall_timer(struct proxy *proxy)
{
	timer_start(&proxy->client->relay->loop, &proxy->in.stall_timer,
	            now_ns() + proxy->client->relay->peer_timeout_ns);
}

/* A peer that has stopped may keep its connection, but not segments that others are waiting for. */
static void end_stall(struct timer *timer)
{
	struct proxy *proxy = container_of(timer, struct proxy, in.stall_timer);
	if (list_empty(&proxy->client->starving)) {
		start_stall_timer(proxy);
		return;
	}
	log_error(
		"ending a connection of process %d: its peer has held up the pool for DAPPLE_PEER_TIMEOUT_MS",
		proxy->client->credentials.pid);
	proxy_go_down(proxy);
	relay_work(proxy->client->relay);
}

void proxy_in_mind_peer(struct proxy *proxy)
{
	struct proxy_in *in = &proxy->in;
	uint32_t progress = in->transfers_finished + in->retired;
	bool waiting = proxy->state == PROXY_UP && in->holding.segments &&
	               (in->transfers_finished != in->transfers_started || in->retired != in->done);
	in->stall_timer.due = end_stall;
	if (waiting && (!in->waiting || progress != in->progress))
		start_stall_timer(proxy);
	else if (!waiting && in->waiting)
		timer_stop(&proxy->client->relay->loop, &in->stall_timer);
	in->waiting = waiting;
	in->progress = progress;
}

/* Only once the endpoint is gone. */
void proxy_in_abandon_transfers(struct proxy *proxy)
{
	while (proxy->in.transfers_finished != proxy->in.transfers_started)
		proxy_in_finish_transfer(proxy, false);
}

/* Only once neither the fabric nor the client can touch the segments. */
void proxy_in_release(struct proxy *proxy)
{
	struct proxy_in *in = &proxy->in;
	stop_starving(proxy);
	timer_stop(&proxy->client->relay->loop, &in->stall_timer);
	for (; in->retired != in->staged; in->retired++)
		if (inbound_at(proxy, in->retired)->flags & DESCRIPTOR_IN_POOL)
			return_room(proxy, inbound_at(proxy, in->retired)->page);
}
