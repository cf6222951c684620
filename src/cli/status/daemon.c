/* mpxyd's counters, from its status socket. */
#include "base/os/clock.h"
#include "base/settings.h"
#include "cli/output.h"
#include "cli/status/status.h"
#include "mpxyd/config.h"

#include <errno.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

enum { MOST_TEXT = 16 << 20, ANSWER_TIMEOUT_S = 5 };

/* Gives a socket on which no call blocks for longer than that, or -1 and errno. */
static int connect_to(const char *path, struct ucred *owner)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	const struct timeval patience = {.tv_sec = ANSWER_TIMEOUT_S};
	errno = ENAMETOOLONG;
	int connection = memccpy(address.sun_path, path, '\0', sizeof address.sun_path)
	                         ? socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)
	                         : -1;
	if (connection < 0)
		return -1;
	(void)setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
	(void)setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
	if (connect(connection, (struct sockaddr *)&address, sizeof address) == 0 &&
	    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, owner, &(socklen_t){sizeof *owner}) == 0)
		return connection;
	close(connection);
	return -1;
}

/* "name value name value" */
static void add_pairs(json_t *object, char *line)
{
	for (char *name; (name = strsep(&line, " ")) && line;) {
		char *end, *value = strsep(&line, " ");
		long long number = strtoll(value, &end, 10);
		json_object_set_new(object, name, *value && !*end ? json_integer(number) : json_text(value));
	}
}

static void add_lines(json_t *daemon, char *text)
{
	static const char client_prefix[] = "client ";
	json_t *counters = json_object(), *clients = json_array();
	for (char *line; (line = strsep(&text, "\n"));) {
		if (strncmp(line, client_prefix, strlen(client_prefix)) != 0) {
			add_pairs(counters, line);
			continue;
		}
		json_t *client = json_object();
		add_pairs(client, line + strlen(client_prefix));
		json_array_append_new(clients, client);
	}
	json_merge(daemon, json_pack("{so so}", "counters", counters, "clients", clients));
}

/* Returns an errno. */
static int hear_daemon(int connection, json_t *daemon)
{
	OWNED_TEXT text = must_have(malloc(MOST_TEXT + 1));
	uint64_t deadline = now_ns() + ANSWER_TIMEOUT_S * NS_PER_S;
	size_t size = 0;
	for (ssize_t more; (more = read(connection, text + size, MOST_TEXT - size)); size += (size_t)more)
		if (more < 0 || now_ns() > deadline)
			return EAGAIN;
	text[size] = '\0';
	add_lines(daemon, text);
	return 0;
}

json_t *read_daemon(void)
{
	const char *socket = setting_text(SETTING_MPXYD_SOCKET) ?: DEFAULT_SOCKET_PATH;
	OWNED_TEXT path = format("%s" STATUS_SUFFIX, socket);
	struct ucred owner = {0};
	int connection = connect_to(path, &owner), error = errno;
	if (connection < 0 && error != EACCES && error != EAGAIN)
		return NULL;
	json_t *daemon = json_pack("{so so?}", "socket", json_text(socket), "pid",
	                           owner.pid ? json_integer(owner.pid) : NULL);
	if (connection >= 0) {
		error = hear_daemon(connection, daemon);
		close(connection);
	}
	json_object_set_new(daemon, "error",
	                    json_text(!error            ? NULL
	                              : error == EACCES ? "only its own user and root may read its status"
	                                                : "it does not answer"));
	return daemon;
}
