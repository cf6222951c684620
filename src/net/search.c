#include "net/search.h"

#include "base/hash.h"
#include "base/list.h"
#include "base/mem/dispose.h"
#include "base/os/fd.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { HEAD_START_MS = 25, FIRST_PAUSE_MS = 100, LONGEST_PAUSE_MS = 1000 };

struct probe {
	struct search *search;
	union address address;
	enum { UNTRIED, DIALING, ASKED, REFUSED, RULED_OUT } state;
	struct watch watch;
	size_t matched; /* Bytes of the answer. */
};

struct search {
	struct search_terms terms;
	struct timer next, again;
	uint64_t pause_ms; /* Before those that refused are asked again. */
	int error;         /* The most telling so far. */
	size_t count;
	struct probe probes[];
};

static struct route *place_of(struct routes *routes, const struct contact *contact)
{
	return &routes->places[hash_bytes(0, contact, sizeof *contact) % REMEMBERED_ROUTES];
}

const union address *route_find(struct routes *routes, const struct contact *contact)
{
	const struct route *route = place_of(routes, contact);
	return memcmp(&route->contact, contact, sizeof *contact) == 0 ? &route->address : NULL;
}

void route_forget(struct routes *routes, const struct contact *contact)
{
	if (route_find(routes, contact))
		*place_of(routes, contact) = (struct route){0};
}

static bool is_under_way(const struct probe *probe)
{
	return probe->state == DIALING || probe->state == ASKED;
}

/* A refusal from this host's own address says nothing about another host. */
static void fail(struct probe *probe, int error)
{
	struct search *search = probe->search;
	watch_close(search->terms.loop, &probe->watch);
	bool refused = error == ECONNREFUSED && !host_has(search->terms.host, &probe->address);
	probe->state = refused ? REFUSED : RULED_OUT;
	if (refused || is_shortage(error))
		search->error = error;
}

/* Gives an errno: EAGAIN until the whole answer is there. */
static int converse(struct probe *probe)
{
	const struct search_terms *terms = &probe->search->terms;
	if (probe->state == DIALING) {
		if (send(probe->watch.fd, terms->question, terms->size, MSG_NOSIGNAL) < 0)
			return errno;
		probe->state = ASKED;
		watch_change(terms->loop, &probe->watch, EPOLLIN);
		return EAGAIN;
	}
	uint8_t heard[MAX_PROBE_BYTES];
	ssize_t size = recv(probe->watch.fd, heard, terms->size - probe->matched, 0);
	if (size < 0 && errno != ECONNRESET)
		return errno;
	/* A listener that hangs up may be closing, or have waited too long. Another host's says so. */
	if (size <= 0)
		return ECONNREFUSED;
	if (memcmp(heard, terms->answer + probe->matched, (size_t)size) != 0)
		return EPROTO;
	probe->matched += (size_t)size;
	return probe->matched < terms->size ? EAGAIN : 0;
}

static void on_ready(struct watch *watch, uint32_t events)
{
	(void)events;
	struct probe *probe = container_of(watch, struct probe, watch);
	struct search *search = probe->search;
	const struct search_terms *terms = &search->terms;
	int error = converse(probe);
	if (error == EAGAIN)
		return;
	if (error) {
		fail(probe, error);
		timer_start(terms->loop, &search->next, 0);
	} else {
		*place_of(terms->routes, &terms->contact) = (struct route){terms->contact, probe->address};
		terms->done(terms->owner, 0);
	}
}

static int launch(struct probe *probe)
{
	const struct search_terms *terms = &probe->search->terms;
	probe->watch.fd = terms->dial(terms->owner, &probe->address);
	int error = probe->watch.fd < 0 ? errno : watch_add(terms->loop, &probe->watch, EPOLLOUT);
	probe->state = DIALING;
	probe->matched = 0;
	if (error)
		fail(probe, error);
	return error;
}

static bool is_waiting(const struct search *search)
{
	for (size_t i = 0; i < search->count; i++)
		if (is_under_way(&search->probes[i]))
			return true;
	return false;
}

/* Returns whether there is more to wait for. */
static bool launch_next(struct search *search)
{
	for (struct probe *probe = search->probes; probe < search->probes + search->count; probe++) {
		if (probe->state != UNTRIED)
			continue;
		int earlier = search->error, error = launch(probe);
		if (is_shortage(error) && is_waiting(search)) { /* Another will give its descriptor back. */
			probe->state = UNTRIED;
			search->error = earlier;
		}
		if (probe->state != RULED_OUT && probe->state != REFUSED)
			return true;
	}
	return false;
}

static void step(struct timer *timer)
{
	struct search *search = container_of(timer, struct search, next);
	const struct search_terms *terms = &search->terms;
	if (route_find(terms->routes, &terms->contact)) /* Perhaps by another search. */
		terms->done(terms->owner, 0);
	else if (launch_next(search))
		timer_start(terms->loop, timer, now_ns() + HEAD_START_MS * NS_PER_MS);
	else if (!is_waiting(search))
		terms->done(terms->owner, search->error);
}

/* A listener that comes a moment late must not be missed while a dead end times out. */
static void ask_again(struct timer *timer)
{
	struct search *search = container_of(timer, struct search, again);
	for (size_t i = 0; is_waiting(search) && i < search->count; i++)
		if (search->probes[i].state == REFUSED)
			search->probes[i].state = UNTRIED;
	search->pause_ms = MIN(2 * search->pause_ms, (uint64_t)LONGEST_PAUSE_MS);
	timer_start(search->terms.loop, timer, now_ns() + search->pause_ms * NS_PER_MS);
	step(&search->next);
}

struct search *search_start(const struct search_terms *terms, const union address *candidates, size_t count)
{
	struct search *search = malloc(sizeof *search + count * sizeof *search->probes);
	if (!search)
		return NULL;
	*search = (struct search){
		.terms = *terms,
		.next.due = step,
		.again.due = ask_again,
		.pause_ms = FIRST_PAUSE_MS,
		.error = EHOSTUNREACH,
		.count = count,
	};
	for (size_t i = 0; i < count; i++)
		search->probes[i] =
			(struct probe){search, candidates[i], .watch = {.fd = -1, .ready = on_ready}};
	timer_start(terms->loop, &search->next, 0);
	timer_start(terms->loop, &search->again, now_ns() + search->pause_ms * NS_PER_MS);
	return search;
}

bool search_has_reached(const struct search *search)
{
	for (size_t i = 0; i < search->count; i++)
		if (search->probes[i].state == ASKED)
			return true;
	return false;
}

void search_free(struct search *search)
{
	if (!search)
		return;
	timer_stop(search->terms.loop, &search->next);
	timer_stop(search->terms.loop, &search->again);
	for (size_t i = 0; i < search->count; i++)
		watch_close(search->terms.loop, &search->probes[i].watch);
	dispose(search);
}
