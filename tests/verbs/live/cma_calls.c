/* What is particular to cma's handshake. */
#include "lab.h"

#include <arpa/inet.h>

enum { ACCEPT_DATA = 160, REJECT_DATA = 144 };

static void expect_answer(const struct side *side, DAT_EVENT_NUMBER number, DAT_COUNT size)
{
	DAT_CONNECTION_EVENT_DATA answer = expect_connection_event(side, number);
	CHECK(answer.private_data_size >= size);
	check_filled(answer.private_data, (size_t)size, 1);
}

TEST(answers_carry_as_much_as_in_the_old_library)
{
	struct side a, b;
	uint8_t data[ACCEPT_DATA + 1];
	fill(data, sizeof data, 1);
	pair_open(&a, &b);
	start_listening(&b);

	start_connecting(&a, &b);
	DAT_CR_HANDLE request = expect_connection_request(&b);
	CHECK_FAILS(dat_cr_reject(request, REJECT_DATA + 1, data), DAT_INVALID_PARAMETER);
	CHECK_OK(dat_cr_reject(request, REJECT_DATA, data));
	expect_answer(&a, DAT_CONNECTION_EVENT_PEER_REJECTED, REJECT_DATA);

	CHECK_OK(dat_ep_reset(a.ep));
	start_connecting(&a, &b);
	request = expect_connection_request(&b);
	CHECK_FAILS(dat_cr_accept(request, b.ep, ACCEPT_DATA + 1, data), DAT_INVALID_PARAMETER);
	CHECK_OK(dat_cr_accept(request, b.ep, ACCEPT_DATA, data));
	expect_answer(&a, DAT_CONNECTION_EVENT_ESTABLISHED, ACCEPT_DATA);
	expect_established(&b);
	pair_close(&a, &b);
}

/* siw's interface is a dummy, which swallows what is sent to others. TCP would try for two minutes. */
TEST(siw_call_to_a_silent_host_holds_up_nothing)
{
	struct side a, b;
	pair_open(&a, &b);
	struct side caller = sibling_of(&a), silent = b;
	((struct sockaddr_in *)&silent.address)->sin_addr.s_addr = inet_addr("198.51.100.9");
	silent.qualifier = 1;
	uint64_t start = now_us();
	start_connecting(&caller, &silent);
	shell("timeout 20 sh -c 'until ss -Htn state syn-sent dst 198.51.100.9 | grep -q .; do :; done'");

	pair_join(&a, &b);
	check_traffic(&a, &b);
	CHECK_OK(dat_ep_disconnect(caller.ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_disconnected(&caller);
	free_ep(&caller);
	pair_close(&a, &b);
	CHECK(now_us() - start < options.patience_us);
}
