/* What a device makes hard: suppressed requests that it never reports, and a thread on the fast path. */
#include "lab.h"

enum { FEW = 5, EMPTY_POLLS = 3000, STREAM = 20 };

static void expect_only_receives_flushed(bool own_disconnect, DAT_CLOSE_FLAGS flags)
{
	struct side a, b;
	pair_connect(&a, &b);
	post_receives(&a, FEW);
	post_receives(&b, FEW);
	for (unsigned i = 0; i < FEW; i++) {
		CHECK_OK(try_send(&a, 0, 1, i, DAT_COMPLETION_SUPPRESS_FLAG));
		expect_received(&b, i, 1);
	}
	expect_quiet(a.request_evd);
	CHECK_OK(dat_ep_disconnect(own_disconnect ? a.ep : b.ep, flags));
	expect_disconnected(&a);
	expect_disconnected(&b);
	expect_flushed(&a, a.recv_evd, 0, FEW);
	pair_close(&a, &b);
}

TEST(suppressed_sends_that_arrived_are_not_flushed)
{
	expect_only_receives_flushed(true, DAT_CLOSE_ABRUPT_FLAG);
	expect_only_receives_flushed(true, DAT_CLOSE_GRACEFUL_FLAG);
	expect_only_receives_flushed(false, DAT_CLOSE_ABRUPT_FLAG);
}

static void expect_polled(const struct side *side, DAT_EVD_HANDLE evd, uint64_t cookie, DAT_DTOS operation,
                          size_t size)
{
	DAT_EVENT event;
	SPIN_UNTIL(dat_evd_dequeue(evd, &event) == DAT_SUCCESS);
	const DAT_DTO_COMPLETION_EVENT_DATA *data = &event.event_data.dto_completion_event_data;
	CHECK(event.event_number == DAT_DTO_COMPLETION_EVENT && event.evd_handle == evd);
	CHECK(data->ep_handle == side->ep && data->status == DAT_DTO_SUCCESS);
	CHECK_EQ(data->user_cookie.as_64, cookie);
	CHECK_EQ(data->operation, operation);
	CHECK_EQ(data->transfered_length, size);
}

static uint64_t counter(DAT_HANDLE handle, int which)
{
	DAT_UINT64 value;
	CHECK_OK(dat_ib_query_counters(handle, which, &value, false));
	return value;
}

/* Many calls in a row earn a thread the fast path. */
static void poll_in_vain(const struct side *side)
{
	DAT_EVENT event;
	for (int i = 0; i < EMPTY_POLLS; i++)
		CHECK_RETURNS(dat_evd_dequeue(side->request_evd, &event), DAT_QUEUE_EMPTY);
}

TEST(busy_thread_gets_the_same_events_counts_and_errors)
{
	struct side a, b;
	pair_connect(&a, &b);
	for (unsigned i = 1; i <= STREAM; i++) {
		poll_in_vain(&a);
		poll_in_vain(&b);
		fill(a.memory.bytes, i, i);
		post_recv(&b, 0, STREAM, i);
		post(&a, &b, WRITE, KIB, i, 0,
		     i % 2 ? DAT_COMPLETION_SUPPRESS_FLAG : DAT_COMPLETION_DEFAULT_FLAG);
		post_send(&a, 0, i, i);
		if (i % 2 == 0)
			expect_polled(&a, a.request_evd, 0, DAT_DTO_RDMA_WRITE, i);
		expect_polled(&a, a.request_evd, i, DAT_DTO_SEND, i);
		expect_polled(&b, b.recv_evd, i, DAT_DTO_RECEIVE, i);
		check_filled(b.memory.bytes, i, i);
	}
	CHECK_FAILS(dat_ep_post_send(a.ep, 1, NULL, cookie_of(0), 0), DAT_INVALID_PARAMETER);
	CHECK_FAILS(dat_ep_post_send(a.request_evd, 0, NULL, cookie_of(0), 0), DAT_INVALID_HANDLE);
	CHECK_FAILS(try_send(&a, 0, (size_t)ia_attributes(&a).max_message_size + 1, 0, 0), DAT_LENGTH_ERROR);
	CHECK_EQ(counter(a.ep, DCNT_EP_POST_SEND), STREAM);
	CHECK_EQ(counter(a.ep, DCNT_EP_POST_WRITE_DATA), STREAM * (STREAM + 1) / 2);
	CHECK_EQ(counter(b.ep, DCNT_EP_RECV_DATA), STREAM * (STREAM + 1) / 2);
	CHECK_EQ(counter(b.recv_evd, DCNT_EVD_DEQUEUE_FOUND), STREAM);

	poll_in_vain(&b);
	post_receives(&b, QUEUE_DEPTH);
	CHECK_FAILS(try_recv(&b, 0, 1, 0), DAT_INSUFFICIENT_RESOURCES);
	pair_part(&a, &b);
	expect_flushed(&b, b.recv_evd, 0, QUEUE_DEPTH);
	poll_in_vain(&a);
	post_send(&a, 0, 1, 0);
	expect_flushed(&a, a.request_evd, 0, 1);
	pair_close(&a, &b);
}

/* siw finishes the others first, and refuses a fence on a read. */
TEST(requests_behind_a_read_complete_after_it)
{
	enum { SIZE = 200 * KIB };
	struct side a, b;
	pair_connect(&a, &b);
	for (uint64_t round = 0; round < 4; round++) {
		poll_in_vain(&a);
		fill(b.memory.bytes, SIZE, round);
		post_recv(&b, MIB, 8, round);
		post(&a, &b, READ, 0, SIZE, 1, DAT_COMPLETION_DEFAULT_FLAG);
		post(&a, &b, WRITE, 2 * MIB, 8, 2, DAT_COMPLETION_DEFAULT_FLAG);
		post(&a, &b, READ, 3 * MIB, 8, 3, round % 2 ? DAT_COMPLETION_BARRIER_FENCE_FLAG : 0);
		post_send(&a, MIB, 8, 4);
		expect_polled(&a, a.request_evd, 1, DAT_DTO_RDMA_READ, SIZE);
		check_filled(a.memory.bytes, SIZE, round);
		expect_polled(&a, a.request_evd, 2, DAT_DTO_RDMA_WRITE, 8);
		expect_polled(&a, a.request_evd, 3, DAT_DTO_RDMA_READ, 8);
		expect_polled(&a, a.request_evd, 4, DAT_DTO_SEND, 8);
		expect_received(&b, round, 8);
	}
	pair_close(&a, &b);
}

static STEP(sends_in_vain)
{
	CHECK_OK(try_send(self, 0, 8, 7, DAT_COMPLETION_SUPPRESS_FLAG));
	CHECK_EQ(next_completion(self->request_evd).status, DAT_DTO_ERR_FLUSHED);
	expect_end(self);
}

/* The peer wakes with its connection long gone, and may post before its library has heard of that. */
TEST(suppressed_send_after_the_end_is_flushed)
{
	struct side side;
	struct peer peer;
	peer_connect(&side, &peer);
	for (int round = 0; round < FEW; round++) {
		peer_stop(&peer);
		CHECK_OK(dat_ep_disconnect(side.ep, DAT_CLOSE_ABRUPT_FLAG));
		expect_disconnected(&side);
		sleep_us(options.moment_us);
		peer_begin(&peer, sends_in_vain, 0);
		peer_resume(&peer);
		peer_await(&peer);
		peer_rejoin(&side, &peer);
	}
	peer_close(&side, &peer);
}

static void join_on(DAT_SRQ_HANDLE srq, struct side *a, struct side *b)
{
	DAT_EP_ATTR attributes = usual_ep_attributes();
	CHECK_OK(dat_ep_create_with_srq(b->ia, b->pz, b->recv_evd, b->request_evd, b->connect_evd, srq,
	                                &attributes, &b->ep));
	pair_join(a, b);
}

/* The device may flush it only after the endpoint has gone. */
TEST(shared_receive_outlives_the_endpoint_that_was_filling_it)
{
	REQUIRE(traits.sends_wait, "siw checks all of a send's keys before it starts");
	struct side a, b;
	pair_open(&a, &b);
	free_ep(&b);
	DAT_SRQ_HANDLE srq;
	CHECK_OK(dat_srq_create(b.ia, b.pz, &(DAT_SRQ_ATTR){.max_recv_dtos = 1, .max_recv_iov = 1}, &srq));
	DAT_LMR_TRIPLET room = local_span(&b.memory, 0, MEMORY_SIZE);
	CHECK_OK(dat_srq_post_recv(srq, 1, &room, cookie_of(7)));
	join_on(srq, &a, &b);
	store(a.memory.bytes, 1, 1);
	DAT_LMR_TRIPLET half_good[] = {local_span(&a.memory, 0, 16 * KIB),
	                               local_span(&a.memory, MEMORY_SIZE, KIB)};
	CHECK_OK(dat_ep_post_send(a.ep, 2, half_good, cookie_of(0), 0));
	SPIN_UNTIL(load(b.memory.bytes, 1) == 1);
	free_ep(&b);
	expect_end(&a);
	next_completion(a.request_evd);

	drain(b.connect_evd); /* Both have events if the connection ended before the endpoint did. */
	if (drain(b.recv_evd))
		CHECK_OK(dat_srq_post_recv(srq, 1, &room, cookie_of(7)));
	CHECK_OK(dat_ep_reset(a.ep));
	join_on(srq, &a, &b);
	post_send(&a, 0, 8, 1);
	expect_received(&b, 7, 8);
	expect_done(&a, 1, 8);
	side_abandon(&a);
	side_abandon(&b);
}
