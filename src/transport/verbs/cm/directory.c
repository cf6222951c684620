#include "transport/verbs/cm/directory.h"

#include "base/log.h"
#include "base/os/fd.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

enum { VERSION = 1, QUESTION = 1, ANSWER = 2, FIRST_RESEND_NS = 50000000, LONGEST_RESEND_NS = 1600000000 };

/* A question is as long as its answer, so that nobody can use a listener to multiply traffic. */
struct note {
	char magic[6];
	uint8_t version, kind;
	struct sockaddr_in6 address; /* Without its family, which is in the host's byte order. */
};

static struct note note_of(uint8_t kind)
{
	return (struct note){.magic = {'D', 'a', 'p', 'p', 'l', 'e'}, .version = VERSION, .kind = kind};
}

static bool is_note(const struct note *note, ssize_t length, uint8_t kind)
{
	struct note model = note_of(kind);
	return length == sizeof *note && memcmp(note, &model, offsetof(struct note, address)) == 0;
}

static int open_socket(void)
{
	return fd_own(socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

static void answer(struct watch *watch, uint32_t events)
{
	(void)events;
	struct note note;
	struct sockaddr_in asker;
	ssize_t length = recvfrom(watch->fd, &note, sizeof note, 0, (struct sockaddr *)&asker,
	                          &(socklen_t){sizeof asker});
	if (!is_note(&note, length, QUESTION))
		return;
	note.kind = ANSWER;
	note.address = *container_of(watch, struct listing, watch)->address;
	note.address.sin6_family = 0;
	sendto(watch->fd, &note, sizeof note, 0, (struct sockaddr *)&asker, sizeof asker);
}

void listing_open(struct listing *listing, struct loop *loop, struct sockaddr_in at,
                  const struct sockaddr_in6 *address)
{
	*listing = (struct listing){.watch = {.fd = at.sin_port ? open_socket() : -1, .ready = answer},
	                            .address = address};
	if (listing->watch.fd >= 0 && bind(listing->watch.fd, (struct sockaddr *)&at, sizeof at) == 0 &&
	    watch_add(loop, &listing->watch, EPOLLIN) == 0)
		return;
	log_debug("no UDP port %u for a ucm listener: %s", ntohs(at.sin_port), strerror(errno));
	listing_close(listing, loop);
}

void listing_close(struct listing *listing, struct loop *loop)
{
	watch_close(loop, &listing->watch);
}

void lookup_stop(struct lookup *lookup)
{
	if (!lookup->loop)
		return;
	timer_stop(lookup->loop, &lookup->timer);
	watch_close(lookup->loop, &lookup->watch);
}

static void fail(struct lookup *lookup, int error)
{
	lookup_stop(lookup);
	lookup->done(lookup, NULL, error == ECONNREFUSED ? CAUSE_NO_LISTENER : CAUSE_UNREACHABLE);
}

static void hear(struct watch *watch, uint32_t events)
{
	(void)events;
	struct lookup *lookup = container_of(watch, struct lookup, watch);
	struct note note;
	ssize_t length = recv(watch->fd, &note, sizeof note, 0);
	if (length < 0 && errno != EAGAIN) {
		fail(lookup, errno);
	} else if (is_note(&note, length, ANSWER)) {
		lookup_stop(lookup);
		lookup->done(lookup, &note.address, CAUSE_UNREACHABLE);
	}
}

static int ask(struct lookup *lookup)
{
	struct note note = note_of(QUESTION);
	if (send(lookup->watch.fd, &note, sizeof note, 0) < 0 && errno != EAGAIN && errno != ENOBUFS)
		return errno;
	timer_start(lookup->loop, &lookup->timer, now_ns() + lookup->interval_ns);
	lookup->interval_ns = MIN(2 * lookup->interval_ns, (uint64_t)LONGEST_RESEND_NS);
	return 0;
}

static void ask_again(struct timer *timer)
{
	struct lookup *lookup = container_of(timer, struct lookup, timer);
	int error = now_ns() < lookup->give_up_ns ? ask(lookup) : ETIMEDOUT;
	if (error)
		fail(lookup, error);
}

int lookup_start(struct lookup *lookup, const struct transport *transport, struct sockaddr_in at)
{
	lookup->loop = transport->loop;
	lookup->watch = (struct watch){.fd = open_socket(), .ready = hear};
	lookup->timer.due = ask_again;
	lookup->interval_ns = FIRST_RESEND_NS;
	lookup->give_up_ns = now_ns() + transport->peer_timeout_ns;
	if (lookup->watch.fd < 0)
		return errno;
	if (connect(lookup->watch.fd, (struct sockaddr *)&at, sizeof at) != 0)
		return EHOSTUNREACH;
	int error = watch_add(lookup->loop, &lookup->watch, EPOLLIN);
	return error ? error : ask(lookup) ? EHOSTUNREACH : 0;
}
