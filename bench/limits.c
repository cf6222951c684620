/*
 * What this machine allows between two processes, with no library in the way. Measures one limit and prints
 * its operations per second. In a ping-pong, each direction is one operation.
 */
#include "base/os/clock.h"
#include "cli/bench/partner.h"
#include "sockets.h"

#include <err.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WARM_UP_SHARE = 5, GRACE_S = 10 };

/* Apart by more than the pair of lines that a prefetcher takes together. */
struct lines {
	alignas(256) _Atomic uint64_t ping;
	alignas(256) _Atomic uint64_t pong;
};

struct rig {
	struct lines *lines; /* Shared. */
	uint64_t turn;
	char *source, *destination;
	size_t size;
	int socket, listener;
	int pipe_in, pipe_out;
	struct sockaddr_in address; /* The listener's. */
};

/* Each makes one step and returns how many operations that was. */
typedef unsigned step_function(struct rig *rig);

enum { LINE_TRIPS = 256 }; /* Enough that reading the clock between steps does not show. */

static unsigned line_ping(struct rig *rig)
{
	for (int i = 0; i < LINE_TRIPS; i++) {
		uint64_t turn = ++rig->turn;
		atomic_store_explicit(&rig->lines->ping, turn, memory_order_release);
		while (atomic_load_explicit(&rig->lines->pong, memory_order_acquire) != turn)
			continue;
	}
	return 2 * LINE_TRIPS;
}

static unsigned line_pong(struct rig *rig)
{
	uint64_t turn = ++rig->turn;
	while (atomic_load_explicit(&rig->lines->ping, memory_order_acquire) != turn)
		continue;
	atomic_store_explicit(&rig->lines->pong, turn, memory_order_release);
	return 2;
}

static unsigned pipe_ping(struct rig *rig)
{
	if (write(rig->pipe_out, rig->source, rig->size) < 0 ||
	    read(rig->pipe_in, rig->destination, rig->size) < 0)
		err(EXIT_FAILURE, "pipe");
	return 2;
}

static unsigned pipe_pong(struct rig *rig)
{
	if (read(rig->pipe_in, rig->destination, rig->size) < 0 ||
	    write(rig->pipe_out, rig->source, rig->size) < 0)
		err(EXIT_FAILURE, "pipe");
	return 2;
}

static unsigned copy(struct rig *rig)
{
	memcpy(rig->destination, rig->source, rig->size);
	return 1;
}

static unsigned rest(struct rig *rig)
{
	(void)rig;
	pause();
	return 0;
}

static unsigned socket_send(struct rig *rig)
{
	send_all(rig->socket, rig->source, rig->size);
	return 1;
}

static unsigned socket_receive(struct rig *rig)
{
	receive_all(rig->socket, rig->destination, rig->size, MSG_DONTWAIT);
	return 1;
}

static unsigned socket_ping(struct rig *rig)
{
	socket_send(rig);
	socket_receive(rig);
	return 2;
}

static unsigned socket_pong(struct rig *rig)
{
	socket_receive(rig);
	socket_send(rig);
	return 2;
}

/* These two leave the connection open. */
static unsigned socket_connect(struct rig *rig)
{
	rig->socket = socket(AF_INET, SOCK_STREAM, 0);
	if (connect(rig->socket, (struct sockaddr *)&rig->address, sizeof rig->address) != 0)
		err(EXIT_FAILURE, "cannot connect on the loopback interface");
	return 1;
}

static unsigned socket_accept(struct rig *rig)
{
	rig->socket = accept(rig->listener, NULL, NULL);
	if (rig->socket < 0)
		err(EXIT_FAILURE, "accept");
	return 1;
}

/* The leader holds the clock, so in a stream it is the receiver. */
static const struct limit {
	const char *name;
	step_function *lead, *follow;
} limits[] = {
	{"cache-line", line_ping, line_pong},
	{"pipe", pipe_ping, pipe_pong},
	{"memcpy", copy, rest},
	{"socket-connect", socket_connect, socket_accept},
	{"socket-latency", socket_ping, socket_pong},
	{"socket-stream", socket_receive, socket_send},
};

static void *map(size_t size, int sharing)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
	return memory;
}

static void connect_on_loopback(struct rig *rig, int ends[2])
{
	rig->address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	struct sockaddr *name = (struct sockaddr *)&rig->address;
	socklen_t length = sizeof rig->address;
	rig->listener = socket(AF_INET, SOCK_STREAM, 0);
	if (bind(rig->listener, name, length) || listen(rig->listener, SOMAXCONN) ||
	    getsockname(rig->listener, name, &length))
		err(EXIT_FAILURE, "cannot listen on the loopback interface");
	for (int i = 0; i < 2; i++) {
		(i == 0 ? socket_connect : socket_accept)(rig);
		ends[i] = rig->socket;
		if (setsockopt(ends[i], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) ||
		    setsockopt(ends[i], IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno")))
			err(EXIT_FAILURE, "setsockopt");
	}
}

static double operations_per_s(step_function *step, struct rig *rig, double seconds)
{
	uint64_t start = now_ns(), operations = 0;
	double elapsed;
	do {
		operations += step(rig);
		elapsed = (double)(now_ns() - start) / (double)NS_PER_S;
	} while (elapsed < seconds);
	return (double)operations / elapsed;
}

static double measure(const struct limit *limit, size_t size, double seconds, int leader_cpu,
                      int follower_cpu)
{
	struct rig rig = {.lines = map(sizeof *rig.lines, MAP_SHARED),
	                  .source = map(size, MAP_PRIVATE),
	                  .destination = map(size, MAP_PRIVATE),
	                  .size = size};
	int ends[2], pipes[2][2];
	connect_on_loopback(&rig, ends);
	if (pipe(pipes[0]) || pipe(pipes[1]))
		err(EXIT_FAILURE, "pipe");
	pid_t follower = partner_fork(leader_cpu, follower_cpu).follower;
	rig.socket = ends[follower == 0];
	close(ends[follower != 0]);
	rig.pipe_in = pipes[follower == 0][0];
	rig.pipe_out = pipes[follower != 0][1];
	memset(rig.source, 0, size); /* Untouched pages would all be the kernel's one page of zeros. */
	memset(rig.destination, 0, size);
	char ready = 0;
	if (write(rig.pipe_out, &ready, 1) != 1 || read(rig.pipe_in, &ready, 1) != 1)
		err(EXIT_FAILURE, "pipe");
	alarm((unsigned)(2 * seconds) +
	      GRACE_S); /* The loops are bare: they would spin on for a dead partner. */
	if (!follower)
		for (;;)
			limit->follow(&rig);

	operations_per_s(limit->lead, &rig, seconds / WARM_UP_SHARE);
	double result = operations_per_s(limit->lead, &rig, seconds);
	kill(follower, SIGKILL);
	waitpid(follower, NULL, 0);
	return result;
}

int main(int argc, char **argv)
{
	for (size_t i = 0; argc == 6 && i < sizeof limits / sizeof *limits; i++) {
		size_t size = strtoul(argv[2], NULL, 10);
		double seconds = strtod(argv[3], NULL);
		if (strcmp(argv[1], limits[i].name) == 0 && size > 0 && seconds > 0) {
			printf("%.9g\n", measure(&limits[i], size, seconds, (int)strtol(argv[4], NULL, 10),
			                         (int)strtol(argv[5], NULL, 10)));
			return EXIT_SUCCESS;
		}
	}
	errx(2, "usage: limits LIMIT BYTES SECONDS CPU CPU, with a LIMIT from the table in limits.c");
}
