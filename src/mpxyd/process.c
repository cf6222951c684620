#include "mpxyd/process.h"

#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum { STOP_TIMEOUT_S = 30, WORKING_THREADS = 3 };

static int waiting_parent = -1;

bool process_detach(void)
{
	int ends[2];
	pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
	if (child < 0) {
		log_error("cannot detach: %s; run with -P", strerror(errno));
		return false;
	}
	close(ends[child ? 1 : 0]);
	if (child)
		exit(read(ends[0], &(char){0}, 1) == 1 ? EXIT_SUCCESS : EXIT_FAILURE);
	waiting_parent = ends[1];
	setsid();
	return true;
}

void make_parent_folder(const char *path)
{
	char copy[PATH_MAX];
	(void)snprintf(copy, sizeof copy, "%s", path);
	const char *folder = dirname(copy);
	if (mkdir(folder, 0755) == 0)
		chmod(folder, 0755); /* Whatever the umask: the socket's own mode says who may connect. */
}

/* -1 if there is none, and 0 for one in another PID namespace. */
static pid_t holder_of(int file)
{
	struct flock lock = {.l_type = F_WRLCK};
	return fcntl(file, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK ? lock.l_pid : -1;
}

/* It may lie in /tmp, where another user could have put anything under its name. */
static int open_own_file(const char *path, int flags)
{
	int file = open(path, flags | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
	struct stat status;
	if (file < 0 || (fstat(file, &status) == 0 &&
	                 (S_ISCHR(status.st_mode) || (status.st_uid == geteuid() && status.st_nlink <= 1))))
		return file;
	close(file);
	errno = EPERM;
	return -1;
}

bool process_lock(const char *path)
{
	make_parent_folder(path);
	for (;;) {
		int file = open_own_file(path, O_RDWR);
		if (file < 0)
			break;
		if (fcntl(file, F_SETLK, &(struct flock){.l_type = F_WRLCK}) != 0) {
			log_error("mpxyd is running already, as process %d; stop it, or set another "
			          "lock_file than %s",
			          holder_of(file), path);
			return false;
		}
		struct stat status;
		if (fstat(file, &status) != 0)
			break;
		if (status.st_nlink == 0) { /* Its last holder removed it meanwhile. */
			close(file);
			continue;
		}
		if (ftruncate(file, 0) != 0 || dprintf(file, "%d\n", getpid()) < 0)
			break;
		return true;
	}
	log_error("cannot write %s: %s; set lock_file or socket_path to a place that this user may write",
	          path, strerror(errno));
	return false;
}

static void interrupt(int signal)
{
	(void)signal;
}

bool process_stop_holder(const char *path)
{
	/* The number in the file could be stale, and by now a stranger's. */
	int file = open(path, O_RDONLY | O_CLOEXEC);
	pid_t holder = file < 0 ? -1 : holder_of(file);
	if (holder <= 0) {
		log_error("mpxyd is not running here: no process holds %s", path);
		return false;
	}
	if (kill(holder, SIGTERM) != 0) {
		log_error("cannot stop process %d: %s", holder, strerror(errno));
		return false;
	}
	/* The lock ends with the process. */
	sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, NULL);
	alarm(STOP_TIMEOUT_S);
	bool ended = fcntl(file, F_SETLKW, &(struct flock){.l_type = F_RDLCK}) == 0;
	if (!ended)
		log_error("process %d has not ended after %d s", holder, STOP_TIMEOUT_S);
	return ended;
}

int process_open_log(const char *name)
{
	int log = strcasecmp(name, "stdout") == 0   ? dup(STDOUT_FILENO)
	          : strcasecmp(name, "stderr") == 0 ? dup(STDERR_FILENO)
	                                            : open_own_file(name, O_WRONLY | O_APPEND);
	if (log < 0)
		log_error("cannot write %s: %s; set log_file to stderr or to a file, not a link, that this "
		          "user may write",
		          name, strerror(errno));
	return log;
}

bool process_pin(const struct config *config)
{
	if (!config->affinity || !config->first_core)
		return true;
	cpu_set_t cores;
	CPU_ZERO(&cores);
	for (uint32_t i = 0; i < (config->affinity == 1 ? WORKING_THREADS : 1); i++)
		CPU_SET(config->first_core + i, &cores);
	bool pinned = sched_setaffinity(0, sizeof cores, &cores) == 0;
	if (!pinned)
		log_error("cannot run on core %u: %s; correct mcm_affinity_base_mic", config->first_core,
		          strerror(errno));
	return pinned;
}

static void notify_systemd(const char *state)
{
	const char *path = secure_getenv("NOTIFY_SOCKET");
	struct sockaddr_un name = {.sun_family = AF_UNIX};
	if (!path || !memccpy(name.sun_path, path, '\0', sizeof name.sun_path))
		return;
	if (*path == '@')
		*name.sun_path = '\0';
	int notifier = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path));
	if (sendto(notifier, state, strlen(state), 0, (struct sockaddr *)&name, size) < 0)
		log_error("cannot report readiness to %s: %s", path, strerror(errno));
	close(notifier);
}

void process_announce(int log)
{
	dup2(log, STDERR_FILENO);
	close(log);
	notify_systemd("READY=1");
	if (waiting_parent < 0)
		return;
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	dup2(null, STDIN_FILENO);
	dup2(null, STDOUT_FILENO);
	close(null);
	if (write(waiting_parent, "", 1) != 1)
		log_error("the process that started mpxyd has gone");
	close(waiting_parent);
}
