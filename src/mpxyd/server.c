#include "mpxyd/server.h"

#include "base/log.h"
#include "base/os/fd.h"
#include "base/os/system.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { READER_TIMEOUT_S = 1, DAEMON_TIMEOUT_S = 10, LINGER_NS = 1000000 };

/* The configuration has left room for the suffix. */
static struct sockaddr_un name_of(const struct config *config, const char *suffix)
{
	struct sockaddr_un name = {.sun_family = AF_UNIX};
	memcpy(mempcpy(name.sun_path, config->socket_path, strlen(config->socket_path)), suffix,
	       strlen(suffix));
	return name;
}

/* Only a socket, and only one that nobody listens on. */
static void remove_if_stale(const struct sockaddr_un *name, int type)
{
	struct stat status;
	if (lstat(name->sun_path, &status) != 0 || !S_ISSOCK(status.st_mode))
		return;
	int probe = socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (connect(probe, (const struct sockaddr *)name, sizeof *name) != 0 && errno == ECONNREFUSED)
		unlink(name->sun_path);
	close(probe);
}

static void interrupt(int signal)
{
	(void)signal;
}

/*
 * Sockets that the client has passed are closed with its own, by this thread, and with SO_LINGER that lasts
 * as long as the client likes. Only a signal cuts it short.
 */
void server_hang_up(int socket)
{
	struct sigevent event = {
		.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGALRM, ._sigev_un._tid = gettid()};
	const struct timespec moment = {.tv_nsec = LINGER_NS};
	sigset_t alarm, before;
	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt, .sa_flags = SA_RESTART}, NULL);
	pthread_sigmask(SIG_UNBLOCK, &alarm, &before);
	timer_t timer;
	bool timed = timer_create(CLOCK_MONOTONIC, &event, &timer) == 0;
	if (timed)
		timer_settime(timer, 0, &(struct itimerspec){moment, moment}, NULL);
	fd_close(socket);
	if (timed)
		timer_delete(timer);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void close_listener(const struct listening_socket *listener)
{
	unlink(listener->name.sun_path);
	server_hang_up(listener->socket);
}

static bool open_listener(struct listening_socket *listener, int type, mode_t mode, gid_t group,
                          uint32_t backlog)
{
	const char *path = listener->name.sun_path;
	remove_if_stale(&listener->name, type);
	listener->socket = socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (listener->socket < 0 ||
	    bind(listener->socket, (struct sockaddr *)&listener->name, sizeof listener->name) != 0) {
		log_error("cannot make the socket %s: %s; set another socket_path", path,
		          errno == EADDRINUSE ? "a daemon or a file has that name" : strerror(errno));
		return false;
	}
	/* Nobody can connect before the listen(). */
	if (lchown(path, (uid_t)-1, group) == 0 && chmod(path, mode) == 0 &&
	    listen(listener->socket, (int)backlog) == 0)
		return true;
	log_error("cannot open %s to group %u: %s; set socket_group to one of this user's", path, group,
	          strerror(errno));
	close_listener(listener);
	return false;
}

bool server_open(struct server *server, const struct config *config)
{
	*server = (struct server){
		.clients.name = name_of(config, ""),
		.status.name = name_of(config, STATUS_SUFFIX),
		.spare = open("/dev/null", O_RDONLY | O_CLOEXEC),
	};
	if (!open_listener(&server->status, SOCK_STREAM, 0600, getegid(), SOMAXCONN))
		return false;
	if (open_listener(&server->clients, SOCK_SEQPACKET, config->socket_mode, config->socket_group,
	                  config->backlog))
		return true;
	close_listener(&server->status);
	return false;
}

void server_close(struct server *server)
{
	close_listener(&server->clients);
	close_listener(&server->status);
}

static void tell_status(struct relay *relay, int reader)
{
	char *text = NULL;
	size_t size;
	FILE *stream = open_memstream(&text, &size);
	if (stream)
		relay_describe(relay, stream);
	setsockopt(reader, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = READER_TIMEOUT_S},
	           sizeof(struct timeval));
	if (stream && fclose(stream) == 0)
		send(reader, text, size, MSG_NOSIGNAL);
	free(text);
	close(reader);
}

static void answer(struct server *server, const struct listening_socket *listener, struct relay *relay,
                   void (*serve)(struct relay *relay, int caller))
{
	int caller = accept4(listener->socket, NULL, NULL, SOCK_CLOEXEC);
	if (caller >= 0) {
		serve(relay, caller);
	} else if (errno == EMFILE || errno == ENFILE) {
		log_error("refusing a caller: %s; raise the daemon's limit (ulimit -n)", strerror(errno));
		close(server->spare);
		server_hang_up(accept4(listener->socket, NULL, NULL, SOCK_CLOEXEC));
		server->spare = open("/dev/null", O_RDONLY | O_CLOEXEC);
	}
}

void server_run(struct server *server, struct relay *relay, int signals)
{
	enum { SIGNALS, CLIENTS, STATUS, WATCHED };
	struct pollfd watched[WATCHED] = {
		[SIGNALS] = {.fd = signals, .events = POLLIN},
		[CLIENTS] = {.fd = server->clients.socket, .events = POLLIN},
		[STATUS] = {.fd = server->status.socket, .events = POLLIN},
	};
	while (!watched[SIGNALS].revents) {
		if (poll(watched, WATCHED, -1) <= 0)
			continue;
		if (watched[CLIENTS].revents)
			answer(server, &server->clients, relay, relay_admit);
		if (watched[STATUS].revents)
			answer(server, &server->status, relay, tell_status);
	}
}

bool server_print_status(const struct config *config)
{
	struct sockaddr_un name = name_of(config, STATUS_SUFFIX);
	int daemon = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	const struct timeval patience = {.tv_sec = DAEMON_TIMEOUT_S};
	setsockopt(daemon, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
	setsockopt(daemon, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
	ssize_t size = connect(daemon, (struct sockaddr *)&name, sizeof name);
	char text[4096];
	while (size >= 0 && (size = read(daemon, text, sizeof text)) > 0)
		(void)fwrite(text, 1, (size_t)size, stdout);
	if (size < 0)
		log_error("cannot ask mpxyd at %s: %s", name.sun_path,
		          errno == EAGAIN   ? "it does not answer"
		          : errno == EACCES ? "only its own user and root may"
		          : errno == ENOENT || errno == ECONNREFUSED
		                  ? "it is not running; start it, or give its file with -O"
		                  : strerror(errno));
	close(daemon);
	return size == 0 && fflush(stdout) == 0;
}
