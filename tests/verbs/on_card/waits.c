/* What takes long holds no lock, and holds up nothing else. */
#include "card/driver/controls.h"
#include "harness/lock_rules.h"
#include "harness/suite.h"
#include "transport/verbs/cm/host.h"
#include "transport/verbs/cm/message.h"

#include <arpa/inet.h>
#include <sys/syscall.h>

static _Thread_local bool watching;
static _Thread_local unsigned yields;

int sched_yield(void)
{
	if (watching)
		check_no_lock_is_held("sched_yield");
	yields += watching;
	return (int)syscall(SYS_sched_yield);
}

TEST(disconnect_awaits_the_flush_with_no_lock)
{
	REQUIRE(traits.sends_wait, "no request can be kept pending");
	options.lock_rules = true;
	struct side a, b;
	pair_open(&a, &b);
	for (struct poll_state state = {0}; !yields; nap_or_give_up(&state, "a flush that is late")) {
		pair_join(&a, &b);
		post_send(&a, 0, 1, 0);
		watching = true;
		CHECK_OK(dat_ep_disconnect(a.ep, DAT_CLOSE_ABRUPT_FLAG));
		watching = false;
		CHECK_EQ(ep_state(&a), DAT_EP_STATE_DISCONNECTED);
		expect_disconnected(&a);
		expect_flushed(&a, a.request_evd, 0, 1);
		expect_disconnected(&b);
		CHECK_OK(dat_ep_reset(a.ep));
		CHECK_OK(dat_ep_reset(b.ep));
	}
	pair_close(&a, &b);
}

static struct in6_addr dead_gid(unsigned number)
{
	return (struct in6_addr){.s6_addr = {[10] = 0xff, [11] = 0xff, 192, 0, 2, (uint8_t)(1 + number)}};
}

/* Returns the socket of a caller that names a dead host as its own, or -1. */
static int involve_dead_host(struct side *side, unsigned number)
{
	if (strstr(options.adapter, "ucm")) {
		struct side dead = *side;
		dead.address.sin6_addr = dead_gid(number);
		start_connecting(side, &dead);
		return -1;
	}
	struct cm_message request = {.op = CM_REQ,
	                             .source.qp_type = CM_QP_RC,
	                             .offer = {true, IBV_GID_TYPE_ROCE_V2, dead_gid(number)}};
	uint8_t bytes[CM_MAX_BYTES];
	struct sockaddr_in to =
		host_service(((struct sockaddr_in *)&side->address)->sin_addr, side->qualifier);
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	CHECK(connect(fd, (struct sockaddr *)&to, sizeof to) == 0);
	CHECK_EQ(send(fd, bytes, cm_encode(&request, bytes), 0), CM_HEADER_BYTES);
	accept_next(side);
	return fd;
}

TEST(dead_hosts_hold_up_no_other_connection)
{
	REQUIRE(card_profile()->fabric == ROCE && !strstr(options.adapter, "cma"),
	        "only scm and ucm on RoCE wait for a link address");
	enum { DEAD = 3 };
	struct side a, b, waiting[DEAD];
	int callers[DEAD];
	pair_open(&a, &b);
	start_listening(&a);
	card_prolong_searches(true);
	for (unsigned i = 0; i < DEAD; i++) {
		waiting[i] = sibling_of(&a);
		callers[i] = involve_dead_host(&waiting[i], i);
	}
	EVENTUALLY(card_searches() == DEAD);
	pair_join(&a, &b);
	check_traffic(&a, &b);
	pair_part(&a, &b);
	for (unsigned i = 0; i < DEAD; i++) {
		free_ep(&waiting[i]);
		if (callers[i] >= 0)
			close(callers[i]);
	}
	card_prolong_searches(false);
	pair_close(&a, &b);
}
