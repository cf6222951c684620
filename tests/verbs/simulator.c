#include "simulator.h"

#include "base/mem/dispose.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { QPN = 17, PORT = 4711 };

struct node {
	struct world *world;
	struct ucm_machine machine;
	struct cm_address address;
	int under_way;
};

struct packet {
	struct node *from, *to;
	size_t length;
	uint8_t bytes[CM_MAX_BYTES];
	enum cm_op op;
	struct list node;
};

struct errand {
	struct heap_node when;
	void (*run)(struct world *world, void *subject);
	void *subject;
};

const struct ucm_timing simulated_timing = {
	.request = {800 * NS_PER_MS, 9, false},
	.reply = {800 * NS_PER_MS, 9, false},
	.disconnect = {200 * NS_PER_MS, 6, false},
	.timewait_ns = 60 * NS_PER_S,
	.silence_ns = 30 * NS_PER_S,
};

bool simulator_tracing;

void world_fail(const struct world *world, const char *condition, const char *file, int line)
{
	fail_msg("%s:%d: not true: %s; to replay, give this program the seed %u", file, line, condition,
	         world->seed);
}

uint64_t world_random(struct world *world, uint64_t below)
{
	uint64_t high = (uint64_t)rand_r(&world->random);
	return below ? (high << 31 | (uint64_t)rand_r(&world->random)) % below : 0;
}

static void *allocate(size_t count, size_t size)
{
	void *memory = calloc(count, size);
	if (!memory)
		abort();
	return memory;
}

static void schedule(struct world *world, uint64_t delay_ns, void (*run)(struct world *, void *),
                     void *subject)
{
	if (delay_ns == NEVER)
		return;
	struct errand *errand = allocate(1, sizeof *errand);
	*errand = (struct errand){.when.key = world->now_ns + delay_ns, .run = run, .subject = subject};
	heap_insert(&world->agenda, &errand->when);
}

static struct ucm_peer peer_of(const struct node *node)
{
	return (struct ucm_peer){.route.lid = node->address.lid, .qpn = QPN};
}

/* The programs. Private data is an attempt's number, and its complement on the way back. */

static struct cm_message handshake(const struct end *end, int number)
{
	struct cm_message message = {.source = end->node->address, .data_size = sizeof number};
	message.source.qp_type = end->attempt->plan.datagrams ? CM_QP_UD : CM_QP_RC;
	memcpy(message.data, &number, sizeof number);
	return message;
}

static int number_in(struct world *world, const struct cm_message *message)
{
	int number;
	world_check(world, message->data_size == sizeof number);
	memcpy(&number, message->data, sizeof number);
	return number;
}

static int number_of(const struct world *world, const struct end *end)
{
	return (int)(end->attempt - world->attempts);
}

void world_leave(struct world *world, struct end *end)
{
	if (end->session)
		ucm_leave(&end->node->machine, end->session, world->now_ns);
	end->session = NULL;
}

static void leave(struct world *world, void *end)
{
	world_leave(world, end);
}

static void time_out(struct world *world, void *subject)
{
	struct end *end = subject;
	if (!end->established)
		world_leave(world, end);
}

static void start(struct world *world, void *subject)
{
	struct end *end = subject;
	struct ucm_peer to = peer_of(end->attempt->passive.node);
	struct cm_message request = handshake(end, number_of(world, end));
	end->session = ucm_connect(&end->node->machine, end, &to, PORT, &request, world->now_ns);
	schedule(world, end->attempt->plan.timeout_ns, time_out, end);
}

static void decide(struct world *world, void *subject)
{
	struct end *end = subject;
	const struct plan *plan = &end->attempt->plan;
	struct cm_message reply = handshake(end, ~number_of(world, end));
	if (!end->session)
		return;
	if (plan->answer == ACCEPT) {
		ucm_accept(&end->node->machine, end->session, &reply, world->now_ns);
		schedule(world, plan->passive_stay_ns, leave, end);
		return;
	}
	if (plan->answer == REJECT)
		ucm_reject(&end->node->machine, end->session, reply.data, reply.data_size);
	world_leave(world, end);
}

static void data_arrives(struct world *world, void *subject)
{
	struct end *end = subject;
	if (end->session && !end->established) {
		ucm_saw_data(&end->node->machine, end->session, world->now_ns);
		end->established++;
	}
}

static void requested(struct world *world, const struct packet *packet, const struct cm_message *request)
{
	int number = number_in(world, request);
	world_check(world, number >= 0 && number < world->attempt_count);
	struct attempt *attempt = &world->attempts[number];
	struct node *node = packet->to;
	struct ucm_peer from = peer_of(packet->from);
	if (attempt->plan.answer == NOT_LISTENING) {
		ucm_turn_away(&node->machine, &from, request, &node->address);
		return;
	}
	world_check(world, ++attempt->passive.requests == 1);
	attempt->passive.session =
		ucm_admit(&node->machine, &attempt->passive, &from, request, &node->address);
	schedule(world, attempt->plan.decide_ns, decide, &attempt->passive);
}

static void act(struct world *world, struct ucm_outcome outcome, const struct cm_message *message)
{
	struct end *end = outcome.owner;
	if (outcome.event == UCM_NOTHING)
		return;
	struct attempt *attempt = end->attempt;
	if (simulator_tracing)
		printf("%12.6f  attempt %d: event %d on the %s side\n", (double)world->now_ns / 1e9,
		       number_of(world, end), outcome.event, end == &attempt->active ? "active" : "passive");
	world_check(world, end->session);
	if (outcome.event == UCM_REPLIED || outcome.event == UCM_REJECTED)
		world_check(world, message && number_in(world, message) == ~number_of(world, end));
	if (outcome.event <= UCM_ESTABLISHED || outcome.event == UCM_CAME_AND_WENT)
		world_check(world, ++end->established == 1 && attempt->active.established);
	if (outcome.event == UCM_REPLIED) {
		ucm_confirm(&end->node->machine, end->session, world->now_ns);
		schedule(world, attempt->plan.active_stay_ns, leave, end);
		if (attempt->plan.sends_data)
			schedule(world, world->weather.delay_ns, data_arrives, &attempt->passive);
	} else if (outcome.event == UCM_SILENT) {
		end->silences++;
	} else if (outcome.event != UCM_ESTABLISHED) {
		end->last_word = outcome.event;
		world_leave(world, end);
	}
}

/* The network. */

static void deliver(struct world *world, void *subject)
{
	struct packet *packet = subject;
	struct cm_message message;
	world_check(world, cm_decode(&message, packet->bytes, packet->length));
	if (simulator_tracing)
		printf("%12.6f  node %u to %u: opcode %u, id %u to %u\n", (double)world->now_ns / 1e9,
		       packet->from->address.lid, packet->to->address.lid, message.op, message.source_id,
		       message.destination_id);
	struct ucm_peer from = peer_of(packet->from);
	struct ucm_outcome outcome = ucm_receive(&packet->to->machine, &from, &message, world->now_ns);
	if (outcome.event == UCM_REQUESTED)
		requested(world, packet, &message);
	else
		act(world, outcome, &message);
}

static void free_send_slot(struct world *world, void *node)
{
	(void)world;
	((struct node *)node)->under_way--;
}

static bool is_lost(struct world *world, struct node *from, enum cm_op op)
{
	struct weather *weather = &world->weather;
	if (weather->drop[op] > 0) {
		weather->drop[op]--;
		return true;
	}
	if (weather->send_queue) {
		if (from->under_way == weather->send_queue)
			return true;
		from->under_way++;
		schedule(world, 100 * NS_PER_US, free_send_slot, from);
	}
	return world->now_ns < weather->loss_ends_ns && world_random(world, 100) < weather->loss_percent;
}

static void transmit(struct ucm_machine *machine, const struct ucm_peer *to, const struct cm_message *message)
{
	struct node *from = container_of(machine, struct node, machine);
	struct world *world = from->world;
	struct packet *packet = allocate(1, sizeof *packet);
	*packet = (struct packet){.from = from, .to = &world->nodes[to->route.lid - 1], .op = message->op};
	packet->length = cm_encode(message, packet->bytes);
	list_append(&world->history, &packet->node);
	world->sent[message->op]++;
	if (is_lost(world, from, message->op))
		return;
	do
		schedule(world, world->weather.delay_ns + world_random(world, world->weather.spread_ns),
		         deliver, packet);
	while (world_random(world, 100) < world->weather.copy_percent);
}

int world_replay(struct world *world, enum cm_op op)
{
	int count = 0;
	list_for_each (node, &world->history) {
		struct packet *packet = container_of(node, struct packet, node);
		if (packet->op == op) {
			schedule(world, 0, deliver, packet);
			count++;
		}
	}
	world_run(world, 0);
	return count;
}

/* The world. */

static void boot(struct world *world, struct node *node)
{
	node->machine = (struct ucm_machine){.send = transmit, .timing = simulated_timing, .qpn = QPN};
	/* Half of them start just before their ids wrap. */
	uint64_t seed = world_random(world, 2) ? world_random(world, UINT32_MAX) : ~world_random(world, 1000);
	ucm_init(&node->machine, (uint32_t)seed);
}

void world_restart(struct world *world, int node)
{
	for (int i = 0; i < world->attempt_count; i++) {
		struct attempt *attempt = &world->attempts[i];
		if (attempt->plan.from == node)
			attempt->active.session = NULL;
		if (attempt->plan.to == node)
			attempt->passive.session = NULL;
	}
	ucm_destroy(&world->nodes[node].machine);
	boot(world, &world->nodes[node]);
}

void world_init(struct world *world, unsigned seed, int nodes, int most_attempts)
{
	*world = (struct world){
		.weather.delay_ns = NS_PER_MS,
		.seed = seed,
		.random = seed,
		.nodes = allocate((size_t)nodes, sizeof(struct node)),
		.node_count = nodes,
		.attempts = allocate((size_t)most_attempts, sizeof(struct attempt)),
	};
	list_init(&world->history);
	for (int i = 0; i < nodes; i++) {
		world->nodes[i] = (struct node){.world = world, .address.lid = (uint16_t)(i + 1)};
		boot(world, &world->nodes[i]);
	}
}

struct attempt *world_add(struct world *world, struct plan plan)
{
	struct attempt *attempt = &world->attempts[world->attempt_count++];
	*attempt = (struct attempt){
		.plan = plan,
		.active = {.attempt = attempt, .node = &world->nodes[plan.from]},
		.passive = {.attempt = attempt, .node = &world->nodes[plan.to]},
	};
	schedule(world, plan.start_ns, start, &attempt->active);
	return attempt;
}

static bool step(struct world *world, uint64_t until_ns)
{
	struct ucm_machine *first = &world->nodes[0].machine;
	for (int i = 1; i < world->node_count; i++)
		if (ucm_deadline(&world->nodes[i].machine) < ucm_deadline(first))
			first = &world->nodes[i].machine;
	if (world->agenda && world->agenda->key <= ucm_deadline(first) && world->agenda->key <= until_ns) {
		struct errand *errand = container_of(world->agenda, struct errand, when);
		heap_remove(&world->agenda, &errand->when);
		world->now_ns = errand->when.key;
		errand->run(world, errand->subject);
		free(errand);
		return true;
	}
	if (ucm_deadline(first) > until_ns)
		return false;
	world->now_ns = ucm_deadline(first);
	act(world, ucm_expire(first, world->now_ns), NULL);
	return true;
}

void world_run(struct world *world, uint64_t duration_ns)
{
	uint64_t until_ns = world->now_ns + duration_ns;
	while (step(world, until_ns))
		continue;
	world->now_ns = until_ns;
}

void world_finish(struct world *world)
{
	for (int i = 0; i < world->attempt_count; i++) {
		world_leave(world, &world->attempts[i].active);
		world_leave(world, &world->attempts[i].passive);
	}
	world_run(world, 3600 * NS_PER_S);
	world_check(world, !world->agenda);
	for (int i = 0; i < world->node_count; i++) {
		const struct ucm_machine *machine = &world->nodes[i].machine;
		world_check(world, list_empty(&machine->sessions) && !machine->by_id.count &&
		                           !machine->by_request.count);
		world_check(world, !machine->deadlines && machine->closing == 0);
	}
	list_for_each (node, &world->history)
		free(container_of(node, struct packet, node));
	free(world->attempts);
	free(world->nodes);
	dispose_flush();
}
