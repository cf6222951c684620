/* The MPA exchange with a standard peer, in both roles. */
#include "mock.h"
#include "tools.h"

#include <poll.h>
#include <pthread.h>

static struct side side;
static struct mock mock;

static const struct start write_only = {ENHANCED, 2, PEER_TO_PEER, .ord = RTR_BY_WRITE};

static void check_message_each_way(void)
{
	post_recv(&side, 0, 64, 1);
	mock_put(&mock, (struct frame){WIRE_SEND, .length = 5, .payload = (const uint8_t *)"hello"});
	expect_received(&side, 1, 5);
	post_send(&side, 0, 5, 2);
	struct frame echo = mock_get(&mock, WIRE_SEND);
	CHECK(echo.length == 5 && memcmp(echo.payload, "hello", 5) == 0);
	expect_done(&side, 2, 5);
}

static void expect_empty_write(void)
{
	struct frame frame = mock_get_any(&mock);
	CHECK(frame.opcode == WIRE_WRITE && !frame.length && !frame.more);
}

/* Returns the listening socket. */
static int be_dialed(char *private_data)
{
	uint16_t port = 0;
	int listener = mock_listen(&port);
	connect_to_mock(&side, port, private_data);
	mock_pick_up(&mock, listener);
	return listener;
}

static struct start answer_with(struct start reply)
{
	close(be_dialed(""));
	struct start request = mock_get_start(&mock, REQUEST_KEY);
	mock.crc = (request.flags | reply.flags) & CRC;
	mock_put_start(&mock, REPLY_KEY, &reply);
	return request;
}

TEST(request_is_standard_and_private_data_goes_bare)
{
	side_open(&side, false);
	close(be_dialed("ask"));
	uint8_t request[27];
	mock_read(&mock, request, sizeof request);
	CHECK(memcmp(request,
	             REQUEST_KEY "\x10\x02\x00\x07\x80\x80\xc0\x80"
	                         "ask",
	             sizeof request) == 0);

	mock_put_start(&mock, REPLY_KEY,
	               &(struct start){ENHANCED, 2, PEER_TO_PEER | 4, RTR_BY_WRITE | 4, 6, "answer"});
	expect_empty_write(); /* The RTR. */
	CHECK_EQ(get_big(mock_get(&mock, WIRE_READ).payload + 12, 4), 0);
	expect_empty_write(); /* For a responder that has missed both. */
	expect_empty(side.connect_evd);
	mock_put(&mock, (struct frame){.opcode = WIRE_READ_RESPONSE});
	DAT_CONNECTION_EVENT_DATA event = expect_connection_event(&side, DAT_CONNECTION_EVENT_ESTABLISHED);
	CHECK(event.private_data_size == 6 && memcmp(event.private_data, "answer", 6) == 0);
	check_message_each_way();
	CHECK_OK(dat_ep_disconnect(side.ep, DAT_CLOSE_GRACEFUL_FLAG));
	expect_disconnected(&side);
	mock_expect_end(&mock);
	side_close(&side);
}

TEST(offer_of_the_extension_is_an_ordinary_rtr_to_a_standard_peer)
{
	side_open(&side, false);
	post_recv(&side, 0, 64, 7);
	answer_with((struct start){ENHANCED, 2, PEER_TO_PEER | 1, .ord = RTR_BY_READ | 1});
	struct frame rtr = mock_get(&mock, WIRE_READ);
	CHECK(rtr.length == 28 && get_big(rtr.payload + 12, 4) == 0);
	struct frame response = {WIRE_READ_RESPONSE, .key = (uint32_t)get_big(rtr.payload, 4)};

	mock_put(&mock,
	         (struct frame){.opcode = WIRE_SEND}); /* Nothing says that the response comes first. */
	expect_established(&side);
	expect_received(&side, 7, 0);
	mock_put(&mock, response);
	check_message_each_way();
	CHECK(!mock_has_input(&mock, options.moment_us)); /* No acknowledgement. */
	mock_part(&mock, &side);
	side_close(&side);
}

TEST(responder_that_knows_only_revision_1_is_dialed_again)
{
	side_open(&side, false);
	int listener = be_dialed("same");
	struct start request;
	while ((request = mock_get_start(&mock, REQUEST_KEY)).revision == 2) {
		close(mock.fd);
		mock_pick_up(&mock, listener);
	}
	close(listener);
	CHECK(request.revision == 1 && request.flags == DOWNGRADED && request.size == 4 &&
	      !memcmp(request.data, "same", 4));
	mock_put_start(&mock, REPLY_KEY, &(struct start){CRC, .revision = 1});
	mock.crc = true;
	expect_established(&side);
	expect_empty_write();
	check_message_each_way();
	mock_part(&mock, &side);
	side_close(&side);
}

/* Between two sockets, until either ends. */
static void *relay_bytes(void *sockets)
{
	const int *fds = sockets;
	struct pollfd ends[] = {{fds[0], POLLIN, 0}, {fds[1], POLLIN, 0}};
	for (ssize_t size = 1; size > 0 && poll(ends, 2, -1) > 0;) {
		char bytes[4096];
		int from = !ends[0].revents;
		if ((size = recv(fds[from], bytes, sizeof bytes, 0)) > 0)
			size = send(fds[!from], bytes, (size_t)size, MSG_NOSIGNAL);
	}
	close(fds[0]);
	close(fds[1]);
	return NULL;
}

/* The listener that takes the third call is a Dapple that has been restarted twice. */
TEST(dapple_that_answers_revision_1_is_not_taken_for_a_standard_peer)
{
	struct side server;
	pair_open(&side, &server);
	start_listening(&server);
	int listener = be_dialed("");
	for (int dials = 1; dials < 3; dials++) {
		CHECK_EQ(mock_get_start(&mock, REQUEST_KEY).revision, 2);
		close(mock.fd);
		mock_pick_up(&mock, listener);
	}
	close(listener);
	static struct mock onward;
	mock_dial(&onward, (uint16_t)server.qualifier);
	struct start request = mock_get_start(&mock, REQUEST_KEY);
	CHECK_EQ(request.revision, 1);
	mock_put_start(&onward, REQUEST_KEY, &request);
	accept_next(&server);
	pthread_t relay;
	CHECK(pthread_create(&relay, NULL, relay_bytes, (int[]){mock.fd, onward.fd}) == 0);

	expect_established(&side);
	expect_established(&server);
	DAT_LMR_TRIPLET local = local_span(&side.memory, 0, 8);
	DAT_RMR_TRIPLET remote = remote_span(&server.memory, 0, 8);
	remote.rmr_context ^= 0x5A5A00;
	CHECK_OK(try_post(&side, WRITE, 1, &local, remote, 1, DAT_COMPLETION_DEFAULT_FLAG));
	expect_completion(&side, side.request_evd, 1, DAT_DTO_ERR_REMOTE_ACCESS);
	expect_broken(&side);
	expect_broken(&server);
	pair_close(&side, &server);
	CHECK(pthread_join(relay, NULL) == 0);
}

TEST(unusable_reply_is_terminated)
{
	side_open(&side, false);
	answer_with((struct start){ENHANCED, 2, PEER_TO_PEER | RTR_BY_SEND | 4, .ord = 4});
	mock_expect_terminate(&mock, 0x2007);
	expect_connection_event(&side, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	CHECK_OK(dat_ep_reset(side.ep));
	answer_with((struct start){ENHANCED, 2, PEER_TO_PEER | 4, .ord = RTR_BY_WRITE | 129});
	mock_expect_terminate(&mock, 0x2006);
	expect_connection_event(&side, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	side_close(&side);
}

TEST(another_service_on_the_port_is_named)
{
	side_open(&side, false);
	hear_complaints();
	close(be_dialed(""));
	mock_write(&mock, "220 ready\r\n", 11);
	expect_connection_event(&side, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	expect_complaint("does not speak iWARP");
	close(mock.fd);
	side_close(&side);
}

TEST(rejections_are_marked_as_the_old_library_marks_them)
{
	side_open(&side, false);
	answer_with((struct start){ENHANCED | REJECTED, 2, .size = 6, .data = "\2\0\2\0no"});
	DAT_CONNECTION_EVENT_DATA event = expect_connection_event(&side, DAT_CONNECTION_EVENT_PEER_REJECTED);
	CHECK(event.private_data_size == 2 && memcmp(event.private_data, "no", 2) == 0);
	mock_expect_end(&mock);
	CHECK_OK(dat_ep_reset(side.ep));
	answer_with((struct start){ENHANCED | REJECTED, 2, .size = 2, .data = "no"});
	expect_connection_event(&side, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	mock_expect_end(&mock);

	start_listening(&side);
	mock_dial(&mock, (uint16_t)side.qualifier);
	mock_put_start(&mock, REQUEST_KEY, &write_only);
	CHECK_OK(dat_cr_reject(expect_connection_request(&side), 2, "no"));
	struct start reply = mock_get_start(&mock, REPLY_KEY);
	CHECK(reply.flags & REJECTED && reply.size == 6 && memcmp(reply.data, "\2\0\2\0no", 6) == 0);
	mock_expect_end(&mock);
	side_close(&side);
}

TEST(ud_endpoint_is_refused_by_a_standard_peer_before_any_request)
{
	side_open(&side, false);
	DAT_EP_ATTR attributes = usual_ep_attributes();
	attributes.service_type = (DAT_SERVICE_TYPE)DAT_IB_SERVICE_TYPE_UD;
	attributes.max_message_size = 1024;
	replace_ep(&side, attributes);
	hear_complaints();
	int listener = be_dialed("");
	for (int dials = 1; dials <= 3; dials++) {
		mock_get_start(&mock, "MPA UD Req Frame");
		close(mock.fd);
		if (dials < 3)
			mock_pick_up(&mock, listener);
	}
	expect_event(side.connect_evd, DAT_IB_UD_CONNECTION_REJECT_EVENT);
	expect_complaint("UD endpoint: that needs Dapple at both ends");
	close(listener);
	side_close(&side);
}

TEST(each_kind_of_rtr_opens_the_connection_unseen)
{
	side_open(&side, false);
	const struct {
		uint16_t ird, ord;
		struct frame rtr;
	} kinds[] = {
		{RTR_BY_SEND, 0, {.opcode = WIRE_SEND}},
		{0, RTR_BY_WRITE, {WIRE_WRITE, .key = 0xBAD, .offset = 0xBAD}},
		{0, RTR_BY_READ, read_request(0xBAD, 0xBAD, 0)},
	};
	for (size_t i = 0; i < COUNT_OF(kinds); i++) {
		note("kind %zu", i);
		uint16_t ird = PEER_TO_PEER | kinds[i].ird, ord = kinds[i].ord;
		struct start reply =
			mock_request(&mock, &side, (struct start){ENHANCED, 2, ird | 3, .ord = ord | 1000});
		CHECK_EQ(reply.ird, ird | 128);
		CHECK_EQ(reply.ord, ord | 3);
		expect_quiet(side.connect_evd);
		mock_put(&mock, kinds[i].rtr);
		expect_established(&side);
		if (ord == RTR_BY_READ)
			CHECK_EQ(mock_get(&mock, WIRE_READ_RESPONSE).key, MOCK_SINK_KEY);
		check_message_each_way();
		mock_part(&mock, &side);
	}
	side_close(&side);
}

TEST(initiator_without_rtr_is_served_in_both_revisions)
{
	side_open(&side, false);
	for (uint8_t revision = 1; revision <= 2; revision++) {
		uint8_t flags = revision == 2 ? ENHANCED : 0;
		struct start reply =
			mock_request(&mock, &side, (struct start){flags, revision, 0x3FFF, .ord = 0x3FFF});
		CHECK(reply.revision == revision && reply.flags == flags);
		CHECK(revision == 1 || (reply.ird == 0x3FFF && reply.ord == 0x3FFF));
		expect_established(&side);
		check_message_each_way();
		mock_part(&mock, &side);
	}
	side_close(&side);
}

TEST(responder_speaks_first_only_after_a_delay)
{
	side_open(&side, false);
	uint64_t start = now_us();
	mock_request(&mock, &side, (struct start){.revision = 1});
	expect_established(&side);
	post_send(&side, 0, 8, 1);
	mock_get(&mock, WIRE_SEND);
	CHECK(now_us() - start >= 500000);
	expect_done(&side, 1, 8);
	mock_part(&mock, &side);
	side_close(&side);
}

TEST(crc_is_asked_for_as_the_setting_says_and_always_granted)
{
	static const char *const settings[] = {"", "0", "1"};
	for (size_t i = 0; i < COUNT_OF(settings); i++) {
		CHECK(setenv("DAPPLE_TCP_CRC", settings[i], true) == 0);
		uint8_t wish = *settings[i] == '1' ? CRC : 0;
		side_open(&side, false);
		CHECK_EQ(answer_with(write_only).flags & CRC, wish);
		expect_established(&side);
		check_message_each_way();
		mock_part(&mock, &side);
		for (int asks = 0; asks < 2; asks++) {
			uint8_t asked = asks ? CRC : 0;
			CHECK_EQ(mock_request(&mock, &side, (struct start){asked, .revision = 1}).flags,
			         wish | asked);
			expect_established(&side);
			check_message_each_way();
			mock_part(&mock, &side);
		}
		side_close(&side);
	}
}

TEST(bad_request_is_hung_up_on_without_an_event)
{
	static const char bad[][21] = {
		"GET / HTTP/1.1\r\nHost",       REPLY_KEY "\x00\x01\x00\x00",
		REQUEST_KEY "\x00\x00\x00\x00", REQUEST_KEY "\x00\x03\x00\x00",
		REQUEST_KEY "\x00\x01\x02\x01", REQUEST_KEY "\x10\x02\x00\x03",
	};
	side_open(&side, false);
	start_listening(&side);
	for (size_t i = 0; i < COUNT_OF(bad); i++) {
		note("request %zu", i);
		mock_dial(&mock, (uint16_t)side.qualifier);
		mock_write(&mock, bad[i], 20);
		mock_expect_end(&mock);
	}
	side_close(&side);
}

TEST(unfinished_handshakes_are_bounded_in_number_and_delay_nobody)
{
	enum { CALLERS = 400, KEPT = 128 };
	static int callers[CALLERS];
	struct side other;
	pair_open(&side, &other);
	start_listening(&side);
	size_t before = usage_now().descriptors;
	for (int i = 0; i < CALLERS; i++) {
		mock_dial(&mock, (uint16_t)side.qualifier);
		mock_write(&mock, REQUEST_KEY, 3);
		callers[i] = mock.fd;
	}
	start_connecting(&other, &side); /* It is behind them all in the listener's queue. */
	accept_next(&side);
	expect_established(&side);
	expect_established(&other);
	CHECK(usage_now().descriptors <= before + CALLERS + KEPT + 4);
	check_traffic(&side, &other);

	stop_listening(&side);
	for (int i = 0; i < CALLERS; i++) {
		mock.fd = callers[i];
		mock_expect_end(&mock);
	}
	pair_close(&side, &other);
}

TEST(unfinished_handshakes_are_bounded_in_time)
{
	static struct mock silent, slow, no_rtr;
	configure("DAPPLE_PEER_TIMEOUT_MS", 2000);
	side_open(&side, false);
	mock_request(&no_rtr, &side, write_only);
	mock_dial(&silent, (uint16_t)side.qualifier);
	mock_dial(&slow, (uint16_t)side.qualifier);
	mock_write(&slow, REQUEST_KEY, 16);
	mock_expect_end(&slow);
	mock_expect_end(&silent);
	mock_expect_end(&no_rtr);
	expect_connection_event(&side, DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
	side_close(&side);
}

TEST(listener_out_of_descriptors_says_so_and_recovers)
{
	side_open(&side, false);
	start_listening(&side);
	mock_dial(&mock, (uint16_t)side.qualifier);
	hear_complaints();
	size_t limit = limit_descriptors(3);
	mock_put_start(&mock, REQUEST_KEY, &write_only);
	EVENTUALLY(lseek(STDERR_FILENO, 0, SEEK_CUR) > 0);
	limit_descriptors(limit);
	CHECK_OK(dat_cr_reject(expect_connection_request(&side), 0, NULL));
	expect_complaint("ulimit -n");
	close(mock.fd);
	side_close(&side);
}

TEST(qualifiers_map_to_ports)
{
	static const struct {
		DAT_CONN_QUAL qualifier;
		uint16_t port;
	} cases[] = {{1024, 1024}, {65535, 65535}, {65536, 35068}, {184527646, 43414}, {22, 33556}};
	isolate_network(true);
	side_open(&side, false);
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		uint16_t port = cases[i].port;
		int listener = mock_listen(&port);
		CHECK_FAILS(dat_psp_create(side.ia, cases[i].qualifier, side.cr_evd, DAT_PSP_CONSUMER_FLAG,
		                           &side.psp),
		            DAT_CONN_QUAL_IN_USE);
		side.psp = NULL;
		connect_to_mock(&side, cases[i].qualifier, "");
		mock_pick_up(&mock, listener);
		mock_get_start(&mock, REQUEST_KEY);
		mock_put_start(&mock, REPLY_KEY, &(struct start){REJECTED | ENHANCED, .revision = 2});
		expect_connection_event(&side, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
		CHECK_OK(dat_ep_reset(side.ep));
		mock_expect_end(&mock);
		close(listener);
	}
	side_close(&side);
}
