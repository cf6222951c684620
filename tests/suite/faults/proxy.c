/* The same for mpxyd: its own calls, and those of the library beneath it. */
#include "../../mcm/daemon.h"
#include "harness/process.h"
#include "scenarios.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static struct daemon proxy;
static struct footprint idle;

static bool has_idle_footprint(void)
{
	struct footprint now = daemon_footprint(&proxy);
	return now.descriptors <= idle.descriptors && now.threads <= idle.threads &&
	       now.shared_mappings <= idle.shared_mappings;
}

static void expect_idle(void)
{
	expect_nothing_held(&proxy);
	EVENTUALLY(has_idle_footprint());
}

static void serve(bool persistent)
{
	int plan = plan_for_children();
	daemon_start(&proxy, "");
	expect_service(); /* Its adapter starts a thread. */
	expect_nothing_held(&proxy);
	idle = daemon_footprint(&proxy);
	fail_each_call(use_a_connection, persistent, expect_idle);
	daemon_finish(&proxy);
	stop_planning_for_children(plan);
}

TEST(daemon_serves_on_after_any_one_failure)
{
	serve(false);
}

TEST(daemon_serves_on_after_lasting_failure_from_any_point)
{
	serve(true);
}

/* Returns whether it succeeded. */
static bool command(char *flag)
{
	char file[64];
	snprintf(file, sizeof(file), "%s/conf", proxy.folder);
	posix_spawn_file_actions_t quiet;
	posix_spawn_file_actions_init(&quiet);
	posix_spawn_file_actions_addopen(&quiet, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
	pid_t pid;
	CHECK_EQ(posix_spawn(&pid, MPXYD, &quiet, NULL, (char *[]){"mpxyd", "-O", file, flag, NULL}, environ),
	         0);
	posix_spawn_file_actions_destroy(&quiet);
	int status = process_reap(pid, options.patience_us);
	CHECK(WIFEXITED(status));
	return status == 0;
}

/* Returns whether a call failed. */
static bool start_ask_and_stop(unsigned nth, bool persistent)
{
	plan_fault(nth, persistent);
	bool started = command(NULL), answered = started && command("-s"), stopped = started && command("-k");
	bool failed = a_call_has_failed();
	plan_fault(0, false);
	if (started && !stopped)
		command("-k");

	int status = 0;
	pid_t detached;
	EVENTUALLY((detached = waitpid(-1, &status, WNOHANG)) != 0);
	CHECK_EQ(status, started || detached < 0 ? 0 : W_EXITCODE(EXIT_FAILURE, 0));
	CHECK(failed || (answered && stopped));
	return failed;
}

TEST(daemon_starts_and_stops_or_gives_up_cleanly)
{
	/* So that a sanitizer's report does not pass for giving up. */
	CHECK(setenv("ASAN_OPTIONS", "abort_on_error=1", true) == 0);
	CHECK(setenv("UBSAN_OPTIONS", "abort_on_error=1", true) == 0);
	CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
	int plan = plan_for_children();
	daemon_start(&proxy, "log_file stderr\n");
	daemon_signal(&proxy, SIGTERM);
	unsetenv("NOTIFY_SOCKET");
	for (int persistent = 0; persistent < 2; persistent++) {
		unsigned nth = 1;
		for (; note("failing call %u", nth), start_ask_and_stop(nth, persistent); nth++)
			;
		report("failed each of %u calls", nth - 1);
		CHECK(nth > 10);
	}
	daemon_finish(&proxy);
	stop_planning_for_children(plan);
}
