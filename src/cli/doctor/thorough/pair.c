#include "cli/doctor/thorough/pair.h"

#include "cli/adapters.h"
#include "cli/output.h"

#include <dapple.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

enum { PATIENCE_US = 15000000, TRIAL_S = 20, EVD_LENGTH = 1024, READS = 4 };

static char *attempt;

/* A trial may take long, but none of its steps. */
void trying(const char *pattern, ...)
{
	va_list arguments;
	va_start(arguments, pattern);
	free(attempt);
	attempt = format_list(pattern, arguments);
	va_end(arguments);
	alarm(TRIAL_S);
}

void fail(const char *pattern, ...)
{
	va_list arguments;
	va_start(arguments, pattern);
	const char *cause = format_list(pattern, arguments);
	va_end(arguments);
	conclude(EXIT_FAILURE, "%s: %s", attempt, cause);
}

void conclude(int status, const char *pattern, ...)
{
	va_list arguments;
	va_start(arguments, pattern);
	dprintf(STDOUT_FILENO, "%s\n", format_list(pattern, arguments));
	va_end(arguments);
	_exit(status);
}

void must(DAT_RETURN status, const char *call)
{
	if (status != DAT_SUCCESS)
		fail("%.*s gave %s", (int)strcspn(call, "("), call, status_text(status));
}

struct memory register_memory(const struct end *end, DAT_VA_TYPE type, DAT_MEM_PRIV_FLAGS rights)
{
	struct memory memory = {.bytes = end->memory.bytes};
	MUST(dat_lmr_create(end->ia, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){.for_va = memory.bytes},
	                    MEMORY_BYTES, end->pz, rights, type, &memory.lmr, &memory.local_key,
	                    &memory.remote_key, NULL, NULL));
	return memory;
}

void open_end(struct end *end, const char *ia_name)
{
	DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
	MUST(dat_ia_open((char *)ia_name, EVD_LENGTH, &async, &end->ia));
	MUST(dat_ia_query(end->ia, NULL, DAT_IA_FIELD_ALL, &end->limits, DAT_PROVIDER_FIELD_ALL,
	                  &end->provider));
	MUST(dat_pz_create(end->ia, &end->pz));
	MUST(dat_evd_create(end->ia, EVD_LENGTH, NULL, DAT_EVD_CR_FLAG, &end->calls));
	MUST(dat_evd_create(end->ia, EVD_LENGTH, NULL, DAT_EVD_CONNECTION_FLAG, &end->connections));
	MUST(dat_evd_create(end->ia, EVD_LENGTH, NULL, DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG,
	                    &end->requests));
	MUST(dat_evd_create(end->ia, EVD_LENGTH, NULL, DAT_EVD_DTO_FLAG, &end->receives));
	void *pages = mmap(NULL, MEMORY_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	end->memory.bytes = must_have(pages == MAP_FAILED ? NULL : pages);
	end->memory =
		register_memory(end, DAT_VA_TYPE_VA,
	                        DAT_MEM_PRIV_ALL_FLAG | (DAT_MEM_PRIV_FLAGS)DAT_IB_MEM_PRIV_REMOTE_ATOMIC);
}

void pair_open(struct pair *pair, const char *ia_name)
{
	trying("opening the adapter");
	open_end(&pair->a, ia_name);
	open_end(&pair->b, ia_name);
	DAT_PSP_HANDLE listener;
	MUST(dat_psp_create_any(pair->b.ia, &pair->qualifier, pair->b.calls, DAT_PSP_CONSUMER_FLAG,
	                        &listener));
}

bool pair_offers(const struct pair *pair, const char *attribute)
{
	return strcmp(provider_attribute(&pair->a.provider, attribute), "TRUE") == 0;
}

void create_endpoint(struct end *end, DAT_COUNT depth, DAT_COUNT segments)
{
	DAT_EP_ATTR shape = {
		.service_type = DAT_SERVICE_TYPE_RC,
		.max_message_size = MEMORY_BYTES,
		.max_rdma_size = MEMORY_BYTES,
		.max_recv_dtos = depth,
		.max_request_dtos = depth,
		.max_recv_iov = segments,
		.max_request_iov = segments,
		.max_rdma_read_in = MIN(READS, end->limits.max_rdma_read_per_ep_in),
		.max_rdma_read_out = MIN(READS, end->limits.max_rdma_read_per_ep_in),
		.max_rdma_read_iov = MIN(segments, end->limits.max_iov_segments_per_rdma_read),
		.max_rdma_write_iov = segments,
	};
	if (depth > EVD_LENGTH) {
		MUST(dat_evd_resize(end->requests, depth));
		MUST(dat_evd_resize(end->receives, depth));
	}
	if (end->srq)
		MUST(dat_ep_create_with_srq(end->ia, end->pz, end->receives, end->requests, end->connections,
		                            end->srq, &shape, &end->ep));
	else
		MUST(dat_ep_create(end->ia, end->pz, end->receives, end->requests, end->connections, &shape,
		                   &end->ep));
}

DAT_EVENT next_event(DAT_EVD_HANDLE evd)
{
	DAT_EVENT event;
	DAT_COUNT more;
	MUST(dat_evd_wait(evd, PATIENCE_US, 1, &event, &more));
	return event;
}

static void await_established(const struct end *end)
{
	DAT_EVENT_NUMBER number = next_event(end->connections).event_number;
	if (number != DAT_CONNECTION_EVENT_ESTABLISHED)
		fail("connecting ended with %s", dapple_event_name(number));
}

void pair_connect(struct pair *pair, DAT_COUNT depth, DAT_COUNT segments)
{
	trying("connecting endpoints of depth %d with %d segments", depth, segments);
	create_endpoint(&pair->a, depth, segments);
	create_endpoint(&pair->b, depth, segments);
	MUST(dat_ep_connect(pair->a.ep, pair->b.limits.ia_address_ptr, pair->qualifier, PATIENCE_US, 0, NULL,
	                    DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
	DAT_CR_HANDLE request = next_event(pair->b.calls).event_data.cr_arrival_event_data.cr_handle;
	MUST(dat_cr_accept(request, pair->b.ep, 0, NULL));
	await_established(&pair->a);
	await_established(&pair->b);
}

void await_end(const struct end *end)
{
	DAT_EVENT_NUMBER number = next_event(end->connections).event_number;
	if (number != DAT_CONNECTION_EVENT_DISCONNECTED && number != DAT_CONNECTION_EVENT_BROKEN)
		fail("%s came in place of the connection's end", dapple_event_name(number));
}

DAT_LMR_TRIPLET local(const struct memory *memory, size_t offset, size_t size)
{
	return (DAT_LMR_TRIPLET){(uintptr_t)memory->bytes + offset, (DAT_SEG_LENGTH)size, memory->local_key};
}

DAT_RMR_TRIPLET remote(const struct memory *memory, size_t offset, size_t size)
{
	return (DAT_RMR_TRIPLET){(uintptr_t)memory->bytes + offset, (DAT_SEG_LENGTH)size, memory->remote_key};
}

DAT_DTO_COMPLETION_EVENT_DATA next_completion(DAT_EVD_HANDLE evd)
{
	return next_event(evd).event_data.dto_completion_event_data;
}

DAT_EVENT await_success(DAT_EVD_HANDLE evd, uint64_t expected_cookie, size_t size)
{
	DAT_EVENT event = next_event(evd);
	const DAT_DTO_COMPLETION_EVENT_DATA *done = &event.event_data.dto_completion_event_data;
	if (done->status != DAT_DTO_SUCCESS || done->user_cookie.as_64 != expected_cookie ||
	    done->transfered_length != size)
		fail("number %" PRIu64 " completed with %s and %u bytes, where number %" PRIu64
		     " was to succeed with %zu",
		     done->user_cookie.as_64, dapple_dto_status_name(done->status), done->transfered_length,
		     expected_cookie, size);
	return event;
}

static uint8_t byte_at(size_t place, size_t seed)
{
	return (uint8_t)((place + 1) * 131 + place / 251 + seed * 7);
}

/* The adapter's threads use these bytes too, in an order that only the network gives. */
__attribute__((no_sanitize("thread"))) void fill(uint8_t *bytes, size_t size, size_t seed)
{
	for (size_t i = 0; i < size; i++)
		bytes[i] = byte_at(i, seed);
}

__attribute__((no_sanitize("thread"))) void check_filled(const uint8_t *bytes, size_t size, size_t seed)
{
	for (size_t i = 0; i < size; i++)
		if (bytes[i] != byte_at(i, seed))
			fail("byte %zu of %zu is wrong", i, size);
}
