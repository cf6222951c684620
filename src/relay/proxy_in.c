/*
 * Proxy-in: pulls the peer's segments into the client's pool, shows the client its descriptors in order,
 * and answers those that it has carried out.
 */
#include "relay/state.h"

#include <string.h>

static struct inbound *inbound_at(const struct link *link, uint32_t position)
{
	return &link->in.ring[ring_index(&link->guest->area, position)];
}

bool proxy_in_look(struct link *link)
{
	struct proxy_in *in = &link->in;
	uint32_t done = link->control->halves[CLIENT].done;
	if (done - in->done > in->published - in->done)
		return false;
	in->accepted |= done != in->done;
	in->done = done;
	return true;
}

bool proxy_in_take_descriptor(struct link *link, struct record record, const uint8_t *body)
{
	struct proxy_in *in = &link->in;
	const struct area *area = &link->guest->area;
	struct descriptor descriptor = {.flags = record.flags, .length = record.length};
	bool in_pool = descriptor.flags & DESCRIPTOR_IN_POOL;
	if (in->arrived - in->reported >= link->window || (in_pool && !in->accepted) ||
	    !descriptor_valid(area, &descriptor, link->segment_bytes) ||
	    record.body_bytes != body_bytes_of(&descriptor))
		return false;

	struct slot *slot = area_slot(area, link->control, RELAY, in->arrived);
	struct grant grant = {0};
	memcpy(&descriptor.operation, body, sizeof descriptor.operation);
	slot->descriptor = descriptor;
	memcpy(in_pool ? (void *)&grant : slot->data, body + sizeof descriptor.operation,
	       record.body_bytes - sizeof descriptor.operation);
	*inbound_at(link, in->arrived++) = (struct inbound){
		.grant = {.address = le64toh(grant.address), .key = le32toh(grant.key)},
		.length = record.length,
		.flags = record.flags,
	};
	count(link->guest, COUNT_DESCRIPTORS_IN, 1);
	count(link->guest, record.flags & DESCRIPTOR_FETCHES ? COUNT_BYTES_OUT : COUNT_BYTES_IN,
	      record.length);
	return true;
}

static uint32_t free_segments(const struct guest *guest)
{
	return guest->segments.count - guest->segments.held;
}

static void feed_starving(const struct guest *guest)
{
	if (!list_empty(&guest->starving) && free_segments(guest))
		link_schedule(container_of(guest->starving.next, struct link, in.starving));
}

static void stop_starving(struct link *link)
{
	list_remove(&link->in.starving);
	feed_starving(link->guest);
}

/*
 * The client can always use the descriptor that is next in line: a message that needs a receive begins
 * with one that has no segment. Any further ahead may come to wait for a receive, and keep its segment for
 * ever. So those leave half of the pool alone, and no connection gets more of the rest than it leaves.
 */
static bool has_spare_segment(const struct link *link)
{
	const struct guest *guest = link->guest;
	return free_segments(guest) > (guest->segments.count + 1) / 2 + link->in.holding.segments;
}

static bool may_take_segment(struct link *link)
{
	struct guest *guest = link->guest;
	struct proxy_in *in = &link->in;
	if (in->staged != in->done)
		return has_spare_segment(link);
	if (list_empty(&in->starving))
		list_append(&guest->starving, &in->starving);
	if (guest->starving.next == &in->starving && free_segments(guest))
		return true;
	count(guest, COUNT_POOL_STALLS, 1);
	return false;
}

static int32_t find_room(struct link *link, uint32_t length)
{
	struct guest *guest = link->guest;
	struct holding *holding = &link->in.holding;
	int32_t page = segments_add_piece(&guest->segments, holding, length);
	if (page >= 0 || !may_take_segment(link))
		return page;
	bool spare = has_spare_segment(link);
	page = segments_take(&guest->segments, holding, length);
	if (!spare)
		holding->pages_left = 0; /* No piece that could come to wait may join this one. */
	count(guest, COUNT_SEGMENTS, 1);
	stop_starving(link);
	return page;
}

static void return_room(struct link *link, uint32_t page)
{
	if (!segments_remove_piece(&link->guest->segments, &link->in.holding, page))
		return;
	count(link->guest, COUNT_SEGMENTS, -1);
	feed_starving(link->guest);
}

static bool may_transfer(const struct link *link)
{
	return link->in.transfers_started - link->in.transfers_finished <
	       link->guest->relay->config.max_transfers;
}

static void start_transfer(struct link *link, uint32_t position, bool pull)
{
	struct inbound *inbound = inbound_at(link, position);
	inbound->pulling = pull;
	struct transfer *transfer = &link->in.transfers[link->in.transfers_started++ % MAX_TRANSFERS];
	*transfer = (struct transfer){.position = position, .page = inbound->page, .pull = pull};
	uint8_t *start = area_page(&link->guest->area, RELAY, inbound->page);
	/* On iWARP, the answer to a read arrives as a write. */
	DAT_MEM_PRIV_FLAGS rights = pull ? DAT_MEM_PRIV_LOCAL_WRITE_FLAG | DAT_MEM_PRIV_REMOTE_WRITE_FLAG
	                                 : DAT_MEM_PRIV_LOCAL_READ_FLAG;
	if (link_register(link, start, inbound->length, rights, &transfer->region))
		wire_transfer(
			&link->wire, pull,
			(DAT_LMR_TRIPLET){(uintptr_t)start, inbound->length, transfer->region.local_key},
			(DAT_RMR_TRIPLET){inbound->grant.address, inbound->length, inbound->grant.key});
}

void proxy_in_finish_transfer(struct link *link, bool succeeded)
{
	struct transfer *transfer = &link->in.transfers[link->in.transfers_finished++ % MAX_TRANSFERS];
	link_unregister(link, &transfer->region);
	if (!transfer->pull)
		return_room(link, transfer->page);
	else if (succeeded)
		inbound_at(link, transfer->position)->pulling = false;
}

static bool stage_next(struct link *link)
{
	uint32_t position = link->in.staged;
	struct inbound *inbound = inbound_at(link, position);
	if (!(inbound->flags & DESCRIPTOR_IN_POOL))
		return true;
	if (link->state != LINK_UP || link->closing) {
		stop_starving(link);
		return false;
	}
	int32_t page = may_transfer(link) ? find_room(link, inbound->length) : -1;
	if (page < 0)
		return false;
	inbound->page = (uint32_t)page;
	area_slot(&link->guest->area, link->control, RELAY, position)->descriptor.page = inbound->page;
	if (!(inbound->flags & DESCRIPTOR_FETCHES))
		start_transfer(link, position, true);
	return true;
}

void proxy_in_stage(struct link *link)
{
	struct proxy_in *in = &link->in;
	while (in->staged != in->arrived && stage_next(link))
		in->staged++;
	while (in->published != in->staged && !inbound_at(link, in->published)->pulling)
		in->published++;
}

/* Completes all before `position`, with so many bytes of the last one's answer. */
static bool report(struct link *link, uint32_t position, uint32_t answer_bytes)
{
	struct record record = {
		.type = RECORD_COMPLETION, .body_bytes = (uint16_t)answer_bytes, .position = position};
	uint8_t *body = wire_append(&link->wire, record);
	if (!body)
		return false;
	memcpy(body, area_completion(&link->guest->area, link->control, CLIENT, position - 1)->answer,
	       answer_bytes);
	link->in.reported = position;
	return true;
}

static bool retire_next(struct link *link)
{
	uint32_t position = link->in.retired;
	const struct inbound *inbound = inbound_at(link, position);
	switch (inbound->flags) {
	case DESCRIPTOR_IN_POOL:
		return_room(link, inbound->page);
		return true;
	case DESCRIPTOR_FETCHES:
		return report(link, position + 1, inbound->length);
	case DESCRIPTOR_FETCHES | DESCRIPTOR_IN_POOL:
		if (!may_transfer(link))
			return false;
		start_transfer(link, position, false); /* The fabric delivers it ahead of its completion. */
		return true;
	default:
		return true;
	}
}

void proxy_in_answer(struct link *link)
{
	struct proxy_in *in = &link->in;
	while (in->retired != in->done && link->state == LINK_UP && retire_next(link))
		in->retired++;
	if (in->reported != in->retired)
		report(link, in->retired, 0);
}

static void start_patience(struct link *link)
{
	timer_start(&link->guest->relay->loop, &link->in.patience,
	            now_ns() + link->guest->relay->peer_timeout_ns);
}

/* A peer that has stopped may keep its connection, but not segments that others are waiting for. */
static void lose_patience(struct timer *timer)
{
	struct link *link = container_of(timer, struct link, in.patience);
	if (list_empty(&link->guest->starving)) {
		start_patience(link);
		return;
	}
	log_error(
		"ending a connection of process %d: its peer has held up the pool for DAPPLE_PEER_TIMEOUT_MS",
		link->guest->credentials.pid);
	link_go_down(link);
	relay_work(link->guest->relay);
}

void proxy_in_mind_peer(struct link *link)
{
	struct proxy_in *in = &link->in;
	uint32_t progress = in->transfers_finished + in->retired;
	bool waiting = link->state == LINK_UP && in->holding.segments &&
	               (in->transfers_finished != in->transfers_started || in->retired != in->done);
	in->patience.due = lose_patience;
	if (waiting && (!in->waiting || progress != in->progress))
		start_patience(link);
	else if (!waiting && in->waiting)
		timer_stop(&link->guest->relay->loop, &in->patience);
	in->waiting = waiting;
	in->progress = progress;
}

/* Only once the endpoint is gone. */
void proxy_in_abandon_transfers(struct link *link)
{
	while (link->in.transfers_finished != link->in.transfers_started)
		proxy_in_finish_transfer(link, false);
}

/* Only once neither the fabric nor the client can touch the segments. */
void proxy_in_release(struct link *link)
{
	struct proxy_in *in = &link->in;
	stop_starving(link);
	timer_stop(&link->guest->relay->loop, &in->patience);
	for (; in->retired != in->staged; in->retired++)
		if (inbound_at(link, in->retired)->flags & DESCRIPTOR_IN_POOL)
			return_room(link, inbound_at(link, in->retired)->page);
}
