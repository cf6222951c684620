/*
 * ucm machines on a simulated network, with simulated programs above them. Time is simulated too, and
 * everything follows from the seed.
 */
#pragma once

#include "base/os/clock.h"
#include "transport/verbs/cm/ucm_machine.h"

enum { EVERY = 1000000 }; /* Of messages to drop. */

enum answer { ACCEPT, REJECT, REFUSE, NOT_LISTENING };

/* What one program saw of one attempt. */
struct end {
	struct attempt *attempt;
	struct node *node;
	struct ucm_session *session; /* NULL before the attempt gets here, and once the program has left. */
	int requests, established, silences;
	enum ucm_event last_word; /* UCM_NOTHING if the program left first. */
};

/* Times are delays; NEVER is allowed for the last three. */
struct plan {
	int from, to; /* Nodes. */
	enum answer answer;
	bool datagrams;
	bool sends_data; /* The active side, as soon as it is established. */
	uint64_t start_ns, decide_ns;
	uint64_t timeout_ns;                      /* From the start until the active side gives up. */
	uint64_t active_stay_ns, passive_stay_ns; /* From established, and from accepting, until it leaves. */
};

struct attempt {
	struct plan plan;
	struct end active, passive;
};

struct weather {
	unsigned loss_percent, copy_percent;
	uint64_t delay_ns, spread_ns; /* A message takes the first and a random part of the second. */
	uint64_t loss_ends_ns;
	int send_queue;        /* A node drops what it sends while so many are under way. 0 for no limit. */
	int drop[CM_PONG + 1]; /* How many of each kind to drop first. */
};

struct world {
	struct weather weather;
	int sent[CM_PONG + 1];
	uint64_t now_ns;

	unsigned seed, random;
	struct node *nodes;
	int node_count;
	struct attempt *attempts;
	int attempt_count;
	struct heap_node *agenda;
	struct list history; /* Of every message that was sent. */
};

extern const struct ucm_timing simulated_timing;

/* Narrates on stdout if this is set. */
extern bool simulator_tracing;

void world_init(struct world *world, unsigned seed, int nodes, int most_attempts);

/* Makes every program leave, lets time pass, and checks that no machine has a session left. */
void world_finish(struct world *world);

uint64_t world_random(struct world *world, uint64_t below);
struct attempt *world_add(struct world *world, struct plan plan);
void world_run(struct world *world, uint64_t duration_ns);
void world_leave(struct world *world, struct end *end);

/* Delivers again every message of this kind that was ever sent. Returns how many. */
int world_replay(struct world *world, enum cm_op op);

/* The node's process dies, and another gets its address. */
void world_restart(struct world *world, int node);

/* Fails the test, and says how to replay it. */
#define world_check(world, condition)                                                                        \
	((condition) ? (void)0 : world_fail(world, #condition, __FILE__, __LINE__))
void world_fail(const struct world *world, const char *condition, const char *file, int line);
