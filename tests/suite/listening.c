/* Service points and the requests that reach them. */
#include "harness/suite.h"

static DAT_RETURN try_listen(struct side *side, DAT_CONN_QUAL qualifier)
{
	side_enter(side);
	side->qualifier = qualifier;
	DAT_PSP_HANDLE psp;
	DAT_RETURN status = dat_psp_create(side->ia, qualifier, side->cr_evd, DAT_PSP_CONSUMER_FLAG, &psp);
	if (status == DAT_SUCCESS)
		side->psp = psp;
	return status;
}

static void connect_to(const struct side *side, const struct side *listener)
{
	start_connecting(side, listener);
	accept_next(listener);
	expect_established(side);
	expect_established(listener);
}

static DAT_RSP_HANDLE reserve(struct side *side)
{
	start_listening(side); /* Finds a free qualifier. */
	stop_listening(side);
	DAT_RSP_HANDLE rsp;
	CHECK_OK(dat_rsp_create(side->ia, side->qualifier, side->ep, side->cr_evd, &rsp));
	return rsp;
}

TEST(request_names_its_service_point)
{
	struct side a, b;
	pair_open(&a, &b);
	start_listening(&b);
	DAT_PSP_PARAM psp;
	CHECK_OK(dat_psp_query(b.psp, DAT_PSP_FIELD_ALL, &psp));
	CHECK(psp.ia_handle == b.ia && psp.evd_handle == b.cr_evd && psp.psp_flags == DAT_PSP_CONSUMER_FLAG);
	CHECK(psp.conn_qual == b.qualifier && b.qualifier >= 1024 && b.qualifier <= UINT16_MAX);

	start_connecting(&a, &b);
	DAT_CR_ARRIVAL_EVENT_DATA arrival =
		expect_event(b.cr_evd, DAT_CONNECTION_REQUEST_EVENT).event_data.cr_arrival_event_data;
	CHECK(arrival.sp_handle.psp_handle == b.psp && arrival.conn_qual == b.qualifier &&
	      !arrival.truncate_flag);
	CHECK_EQ(arrival.local_ia_address_ptr->sa_family, b.address.sin6_family);
	DAT_CR_PARAM request;
	CHECK_OK(dat_cr_query(arrival.cr_handle, DAT_CR_FIELD_ALL, &request));
	CHECK_EQ(request.remote_ia_address_ptr->sa_family, a.address.sin6_family);
	CHECK_EQ(request.local_ep_handle, NULL);
	CHECK_OK(dat_cr_accept(arrival.cr_handle, b.ep, 0, NULL));
	expect_established(&a);
	expect_established(&b);
	pair_close(&a, &b);
}

TEST(qualifiers_are_not_ports)
{
	struct side a, b;
	pair_open(&a, &b);
	const DAT_CONN_QUAL bases[] = {1 << 22, 184527646, UINT64_C(1) << 40};
	for (size_t i = 0; i < COUNT_OF(bases); i++) {
		DAT_RETURN status;
		DAT_CONN_QUAL qualifier = bases[i] + 20000;
		while (DAT_GET_TYPE(status = try_listen(&b, qualifier)) == DAT_CONN_QUAL_IN_USE)
			qualifier++;
		CHECK_OK(status);
		connect_to(&a, &b);
		pair_part(&a, &b);
		stop_listening(&b);
		CHECK_OK(dat_ep_reset(a.ep));
		CHECK_OK(dat_ep_reset(b.ep));
	}
	pair_close(&a, &b);
}

TEST(taken_qualifier_is_refused_until_freed)
{
	struct side a, b;
	pair_open(&a, &b);
	start_listening(&b);
	CHECK_FAILS(try_listen(&b, b.qualifier), DAT_CONN_QUAL_IN_USE);
	connect_to(&a, &b);
	stop_listening(&b);
	CHECK_OK(try_listen(&b, b.qualifier)); /* The live connection does not hold it. */
	check_traffic(&a, &b);
	pair_close(&a, &b);
}

TEST(qualifier_of_a_killed_process_is_free)
{
	struct side side;
	struct peer peer;
	side_open(&side, true);
	peer_start(&peer, &side);
	peer_do(&peer, listens, 0);
	REQUIRE(traits.software || side.address.sin6_family == AF_INET, "each open has its own qualifiers");
	CHECK_FAILS(try_listen(&side, peer.side.qualifier), DAT_CONN_QUAL_IN_USE);
	peer_kill(&peer);
	CHECK_OK(try_listen(&side, peer.side.qualifier));
	side_close(&side);
}

TEST(each_of_many_listeners_gets_its_own_requests)
{
	enum { LISTENERS = 100 };
	struct side a, b, listeners[LISTENERS];
	pair_open(&a, &b);
	for (int i = 0; i < LISTENERS; i++) {
		listeners[i] = b;
		start_listening(&listeners[i]);
	}
	for (int i = 0; i < LISTENERS; i++) {
		start_connecting(&a, &listeners[i]);
		CHECK_OK(dat_cr_reject(expect_connection_request(&listeners[i]), 0, NULL));
		expect_connection_event(&a, DAT_CONNECTION_EVENT_PEER_REJECTED);
		CHECK_OK(dat_ep_reset(a.ep));
		stop_listening(&listeners[i]);
	}
	pair_close(&a, &b);
}

TEST(connections_and_requests_outlive_their_service_point)
{
	configure("DAPPLE_CONNECT_RETRY_MS", 0);
	struct side a, b;
	pair_open(&a, &b);
	struct side a2 = sibling_of(&a), b2 = sibling_of(&b), late = sibling_of(&a);
	start_listening(&b);
	connect_to(&a, &b);
	start_connecting(&a2, &b);
	DAT_CR_HANDLE request = expect_connection_request(&b);

	stop_listening(&b);

	check_traffic(&a, &b);
	CHECK_OK(dat_cr_accept(request, b2.ep, 0, NULL));
	expect_established(&a2);
	expect_established(&b2);
	check_traffic(&a2, &b2);
	start_connecting(&late, &b);
	expect_connection_event(&late, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	pair_part(&a2, &b2);
	free_ep(&a2);
	free_ep(&b2);
	free_ep(&late);
	pair_close(&a, &b);
}

TEST(accept_on_a_busy_endpoint_keeps_the_request)
{
	struct side a, b;
	pair_connect(&a, &b);
	struct side next = sibling_of(&a);
	start_listening(&b);
	start_connecting(&next, &b);
	DAT_CR_HANDLE request = expect_connection_request(&b);
	CHECK_RETURNS(dat_cr_accept(request, b.ep, 0, NULL), DAT_INVALID_STATE);
	check_traffic(&a, &b);

	pair_part(&a, &b);
	CHECK_OK(dat_ep_reset(b.ep));
	CHECK_OK(dat_cr_accept(request, b.ep, 0, NULL));
	expect_established(&next);
	expect_established(&b);
	check_traffic(&next, &b);
	pair_part(&next, &b);
	free_ep(&next);
	pair_close(&a, &b);
}

TEST(requests_beyond_the_queue_are_turned_away)
{
	enum { ROOM = 4, EXCESS = 3 };
	configure("DAPPLE_CONNECT_RETRY_MS", 0);
	struct side a, b, callers[ROOM + EXCESS];
	pair_open(&a, &b);
	CHECK_OK(dat_evd_resize(b.cr_evd, ROOM));
	start_listening(&b);
	for (int i = 0; i < ROOM + EXCESS; i++) {
		callers[i] = sibling_of(&a);
		start_connecting(&callers[i], &b);
	}
	for (int i = 0; i < EXCESS; i++)
		expect_event(a.connect_evd, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	DAT_EVENT overflow = expect_event(b.async_evd, DAT_ASYNC_ERROR_EVD_OVERFLOW);
	CHECK_EQ(overflow.event_data.asynch_error_event_data.dat_handle, b.ia);

	for (int i = 1; i < ROOM; i++) {
		CHECK_OK(dat_cr_reject(expect_connection_request(&b), 0, NULL));
		expect_event(a.connect_evd, DAT_CONNECTION_EVENT_PEER_REJECTED);
	}
	accept_next(&b);
	struct side winner = a;
	winner.ep = expect_event(a.connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED)
	                    .event_data.connect_event_data.ep_handle;
	expect_established(&b);
	check_traffic(&winner, &b);
	pair_part(&winner, &b);
	CHECK(drain(b.async_evd) < EXCESS);
	for (int i = 0; i < ROOM + EXCESS; i++)
		free_ep(&callers[i]);
	pair_close(&a, &b);
}

TEST(reserved_service_point_takes_one_request)
{
	configure("DAPPLE_CONNECT_RETRY_MS", 0);
	struct side a, b;
	pair_open(&a, &b);
	DAT_RSP_HANDLE rsp = reserve(&b);
	DAT_RSP_PARAM parameters;
	CHECK_OK(dat_rsp_query(rsp, DAT_RSP_FIELD_ALL, &parameters));
	CHECK(parameters.ia_handle == b.ia && parameters.conn_qual == b.qualifier);
	CHECK(parameters.evd_handle == b.cr_evd && parameters.ep_handle == b.ep);

	start_connecting(&a, &b);
	DAT_CR_ARRIVAL_EVENT_DATA arrival =
		expect_event(b.cr_evd, DAT_CONNECTION_REQUEST_EVENT).event_data.cr_arrival_event_data;
	CHECK_EQ(arrival.sp_handle.rsp_handle, rsp);
	DAT_CR_PARAM request;
	CHECK_OK(dat_cr_query(arrival.cr_handle, DAT_CR_FIELD_ALL, &request));
	CHECK_EQ(request.local_ep_handle, b.ep);

	struct side late = sibling_of(&a);
	start_connecting(&late, &b);
	expect_connection_event(&late, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	free_ep(&late);

	CHECK_OK(dat_cr_accept(arrival.cr_handle, NULL, 0, NULL));
	expect_established(&a);
	expect_established(&b);
	CHECK_OK(dat_rsp_free(rsp));
	check_traffic(&a, &b);
	pair_close(&a, &b);
}

static void expect_held(const struct side *side, DAT_EP_STATE state)
{
	CHECK_EQ(ep_state(side), state);
	CHECK_FAILS(dat_ep_free(side->ep), DAT_INVALID_STATE);
	CHECK_FAILS(dat_ep_disconnect(side->ep, DAT_CLOSE_ABRUPT_FLAG), DAT_INVALID_STATE);
	CHECK_FAILS(dat_ep_reset(side->ep), DAT_INVALID_STATE);
}

TEST(reserved_endpoint_is_held_until_released)
{
	struct side a, b;
	pair_open(&a, &b);
	DAT_RSP_HANDLE rsp = reserve(&b);
	expect_held(&b, DAT_EP_STATE_RESERVED);
	CHECK_OK(dat_rsp_free(rsp));
	CHECK_EQ(ep_state(&b), DAT_EP_STATE_UNCONNECTED);

	rsp = reserve(&b);
	start_connecting(&a, &b);
	DAT_CR_HANDLE request = expect_connection_request(&b);
	expect_held(&b, DAT_EP_STATE_PASSIVE_CONNECTION_PENDING);
	CHECK_OK(dat_cr_reject(request, 0, NULL));
	CHECK_EQ(ep_state(&b), DAT_EP_STATE_UNCONNECTED);
	expect_connection_event(&a, DAT_CONNECTION_EVENT_PEER_REJECTED);
	CHECK_OK(dat_rsp_free(rsp));
	pair_close(&a, &b);
}

TEST(failed_reservation_leaves_the_endpoint_free)
{
	struct side a, b;
	pair_open(&a, &b);
	start_listening(&b);
	DAT_RSP_HANDLE rsp;
	CHECK_FAILS(dat_rsp_create(b.ia, b.qualifier, b.ep, b.cr_evd, &rsp), DAT_CONN_QUAL_IN_USE);
	CHECK_EQ(ep_state(&b), DAT_EP_STATE_UNCONNECTED);
	connect_to(&a, &b);
	stop_listening(&b);
	CHECK_FAILS(dat_rsp_create(b.ia, b.qualifier, b.ep, b.cr_evd, &rsp), DAT_INVALID_STATE);
	CHECK_OK(try_listen(&b, b.qualifier));
	pair_close(&a, &b);
}
