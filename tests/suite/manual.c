/* Holds the table in docs/calls.md against the adapter: its attributes, and what its calls do. */
#include "harness/suite.h"
#include "harness/window.h"

#include <dapple.h>
#include <dat2/dat_registry.h>
#include <fnmatch.h>

/* Built in, because the suite also runs where the source is out of reach. */
#define EMBED(name, path)                                                                                    \
	__asm__(".pushsection .data\n" #name ": .incbin \"" ROOT "/" path "\"\n.byte 0\n.popsection");       \
	extern char name[] __attribute__((visibility("hidden"))) /* NOLINT(bugprone-macro-parentheses) */

EMBED(page, "docs/calls.md");
EMBED(symbol_map, "src/registry/libdat2.map");

static struct side a, b;
static DAT_IA_ATTR adapter;

/*
 * A probe makes a row's calls on `a`, and returns whether they work. It fails if an attribute says otherwise,
 * or if they are refused in any way but the documented one. It need not free what it makes.
 */
static bool works(DAT_RETURN status, bool announced)
{
	CHECK_FAILS(status, announced ? DAT_SUCCESS : DAT_MODEL_NOT_SUPPORTED);
	return announced;
}

static bool probe_basics(void)
{
	for (enum op op = SEND; op <= READ; op++)
		transfer(&a, &b, op, 0, KIB);
	return true;
}

static bool probe_windows(void)
{
	DAT_RMR_HANDLE rmr;
	if (!works(dat_rmr_create(a.pz, &rmr), adapter.max_rmrs > 0))
		return false;
	DAT_RMR_TRIPLET near = open_window(&a, rmr, 0, 8, REMOTE_RIGHTS);
	DAT_RMR_TRIPLET far = open_window(&b, new_rmr(&b), 0, 8, REMOTE_RIGHTS);
	CHECK_OK(dat_ep_post_rdma_read_to_rmr(a.ep, &near, cookie_of(0), &far, 0));
	expect_done(&a, 0, 8);
	return true;
}

static bool probe_endpoint_windows(void)
{
	bool announced = provider_attributes(&a).rmr_scope_supported == DAT_RMR_SCOPE_ANY;
	DAT_RMR_HANDLE rmr;
	DAT_RMR_CONTEXT key = b.memory.remote_key;
	if (works(dat_rmr_create_for_ep(b.pz, &rmr), announced))
		key = open_window(&b, rmr, 0, 8, REMOTE_RIGHTS).rmr_context;
	post_recv(&b, 0, 8, 0);
	if (works(dat_ep_post_send_with_invalidate(a.ep, 0, NULL, cookie_of(0), 0, DAT_TRUE, key), announced))
		expect_done(&a, 0, 0);
	return announced;
}

static DAT_RETURN try_region(DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION description, DAT_VA_TYPE va_type)
{
	DAT_LMR_HANDLE lmr;
	return dat_lmr_create(a.ia, type, description, KIB, a.pz, ALL_RIGHTS, va_type, &lmr, NULL, NULL, NULL,
	                      NULL);
}

static bool type_works(DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION description)
{
	return works(try_region(type, description, DAT_VA_TYPE_VA),
	             provider_attributes(&a).lmr_mem_types_supported & type);
}

static bool probe_memory_types(void)
{
	static char name[DAT_LMR_COOKIE_SIZE];
	return type_works(DAT_MEM_TYPE_LMR, (DAT_REGION_DESCRIPTION){.for_lmr_handle = a.memory.lmr}) &&
	       type_works(DAT_MEM_TYPE_SHARED_VIRTUAL,
	                  (DAT_REGION_DESCRIPTION){.for_shared_memory = {a.memory.bytes, &name}});
}

static bool probe_offsets(void)
{
	uint8_t *aligned = a.memory.bytes + -(uintptr_t)a.memory.bytes % (size_t)getpagesize();
	DAT_REGION_DESCRIPTION memory = {.for_va = aligned};
	return works(try_region(DAT_MEM_TYPE_VIRTUAL, memory, DAT_VA_TYPE_ZB), adapter.zb_supported);
}

static bool probe_descriptor(void)
{
	DAT_FD fd;
	DAT_CNO_HANDLE cno;
	DAT_EVD_HANDLE evd;
	CHECK_OK(dat_cno_fd_create(a.ia, &fd, &cno));
	CHECK_FAILS(dat_cno_trigger(cno, &evd), DAT_QUEUE_EMPTY);
	return true;
}

static bool probe_common(void)
{
	bool announced = has_feature(&a, "DAPPLE_COMMON_SERVICE_POINTS");
	struct sockaddr_in6 address = a.address;
	address.sin6_port = 0;
	DAT_CSP_HANDLE csp;
	DAT_CSP_PARAM param = {.address_ptr = (DAT_IA_ADDRESS_PTR)&address};
	side_enter(&a);
	if (works(dat_csp_create(a.ia, &(DAT_COMM){address.sin6_family, SOCK_STREAM, 0}, param.address_ptr,
	                         a.cr_evd, &csp),
	          announced))
		CHECK_OK(dat_csp_query(csp, DAT_CSP_FIELD_ALL, &param));
	return works(
		dat_ep_common_connect(sibling_of(&a).ep, param.address_ptr, DAT_TIMEOUT_INFINITE, 0, NULL),
		announced);
}

static bool probe_hand_off(void)
{
	start_listening(&b);
	struct side model = sibling_of(&a), answer = sibling_of(&b);
	start_connecting(&model, &b);
	CHECK_OK(dat_cr_handoff(expect_connection_request(&b), b.qualifier));
	accept_next(&answer);
	expect_established(&model);
	return works(dat_ep_dup_connect(sibling_of(&a).ep, model.ep, DAT_TIMEOUT_INFINITE, 0, NULL, 0), true);
}

static bool probe_provided_endpoints(void)
{
	return works(dat_psp_create_any(a.ia, &a.qualifier, a.cr_evd, DAT_PSP_PROVIDER_FLAG, &a.psp),
	             provider_attributes(&a).ep_creator != DAT_PSP_CREATES_EP_NEVER);
}

static bool probe_relations(void)
{
	DAT_HA_RELATIONSHIP relationship = DAT_HA_UNKNOWN;
	CHECK_FAILS(dat_registry_providers_related(NULL, options.adapter, &relationship),
	            DAT_INVALID_PARAMETER);
	CHECK_FAILS(dat_registry_providers_related(options.adapter, NULL, &relationship),
	            DAT_INVALID_PARAMETER);
	CHECK_FAILS(dat_registry_providers_related(options.adapter, "dapple", NULL), DAT_INVALID_PARAMETER);
	CHECK_FAILS(dat_registry_providers_related(options.adapter, "nonesuch", &relationship),
	            DAT_PROVIDER_NOT_FOUND);
	CHECK_OK(dat_registry_providers_related(options.adapter, "dapple", &relationship));
	CHECK_EQ(relationship, DAT_HA_FALSE);
	return probe_basics(); /* Its own opening and closing has done ours no harm. */
}

static DAT_SRQ_HANDLE srq;
static DAT_EP_HANDLE ep_on_srq;

static bool probe_queues(void)
{
	if (!works(dat_srq_create(a.ia, a.pz, &(DAT_SRQ_ATTR){4, 1, 0}, &srq),
	           provider_attributes(&a).srq_supported)) {
		CHECK_EQ(provider_attributes(&a).srq_watermarks_supported, 0);
		return false;
	}
	DAT_EP_ATTR attributes = usual_ep_attributes();
	return works(dat_ep_create_with_srq(a.ia, a.pz, a.recv_evd, a.request_evd, a.connect_evd, srq,
	                                    &attributes, &ep_on_srq),
	             true);
}

static bool probe_low_watermark(void)
{
	return probe_queues() &&
	       works(dat_srq_set_lw(srq, 1), provider_attributes(&a).srq_watermarks_supported & 0x001);
}

static bool probe_high_watermarks(void)
{
	return probe_queues() && works(dat_ep_set_watermark(ep_on_srq, 1, 1),
	                               provider_attributes(&a).srq_watermarks_supported & 0x110);
}

static bool probe_receive_count(void)
{
	DAT_COUNT count, span;
	return works(dat_ep_recv_query(a.ep, &count, &span),
	             provider_attributes(&a).ep_recv_info_supported == 0x11);
}

static bool probe_allocator(void)
{
	struct region region = new_region(&b, dapple_mem_alloc(KIB), KIB, ALL_RIGHTS);
	check_access(&a, remote_span(&region, 0, KIB), region.bytes);
	CHECK_OK(dat_lmr_free(region.lmr));
	dapple_mem_free(region.bytes);
	return true;
}

static bool operation_works(enum op op, const char *attribute)
{
	DAT_LMR_TRIPLET local = local_span(&a.memory, 0, 8);
	post_recv(&b, 0, 8, 0);
	if (!works(try_post(&a, op, 1, &local, remote_span(&b.memory, 0, 8), 0, 0),
	           has_feature(&a, attribute)))
		return false;
	expect_done(&a, 0, 8);
	return true;
}

static bool probe_immediate_data(void)
{
	return operation_works(WRITE_IMMEDIATE, DAT_IB_ATTR_IMMED_DATA);
}

static bool probe_atomics(void)
{
	bool adds = operation_works(FETCH_ADD, DAT_IB_ATTR_FETCH_AND_ADD);
	CHECK_EQ(operation_works(COMPARE_SWAP, DAT_IB_ATTR_CMP_AND_SWAP), adds);
	return adds;
}

static bool probe_datagrams(void)
{
	DAT_EP_ATTR attributes = usual_ep_attributes();
	attributes.service_type = (DAT_SERVICE_TYPE)DAT_IB_SERVICE_TYPE_UD;
	attributes.max_message_size = KIB;
	DAT_EP_HANDLE ep;
	bool announced = has_feature(&a, DAT_IB_ATTR_UD);
	CHECK_FAILS(try_new_ep(&a, &attributes, &ep), announced ? DAT_SUCCESS : DAT_INVALID_PARAMETER);
	return announced;
}

static bool probe_counters(void)
{
	DAT_UINT64 values[DCNT_IA_ALL_COUNTERS];
	return works(dat_ib_query_counters(a.ia, DCNT_IA_ALL_COUNTERS, values, 0),
	             has_feature(&a, DAT_IB_ATTR_COUNTERS));
}

static bool probe_open_query(void)
{
	DAT_HANDLE query;
	DAT_IA_ATTR attributes;
	CHECK_OK(dat_ib_open_query(options.adapter, &query, DAT_IA_FIELD_ALL, &attributes, 0, NULL));
	return works(dat_ib_close_query(query), true);
}

static bool probe_collectives(void)
{
	CHECK(!has_feature(&a, DAT_IB_COLL_BARRIER));
	CHECK_FAILS(dat_extension_op(a.ia, DAT_IB_COLLECTIVE_CREATE_MEMBER_OP), DAT_NOT_IMPLEMENTED);
	return false;
}

/* In the table's order, each with the first name of its row. */
static const struct {
	const char *name;
	bool (*run)(void);
} probes[] = {
	{"dat_ia_*", probe_basics},
	{"dat_rmr_*", probe_windows},
	{"dat_rmr_create_for_ep", probe_endpoint_windows},
	{"DAT_MEM_TYPE_LMR", probe_memory_types},
	{"DAT_VA_TYPE_ZB", probe_offsets},
	{"dat_cno_fd_create", probe_descriptor},
	{"dat_csp_*", probe_common},
	{"dat_cr_handoff", probe_hand_off},
	{"DAT_PSP_PROVIDER_FLAG", probe_provided_endpoints},
	{"dat_registry_providers_related", probe_relations},
	{"dat_srq_*", probe_queues},
	{"dat_srq_set_lw", probe_low_watermark},
	{"dat_ep_set_watermark", probe_high_watermarks},
	{"dat_ep_recv_query", probe_receive_count},
	{"dapple_mem_*", probe_allocator},
	{"dat_ib_post_rdma_write_immed", probe_immediate_data},
	{"dat_ib_post_fetch_and_add", probe_atomics},
	{"dat_ib_post_send_ud", probe_datagrams},
	{"dat_ib_*_counter*", probe_counters},
	{"dat_ib_open_query", probe_open_query},
	{"dat_ib_collective_*", probe_collectives},
};

enum { MOST_COLUMNS = 16, FIRST_TRANSPORT = 2 };
static char *heading[MOST_COLUMNS], *rows[COUNT_OF(probes)][MOST_COLUMNS];

static void split_row(char *line, char *cells[MOST_COLUMNS])
{
	CHECK(line && *line++ == '|');
	for (size_t i = 0; i < MOST_COLUMNS && line && *line; i++)
		cells[i] = strsep(&line, "|");
}

static void read_table(void)
{
	char *rest = strstr(page, "| Calls |");
	split_row(strsep(&rest, "\n"), heading);
	strsep(&rest, "\n");
	for (size_t i = 0; i < COUNT_OF(rows); i++)
		split_row(strsep(&rest, "\n"), rows[i]);
	if (!rest || *rest == '|')
		fail_test("the table has a row with no probe");
}

/* Whether one of the patterns that the cell has in backquotes matches. */
static bool names(const char *cell, const char *name)
{
	char pattern[64];
	for (int length; sscanf(cell, "%*[^`]`%63[^`]`%n", pattern, &length) == 1; cell += length)
		if (fnmatch(pattern, name, 0) == 0)
			return true;
	return false;
}

static size_t own_column(void)
{
	for (size_t column = FIRST_TRANSPORT; column < MOST_COLUMNS && heading[column]; column++)
		if (names(heading[column], options.adapter))
			return column;
	fail_test("docs/calls.md needs a column for %s", options.adapter);
}

TEST(table_of_calls_is_true_of_this_adapter)
{
	read_table();
	size_t column = own_column();
	for (size_t i = 0; i < COUNT_OF(probes); i++) {
		note("the row of %s", probes[i].name);
		CHECK(strstr(rows[i][0], probes[i].name) && rows[i][column]);
		pair_connect(&a, &b);
		adapter = ia_attributes(&a);
		const char *answer = probes[i].run() ? " yes " : " no ";
		if (strcmp(rows[i][column], answer) != 0 && strcmp(rows[i][column], " device ") != 0)
			fail_test("the table says%sbut the adapter says%s", rows[i][column], answer);
		side_abandon(&a);
		side_abandon(&b);
	}
}

TEST(table_of_calls_has_every_exported_call)
{
	read_table();
	size_t exports = 0;
	for (char *rest = symbol_map, *line, name[64]; (line = strsep(&rest, "\n"));) {
		/* Programs reach the first through macros, and only providers call the second. */
		if (sscanf(line, " %63[a-z_]", name) != 1 || !strchr(line, ';') ||
		    !strcmp(name, "dat_extension_op") || !strcmp(name, "dats_get_ia_handle"))
			continue;
		size_t row = 0;
		while (row < COUNT_OF(rows) && !names(rows[row][0], name))
			row++;
		if (row == COUNT_OF(rows))
			fail_test("no row has %s", name);
		exports++;
	}
	CHECK(exports > 80);
}
