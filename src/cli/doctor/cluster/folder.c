/*
 * A venue that needs no network: each rank has a file of orders and a file of answers.
 *
 * An earlier run may have left such files, and the hosts' clocks may differ. So an answer counts only with
 * the leader's random token, which it takes from the order. Any order after the first counts only with the
 * rank's own token, which also keeps out whoever else may write to the folder.
 */
#include "base/os/clock.h"
#include "base/os/random.h"
#include "cli/doctor/cluster/venue.h"
#include "cli/output.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_BYTES = 1 << 20, SHORTEST_PAUSE_MS = 5, LONGEST_PAUSE_MS = 250 };

static struct {
	struct venue venue;
	char token[33];
	json_t *last; /* The leader's: the last order for each rank. The others': the last that it took. */
} room;

static char *path_of(const char *kind, uint32_t rank)
{
	return format("%s/dapple-%s-%" PRIu32, room.venue.folder, kind, rank);
}

/* Whole or not at all. */
static void put(const char *kind, uint32_t rank, const json_t *letter)
{
	OWNED_TEXT path = path_of(kind, rank);
	OWNED_TEXT draft = format("%s.XXXXXX", path);
	OWNED_TEXT text = must_have(json_dumps(letter, JSON_COMPACT));
	int file = mkostemp(draft, O_CLOEXEC);
	if (file >= 0 && dprintf(file, "%s", text) >= 0 && close(file) == 0 && rename(draft, path) == 0)
		return;
	int error = errno;
	if (file >= 0)
		unlink(draft);
	errx(EXIT_FAILURE, "cannot write %s: %s; name a folder of your own that all hosts share",
	     printable(path), strerror(error));
}

static json_t *get(const char *kind, uint32_t rank)
{
	OWNED_TEXT path = path_of(kind, rank);
	int file = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
	if (file < 0)
		return NULL;
	static char text[MOST_BYTES];
	ssize_t size = read(file, text, sizeof text);
	close(file);
	return json_loadb(text, (size_t)MAX(size, 0), 0, NULL);
}

static void discard(uint32_t rank)
{
	OWNED_TEXT order = path_of("order", rank);
	OWNED_TEXT answer = path_of("answer", rank);
	unlink(order);
	unlink(answer);
}

/*
 * Nothing tells a host that another has written a file, so it has to look again and again. Returns false once
 * the time is up.
 */
static bool look_again(uint64_t began_ns, uint32_t timeout_s)
{
	uint64_t waited_ns = now_ns() - began_ns;
	if (waited_ns >= timeout_s * NS_PER_S)
		return false;
	struct timespec pause =
		timespec_of(MIN(SHORTEST_PAUSE_MS * NS_PER_MS + waited_ns / 8, LONGEST_PAUSE_MS * NS_PER_MS));
	nanosleep(&pause, NULL);
	/* NFS remembers for up to a minute that a name is missing, unless its folder is opened. */
	int folder = open(room.venue.folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder >= 0)
		close(folder);
	return true;
}

static json_t *last_for(uint32_t rank)
{
	return json_array_get(room.last, rank);
}

static void tell(uint32_t rank, json_t *order)
{
	json_t *letter = last_for(rank);
	json_merge(letter, json_pack("{ss sI sO}", "leader", room.token, "step",
	                             number_at(letter, "step") + 1, "body", order));
	put("order", rank, letter);
}

static bool same_step(const json_t *a, const json_t *b)
{
	return strcmp(text_at(a, "leader"), text_at(b, "leader")) == 0 &&
	       number_at(a, "step") == number_at(b, "step");
}

/* Returns whether any is still missing. */
static bool collect(json_t *answers)
{
	bool missing = false;
	for (uint32_t rank = 1; rank < room.venue.ranks; rank++) {
		if (!json_is_true(json_array_get(answers, rank)))
			continue;
		json_auto_t *letter = get("answer", rank);
		json_t *body = json_object_get(letter, "body");
		if (same_step(letter, last_for(rank)) && json_is_object(body)) {
			json_object_set(last_for(rank), "member", json_object_get(letter, "member"));
			json_array_set(answers, rank, body);
		} else {
			missing = true;
		}
	}
	return missing;
}

static void hear(json_t *answers)
{
	for (uint64_t began = now_ns(); collect(answers) && look_again(began, room.venue.timeout_s);)
		;
}

/* One that is present removes its own files. */
static void dismiss(uint32_t rank, bool present)
{
	if (present)
		tell(rank, json_null());
	else
		discard(rank);
}

static bool is_new(const json_t *letter)
{
	return *text_at(letter, "leader") && !same_step(letter, room.last) &&
	       (number_at(letter, "step") == 1 || strcmp(text_at(letter, "member"), room.token) == 0);
}

/* The leader may take a whole timeout over its own work, and another over waiting for some rank. */
static json_t *await(void)
{
	uint64_t began = now_ns();
	do {
		json_auto_t *letter = get("order", room.venue.rank);
		if (!is_new(letter))
			continue;
		json_decref(room.last);
		room.last = json_incref(letter);
		json_t *body = json_object_get(letter, "body");
		if (number_at(letter, "step") == 1)
			return json_object(); /* It may be anyone's, so it asks for nothing but a card. */
		if (!json_is_object(body))
			discard(room.venue.rank);
		return json_is_object(body) ? json_incref(body) : NULL;
	} while (look_again(began, 2 * room.venue.timeout_s));
	discard(room.venue.rank);
	errx(EXIT_FAILURE,
	     "rank %" PRIu32 " has had no word from rank 0 for %" PRIu32
	     " s; check that it runs, and that its host sees the same %s",
	     room.venue.rank, 2 * room.venue.timeout_s, printable(room.venue.folder));
}

static void answer(const json_t *body)
{
	json_auto_t *letter = json_pack("{ss sI ss sO}", "leader", text_at(room.last, "leader"), "step",
	                                number_at(room.last, "step"), "member", room.token, "body", body);
	put("answer", room.venue.rank, letter);
}

struct venue *venue_in_folder(const char *folder, uint32_t rank, uint32_t ranks, uint32_t timeout_s)
{
	if ((mkdir(folder, 0700) != 0 && errno != EEXIST) || access(folder, W_OK | X_OK) != 0)
		errx(EXIT_FAILURE, "cannot use %s: %s; name a folder of your own that all hosts share",
		     printable(folder), strerror(errno));
	uint64_t random[2];
	if (!random_fill(random, sizeof random))
		err(EXIT_FAILURE, "cannot get random bytes");
	(void)snprintf(room.token, sizeof room.token, "%016" PRIx64 "%016" PRIx64, random[0], random[1]);
	room.last = rank ? NULL : json_array();
	for (uint32_t i = 0; !rank && i < ranks; i++)
		json_array_append_new(room.last, json_object());
	room.venue = (struct venue){rank, ranks, timeout_s, folder, tell, hear, dismiss, await, answer};
	return &room.venue;
}
