#include "cli/bench/measure.h"

#include "base/os/clock.h"
#include "cli/bench/endpoint.h"

#include <err.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
	BATCHES = 4,       /* At least this many, so that a sudden slowdown overruns the time by little. */
	WARM_UP_SHARE = 5, /* The warm-up takes a fifth as long as the measurement, up to a second. */
	MOST_GROWTH = 8,   /* From one batch to the next. */
};

/* The leader's word that starts a measurement. A size of 0 ends the run. */
struct order {
	uint32_t test, size, blocking, mem_alloc;
};

/* Fixing a batch's count beforehand keeps the clock out of the measuring loops. */
struct pace {
	uint64_t count, elapsed_ns;
};

/* Runs a batch that, at the pace of the one before, takes the time wanted. */
static void run_batch(const struct test *test, struct bench_endpoint *endpoint, struct pace *pace,
                      uint64_t wanted_ns)
{
	double growth = (double)wanted_ns / (double)pace->elapsed_ns;
	pace->count = 1 + (uint64_t)((double)pace->count * MIN(growth, MOST_GROWTH));
	pace->elapsed_ns = 1 + test->lead(endpoint, pace->count); /* Never 0, however coarse the clock. */
}

static void lead(struct measurement *measurement, struct bench_endpoint *endpoint, uint64_t duration_ns)
{
	const struct test *test = measurement->test;
	struct pace pace = {.count = 0, .elapsed_ns = 1};
	/* A target hears nothing during a batch, and would take a long one for a stall. */
	uint64_t batch_ns = MIN(duration_ns / BATCHES, NS_PER_S);
	uint64_t warm_up_ns = MIN(duration_ns / WARM_UP_SHARE, NS_PER_S);
	for (uint64_t spent = 0; spent < warm_up_ns; spent += pace.elapsed_ns)
		run_batch(test, endpoint, &pace, warm_up_ns / 2);

	/* To the nearest batch: a short last one would spend its time filling and draining the window. */
	while (measurement->elapsed_ns + batch_ns / 2 < duration_ns) {
		run_batch(test, endpoint, &pace, batch_ns);
		measurement->operations += pace.count * test->legs;
		measurement->elapsed_ns += pace.elapsed_ns;
	}
	uint64_t no_more = 0;
	partner_tell(endpoint->partner, &no_more, sizeof no_more);
}

static void follow(const struct test *test, struct bench_endpoint *endpoint)
{
	for (;;) {
		uint64_t count;
		partner_hear(endpoint->partner, &count, sizeof count);
		if (count == 0)
			return;
		test->follow(endpoint, count);
	}
}

void measure(struct measurement *measurement, const struct conditions *conditions,
             const struct partner *partner)
{
	struct order order = {(uint32_t)(measurement->test - tests), measurement->size, conditions->blocking,
	                      conditions->mem_alloc};
	partner_tell(partner, &order, sizeof order);
	struct bench_endpoint endpoint;
	endpoint_open(&endpoint, partner, conditions->ia_name, order.size, measurement->test->stream,
	              order.blocking, order.mem_alloc);
	lead(measurement, &endpoint, conditions->duration_ns);
	endpoint_close(&endpoint);
}

void dismiss(const struct partner *partner)
{
	partner_tell(partner, &(struct order){0}, sizeof(struct order));
	partner_join(partner);
}

void follow_orders(const char *ia_name, const struct partner *partner,
                   void (*progress)(const struct measurement *measurement))
{
	for (;;) {
		struct order order;
		partner_hear(partner, &order, sizeof order);
		if (order.size == 0)
			return;
		if (order.test >= TEST_COUNT || order.size > LARGEST_SIZE)
			errx(EXIT_FAILURE,
			     "the benchmark's other process asked for a test that does not exist");
		if (progress)
			progress(&(struct measurement){&tests[order.test], .size = order.size});
		struct bench_endpoint endpoint;
		endpoint_open(&endpoint, partner, ia_name, order.size, tests[order.test].stream,
		              order.blocking, order.mem_alloc);
		follow(&tests[order.test], &endpoint);
		endpoint_close(&endpoint);
	}
}
