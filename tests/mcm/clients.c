/* Clients that are too many, ask for too much, or get the protocol wrong. */
#include "daemon.h"

#include "base/mem/share.h"
#include "relay/area/area.h"

#include <sys/mman.h>
#include <sys/un.h>

enum { MOCK_SEND = 0 }; /* OP_SEND, whose header clashes with the harness's. */

static struct daemon mpxyd;

/* A client by hand, with one channel. */
struct mock {
	struct area area;
	uint32_t channel;
	struct control *control;
	struct half *own, *relay;
};

static void mock_open(struct mock *mock)
{
	struct sockaddr_un name = {.sun_family = AF_UNIX};
	snprintf(name.sun_path, sizeof(name.sun_path), "%s", mpxyd.socket);
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), memory;
	CHECK(connect(fd, (struct sockaddr *)&name, sizeof(name)) == 0);
	struct welcome welcome;
	CHECK_EQ(share_receive(fd, &welcome, sizeof(welcome), 0, &memory), sizeof(welcome));
	CHECK(welcome.version == 1 && welcome.refusal == REFUSAL_NONE);
	CHECK(ftruncate(memory, 0) != 0); /* Or it could make the daemon fault. */
	*mock = (struct mock){
		.area = {CLIENT, fd, welcome.geometry, share_map(memory, area_bytes(&welcome.geometry))}};
	CHECK(mock->area.header);
	close(memory);
	mock->channel = (uint32_t)area_claim(&mock->area);
	mock->control = area_control(&mock->area, mock->channel);
	mock->own = &mock->control->halves[CLIENT];
	mock->relay = &mock->control->halves[RELAY];
}

static void mock_close(struct mock *mock)
{
	munmap(mock->area.header, area_bytes(&mock->area.geometry));
	close(mock->area.socket);
}

static void mock_say(struct mock *mock, struct descriptor descriptor)
{
	area_slot(&mock->area, mock->control, CLIENT, mock->own->tail)->descriptor = descriptor;
	mock->own->tail++;
	area_signal(&mock->area, mock->channel);
}

static void mock_call(struct mock *mock, struct side *listener)
{
	mock_open(mock);
	start_listening(listener);
	mock->control->address.v6 = listener->address;
	mock->control->qualifier = listener->qualifier;
	mock->own->opening = OPENING_CONNECT;
}

static void mock_connect(struct mock *mock, struct side *listener)
{
	mock_call(mock, listener);
	mock_say(mock, (struct descriptor){.operation.op = STEP_REQUEST});
	accept_next(listener);
	EVENTUALLY(mock->relay->tail == FIRST_POSITION + 1);
	mock->own->done++;
	mock_say(mock, (struct descriptor){.operation.op = STEP_READY});
	expect_established(listener);
	EVENTUALLY(mock->relay->done == mock->own->tail);
}

enum mistake {
	SHORT_PACKET,
	LONG_PACKET,
	WRONG_VERSION,
	UNKNOWN_REQUEST,
	CHANNEL_IN_USE,
	TAIL_TOO_FAR,
	TAIL_GOES_BACK,
	DONE_TOO_FAR,
	UNKNOWN_FLAG,
	INLINE_TOO_LONG,
	SEGMENT_TOO_LONG,
	SEGMENT_OUTSIDE_POOL,
	PIECE_LEAVES_POOL,
	MORE_THAN_THE_POOL,
	MISTAKES
};

static void make_mistake(struct mock *mock, enum mistake mistake)
{
	const struct geometry *geometry = &mock->area.geometry;
	const uint32_t packet[2] = {mistake == WRONG_VERSION ? MCM_VERSION + 1 : MCM_VERSION};
	const struct descriptor descriptors[MISTAKES] = {
		[UNKNOWN_FLAG] = {.flags = 4},
		[INLINE_TOO_LONG] = {.length = MAX_INLINE + 1},
		[SEGMENT_TOO_LONG] = {DESCRIPTOR_IN_POOL, .length = geometry->segment_bytes + 1},
		[SEGMENT_OUTSIDE_POOL] = {DESCRIPTOR_IN_POOL, .length = 1, .page = pool_pages(geometry)},
		[MORE_THAN_THE_POOL] = {DESCRIPTOR_IN_POOL, .length = geometry->segment_bytes},
		[PIECE_LEAVES_POOL] = {DESCRIPTOR_IN_POOL, .length = PAGE_BYTES + 1,
	                               .page = pool_pages(geometry) - 1},
	};
	if (mistake == MORE_THAN_THE_POOL) { /* Behind a send that finds no receive, they stay in use. */
		mock_say(mock, (struct descriptor){.operation.op = MOCK_SEND});
		for (uint32_t i = 0; i < geometry->segments; i++)
			mock_say(mock, descriptors[mistake]);
	}
	if (mistake <= WRONG_VERSION)
		CHECK(send(mock->area.socket, packet,
		           mistake == SHORT_PACKET  ? 1
		           : mistake == LONG_PACKET ? 8
		                                    : 4,
		           0) > 0);
	else if (mistake <= CHANNEL_IN_USE)
		mock->own->opening = mistake == UNKNOWN_REQUEST ? 99 : OPENING_LISTEN;
	else if (mistake <= TAIL_GOES_BACK)
		mock->own->tail += mistake == TAIL_TOO_FAR ? geometry->depth + 1 : UINT32_MAX;
	else if (mistake == DONE_TOO_FAR)
		mock->own->done++;
	else
		mock_say(mock, descriptors[mistake]);
	area_signal(&mock->area, mock->channel);
}

TEST(each_mistake_drops_that_client_alone)
{
	daemon_start(&mpxyd, "");
	struct side a, b, partner;
	pair_connect(&a, &b);
	side_open(&partner, false);
	for (enum mistake mistake = 0; mistake < MISTAKES; mistake++) {
		note("mistake %d", mistake);
		struct mock mock;
		mock_connect(&mock, &partner);
		make_mistake(&mock, mistake);
		EVENTUALLY(area_take_wakeup(&mock.area) != 0);
		expect_broken(&partner);
		CHECK_EQ(daemon_counter(&mpxyd, "clients_expelled"), mistake + 1);
		mock_close(&mock);
		CHECK_OK(dat_ep_reset(partner.ep));
		check_traffic(&a, &b);
	}
	side_close(&partner);
	pair_close(&a, &b);
	daemon_finish(&mpxyd);
}

/* Numbers are each client's own, so the same ones that others are using name nothing here. */
TEST(channels_and_data_of_others_are_out_of_reach)
{
	daemon_start(&mpxyd, "max_connections 8");
	struct side a, b;
	pair_connect(&a, &b);
	transfer(&a, &b, WRITE, 0, LARGE);
	struct mock mock;
	mock_open(&mock);
	for (uint32_t channel = 0; channel < BITMAP_BITS; channel++) {
		if (channel < mock.area.geometry.channels)
			area_control(&mock.area, channel)->halves[CLIENT].stage = STAGE_GONE;
		area_signal(&mock.area, channel);
	}
	EVENTUALLY(!mock.area.header->doorbells[RELAY].attention.words[0]);
	transfer(&a, &b, READ, 0, LARGE);
	const uint8_t *end = (uint8_t *)mock.area.header + area_bytes(&mock.area.geometry);
	for (const uint8_t *byte = area_page(&mock.area, CLIENT, 0); byte < end; byte += 512)
		CHECK_EQ(*byte, 0);
	mock_close(&mock);
	pair_close(&a, &b);
	daemon_finish(&mpxyd);
}

TEST(read_in_place_of_a_request_brings_nothing_back)
{
	daemon_start(&mpxyd, "");
	struct side a, b;
	pair_connect(&a, &b);
	transfer(&a, &b, WRITE, 0, 64 * KIB);
	struct mock mock;
	mock_call(&mock, &b);
	mock_say(&mock, (struct descriptor){DESCRIPTOR_IN_POOL | DESCRIPTOR_FETCHES, .length = 4096});
	EVENTUALLY(mock.relay->stage == STAGE_CLOSED);
	CHECK_EQ(mock.relay->done, FIRST_POSITION);
	for (size_t i = 0; i < 4096; i++)
		CHECK_EQ(area_page(&mock.area, CLIENT, 0)[i], 0);
	mock_close(&mock);
	pair_close(&a, &b);
	daemon_finish(&mpxyd);
}

/* The daemons pass these on unread. */
TEST(senseless_operation_ends_the_connection_and_changes_no_byte)
{
	static const struct descriptor senseless[] = {
		{.operation = {.op = 9}},
		{.operation = {.op = STEP_READY}},
		{.length = 8, .operation = {.op = MOCK_SEND, .remaining = 4}},
		{DESCRIPTOR_FETCHES, .length = 8, .operation = {.op = MOCK_SEND, .remaining = 8}},
		{DESCRIPTOR_IN_POOL, .length = 8, .operation = {.op = MOCK_SEND, .remaining = 8}},
		{DESCRIPTOR_FETCHES, .length = 4, .operation = {.op = FETCH_ADD, .remaining = 4}},
	};
	daemon_start(&mpxyd, "");
	struct side partner;
	side_open(&partner, false);
	fill(partner.memory.bytes, 64, 1);
	for (size_t i = 0; i < COUNT_OF(senseless); i++) {
		note("descriptor %zu", i);
		struct mock mock;
		mock_connect(&mock, &partner);
		post_recv(&partner, 0, 64, 0);
		mock_say(&mock, senseless[i]);
		expect_broken(&partner);
		expect_flushed(&partner, partner.recv_evd, 0, 1);
		check_filled(partner.memory.bytes, 64, 1);
		EVENTUALLY(mock.relay->stage == STAGE_CLOSED);
		mock_close(&mock);
		CHECK_OK(dat_ep_reset(partner.ep));
	}
	CHECK_EQ(daemon_counter(&mpxyd, "clients_expelled"), 0);
	side_close(&partner);
	daemon_finish(&mpxyd);
}

TEST(one_client_too_many_is_refused_until_another_leaves)
{
	daemon_start(&mpxyd, "max_clients 2");
	struct side a, b;
	pair_connect(&a, &b);
	DAT_EVD_HANDLE async_evd = NULL;
	DAT_IA_HANDLE ia;
	CHECK_FAILS(dat_ia_open(options.adapter, 8, &async_evd, &ia), DAT_INSUFFICIENT_RESOURCES);
	CHECK_EQ(daemon_counter(&mpxyd, "clients_refused"), 1);
	check_traffic(&a, &b);
	pair_close(&a, &b);
	expect_nothing_held(&mpxyd);
	expect_service();
	daemon_finish(&mpxyd);
}

TEST(one_connection_too_many_is_refused_in_either_direction)
{
	daemon_start(&mpxyd, "max_connections 2");
	struct side full, other, caller;
	pair_open(&full, &other);
	start_listening(&full);
	start_connecting(&other, &full);
	accept_next(&full);
	expect_established(&full);
	expect_established(&other);

	side_open(&caller, false);
	struct side extra = sibling_of(&full);
	DAT_PSP_HANDLE psp;
	CHECK_FAILS(try_connect(&extra, &full, DAT_TIMEOUT_INFINITE, 0, NULL), DAT_INSUFFICIENT_RESOURCES);
	CHECK_FAILS(dat_psp_create_any(full.ia, &extra.qualifier, full.cr_evd, DAT_PSP_CONSUMER_FLAG, &psp),
	            DAT_INSUFFICIENT_RESOURCES);
	start_connecting(&caller, &full);
	expect_connection_event(&caller, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	CHECK_EQ(daemon_counter(&mpxyd, "refusals"), 1);
	check_traffic(&full, &other);
	free_ep(&extra);
	side_close(&caller);
	pair_close(&full, &other);
	daemon_finish(&mpxyd);
}

TEST(clients_of_one_user_share_a_limit_on_connections)
{
	daemon_start(&mpxyd, "max_connections_per_user 3");
	struct side a, b, third;
	pair_open(&a, &b);
	side_open(&third, false);
	start_listening(&a);
	start_connecting(&b, &a);
	accept_next(&a);
	expect_established(&a);
	expect_established(&b);

	DAT_PSP_HANDLE psp;
	CHECK_FAILS(dat_psp_create_any(third.ia, &third.qualifier, third.cr_evd, DAT_PSP_CONSUMER_FLAG, &psp),
	            DAT_INSUFFICIENT_RESOURCES);
	start_connecting(&third, &a);
	expect_connection_event(&third, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	check_traffic(&a, &b);
	pair_close(&a, &b);
	EVENTUALLY(daemon_counter(&mpxyd, "clients") == 1);
	start_listening(&third);
	side_close(&third);
	daemon_finish(&mpxyd);
}
