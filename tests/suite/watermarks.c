/* Watermarks on the receives that an endpoint holds or a shared queue has left. `b` receives. */
#include "harness/suite.h"

enum { LOW = 0x001, SOFT_AND_HARD = 0x110, DEPTH = 8 };

static struct side a, b;
static DAT_SRQ_HANDLE srq;

static void expect_mark(DAT_HANDLE handle, DAT_COUNT reason)
{
	DAT_ASYNCH_ERROR_EVENT_DATA data = expect_event(b.async_evd, DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR)
	                                           .event_data.asynch_error_event_data;
	CHECK_EQ(data.dat_handle, handle);
	CHECK_EQ(data.reason, reason);
}

static DAT_COUNT held(void)
{
	DAT_COUNT count, span;
	CHECK_OK(dat_ep_recv_query(b.ep, &count, &span));
	CHECK_EQ(span, count);
	return count;
}

static void deliver(uint64_t first, uint64_t end)
{
	for (uint64_t cookie = first; cookie < end; cookie++) {
		post_send(&a, 0, 8, cookie);
		expect_received(&b, cookie, 8);
		expect_done(&a, cookie, 8);
	}
}

TEST(query_counts_receives_from_post_to_completion)
{
	pair_open(&a, &b);
	CHECK_EQ(held(), 0);
	post_receives(&b, 5);
	CHECK_EQ(held(), 5);
	pair_join(&a, &b);
	deliver(0, 2);
	CHECK_EQ(held(), 3);
	CHECK_OK(dat_ep_recv_query(b.ep, NULL, NULL));
	pair_part(&a, &b);
	expect_flushed(&b, b.recv_evd, 2, 5);
	CHECK_EQ(held(), 0);
	pair_close(&a, &b);
}

TEST(datagram_endpoint_is_counted_but_has_no_watermarks)
{
	side_open(&b, false);
	REQUIRE_FEATURE(&b, DAT_IB_ATTR_UD);
	DAT_EP_ATTR attributes = usual_ep_attributes();
	attributes.service_type = (DAT_SERVICE_TYPE)DAT_IB_SERVICE_TYPE_UD;
	attributes.max_message_size = KIB;
	replace_ep(&b, attributes);
	post_receives(&b, 3);
	CHECK_EQ(held(), 3);
	CHECK_FAILS(dat_ep_set_watermark(b.ep, 1, 1), DAT_MODEL_NOT_SUPPORTED);
	side_close(&b);
}

TEST(soft_watermark_fires_once_for_each_setting)
{
	pair_connect(&a, &b);
	CHECK_OK(dat_ep_set_watermark(b.ep, 2, DAT_WATERMARK_INFINITE));
	post_receives(&b, 2);
	expect_empty(b.async_evd);
	post_recv(&b, 0, 8, 2);
	expect_mark(b.ep, DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT);
	post_recv(&b, 0, 8, 3);
	expect_empty(b.async_evd);

	CHECK_OK(dat_ep_set_watermark(b.ep, 3, DAT_WATERMARK_INFINITE));
	expect_mark(b.ep, DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT);
	CHECK_OK(dat_ep_set_watermark(b.ep, 4, 4));
	DAT_EP_PARAM param;
	CHECK_OK(dat_ep_query(b.ep, DAT_EP_FIELD_ALL, &param));
	CHECK_EQ(param.ep_attr.srq_soft_hw, 4);
	CHECK_OK(dat_ep_set_watermark(b.ep, DAT_WATERMARK_INFINITE, DAT_WATERMARK_INFINITE));
	post_recv(&b, 0, 8, 4);
	deliver(0, 5);
	pair_close(&a, &b);
}

static void expect_break(uint64_t first, uint64_t end)
{
	expect_broken(&b);
	expect_end(&a);
	expect_flushed(&b, b.recv_evd, first, end);
}

TEST(hard_watermark_breaks_the_connection)
{
	pair_connect(&a, &b);
	note("by a post");
	CHECK_OK(dat_ep_set_watermark(b.ep, DAT_WATERMARK_INFINITE, 2));
	post_receives(&b, 2);
	deliver(0, 1);
	post_recv(&b, 0, 8, 2);
	expect_quiet(b.connect_evd);
	post_recv(&b, 0, 8, 3);
	expect_break(1, 4);

	note("by a setting");
	pair_rejoin(&a, &b);
	post_receives(&b, 2);
	expect_quiet(b.connect_evd);
	CHECK_OK(dat_ep_set_watermark(b.ep, DAT_WATERMARK_INFINITE, 1));
	expect_break(0, 2);

	note("by being connected");
	CHECK_OK(dat_ep_reset(a.ep));
	CHECK_OK(dat_ep_reset(b.ep));
	post_receives(&b, 2);
	start_listening(&b);
	start_connecting(&a, &b);
	accept_next(&b);
	expect_established(&b);
	expect_broken(&b);
	expect_attempt_to_end(&a);
	expect_flushed(&b, b.recv_evd, 0, 2);
	pair_close(&a, &b);
}

TEST(endpoint_or_adapter_can_go_as_its_watermarks_fire)
{
	for (unsigned round = 0; round < 2 * rounds(20); round++) {
		pair_connect(&a, &b);
		post_receives(&b, 1);
		CHECK_OK(dat_ep_set_watermark(b.ep, 0, 0));
		jitter();
		if (round % 2)
			free_ep(&b);
		side_abandon(&b);
		expect_end(&a);
		side_close(&a);
	}
}

static void supply(uint64_t first, uint64_t end)
{
	DAT_LMR_TRIPLET room = local_span(&b.memory, 0, 8);
	for (uint64_t cookie = first; cookie < end; cookie++)
		CHECK_OK(dat_srq_post_recv(srq, 1, &room, cookie_of(cookie)));
}

static void set_up_queue(DAT_COUNT needed)
{
	pair_open(&a, &b);
	REQUIRE((provider_attributes(&b).srq_watermarks_supported & needed) == needed,
	        "the adapter does not announce these watermarks");
	CHECK_OK(
		dat_srq_create(b.ia, b.pz, &(DAT_SRQ_ATTR){.max_recv_dtos = DEPTH, .max_recv_iov = 1}, &srq));
	free_ep(&b);
	DAT_EP_ATTR attributes = usual_ep_attributes();
	CHECK_OK(dat_ep_create_with_srq(b.ia, b.pz, b.recv_evd, b.request_evd, b.connect_evd, srq,
	                                &attributes, &b.ep));
	pair_join(&a, &b);
	supply(0, DEPTH);
}

static void tear_down_queue(void)
{
	if (ep_state(&a) == DAT_EP_STATE_CONNECTED)
		pair_part(&a, &b);
	expect_event(b.async_evd, DAT_ASYNC_ERROR_EP_BROKEN);
	free_ep(&b);
	CHECK_OK(dat_srq_free(srq));
	pair_close(&a, &b);
}

static DAT_SRQ_PARAM srq_param(void)
{
	DAT_SRQ_PARAM param;
	CHECK_OK(dat_srq_query(srq, DAT_SRQ_FIELD_ALL, &param));
	return param;
}

TEST(low_watermark_fires_once_for_each_setting)
{
	set_up_queue(LOW);
	CHECK_OK(dat_srq_set_lw(srq, 5));
	CHECK_EQ(srq_param().low_watermark, 5);
	CHECK_FAILS(dat_srq_resize(srq, 4), DAT_INVALID_STATE);
	deliver(0, 3);
	expect_quiet(b.async_evd);
	post_send(&a, 0, 8, 3);
	expect_mark(srq, DAT_SRQ_LOW_WATERMARK_EVENT); /* With no look at the receives. */
	expect_received(&b, 3, 8);
	expect_done(&a, 3, 8);
	supply(8, 10);
	deliver(4, 8);
	expect_quiet(b.async_evd);

	CHECK_OK(dat_srq_set_lw(srq, 3));
	expect_mark(srq, DAT_SRQ_LOW_WATERMARK_EVENT);
	CHECK_OK(dat_srq_set_lw(srq, 2));
	CHECK_OK(dat_srq_set_lw(srq, DAT_SRQ_LW_DEFAULT));
	deliver(8, 10);
	tear_down_queue();
}

TEST(endpoint_holds_one_shared_receive_at_a_time)
{
	set_up_queue(SOFT_AND_HARD);
	CHECK_OK(dat_ep_set_watermark(b.ep, 1, 1));
	deliver(0, 2);
	CHECK_EQ(held(), 0);
	expect_empty(b.async_evd);
	CHECK_OK(dat_ep_set_watermark(b.ep, 0, 1));
	expect_empty(b.async_evd);
	deliver(2, 4);
	expect_mark(b.ep, DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT);

	CHECK_OK(dat_ep_set_watermark(b.ep, DAT_WATERMARK_INFINITE, 0));
	post_send(&a, 0, 8, 4);
	expect_break(0, 0);
	CHECK(next_completion(a.request_evd).status != DAT_DTO_SUCCESS);
	CHECK_EQ(srq_param().available_dto_count, DEPTH - 4);
	tear_down_queue();
}

TEST(bad_arguments_are_refused)
{
	set_up_queue(LOW);
	DAT_COUNT count;
	CHECK_FAILS(dat_srq_set_lw(b.ep, 1), DAT_INVALID_HANDLE);
	CHECK_FAILS(dat_srq_set_lw(srq, -1), DAT_INVALID_PARAMETER);
	CHECK_FAILS(dat_srq_set_lw(srq, srq_param().max_recv_dtos + 1), DAT_INVALID_PARAMETER);
	CHECK_FAILS(dat_ep_set_watermark(srq, 1, 1), DAT_INVALID_HANDLE);
	CHECK_FAILS(dat_ep_set_watermark(a.ep, -2, 1), DAT_INVALID_PARAMETER);
	CHECK_FAILS(dat_ep_set_watermark(a.ep, 1, -2), DAT_INVALID_PARAMETER);
	CHECK_FAILS(dat_ep_recv_query(srq, &count, &count), DAT_INVALID_HANDLE);
	CHECK_OK(dat_srq_set_lw(srq, 1));
	side_abandon(&b);
	CHECK_FAILS(dat_srq_set_lw(srq, 1), DAT_INVALID_HANDLE);
	CHECK_FAILS(dat_ep_set_watermark(b.ep, 1, 1), DAT_INVALID_HANDLE);
	CHECK_FAILS(dat_ep_recv_query(b.ep, &count, &count), DAT_INVALID_HANDLE);
	expect_end(&a);
	side_close(&a);
}
