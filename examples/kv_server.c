/*
 * The server of the store in kv.h. Any number of clients share one queue of receives. It runs until it is
 * killed.
 */
#include "common.h"
#include "kv.h"

#include <dapple.h>
#include <dat2/dat_ib_extensions.h>
#include <err.h>
#include <stdbool.h>

enum { BUFFERS = 8 }; /* However many clients there are: a message that finds none waits. */

static struct store {
	struct slot index[SLOTS];
	struct record log[1 + RECORDS]; /* The first is unused, and its number is the answer "full". */
} * store;
static uint64_t record_count;
static struct directory directory;
static struct record buffers[BUFFERS];

static struct adapter adapter;
static DAT_SRQ_HANDLE srq;
static DAT_LMR_CONTEXT log_key, buffers_key;

static void make_store(void)
{
	/* Clients on this host will map it, and then reach it with plain loads and stores. */
	store = dapple_mem_alloc(sizeof *store);
	if (!store)
		err(1, "dapple_mem_alloc");
	/* Even DAT_MEM_PRIV_ALL_FLAG would not allow atomics. */
	register_memory(&adapter, store->index, sizeof store->index,
	                DAT_MEM_PRIV_LOCAL_WRITE_FLAG | DAT_MEM_PRIV_REMOTE_READ_FLAG |
	                        (DAT_MEM_PRIV_FLAGS)DAT_IB_MEM_PRIV_REMOTE_ATOMIC,
	                &directory.index_key);
	log_key = register_memory(&adapter, store->log, sizeof store->log, DAT_MEM_PRIV_READ_FLAG,
	                          &directory.log_key);
	directory.index_address = (uintptr_t)store->index;
	directory.log_address = (uintptr_t)store->log;
}

static void offer(struct record *buffer)
{
	DAT_LMR_TRIPLET memory = segment(buffer, sizeof *buffer, buffers_key);
	CHECK(dat_srq_post_recv(srq, 1, &memory, (DAT_DTO_COOKIE){.as_ptr = buffer}));
}

static void make_srq(void)
{
	buffers_key = register_memory(&adapter, buffers, sizeof buffers, DAT_MEM_PRIV_LOCAL_WRITE_FLAG, NULL);
	DAT_SRQ_ATTR attributes = {.max_recv_dtos = BUFFERS, .max_recv_iov = 1};
	CHECK(dat_srq_create(adapter.ia, adapter.pz, &attributes, &srq));
	for (int i = 0; i < BUFFERS; i++)
		offer(&buffers[i]);
}

static void admit(DAT_CR_HANDLE request)
{
	DAT_EP_HANDLE ep;
	if (dat_ep_create_with_srq(adapter.ia, adapter.pz, adapter.transfers, adapter.transfers,
	                           adapter.connections, srq, NULL, &ep) == DAT_SUCCESS)
		CHECK(dat_cr_accept(request, ep, sizeof directory, &directory));
	else
		CHECK(dat_cr_reject(request, 0, NULL));
}

static struct record *append(const struct record *record)
{
	if (record_count == RECORDS)
		return &store->log[0];
	struct record *stored = &store->log[++record_count];
	*stored = *record;
	stored->number = record_count;
	return stored;
}

/* The answer is sent from the log, which never changes. So its completion is of no interest. */
static bool answer(DAT_EP_HANDLE ep, struct record *stored)
{
	DAT_LMR_TRIPLET memory = segment(&stored->number, sizeof stored->number, log_key);
	return dat_ep_post_send(ep, 1, &memory, (DAT_DTO_COOKIE){.as_ptr = NULL},
	                        DAT_COMPLETION_SUPPRESS_FLAG) == DAT_SUCCESS;
}

static void complete(const DAT_DTO_COMPLETION_EVENT_DATA *done)
{
	struct record *buffer = done->user_cookie.as_ptr;
	if (!buffer) /* An answer was flushed. */
		return;
	/* A client that sends something else, or lets its answers pile up, is shown out. */
	if (done->status == DAT_DTO_SUCCESS &&
	    (done->transfered_length != sizeof *buffer || !answer(done->ep_handle, append(buffer))))
		CHECK(dat_ep_disconnect(done->ep_handle, DAT_CLOSE_ABRUPT_FLAG));
	offer(buffer); /* After a failure too, or each would cost the SRQ a buffer. */
}

/* Completions that are still queued name the endpoint, so they go first. */
static void retire(DAT_EP_HANDLE ep)
{
	DAT_EVENT event;
	while (dat_evd_dequeue(adapter.transfers, &event) == DAT_SUCCESS)
		complete(&event.event_data.dto_completion_event_data);
	CHECK(dat_ep_free(ep));
}

static void handle(const DAT_EVENT *event)
{
	const DAT_EVENT_DATA *data = &event->event_data;
	switch (event->event_number) {
	case DAT_CONNECTION_REQUEST_EVENT:
		admit(data->cr_arrival_event_data.cr_handle);
		break;
	case DAT_DTO_COMPLETION_EVENT:
		complete(&data->dto_completion_event_data);
		break;
	case DAT_ASYNC_ERROR_EP_BROKEN: /* However a connection on an SRQ ends, this is its last event. */
		retire(data->asynch_error_event_data.dat_handle);
		break;
	case DAT_CONNECTION_EVENT_ESTABLISHED:
	case DAT_CONNECTION_EVENT_DISCONNECTED:
		break;
	default:
		warnx("%s", dapple_event_name(event->event_number));
	}
}

int main(void)
{
	adapter = adapter_open();
	make_store();
	make_srq();

	DAT_CNO_HANDLE cno;
	CHECK(dat_cno_create(adapter.ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
	CHECK(dat_evd_modify_cno(adapter.callers, cno));
	CHECK(dat_evd_modify_cno(adapter.connections, cno));
	CHECK(dat_evd_modify_cno(adapter.transfers, cno));
	CHECK(dat_evd_modify_cno(adapter.asynchronous, cno));
	start_listening(&adapter);

	for (;;) {
		DAT_EVD_HANDLE evd;
		DAT_EVENT event;
		CHECK(dat_cno_wait(cno, DAT_TIMEOUT_INFINITE, &evd));
		while (dat_evd_dequeue(evd, &event) == DAT_SUCCESS) /* It may trigger only once for all. */
			handle(&event);
	}
}
