/* A program whose allocator calls the library, as an MPI's cache of registrations does. */
#include "harness/lock_rules.h"
#include "harness/suite.h"

#include <malloc.h>
#include <stdatomic.h>

/* glibc's own, under their second names. */
void libc_free(void *block) __asm__("__libc_free");
void *libc_realloc(void *block, size_t size) __asm__("__libc_realloc");
void *libc_memalign(size_t alignment, size_t size) __asm__("__libc_memalign");

static struct side a, b;
static atomic_bool hooked;
static atomic_uint busy, calls;

/* Freeing a region takes the adapter's lock and every domain's, so it hangs if this thread holds one. */
static void touch(const struct side *side)
{
	struct region region = new_region(side, side->memory.bytes, 8, ALL_RIGHTS);
	CHECK_OK(dat_lmr_free(region.lmr));
}

static void hook(void)
{
	static _Thread_local bool inside;
	check_no_lock_is_held("the allocator");
	busy++;
	if (hooked && !inside) {
		inside = true;
		touch(&a);
		touch(&b);
		calls++;
		inside = false;
	}
	busy--;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved. */
void free(void *block)
{
	libc_free(block);
	hook();
}

void *realloc(void *block, size_t size)
{
	hook();
	return libc_realloc(block, size);
}

void *memalign(size_t alignment, size_t size)
{
	hook();
	return libc_memalign(alignment, size);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* So many that every pool, table and queue has to grow, and buffers run out. */
TEST(free_may_call_the_library_on_any_thread)
{
	enum { PAIRS = 100, BURST = 32, SIZE = 20000 };
	static struct side as[PAIRS], bs[PAIRS];
	pair_connect(&a, &b);
	hooked = true;
	for (size_t i = 0; i < PAIRS; i++) {
		as[i] = sibling_of(&a);
		bs[i] = sibling_of(&b);
		start_listening(&bs[i]);
		start_connecting(&as[i], &bs[i]);
		accept_next(&bs[i]);
		expect_established(&as[i]);
		expect_established(&bs[i]);
		stop_listening(&bs[i]);
	}
	for (size_t i = 0; i < PAIRS; i++) {
		for (uint64_t cookie = 0; cookie < BURST; cookie++)
			post_send(&as[i], 0, SIZE, cookie);
		for (uint64_t cookie = 0; cookie < BURST; cookie++)
			post_recv(&bs[i], 0, SIZE, cookie);
		for (uint64_t cookie = 0; cookie < BURST; cookie++) {
			expect_done(&as[i], cookie, SIZE);
			expect_received(&bs[i], cookie, SIZE);
		}
		pair_part(&as[i], &bs[i]);
		free_ep(&as[i]);
		free_ep(&bs[i]);
	}
	pair_part(&a, &b);
	CHECK(calls >= PAIRS);
	hooked = false;
	EVENTUALLY(!busy);
	pair_close(&a, &b);
}

static void do_nothing(DAT_PVOID argument, DAT_EVD_HANDLE evd)
{
	(void)argument;
	(void)evd;
}

/* An ended thread leaves its stack to the next, and pthread_create() then frees what was the first one's. */
TEST(free_may_call_the_library_while_threads_start_and_a_cno_waits)
{
	pair_open(&a, &b);
	hooked = true;
	for (int round = 0; round < 3; round++) {
		DAT_CNO_HANDLE cno;
		DAT_EVD_HANDLE evd;
		CHECK_OK(dat_cno_create(a.ia, (DAT_OS_WAIT_PROXY_AGENT){NULL, do_nothing}, &cno));
		CHECK_FAILS(dat_cno_wait(cno, 0, &evd), DAT_QUEUE_EMPTY);
		CHECK_OK(dat_cno_free(cno));
	}
	pair_join(&a, &b);
	pair_part(&a, &b);
	CHECK(calls > 0);
	hooked = false;
	EVENTUALLY(!busy);
	pair_close(&a, &b);
}

TEST(free_may_call_the_library_while_other_adapters_open_and_close)
{
	enum { OTHERS = 8 };
	struct side others[OTHERS];
	pair_open(&a, &b);
	hooked = true;
	for (size_t i = 0; i < OTHERS; i++)
		side_open(&others[i], false);
	for (size_t i = 0; i < OTHERS; i++)
		side_close(&others[i]);
	CHECK(calls >= OTHERS);
	hooked = false;
	EVENTUALLY(!busy);
	pair_close(&a, &b);
}
