/* Memory from dapple_mem_alloc(), which a peer over shared memory maps. */
#include "harness/suite.h"
#include "harness/window.h"

#include <dapple.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define REQUIRE_MAPPING() REQUIRE(traits.shared_memory, "only shared memory maps a peer's memory")

static struct side a, b;

static STEP(allocates)
{
	CHECK_OK(dat_lmr_free(self->memory.lmr));
	free(self->memory.bytes);
	self->memory = new_region(self, dapple_mem_alloc(MEMORY_SIZE), MEMORY_SIZE, ALL_RIGHTS);
}

static STEP(frees)
{
	CHECK_OK(dat_lmr_free(self->memory.lmr));
	dapple_mem_free(self->memory.bytes);
	self->memory = (struct region){0};
}

static STEP(checks)
{
	check_filled(self->memory.bytes, argument, argument);
}

static void set_up_pair(void)
{
	pair_connect(&a, &b);
	allocates(&b, &a, 0);
}

static void tear_down_pair(void)
{
	frees(&b, &a, 0);
	pair_close(&a, &b);
}

static void set_up_peer(struct peer *peer)
{
	side_open(&a, false);
	peer_start(peer, &a);
	peer_do(peer, allocates, 0);
	peer_join(&a, peer);
}

static void tear_down_peer(struct peer *peer)
{
	peer_do(peer, frees, 0);
	peer_close(&a, peer);
}

static void check_zero(const uint8_t *bytes, size_t size)
{
	uint8_t *zeros = map_pages(size);
	check_same(bytes, zeros, size);
	munmap(zeros, size);
}

TEST(allocations_are_zeroed_aligned_and_apart)
{
	uint8_t *blocks[SIZE_COUNT];
	for (int round = 0; round < 2; round++) {
		for (size_t i = 0; i < SIZE_COUNT; i++) {
			blocks[i] = dapple_mem_alloc(sizes[i]);
			CHECK(blocks[i] && (uintptr_t)blocks[i] % (size_t)getpagesize() == 0);
			check_zero(blocks[i], sizes[i]);
			fill(blocks[i], sizes[i], i);
		}
		for (size_t i = 0; i < SIZE_COUNT; i++) {
			check_filled(blocks[i], sizes[i], i);
			dapple_mem_free(blocks[i]);
		}
	}
}

TEST(impossible_requests_and_wrong_frees_do_no_harm)
{
	CHECK(!dapple_mem_alloc(0) && errno == EINVAL);
	CHECK(!dapple_mem_alloc(SIZE_MAX) && errno == ENOMEM);
	CHECK(!dapple_mem_alloc(SIZE_MAX / 4) && errno == ENOMEM);
	size_t limit = limit_descriptors(0);
	CHECK(!dapple_mem_alloc(1) && errno == EMFILE);
	limit_descriptors(limit);

	uint8_t *block = dapple_mem_alloc(MIB), *freed = dapple_mem_alloc(1);
	struct rlimit files;
	CHECK(getrlimit(RLIMIT_FSIZE, &files) == 0);
	CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){2 * MIB, files.rlim_max}) == 0);
	uint8_t *beyond = dapple_mem_alloc(MIB); /* It is ordinary memory then. */
	check_zero(beyond, MIB);
	dapple_mem_free(beyond);
	CHECK(setrlimit(RLIMIT_FSIZE, &files) == 0);

	fill(block, MIB, 1);
	dapple_mem_free(freed);
	void *wrong[] = {NULL, freed, block + 8, &limit};
	for (size_t i = 0; i < COUNT_OF(wrong); i++)
		dapple_mem_free(wrong[i]);
	check_filled(block, MIB, 1);
	dapple_mem_free(block);
}

TEST(child_has_allocations_of_its_own)
{
	uint8_t *block = dapple_mem_alloc(KIB);
	fill(block, KIB, 1);
	pid_t child = fork();
	if (!child) {
		uint8_t *own = dapple_mem_alloc(KIB);
		check_zero(own, KIB);
		fill(own, KIB, 2);
		dapple_mem_free(own);
		_exit(0);
	}
	int status;
	CHECK(waitpid(child, &status, 0) == child && status == 0);
	check_filled(block, KIB, 1);
	dapple_mem_free(block);
}

TEST(every_transfer_works_in_both_directions)
{
	set_up_pair();
	for (size_t i = 0; i < SIZE_COUNT; i++) {
		for (enum op op = SEND; op <= READ; op++) {
			note("%s of %zu bytes", op_names[op], sizes[i]);
			transfer(&a, &b, op, random_below(5000), sizes[i]);
			transfer(&b, &a, op, random_below(5000), sizes[i]);
		}
	}
	if (has_feature(&a, DAT_IB_ATTR_IMMED_DATA)) {
		fill(a.memory.bytes, KIB, 1);
		post_recv(&b, MIB, 8, 0);
		post(&a, &b, WRITE_IMMEDIATE, 0, KIB, 0, 0);
		expect_received(&b, 0, KIB);
		expect_done(&a, 0, KIB);
		check_filled(b.memory.bytes, KIB, 1);
	}
	if (ia_attributes(&b).max_rmrs) {
		DAT_RMR_HANDLE rmr = new_rmr(&b);
		DAT_RMR_TRIPLET window = open_window(&b, rmr, 5, KIB, REMOTE_RIGHTS);
		check_access(&a, window, b.memory.bytes + 5);
		CHECK_OK(dat_rmr_free(rmr));
		expect_refusal(&a, &b, WRITE, window);
	}
	tear_down_pair();
}

TEST(more_regions_than_can_be_offered_are_told_apart)
{
	enum { STRIDE = 1001 };
	static struct region regions[1100];
	size_t count = traits.shared_memory ? COUNT_OF(regions) : 20;
	set_up_pair();
	for (size_t i = 0; i < count; i++)
		regions[i] = new_region(&b, b.memory.bytes + i * STRIDE, STRIDE, ALL_RIGHTS);
	for (size_t i = 0; i < count; i++) {
		check_access(&a, remote_span(&regions[i], 0, STRIDE), regions[i].bytes);
		CHECK_OK(dat_lmr_free(regions[i].lmr));
	}
	tear_down_pair();
}

TEST(freed_regions_do_not_stay_mapped_in_the_peer)
{
	set_up_pair();
	size_t before = usage_now().shared_mappings;
	for (int round = 0; round < 50; round++) {
		struct region region = new_region(&b, dapple_mem_alloc(KIB), KIB, ALL_RIGHTS);
		check_access(&a, remote_span(&region, 0, KIB), region.bytes);
		CHECK_OK(dat_lmr_free(region.lmr));
		dapple_mem_free(region.bytes);
	}
	CHECK(usage_now().shared_mappings <= before + 2); /* The last, and its state. */
	tear_down_pair();
}

TEST(wrong_key_range_right_or_zone_changes_no_byte)
{
	set_up_pair();
	struct side elsewhere = b;
	CHECK_OK(dat_pz_create(b.ia, &elsewhere.pz));
	for (size_t i = 0; i < SIZE_COUNT; i += SIZE_COUNT - 1) {
		for (enum op op = WRITE; op <= READ; op++) {
			size_t size = sizes[i];
			note("%s of %zu bytes", op_names[op], size);
			uint8_t *bytes = b.memory.bytes + 64;
			DAT_MEM_PRIV_FLAGS right =
				op == WRITE ? DAT_MEM_PRIV_REMOTE_WRITE_FLAG : DAT_MEM_PRIV_REMOTE_READ_FLAG;
			struct region good = new_region(&b, bytes, size, ALL_RIGHTS);
			struct region weak = new_region(&b, bytes, size, ALL_RIGHTS & ~right);
			struct region foreign = new_region(&elsewhere, bytes, size, ALL_RIGHTS);
			DAT_RMR_TRIPLET whole = remote_span(&good, 0, size), misnamed = whole;
			misnamed.rmr_context ^= 1U << 20;
			size_t shift =
				traits.siw ? size : 1; /* siw places the packets that lie within range. */
			DAT_RMR_TRIPLET wrong[] = {misnamed, remote_span(&good, shift, size),
			                           remote_span(&good, (size_t)-1, size),
			                           remote_span(&weak, 0, size),
			                           remote_span(&foreign, 0, size)};
			for (size_t j = 0; j < COUNT_OF(wrong); j++)
				expect_refusal(&a, &b, op, wrong[j]);

			check_access(&a, whole, bytes);
			CHECK_OK(dat_lmr_free(good.lmr));
			expect_refusal(&a, &b, op, whole);
			CHECK_OK(dat_lmr_free(weak.lmr));
			CHECK_OK(dat_lmr_free(foreign.lmr));
		}
	}
	if (has_feature(&a, DAT_IB_ATTR_FETCH_AND_ADD) && traits.software) {
		struct region weak = new_region(&b, b.memory.bytes, 8, DAT_MEM_PRIV_ALL_FLAG);
		expect_refusal(&a, &b, FETCH_ADD, remote_span(&weak, 0, 8));
		if (traits.shared_memory) /* iWARP has no way to say that it was the address. */
			expect_refusal(&a, &b, FETCH_ADD, remote_span(&b.memory, 4, 8));
		CHECK_OK(dat_lmr_free(weak.lmr));
	}
	CHECK_OK(dat_pz_free(elsewhere.pz));
	tear_down_pair();
}

TEST(wrong_local_key_changes_no_byte)
{
	set_up_pair();
	fill(b.memory.bytes, LARGE, 1);
	for (enum op op = WRITE; op <= READ; op++) {
		fill(a.memory.bytes, LARGE, 2);
		DAT_LMR_TRIPLET local = local_span(&a.memory, 0, LARGE);
		local.lmr_context ^= 1U << 20;
		CHECK_OK(try_post(&a, op, 1, &local, remote_span(&b.memory, 0, LARGE), 0, 0));
		expect_failure(&a, a.request_evd, 0, DAT_DTO_ERR_LOCAL_PROTECTION);
		expect_end(&a);
		expect_end(&b);
		check_filled(a.memory.bytes, LARGE, 2);
		check_filled(b.memory.bytes, LARGE, 1);
		pair_rejoin(&a, &b);
	}
	tear_down_pair();
}

/* Leaves the pattern LARGE in the target's memory. */
static void use_every_way(const struct side *target)
{
	for (size_t i = 0; i < SIZE_COUNT; i++) {
		fill(a.memory.bytes, sizes[i], sizes[i]);
		access_remote(&a, WRITE, remote_span(&target->memory, 0, sizes[i]));
		fill(a.memory.bytes, sizes[i], 0);
		access_remote(&a, READ, remote_span(&target->memory, 0, sizes[i]));
		check_filled(a.memory.bytes, sizes[i], sizes[i]);
	}
	DAT_RMR_TRIPLET word = remote_span(&target->memory, 3 * MIB, 8);
	store(a.memory.bytes, 8, 0);
	access_remote(&a, WRITE, word);
	static const enum op steps[] = {COMPARE_SWAP, FETCH_ADD, COMPARE_SWAP, READ};
	static const uint64_t found[] = {0, 1, 2, 2};
	for (size_t i = 0; i < COUNT_OF(steps); i++) {
		access_remote(&a, steps[i], word);
		CHECK_EQ(load(a.memory.bytes, 8), found[i]);
	}
}

TEST(stopped_target_is_written_read_and_counted_on)
{
	REQUIRE_MAPPING();
	struct peer peer;
	set_up_peer(&peer);
	peer_stop(&peer);
	use_every_way(&peer.side);
	peer_resume(&peer);
	peer_do(&peer, checks, LARGE);
	tear_down_peer(&peer);
}

static STEP(turns_to_offsets)
{
	DAT_LMR_HANDLE model = self->memory.lmr;
	CHECK_OK(dat_lmr_create(self->ia, DAT_MEM_TYPE_LMR, (DAT_REGION_DESCRIPTION){.for_lmr_handle = model},
	                        0, self->pz, ALL_RIGHTS, DAT_VA_TYPE_ZB, &self->memory.lmr, NULL,
	                        &self->memory.remote_key, NULL, NULL));
	CHECK_OK(dat_lmr_free(model));
}

TEST(zero_based_region_of_a_region_is_mapped_too)
{
	REQUIRE_MAPPING();
	struct peer peer;
	set_up_peer(&peer);
	peer_do(&peer, turns_to_offsets, 0);
	peer_stop(&peer);
	peer.side.memory.bytes = NULL;
	use_every_way(&peer.side);
	peer_resume(&peer);
	peer_do(&peer, checks, LARGE);
	tear_down_peer(&peer);
}

static atomic_long trapped_call = -1;

static void note_system_call(int number MAYBE_UNUSED, siginfo_t *info, void *context MAYBE_UNUSED)
{
	trapped_call = info->si_syscall;
}

/* On this thread alone, every system call but exit is noted in place of being made. */
static void trap_system_calls(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rt_sigreturn, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	CHECK(sigaction(SIGSYS, &(struct sigaction){.sa_sigaction = note_system_call, .sa_flags = SA_SIGINFO},
	                NULL) == 0);
	CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(filter), filter}) ==
	      0);
}

static bool is_done_at_once(const struct side *target, enum op op, size_t size)
{
	DAT_LMR_TRIPLET local = local_span(&a.memory, 0, size);
	DAT_EVENT event;
	return try_post(&a, op, 1, &local, remote_span(&target->memory, 0, size), 0, 0) == DAT_SUCCESS &&
	       dat_evd_dequeue(a.request_evd, &event) == DAT_SUCCESS &&
	       event.event_data.dto_completion_event_data.status == DAT_DTO_SUCCESS;
}

static bool all_are_done_at_once(const struct side *target)
{
	bool done = is_done_at_once(target, FETCH_ADD, 8) && is_done_at_once(target, COMPARE_SWAP, 8);
	for (size_t i = 0; i < SIZE_COUNT; i++)
		done = done && is_done_at_once(target, WRITE, MIN(sizes[i], MIB)) &&
		       is_done_at_once(target, READ, MIN(sizes[i], MIB));
	return done;
}

static atomic_bool all_done;
static atomic_long call_made;

static void *access_without_the_kernel(void *target)
{
	/* The first accesses map the memory and try the own pages, and make the lock this thread's. */
	CHECK(all_are_done_at_once(target));
	for (int i = 0; i < 1000; i++)
		CHECK(is_done_at_once(target, WRITE, 8));
	trap_system_calls();
	bool done = true;
	for (int i = 0; i < 10; i++)
		done = done && all_are_done_at_once(target);
	call_made = trapped_call;
	syscall(SYS_getppid);
	all_done = done;
	syscall(SYS_exit, 0); /* The C library's own way out of a thread needs other calls. */
	return NULL;
}

TEST(access_makes_no_system_call)
{
	REQUIRE_MAPPING();
	REQUIRE(!SANITIZED, "a sanitizer makes system calls of its own");
	struct peer peer;
	set_up_peer(&peer);
	peer_stop(&peer);
	sleep_us(options.moment_us); /* So that no other thread still wants the lock. */
	join_thread(start_thread(access_without_the_kernel, &peer.side));
	CHECK_EQ(call_made, -1);
	CHECK_EQ(trapped_call, SYS_getppid);
	CHECK(all_done);
	peer_resume(&peer);
	tear_down_peer(&peer);
}

static size_t size_in(uint64_t round)
{
	return (sizes[round % SIZE_COUNT] + 7) / 8 * 8;
}

/* Each write ends in its round's number, and is answered by a send. */
static STEP(writes_rounds)
{
	for (uint64_t round = 1; round <= argument; round++) {
		size_t size = size_in(round);
		fill(self->memory.bytes + 3 * MIB - size, size - 8, round);
		store(self->memory.bytes + 3 * MIB - 8, 8, round);
		post_recv(self, 0, 8, round);
		post(self, other, WRITE, 3 * MIB - size, size, round, 0);
		expect_done(self, round, size);
		expect_received(self, round, 8);
	}
}

TEST(tail_lands_last)
{
	REQUIRE(traits.software, "a device has its own order");
	struct peer peer;
	peer_connect(&b, &peer);
	allocates(&b, NULL, 0);
	uint64_t count = SIZE_COUNT * rounds(10);
	peer_begin(&peer, writes_rounds, count);
	for (uint64_t round = 1; round <= count; round++) {
		SPIN_UNTIL(load(b.memory.bytes + 3 * MIB - 8, 8) != round - 1);
		check_filled(b.memory.bytes + 3 * MIB - size_in(round), size_in(round) - 8, round);
		CHECK_EQ(load(b.memory.bytes + 3 * MIB - 8, 8), round);
		post_send(&b, 0, 8, round);
		expect_done(&b, round, 8);
	}
	peer_await(&peer);
	frees(&b, NULL, 0);
	peer_close(&b, &peer);
}

TEST(write_keeps_its_place_among_sends)
{
	REQUIRE(traits.software, "a device may complete a send before it is placed");
	set_up_pair();
	for (size_t i = 0; i < SIZE_COUNT; i++) {
		size_t size = sizes[i];
		note("%zu bytes", size);
		fill(a.memory.bytes, size, 1);
		fill(a.memory.bytes + 3 * MIB, 8, 2);
		fill(b.memory.bytes, size, 3);
		/* The send covers the start of what the write after it covers. */
		post_send(&a, 3 * MIB, 8, 1);
		post(&a, &b, WRITE, 0, size, 2, 0);
		post_send(&a, 3 * MIB, 8, 3);
		expect_quiet(a.request_evd);
		check_filled(b.memory.bytes, size, 3);

		post_recv(&b, 0, 8, 1);
		post_recv(&b, 3 * MIB, 8, 3);
		expect_received(&b, 1, 8);
		expect_received(&b, 3, 8);
		check_filled(b.memory.bytes, size, 1);
		expect_done(&a, 1, 8);
		expect_done(&a, 2, size);
		expect_done(&a, 3, 8);
	}
	tear_down_pair();
}

/* Small writes take a shorter way once a thread has made many to one region. */
static void write_many(DAT_RMR_TRIPLET remote)
{
	for (int i = 0; i < 1000; i++)
		access_remote(&a, WRITE, remote);
}

TEST(write_after_many_is_still_checked)
{
	REQUIRE_MAPPING();
	set_up_pair();
	struct region region = new_region(&b, b.memory.bytes + 64, 16, ALL_RIGHTS);
	DAT_RMR_TRIPLET word = remote_span(&region, 0, 8);
	write_many(word);
	expect_refusal(&a, &b, WRITE, remote_span(&region, 9, 8));
	write_many(word);
	expect_refusal(&a, &b, WRITE, remote_span(&region, (size_t)-1, 8));
	write_many(word);
	CHECK_OK(dat_lmr_free(region.lmr));
	expect_refusal(&a, &b, WRITE, word);

	region = new_region(&b, b.memory.bytes + 64, 16, DAT_MEM_PRIV_REMOTE_READ_FLAG);
	for (int i = 0; i < 1000; i++)
		access_remote(&a, READ, remote_span(&region, 0, 8));
	expect_refusal(&a, &b, WRITE, remote_span(&region, 0, 8));
	CHECK_OK(dat_lmr_free(region.lmr));
	tear_down_pair();
}

TEST(write_after_many_may_still_overlap_its_source)
{
	REQUIRE_MAPPING();
	set_up_pair();
	write_many(remote_span(&b.memory, 0, 8));
	fill(b.memory.bytes, 16, 1);
	DAT_LMR_TRIPLET source = local_span(&b.memory, 0, 16);
	CHECK_OK(try_post(&a, WRITE, 1, &source, remote_span(&b.memory, 8, 16), 1, 0));
	expect_done(&a, 1, 16);
	check_filled(b.memory.bytes + 8, 16, 1);
	tear_down_pair();
}

TEST(write_after_many_is_still_counted_silenced_and_kept_in_order)
{
	REQUIRE_MAPPING();
	set_up_pair();
	write_many(remote_span(&b.memory, 0, 8));
	fill(a.memory.bytes, 8, 1);
	post(&a, &b, WRITE, 0, 8, 1, DAT_COMPLETION_SUPPRESS_FLAG);
	check_filled(b.memory.bytes, 8, 1);

	fill(a.memory.bytes, 8, 2);
	post_send(&a, MIB, 8, 2);
	post(&a, &b, WRITE, 0, 8, 3, 0);
	check_filled(b.memory.bytes, 8, 1);
	post_recv(&b, MIB, 8, 2);
	expect_received(&b, 2, 8);
	expect_done(&a, 2, 8);
	expect_done(&a, 3, 8);
	check_filled(b.memory.bytes, 8, 2);

	DAT_UINT64 counters[DCNT_EP_ALL_COUNTERS];
	CHECK_OK(dat_ib_query_counters(a.ep, DCNT_EP_ALL_COUNTERS, counters, false));
	CHECK_EQ(counters[DCNT_EP_POST_WRITE], 1002);
	CHECK_EQ(counters[DCNT_EP_POST_WRITE_DATA], 8016);
	tear_down_pair();
}

static STEP(writes_until_refused)
{
	write_until_failure(self, remote_span(&other->memory, 0, argument));
}

static void start_writer(struct peer *peer, size_t size)
{
	store(b.memory.bytes + size / 2, 1, 0);
	peer_begin(peer, writes_until_refused, size);
	SPIN_UNTIL(load(b.memory.bytes + size / 2, 1) == 0xff);
	jitter();
}

TEST(freed_region_or_ended_connection_is_safe_from_a_busy_writer)
{
	struct peer peer;
	peer_connect(&b, &peer);
	allocates(&b, NULL, 0);
	for (unsigned round = 0; round < 2 * SIZE_COUNT * rounds(3); round++) {
		size_t size = sizes[round / 2 % SIZE_COUNT];
		note("round %u, %zu bytes", round, size);
		start_writer(&peer, size);
		CHECK_OK(round % 2 ? dat_lmr_free(b.memory.lmr)
		                   : dat_ep_disconnect(b.ep, DAT_CLOSE_ABRUPT_FLAG));
		fill(b.memory.bytes, size, round);
		peer_await(&peer);
		expect_end(&b);
		check_filled(b.memory.bytes, size, round);
		if (round % 2)
			b.memory = new_region(&b, b.memory.bytes, MEMORY_SIZE, ALL_RIGHTS);
		peer_rejoin(&b, &peer);
	}
	frees(&b, NULL, 0);
	peer_close(&b, &peer);
}

static atomic_bool counting;

/* Beside the region, but on its first page. */
static void *count_up(void *word)
{
	uint64_t count = 0;
	for (; counting; count++) {
		CHECK_EQ(load(word, 8), count);
		store(word, 8, count + 1);
	}
	return NULL;
}

TEST(freed_region_or_ended_connection_is_safe_from_a_stopped_writer)
{
	struct peer peer;
	peer_connect(&b, &peer);
	allocates(&b, NULL, 0);
	for (unsigned round = 0; round < 4 + rounds(20); round++) {
		size_t size = round / 2 % 2 ? LARGE : 200 * KIB;
		note("round %u, %zu bytes", round, size);
		frees(&b, NULL, 0);
		uint8_t *block = dapple_mem_alloc(MEMORY_SIZE + 64);
		b.memory = new_region(&b, block + 64, MEMORY_SIZE, ALL_RIGHTS);
		fill(b.memory.bytes + size, KIB, round);
		start_writer(&peer, size);
		peer_stop(&peer);

		counting = true;
		pthread_t counter = start_thread(count_up, block);
		CHECK_OK(round % 2 ? dat_lmr_free(b.memory.lmr)
		                   : dat_ep_disconnect(b.ep, DAT_CLOSE_ABRUPT_FLAG));
		counting = false;
		join_thread(counter);
		CHECK_EQ(load(b.memory.bytes + size / 2, 1), 0xff);
		check_filled(b.memory.bytes + size, KIB, round);
		fill(b.memory.bytes, size, round);
		peer_resume(&peer);
		peer_await(&peer);
		expect_end(&b);
		check_filled(b.memory.bytes, size, round);

		/* Whatever pages it has now, it still works. */
		if (round % 2)
			b.memory = new_region(&b, b.memory.bytes, MEMORY_SIZE, ALL_RIGHTS);
		peer_rejoin(&b, &peer);
		start_writer(&peer, size);
		CHECK_OK(dat_lmr_free(b.memory.lmr));
		peer_await(&peer);
		expect_end(&b);
		dapple_mem_free(block);
		b.memory = new_region(&b, dapple_mem_alloc(KIB), KIB, ALL_RIGHTS);
		peer_rejoin(&b, &peer);
	}
	frees(&b, NULL, 0);
	peer_close(&b, &peer);
}

TEST(next_allocation_is_safe_from_a_stopped_writer)
{
	struct peer peer;
	peer_connect(&b, &peer);
	allocates(&b, NULL, 0);
	void *keeper = dapple_mem_alloc(1); /* So that all rounds use one file. */
	for (unsigned round = 0; round < rounds(10); round++) {
		start_writer(&peer, LARGE);
		peer_stop(&peer);
		frees(&b, NULL, 0);
		b.memory = new_region(&b, dapple_mem_alloc(MEMORY_SIZE), MEMORY_SIZE, ALL_RIGHTS);
		peer_resume(&peer);
		peer_await(&peer);
		expect_end(&b);
		check_zero(b.memory.bytes, LARGE);
		peer_rejoin(&b, &peer);
	}
	dapple_mem_free(keeper);
	frees(&b, NULL, 0);
	peer_close(&b, &peer);
}

TEST(either_side_survives_the_death_of_the_other)
{
	struct peer peer;
	set_up_peer(&peer);
	access_remote(&a, WRITE, remote_span(&peer.side.memory, 0, LARGE));
	peer_kill(&peer);
	write_until_failure(&a, remote_span(&peer.side.memory, 0, LARGE));
	side_close(&a);

	peer_connect(&b, &peer);
	allocates(&b, NULL, 0);
	start_writer(&peer, LARGE);
	peer_kill(&peer);
	frees(&b, NULL, 0);
	expect_end(&b);
	side_close(&b);
}

TEST(memory_outlives_an_abrupt_close_and_is_safe_after_it)
{
	struct peer peer;
	peer_connect(&b, &peer);
	allocates(&b, NULL, 0);
	start_writer(&peer, LARGE);
	CHECK_OK(dat_ia_close(b.ia, DAT_CLOSE_ABRUPT_FLAG));
	fill(b.memory.bytes, LARGE, 1);
	peer_await(&peer);
	check_filled(b.memory.bytes, LARGE, 1);
	dapple_mem_free(b.memory.bytes);
	peer_finish(&peer);
}
