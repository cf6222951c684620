/* ucm's protocol in the simulator. Given a seed, it replays that run of the random test and narrates it. */
#include "simulator.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum { SEEDS = 10000, ACTIVE = 0, PASSIVE = 1 };

static const uint64_t MOMENT = 10 * NS_PER_MS, WHILE = 20 * NS_PER_S, AGES = 1000 * NS_PER_S;

static const struct plan lasting = {
	.from = ACTIVE,
	.to = PASSIVE,
	.timeout_ns = NEVER,
	.active_stay_ns = NEVER,
	.passive_stay_ns = NEVER,
};

static unsigned first_seed = 1, last_seed = SEEDS;

static struct attempt *begin(struct world *world, struct plan plan)
{
	world_init(world, 1, 3, 8);
	return world_add(world, plan);
}

static void assert_connected(const struct attempt *attempt)
{
	assert_int_equal(attempt->active.established, 1);
	assert_int_equal(attempt->passive.established, 1);
	assert_non_null(attempt->active.session);
	assert_non_null(attempt->passive.session);
}

/* Repeats every message of one kind, and expects one of another kind for each. */
static void assert_draws(struct world *world, enum cm_op repeated, enum cm_op answer)
{
	int before = world->sent[answer];
	int count = world_replay(world, repeated);
	assert_true(count > 0);
	assert_int_equal(world->sent[answer] - before, count);
}

static void replay_all(struct world *world)
{
	for (enum cm_op op = CM_REQ; op <= CM_DREP; op++)
		world_replay(world, op);
	world_run(world, MOMENT);
}

static void lost_handshake_messages_are_resent(void **state)
{
	(void)state;
	for (int lost = 0; lost < 8; lost++) {
		struct world world;
		struct attempt *attempt = begin(&world, lasting);
		world.weather.drop[CM_REQ] = lost & 1;
		world.weather.drop[CM_REP] = lost >> 1 & 1;
		world.weather.drop[CM_RTU] = lost >> 2;
		world_run(&world, WHILE);
		assert_connected(attempt);
		world_finish(&world);
	}
}

static void unanswered_request_ends_once(void **state)
{
	(void)state;
	struct world world;
	struct attempt *patient = begin(&world, lasting);
	struct plan plan = lasting;
	plan.timeout_ns = 5 * NS_PER_S;
	struct attempt *hasty = world_add(&world, plan);
	world.weather.drop[CM_REQ] = EVERY;
	world_run(&world, 409 * NS_PER_S);
	assert_non_null(patient->active.session);
	world_run(&world, NS_PER_S);
	assert_int_equal(patient->active.last_word, UCM_UNANSWERED);
	assert_int_equal(hasty->active.last_word, UCM_NOTHING);
	world_finish(&world);
}

static void unconfirmed_accept_fails(void **state)
{
	(void)state;
	struct world world;
	struct attempt *attempt = begin(&world, lasting);
	world.weather.drop[CM_RTU] = world.weather.drop[CM_PING] = EVERY;
	world_run(&world, AGES);
	assert_int_equal(attempt->passive.established, 0);
	assert_int_equal(attempt->passive.last_word, UCM_UNANSWERED);
	world_finish(&world);
}

static void accept_after_the_timeout_is_refused(void **state)
{
	(void)state;
	struct world world;
	struct plan plan = lasting;
	plan.timeout_ns = NS_PER_S;
	for (plan.decide_ns = 2 * NS_PER_S; plan.decide_ns < AGES;
	     plan.decide_ns *= 100) { /* And after time-wait. */
		struct attempt *attempt = begin(&world, plan);
		world_run(&world, plan.decide_ns + MOMENT);
		assert_int_equal(attempt->active.established, 0);
		assert_int_equal(attempt->passive.last_word, UCM_REFUSED);
		world_finish(&world);
	}
}

static void repeated_request_gets_the_same_answer(void **state)
{
	(void)state;
	static const enum cm_op answers[] = {[ACCEPT] = CM_REP, [REJECT] = CM_REJ_USER, [REFUSE] = CM_REJ_CM};
	for (enum answer answer = ACCEPT; answer <= REFUSE; answer++) {
		struct world world;
		struct plan plan = lasting;
		plan.answer = answer;
		plan.decide_ns = 2 * MOMENT;
		struct attempt *attempt = begin(&world, plan);
		world.weather.drop[CM_RTU] = 1;
		world_run(&world, MOMENT);
		world_replay(&world, CM_REQ);
		assert_int_equal(world.sent[answers[answer]], 0);
		world_run(&world, 2 * MOMENT);
		assert_draws(&world, CM_REQ, answers[answer]);
		world_run(&world, MOMENT);
		world_leave(&world, &attempt->active);
		world_run(&world, WHILE);
		world_replay(&world, CM_REQ);
		assert_int_equal(attempt->passive.requests, 1);
		world_finish(&world);
	}
}

static void repeated_messages_make_no_event(void **state)
{
	(void)state;
	struct world world;
	struct attempt *attempt = begin(&world, lasting);
	struct plan plan = lasting;
	for (plan.answer = REJECT; plan.answer <= NOT_LISTENING; plan.answer++)
		world_add(&world, plan);
	world_run(&world, MOMENT);
	assert_draws(&world, CM_REP, CM_RTU);
	replay_all(&world);
	assert_connected(attempt);

	world.weather.drop[CM_DREP] = 1;
	world_leave(&world, &attempt->active);
	world_run(&world, MOMENT);
	assert_int_equal(attempt->passive.last_word, UCM_DISCONNECTED);
	assert_draws(&world, CM_REP, CM_RTU);
	assert_draws(&world, CM_DREQ, CM_DREP);
	replay_all(&world);
	replay_all(&world);
	world_run(&world, AGES);
	assert_draws(&world, CM_DREQ, CM_DREP);
	world_finish(&world);
}

static void data_or_disconnect_stands_for_the_confirmation(void **state)
{
	(void)state;
	struct world world;
	struct plan plan = lasting;
	plan.sends_data = true;
	struct attempt *talker = begin(&world, plan);
	plan = lasting;
	plan.active_stay_ns = 0;
	struct attempt *leaver = world_add(&world, plan);
	world.weather.drop[CM_RTU] = EVERY;
	world_run(&world, AGES);
	assert_connected(talker);
	assert_int_equal(world.sent[CM_REP], 2);
	assert_int_equal(leaver->passive.last_word, UCM_CAME_AND_WENT);
	world_finish(&world);
}

static void disconnect_survives_loss_and_crossing(void **state)
{
	(void)state;
	static const struct {
		int lost_requests, lost_replies;
		bool crossed;
		enum ucm_event heard;
	} cases[] = {
		{0, 1, false, UCM_DISCONNECTED}, {3, EVERY, false, UCM_DISCONNECTED},
		{EVERY, 0, false, UCM_NOTHING},  {0, 0, true, UCM_NOTHING},
		{1, EVERY, true, UCM_NOTHING},
	};
	for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
		struct world world;
		struct attempt *attempt = begin(&world, lasting);
		world.weather.drop[CM_DREQ] = cases[i].lost_requests;
		world.weather.drop[CM_DREP] = cases[i].lost_replies;
		world_run(&world, MOMENT);
		world_leave(&world, &attempt->active);
		if (cases[i].crossed)
			world_leave(&world, &attempt->passive);
		world_run(&world, WHILE);
		assert_int_equal(attempt->passive.last_word, cases[i].heard);
		int sent = world.sent[CM_DREQ];
		world.weather.drop[CM_PING] = EVERY;
		world_run(&world, AGES);
		assert_int_equal(world.sent[CM_DREQ], sent);
		world_finish(&world);
	}
}

static void pings_tell_the_living_from_the_silent_and_the_gone(void **state)
{
	(void)state;
	struct world world;
	struct attempt *attempt = begin(&world, lasting);
	world.weather.drop[CM_PING] = world.weather.drop[CM_PONG] = 3;
	world_run(&world, AGES);
	assert_int_equal(attempt->active.silences + attempt->passive.silences, 0);

	world.weather.drop[CM_PING] = EVERY;
	world_run(&world, simulated_timing.silence_ns * 8 / 5);
	assert_int_equal(attempt->active.silences, 1);
	assert_int_equal(attempt->passive.silences, 1);
	assert_connected(attempt);

	world.weather.drop[CM_PING] = 0;
	world_restart(&world, PASSIVE);
	world_run(&world, 2 * simulated_timing.silence_ns);
	assert_int_equal(attempt->active.last_word, UCM_DISCONNECTED);
	world_finish(&world);
}

static void reply_at_any_instant_has_one_outcome(void **state)
{
	(void)state;
	const uint64_t give_up_ns = simulated_timing.request.first_ns << simulated_timing.request.doublings;
	const uint64_t instants[] = {0, NS_PER_S - 1, NS_PER_S, NS_PER_S + 1, give_up_ns, give_up_ns + 1};
	for (size_t i = 0; i < sizeof instants / sizeof *instants; i++) {
		struct world world;
		struct plan plan = lasting;
		plan.decide_ns = instants[i];
		plan.timeout_ns = instants[i] < give_up_ns ? NS_PER_S : NEVER;
		struct attempt *attempt = begin(&world, plan);
		world.weather.delay_ns = 0;
		world_run(&world, AGES);
		if (attempt->active.established)
			assert_connected(attempt);
		else
			assert_int_equal(attempt->passive.last_word, UCM_REFUSED);
		world_finish(&world);
	}
}

static void old_messages_leave_a_new_connection_alone(void **state)
{
	(void)state;
	for (int restarted = ACTIVE; restarted <= PASSIVE; restarted++) {
		struct world world;
		struct plan plan = lasting;
		plan.active_stay_ns = plan.passive_stay_ns = MOMENT;
		begin(&world, plan);
		world_run(&world, WHILE);
		world_restart(&world, restarted);
		struct attempt *attempt = world_add(&world, lasting);
		for (int i = 0; i < 4; i++) { /* At each step of the new handshake. */
			for (enum cm_op op = CM_REP; op <= CM_PONG; op++)
				world_replay(&world, op);
			world_run(&world, world.weather.delay_ns);
		}
		assert_connected(attempt);
		world_finish(&world);
	}
}

static void ignore(struct ucm_machine *machine, const struct ucm_peer *to, const struct cm_message *message)
{
	(void)machine, (void)to, (void)message;
}

static int sent;

static void count(struct ucm_machine *machine, const struct ucm_peer *to, const struct cm_message *message)
{
	(void)machine, (void)to, (void)message;
	sent++;
}

static void counted_sends_keep_the_old_schedule(void **state)
{
	(void)state;
	for (unsigned doublings = 0; doublings < 20; doublings++) {
		struct ucm_machine machine = {.send = count, .timing.request = {NS_PER_S, doublings, true}};
		ucm_init(&machine, doublings);
		sent = 0;
		ucm_connect(&machine, &machine, &(struct ucm_peer){.qpn = 1}, 1, &(struct cm_message){0}, 0);
		for (unsigned i = 0; i < doublings; i++) {
			assert_in_range(ucm_deadline(&machine), NS_PER_S << i, (NS_PER_S << i) / 4 * 5);
			assert_int_equal(ucm_expire(&machine, ucm_deadline(&machine)).event, UCM_NOTHING);
		}
		assert_int_equal(ucm_deadline(&machine), NS_PER_S << doublings);
		assert_int_equal(ucm_expire(&machine, ucm_deadline(&machine)).event, UCM_UNANSWERED);
		assert_int_equal(sent, doublings + 1);
		ucm_destroy(&machine);
	}
}

static void restarted_old_peer_may_repeat_its_ids(void **state)
{
	(void)state;
	struct ucm_machine machine = {.send = ignore, .timing = simulated_timing};
	struct ucm_peer from = {.qpn = 1};
	struct cm_message request = {
		.op = CM_REQ, .source_id = 1, .source_port = 1, .source.qp_type = CM_QP_RC};
	ucm_init(&machine, 1);
	for (int life = 0; life < 3; life++) {
		request.resends = 0;
		assert_int_equal(ucm_receive(&machine, &from, &request, 0).event, UCM_REQUESTED);
		ucm_leave(&machine, ucm_admit(&machine, &machine, &from, &request, &request.source), 0);
		request.resends = 1;
		assert_int_equal(ucm_receive(&machine, &from, &request, 0).event, UCM_NOTHING);
	}
	ucm_destroy(&machine);
	assert_int_equal(machine.by_request.count, 0);
}

static void time_wait_confirms_for_a_datagram_endpoint(void **state)
{
	(void)state;
	struct world world;
	struct plan plan = lasting;
	plan.datagrams = true;
	plan.active_stay_ns = 0;
	struct attempt *attempt = begin(&world, plan);
	world.weather.drop[CM_RTU] = 2;
	world_run(&world, WHILE);
	assert_int_equal(attempt->passive.established, 1);
	assert_int_equal(world.sent[CM_DREQ], 0);
	world_finish(&world);
}

static void one_peer_is_resolved_twice_while_another_rejects(void **state)
{
	(void)state;
	struct world world;
	struct plan plan = lasting;
	plan.datagrams = true;
	struct attempt *first = begin(&world, plan), *second = world_add(&world, plan);
	plan.to = 2;
	plan.answer = REJECT;
	struct attempt *rejected = world_add(&world, plan);
	world_run(&world, MOMENT);
	assert_connected(first);
	assert_connected(second);
	assert_int_equal(rejected->active.last_word, UCM_REJECTED);
	world_finish(&world);
}

static void a_thousand_peers_pass_a_tiny_send_queue(void **state)
{
	(void)state;
	enum { PEERS = 1000 };
	struct world world;
	world_init(&world, 1, PEERS + 1, PEERS);
	world.weather = (struct weather){.loss_percent = 20,
	                                 .copy_percent = 10,
	                                 .spread_ns = 50 * NS_PER_MS,
	                                 .loss_ends_ns = NEVER,
	                                 .send_queue = 2};
	for (int i = 0; i < PEERS; i++) {
		struct plan plan = lasting;
		plan.from = i + 1;
		plan.to = 0;
		plan.active_stay_ns = world_random(&world, WHILE);
		world_add(&world, plan);
	}
	world_run(&world, AGES);
	for (int i = 0; i < PEERS; i++) {
		assert_int_equal(world.attempts[i].passive.established, 1);
		assert_in_range(world.attempts[i].passive.last_word, UCM_CAME_AND_WENT, UCM_DISCONNECTED);
	}
	world_finish(&world);
}

static uint64_t random_delay(struct world *world, unsigned never_percent)
{
	if (world_random(world, 100) < never_percent)
		return NEVER;
	return world_random(world, NS_PER_MS << world_random(world, 13));
}

static void add_random_attempt(struct world *world)
{
	struct plan plan = {0};
	plan.from = (int)world_random(world, (uint64_t)world->node_count);
	plan.to = (int)world_random(world, (uint64_t)world->node_count);
	plan.answer = world_random(world, 2) ? ACCEPT : (enum answer)world_random(world, NOT_LISTENING + 1);
	plan.datagrams = world_random(world, 5) == 0;
	plan.sends_data = world_random(world, 3) == 0;
	plan.start_ns = random_delay(world, 0);
	plan.decide_ns = random_delay(world, 0);
	plan.timeout_ns = random_delay(world, 70);
	plan.active_stay_ns = random_delay(world, 40);
	plan.passive_stay_ns = random_delay(world, 40);
	world_add(world, plan);
}

/* The simulator has already checked that nothing was reported twice, late or with the wrong data. */
static void check_outcome(struct world *world, const struct attempt *attempt)
{
	static const enum ucm_event refusals[] = {
		[REJECT] = UCM_REJECTED, [REFUSE] = UCM_REFUSED, [NOT_LISTENING] = UCM_NO_LISTENER};
	const struct plan *plan = &attempt->plan;
	const struct end *active = &attempt->active, *passive = &attempt->passive;
	world_check(world, active->last_word != UCM_UNANSWERED && passive->last_word != UCM_UNANSWERED);
	world_check(world,
	            (!active->session || active->established) && (!passive->session || passive->established));
	if (!plan->datagrams)
		world_check(world, !active->session == !passive->session);
	if (plan->answer != ACCEPT) {
		bool timed_out = plan->timeout_ns != NEVER && active->last_word == UCM_NOTHING;
		world_check(world, !active->established &&
		                           (timed_out || active->last_word == refusals[plan->answer]));
	} else if (plan->passive_stay_ns == NEVER) {
		world_check(world, active->established || plan->timeout_ns != NEVER);
		world_check(world, active->established == passive->established);
		world_check(world, !active->established || active->session || plan->active_stay_ns != NEVER);
	}
}

static void any_weather_gives_each_attempt_one_outcome(void **state)
{
	(void)state;
	enum { ATTEMPTS = 12 };
	for (unsigned seed = first_seed; seed <= last_seed; seed++) {
		struct world world;
		world_init(&world, seed, 3, ATTEMPTS);
		world.weather.loss_ends_ns = 2 * WHILE; /* After that, both sides must come to agree. */
		world.weather.loss_percent = (unsigned)world_random(&world, 90);
		world.weather.copy_percent = (unsigned)world_random(&world, 40);
		world.weather.spread_ns = random_delay(&world, 0);
		for (int i = 0; i < ATTEMPTS; i++)
			add_random_attempt(&world);
		world_run(&world, 5 * WHILE);
		for (int i = 0; i < ATTEMPTS; i++)
			check_outcome(&world, &world.attempts[i]);
		world_finish(&world);
	}
}

int main(int argc, char **argv)
{
	if (argc > 1) {
		first_seed = last_seed = (unsigned)strtoul(argv[1], NULL, 0);
		simulator_tracing = true;
		cmocka_set_test_filter("any_weather_*");
	}
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lost_handshake_messages_are_resent),
		cmocka_unit_test(unanswered_request_ends_once),
		cmocka_unit_test(unconfirmed_accept_fails),
		cmocka_unit_test(accept_after_the_timeout_is_refused),
		cmocka_unit_test(repeated_request_gets_the_same_answer),
		cmocka_unit_test(repeated_messages_make_no_event),
		cmocka_unit_test(data_or_disconnect_stands_for_the_confirmation),
		cmocka_unit_test(disconnect_survives_loss_and_crossing),
		cmocka_unit_test(pings_tell_the_living_from_the_silent_and_the_gone),
		cmocka_unit_test(reply_at_any_instant_has_one_outcome),
		cmocka_unit_test(old_messages_leave_a_new_connection_alone),
		cmocka_unit_test(counted_sends_keep_the_old_schedule),
		cmocka_unit_test(restarted_old_peer_may_repeat_its_ids),
		cmocka_unit_test(time_wait_confirms_for_a_datagram_endpoint),
		cmocka_unit_test(one_peer_is_resolved_twice_while_another_rejects),
		cmocka_unit_test(a_thousand_peers_pass_a_tiny_send_queue),
		cmocka_unit_test(any_weather_gives_each_attempt_one_outcome),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
