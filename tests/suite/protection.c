/* A transfer with a wrong key, range, right or length fails, ends its connection and changes no byte. */
#include "harness/suite.h"

/* The region under test lies in the middle of a side's memory, with watched bytes on both sides. */
#define MARGIN (64 * KIB)

enum mistake { UNKNOWN_KEY, FREED_KEY, OTHER_ZONE, NO_RIGHT, BEFORE_START, PAST_END, WRAPS_AROUND, MISTAKES };
static const char *const mistake_names[] = {"unknown key",  "freed key", "other zone",  "no right",
                                            "before start", "past end",  "wraps around"};

struct bad_span {
	DAT_PZ_HANDLE zone;
	struct region region;
	DAT_LMR_TRIPLET local;
	DAT_RMR_TRIPLET remote;
};

static struct bad_span make_mistake(const struct side *owner, enum mistake mistake, size_t size,
                                    DAT_MEM_PRIV_FLAGS needed)
{
	struct bad_span bad;
	CHECK_OK(dat_pz_create(owner->ia, &bad.zone));
	DAT_MEM_PRIV_FLAGS rights = mistake == NO_RIGHT ? ALL_RIGHTS & ~needed : ALL_RIGHTS;
	if (!(rights &
	      DAT_MEM_PRIV_LOCAL_WRITE_FLAG)) /* A device gives no remote right to write without it. */
		rights = DAT_MEM_PRIV_READ_FLAG;
	uint8_t *start = owner->memory.bytes + MARGIN;
	CHECK_OK(try_register(owner->ia, mistake == OTHER_ZONE ? bad.zone : owner->pz, start, size, rights,
	                      &bad.region));

	struct region view = bad.region;
	size_t step = size == 8 ? 8 : 1; /* Atomics stay aligned. */
	if (mistake == UNKNOWN_KEY) {
		view.local_key ^= 0x00a5a500;
		view.remote_key ^= 0x00a5a500;
	} else if (mistake == FREED_KEY) {
		CHECK_OK(dat_lmr_free(bad.region.lmr));
		bad.region = new_region(owner, start, size, ALL_RIGHTS); /* Likely to get the same slot. */
	} else if (mistake == BEFORE_START) {
		view.bytes -= step;
	} else if (mistake == PAST_END) {
		view.bytes += step;
	} else if (mistake == WRAPS_AROUND) {
		view.bytes = (uint8_t *)(UINTPTR_MAX - 7);
	}
	bad.local = local_span(&view, 0, size);
	bad.remote = remote_span(&view, 0, size);
	return bad;
}

static void free_mistake(const struct bad_span *bad)
{
	CHECK_OK(dat_lmr_free(bad->region.lmr));
	CHECK_OK(dat_pz_free(bad->zone));
}

static void mark(const struct side *a, const struct side *b, size_t size)
{
	fill(a->memory.bytes, size + 2 * MARGIN, 1);
	fill(b->memory.bytes, size + 2 * MARGIN, 2);
}

static void expect_untouched(const struct side *a, const struct side *b, size_t size)
{
	check_filled(a->memory.bytes, size + 2 * MARGIN, 1);
	check_filled(b->memory.bytes, size + 2 * MARGIN, 2);
}

/* A device may check a segment packet by packet, and so move all that comes before the bad byte. */
static void expect_no_trespass(const struct side *a, const struct side *b, size_t size, enum mistake mistake)
{
	if (traits.software || mistake != PAST_END) {
		expect_untouched(a, b, size);
		return;
	}
	static uint8_t beyond_a[MARGIN], beyond_b[MARGIN];
	memcpy(beyond_a, a->memory.bytes + MARGIN + size, MARGIN);
	memcpy(beyond_b, b->memory.bytes + MARGIN + size, MARGIN);
	mark(a, b, size);
	check_same(beyond_a, a->memory.bytes + MARGIN + size, MARGIN);
	check_same(beyond_b, b->memory.bytes + MARGIN + size, MARGIN);
}

/* siw completes a send or a write once TCP has it, and takes the peer's refusal for a disconnect. */
static void expect_remote_refusal(const struct side *side, enum op op, DAT_DTO_COMPLETION_STATUS cause)
{
	if (!traits.siw) {
		expect_completion(side, side->request_evd, 1, cause);
		expect_flushed(side, side->request_evd, 2, 3);
		return;
	}
	DAT_DTO_COMPLETION_EVENT_DATA completion = next_completion(side->request_evd);
	CHECK(op != READ || (completion.user_cookie.as_64 == 1 && completion.status != DAT_DTO_SUCCESS));
	if (completion.user_cookie.as_64 == 1)
		completion = next_completion(side->request_evd);
	CHECK_EQ(completion.user_cookie.as_64, 2);
}

static void expect_both_broken(const struct side *a, const struct side *b)
{
	(traits.siw ? expect_end : expect_broken)(a);
	if (traits.software)
		expect_broken(b);
	else
		expect_end(b);
}

static void refuse_remote_access(struct side *a, struct side *b, enum op op, size_t size,
                                 DAT_MEM_PRIV_FLAGS needed)
{
	for (enum mistake mistake = 0; mistake < MISTAKES; mistake++) {
		note("%s of %zu bytes: %s", op_names[op], size, mistake_names[mistake]);
		struct bad_span bad = make_mistake(b, mistake, size, needed);
		mark(a, b, size);
		post_receives(b, 2);
		DAT_LMR_TRIPLET local = local_span(&a->memory, 0, size);
		CHECK_OK(try_post(a, op, 1, &local, bad.remote, 1, DAT_COMPLETION_SUPPRESS_FLAG));
		post(a, b, WRITE, 0, 8, 2, 0); /* Valid, but behind the failure. */

		expect_remote_refusal(a, op, DAT_DTO_ERR_REMOTE_ACCESS);
		expect_both_broken(a, b);
		CHECK(next_completion(b->recv_evd).status != DAT_DTO_SUCCESS);
		expect_flushed(b, b->recv_evd, 1, 2);
		if (traits.siw)
			expect_no_trespass(a, b, size, mistake);
		else
			expect_untouched(a, b, size);
		free_mistake(&bad);
		pair_rejoin(a, b);
	}
}

static void refuse_every_size(enum op op, DAT_MEM_PRIV_FLAGS needed)
{
	struct side a, b;
	pair_connect(&a, &b);
	if (op == WRITE_IMMEDIATE)
		REQUIRE_FEATURE(&a, DAT_IB_ATTR_IMMED_DATA);
	for (size_t i = 0; i < SIZE_COUNT; i++)
		refuse_remote_access(&a, &b, op, sizes[i], needed);
	pair_close(&a, &b);
}

TEST(bad_write_changes_nothing)
{
	refuse_every_size(WRITE, DAT_MEM_PRIV_REMOTE_WRITE_FLAG);
}

TEST(bad_write_with_immediate_changes_nothing)
{
	refuse_every_size(WRITE_IMMEDIATE, DAT_MEM_PRIV_REMOTE_WRITE_FLAG);
}

TEST(bad_read_reveals_nothing)
{
	refuse_every_size(READ, DAT_MEM_PRIV_REMOTE_READ_FLAG);
}

TEST(bad_atomic_changes_nothing)
{
	struct side a, b;
	pair_connect(&a, &b);
	REQUIRE_FEATURE(&a, DAT_IB_ATTR_FETCH_AND_ADD);
	for (enum op op = FETCH_ADD; op <= COMPARE_SWAP; op++)
		refuse_remote_access(&a, &b, op, 8, (DAT_MEM_PRIV_FLAGS)DAT_IB_MEM_PRIV_REMOTE_ATOMIC);
	pair_close(&a, &b);
}

TEST(misaligned_atomic_changes_nothing)
{
	struct side a, b;
	pair_connect(&a, &b);
	REQUIRE_FEATURE(&a, DAT_IB_ATTR_FETCH_AND_ADD);
	mark(&a, &b, 0);
	DAT_LMR_TRIPLET local = local_span(&a.memory, 0, 8);
	DAT_RETURN status = try_post(&a, FETCH_ADD, 1, &local, remote_span(&b.memory, 4, 8), 1, 0);
	if (status == DAT_SUCCESS) {
		/* rxe refuses the post itself, which flushes it. */
		CHECK(next_completion(a.request_evd).status >
		      (traits.software ? DAT_DTO_ERR_FLUSHED : DAT_DTO_SUCCESS));
		expect_both_broken(&a, &b);
	} else {
		CHECK_FAILS(status, DAT_INVALID_PARAMETER);
	}
	expect_untouched(&a, &b, 0);
	pair_close(&a, &b);
}

static void refuse_local_access(struct side *a, struct side *b, enum op op, size_t size, enum mistake mistake)
{
	note("%s of %zu bytes: %s", op_names[op], size, mistake_names[mistake]);
	struct bad_span bad = make_mistake(a, mistake, size, DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
	mark(a, b, size);
	post_recv(b, 0, size, 0);
	CHECK_OK(try_post(a, op, 1, &bad.local, remote_span(&b->memory, 0, size), 1, 0));
	expect_failure(a, a->request_evd, 1, DAT_DTO_ERR_LOCAL_PROTECTION);
	expect_both_broken(a, b);
	expect_flushed(b, b->recv_evd, 0, 1);
	expect_no_trespass(a, b, size, mistake);
	free_mistake(&bad);
	pair_rejoin(a, b);
}

TEST(bad_local_segment_fails_the_request)
{
	struct side a, b;
	pair_connect(&a, &b);
	for (enum op op = SEND; op <= READ; op++)
		for (size_t i = 0; i < SIZE_COUNT; i++)
			for (enum mistake mistake = 0; mistake < MISTAKES; mistake++)
				/* A source needs no right, and a small one is copied unchecked. */
				if (op == READ || (mistake != NO_RIGHT && sizes[i] > KIB))
					refuse_local_access(&a, &b, op, sizes[i], mistake);
	pair_close(&a, &b);
}

TEST(bad_segment_fails_the_receive)
{
	struct side a, b;
	pair_connect(&a, &b);
	for (size_t i = 0; i < SIZE_COUNT; i++)
		for (enum mistake mistake = 0; mistake < MISTAKES; mistake++) {
			note("%zu bytes: %s", sizes[i], mistake_names[mistake]);
			struct bad_span bad =
				make_mistake(&b, mistake, sizes[i], DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
			mark(&a, &b, sizes[i]);
			CHECK_OK(dat_ep_post_recv(b.ep, 1, &bad.local, cookie_of(1), 0));
			post_send(&a, 0, sizes[i], 1);
			expect_failure(&b, b.recv_evd, 1, DAT_DTO_ERR_LOCAL_PROTECTION);
			CHECK(next_completion(a.request_evd).status != DAT_DTO_SUCCESS || traits.siw);
			expect_both_broken(&b, &a);
			expect_no_trespass(&a, &b, sizes[i], mistake);
			free_mistake(&bad);
			pair_rejoin(&a, &b);
		}
	pair_close(&a, &b);
}

TEST(send_longer_than_its_receive_breaks_the_connection)
{
	struct side a, b;
	pair_connect(&a, &b);
	for (size_t i = 0; i < SIZE_COUNT; i++) {
		note("%zu bytes", sizes[i]);
		size_t room = sizes[i] - 1;
		fill(a.memory.bytes, sizes[i], 1);
		fill(b.memory.bytes + room, MARGIN, 2);
		post_recv(&b, 0, 8, 0);
		post_recv(&b, 0, room, 1);
		post_recv(&b, room, 8, 2);
		post_send(&a, 0, 4, 0);
		post_send(&a, 0, sizes[i], 1);
		post_send(&a, 0, 8, 2);

		expect_received(&b, 0, 4);
		expect_failure(&b, b.recv_evd, 1, DAT_DTO_ERR_LOCAL_LENGTH);
		expect_flushed(&b, b.recv_evd, 2, 3);
		expect_done(&a, 0, 4);
		expect_remote_refusal(&a, SEND, DAT_DTO_ERR_REMOTE_RESPONDER);
		expect_both_broken(&b, &a);
		check_filled(b.memory.bytes + room, MARGIN, 2);
		pair_rejoin(&a, &b);
	}
	pair_close(&a, &b);
}

TEST(failure_spares_other_connections)
{
	struct side a, b;
	pair_connect(&a, &b);
	struct side a2 = sibling_of(&a), b2 = sibling_of(&b);
	pair_join(&a2, &b2);
	post_recv(&b, 0, LARGE, 1);
	post_send(&a, 0, LARGE, 1);
	DAT_LMR_TRIPLET local = local_span(&a.memory, 0, LARGE);
	CHECK_OK(try_post(&a2, WRITE, 1, &local, remote_span(&b.memory, MEMORY_SIZE - 1, LARGE), 2, 0));

	expect_both_broken(&a2, &b2);
	expect_received(&b, 1, LARGE);
	for (int i = 0; i < 2; i++) {
		DAT_DTO_COMPLETION_EVENT_DATA done = next_completion(a.request_evd);
		if (done.ep_handle == a.ep || !traits.siw)
			CHECK_EQ(done.status,
			         done.ep_handle == a.ep ? DAT_DTO_SUCCESS : DAT_DTO_ERR_REMOTE_ACCESS);
	}
	for (size_t i = 0; i < SIZE_COUNT; i++)
		transfer(&a, &b, WRITE, 0, sizes[i]);
	free_ep(&a2);
	free_ep(&b2);
	pair_close(&a, &b);
}
