/* The library's threads in a Fortran job: a huge `ulimit -s`, a modest `ulimit -v`, and large thread-local
 * arrays. */
#include "harness/suite.h"

#include <sys/mman.h>
#include <sys/resource.h>

static _Thread_local volatile char thread_private[24 * MIB];
static atomic_bool agent_has_run;

static void use_much_stack(DAT_PVOID argument, DAT_EVD_HANDLE evd)
{
	(void)argument;
	(void)evd;
	volatile char automatic[7 * MIB];
	for (size_t end = sizeof automatic; end; end -= KIB)
		automatic[end - 1] = thread_private[end - 1];
	agent_has_run = true;
}

static rlim_t limit_of(__rlimit_resource_t resource)
{
	struct rlimit limit;
	CHECK(getrlimit(resource, &limit) == 0);
	return limit.rlim_cur;
}

TEST(threads_start_whatever_the_stack_limit_and_have_room)
{
	CHECK(limit_of(RLIMIT_STACK) > limit_of(RLIMIT_AS));
	struct side a, b;
	pair_connect(&a, &b);
	check_traffic(&a, &b);

	DAT_CNO_HANDLE cno;
	DAT_EVD_HANDLE evd;
	CHECK_OK(dat_cno_create(a.ia, (DAT_OS_WAIT_PROXY_AGENT){NULL, use_much_stack}, &cno));
	CHECK_OK(dat_evd_create(a.ia, 8, cno, DAT_EVD_SOFTWARE_FLAG, &evd));
	post_software_event(evd, 0);
	EVENTUALLY(agent_has_run);
	CHECK_OK(dat_evd_free(evd));
	CHECK_OK(dat_cno_free(cno));
	pair_close(&a, &b);
}

/* Takes the address space in steps, and then gives `spare` bytes of it back. */
static void leave_only(size_t spare)
{
	const int flags = MAP_PRIVATE | MAP_ANONYMOUS;
	void *kept = mmap(NULL, spare, PROT_NONE, flags, -1, 0);
	CHECK(kept != MAP_FAILED);
	while (mmap(NULL, MIB, PROT_NONE, flags, -1, 0) != MAP_FAILED)
		continue;
	munmap(kept, spare);
}

/* glibc wants 64 MiB for each thread's arena. */
TEST(service_threads_need_no_arena)
{
	struct side a, b;
	pair_open(&a, &b);
	leave_only(2 * (sizeof thread_private + 8 * MIB) + 16 * MIB);
	pair_join(&a, &b);
	check_traffic(&a, &b);
	pair_close(&a, &b);
}

TEST(thread_that_cannot_start_names_the_limits)
{
	struct side side;
	side_open(&side, false);
	int log = memfd_create("log", 0), before = dup(STDERR_FILENO);
	leave_only(4 * MIB);
	dup2(log, STDERR_FILENO);
	DAT_RETURN status =
		dat_psp_create_any(side.ia, &side.qualifier, side.cr_evd, DAT_PSP_CONSUMER_FLAG, &side.psp);
	dup2(before, STDERR_FILENO);
	CHECK_FAILS(status, DAT_INSUFFICIENT_RESOURCES);
	char text[256] = "";
	CHECK(pread(log, text, sizeof text - 1, 0) > 0 && strstr(text, "cannot start a thread") &&
	      strstr(text, "ulimit -v"));
	close(log);
	close(before);
	side_close(&side);
}
