/* The guest script makes the device `near`, on an interface of the same name. */
#include "lab.h"

#include <arpa/inet.h>

static bool attribute_is(const struct side *side, const char *name, const char *value)
{
	return strcmp(named_attribute(side, name), value) == 0;
}

static bool port_is(const struct side *side, const char *status)
{
	return attribute_is(side, "DAT_IB_PORT_STATUS", status);
}

static void await_gid(const struct side *a, const struct side *b, const char *gid)
{
	EVENTUALLY(attribute_is(a, "DAT_IB_GID", gid) && attribute_is(b, "DAT_IB_GID", gid));
}

TEST(port_that_goes_down_is_reported_and_works_again_with_its_new_mtu)
{
	struct side a, b;
	pair_open(&a, &b);
	shell("ip link set near down mtu 1000");
	expect_event(a.async_evd, DAT_ASYNC_ERROR_IA_CATASTROPHIC);
	expect_event(b.async_evd, DAT_ASYNC_ERROR_IA_CATASTROPHIC);
	CHECK(port_is(&a, "DOWN"));
	shell("ip link set near up");
	EVENTUALLY(port_is(&a, "ACTIVE") && port_is(&b, "ACTIVE"));
	await_gid(&a, &b, IPV4_GID "cb00:7101");
	pair_join(&a, &b);
	transfer(&a, &b, SEND, 0, 5000);
	pair_close(&a, &b);
	shell("ip link set near mtu 1500");
}

/* Not for cma, whose adapter is its IP address. */
TEST(new_gid_is_followed)
{
	struct side a, b;
	pair_connect(&a, &b);
	pair_part(&a, &b);
	start_listening(&b);
	shell("ip addr add 203.0.113.7/32 dev near && ip addr del 203.0.113.1/24 dev near");
	await_gid(&a, &b, IPV4_GID "cb00:7107");
	if (b.address.sin6_family == AF_INET6) /* ucm's listener has to be found at the new address. */
		*(struct sockaddr_in *)&b.address =
			(struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {inet_addr("203.0.113.7")}};
	pair_rejoin(&a, &b);
	check_traffic(&a, &b);
	pair_close(&a, &b);
	shell("ip addr add 203.0.113.1/24 dev near && ip addr del 203.0.113.7/32 dev near");
}

/* The kernel finishes the removal only when this process has ended. */
TEST(removed_device_is_reported_and_breaks_its_connections)
{
	struct side a, b;
	pair_connect(&a, &b);
	start_listening(&b);
	post_receives(&a, 4);
	shell("rdma link del near &");
	expect_event(a.async_evd, DAT_ASYNC_ERROR_IA_CATASTROPHIC);
	expect_event(b.async_evd, DAT_ASYNC_ERROR_IA_CATASTROPHIC);
	expect_end(&a);
	expect_end(&b);
	expect_flushed(&a, a.recv_evd, 0, 4);
	CHECK(port_is(&a, "DOWN"));
	pair_close(&a, &b);
}
