/* Programs that fork while they have connections. */
#include "harness/process.h"
#include "harness/suite.h"

#include <poll.h>

static void run_in_child(void (*run)(const struct side *), const struct side *side)
{
	pid_t pid = fork();
	CHECK(pid >= 0);
	if (pid == 0) {
		run(side);
		_exit(EXIT_SUCCESS);
	}
	int child_status = process_reap(pid, options.patience_us);
	CHECK_EQ(child_status, 0);
}

/* A child lacks the service thread, so what that thread's own variables point to would seem lost. */
static bool exiting_in_child;

int __lsan_is_turned_off(void);
int __lsan_is_turned_off(void)
{
	return exiting_in_child;
}

static void exit_normally(const struct side *side)
{
	(void)side;
	exiting_in_child = true;
	exit(EXIT_SUCCESS);
}

TEST(children_come_and_go_under_traffic)
{
	struct side side;
	struct peer peer;
	peer_connect(&side, &peer);
	for (unsigned round = 0; round < rounds(20); round++) {
		for (unsigned i = 0; i < 2 * SIZE_COUNT; i++)
			post(&side, &peer.side, i % 2 ? READ : WRITE, 0, sizes[i / 2], i, 0);
		run_in_child(exit_normally, &side);
		CHECK_EQ(system("exit 0"), 0);
		for (unsigned i = 0; i < 2 * SIZE_COUNT; i++)
			expect_done(&side, i, sizes[i / 2]);
		peer_echo(&side, &peer, LARGE);
	}
	peer_close(&side, &peer);
}

static void try_inherited_handles(const struct side *side)
{
	DAT_EVENT event;
	CHECK_FAILS(try_send(side, 0, 8, 0, 0), DAT_INVALID_HANDLE);
	CHECK_FAILS(dat_evd_dequeue(side->recv_evd, &event), DAT_INVALID_HANDLE);
	CHECK_FAILS(dat_ep_disconnect(side->ep, DAT_CLOSE_ABRUPT_FLAG), DAT_INVALID_HANDLE);
	CHECK_FAILS(dat_lmr_free(side->memory.lmr), DAT_INVALID_HANDLE);
	CHECK_FAILS(dat_ia_close(side->ia, DAT_CLOSE_ABRUPT_FLAG), DAT_INVALID_HANDLE);
}

TEST(child_cannot_use_or_harm_inherited_handles)
{
	struct side a, b;
	pair_connect(&a, &b);
	for (int i = 0; i < 2048; i++) /* Wins the lock's bias, and with it the fast paths. */
		CHECK_FAILS(dat_evd_dequeue(a.recv_evd, &(DAT_EVENT){0}), DAT_QUEUE_EMPTY);
	run_in_child(try_inherited_handles, &a);
	check_traffic(&a, &b);
	pair_close(&a, &b);
}

static void make_own_pair(const struct side *side)
{
	(void)side;
	struct side a, b;
	pair_connect(&a, &b);
	for (enum op op = SEND; op <= READ; op++)
		transfer(&a, &b, op, 0, LARGE);
	pair_close(&a, &b);
}

TEST(child_may_open_adapters_of_its_own)
{
	REQUIRE(!THREAD_SANITIZED, "ThreadSanitizer allows no new thread in the child of a threaded program");
	struct side a, b;
	pair_connect(&a, &b);
	run_in_child(make_own_pair, &a);
	transfer(&a, &b, WRITE, 0, LARGE);
	pair_close(&a, &b);
}

TEST(programs_that_are_run_inherit_no_descriptor)
{
	const char *count = "exit $(ls /proc/self/fd | wc -l)";
	int before = system(count);
	struct side a, b;
	pair_connect(&a, &b);
	start_listening(&a);
	CHECK_EQ(system(count), before);
	pair_close(&a, &b);
}

/* The child lives until the test closes the control socket. */
static STEP(forks_a_sleeper)
{
	pid_t pid = fork();
	CHECK(pid >= 0);
	if (pid == 0)
		_exit(poll(&(struct pollfd){.fd = CONTROL_FD, .events = POLLRDHUP}, 1, -1) != 1);
}

TEST(death_shows_although_a_child_lives_on)
{
	REQUIRE(!traits.probes, "the child's mappings keep the queue pair alive, and that answers probes");
	struct side side;
	struct peer peer;
	peer_connect(&side, &peer);
	peer_do(&peer, listens, 0);
	peer_do(&peer, forks_a_sleeper, 0);
	peer_echo(&side, &peer, LARGE);
	int lifeline = dup(peer.control);
	peer_kill(&peer);
	expect_end(&side);
	if (traits.software && !options.second_namespace) { /* Nor does the child keep the qualifier. */
		DAT_PSP_HANDLE psp;
		EVENTUALLY(dat_psp_create(side.ia, peer.side.qualifier, side.cr_evd, 0, &psp) == DAT_SUCCESS);
		CHECK_OK(dat_psp_free(psp));
	}
	close(lifeline);
	side_close(&side);
}
