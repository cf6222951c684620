/*
 * What DAT 1.2 adds to the latency of shared memory. This is built once for each version, as
 * bench/latency-dat2 and bench/latency-dat. Each prints the best of many rounds of an 8-byte ping-pong
 * between two processes.
 */
#ifdef FOR_DAT_1_2
#include <dat/udat.h>
#define VA_TYPE
#else
#include <dat2/udat.h>
#define VA_TYPE DAT_VA_TYPE_VA,
#endif

#include "base/os/clock.h"

#include <err.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#define MUST(call) ((call) == DAT_SUCCESS ? (void)0 : errx(EXIT_FAILURE, "%s failed", #call))

enum { ROUNDS = 2000, TRIPS = 500, SIZE = 8 };

static DAT_EVD_HANDLE connection, sends, receives;
static DAT_EP_HANDLE ep;
static DAT_LMR_TRIPLET message, room;

static DAT_EVENT await(DAT_EVD_HANDLE evd)
{
	DAT_EVENT event;
	MUST(dat_evd_wait(evd, 10000000, 1, &event, &(DAT_COUNT){0}));
	return event;
}

static void join(DAT_CONN_QUAL qualifier, bool leading)
{
	static char memory[128];
	DAT_IA_HANDLE ia;
	DAT_IA_ATTR adapter;
	DAT_HANDLE pz, lmr, psp, async = DAT_HANDLE_NULL;
	MUST(dat_ia_open("dapple-shm", 8, &async, &ia));
	MUST(dat_ia_query(ia, NULL, DAT_IA_FIELD_ALL, &adapter, 0, NULL));
	MUST(dat_pz_create(ia, &pz));
	MUST(dat_evd_create(ia, 8, NULL, DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG, &connection));
	MUST(dat_evd_create(ia, 64, NULL, DAT_EVD_DTO_FLAG, &sends));
	MUST(dat_evd_create(ia, 64, NULL, DAT_EVD_DTO_FLAG, &receives));
	MUST(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){memory}, sizeof memory, pz,
	                    DAT_MEM_PRIV_ALL_FLAG, VA_TYPE & lmr, &message.lmr_context, NULL, NULL, NULL));
	message.virtual_address = (uintptr_t)memory;
	message.segment_length = SIZE;
	room = message;
	room.virtual_address += sizeof memory / 2;
	MUST(dat_ep_create(ia, pz, receives, sends, connection, NULL, &ep));
	for (int i = 0; i < 4; i++)
		MUST(dat_ep_post_recv(ep, 1, &room, (DAT_DTO_COOKIE){0}, 0));
	if (leading) {
		MUST(dat_psp_create(ia, qualifier, connection, DAT_PSP_CONSUMER_FLAG, &psp));
		MUST(dat_cr_accept(await(connection).event_data.cr_arrival_event_data.cr_handle, ep, 0,
		                   NULL));
	} else {
		MUST(dat_ep_connect(ep, adapter.ia_address_ptr, qualifier, DAT_TIMEOUT_INFINITE, 0, NULL, 0,
		                    0));
	}
	if (await(connection).event_number != DAT_CONNECTION_EVENT_ESTABLISHED)
		errx(EXIT_FAILURE, "cannot connect");
}

static void take_turn(bool leading)
{
	DAT_EVENT event;
	while (!leading && dat_evd_dequeue(receives, &event) != DAT_SUCCESS)
		;
	MUST(dat_ep_post_send(ep, 1, &message, (DAT_DTO_COOKIE){0}, 0));
	MUST(dat_ep_post_recv(ep, 1, &room, (DAT_DTO_COOKIE){0}, 0));
	while (dat_evd_dequeue(sends, &event) == DAT_SUCCESS)
		;
	while (leading && dat_evd_dequeue(receives, &event) != DAT_SUCCESS)
		;
}

int main(void)
{
	DAT_CONN_QUAL qualifier = (DAT_CONN_QUAL)getpid();
	bool leading = fork() > 0;
	alarm(60); /* The partner may have died. */
	join(qualifier, leading);
	uint64_t best = NEVER;
	for (int round = 0; round < ROUNDS; round++) {
		uint64_t start = now_ns();
		for (int trip = 0; trip < TRIPS; trip++)
			take_turn(leading);
		uint64_t took = now_ns() - start;
		best = MIN(best, took);
	}
	if (leading)
		printf("DAT %d.%d: %.1f ns\n", DAT_VERSION_MAJOR, DAT_VERSION_MINOR,
		       (double)best / (2 * TRIPS));
}
