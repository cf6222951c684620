/* Programs that poll the wrong EVD, or stop replying, hold up nobody. */
#include "harness/suite.h"

static void *poll_in_vain(void *evd)
{
	DAT_EVENT event;
	DAT_RETURN status;
	while (DAT_GET_TYPE(status = dat_evd_dequeue(evd, &event)) == DAT_QUEUE_EMPTY)
		continue;
	CHECK_OK(status);
	CHECK_EQ(event.event_number, DAT_SOFTWARE_EVENT);
	return NULL;
}

/* Its thread works on the others too, and so meets each as it is used, merged and freed. */
TEST(polling_one_evd_harms_no_other)
{
	struct side a, b;
	pair_open(&a, &b);
	DAT_EVD_HANDLE idle = new_evd(&b, 4, DAT_EVD_DTO_FLAG | DAT_EVD_SOFTWARE_FLAG);
	pthread_t poller = start_thread(poll_in_vain, idle);
	for (unsigned round = 0; round < rounds(50); round++) {
		struct side target = b;
		target.request_evd = target.recv_evd = new_evd(&b, 2 * QUEUE_DEPTH, DAT_EVD_DTO_FLAG);
		target = sibling_of(&target);
		struct side source = sibling_of(&a);
		pair_join(&source, &target);
		for (size_t i = 0; i < 20; i++)
			transfer(&source, &target, i == 10 ? SEND : WRITE, 64 * i, 8);
		pair_part(&source, &target);
		free_ep(&source);
		free_ep(&target);
		CHECK_OK(dat_evd_free(target.recv_evd));
	}
	post_software_event(idle, 0);
	join_thread(poller);
	CHECK_OK(dat_evd_free(idle));
	pair_close(&a, &b);
}

static STEP(posts_a_receive)
{
	post_receives(self, 1);
}

static STEP(answers_all_but_the_last)
{
	for (uint64_t i = 0; i < argument; i++) {
		next_completion(self->recv_evd);
		post_receives(self, 1);
		post_send(self, 4096, 8, i);
		if (i)
			expect_done(self, i - 1, 8);
	}
	next_completion(self->recv_evd);
	expect_done(self, argument - 1, 8);
}

/* Acknowledgements have come to ride on the replies by then. */
TEST(send_completes_when_a_prompt_peer_falls_silent)
{
	for (int sleeping = 0; sleeping < 2; sleeping++) {
		if (sleeping)
			setenv("DAPPLE_SPIN_US", "0", true);
		struct side side;
		struct peer peer;
		peer_connect(&side, &peer);
		unsigned count = 1 + rounds(400);
		peer_do(&peer, posts_a_receive, 0);
		peer_begin(&peer, answers_all_but_the_last, count);
		for (uint64_t i = 0; i < count; i++) {
			post_recv(&side, 0, 8, i);
			post_send(&side, 4096, 8, i);
			expect_received(&side, i, 8);
			expect_done(&side, i, 8);
		}
		post_send(&side, 4096, 8, count);
		expect_done(&side, count, 8);
		peer_await(&peer);
		peer_close(&side, &peer);
	}
}
