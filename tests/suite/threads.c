/* Many threads on one adapter, one endpoint or one queue. */
#include "harness/suite.h"

enum { THREADS = 8 };

static struct side a, b;

static void run_threads(void *(*run)(void *))
{
	pthread_t threads[THREADS];
	for (uintptr_t i = 0; i < THREADS; i++)
		threads[i] = start_thread(run, (void *)i);
	for (int i = 0; i < THREADS; i++)
		join_thread(threads[i]);
}

/* A side with objects of its own in a shared adapter. */
static struct side move_in(const struct side *host, uintptr_t thread)
{
	const size_t share = MEMORY_SIZE / THREADS;
	struct side side = *host;
	CHECK_OK(dat_pz_create(side.ia, &side.pz));
	side.cr_evd = new_evd(&side, 4, DAT_EVD_CR_FLAG);
	side.connect_evd = new_evd(&side, 4, DAT_EVD_CONNECTION_FLAG);
	side.request_evd = side.recv_evd = new_evd(&side, 2 * QUEUE_DEPTH, DAT_EVD_DTO_FLAG);
	side.memory = new_region(&side, host->memory.bytes + thread * share, share, ALL_RIGHTS);
	return sibling_of(&side);
}

static void move_out(struct side *side)
{
	free_ep(side);
	CHECK_OK(dat_lmr_free(side->memory.lmr));
	CHECK_OK(dat_evd_free(side->cr_evd));
	CHECK_OK(dat_evd_free(side->connect_evd));
	CHECK_OK(dat_evd_free(side->recv_evd));
	CHECK_OK(dat_pz_free(side->pz));
}

static void *live_in_shared_adapters(void *thread)
{
	for (unsigned round = 0; round < rounds(100); round++) {
		struct side mine = move_in(&a, (uintptr_t)thread), other = move_in(&b, (uintptr_t)thread);
		pair_join(&mine, &other);
		for (enum op op = SEND; op <= READ; op++)
			transfer(&mine, &other, op, 0, sizes[(round + op) % (SIZE_COUNT - 1)]);
		pair_part(&mine, &other);
		move_out(&mine);
		move_out(&other);
	}
	return NULL;
}

TEST(objects_are_made_used_and_freed_side_by_side)
{
	pair_open(&a, &b);
	run_threads(live_in_shared_adapters);
	pair_close(&a, &b);
}

static void *use_own_adapters(void *thread)
{
	for (unsigned round = 0; round < rounds(20); round++) {
		struct side mine, other;
		pair_connect(&mine, &other);
		check_traffic(&mine, &other);
		pair_close(&mine, &other);
	}
	return thread;
}

TEST(adapters_are_opened_and_closed_side_by_side)
{
	run_threads(use_own_adapters);
}

enum { MOST_EACH = 4000, SLOTS = QUEUE_DEPTH };
static atomic_uint completions, deliveries;
static atomic_bool delivered[THREADS * MOST_EACH];

static unsigned messages_each(void)
{
	return rounds(MOST_EACH) < MOST_EACH ? rounds(MOST_EACH) : MOST_EACH;
}

static void do_chores(void)
{
	completions += drain(a.request_evd);
	DAT_EVENT event;
	if (dat_evd_dequeue(b.recv_evd, &event) != DAT_SUCCESS)
		return;
	const DAT_DTO_COMPLETION_EVENT_DATA *message = &event.event_data.dto_completion_event_data;
	CHECK_EQ(message->status, DAT_DTO_SUCCESS);
	uint64_t slot = message->user_cookie.as_64, number = load(b.memory.bytes + 8 * slot, 8);
	CHECK(number < COUNT_OF(delivered) && !atomic_exchange(&delivered[number], true));
	post_recv(&b, 8 * slot, 8, slot);
	deliveries++;
}

static bool sent_after_chores(size_t number)
{
	do_chores();
	DAT_RETURN status = try_send(&a, 8 * number, 8, number, 0);
	if (status != DAT_SUCCESS)
		CHECK_FAILS(status, DAT_INSUFFICIENT_RESOURCES);
	return status == DAT_SUCCESS;
}

static bool finished_after_chores(void)
{
	do_chores();
	return completions == THREADS * messages_each() && deliveries == THREADS * messages_each();
}

static void *post_and_dequeue(void *thread)
{
	for (unsigned i = 0; i < messages_each(); i++) {
		size_t number = (uintptr_t)thread * MOST_EACH + i;
		store(a.memory.bytes + 8 * number, 8, number);
		SPIN_UNTIL(sent_after_chores(number));
	}
	SPIN_UNTIL(finished_after_chores());
	return NULL;
}

TEST(one_endpoint_and_its_queues_serve_all_at_once)
{
	REQUIRE(traits.sends_wait, "the senders run ahead of the receives");
	pair_connect(&a, &b);
	post_receives(&b, SLOTS);
	run_threads(post_and_dequeue);
	pair_part(&a, &b);
	CHECK_EQ(drain(b.recv_evd), SLOTS);
	pair_close(&a, &b);
}

static void post_a_burst(struct side *side)
{
	for (unsigned i = 0; i < 50; i++) {
		post(side, &b, i % 2 ? READ : WRITE, 0, sizes[i % (SIZE_COUNT - 1)], i, 0);
		post_recv(side, MIB, 8, i);
	}
}

static void disconnect(struct side *side)
{
	CHECK_OK(dat_ep_disconnect(side->ep, DAT_CLOSE_ABRUPT_FLAG));
}

TEST(posts_that_race_a_disconnect_complete_in_order)
{
	pair_connect(&a, &b);
	for (unsigned round = 0; round < rounds(300); round++) {
		race(post_a_burst, &a, disconnect, round % 2 ? &a : &b);
		expect_disconnected(&a);
		expect_disconnected(&b);
		for (unsigned i = 0; i < 50; i++)
			CHECK_EQ(next_completion(a.request_evd).user_cookie.as_64, i);
		expect_flushed(&a, a.recv_evd, 0, 50);
		pair_rejoin(&a, &b);
	}
	pair_close(&a, &b);
}

static void post_until_the_endpoint_is_gone(struct side *side)
{
	DAT_LMR_TRIPLET local = local_span(&side->memory, 0, 700);
	DAT_RMR_TRIPLET remote = remote_span(&b.memory, 0, 700);
	while (DAT_GET_TYPE(try_post(side, WRITE, 1, &local, remote, 0, 0)) != DAT_INVALID_HANDLE)
		drain(side->request_evd);
}

TEST(post_that_races_a_free_gets_an_error)
{
	pair_connect(&a, &b);
	for (unsigned round = 0; round < rounds(300); round++) {
		struct side poster = a;
		race(post_until_the_endpoint_is_gone, &poster, free_ep, &a);
		drain(a.request_evd);
		drain(a.connect_evd);
		expect_end(&b);
		replace_ep(&a, usual_ep_attributes());
		pair_rejoin(&a, &b);
	}
	pair_close(&a, &b);
}

static void cancel(struct waiter *waiter)
{
	CHECK_EQ(pthread_cancel(waiter->thread), 0);
	join_thread(waiter->thread);
	CHECK(!waiter->returned);
}

TEST(cancelled_waiter_leaves_its_queue_usable)
{
	pair_connect(&a, &b);
	DAT_EVD_HANDLE evds[] = {b.recv_evd, b.connect_evd, b.cr_evd};
	for (size_t i = 0; i < COUNT_OF(evds); i++) {
		struct waiter waiter;
		wait_on_evd(&waiter, evds[i], 1);
		cancel(&waiter);
		expect_empty(evds[i]);
		check_traffic(&a, &b);
	}
	pair_close(&a, &b);
}

TEST(cancelled_waiter_leaves_its_notification_object_usable)
{
	pair_connect(&a, &b);
	DAT_CNO_HANDLE cno;
	CHECK_OK(dat_cno_create(b.ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
	CHECK_OK(dat_evd_modify_cno(b.recv_evd, cno));
	struct waiter waiter;
	wait_on_cno(&waiter, cno);
	cancel(&waiter);
	check_traffic(&a, &b);
	CHECK_OK(dat_evd_modify_cno(b.recv_evd, NULL));
	CHECK_OK(dat_cno_free(cno));
	pair_close(&a, &b);
}

/* The waiter's thread is doing the adapter's work, and so is likely to hold its locks, when it is cancelled.
 */
TEST(waiter_can_be_cancelled_while_it_moves_data)
{
	configure("DAPPLE_SPIN_US", 300);
	pair_connect(&a, &b);
	for (unsigned round = 0; round < rounds(300); round++) {
		size_t size = sizes[round % SIZE_COUNT];
		for (unsigned i = 0; i < 4; i++)
			post(&a, &b, i % 2 ? READ : WRITE, 0, size, i, 0);
		struct waiter waiter;
		begin_waiting(&waiter, b.recv_evd, 1);
		jitter();
		cancel(&waiter);
		for (unsigned i = 0; i < 4; i++)
			expect_done(&a, i, size);
		check_traffic(&a, &b);
	}
	pair_close(&a, &b);
}

static void *query_until_cancelled(void *started)
{
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
	for (DAT_PZ_PARAM zone;; *(atomic_bool *)started = true)
		dat_pz_query(a.pz, DAT_PZ_FIELD_ALL, &zone);
	return NULL;
}

TEST(thread_can_be_cancelled_in_a_set_up_call)
{
	REQUIRE(!SANITIZED, "the sanitizers' own code cannot be cancelled at any instruction");
	side_open(&a, false);
	for (unsigned round = 0; round < rounds(200); round++) {
		atomic_bool started = false;
		pthread_t thread = start_thread(query_until_cancelled, &started);
		SPIN_UNTIL(started);
		pthread_cancel(thread);
		CHECK(join_thread(thread) == PTHREAD_CANCELED);
		CHECK_EQ(ep_state(&a), DAT_EP_STATE_UNCONNECTED);
	}
	side_close(&a);
}
