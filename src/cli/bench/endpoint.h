/*
 * One end of a DAT connection, with the memory for messages of one size. What the measuring loops call for
 * each message is inline.
 *
 * The source is a fixed pattern. Message n is the view of it that starts n % VIEWS cache lines in, so a
 * message differs from its neighbours in every byte, yet nobody writes to a buffer that is in flight.
 * A stream of messages of up to a cache line lands in WINDOW slots in turn; all else in the same place.
 */
#pragma once

#include "cli/bench/must.h"
#include "cli/bench/partner.h"

#include <dat2/udat.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { WINDOW = 64, VIEWS = 2 * WINDOW, CACHE_LINE = 64 };

/* Operations carry their number as the cookie, so a lost, repeated or overtaken completion shows. */
struct work_queue {
	DAT_EVD_HANDLE evd;
	uint64_t posted, completed;
};

/* Registered memory, as the other end needs to know it. */
struct remote_memory {
	DAT_VADDR source, destination;
	DAT_RMR_CONTEXT key;
};

struct bench_endpoint {
	DAT_EP_HANDLE ep;
	struct work_queue requests, receives;
	uint32_t size;
	uint32_t slots;                /* WINDOW or 1. */
	bool blocking;                 /* Use dat_evd_wait, not dat_evd_dequeue. */
	bool mem_alloc;                /* The memory is from dapple_mem_alloc, not the heap. */
	uint8_t *source, *destination; /* One allocation, owned through `source`. */
	DAT_LMR_CONTEXT key;
	struct remote_memory remote;
	const struct partner *partner; /* Borrowed. */
	DAT_IA_HANDLE ia;              /* Owns every other DAT object. */
};

/* The state of one wait that spins. It starts as zeros. */
struct spin {
	uint16_t turns;
	unsigned ticks;
	uint64_t next_tick_ns;
};

DAT_IA_HANDLE open_adapter(const char *ia_name);

/* Both processes call these at the same point of their run. */
void endpoint_open(struct bench_endpoint *endpoint, const struct partner *partner, const char *ia_name,
                   uint32_t size, bool stream, bool blocking, bool mem_alloc);
void endpoint_close(struct bench_endpoint *endpoint);

/* Compares every byte of what the last of `count` messages left in the destination, then wipes it. */
void endpoint_check_destination(struct bench_endpoint *endpoint, uint64_t count);

/* The slow halves of the functions below. */
void endpoint_await_event(const struct bench_endpoint *endpoint, DAT_EVD_HANDLE evd, DAT_EVENT *event);
void endpoint_tick(const struct bench_endpoint *endpoint, struct spin *spin);
__attribute__((cold)) _Noreturn void fail_completion(const DAT_EVENT *event, uint64_t expected_cookie);
__attribute__((cold)) _Noreturn void fail_data(uint64_t message);

/* Call on each turn of a spinning wait. It makes no DAT call. */
static inline void keep_spinning(const struct bench_endpoint *endpoint, struct spin *spin)
{
	if (++spin->turns == 0)
		endpoint_tick(endpoint, spin);
}

static inline size_t view_offset(uint64_t message)
{
	return message % VIEWS * CACHE_LINE;
}

static inline size_t slot_offset(const struct bench_endpoint *endpoint, uint64_t message)
{
	return (message & (endpoint->slots - 1)) * CACHE_LINE;
}

static inline DAT_LMR_TRIPLET local_segment(const struct bench_endpoint *endpoint, const uint8_t *start)
{
	return (DAT_LMR_TRIPLET){(uintptr_t)start, endpoint->size, endpoint->key};
}

static inline DAT_DTO_COOKIE next_cookie(struct work_queue *queue)
{
	return (DAT_DTO_COOKIE){.as_64 = queue->posted++};
}

/* A sync is an empty send. Syncs start and end a batch. */
static inline void expect_sync(struct bench_endpoint *endpoint)
{
	DAT_LMR_TRIPLET room =
		local_segment(endpoint, endpoint->destination); /* siw takes no receive without. */
	MUST(dat_ep_post_recv, endpoint->ep, 1, &room, next_cookie(&endpoint->receives),
	     DAT_COMPLETION_DEFAULT_FLAG);
}

static inline void send_sync(struct bench_endpoint *endpoint)
{
	MUST(dat_ep_post_send, endpoint->ep, 0, NULL, next_cookie(&endpoint->requests),
	     DAT_COMPLETION_DEFAULT_FLAG);
}

static inline void post_send(struct bench_endpoint *endpoint, uint64_t message)
{
	DAT_LMR_TRIPLET from = local_segment(endpoint, endpoint->source + view_offset(message));
	MUST(dat_ep_post_send, endpoint->ep, 1, &from, next_cookie(&endpoint->requests),
	     DAT_COMPLETION_DEFAULT_FLAG);
}

static inline void post_receive(struct bench_endpoint *endpoint, uint64_t message)
{
	DAT_LMR_TRIPLET to = local_segment(endpoint, endpoint->destination + slot_offset(endpoint, message));
	MUST(dat_ep_post_recv, endpoint->ep, 1, &to, next_cookie(&endpoint->receives),
	     DAT_COMPLETION_DEFAULT_FLAG);
}

static inline void post_write(struct bench_endpoint *endpoint, uint64_t message)
{
	DAT_LMR_TRIPLET from = local_segment(endpoint, endpoint->source + view_offset(message));
	DAT_RMR_TRIPLET to = {endpoint->remote.destination + slot_offset(endpoint, message), endpoint->size,
	                      endpoint->remote.key};
	MUST(dat_ep_post_rdma_write, endpoint->ep, 1, &from, next_cookie(&endpoint->requests), &to,
	     DAT_COMPLETION_DEFAULT_FLAG);
}

static inline void post_read(struct bench_endpoint *endpoint, uint64_t message)
{
	DAT_RMR_TRIPLET from = {endpoint->remote.source + view_offset(message), endpoint->size,
	                        endpoint->remote.key};
	DAT_LMR_TRIPLET to = local_segment(endpoint, endpoint->destination + slot_offset(endpoint, message));
	MUST(dat_ep_post_rdma_read, endpoint->ep, 1, &to, next_cookie(&endpoint->requests), &from,
	     DAT_COMPLETION_DEFAULT_FLAG);
}

/* Waits for the queue's oldest operation to succeed, and returns its length. */
static inline uint32_t complete(const struct bench_endpoint *endpoint, struct work_queue *queue)
{
	DAT_EVENT event;
	if (endpoint->blocking || dat_evd_dequeue(queue->evd, &event) != DAT_SUCCESS)
		endpoint_await_event(endpoint, queue->evd, &event);
	const DAT_DTO_COMPLETION_EVENT_DATA *done = &event.event_data.dto_completion_event_data;
	if (event.event_number != DAT_DTO_COMPLETION_EVENT || done->status != DAT_DTO_SUCCESS ||
	    done->user_cookie.as_64 != queue->completed)
		fail_completion(&event, queue->completed);
	queue->completed++;
	return done->transfered_length;
}

/* Compares the first and last 8 bytes of a message that has landed, and that no other can be overwriting. */
static inline void check_ends(const struct bench_endpoint *endpoint, uint64_t message)
{
	enum { END = 8 };
	const uint8_t *got = endpoint->destination + slot_offset(endpoint, message);
	const uint8_t *sent = endpoint->source + view_offset(message);
	size_t size = endpoint->size;
	if (size < END ? memcmp(got, sent, size) != 0
	               : memcmp(got, sent, END) != 0 || memcmp(got + size - END, sent + size - END, END) != 0)
		fail_data(message);
}
