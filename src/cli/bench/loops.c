#include "cli/bench/loops.h"

#include "base/os/clock.h"
#include "cli/bench/link.h"

#include <stdatomic.h>
#include <sys/param.h>

static void await_note(struct link *link)
{
	complete(link, &link->receives);
}

static void complete_requests(struct link *link)
{
	while (link->requests.completed < link->requests.posted)
		complete(link, &link->requests);
}

/* The clock starts on the follower's first note, so it is awake and has posted its receives. */
static uint64_t start_clock(struct link *link, uint64_t count)
{
	partner_tell(link->partner, &count, sizeof count);
	await_note(link);
	return now_ns();
}

/* Ends a batch in which data came to this process. */
static uint64_t stop_clock_and_check(struct link *link, uint64_t count, uint64_t start)
{
	complete_requests(link);
	uint64_t elapsed = now_ns() - start;
	link_check_destination(link, count);
	return elapsed;
}

static void post_first_receives(struct link *link, uint64_t count)
{
	for (uint64_t i = 0; i < MIN(count, WINDOW); i++)
		post_receive(link, i);
}

static inline void repost_receive(struct link *link, uint64_t message, uint64_t count)
{
	if (message + WINDOW < count)
		post_receive(link, message + WINDOW);
}

static inline void await_send(struct link *link, uint64_t message)
{
	if (complete(link, &link->receives) != link->size)
		fail_data(message);
}

/* In a ping-pong the previous request is done once its answer is here, so dequeuing it never waits. */
static uint64_t send_ping(struct link *link, uint64_t count)
{
	expect_note(link);
	post_first_receives(link, count);
	uint64_t start = start_clock(link, count);
	post_send(link, 0);
	for (uint64_t i = 0; i < count; i++) {
		await_send(link, i);
		check_ends(link, i);
		if (i + 1 < count)
			post_send(link, i + 1);
		repost_receive(link, i, count);
		complete(link, &link->requests);
	}
	return stop_clock_and_check(link, count, start);
}

static void send_pong(struct link *link, uint64_t count)
{
	post_first_receives(link, count);
	send_note(link);
	for (uint64_t i = 0; i < count; i++) {
		await_send(link, i);
		check_ends(link, i);
		post_send(link, i);
		repost_receive(link, i, count);
		complete(link, &link->requests);
	}
	complete_requests(link);
	link_check_destination(link, count);
}

/* A write raises no event at its target, which learns of it from its last byte. */
static inline void await_write(struct link *link, uint64_t message, bool polling)
{
	size_t last = link->size - 1;
	const _Atomic uint8_t *tail = (void *)(link->destination + slot_offset(link, message) + last);
	uint8_t expected = link->source[view_offset(message) + last];
	struct spin spin = {0};
	while (atomic_load_explicit(tail, memory_order_acquire) != expected) {
		if (polling) {
			DAT_EVENT event;
			DAT_RETURN status = dat_evd_dequeue(link->receives.evd, &event);
			if (DAT_GET_TYPE(status) != DAT_QUEUE_EMPTY)
				fail_call("dat_evd_dequeue of an empty EVD", status);
		}
		keep_spinning(link, &spin);
	}
	check_ends(link, message);
}

/* Posts a write and dequeues the request before it. A watcher makes no DAT call after its post. */
static inline void write_next(struct link *link, uint64_t message, bool polling)
{
	if (!polling)
		complete(link, &link->requests);
	post_write(link, message);
	if (polling)
		complete(link, &link->requests);
}

static inline uint64_t write_ping(struct link *link, uint64_t count, bool polling)
{
	expect_note(link);
	uint64_t start = start_clock(link, count);
	post_write(link, 0);
	await_write(link, 0, polling);
	for (uint64_t i = 1; i < count; i++) {
		write_next(link, i, polling);
		await_write(link, i, polling);
	}
	return stop_clock_and_check(link, count, start);
}

static inline void write_pong(struct link *link, uint64_t count, bool polling)
{
	send_note(link);
	for (uint64_t i = 0; i < count; i++) {
		await_write(link, i, polling);
		write_next(link, i, polling);
	}
	complete_requests(link);
	link_check_destination(link, count);
}

static uint64_t polled_write_ping(struct link *link, uint64_t count)
{
	return write_ping(link, count, true);
}

static void polled_write_pong(struct link *link, uint64_t count)
{
	write_pong(link, count, true);
}

static uint64_t watched_write_ping(struct link *link, uint64_t count)
{
	return write_ping(link, count, false);
}

static void watched_write_pong(struct link *link, uint64_t count)
{
	write_pong(link, count, false);
}

static inline uint64_t read_with_depth(struct link *link, uint64_t count, uint64_t depth)
{
	expect_note(link);
	uint64_t start = start_clock(link, count);
	for (uint64_t i = 0; i < MIN(count, depth); i++)
		post_read(link, i);
	for (uint64_t i = 0; i < count; i++) {
		complete(link, &link->requests);
		if (link->slots >= depth)
			check_ends(link, i);
		if (i + depth < count)
			post_read(link, i + depth);
	}
	uint64_t elapsed = stop_clock_and_check(link, count, start);
	send_note(link);
	complete_requests(link);
	return elapsed;
}

static uint64_t read_one_by_one(struct link *link, uint64_t count)
{
	return read_with_depth(link, count, 1);
}

static uint64_t read_stream(struct link *link, uint64_t count)
{
	return read_with_depth(link, count, WINDOW);
}

/* The target of reads or writes attends to its EVD until the leader's note says that they are over. */
static void be_target(struct link *link, uint64_t count)
{
	(void)count;
	expect_note(link);
	send_note(link);
	await_note(link);
	complete_requests(link);
}

static uint64_t send_stream(struct link *link, uint64_t count)
{
	expect_note(link);
	expect_note(link);
	uint64_t start = start_clock(link, count);
	for (uint64_t i = 0; i < count; i++) {
		if (i >= WINDOW)
			complete(link, &link->requests);
		post_send(link, i);
	}
	complete_requests(link);
	await_note(link);
	return now_ns() - start;
}

static void confirm_and_check(struct link *link, uint64_t count)
{
	send_note(link);
	complete_requests(link);
	link_check_destination(link, count);
}

static void receive_stream(struct link *link, uint64_t count)
{
	post_first_receives(link, count);
	send_note(link);
	for (uint64_t i = 0; i < count; i++) {
		await_send(link, i);
		if (link->slots == WINDOW)
			check_ends(link, i);
		repost_receive(link, i, count);
	}
	confirm_and_check(link, count);
}

static uint64_t write_stream(struct link *link, uint64_t count)
{
	expect_note(link);
	expect_note(link);
	uint64_t start = start_clock(link, count);
	for (uint64_t i = 0; i < count; i++) {
		if (i >= WINDOW)
			complete(link, &link->requests);
		post_write(link, i);
	}
	send_note(link); /* It arrives after the writes. */
	complete_requests(link);
	await_note(link);
	return now_ns() - start;
}

static void be_written_to(struct link *link, uint64_t count)
{
	be_target(link, count);
	confirm_and_check(link, count);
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
