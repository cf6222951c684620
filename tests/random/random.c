/*
 * The conductor. In each round all players act at random while one of them may be stopped, killed or have its
 * adapter closed. Then they all settle: every event that is owed must come.
 */
#include "player.h"

#include "harness/process.h"

#include <poll.h>
#include <signal.h>

enum { ROUNDS = 40 };

static struct peer players[PLAYERS];
static int board_fd;

static void await(unsigned number)
{
	struct pollfd answer = {.fd = players[number].control, .events = POLLIN};
	if (poll(&answer, 1, (int)(options.patience_us / 500)) == 0) {
		process_reap(players[number].pid, 0);
		fail_test("player %u hangs in a call", number);
	}
	peer_await(&players[number]);
}

static void start_player(unsigned number)
{
	static const struct side nobody;
	static char *sockets[2];
	if (!sockets[0] && getenv("SECOND_MPXYD_SOCKET")) {
		sockets[0] = getenv("DAPPLE_MPXYD_SOCKET");
		sockets[1] = getenv("SECOND_MPXYD_SOCKET");
	}
	if (sockets[0])
		CHECK(setenv("DAPPLE_MPXYD_SOCKET", sockets[dice(2)], true) == 0);
	configure("DAPPLE_SPIN_US", one_in(3) ? 20 : 0);
	configure("DAPPLE_SHM_DIRECT", !one_in(4));
	configure("DAPPLE_TCP_CRC", one_in(4));
	peer_start(&players[number], &nobody);
	peer_begin(&players[number], joins, (uint64_t)board_fd * PLAYERS + number);
	await(number);
}

static void finish_player(unsigned number)
{
	peer_begin(&players[number], quits, 0);
	await(number);
	peer_finish(&players[number]);
}

static void kill_player(unsigned number)
{
	end_life(number);
	peer_kill(&players[number]);
	tally(KILLS, 1);
	start_player(number);
}

/* The second time, each knows of the ends that the others have met in the first. */
static void settle(void)
{
	for (unsigned pass = 0; pass < 2; pass++) {
		for (unsigned number = 0; number < PLAYERS; number++)
			peer_begin(&players[number], settles, 0);
		for (unsigned number = 0; number < PLAYERS; number++)
			await(number);
	}
}

enum mishap { NONE, CLOSE, STOP, STOP_AND_KILL, KILL, EXIT };

static void play_round(void)
{
	static const enum mishap mishaps[] = {NONE, NONE, NONE,          CLOSE, CLOSE, CLOSE,
	                                      STOP, STOP, STOP_AND_KILL, KILL,  KILL,  EXIT};
	enum mishap mishap = mishaps[dice(COUNT_OF(mishaps))];
	/* Player 0 lasts the whole run, so that its leaks add up. */
	unsigned victim = mishap >= STOP_AND_KILL ? 1 + dice(PLAYERS - 1) : dice(PLAYERS);
	for (unsigned number = 0; number < PLAYERS; number++) {
		bool closes = number == victim ? mishap == CLOSE : one_in(16);
		peer_begin(&players[number], closes ? acts_and_closes : acts, 0);
	}
	sleep_us(dice(1U << (8 + dice(7))));
	if (mishap == KILL)
		kill_player(victim);
	if (mishap == STOP || mishap == STOP_AND_KILL) {
		peer_stop(&players[victim]);
		tally(STOPS, 1);
	}

	/* No call of the others may wait for one that is stopped. */
	for (unsigned number = 0; number < PLAYERS; number++)
		if (number != victim)
			await(number);
	if (mishap == STOP)
		peer_resume(&players[victim]);
	if (mishap == STOP_AND_KILL)
		kill_player(victim);
	else if (mishap != KILL)
		await(victim);
	if (mishap == EXIT) {
		finish_player(victim);
		start_player(victim);
	}
	settle();
}

static const char *const tally_names[TALLIES] = {
	"posts", "bytes", "attempts to connect", "connections", "breaks", "closes", "stops", "kills",
};

static uint64_t total(enum tally what)
{
	return GET(board->tallies[what]);
}

TEST(standing_rules_hold)
{
	uint64_t start = now_us();
	/* No timer of the library's may come to the rescue. */
	configure("DAPPLE_DISCONNECT_TIMEOUT_MS", options.patience_us / 100);
	configure("DAPPLE_PEER_TIMEOUT_MS", options.patience_us / 100);
	configure("DAPPLE_CONNECT_RETRY_MS", 2);
	seed_dice(0);
	board_fd = board_create();
	for (unsigned number = 0; number < PLAYERS; number++)
		start_player(number);
	unsigned round = 0;
	for (; options.duration_us ? now_us() - start < options.duration_us : round < rounds(ROUNDS);
	     round++) {
		note("round %u", round);
		play_round();
	}
	for (unsigned number = 0; number < PLAYERS; number++)
		finish_player(number);

	report("%u rounds in %" PRIu64 " s", round, (now_us() - start) / 1000000);
	for (enum tally what = 0; what < TALLIES; what++)
		report("%12" PRIu64 " %s", total(what), tally_names[what]);
	CHECK(total(CONNECTIONS) > 0 && total(BYTES) > 0);
	board_unmap();
	close(board_fd);
}
