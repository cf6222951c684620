/* Connections: making and ending them, and whether each of their events has a cause. */
#include "player.h"

#include <dapple.h>

enum { PRIVATE_DATA_BYTES = 224, RETIRED_PATTERN = 7 };

struct private_data {
	DAT_COUNT size;
	uint8_t bytes[PRIVATE_DATA_BYTES];
};

static struct private_data compose(struct greeting greeting)
{
	size_t filler = dice(PRIVATE_DATA_BYTES - sizeof(greeting) + 1);
	struct private_data data = {.size = (DAT_COUNT)(sizeof(greeting) + filler)};
	memcpy(data.bytes, &greeting, sizeof(greeting));
	fill(data.bytes + sizeof(greeting), filler, greeting.id + filler);
	return data;
}

static struct greeting read_greeting(const void *from, DAT_COUNT size)
{
	struct greeting greeting;
	uint8_t bytes[PRIVATE_DATA_BYTES];
	CHECK(size >= (DAT_COUNT)sizeof(greeting) && size <= PRIVATE_DATA_BYTES);
	copy_from_adapter(bytes, from, (size_t)size);
	memcpy(&greeting, bytes, sizeof(greeting));
	size_t filler = (size_t)size - sizeof(greeting);
	check_filled(bytes + sizeof(greeting), filler, greeting.id + filler);
	return greeting;
}

static const char *describe(const struct end *end)
{
	return !GET(end->life)           ? "absent"
	       : GET(end->ended)         ? "ended"
	       : GET(end->cut)           ? "cut"
	       : is_over(GET(end->life)) ? "gone"
	       : GET(end->parting)       ? "parting"
	       : GET(end->established)   ? "established"
	                                 : "pending";
}

void link_note(const struct link *link)
{
	const struct connection *now = &link->now;
	if (!now->record) {
		note("life %u, no connection", player.life);
		return;
	}
	note("life %u, %s of %" PRIu64 "%s%s%s: %s, far end %u %s; %" PRIu64 " of %" PRIu64
	     " requests done, %u of %u messages seen; up to %u bytes",
	     player.life, now->near == now->record->ends ? "caller" : "acceptor", now->ours.id,
	     GET(now->record->spoiled) ? ", spoiled" : "", link->shares_receives ? ", SRQ" : "",
	     now->mapped ? ", mapped" : "", describe(now->near), GET(now->far->life), describe(now->far),
	     now->requests_done, now->requests_posted, GET(now->near->received), GET(now->far->delivered),
	     now->ours.largest);
}

static void expose(struct link *link, struct end *end)
{
	pthread_mutex_lock(&link->guard);
	link->exposed = end;
	pthread_mutex_unlock(&link->guard);
}

/* Beginnings */

static void make_endpoint(struct link *link)
{
	const struct worker *worker = link->worker;
	DAT_EP_ATTR attributes = usual_ep_attributes();
	attributes.max_recv_dtos = attributes.max_request_dtos = DEPTH;
	attributes.max_rdma_read_in = attributes.max_rdma_read_out = (DAT_COUNT)(1 + dice(DEPTH));
	link->shares_receives = player.srq && one_in(3);
	if (link->shares_receives)
		MUST(dat_ep_create_with_srq(player.ia, player.pz, worker->recv_evd, worker->request_evd,
		                            worker->connect_evd, player.srq, &attributes, &link->ep));
	else
		MUST(dat_ep_create(player.ia, player.pz, worker->recv_evd, worker->request_evd,
		                   worker->connect_evd, &attributes, &link->ep));
}

static struct private_data begin(struct link *link, struct record *record, unsigned role, uint32_t largest)
{
	if (!link->ep)
		make_endpoint(link);
	link->now = (struct connection){
		.record = record,
		.near = &record->ends[role],
		.far = &record->ends[!role],
		.ours.id = GET(record->id),
	};
	SET(link->now.near->life, player.life);
	traffic_lay_out(link, largest);
	while (one_in(2) && traffic_receive(link))
		;
	return compose(link->now.ours);
}

/* So that each way of moving a message has its turn, and the large ones do not take all the time. */
static uint32_t choose_largest(void)
{
	uint32_t roll = dice(100);
	return roll < 25 ? 64 : roll < 50 ? 1104 : roll < 88 ? 40 * KIB : roll < 98 ? 300 * KIB : 1200 * KIB;
}

void link_call(struct link *link)
{
	unsigned index = dice(PLAYERS * WORKERS);
	struct desk desk = GET(board->desks[index]);
	if (link->now.record || !desk.life)
		return;
	struct private_data data = begin(link, record_create(), CALLER, choose_largest());
	link->now.called = desk;
	link->now.called_index = index;
	bool hasty = one_in(8);
	SET(link->now.record->hasty, hasty);
	MUST(dat_ep_connect(link->ep, (DAT_IA_ADDRESS_PTR)&player.address, desk.qualifier,
	                    hasty ? 1 + dice(1U << dice(14)) : DAT_TIMEOUT_INFINITE, data.size, data.bytes,
	                    DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
	expose(link, link->now.near);
}

static struct link *vacant_link(struct worker *worker)
{
	for (struct link *link = worker->links; link < worker->links + LINKS; link++) {
		link_tidy(link);
		if (!link->now.record)
			return link;
	}
	return NULL;
}

static bool hand_off(DAT_CR_HANDLE cr, struct record *record)
{
	struct desk desk = GET(board->desks[player.life % PLAYERS * WORKERS + dice(WORKERS)]);
	SET(record->handed_off, true);
	DAT_RETURN handed = dat_cr_handoff(cr, desk.qualifier);
	if (DAT_GET_TYPE(handed) == DAT_INVALID_PARAMETER) /* That listener has just moved. */
		return false;
	MUST(handed);
	return true;
}

void answer_request(struct worker *worker, DAT_CR_HANDLE cr)
{
	DAT_CR_PARAM param;
	MUST(dat_cr_query(cr, DAT_CR_FIELD_ALL, &param));
	struct greeting theirs = read_greeting(param.private_data, param.private_data_size);
	struct record *record = record_find(theirs.id);
	if (one_in(10) && hand_off(cr, record))
		return;

	/* A caller may try again if its listener dies, and find another there. */
	uint32_t earlier = GET(record->ends[ACCEPTOR].life);
	if (earlier && !is_over(earlier))
		fail_test("attempt %" PRIu64 " has made a second request", theirs.id);
	struct link *link = earlier || one_in(10) ? NULL : vacant_link(worker);
	if (!link) {
		struct private_data data = compose((struct greeting){.id = theirs.id});
		SET(record->rejected, true);
		MUST(dat_cr_reject(cr, data.size, data.bytes));
		return;
	}
	struct private_data data = begin(link, record, ACCEPTOR, theirs.largest);
	link->now.theirs = theirs;
	MUST(dat_cr_accept(cr, link->ep, data.size, data.bytes));
	expose(link, link->now.near);
}

/* Events */

static bool listener_has_gone(const struct connection *now)
{
	struct desk desk = GET(board->desks[now->called_index]);
	return is_over(now->called.life) || desk.life != now->called.life ||
	       desk.serial != now->called.serial;
}

static bool has_cause(const struct connection *now, DAT_EVENT_NUMBER number)
{
	const struct record *record = now->record;
	const struct end *near = now->near, *far = now->far;
	bool calling = near == record->ends, established = GET(near->established);
	/* An attempt that is given up may have become a connection at the other end. */
	bool abandoned = !GET(far->established) && (has_hung_up(far) || (!calling && GET(record->hasty)));
	switch (number) {
	case DAT_CONNECTION_EVENT_ESTABLISHED:
		return !established && GET(far->life);
	case DAT_CONNECTION_EVENT_PEER_REJECTED:
		return calling && !established && GET(record->rejected);
	case DAT_CONNECTION_EVENT_TIMED_OUT:
		return calling && !established && GET(record->hasty);
	case DAT_CONNECTION_EVENT_NON_PEER_REJECTED:
		return calling && !established && (listener_has_gone(now) || has_hung_up(far));
	case DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR:
		return !calling && !established && (abandoned || has_hung_up(far) || GET(record->spoiled));
	case DAT_CONNECTION_EVENT_DISCONNECTED:
		return has_hung_up(near) || (established && (has_hung_up(far) || abandoned));
	case DAT_CONNECTION_EVENT_BROKEN:
		return established && (GET(record->spoiled) || is_over(GET(far->life)) || abandoned);
	default:
		return false;
	}
}

void on_connection_event(struct worker *worker, const DAT_EVENT *event)
{
	const DAT_CONNECTION_EVENT_DATA *data = &event->event_data.connect_event_data;
	struct connection *now = &link_of(worker, data->ep_handle)->now;
	DAT_EVENT_NUMBER number = event->event_number;
	if (GET(now->near->ended))
		fail_test("event %#x follows the final one", number);
	if (!is_over(player.life) && !has_cause(now, number))
		fail_test("event %#x has no cause", number);

	bool established = number == DAT_CONNECTION_EVENT_ESTABLISHED;
	bool replies =
		established ? now->near == now->record->ends : number == DAT_CONNECTION_EVENT_PEER_REJECTED;
	if (replies && !now->freed) {
		now->theirs = read_greeting(data->private_data, data->private_data_size);
		CHECK_EQ(now->theirs.id, now->ours.id);
	}
	SET(*(established ? &now->near->established : &now->near->ended), true);
	tally(CONNECTIONS, established && replies);
	tally(BREAKS, number == DAT_CONNECTION_EVENT_BROKEN);
}

bool link_is_owed(const struct link *link)
{
	const struct connection *now = &link->now;
	if (!now->record || GET(now->near->ended))
		return false;
	return !GET(now->near->established) || has_hung_up(now->near) || has_hung_up(now->far) ||
	       GET(now->far->ended) || now->requests_done < now->requests_posted ||
	       GET(now->near->received) < GET(now->far->delivered);
}

/* Endings */

void link_part(struct link *link)
{
	struct end *near = link->now.near;
	if (!near || GET(near->parting))
		return;
	SET(near->parting, true);
	MUST(dat_ep_disconnect(link->ep, DAT_CLOSE_GRACEFUL_FLAG));
}

void link_cut(struct link *link)
{
	if (!link->now.record)
		return;
	SET(link->now.near->cut, true);
	MUST(dat_ep_disconnect(link->ep, DAT_CLOSE_ABRUPT_FLAG));
}

static DAT_RETURN meddle(DAT_EP_HANDLE ep, struct end *end)
{
	if (one_in(16)) {
		SET(end->cut, true);
		return dat_ep_disconnect(ep, DAT_CLOSE_ABRUPT_FLAG);
	}
	DAT_EP_STATE state;
	DAT_EP_PARAM param;
	DAT_COUNT held, span;
	return one_in(2)   ? dat_ep_get_status(ep, &state, NULL, NULL)
	       : one_in(2) ? dat_ep_query(ep, DAT_EP_FIELD_ALL, &param)
	                   : dat_ep_recv_query(ep, &held, &span);
}

void link_meddle(struct link *link)
{
	pthread_mutex_lock(&link->guard);
	DAT_RETURN meddled = link->exposed ? meddle(link->ep, link->exposed) : DAT_SUCCESS;
	pthread_mutex_unlock(&link->guard);
	MUST(meddled);
}

static void deregister(struct connection *now)
{
	if (now->rmr)
		MUST(dat_rmr_free(now->rmr));
	if (now->memory.lmr)
		MUST(dat_lmr_free(now->memory.lmr));
	now->rmr = now->memory.lmr = NULL;
}

/* Takes the memory back in mid-stream. Transfers may fail from here on, but none may carry wrong bytes. */
void link_revoke(struct link *link)
{
	if (!link->now.memory.lmr)
		return;
	SET(link->now.record->spoiled, true);
	deregister(&link->now);
	traffic_scribble(link);
}

static void free_retired(struct link *link)
{
	check_filled(link->retired.bytes, link->retired.size, RETIRED_PATTERN);
	free(link->retired.bytes);
	link->retired = (struct region){0};
}

/* Either keeps the memory under watch, or frees it for AddressSanitizer to watch. */
static void retire_memory(struct link *link)
{
	struct region memory = link->now.memory;
	free_retired(link);
	if (link->now.mapped) {
		dapple_mem_free(memory.bytes);
	} else if (memory.bytes && one_in(3)) {
		fill(memory.bytes, memory.size, RETIRED_PATTERN);
		link->retired = memory;
	} else {
		free(memory.bytes);
	}
	link->now = (struct connection){0};
}

static void conclude(struct link *link)
{
	take_last_events(link->worker);
	link_note(link);
	traffic_conclude(link);
	deregister(&link->now);
	retire_memory(link);
}

void link_free(struct link *link)
{
	if (!link->ep)
		return;
	expose(link, NULL);
	if (link->now.record)
		SET(link->now.near->cut, true);
	MUST(dat_ep_free(link->ep));
	link->now.freed = true;
	if (link->now.record)
		conclude(link);
	link->ep = NULL;
}

void link_tidy(struct link *link)
{
	if (!link->now.record || !GET(link->now.near->ended))
		return;
	expose(link, NULL);
	conclude(link);
	if (one_in(3))
		link_free(link);
	else
		MUST(dat_ep_reset(link->ep));
}

void link_release(struct link *link)
{
	retire_memory(link);
	free_retired(link);
}
