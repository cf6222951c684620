/* Once the program has its memory back, a peer that is busy with it, or stopped, never touches it again. */
#include "harness/suite.h"

enum { WINDOW = 4 };

static void stream_until_failure(struct side *self, const struct side *other, enum op op, size_t size)
{
	uint64_t posted = 0, done = 0;
	for (;; done++) {
		while (posted < done + WINDOW)
			post(self, other, op, 0, size, posted++, 0);
		DAT_DTO_COMPLETION_EVENT_DATA completion = next_completion(self->request_evd);
		CHECK_EQ(completion.user_cookie.as_64, done);
		if (completion.status == DAT_DTO_SUCCESS)
			continue;
		CHECK(status_stands_for(completion.status, DAT_DTO_ERR_REMOTE_ACCESS) ||
		      completion.status == DAT_DTO_ERR_FLUSHED);
		expect_flushed(self, self->request_evd, done + 1, posted);
		expect_end(self);
		return;
	}
}

static STEP(writes_until_refused)
{
	memset(self->memory.bytes, 0xff, argument);
	stream_until_failure(self, other, WRITE, argument);
}

static STEP(sends_until_refused)
{
	memset(self->memory.bytes, 0xff, argument);
	stream_until_failure(self, other, SEND, argument);
}

static void await_data(const struct side *side, size_t size)
{
	SPIN_UNTIL(load(side->memory.bytes + size / 2, 1) == 0xff);
	jitter();
}

static void free_region(struct side *side)
{
	CHECK_OK(dat_lmr_free(side->memory.lmr));
}

static void disconnect(struct side *side)
{
	CHECK_OK(dat_ep_disconnect(side->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_disconnected(side);
}

static void revoke_while_writing(void (*take_back)(struct side *), bool stopped)
{
	struct side side;
	struct peer peer;
	peer_connect(&side, &peer);
	for (unsigned round = 0; round < SIZE_COUNT * rounds(20); round++) {
		size_t size = sizes[round % SIZE_COUNT];
		note("round %u, %zu bytes", round, size);
		store(side.memory.bytes + size / 2, 1, 0);
		peer_begin(&peer, writes_until_refused, size);
		await_data(&side, size);
		if (stopped)
			peer_stop(&peer);
		take_back(&side);
		fill(side.memory.bytes, size, round);
		peer_resume(&peer);
		peer_await(&peer);

		if (take_back == free_region) {
			expect_end(&side);
			side.memory = new_region(&side, side.memory.bytes, MEMORY_SIZE, ALL_RIGHTS);
		}
		check_filled(side.memory.bytes, size, round);
		peer_rejoin(&side, &peer);
	}
	peer_close(&side, &peer);
}

TEST(freed_region_is_safe_from_a_busy_writer)
{
	revoke_while_writing(free_region, false);
}

TEST(freed_region_is_safe_from_a_stopped_writer)
{
	revoke_while_writing(free_region, true);
}

TEST(disconnected_endpoint_is_safe_from_a_busy_writer)
{
	revoke_while_writing(disconnect, false);
}

TEST(disconnected_endpoint_is_safe_from_a_stopped_writer)
{
	revoke_while_writing(disconnect, true);
}

TEST(flushed_receive_is_safe_from_a_stopped_sender)
{
	REQUIRE(traits.sends_wait, "the sender runs ahead of the receives");
	struct side side;
	struct peer peer;
	peer_connect(&side, &peer);
	for (unsigned round = 0; round < rounds(50); round++) {
		store(side.memory.bytes + LARGE / 2, 1, 0);
		for (uint64_t cookie = 0; cookie < 64; cookie++)
			post_recv(&side, 0, LARGE, cookie);
		peer_begin(&peer, sends_until_refused, LARGE);
		await_data(&side, LARGE);
		peer_stop(&peer);
		disconnect(&side);
		for (uint64_t cookie = 0; cookie < 64; cookie++)
			CHECK_EQ(next_completion(side.recv_evd).user_cookie.as_64, cookie);
		fill(side.memory.bytes, LARGE, round);
		peer_resume(&peer);
		peer_await(&peer);
		check_filled(side.memory.bytes, LARGE, round);
		peer_rejoin(&side, &peer);
	}
	peer_close(&side, &peer);
}

TEST(flushed_read_is_safe_from_a_stopped_target)
{
	struct side side;
	struct peer peer;
	peer_connect(&side, &peer);
	for (unsigned round = 0; round < rounds(50); round++) {
		store(side.memory.bytes + LARGE / 2, 1, 1);
		for (uint64_t cookie = 0; cookie < 64; cookie++)
			post(&side, &peer.side, READ, 0, LARGE, cookie, 0);
		SPIN_UNTIL(load(side.memory.bytes + LARGE / 2, 1) == 0);
		jitter();
		peer_stop(&peer);
		disconnect(&side);
		for (uint64_t cookie = 0; cookie < 64; cookie++)
			CHECK_EQ(next_completion(side.request_evd).user_cookie.as_64, cookie);
		fill(side.memory.bytes, LARGE, round);
		peer_resume(&peer);
		peer_do(&peer, sees_end, 0);
		check_filled(side.memory.bytes, LARGE, round);
		peer_rejoin(&side, &peer);
	}
	peer_close(&side, &peer);
}

static STEP(reads_until_refused)
{
	for (uint64_t cookie = 0;; cookie++) {
		post(self, other, READ, 0, argument, cookie, 0);
		if (next_completion(self->request_evd).status != DAT_DTO_SUCCESS)
			break;
		check_filled(self->memory.bytes, argument, 1);
		if (cookie == 0) { /* Says that the reading has begun. */
			post_send(self, 0, 0, 0);
			next_completion(self->request_evd);
		}
	}
	expect_end(self);
}

TEST(freed_region_is_not_read_with_success)
{
	REQUIRE(!traits.siw, "siw finishes a read that it has begun, though the region is gone");
	struct side side;
	struct peer peer;
	peer_connect(&side, &peer);
	for (unsigned round = 0; round < SIZE_COUNT * rounds(20); round++) {
		size_t size = sizes[round % SIZE_COUNT];
		note("round %u, %zu bytes", round, size);
		fill(side.memory.bytes, size, 1);
		post_recv(&side, 0, 0, 0);
		peer_begin(&peer, reads_until_refused, size);
		expect_received(&side, 0, 0);
		jitter();
		if (random_below(2))
			peer_stop(&peer);
		free_region(&side);
		fill(side.memory.bytes, size, 2);
		peer_resume(&peer);
		peer_await(&peer);
		expect_end(&side);
		side.memory = new_region(&side, side.memory.bytes, MEMORY_SIZE, ALL_RIGHTS);
		peer_rejoin(&side, &peer);
	}
	peer_close(&side, &peer);
}
