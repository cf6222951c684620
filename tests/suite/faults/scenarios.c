#include "scenarios.h"

#include "harness/window.h"

#include <dapple.h>

static DAT_TIMEOUT timeout_us;
static uint64_t started_us;
static uint8_t *allocated;

static bool works(DAT_RETURN status)
{
	bool late = now_us() - started_us >= timeout_us; /* Asking a daemon can time out. */
	if (status != DAT_SUCCESS && !a_call_has_failed() && !late)
		CHECK_OK(status);
	if (status != DAT_SUCCESS)
		CHECK_FAILS(status, DAT_INSUFFICIENT_RESOURCES);
	return status == DAT_SUCCESS;
}

static void ignore(void *unused, DAT_EVD_HANDLE evd)
{
	(void)unused;
	(void)evd;
}

static bool make_evd(const struct side *side, DAT_CNO_HANDLE cno, DAT_EVD_FLAGS flags, DAT_EVD_HANDLE *evd)
{
	return works(dat_evd_create(side->ia, 4, cno, flags, evd)) && works(dat_evd_resize(*evd, 16));
}

static bool try_open(struct side *side, DAT_SERVICE_TYPE service)
{
	DAT_IA_HANDLE ia;
	DAT_RETURN status = dat_ia_open(options.adapter, 8, &side->async_evd, &ia);
	bool unloadable = a_call_has_failed() && DAT_GET_TYPE(status) == DAT_PROVIDER_NOT_FOUND;
	if (unloadable || !works(status))
		return false;
	side->ia = ia;
	memcpy(&side->address, ia_attributes(side).ia_address_ptr, sizeof(struct sockaddr));
	DAT_CNO_HANDLE cno;
	DAT_SRQ_HANDLE srq;
	DAT_EP_ATTR attributes = usual_ep_attributes();
	attributes.service_type = service;
	return works(dat_pz_create(ia, &side->pz)) &&
	       works(dat_cno_create(ia, (DAT_OS_WAIT_PROXY_AGENT){NULL, ignore}, &cno)) &&
	       make_evd(side, NULL, DAT_EVD_CR_FLAG, &side->cr_evd) &&
	       make_evd(side, cno, DAT_EVD_CONNECTION_FLAG, &side->connect_evd) &&
	       make_evd(side, NULL, DAT_EVD_DTO_FLAG, &side->request_evd) &&
	       make_evd(side, NULL, DAT_EVD_DTO_FLAG, &side->recv_evd) &&
	       works(try_register(ia, side->pz, side->memory.bytes, MEMORY_SIZE, ALL_RIGHTS,
	                          &side->memory)) &&
	       works(dat_srq_create(ia, side->pz, &(DAT_SRQ_ATTR){4, 1, 0}, &srq)) &&
	       works(dat_srq_resize(srq, 64)) && works(try_new_ep(side, &attributes, &side->ep)) &&
	       works(dat_ep_modify(side->ep, DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS,
	                           &(DAT_EP_PARAM){.ep_attr.max_recv_dtos = 2 * QUEUE_DEPTH}));
}

static bool try_listen(struct side *side)
{
	return works(dat_psp_create_any(side->ia, &side->qualifier, side->cr_evd, 0, &side->psp));
}

static bool try_reserve(struct side *side)
{
	if (!try_listen(side))
		return false;
	stop_listening(side);
	DAT_RSP_HANDLE rsp;
	bool reserved = works(dat_rsp_create(side->ia, side->qualifier, side->ep, side->cr_evd, &rsp));
	CHECK_EQ(ep_state(side), reserved ? DAT_EP_STATE_RESERVED : DAT_EP_STATE_UNCONNECTED);
	return reserved;
}

/* An endpoint that the provider has made. */
static bool try_furnish(struct side *side, DAT_CR_HANDLE cr)
{
	DAT_CR_PARAM request;
	CHECK_OK(dat_cr_query(cr, DAT_CR_FIELD_ALL, &request));
	side->ep = request.local_ep_handle;
	DAT_EP_PARAM parts = {.pz_handle = side->pz,
	                      .recv_evd_handle = side->recv_evd,
	                      .request_evd_handle = side->request_evd,
	                      .connect_evd_handle = side->connect_evd};
	return works(dat_ep_modify(side->ep,
	                           DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_RECV_EVD_HANDLE |
	                                   DAT_EP_FIELD_REQUEST_EVD_HANDLE | DAT_EP_FIELD_CONNECT_EVD_HANDLE,
	                           &parts));
}

static bool try_join(struct side *a, struct side *b, unsigned established, DAT_EVENT *answer)
{
	if (!works(try_connect(a, b, timeout_us, 0, NULL)))
		return false;
	DAT_EVENT request;
	bool arrived;
	EVENTUALLY((arrived = dat_evd_dequeue(b->cr_evd, &request) == DAT_SUCCESS) ||
	           dat_evd_dequeue(a->connect_evd, answer) == DAT_SUCCESS);
	if (!arrived)
		return false;
	DAT_CR_HANDLE cr = request.event_data.cr_arrival_event_data.cr_handle;
	if ((!b->ep && !try_furnish(b, cr)) || !works(dat_cr_accept(cr, b->ep, 0, NULL)))
		return false;
	*answer = next_event(a->connect_evd);
	return next_event(b->connect_evd).event_number == established && answer->event_number == established;
}

static bool try_transfer(const struct side *a, const struct side *b, enum op op, size_t size)
{
	static uint64_t pattern;
	fill((op == READ ? b : a)->memory.bytes, size, ++pattern);
	DAT_LMR_TRIPLET local = local_span(&a->memory, 0, size);
	if ((op == SEND && !works(try_recv(b, 0, size, 0))) ||
	    !works(try_post(a, op, 1, &local, remote_span(&b->memory, 0, size), 0, 0))) {
		CHECK_OK(dat_ep_disconnect(a->ep, DAT_CLOSE_ABRUPT_FLAG));
		return false;
	}
	bool done = next_completion(a->request_evd).status == DAT_DTO_SUCCESS;
	if (op == SEND)
		done &= next_completion(b->recv_evd).status == DAT_DTO_SUCCESS;
	if (done)
		check_filled((op == READ ? a : b)->memory.bytes, size, pattern);
	return done;
}

bool use_a_connection(struct side *a, struct side *b)
{
	DAT_EVENT answer;
	if (!try_open(a, DAT_SERVICE_TYPE_RC) || !try_open(b, DAT_SERVICE_TYPE_RC) || !try_reserve(b) ||
	    !try_join(a, b, DAT_CONNECTION_EVENT_ESTABLISHED, &answer))
		return false;
	bool moved = true;
	const size_t lengths[] = {8, 20 * KIB, 200 * KIB};
	for (size_t i = 0; i < COUNT_OF(lengths); i++)
		for (enum op op = SEND; op <= READ; op++)
			moved = moved && try_transfer(a, b, op, lengths[i]);
	if (moved)
		CHECK_OK(dat_ep_disconnect(a->ep, DAT_CLOSE_GRACEFUL_FLAG));
	expect_end(a);
	expect_end(b);
	expect_empty(a->connect_evd);
	expect_empty(b->connect_evd);
	return moved;
}

bool use_datagrams(struct side *a, struct side *b)
{
	const DAT_SERVICE_TYPE datagrams = (DAT_SERVICE_TYPE)DAT_IB_SERVICE_TYPE_UD;
	DAT_EVENT answer;
	if (!try_open(a, datagrams) || !try_open(b, datagrams) || !try_listen(b) ||
	    !try_join(a, b, DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED, &answer))
		return false;
	DAT_IB_ADDR_HANDLE address = extension_data(&answer).remote_ah;
	DAT_LMR_TRIPLET local = local_span(&a->memory, 0, 200);
	return works(try_recv(b, 0, KIB, 0)) &&
	       works(dat_ib_post_send_ud(a->ep, 1, &local, &address, cookie_of(0), 0)) &&
	       next_completion(a->request_evd).status == DAT_DTO_SUCCESS;
}

static bool try_window(const struct side *a, const struct side *b)
{
	DAT_RMR_HANDLE rmr;
	DAT_RMR_TRIPLET window;
	DAT_LMR_TRIPLET local = local_span(&a->memory, 0, 8);
	return works(dat_rmr_create(b->pz, &rmr)) &&
	       works(try_bind(b, rmr, 0, 8, ALL_RIGHTS, 0, 0, &window)) &&
	       next_event(b->request_evd).event_data.rmr_completion_event_data.status ==
	               DAT_RMR_BIND_SUCCESS &&
	       works(try_post(a, FETCH_ADD, 1, &local, window, 0, 0)) &&
	       next_completion(a->request_evd).status == DAT_DTO_SUCCESS;
}

/* Queues grow as they fill. */
static bool try_many_receives(const struct side *side)
{
	for (unsigned i = 0; i < 100; i++)
		if (!works(try_recv(side, 0, 8, i)))
			return false;
	return true;
}

bool use_the_rarer_calls(struct side *a, struct side *b)
{
	enum { SIZE = 64 * 1024 };
	DAT_FD fd;
	DAT_CNO_HANDLE cno;
	allocated = dapple_mem_alloc(SIZE);
	if (!allocated) {
		CHECK(a_call_has_failed());
		return false;
	}
	if (!try_open(a, DAT_SERVICE_TYPE_RC) || !try_open(b, DAT_SERVICE_TYPE_RC) ||
	    !works(dat_cno_fd_create(a->ia, &fd, &cno)) ||
	    !works(try_register(b->ia, b->pz, allocated, SIZE, ALL_RIGHTS, &b->memory)) ||
	    !works(dat_psp_create_any(b->ia, &b->qualifier, b->cr_evd, DAT_PSP_PROVIDER_FLAG, &b->psp)))
		return false;
	DAT_EVENT answer;
	b->ep = NULL;
	return try_join(a, b, DAT_CONNECTION_EVENT_ESTABLISHED, &answer) && try_transfer(a, b, WRITE, SIZE) &&
	       try_transfer(a, b, READ, SIZE) && try_window(a, b) && try_many_receives(a);
}

static bool live_once(scenario *run)
{
	static uint8_t memory[2][MEMORY_SIZE];
	struct side a = {.memory.bytes = memory[0]}, b = {.memory.bytes = memory[1]};
	struct usage before = usage_now();
	started_us = now_us();
	bool complete = run(&a, &b);
	if (a.ia)
		CHECK_OK(dat_ia_close(a.ia, DAT_CLOSE_ABRUPT_FLAG));
	if (b.ia)
		CHECK_OK(dat_ia_close(b.ia, DAT_CLOSE_ABRUPT_FLAG));
	dapple_mem_free(allocated);
	allocated = NULL;
	expect_released(before);
	return complete;
}

static void set_timeouts(DAT_TIMEOUT microseconds)
{
	timeout_us = microseconds;
	configure("DAPPLE_PEER_TIMEOUT_MS", microseconds / 1000);
}

void fail_each_call(scenario *run, bool persistent, void (*after_each)(void))
{
	configure("DAPPLE_CONNECT_RETRY_MS", 0);
	set_timeouts(options.moment_us);
	unsigned nth = 1, spoiled = 0;
	for (bool finished = false; !finished;) {
		note("failing call %u", nth);
		plan_fault(nth, persistent);
		bool complete = live_once(run), failed = a_call_has_failed();
		plan_fault(0, false);
		if (after_each)
			after_each();
		spoiled += failed && !complete;
		finished = !failed && complete;
		nth += failed;
		/* Without a failure, it is a busy machine that has run into a timeout. */
		CHECK(failed || complete || timeout_us < options.patience_us);
		set_timeouts(failed ? options.moment_us : 2 * timeout_us);
	}
	report("failed each of %u calls; %u runs were cut short", nth - 1, spoiled);
	CHECK(spoiled > 10); /* Else these are not the wrapped copies. */
}
