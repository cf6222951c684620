#include "cli/doctor/thorough/trials.h"

#include <dapple.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

enum op { SEND, WRITE, READ, OPS };
enum { WORD = 8, GUARD = 64, LARGEST = 1 << 20, MOST_SEGMENTS = 32, SETTLE_US = 20000 };

static const char *const op_names[] = {"send", "write", "read"};

static void post(const struct end *end, enum op op, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
                 DAT_RMR_TRIPLET target, uint64_t number, DAT_COMPLETION_FLAGS flags)
{
	if (op == SEND)
		MUST(dat_ep_post_send(end->ep, count, segments, cookie(number), flags));
	else if (op == WRITE)
		MUST(dat_ep_post_rdma_write(end->ep, count, segments, cookie(number), &target, flags));
	else
		MUST(dat_ep_post_rdma_read(end->ep, count, segments, cookie(number), &target, flags));
}

static void post_receive(const struct end *end, DAT_COUNT count, DAT_LMR_TRIPLET *segments, uint64_t number)
{
	if (end->srq)
		MUST(dat_srq_post_recv(end->srq, count, segments, cookie(number)));
	else
		MUST(dat_ep_post_recv(end->ep, count, segments, cookie(number), DAT_COMPLETION_DEFAULT_FLAG));
}

/* On iWARP a write may complete before it has arrived, but not after a later read has. */
static void await_arrival(const struct pair *pair)
{
	DAT_LMR_TRIPLET sink = local(&pair->a.memory, MEMORY_BYTES - 1, 1);
	post(&pair->a, READ, 1, &sink, remote(&pair->b.memory, MEMORY_BYTES - 1, 1), 0, 0);
	await_success(pair->a.requests, 0, 1);
}

/* Moves `size` bytes at the same offset of both ends, and checks them and those around them. */
static void move(const struct pair *pair, enum op op, size_t offset, size_t size, DAT_COUNT count)
{
	trying("a %s of %zu bytes in %d segments", op_names[op], size, count);
	const struct end *a = &pair->a, *b = &pair->b;
	DAT_LMR_TRIPLET near[MOST_SEGMENTS], far[MOST_SEGMENTS];
	offset += GUARD;
	for (size_t i = 0, parts = (size_t)count; i < parts; i++) {
		size_t start = size * i / parts, length = size * (i + 1) / parts - start;
		near[i] = local(&a->memory, offset + start, length);
		far[i] = local(&b->memory, offset + start, length);
	}
	uint8_t *source = (op == READ ? b : a)->memory.bytes + offset,
		*sink = (op == READ ? a : b)->memory.bytes + offset;
	fill(source, size + GUARD, size + op);
	fill(sink, size, size + op + 1);
	fill(sink - GUARD, GUARD, 0);
	fill(sink + size, GUARD, 0);
	if (op == SEND)
		post_receive(b, count, far, 1);
	post(a, op, count, near, remote(&b->memory, offset, size), 2, 0);
	await_success(a->requests, 2, size);
	if (op == SEND)
		await_success(b->receives, 1, size);
	else if (op == WRITE)
		await_arrival(pair);
	check_filled(sink, size, size + op);
	check_filled(sink - GUARD, GUARD, 0);
	check_filled(sink + size, GUARD, 0);
}

static void move_each_way(const struct pair *pair, size_t offset, size_t size)
{
	for (enum op op = SEND; op < OPS; op++)
		move(pair, op, offset, size, 1);
}

static void try_sizes(struct pair *pair)
{
	enum { EVERY_SIZE = 300 }; /* Beyond what devices inline, or deliver within a completion. */
	pair_connect(pair, USUAL_DEPTH, 1);
	for (size_t size = 1; size <= EVERY_SIZE; size++)
		move_each_way(pair, size % 67, size);
	for (size_t power = 512; power <= LARGEST; power *= 2)
		for (size_t size = power - 1; size <= power + 1; size++)
			move_each_way(pair, size % 3, size);
	conclude(EXIT_SUCCESS, "sends, writes and reads of 1 B to 1 MiB are exact");
}

static void try_segments(struct pair *pair)
{
	DAT_COUNT most = MIN(pair->a.limits.max_iov_segments_per_dto, MOST_SEGMENTS);
	DAT_COUNT most_read = MIN(pair->a.limits.max_iov_segments_per_rdma_read, most);
	pair_connect(pair, USUAL_DEPTH, most);
	for (enum op op = SEND; op < OPS; op++) {
		for (DAT_COUNT count = 0; count <= (op == READ ? most_read : most); count++) {
			move(pair, op, 0, 0, count);
			if (count) {
				move(pair, op, 1, 3, count); /* Some are empty. */
				move(pair, op, 1, 10007, count);
			}
		}
	}
	conclude(EXIT_SUCCESS, "0 to %d segments work, 0 to %d in a read, and so do empty ones", most,
	         most_read);
}

static void try_inline(struct pair *pair)
{
	enum { USUAL_INLINE = 64 };
	pair_connect(pair, USUAL_DEPTH, 1);
	for (size_t size = 1; size <= USUAL_INLINE; size++) {
		trying("a send of %zu bytes with no key", size);
		uint8_t bytes[USUAL_INLINE];
		fill(bytes, size, size);
		DAT_LMR_TRIPLET source = {(uintptr_t)bytes, (DAT_SEG_LENGTH)size, 0},
				sink = local(&pair->b.memory, 0, size);
		post_receive(&pair->b, 1, &sink, size);
		post(&pair->a, SEND, 1, &source, (DAT_RMR_TRIPLET){0}, size, 0);
		fill(bytes, size, 0);
		if (next_completion(pair->a.requests).status != DAT_DTO_SUCCESS)
			conclude(EXIT_NOT_OFFERED, "sends of %zu bytes and more are not copied at the post",
			         size);
		await_success(pair->b.receives, size, size);
		check_filled(pair->b.memory.bytes, size, size);
	}
	conclude(EXIT_SUCCESS, "sends of up to %d bytes are copied at the post", USUAL_INLINE);
}

static void try_depths(struct pair *pair)
{
	DAT_COUNT depth = pair->a.limits.max_dto_per_ep;
	size_t count = (size_t)MIN(depth, MEMORY_BYTES / WORD);
	pair_connect(pair, depth, 1);
	fill(pair->a.memory.bytes, count * WORD, 1);
	for (size_t i = 0; i < count; i++) {
		trying("posting receive %zu of %d", i + 1, depth);
		DAT_LMR_TRIPLET sink = local(&pair->b.memory, i * WORD, WORD);
		post_receive(&pair->b, 1, &sink, i);
	}
	for (size_t i = 0; i < count; i++) {
		trying("posting send %zu of %d", i + 1, depth);
		DAT_LMR_TRIPLET source = local(&pair->a.memory, i * WORD, WORD);
		post(&pair->a, SEND, 1, &source, (DAT_RMR_TRIPLET){0}, i, 0);
	}
	for (size_t i = 0; i < count; i++) {
		trying("completing send %zu of %d", i + 1, depth);
		await_success(pair->a.requests, i, WORD);
		await_success(pair->b.receives, i, WORD);
	}
	check_filled(pair->b.memory.bytes, count * WORD, 1);
	conclude(EXIT_SUCCESS, "queues of the reported depth, %d, can be made and used", depth);
}

static void try_suppressed(struct pair *pair)
{
	enum { RUN = USUAL_DEPTH - 1, RUNS = 20, BEFORE_FAILURE = 5 };
	pair_connect(pair, USUAL_DEPTH, 1);
	DAT_LMR_TRIPLET word = local(&pair->a.memory, 0, WORD);
	trying("writes that are suppressed");
	for (uint64_t i = 1; i <= (uint64_t)RUN * RUNS + BEFORE_FAILURE; i++) {
		post(&pair->a, WRITE, 1, &word, remote(&pair->b.memory, 0, WORD), i,
		     i % RUN ? DAT_COMPLETION_SUPPRESS_FLAG : 0);
		if (i % RUN == 0)
			await_success(pair->a.requests, i, WORD);
	}
	trying("a read beyond its region, after suppressed writes");
	usleep(SETTLE_US); /* Nothing tells that they have succeeded, and to ask would hide the fault. */
	post(&pair->a, READ, 1, &word, remote(&pair->b.memory, MEMORY_BYTES, WORD), 0, 0);
	DAT_DTO_COMPLETION_EVENT_DATA done = next_completion(pair->a.requests);
	if (done.user_cookie.as_64 != 0 || done.status == DAT_DTO_SUCCESS)
		fail("number %" PRIu64 " completed with %s", done.user_cookie.as_64,
		     dapple_dto_status_name(done.status));
	conclude(EXIT_SUCCESS, "suppressed writes stay silent, and a failure names its request, with %s",
	         dapple_dto_status_name(done.status));
}

static void try_immediate(struct pair *pair)
{
	if (!pair_offers(pair, DAT_IB_ATTR_IMMED_DATA))
		conclude(EXIT_NOT_OFFERED, "the adapter has no immediate data");
	pair_connect(pair, USUAL_DEPTH, 1);
	for (uint32_t size = 0; size <= LARGEST; size = 8 * size + 1) {
		trying("a write of %u bytes with immediate data", size);
		DAT_LMR_TRIPLET source = local(&pair->a.memory, 0, size);
		DAT_RMR_TRIPLET target = remote(&pair->b.memory, 0, size);
		fill(pair->a.memory.bytes, size, size);
		post_receive(&pair->b, 0, NULL, 1);
		MUST(dat_ib_post_rdma_write_immed(pair->a.ep, size > 0, &source, cookie(2), &target, ~size,
		                                  0));
		await_success(pair->a.requests, 2, size);
		DAT_EVENT event = await_success(pair->b.receives, 1, size);
		DAT_IB_EXTENSION_EVENT_DATA extension;
		memcpy(&extension, event.event_extension_data, sizeof extension);
		if (extension.val.immed.data != ~size)
			fail("%#x arrived for %#x", extension.val.immed.data, ~size);
		check_filled(pair->b.memory.bytes, size, size);
	}
	conclude(EXIT_SUCCESS, "immediate data arrives with its write");
}

static void check_word(const struct end *end, uint64_t expected)
{
	uint64_t word;
	memcpy(&word, end->memory.bytes, sizeof word);
	if (word != expected)
		fail("a word is %#" PRIx64 ", and should be %#" PRIx64, word, expected);
}

static void try_atomics(struct pair *pair)
{
	if (!pair_offers(pair, DAT_IB_ATTR_FETCH_AND_ADD))
		conclude(EXIT_NOT_OFFERED, "the adapter has no atomics");
	pair_connect(pair, USUAL_DEPTH, 1);
	DAT_LMR_TRIPLET result = local(&pair->a.memory, 0, WORD);
	DAT_RMR_TRIPLET target = remote(&pair->b.memory, 0, WORD);
	const uint64_t step = 0x01020304050607ff; /* It carries, and shows the order of bytes. */
	for (uint64_t sum = 0; sum < 6 * step; sum += 2 * step) {
		trying("a fetch-and-add");
		MUST(dat_ib_post_fetch_and_add(pair->a.ep, step, &result, cookie(1), &target, 0));
		await_success(pair->a.requests, 1, WORD);
		check_word(&pair->a, sum);
		trying("a compare-and-swap");
		for (uint64_t expected = sum; expected <= sum + step; expected += step) {
			MUST(dat_ib_post_cmp_and_swap(pair->a.ep, expected, sum + 2 * step, &result,
			                              cookie(2), &target, 0));
			await_success(pair->a.requests, 2, WORD);
			check_word(&pair->a, sum + step);
		}
		check_word(&pair->b, sum + 2 * step);
	}
	conclude(EXIT_SUCCESS, "fetch-and-add and compare-and-swap work, in the host's byte order");
}

static void try_window(struct pair *pair, DAT_RMR_HANDLE rmr)
{
	enum { START = 100, SIZE = 5000 };
	const struct end *a = &pair->a, *b = &pair->b;
	pair_connect(pair, USUAL_DEPTH, 1);
	move(pair, SEND, 0, WORD, 1); /* On iWARP the caller speaks first. */
	trying("binding a window");
	DAT_LMR_TRIPLET range = local(&b->memory, START, SIZE), sink = local(&a->memory, 0, SIZE);
	DAT_RMR_TRIPLET window = remote(&b->memory, START, SIZE);
	MUST(dat_rmr_bind(rmr, b->memory.lmr, &range, DAT_MEM_PRIV_REMOTE_READ_FLAG, DAT_VA_TYPE_VA, b->ep,
	                  cookie(1), 0, &window.rmr_context));
	if (next_event(b->requests).event_data.rmr_completion_event_data.status != DAT_RMR_BIND_SUCCESS)
		fail("the bind failed");
	trying("a read through a window");
	fill(b->memory.bytes + START, SIZE, window.rmr_context);
	post(a, READ, 1, &sink, window, 2, 0);
	await_success(a->requests, 2, SIZE);
	check_filled(a->memory.bytes, SIZE, window.rmr_context);
	trying("a read through a window that is freed");
	MUST(dat_rmr_free(rmr));
	post(a, READ, 1, &sink, window, 3, 0);
	if (next_completion(a->requests).status == DAT_DTO_SUCCESS)
		fail("it succeeded");
	await_end(a);
	await_end(b);
}

static void try_windows(struct pair *pair)
{
	DAT_RMR_HANDLE rmr;
	MUST(dat_rmr_create(pair->b.pz, &rmr));
	try_window(pair, rmr);
	if (pair->b.provider.rmr_scope_supported == DAT_RMR_SCOPE_PZ)
		conclude(EXIT_SUCCESS, "windows open and close; the adapter has none for one endpoint");
	MUST(dat_rmr_create_for_ep(pair->b.pz, &rmr));
	try_window(pair, rmr);
	conclude(EXIT_SUCCESS, "windows open and close, for a zone and for one endpoint");
}

static void try_zero_based(struct pair *pair)
{
	if (!pair->b.limits.zb_supported)
		conclude(EXIT_NOT_OFFERED, "the adapter has no zero-based regions");
	pair_connect(pair, USUAL_DEPTH, 1);
	struct memory offsets = register_memory(&pair->b, DAT_VA_TYPE_ZB, DAT_MEM_PRIV_ALL_FLAG);
	for (DAT_SEG_LENGTH size = 1; size < 10000; size *= 3) {
		trying("a send and a write of %u bytes to a zero-based region", size);
		DAT_LMR_TRIPLET source = local(&pair->a.memory, 0, size),
				sink = {WORD, size, offsets.local_key};
		fill(pair->a.memory.bytes, size, size);
		post_receive(&pair->b, 1, &sink, 1);
		post(&pair->a, WRITE, 1, &source, (DAT_RMR_TRIPLET){LARGEST / 2, size, offsets.remote_key}, 2,
		     DAT_COMPLETION_SUPPRESS_FLAG);
		post(&pair->a, SEND, 1, &source, (DAT_RMR_TRIPLET){0}, 3, 0);
		await_success(pair->a.requests, 3, size);
		await_success(pair->b.receives, 1, size);
		check_filled(offsets.bytes + WORD, size, size);
		check_filled(offsets.bytes + LARGEST / 2, size, size);
	}
	conclude(EXIT_SUCCESS, "zero-based regions take sends and writes");
}

static void try_shared_receives(struct pair *pair)
{
	enum { ENDPOINTS = 4 };
	if (!pair->b.provider.srq_supported)
		conclude(EXIT_NOT_OFFERED, "the adapter reports no shared receive queues");
	MUST(dat_srq_create(pair->b.ia, pair->b.pz,
	                    &(DAT_SRQ_ATTR){.max_recv_dtos = USUAL_DEPTH, .max_recv_iov = 1}, &pair->b.srq));
	for (int i = 0; i < ENDPOINTS; i++) {
		pair_connect(pair, USUAL_DEPTH, 1);
		for (size_t size = 1; size < 100000; size *= 5)
			move(pair, SEND, 0, size, 1);
		trying("freeing an endpoint of an SRQ");
		MUST(dat_ep_free(pair->b.ep));
		await_end(&pair->a);
	}
	conclude(EXIT_SUCCESS, "endpoints come and go on a shared receive queue");
}

/* Each completes once and in order, and none succeeds after one has not. */
static void await_all(DAT_EVD_HANDLE evd)
{
	bool failed = false;
	for (uint64_t i = 0; i < USUAL_DEPTH; i++) {
		DAT_DTO_COMPLETION_EVENT_DATA done = next_completion(evd);
		if (done.user_cookie.as_64 != i || (failed && done.status == DAT_DTO_SUCCESS))
			fail("number %" PRIu64 " completed with %s in the place of %" PRIu64,
			     done.user_cookie.as_64, dapple_dto_status_name(done.status), i);
		failed = done.status != DAT_DTO_SUCCESS;
	}
}

enum ending { SENDER_DISCONNECTS, RECEIVER_DISCONNECTS, RECEIVER_FREES, ENDINGS };

static void end_in_mid_stream(struct pair *pair, enum ending ending, size_t size)
{
	static const char *const names[] = {"the sender's disconnect", "the receiver's disconnect",
	                                    "freeing the receiver"};
	const struct end *a = &pair->a, *b = &pair->b;
	pair_connect(pair, USUAL_DEPTH, 1);
	trying("%s, among sends of %zu bytes", names[ending], size);
	DAT_LMR_TRIPLET source = local(&a->memory, 0, size), sink = local(&b->memory, 0, size);
	for (uint64_t i = 0; i < USUAL_DEPTH; i++)
		post_receive(b, 1, &sink, i);
	for (uint64_t i = 0; i < USUAL_DEPTH; i++)
		post(a, SEND, 1, &source, (DAT_RMR_TRIPLET){0}, i, 0);
	if (ending == RECEIVER_FREES) {
		MUST(dat_ep_free(b->ep));
	} else {
		MUST(dat_ep_disconnect(ending == SENDER_DISCONNECTS ? a->ep : b->ep, DAT_CLOSE_ABRUPT_FLAG));
		await_end(b);
		await_all(b->receives);
		MUST(dat_ep_free(b->ep));
	}
	fill(b->memory.bytes, size, 1);
	await_end(a);
	await_all(a->requests);
	for (DAT_EVENT event; dat_evd_dequeue(b->receives, &event) == DAT_SUCCESS;)
		continue;
	check_filled(b->memory.bytes, size, 1);
	MUST(dat_ep_free(a->ep));
}

static void try_teardown(struct pair *pair)
{
	enum { ROUNDS = 5 };
	for (int round = 0; round < ROUNDS; round++)
		for (enum ending ending = 0; ending < ENDINGS; ending++)
			for (size_t size = WORD; size < LARGEST / 4; size *= 100)
				end_in_mid_stream(pair, ending, size);
	conclude(EXIT_SUCCESS,
	         "a disconnect or a free in mid-stream completes each post once, and no byte lands later");
}

static void try_fork(struct pair *pair)
{
	pair_connect(pair, USUAL_DEPTH, 1);
	move_each_way(pair, 0, LARGEST);
	int alive[2];
	pid_t child = pipe(alive) == 0 ? fork() : -1;
	if (child < 0)
		fail("no process can be started");
	if (child == 0) {
		close(alive[1]);
		_exit((int)read(alive[0], &child, 1));
	}
	move_each_way(pair, 1, LARGEST - 1);
	close(alive[1]);
	waitpid(child, NULL, 0);
	move_each_way(pair, 2, LARGEST - 2);
	conclude(EXIT_SUCCESS, "transfers are exact while a forked child lives, and after it has ended");
}

static void try_connections(struct pair *pair)
{
	enum { CONNECTIONS = 100 };
	for (size_t i = 0; i < CONNECTIONS; i++) {
		pair_connect(pair, WORD, 1);
		move(pair, SEND, i, WORD, 1);
	}
	trying("closing the adapters");
	MUST(dat_ia_close(pair->a.ia, DAT_CLOSE_ABRUPT_FLAG));
	for (size_t i = 0; i < CONNECTIONS; i++)
		await_end(&pair->b);
	MUST(dat_ia_close(pair->b.ia, DAT_CLOSE_ABRUPT_FLAG));
	conclude(EXIT_SUCCESS, "%d connections stand at once, and end with their adapter", CONNECTIONS);
}

const struct trial trials[] = {
	{"sizes", try_sizes},
	{"segments", try_segments},
	{"inline", try_inline},
	{"depths", try_depths},
	{"suppressed", try_suppressed},
	{"immediate", try_immediate},
	{"atomics", try_atomics},
	{"windows", try_windows},
	{"zero-based", try_zero_based},
	{"srq", try_shared_receives},
	{"teardown", try_teardown},
	{"fork", try_fork},
	{"connections", try_connections},
	{0},
};
