#include "cli/meeting.h"

#include "base/settings.h"
#include "cli/output.h"
#include "net/private/record.h"

#include <err.h>
#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum { MEETING_TIMEOUT_S = 10, USUAL_PORT = 18516, MOST_CALLERS = 128 };

static struct addrinfo *resolve(const char *host, uint16_t port, int flags)
{
	char service[8];
	(void)snprintf(service, sizeof service, "%u", port);
	struct addrinfo *found;
	int error = getaddrinfo(host, service, &(struct addrinfo){flags, .ai_socktype = SOCK_STREAM}, &found);
	if (error)
		errx(EXIT_FAILURE, "cannot find the host '%s': %s", host ? host : "", gai_strerror(error));
	return found;
}

void meeting_set_patience(const struct meeting *meeting, uint32_t seconds)
{
	struct timeval limit = {.tv_sec = seconds};
	(void)setsockopt(meeting->socket, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
	(void)setsockopt(meeting->socket, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
}

/* The time limits cover connect() too. */
static void prepare(const struct meeting *meeting)
{
	meeting_set_patience(meeting, MEETING_TIMEOUT_S);
	(void)setsockopt(meeting->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

static bool put(const struct meeting *meeting, const void *bytes, size_t size)
{
	return send(meeting->socket, bytes, size, MSG_NOSIGNAL) == (ssize_t)size;
}

static bool get(const struct meeting *meeting, void *bytes, size_t size)
{
	return recv(meeting->socket, bytes, size, MSG_WAITALL) == (ssize_t)size;
}

bool meeting_send(const struct meeting *meeting, const void *message, size_t size)
{
	static uint8_t record[RECORD_MAX_BYTES];
	return size <= RECORD_PAYLOAD &&
	       records_seal(meeting->noise, &(struct iovec){(void *)message, size}, 1, record) &&
	       put(meeting, record, records_size(size));
}

size_t meeting_receive(const struct meeting *meeting, void *message, size_t room)
{
	static uint8_t record[RECORD_MAX_BYTES];
	size_t size =
		get(meeting, record, RECORD_HEADER_BYTES) ? record_size(record, RECORD_HEADER_BYTES) : 0;
	bool opened = size && size - RECORD_OVERHEAD <= room &&
	              get(meeting, record + RECORD_HEADER_BYTES, size - RECORD_HEADER_BYTES) &&
	              record_open(meeting->noise, record, size, message);
	return opened ? size - RECORD_OVERHEAD : 0;
}

struct key *must_have_key(void)
{
	struct key *key = must_have(key_load());
	if (*key->trouble)
		errx(EXIT_FAILURE, "%s", printable(key->trouble));
	return key;
}

static bool shake_hands(const struct meeting *meeting, struct key *key)
{
	uint8_t message[NOISE_HANDSHAKE_BYTES];
	bool going = true;
	for (int turn = 0; going && turn < 2; turn++)
		going = meeting->calling == (turn == 0)
		                ? noise_write(meeting->noise, key_ephemeral(key), NULL, 0, message) &&
		                          put(meeting, message, sizeof message)
		                : get(meeting, message, sizeof message) &&
		                          noise_read(meeting->noise, message, NULL, 0);
	return going;
}

/* The caller goes first, which shows that its handshake was no recording. */
static bool swap_greetings(const struct meeting *meeting, const struct greetings *greetings)
{
	size_t size = greetings->size;
	return (!meeting->calling || meeting_send(meeting, greetings->ours, size)) &&
	       meeting_receive(meeting, greetings->theirs, size) == size &&
	       (meeting->calling || meeting_send(meeting, greetings->ours, size));
}

/* Hangs up if it fails. */
static bool greet(struct meeting *meeting, struct key *key, const struct greetings *greetings)
{
	meeting->noise = must_have(
		noise_new(meeting->calling, key->bytes, greetings->title, strlen(greetings->title)));
	if (shake_hands(meeting, key) && swap_greetings(meeting, greetings))
		return true;
	noise_free(meeting->noise);
	close(meeting->socket);
	*meeting = (struct meeting){.socket = -1};
	return false;
}

static int listen_at(const struct addrinfo *at)
{
	int listener = socket(at->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (listener < 0)
		return -1;
	(void)setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
	(void)setsockopt(listener, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
	if (bind(listener, at->ai_addr, at->ai_addrlen) == 0 && listen(listener, SOMAXCONN) == 0)
		return listener;
	close(listener);
	return -1;
}

static int open_listener(const char *address, uint16_t port)
{
	struct addrinfo *found = resolve(address, port, AI_PASSIVE);
	int listener = -1;
	/* IPv6 first: its wildcard serves both families. */
	for (const struct addrinfo *at = found; at && listener < 0 && !address; at = at->ai_next)
		if (at->ai_family == AF_INET6)
			listener = listen_at(at);
	for (const struct addrinfo *at = found; at && listener < 0; at = at->ai_next)
		listener = listen_at(at);
	if (listener < 0)
		errx(EXIT_FAILURE, "cannot listen on port %u: %s; name %s", port, strerror(errno),
		     errno == EADDRNOTAVAIL ? "an address of this host with --bind" : "another with --port");
	freeaddrinfo(found);
	return listener;
}

uint16_t meeting_default_port(void)
{
	uint32_t first, last;
	return (uint16_t)(setting_ports(&first, &last) ? last : USUAL_PORT);
}

/* The listener, and callers that have yet to send a whole greeting. A further one displaces the oldest. */
struct lobby {
	struct pollfd sockets[1 + MOST_CALLERS];
	size_t accepted;
};

static void wake_from(int socket, int bytes)
{
	(void)setsockopt(socket, SOL_SOCKET, SO_RCVLOWAT, &bytes, sizeof bytes);
}

/* So a silent caller holds up nobody. */
static int next_speaker(struct lobby *lobby)
{
	for (;;) {
		if (poll(lobby->sockets, 1 + MIN(lobby->accepted, MOST_CALLERS), -1) < 0 && errno != EINTR)
			err(EXIT_FAILURE, "cannot wait for a client");
		for (size_t i = 1; i <= MIN(lobby->accepted, MOST_CALLERS); i++) {
			int socket = lobby->sockets[i].fd;
			if (lobby->sockets[i].revents) {
				lobby->sockets[i].fd = -1;
				wake_from(socket, 1);
				return socket;
			}
		}
		int socket = lobby->sockets[0].revents
		                     ? accept4(lobby->sockets[0].fd, NULL, NULL, SOCK_CLOEXEC)
		                     : -1;
		if (socket < 0 && lobby->sockets[0].revents && errno != ECONNABORTED)
			err(EXIT_FAILURE, "cannot accept a client");
		if (socket < 0)
			continue;
		wake_from(socket, NOISE_HANDSHAKE_BYTES);
		struct pollfd *place = &lobby->sockets[1 + lobby->accepted % MOST_CALLERS];
		if (lobby->accepted++ >= MOST_CALLERS && place->fd >= 0)
			close(place->fd);
		*place = (struct pollfd){socket, POLLIN, 0};
	}
}

static void close_lobby(const struct lobby *lobby)
{
	for (size_t i = 0; i <= MIN(lobby->accepted, MOST_CALLERS); i++)
		if (lobby->sockets[i].fd >= 0)
			close(lobby->sockets[i].fd);
}

struct meeting meeting_await(const char *address, uint16_t port, const struct greetings *greetings,
                             const char *command)
{
	struct key *key = must_have_key();
	int listener = open_listener(address, port);
	union address own = {0};
	char host[HOST_NAME_MAX + 1] = "HOST";
	(void)getsockname(listener, &own.any, &(socklen_t){sizeof own});
	(void)gethostname(host, sizeof host - 1);
	port = ntohs(own.v4.sin_port);
	printf("Waiting on port %u. On the other host, run: %s %s", port, command, address ? address : host);
	printf(port == USUAL_PORT ? "\n" : " --port %u\n", port);
	(void)fflush(stdout);

	OWNED_TEXT path = printable(key->path);
	struct lobby lobby = {.sockets[0] = {listener, POLLIN, 0}};
	for (bool warned = false;; warned = true) {
		struct meeting meeting = {.socket = next_speaker(&lobby)};
		prepare(&meeting);
		if (greet(&meeting, key, greetings)) {
			close_lobby(&lobby);
			key_free(key);
			return meeting;
		}
		if (!warned)
			warnx("passing over callers that are not '%s' with the key in %s", command, path);
	}
}

/* Returns an errno. */
static int connect_to(struct meeting *meeting, const struct addrinfo *at)
{
	*meeting = (struct meeting){socket(at->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0), .calling = true};
	if (meeting->socket < 0)
		return errno;
	prepare(meeting);
	if (connect(meeting->socket, at->ai_addr, at->ai_addrlen) == 0)
		return 0;
	int error = errno == EINPROGRESS ? ETIMEDOUT : errno;
	close(meeting->socket);
	return error;
}

int meeting_call(struct meeting *meeting, const char *host, uint16_t port, struct key *key,
                 const struct greetings *greetings)
{
	struct addrinfo *found = resolve(host, port, 0);
	int error = EHOSTUNREACH;
	for (const struct addrinfo *at = found; at && error; at = at->ai_next)
		error = connect_to(meeting, at);
	freeaddrinfo(found);
	return error ?: greet(meeting, key, greetings) ? 0 : EKEYREJECTED;
}
