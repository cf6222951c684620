/* What has reached the process is placed before its key is freed, however many connections there are. */
#include "harness/suite.h"

#include <dirent.h>
#include <netinet/in.h>
#include <sched.h>

/* More doorbells than a socket holds, and more sockets than one look at them lists. */
enum { CONNECTIONS = 400, EACH = 1024 };

static struct side ends[CONNECTIONS][2];

/* On one core, a service thread of this kind does not displace the program when it is woken. */
static void put_other_threads_last(void)
{
	cpu_set_t one;
	CPU_ZERO(&one);
	CPU_SET((size_t)sched_getcpu(), &one);
	DIR *tasks = opendir("/proc/self/task");
	CHECK(tasks);
	for (const struct dirent *task; (task = readdir(tasks));) {
		pid_t thread = (pid_t)strtol(task->d_name, NULL, 10);
		if (thread)
			sched_setaffinity(thread, sizeof one, &one);
		if (thread && thread != getpid())
			sched_setscheduler(thread, SCHED_BATCH, &(struct sched_param){0});
	}
	closedir(tasks);
}

/* Before Linux 6.5, a busy core may leave packets queued after their send. This one queues behind them. */
static void await_loopback(void)
{
	struct sockaddr_in own = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	char byte = 0;
	CHECK(fd >= 0 && bind(fd, (struct sockaddr *)&own, sizeof own) == 0);
	CHECK(getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof own}) == 0);
	CHECK_EQ(sendto(fd, &byte, 1, 0, (struct sockaddr *)&own, sizeof own), 1);
	CHECK_EQ(recv(fd, &byte, 1, 0), 1);
	close(fd);
}

TEST(writes_are_placed_before_a_free_however_many_connections_and_frees_there_are)
{
	REQUIRE(traits.software && !traits.proxied && !traits.posts_linger,
	        "elsewhere a post does not show that its bytes have arrived");
	struct side a, b;
	pair_open(&a, &b);
	for (size_t i = 0; i < CONNECTIONS; i++) {
		ends[i][0] = sibling_of(&a);
		ends[i][1] = sibling_of(&b);
		pair_join(&ends[i][0], &ends[i][1]);
	}
	put_other_threads_last();

	for (unsigned round = 0; round < 20; round++) {
		size_t writers = round % 4 ? 1 : CONNECTIONS;
		note("round %u", round);
		struct region spare = new_region(&b, b.memory.bytes + MIB, KIB, ALL_RIGHTS);
		fill(a.memory.bytes, writers * EACH, round);
		CHECK_OK(dat_lmr_free(spare.lmr));
		for (size_t i = 0; i < writers; i++)
			post(&ends[(i + round) % CONNECTIONS][0], &b, WRITE, i * EACH, EACH, 0, 0);
		await_loopback();
		CHECK_OK(dat_lmr_free(b.memory.lmr));
		check_filled(b.memory.bytes, writers * EACH, round);
		for (size_t i = 0; i < writers; i++)
			CHECK_EQ(next_completion(a.request_evd).status, DAT_DTO_SUCCESS);
		b.memory = new_region(&b, b.memory.bytes, MEMORY_SIZE, ALL_RIGHTS);
	}

	for (size_t i = 0; i < CONNECTIONS; i++) {
		pair_part(&ends[i][0], &ends[i][1]);
		free_ep(&ends[i][0]);
		free_ep(&ends[i][1]);
	}
	pair_close(&a, &b);
}
