/* Sends that close a window, and windows that close under a busy writer. `b` owns the windows. */
#include "harness/suite.h"
#include "harness/window.h"

static const size_t MAILBOX = MEMORY_SIZE - 8;

static struct side a, b;
static DAT_RMR_HANDLE rmr;

/* A device lets a send close only a window for one endpoint. */
static void set_up(void)
{
	pair_connect(&a, &b);
	rmr = traits.software ? new_rmr(&b) : new_rmr_for_ep(&b);
}

static void tear_down(void)
{
	CHECK_OK(dat_rmr_free(rmr));
	pair_close(&a, &b);
}

static DAT_RETURN try_invalidate(const struct side *side, size_t offset, size_t size, DAT_RMR_CONTEXT key)
{
	DAT_LMR_TRIPLET local = local_span(&side->memory, offset, size);
	return dat_ep_post_send_with_invalidate(side->ep, size > 0, &local, cookie_of(key), 0, DAT_TRUE, key);
}

static void expect_invalidated(size_t size, DAT_RMR_CONTEXT key)
{
	DAT_DTO_COMPLETION_EVENT_DATA received =
		expect_received(&b, 0, size).event_data.dto_completion_event_data;
	CHECK_EQ(received.operation, DAT_DTO_RECEIVE_WITH_INVALIDATE);
	CHECK_EQ(received.rmr_context, key);
}

static void expect_plain_receive(void)
{
	DAT_DTO_COMPLETION_EVENT_DATA received =
		expect_received(&b, 0, 8).event_data.dto_completion_event_data;
	CHECK_EQ(received.operation, DAT_DTO_RECEIVE);
	CHECK_EQ(received.rmr_context, 0);
}

TEST(send_of_any_size_closes_the_window)
{
	set_up();
	for (size_t i = 0; i <= SIZE_COUNT; i++) {
		size_t size = i < SIZE_COUNT ? sizes[i] : 0;
		note("%zu bytes", size);
		DAT_RMR_TRIPLET window = open_window(&b, rmr, 0, size + 1, REMOTE_RIGHTS);
		check_access(&a, window, b.memory.bytes);
		fill(a.memory.bytes, size, i);
		post_recv(&b, 0, size, 0);
		CHECK_OK(try_invalidate(&a, 0, size, window.rmr_context));
		expect_invalidated(size, window.rmr_context);
		expect_done(&a, window.rmr_context, size);
		check_filled(b.memory.bytes, size, i);
		CHECK_EQ(rmr_param(rmr).lmr_triplet.segment_length, 0);

		post_recv(&b, 0, 8, 0);
		post_send(&a, 0, 8, 0);
		expect_plain_receive();
		expect_done(&a, 0, 8);
		expect_refusal(&a, &b, i % 2 ? READ : WRITE, window);
	}
	CHECK_OK(dat_lmr_free(b.memory.lmr)); /* The window no longer holds it. */
	b.memory.lmr = NULL;
	tear_down();
}

/* Such a thread has a way of its own through a device's completions. */
TEST(busy_poller_hears_of_the_closing)
{
	set_up();
	DAT_EVENT event;
	for (int round = 0; round < 3; round++) {
		DAT_RMR_CONTEXT key = open_window(&b, rmr, 0, 8, REMOTE_RIGHTS).rmr_context;
		for (int i = 0; i < 3000; i++)
			CHECK_RETURNS(dat_evd_dequeue(b.recv_evd, &event), DAT_QUEUE_EMPTY);
		post_recv(&b, 0, 8, 0);
		CHECK_OK(try_invalidate(&a, 0, 8, key));
		SPIN_UNTIL(dat_evd_dequeue(b.recv_evd, &event) == DAT_SUCCESS);
		CHECK_EQ(event.event_data.dto_completion_event_data.operation,
		         DAT_DTO_RECEIVE_WITH_INVALIDATE);
		CHECK_EQ(rmr_param(rmr).lmr_triplet.segment_length, 0);
		expect_done(&a, key, 8);
	}
	tear_down();
}

TEST(earlier_writes_and_fenced_reads_still_get_through)
{
	set_up();
	for (size_t i = 0; i < SIZE_COUNT; i++) {
		for (enum op op = WRITE; op <= READ; op++) {
			note("%s of %zu bytes", op_names[op], sizes[i]);
			DAT_RMR_TRIPLET window = open_window(&b, rmr, 0, sizes[i], REMOTE_RIGHTS);
			DAT_LMR_TRIPLET local = local_span(&a.memory, 0, sizes[i]);
			fill((op == WRITE ? a : b).memory.bytes, sizes[i], 2 * i + op);
			post_recv(&b, MAILBOX, 8, 0);
			for (int repeat = 0; repeat < READS_IN_FLIGHT; repeat++)
				CHECK_OK(
					try_post(&a, op, 1, &local, window, 0, DAT_COMPLETION_SUPPRESS_FLAG));
			DAT_LMR_TRIPLET message = local_span(&a.memory, MAILBOX, 8);
			CHECK_OK(dat_ep_post_send_with_invalidate(
				a.ep, 1, &message, cookie_of(1),
				op == READ ? DAT_COMPLETION_BARRIER_FENCE_FLAG : 0, DAT_TRUE,
				window.rmr_context));
			expect_invalidated(8, window.rmr_context);
			expect_done(&a, 1, 8);
			check_filled((op == WRITE ? b : a).memory.bytes, sizes[i], 2 * i + op);
		}
	}
	tear_down();
}

TEST(window_stays_open_until_a_receive_takes_the_send)
{
	REQUIRE(traits.sends_wait, "this device breaks the connection instead");
	set_up();
	DAT_RMR_TRIPLET window = open_window(&b, rmr, 0, 8, REMOTE_RIGHTS);
	CHECK_OK(try_invalidate(&a, 0, 8, window.rmr_context));
	expect_quiet(b.recv_evd);
	CHECK_EQ(rmr_param(rmr).rmr_context, window.rmr_context);
	pair_part(&b, &a);
	expect_flushed(&a, a.request_evd, window.rmr_context, window.rmr_context + UINT64_C(1));
	pair_rejoin(&a, &b);
	if (traits.software) /* Otherwise it has ended with its connection. */
		check_access(&a, window, b.memory.bytes);
	tear_down();
}

TEST(false_flag_makes_a_plain_send)
{
	set_up();
	DAT_RMR_TRIPLET window = open_window(&b, rmr, 0, 8, REMOTE_RIGHTS);
	DAT_LMR_TRIPLET local = local_span(&a.memory, 0, 8);
	DAT_RMR_CONTEXT key = window.rmr_context;
	post_recv(&b, 0, 8, 0);
	CHECK_OK(dat_ep_post_send_with_invalidate(a.ep, 1, &local, cookie_of(1), 0, DAT_FALSE, key));
	expect_plain_receive();
	expect_done(&a, 1, 8);
	check_access(&a, window, b.memory.bytes);

	CHECK_FAILS(try_invalidate(&a, 0, 8, 0), DAT_INVALID_PARAMETER);
	CHECK_FAILS(dat_ep_post_send_with_invalidate(a.ep, 1, NULL, cookie_of(1), 0, DAT_TRUE, key),
	            DAT_INVALID_PARAMETER);
	CHECK_FAILS(dat_ep_post_send_with_invalidate(a.pz, 1, &local, cookie_of(1), 0, DAT_TRUE, key),
	            DAT_INVALID_HANDLE);
	tear_down();
}

static void expect_failed_invalidation(DAT_RMR_CONTEXT key)
{
	post_recv(&b, 0, 8, 0);
	CHECK_OK(try_invalidate(&a, 0, 8, key));
	expect_completion(&a, a.request_evd, key, DAT_DTO_ERR_REMOTE_ACCESS);
	expect_completion(&b, b.recv_evd, 0, DAT_DTO_ERR_LOCAL_MM_ERROR);
	expect_broken(&a);
	expect_broken(&b);
	pair_rejoin(&a, &b);
}

TEST(only_a_window_that_serves_the_connection_can_be_closed)
{
	REQUIRE(traits.software, "devices differ in how they report it");
	set_up();
	expect_failed_invalidation(b.memory.remote_key);
	transfer(&a, &b, WRITE, 0, 8);
	DAT_RMR_TRIPLET stale = open_window(&b, rmr, 0, 8, REMOTE_RIGHTS);
	DAT_RMR_TRIPLET window = open_window(&b, rmr, 0, 8, REMOTE_RIGHTS);
	expect_failed_invalidation(stale.rmr_context);
	check_access(&a, window, b.memory.bytes);

	struct side a2 = sibling_of(&a), b2 = sibling_of(&b);
	pair_join(&a2, &b2);
	CHECK_OK(dat_rmr_free(rmr));
	CHECK_OK(dat_rmr_create_for_ep(b.pz, &rmr));
	window = open_window(&b2, rmr, 0, 8, REMOTE_RIGHTS);
	expect_failed_invalidation(window.rmr_context);
	check_access(&a2, window, b.memory.bytes);
	pair_part(&a2, &b2);
	free_ep(&a2);
	free_ep(&b2);
	tear_down();
}

/* The argument is the window's size and key. */
static STEP(writes_until_refused)
{
	DAT_RMR_TRIPLET window = remote_span(&other->memory, 0, argument >> 32);
	window.rmr_context = (DAT_RMR_CONTEXT)argument;
	write_until_failure(self, window);
}

static void rebind(DAT_RMR_CONTEXT key MAYBE_UNUSED)
{
	open_window(&b, rmr, MAILBOX, 8, REMOTE_RIGHTS);
}

static void free_window(DAT_RMR_CONTEXT key MAYBE_UNUSED)
{
	CHECK_OK(dat_rmr_free(rmr));
	rmr = new_rmr(&b);
}

static void invalidate(DAT_RMR_CONTEXT key)
{
	post_recv(&b, MAILBOX, 8, 0);
	CHECK_OK(try_invalidate(&a, 0, 8, key));
	expect_invalidated(8, key);
}

/* The writer has a connection of its own, so that only the closing can end it. */
static void close_while_writing(void (*close_window)(DAT_RMR_CONTEXT))
{
	pair_connect(&a, &b);
	rmr = new_rmr(&b);
	struct side victim = sibling_of(&b);
	struct peer writer;
	peer_start(&writer, &victim);
	peer_join(&victim, &writer);
	for (unsigned round = 0; round < 4 * rounds(5); round++) {
		size_t size = round % 2 ? LARGE : 20 * KIB;
		bool stopped = round % 4 < 2;
		note("round %u", round);
		DAT_RMR_CONTEXT key = open_window(&b, rmr, 0, size, REMOTE_RIGHTS).rmr_context;
		store(b.memory.bytes + size / 2, 1, 0);
		peer_begin(&writer, writes_until_refused, (uint64_t)size << 32 | key);
		SPIN_UNTIL(load(b.memory.bytes + size / 2, 1) == 0xff);
		jitter();
		if (stopped)
			peer_stop(&writer);
		close_window(key);
		fill(b.memory.bytes, size, round);
		peer_resume(&writer);
		peer_await(&writer);
		expect_end(&victim);
		check_filled(b.memory.bytes, size, round);
		if (close_window == invalidate)
			expect_done(&a, key, 8);
		peer_rejoin(&victim, &writer);
	}
	peer_part(&victim, &writer);
	peer_finish(&writer);
	stop_listening(&victim);
	free_ep(&victim);
	tear_down();
}

TEST(rebound_window_is_safe_from_a_writer)
{
	close_while_writing(rebind);
}

TEST(freed_window_is_safe_from_a_writer)
{
	close_while_writing(free_window);
}

TEST(invalidated_window_is_safe_from_a_writer)
{
	REQUIRE(traits.software, "on a device, a send cannot close a window that serves another connection");
	close_while_writing(invalidate);
}
