/* A CNO with a descriptor, in a program's own event loop. */
#include "harness/suite.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <time.h>

static struct side side;
static DAT_CNO_HANDLE cno;
static DAT_FD fd;

static void make_cno(void)
{
	CHECK_OK(dat_cno_fd_create(side.ia, &fd, &cno));
}

static DAT_EVD_HANDLE watched_evd(void)
{
	DAT_EVD_HANDLE evd;
	CHECK_OK(dat_evd_create(side.ia, EVD_LENGTH, cno, DAT_EVD_SOFTWARE_FLAG, &evd));
	return evd;
}

static void watch_side(DAT_CNO_HANDLE watcher)
{
	DAT_EVD_HANDLE evds[] = {side.cr_evd, side.connect_evd, side.request_evd, side.recv_evd};
	for (size_t i = 0; i < COUNT_OF(evds); i++)
		CHECK_OK(dat_evd_modify_cno(evds[i], watcher));
}

static bool is_readable(void)
{
	return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) == 1;
}

static DAT_EVD_HANDLE triggered(void)
{
	DAT_EVD_HANDLE evd;
	DAT_RETURN status = dat_cno_trigger(cno, &evd);
	CHECK_FAILS(status, evd ? DAT_SUCCESS : DAT_QUEUE_EMPTY);
	return evd;
}

static int new_epoll(uint32_t mode)
{
	int epoll = epoll_create1(EPOLL_CLOEXEC);
	CHECK(epoll >= 0 &&
	      epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN | mode}) == 0);
	return epoll;
}

static void sleep_in(int epoll)
{
	if (epoll_wait(epoll, &(struct epoll_event){0}, 1, (int)options.patience_us / 1000) != 1)
		fail_test("a wake-up was lost");
}

/* One turn of a loop. It never wakes for nothing. */
static DAT_EVENT turn(int epoll)
{
	sleep_in(epoll);
	DAT_EVENT event;
	CHECK_OK(dat_evd_dequeue(triggered(), &event));
	return event;
}

TEST(descriptor_is_readable_while_an_enabled_evd_has_events)
{
	side_open(&side, false);
	make_cno();
	DAT_EVD_HANDLE evd = watched_evd();
	CHECK(!is_readable() && !triggered());
	post_software_event(evd, 1);
	post_software_event(evd, 2);
	CHECK(is_readable() && triggered() == evd && is_readable());
	next_event(evd);
	CHECK(is_readable() && triggered() == evd);

	CHECK_OK(dat_evd_disable(evd));
	post_software_event(evd, 3);
	CHECK(!is_readable() && !triggered());
	CHECK_OK(dat_evd_enable(evd));
	CHECK(is_readable());
	CHECK_OK(dat_evd_modify_cno(evd, NULL));
	CHECK(!is_readable());
	CHECK_OK(dat_evd_modify_cno(evd, cno));
	DAT_EVD_HANDLE named;
	CHECK_OK(dat_cno_wait(cno, 0, &named));
	CHECK(named == evd && is_readable());

	CHECK_EQ(drain(evd), 2);
	CHECK(!is_readable() && !triggered());
	post_software_event(evd, 4);
	next_event(evd);
	CHECK(!is_readable());
	post_software_event(evd, 5);
	CHECK_OK(dat_evd_free(evd));
	CHECK(!is_readable() && !triggered());
	CHECK_OK(dat_cno_free(cno));
	side_close(&side);
}

TEST(busy_evds_take_turns)
{
	side_open(&side, false);
	make_cno();
	DAT_EVD_HANDLE evds[] = {watched_evd(), watched_evd(), watched_evd()};
	for (size_t i = 0; i < 9; i++)
		post_software_event(evds[i / 3], i);
	for (size_t i = 0; i < 9; i++) {
		CHECK_EQ(triggered(), evds[i % 3]);
		next_event(evds[i % 3]);
	}
	CHECK(!is_readable());
	side_abandon(&side);
}

TEST(trigger_names_an_evd_once_where_there_is_no_descriptor)
{
	side_open(&side, false);
	CHECK_OK(dat_cno_create(side.ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
	DAT_EVD_HANDLE evd = watched_evd();
	CHECK(!triggered());
	post_software_event(evd, 1);
	CHECK(triggered() == evd && !triggered());
	side_abandon(&side);
}

static STEP(answers)
{
	for (uint64_t round = 0; round < argument; round++) {
		expect_received(self, 0, 8);
		post_recv(self, 0, 8, 0);
		jitter();
		post_send(self, 8, 8, round);
		expect_done(self, round, 8);
	}
}

static STEP(prepares)
{
	post_recv(self, 0, 8, 0);
}

static void converse(uint32_t mode)
{
	struct peer peer;
	peer_connect(&side, &peer);
	make_cno();
	watch_side(cno);
	int epoll = new_epoll(mode);
	peer_do(&peer, prepares, 0);
	peer_begin(&peer, answers, rounds(1000));
	for (unsigned round = 0; round < rounds(1000); round++) {
		note("round %u", round);
		post_recv(&side, 0, 8, round);
		post_send(&side, 8, 8, round);
		jitter();
		for (unsigned events = 0; events < 2;) {
			if (mode == EPOLLET) {
				sleep_in(epoll);
				for (DAT_EVD_HANDLE evd; (evd = triggered());)
					events += drain(evd);
			} else {
				CHECK_EQ(turn(epoll).event_data.dto_completion_event_data.user_cookie.as_64,
				         round);
				events++;
			}
		}
		CHECK(!is_readable());
	}
	peer_await(&peer);
	peer_kill(&peer);
	CHECK_EQ(turn(epoll).evd_handle, side.connect_evd);
	close(epoll);
	watch_side(NULL);
	CHECK_OK(dat_cno_free(cno));
	side_close(&side);
}

TEST(level_triggered_loop_wakes_once_for_each_event)
{
	converse(0);
}

TEST(edge_triggered_loop_loses_no_wake_up)
{
	converse(EPOLLET);
}

static void *post_events(void *evd)
{
	for (uintptr_t i = 0; i < EVD_LENGTH; i++) {
		jitter();
		post_software_event(evd, i);
	}
	return NULL;
}

TEST(events_from_other_threads_lose_no_wake_up)
{
	side_open(&side, false);
	make_cno();
	int epoll = new_epoll(0);
	pthread_t threads[] = {start_thread(post_events, watched_evd()),
	                       start_thread(post_events, watched_evd())};
	for (size_t i = 0; i < COUNT_OF(threads) * EVD_LENGTH; i++)
		CHECK_EQ(turn(epoll).event_number, DAT_SOFTWARE_EVENT);
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		join_thread(threads[i]);
	CHECK(!is_readable());
	close(epoll);
	side_abandon(&side);
}

/* Over a tenth of a second: under 2% of a core, and hardly a wake-up besides this thread's own. */
static bool idles(int epoll)
{
	struct rusage before, after;
	getrusage(RUSAGE_SELF, &before);
	clock_t start = clock();
	CHECK_EQ(epoll_wait(epoll, &(struct epoll_event){0}, 1, 100), 0);
	clock_t busy_us = clock() - start;
	getrusage(RUSAGE_SELF, &after);
	return busy_us < 2000 && after.ru_nvcsw - before.ru_nvcsw <= 4;
}

static STEP(sends)
{
	post_send(self, 0, argument, 0);
	expect_done(self, 0, argument);
}

TEST(server_loop_sleeps_between_events)
{
	side_open(&side, false);
	make_cno();
	watch_side(cno);
	int epoll = new_epoll(0);
	struct peer peer;
	start_listening(&side);
	peer_start(&peer, &side);
	peer_do(&peer, connects, 0);
	CHECK_OK(dat_cr_accept(turn(epoll).event_data.cr_arrival_event_data.cr_handle, side.ep, 0, NULL));
	CHECK_EQ(turn(epoll).event_number, DAT_CONNECTION_EVENT_ESTABLISHED);
	peer_do(&peer, sees_event, DAT_CONNECTION_EVENT_ESTABLISHED);
	for (int round = 0; round < 2; round++) {
		post_recv(&side, 0, LARGE, 0);
		expect_empty(side.recv_evd); /* Polling must not leave it the job of making progress. */
		EVENTUALLY(idles(epoll));
		peer_begin(&peer, sends, LARGE);
		CHECK_EQ(turn(epoll).event_data.dto_completion_event_data.transfered_length, LARGE);
		peer_await(&peer);
	}
	close(epoll);
	watch_side(NULL);
	CHECK_OK(dat_cno_free(cno));
	peer_close(&side, &peer);
}

static bool is_closed(void)
{
	return fcntl(fd, F_GETFD) < 0 && errno == EBADF;
}

TEST(cno_in_use_cannot_be_freed_and_owns_its_descriptor)
{
	side_open(&side, false);
	make_cno();
	DAT_CNO_PARAM param;
	CHECK_OK(dat_cno_query(cno, DAT_CNO_FIELD_ALL, &param));
	CHECK(param.proxy_type == DAT_PROXY_TYPE_FD && param.proxy.fd == fd);
	CHECK_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
	DAT_EVD_HANDLE evd = watched_evd();
	CHECK_FAILS(dat_cno_free(cno), DAT_INVALID_STATE);
	post_software_event(evd, 1);
	CHECK(is_readable());
	CHECK_OK(dat_evd_free(evd));
	CHECK_OK(dat_cno_free(cno));
	CHECK(is_closed());

	make_cno();
	post_software_event(watched_evd(), 1);
	side_abandon(&side);
	CHECK(is_closed());
	CHECK_FAILS(dat_cno_trigger(cno, &evd), DAT_INVALID_HANDLE);
}

TEST(bad_arguments_and_a_lack_of_descriptors_are_refused)
{
	side_open(&side, false);
	CHECK_FAILS(dat_cno_fd_create(side.pz, &fd, &cno), DAT_INVALID_HANDLE);
	CHECK_FAILS(dat_cno_fd_create(side.ia, NULL, &cno), DAT_INVALID_PARAMETER);
	CHECK_FAILS(dat_cno_fd_create(side.ia, &fd, NULL), DAT_INVALID_PARAMETER);
	size_t limit = limit_descriptors(0);
	DAT_RETURN status = dat_cno_fd_create(side.ia, &fd, &cno);
	limit_descriptors(limit);
	CHECK_FAILS(status, DAT_INSUFFICIENT_RESOURCES);

	make_cno();
	DAT_EVD_HANDLE evd;
	CHECK_FAILS(dat_cno_trigger(NULL, &evd), DAT_INVALID_HANDLE);
	CHECK_FAILS(dat_cno_trigger(side.recv_evd, &evd), DAT_INVALID_HANDLE);
	CHECK_FAILS(dat_cno_trigger(cno, NULL), DAT_INVALID_PARAMETER);
	CHECK_FAILS(dat_cno_modify_agent(cno, DAT_OS_WAIT_PROXY_AGENT_NULL), DAT_INVALID_STATE);
	CHECK_OK(dat_cno_free(cno));
	side_close(&side);
}
