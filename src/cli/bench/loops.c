#include "cli/bench/loops.h"

#include "base/os/clock.h"
#include "cli/bench/endpoint.h"

#include <stdatomic.h>
#include <sys/param.h>

static void await_sync(struct bench_endpoint *endpoint)
{
	complete(endpoint, &endpoint->receives);
}

static void complete_requests(struct bench_endpoint *endpoint)
{
	while (endpoint->requests.completed < endpoint->requests.posted)
		complete(endpoint, &endpoint->requests);
}

/* The clock starts on the follower's first sync, so it is awake and has posted its receives. */
static uint64_t start_clock(struct bench_endpoint *endpoint, uint64_t count)
{
	partner_tell(endpoint->partner, &count, sizeof count);
	await_sync(endpoint);
	return now_ns();
}

/* Ends a batch in which data came to this process. */
static uint64_t stop_clock_and_check(struct bench_endpoint *endpoint, uint64_t count, uint64_t start)
{
	complete_requests(endpoint);
	uint64_t elapsed = now_ns() - start;
	endpoint_check_destination(endpoint, count);
	return elapsed;
}

static void post_first_receives(struct bench_endpoint *endpoint, uint64_t count)
{
	for (uint64_t i = 0; i < MIN(count, WINDOW); i++)
		post_receive(endpoint, i);
}

static inline void repost_receive(struct bench_endpoint *endpoint, uint64_t message, uint64_t count)
{
	if (message + WINDOW < count)
		post_receive(endpoint, message + WINDOW);
}

static inline void await_send(struct bench_endpoint *endpoint, uint64_t message)
{
	if (complete(endpoint, &endpoint->receives) != endpoint->size)
		fail_data(message);
}

/* In a ping-pong the previous request is done once its answer is here, so dequeuing it never waits. */
static uint64_t send_ping(struct bench_endpoint *endpoint, uint64_t count)
{
	expect_sync(endpoint);
	post_first_receives(endpoint, count);
	uint64_t start = start_clock(endpoint, count);
	post_send(endpoint, 0);
	for (uint64_t i = 0; i < count; i++) {
		await_send(endpoint, i);
		check_ends(endpoint, i);
		if (i + 1 < count)
			post_send(endpoint, i + 1);
		repost_receive(endpoint, i, count);
		complete(endpoint, &endpoint->requests);
	}
	return stop_clock_and_check(endpoint, count, start);
}

static void send_pong(struct bench_endpoint *endpoint, uint64_t count)
{
	post_first_receives(endpoint, count);
	send_sync(endpoint);
	for (uint64_t i = 0; i < count; i++) {
		await_send(endpoint, i);
		check_ends(endpoint, i);
		post_send(endpoint, i);
		repost_receive(endpoint, i, count);
		complete(endpoint, &endpoint->requests);
	}
	complete_requests(endpoint);
	endpoint_check_destination(endpoint, count);
}

/* A write raises no event at its target, which learns of it from its last byte. */
static inline void await_write(struct bench_endpoint *endpoint, uint64_t message, bool polling)
{
	size_t last = endpoint->size - 1;
	const _Atomic uint8_t *tail = (void *)(endpoint->destination + slot_offset(endpoint, message) + last);
	uint8_t expected = endpoint->source[view_offset(message) + last];
	struct spin spin = {0};
	while (atomic_load_explicit(tail, memory_order_acquire) != expected) {
		if (polling) {
			DAT_EVENT event;
			DAT_RETURN status = dat_evd_dequeue(endpoint->receives.evd, &event);
			if (DAT_GET_TYPE(status) != DAT_QUEUE_EMPTY)
				fail_call("dat_evd_dequeue of an empty EVD", status);
		}
		keep_spinning(endpoint, &spin);
	}
	check_ends(endpoint, message);
}

/* Posts a write and dequeues the request before it. A watcher makes no DAT call after its post. */
static inline void write_next(struct bench_endpoint *endpoint, uint64_t message, bool polling)
{
	if (!polling)
		complete(endpoint, &endpoint->requests);
	post_write(endpoint, message);
	if (polling)
		complete(endpoint, &endpoint->requests);
}

static inline uint64_t write_ping(struct bench_endpoint *endpoint, uint64_t count, bool polling)
{
	expect_sync(endpoint);
	uint64_t start = start_clock(endpoint, count);
	post_write(endpoint, 0);
	await_write(endpoint, 0, polling);
	for (uint64_t i = 1; i < count; i++) {
		write_next(endpoint, i, polling);
		await_write(endpoint, i, polling);
	}
	return stop_clock_and_check(endpoint, count, start);
}

static inline void write_pong(struct bench_endpoint *endpoint, uint64_t count, bool polling)
{
	send_sync(endpoint);
	for (uint64_t i = 0; i < count; i++) {
		await_write(endpoint, i, polling);
		write_next(endpoint, i, polling);
	}
	complete_requests(endpoint);
	endpoint_check_destination(endpoint, count);
}

static uint64_t polled_write_ping(struct bench_endpoint *endpoint, uint64_t count)
{
	return write_ping(endpoint, count, true);
}

static void polled_write_pong(struct bench_endpoint *endpoint, uint64_t count)
{
	write_pong(endpoint, count, true);
}

static uint64_t watched_write_ping(struct bench_endpoint *endpoint, uint64_t count)
{
	return write_ping(endpoint, count, false);
}

static void watched_write_pong(struct bench_endpoint *endpoint, uint64_t count)
{
	write_pong(endpoint, count, false);
}

static inline uint64_t read_with_depth(struct bench_endpoint *endpoint, uint64_t count, uint64_t depth)
{
	expect_sync(endpoint);
	uint64_t start = start_clock(endpoint, count);
	for (uint64_t i = 0; i < MIN(count, depth); i++)
		post_read(endpoint, i);
	for (uint64_t i = 0; i < count; i++) {
		complete(endpoint, &endpoint->requests);
		if (endpoint->slots >= depth)
			check_ends(endpoint, i);
		if (i + depth < count)
			post_read(endpoint, i + depth);
	}
	uint64_t elapsed = stop_clock_and_check(endpoint, count, start);
	send_sync(endpoint);
	complete_requests(endpoint);
	return elapsed;
}

static uint64_t read_one_by_one(struct bench_endpoint *endpoint, uint64_t count)
{
	return read_with_depth(endpoint, count, 1);
}

static uint64_t read_stream(struct bench_endpoint *endpoint, uint64_t count)
{
	return read_with_depth(endpoint, count, WINDOW);
}

/* The target of reads or writes attends to its EVD until the leader's sync says that they are over. */
static void be_target(struct bench_endpoint *endpoint, uint64_t count)
{
	(void)count;
	expect_sync(endpoint);
	send_sync(endpoint);
	await_sync(endpoint);
	complete_requests(endpoint);
}

static uint64_t send_stream(struct bench_endpoint *endpoint, uint64_t count)
{
	expect_sync(endpoint);
	expect_sync(endpoint);
	uint64_t start = start_clock(endpoint, count);
	for (uint64_t i = 0; i < count; i++) {
		if (i >= WINDOW)
			complete(endpoint, &endpoint->requests);
		post_send(endpoint, i);
	}
	complete_requests(endpoint);
	await_sync(endpoint);
	return now_ns() - start;
}

static void confirm_and_check(struct bench_endpoint *endpoint, uint64_t count)
{
	send_sync(endpoint);
	complete_requests(endpoint);
	endpoint_check_destination(endpoint, count);
}

static void receive_stream(struct bench_endpoint *endpoint, uint64_t count)
{
	post_first_receives(endpoint, count);
	send_sync(endpoint);
	for (uint64_t i = 0; i < count; i++) {
		await_send(endpoint, i);
		if (endpoint->slots == WINDOW)
			check_ends(endpoint, i);
		repost_receive(endpoint, i, count);
	}
	confirm_and_check(endpoint, count);
}

static uint64_t write_stream(struct bench_endpoint *endpoint, uint64_t count)
{
	expect_sync(endpoint);
	expect_sync(endpoint);
	uint64_t start = start_clock(endpoint, count);
	for (uint64_t i = 0; i < count; i++) {
		if (i >= WINDOW)
			complete(endpoint, &endpoint->requests);
		post_write(endpoint, i);
	}
	send_sync(endpoint); /* It arrives after the writes. */
	complete_requests(endpoint);
	await_sync(endpoint);
	return now_ns() - start;
}

static void be_written_to(struct bench_endpoint *endpoint, uint64_t count)
{
	be_target(endpoint, count);
	confirm_and_check(endpoint, count);
}

const struct test tests[TEST_COUNT] = {
	{"send-latency", send_ping, send_pong, .legs = 2},
	{"write-latency", polled_write_ping, polled_write_pong, .legs = 2},
	{"write-watch-latency", watched_write_ping, watched_write_pong, .legs = 2},
	{"read-latency", read_one_by_one, be_target, .legs = 1},
	{"send-stream", send_stream, receive_stream, .legs = 1, .stream = true},
	{"write-stream", write_stream, be_written_to, .legs = 1, .stream = true},
	{"read-stream", read_stream, be_target, .legs = 1, .stream = true},
};
