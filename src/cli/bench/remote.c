#include "cli/bench/remote.h"

#include "cli/meeting.h"
#include "cli/output.h"

#include <err.h>
#include <errno.h>
#include <netdb.h>
#include <sched.h>
#include <string.h>

#define TITLE "dapple bench "

/* Each end's first record. Its layout is fixed; what follows it may change with the version. */
struct greeting {
	char title[32]; /* TITLE and the version. */
	uint32_t one;   /* Shows the byte order. */
	int32_t cpu;    /* Where the server is to run. */
	char ia_name[256];
};

static struct greeting greeting_of(const char *ia_name, int cpu)
{
	struct greeting ours = {TITLE DAPPLE_VERSION, .one = 1, .cpu = cpu};
	(void)snprintf(ours.ia_name, sizeof ours.ia_name, "%s", ia_name);
	return ours;
}

static void check(struct greeting *theirs)
{
	theirs->title[sizeof theirs->title - 1] = theirs->ia_name[sizeof theirs->ia_name - 1] = '\0';
	if (strcmp(theirs->title, TITLE DAPPLE_VERSION) != 0)
		errx(EXIT_FAILURE, "the other host runs %s, and this one %s; use the same version on both",
		     printable(theirs->title), TITLE DAPPLE_VERSION);
	if (theirs->one != 1)
		errx(EXIT_FAILURE, "the two hosts differ in byte order, which the benchmark cannot bridge");
	if (theirs->cpu < UNPINNED || theirs->cpu >= CPU_SETSIZE)
		errx(EXIT_FAILURE, "the other host names a CPU that cannot exist");
}

static struct partner describe(struct meeting meeting, struct greeting *theirs)
{
	check(theirs);
	struct partner partner = {
		.socket = meeting.socket, .leading = meeting.calling, .noise = meeting.noise};
	union address *address = &partner.address;
	if (getpeername(partner.socket, &address->any, &(socklen_t){sizeof *address}) != 0)
		err(EXIT_FAILURE, "the other host has hung up");
	address_unmap(address);
	(void)getnameinfo(&address->any, sizeof *address, partner.host, sizeof partner.host, NULL, 0,
	                  NI_NUMERICHOST);
	memcpy(partner.ia_name, theirs->ia_name, sizeof partner.ia_name);
	return partner;
}

struct partner remote_accept(const char *address, uint16_t port, const char *ia_name)
{
	struct greeting ours = greeting_of(ia_name, UNPINNED), theirs;
	struct meeting meeting =
		meeting_await(address, port, &(struct greetings){TITLE, &ours, &theirs, sizeof ours},
	                      "dapple bench --connect");
	struct partner partner = describe(meeting, &theirs);
	pin(theirs.cpu);
	return partner;
}

struct partner remote_connect(const char *host, uint16_t port, const char *ia_name, const int cpus[2])
{
	pin(cpus[0]);
	struct key *key = must_have_key();
	struct greeting ours = greeting_of(ia_name, cpus[1]), theirs;
	struct meeting meeting;
	int error = meeting_call(&meeting, host, port, key,
	                         &(struct greetings){TITLE, &ours, &theirs, sizeof ours});
	if (error == EKEYREJECTED)
		errx(EXIT_FAILURE,
		     "what listens on port %u of %s is not 'dapple bench --server' of this version with the "
		     "key in %s; copy that file there, and compare with 'dapple key'",
		     port, host, printable(key->path));
	if (error)
		errx(EXIT_FAILURE, "cannot reach port %u of %s: %s; %s", port, host, strerror(error),
		     error == ECONNREFUSED ? "start 'dapple bench --server' there first"
		                           : "check the route and the firewall");
	key_free(key);
	return describe(meeting, &theirs);
}
