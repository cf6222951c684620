/* Copies between processes reach only the peer, and only for as long as it allows them. */
#include "harness/suite.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#define WELL_KNOWN ((uint8_t *)0x40000000) /* Free in any program, sanitized or not. */

static STEP(maps_the_well_known_address)
{
	CHECK(mmap(WELL_KNOWN, MEMORY_SIZE, PROT_READ | PROT_WRITE,
	           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == WELL_KNOWN);
	fill(WELL_KNOWN, MIB, argument);
}

static STEP(posts_and_becomes_another_program)
{
	maps_the_well_known_address(self, other, 1);
	struct side user = *self;
	user.memory = new_region(self, WELL_KNOWN, MEMORY_SIZE, ALL_RIGHTS);
	post(&user, other, (enum op)argument, 0, MIB, 0, 0);
	execl("/proc/self/exe", program_invocation_name, "--peer", options.adapter, NULL);
	fail_test("cannot exec");
}

static STEP(is_untouched)
{
	check_filled(WELL_KNOWN, MIB, 2);
}

static STEP(fills)
{
	fill(self->memory.bytes, MIB, argument);
}

static STEP(has_nothing_of_it)
{
	expect_end(self);
	check_filled(self->memory.bytes, MIB, 3);
}

/* To a copy, a process that has taken over the peer's id is no different. */
TEST(no_byte_goes_to_or_comes_from_the_program_that_a_peer_has_become)
{
	for (enum op op = WRITE; op <= READ; op++) {
		struct peer target, requester;
		peer_start(&target, &requester.side);
		peer_start(&requester, &target.side);
		peer_do(&target, listens, 0);
		peer_do(&requester, connects, 0);
		peer_do(&target, accepts, 0);
		peer_do(&requester, sees_event, DAT_CONNECTION_EVENT_ESTABLISHED);
		peer_do(&target, sees_event, DAT_CONNECTION_EVENT_ESTABLISHED);
		peer_do(&target, fills, 3);

		peer_stop(&target);
		peer_do(&requester, posts_and_becomes_another_program, op);
		peer_do(&requester, maps_the_well_known_address, 2);
		peer_resume(&target);
		peer_do(&target, has_nothing_of_it, 0);
		peer_do(&requester, is_untouched, 0);
		peer_finish(&requester);
		peer_finish(&target);
	}
}

/* A page of the peer's takes as long to come in as the test likes, as from a stalled file server. */

enum { SLOW_OFFSET = 128 * 1024 };
static int pager = -1;

static int open_pager(void)
{
	int file = (int)syscall(SYS_userfaultfd, O_CLOEXEC);
	CHECK(file < 0 || ioctl(file, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}) == 0);
	return file;
}

static struct uffdio_range slow_page(const struct side *side)
{
	uintptr_t page = (uintptr_t)getpagesize();
	return (struct uffdio_range){((uintptr_t)side->memory.bytes + SLOW_OFFSET) / page * page, page};
}

static STEP(makes_a_page_slow)
{
	fill(self->memory.bytes, MIB, 1);
	struct uffdio_register request = {slow_page(self), .mode = UFFDIO_REGISTER_MODE_MISSING};
	CHECK(madvise((void *)request.range.start, request.range.len, MADV_DONTNEED) == 0);
	pager = open_pager();
	CHECK(ioctl(pager, UFFDIO_REGISTER, &request) == 0);
}

static STEP(waits_for_the_fault)
{
	struct uffd_msg message;
	CHECK_EQ(read(pager, &message, sizeof message), sizeof message);
}

static STEP(lets_the_page_in)
{
	close(pager);
}

static struct side side;
static atomic_bool returned;

enum way { BY_FREEING_THE_REGION, BY_DISCONNECTING, BY_FREEING_THE_ENDPOINT, BY_CLOSING, WAYS };

static void *take_back(void *way)
{
	switch ((enum way)(uintptr_t)way) {
	case BY_FREEING_THE_REGION:
		CHECK_OK(dat_lmr_free(side.memory.lmr));
		break;
	case BY_DISCONNECTING:
		CHECK_OK(dat_ep_disconnect(side.ep, DAT_CLOSE_ABRUPT_FLAG));
		break;
	case BY_FREEING_THE_ENDPOINT:
		CHECK_OK(dat_ep_free(side.ep));
		break;
	default:
		CHECK_OK(dat_ia_close(side.ia, DAT_CLOSE_ABRUPT_FLAG));
	}
	fill(side.memory.bytes, MIB, 2);
	returned = true;
	return NULL;
}

TEST(memory_comes_back_only_when_a_stalled_copy_is_over_and_no_lock_is_held_meanwhile)
{
	int probe = open_pager();
	REQUIRE_MACHINE(probe >= 0, "only root may stall the kernel with userfaultfd");
	close(probe);
	for (enum way way = 0; way < WAYS; way++) {
		note("way %d", way);
		struct peer peer;
		peer_connect(&side, &peer);
		peer_do(&peer, makes_a_page_slow, 0);
		post(&side, &peer.side, READ, 0, MIB, 0, 0);
		peer_do(&peer, waits_for_the_fault, 0);

		returned = false;
		pthread_t thread = start_thread(take_back, (void *)(uintptr_t)way);
		sleep_us(way == BY_FREEING_THE_REGION ? 2500000 : options.moment_us);
		CHECK(!returned);
		if (way != BY_CLOSING) {
			DAT_PZ_HANDLE zone;
			CHECK_OK(dat_pz_create(side.ia, &zone));
			expect_empty(side.request_evd);
			expect_empty(side.connect_evd);
		}
		peer_do(&peer, lets_the_page_in, 0);
		join_thread(thread);
		if (way == BY_DISCONNECTING)
			expect_flushed(&side, side.request_evd, 0, 1);

		peer_do(&peer, sees_end, 0);
		check_filled(side.memory.bytes, MIB, 2);
		if (way == BY_CLOSING)
			free(side.memory.bytes);
		else
			side_abandon(&side);
		peer_finish(&peer);
	}
}

TEST(write_fails_if_its_source_was_taken_back_in_the_middle_of_the_copy)
{
	int probe = open_pager();
	REQUIRE_MACHINE(probe >= 0, "only root may stall the kernel with userfaultfd");
	close(probe);
	struct peer peer;
	peer_connect(&side, &peer);
	peer_do(&peer, makes_a_page_slow, 0);
	post(&side, &peer.side, WRITE, 0, MIB, 0, 0);
	peer_do(&peer, waits_for_the_fault, 0);
	CHECK_OK(dat_lmr_free(side.memory.lmr));
	side.memory.lmr = NULL;
	peer_do(&peer, lets_the_page_in, 0);
	CHECK_EQ(next_event(side.request_evd).event_data.dto_completion_event_data.status,
	         DAT_DTO_ERR_LOCAL_PROTECTION);
	peer_do(&peer, sees_end, 0);
	side_abandon(&side);
	peer_finish(&peer);
}
