#include "cli/bench/endpoint.h"

#include "base/os/clock.h"
#include "cli/output.h"

#include <dapple.h>
#include <err.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

enum {
	QUEUE_DEPTH = WINDOW + 2, /* A batch has at most two syncs beside its messages. */
	PATTERN_PERIOD = 251,     /* A prime above VIEWS, so that no two views agree in any byte. */
	CONNECT_TIMEOUT_US = 20 * 1000 * 1000,
};

/* Where the follower listens. */
struct listen_address {
	union address address;
	DAT_CONN_QUAL qualifier;
};

void fail_completion(const DAT_EVENT *event, uint64_t expected_cookie)
{
	const DAT_DTO_COMPLETION_EVENT_DATA *done = &event->event_data.dto_completion_event_data;
	if (event->event_number != DAT_DTO_COMPLETION_EVENT)
		errx(EXIT_FAILURE, "%s came in place of a completion",
		     dapple_event_name(event->event_number));
	if (done->status == DAT_DTO_ERR_FLUSHED)
		errx(EXIT_FAILURE, "the connection to the benchmark's other process ended early");
	if (done->status != DAT_DTO_SUCCESS)
		errx(EXIT_FAILURE, "a transfer to or from the benchmark's other process failed with %s",
		     dapple_dto_status_name(done->status));
	errx(EXIT_FAILURE, "operation %" PRIu64 " completed in place of operation %" PRIu64,
	     (uint64_t)done->user_cookie.as_64, expected_cookie);
}

void fail_data(uint64_t message)
{
	errx(EXIT_FAILURE, "message %" PRIu64 " of a batch arrived with the wrong contents", message);
}

void endpoint_tick(const struct bench_endpoint *endpoint, struct spin *spin)
{
	uint64_t now = now_ns();
	if (now < spin->next_tick_ns)
		return;
	if (spin->next_tick_ns)
		partner_tick(endpoint->partner, &spin->ticks);
	spin->next_tick_ns = now + PARTNER_TICK_MS * NS_PER_MS;
}

static void block_for_event(const struct bench_endpoint *endpoint, DAT_EVD_HANDLE evd, DAT_EVENT *event)
{
	DAT_RETURN status;
	DAT_COUNT more;
	unsigned ticks = 0;
	while ((status = dat_evd_wait(evd, PARTNER_TICK_MS * 1000, 1, event, &more)) != DAT_SUCCESS) {
		if (DAT_GET_TYPE(status) != DAT_TIMEOUT_EXPIRED &&
		    DAT_GET_TYPE(status) != DAT_INTERRUPTED_CALL)
			fail_call("dat_evd_wait", status);
		partner_tick(endpoint->partner, &ticks);
	}
}

void endpoint_await_event(const struct bench_endpoint *endpoint, DAT_EVD_HANDLE evd, DAT_EVENT *event)
{
	if (endpoint->blocking) {
		block_for_event(endpoint, evd, event);
		return;
	}
	DAT_RETURN status;
	struct spin spin = {0};
	while ((status = dat_evd_dequeue(evd, event)) != DAT_SUCCESS) {
		if (DAT_GET_TYPE(status) != DAT_QUEUE_EMPTY)
			fail_call("dat_evd_dequeue", status);
		keep_spinning(endpoint, &spin);
	}
}

static size_t destination_size(const struct bench_endpoint *endpoint)
{
	return slot_offset(endpoint, endpoint->slots - 1) + endpoint->size;
}

void endpoint_check_destination(struct bench_endpoint *endpoint, uint64_t count)
{
	for (uint64_t message = count - MIN(count, endpoint->slots); message < count; message++)
		if (memcmp(endpoint->destination + slot_offset(endpoint, message),
		           endpoint->source + view_offset(message), endpoint->size) != 0)
			fail_data(message);
	memset(endpoint->destination, 0, destination_size(endpoint));
}

static struct remote_memory create_memory(struct bench_endpoint *endpoint, DAT_PZ_HANDLE pz)
{
	size_t page = (size_t)getpagesize();
	size_t source_size = roundup(view_offset(VIEWS - 1) + endpoint->size, page);
	size_t total = source_size + roundup(destination_size(endpoint), page);
	endpoint->source = endpoint->mem_alloc ? dapple_mem_alloc(total) : aligned_alloc(page, total);
	if (!endpoint->source)
		err(EXIT_FAILURE, "cannot allocate %zu bytes", total);
	endpoint->destination = endpoint->source + source_size;
	for (size_t i = 0; i < source_size; i++)
		endpoint->source[i] = (uint8_t)(1 + i % PATTERN_PERIOD); /* Never 0, which means "not yet". */
	memset(endpoint->destination, 0, destination_size(endpoint));

	struct remote_memory region = {(uintptr_t)endpoint->source, (uintptr_t)endpoint->destination, 0};
	DAT_LMR_HANDLE lmr;
	DAT_VLEN registered_size;
	DAT_VADDR registered_address;
	MUST(dat_lmr_create, endpoint->ia, DAT_MEM_TYPE_VIRTUAL,
	     (DAT_REGION_DESCRIPTION){.for_va = endpoint->source}, total, pz, DAT_MEM_PRIV_ALL_FLAG,
	     DAT_VA_TYPE_VA, &lmr, &endpoint->key, &region.key, &registered_size, &registered_address);
	return region;
}

static DAT_EVD_HANDLE create_evd(const struct bench_endpoint *endpoint, DAT_EVD_FLAGS flags)
{
	DAT_EVD_HANDLE evd;
	MUST(dat_evd_create, endpoint->ia, QUEUE_DEPTH, DAT_HANDLE_NULL, flags, &evd);
	return evd;
}

static DAT_EVENT expect_event(const struct bench_endpoint *endpoint, DAT_EVD_HANDLE evd,
                              DAT_EVENT_NUMBER number)
{
	DAT_EVENT event;
	block_for_event(endpoint, evd, &event);
	if (event.event_number == number)
		return event;
	if (!*endpoint->partner->host)
		errx(EXIT_FAILURE, "cannot connect to the benchmark's other process: %s",
		     dapple_event_name(event.event_number));
	errx(EXIT_FAILURE,
	     "cannot connect to the adapter '%s' on %s (%s); both ends need the same kind of --ia, "
	     "one that reaches other hosts, and no firewall between them",
	     printable(endpoint->partner->ia_name), endpoint->partner->host,
	     dapple_event_name(event.event_number));
}

static void connect_to_follower(const struct bench_endpoint *endpoint)
{
	const struct partner *partner = endpoint->partner;
	struct listen_address listener;
	partner_hear(partner, &listener, sizeof listener);
	/* These two listen on every address but publish one, which need not be on the network asked for. */
	if (strcmp(partner->ia_name, "dapple") == 0 || strcmp(partner->ia_name, "dapple-tcp") == 0) {
		listener.address = partner->address;
		listener.address.v4.sin_port = 0;
	}
	MUST(dat_ep_connect, endpoint->ep, &listener.address.any, listener.qualifier, CONNECT_TIMEOUT_US, 0,
	     NULL, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
}

static void accept_leader(struct bench_endpoint *endpoint, const DAT_SOCK_ADDR *address)
{
	struct listen_address listener = {0};
	if (!address_copy(&listener.address, address))
		errx(EXIT_FAILURE, "the adapter's address is neither IPv4 nor IPv6");
	DAT_EVD_HANDLE evd = create_evd(endpoint, DAT_EVD_CR_FLAG);
	DAT_PSP_HANDLE psp;
	MUST(dat_psp_create_any, endpoint->ia, &listener.qualifier, evd, DAT_PSP_CONSUMER_FLAG, &psp);
	partner_tell(endpoint->partner, &listener, sizeof listener);
	DAT_EVENT request = expect_event(endpoint, evd, DAT_CONNECTION_REQUEST_EVENT);
	expect_sync(endpoint);
	MUST(dat_cr_accept, request.event_data.cr_arrival_event_data.cr_handle, endpoint->ep, 0, NULL);
}

static void create_ep(struct bench_endpoint *endpoint, DAT_PZ_HANDLE pz, const DAT_IA_ATTR *adapter,
                      DAT_EVD_HANDLE connection_evd)
{
	DAT_EP_ATTR attributes = {
		.service_type = DAT_SERVICE_TYPE_RC,
		.max_message_size = endpoint->size,
		.max_rdma_size = endpoint->size,
		.max_recv_dtos = QUEUE_DEPTH,
		.max_request_dtos = QUEUE_DEPTH,
		.max_recv_iov = 1,
		.max_request_iov = 1,
		.max_rdma_read_in = MIN(WINDOW, adapter->max_rdma_read_per_ep_in),
		.max_rdma_read_out = MIN(WINDOW, adapter->max_rdma_read_per_ep_out),
		.max_rdma_read_iov = 1,
		.max_rdma_write_iov = 1,
	};
	endpoint->requests.evd = create_evd(endpoint, DAT_EVD_DTO_FLAG);
	endpoint->receives.evd = create_evd(endpoint, DAT_EVD_DTO_FLAG);
	MUST(dat_ep_create, endpoint->ia, pz, endpoint->receives.evd, endpoint->requests.evd, connection_evd,
	     &attributes, &endpoint->ep);
}

DAT_IA_HANDLE open_adapter(const char *ia_name)
{
	DAT_IA_HANDLE ia;
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_RETURN status = dat_ia_open((DAT_NAME_PTR)ia_name, 8, &async_evd, &ia);
	if (status != DAT_SUCCESS)
		errx(EXIT_FAILURE, "cannot open the adapter '%s' (%s); name another with --ia", ia_name,
		     status_text(status));
	return ia;
}

/* The leader connects, as a client does, and sends a first sync: iWARP may not let the passive side begin. */
void endpoint_open(struct bench_endpoint *endpoint, const struct partner *partner, const char *ia_name,
                   uint32_t size, bool stream, bool blocking, bool mem_alloc)
{
	*endpoint = (struct bench_endpoint){.size = size,
	                                    .slots = stream && size <= CACHE_LINE ? WINDOW : 1,
	                                    .blocking = blocking,
	                                    .mem_alloc = mem_alloc,
	                                    .partner = partner};
	/* One after the other, so that an adapter that cannot be opened is reported once. */
	char opened = 0;
	if (!partner->leading)
		partner_hear(partner, &opened, sizeof opened);
	endpoint->ia = open_adapter(ia_name);
	if (partner->leading)
		partner_tell(partner, &opened, sizeof opened);

	DAT_EVD_HANDLE async_evd;
	DAT_IA_ATTR adapter;
	DAT_PZ_HANDLE pz;
	MUST(dat_ia_query, endpoint->ia, &async_evd, DAT_IA_FIELD_ALL, &adapter, 0, NULL);
	MUST(dat_pz_create, endpoint->ia, &pz);
	struct remote_memory region = create_memory(endpoint, pz);
	DAT_EVD_HANDLE connection_evd = create_evd(endpoint, DAT_EVD_CONNECTION_FLAG);
	create_ep(endpoint, pz, &adapter, connection_evd);

	if (partner->leading)
		connect_to_follower(endpoint);
	else
		accept_leader(endpoint, adapter.ia_address_ptr);
	expect_event(endpoint, connection_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
	if (partner->leading)
		send_sync(endpoint);
	complete(endpoint, partner->leading ? &endpoint->requests : &endpoint->receives);
	partner_tell(partner, &region, sizeof region);
	partner_hear(partner, &endpoint->remote, sizeof endpoint->remote);
}

void endpoint_close(struct bench_endpoint *endpoint)
{
	/* Neither end goes before the other has its last completion and has found its data right. */
	char finished = 0;
	partner_tell(endpoint->partner, &finished, sizeof finished);
	partner_hear(endpoint->partner, &finished, sizeof finished);
	MUST(dat_ia_close, endpoint->ia, DAT_CLOSE_ABRUPT_FLAG);
	if (endpoint->mem_alloc)
		dapple_mem_free(endpoint->source);
	else
		free(endpoint->source);
}
