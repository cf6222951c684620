/* A venue for two: a private TCP connection, on which each letter is a record. */
#include "cli/doctor/cluster/venue.h"
#include "cli/meeting.h"
#include "cli/output.h"
#include "net/private/record.h"

#include <err.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

static const char title[] = "dapple doctor ";

static struct {
	struct venue venue;
	struct meeting meeting;
} room;

/* A failure shows when the next is read. */
static void put(const json_t *letter)
{
	OWNED_TEXT text = must_have(json_dumps(letter, JSON_COMPACT | JSON_ENCODE_ANY));
	if (!meeting_send(&room.meeting, text, strlen(text)))
		shutdown(room.meeting.socket, SHUT_RDWR);
}

static json_t *get(void)
{
	static char text[RECORD_PAYLOAD];
	return json_loadb(text, meeting_receive(&room.meeting, text, sizeof text), JSON_DECODE_ANY, NULL);
}

static void tell(uint32_t rank, json_t *order)
{
	(void)rank;
	put(order);
}

static void hear(json_t *answers)
{
	json_auto_t *letter = json_is_true(json_array_get(answers, 1)) ? get() : NULL;
	if (json_is_object(letter))
		json_array_set(answers, 1, letter);
}

static void dismiss(uint32_t rank, bool present)
{
	if (present)
		tell(rank, json_null());
}

static json_t *await(void)
{
	json_t *letter = get();
	if (!letter)
		errx(EXIT_FAILURE, "the other doctor has gone or is silent; see its output");
	if (json_is_null(letter))
		printf("Done. The other doctor has the report.\n");
	return json_is_null(letter) ? NULL : letter;
}

static struct venue *open_room(uint32_t rank, uint32_t timeout_s)
{
	meeting_set_patience(&room.meeting, (rank + 1) * timeout_s);
	room.venue = (struct venue){rank, 2, timeout_s, NULL, tell, hear, dismiss, await, put};
	return &room.venue;
}

struct venue *venue_listen(uint16_t port, uint32_t timeout_s)
{
	char ours = 0, theirs;
	room.meeting = meeting_await(NULL, port, &(struct greetings){title, &ours, &theirs, sizeof ours},
	                             "dapple doctor --peer");
	return open_room(1, timeout_s);
}

static void explain(struct findings *findings, const char *host, uint16_t port, const struct key *key,
                    int error)
{
	char fingerprint[FINGERPRINT_SIZE];
	if (error == EKEYREJECTED)
		find(findings, PROBLEM, "key",
		     "copy that file to the other host, and compare with 'dapple key' there",
		     "what listens on port %u of %s is no doctor with the key in %s (%s)", port, host,
		     key->path, key_fingerprint(key, fingerprint));
	else if (error == ECONNREFUSED)
		find(findings, PROBLEM, "absent",
		     "start 'dapple doctor --listen' there first; if it waits, open that port in the "
		     "firewall",
		     "nothing answers on port %u of %s", port, host);
	else if (error == ENETUNREACH)
		find(findings, PROBLEM, "network", "name its address on a network that both hosts have",
		     "there is no route to %s", host);
	else
		find(findings, PROBLEM, "firewall",
		     "check that the host is up, and open the port; or name a range that is open in "
		     "DAPPLE_PORTS on both",
		     "a call to port %u of %s does not get through: %s", port, host, strerror(error));
}

struct venue *venue_call(const char *host, uint16_t port, uint32_t timeout_s, struct findings *findings)
{
	struct key *key = must_have_key();
	char ours = 0, theirs;
	int error = meeting_call(&room.meeting, host, port, key,
	                         &(struct greetings){title, &ours, &theirs, sizeof ours});
	if (error)
		explain(findings, host, port, key, error);
	key_free(key);
	return error ? NULL : open_room(0, timeout_s);
}
