#include "cli/bench/remote.h"

#include "base/settings.h"
#include "cli/output.h"
#include "net/private/key.h"
#include "net/private/record.h"

#include <err.h>
#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum { MEETING_TIMEOUT_S = 10, USUAL_PORT = 18516, MOST_CALLERS = 128 };

#define TITLE "dapple bench "

/* Each end's first record. Its layout is fixed; what follows it may change with the version. */
struct greeting {
	char title[32]; /* TITLE and the version. */
	uint32_t one;   /* Shows the byte order. */
	int32_t cpu;    /* Where the server is to run. */
	char ia_name[256];
};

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

/* The time limits cover connect() and the greetings. Later waits poll first. */
static void prepare(int socket)
{
	struct timeval limit = {.tv_sec = MEETING_TIMEOUT_S};
	(void)setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
	(void)setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
	(void)setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

static bool put(int socket, const void *bytes, size_t size)
{
	return send(socket, bytes, size, MSG_NOSIGNAL) == (ssize_t)size;
}

static bool get(int socket, void *bytes, size_t size)
{
	return recv(socket, bytes, size, MSG_WAITALL) == (ssize_t)size;
}

static struct key *must_have_key(void)
{
	struct key *key = must_have(key_load());
	if (*key->trouble)
		errx(EXIT_FAILURE, "%s", printable(key->trouble));
	return key;
}

static bool shake_hands(const struct partner *partner, struct key *key)
{
	uint8_t message[NOISE_HANDSHAKE_BYTES];
	bool going = true;
	for (int turn = 0; going && turn < 2; turn++)
		going = partner->leading == (turn == 0)
		                ? noise_write(partner->noise, key_ephemeral(key), NULL, 0, message) &&
		                          put(partner->socket, message, sizeof message)
		                : get(partner->socket, message, sizeof message) &&
		                          noise_read(partner->noise, message, NULL, 0);
	return going;
}

/* The client goes first, which shows that its handshake was no recording. */
static bool swap_greetings(const struct partner *partner, struct greeting *ours, struct greeting *theirs)
{
	uint8_t record[sizeof *ours + RECORD_OVERHEAD];
	bool going = true;
	for (int turn = 0; going && turn < 2; turn++)
		going = partner->leading == (turn == 0)
		                ? records_seal(partner->noise, &(struct iovec){ours, sizeof *ours}, 1,
		                               record) &&
		                          put(partner->socket, record, sizeof record)
		                : get(partner->socket, record, sizeof record) &&
		                          record_open(partner->noise, record, sizeof record,
		                                      (uint8_t *)theirs);
	return going;
}

/* False if the other end is not `dapple bench` with the same key. */
static bool greet(struct partner *partner, struct key *key, const char *ia_name, int cpu,
                  struct greeting *theirs)
{
	partner->noise = must_have(noise_new(partner->leading, key->bytes, TITLE, strlen(TITLE)));
	struct greeting ours = {TITLE DAPPLE_VERSION, .one = 1, .cpu = cpu};
	(void)snprintf(ours.ia_name, sizeof ours.ia_name, "%s", ia_name);
	if (!shake_hands(partner, key) || !swap_greetings(partner, &ours, theirs))
		return false;
	theirs->title[sizeof theirs->title - 1] = theirs->ia_name[sizeof theirs->ia_name - 1] = '\0';
	if (strcmp(theirs->title, ours.title) != 0)
		errx(EXIT_FAILURE, "the other host runs %s, and this one %s; use the same version on both",
		     printable(theirs->title), ours.title);
	if (theirs->one != 1)
		errx(EXIT_FAILURE, "the two hosts differ in byte order, which the benchmark cannot bridge");
	return theirs->cpu >= UNPINNED && theirs->cpu < CPU_SETSIZE;
}

static struct partner describe(struct partner partner, const struct greeting *theirs)
{
	union address *address = &partner.address;
	if (getpeername(partner.socket, &address->any, &(socklen_t){sizeof *address}) != 0)
		err(EXIT_FAILURE, "the other host has hung up");
	address_unmap(address);
	(void)getnameinfo(&address->any, sizeof *address, partner.host, sizeof partner.host, NULL, 0,
	                  NI_NUMERICHOST);
	memcpy(partner.ia_name, theirs->ia_name, sizeof partner.ia_name);
	return partner;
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

uint16_t remote_default_port(void)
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

struct partner remote_accept(const char *address, uint16_t port, const char *ia_name)
{
	struct key *key = must_have_key();
	int listener = open_listener(address, port);
	union address own = {0};
	char host[HOST_NAME_MAX + 1] = "HOST";
	(void)getsockname(listener, &own.any, &(socklen_t){sizeof own});
	(void)gethostname(host, sizeof host - 1);
	port = ntohs(own.v4.sin_port);
	printf("Waiting on port %u. On the other host, run: dapple bench --connect %s", port,
	       address ? address : host);
	printf(port == USUAL_PORT ? "\n" : " --port %u\n", port);
	(void)fflush(stdout);

	OWNED_TEXT path = printable(key->path);
	struct lobby lobby = {.sockets[0] = {listener, POLLIN, 0}};
	for (bool warned = false;; warned = true) {
		int socket = next_speaker(&lobby);
		prepare(socket);
		struct greeting theirs;
		struct partner partner = {.socket = socket};
		if (greet(&partner, key, ia_name, UNPINNED, &theirs)) {
			key_free(key);
			close_lobby(&lobby);
			pin(theirs.cpu);
			return describe(partner, &theirs);
		}
		if (!warned)
			warnx("passing over callers that are not 'dapple bench --connect' with the key in %s",
			      path);
		noise_free(partner.noise);
		close(socket);
	}
}

static int connect_to(const struct addrinfo *at)
{
	int connection = socket(at->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (connection < 0)
		return -1;
	prepare(connection);
	if (connect(connection, at->ai_addr, at->ai_addrlen) == 0)
		return connection;
	close(connection);
	return -1;
}

struct partner remote_connect(const char *host, uint16_t port, const char *ia_name, const int cpus[2])
{
	pin(cpus[0]);
	struct key *key = must_have_key();
	struct addrinfo *found = resolve(host, port, 0);
	int socket = -1;
	for (const struct addrinfo *at = found; at && socket < 0; at = at->ai_next)
		socket = connect_to(at);
	if (socket < 0)
		errx(EXIT_FAILURE, "cannot reach port %u of %s: %s; %s", port, host,
		     strerror(errno == EINPROGRESS ? ETIMEDOUT : errno),
		     errno == ECONNREFUSED ? "start 'dapple bench --server' there first"
		                           : "check the route and the firewall");
	freeaddrinfo(found);
	struct greeting theirs;
	struct partner partner = {.socket = socket, .leading = true};
	if (!greet(&partner, key, ia_name, cpus[1], &theirs))
		errx(EXIT_FAILURE,
		     "what listens on port %u of %s is not 'dapple bench --server' of this version with the "
		     "key in "
		     "%s; copy that file there, and compare with 'dapple key'",
		     port, host, printable(key->path));
	key_free(key);
	return describe(partner, &theirs);
}
