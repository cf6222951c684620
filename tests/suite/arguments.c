/* Every call refuses bad handles and arguments, and changes nothing when it does. */
#include "harness/suite.h"

/* One live object of each kind, in `b`; `a` has an established connection to it, and a pending request. */
static struct world {
	struct side a, b, caller;
	DAT_HANDLE live[DAT_HANDLE_TYPE_CSP];
	DAT_EP_HANDLE spare_ep, reserved_ep;
} world;

#define IA world.live[DAT_HANDLE_TYPE_IA]
#define PZ world.live[DAT_HANDLE_TYPE_PZ]
#define LMR world.live[DAT_HANDLE_TYPE_LMR]
#define EVD world.live[DAT_HANDLE_TYPE_EVD]
#define CNO world.live[DAT_HANDLE_TYPE_CNO]
#define EP world.live[DAT_HANDLE_TYPE_EP]
#define PSP world.live[DAT_HANDLE_TYPE_PSP]
#define RSP world.live[DAT_HANDLE_TYPE_RSP]
#define CR world.live[DAT_HANDLE_TYPE_CR]
#define SRQ world.live[DAT_HANDLE_TYPE_SRQ]

/* Valid arguments, and room for results that must never come. */
static DAT_EP_ATTR attributes;
static DAT_SRQ_ATTR srq_attributes = {.max_recv_dtos = 4, .max_recv_iov = 1};
static DAT_EVENT software_event = {.event_number = DAT_SOFTWARE_EVENT};
static DAT_CONN_QUAL free_qualifier;
static DAT_IA_ADDRESS_PTR address = (DAT_IA_ADDRESS_PTR)&world.a.address;
static DAT_LMR_TRIPLET local;
static DAT_RMR_TRIPLET remote;
static DAT_DTO_COOKIE cookie;
static struct {
	DAT_HANDLE handle;
	DAT_EVENT event;
	DAT_COUNT count;
	DAT_CONN_QUAL qualifier;
	DAT_UINT64 counters[DCNT_IA_ALL_COUNTERS];
	struct region region;
} out;

static void set_up(void)
{
	pair_connect(&world.a, &world.b);
	attributes = usual_ep_attributes();
	local = local_span(&world.b.memory, 0, 8);
	remote = remote_span(&world.a.memory, 0, 8);
	IA = world.b.ia;
	PZ = world.b.pz;
	LMR = world.b.memory.lmr;
	EP = world.b.ep;
	EVD = new_evd(&world.b, 4, DAT_EVD_SOFTWARE_FLAG);
	CHECK_OK(dat_cno_create(IA, DAT_OS_WAIT_PROXY_AGENT_NULL, &CNO));
	CHECK_OK(dat_srq_create(IA, PZ, &srq_attributes, &SRQ));
	world.spare_ep = sibling_of(&world.b).ep;
	world.reserved_ep = sibling_of(&world.b).ep;

	struct side probes[] = {world.b, world.b};
	start_listening(&probes[0]);
	start_listening(&probes[1]);
	start_listening(&world.b);
	stop_listening(&probes[0]);
	stop_listening(&probes[1]);
	free_qualifier = probes[0].qualifier;
	CHECK_OK(dat_rsp_create(IA, probes[1].qualifier, world.reserved_ep, world.b.cr_evd, &RSP));
	PSP = world.b.psp;
	world.caller = sibling_of(&world.a);
	start_connecting(&world.caller, &world.b);
	CR = expect_connection_request(&world.b);
}

/* Everything still works, and the graceful close shows that no refused call made an object. */
static void tear_down(void)
{
	check_traffic(&world.a, &world.b);
	CHECK_OK(dat_cr_reject(CR, 0, NULL));
	expect_connection_event(&world.caller, DAT_CONNECTION_EVENT_PEER_REJECTED);
	free_ep(&world.caller);
	CHECK_OK(dat_rsp_free(RSP));
	CHECK_OK(dat_ep_free(world.reserved_ep));
	CHECK_EQ(ep_state(&(struct side){.ep = world.spare_ep}), DAT_EP_STATE_UNCONNECTED);
	CHECK_OK(dat_ep_free(world.spare_ep));
	CHECK_OK(dat_srq_free(SRQ));
	expect_empty(EVD);
	CHECK_OK(dat_evd_free(EVD));
	CHECK_OK(dat_cno_free(CNO));
	pair_close(&world.a, &world.b);
}

#define BAD_HANDLE(call) CHECK_FAILS(call, DAT_INVALID_HANDLE)
#define BAD_ARGUMENT(call) CHECK_FAILS(call, DAT_INVALID_PARAMETER)

static void use_as_ia(DAT_HANDLE bad)
{
	BAD_HANDLE(dat_ia_query(bad, &out.handle, 0, NULL, 0, NULL));
	BAD_HANDLE(dat_ia_close(bad, DAT_CLOSE_ABRUPT_FLAG));
	BAD_HANDLE(dat_pz_create(bad, &out.handle));
	BAD_HANDLE(try_register(bad, PZ, world.b.memory.bytes, 8, ALL_RIGHTS, &out.region));
	BAD_HANDLE(dat_lmr_sync_rdma_read(bad, &local, 1));
	BAD_HANDLE(dat_lmr_sync_rdma_write(bad, &local, 1));
	BAD_HANDLE(dat_evd_create(bad, 4, NULL, DAT_EVD_DTO_FLAG, &out.handle));
	BAD_HANDLE(dat_cno_create(bad, DAT_OS_WAIT_PROXY_AGENT_NULL, &out.handle));
	BAD_HANDLE(dat_ep_create(bad, PZ, world.b.recv_evd, world.b.request_evd, world.b.connect_evd, NULL,
	                         &out.handle));
	BAD_HANDLE(dat_ep_create_with_srq(bad, PZ, world.b.recv_evd, world.b.request_evd, world.b.connect_evd,
	                                  SRQ, &attributes, &out.handle));
	BAD_HANDLE(dat_psp_create(bad, free_qualifier, world.b.cr_evd, 0, &out.handle));
	BAD_HANDLE(dat_psp_create_any(bad, &out.qualifier, world.b.cr_evd, 0, &out.handle));
	BAD_HANDLE(dat_rsp_create(bad, free_qualifier, world.spare_ep, world.b.cr_evd, &out.handle));
	BAD_HANDLE(dat_srq_create(bad, PZ, &srq_attributes, &out.handle));
}

static void use_as_pz(DAT_HANDLE bad)
{
	BAD_HANDLE(dat_pz_query(bad, DAT_PZ_FIELD_ALL, &(DAT_PZ_PARAM){0}));
	BAD_HANDLE(dat_pz_free(bad));
	BAD_HANDLE(try_register(IA, bad, world.b.memory.bytes, 8, ALL_RIGHTS, &out.region));
	BAD_HANDLE(dat_srq_create(IA, bad, &srq_attributes, &out.handle));
	if (bad)
		BAD_HANDLE(dat_ep_create(IA, bad, world.b.recv_evd, world.b.request_evd, world.b.connect_evd,
		                         NULL, &out.handle));
}

static void use_as_lmr(DAT_HANDLE bad)
{
	BAD_HANDLE(dat_lmr_query(bad, DAT_LMR_FIELD_ALL, &(DAT_LMR_PARAM){0}));
	BAD_HANDLE(dat_lmr_free(bad));
}

/* These need an EVD that takes a certain stream. */
static void use_as_stream(DAT_HANDLE bad)
{
	BAD_HANDLE(dat_psp_create(IA, free_qualifier, bad, 0, &out.handle));
	BAD_HANDLE(dat_psp_create_any(IA, &out.qualifier, bad, 0, &out.handle));
	BAD_HANDLE(dat_rsp_create(IA, free_qualifier, world.spare_ep, bad, &out.handle));
	if (!bad)
		return;
	BAD_HANDLE(dat_ep_create(IA, PZ, bad, world.b.request_evd, world.b.connect_evd, NULL, &out.handle));
	BAD_HANDLE(dat_ep_create(IA, PZ, world.b.recv_evd, bad, world.b.connect_evd, NULL, &out.handle));
	BAD_HANDLE(dat_ep_create(IA, PZ, world.b.recv_evd, world.b.request_evd, bad, NULL, &out.handle));
}

static void use_as_evd(DAT_HANDLE bad)
{
	BAD_HANDLE(dat_evd_query(bad, DAT_EVD_FIELD_ALL, &(DAT_EVD_PARAM){0}));
	BAD_HANDLE(dat_evd_dequeue(bad, &out.event));
	BAD_HANDLE(dat_evd_wait(bad, 0, 1, &out.event, &out.count));
	BAD_HANDLE(dat_evd_post_se(bad, &software_event));
	BAD_HANDLE(dat_evd_resize(bad, 8));
	BAD_HANDLE(dat_evd_modify_cno(bad, CNO));
	BAD_HANDLE(dat_evd_enable(bad));
	BAD_HANDLE(dat_evd_disable(bad));
	BAD_HANDLE(dat_evd_set_unwaitable(bad));
	BAD_HANDLE(dat_evd_clear_unwaitable(bad));
	BAD_HANDLE(dat_evd_free(bad));
	use_as_stream(bad);
}

static void use_as_cno(DAT_HANDLE bad)
{
	BAD_HANDLE(dat_cno_query(bad, DAT_CNO_FIELD_ALL, &(DAT_CNO_PARAM){0}));
	BAD_HANDLE(dat_cno_wait(bad, 0, &out.handle));
	BAD_HANDLE(dat_cno_modify_agent(bad, DAT_OS_WAIT_PROXY_AGENT_NULL));
	BAD_HANDLE(dat_cno_free(bad));
	if (!bad)
		return;
	BAD_HANDLE(dat_evd_modify_cno(EVD, bad));
	BAD_HANDLE(dat_evd_create(IA, 4, bad, DAT_EVD_DTO_FLAG, &out.handle));
}

static void use_as_ep(DAT_HANDLE bad)
{
	BAD_HANDLE(dat_ep_query(bad, DAT_EP_FIELD_ALL, &(DAT_EP_PARAM){0}));
	BAD_HANDLE(dat_ep_modify(bad, DAT_EP_FIELD_PZ_HANDLE, &(DAT_EP_PARAM){.pz_handle = PZ}));
	BAD_HANDLE(dat_ep_get_status(bad, &(DAT_EP_STATE){0}, NULL, NULL));
	BAD_HANDLE(dat_ep_connect(bad, address, free_qualifier, DAT_TIMEOUT_INFINITE, 0, NULL, 0, 0));
	BAD_HANDLE(dat_ep_dup_connect(bad, EP, DAT_TIMEOUT_INFINITE, 0, NULL, 0));
	BAD_HANDLE(dat_ep_dup_connect(world.spare_ep, bad, DAT_TIMEOUT_INFINITE, 0, NULL, 0));
	BAD_HANDLE(dat_ep_disconnect(bad, DAT_CLOSE_ABRUPT_FLAG));
	BAD_HANDLE(dat_ep_post_recv(bad, 1, &local, cookie, 0));
	for (enum op op = SEND; op <= COMPARE_SWAP; op++)
		BAD_HANDLE(try_post(&(struct side){.ep = bad}, op, 1, &local, remote, 0, 0));
	BAD_HANDLE(dat_ib_post_send_ud(bad, 1, &local, &(DAT_IB_ADDR_HANDLE){0}, cookie, 0));
	BAD_HANDLE(dat_ib_ud_cm_free(bad, cookie));
	BAD_HANDLE(dat_ib_ud_ah_free(bad, &(DAT_IB_ADDR_HANDLE){0}));
	BAD_HANDLE(dat_ep_reset(bad));
	BAD_HANDLE(dat_ep_free(bad));
	BAD_HANDLE(dat_cr_accept(CR, bad, 0, NULL));
	if (bad)
		BAD_HANDLE(dat_rsp_create(IA, free_qualifier, bad, world.b.cr_evd, &out.handle));
}

static void use_as_psp(DAT_HANDLE bad)
{
	BAD_HANDLE(dat_psp_query(bad, DAT_PSP_FIELD_ALL, &(DAT_PSP_PARAM){0}));
	BAD_HANDLE(dat_psp_free(bad));
}

static void use_as_rsp(DAT_HANDLE bad)
{
	BAD_HANDLE(dat_rsp_query(bad, DAT_RSP_FIELD_ALL, &(DAT_RSP_PARAM){0}));
	BAD_HANDLE(dat_rsp_free(bad));
}

static void use_as_cr(DAT_HANDLE bad)
{
	BAD_HANDLE(dat_cr_query(bad, DAT_CR_FIELD_ALL, &(DAT_CR_PARAM){0}));
	BAD_HANDLE(dat_cr_accept(bad, world.spare_ep, 0, NULL));
	BAD_HANDLE(dat_cr_reject(bad, 0, NULL));
}

static void use_as_srq(DAT_HANDLE bad)
{
	BAD_HANDLE(dat_srq_query(bad, DAT_SRQ_FIELD_ALL, &(DAT_SRQ_PARAM){0}));
	BAD_HANDLE(dat_srq_post_recv(bad, 1, &local, cookie));
	BAD_HANDLE(dat_srq_resize(bad, 8));
	BAD_HANDLE(dat_srq_free(bad));
	BAD_HANDLE(dat_ep_create_with_srq(IA, PZ, world.b.recv_evd, world.b.request_evd, world.b.connect_evd,
	                                  bad, &attributes, &out.handle));
}

static void (*const use_as[COUNT_OF(world.live)])(DAT_HANDLE bad) = {
	[DAT_HANDLE_TYPE_IA] = use_as_ia,   [DAT_HANDLE_TYPE_PZ] = use_as_pz,
	[DAT_HANDLE_TYPE_LMR] = use_as_lmr, [DAT_HANDLE_TYPE_EVD] = use_as_evd,
	[DAT_HANDLE_TYPE_CNO] = use_as_cno, [DAT_HANDLE_TYPE_EP] = use_as_ep,
	[DAT_HANDLE_TYPE_PSP] = use_as_psp, [DAT_HANDLE_TYPE_RSP] = use_as_rsp,
	[DAT_HANDLE_TYPE_CR] = use_as_cr,   [DAT_HANDLE_TYPE_SRQ] = use_as_srq,
};

static void use_as_anything(DAT_HANDLE bad)
{
	for (size_t type = 0; type < COUNT_OF(world.live); type++)
		if (use_as[type])
			use_as[type](bad);
	BAD_HANDLE(dat_set_consumer_context(bad, cookie));
	BAD_HANDLE(dat_get_consumer_context(bad, &(DAT_CONTEXT){0}));
	BAD_HANDLE(dat_get_handle_type(bad, &(DAT_HANDLE_TYPE){0}));
	BAD_HANDLE(dat_ib_query_counters(bad, 0, out.counters, false));
}

TEST(every_handle_has_its_type_and_its_own_context)
{
	set_up();
	for (size_t type = 0; type < COUNT_OF(world.live); type++) {
		if (!world.live[type])
			continue;
		note("type %zu", type);
		DAT_HANDLE_TYPE reported;
		CHECK_OK(dat_get_handle_type(world.live[type], &reported));
		CHECK_EQ(reported, type);
		DAT_CONTEXT context = cookie_of(1);
		CHECK_OK(dat_get_consumer_context(world.live[type], &context));
		CHECK_EQ(context.as_64, 0);
		CHECK_OK(dat_set_consumer_context(world.live[type], cookie_of(~type)));
		CHECK_OK(dat_get_consumer_context(world.live[type], &context));
		CHECK_EQ(context.as_64, ~type);
	}
	tear_down();
}

TEST(null_handle_is_refused)
{
	set_up();
	use_as_anything(NULL);
	tear_down();
}

TEST(handle_of_another_type_is_refused)
{
	set_up();
	for (size_t wanted = 0; wanted < COUNT_OF(world.live); wanted++)
		for (size_t given = 0; given < COUNT_OF(world.live); given++)
			if (given != wanted && world.live[given] && use_as[wanted]) {
				note("type %zu for type %zu", given, wanted);
				use_as[wanted](world.live[given]);
			}
	use_as_stream(EVD);
	tear_down();
}

TEST(freed_handle_is_refused)
{
	set_up();
	struct world kept = world;
	set_up();
	struct world freed = world;
	tear_down();
	world = kept;
	for (size_t type = 0; type < COUNT_OF(world.live); type++) {
		note("type %zu", type);
		use_as_anything(freed.live[type]);
	}
	tear_down();
}

TEST(objects_of_another_adapter_are_refused)
{
	set_up();
	BAD_HANDLE(try_register(IA, world.a.pz, world.b.memory.bytes, 8, ALL_RIGHTS, &out.region));
	BAD_HANDLE(dat_srq_create(IA, world.a.pz, &srq_attributes, &out.handle));
	BAD_HANDLE(dat_ep_create(IA, world.a.pz, world.b.recv_evd, world.b.request_evd, world.b.connect_evd,
	                         NULL, &out.handle));
	BAD_HANDLE(dat_cr_accept(CR, world.caller.ep, 0, NULL));
	tear_down();
}

TEST(missing_place_for_a_result_is_refused)
{
	set_up();
	BAD_ARGUMENT(dat_ia_open(options.adapter, 8, &(DAT_EVD_HANDLE){NULL}, NULL));
	BAD_ARGUMENT(dat_ia_open(options.adapter, 8, NULL, &out.handle));
	BAD_ARGUMENT(dat_ia_query(IA, NULL, DAT_IA_FIELD_ALL, NULL, 0, NULL));
	BAD_ARGUMENT(dat_ia_query(IA, NULL, 0, NULL, DAT_PROVIDER_FIELD_ALL, NULL));
	BAD_ARGUMENT(dat_get_consumer_context(EP, NULL));
	BAD_ARGUMENT(dat_get_handle_type(EP, NULL));
	BAD_ARGUMENT(dat_pz_create(IA, NULL));
	BAD_ARGUMENT(dat_pz_query(PZ, DAT_PZ_FIELD_ALL, NULL));
	BAD_ARGUMENT(dat_lmr_create(IA, DAT_MEM_TYPE_VIRTUAL,
	                            (DAT_REGION_DESCRIPTION){.for_va = world.b.memory.bytes}, 8, PZ,
	                            ALL_RIGHTS, DAT_VA_TYPE_VA, NULL, NULL, NULL, NULL, NULL));
	BAD_ARGUMENT(dat_lmr_query(LMR, DAT_LMR_FIELD_ALL, NULL));
	BAD_ARGUMENT(dat_evd_create(IA, 4, NULL, DAT_EVD_DTO_FLAG, NULL));
	BAD_ARGUMENT(dat_evd_query(EVD, DAT_EVD_FIELD_ALL, NULL));
	post_software_event(EVD, 1);
	BAD_ARGUMENT(dat_evd_dequeue(EVD, NULL));
	BAD_ARGUMENT(dat_evd_wait(EVD, 0, 1, NULL, &out.count));
	BAD_ARGUMENT(dat_evd_wait(EVD, 0, 1, &out.event, NULL));
	CHECK_EQ(drain(EVD), 1);
	BAD_ARGUMENT(dat_cno_create(IA, DAT_OS_WAIT_PROXY_AGENT_NULL, NULL));
	BAD_ARGUMENT(dat_cno_query(CNO, DAT_CNO_FIELD_ALL, NULL));
	BAD_ARGUMENT(dat_cno_wait(CNO, 0, NULL));
	BAD_ARGUMENT(try_new_ep(&world.b, NULL, NULL));
	BAD_ARGUMENT(dat_ep_create_with_srq(IA, PZ, world.b.recv_evd, world.b.request_evd,
	                                    world.b.connect_evd, SRQ, &attributes, NULL));
	BAD_ARGUMENT(dat_ep_query(EP, DAT_EP_FIELD_ALL, NULL));
	BAD_ARGUMENT(dat_psp_create(IA, free_qualifier, world.b.cr_evd, 0, NULL));
	BAD_ARGUMENT(dat_psp_create_any(IA, NULL, world.b.cr_evd, 0, &out.handle));
	BAD_ARGUMENT(dat_psp_create_any(IA, &out.qualifier, world.b.cr_evd, 0, NULL));
	BAD_ARGUMENT(dat_psp_query(PSP, DAT_PSP_FIELD_ALL, NULL));
	BAD_ARGUMENT(dat_rsp_create(IA, free_qualifier, world.spare_ep, world.b.cr_evd, NULL));
	BAD_ARGUMENT(dat_rsp_query(RSP, DAT_RSP_FIELD_ALL, NULL));
	BAD_ARGUMENT(dat_cr_query(CR, DAT_CR_FIELD_ALL, NULL));
	BAD_ARGUMENT(dat_srq_create(IA, PZ, &srq_attributes, NULL));
	BAD_ARGUMENT(dat_srq_query(SRQ, DAT_SRQ_FIELD_ALL, NULL));
	tear_down();
}

TEST(bad_argument_to_an_object_call_is_refused)
{
	set_up();
	BAD_ARGUMENT(dat_ia_open(NULL, 8, &(DAT_EVD_HANDLE){NULL}, &out.handle));
	BAD_ARGUMENT(dat_ia_open(options.adapter, 0, &(DAT_EVD_HANDLE){NULL}, &out.handle));
	BAD_ARGUMENT(dat_ia_close(IA, 7));
	BAD_ARGUMENT(try_register(IA, PZ, NULL, 8, ALL_RIGHTS, &out.region));
	BAD_ARGUMENT(try_register(IA, PZ, world.b.memory.bytes, SIZE_MAX, ALL_RIGHTS, &out.region));

	BAD_ARGUMENT(dat_evd_create(IA, 0, NULL, DAT_EVD_DTO_FLAG, &out.handle));
	BAD_ARGUMENT(dat_evd_create(IA, -1, NULL, DAT_EVD_DTO_FLAG, &out.handle));
	BAD_ARGUMENT(dat_evd_create(IA, 4, NULL, DAT_EVD_ASYNC_FLAG | DAT_EVD_CR_FLAG, &out.handle));
	BAD_ARGUMENT(dat_evd_resize(EVD, 0));
	BAD_ARGUMENT(dat_evd_wait(EVD, 0, 0, &out.event, &out.count));
	BAD_ARGUMENT(dat_evd_wait(EVD, 0, 1000, &out.event, &out.count));
	BAD_ARGUMENT(dat_evd_post_se(EVD, NULL));
	BAD_ARGUMENT(dat_evd_post_se(EVD, &(DAT_EVENT){.event_number = DAT_DTO_COMPLETION_EVENT}));

	BAD_ARGUMENT(dat_ep_create(IA, PZ, NULL, world.b.request_evd, world.b.connect_evd, &attributes,
	                           &out.handle));
	BAD_ARGUMENT(
		dat_ep_create(IA, PZ, world.b.recv_evd, NULL, world.b.connect_evd, &attributes, &out.handle));
	attributes.recv_completion_flags = DAT_COMPLETION_SUPPRESS_FLAG;
	BAD_ARGUMENT(try_new_ep(&world.b, &attributes, &out.handle));
	BAD_ARGUMENT(dat_ep_modify(world.spare_ep, DAT_EP_FIELD_PZ_HANDLE, NULL));
	BAD_ARGUMENT(dat_psp_create(IA, free_qualifier, world.b.cr_evd, 7, &out.handle));
	BAD_ARGUMENT(dat_srq_create(IA, PZ, NULL, &out.handle));
	BAD_ARGUMENT(
		dat_srq_create(IA, PZ, &(DAT_SRQ_ATTR){.max_recv_dtos = -1, .max_recv_iov = 1}, &out.handle));
	tear_down();
}

TEST(bad_argument_to_a_connection_call_is_refused)
{
	set_up();
	const DAT_TIMEOUT never = DAT_TIMEOUT_INFINITE;
	BAD_ARGUMENT(dat_ep_connect(world.spare_ep, address, free_qualifier, 0, 0, NULL, 0, 0));
	BAD_ARGUMENT(dat_ep_connect(world.spare_ep, address, free_qualifier, never, -1, &out, 0, 0));
	BAD_ARGUMENT(dat_ep_connect(world.spare_ep, address, free_qualifier, never, 4, NULL, 0, 0));
	CHECK_FAILS(
		dat_ep_connect(world.spare_ep, address, free_qualifier, never, 0, NULL, DAT_QOS_PREMIUM, 0),
		DAT_MODEL_NOT_SUPPORTED);
	CHECK_FAILS(dat_ep_connect(world.spare_ep, address, free_qualifier, never, 0, NULL, 0,
	                           DAT_CONNECT_MULTIPATH_REQUIRED_FLAG),
	            DAT_MODEL_NOT_SUPPORTED);
	CHECK(dat_ep_connect(world.spare_ep, NULL, free_qualifier, never, 0, NULL, 0, 0) != DAT_SUCCESS);
	CHECK_FAILS(dat_ep_connect(world.spare_ep, &(struct sockaddr){.sa_family = AF_APPLETALK},
	                           free_qualifier, never, 0, NULL, 0, 0),
	            DAT_INVALID_ADDRESS);
	CHECK_FAILS(dat_ep_connect(EP, address, free_qualifier, never, 0, NULL, 0, 0), DAT_INVALID_STATE);
	BAD_ARGUMENT(dat_cr_accept(CR, world.spare_ep, -1, &out));
	BAD_ARGUMENT(dat_cr_accept(CR, world.spare_ep, 4, NULL));
	BAD_ARGUMENT(dat_cr_reject(CR, 4, NULL));
	BAD_ARGUMENT(dat_ep_disconnect(EP, 7));
	tear_down();
}

TEST(bad_argument_to_a_post_is_refused)
{
	set_up();
	for (enum op op = SEND; op <= READ; op++) {
		BAD_ARGUMENT(try_post(&world.b, op, 1, NULL, remote, 0, 0));
		BAD_ARGUMENT(try_post(&world.b, op, -1, &local, remote, 0, 0));
	}
	BAD_ARGUMENT(dat_ep_post_rdma_write(EP, 1, &local, cookie, NULL, 0));
	BAD_ARGUMENT(dat_ep_post_rdma_read(EP, 1, &local, cookie, NULL, 0));
	BAD_ARGUMENT(dat_ep_post_recv(EP, 1, NULL, cookie, 0));
	BAD_ARGUMENT(dat_ep_post_recv(EP, -1, &local, cookie, 0));
	BAD_ARGUMENT(dat_srq_post_recv(SRQ, 1, NULL, cookie));
	BAD_ARGUMENT(dat_srq_post_recv(SRQ, -1, &local, cookie));
	if (has_feature(&world.b, DAT_IB_ATTR_FETCH_AND_ADD)) {
		DAT_LMR_TRIPLET too_short = local_span(&world.b.memory, 0, 4);
		BAD_ARGUMENT(dat_ib_post_fetch_and_add(EP, 1, NULL, cookie, &remote, 0));
		BAD_ARGUMENT(dat_ib_post_cmp_and_swap(EP, 0, 1, &local, cookie, NULL, 0));
		CHECK(dat_ib_post_fetch_and_add(EP, 1, &too_short, cookie, &remote, 0) != DAT_SUCCESS);
	}
	tear_down();
}
