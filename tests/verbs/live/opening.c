/* Which adapters there are, what they say of themselves, and why others do not open. */
#include "lab.h"

#include <infiniband/verbs.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum { NOBODY = 65534 };

TEST(each_device_has_its_adapters)
{
	static const char *const expected[] = {"dapple-cma-eth0",   "dapple-cma-eth1",   "dapple-scm-rxe0-1",
	                                       "dapple-ucm-rxe0-1", "dapple-mcm-rxe0-1", "dapple"};
	CHECK(setenv("DAT_OVERRIDE", "/dev/null", true) == 0);
	DAT_PROVIDER_INFO entries[COUNT_OF(expected)], *list[COUNT_OF(expected)];
	for (size_t i = 0; i < COUNT_OF(expected); i++)
		list[i] = &entries[i];
	DAT_COUNT count;
	CHECK_OK(dat_registry_list_providers(COUNT_OF(expected), &count, list));
	for (size_t i = 0; i < COUNT_OF(expected); i++) {
		note("%s", entries[i].ia_name);
		CHECK(strcmp(entries[i].ia_name, expected[i]) == 0);
	}
}

TEST(cma_takes_an_address_or_the_name_of_its_host)
{
	static char *const names[] = {"by-address", "by-host-name"};
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		struct side side;
		options.adapter = names[i];
		side_open(&side, false);
		CHECK(strcmp(named_attribute(&side, "DAT_IB_DEVICE_NAME"), "rxe0") == 0);
		side_close(&side);
	}
}

static int real_stderr;

static void capture_stderr(void)
{
	int file = memfd_create("stderr", 0);
	real_stderr = dup(STDERR_FILENO);
	CHECK(dup2(file, STDERR_FILENO) >= 0 && close(file) == 0);
}

static void expect_one_line_with(const char *words)
{
	char text[1024] = "";
	ssize_t length = pread(STDERR_FILENO, text, sizeof text - 1, 0);
	CHECK(dup2(real_stderr, STDERR_FILENO) >= 0 && close(real_stderr) == 0);
	note("it printed: %s", text);
	CHECK(length > 0 && strchr(text, '\n') == text + length - 1 && strstr(text, words));
}

static void expect_refusal(char *name, const char *words)
{
	DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia;
	capture_stderr();
	DAT_RETURN status = dat_ia_open(name, 8, &async, &ia);
	expect_one_line_with(words);
	CHECK(status != DAT_SUCCESS);
}

TEST(bad_entry_names_itself_the_cause_and_the_cure)
{
	expect_refusal("absent-device", "absent-device: there is no RDMA device mlx5_0; name one");
	expect_refusal("absent-port", "absent-port: rxe0 has no port 2");
	expect_refusal("absent-interface", "absent-interface: there is no interface ib0");
	expect_refusal("plain-interface", "plain-interface: no RDMA device serves lo");
	expect_refusal("no-port", "no-port: \"rxe0\" names no device and port");
	expect_refusal("iwarp-scm", "iwarp-scm: siw0 is an iWARP device");
	CHECK(setenv("DAPL_SCM_NETDEV", "ib7", true) == 0);
	expect_refusal("scm-rxe", "DAPL_SCM_NETDEV=ib7");
	configure("DAPPLE_GID_INDEX", 9);
	expect_refusal("ucm-rxe", "no GID at index 9");
}

TEST(limit_on_locked_memory_is_named)
{
	struct side side;
	side_open(&side, false);
	CHECK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){64 * KIB, 64 * KIB}) == 0 && seteuid(NOBODY) == 0);
	struct region region;
	capture_stderr();
	DAT_RETURN status = try_register(side.ia, side.pz, side.memory.bytes, MIB, ALL_RIGHTS, &region);
	expect_one_line_with("limited to 64 KiB; raise RLIMIT_MEMLOCK");
	CHECK_FAILS(status, DAT_INSUFFICIENT_RESOURCES);
	CHECK(seteuid(0) == 0);
	side_close(&side);
}

TEST(attributes_are_those_of_the_device)
{
	struct side side;
	side_open(&side, false);
	struct ibv_device **devices = ibv_get_device_list(NULL), **device = devices;
	while (strcmp(ibv_get_device_name(*device), named_attribute(&side, "DAT_IB_DEVICE_NAME")) != 0)
		device++;
	struct ibv_context *context = ibv_open_device(*device);
	struct ibv_device_attr truth = {0};
	struct ibv_port_attr port = {0};
	CHECK(context && ibv_query_device(context, &truth) == 0 && ibv_query_port(context, 1, &port) == 0);
	bool iwarp = (*device)->transport_type == IBV_TRANSPORT_IWARP;

	DAT_IA_ATTR claims = ia_attributes(&side);
	CHECK_EQ(claims.max_message_size, iwarp ? UINT32_C(1) << 31 : port.max_msg_sz);
	CHECK_EQ(claims.max_iov_segments_per_dto, truth.max_srq_sge);
	CHECK_EQ(claims.max_iov_segments_per_rdma_read, iwarp ? truth.max_sge_rd : truth.max_srq_sge);
	CHECK_EQ(claims.max_rdma_read_per_ep_in, truth.max_qp_rd_atom);
	CHECK(claims.max_dto_per_ep <= truth.max_qp_wr && claims.max_eps <= truth.max_qp);
	CHECK_EQ(strtoul(named_attribute(&side, "DAT_IB_TRANSPORT_MTU"), NULL, 10), 128U << port.active_mtu);
	CHECK_EQ(has_feature(&side, DAT_IB_ATTR_FETCH_AND_ADD), truth.atomic_cap != IBV_ATOMIC_NONE);
	CHECK_EQ(has_feature(&side, DAT_IB_ATTR_IMMED_DATA), !iwarp);
	CHECK_EQ(has_feature(&side, DAT_IB_ATTR_UD), !strstr(options.adapter, "cma"));
	ibv_close_device(context);
	ibv_free_device_list(devices);
	side_close(&side);
}
