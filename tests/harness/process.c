#include "process.h"

#include "check.h"
#include "options.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

pid_t process_start(char *mode, char *name, int control)
{
	posix_spawn_file_actions_t actions;
	CHECK(posix_spawn_file_actions_init(&actions) == 0);
	if (control >= 0)
		CHECK(posix_spawn_file_actions_adddup2(&actions, control, CONTROL_FD) == 0);
	char *arguments[] = {program_invocation_name, mode, options.adapter, name, NULL};
	pid_t pid;
	CHECK_EQ(posix_spawn(&pid, "/proc/self/exe", &actions, NULL, arguments, environ), 0);
	posix_spawn_file_actions_destroy(&actions);
	return pid;
}

static bool has_ended(pid_t pid)
{
	siginfo_t info = {0};
	return waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid;
}

/* A kernel without pidfds is asked each millisecond. */
static bool ends_within(pid_t pid, uint64_t timeout_us)
{
	struct pollfd end = {.fd = (int)syscall(SYS_pidfd_open, pid, 0), .events = POLLIN};
	for (uint64_t deadline = now_us() + timeout_us; !has_ended(pid) && now_us() < deadline;)
		poll(&end, 1, end.fd < 0 ? 1 : (int)(timeout_us / 1000));
	/* ThreadSanitizer did not see it opened, and would take it for an older one. */
	syscall(SYS_close, end.fd);
	return has_ended(pid);
}

int process_reap(pid_t pid, uint64_t timeout_us)
{
	if (!ends_within(pid, timeout_us)) {
		report("watchdog: process %d hangs", pid);
		kill(pid, SIGABRT);
		ends_within(pid, 5000000);
		kill(pid, SIGKILL);
	}
	int status;
	CHECK_EQ(waitpid(pid, &status, 0), pid);
	return status;
}
