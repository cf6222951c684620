/* UD endpoints. On the software transports, datagrams to one address arrive whole, once and in order. */
#include "player.h"

enum { HEADER = 40, LONGEST = 1024, SLOT = HEADER + LONGEST };

/* The private data of a resolution, and the start of each datagram. */
struct stamp {
	uint64_t id;
	uint32_t role, number;
};

static void open_mailbox(struct worker *worker)
{
	struct mailbox *box = &worker->mailbox;
	if (box->ep)
		return;
	DAT_EP_ATTR attributes = usual_ep_attributes();
	attributes.service_type = (DAT_SERVICE_TYPE)DAT_IB_SERVICE_TYPE_UD;
	MUST(dat_ep_create(player.ia, player.pz, worker->recv_evd, worker->request_evd, worker->connect_evd,
	                   &attributes, &box->ep));
	const size_t size = (size_t)(DEPTH + 1) * SLOT;
	MUST(try_register(player.ia, player.pz, malloc(size), size, ALL_RIGHTS, &box->memory));
}

void mailbox_free(struct worker *worker)
{
	struct mailbox *box = &worker->mailbox;
	if (!box->ep)
		return;
	MUST(dat_ep_free(box->ep));
	box->freed = true;
	take_last_events(worker);
	CHECK_EQ(box->sends_done, box->sends_posted);
	MUST(dat_lmr_free(box->memory.lmr));
	free(box->memory.bytes);
	*box = (struct mailbox){0};
}

static struct stamp take_part(struct worker *worker, struct record *record, uint32_t role)
{
	open_mailbox(worker);
	worker->mailbox.outcomes_owed++;
	SET(record->ends[role].life, player.life);
	return (struct stamp){.id = GET(record->id), .role = role};
}

static void resolve(struct worker *worker)
{
	struct desk desk = GET(board->desks[dice(PLAYERS * WORKERS)]);
	if (!desk.life || worker->mailbox.outcomes_owed)
		return;
	struct stamp stamp = take_part(worker, record_create(), CALLER);
	MUST(dat_ep_connect(worker->mailbox.ep, (DAT_IA_ADDRESS_PTR)&player.address, desk.qualifier,
	                    DAT_TIMEOUT_INFINITE, sizeof(stamp), &stamp, DAT_QOS_BEST_EFFORT,
	                    DAT_CONNECT_DEFAULT_FLAG));
}

void mailbox_answer(struct worker *worker, DAT_CR_HANDLE cr)
{
	DAT_CR_PARAM param;
	struct stamp stamp;
	MUST(dat_cr_query(cr, DAT_CR_FIELD_ALL, &param));
	CHECK_EQ(param.private_data_size, sizeof(stamp));
	copy_from_adapter(&stamp, param.private_data, sizeof(stamp));
	struct record *record = record_find(stamp.id);
	if (GET(record->ends[ACCEPTOR].life) || one_in(8)) {
		MUST(dat_cr_reject(cr, 0, NULL));
		return;
	}
	stamp = take_part(worker, record, ACCEPTOR);
	MUST(dat_cr_accept(cr, worker->mailbox.ep, sizeof(stamp), &stamp));
}

static void forget(const struct mailbox *box, struct route *route)
{
	if (route->record)
		MUST(dat_ib_ud_ah_free(box->ep, &route->address));
	route->record = NULL;
}

static void on_outcome(struct mailbox *box, const DAT_EVENT *event)
{
	CHECK(box->outcomes_owed-- > 0);
	if (box->freed)
		return;
	const DAT_CONNECTION_EVENT_DATA *data = &event->event_data.connect_event_data;
	DAT_IB_EXTENSION_EVENT_DATA extension = extension_data(event);
	if (extension.status == DAT_OP_SUCCESS) {
		struct stamp stamp;
		CHECK_EQ(data->private_data_size, sizeof(stamp));
		copy_from_adapter(&stamp, data->private_data, sizeof(stamp));
		CHECK_EQ(extension.type,
		         stamp.role == CALLER ? DAT_IB_UD_PASSIVE_REMOTE_AH : DAT_IB_UD_REMOTE_AH);
		struct route *route = &box->routes[dice(ROUTES)];
		forget(box, route);
		*route = (struct route){record_find(stamp.id), !stamp.role, extension.remote_ah};
	}
	if (!one_in(4))
		MUST(dat_ib_ud_cm_free(box->ep, extension.context));
}

static uint64_t pattern_of(struct stamp stamp, uint32_t size)
{
	return (stamp.id << 32 | stamp.number << 1 | stamp.role) * size;
}

/* The send completes at once, so one buffer serves all. */
static void send_datagram(struct mailbox *box, struct route *route)
{
	struct end *near = &route->record->ends[route->role];
	struct stamp stamp = {GET(route->record->id), route->role, GET(near->delivered)};
	uint32_t size = (uint32_t)sizeof(stamp) + dice(LONGEST - sizeof(stamp) + 1);
	DAT_LMR_TRIPLET local = local_span(&box->memory, (size_t)DEPTH * SLOT, size);
	uint8_t *bytes = (uint8_t *)local.virtual_address;
	memcpy(bytes, &stamp, sizeof(stamp));
	fill(bytes + sizeof(stamp), size - sizeof(stamp), pattern_of(stamp, size));
	tally(POSTS, 1);
	MUST(dat_ib_post_send_ud(box->ep, 1, &local, &route->address, cookie_of(box->sends_posted++), 0));
	ADD(near->delivered, 1);
}

void mailbox_receive(struct mailbox *box, unsigned slot)
{
	if (!box->ep || box->posted[slot])
		return;
	DAT_LMR_TRIPLET local = local_span(&box->memory, (size_t)slot * SLOT, SLOT);
	box->posted[slot] = true;
	tally(POSTS, 1);
	MUST(dat_ep_post_recv(box->ep, 1, &local, cookie_of(slot), 0));
}

static void on_datagram(struct mailbox *box, const DAT_DTO_COMPLETION_EVENT_DATA *data)
{
	uint64_t slot = data->user_cookie.as_64;
	CHECK(slot < DEPTH && box->posted[slot]);
	box->posted[slot] = false;
	const uint8_t *bytes = box->memory.bytes + slot * SLOT + HEADER;
	uint32_t size = data->transfered_length - HEADER;
	struct stamp stamp;
	CHECK(size >= sizeof(stamp) && size <= LONGEST);
	memcpy(&stamp, bytes, sizeof(stamp));
	check_filled(bytes + sizeof(stamp), size - sizeof(stamp), pattern_of(stamp, size));
	CHECK_EQ(stamp.number, ADD(record_find(stamp.id)->ends[!stamp.role].received, 1));
	tally(BYTES, size);
}

bool mailbox_takes(struct worker *worker, const DAT_EVENT *event)
{
	struct mailbox *box = &worker->mailbox;
	const DAT_DTO_COMPLETION_EVENT_DATA *data = &event->event_data.dto_completion_event_data;
	bool outcome = event->evd_handle == worker->connect_evd;
	if (!box->ep ||
	    box->ep != (outcome ? event->event_data.connect_event_data.ep_handle : data->ep_handle))
		return false;
	note("life %u, UD endpoint", player.life);
	if (outcome) {
		on_outcome(box, event);
		return true;
	}
	CHECK_EQ(data->status, DAT_DTO_SUCCESS);
	if (extension_data(event).type == DAT_IB_UD_SEND)
		CHECK_EQ(data->user_cookie.as_64, box->sends_done++);
	else
		on_datagram(box, data);
	return true;
}

void mailbox_act(struct worker *worker)
{
	struct mailbox *box = &worker->mailbox;
	struct route *route = &box->routes[dice(ROUTES)];
	uint32_t roll = dice(100);
	if (roll < 1)
		mailbox_free(worker);
	else if (roll < 4)
		forget(box, route);
	else if (roll < 8)
		resolve(worker);
	else if (roll < 40)
		mailbox_receive(box, dice(DEPTH));
	else if (route->record)
		send_datagram(box, route);
}

bool mailbox_is_owed(const struct mailbox *box)
{
	note("life %u, UD endpoint: %u outcomes are owed", player.life, box->outcomes_owed);
	bool owed = box->outcomes_owed || box->sends_done < box->sends_posted;
	for (const struct route *route = box->routes; route < box->routes + ROUTES; route++) {
		if (!route->record)
			continue;
		const struct end *near = &route->record->ends[route->role],
				 *far = &route->record->ends[!route->role];
		owed |= !is_over(GET(far->life)) && GET(near->received) < GET(far->delivered);
	}
	return owed;
}
