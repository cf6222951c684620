/* Shared receive queues. */
#include "harness/suite.h"

enum { DEPTH = 32, SLOT = 128 * KIB };

/* Two connections, whose ends in `b` take their receives from one queue. */
static struct side a[2], b[2];
static DAT_SRQ_HANDLE srq;

static void set_up(void)
{
	pair_open(a, b);
	REQUIRE(provider_attributes(b).srq_supported, "the adapter has no shared receive queues");
	CHECK_OK(dat_srq_create(b->ia, b->pz, &(DAT_SRQ_ATTR){.max_recv_dtos = DEPTH, .max_recv_iov = 2},
	                        &srq));
	free_ep(b);
	a[1] = sibling_of(a);
	b[1] = b[0];
	DAT_EP_ATTR attributes = usual_ep_attributes();
	for (int i = 0; i < 2; i++) {
		CHECK_OK(dat_ep_create_with_srq(b->ia, b->pz, b->recv_evd, b->request_evd, b->connect_evd,
		                                srq, &attributes, &b[i].ep));
		pair_join(&a[i], &b[i]);
	}
}

/* As on a card, an asynchronous event says that the endpoint will take no more from the queue. */
static void part(int connection, bool from_a)
{
	pair_part(from_a ? &a[connection] : &b[connection], from_a ? &b[connection] : &a[connection]);
	DAT_EVENT event = expect_event(b->async_evd, DAT_ASYNC_ERROR_EP_BROKEN);
	CHECK_EQ(event.event_data.asynch_error_event_data.dat_handle, b[connection].ep);
}

static void tear_down(void)
{
	for (int i = 0; i < 2; i++) {
		if (ep_state(&a[i]) == DAT_EP_STATE_CONNECTED)
			part(i, true);
		free_ep(&a[i]);
		free_ep(&b[i]);
	}
	CHECK_OK(dat_srq_free(srq));
	pair_close(a, b);
}

static DAT_RETURN try_supply(uint64_t cookie)
{
	size_t slot = cookie % DEPTH * SLOT;
	DAT_LMR_TRIPLET room[] = {local_span(&b->memory, slot, 5),
	                          local_span(&b->memory, slot + 5, SLOT - 5)};
	return dat_srq_post_recv(srq, COUNT_OF(room), room, cookie_of(cookie));
}

static void supply(uint64_t first, uint64_t end)
{
	for (uint64_t cookie = first; cookie < end; cookie++)
		CHECK_OK(try_supply(cookie));
}

static void deliver(int connection, uint64_t cookie, size_t size)
{
	fill(a->memory.bytes, size, cookie);
	post_send(&a[connection], 0, size, cookie);
	expect_received(&b[connection], cookie, size);
	expect_done(&a[connection], cookie, size);
	check_filled(b->memory.bytes + cookie % DEPTH * SLOT, size, cookie);
}

static DAT_SRQ_PARAM query(void)
{
	DAT_SRQ_PARAM parameters;
	CHECK_OK(dat_srq_query(srq, DAT_SRQ_FIELD_ALL, &parameters));
	return parameters;
}

TEST(endpoints_take_receives_in_turn)
{
	set_up();
	supply(0, DEPTH);
	for (uint64_t cookie = 0; cookie < rounds(1000); cookie++) {
		deliver((int)random_below(2), cookie, random_below(SLOT >> random_below(16)));
		supply(cookie + DEPTH, cookie + DEPTH + 1);
	}
	CHECK_OK(dat_lmr_free(b->memory.lmr)); /* The queue is full, and is freed so. */
	b->memory.lmr = NULL;
	tear_down();
}

TEST(query_counts_the_receives)
{
	set_up();
	supply(0, 5);
	deliver(0, 0, 8);
	DAT_SRQ_PARAM parameters = query();
	CHECK(parameters.ia_handle == b->ia && parameters.pz_handle == b->pz);
	CHECK(parameters.max_recv_dtos >= DEPTH && parameters.max_recv_iov >= 2);
	CHECK_EQ(parameters.srq_state, DAT_SRQ_STATE_OPERATIONAL);
	CHECK_EQ(parameters.available_dto_count, 4);
	DAT_EP_PARAM endpoint;
	CHECK_OK(dat_ep_query(b->ep, DAT_EP_FIELD_ALL, &endpoint));
	CHECK_EQ(endpoint.srq_handle, srq);
	tear_down();
}

TEST(sends_wait_for_an_empty_queue_and_keep_their_order)
{
	REQUIRE(traits.sends_wait, "this device breaks the connection instead");
	enum { EACH = 50 };
	set_up();
	for (size_t i = 0; i < EACH; i++)
		for (int connection = 0; connection < 2; connection++)
			post_send(&a[connection], 0, i * i * 40, i);
	expect_quiet(b->recv_evd);
	size_t next[2] = {0};
	for (uint64_t cookie = 0; cookie < 2 * EACH; cookie++) {
		supply(cookie, cookie + 1);
		DAT_DTO_COMPLETION_EVENT_DATA message = next_completion(b->recv_evd);
		size_t i = next[message.ep_handle == b[1].ep]++;
		CHECK(message.status == DAT_DTO_SUCCESS && message.user_cookie.as_64 == cookie);
		CHECK_EQ(message.transfered_length, i * i * 40);
		CHECK_EQ(next_completion(a->request_evd).status, DAT_DTO_SUCCESS);
	}
	tear_down();
}

TEST(disconnect_leaves_the_receives_to_the_others)
{
	set_up();
	supply(0, 4);
	deliver(0, 0, 8);
	part(0, true);
	expect_empty(b->recv_evd);
	for (uint64_t cookie = 1; cookie < 4; cookie++)
		deliver(1, cookie, SLOT);
	tear_down();
}

TEST(disconnect_in_mid_message_loses_no_receive)
{
	set_up();
	for (unsigned round = 0; round < rounds(200); round++) {
		note("round %u", round);
		supply(0, DEPTH);
		for (unsigned i = 0; i < DEPTH; i++)
			post_send(&a[0], 0, SLOT, i);
		jitter();
		part(0, round % 2);
		for (unsigned i = 0; i < DEPTH; i++)
			next_completion(a->request_evd);
		for (uint64_t cookie = drain(b->recv_evd); cookie < DEPTH; cookie++)
			deliver(1, cookie, 8);
		pair_rejoin(a, b);
	}
	tear_down();
}

TEST(resize_keeps_the_receives)
{
	REQUIRE(traits.software, "few devices can resize one");
	set_up();
	supply(0, DEPTH);
	CHECK_FAILS(try_supply(DEPTH), DAT_INSUFFICIENT_RESOURCES);
	for (uint64_t cookie = 0; cookie < 5; cookie++)
		deliver(0, cookie, 8);
	supply(DEPTH, DEPTH + 5);
	CHECK_FAILS(dat_srq_resize(srq, DEPTH - 1), DAT_INVALID_STATE);
	CHECK_OK(dat_srq_resize(srq, 3 * DEPTH));
	CHECK(query().max_recv_dtos >= 3 * DEPTH);
	supply(DEPTH + 5, 3 * DEPTH + 5);
	for (uint64_t cookie = 5; cookie < 3 * DEPTH; cookie++)
		deliver(cookie % 2 == 1, cookie, 100);
	CHECK_OK(dat_srq_resize(srq, 5));
	for (uint64_t cookie = 3 * DEPTH; cookie < 3 * DEPTH + 5; cookie++)
		deliver(1, cookie, 100);
	tear_down();
}

TEST(queue_in_use_cannot_be_freed_or_bypassed)
{
	set_up();
	CHECK_RETURNS(dat_srq_free(srq), ERROR_WORD(DAT_INVALID_STATE, DAT_INVALID_STATE_SRQ_IN_USE));
	CHECK_FAILS(try_recv(b, 0, 8, 0), DAT_INVALID_STATE);
	supply(0, 1);
	deliver(1, 0, 8);

	DAT_PZ_HANDLE zone;
	DAT_SRQ_HANDLE other;
	CHECK_OK(dat_pz_create(b->ia, &zone));
	CHECK_OK(dat_srq_create(b->ia, zone, &(DAT_SRQ_ATTR){.max_recv_dtos = 1, .max_recv_iov = 1}, &other));
	CHECK_FAILS(dat_pz_free(zone), DAT_INVALID_STATE);
	CHECK_OK(dat_srq_free(other));
	CHECK_OK(dat_pz_free(zone));
	tear_down();
}

TEST(size_ends_at_the_reported_limit)
{
	set_up();
	DAT_IA_ATTR limits = ia_attributes(b);
	DAT_SRQ_HANDLE largest;
	DAT_SRQ_ATTR attributes = {.max_recv_dtos = limits.max_recv_per_srq, .max_recv_iov = 1};
	CHECK_OK(dat_srq_create(b->ia, b->pz, &attributes, &largest));
	CHECK_OK(dat_srq_free(largest));
	attributes.max_recv_dtos++;
	CHECK_FAILS(dat_srq_create(b->ia, b->pz, &attributes, &largest), DAT_INVALID_PARAMETER);
	CHECK_FAILS(dat_srq_resize(srq, attributes.max_recv_dtos), DAT_INVALID_PARAMETER);
	CHECK_FAILS(dat_srq_resize(srq, -1), DAT_INVALID_PARAMETER);
	attributes = (DAT_SRQ_ATTR){.max_recv_dtos = 1, .max_recv_iov = limits.max_iov_segments_per_dto + 1};
	CHECK_FAILS(dat_srq_create(b->ia, b->pz, &attributes, &largest), DAT_INVALID_PARAMETER);
	tear_down();
}

TEST(backlogged_endpoints_share_a_trickle_of_receives)
{
	enum { BACKLOG = 100 };
	REQUIRE(traits.software, "a device decides by itself whose send it tries again");
	set_up();
	for (uint64_t i = 0; i < 2 * BACKLOG; i++)
		post_send(&a[i % 2], 0, 8, i);
	expect_quiet(b->recv_evd);
	unsigned first_share = 0;
	for (uint64_t cookie = 0; cookie < 2 * BACKLOG; cookie++) {
		supply(cookie, cookie + 1);
		DAT_EVENT event;
		SPIN_UNTIL(dat_evd_dequeue(b->recv_evd, &event) == DAT_SUCCESS);
		first_share +=
			cookie < BACKLOG && event.event_data.dto_completion_event_data.ep_handle == b->ep;
	}
	CHECK(first_share > BACKLOG / 10 && first_share < BACKLOG - BACKLOG / 10);
	for (int i = 0; i < 2 * BACKLOG; i++)
		CHECK_EQ(next_completion(a->request_evd).status, DAT_DTO_SUCCESS);
	tear_down();
}
