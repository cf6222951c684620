#include "host.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

enum { PATIENCE_S = 120 }; /* For a whole test, beyond the time asked for. */

DAT_EVD_HANDLE create_evd(const struct host *host, size_t length, DAT_EVD_FLAGS flags)
{
	DAT_EVD_HANDLE evd;
	MUST(dat_evd_create, host->ia, (DAT_COUNT)length, DAT_HANDLE_NULL, flags, &evd);
	return evd;
}

struct host open_host(const char *ia_name)
{
	struct host host = {0};
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_IA_ATTR adapter;
	DAT_PSP_HANDLE psp;
	MUST(dat_ia_open, (DAT_NAME_PTR)ia_name, 8, &async_evd, &host.ia);
	MUST(dat_ia_query, host.ia, &async_evd, DAT_IA_FIELD_ALL, &adapter, 0, NULL);
	MUST(dat_pz_create, host.ia, &host.pz);
	host.connections = create_evd(&host, DEPTH, DAT_EVD_CONNECTION_FLAG);
	host.requests = create_evd(&host, DEPTH, DAT_EVD_CR_FLAG);
	MUST(dat_psp_create_any, host.ia, &host.place.qualifier, host.requests, DAT_PSP_CONSUMER_FLAG, &psp);
	memcpy(&host.place.address, adapter.ia_address_ptr,
	       adapter.ia_address_ptr->sa_family == AF_INET ? sizeof(struct sockaddr_in)
	                                                    : sizeof(struct sockaddr_in6));
	return host;
}

DAT_LMR_HANDLE register_memory(const struct host *host, void *start, size_t size, DAT_LMR_CONTEXT *key)
{
	DAT_LMR_HANDLE lmr;
	MUST(dat_lmr_create, host->ia, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){.for_va = start}, size,
	     host->pz, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &lmr, key, NULL, NULL, NULL);
	return lmr;
}

DAT_EVENT expect(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number)
{
	DAT_EVENT event;
	DAT_COUNT more;
	MUST(dat_evd_wait, evd, DAT_TIMEOUT_INFINITE, 1, &event, &more);
	if (event.event_number != number)
		errx(EXIT_FAILURE, "%s came in place of %s", dapple_event_name(event.event_number),
		     dapple_event_name(number));
	return event;
}

static DAT_EP_HANDLE create_endpoint(const struct host *host, DAT_EVD_HANDLE evd)
{
	DAT_EP_HANDLE ep;
	MUST(dat_ep_create, host->ia, host->pz, evd, evd, host->connections, NULL, &ep);
	return ep;
}

DAT_EP_HANDLE dial(const struct host *host, DAT_EVD_HANDLE evd, struct place place)
{
	DAT_EP_HANDLE ep = create_endpoint(host, evd);
	MUST(dat_ep_connect, ep, (DAT_IA_ADDRESS_PTR)&place.address, place.qualifier, DAT_TIMEOUT_INFINITE, 0,
	     NULL, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
	return ep;
}

DAT_EP_HANDLE answer(const struct host *host, DAT_EVD_HANDLE evd)
{
	DAT_EVENT request = expect(host->requests, DAT_CONNECTION_REQUEST_EVENT);
	DAT_EP_HANDLE ep = create_endpoint(host, evd);
	MUST(dat_cr_accept, request.event_data.cr_arrival_event_data.cr_handle, ep, 0, NULL);
	return ep;
}

struct partner fork_pair(const struct request *request)
{
	struct partner partner = partner_fork(request->cpus[0], request->cpus[1]);
	const char *second_socket = getenv("SECOND_MPXYD_SOCKET"), *second_host = getenv("SECOND_NETNS");
	if (!partner.follower && second_socket)
		setenv("DAPPLE_MPXYD_SOCKET", second_socket, 1);
	if (!partner.follower && second_host && setns(open(second_host, O_RDONLY), CLONE_NEWNET) != 0)
		err(EXIT_FAILURE, "%s", second_host);
	return partner;
}

void run_test(const struct test *tests, int argc, char **argv)
{
	for (const struct test *test = tests; argc == 7 && test->name; test++) {
		struct request request = {argv[2],
		                          strtoul(argv[3], NULL, 10),
		                          strtod(argv[4], NULL),
		                          {(int)strtol(argv[5], NULL, 10), (int)strtol(argv[6], NULL, 10)}};
		if (strcmp(argv[1], test->name) == 0 && request.number > 0 && request.seconds > 0) {
			alarm((unsigned)(2 * request.seconds) + PATIENCE_S); /* The waits are bare. */
			test->run(&request);
			exit(EXIT_SUCCESS);
		}
	}
	errx(2,
	     "give TEST ADAPTER NUMBER SECONDS CPU CPU, with a TEST from the table in this program's main()");
}
