#include "modern_end.h"

#include <dat2/udat.h>

#include <dat2/dat_ib_extensions.h>
#include <stdlib.h>
#include <string.h>

#define MUST(call)                                                                                           \
	((call) == DAT_SUCCESS ? (void)0 : ((void)puts("failed: " #call), (void)fflush(stdout), abort()))

static DAT_IA_HANDLE ia;
static DAT_EVD_HANDLE connection, completions;
static DAT_EP_HANDLE ep;
static char message[64];
static DAT_LMR_TRIPLET segment;

static void await(DAT_EVD_HANDLE evd)
{
	DAT_EVENT event;
	DAT_COUNT remaining;
	MUST(dat_evd_wait(evd, 60000000, 1, &event, &remaining));
}

void modern_connect(char *adapter, struct sockaddr *address, uint64_t qualifier)
{
	DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
	DAT_PZ_HANDLE pz;
	DAT_LMR_HANDLE lmr;
	segment = (DAT_LMR_TRIPLET){(uintptr_t)message, sizeof message, 0};
	MUST(dat_ia_open(adapter, 8, &async, &ia));
	MUST(dat_pz_create(ia, &pz));
	MUST(dat_evd_create(ia, 8, DAT_HANDLE_NULL, DAT_EVD_CONNECTION_FLAG, &connection));
	MUST(dat_evd_create(ia, 8, DAT_HANDLE_NULL, DAT_EVD_DTO_FLAG, &completions));
	MUST(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){.for_va = message},
	                    sizeof message, pz, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &lmr,
	                    &segment.lmr_context, NULL, NULL, NULL));
	MUST(dat_ep_create(ia, pz, completions, completions, connection, NULL, &ep));
	MUST(dat_ep_post_recv(ep, 1, &segment, (DAT_DTO_COOKIE){0}, 0));
	MUST(dat_ep_connect(ep, address, qualifier, DAT_TIMEOUT_INFINITE, 0, NULL, DAT_QOS_BEST_EFFORT, 0));
}

const char *modern_receive(void)
{
	await(completions);
	return message;
}

void modern_greet(uint64_t address, uint32_t key)
{
	DAT_RMR_TRIPLET remote = {address, 8, key};
	DAT_DTO_COOKIE cookie = {0};
	strcpy(message, "from 2.0");
	segment.segment_length = 8;
	await(connection);
	if (DAT_GET_TYPE(dat_ib_post_rdma_write_immed(ep, 1, &segment, cookie, &remote, 1, 0)) != DAT_SUCCESS)
		MUST(dat_ep_post_send(ep, 1, &segment, cookie, 0));
	await(completions);
}

void modern_close(void)
{
	MUST(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
}
