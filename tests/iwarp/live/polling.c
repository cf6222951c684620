/* Programs that spin on their EVDs, with more of them than there are cores. */
#include "suite.h"

#include <sched.h>
#include <sys/syscall.h>

enum { POLLS = 10000 };

static _Thread_local unsigned yields;
static _Thread_local bool core_is_wanted;

/* Stands in for libc's, also in the library. */
int sched_yield(void)
{
	yields++;
	if (!core_is_wanted)
		return 0;
	for (uint64_t start = now_us(); now_us() - start < 10;)
		syscall(SYS_sched_yield);
	return 0;
}

static unsigned yields_in_empty_polls(void)
{
	struct side a, b;
	pair_connect(&a, &b);
	check_traffic(&a, &b);
	yields = 0;
	for (int i = 0; i < POLLS; i++)
		expect_empty(a.recv_evd);
	unsigned count = yields;
	pair_close(&a, &b);
	note("%u yields", count);
	return count;
}

/* Each of these polls is a system call. A thousand in a row would keep the peer from the core for long. */
TEST(empty_polls_of_a_socket_soon_give_up_the_core)
{
	core_is_wanted = true;
	unsigned count = yields_in_empty_polls();
	CHECK(count >= POLLS / 200 && count <= POLLS / 10);
}

TEST(core_that_nobody_takes_is_offered_seldom)
{
	unsigned count = yields_in_empty_polls();
	CHECK(count >= POLLS / 1000 && count <= POLLS / 50);
}
