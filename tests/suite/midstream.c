/* A death, a free or a break while messages are under way in both directions. */
#include "harness/suite.h"

#include <signal.h>

enum { WINDOW = 4, RECEIVES = 2 * WINDOW, SLOT = 256 * KIB };

/* One of a side's two queues. Cookies count its posts. */
struct flow {
	uint64_t posted, completed;
	bool failed;
};

/* Each side sends as it receives, so a message always finds its receive. */
struct stream {
	struct side *side;
	struct flow out, in;
};

static size_t size_of(uint64_t message)
{
	return sizes[message % (SIZE_COUNT - 1)];
}

static size_t inbox_of(uint64_t message)
{
	return (WINDOW + message % RECEIVES) * SLOT;
}

static void post_next_receive(struct stream *stream)
{
	uint64_t message = stream->in.posted++;
	post_recv(stream->side, inbox_of(message), SLOT, message);
}

static void post_next_send(struct stream *stream)
{
	uint64_t message = stream->out.posted++;
	size_t outbox = message % WINDOW * SLOT;
	fill(stream->side->memory.bytes + outbox, size_of(message), message);
	post_send(stream->side, outbox, size_of(message), message);
}

static void prepare(struct stream *stream, struct side *side)
{
	*stream = (struct stream){.side = side};
	while (stream->in.posted < RECEIVES)
		post_next_receive(stream);
}

static void start(struct stream *stream)
{
	while (stream->out.posted < WINDOW)
		post_next_send(stream);
}

/* Returns whether it was a success. After a failure only flushes may come. */
static bool take(const struct side *side, DAT_EVD_HANDLE evd, struct flow *flow)
{
	DAT_DTO_COMPLETION_EVENT_DATA completion = next_completion(evd);
	uint64_t message = flow->completed++;
	CHECK_EQ(completion.ep_handle, side->ep);
	CHECK_EQ(completion.user_cookie.as_64, message);
	if (flow->failed)
		CHECK_EQ(completion.status, DAT_DTO_ERR_FLUSHED);
	flow->failed = completion.status != DAT_DTO_SUCCESS;
	if (!flow->failed && evd == side->recv_evd) {
		CHECK_EQ(completion.transfered_length, size_of(message));
		check_filled(side->memory.bytes + inbox_of(message), size_of(message), message);
	}
	return !flow->failed;
}

/* One message each way. Returns whether the connection still works. */
static bool advance(struct stream *stream)
{
	const struct side *side = stream->side;
	if (!take(side, side->recv_evd, &stream->in) || !take(side, side->request_evd, &stream->out))
		return false;
	post_next_receive(stream);
	post_next_send(stream);
	return true;
}

static void expect_stream_to_end(struct stream *stream)
{
	const struct side *side = stream->side;
	expect_end(side);
	while (stream->in.completed < stream->in.posted)
		take(side, side->recv_evd, &stream->in);
	while (stream->out.completed < stream->out.posted)
		take(side, side->request_evd, &stream->out);
}

static struct stream peers_stream;

static STEP(prepares)
{
	prepare(&peers_stream, self);
}

static STEP(streams_for_ever)
{
	start(&peers_stream);
	for (;;)
		CHECK(advance(&peers_stream));
}

TEST(killed_peer_ends_both_directions_and_the_next_is_served)
{
	struct side side;
	side_open(&side, false);
	for (unsigned round = 0; round < 1 + rounds(20); round++) {
		note("round %u", round);
		struct peer peer;
		struct stream stream;
		peer_start(&peer, &side);
		peer_join(&side, &peer);
		prepare(&stream, &side);
		peer_do(&peer, prepares, 0);
		peer_begin(&peer, streams_for_ever, 0);
		start(&stream);
		for (unsigned left = 1 + random_below(20); left; left--)
			CHECK(advance(&stream));
		jitter();
		CHECK(kill(peer.pid, SIGKILL) == 0);
		while (advance(&stream))
			;
		expect_stream_to_end(&stream);
		peer_kill(&peer);
		CHECK_OK(dat_ep_reset(side.ep));
	}
	side_close(&side);
}

/* The old endpoint's peer is still finding out while the new connection is made and used. */
TEST(nothing_of_a_freed_endpoint_reaches_the_next)
{
	enum { SPARE = MEMORY_SIZE - SLOT, MARK = 1 };
	struct side a, b;
	pair_connect(&a, &b);
	struct side next = b;
	next.connect_evd = new_evd(&b, 4, DAT_EVD_CONNECTION_FLAG);
	next.request_evd = new_evd(&b, EVD_LENGTH, DAT_EVD_DTO_FLAG);
	next.recv_evd = new_evd(&b, EVD_LENGTH, DAT_EVD_DTO_FLAG);
	next = sibling_of(&next);
	struct side *const partners[] = {&b, &next};
	const unsigned count = 2 * rounds(500); /* Even, so that `b` is the last partner. */
	for (unsigned round = 0; round < count; round++) {
		note("round %u", round);
		struct side *old = partners[round % 2], *new = partners[(round + 1) % 2];
		struct stream doomed, bereft;
		prepare(&doomed, &a);
		prepare(&bereft, old);
		start(&doomed);
		start(&bereft);
		if (random_below(2))
			CHECK(advance(&doomed) && advance(&bereft));
		jitter();

		replace_ep(&a, usual_ep_attributes());
		drain(a.recv_evd);
		drain(a.request_evd);
		for (uint64_t message = 0; message < RECEIVES; message++)
			fill(a.memory.bytes + inbox_of(message), KIB, MARK);
		pair_join(&a, new);
		transfer(&a, new, SEND, SPARE, 5000);
		transfer(new, &a, SEND, SPARE, 5000);

		expect_stream_to_end(&bereft);
		CHECK_OK(dat_ep_reset(old->ep));
		for (uint64_t message = 0; message < RECEIVES; message++)
			check_filled(a.memory.bytes + inbox_of(message), KIB, MARK);
	}
	free_ep(&next);
	CHECK_OK(dat_evd_free(next.connect_evd));
	CHECK_OK(dat_evd_free(next.request_evd));
	CHECK_OK(dat_evd_free(next.recv_evd));
	pair_close(&a, &b);
}

static unsigned fill_request_queue(const struct side *side)
{
	unsigned posted = 0;
	DAT_RETURN status;
	while ((status = try_send(side, 0, size_of(posted), posted, 0)) == DAT_SUCCESS)
		posted++;
	CHECK_FAILS(status, DAT_INSUFFICIENT_RESOURCES);
	return posted;
}

TEST(break_with_full_queues_flushes_both_directions)
{
	REQUIRE(traits.sends_wait, "no request can be kept pending");
	struct side a, b;
	pair_connect(&a, &b);
	unsigned from_a = fill_request_queue(&a), from_b = fill_request_queue(&b);
	expect_quiet(a.request_evd); /* Whatever lies between them fills up too. */
	post_recv(&b, MIB, 1, 0);

	expect_failure(&b, b.recv_evd, 0, DAT_DTO_ERR_LOCAL_LENGTH);
	expect_end(&a);
	expect_end(&b);
	CHECK(next_completion(a.request_evd).status != DAT_DTO_SUCCESS);
	expect_flushed(&a, a.request_evd, 1, from_a);
	expect_flushed(&b, b.request_evd, 0, from_b);
	pair_close(&a, &b);
}
