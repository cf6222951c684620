#include "process.h"

#include "check.h"
#include "options.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/pidfd.h>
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

int process_reap(pid_t pid, uint64_t timeout_us)
{
	struct pollfd end = {.fd = pidfd_open(pid, 0), .events = POLLIN};
	CHECK(end.fd >= 0);
	if (poll(&end, 1, (int)(timeout_us / 1000)) == 0) {
		report("watchdog: process %d hangs", pid);
		kill(pid, SIGABRT);
		poll(&end, 1, 5000);
		kill(pid, SIGKILL);
	}
	syscall(SYS_close,
	        end.fd); /* ThreadSanitizer did not see it opened, and would take it for an older one. */
	int status;
	CHECK_EQ(waitpid(pid, &status, 0), pid);
	return status;
}
