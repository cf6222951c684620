/* Usage: card PROFILE COMMAND... Runs the command with a simulated RDMA card, and exits with its status. */
#include "card.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum { RETRY_MS = 1 };

struct client {
	int fd;
	struct channel *channel; /* NULL if it carries calls. */
};

const struct profile *profile;
_Atomic uint32_t *completion_counts;

static int epoll_fd;

static int must(int result, const char *what)
{
	if (result < 0)
		err(EXIT_FAILURE, "%s", what);
	return result;
}

static void watch(struct client *client)
{
	struct epoll_event event = {.events = EPOLLIN, .data.ptr = client};
	must(epoll_ctl(epoll_fd, EPOLL_CTL_ADD, client->fd, &event), "epoll_ctl");
}

static void admit(int listener)
{
	struct client *client = calloc(1, sizeof *client);
	if (!client)
		err(EXIT_FAILURE, "client");
	client->fd = must(accept4(listener, NULL, NULL, SOCK_CLOEXEC), "accept");
	watch(client);
} /* NOLINT(clang-analyzer-unix.Malloc): the epoll set has it. */

static void serve(struct client *client)
{
	struct call call;
	if (recv(client->fd, &call, sizeof call, 0) != sizeof call) {
		if (client->channel)
			channel_close(client->channel);
		close(client->fd);
		free(client);
		return;
	}
	if (call.verb == OPEN_CHANNEL) {
		struct ucred peer;
		must(getsockopt(client->fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}),
		     "peer");
		client->channel = channel_open(client->fd, peer.pid, &call);
	} else {
		call.error = object_serve(&call);
	}
	send(client->fd, &call, sizeof call, MSG_NOSIGNAL);
}

static void share_counts(const char *path)
{
	const size_t size = MOST_HANDLES * sizeof *completion_counts;
	int fd = must(open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600), path);
	must(ftruncate(fd, (off_t)size), path);
	completion_counts = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (completion_counts == MAP_FAILED)
		err(EXIT_FAILURE, "%s", path);
	close(fd);
}

/* The command is a child, as Yama lets a process reach only the memory of its descendants. */
static pid_t start(char **command, const char *socket_path)
{
	pid_t child = must(fork(), "fork");
	if (child)
		return child;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	setenv(SOCKET_VARIABLE, socket_path, true);
	setenv(PROFILE_VARIABLE, profile->name, true);
	setenv("LD_PRELOAD", DRIVER, true);
	setenv("LD_LIBRARY_PATH", LIBRARIES, true); /* A sanitizer's dlopen() would find the old providers. */
	setenv("DAT_OVERRIDE", DAT_CONF, true);
	setenv("ASAN_OPTIONS", "verify_asan_link_order=0", true);
	execvp(command[0], command);
	err(EXIT_FAILURE, "%s", command[0]);
}

static void serve_until(struct client *listener, struct client *end)
{
	epoll_fd = must(epoll_create1(EPOLL_CLOEXEC), "epoll");
	watch(listener);
	watch(end);
	for (;;) {
		struct epoll_event event;
		if (epoll_wait(epoll_fd, &event, 1, queues_run() ? RETRY_MS : -1) != 1)
			continue;
		if (event.data.ptr == end)
			return;
		if (event.data.ptr == listener)
			admit(listener->fd);
		else
			serve(event.data.ptr);
	}
}

int main(int argc, char **argv)
{
	if (argc < 3 || !(profile = profile_named(argv[1])))
		errx(EXIT_FAILURE, "usage: card PROFILE COMMAND...; profiles.c has the profiles");
	char folder[] = "/tmp/card-XXXXXX", counts[PATH_MAX];
	if (!mkdtemp(folder))
		err(EXIT_FAILURE, "%s", folder);
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	snprintf(address.sun_path, sizeof address.sun_path, "%s/socket", folder);
	snprintf(counts, sizeof counts, "%s" COUNTS_SUFFIX, address.sun_path);
	share_counts(counts);
	static struct client listener, end;
	listener.fd = must(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), "socket");
	must(bind(listener.fd, (struct sockaddr *)&address, sizeof address), address.sun_path);
	must(listen(listener.fd, SOMAXCONN), "listen");

	pid_t child = start(argv + 2, address.sun_path);
	struct rlimit files;
	getrlimit(RLIMIT_NOFILE, &files);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
	end.fd = must(pidfd_open(child, 0), "pidfd_open");
	serve_until(&listener, &end);

	int status;
	waitpid(child, &status, 0);
	unlink(counts);
	unlink(address.sun_path);
	rmdir(folder);
	return breaches || !WIFEXITED(status) ? EXIT_FAILURE : WEXITSTATUS(status);
}
