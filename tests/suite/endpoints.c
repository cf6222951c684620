/* Endpoints: attributes, states and queues. */
#include "harness/suite.h"

static DAT_EP_PARAM query(const struct side *side)
{
	DAT_EP_PARAM parameters;
	CHECK_OK(dat_ep_query(side->ep, DAT_EP_FIELD_ALL, &parameters));
	return parameters;
}

TEST(default_attributes_work_and_can_be_reused)
{
	struct side a, b;
	pair_open(&a, &b);
	free_ep(&a);
	CHECK_OK(try_new_ep(&a, NULL, &a.ep));
	DAT_EP_PARAM parameters;
	CHECK_OK(dat_ep_query(a.ep, DAT_EP_FIELD_EP_STATE, &parameters)); /* One bit fills all. */
	CHECK(parameters.ia_handle == a.ia && parameters.pz_handle == a.pz && !parameters.srq_handle);
	CHECK(parameters.recv_evd_handle == a.recv_evd && parameters.request_evd_handle == a.request_evd);
	CHECK(parameters.connect_evd_handle == a.connect_evd &&
	      parameters.ep_state == DAT_EP_STATE_UNCONNECTED);
	const DAT_EP_ATTR *given = &parameters.ep_attr;
	CHECK(given->service_type == DAT_SERVICE_TYPE_RC && given->max_message_size >= MEMORY_SIZE);
	CHECK(given->max_recv_dtos >= 16 && given->max_request_dtos >= 16);
	CHECK(given->max_recv_iov >= 4 && given->max_request_iov >= 4);
	CHECK(given->max_rdma_read_in >= 4 && given->max_rdma_read_out >= 4);

	replace_ep(&b, *given);
	pair_join(&a, &b);
	for (enum op op = SEND; op <= READ; op++)
		transfer(&a, &b, op, 0, LARGE);
	pair_close(&a, &b);
}

TEST(size_attributes_are_not_limits)
{
	struct side a, b;
	pair_open(&a, &b);
	DAT_EP_ATTR attributes = usual_ep_attributes();
	attributes.max_message_size = 0;
	attributes.max_rdma_size = 64 * KIB;
	replace_ep(&a, attributes);
	replace_ep(&b, attributes);
	pair_join(&a, &b);
	for (enum op op = SEND; op <= READ; op++)
		transfer(&a, &b, op, 0, MEMORY_SIZE);
	pair_close(&a, &b);
}

TEST(only_the_depths_need_be_above_zero)
{
	struct side a, b;
	pair_open(&a, &b);
	DAT_EP_HANDLE ep;
	CHECK_FAILS(try_new_ep(&a, &(DAT_EP_ATTR){.max_recv_dtos = 1}, &ep), DAT_INVALID_PARAMETER);
	CHECK_FAILS(try_new_ep(&a, &(DAT_EP_ATTR){.max_request_dtos = 1}, &ep), DAT_INVALID_PARAMETER);
	DAT_COUNT reads = traits.software ? 0 : 1;
	DAT_EP_ATTR attributes = {.max_recv_dtos = 4,
	                          .max_request_dtos = 4,
	                          .max_rdma_read_in = reads,
	                          .max_rdma_read_out = reads};
	replace_ep(&a, attributes);
	replace_ep(&b, attributes);
	pair_join(&a, &b);
	for (enum op op = SEND; op <= READ; op++)
		transfer(&a, &b, op, 0, KIB);
	pair_close(&a, &b);
}

TEST(query_of_a_connection_gives_both_addresses)
{
	struct side a, b;
	pair_open(&a, &b);
	start_listening(&b);
	start_connecting(&a, &b);
	accept_next(&b);
	expect_established(&a);
	expect_established(&b);
	DAT_EP_PARAM active = query(&a), passive = query(&b);
	CHECK(active.ep_state == DAT_EP_STATE_CONNECTED && passive.ep_state == DAT_EP_STATE_CONNECTED);
	CHECK_EQ(active.remote_port_qual, b.qualifier);
	CHECK_EQ(active.local_ia_address_ptr->sa_family, a.address.sin6_family);
	CHECK_EQ(active.remote_ia_address_ptr->sa_family, b.address.sin6_family);
	CHECK_EQ(passive.local_ia_address_ptr->sa_family, b.address.sin6_family);
	CHECK_EQ(passive.remote_ia_address_ptr->sa_family, a.address.sin6_family);
	if (b.address.sin6_family == AF_INET)
		CHECK_EQ(((struct sockaddr_in *)active.remote_ia_address_ptr)->sin_addr.s_addr,
		         ((struct sockaddr_in *)passive.local_ia_address_ptr)->sin_addr.s_addr);
	pair_close(&a, &b);
}

TEST(modify_changes_only_the_named_fields)
{
	struct side a, b;
	pair_open(&a, &b);
	struct side changed = a;
	changed.recv_evd = new_evd(&a, EVD_LENGTH, DAT_EVD_DTO_FLAG);
	CHECK_OK(dat_pz_create(a.ia, &changed.pz));
	changed.memory = new_region(&changed, a.memory.bytes, MEMORY_SIZE, ALL_RIGHTS);
	DAT_EP_PARAM wanted = {.pz_handle = changed.pz,
	                       .recv_evd_handle = changed.recv_evd,
	                       .ep_attr.max_recv_dtos = 2 * QUEUE_DEPTH};
	CHECK_OK(dat_ep_modify(a.ep,
	                       DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_RECV_EVD_HANDLE |
	                               DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS,
	                       &wanted));
	DAT_EP_PARAM now = query(&a);
	CHECK(now.pz_handle == changed.pz && now.recv_evd_handle == changed.recv_evd);
	CHECK(now.request_evd_handle == a.request_evd && now.ep_attr.max_request_dtos >= QUEUE_DEPTH);
	CHECK_FAILS(dat_evd_free(changed.recv_evd), DAT_INVALID_STATE);

	pair_join(&changed, &b);
	check_traffic(&changed, &b);
	post_receives(&changed, 2 * QUEUE_DEPTH);
	pair_part(&a, &b);
	expect_flushed(&a, changed.recv_evd, 0, 2 * QUEUE_DEPTH);
	free_ep(&a);
	CHECK_OK(dat_lmr_free(changed.memory.lmr));
	CHECK_OK(dat_pz_free(changed.pz));
	CHECK_OK(dat_evd_free(changed.recv_evd));
	pair_close(&a, &b);
}

TEST(refused_modify_changes_nothing)
{
	struct side a, b;
	pair_open(&a, &b);
	DAT_EP_PARAM wanted = {.recv_evd_handle = a.request_evd, .ep_attr.max_recv_dtos = -1};
	CHECK_FAILS(dat_ep_modify(a.ep, DAT_EP_FIELD_RECV_EVD_HANDLE | DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS,
	                          &wanted),
	            DAT_INVALID_PARAMETER);
	CHECK_FAILS(dat_ep_modify(a.ep, DAT_EP_FIELD_EP_STATE, &wanted), DAT_INVALID_PARAMETER);
	pair_join(&a, &b);
	CHECK_FAILS(dat_ep_modify(a.ep, DAT_EP_FIELD_RECV_EVD_HANDLE, &wanted), DAT_INVALID_STATE);
	CHECK_EQ(query(&a).recv_evd_handle, a.recv_evd);
	check_traffic(&a, &b);
	pair_close(&a, &b);
}

TEST(bare_endpoint_can_be_completed_later)
{
	struct side a, b;
	pair_open(&a, &b);
	DAT_EP_PARAM wanted = query(&a);
	free_ep(&a);
	DAT_EP_ATTR no_queues = {.service_type = DAT_SERVICE_TYPE_RC};
	CHECK_OK(dat_ep_create(a.ia, NULL, NULL, NULL, NULL, &no_queues, &a.ep));
	start_listening(&b);
	CHECK_FAILS(try_connect(&a, &b, DAT_TIMEOUT_INFINITE, 0, NULL), DAT_INVALID_HANDLE);
	CHECK(try_recv(&a, 0, 8, 0) != DAT_SUCCESS);
	CHECK_OK(dat_ep_modify(a.ep,
	                       DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_RECV_EVD_HANDLE |
	                               DAT_EP_FIELD_REQUEST_EVD_HANDLE | DAT_EP_FIELD_CONNECT_EVD_HANDLE |
	                               DAT_EP_FIELD_EP_ATTR_ALL,
	                       &wanted));
	pair_join(&a, &b);
	check_traffic(&a, &b);
	pair_close(&a, &b);
}

TEST(one_way_endpoints_need_only_one_completion_queue)
{
	struct side a, b;
	pair_open(&a, &b);
	free_ep(&a);
	free_ep(&b);
	DAT_EP_ATTR sender = usual_ep_attributes(), receiver = usual_ep_attributes();
	sender.max_recv_dtos = receiver.max_request_dtos = 0;
	CHECK_OK(dat_ep_create(a.ia, a.pz, NULL, a.request_evd, a.connect_evd, &sender, &a.ep));
	CHECK_OK(dat_ep_create(b.ia, b.pz, b.recv_evd, NULL, b.connect_evd, &receiver, &b.ep));
	pair_join(&a, &b);
	CHECK(try_recv(&a, 0, 8, 0) != DAT_SUCCESS);
	CHECK(try_send(&b, 0, 8, 0, 0) != DAT_SUCCESS);
	for (enum op op = SEND; op <= READ; op++)
		transfer(&a, &b, op, 0, 100);
	pair_close(&a, &b);
}

TEST(connection_queue_may_belong_to_another_open)
{
	struct side a, b, host;
	pair_open(&a, &b);
	side_open(&host, false);
	struct side guest = a;
	guest.connect_evd = host.connect_evd;
	guest = sibling_of(&guest);
	pair_join(&guest, &b);
	check_traffic(&guest, &b);
	pair_part(&b, &guest);
	free_ep(&guest);
	side_close(&host);
	pair_close(&a, &b);
}

static void expect_idle(const struct side *side, bool receives, bool requests)
{
	DAT_BOOLEAN recv_idle, request_idle;
	CHECK_OK(dat_ep_get_status(side->ep, NULL, &recv_idle, &request_idle));
	CHECK_EQ(recv_idle, receives);
	CHECK_EQ(request_idle, requests);
}

TEST(status_tells_which_queues_are_idle)
{
	REQUIRE(traits.sends_wait, "no request can be kept pending");
	struct side a, b;
	pair_connect(&a, &b);
	expect_idle(&a, true, true);
	post_receives(&a, 2);
	expect_idle(&a, false, true);
	post_send(&a, 0, 8, 1);
	expect_idle(&a, false, false);
	post_recv(&b, 0, 8, 1);
	expect_received(&b, 1, 8);
	expect_done(&a, 1, 8);
	expect_idle(&a, false, true);
	pair_part(&a, &b);
	expect_flushed(&a, a.recv_evd, 0, 2);
	expect_idle(&a, true, true);
	pair_close(&a, &b);
}

TEST(requests_need_a_connection)
{
	struct side a, b;
	pair_open(&a, &b);
	DAT_LMR_TRIPLET local = local_span(&a.memory, 0, 8);
	DAT_RMR_TRIPLET remote = remote_span(&b.memory, 0, 8);
	for (enum op op = SEND; op <= READ; op++)
		CHECK_RETURNS(try_post(&a, op, 1, &local, remote, op, 0),
		              ERROR_WORD(DAT_INVALID_STATE, DAT_INVALID_STATE_EP_UNCONNECTED));
	start_listening(&b);
	start_connecting(&a, &b);
	CHECK_EQ(ep_state(&a), DAT_EP_STATE_ACTIVE_CONNECTION_PENDING);
	CHECK_FAILS(try_send(&a, 0, 8, 0, 0), DAT_INVALID_STATE);
	accept_next(&b);
	expect_established(&a);
	expect_established(&b);
	pair_close(&a, &b);
}

TEST(posts_after_the_end_are_flushed)
{
	struct side a, b;
	pair_connect(&a, &b);
	pair_part(&a, &b);
	for (enum op op = SEND; op <= READ; op++)
		post(&b, &a, op, 0, 8, op, DAT_COMPLETION_SUPPRESS_FLAG);
	expect_flushed(&b, b.request_evd, SEND, READ + 1);
	post_receives(&b, 2);
	expect_flushed(&b, b.recv_evd, 0, 2);
	pair_close(&a, &b);
}

TEST(reset_needs_an_endpoint_at_rest)
{
	struct side a, b;
	pair_open(&a, &b);
	post_recv(&b, 0, 8, 1);
	CHECK_OK(dat_ep_reset(b.ep)); /* Does nothing: the receive stays. */
	pair_join(&a, &b);
	CHECK_FAILS(dat_ep_reset(a.ep), DAT_INVALID_STATE);
	post_send(&a, 0, 8, 1);
	expect_received(&b, 1, 8);
	expect_done(&a, 1, 8);
	pair_part(&a, &b);
	CHECK_FAILS(try_connect(&a, &b, DAT_TIMEOUT_INFINITE, 0, NULL), DAT_INVALID_STATE);
	CHECK_OK(dat_ep_reset(a.ep));
	CHECK_EQ(ep_state(&a), DAT_EP_STATE_UNCONNECTED);
	pair_close(&a, &b);
}

TEST(nothing_crosses_from_one_connection_to_the_next)
{
	struct side a, b;
	pair_connect(&a, &b);
	for (unsigned round = 0; round < rounds(1000); round++) {
		size_t size = sizes[round % (SIZE_COUNT - 1)];
		note("round %u", round);
		DAT_IA_ADDRESS_PTR remote = query(&a).remote_ia_address_ptr;
		transfer(&a, &b, SEND, 0, size);
		if (traits.sends_wait) /* No receive is waiting for this one. */
			post_send(&a, 0, size, round);
		pair_part(round % 2 ? &a : &b, round % 2 ? &b : &a);
		expect_flushed(&a, a.request_evd, round, round + traits.sends_wait);
		pair_rejoin(&a, &b);
		CHECK_EQ(remote->sa_family, b.address.sin6_family);
	}
	pair_close(&a, &b);
}

TEST(full_receive_queue_refuses_until_one_completes)
{
	struct side a, b;
	pair_open(&a, &b);
	unsigned posted = 0;
	DAT_RETURN status;
	while ((status = try_recv(&b, 0, 8, posted)) == DAT_SUCCESS)
		CHECK(++posted <= EVD_LENGTH);
	CHECK_FAILS(status, DAT_INSUFFICIENT_RESOURCES);
	CHECK(posted >= QUEUE_DEPTH);
	pair_join(&a, &b);
	post_send(&a, 0, 8, 0);
	expect_done(&a, 0, 8);
	expect_received(&b, 0, 8);
	post_recv(&b, 0, 8, posted);
	pair_part(&a, &b);
	expect_flushed(&b, b.recv_evd, 1, posted + 1);
	pair_close(&a, &b);
}

TEST(full_request_queue_refuses_until_one_completes)
{
	REQUIRE(traits.sends_wait, "no request can be kept pending");
	struct side a, b;
	pair_connect(&a, &b);
	unsigned posted = 0;
	DAT_RETURN status;
	while ((status = try_send(&a, 0, 8, posted, 0)) == DAT_SUCCESS)
		CHECK(++posted <= EVD_LENGTH);
	CHECK_FAILS(status, DAT_INSUFFICIENT_RESOURCES);
	CHECK(posted >= QUEUE_DEPTH);
	for (unsigned i = 0; i <= posted; i++) {
		post_recv(&b, 0, 8, i);
		expect_received(&b, i, 8);
		expect_done(&a, i, 8);
		if (i == 0)
			post_send(&a, 0, 8, posted);
	}
	pair_close(&a, &b);
}

TEST(modify_cannot_cut_off_the_segments_of_a_posted_receive)
{
	struct side side;
	side_open(&side, false);
	DAT_LMR_TRIPLET room[] = {local_span(&side.memory, 0, 8), local_span(&side.memory, 8, 8)};
	CHECK_OK(dat_ep_post_recv(side.ep, 2, room, cookie_of(0), DAT_COMPLETION_DEFAULT_FLAG));
	DAT_EP_PARAM change = {.ep_attr.max_recv_iov = 1};
	CHECK_FAILS(dat_ep_modify(side.ep, DAT_EP_FIELD_EP_ATTR_MAX_RECV_IOV, &change), DAT_INVALID_STATE);
	change.ep_attr.max_recv_iov = 2;
	CHECK_OK(dat_ep_modify(side.ep, DAT_EP_FIELD_EP_ATTR_MAX_RECV_IOV, &change));
	side_close(&side);
}
