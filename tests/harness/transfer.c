#include "transfer.h"

#include "options.h"

#include <string.h>

const char *const op_names[] = {"send", "write", "read", "write with immediate", "fetch-add", "compare-swap"};
const size_t sizes[SIZE_COUNT] = {8, 61, 700, 20 * KIB + 3, 200 * KIB + 1, LARGE};

DAT_DTO_COOKIE cookie_of(uint64_t value)
{
	return (DAT_DTO_COOKIE){.as_64 = value};
}

DAT_RETURN try_post(const struct side *side, enum op op, DAT_COUNT count, DAT_LMR_TRIPLET *local,
                    DAT_RMR_TRIPLET remote, uint64_t cookie, DAT_COMPLETION_FLAGS flags)
{
	switch (op) {
	case SEND:
		return dat_ep_post_send(side->ep, count, local, cookie_of(cookie), flags);
	case WRITE:
		return dat_ep_post_rdma_write(side->ep, count, local, cookie_of(cookie), &remote, flags);
	case READ:
		return dat_ep_post_rdma_read(side->ep, count, local, cookie_of(cookie), &remote, flags);
	case WRITE_IMMEDIATE:
		return dat_ib_post_rdma_write_immed(side->ep, count, local, cookie_of(cookie), &remote, 1,
		                                    flags);
	case FETCH_ADD:
		return dat_ib_post_fetch_and_add(side->ep, 1, local, cookie_of(cookie), &remote, flags);
	case COMPARE_SWAP:
		return dat_ib_post_cmp_and_swap(side->ep, 0, 1, local, cookie_of(cookie), &remote, flags);
	}
	fail_test("no such operation");
}

DAT_RETURN try_send(const struct side *side, size_t offset, size_t size, uint64_t cookie,
                    DAT_COMPLETION_FLAGS flags)
{
	DAT_LMR_TRIPLET local = local_span(&side->memory, offset, size);
	return dat_ep_post_send(side->ep, 1, &local, cookie_of(cookie), flags);
}

DAT_RETURN try_recv(const struct side *side, size_t offset, size_t size, uint64_t cookie)
{
	DAT_LMR_TRIPLET local = local_span(&side->memory, offset, size);
	return dat_ep_post_recv(side->ep, 1, &local, cookie_of(cookie), DAT_COMPLETION_DEFAULT_FLAG);
}

void post(const struct side *side, const struct side *target, enum op op, size_t offset, size_t size,
          uint64_t cookie, DAT_COMPLETION_FLAGS flags)
{
	DAT_LMR_TRIPLET local = local_span(&side->memory, offset, size);
	CHECK_OK(try_post(side, op, 1, &local, remote_span(&target->memory, offset, size), cookie, flags));
}

void post_send(const struct side *side, size_t offset, size_t size, uint64_t cookie)
{
	CHECK_OK(try_send(side, offset, size, cookie, DAT_COMPLETION_DEFAULT_FLAG));
}

void post_recv(const struct side *side, size_t offset, size_t size, uint64_t cookie)
{
	CHECK_OK(try_recv(side, offset, size, cookie));
}

void post_receives(const struct side *side, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		post_recv(side, (size_t)i * 8, 8, i);
}

static DAT_EVENT next_dto_event(DAT_EVD_HANDLE evd)
{
	DAT_EVENT event = next_event(evd);
	if (event.event_number != (DAT_EVENT_NUMBER)DAT_IB_DTO_EVENT)
		CHECK_EQ(event.event_number, DAT_DTO_COMPLETION_EVENT);
	return event;
}

DAT_DTO_COMPLETION_EVENT_DATA next_completion(DAT_EVD_HANDLE evd)
{
	return next_dto_event(evd).event_data.dto_completion_event_data;
}

DAT_IB_EXTENSION_EVENT_DATA extension_data(const DAT_EVENT *event)
{
	DAT_IB_EXTENSION_EVENT_DATA data;
	memcpy(&data, event->event_extension_data, sizeof(data));
	return data;
}

DAT_EVENT expect_completion(const struct side *side, DAT_EVD_HANDLE evd, uint64_t cookie,
                            DAT_DTO_COMPLETION_STATUS status)
{
	DAT_EVENT event = next_dto_event(evd);
	const DAT_DTO_COMPLETION_EVENT_DATA *completion = &event.event_data.dto_completion_event_data;
	CHECK_EQ(completion->user_cookie.as_64, cookie);
	CHECK_EQ(completion->status, status);
	CHECK_EQ(completion->ep_handle, side->ep);
	return event;
}

static DAT_EVENT expect_success(const struct side *side, DAT_EVD_HANDLE evd, uint64_t cookie, size_t size)
{
	DAT_EVENT event = expect_completion(side, evd, cookie, DAT_DTO_SUCCESS);
	CHECK_EQ(event.event_data.dto_completion_event_data.transfered_length, size);
	return event;
}

DAT_EVENT expect_done(const struct side *side, uint64_t cookie, size_t size)
{
	return expect_success(side, side->request_evd, cookie, size);
}

DAT_EVENT expect_received(const struct side *side, uint64_t cookie, size_t size)
{
	return expect_success(side, side->recv_evd, cookie, size);
}

bool status_stands_for(DAT_DTO_COMPLETION_STATUS status, DAT_DTO_COMPLETION_STATUS cause)
{
	return status == cause ||
	       (!traits.software && (status == DAT_DTO_ERR_LOCAL_EP || status == DAT_DTO_ERR_TRANSPORT));
}

void expect_failure(const struct side *side, DAT_EVD_HANDLE evd, uint64_t cookie,
                    DAT_DTO_COMPLETION_STATUS cause)
{
	DAT_DTO_COMPLETION_EVENT_DATA completion = next_completion(evd);
	CHECK_EQ(completion.user_cookie.as_64, cookie);
	CHECK_EQ(completion.ep_handle, side->ep);
	if (!status_stands_for(completion.status, cause))
		CHECK_EQ(completion.status, cause);
}

void expect_flushed(const struct side *side, DAT_EVD_HANDLE evd, uint64_t first, uint64_t end)
{
	for (uint64_t cookie = first; cookie < end; cookie++)
		expect_completion(side, evd, cookie, DAT_DTO_ERR_FLUSHED);
}

/* A card completes a write once it is on its way; the answer to a read shows that it has landed. */
static void await_placement(const struct side *side, const struct side *target)
{
	post(side, target, READ, 0, 0, 0, DAT_COMPLETION_DEFAULT_FLAG);
	expect_done(side, 0, 0);
}

void transfer(const struct side *side, const struct side *target, enum op op, size_t offset, size_t size)
{
	enum { GUARD = 16 };
	static _Atomic uint64_t transfers;
	uint64_t id = ++transfers;
	uint8_t *source = (op == READ ? target : side)->memory.bytes + offset;
	const struct region *sink_region = &(op == READ ? side : target)->memory;
	uint8_t *sink = sink_region->bytes + offset;
	size_t before = offset < GUARD ? offset : GUARD;
	size_t after = offset + size + GUARD <= sink_region->size ? GUARD : 0;
	fill(source, size, id);
	fill(sink - before, before, ~id);
	fill(sink + size, after, ~id);

	if (op == SEND)
		post_recv(target, offset, size + after, id);
	post(side, target, op, offset, size, id, DAT_COMPLETION_DEFAULT_FLAG);
	if (op == SEND)
		expect_received(target, id, size);
	expect_done(side, id, size);
	if (op == WRITE && !traits.software)
		await_placement(side, target);

	check_filled(sink, size, id);
	check_filled(sink - before, before, ~id);
	check_filled(sink + size, after, ~id);
}

void check_traffic(const struct side *a, const struct side *b)
{
	transfer(a, b, SEND, 0, 100);
	transfer(b, a, SEND, 0, 100);
}
