/* Under a batch system's limits, and among containers. */
#include "harness/suite.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/resource.h>

TEST(any_file_size_limit_that_holds_one_connection_is_enough)
{
	static const size_t limits[] = {MIB, 100 * KIB, 20 * KIB};
	enum { CONNECTIONS = 70 };
	for (size_t i = 0; i < COUNT_OF(limits); i++) {
		note("%zu bytes", limits[i]);
		struct rlimit before;
		CHECK(getrlimit(RLIMIT_FSIZE, &before) == 0);
		CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){limits[i], before.rlim_max}) == 0);
		struct side a, b, ends[CONNECTIONS][2];
		pair_connect(&a, &b);
		for (size_t j = 0; j < CONNECTIONS; j++) {
			ends[j][0] = sibling_of(&a);
			ends[j][1] = sibling_of(&b);
			pair_join(&ends[j][0], &ends[j][1]);
			transfer(&ends[j][0], &ends[j][1], j % 3, 0, sizes[j % SIZE_COUNT]);
		}
		for (size_t j = 0; j < CONNECTIONS; j++) {
			pair_part(&ends[j][0], &ends[j][1]);
			free_ep(&ends[j][0]);
			free_ep(&ends[j][1]);
		}
		pair_close(&a, &b);
		CHECK(setrlimit(RLIMIT_FSIZE, &before) == 0);
	}
}

static size_t shared_address_space(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	CHECK(maps);
	size_t sum = 0;
	for (char line[512], *end; fgets(line, sizeof line, maps);) {
		size_t start = strtoul(line, &end, 16);
		if (strstr(line, "/memfd:dapple"))
			sum += strtoul(end + 1, NULL, 16) - start;
	}
	fclose(maps);
	return sum;
}

TEST(a_peer_takes_little_address_space_though_each_side_calls_the_other)
{
	struct side side;
	struct peer peers[8];
	side_open(&side, false);
	start_listening(&side);
	size_t before = shared_address_space();
	struct side ends[COUNT_OF(peers)];
	for (size_t i = 0; i < COUNT_OF(peers); i++) {
		ends[i] = sibling_of(&side);
		peer_start(&peers[i], &ends[i]);
		for (int turn = 0; turn < 2; turn++) {
			options.seed++; /* Which decides who listens. */
			if (turn) {
				peer_part(&ends[i], &peers[i]);
				peer_rejoin(&ends[i], &peers[i]);
			} else {
				peer_join(&ends[i], &peers[i]);
			}
			peer_echo(&ends[i], &peers[i], 8 * KIB);
		}
	}
	CHECK(shared_address_space() - before < COUNT_OF(peers) * 3 * MIB / 2);
	for (size_t i = 0; i < COUNT_OF(peers); i++) {
		peer_part(&ends[i], &peers[i]);
		peer_finish(&peers[i]);
		free_ep(&ends[i]);
	}
	side_close(&side);
}

static void start_in_own_namespace(struct peer *peer, const struct side *partner)
{
	int own = open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC);
	REQUIRE_MACHINE(unshare(CLONE_NEWPID) == 0, "only root may make a PID namespace");
	peer_start(peer, partner);
	CHECK(setns(own, CLONE_NEWPID) == 0);
	close(own);
}

static struct side second_end;

static STEP(connects_a_second_endpoint)
{
	second_end = sibling_of(self);
	start_connecting(&second_end, other);
}

static STEP(uses_the_second_endpoint)
{
	expect_established(&second_end);
	post(&second_end, other, WRITE, 0, LARGE, 0, 0);
	expect_done(&second_end, 0, LARGE);
	free_ep(&second_end);
}

TEST(stopped_peer_in_one_sibling_namespace_does_not_hold_up_a_call_to_another)
{
	REQUIRE(!SANITIZED, "a sanitizer finds its threads by the host's /proc");
	struct peer caller, stopped = {0}, wanted;
	start_in_own_namespace(&caller, &stopped.side);
	start_in_own_namespace(&stopped, &caller.side);
	start_in_own_namespace(&wanted, &caller.side);
	peer_do(&stopped, listens, 0);
	peer_do(&wanted, listens, 0);
	peer_do(&caller, connects, 0);
	peer_do(&stopped, accepts, 0);
	peer_do(&caller, sees_event, DAT_CONNECTION_EVENT_ESTABLISHED);
	peer_do(&stopped, sees_event, DAT_CONNECTION_EVENT_ESTABLISHED);

	peer_stop(&stopped);
	caller.partner = &wanted.side;
	peer_do(&caller, connects_a_second_endpoint, 0);
	peer_do(&wanted, accepts, 0);
	peer_do(&wanted, sees_event, DAT_CONNECTION_EVENT_ESTABLISHED);
	peer_do(&caller, uses_the_second_endpoint, 0);
	peer_do(&wanted, sees_end, 0);
	peer_finish(&wanted);
	peer_kill(&stopped);
	peer_kill(&caller);
}
