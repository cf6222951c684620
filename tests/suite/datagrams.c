/* Unreliable datagram (UD) endpoints. */
#include "harness/suite.h"

enum { HEADER = 40 }; /* Each receive starts with this much that is not the message. */

static STEP(turns_to_datagrams)
{
	REQUIRE_FEATURE(self, DAT_IB_ATTR_UD);
	DAT_EP_ATTR attributes = usual_ep_attributes();
	attributes.service_type = (DAT_SERVICE_TYPE)DAT_IB_SERVICE_TYPE_UD;
	attributes.max_message_size = KIB;
	attributes.max_rdma_size = 0;
	replace_ep(self, attributes);
}

static void open_datagram_pair(struct side *a, struct side *b)
{
	pair_open(a, b);
	turns_to_datagrams(a, b, 0);
	turns_to_datagrams(b, a, 0);
	start_listening(b);
}

static DAT_CR_HANDLE expect_resolution_request(const struct side *side)
{
	DAT_EVENT event = expect_event(side->cr_evd, DAT_IB_UD_CONNECTION_REQUEST_EVENT);
	return event.event_data.cr_arrival_event_data.cr_handle;
}

static DAT_EVENT expect_resolved(const struct side *side, DAT_IB_EXT_TYPE type)
{
	DAT_EVENT event = expect_event(side->connect_evd, DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED);
	CHECK_EQ(event.event_data.connect_event_data.ep_handle, side->ep);
	CHECK_EQ(extension_data(&event).type, type);
	CHECK(extension_data(&event).remote_ah.ah);
	return event;
}

struct route {
	DAT_IB_EXTENSION_EVENT_DATA out, back;
};

static struct route resolve(const struct side *a, const struct side *b)
{
	start_connecting(a, b);
	CHECK_OK(dat_cr_accept(expect_resolution_request(b), b->ep, 0, NULL));
	DAT_EVENT active = expect_resolved(a, DAT_IB_UD_REMOTE_AH);
	DAT_EVENT passive = expect_resolved(b, DAT_IB_UD_PASSIVE_REMOTE_AH);
	return (struct route){extension_data(&active), extension_data(&passive)};
}

static void release(const struct side *side, DAT_IB_EXTENSION_EVENT_DATA *resolved)
{
	CHECK_OK(dat_ib_ud_cm_free(side->ep, resolved->context));
	CHECK_OK(dat_ib_ud_ah_free(side->ep, &resolved->remote_ah));
}

static DAT_RETURN try_datagram(const struct side *side, DAT_IB_ADDR_HANDLE *to, size_t offset, size_t size,
                               uint64_t cookie, DAT_COMPLETION_FLAGS flags)
{
	fill(side->memory.bytes + offset, size, cookie);
	DAT_LMR_TRIPLET local = local_span(&side->memory, offset, size);
	return dat_ib_post_send_ud(side->ep, 1, &local, to, cookie_of(cookie), flags);
}

static void deliver(const struct side *from, DAT_IB_ADDR_HANDLE *address, const struct side *to, size_t size)
{
	fill(to->memory.bytes + HEADER, size + 8, ~size);
	post_recv(to, 0, HEADER + size, size);
	CHECK_OK(try_datagram(from, address, 0, size, size, 0));
	DAT_EVENT event = expect_received(to, size, HEADER + size);
	CHECK(event.event_number == (DAT_EVENT_NUMBER)DAT_IB_DTO_EVENT &&
	      extension_data(&event).type == DAT_IB_UD_RECV);
	check_filled(to->memory.bytes + HEADER, size, size);
	event = expect_done(from, size, size);
	CHECK(event.event_number == (DAT_EVENT_NUMBER)DAT_IB_DTO_EVENT &&
	      extension_data(&event).type == DAT_IB_UD_SEND);
}

/* Datagram endpoints are freed without a disconnect. */
static void close_datagram_pair(struct side *a, struct side *b)
{
	side_close(a);
	side_close(b);
}

TEST(every_size_up_to_the_mtu_goes_both_ways)
{
	struct side a, b;
	open_datagram_pair(&a, &b);
	struct route route = resolve(&a, &b);
	const char *announced = named_attribute(&a, "DAT_IB_TRANSPORT_MTU");
	CHECK(announced);
	size_t mtu = strtoul(announced, NULL, 10);
	CHECK(mtu >= 256);
	for (size_t size = 0; size < mtu; size += 1 + size / 16) {
		note("%zu bytes", size);
		deliver(&a, &route.out.remote_ah, &b, size);
		deliver(&b, &route.back.remote_ah, &a, size);
	}
	CHECK_FAILS(try_datagram(&a, &route.out.remote_ah, 0, mtu + 1, 0, 0), DAT_LENGTH_ERROR);
	deliver(&a, &route.out.remote_ah, &b, mtu);
	close_datagram_pair(&a, &b);
}

TEST(each_side_learns_the_others_private_data)
{
	struct side a, b;
	open_datagram_pair(&a, &b);
	uint8_t question[4], answer[8];
	fill(question, sizeof(question), 1);
	fill(answer, sizeof(answer), 2);
	CHECK_OK(try_connect(&a, &b, DAT_TIMEOUT_INFINITE, sizeof(question), question));
	CHECK_OK(dat_cr_accept(expect_resolution_request(&b), b.ep, sizeof(answer), answer));
	DAT_CONNECTION_EVENT_DATA active =
		expect_resolved(&a, DAT_IB_UD_REMOTE_AH).event_data.connect_event_data;
	DAT_CONNECTION_EVENT_DATA passive =
		expect_resolved(&b, DAT_IB_UD_PASSIVE_REMOTE_AH).event_data.connect_event_data;
	resolve(&a, &b); /* A later resolution does not overwrite it. */
	CHECK(active.private_data_size == sizeof(answer) && passive.private_data_size == sizeof(question));
	check_filled(active.private_data, sizeof(answer), 2);
	check_filled(passive.private_data, sizeof(question), 1);
	close_datagram_pair(&a, &b);
}

TEST(rejection_and_disconnect_leave_the_endpoint_working)
{
	struct side a, b;
	open_datagram_pair(&a, &b);
	struct route route = resolve(&a, &b);
	post_recv(&a, MIB, HEADER + 8, 1);
	start_connecting(&a, &b);
	CHECK_OK(dat_cr_reject(expect_resolution_request(&b), 0, NULL));
	DAT_EVENT event = expect_event(a.connect_evd, DAT_IB_UD_CONNECTION_REJECT_EVENT);
	CHECK_EQ(extension_data(&event).type, DAT_IB_UD_CONNECT_REJECT);
	CHECK_OK(dat_ep_disconnect(a.ep, DAT_CLOSE_ABRUPT_FLAG));

	deliver(&a, &route.out.remote_ah, &b, 100);
	CHECK_OK(try_datagram(&b, &route.back.remote_ah, 0, 8, 1, 0));
	expect_done(&b, 1, 8);
	expect_received(&a, 1, HEADER + 8);
	close_datagram_pair(&a, &b);
}

TEST(address_outlives_its_context_and_its_duplicates)
{
	struct side a, b;
	open_datagram_pair(&a, &b);
	struct route first = resolve(&a, &b), second = resolve(&a, &b);
	CHECK_OK(dat_ib_ud_cm_free(a.ep, first.out.context));
	release(&a, &second.out);
	release(&b, &second.back);
	release(&b, &first.back);
	deliver(&a, &first.out.remote_ah, &b, 100);
	CHECK(dat_ib_ud_cm_free(a.ep, first.out.context) != DAT_SUCCESS);
	CHECK(dat_ib_ud_ah_free(a.ep, &second.out.remote_ah) != DAT_SUCCESS);
	deliver(&a, &first.out.remote_ah, &b, 100);
	close_datagram_pair(&a, &b);
}

TEST(one_endpoint_reaches_several)
{
	enum { TARGETS = 4 };
	struct side a, b, targets[TARGETS];
	struct route routes[TARGETS];
	open_datagram_pair(&a, &b);
	for (int i = 0; i < TARGETS; i++) {
		targets[i] = sibling_of(&b);
		turns_to_datagrams(&targets[i], &a, 0);
		routes[i] = resolve(&a, &targets[i]);
	}
	for (int i = 0; i < TARGETS; i++) {
		deliver(&a, &routes[i].out.remote_ah, &targets[i], 100);
		deliver(&targets[i], &routes[i].back.remote_ah, &a, 100);
		free_ep(&targets[i]);
	}

	/* As on a wire, a datagram to an endpoint that has gone just vanishes. */
	CHECK_OK(try_datagram(&a, &routes[0].out.remote_ah, 0, 8, 1, 0));
	expect_done(&a, 1, 8);
	close_datagram_pair(&a, &b);
}

TEST(burst_posted_just_before_free_is_delivered)
{
	enum { BURST = 200, SIZE = 900 };
	struct side a, b;
	open_datagram_pair(&a, &b);
	struct route route = resolve(&a, &b);
	const unsigned burst = traits.software ? BURST : 8;
	for (unsigned i = 0; i < burst; i++)
		post_recv(&b, i * KIB, HEADER + SIZE, i);
	for (unsigned i = 0; i < burst; i++)
		CHECK_OK(try_datagram(&a, &route.out.remote_ah, i * KIB, SIZE, i,
		                      DAT_COMPLETION_SUPPRESS_FLAG));
	free_ep(&a);
	for (unsigned i = 0; i < burst; i++) {
		expect_received(&b, i, HEADER + SIZE);
		check_filled(b.memory.bytes + i * KIB + HEADER, SIZE, i);
	}
	close_datagram_pair(&a, &b);
}

TEST(calls_for_the_other_service_type_are_refused)
{
	struct side a, b;
	open_datagram_pair(&a, &b);
	struct route route = resolve(&a, &b);
	DAT_LMR_TRIPLET local = local_span(&a.memory, 0, 8);
	for (enum op op = SEND; op <= COMPARE_SWAP; op++)
		CHECK(try_post(&a, op, 1, &local, remote_span(&b.memory, 0, 8), 0, 0) != DAT_SUCCESS);
	CHECK(try_datagram(&a, NULL, 0, 8, 0, 0) != DAT_SUCCESS);

	struct side reliable = sibling_of(&b);
	CHECK(try_datagram(&reliable, &route.back.remote_ah, 0, 8, 0, 0) != DAT_SUCCESS);
	start_connecting(&a, &b);
	DAT_CR_HANDLE request = expect_resolution_request(&b);
	CHECK(dat_cr_accept(request, reliable.ep, 0, NULL) != DAT_SUCCESS);
	free_ep(&reliable);
	CHECK_OK(dat_cr_accept(request, b.ep, 0, NULL));
	expect_resolved(&a, DAT_IB_UD_REMOTE_AH);
	expect_resolved(&b, DAT_IB_UD_PASSIVE_REMOTE_AH);
	close_datagram_pair(&a, &b);
}

static void *accept_a_share(void *side)
{
	static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER; /* An EVD has one waiter at a time. */
	for (unsigned i = 0; i < rounds(200); i++) {
		pthread_mutex_lock(&turn);
		DAT_CR_HANDLE request = expect_resolution_request(side);
		pthread_mutex_unlock(&turn);
		CHECK_OK(dat_cr_accept(request, ((struct side *)side)->ep, 0, NULL));
	}
	return NULL;
}

TEST(many_threads_accept_on_one_endpoint)
{
	enum { THREADS = 4 };
	struct side a, b;
	open_datagram_pair(&a, &b);
	CHECK_OK(dat_evd_resize(b.cr_evd, THREADS * (DAT_COUNT)rounds(200)));
	limit_descriptors(4096);
	pthread_t threads[THREADS];
	for (int i = 0; i < THREADS; i++)
		threads[i] = start_thread(accept_a_share, &b);
	for (unsigned i = 0; i < THREADS * rounds(200); i++)
		start_connecting(&a, &b);
	for (unsigned i = 0; i < THREADS * rounds(200); i++) {
		expect_resolved(&a, DAT_IB_UD_REMOTE_AH);
		expect_resolved(&b, DAT_IB_UD_PASSIVE_REMOTE_AH);
	}
	for (int i = 0; i < THREADS; i++)
		join_thread(threads[i]);
	close_datagram_pair(&a, &b);
}

TEST(resolutions_are_released_by_hand_or_with_the_endpoint)
{
	limit_descriptors(1024);
	struct side a, b;
	open_datagram_pair(&a, &b);
	struct route kept = resolve(&a, &b);
	struct usage before;
	for (int pass = 0; pass < 2; pass++) { /* The first warms up. */
		before = usage_now();
		for (unsigned i = 0; i < rounds(pass ? 10000 : 1000); i++) {
			struct route route = resolve(&a, &b);
			release(&a, &route.out);
			release(&b, &route.back);
		}
	}
	expect_flat(before);

	/* Elsewhere each may take descriptors. */
	for (unsigned i = 0; i < (traits.shared_memory ? rounds(10000) : 200); i++)
		kept = resolve(&a, &b);
	deliver(&a, &kept.out.remote_ah, &b, 100);
	free_ep(&a);
	free_ep(&b);
	expect_released(before);
	close_datagram_pair(&a, &b);
}

static STEP(gets_its_answer_and_sends)
{
	DAT_EVENT event = expect_resolved(self, DAT_IB_UD_REMOTE_AH);
	DAT_IB_ADDR_HANDLE address = extension_data(&event).remote_ah;
	CHECK_OK(try_datagram(self, &address, 0, 8, argument, 0));
	expect_done(self, argument, 8);
}

TEST(crowd_resolves_although_some_are_stopped_for_long)
{
	enum { MOST = 64 };
	const unsigned count = rounds(MOST) > MOST ? MOST : rounds(MOST) + (rounds(MOST) < 4 ? 4 : 0);
	static struct peer peers[MOST];
	struct side side;
	side_open(&side, false);
	turns_to_datagrams(&side, NULL, 0);
	start_listening(&side);
	for (unsigned i = 0; i < count; i++) {
		peer_start(&peers[i], &side);
		peer_do(&peers[i], turns_to_datagrams, 0);
	}
	for (unsigned i = 0; i < count; i++)
		peer_begin(&peers[i], connects, 0);
	DAT_CR_HANDLE requests[MOST];
	for (unsigned i = 0; i < count; i++) {
		peer_await(&peers[i]);
		requests[i] = expect_resolution_request(&side);
	}

	for (unsigned i = 0; i < count; i += 4)
		peer_stop(&peers[i]);
	for (unsigned i = 0; i < count; i++)
		CHECK_OK(dat_cr_accept(requests[i], side.ep, 0, NULL));
	sleep_us(rounds(10000) * UINT64_C(1000));
	for (unsigned i = 0; i < count; i += 4)
		peer_resume(&peers[i]);

	for (unsigned i = 0; i < count; i++)
		expect_resolved(&side, DAT_IB_UD_PASSIVE_REMOTE_AH);
	for (unsigned i = 0; i < count; i++) {
		post_recv(&side, 0, HEADER + 8, i);
		peer_do(&peers[i], gets_its_answer_and_sends, i);
		expect_received(&side, i, HEADER + 8);
		check_filled(side.memory.bytes + HEADER, 8, i);
		peer_finish(&peers[i]);
	}
	side_close(&side);
}
