/* usage: dat12_test ADAPTER. Each structure and error that libdat translates, as a program for DAT 1.2 sees
 * it. */
#include "modern_end.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <dat/dat_registry.h>
#include <string.h>

#define OK(call) assert_int_equal(call, DAT_SUCCESS)
#define FAILS(call, type, subtype) assert_int_equal(call, DAT_CLASS_ERROR | (type) | (subtype))
#define BAD_ARGUMENT(call, number) FAILS(call, DAT_INVALID_PARAMETER, DAT_INVALID_ARG##number)
#define SAME assert_int_equal
#define TEST(name) static void name(void **state __attribute__((unused)))

#define BEYOND_32_BITS ((UINT64_C(1) << 32) + 8)
#define COOKIE ((DAT_DTO_COOKIE){.as_64 = 0x1122334455667788})

/* The library must write nothing past the end of 1.2's structure, which is often the shorter. */
#define GUARDED(type, name)                                                                                  \
	struct {                                                                                             \
		type value;                                                                                  \
		uint64_t guard[16];                                                                          \
	} name; /* NOLINT(bugprone-macro-parentheses): a declaration. */                                     \
	memset(&(name), 0x5A, sizeof(name))
#define INTACT(name)                                                                                         \
	for (size_t word = 0; word < 16; word++)                                                             \
	SAME((name).guard[word], 0x5A5A5A5A5A5A5A5A)

static char *adapter;
static DAT_IA_HANDLE ia;
static DAT_PZ_HANDLE pz;
static DAT_EVD_HANDLE requests;
static DAT_PSP_HANDLE psp;
static DAT_CONN_QUAL qualifier;
static DAT_IA_ADDRESS_PTR address;
static DAT_LMR_HANDLE lmr;
static DAT_LMR_CONTEXT local_key;
static DAT_RMR_CONTEXT remote_key;
static char memory[4096];
static struct end {
	DAT_EVD_HANDLE connection, completions;
	DAT_EP_HANDLE ep;
} active, passive;

static DAT_RETURN register_memory(DAT_MEM_PRIV_FLAGS rights, DAT_LMR_HANDLE *handle)
{
	return dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){.for_va = memory},
	                      sizeof memory, pz, rights, handle, &local_key, &remote_key, NULL, NULL);
}

static void open_end(struct end *end)
{
	OK(dat_evd_create(ia, 8, DAT_HANDLE_NULL, DAT_EVD_CONNECTION_FLAG, &end->connection));
	OK(dat_evd_create(ia, 64, DAT_HANDLE_NULL, DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG,
	                  &end->completions));
	OK(dat_ep_create(ia, pz, end->completions, end->completions, end->connection, NULL, &end->ep));
}

static int set_up(void **state __attribute__((unused)))
{
	DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
	DAT_IA_ATTR attributes;
	memset(memory, 0, sizeof memory);
	OK(dat_ia_open(adapter, 8, &async, &ia));
	OK(dat_ia_query(ia, NULL, DAT_IA_FIELD_IA_ADDRESS_PTR, &attributes, 0, NULL));
	address = attributes.ia_address_ptr;
	OK(dat_pz_create(ia, &pz));
	OK(register_memory(DAT_MEM_PRIV_ALL_FLAG, &lmr));
	OK(dat_evd_create(ia, 8, DAT_HANDLE_NULL, DAT_EVD_CR_FLAG, &requests));
	OK(dat_psp_create_any(ia, &qualifier, requests, DAT_PSP_CONSUMER_FLAG, &psp));
	open_end(&active);
	open_end(&passive);
	return 0;
}

static int tear_down(void **state __attribute__((unused)))
{
	return dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG) != DAT_SUCCESS;
}

static DAT_EVENT_DATA expect(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number)
{
	GUARDED(DAT_EVENT, event);
	DAT_COUNT remaining;
	OK(dat_evd_wait(evd, 60000000, 1, &event.value, &remaining));
	INTACT(event);
	SAME(event.value.event_number, number);
	assert_ptr_equal(event.value.evd_handle, evd);
	return event.value.event_data;
}

static void expect_done(const struct end *end, DAT_VLEN length)
{
	DAT_DTO_COMPLETION_EVENT_DATA done =
		expect(end->completions, DAT_DTO_COMPLETION_EVENT).dto_completion_event_data;
	assert_ptr_equal(done.ep_handle, end->ep);
	SAME(done.user_cookie.as_64, COOKIE.as_64);
	SAME(done.status, DAT_DTO_SUCCESS);
	SAME(done.transfered_length, length);
}

static DAT_CR_HANDLE expect_request(void)
{
	DAT_CR_ARRIVAL_EVENT_DATA arrival =
		expect(requests, DAT_CONNECTION_REQUEST_EVENT).cr_arrival_event_data;
	assert_ptr_equal(arrival.sp_handle.psp_handle, psp);
	assert_non_null(arrival.local_ia_address_ptr);
	SAME(arrival.conn_qual, qualifier);
	return arrival.cr_handle;
}

static DAT_CR_HANDLE request(void)
{
	OK(dat_ep_connect(active.ep, address, qualifier, DAT_TIMEOUT_INFINITE, 0, NULL, DAT_QOS_BEST_EFFORT,
	                  0));
	return expect_request();
}

static void join(void)
{
	OK(dat_cr_accept(request(), passive.ep, 6, "hello"));
	DAT_CONNECTION_EVENT_DATA data =
		expect(active.connection, DAT_CONNECTION_EVENT_ESTABLISHED).connect_event_data;
	assert_ptr_equal(data.ep_handle, active.ep);
	assert_true(data.private_data_size >= 6);
	assert_string_equal(data.private_data, "hello");
	expect(passive.connection, DAT_CONNECTION_EVENT_ESTABLISHED);
}

static DAT_LMR_TRIPLET local(size_t offset, DAT_VLEN length)
{
	return (DAT_LMR_TRIPLET){local_key, 0xBAD, (uintptr_t)memory + offset, length};
}

TEST(adapter_and_provider_attributes)
{
	GUARDED(DAT_IA_ATTR, limits);
	GUARDED(DAT_PROVIDER_ATTR, provider);
	OK(dat_ia_query(ia, NULL, DAT_IA_FIELD_ALL, &limits.value, DAT_PROVIDER_FIELD_ALL, &provider.value));
	INTACT(limits);
	INTACT(provider);
	assert_in_range(strlen(limits.value.adapter_name), 1, DAT_NAME_MAX_LENGTH - 1);
	assert_true(limits.value.max_lmr_block_size > UINT32_MAX);
	assert_in_range(limits.value.max_message_size, 1 << 20, UINT32_MAX);
	SAME(limits.value.max_rdma_size, limits.value.max_message_size);
	assert_in_range(limits.value.max_rmrs, 1000, INT32_MAX);
	assert_in_range(limits.value.max_iov_segments_per_rdma_write, 1, 32);
	assert_in_range(limits.value.num_transport_attr, 0, 100);
	for (DAT_COUNT i = 0; i < limits.value.num_transport_attr; i++)
		assert_memory_equal(limits.value.transport_attr[i].name, "DA", 2);
	assert_in_range(limits.value.num_vendor_attr, 0, 100);
	SAME(provider.value.dapl_version_major, 1);
	SAME(provider.value.dapl_version_minor, 2);
	assert_in_range(provider.value.completion_flags_supported, 1, 0x1F);
	SAME(provider.value.srq_supported, DAT_TRUE);
	assert_in_range(provider.value.num_provider_specific_attr, 1, 100);
	assert_memory_equal(provider.value.provider_specific_attr->name, "DA", 2);
	BAD_ARGUMENT(dat_ia_query(ia, NULL, DAT_IA_FIELD_ALL, NULL, 0, NULL), 4);
	BAD_ARGUMENT(dat_ia_query(ia, NULL, 0, NULL, DAT_PROVIDER_FIELD_ALL, NULL), 6);
}

TEST(endpoint_attributes_and_masks)
{
	DAT_EP_ATTR given = {.max_message_size = 70000,
	                     .max_rdma_size = 80000,
	                     .max_recv_dtos = 11,
	                     .max_request_dtos = 12,
	                     .max_recv_iov = 2,
	                     .max_request_iov = 3,
	                     .max_rdma_read_in = 4,
	                     .max_rdma_read_out = 5,
	                     .srq_soft_hw = DAT_HW_DEFAULT,
	                     .max_rdma_read_iov = 1,
	                     .max_rdma_write_iov = 3};
	DAT_EP_HANDLE ep, other;
	OK(dat_ep_create(ia, pz, active.completions, passive.completions, active.connection, &given, &ep));
	GUARDED(DAT_EP_PARAM, param);
	OK(dat_ep_query(ep, DAT_EP_FIELD_ALL, &param.value));
	INTACT(param);
	assert_ptr_equal(param.value.ia_handle, ia);
	SAME(param.value.ep_state, DAT_EP_STATE_UNCONNECTED);
	assert_ptr_equal(param.value.pz_handle, pz);
	assert_ptr_equal(param.value.request_evd_handle, passive.completions);
	assert_null(param.value.srq_handle);
	SAME(param.value.ep_attr.max_message_size, 70000);
	SAME(param.value.ep_attr.max_rdma_size, 80000);
	assert_memory_equal(&param.value.ep_attr.max_recv_dtos, &given.max_recv_dtos, 6 * sizeof(DAT_COUNT));

	/* In 2.0 this bit would mean the request EVD. */
	param.value.connect_evd_handle = passive.connection;
	param.value.request_evd_handle = active.completions;
	param.value.ep_attr.max_recv_dtos = 13;
	OK(dat_ep_modify(ep, DAT_EP_FIELD_CONNECT_EVD_HANDLE | DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS,
	                 &param.value));
	OK(dat_ep_query(ep, DAT_EP_FIELD_ALL, &param.value));
	assert_ptr_equal(param.value.connect_evd_handle, passive.connection);
	assert_ptr_equal(param.value.request_evd_handle, passive.completions);
	SAME(param.value.ep_attr.max_recv_dtos, 13);

	BAD_ARGUMENT(dat_ep_query(ep, 0x800, &param.value), 2);
	BAD_ARGUMENT(dat_ep_query(ep, DAT_EP_FIELD_ALL, NULL), 3);
	given.max_message_size = BEYOND_32_BITS;
	BAD_ARGUMENT(dat_ep_create(ia, pz, active.completions, active.completions, active.connection, &given,
	                           &other),
	             6);
}

TEST(region_parameters)
{
	GUARDED(DAT_LMR_PARAM, param);
	OK(dat_lmr_query(lmr, DAT_LMR_FIELD_ALL, &param.value));
	INTACT(param);
	assert_ptr_equal(param.value.region_desc.for_va, memory);
	SAME(param.value.mem_priv, DAT_MEM_PRIV_ALL_FLAG);
	SAME(param.value.lmr_context, local_key);
	SAME(param.value.rmr_context, remote_key);
	SAME(param.value.registered_size, sizeof memory);
	SAME(param.value.registered_address, (uintptr_t)memory);
	BAD_ARGUMENT(dat_lmr_query(lmr, DAT_LMR_FIELD_ALL + 1, &param.value), 2);

	DAT_LMR_TRIPLET segments[] = {local(0, 8), local(100, 8)};
	OK(dat_lmr_sync_rdma_read(ia, segments, 2));
	OK(dat_lmr_sync_rdma_write(ia, segments, 2));
	BAD_ARGUMENT(dat_lmr_sync_rdma_write(ia, NULL, 2), 2);

	DAT_LMR_HANDLE other;
	BAD_ARGUMENT(register_memory(0x4000, &other), 6);
	BAD_ARGUMENT(register_memory(DAT_MEM_PRIV_ALL_FLAG, NULL), 7);
}

TEST(transfers)
{
	join();
	strcpy(memory, "one two three");
	DAT_LMR_TRIPLET from[] = {local(8, 5), local(3, 4)}, to[] = {local(100, 2), local(200, 50)};
	OK(dat_ep_post_recv(passive.ep, 2, to, COOKIE, 0));
	OK(dat_ep_post_send(active.ep, 2, from, COOKIE, 0));
	expect_done(&active, 9);
	expect_done(&passive, 9);
	assert_string_equal(memory + 100, "th");
	assert_string_equal(memory + 200, "ree two");

	/* The peer's length is only a bound, and may need all 64 bits. */
	DAT_RMR_TRIPLET remote = {remote_key, 0xBAD, (uintptr_t)memory + 300, UINT64_C(1) << 32};
	OK(dat_ep_post_rdma_write(active.ep, 2, from, COOKIE, &remote, 0));
	expect_done(&active, 9);
	remote.segment_length = 9;
	DAT_LMR_TRIPLET back = local(400, 9);
	OK(dat_ep_post_rdma_read(active.ep, 1, &back, COOKIE, &remote, 0));
	expect_done(&active, 9);
	assert_string_equal(memory + 400, "three two");
}

TEST(wrong_posts)
{
	join();
	static DAT_LMR_TRIPLET many[1000];
	DAT_LMR_TRIPLET huge = local(0, BEYOND_32_BITS), small = local(0, 8);
	FAILS(dat_ep_post_send(active.ep, 1, &huge, COOKIE, 0), DAT_LENGTH_ERROR, 0);
	BAD_ARGUMENT(dat_ep_post_send(active.ep, 1000, many, COOKIE, 0), 2);
	BAD_ARGUMENT(dat_ep_post_recv(active.ep, -1, many, COOKIE, 0), 2);
	BAD_ARGUMENT(dat_ep_post_send(active.ep, 1, NULL, COOKIE, 0), 3);
	BAD_ARGUMENT(dat_ep_post_rdma_write(active.ep, 1, &small, COOKIE, NULL, 0), 5);
	FAILS(dat_ep_post_send(DAT_HANDLE_NULL, 1, &small, COOKIE, 0), DAT_INVALID_HANDLE,
	      DAT_INVALID_HANDLE_EP);
}

TEST(window_is_bound_by_key_alone)
{
	join();
	DAT_RMR_HANDLE rmr;
	DAT_RMR_CONTEXT key;
	DAT_LMR_TRIPLET range = local(64, 16), source = local(0, 4), huge = local(0, BEYOND_32_BITS),
			wrong = range;
	const DAT_MEM_PRIV_FLAGS rights = DAT_MEM_PRIV_REMOTE_WRITE_FLAG;
	wrong.lmr_context ^= 0x40000000;
	OK(dat_rmr_create(pz, &rmr));
	BAD_ARGUMENT(dat_rmr_bind(rmr, NULL, rights, passive.ep, COOKIE, 0, &key), 2);
	BAD_ARGUMENT(dat_rmr_bind(rmr, &wrong, rights, passive.ep, COOKIE, 0, &key), 2);
	BAD_ARGUMENT(dat_rmr_bind(rmr, &range, 0x4000, passive.ep, COOKIE, 0, &key), 3);
	BAD_ARGUMENT(dat_rmr_bind(rmr, &range, rights, passive.ep, COOKIE, 0x4000, &key), 6);
	BAD_ARGUMENT(dat_rmr_bind(rmr, &range, rights, passive.ep, COOKIE, 0, NULL), 7);
	FAILS(dat_rmr_bind(rmr, &huge, rights, passive.ep, COOKIE, 0, &key), DAT_LENGTH_ERROR, 0);
	OK(dat_rmr_bind(rmr, &range, rights, passive.ep, COOKIE, 0, &key));
	DAT_RMR_BIND_COMPLETION_EVENT_DATA bound =
		expect(passive.completions, DAT_RMR_BIND_COMPLETION_EVENT).rmr_completion_event_data;
	assert_ptr_equal(bound.rmr_handle, rmr);
	SAME(bound.status, DAT_RMR_BIND_SUCCESS);

	GUARDED(DAT_RMR_PARAM, param);
	OK(dat_rmr_query(rmr, DAT_RMR_FIELD_ALL, &param.value));
	INTACT(param);
	range.pad = 0;
	assert_memory_equal(&param.value.lmr_triplet, &range, sizeof range);
	SAME(param.value.mem_priv, rights);
	SAME(param.value.rmr_context, key);

	strcpy(memory, "abc");
	OK(dat_ep_post_rdma_write(active.ep, 1, &source, COOKIE,
	                          &(DAT_RMR_TRIPLET){key, 0, range.virtual_address, 4}, 0));
	expect_done(&active, 4);
	OK(dat_ep_post_recv(passive.ep, 0, NULL, COOKIE,
	                    0)); /* A message after it shows that it has landed. */
	OK(dat_ep_post_send(active.ep, 0, NULL, COOKIE, 0));
	expect_done(&passive, 0);
	assert_string_equal(memory + 64, "abc");
}

TEST(shared_receive_queue)
{
	DAT_SRQ_HANDLE srq;
	DAT_SRQ_PARAM param;
	DAT_EP_PARAM ep_param;
	OK(dat_srq_create(ia, pz, &(DAT_SRQ_ATTR){8, 1, DAT_SRQ_LW_DEFAULT}, &srq));
	OK(dat_srq_query(srq, DAT_SRQ_FIELD_ALL, &param));
	SAME(param.srq_state, DAT_SRQ_STATE_OPERATIONAL);
	OK(dat_ep_query(passive.ep, DAT_EP_FIELD_ALL, &ep_param));
	ep_param.ep_attr.max_recv_iov = 1;
	OK(dat_ep_create_with_srq(ia, pz, passive.completions, passive.completions, passive.connection, srq,
	                          &ep_param.ep_attr, &passive.ep));
	join();
	DAT_LMR_TRIPLET from = local(0, 5), to = local(100, 50);
	OK(dat_srq_post_recv(srq, 1, &to, COOKIE));
	OK(dat_ep_post_send(active.ep, 1, &from, COOKIE, 0));
	expect_done(&passive, 5);
	FAILS(dat_srq_free(srq), DAT_INVALID_STATE, DAT_INVALID_STATE_SRQ_IN_USE);
}

static void agent(DAT_PVOID data __attribute__((unused)), DAT_EVD_HANDLE evd __attribute__((unused)))
{
}

TEST(software_events_and_notification)
{
	DAT_EVD_HANDLE evd;
	GUARDED(DAT_EVENT, event);
	OK(dat_evd_create(ia, 4, DAT_HANDLE_NULL, DAT_EVD_SOFTWARE_FLAG, &evd));
	SAME(DAT_GET_TYPE(dat_evd_dequeue(evd, &event.value)), DAT_QUEUE_EMPTY);
	OK(dat_evd_post_se(
		evd, &(DAT_EVENT){DAT_SOFTWARE_EVENT, .event_data.software_event_data.pointer = memory}));
	BAD_ARGUMENT(dat_evd_dequeue(evd, NULL), 2);
	OK(dat_evd_dequeue(evd, &event.value));
	INTACT(event);
	assert_ptr_equal(event.value.event_data.software_event_data.pointer, memory);

	DAT_CNO_HANDLE cno;
	GUARDED(DAT_CNO_PARAM, param);
	OK(dat_cno_create(ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
	OK(dat_cno_query(cno, DAT_CNO_FIELD_ALL, &param.value));
	assert_null(param.value.agent.proxy_agent_func);
	OK(dat_cno_modify_agent(cno, (DAT_OS_WAIT_PROXY_AGENT){memory, agent}));
	OK(dat_cno_query(cno, DAT_CNO_FIELD_AGENT, &param.value));
	INTACT(param);
	assert_ptr_equal(param.value.ia_handle, ia);
	assert_ptr_equal(param.value.agent.instance_data, memory);
	assert_ptr_equal(param.value.agent.proxy_agent_func, agent);
}

TEST(reject_has_no_private_data)
{
	OK(dat_cr_reject(request()));
	expect(active.connection, DAT_CONNECTION_EVENT_PEER_REJECTED);
}

TEST(error_codes)
{
	DAT_HANDLE_TYPE type;
	DAT_IA_HANDLE other;
	DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
	FAILS(dat_srq_free(DAT_HANDLE_NULL), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_SRQ);
	FAILS(dat_get_handle_type(DAT_HANDLE_NULL, &type), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE1);
	FAILS(dat_pz_free(pz), DAT_INVALID_STATE, DAT_INVALID_STATE_PZ_IN_USE);
	FAILS(dat_ia_open("nonesuch", 8, &async, &other), DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED);
	SAME(dat_registry_add_provider(&(DAT_PROVIDER){0}, &(DAT_PROVIDER_INFO){0}), DAT_NOT_IMPLEMENTED);
}

TEST(talks_to_2_0_in_the_same_process)
{
	strcpy(memory, "from 1.2");
	DAT_LMR_TRIPLET from = local(0, 9), to = local(100, 50);
	OK(dat_ep_post_recv(passive.ep, 1, &to, COOKIE, 0));
	modern_connect(adapter, address, qualifier);
	OK(dat_cr_accept(expect_request(), passive.ep, 0, NULL));
	expect(passive.connection, DAT_CONNECTION_EVENT_ESTABLISHED);
	modern_greet(to.virtual_address, remote_key); /* In iWARP, the caller speaks first. */
	expect_done(&passive, 8);
	assert_string_equal(memory + 100, "from 2.0");
	OK(dat_ep_post_send(passive.ep, 1, &from, COOKIE, 0));
	assert_string_equal(modern_receive(), "from 1.2");
	expect_done(&passive, 9);
	modern_close();
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		CASE(adapter_and_provider_attributes),
		CASE(endpoint_attributes_and_masks),
		CASE(region_parameters),
		CASE(transfers),
		CASE(wrong_posts),
		CASE(window_is_bound_by_key_alone),
		CASE(shared_receive_queue),
		CASE(software_events_and_notification),
		CASE(reject_has_no_private_data),
		CASE(error_codes),
		CASE(talks_to_2_0_in_the_same_process),
	};
	adapter = argv[1];
	return argc != 2 || cmocka_run_group_tests(tests, NULL, NULL);
}
