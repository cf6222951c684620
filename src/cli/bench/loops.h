/* The tests: what each process does for one batch of messages. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct bench_endpoint;

struct test {
	const char *name;
	/* Tells the follower the count, runs the batch and returns the nanoseconds that it took. */
	uint64_t (*lead)(struct bench_endpoint *endpoint, uint64_t count);
	void (*follow)(struct bench_endpoint *endpoint, uint64_t count);
	unsigned legs; /* Operations for each one counted: 2 in a ping-pong. */
	bool stream;   /* The result is a rate, not a latency. */
};

enum { TEST_COUNT = 7 };
extern const struct test tests[TEST_COUNT];
