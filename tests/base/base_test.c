/* The two parts of the base layer whose faults would show only rarely elsewhere. */
#include "base/loop/heap.h"
#include "base/sync/lock.h"

#include <semaphore.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static void heap_keeps_the_least_first(void **state)
{
	(void)state;
	enum { NODES = 200 };
	static struct heap_node nodes[NODES];
	bool inside[NODES] = {0};
	struct heap_node *root = NULL;
	unsigned seed = 1;
	for (int step = 0; step < 100000; step++) {
		struct heap_node *node = root && step % 3 == 0 ? root : &nodes[rand_r(&seed) % NODES];
		heap_remove(&root, node);
		inside[node - nodes] = rand_r(&seed) % 3;
		node->key = (uint64_t)rand_r(&seed) % 500;
		if (inside[node - nodes])
			heap_insert(&root, node);

		uint64_t least = UINT64_MAX;
		for (size_t i = 0; i < NODES; i++)
			if (inside[i] && nodes[i].key < least)
				least = nodes[i].key;
		assert_int_equal(root ? root->key : UINT64_MAX, least);
	}
}

struct contest {
	struct biased_lock lock;
	volatile uint64_t count;
	atomic_bool over;
	uint64_t busy_turns;
};

static void take_turn(struct contest *contest)
{
	biased_lock(&contest->lock);
	uint64_t count = contest->count;
	for (volatile int i = 0; i < 20; i++)
		;
	contest->count = count + 1;
	biased_unlock(&contest->lock);
}

static void *keep_busy(void *argument)
{
	struct contest *contest = argument;
	for (; !contest->over; contest->busy_turns++)
		take_turn(contest);
	return NULL;
}

static void biased_lock_excludes_the_thread_with_the_bias(void **state)
{
	(void)state;
	enum { REVOCATIONS = 500 };
	static struct contest contest;
	biased_locks_enable();
	pthread_t busy;
	assert_int_equal(pthread_create(&busy, NULL, keep_busy, &contest), 0);
	for (int i = 0; i < REVOCATIONS; i++) {
		while (!contest.lock.bias)
			sched_yield();
		take_turn(&contest);
	}
	contest.over = true;
	pthread_join(busy, NULL);
	assert_int_equal(contest.count, contest.busy_turns + REVOCATIONS);
}

static void take_and_release(struct biased_lock *lock)
{
	biased_lock(lock);
	biased_unlock(lock);
}

static void first_use_wins_the_bias_even_under_another_lock(void **state)
{
	(void)state;
	static struct biased_lock outer, inner;
	biased_locks_enable();
	take_and_release(&outer);
	take_and_release(&inner);
	struct bias *bias = biased_to_self(&outer);
	assert_non_null(bias);

	biased_lock(&outer);
	take_and_release(&inner);
	assert_ptr_equal(bias_held(bias), &outer);
	biased_unlock(&outer);
	assert_ptr_equal(biased_to_self(&inner), bias);
}

enum { THREADS = 40 };

static struct succession {
	struct biased_lock lock;
	sem_t has_had_turn;
	pthread_barrier_t all_done;
} succession;

static void *win_bias_and_stay(void *won)
{
	for (int i = 0; i < 1024; i++)
		take_and_release(&succession.lock);
	*(struct bias **)won = biased_to_self(&succession.lock);
	sem_post(&succession.has_had_turn);
	pthread_barrier_wait(&succession.all_done);
	return NULL;
}

static void take_turns_and_end(struct bias *won[THREADS])
{
	pthread_t threads[THREADS];
	for (int i = 0; i < THREADS; i++) {
		assert_int_equal(pthread_create(&threads[i], NULL, win_bias_and_stay, &won[i]), 0);
		sem_wait(&succession.has_had_turn);
		assert_non_null(won[i]);
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

static void any_number_of_threads_win_the_bias_and_give_it_back(void **state)
{
	(void)state;
	biased_locks_enable();
	sem_init(&succession.has_had_turn, false, 0);
	pthread_barrier_init(&succession.all_done, NULL, THREADS);
	struct bias *first[THREADS], *second[THREADS];
	take_turns_and_end(first);
	take_turns_and_end(second);
	for (int i = 0; i < THREADS; i++)
		assert_non_null(memmem(first, sizeof first, &second[i], sizeof(struct bias *)));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(heap_keeps_the_least_first),
		cmocka_unit_test(biased_lock_excludes_the_thread_with_the_bias),
		cmocka_unit_test(first_use_wins_the_bias_even_under_another_lock),
		cmocka_unit_test(any_number_of_threads_win_the_bias_and_give_it_back),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
