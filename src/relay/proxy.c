/*
 * The life of a connection. However it ends, the fabric is disconnected, every post comes back, and only
 * then is the endpoint freed and the client told. So no event can name a proxy that is gone.
 */
#include "base/names.h"
#include "base/status.h"
#include "relay/state.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { REQUESTS = BATCHES + MAX_TRANSFERS, COMPLETIONS = REQUESTS + BATCHES };

void proxy_schedule(struct proxy *proxy)
{
	if (list_empty(&proxy->scheduled))
		list_append(&proxy->client->relay->scheduled, &proxy->scheduled);
}

void proxy_go_down(struct proxy *proxy)
{
	if (proxy->state != PROXY_DOWN)
		wire_disconnect(&proxy->wire);
	proxy->state = PROXY_DOWN;
	proxy_schedule(proxy);
}

static void give_up_closing(struct timer *timer)
{
	struct proxy *proxy = container_of(timer, struct proxy, close_deadline);
	proxy_go_down(proxy);
	relay_work(proxy->client->relay);
}

struct proxy *proxy_create(struct client *client, uint32_t channel)
{
	if (client->proxies[channel]) {
		client_expel(client, "a second use of one channel");
		return NULL;
	}
	struct proxy *proxy = malloc(sizeof *proxy);
	if (!proxy) {
		log_error("dropping process %d: out of memory", client->credentials.pid);
		client_drop(client);
		return NULL;
	}
	const uint32_t first = FIRST_POSITION;
	*proxy = (struct proxy){
		.client = client,
		.channel = channel,
		.control = area_control(&client->area, channel),
		.state = PROXY_DOWN,
		.window = LEAST_DEPTH,
		.out = {.tail = first, .forwarded = first, .completed = first},
		.in = {.arrived = first,
	               .staged = first,
	               .published = first,
	               .done = first,
	               .retired = first,
	               .reported = first},
		.close_deadline.due = give_up_closing,
		.ending = ENDING_BROKEN,
	};
	list_init(&proxy->scheduled);
	list_init(&proxy->caller);
	list_init(&proxy->in.starving);
	client->proxies[channel] = proxy;
	client->proxy_count++;
	return proxy;
}

static void free_endpoint(struct proxy *proxy)
{
	if (proxy->wire.ep) {
		dat_ep_free(proxy->wire.ep);
		count(proxy->client, COUNT_CONNECTIONS, -1);
		proxy->queue->room += COMPLETIONS;
	}
	proxy_out_revoke(proxy);
	proxy_in_abandon_transfers(proxy);
	proxy_unregister(proxy, &proxy->wire.region);
	wire_destroy(&proxy->wire);
}

void proxy_free(struct proxy *proxy)
{
	struct client *client = proxy->client;
	if (proxy->psp)
		listener_stop(proxy);
	free_endpoint(proxy);
	proxy_in_release(proxy);
	listener_forget_caller(proxy);
	timer_stop(&client->relay->loop, &proxy->close_deadline);
	list_remove(&proxy->scheduled);
	client->proxies[proxy->channel] = NULL;
	bitmap_remove(&client->area.header->claimed, proxy->channel);
	free(proxy->out.ring);
	free(proxy->in.ring);
	free(proxy);
	client_note_proxy_freed(client);
}

void proxy_report(const struct proxy *proxy, enum stage stage)
{
	struct half *own = &proxy->control->halves[RELAY];
	atomic_store_explicit(&own->ending, proxy->ending, memory_order_relaxed);
	atomic_store_explicit(&own->fault, proxy->fault, memory_order_relaxed);
	atomic_store_explicit(&own->stage, stage, memory_order_release);
	if (!proxy->client->dropped)
		area_signal(&proxy->client->area, proxy->channel);
}

bool proxy_register(struct proxy *proxy, void *start, uint32_t length, DAT_MEM_PRIV_FLAGS rights,
                    struct region *region)
{
	struct client *client = proxy->client;
	DAT_RETURN status =
		fabric_register(&client->relay->fabric, proxy->wire.zone, start, length, rights, region);
	if (status == DAT_SUCCESS) {
		count(client, COUNT_REGIONS, 1);
		return true;
	}
	*region = (struct region){0};
	log_error("ending a connection of process %d: cannot register a segment (%s); raise ulimit -l",
	          client->credentials.pid, status_name(status));
	proxy_go_down(proxy);
	return false;
}

void proxy_unregister(struct proxy *proxy, struct region *region)
{
	count(proxy->client, COUNT_REGIONS, region->lmr ? -1 : 0);
	region_free(region);
}

static DAT_RETURN create_endpoint(struct proxy *proxy)
{
	struct client *client = proxy->client;
	struct fabric *fabric = &client->relay->fabric;
	const DAT_IA_ATTR *limits = &fabric->attributes;
	DAT_COUNT reads =
		MIN(MIN(limits->max_rdma_read_per_ep_in, limits->max_rdma_read_per_ep_out), MAX_TRANSFERS);
	DAT_EP_ATTR attributes = {
		.service_type = DAT_SERVICE_TYPE_RC,
		.max_message_size = BATCH_BYTES,
		.max_rdma_size = client->area.geometry.segment_bytes,
		.max_recv_dtos = BATCHES,
		.max_request_dtos = REQUESTS,
		.max_recv_iov = 1,
		.max_request_iov = 1,
		.max_rdma_read_in = reads,
		.max_rdma_read_out = reads,
		.max_rdma_read_iov = 1,
		.max_rdma_write_iov = 1,
	};
	proxy->in.ring = calloc(client->area.geometry.depth, sizeof *proxy->in.ring);
	proxy->out.ring = calloc(client->area.geometry.depth, sizeof *proxy->out.ring);
	DAT_RETURN status = proxy->in.ring && proxy->out.ring
	                            ? dat_pz_create(fabric->ia, &proxy->wire.zone)
	                            : DAT_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY);
	if (status == DAT_SUCCESS)
		status = fabric_find_queue(fabric, COMPLETIONS, &proxy->queue);
	if (status == DAT_SUCCESS)
		status = dat_ep_create(fabric->ia, proxy->wire.zone, proxy->queue->evd, proxy->queue->evd,
		                       fabric->connection_evd, &attributes, &proxy->wire.ep);
	if (status != DAT_SUCCESS)
		return status;
	proxy->queue->room -= COMPLETIONS;
	count(client, COUNT_CONNECTIONS, 1);
	dat_set_consumer_context(proxy->wire.ep, (DAT_CONTEXT){.as_ptr = proxy});
	status = wire_prepare(&proxy->wire, fabric);
	count(client, COUNT_REGIONS, proxy->wire.region.lmr ? 1 : 0);
	return status;
}

static struct greeting greeting_of(const struct client *client)
{
	return (struct greeting){
		.magic = WIRE_MAGIC,
		.version = WIRE_VERSION,
		.depth = htole32(client->area.geometry.depth),
		.segment_bytes = htole32(client->area.geometry.segment_bytes),
		.user = htole32(client->credentials.uid),
	};
}

static bool take_greeting(struct proxy *proxy, const void *bytes, DAT_COUNT size)
{
	struct greeting greeting = {0};
	if (size >= (DAT_COUNT)sizeof greeting)
		memcpy(&greeting, bytes, sizeof greeting);
	const struct geometry *own = &proxy->client->area.geometry;
	uint32_t window = MIN(own->depth, le32toh(greeting.depth));
	uint32_t segment_bytes = MIN(own->segment_bytes, le32toh(greeting.segment_bytes));
	if (memcmp(greeting.magic, WIRE_MAGIC, sizeof greeting.magic) != 0 ||
	    greeting.version != WIRE_VERSION || window < LEAST_DEPTH || segment_bytes < LEAST_SEGMENT_BYTES) {
		log_error("a peer of process %d does not speak mcm, version %d: use an mcm adapter of one "
		          "version at both ends",
		          proxy->client->credentials.pid, WIRE_VERSION);
		return false;
	}
	const struct ucred *client = &proxy->client->credentials;
	if (le32toh(greeting.user) != client->uid && !proxy->client->relay->config.any_user) {
		log_error("keeping user %u from process %d of user %u; to let users meet, set any_user 1 in "
		          "mpxyd.conf at both ends",
		          le32toh(greeting.user), client->pid, client->uid);
		return false;
	}
	proxy->window = window;
	proxy->segment_bytes = segment_bytes;
	atomic_store_explicit(&proxy->control->window, window, memory_order_relaxed);
	atomic_store_explicit(&proxy->control->segment_bytes, segment_bytes, memory_order_relaxed);
	return true;
}

void proxy_connect(struct proxy *proxy)
{
	if (!client_may_open_more(proxy->client)) {
		count(proxy->client, COUNT_REFUSALS, 1);
		proxy->ending = ENDING_REFUSED;
		proxy_report(proxy, STAGE_CLOSED);
		return;
	}
	union address address = proxy->control->address;
	DAT_RETURN status = create_endpoint(proxy);
	struct greeting greeting = greeting_of(proxy->client);
	/* The client keeps the deadline, and closes when it has passed. */
	if (status == DAT_SUCCESS)
		status = dat_ep_connect(proxy->wire.ep, &address.any, proxy->control->qualifier,
		                        DAT_TIMEOUT_INFINITE, sizeof greeting, &greeting, DAT_QOS_BEST_EFFORT,
		                        DAT_CONNECT_DEFAULT_FLAG);
	count(proxy->client, COUNT_CONNECTS, 1);
	if (status == DAT_SUCCESS) {
		proxy->state = PROXY_CONNECTING;
		return;
	}
	if (DAT_GET_TYPE(status) == DAT_INSUFFICIENT_RESOURCES)
		log_error("cannot connect for process %d: %s", proxy->client->credentials.pid,
		          status_name(status));
	else
		proxy->ending = ENDING_UNREACHABLE;
	free_endpoint(proxy);
	proxy_report(proxy, STAGE_CLOSED);
}

bool proxy_accept(struct proxy *proxy, DAT_CR_HANDLE request, const DAT_CR_PARAM *caller)
{
	if (!take_greeting(proxy, caller->private_data, caller->private_data_size))
		return false;
	DAT_RETURN status = create_endpoint(proxy);
	struct greeting greeting = greeting_of(proxy->client);
	if (status == DAT_SUCCESS)
		status = dat_cr_accept(request, proxy->wire.ep, sizeof greeting, &greeting);
	if (status != DAT_SUCCESS) {
		log_error("cannot accept for process %d: %s", proxy->client->credentials.pid,
		          status_name(status));
		return false;
	}
	count(proxy->client, COUNT_ACCEPTS, 1);
	proxy->state = PROXY_ACCEPTING;
	return true;
}

static enum ending ending_of_attempt(DAT_EVENT_NUMBER number)
{
	switch (number) {
	case DAT_CONNECTION_EVENT_NON_PEER_REJECTED:
		return ENDING_NO_LISTENER;
	case DAT_CONNECTION_EVENT_UNREACHABLE:
	case DAT_CONNECTION_EVENT_TIMED_OUT:
		return ENDING_UNREACHABLE;
	default:
		return ENDING_REFUSED;
	}
}

void proxy_take_connection_event(const DAT_EVENT *event)
{
	const DAT_CONNECTION_EVENT_DATA *data = &event->event_data.connect_event_data;
	DAT_CONTEXT context;
	if (dat_get_consumer_context(data->ep_handle, &context) != DAT_SUCCESS)
		return;
	struct proxy *proxy = context.as_ptr;
	log_if(proxy->client->relay, LOG_CONNECTIONS, "process %d, channel %u: %s",
	       proxy->client->credentials.pid, proxy->channel, name_of_event(event->event_number));
	if (event->event_number != DAT_CONNECTION_EVENT_ESTABLISHED) {
		if (proxy->state == PROXY_CONNECTING)
			proxy->ending = ending_of_attempt(event->event_number);
		proxy->state = PROXY_DOWN;
		proxy->flushing = true;
	} else if (proxy->state == PROXY_CONNECTING &&
	           !take_greeting(proxy, data->private_data, data->private_data_size)) {
		proxy_go_down(proxy);
	} else if (proxy->state != PROXY_DOWN) {
		proxy->state = PROXY_UP;
	}
	proxy_schedule(proxy);
}

static bool take_record(struct wire *wire, struct record record, const uint8_t *body)
{
	struct proxy *proxy = container_of(wire, struct proxy, wire);
	switch (record.type) {
	case RECORD_DESCRIPTOR:
		return proxy_in_take_descriptor(proxy, record, body);
	case RECORD_COMPLETION:
		return proxy_out_take_completion(proxy, record, body);
	case RECORD_CLOSE:
		proxy->ending = record.flags;
		proxy->fault = record.fault;
		proxy_go_down(proxy);
		return true;
	default:
		return false;
	}
}

void proxy_take_completion(const DAT_DTO_COMPLETION_EVENT_DATA *completion)
{
	enum post_kind kind = completion->user_cookie.as_64 & POST_KIND_MASK;
	struct wire *wire = (struct wire *)(uintptr_t)(completion->user_cookie.as_64 - kind);
	struct proxy *proxy = container_of(wire, struct proxy, wire);
	bool succeeded = completion->status == DAT_DTO_SUCCESS;
	wire->outstanding--;
	if (kind == POST_SEND) {
		wire->sends_completed++;
	} else if (kind == POST_TRANSFER) {
		proxy_in_finish_transfer(proxy, succeeded);
	} else if (succeeded && !proxy->garbled &&
	           !wire_receive(wire, completion->transfered_length, take_record)) {
		log_error("a peer of process %d broke the mcm protocol; ending that connection",
		          proxy->client->credentials.pid);
		proxy->garbled = true;
		proxy_go_down(proxy);
	}
	/* A flush may overtake the event that says why an attempt has failed. */
	if (!succeeded && proxy->state == PROXY_UP)
		proxy_go_down(proxy);
	proxy_schedule(proxy);
}

static void look_at_client(struct proxy *proxy)
{
	const struct half *half = &proxy->control->halves[CLIENT];
	/* First, so that what follows is its last word. */
	bool closed = atomic_load_explicit(&half->stage, memory_order_acquire) >= STAGE_CLOSED;
	if (!proxy_out_look(proxy) || !proxy_in_look(proxy))
		client_expel(proxy->client, "a ring position that is out of bounds");
	if (proxy->out.tail != FIRST_POSITION)
		listener_forget_caller(proxy);
	if (!closed && !proxy->client->dropped)
		return;
	proxy->closing = true;
	proxy->close = (struct record){
		.type = RECORD_CLOSE,
		.flags = (uint8_t)(closed ? atomic_load_explicit(&half->ending, memory_order_relaxed)
	                                  : ENDING_BROKEN),
		.fault = closed ? atomic_load_explicit(&half->fault, memory_order_relaxed) : 0,
	};
	if (proxy->state == PROXY_CONNECTING)
		proxy_go_down(proxy);
	else
		timer_start(&proxy->client->relay->loop, &proxy->close_deadline,
		            now_ns() + proxy->client->relay->close_timeout_ns);
}

static void talk_to_peer(struct proxy *proxy)
{
	proxy_in_answer(proxy);
	proxy_out_forward(proxy);
	if (proxy->closing && proxy->in.reported == proxy->in.done && proxy->out.forwarded == proxy->out.tail)
		proxy->close_sent = wire_append(&proxy->wire, proxy->close);
	wire_flush(&proxy->wire);
}

static void show_client(const struct proxy *proxy)
{
	struct half *own = &proxy->control->halves[RELAY];
	if (atomic_load_explicit(&own->tail, memory_order_seq_cst) == proxy->in.published &&
	    atomic_load_explicit(&own->done, memory_order_seq_cst) == proxy->out.completed)
		return;
	atomic_store_explicit(&own->done, proxy->out.completed, memory_order_seq_cst);
	atomic_store_explicit(&own->tail, proxy->in.published, memory_order_seq_cst);
	if (!atomic_load_explicit(&proxy->control->halves[CLIENT].polling, memory_order_seq_cst) &&
	    !proxy->closing)
		area_signal(&proxy->client->area, proxy->channel);
}

static void connection_turn(struct proxy *proxy)
{
	if (!proxy->closing)
		look_at_client(proxy);
	if (proxy->state == PROXY_UP && !proxy->close_sent)
		talk_to_peer(proxy);
	proxy_in_stage(proxy);
	proxy_in_mind_peer(proxy);
	show_client(proxy);
	if (proxy->flushing && !proxy->wire.outstanding) {
		free_endpoint(proxy);
		proxy_report(proxy, STAGE_CLOSED);
	}
}

void proxy_turn(struct proxy *proxy)
{
	uint32_t stage = proxy->client->dropped ? STAGE_GONE
	                                        : atomic_load_explicit(&proxy->control->halves[CLIENT].stage,
	                                                               memory_order_acquire);
	if (proxy->psp && stage >= STAGE_CLOSED)
		listener_stop(proxy);
	if (proxy->wire.ep)
		connection_turn(proxy);
	if (!proxy->wire.ep && stage == STAGE_GONE)
		proxy_free(proxy);
}
