#include "common.h"

#include <dapple.h>
#include <err.h>
#include <netdb.h>
#include <stdint.h>
#include <stdio.h>

enum {
	QUEUE_LENGTH = 256,
	CONNECT_TIMEOUT_US = 30 * 1000 * 1000,
};

void check(DAT_RETURN status, const char *what)
{
	if (status == DAT_SUCCESS)
		return;
	const char *major = "an unknown error", *minor = "";
	dat_strerror(status, &major, &minor);
	errx(1, "%s: %s %s", what, major, minor);
}

static DAT_EVD_HANDLE evd_create(DAT_IA_HANDLE ia, DAT_EVD_FLAGS kind)
{
	DAT_EVD_HANDLE evd;
	CHECK(dat_evd_create(ia, QUEUE_LENGTH, DAT_HANDLE_NULL, kind, &evd));
	return evd;
}

struct adapter adapter_open(void)
{
	struct adapter adapter = {.asynchronous = DAT_HANDLE_NULL}; /* That asks for a new one. */
	CHECK(dat_ia_open("dapple", QUEUE_LENGTH, &adapter.asynchronous, &adapter.ia));
	CHECK(dat_pz_create(adapter.ia, &adapter.pz));
	adapter.callers = evd_create(adapter.ia, DAT_EVD_CR_FLAG);
	adapter.connections = evd_create(adapter.ia, DAT_EVD_CONNECTION_FLAG);
	adapter.transfers = evd_create(adapter.ia, DAT_EVD_DTO_FLAG);
	return adapter;
}

DAT_LMR_CONTEXT register_memory(const struct adapter *adapter, void *memory, size_t length,
                                DAT_MEM_PRIV_FLAGS rights, DAT_RMR_CONTEXT *remote_key)
{
	DAT_LMR_HANDLE lmr;
	DAT_LMR_CONTEXT key;
	CHECK(dat_lmr_create(adapter->ia, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){.for_va = memory},
	                     length, adapter->pz, rights, DAT_VA_TYPE_VA, &lmr, &key, remote_key, NULL,
	                     NULL));
	return key;
}

DAT_LMR_TRIPLET segment(void *memory, size_t length, DAT_LMR_CONTEXT key)
{
	return (DAT_LMR_TRIPLET){
		.virtual_address = (uintptr_t)memory,
		.segment_length = (DAT_SEG_LENGTH)length,
		.lmr_context = key,
	};
}

DAT_EP_HANDLE endpoint_create(const struct adapter *adapter)
{
	DAT_EP_HANDLE ep; /* Without attributes, it queues 16 operations each way. */
	CHECK(dat_ep_create(adapter->ia, adapter->pz, adapter->transfers, adapter->transfers,
	                    adapter->connections, NULL, &ep));
	return ep;
}

static DAT_EVENT next_event(DAT_EVD_HANDLE evd)
{
	DAT_EVENT event;
	DAT_COUNT remaining;
	CHECK(dat_evd_wait(evd, DAT_TIMEOUT_INFINITE, 1, &event, &remaining));
	return event;
}

DAT_PSP_HANDLE start_listening(const struct adapter *adapter)
{
	DAT_PSP_HANDLE psp;
	CHECK(dat_psp_create(adapter->ia, QUALIFIER, adapter->callers, DAT_PSP_CONSUMER_FLAG, &psp));
	printf("listening on %d\n", QUALIFIER);
	fflush(stdout);
	return psp;
}

void accept_one(const struct adapter *adapter, DAT_EP_HANDLE ep, void *private_data, DAT_COUNT size)
{
	DAT_PSP_HANDLE psp = start_listening(adapter);
	DAT_EVENT_DATA request = await_event(adapter->callers, DAT_CONNECTION_REQUEST_EVENT);
	CHECK(dat_cr_accept(request.cr_arrival_event_data.cr_handle, ep, size, private_data));
	await_event(adapter->connections, DAT_CONNECTION_EVENT_ESTABLISHED);
	CHECK(dat_psp_free(psp));
}

DAT_CONNECTION_EVENT_DATA connect_to(const struct adapter *adapter, DAT_EP_HANDLE ep, const char *host)
{
	struct addrinfo *found;
	int error = getaddrinfo(host, NULL, &(struct addrinfo){.ai_family = AF_INET}, &found);
	if (error)
		errx(1, "%s: %s", host, gai_strerror(error));
	CHECK(dat_ep_connect(ep, found->ai_addr, QUALIFIER, CONNECT_TIMEOUT_US, 0, NULL, DAT_QOS_BEST_EFFORT,
	                     DAT_CONNECT_DEFAULT_FLAG));
	freeaddrinfo(found);

	DAT_EVENT event = next_event(adapter->connections);
	if (event.event_number != DAT_CONNECTION_EVENT_ESTABLISHED)
		errx(1, "no connection to %s (%s): is the server running?", host,
		     dapple_event_name(event.event_number));
	return event.event_data.connect_event_data;
}

void disconnect(const struct adapter *adapter, DAT_EP_HANDLE ep)
{
	CHECK(dat_ep_disconnect(ep, DAT_CLOSE_GRACEFUL_FLAG));
	await_event(adapter->connections, DAT_CONNECTION_EVENT_DISCONNECTED);
}

DAT_EVENT_DATA await_event(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER expected)
{
	DAT_EVENT event = next_event(evd);
	if (event.event_number != expected)
		errx(1, "expected %s, but got %s", dapple_event_name(expected),
		     dapple_event_name(event.event_number));
	return event.event_data;
}

DAT_DTO_COMPLETION_EVENT_DATA await_completion(const struct adapter *adapter)
{
	return await_event(adapter->transfers, DAT_DTO_COMPLETION_EVENT).dto_completion_event_data;
}

DAT_DTO_COMPLETION_EVENT_DATA await_success(const struct adapter *adapter)
{
	DAT_DTO_COMPLETION_EVENT_DATA completion = await_completion(adapter);
	if (completion.status != DAT_DTO_SUCCESS)
		errx(1, "a transfer failed with %s", dapple_dto_status_name(completion.status));
	return completion;
}
