#include "cli/bench/partner.h"

#include "net/private/record.h"

#include <err.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PATIENCE_S = 30 };

void pin(int cpu)
{
	if (cpu == UNPINNED)
		return;
	cpu_set_t set;
	CPU_ZERO(&set);
	CPU_SET((size_t)cpu, &set);
	if (sched_setaffinity(0, sizeof set, &set) != 0)
		err(EXIT_FAILURE, "cannot run on CPU %d, named by --cpus", cpu);
}

struct partner partner_fork(int leader_cpu, int follower_cpu)
{
	int sockets[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0)
		err(EXIT_FAILURE, "socketpair");
	(void)signal(SIGCHLD, SIG_DFL); /* An inherited SIG_IGN would lose the follower's exit status. */
	pin(follower_cpu);
	pid_t follower = fork();
	if (follower < 0)
		err(EXIT_FAILURE, "fork");
	if (follower)
		pin(leader_cpu);
	else
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	close(sockets[follower != 0]);
	return (struct partner){
		.socket = sockets[follower == 0], .leading = follower != 0, .follower = follower};
}

static _Noreturn void lost(const struct partner *partner)
{
	if (*partner->host)
		errx(EXIT_FAILURE, "the benchmark's other process, on %s, ended early; see its output",
		     partner->host);
	if (!partner->leading) /* The leader has said why, or the user ended it. */
		exit(EXIT_FAILURE);
	errx(EXIT_FAILURE, "the benchmark's other process ended early");
}

/* A hang-up counts, whatever the events. */
static bool ready(const struct partner *partner, short events, int timeout_ms)
{
	struct pollfd socket = {.fd = partner->socket, .events = events};
	return poll(&socket, 1, timeout_ms) > 0;
}

static void lose_patience(unsigned *ticks)
{
	if (++*ticks > PATIENCE_S * 1000 / PARTNER_TICK_MS)
		errx(EXIT_FAILURE, "nothing came from the benchmark's other process for %d s", PATIENCE_S);
}

static void await(const struct partner *partner, short events)
{
	for (unsigned ticks = 0; !ready(partner, events, PARTNER_TICK_MS);)
		lose_patience(&ticks);
}

void partner_tick(const struct partner *partner, unsigned *ticks)
{
	if (ready(partner, POLLRDHUP, 0))
		lost(partner);
	lose_patience(ticks);
}

void partner_join(const struct partner *partner)
{
	int status;
	await(partner, POLLRDHUP);
	if (partner->follower && (waitpid(partner->follower, &status, 0) < 0 || status != 0))
		errx(EXIT_FAILURE, "the benchmark's other process failed");
	partner_leave(partner);
}

void partner_leave(const struct partner *partner)
{
	close(partner->socket);
	noise_free(partner->noise);
}

void partner_tell(const struct partner *partner, const void *message, size_t size)
{
	uint8_t record[PARTNER_MESSAGE_BYTES + RECORD_OVERHEAD];
	if (partner->noise) {
		if (size > PARTNER_MESSAGE_BYTES ||
		    !records_seal(partner->noise, &(struct iovec){(void *)message, size}, 1, record))
			errx(EXIT_FAILURE, "cannot encrypt a message");
		message = record;
		size = records_size(size);
	}
	if (send(partner->socket, message, size, MSG_NOSIGNAL) != (ssize_t)size)
		lost(partner);
}

static void receive(const struct partner *partner, void *message, size_t size)
{
	for (size_t heard = 0; heard < size;) {
		await(partner, POLLIN);
		ssize_t more = recv(partner->socket, (char *)message + heard, size - heard, 0);
		if (more <= 0)
			lost(partner);
		heard += (size_t)more;
	}
}

void partner_hear(const struct partner *partner, void *message, size_t size)
{
	if (!partner->noise) {
		receive(partner, message, size);
		return;
	}
	uint8_t record[PARTNER_MESSAGE_BYTES + RECORD_OVERHEAD];
	size_t whole = records_size(size);
	receive(partner, record, RECORD_HEADER_BYTES);
	bool expected = whole <= sizeof record && record_size(record, RECORD_HEADER_BYTES) == whole;
	if (expected)
		receive(partner, record + RECORD_HEADER_BYTES, whole - RECORD_HEADER_BYTES);
	if (!expected || !record_open(partner->noise, record, whole, message))
		errx(EXIT_FAILURE, "a message from %s was changed on the way", partner->host);
}
