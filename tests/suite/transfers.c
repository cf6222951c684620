/* Send, write and read: sizes, segments, flags and order. */
#include "harness/suite.h"

static void for_each_size(enum op op)
{
	struct side a, b;
	pair_connect(&a, &b);
	size_t stride = traits.software ? 1 : 37;
	for (size_t size = 0; size <= 2200; size += stride) {
		note("%zu bytes", size);
		transfer(&a, &b, op, random_below(64), size);
	}
	const int nearby[] = {-64, -33, -8, -1, 0, 1, 7, 8, 9, 64};
	for (size_t power = 4 * KIB; power <= 2 * MIB; power *= 2)
		for (size_t i = 0; i < COUNT_OF(nearby); i++) {
			size_t size = power + (size_t)nearby[i];
			note("%zu bytes", size);
			transfer(&a, &b, op, i % 2 ? random_below(4096) : 0, size);
		}
	for (unsigned round = 0; round < rounds(1000); round++) {
		size_t size = random_below(1U << random_below(21));
		note("%zu bytes", size);
		transfer(&a, &b, op, random_below(4096), size);
	}
	pair_close(&a, &b);
}

TEST(send_of_every_size_is_exact)
{
	for_each_size(SEND);
}

TEST(write_of_every_size_is_exact)
{
	for_each_size(WRITE);
}

TEST(read_of_every_size_is_exact)
{
	for_each_size(READ);
}

TEST(completion_carries_the_operation_and_the_whole_cookie)
{
	const uint64_t cookie = 0xfedcba9876543210;
	const DAT_DTOS operations[] = {
		[SEND] = DAT_DTO_SEND, [WRITE] = DAT_DTO_RDMA_WRITE, [READ] = DAT_DTO_RDMA_READ};
	struct side a, b;
	pair_connect(&a, &b);
	post_recv(&b, 0, 1000, ~cookie);
	for (enum op op = SEND; op <= READ; op++) {
		post(&a, &b, op, 0, 100, cookie, 0);
		DAT_EVENT event = expect_done(&a, cookie, 100);
		CHECK_EQ(event.event_number, DAT_DTO_COMPLETION_EVENT);
		CHECK_EQ(event.event_data.dto_completion_event_data.operation, operations[op]);
	}
	DAT_EVENT event = expect_received(&b, ~cookie, 100);
	CHECK_EQ(event.event_number, DAT_DTO_COMPLETION_EVENT);
	CHECK_EQ(event.event_data.dto_completion_event_data.operation, DAT_DTO_RECEIVE);
	pair_close(&a, &b);
}

TEST(empty_vector_is_a_message)
{
	struct side a, b;
	pair_connect(&a, &b);
	CHECK_OK(dat_ep_post_recv(b.ep, 0, NULL, cookie_of(1), 0));
	for (enum op op = SEND; op <= READ; op++) {
		CHECK_OK(try_post(&a, op, 0, NULL, remote_span(&b.memory, 0, 0), op, 0));
		expect_done(&a, op, 0);
	}
	expect_received(&b, 1, 0);
	pair_close(&a, &b);
}

/* Cuts `size` bytes into random segments, some empty, laid out backwards with a gap after each. */
enum { GAP = 16 };
static void cut(const struct side *side, size_t size, DAT_LMR_TRIPLET *segments, DAT_COUNT count)
{
	size_t end = MEMORY_SIZE;
	for (DAT_COUNT i = 0; i < count; i++) {
		size_t length = i == count - 1    ? size
		                : random_below(4) ? random_below((uint32_t)size + 1)
		                                  : 0;
		size -= length;
		end -= length + GAP;
		segments[i] = local_span(&side->memory, end, length);
		fill(side->memory.bytes + end, length, random_below(1000000));
		fill(side->memory.bytes + end + length, GAP, 0);
	}
}

static void check_segments(const DAT_LMR_TRIPLET *segments, DAT_COUNT count, const uint8_t *whole)
{
	for (DAT_COUNT i = 0; i < count; i++) {
		const uint8_t *bytes = (const uint8_t *)segments[i].virtual_address;
		check_same(bytes, whole, segments[i].segment_length);
		check_filled(bytes + segments[i].segment_length, GAP, 0);
		whole += segments[i].segment_length;
	}
}

static void gather(const DAT_LMR_TRIPLET *segments, DAT_COUNT count, uint8_t *whole)
{
	for (DAT_COUNT i = 0; i < count; i++)
		for (size_t at = 0; at < segments[i].segment_length; at++)
			*whole++ = (uint8_t)load((const uint8_t *)segments[i].virtual_address + at, 1);
}

TEST(segments_are_gathered_and_scattered)
{
	enum { MOST = 20 };
	struct side a, b;
	pair_open(&a, &b);
	DAT_IA_ATTR limits = ia_attributes(&a);
	DAT_EP_ATTR attributes = usual_ep_attributes();
	DAT_COUNT most = limits.max_iov_segments_per_dto < MOST ? limits.max_iov_segments_per_dto : MOST;
	DAT_COUNT most_read =
		limits.max_iov_segments_per_rdma_read < most ? limits.max_iov_segments_per_rdma_read : most;
	attributes.max_recv_iov = attributes.max_request_iov = most;
	replace_ep(&a, attributes);
	replace_ep(&b, attributes);
	pair_join(&a, &b);
	uint8_t *whole = map_pages(LARGE);

	for (unsigned round = 0; round < 3 * SIZE_COUNT * rounds(20); round++) {
		enum op op = round % 3;
		size_t size = sizes[round / 3 % SIZE_COUNT];
		DAT_COUNT count = 1 + (DAT_COUNT)random_below((uint32_t)(op == READ ? most_read : most));
		note("round %u: %s of %zu bytes in %d segments", round, op_names[op], size, count);
		DAT_LMR_TRIPLET local[MOST], sink[MOST];
		cut(&a, size, local, count);
		DAT_COUNT sink_count = 1 + (DAT_COUNT)random_below((uint32_t)most);
		if (op == SEND) {
			cut(&b, size, sink, sink_count);
			CHECK_OK(dat_ep_post_recv(b.ep, sink_count, sink, cookie_of(round), 0));
		} else {
			fill(b.memory.bytes, size, round);
			post_recv(&b, 0, 0, round);
		}
		CHECK_OK(try_post(&a, op, count, local, remote_span(&b.memory, 0, size), round, 0));
		expect_done(&a, round, size);

		if (op == SEND) {
			expect_received(&b, round, size);
			gather(local, count, whole);
			check_segments(sink, sink_count, whole);
		} else {
			post_send(&a, 0, 0, round);
			expect_done(&a, round, 0);
			expect_received(&b, round, 0);
			check_segments(local, count, b.memory.bytes);
		}
	}
	pair_close(&a, &b);
}

TEST(short_message_leaves_later_segments_alone)
{
	struct side a, b;
	pair_connect(&a, &b);
	for (size_t i = 0; i < SIZE_COUNT; i++) {
		size_t size = sizes[i], half = size / 2;
		DAT_LMR_TRIPLET room[] = {local_span(&b.memory, 0, half),
		                          local_span(&b.memory, half, half + 50),
		                          local_span(&b.memory, 2 * half + 50, 50)};
		fill(a.memory.bytes, size, i);
		fill(b.memory.bytes + size, 100, 99);
		CHECK_OK(dat_ep_post_recv(b.ep, COUNT_OF(room), room, cookie_of(i), 0));
		post_send(&a, 0, size, i);
		expect_received(&b, i, size);
		expect_done(&a, i, size);
		check_filled(b.memory.bytes, size, i);
		check_filled(b.memory.bytes + size, 100, 99);
	}
	pair_close(&a, &b);
}

TEST(vectors_and_small_data_are_copied_at_the_call)
{
	REQUIRE(traits.sends_wait, "no request can be kept pending");
	enum { SMALL = 64, SENDS = 200 };
	struct side a, b;
	pair_connect(&a, &b);
	uint8_t unregistered[SMALL];
	DAT_LMR_TRIPLET vector;
	for (unsigned i = 0; i < SENDS; i++) {
		fill(unregistered, SMALL, i);
		vector = (DAT_LMR_TRIPLET){(uintptr_t)unregistered, SMALL, 0};
		CHECK_OK(dat_ep_post_send(a.ep, 1, &vector, cookie_of(i), 0));
	}
	fill(a.memory.bytes, LARGE, SENDS);
	vector = local_span(&a.memory, 0, LARGE);
	CHECK_OK(dat_ep_post_send(a.ep, 1, &vector, cookie_of(SENDS), 0));

	for (unsigned i = 0; i <= SENDS; i++) {
		size_t size = i < SENDS ? SMALL : LARGE;
		vector = local_span(&b.memory, 0, size);
		CHECK_OK(dat_ep_post_recv(b.ep, 1, &vector, cookie_of(i), 0));
		vector = (DAT_LMR_TRIPLET){0};
		expect_received(&b, i, size);
		check_filled(b.memory.bytes, size, i);
		expect_done(&a, i, size);
	}
	pair_close(&a, &b);
}

TEST(remote_length_is_ignored)
{
	struct side a, b;
	pair_connect(&a, &b);
	fill(a.memory.bytes, 100, 1);
	DAT_LMR_TRIPLET source = local_span(&a.memory, 0, 100), sink = local_span(&a.memory, 100, 100);
	CHECK_OK(try_post(&a, WRITE, 1, &source, remote_span(&b.memory, 0, 0), 1, 0));
	CHECK_OK(try_post(&a, READ, 1, &sink, remote_span(&b.memory, 0, UINT32_MAX), 2, 0));
	expect_done(&a, 1, 100);
	expect_done(&a, 2, 100);
	check_filled(a.memory.bytes + 100, 100, 1);
	pair_close(&a, &b);
}

TEST(send_waits_for_its_receive)
{
	REQUIRE(traits.sends_wait, "this device breaks the connection instead");
	struct side a, b;
	pair_connect(&a, &b);
	struct side a2 = sibling_of(&a), b2 = sibling_of(&b);
	pair_join(&a2, &b2);
	for (size_t i = 0; i < SIZE_COUNT; i++) {
		note("%zu bytes", sizes[i]);
		fill(a.memory.bytes + MIB, sizes[i], i);
		post_send(&a, MIB, sizes[i], i);
		expect_quiet(a.request_evd);
		transfer(&b, &a, SEND, 0, 200 * KIB);   /* The other direction still moves, */
		transfer(&a2, &b2, SEND, 0, 200 * KIB); /* and so do other connections. */
		transfer(&a2, &b2, WRITE, 0, 20 * KIB);
		post_recv(&b, MIB, sizes[i], i);
		expect_received(&b, i, sizes[i]);
		expect_done(&a, i, sizes[i]);
		check_filled(b.memory.bytes + MIB, sizes[i], i);
	}
	pair_part(&a2, &b2);
	free_ep(&a2);
	free_ep(&b2);
	pair_close(&a, &b);
}

TEST(waiting_send_does_not_hold_up_the_peers_reads)
{
	REQUIRE(traits.sends_wait, "no request can be kept pending");
	struct side a, b;
	pair_connect(&a, &b);
	for (size_t i = 0; i < SIZE_COUNT; i++)
		post_send(&a, 0, sizes[i], i);
	for (size_t i = 0; i < SIZE_COUNT; i++) {
		note("%zu bytes", sizes[i]);
		transfer(&b, &a, READ, 0, sizes[i]);
	}
	pair_part(&a, &b);
	expect_flushed(&a, a.request_evd, 0, SIZE_COUNT);
	pair_close(&a, &b);
}

TEST(signalled_completion_frees_the_suppressed_before_it)
{
	enum { DEPTH = 17 };
	struct side a, b;
	pair_open(&a, &b);
	DAT_EP_ATTR attributes = usual_ep_attributes();
	attributes.max_request_dtos = DEPTH;
	replace_ep(&a, attributes);
	pair_join(&a, &b);
	for (unsigned round = 0; round < rounds(500); round++) {
		size_t size = sizes[round % (SIZE_COUNT - 1)];
		post_recv(&b, 0, size, round);
		for (unsigned i = 1; i <= DEPTH; i++) {
			enum op op = i == DEPTH / 2 ? SEND : WRITE + random_below(2);
			post(&a, &b, op, 0, size, i, i < DEPTH ? DAT_COMPLETION_SUPPRESS_FLAG : 0);
		}
		expect_done(&a, DEPTH, size);
		expect_received(&b, round, size);
	}
	pair_close(&a, &b);
}

TEST(only_suppress_hides_a_completion)
{
	struct side a, b;
	pair_open(&a, &b);
	DAT_EP_ATTR attributes = usual_ep_attributes();
	attributes.request_completion_flags = DAT_COMPLETION_UNSIGNALLED_FLAG;
	replace_ep(&a, attributes);
	pair_join(&a, &b);
	const DAT_COMPLETION_FLAGS flags[] = {DAT_COMPLETION_DEFAULT_FLAG, DAT_COMPLETION_SOLICITED_WAIT_FLAG,
	                                      DAT_COMPLETION_UNSIGNALLED_FLAG,
	                                      DAT_COMPLETION_BARRIER_FENCE_FLAG,
	                                      DAT_COMPLETION_EVD_THRESHOLD_FLAG};
	for (size_t i = 0; i < COUNT_OF(flags); i++) {
		post_receives(&b, 2);
		for (enum op op = SEND; op <= READ; op++) {
			note("%s with flags %#x", op_names[op], flags[i]);
			post(&a, &b, op, 0, 8, 1, flags[i] | DAT_COMPLETION_SUPPRESS_FLAG);
			post(&a, &b, op, 0, 8, 2, flags[i]);
			expect_done(&a, 2, 8);
		}
		expect_received(&b, 0, 8);
		expect_received(&b, 1, 8);
	}
	pair_close(&a, &b);
}

/* Reads from the peer and, without waiting, writes the same bytes back to another place. */
TEST(fence_waits_for_earlier_reads)
{
	struct side a, b;
	pair_connect(&a, &b);
	for (unsigned round = 0; round < rounds(100); round++) {
		size_t size = round % 2 ? MIB + 1
		                        : sizes[2 + round / 2 % 3]; /* Too long to be copied at the call. */
		note("round %u: %zu bytes", round, size);
		fill(b.memory.bytes, size, round);
		post_recv(&b, 2 * MIB, size, round);
		post(&a, &b, READ, 0, size, 1, 0);
		CHECK_OK(try_send(&a, 0, size, 2, DAT_COMPLETION_BARRIER_FENCE_FLAG));
		expect_received(&b, round, size);
		check_filled(b.memory.bytes + 2 * MIB, size, round);
		expect_done(&a, 1, size);
		expect_done(&a, 2, size);
	}
	pair_close(&a, &b);
}

TEST(read_sees_the_write_before_it)
{
	struct side a, b;
	pair_connect(&a, &b);
	for (unsigned round = 0; round < rounds(200); round++) {
		size_t written = 1 + random_below(1U << random_below(22));
		size_t read = 1 + random_below((uint32_t)written), start = written - read;
		note("round %u: %zu of %zu bytes", round, read, written);
		fill(a.memory.bytes, written, round);
		post(&a, &b, WRITE, 0, written, 1, DAT_COMPLETION_SUPPRESS_FLAG);
		DAT_LMR_TRIPLET sink = local_span(&a.memory, 2 * MIB, read);
		CHECK_OK(try_post(&a, READ, 1, &sink, remote_span(&b.memory, start, read), 2, 0));
		expect_done(&a, 2, read);
		check_same(a.memory.bytes + 2 * MIB, a.memory.bytes + start, read);
	}
	pair_close(&a, &b);
}

TEST(more_reads_than_may_be_in_flight_complete_in_order)
{
	enum { SLOT = MEMORY_SIZE / QUEUE_DEPTH };
	struct side a, b;
	pair_connect(&a, &b);
	fill(b.memory.bytes, MEMORY_SIZE, 1);
	for (unsigned i = 0; i < QUEUE_DEPTH; i++)
		post(&a, &b, READ, i * SLOT, SLOT, i, 0);
	for (unsigned i = 0; i < QUEUE_DEPTH; i++)
		expect_done(&a, i, SLOT);
	check_filled(a.memory.bytes, MEMORY_SIZE, 1);
	pair_close(&a, &b);
}

/* Both sides derive a message's size from its number. */
static size_t size_of_message(uint64_t number, size_t most)
{
	uint64_t hash = (number + options.seed) * 0x9e3779b97f4a7c15 >> 20;
	return (hash >> 8) % (most >> hash % 16 | 1);
}

/* Streams both ways at once, with a window of messages in flight. The argument is their largest size. */
static STEP(streams)
{
	const uint64_t window = argument < KIB ? 200 : 2 * MIB / argument;
	const uint64_t count = rounds(argument < KIB ? 200000 : 5000);
	for (uint64_t i = 0; i < count + window; i++) {
		size_t outgoing = i % window * argument, incoming = 2 * MIB + outgoing;
		if (i >= window) {
			size_t size = size_of_message(i - window, argument);
			expect_received(self, i - window, size);
			check_filled(self->memory.bytes + incoming, size, i - window);
			expect_done(self, i - window, size);
		}
		if (i < count) {
			post_recv(self, incoming, argument, i);
			fill(self->memory.bytes + outgoing, size_of_message(i, argument), i);
			post_send(self, outgoing, size_of_message(i, argument), i);
		}
	}
}

TEST(long_streams_both_ways_are_exact)
{
	REQUIRE(traits.sends_wait, "each sender runs ahead of the receives");
	struct side side;
	struct peer peer;
	peer_connect(&side, &peer);
	const size_t largest[] = {200, 16 * KIB, 256 * KIB};
	for (size_t i = 0; i < COUNT_OF(largest); i++) {
		peer_begin(&peer, streams, largest[i]);
		streams(&side, &peer.side, largest[i]);
		peer_await(&peer);
	}
	peer_close(&side, &peer);
}

TEST(byte_counters_wrap_unnoticed)
{
	enum { SIZE = 24 * KIB + 8, WINDOW = 64 };
	REQUIRE(options.scale_percent >= 100, "a shortened run would wrap nothing");
	const uint64_t count = (UINT64_C(1) << 32) / SIZE + 1000;
	struct side a, b;
	pair_connect(&a, &b);
	for (uint64_t i = 0; i < count + WINDOW; i++) {
		size_t slot = i % WINDOW * SIZE;
		if (i >= WINDOW) {
			expect_received(&b, i - WINDOW, SIZE);
			expect_done(&a, i - WINDOW, SIZE);
			check_filled(b.memory.bytes + slot, 64, i - WINDOW);
			check_filled(b.memory.bytes + slot + SIZE - 64, 64, ~(i - WINDOW));
		}
		if (i < count) {
			fill(a.memory.bytes + slot, 64, i);
			fill(a.memory.bytes + slot + SIZE - 64, 64, ~i);
			post_recv(&b, slot, SIZE, i);
			post_send(&a, slot, SIZE, i);
		}
	}
	transfer(&a, &b, SEND, 0, SIZE);
	pair_close(&a, &b);
}
