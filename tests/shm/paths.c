/* The ways in which shared memory moves data, where they have rules of their own. */
#include "mock.h"

#include <errno.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static void leave_marks_as_data(uint32_t sends_before, size_t size)
{
	struct side a, b;
	pair_connect(&a, &b);
	for (uint32_t i = 0; i < sends_before; i++)
		transfer(&a, &b, SEND, 4096, 8);
	/* Fills slots 1 to 3, each with the mark that it will next be looked at for, and a bad operation. */
	uint32_t words[56];
	memset(words, 0xFF, sizeof words);
	for (uint32_t slot = 1; slot < 4; slot++)
		words[slot * 16 - 8] = FIRST_POSITION + sends_before + 128 + slot + 1;
	memcpy(a.memory.bytes, words, sizeof words);
	post(&a, &b, WRITE, 0, size, 0, 0);
	expect_done(&a, 0, size);
	for (int i = 0; i < 128; i++)
		transfer(&a, &b, SEND, 4096, 8);
	pair_close(&a, &b);
}

TEST(old_data_is_not_taken_for_a_fragment)
{
	leave_marks_as_data(0, 224);
	leave_marks_as_data(16 * 128, 64); /* A thread that has been so busy takes the short way. */
}

TEST(sends_that_wait_in_bounce_buffers_stay_intact)
{
	static const size_t lengths[] = {300, 32768, 5000, 32768, 32768, 40000, 31000, 70000, 20000, 510000};
	setenv("DAPPLE_SHM_DIRECT", "0", true);
	struct side a, b;
	pair_connect(&a, &b);
	for (uint64_t i = 0; i < 100; i++) {
		size_t length = lengths[(i + i / 10 * i) % 10];
		fill(a.memory.bytes, length, i);
		post_send(&a, 0, length, i);
		post_recv(&b, 0, length, i);
		expect_received(&b, i, length);
		expect_done(&a, i, length);
		check_filled(b.memory.bytes, length, i);
	}
	pair_close(&a, &b);
}

/* The way changes in the middle of a transfer, after 16 MiB and again after 20. */
TEST(transfers_stay_intact_while_both_ways_are_tried)
{
	for (enum op op = SEND; op <= READ; op++) {
		struct side a, b;
		pair_connect(&a, &b);
		for (size_t i = 0; i < 12; i++)
			transfer(&a, &b, op, i, LARGE - 1000 * i);
		pair_close(&a, &b);
	}
}

TEST(waiting_sends_that_hold_every_bounce_buffer_stop_nobody)
{
	enum { HOGS = 70, SIZE = 9000 };
	struct side a, b, senders[HOGS], receivers[HOGS];
	pair_connect(&a, &b);
	fill(a.memory.bytes + MIB, SIZE, 1);
	for (size_t i = 0; i < HOGS; i++) {
		senders[i] = sibling_of(&a);
		receivers[i] = sibling_of(&b);
		pair_join(&senders[i], &receivers[i]);
		post_send(&senders[i], MIB, SIZE, i);
	}
	for (enum op op = SEND; op <= READ; op++)
		transfer(&a, &b, op, 64, 30000);
	for (size_t i = 0; i < HOGS; i++) {
		post_recv(&receivers[i], MIB + i * SIZE, SIZE, i);
		expect_received(&receivers[i], i, SIZE);
		expect_done(&senders[i], i, SIZE);
		check_filled(b.memory.bytes + MIB + i * SIZE, SIZE, 1);
		pair_part(&senders[i], &receivers[i]);
		free_ep(&senders[i]);
		free_ep(&receivers[i]);
	}
	pair_close(&a, &b);
}

static struct direct *direct_in(struct half *half)
{
	return (struct direct *)(void *)((char *)half->ring + 32);
}

/* A thread of the mock's process that was stopped just before its system call would now make this one. */
static long copy_to(const struct exposure *exposure)
{
	static uint8_t late[4096] = {1, 1};
	const struct iovec remote[] = {{(void *)exposure->guard, 1},
	                               {(void *)exposure->address, sizeof late - 1}};
	return syscall(SYS_process_vm_writev, getpid(), &(struct iovec){late, sizeof late}, 1, remote, 2, 0);
}

static void expect_taken_back(struct side *side, struct mock *mock, struct exposure exposure, bool by_free)
{
	CHECK_EQ(copy_to(&exposure), 4096);
	/* It claims to be in a copy for ever, which delays the call but must not hang it. */
	mock->own->writer = INT32_MAX;
	mock->own->writing = 1;
	if (by_free) {
		CHECK_OK(dat_lmr_free(side->memory.lmr));
		side->memory.lmr = NULL;
	} else {
		CHECK_OK(dat_ep_disconnect(side->ep, DAT_CLOSE_ABRUPT_FLAG));
	}
	fill(side->memory.bytes, 2 * MIB, 2);
	CHECK(copy_to(&exposure) < 0);
	check_filled(side->memory.bytes, 2 * MIB, 2);

	mock_close(mock);
	expect_end(side);
	drain(side->request_evd);
	side_close(side);
}

TEST(memory_shown_for_a_read_is_taken_back)
{
	for (int by_free = 0; by_free < 2; by_free++) {
		struct side side;
		struct mock mock;
		side_open(&side, false);
		mock_connect(&mock, &side);
		post(&side, &side, READ, 0, MIB, 0, 0);
		CHECK_EQ(mock.library->ring[0].flags, DIRECT);
		expect_taken_back(&side, &mock, direct_in(mock.library)->requester, by_free);
	}
}

/* It has the same addresses as its parent, and could come by the same process id. */
TEST(forked_child_has_no_guard)
{
	struct side side;
	struct mock mock;
	side_open(&side, false);
	mock_connect(&mock, &side);
	post(&side, &side, READ, 0, MIB, 0, 0);
	struct exposure exposure = direct_in(mock.library)->requester;
	pid_t child = fork();
	if (!child)
		_exit(copy_to(&exposure) < 0 && errno == EFAULT ? 0 : 1);
	int status;
	CHECK(waitpid(child, &status, 0) == child && status == 0);
	expect_taken_back(&side, &mock, exposure, false);
}

static struct direct *post_directly(struct side *side, struct mock *mock, uint8_t op, void *source,
                                    const void *guard)
{
	struct direct *direct = direct_in(mock->own);
	direct->requester = (struct exposure){(uintptr_t)source, MIB, (uintptr_t)guard, (uintptr_t)guard};
	struct slot fragment = mock->own->ring[0];
	fragment.op = op;
	fragment.flags = DIRECT;
	fragment.length = MIB;
	fragment.remaining = MIB + 8;
	fragment.key = side->memory.remote_key;
	fragment.address = (uintptr_t)side->memory.bytes;
	mock_post(mock, 0, &fragment);
	return direct;
}

TEST(memory_that_was_taken_back_is_not_copied)
{
	struct side side;
	struct mock mock;
	side_open(&side, false);
	mock_connect(&mock, &side);
	fill(side.memory.bytes, MIB, 1);
	fill(side.memory.bytes + MIB, MIB, 2);
	struct direct *direct = post_directly(&side, &mock, WRITE, side.memory.bytes + MIB, NULL);
	EVENTUALLY(mock.library->done != FIRST_POSITION);
	CHECK_EQ(direct->verdict, 1);
	check_filled(side.memory.bytes, MIB, 1);
	mock_close(&mock);
	expect_broken(&side);
	side_close(&side);
}

/* Returns whether it got the offer before the library had copied its own share and withdrawn it. */
static bool take_offer(struct side *side, struct mock *mock, uint8_t op, void *source)
{
	struct direct *direct = post_directly(side, mock, op, source, source);
	while (mock->library->done == FIRST_POSITION)
		if (atomic_compare_exchange_strong(&direct->help, &(uint32_t){HELP_OFFERED}, HELP_TAKEN))
			return true;
	return false;
}

TEST(memory_offered_to_a_writer_is_taken_back)
{
	REQUIRE_MACHINE(sysconf(_SC_NPROCESSORS_ONLN) > 1, "the offer stands only while another core copies");
	uint8_t *source = calloc(1, MIB);
	for (int by_free = 0; by_free < 2;) {
		struct side side;
		struct mock mock;
		side_open(&side, false);
		mock_connect(&mock, &side);
		if (take_offer(&side, &mock, WRITE, source)) {
			expect_taken_back(&side, &mock, direct_in(mock.own)->responder, by_free++);
			continue;
		}
		mock_close(&mock);
		expect_broken(&side);
		side_close(&side);
	}
	free(source);
}

static STEP(stops_listening)
{
	stop_listening(self);
}

TEST(connect_passes_by_a_stopped_process_that_gave_up_the_qualifier)
{
	struct side side, heir;
	struct peer peer;
	side_open(&side, false);
	side_open(&heir, true);
	peer_start(&peer, &side);
	peer_do(&peer, listens, 0);
	start_connecting(&side, &peer.side);
	peer_do(&peer, accepts, 0);
	expect_established(&side);
	peer_do(&peer, sees_event, DAT_CONNECTION_EVENT_ESTABLISHED);
	heir.qualifier = peer.side.qualifier;
	peer_do(&peer, stops_listening, 0);
	peer_stop(&peer);

	CHECK_OK(dat_psp_create(heir.ia, heir.qualifier, heir.cr_evd, DAT_PSP_CONSUMER_FLAG, &heir.psp));
	struct side second = sibling_of(&side);
	start_connecting(&second, &heir);
	accept_next(&heir);
	expect_established(&second);
	expect_established(&heir);
	pair_part(&second, &heir);
	free_ep(&second);
	side_close(&heir);
	peer_resume(&peer);
	peer_close(&side, &peer);
}

TEST(connect_finds_the_right_one_of_a_process_s_adapters)
{
	struct side client, servers[3];
	side_open(&client, false);
	for (size_t i = 0; i < COUNT_OF(servers); i++) {
		side_open(&servers[i], true);
		start_listening(&servers[i]);
	}
	size_t descriptors = 0;
	struct side ends[3 * COUNT_OF(servers)][2];
	for (size_t i = 0; i < COUNT_OF(ends); i++) {
		ends[i][0] = sibling_of(&client);
		ends[i][1] = sibling_of(&servers[i % COUNT_OF(servers)]);
		start_connecting(&ends[i][0], &ends[i][1]);
		accept_next(&ends[i][1]);
		expect_established(&ends[i][0]);
		expect_established(&ends[i][1]);
		check_traffic(&ends[i][0], &ends[i][1]);
		if (i + 1 == COUNT_OF(servers))
			descriptors = usage_now().descriptors;
	}
	EVENTUALLY(usage_now().descriptors <= descriptors);
	for (size_t i = 0; i < COUNT_OF(ends); i++) {
		pair_part(&ends[i][0], &ends[i][1]);
		free_ep(&ends[i][0]);
		free_ep(&ends[i][1]);
	}
	for (size_t i = 0; i < COUNT_OF(servers); i++)
		side_close(&servers[i]);
	side_close(&client);
}

TEST(another_host_is_unreachable)
{
	struct side side;
	isolate_network(true);
	side_open(&side, false);
	start_listening(&side);
	struct side elsewhere = side;
	((struct sockaddr_in *)&elsewhere.address)->sin_addr.s_addr =
		htonl(0xC0000263); /* For documentation. */
	start_connecting(&side, &elsewhere);
	expect_connection_event(&side, DAT_CONNECTION_EVENT_UNREACHABLE);
	side_close(&side);
}

/* The helper has stopped. What it would write is fetched for it; what it would read could spoil the answer.
 */
TEST(free_settles_a_share_that_the_peer_has_taken_on)
{
	REQUIRE_MACHINE(sysconf(_SC_NPROCESSORS_ONLN) > 1, "the offer stands only while another core copies");
	enum { READ_FRAGMENT = 3 };
	uint8_t *source = calloc(1, MIB);
	for (int reads = 0; reads < 2;) {
		struct side side;
		struct mock mock;
		side_open(&side, false);
		mock_connect(&mock, &side);
		if (take_offer(&side, &mock, reads ? READ_FRAGMENT : WRITE, source)) {
			mock.own->writer = INT32_MAX;
			mock.own->writing = !reads;
			sleep_us(options.moment_us); /* For the library to finish its own share. */
			CHECK_OK(dat_lmr_free(side.memory.lmr));
			side.memory.lmr = NULL;
			CHECK(mock.library->done != FIRST_POSITION);
			CHECK_EQ(direct_in(mock.own)->verdict, reads++);
		}
		mock_close(&mock);
		expect_broken(&side);
		side_close(&side);
	}
	free(source);
}
