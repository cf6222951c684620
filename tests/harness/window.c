#include "window.h"

#include "options.h"

#include <string.h>
#include <sys/param.h>

DAT_RMR_HANDLE new_rmr(const struct side *side)
{
	DAT_RMR_HANDLE rmr;
	CHECK_OK(dat_rmr_create(side->pz, &rmr));
	return rmr;
}

DAT_RMR_HANDLE new_rmr_for_ep(const struct side *side)
{
	REQUIRE(provider_attributes(side).rmr_scope_supported == DAT_RMR_SCOPE_ANY,
	        "the adapter has no windows for one endpoint");
	DAT_RMR_HANDLE rmr;
	CHECK_OK(dat_rmr_create_for_ep(side->pz, &rmr));
	return rmr;
}

DAT_RMR_PARAM rmr_param(DAT_RMR_HANDLE rmr)
{
	DAT_RMR_PARAM param;
	CHECK_OK(dat_rmr_query(rmr, DAT_RMR_FIELD_ALL, &param));
	return param;
}

DAT_RETURN try_bind(const struct side *side, DAT_RMR_HANDLE rmr, size_t offset, size_t size,
                    DAT_MEM_PRIV_FLAGS rights, uint64_t cookie, DAT_COMPLETION_FLAGS flags,
                    DAT_RMR_TRIPLET *window)
{
	DAT_LMR_TRIPLET range = local_span(&side->memory, offset, size);
	*window = remote_span(&side->memory, offset, size);
	return dat_rmr_bind(rmr, side->memory.lmr, &range, rights, DAT_VA_TYPE_VA, side->ep,
	                    cookie_of(cookie), flags, &window->rmr_context);
}

void expect_bind(const struct side *side, DAT_RMR_HANDLE rmr, uint64_t cookie,
                 DAT_DTO_COMPLETION_STATUS status)
{
	DAT_RMR_BIND_COMPLETION_EVENT_DATA completion =
		expect_event(side->request_evd, DAT_RMR_BIND_COMPLETION_EVENT)
			.event_data.rmr_completion_event_data;
	CHECK_EQ(completion.rmr_handle, rmr);
	CHECK_EQ(completion.user_cookie.as_64, cookie);
	CHECK_EQ(completion.status, status);
}

DAT_RMR_TRIPLET open_window(const struct side *side, DAT_RMR_HANDLE rmr, size_t offset, size_t size,
                            DAT_MEM_PRIV_FLAGS rights)
{
	DAT_RMR_TRIPLET window;
	CHECK_OK(try_bind(side, rmr, offset, size, rights, size, 0, &window));
	expect_bind(side, rmr, size, DAT_RMR_BIND_SUCCESS);
	return window;
}

static void post_access(const struct side *side, enum op op, DAT_RMR_TRIPLET remote, uint64_t cookie)
{
	DAT_LMR_TRIPLET local = local_span(&side->memory, 0, remote.segment_length);
	CHECK_OK(try_post(side, op, 1, &local, remote, cookie, 0));
}

void access_remote(const struct side *side, enum op op, DAT_RMR_TRIPLET remote)
{
	post_access(side, op, remote, 1);
	expect_done(side, 1, remote.segment_length);
	if (op == WRITE && !traits.software) {
		remote.segment_length = 0;
		post_access(side, READ, remote, 2);
		expect_done(side, 2, 0);
	}
}

void check_access(const struct side *side, DAT_RMR_TRIPLET remote, uint8_t *bytes)
{
	static uint64_t pattern = 1000;
	size_t size = remote.segment_length;
	fill(side->memory.bytes, size, ++pattern);
	access_remote(side, WRITE, remote);
	check_filled(bytes, size, pattern);
	fill(bytes, size, ++pattern);
	access_remote(side, READ, remote);
	check_filled(side->memory.bytes, size, pattern);
}

void expect_refusal(struct side *side, struct side *target, enum op op, DAT_RMR_TRIPLET remote)
{
	/* For a small access, which these tests aim near the start, the start will do. */
	size_t watched = MIN(MEMORY_SIZE, 2 * (size_t)remote.segment_length + 64 * KIB);
	fill(side->memory.bytes, watched, 1);
	fill(target->memory.bytes, watched, 2);
	post_access(side, op, remote, 1);
	DAT_DTO_COMPLETION_STATUS status = next_completion(side->request_evd).status;
	/* An iWARP card completes a write before it hears of the refusal. */
	if (traits.software)
		CHECK_EQ(status, DAT_DTO_ERR_REMOTE_ACCESS);
	else
		CHECK(status != DAT_DTO_SUCCESS || op == WRITE);
	expect_end(side);
	expect_end(target);
	check_filled(side->memory.bytes, watched, 1);
	check_filled(target->memory.bytes, watched, 2);
	if (!traits.software) {
		drain(side->async_evd);
		drain(target->async_evd);
	}
	pair_rejoin(side, target);
}

void write_until_failure(const struct side *side, DAT_RMR_TRIPLET remote)
{
	enum { IN_FLIGHT = 4 };
	memset(side->memory.bytes, 0xff, remote.segment_length);
	uint64_t posted = 0, done = 0;
	DAT_DTO_COMPLETION_STATUS status = DAT_DTO_SUCCESS;
	for (; status == DAT_DTO_SUCCESS; done++) {
		while (posted < done + IN_FLIGHT)
			post_access(side, WRITE, remote, posted++);
		status = next_completion(side->request_evd).status;
	}
	CHECK(status_stands_for(status, DAT_DTO_ERR_REMOTE_ACCESS) || status == DAT_DTO_ERR_FLUSHED);
	expect_flushed(side, side->request_evd, done, posted);
	expect_end(side);
}
