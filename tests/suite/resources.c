/* Nothing leaks, nothing is left behind, and an idle process sleeps. */
#include "harness/suite.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <time.h>

static struct side a, b;

static void expect_no_growth(void (*round)(void), unsigned count)
{
	for (unsigned i = 0; i < 3 + count / 10; i++)
		round();
	struct usage before = usage_now();
	for (unsigned i = 0; i < count; i++)
		round();
	expect_flat(before);
}

static void repeat_in_one_pair(void (*round)(void))
{
	pair_connect(&a, &b); /* This connection keeps whatever two adapters share. */
	struct side first_a = a, first_b = b;
	a = sibling_of(&a);
	b = sibling_of(&b);
	start_listening(&b);
	expect_no_growth(round, rounds(10000));
	stop_listening(&b);
	free_ep(&a);
	free_ep(&b);
	pair_close(&first_a, &first_b);
}

static void accept_round(void)
{
	start_connecting(&a, &b);
	accept_next(&b);
	expect_established(&a);
	expect_established(&b);
	pair_part(&a, &b);
	replace_ep(&a, usual_ep_attributes());
	CHECK_OK(dat_ep_reset(b.ep));
}

TEST(accepted_connections_leave_nothing)
{
	repeat_in_one_pair(accept_round);
}

static void reject_round(void)
{
	start_connecting(&a, &b);
	CHECK_OK(dat_cr_reject(expect_connection_request(&b), 0, NULL));
	expect_connection_event(&a, DAT_CONNECTION_EVENT_PEER_REJECTED);
	CHECK_OK(dat_ep_reset(a.ep));
}

TEST(rejected_connections_leave_nothing)
{
	repeat_in_one_pair(reject_round);
}

static void cancel_round(void)
{
	start_connecting(&a, &b);
	DAT_CR_HANDLE request = expect_connection_request(&b);
	CHECK_OK(dat_ep_disconnect(a.ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_disconnected(&a);
	CHECK_OK(dat_cr_reject(request, 0, NULL));
	CHECK_OK(dat_ep_reset(a.ep));
}

TEST(cancelled_connections_leave_nothing)
{
	repeat_in_one_pair(cancel_round);
}

/* Many at once, since timers may be no finer than a millisecond. A request may or may not have arrived. */
enum { CALLS_AT_ONCE = 50 };

static void timeout_round(void)
{
	start_listening(&b);
	struct side callers[CALLS_AT_ONCE];
	for (int i = 0; i < CALLS_AT_ONCE; i++) {
		callers[i] = sibling_of(&a);
		CHECK_OK(try_connect(&callers[i], &b, 1 + random_below(1000), 0, NULL));
	}
	for (int i = 0; i < CALLS_AT_ONCE; i++)
		expect_event(a.connect_evd, DAT_CONNECTION_EVENT_TIMED_OUT);
	for (int i = 0; i < CALLS_AT_ONCE; i++)
		free_ep(&callers[i]);
	stop_listening(&b);
	for (DAT_EVENT event; dat_evd_dequeue(b.cr_evd, &event) == DAT_SUCCESS;)
		CHECK_OK(dat_cr_reject(event.event_data.cr_arrival_event_data.cr_handle, 0, NULL));
}

/* How many requests of a round arrive in time is chance, and the library keeps handles for the most so far.
 */
static void let_all_arrive(void)
{
	struct side callers[CALLS_AT_ONCE];
	DAT_CR_HANDLE requests[CALLS_AT_ONCE];
	start_listening(&b);
	for (int i = 0; i < CALLS_AT_ONCE; i++) {
		callers[i] = sibling_of(&a);
		start_connecting(&callers[i], &b);
		requests[i] = expect_connection_request(&b);
	}
	for (int i = 0; i < CALLS_AT_ONCE; i++) {
		CHECK_OK(dat_cr_reject(requests[i], 0, NULL));
		expect_event(a.connect_evd, DAT_CONNECTION_EVENT_PEER_REJECTED);
	}
	for (int i = 0; i < CALLS_AT_ONCE; i++)
		free_ep(&callers[i]);
}

TEST(timed_out_connections_leave_nothing)
{
	pair_connect(&a, &b);
	for (int i = 0; i < 2; i++) /* The latest handles to be freed are not used again yet. */
		let_all_arrive();
	expect_no_growth(timeout_round, rounds(200));
	pair_close(&a, &b);
}

static void open_round(void)
{
	pair_connect(&a, &b);
	transfer(&a, &b, WRITE, 0, 200 * KIB);
	side_abandon(&a);
	expect_end(&b);
	side_close(&b);
}

TEST(opens_and_closes_leave_nothing)
{
	expect_no_growth(open_round, rounds(300));
}

static void object_round(void)
{
	DAT_PZ_HANDLE pz;
	DAT_CNO_HANDLE cno;
	DAT_EVD_HANDLE evd;
	CHECK_OK(dat_pz_create(a.ia, &pz));
	CHECK_OK(dat_cno_create(a.ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
	CHECK_OK(dat_evd_create(a.ia, 100, cno, DAT_EVD_DTO_FLAG, &evd));
	CHECK_OK(dat_evd_resize(evd, 200));
	CHECK_OK(dat_lmr_free(new_region(&a, a.memory.bytes, 8, ALL_RIGHTS).lmr));
	replace_ep(&a, usual_ep_attributes());
	start_listening(&a);
	stop_listening(&a);
	CHECK_OK(dat_evd_free(evd));
	CHECK_OK(dat_cno_free(cno));
	CHECK_OK(dat_pz_free(pz));
}

TEST(freed_objects_leave_nothing)
{
	side_open(&a, false);
	expect_no_growth(object_round, rounds(10000));
	side_close(&a);
}

static void kill_round(void)
{
	struct peer peer;
	peer_start(&peer, &a);
	peer_join(&a, &peer);
	peer_echo(&a, &peer, 200 * KIB);
	peer_kill(&peer);
	expect_end(&a);
	CHECK_OK(dat_ep_reset(a.ep));
}

TEST(killed_peers_leave_nothing)
{
	side_open(&a, false);
	expect_no_growth(kill_round, rounds(100));
	side_close(&a);
}

/* What has no name cannot outlive a killed process. */
TEST(nothing_has_a_name_in_the_file_system)
{
	REQUIRE(traits.software, "a device is a file");
	REQUIRE(strcmp(options.adapter, "dapple-ofi-shm") != 0, "libfabric names its shared memory");
	int first_new = dup(STDERR_FILENO);
	close(first_new);
	pair_connect(&a, &b);
	start_listening(&a);
	transfer(&a, &b, SEND, 0, LARGE);
	for (int fd = first_new; fd < first_new + 100; fd++) {
		struct stat status;
		struct sockaddr_un name = {0};
		if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_size)
			CHECK_EQ(status.st_nlink, 0);
		if (getsockname(fd, (struct sockaddr *)&name, &(socklen_t){sizeof(name)}) == 0)
			CHECK(name.sun_family != AF_UNIX || !name.sun_path[0]);
	}
	FILE *maps = fopen("/proc/self/maps", "re");
	CHECK(maps);
	for (char rights[5], rest[512]; fscanf(maps, "%*s %4s%511[^\n]", rights, rest) == 2;)
		CHECK(rights[3] != 's' || strstr(rest, "(deleted)"));
	fclose(maps);
	pair_close(&a, &b);
}

/* A listener that has no descriptor for a caller leaves it waiting, and serves it when there is one again. */
static DAT_RETURN connect_with_descriptors(size_t limit)
{
	size_t usual = limit_descriptors(limit);
	DAT_RETURN status = dat_psp_create_any(b.ia, &b.qualifier, b.cr_evd, DAT_PSP_CONSUMER_FLAG, &b.psp);
	if (status == DAT_SUCCESS)
		status = try_connect(&a, &b, DAT_TIMEOUT_INFINITE, 0, NULL);
	DAT_EVENT request;
	DAT_COUNT more;
	bool prompt = status == DAT_SUCCESS &&
	              dat_evd_wait(b.cr_evd, options.moment_us, 1, &request, &more) == DAT_SUCCESS;
	limit_descriptors(usual);
	if (status != DAT_SUCCESS)
		return status;

	EVENTUALLY(prompt || dat_evd_dequeue(b.cr_evd, &request) == DAT_SUCCESS ||
	           ep_state(&a) == DAT_EP_STATE_DISCONNECTED);
	if (ep_state(&a) == DAT_EP_STATE_DISCONNECTED) {
		CHECK(expect_attempt_to_end(&a) != DAT_CONNECTION_EVENT_PEER_REJECTED);
		return DAT_INSUFFICIENT_RESOURCES;
	}
	CHECK_OK(dat_cr_accept(request.event_data.cr_arrival_event_data.cr_handle, b.ep, 0, NULL));
	expect_established(&a);
	expect_established(&b);
	check_traffic(&a, &b);
	return prompt ? DAT_SUCCESS : DAT_INSUFFICIENT_RESOURCES;
}

TEST(lack_of_descriptors_fails_cleanly)
{
	REQUIRE(traits.software, "a device's connections may need no descriptor");
	REQUIRE(!options.second_namespace, "entering a namespace takes a descriptor");
	configure("DAPPLE_CONNECT_RETRY_MS", 0);
	DAT_RETURN status = DAT_INSUFFICIENT_RESOURCES;
	for (size_t spare = 0; status != DAT_SUCCESS; spare++) {
		note("%zu descriptors left", spare);
		CHECK_FAILS(status, DAT_INSUFFICIENT_RESOURCES);
		CHECK(spare < 64);
		pair_open(&a, &b);
		struct usage before = usage_now();
		status = connect_with_descriptors(before.descriptors + spare);
		if (spare <= 2) /* The call itself says so. */
			CHECK(status & DAT_CLASS_ERROR);
		side_abandon(&a);
		side_abandon(&b);
		expect_released(before);
	}
}

TEST(two_descriptors_and_no_network_fail_at_once_and_harm_nothing)
{
	REQUIRE(traits.shared_memory, "this transport needs a network");
	isolate_network(false);
	size_t usual = limit_descriptors(usage_now().descriptors + 2);
	side_open(&a, false);
	DAT_RETURN status = dat_psp_create_any(a.ia, &a.qualifier, a.cr_evd, DAT_PSP_CONSUMER_FLAG, &a.psp);
	if (status == DAT_SUCCESS)
		status = try_connect(&a, &a, DAT_TIMEOUT_INFINITE, 0, NULL);
	limit_descriptors(usual);
	CHECK_FAILS(status, DAT_INSUFFICIENT_RESOURCES);

	side_open(&b, true);
	pair_join(&a, &b);
	check_traffic(&a, &b);
	pair_close(&a, &b);
}

/* Over a quarter of a second: under 1% of a core, and hardly a wake-up besides this thread's own. */
static bool sleeps_soundly(void)
{
	const uint64_t window_us = 250000;
	const long allowed = THREAD_SANITIZED ? 6 : 2; /* The sanitizer's thread ticks. */
	struct rusage before, after;
	getrusage(RUSAGE_SELF, &before);
	clock_t start = clock();
	sleep_us(window_us);
	uint64_t busy_us = (uint64_t)(clock() - start);
	getrusage(RUSAGE_SELF, &after);
	long wake_ups = after.ru_nvcsw - before.ru_nvcsw;
	note("%ld wake-ups, busy for %" PRIu64 " us", wake_ups, busy_us);
	return wake_ups <= allowed && busy_us < window_us / 100;
}

static STEP(is_asleep)
{
	EVENTUALLY(sleeps_soundly());
}

TEST(idle_process_sleeps_before_and_after_a_death)
{
	struct peer peer;
	peer_connect(&a, &peer);
	start_listening(&a);
	peer_echo(&a, &peer, LARGE);
	post_receives(&a, 1);
	peer_begin(&peer, is_asleep, 0);
	EVENTUALLY(sleeps_soundly());
	peer_await(&peer);
	peer_kill(&peer);
	EVENTUALLY(sleeps_soundly());
	expect_end(&a);
	expect_flushed(&a, a.recv_evd, 0, 1);
	side_close(&a);
}

TEST(waiting_process_sleeps_even_with_a_send_held_up)
{
	REQUIRE(traits.software, "an emulated device retries in this process's time");
	pair_connect(&a, &b);
	DAT_CNO_HANDLE cno;
	CHECK_OK(dat_cno_create(a.ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
	CHECK_OK(dat_evd_modify_cno(a.request_evd, cno));
	post_send(&a, 0, LARGE, 1);
	struct waiter on_cno, on_evd;
	wait_on_cno(&on_cno, cno);
	wait_on_evd(&on_evd, b.recv_evd, 1);
	EVENTUALLY(sleeps_soundly());

	post_recv(&b, 0, LARGE, 1);
	CHECK_OK(waiter_result(&on_evd));
	CHECK_OK(waiter_result(&on_cno));
	expect_done(&a, 1, LARGE);
	CHECK_OK(dat_evd_modify_cno(a.request_evd, NULL));
	CHECK_OK(dat_cno_free(cno));
	pair_close(&a, &b);
}

static void disconnect(struct side *side)
{
	CHECK_OK(dat_ep_disconnect(side->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_disconnected(side);
}

static STEP(lives_many_lives)
{
	side_close(self);
	struct usage before = usage_now();
	for (uint64_t life = 0; life < argument; life++) {
		struct side one, another;
		side_open(&one, true);
		side_open(&another, true);
		pair_join(&one, &another);
		race(disconnect, &one, disconnect, &another);
		pair_close(&one, &another);
		expect_released(before);
	}
	side_open(self, true);
}

TEST(sixteen_processes_open_connect_and_close_at_once)
{
	struct peer peers[16];
	for (size_t i = 0; i < COUNT_OF(peers); i++)
		peer_start(&peers[i], &a);
	for (size_t i = 0; i < COUNT_OF(peers); i++)
		peer_begin(&peers[i], lives_many_lives, rounds(50));
	for (size_t i = 0; i < COUNT_OF(peers); i++) {
		peer_await(&peers[i]);
		peer_finish(&peers[i]);
	}
}
