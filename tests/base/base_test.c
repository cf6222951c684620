/* The two parts of the base layer whose faults would show only rarely elsewhere. */
#include "base/loop/heap.h"
#include "base/sync/lock.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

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

static void biased_lock_excludes_its_favourite(void **state)
{
	(void)state;
	enum { EVICTIONS = 500 };
	static struct contest contest;
	biased_locks_enable();
	pthread_t busy;
	assert_int_equal(pthread_create(&busy, NULL, keep_busy, &contest), 0);
	for (int i = 0; i < EVICTIONS; i++) {
		while (!contest.lock.favourite)
			sched_yield();
		take_turn(&contest);
	}
	contest.over = true;
	pthread_join(busy, NULL);
	assert_int_equal(contest.count, contest.busy_turns + EVICTIONS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(heap_keeps_the_least_first),
		cmocka_unit_test(biased_lock_excludes_its_favourite),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
