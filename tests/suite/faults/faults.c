/* Fails each of the library's allocations and system calls in turn, from there on and then once. */
#include "scenarios.h"

#include "harness/process.h"

#include <sys/wait.h>

static void sweep(scenario *run)
{
	fail_each_call(run, true, NULL); /* Includes the calls that fill the library's caches. */
	struct usage before = usage_now();
	fail_each_call(run, false, NULL);
	expect_flat(before);
}

TEST(connection_survives_any_failure)
{
	sweep(use_a_connection);
}

TEST(datagrams_survive_any_failure)
{
	sweep(use_datagrams);
}

TEST(rarer_calls_survive_any_failure)
{
	sweep(use_the_rarer_calls);
}

static bool list_and_open(void)
{
	static DAT_PROVIDER_INFO info;
	DAT_COUNT count;
	DAT_RETURN listed = dat_registry_list_providers(1, &count, (DAT_PROVIDER_INFO *[]){&info});
	if (listed != DAT_SUCCESS)
		CHECK_FAILS(listed, DAT_INSUFFICIENT_RESOURCES);
	DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia;
	if (dat_ia_open("from-the-file", 8, &async, &ia) != DAT_SUCCESS)
		return false;
	CHECK_OK(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG));
	return listed == DAT_SUCCESS;
}

/* Some things are done once in a process, so each failure needs a new one. Returns whether one came. */
static bool fail_in_first_open(unsigned nth, bool persistent)
{
	enum { NONE_LEFT = 3 };
	fflush(stdout);
	pid_t child = fork();
	if (child == 0) {
		struct usage before = usage_now();
		plan_fault(nth, persistent);
		bool opened = list_and_open(), failed = a_call_has_failed();
		plan_fault(0, false);
		CHECK(opened || (failed && list_and_open()));
		expect_released(before);
		exit(failed ? EXIT_SUCCESS : NONE_LEFT);
	}
	int status = process_reap(child, options.patience_us);
	CHECK(status == 0 || status == W_EXITCODE(NONE_LEFT, 0));
	return status == 0;
}

TEST(failure_in_the_first_open_is_not_remembered)
{
	REQUIRE(!THREAD_SANITIZED, "ThreadSanitizer cannot follow a fork");
	CHECK(setenv("DAT_OVERRIDE", DAT_CONF, true) == 0);
	for (int persistent = 0; persistent < 2; persistent++) {
		unsigned nth = 1;
		for (; note("failing call %u", nth), fail_in_first_open(nth, persistent); nth++)
			;
		report("failed each of %u calls", nth - 1);
		CHECK(nth > 10);
	}
}
