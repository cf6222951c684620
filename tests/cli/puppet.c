/*
 * usage: puppet ADAPTER [mapped]
 * A DAT program for `dapple status` to look at. Each line of its input is a word and a number; it does that,
 * to its newest endpoint, and answers with a line.
 */
#include "core/object/ia.h"
#include "core/transfer/ep.h"

#include <dapple.h>
#include <err.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { DEPTH = 8, MEMORY_BYTES = 4 << 20, PATIENCE_US = 50 * 1000 * 1000 };

static DAT_IA_HANDLE ia;
static DAT_PZ_HANDLE pz;
static DAT_EVD_HANDLE requests, connections, completions;
static DAT_SRQ_HANDLE srq;
static DAT_EP_HANDLE ep;
static DAT_CR_HANDLE request;
static DAT_LMR_CONTEXT key;
static in_addr_t callee = INADDR_LOOPBACK;
static char *memory;
static DAT_RMR_TRIPLET own_region, peer_region; /* A listener tells its own as private data. */

#define MUST(call) must(#call, call)

static void must(const char *call, DAT_RETURN status)
{
	if (status != DAT_SUCCESS)
		errx(EXIT_FAILURE, "%s: %#x", call, status);
}

static void open_adapter(char *name, bool mapped)
{
	memory = mapped ? dapple_mem_alloc(MEMORY_BYTES) : calloc(1, MEMORY_BYTES);
	DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
	DAT_LMR_HANDLE lmr;
	MUST(dat_ia_open(name, DEPTH, &async, &ia));
	MUST(dat_pz_create(ia, &pz));
	MUST(dat_evd_create(ia, 64, NULL, DAT_EVD_CR_FLAG, &requests));
	MUST(dat_evd_create(ia, 64, NULL, DAT_EVD_CONNECTION_FLAG, &connections));
	MUST(dat_evd_create(ia, 64, NULL, DAT_EVD_DTO_FLAG, &completions));
	MUST(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){.for_va = memory},
	                    MEMORY_BYTES, pz, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &lmr, &key,
	                    &own_region.rmr_context, NULL, NULL));
	own_region.virtual_address = (uintptr_t)memory;
}

static DAT_EP_HANDLE new_endpoint(void)
{
	DAT_EP_ATTR attributes = {.max_message_size = MEMORY_BYTES,
	                          .max_rdma_size = MEMORY_BYTES,
	                          .max_recv_dtos = DEPTH,
	                          .max_request_dtos = 2 * DEPTH,
	                          .max_recv_iov = 1,
	                          .max_request_iov = 1,
	                          .max_rdma_read_in = 1,
	                          .max_rdma_read_out = 1,
	                          .max_rdma_read_iov = 1,
	                          .max_rdma_write_iov = 1};
	DAT_EP_HANDLE made;
	MUST(srq ? dat_ep_create_with_srq(ia, pz, completions, completions, connections, srq, &attributes,
	                                  &made)
	         : dat_ep_create(ia, pz, completions, completions, connections, &attributes, &made));
	return made;
}

static DAT_EVENT await(DAT_EVD_HANDLE evd)
{
	DAT_EVENT event;
	DAT_RETURN status;
	while (DAT_GET_TYPE(status = dat_evd_wait(evd, PATIENCE_US, 1, &event, &(DAT_COUNT){0})) ==
	       DAT_INTERRUPTED_CALL)
		;
	MUST(status);
	return event;
}

static void await_connection_event(void)
{
	DAT_CONNECTION_EVENT_DATA data = await(connections).event_data.connect_event_data;
	if ((size_t)data.private_data_size >= sizeof peer_region)
		memcpy(&peer_region, data.private_data, sizeof peer_region);
}

static void call(unsigned qualifier)
{
	struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(callee)}};
	ep = new_endpoint();
	MUST(dat_ep_connect(ep, (DAT_IA_ADDRESS_PTR)&address, qualifier, PATIENCE_US, 0, NULL,
	                    DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
}

/* Transfers, and makes and frees other endpoints, until the next line comes. */
static void keep_busy(void)
{
	DAT_EP_HANDLE others[DEPTH] = {0};
	for (unsigned i = 0; poll(&(struct pollfd){STDIN_FILENO, .events = POLLIN}, 1, 1) == 0; i++) {
		if (others[i % DEPTH])
			MUST(dat_ep_free(others[i % DEPTH]));
		others[i % DEPTH] = new_endpoint();
		MUST(dat_ep_post_rdma_write(ep, 0, NULL, (DAT_DTO_COOKIE){0}, &(DAT_RMR_TRIPLET){0}, 0));
		await(completions);
	}
}

static void add_endpoints(unsigned count)
{
	while (count--)
		ep = new_endpoint();
}

/* Answers once the child's fork handlers have run. */
static void fork_sleeper(void)
{
	int ends[2];
	char nothing;
	if (pipe(ends) != 0)
		err(EXIT_FAILURE, "pipe");
	pid_t child = fork();
	close(ends[1]);
	if (child == 0)
		pause();
	if (read(ends[0], &nothing, 1) == 0)
		printf("%d", child);
	close(ends[0]);
}

static void obey(const char *word, unsigned number)
{
	DAT_LMR_TRIPLET segment = {(uintptr_t)memory, number, key};
	DAT_DTO_COOKIE cookie = {0};
	DAT_RMR_TRIPLET target = {peer_region.virtual_address, number, peer_region.rmr_context};
	if (strcmp(word, "listen") == 0)
		MUST(dat_psp_create(ia, number, requests, DAT_PSP_CONSUMER_FLAG, &(DAT_PSP_HANDLE){0}));
	else if (strcmp(word, "call") == 0)
		call(number);
	else if (strcmp(word, "await-request") == 0)
		request = await(requests).event_data.cr_arrival_event_data.cr_handle;
	else if (strcmp(word, "accept") == 0)
		MUST(dat_cr_accept(request, ep = new_endpoint(), sizeof own_region, &own_region));
	else if (strcmp(word, "reject") == 0)
		MUST(dat_cr_reject(request, 0, NULL));
	else if (strcmp(word, "await-event") == 0)
		await_connection_event();
	else if (strcmp(word, "receive") == 0)
		MUST(srq ? dat_srq_post_recv(srq, 1, &segment, cookie)
		         : dat_ep_post_recv(ep, 1, &segment, cookie, 0));
	else if (strcmp(word, "send") == 0)
		MUST(dat_ep_post_send(ep, 1, &segment, cookie, 0));
	else if (strcmp(word, "aim") == 0)
		callee = number;
	else if (strcmp(word, "write") == 0)
		MUST(dat_ep_post_rdma_write(ep, 1, &segment, cookie, &target, 0));
	else if (strcmp(word, "write-immediate") == 0)
		MUST(dat_ib_post_rdma_write_immed(ep, 1, &segment, cookie, &target, 1, 0));
	else if (strcmp(word, "read") == 0)
		MUST(dat_ep_post_rdma_read(ep, 1, &segment, cookie, &target, 0));
	else if (strcmp(word, "shift") == 0)
		peer_region.virtual_address += number;
	else if (strcmp(word, "write-without-key") == 0)
		MUST(dat_ep_post_rdma_write(ep, 1, &segment, cookie, &(DAT_RMR_TRIPLET){8, number, 1}, 0));
	else if (strcmp(word, "await-completion") == 0)
		await(completions);
	else if (strcmp(word, "disconnect") == 0)
		MUST(dat_ep_disconnect(ep, DAT_CLOSE_ABRUPT_FLAG));
	else if (strcmp(word, "free") == 0)
		MUST(dat_ep_free(ep));
	else if (strcmp(word, "close") == 0)
		MUST(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
	else if (strcmp(word, "deadlock") == 0)
		pthread_mutex_lock(&((struct ep *)ep)->ia->lock.mutex);
	else if (strcmp(word, "endpoints") == 0)
		add_endpoints(number);
	else if (strcmp(word, "srq") == 0)
		MUST(dat_srq_create(ia, pz, &(DAT_SRQ_ATTR){(DAT_COUNT)number, 1, 0}, &srq));
	else if (strcmp(word, "resize-srq") == 0)
		MUST(dat_srq_resize(srq, (DAT_COUNT)number));
	else if (strcmp(word, "hide") == 0)
		prctl(PR_SET_DUMPABLE, 0);
	else if (strcmp(word, "fork") == 0)
		fork_sleeper();
	else if (strcmp(word, "busy") != 0)
		errx(EXIT_FAILURE, "%s?", word);
}

int main(int argc, char **argv)
{
	if (argc < 2)
		errx(EXIT_FAILURE, "usage: puppet ADAPTER [mapped]");
	open_adapter(argv[1], argc > 2);
	for (char line[64]; fgets(line, sizeof line, stdin);) {
		char *rest = line, *word = strsep(&rest, " \n");
		obey(word, (unsigned)strtoul(rest, NULL, 10));
		putchar('\n');
		(void)fflush(stdout);
		if (strcmp(word, "busy") == 0)
			keep_busy();
	}
	_exit(EXIT_SUCCESS);
}
