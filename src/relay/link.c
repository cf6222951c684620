/*
 * The life of a connection. However it ends, the fabric is disconnected, every post comes back, and only
 * then is the endpoint freed and the client told. So no event can name a link that is gone.
 */
#include "base/status.h"
#include "relay/state.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { REQUESTS = BATCHES + MAX_TRANSFERS, COMPLETIONS = REQUESTS + BATCHES };

void link_schedule(struct link *link)
{
	if (list_empty(&link->scheduled))
		list_append(&link->guest->relay->scheduled, &link->scheduled);
}

void link_go_down(struct link *link)
{
	if (link->state != LINK_DOWN)
		wire_disconnect(&link->wire);
	link->state = LINK_DOWN;
	link_schedule(link);
}

static void give_up_closing(struct timer *timer)
{
	struct link *link = container_of(timer, struct link, close_deadline);
	link_go_down(link);
	relay_work(link->guest->relay);
}

struct link *link_create(struct guest *guest, uint32_t channel)
{
	if (guest->links[channel]) {
		guest_expel(guest, "a second use of one channel");
		return NULL;
	}
	struct link *link = malloc(sizeof *link);
	if (!link) {
		log_error("dropping process %d: out of memory", guest->credentials.pid);
		guest_drop(guest);
		return NULL;
	}
	const uint32_t first = FIRST_POSITION;
	*link = (struct link){
		.guest = guest,
		.channel = channel,
		.control = area_control(&guest->area, channel),
		.state = LINK_DOWN,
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
	list_init(&link->scheduled);
	list_init(&link->caller);
	list_init(&link->in.starving);
	guest->links[channel] = link;
	guest->link_count++;
	return link;
}

static void free_endpoint(struct link *link)
{
	if (link->wire.ep) {
		dat_ep_free(link->wire.ep);
		count(link->guest, COUNT_CONNECTIONS, -1);
		link->queue->room += COMPLETIONS;
	}
	proxy_out_revoke(link);
	proxy_in_abandon_transfers(link);
	link_unregister(link, &link->wire.region);
	wire_destroy(&link->wire);
}

void link_free(struct link *link)
{
	struct guest *guest = link->guest;
	if (link->psp)
		listener_stop(link);
	free_endpoint(link);
	proxy_in_release(link);
	listener_forget_caller(link);
	timer_stop(&guest->relay->loop, &link->close_deadline);
	list_remove(&link->scheduled);
	guest->links[link->channel] = NULL;
	bitmap_remove(&guest->area.board->claimed, link->channel);
	free(link->out.ring);
	free(link->in.ring);
	free(link);
	guest_note_link_freed(guest);
}

void link_report(const struct link *link, enum stage stage)
{
	struct half *own = &link->control->halves[RELAY];
	own->ending = link->ending;
	own->fault = link->fault;
	own->stage = stage;
	if (!link->guest->dropped)
		area_signal(&link->guest->area, link->channel);
}

bool link_register(struct link *link, void *start, uint32_t length, DAT_MEM_PRIV_FLAGS rights,
                   struct region *region)
{
	struct guest *guest = link->guest;
	DAT_RETURN status =
		fabric_register(&guest->relay->fabric, link->wire.zone, start, length, rights, region);
	if (status == DAT_SUCCESS) {
		count(guest, COUNT_REGIONS, 1);
		return true;
	}
	*region = (struct region){0};
	log_error("ending a connection of process %d: cannot register a segment (%s); raise ulimit -l",
	          guest->credentials.pid, status_name(status));
	link_go_down(link);
	return false;
}

void link_unregister(struct link *link, struct region *region)
{
	count(link->guest, COUNT_REGIONS, region->lmr ? -1 : 0);
	region_free(region);
}

static DAT_RETURN create_endpoint(struct link *link)
{
	struct guest *guest = link->guest;
	struct fabric *fabric = &guest->relay->fabric;
	const DAT_IA_ATTR *limits = &fabric->attributes;
	DAT_COUNT reads =
		MIN(MIN(limits->max_rdma_read_per_ep_in, limits->max_rdma_read_per_ep_out), MAX_TRANSFERS);
	DAT_EP_ATTR attributes = {
		.service_type = DAT_SERVICE_TYPE_RC,
		.max_message_size = BATCH_BYTES,
		.max_rdma_size = guest->area.geometry.segment_bytes,
		.max_recv_dtos = BATCHES,
		.max_request_dtos = REQUESTS,
		.max_recv_iov = 1,
		.max_request_iov = 1,
		.max_rdma_read_in = reads,
		.max_rdma_read_out = reads,
		.max_rdma_read_iov = 1,
		.max_rdma_write_iov = 1,
	};
	link->in.ring = calloc(guest->area.geometry.depth, sizeof *link->in.ring);
	link->out.ring = calloc(guest->area.geometry.depth, sizeof *link->out.ring);
	DAT_RETURN status = link->in.ring && link->out.ring
	                            ? dat_pz_create(fabric->ia, &link->wire.zone)
	                            : DAT_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY);
	if (status == DAT_SUCCESS)
		status = fabric_find_queue(fabric, COMPLETIONS, &link->queue);
	if (status == DAT_SUCCESS)
		status = dat_ep_create(fabric->ia, link->wire.zone, link->queue->evd, link->queue->evd,
		                       fabric->connection_evd, &attributes, &link->wire.ep);
	if (status != DAT_SUCCESS)
		return status;
	link->queue->room -= COMPLETIONS;
	count(guest, COUNT_CONNECTIONS, 1);
	dat_set_consumer_context(link->wire.ep, (DAT_CONTEXT){.as_ptr = link});
	status = wire_prepare(&link->wire, fabric);
	count(guest, COUNT_REGIONS, link->wire.region.lmr ? 1 : 0);
	return status;
}

static struct greeting greeting_of(const struct guest *guest)
{
	return (struct greeting){
		.magic = WIRE_MAGIC,
		.version = WIRE_VERSION,
		.depth = htole32(guest->area.geometry.depth),
		.segment_bytes = htole32(guest->area.geometry.segment_bytes),
	};
}

static bool take_greeting(struct link *link, const void *bytes, DAT_COUNT size)
{
	struct greeting greeting = {0};
	if (size >= (DAT_COUNT)sizeof greeting)
		memcpy(&greeting, bytes, sizeof greeting);
	const struct geometry *own = &link->guest->area.geometry;
	uint32_t window = MIN(own->depth, le32toh(greeting.depth));
	uint32_t segment_bytes = MIN(own->segment_bytes, le32toh(greeting.segment_bytes));
	if (memcmp(greeting.magic, WIRE_MAGIC, sizeof greeting.magic) != 0 ||
	    greeting.version != WIRE_VERSION || window < LEAST_DEPTH || segment_bytes < LEAST_SEGMENT_BYTES) {
		log_error("a peer of process %d does not speak mcm, version %d: use an mcm adapter at both "
		          "ends",
		          link->guest->credentials.pid, WIRE_VERSION);
		return false;
	}
	link->control->window = link->window = window;
	link->control->segment_bytes = link->segment_bytes = segment_bytes;
	return true;
}

void link_connect(struct link *link)
{
	if (!guest_may_open_more(link->guest)) {
		count(link->guest, COUNT_REFUSALS, 1);
		link->ending = ENDING_REFUSED;
		link_report(link, STAGE_CLOSED);
		return;
	}
	union address address = link->control->address;
	DAT_RETURN status = create_endpoint(link);
	struct greeting greeting = greeting_of(link->guest);
	/* The client keeps the deadline, and closes when it has passed. */
	if (status == DAT_SUCCESS)
		status = dat_ep_connect(link->wire.ep, &address.any, link->control->qualifier,
		                        DAT_TIMEOUT_INFINITE, sizeof greeting, &greeting, DAT_QOS_BEST_EFFORT,
		                        DAT_CONNECT_DEFAULT_FLAG);
	count(link->guest, COUNT_CONNECTS, 1);
	if (status == DAT_SUCCESS) {
		link->state = LINK_CONNECTING;
		return;
	}
	if (DAT_GET_TYPE(status) == DAT_INSUFFICIENT_RESOURCES)
		log_error("cannot connect for process %d: %s", link->guest->credentials.pid,
		          status_name(status));
	else
		link->ending = ENDING_UNREACHABLE;
	free_endpoint(link);
	link_report(link, STAGE_CLOSED);
}

bool link_accept(struct link *link, DAT_CR_HANDLE request, const DAT_CR_PARAM *caller)
{
	if (!take_greeting(link, caller->private_data, caller->private_data_size))
		return false;
	DAT_RETURN status = create_endpoint(link);
	struct greeting greeting = greeting_of(link->guest);
	if (status == DAT_SUCCESS)
		status = dat_cr_accept(request, link->wire.ep, sizeof greeting, &greeting);
	if (status != DAT_SUCCESS) {
		log_error("cannot accept for process %d: %s", link->guest->credentials.pid,
		          status_name(status));
		return false;
	}
	count(link->guest, COUNT_ACCEPTS, 1);
	link->state = LINK_ACCEPTING;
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

void link_take_connection_event(const DAT_EVENT *event)
{
	const DAT_CONNECTION_EVENT_DATA *data = &event->event_data.connect_event_data;
	DAT_CONTEXT context;
	if (dat_get_consumer_context(data->ep_handle, &context) != DAT_SUCCESS)
		return;
	struct link *link = context.as_ptr;
	log_if(link->guest->relay, LOG_CONNECTIONS, "process %d, channel %u: connection event %#x",
	       link->guest->credentials.pid, link->channel, event->event_number);
	if (event->event_number != DAT_CONNECTION_EVENT_ESTABLISHED) {
		if (link->state == LINK_CONNECTING)
			link->ending = ending_of_attempt(event->event_number);
		link->state = LINK_DOWN;
		link->flushing = true;
	} else if (link->state == LINK_CONNECTING &&
	           !take_greeting(link, data->private_data, data->private_data_size)) {
		link_go_down(link);
	} else if (link->state != LINK_DOWN) {
		link->state = LINK_UP;
	}
	link_schedule(link);
}

static bool take_record(struct wire *wire, struct record record, const uint8_t *body)
{
	struct link *link = container_of(wire, struct link, wire);
	switch (record.type) {
	case RECORD_DESCRIPTOR:
		return proxy_in_take_descriptor(link, record, body);
	case RECORD_COMPLETION:
		return proxy_out_take_completion(link, record, body);
	case RECORD_CLOSE:
		link->ending = record.flags;
		link->fault = record.fault;
		link_go_down(link);
		return true;
	default:
		return false;
	}
}

void link_take_completion(const DAT_DTO_COMPLETION_EVENT_DATA *completion)
{
	enum post_kind kind = completion->user_cookie.as_64 & POST_KIND_MASK;
	struct wire *wire = (struct wire *)(uintptr_t)(completion->user_cookie.as_64 - kind);
	struct link *link = container_of(wire, struct link, wire);
	bool succeeded = completion->status == DAT_DTO_SUCCESS;
	wire->outstanding--;
	if (kind == POST_SEND) {
		wire->sends_completed++;
	} else if (kind == POST_TRANSFER) {
		proxy_in_finish_transfer(link, succeeded);
	} else if (succeeded && !link->garbled &&
	           !wire_receive(wire, completion->transfered_length, take_record)) {
		log_error("a peer of process %d broke the mcm protocol; ending that connection",
		          link->guest->credentials.pid);
		link->garbled = true;
		link_go_down(link);
	}
	/* A flush may overtake the event that says why an attempt has failed. */
	if (!succeeded && link->state == LINK_UP)
		link_go_down(link);
	link_schedule(link);
}

static void look_at_client(struct link *link)
{
	const struct half *client = &link->control->halves[CLIENT];
	bool closed = client->stage >= STAGE_CLOSED; /* First, so that what follows is its last word. */
	if (!proxy_out_look(link) || !proxy_in_look(link))
		guest_expel(link->guest, "a ring position that is out of bounds");
	if (link->out.tail != FIRST_POSITION)
		listener_forget_caller(link);
	if (!closed && !link->guest->dropped)
		return;
	link->closing = true;
	link->close = (struct record){
		.type = RECORD_CLOSE,
		.flags = (uint8_t)(closed ? client->ending : ENDING_BROKEN),
		.fault = closed ? client->fault : 0,
	};
	if (link->state == LINK_CONNECTING)
		link_go_down(link);
	else
		timer_start(&link->guest->relay->loop, &link->close_deadline,
		            now_ns() + link->guest->relay->close_timeout_ns);
}

static void talk_to_peer(struct link *link)
{
	proxy_in_answer(link);
	proxy_out_forward(link);
	if (link->closing && link->in.reported == link->in.done && link->out.forwarded == link->out.tail)
		link->close_sent = wire_append(&link->wire, link->close);
	wire_flush(&link->wire);
}

static void show_client(const struct link *link)
{
	struct half *own = &link->control->halves[RELAY];
	if (own->tail == link->in.published && own->done == link->out.completed)
		return;
	own->done = link->out.completed;
	own->tail = link->in.published;
	if (!link->control->halves[CLIENT].polling && !link->closing)
		area_signal(&link->guest->area, link->channel);
}

static void connection_turn(struct link *link)
{
	if (!link->closing)
		look_at_client(link);
	if (link->state == LINK_UP && !link->close_sent)
		talk_to_peer(link);
	proxy_in_stage(link);
	proxy_in_mind_peer(link);
	show_client(link);
	if (link->flushing && !link->wire.outstanding) {
		free_endpoint(link);
		link_report(link, STAGE_CLOSED);
	}
}

void link_turn(struct link *link)
{
	uint32_t stage = link->guest->dropped ? STAGE_GONE : link->control->halves[CLIENT].stage;
	if (link->psp && stage >= STAGE_CLOSED)
		listener_stop(link);
	if (link->wire.ep)
		connection_turn(link);
	if (!link->wire.ep && stage == STAGE_GONE)
		link_free(link);
}
