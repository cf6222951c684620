/* Memory windows: binding, using and freeing them. `b` owns the windows, and `a` uses them. */
#include "harness/suite.h"
#include "harness/window.h"

enum { START = 4104, SIZE = 1000 };

static struct side a, b;
static DAT_RMR_HANDLE rmr;

static void set_up(void)
{
	pair_connect(&a, &b);
	rmr = new_rmr(&b);
}

static void tear_down(void)
{
	CHECK_OK(dat_rmr_free(rmr));
	pair_close(&a, &b);
}

static DAT_RMR_TRIPLET part_of(DAT_RMR_TRIPLET window, int64_t offset, DAT_SEG_LENGTH size)
{
	return (DAT_RMR_TRIPLET){window.virtual_address + (uint64_t)offset, size, window.rmr_context};
}

TEST(window_of_any_size_opens_a_region_that_is_closed_itself)
{
	set_up();
	CHECK_OK(dat_lmr_free(b.memory.lmr));
	b.memory = new_region(&b, b.memory.bytes, MEMORY_SIZE,
	                      DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
	for (size_t i = 0; i <= SIZE_COUNT; i++) {
		size_t size = i < SIZE_COUNT ? sizes[i] : 1;
		note("%zu bytes", size);
		check_access(&a, open_window(&b, rmr, START + i, size, REMOTE_RIGHTS),
		             b.memory.bytes + START + i);
	}
	expect_refusal(&a, &b, READ, remote_span(&b.memory, START + SIZE_COUNT, 1));
	tear_down();
}

TEST(query_follows_the_binding)
{
	set_up();
	DAT_HANDLE_TYPE type;
	CHECK_OK(dat_get_handle_type(rmr, &type));
	CHECK_EQ(type, DAT_HANDLE_TYPE_RMR);
	DAT_RMR_PARAM param = rmr_param(rmr);
	CHECK(param.ia_handle == b.ia && param.pz_handle == b.pz && param.rmr_scope == DAT_RMR_SCOPE_PZ);
	CHECK_EQ(param.lmr_triplet.segment_length, 0);

	DAT_RMR_TRIPLET window = open_window(&b, rmr, START, SIZE, DAT_MEM_PRIV_REMOTE_READ_FLAG);
	param = rmr_param(rmr);
	CHECK_EQ(param.lmr_triplet.virtual_address, window.virtual_address);
	CHECK_EQ(param.lmr_triplet.segment_length, SIZE);
	CHECK_EQ(param.lmr_triplet.lmr_context, b.memory.local_key);
	CHECK_EQ(param.mem_priv, DAT_MEM_PRIV_REMOTE_READ_FLAG);
	CHECK_EQ(param.rmr_context, window.rmr_context);
	CHECK_EQ(param.va_type, DAT_VA_TYPE_VA);

	open_window(&b, rmr, 0, 0, 0);
	CHECK_EQ(rmr_param(rmr).lmr_triplet.segment_length, 0);
	tear_down();
}

TEST(range_and_rights_are_the_windows_own)
{
	set_up();
	DAT_RMR_TRIPLET window = open_window(&b, rmr, START, SIZE, REMOTE_RIGHTS);
	for (enum op op = WRITE; op <= READ; op++) {
		note("%s", op_names[op]);
		expect_refusal(&a, &b, op, part_of(window, -1, 8));
		expect_refusal(&a, &b, op, part_of(window, 1, SIZE));
		expect_refusal(&a, &b, op, part_of(window, SIZE, 1));
	}
	check_access(&a, part_of(window, SIZE - 1, 1), b.memory.bytes + START + SIZE - 1);
	expect_refusal(&a, &b, WRITE, open_window(&b, rmr, START, SIZE, DAT_MEM_PRIV_REMOTE_READ_FLAG));
	expect_refusal(&a, &b, READ, open_window(&b, rmr, START, SIZE, DAT_MEM_PRIV_REMOTE_WRITE_FLAG));
	if (has_feature(&a, DAT_IB_ATTR_FETCH_AND_ADD)) {
		expect_refusal(&a, &b, FETCH_ADD, open_window(&b, rmr, START, 8, REMOTE_RIGHTS));
		store(b.memory.bytes + START, 8, 41);
		access_remote(&a, FETCH_ADD, open_window(&b, rmr, START, 8, ALL_RIGHTS));
		CHECK_EQ(load(b.memory.bytes + START, 8), 42);
	}
	tear_down();
}

TEST(rebound_unbound_or_freed_window_refuses_its_old_key)
{
	set_up();
	for (size_t i = 0; i < SIZE_COUNT; i++) {
		for (enum op op = WRITE; op <= READ; op++) {
			note("%s of %zu bytes", op_names[op], sizes[i]);
			DAT_RMR_TRIPLET first = open_window(&b, rmr, START, sizes[i], REMOTE_RIGHTS);
			access_remote(&a, op, first);
			DAT_RMR_TRIPLET second = open_window(&b, rmr, START, sizes[i], REMOTE_RIGHTS);
			expect_refusal(&a, &b, op, first);

			access_remote(&a, op, second);
			open_window(&b, rmr, 0, 0, 0);
			expect_refusal(&a, &b, op, second);

			DAT_RMR_TRIPLET third = open_window(&b, rmr, START, sizes[i], REMOTE_RIGHTS);
			CHECK_OK(dat_rmr_free(rmr));
			rmr = new_rmr(&b);
			expect_refusal(&a, &b, op, third);
		}
	}
	tear_down();
}

TEST(scope_is_the_zone_or_one_endpoint)
{
	set_up();
	DAT_RMR_HANDLE narrow = new_rmr_for_ep(&b);
	struct side a2 = sibling_of(&a), b2 = sibling_of(&b);
	pair_join(&a2, &b2);
	CHECK_EQ(rmr_param(narrow).rmr_scope, DAT_RMR_SCOPE_EP);
	DAT_RMR_TRIPLET for_zone = open_window(&b2, rmr, START, SIZE, REMOTE_RIGHTS);
	DAT_RMR_TRIPLET for_endpoint = open_window(&b2, narrow, START, SIZE, REMOTE_RIGHTS);
	check_access(&a, for_zone, b.memory.bytes + START);
	expect_refusal(&a, &b, WRITE, for_endpoint);
	check_access(&a2, for_endpoint, b.memory.bytes + START);

	/* A new endpoint does not inherit the window, though it may get the same handle. */
	pair_part(&a2, &b2);
	replace_ep(&b2, usual_ep_attributes());
	pair_rejoin(&a2, &b2);
	check_access(&a2, for_zone, b.memory.bytes + START);
	expect_refusal(&a2, &b2, WRITE, for_endpoint);
	check_access(&a, open_window(&b, narrow, START, SIZE, REMOTE_RIGHTS), b.memory.bytes + START);

	pair_part(&a2, &b2);
	free_ep(&b2);
	CHECK_OK(dat_pz_create(b.ia, &b2.pz));
	replace_ep(&b2, usual_ep_attributes());
	pair_rejoin(&a2, &b2);
	expect_refusal(&a2, &b2, READ, for_zone);
	CHECK_FAILS(try_bind(&b2, rmr, 0, 8, REMOTE_RIGHTS, 0, 0, &for_zone), DAT_PROTECTION_VIOLATION);

	pair_part(&a2, &b2);
	free_ep(&a2);
	free_ep(&b2);
	CHECK_OK(dat_pz_free(b2.pz));
	CHECK_OK(dat_rmr_free(narrow));
	tear_down();
}

static void set_up_for_ep(void)
{
	pair_connect(&a, &b);
	rmr = new_rmr_for_ep(&b);
}

TEST(window_for_an_endpoint_has_its_own_range_and_rights)
{
	set_up_for_ep();
	check_access(&a, open_window(&b, rmr, START, SIZE, REMOTE_RIGHTS), b.memory.bytes + START);
	expect_refusal(&a, &b, WRITE, part_of(open_window(&b, rmr, START, SIZE, REMOTE_RIGHTS), -1, 8));
	expect_refusal(&a, &b, READ, part_of(open_window(&b, rmr, START, SIZE, REMOTE_RIGHTS), 1, SIZE));
	expect_refusal(&a, &b, WRITE, open_window(&b, rmr, START, SIZE, DAT_MEM_PRIV_REMOTE_READ_FLAG));

	DAT_RMR_TRIPLET window = open_window(&b, rmr, START, SIZE, REMOTE_RIGHTS);
	CHECK_OK(dat_rmr_free(rmr));
	rmr = new_rmr_for_ep(&b);
	expect_refusal(&a, &b, WRITE, window);
	tear_down();
}

/* Until it is let go, no device can reach a fenced request: the read waits behind a send with no receive. */
static void hold_queue(void)
{
	REQUIRE(traits.sends_wait, "no send waits on this device");
	post_send(&b, MIB, 8, 1);
	post(&b, &a, READ, MIB, 8, 2, 0);
}

static void let_queue_go(void)
{
	post_recv(&a, 2 * MIB, 8, 1);
	expect_received(&a, 1, 8);
	expect_done(&b, 1, 8);
	expect_done(&b, 2, 8);
}

TEST(window_for_an_endpoint_can_be_rebound_without_waiting)
{
	enum { BINDS = 8 };
	set_up_for_ep();
	DAT_RMR_TRIPLET windows[BINDS];
	hold_queue();
	for (uint64_t i = 0; i < BINDS; i++)
		CHECK_OK(try_bind(&b, rmr, START, SIZE, REMOTE_RIGHTS, i, DAT_COMPLETION_BARRIER_FENCE_FLAG,
		                  &windows[i]));
	let_queue_go();
	for (uint64_t i = 0; i < BINDS; i++)
		expect_bind(&b, rmr, i, DAT_RMR_BIND_SUCCESS);
	check_access(&a, windows[BINDS - 1], b.memory.bytes + START);
	expect_refusal(&a, &b, WRITE, windows[BINDS - 2]);
	tear_down();
}

TEST(window_for_an_endpoint_that_is_freed_before_its_bind_never_opens)
{
	set_up_for_ep();
	DAT_RMR_TRIPLET window;
	hold_queue();
	CHECK_OK(
		try_bind(&b, rmr, START, SIZE, REMOTE_RIGHTS, 1, DAT_COMPLETION_BARRIER_FENCE_FLAG, &window));
	DAT_RMR_HANDLE freed = rmr;
	CHECK_OK(dat_rmr_free(rmr));
	rmr = new_rmr_for_ep(&b);
	let_queue_go();
	expect_bind(&b, freed, 1, traits.software ? DAT_RMR_BIND_SUCCESS : DAT_RMR_OPERATION_FAILED);
	if (!traits.software) {
		expect_broken(&b);
		expect_end(&a);
		pair_rejoin(&a, &b);
	}
	expect_refusal(&a, &b, WRITE, window);
	tear_down();
}

TEST(window_for_an_endpoint_outlives_its_connection_only_in_software)
{
	set_up_for_ep();
	DAT_RMR_TRIPLET window = open_window(&b, rmr, START, SIZE, REMOTE_RIGHTS);
	pair_part(&a, &b);
	CHECK_EQ(rmr_param(rmr).lmr_triplet.segment_length, traits.software ? SIZE : 0);
	pair_rejoin(&a, &b);
	if (traits.software)
		check_access(&a, window, b.memory.bytes + START);
	else
		expect_refusal(&a, &b, WRITE, window);
	tear_down();
}

TEST(bind_keeps_its_place_behind_a_waiting_send)
{
	REQUIRE(traits.sends_wait, "no send waits on this device");
	set_up();
	DAT_RMR_HANDLE quiet = new_rmr(&b);
	for (size_t i = 0; i < SIZE_COUNT; i++) {
		note("%zu bytes", sizes[i]);
		DAT_RMR_TRIPLET window, quiet_window;
		post_send(&b, MIB, sizes[i], 1);
		CHECK_OK(try_bind(&b, rmr, START, SIZE, REMOTE_RIGHTS, 2, 0, &window));
		CHECK_OK(try_bind(&b, quiet, 0, 8, REMOTE_RIGHTS, 3, DAT_COMPLETION_SUPPRESS_FLAG,
		                  &quiet_window));
		post_send(&b, MIB, 8, 4);
		expect_quiet(b.request_evd);

		post_recv(&a, MIB, sizes[i], 1);
		post_recv(&a, MIB, 8, 4);
		expect_received(&a, 1, sizes[i]);
		expect_received(&a, 4, 8);
		/* The second send could have carried the keys. */
		check_access(&a, window, b.memory.bytes + START);
		check_access(&a, quiet_window, b.memory.bytes);
		expect_done(&b, 1, sizes[i]);
		expect_bind(&b, rmr, 2, DAT_RMR_BIND_SUCCESS);
		expect_done(&b, 4, 8);
	}
	CHECK_OK(dat_rmr_free(quiet));
	tear_down();
}

static DAT_RMR_TRIPLET bind_behind_a_send(const struct side *side)
{
	REQUIRE(traits.sends_wait, "no send waits on this device");
	DAT_RMR_TRIPLET window;
	post_send(side, 0, 8, 1);
	CHECK_OK(try_bind(side, rmr, START, SIZE, REMOTE_RIGHTS, 2, DAT_COMPLETION_SUPPRESS_FLAG, &window));
	return window;
}

TEST(window_is_closed_until_its_bind_completes_and_if_that_is_flushed)
{
	set_up();
	struct side a2 = sibling_of(&a), b2 = sibling_of(&b);
	pair_join(&a2, &b2);
	DAT_RMR_TRIPLET window = bind_behind_a_send(&b2);
	if (traits.software) /* On a device, the key of a window for the zone works from the call on. */
		expect_refusal(&a, &b, WRITE, window);
	CHECK_FAILS(dat_lmr_free(b.memory.lmr), DAT_INVALID_STATE);

	pair_part(&b2, &a2);
	expect_flushed(&b2, b.request_evd, 1, 2);
	expect_bind(&b, rmr, 2, DAT_RMR_BIND_FAILURE);
	CHECK_EQ(rmr_param(rmr).lmr_triplet.segment_length, 0);
	expect_refusal(&a, &b, WRITE, window);

	CHECK_OK(try_bind(&b2, rmr, START, SIZE, REMOTE_RIGHTS, 3, 0, &window));
	expect_bind(&b, rmr, 3, DAT_RMR_BIND_FAILURE);
	expect_refusal(&a, &b, WRITE, window);
	free_ep(&a2);
	free_ep(&b2);
	CHECK_OK(dat_lmr_free(b.memory.lmr));
	b.memory.lmr = NULL;
	tear_down();
}

TEST(freeing_the_endpoint_drops_a_waiting_bind)
{
	set_up();
	bind_behind_a_send(&b);
	free_ep(&b);
	expect_disconnected(&a);
	CHECK_EQ(rmr_param(rmr).lmr_triplet.segment_length, 0);
	CHECK_OK(dat_lmr_free(b.memory.lmr));
	b.memory.lmr = NULL;
	tear_down();
}

TEST(window_can_be_freed_or_rebound_while_its_bind_waits)
{
	set_up();
	DAT_RMR_TRIPLET of_freed = bind_behind_a_send(&b), latest;
	CHECK_OK(dat_rmr_free(rmr));
	rmr = new_rmr(&b);
	DAT_RMR_TRIPLET replaced = bind_behind_a_send(&b);
	CHECK_OK(try_bind(&b, rmr, START, SIZE, REMOTE_RIGHTS, 3, 0, &latest));
	post_receives(&a, 2);
	for (uint64_t cookie = 0; cookie < 2; cookie++) {
		expect_received(&a, cookie, 8);
		expect_done(&b, 1, 8);
	}
	expect_bind(&b, rmr, 3, DAT_RMR_BIND_SUCCESS);
	expect_refusal(&a, &b, WRITE, of_freed);
	expect_refusal(&a, &b, WRITE, replaced);
	check_access(&a, latest, b.memory.bytes + START);
	tear_down();
}

TEST(graceful_disconnect_finishes_a_waiting_bind)
{
	set_up();
	DAT_RMR_TRIPLET window = bind_behind_a_send(&b);
	CHECK_OK(dat_ep_disconnect(b.ep, DAT_CLOSE_GRACEFUL_FLAG));
	post_recv(&a, 0, 8, 1);
	expect_received(&a, 1, 8);
	expect_done(&b, 1, 8);
	expect_disconnected(&a);
	expect_disconnected(&b);
	pair_rejoin(&a, &b);
	check_access(&a, window, b.memory.bytes + START);
	tear_down();
}

TEST(killed_peer_flushes_a_waiting_bind)
{
	struct peer peer;
	peer_connect(&b, &peer);
	rmr = new_rmr(&b);
	bind_behind_a_send(&b);
	peer_kill(&peer);
	expect_end(&b);
	CHECK(next_completion(b.request_evd).status != DAT_DTO_SUCCESS);
	expect_bind(&b, rmr, 2, DAT_RMR_BIND_FAILURE);
	CHECK_OK(dat_rmr_free(rmr));
	side_close(&b);
}

TEST(region_or_zone_in_use_cannot_be_freed)
{
	set_up();
	DAT_RMR_TRIPLET window = open_window(&b, rmr, START, SIZE, REMOTE_RIGHTS);
	CHECK_RETURNS(dat_lmr_free(b.memory.lmr),
	              ERROR_WORD(DAT_INVALID_STATE, DAT_INVALID_STATE_LMR_IN_USE));
	check_access(&a, window, b.memory.bytes + START);
	transfer(&a, &b, WRITE, 0, SIZE);
	open_window(&b, rmr, 0, 0, 0);
	CHECK_OK(dat_lmr_free(b.memory.lmr));
	b.memory.lmr = NULL;

	pair_part(&a, &b);
	free_ep(&b);
	CHECK_FAILS(dat_pz_free(b.pz), DAT_INVALID_STATE);
	CHECK_FAILS(dat_ia_close(b.ia, DAT_CLOSE_GRACEFUL_FLAG), DAT_INVALID_STATE);
	tear_down();
}

TEST(abrupt_close_takes_windows_in_every_state)
{
	set_up();
	DAT_RMR_HANDLE rmrs[] = {rmr, new_rmr(&b), new_rmr(&b)};
	open_window(&b, rmrs[1], 0, SIZE, REMOTE_RIGHTS);
	if (traits.sends_wait)
		bind_behind_a_send(&b);
	side_abandon(&b);
	expect_end(&a);
	for (size_t i = 0; i < COUNT_OF(rmrs); i++)
		CHECK_FAILS(dat_rmr_free(rmrs[i]), DAT_INVALID_HANDLE);
	side_close(&a);
}

TEST(refused_bind_leaves_the_window_as_it_was)
{
	set_up();
	DAT_RMR_TRIPLET window = open_window(&b, rmr, START, SIZE, REMOTE_RIGHTS), unused;
	DAT_LMR_HANDLE lmr = b.memory.lmr;
	DAT_LMR_TRIPLET range = local_span(&b.memory, 0, 8);
	DAT_RMR_COOKIE cookie = {0};
	DAT_RMR_CONTEXT key;
	CHECK_FAILS(dat_rmr_bind(lmr, lmr, &range, 0, 0, b.ep, cookie, 0, &key), DAT_INVALID_HANDLE);
	CHECK_FAILS(dat_rmr_bind(rmr, rmr, &range, 0, 0, b.ep, cookie, 0, &key), DAT_INVALID_HANDLE);
	CHECK_FAILS(dat_rmr_bind(rmr, a.memory.lmr, &range, 0, 0, b.ep, cookie, 0, &key), DAT_INVALID_HANDLE);
	CHECK_FAILS(dat_rmr_bind(rmr, lmr, &range, 0, 0, a.ep, cookie, 0, &key), DAT_INVALID_HANDLE);
	CHECK_FAILS(dat_rmr_bind(rmr, lmr, NULL, 0, 0, b.ep, cookie, 0, &key), DAT_INVALID_PARAMETER);
	CHECK_FAILS(dat_rmr_bind(rmr, lmr, &range, 0x8000, 0, b.ep, cookie, 0, &key), DAT_INVALID_PARAMETER);
	CHECK_FAILS(dat_rmr_bind(rmr, lmr, &range, 0, 2, b.ep, cookie, 0, &key), DAT_INVALID_PARAMETER);
	CHECK_FAILS(dat_rmr_bind(rmr, lmr, &range, 0, 0, b.ep, cookie, 0x8000, &key), DAT_INVALID_PARAMETER);
	CHECK_FAILS(dat_rmr_bind(rmr, lmr, &range, 0, 0, b.ep, cookie, 0, NULL), DAT_INVALID_PARAMETER);
	range.lmr_context++;
	CHECK_FAILS(dat_rmr_bind(rmr, lmr, &range, 0, 0, b.ep, cookie, 0, &key), DAT_INVALID_PARAMETER);
	CHECK_FAILS(try_bind(&b, rmr, MEMORY_SIZE - 7, 8, 0, 0, 0, &unused), DAT_INVALID_PARAMETER);
	CHECK_FAILS(try_bind(&b, rmr, (size_t)-1, 8, 0, 0, 0, &unused), DAT_INVALID_PARAMETER);

	struct side other = sibling_of(&b);
	CHECK_FAILS(try_bind(&other, rmr, 0, 8, 0, 0, 0, &unused), DAT_INVALID_STATE);
	free_ep(&other);
	other = b;
	other.memory = new_region(&b, b.memory.bytes, 8, DAT_MEM_PRIV_LOCAL_READ_FLAG);
	CHECK_FAILS(try_bind(&other, rmr, 0, 8, REMOTE_RIGHTS, 0, 0, &unused), DAT_PRIVILEGES_VIOLATION);
	CHECK_OK(dat_lmr_free(other.memory.lmr));
	CHECK_OK(dat_pz_create(b.ia, &other.pz));
	other.memory = new_region(&other, b.memory.bytes, 8, ALL_RIGHTS);
	CHECK_FAILS(try_bind(&other, rmr, 0, 8, REMOTE_RIGHTS, 0, 0, &unused), DAT_PROTECTION_VIOLATION);
	CHECK_OK(dat_lmr_free(other.memory.lmr));
	CHECK_OK(dat_pz_free(other.pz));
	check_access(&a, window, b.memory.bytes + START);

	if (traits.sends_wait) {
		for (uint64_t i = 0; i < QUEUE_DEPTH; i++)
			post_send(&b, 0, 8, i);
		CHECK_FAILS(try_bind(&b, rmr, 0, 8, 0, 0, 0, &unused), DAT_INSUFFICIENT_RESOURCES);
		pair_part(&b, &a);
		expect_flushed(&b, b.request_evd, 0, QUEUE_DEPTH);
	}
	CHECK_EQ(rmr_param(rmr).rmr_context, window.rmr_context);
	tear_down();
}

static DAT_RETURN bind_status, send_status;

static void try_to_bind(struct side *side)
{
	DAT_RMR_TRIPLET window;
	bind_status = try_bind(side, rmr, START, SIZE, REMOTE_RIGHTS, 1, 0, &window);
}

static void try_to_send(struct side *side)
{
	send_status = try_send(side, 0, 8, 1, 0);
}

TEST(bind_that_loses_the_last_place_to_another_thread_leaves_the_window_as_it_was)
{
	REQUIRE(traits.sends_wait, "a send that finds no receive does not wait");
	pair_open(&a, &b);
	DAT_EP_ATTR attributes = usual_ep_attributes();
	attributes.max_request_dtos = 2;
	replace_ep(&b, attributes);
	pair_join(&a, &b);
	rmr = new_rmr(&b);
	for (unsigned round = 0; round < rounds(1000); round++) {
		DAT_RMR_TRIPLET window = open_window(&b, rmr, START, SIZE, REMOTE_RIGHTS);
		post_send(&b, 0, 8, 0);
		race(try_to_bind, &b, try_to_send, &b);
		CHECK((bind_status == DAT_SUCCESS) != (send_status == DAT_SUCCESS));
		if (bind_status != DAT_SUCCESS)
			CHECK_EQ(rmr_param(rmr).rmr_context, window.rmr_context);

		unsigned sends = send_status == DAT_SUCCESS ? 2 : 1;
		post_receives(&a, sends);
		for (unsigned i = 0; i < sends; i++) {
			expect_received(&a, i, 8);
			expect_done(&b, i, 8);
		}
		if (bind_status == DAT_SUCCESS)
			expect_bind(&b, rmr, 1, DAT_RMR_BIND_SUCCESS);
	}
	tear_down();
}

TEST(other_calls_refuse_bad_arguments)
{
	set_up();
	DAT_RMR_HANDLE freed = new_rmr(&b);
	DAT_RMR_PARAM param;
	CHECK_OK(dat_rmr_free(freed));
	CHECK_FAILS(dat_rmr_free(freed), DAT_INVALID_HANDLE);
	CHECK_FAILS(dat_rmr_query(freed, DAT_RMR_FIELD_ALL, &param), DAT_INVALID_HANDLE);
	CHECK_FAILS(dat_rmr_query(rmr, DAT_RMR_FIELD_ALL + 1, &param), DAT_INVALID_PARAMETER);
	CHECK_FAILS(dat_rmr_query(rmr, DAT_RMR_FIELD_ALL, NULL), DAT_INVALID_PARAMETER);
	CHECK_FAILS(dat_rmr_create(b.ep, &freed), DAT_INVALID_HANDLE);
	CHECK_FAILS(dat_rmr_create(b.pz, NULL), DAT_INVALID_PARAMETER);
	CHECK_FAILS(dat_rmr_create_for_ep(NULL, &freed), DAT_INVALID_HANDLE);
	CHECK_FAILS(dat_rmr_create_for_ep(b.pz, NULL), DAT_INVALID_PARAMETER);
	tear_down();
}

static DAT_RETURN try_read_to(DAT_RMR_TRIPLET window, uint64_t cookie)
{
	DAT_RMR_TRIPLET remote = remote_span(&a.memory, 0, window.segment_length);
	return dat_ep_post_rdma_read_to_rmr(b.ep, &window, cookie_of(cookie), &remote, 0);
}

static void read_into_new_bindings(void)
{
	for (size_t i = 0; i < SIZE_COUNT; i++) {
		note("%zu bytes", sizes[i]);
		fill(a.memory.bytes, sizes[i], i);
		DAT_RMR_TRIPLET window;
		CHECK_OK(try_bind(&b, rmr, START, sizes[i], REMOTE_RIGHTS, 0, DAT_COMPLETION_SUPPRESS_FLAG,
		                  &window));
		CHECK_OK(try_read_to(window, i));
		DAT_EVENT event = expect_done(&b, i, sizes[i]);
		CHECK_EQ(event.event_data.dto_completion_event_data.operation, DAT_DTO_RDMA_READ);
		check_filled(b.memory.bytes + START, sizes[i], i);
	}
}

TEST(read_lands_in_a_window_that_was_bound_just_before)
{
	set_up();
	read_into_new_bindings();
	tear_down();
}

TEST(read_lands_in_a_window_for_the_endpoint)
{
	set_up_for_ep();
	read_into_new_bindings();
	tear_down();
}

static void expect_local_refusal(DAT_RETURN posted)
{
	CHECK_OK(posted);
	expect_completion(&b, b.request_evd, 0, DAT_DTO_ERR_LOCAL_PROTECTION);
	expect_end(&a);
	expect_end(&b);
	check_filled(b.memory.bytes, MEMORY_SIZE, 2);
	pair_rejoin(&a, &b);
}

TEST(read_into_a_window_needs_its_key_range_and_right)
{
	set_up();
	fill(a.memory.bytes, MEMORY_SIZE, 1);
	fill(b.memory.bytes, MEMORY_SIZE, 2);
	for (size_t i = 0; i < SIZE_COUNT; i++) {
		note("%zu bytes", sizes[i]);
		DAT_RMR_TRIPLET window = open_window(&b, rmr, START, sizes[i], REMOTE_RIGHTS);
		/* A device may check each packet as it comes, so there the first has to be at fault. */
		expect_local_refusal(
			try_read_to(part_of(window, traits.software ? 1 : -1, window.segment_length), 0));
		DAT_LMR_TRIPLET as_segment = {window.virtual_address, window.segment_length,
		                              window.rmr_context};
		if (traits.software)
			expect_local_refusal(try_post(&b, READ, 1, &as_segment,
			                              remote_span(&a.memory, 0, sizes[i]), 0, 0));
		expect_local_refusal(
			try_read_to(open_window(&b, rmr, START, sizes[i], DAT_MEM_PRIV_READ_FLAG), 0));
		expect_local_refusal(try_read_to(window, 0));
	}
	DAT_RMR_TRIPLET any = {0};
	CHECK_FAILS(dat_ep_post_rdma_read_to_rmr(rmr, &any, cookie_of(0), &any, 0), DAT_INVALID_HANDLE);
	CHECK_FAILS(dat_ep_post_rdma_read_to_rmr(b.ep, NULL, cookie_of(0), &any, 0), DAT_INVALID_PARAMETER);
	CHECK_FAILS(dat_ep_post_rdma_read_to_rmr(b.ep, &any, cookie_of(0), NULL, 0), DAT_INVALID_PARAMETER);
	CHECK_FAILS(dat_ep_post_rdma_read_to_rmr(b.ep, &any, cookie_of(0), &any, 0x8000),
	            DAT_INVALID_PARAMETER);
	DAT_RMR_TRIPLET window = open_window(&b, rmr, START, SIZE, REMOTE_RIGHTS);
	pair_part(&a, &b);
	CHECK_OK(try_read_to(window, 0));
	expect_flushed(&b, b.request_evd, 0, 1);
	tear_down();
}
