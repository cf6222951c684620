/* Programs that spin on their EVDs, with more of them than there are cores. */
#include "suite.h"

#include <sched.h>
#include <sys/syscall.h>

enum { POLLS = 10000 };

static _Thread_local unsigned yields;
static _Thread_local enum { REAL, TAKEN, DECLINED } offers;

/* Stands in for libc's, also in the library. */
int sched_yield(void)
{
	yields++;
	if (offers == TAKEN)
		sleep_us(10);
	return offers == REAL ? (int)syscall(SYS_sched_yield) : 0;
}

static unsigned count_yields(bool core_is_wanted)
{
	struct side a, b;
	pair_connect(&a, &b);
	check_traffic(&a, &b);
	offers = core_is_wanted ? TAKEN : DECLINED;
	yields = 0;
	for (int i = 0; i < POLLS; i++)
		expect_empty(a.recv_evd);
	unsigned counted = yields;
	note("%u yields", counted);
	offers = REAL;
	pair_close(&a, &b);
	return counted;
}

/* Each of these polls is a system call. A thousand in a row would keep the peer from the core for long. */
TEST(empty_polls_of_a_socket_soon_give_up_the_core)
{
	unsigned count = count_yields(true);
	CHECK(count >= POLLS / 200 && count <= POLLS / 10);
}

TEST(core_that_nobody_wants_is_offered_less_often)
{
	unsigned count = count_yields(false);
	CHECK(count >= POLLS / 2000 && count <= POLLS / 60);
}
