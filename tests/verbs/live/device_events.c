/* The guest script makes the devices `near` and `far`, on interfaces of the same names. */
#include "lab.h"

static bool port_is(const struct side *side, const char *status)
{
	return strcmp(named_attribute(side, "DAT_IB_PORT_STATUS"), status) == 0;
}

TEST(port_that_goes_down_is_reported_and_works_again)
{
	struct side a, b;
	pair_open(&a, &b);
	shell("ip link set near down");
	expect_event(a.async_evd, DAT_ASYNC_ERROR_IA_CATASTROPHIC);
	expect_event(b.async_evd, DAT_ASYNC_ERROR_IA_CATASTROPHIC);
	CHECK(port_is(&a, "DOWN"));
	shell("ip link set near up");
	EVENTUALLY(port_is(&a, "ACTIVE") && port_is(&b, "ACTIVE"));
	shell("until grep -qs ffff:cb00 /sys/class/infiniband/near/ports/1/gids/[1-3]; do sleep 0.1; done");
	pair_join(&a, &b);
	check_traffic(&a, &b);
	pair_close(&a, &b);
}
