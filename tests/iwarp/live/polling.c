/* Programs that spin on their EVDs, with more of them than there are cores. */
#include "suite.h"

#include <sched.h>
#include <sys/syscall.h>

enum { POLLS = 10000 };

static _Thread_local unsigned yields;

/* Stands in for libc's, also in the library. */
int sched_yield(void)
{
	yields++;
	return (int)syscall(SYS_sched_yield);
}

/* Each of these polls is a system call. A thousand in a row would keep the peer from the core for long. */
TEST(empty_polls_of_a_socket_soon_give_up_the_core)
{
	struct side a, b;
	pair_connect(&a, &b);
	check_traffic(&a, &b);
	yields = 0;
	for (int i = 0; i < POLLS; i++)
		expect_empty(a.recv_evd);
	note("%u yields", yields);
	CHECK(yields >= POLLS / 200 && yields <= POLLS / 10);
	pair_close(&a, &b);
}
