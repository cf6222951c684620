#include "cli/subprocess.h"

#include "base/os/system.h"
#include "cli/output.h"

#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PATIENCE_S = 20, MOST_OUTPUT = 1 << 16 };

static void make_pipe(int ends[2], int flags)
{
	if (pipe2(ends, O_CLOEXEC | flags) != 0)
		err(EXIT_FAILURE, "cannot make a pipe (see ulimit -n)");
}

/* Closes the pipe. A writer that has more to say than we keep gets SIGPIPE. */
static char *drain(int pipe)
{
	char *text = must_have(malloc(MOST_OUTPUT + 1));
	FILE *stream = must_have(fdopen(pipe, "r"));
	text[fread(text, 1, MOST_OUTPUT, stream)] = '\0';
	(void)fclose(stream);
	return text;
}

static _Noreturn void be_child(int (*job)(void *argument), void *argument, int ends[2])
{
	dup2(ends[1], STDOUT_FILENO);
	dup2(ends[1], STDERR_FILENO);
	close(ends[0]);
	close(ends[1]);
	setrlimit(RLIMIT_CORE, &(struct rlimit){0});
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	(void)signal(SIGALRM, SIG_DFL);
	alarm(PATIENCE_S);
	_exit(job(argument));
}

struct child child_start(int (*job)(void *argument), void *argument)
{
	int ends[2];
	make_pipe(ends, 0);
	(void)fflush(stdout);
	(void)signal(SIGCHLD, SIG_DFL); /* An inherited SIG_IGN would lose the status. */
	pid_t child = fork();
	if (child < 0)
		err(EXIT_FAILURE, "cannot start a process (see ulimit -u)");
	if (child == 0)
		be_child(job, argument, ends);
	close(ends[1]);
	return (struct child){child, ends[0]};
}

char *child_output(struct child child)
{
	return drain(child.output);
}

int child_wait(pid_t child)
{
	int status;
	if (waitpid(child, &status, 0) < 0)
		err(EXIT_FAILURE, "waitpid");
	return status;
}

int run_in_child(int (*job)(void *argument), void *argument, char **output)
{
	struct child child = child_start(job, argument);
	*output = child_output(child);
	return child_wait(child.pid);
}

char *describe_death(int status)
{
	if (!WIFSIGNALED(status))
		return NULL;
	if (WTERMSIG(status) == SIGALRM)
		return format("hung for %d s", PATIENCE_S);
	return format("died of SIG%s", sigabbrev_np(WTERMSIG(status)) ?: "RT");
}

void *shared_memory(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	return must_have(memory == MAP_FAILED ? NULL : memory);
}

char *capture_stderr(void (*job)(void *argument), void *argument)
{
	int ends[2];
	make_pipe(ends, O_NONBLOCK);
	int saved = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
	if (saved < 0)
		err(EXIT_FAILURE, "cannot copy a descriptor (see ulimit -n)");
	dup2(ends[1], STDERR_FILENO);
	job(argument);
	dup2(saved, STDERR_FILENO);
	close(saved);
	close(ends[1]);
	return drain(ends[0]);
}

char *next_message(char **output)
{
	static const char prefix[] = "dapple: ";
	char *line;
	while ((line = strsep(output, "\n")) && !*line)
		;
	if (!line || strncmp(line, prefix, strlen(prefix)) != 0)
		return line;
	int origin = 0;
	(void)sscanf(line + strlen(prefix), "%*[^ [][%*[0-9]]: %n", &origin);
	return line + strlen(prefix) + origin;
}

char *cut_cure(char *message)
{
	char *last = NULL;
	for (char *found = message; (found = strstr(found, "; ")); found++)
		last = found;
	if (!last)
		return NULL;
	*last = '\0';
	return last + 2;
}
