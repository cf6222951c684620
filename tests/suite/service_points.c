/* Common service points, hand-off, service points that bring an endpoint, and duplicates. `b` listens. */
#include "harness/suite.h"

static struct side a, b;

static DAT_CR_PARAM cr_param(DAT_CR_HANDLE cr)
{
	DAT_CR_PARAM param;
	CHECK_OK(dat_cr_query(cr, DAT_CR_FIELD_ALL, &param));
	return param;
}

static DAT_CR_HANDLE expect_greeting(const struct side *listener, DAT_HANDLE service_point)
{
	DAT_CR_ARRIVAL_EVENT_DATA arrival =
		expect_event(listener->cr_evd, DAT_CONNECTION_REQUEST_EVENT).event_data.cr_arrival_event_data;
	CHECK_EQ(arrival.sp_handle.psp_handle, service_point);
	CHECK_EQ(arrival.conn_qual, listener->qualifier);
	DAT_CR_PARAM param = cr_param(arrival.cr_handle);
	CHECK(param.private_data_size >= 5 && memcmp(param.private_data, "hello", 5) == 0);
	return arrival.cr_handle;
}

static DAT_CR_HANDLE greet(void)
{
	CHECK_OK(try_connect(&a, &b, DAT_TIMEOUT_INFINITE, 5, "hello"));
	return expect_greeting(&b, b.psp);
}

static void check_connection(const struct side *active, const struct side *passive)
{
	expect_established(active);
	expect_established(passive);
	check_traffic(active, passive);
}

/* ---- Common service points ---- */

static DAT_COMM comm;
static DAT_CSP_HANDLE csp;

/* The port is at the same place in both families. */
static struct sockaddr_in6 b_at(DAT_CONN_QUAL port)
{
	struct sockaddr_in6 address = b.address;
	address.sin6_port = htons((in_port_t)port);
	return address;
}

static DAT_RETURN try_csp(DAT_COMM kind, struct sockaddr_in6 address, DAT_CSP_HANDLE *handle)
{
	side_enter(&b);
	return dat_csp_create(b.ia, &kind, (DAT_IA_ADDRESS_PTR)&address, b.cr_evd, handle);
}

static DAT_RETURN try_common_connect(DAT_CONN_QUAL port, DAT_TIMEOUT timeout, DAT_COUNT size)
{
	struct sockaddr_in6 address = b_at(port);
	side_enter(&a);
	return dat_ep_common_connect(a.ep, (DAT_IA_ADDRESS_PTR)&address, timeout, size, "hello");
}

static void set_up_csp(void)
{
	configure("DAPPLE_CONNECT_RETRY_MS", 0);
	pair_open(&a, &b);
	REQUIRE_FEATURE(&b, "DAPPLE_COMMON_SERVICE_POINTS");
	comm = (DAT_COMM){b.address.sin6_family, SOCK_STREAM, IPPROTO_TCP};
	CHECK_OK(try_csp(comm, b_at(0), &csp));
	DAT_CSP_PARAM param;
	CHECK_OK(dat_csp_query(csp, DAT_CSP_FIELD_ALL, &param));
	CHECK(param.ia_handle == b.ia && param.evd_handle == b.cr_evd);
	CHECK(memcmp(param.comm, &comm, sizeof(comm)) == 0);
	b.qualifier = ntohs(((const struct sockaddr_in *)param.address_ptr)->sin_port);
	CHECK(b.qualifier);
}

TEST(common_service_point_listens_on_a_port)
{
	set_up_csp();
	DAT_HANDLE_TYPE type;
	CHECK_OK(dat_get_handle_type(csp, &type));
	CHECK_EQ(type, DAT_HANDLE_TYPE_CSP);
	CHECK_OK(try_common_connect(b.qualifier, DAT_TIMEOUT_INFINITE, 5));
	DAT_CR_HANDLE cr = expect_greeting(&b, csp);
	CHECK_OK(dat_csp_free(csp)); /* The request outlives it. */
	CHECK_OK(dat_cr_accept(cr, b.ep, 0, NULL));
	check_connection(&a, &b);
	CHECK_FAILS(try_common_connect(b.qualifier, DAT_TIMEOUT_INFINITE, 5), DAT_INVALID_STATE);

	pair_part(&a, &b);
	CHECK_OK(dat_ep_reset(a.ep));
	CHECK_OK(try_common_connect(b.qualifier, DAT_TIMEOUT_INFINITE, 5));
	expect_connection_event(&a, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	pair_close(&a, &b);
}

TEST(ports_and_qualifiers_are_one)
{
	set_up_csp();
	DAT_HANDLE second;
	CHECK_FAILS(try_csp(comm, b_at(b.qualifier), &second), DAT_PORT_IN_USE);
	CHECK_FAILS(dat_psp_create(b.ia, b.qualifier, b.cr_evd, DAT_PSP_CONSUMER_FLAG, &second),
	            DAT_CONN_QUAL_IN_USE);
	CHECK_OK(dat_csp_free(csp));
	CHECK_OK(try_csp(comm,
	                 (struct sockaddr_in6){b.address.sin6_family, b_at(b.qualifier).sin6_port,
	                                       .sin6_addr = in6addr_any},
	                 &csp));
	CHECK_OK(try_connect(&a, &b, DAT_TIMEOUT_INFINITE, 5, "hello"));
	CHECK_OK(dat_cr_reject(expect_greeting(&b, csp), 0, NULL));
	expect_connection_event(&a, DAT_CONNECTION_EVENT_PEER_REJECTED);
	CHECK_OK(dat_csp_free(csp));

	start_listening(&b);
	CHECK_OK(dat_ep_reset(a.ep));
	CHECK_OK(try_common_connect(b.qualifier, DAT_TIMEOUT_INFINITE, 5));
	CHECK_OK(dat_cr_accept(expect_greeting(&b, b.psp), b.ep, 0, NULL));
	check_connection(&a, &b);
	pair_close(&a, &b);
}

TEST(common_calls_refuse_bad_arguments)
{
	set_up_csp();
	DAT_CSP_HANDLE unused;
	DAT_IA_ADDRESS_PTR address = (DAT_IA_ADDRESS_PTR)&b.address;
	CHECK_FAILS(dat_csp_create(b.pz, &comm, address, b.cr_evd, &unused), DAT_INVALID_HANDLE);
	CHECK_FAILS(dat_csp_create(b.ia, NULL, address, b.cr_evd, &unused), DAT_INVALID_PARAMETER);
	CHECK_FAILS(dat_csp_create(b.ia, &comm, NULL, b.cr_evd, &unused), DAT_INVALID_PARAMETER);
	CHECK_FAILS(dat_csp_create(b.ia, &comm, address, b.recv_evd, &unused), DAT_INVALID_HANDLE);
	CHECK_FAILS(try_csp(comm, b_at(0), NULL), DAT_INVALID_PARAMETER);
	DAT_COMM others[] = {{AF_UNIX, SOCK_STREAM, 0},
	                     {comm.domain, SOCK_DGRAM, 0},
	                     {comm.domain, SOCK_STREAM, IPPROTO_SCTP}};
	for (size_t i = 0; i < COUNT_OF(others); i++)
		CHECK_FAILS(try_csp(others[i], b_at(0), &unused), DAT_COMM_NOT_SUPPORTED);
	DAT_COMM other_family = {comm.domain == AF_INET ? AF_INET6 : AF_INET, SOCK_STREAM, 0};
	CHECK_FAILS(try_csp(other_family, b_at(0), &unused), DAT_INVALID_ADDRESS);
	struct sockaddr_in6 foreign = {AF_INET6, .sin6_addr.s6_addr = {0x20, 0x01, 0x0d, 0xb8, [15] = 99}};
	CHECK_FAILS(try_csp((DAT_COMM){AF_INET6, SOCK_STREAM, 0}, foreign, &unused), DAT_INVALID_ADDRESS);

	DAT_CSP_PARAM param;
	CHECK_FAILS(dat_csp_query(b.ep, DAT_CSP_FIELD_ALL, &param), DAT_INVALID_HANDLE);
	CHECK_FAILS(dat_csp_query(csp, DAT_CSP_FIELD_ALL + 1, &param), DAT_INVALID_PARAMETER);
	CHECK_FAILS(dat_csp_query(csp, DAT_CSP_FIELD_ALL, NULL), DAT_INVALID_PARAMETER);
	CHECK_FAILS(dat_psp_free(csp), DAT_INVALID_HANDLE);

	CHECK_FAILS(dat_ep_common_connect(csp, address, DAT_TIMEOUT_INFINITE, 0, NULL), DAT_INVALID_HANDLE);
	CHECK_FAILS(dat_ep_common_connect(a.ep, NULL, DAT_TIMEOUT_INFINITE, 0, NULL), DAT_INVALID_PARAMETER);
	CHECK_FAILS(try_common_connect(0, DAT_TIMEOUT_INFINITE, 0), DAT_INVALID_ADDRESS);
	CHECK_RETURNS(try_common_connect(b.qualifier, 0, 0),
	              ERROR_WORD(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3));
	CHECK_RETURNS(try_common_connect(b.qualifier, 1, -1),
	              ERROR_WORD(DAT_INVALID_PARAMETER, DAT_INVALID_ARG4));
	CHECK_OK(dat_csp_free(csp));
	CHECK_FAILS(dat_csp_free(csp), DAT_INVALID_HANDLE);
	pair_close(&a, &b);
}

TEST(evd_in_use_cannot_be_freed_and_abrupt_close_frees_the_port)
{
	set_up_csp();
	CHECK_FAILS(dat_evd_free(b.cr_evd), DAT_INVALID_STATE);
	CHECK_OK(try_common_connect(b.qualifier, DAT_TIMEOUT_INFINITE, 5));
	expect_greeting(&b, csp);
	side_abandon(&b);
	CHECK_FAILS(dat_csp_free(csp), DAT_INVALID_HANDLE);
	expect_attempt_to_end(&a);

	DAT_CONN_QUAL port = b.qualifier;
	side_open(&b, true);
	CHECK_OK(try_csp(comm, b_at(port), &csp));
	CHECK_OK(dat_csp_free(csp));
	pair_close(&a, &b);
}

/* ---- Service points that bring an endpoint ---- */

static void listen_with_endpoints(struct side *side)
{
	side_enter(side);
	CHECK_OK(dat_psp_create_any(side->ia, &side->qualifier, side->cr_evd, DAT_PSP_PROVIDER_FLAG,
	                            &side->psp));
	DAT_PSP_PARAM param;
	CHECK_OK(dat_psp_query(side->psp, DAT_PSP_FIELD_ALL, &param));
	CHECK_EQ(param.psp_flags, DAT_PSP_PROVIDER_FLAG);
}

/* Gives the request's endpoint b's zone and EVDs. */
static struct side adopt(DAT_CR_HANDLE cr)
{
	struct side side = b;
	side.ep = cr_param(cr).local_ep_handle;
	CHECK_EQ(ep_state(&side), DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING);
	DAT_EP_PARAM parts = {.pz_handle = b.pz,
	                      .recv_evd_handle = b.recv_evd,
	                      .request_evd_handle = b.request_evd,
	                      .connect_evd_handle = b.connect_evd};
	CHECK_OK(dat_ep_modify(side.ep,
	                       DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_RECV_EVD_HANDLE |
	                               DAT_EP_FIELD_REQUEST_EVD_HANDLE | DAT_EP_FIELD_CONNECT_EVD_HANDLE,
	                       &parts));
	return side;
}

TEST(request_brings_an_endpoint_that_the_accept_hands_over)
{
	pair_open(&a, &b);
	listen_with_endpoints(&b);
	DAT_CR_HANDLE cr = greet();
	struct side made = adopt(cr);
	post_recv(&made, 0, 8, 1);
	CHECK_FAILS(dat_ep_free(made.ep), DAT_INVALID_STATE);
	CHECK_FAILS(dat_ep_disconnect(made.ep, DAT_CLOSE_ABRUPT_FLAG), DAT_INVALID_STATE);
	CHECK_FAILS(dat_cr_accept(cr, b.ep, 0, NULL), DAT_INVALID_HANDLE);
	CHECK_OK(dat_cr_accept(cr, DAT_HANDLE_NULL, 0, NULL));
	expect_established(&a);
	expect_established(&made);
	post_send(&a, 0, 8, 1);
	expect_received(&made, 1, 8);
	expect_done(&a, 1, 8);
	for (enum op op = SEND; op <= READ; op++) {
		transfer(&a, &made, op, 0, LARGE);
		transfer(&made, &a, op, 0, LARGE);
	}
	pair_part(&a, &made);
	free_ep(&made);
	pair_close(&a, &b);
}

TEST(endpoint_that_got_no_zone_connects_but_opens_no_memory)
{
	pair_open(&a, &b);
	listen_with_endpoints(&b);
	DAT_CR_HANDLE cr = greet();
	struct side made = b;
	made.ep = cr_param(cr).local_ep_handle;
	CHECK_OK(dat_cr_accept(cr, made.ep, 0, NULL));
	expect_established(&a);
	post(&a, &b, READ, 0, 8, 0, 0);
	DAT_DTO_COMPLETION_STATUS status = next_completion(a.request_evd).status;
	/* siw flushes a refused read. */
	CHECK(status == DAT_DTO_ERR_REMOTE_ACCESS || (status == DAT_DTO_ERR_FLUSHED && !traits.software));
	expect_end(&a);
	EVENTUALLY(ep_state(&made) == DAT_EP_STATE_DISCONNECTED);
	free_ep(&made);
	pair_close(&a, &b);
}

TEST(rejection_or_abrupt_close_takes_the_endpoint_back)
{
	configure("DAPPLE_CONNECT_RETRY_MS", 0);
	pair_open(&a, &b);
	listen_with_endpoints(&b);
	DAT_CR_HANDLE cr = greet();
	struct side made = adopt(cr);
	post_recv(&made, 0, 8, 1);
	CHECK_OK(dat_cr_reject(cr, 0, NULL));
	CHECK_FAILS(dat_ep_free(made.ep), DAT_INVALID_HANDLE);
	expect_connection_event(&a, DAT_CONNECTION_EVENT_PEER_REJECTED);

	CHECK_OK(dat_ep_reset(a.ep));
	made = adopt(greet());
	side_abandon(&b);
	CHECK_FAILS(dat_ep_free(made.ep), DAT_INVALID_HANDLE);
	expect_attempt_to_end(&a);
	side_close(&a);
}

/* ---- Hand-off ---- */

TEST(request_is_handed_to_every_kind_of_service_point)
{
	pair_open(&a, &b);
	struct side public = b, providing = b, reserved = b;
	start_listening(&b);
	start_listening(&reserved);
	public.cr_evd = new_evd(&b, 4, DAT_EVD_CR_FLAG);
	start_listening(&public);
	listen_with_endpoints(&providing);
	stop_listening(&reserved);
	DAT_RSP_HANDLE rsp;
	CHECK_OK(dat_rsp_create(b.ia, reserved.qualifier, b.ep, b.cr_evd, &rsp));

	DAT_CR_HANDLE cr = greet();
	CHECK_OK(dat_cr_handoff(cr, public.qualifier));
	CHECK_FAILS(dat_cr_reject(cr, 0, NULL), DAT_INVALID_HANDLE);
	CHECK_OK(dat_cr_handoff(expect_greeting(&public, public.psp), providing.qualifier));
	cr = expect_greeting(&providing, providing.psp);
	struct side made = adopt(cr);
	CHECK_OK(dat_cr_handoff(cr, reserved.qualifier));
	CHECK_FAILS(dat_ep_free(made.ep), DAT_INVALID_HANDLE);
	cr = expect_greeting(&reserved, rsp);
	CHECK_FAILS(dat_cr_handoff(cr, reserved.qualifier), DAT_INVALID_PARAMETER); /* It is spent. */
	CHECK_OK(dat_cr_accept(cr, DAT_HANDLE_NULL, 0, NULL));
	check_connection(&a, &b);

	CHECK_OK(dat_rsp_free(rsp));
	stop_listening(&providing);
	stop_listening(&public);
	CHECK_OK(dat_evd_free(public.cr_evd));
	pair_close(&a, &b);
}

TEST(failed_hand_off_keeps_the_request)
{
	pair_open(&a, &b);
	struct side full = b;
	full.cr_evd = new_evd(&b, 1, DAT_EVD_CR_FLAG | DAT_EVD_SOFTWARE_FLAG);
	start_listening(&full);
	start_listening(&b);
	start_listening(&a);
	while (dat_evd_post_se(full.cr_evd, &(DAT_EVENT){.event_number = DAT_SOFTWARE_EVENT}) == DAT_SUCCESS)
		;
	DAT_CR_HANDLE cr = greet();
	CHECK_FAILS(dat_cr_handoff(b.psp, full.qualifier), DAT_INVALID_HANDLE);
	CHECK_FAILS(dat_cr_handoff(cr, 1), DAT_INVALID_PARAMETER);
	if (a.qualifier != full.qualifier && a.qualifier != b.qualifier) /* Adapters may count apart. */
		CHECK_FAILS(dat_cr_handoff(cr, a.qualifier), DAT_INVALID_PARAMETER);
	CHECK_FAILS(dat_cr_handoff(cr, full.qualifier), DAT_INSUFFICIENT_RESOURCES);
	expect_event(b.async_evd, DAT_ASYNC_ERROR_EVD_OVERFLOW);
	CHECK_OK(dat_cr_accept(cr, b.ep, 0, NULL));
	check_connection(&a, &b);
	stop_listening(&full);
	CHECK_OK(dat_evd_free(full.cr_evd));
	pair_close(&a, &b);
}

TEST(request_of_a_killed_peer_can_be_handed_off_and_fails_at_the_accept)
{
	side_open(&b, false);
	struct side providing = b;
	listen_with_endpoints(&providing);
	start_listening(&b);
	struct peer peer;
	peer_start(&peer, &b);
	peer_do(&peer, connects, 0);
	DAT_CR_HANDLE cr = expect_connection_request(&b);
	peer_kill(&peer);
	CHECK_OK(dat_cr_handoff(cr, providing.qualifier));
	cr = expect_connection_request(&providing);
	struct side made = adopt(cr);
	CHECK_OK(dat_cr_accept(cr, DAT_HANDLE_NULL, 0, NULL));
	expect_attempt_to_end(&made);
	free_ep(&made);
	stop_listening(&providing);
	side_close(&b);
}

/* ---- Duplicates ---- */

TEST(duplicate_needs_an_active_model_and_outlives_it)
{
	pair_open(&a, &b);
	start_listening(&b);
	CHECK_OK(dat_cr_accept(greet(), b.ep, 0, NULL));
	check_connection(&a, &b);
	struct side a2 = sibling_of(&a), b2 = sibling_of(&b);
	const DAT_TIMEOUT never = DAT_TIMEOUT_INFINITE;
	CHECK_FAILS(dat_ep_dup_connect(b2.ep, b.ep, never, 0, NULL, 0), DAT_INVALID_STATE);
	CHECK_FAILS(dat_ep_dup_connect(a.ep, a.ep, never, 0, NULL, 0), DAT_INVALID_STATE);
	CHECK_FAILS(dat_ep_dup_connect(a2.ep, a.ep, never, 0, NULL, DAT_QOS_PREMIUM),
	            DAT_MODEL_NOT_SUPPORTED);
	CHECK_RETURNS(dat_ep_dup_connect(a2.ep, a.ep, 0, 0, NULL, 0),
	              ERROR_WORD(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3));
	CHECK_RETURNS(dat_ep_dup_connect(a2.ep, a.ep, never, 5, NULL, 0),
	              ERROR_WORD(DAT_INVALID_PARAMETER, DAT_INVALID_ARG5));

	side_enter(&a);
	CHECK_OK(dat_ep_dup_connect(a2.ep, a.ep, never, 5, "hello", DAT_QOS_BEST_EFFORT));
	free_ep(&a);
	expect_disconnected(&b);
	CHECK_OK(dat_cr_accept(expect_greeting(&b, b.psp), b2.ep, 0, NULL));
	check_connection(&a2, &b2);
	free_ep(&b);
	pair_close(&a2, &b2);
}
