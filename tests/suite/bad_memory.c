/* A card never crashes its host, whatever has become of a region's memory. */
#include "harness/suite.h"

#include <sys/mman.h>

#define REQUIRE_SOFTWARE() REQUIRE(traits.software, "a device keeps the pages that it pinned")

enum { SIZE = 3 * 1024 * 1024 };
enum damage { UNMAPPED, TRUNCATED, READ_ONLY, DAMAGES };

static const size_t lengths[] = {8, 100, 5000, 20000, LARGE};

/* A side whose memory is a mapped file. */
struct victim {
	struct side side;
	int file;
};

static struct victim map_file(const struct side *side, int protection)
{
	struct victim victim = {*side, scratch_file()};
	CHECK(victim.file >= 0 && ftruncate(victim.file, SIZE) == 0);
	void *bytes = mmap(NULL, SIZE, protection, MAP_SHARED, victim.file, 0);
	CHECK(bytes != MAP_FAILED);
	victim.side.memory = new_region(side, bytes, SIZE, ALL_RIGHTS);
	return victim;
}

/* All but the pages before the one that holds this byte. A hole could be filled by the next mmap(). */
static void damage_from(const struct victim *victim, size_t byte, enum damage damage)
{
	size_t kept = byte / (size_t)getpagesize() * (size_t)getpagesize();
	if (damage == TRUNCATED)
		CHECK(ftruncate(victim->file, (off_t)kept) == 0);
	else
		CHECK(mprotect(victim->side.memory.bytes + kept, SIZE - kept,
		               damage == READ_ONLY ? PROT_READ : PROT_NONE) == 0);
}

static void unmap_file(const struct victim *victim)
{
	CHECK_OK(dat_lmr_free(victim->side.memory.lmr));
	munmap(victim->side.memory.bytes, SIZE);
	close(victim->file);
}

static void expect_break_and_rejoin(struct side *a, struct side *b)
{
	expect_broken(a);
	expect_broken(b);
	pair_rejoin(a, b);
}

/* The memory was good at first, so that nothing may rely on an earlier look at it. */
TEST(request_that_meets_bad_memory_fails_while_the_target_makes_no_call)
{
	REQUIRE_SOFTWARE();
	static const enum op ops[] = {WRITE, READ, FETCH_ADD};
	struct side a, b;
	pair_connect(&a, &b);
	for (size_t i = 0; i < DAMAGES * COUNT_OF(ops) * COUNT_OF(lengths); i++) {
		enum damage damage = i % DAMAGES;
		enum op op = ops[i / DAMAGES % COUNT_OF(ops)];
		size_t length = lengths[i / DAMAGES / COUNT_OF(ops)];
		if ((op == FETCH_ADD && length != 8) || (op == READ && damage == READ_ONLY))
			continue;
		note("%s of %zu bytes, damage %d", op_names[op], length, damage);
		struct victim victim = map_file(&b, PROT_READ | PROT_WRITE);
		post(&a, &victim.side, op, 0, length, 0, 0);
		expect_done(&a, 0, length);

		damage_from(&victim, i % 2 ? length - 1 : 0, damage);
		post(&a, &victim.side, op, 0, length, 1, 0);
		expect_completion(&a, a.request_evd, 1, DAT_DTO_ERR_REMOTE_ACCESS);
		expect_break_and_rejoin(&a, &b);
		unmap_file(&victim);
	}
	pair_close(&a, &b);
}

TEST(receive_in_bad_memory_fails_while_the_target_makes_no_call)
{
	REQUIRE_SOFTWARE();
	struct side a, b;
	pair_connect(&a, &b);
	for (size_t i = 0; i < DAMAGES * COUNT_OF(lengths); i++) {
		size_t length = lengths[i / DAMAGES];
		note("%zu bytes, damage %zu", length, i % DAMAGES);
		struct victim victim = map_file(&b, PROT_READ | PROT_WRITE);
		post_recv(&victim.side, 0, length, 0);
		damage_from(&victim, length - 1, i % DAMAGES);
		post_send(&a, 0, length, 1);
		expect_completion(&a, a.request_evd, 1, DAT_DTO_ERR_REMOTE_RESPONDER);
		expect_completion(&b, b.recv_evd, 0, DAT_DTO_ERR_LOCAL_PROTECTION);
		expect_break_and_rejoin(&a, &b);
		unmap_file(&victim);
	}
	pair_close(&a, &b);
}

/* A fence holds the second request back until the first is answered, and by then the program is elsewhere. */
TEST(own_request_in_bad_memory_fails_while_the_program_makes_no_call)
{
	REQUIRE_SOFTWARE();
	struct side side;
	struct peer peer;
	peer_connect(&side, &peer);
	for (size_t i = 0; i < 2 * COUNT_OF(lengths); i++) {
		enum op op = i % 2 ? READ : WRITE;
		size_t length = lengths[i / 2];
		note("%s of %zu bytes", op_names[op], length);
		struct victim victim = map_file(&side, PROT_READ | PROT_WRITE);
		peer_stop(&peer);
		post(&side, &peer.side, READ, 0, 8, 0, 0);
		post(&victim.side, &peer.side, op, 0, length, 1, DAT_COMPLETION_BARRIER_FENCE_FLAG);
		damage_from(&victim, length - 1, i / 2 % 2 ? TRUNCATED : UNMAPPED);
		peer_resume(&peer);
		expect_broken(&side);
		expect_done(&side, 0, 8);
		expect_completion(&side, side.request_evd, 1, DAT_DTO_ERR_LOCAL_PROTECTION);
		peer_do(&peer, sees_end, 0);
		peer_rejoin(&side, &peer);
		unmap_file(&victim);
	}
	peer_close(&side, &peer);
}

static STEP(pings_and_writes)
{
	for (uint64_t i = 0; i < 20; i++) {
		post_send(self, 0, 8, i);
		expect_done(self, i, 8);
	}
	post(self, other, WRITE, 0, argument, 0, 0);
	expect_completion(self, self->request_evd, 0, DAT_DTO_ERR_REMOTE_ACCESS);
	expect_broken(self);
}

TEST(read_only_region_refuses_a_write_while_the_target_polls_and_can_be_sent)
{
	REQUIRE_SOFTWARE();
	struct side side;
	struct peer peer;
	peer_connect(&side, &peer);
	struct victim victim = map_file(&side, PROT_READ);
	peer.partner = &victim.side;
	for (size_t i = 0; i < COUNT_OF(lengths); i++) {
		note("%zu bytes", lengths[i]);
		post(&victim.side, &peer.side, WRITE, 0, lengths[i], 0, 0);
		expect_done(&side, 0, lengths[i]);

		post_receives(&side, 21);
		peer_begin(&peer, pings_and_writes, lengths[i]);
		DAT_EVENT event;
		SPIN_UNTIL(dat_evd_dequeue(side.recv_evd, &event) == DAT_SUCCESS &&
		           event.event_data.dto_completion_event_data.status == DAT_DTO_ERR_FLUSHED);
		expect_broken(&side);
		peer_await(&peer);
		peer.partner = &side;
		peer_rejoin(&side, &peer);
		peer.partner = &victim.side;
	}
	unmap_file(&victim);
	peer_close(&side, &peer);
}

static STEP(writes_once)
{
	post(self, other, WRITE, 0, KIB, 0, 0);
}

static STEP(is_refused)
{
	expect_completion(self, self->request_evd, 0, DAT_DTO_ERR_REMOTE_ACCESS);
	expect_broken(self);
}

/* Caches of registrations free them in that order. */
TEST(freeing_an_unmapped_region_survives_what_has_arrived_for_it)
{
	REQUIRE_SOFTWARE();
	struct side side;
	struct peer peer;
	peer_connect(&side, &peer);
	struct victim victim = map_file(&side, PROT_READ | PROT_WRITE);
	peer.partner = &victim.side;
	CHECK(munmap(victim.side.memory.bytes, (size_t)getpagesize()) == 0);
	damage_from(&victim, (size_t)getpagesize(), TRUNCATED);
	peer_do(&peer, writes_once, 0);
	CHECK_OK(dat_lmr_free(victim.side.memory.lmr));
	peer_do(&peer, is_refused, 0);
	expect_broken(&side);
	munmap(victim.side.memory.bytes + getpagesize(), SIZE - (size_t)getpagesize());
	close(victim.file);
	peer_close(&side, &peer);
}
