/* The variables reach the device. */
#include "lab.h"

#include <arpa/inet.h>

TEST(caps_lower_what_is_reported)
{
	configure("DAPL_WR_MAX", 300);
	configure("DAPL_IB_MTU", 512);
	CHECK(setenv("DAPL_SCM_NETDEV", "eth1", true) == 0);
	struct side a, b;
	pair_connect(&a, &b);
	CHECK_EQ(ia_attributes(&a).max_dto_per_ep, 300);
	CHECK(strcmp(named_attribute(&a, "DAT_IB_TRANSPORT_MTU"), "512") == 0);
	CHECK_EQ(((struct sockaddr_in *)&a.address)->sin_addr.s_addr, inet_addr("198.51.100.2"));
	pair_close(&a, &b);
}

TEST(ends_with_different_mtus_agree)
{
	struct side a, b;
	side_open(&a, false);
	configure("DAPL_IB_MTU", 256);
	side_open(&b, true);
	pair_join(&a, &b);
	transfer(&a, &b, SEND, 0, 5000);
	transfer(&b, &a, WRITE, 0, 5000);
	pair_close(&a, &b);
}

TEST(gid_is_the_ipv4_one_unless_another_is_named)
{
	struct side a, b;
	side_open(&a, false);
	CHECK(strcmp(named_attribute(&a, "DAT_IB_GID"), IPV4_GID "c000:0202") == 0);
	configure("DAPPLE_GID_INDEX", 0);
	side_open(&b, true);
	CHECK(strncmp(named_attribute(&b, "DAT_IB_GID"), "fe80:", 5) == 0);
	pair_join(&a, &b);
	check_traffic(&a, &b);
	pair_close(&a, &b);
}

TEST(send_that_finds_no_receive_fails_if_retries_are_limited)
{
	configure("DAPL_RNR_RETRY", 1);
	struct side a, b;
	pair_connect(&a, &b);
	post_send(&a, 0, 8, 1);
	expect_completion(&a, a.request_evd, 1, DAT_DTO_ERR_RECEIVER_NOT_READY);
	expect_broken(&a);
	expect_end(&b);
	pair_close(&a, &b);
}

/* Only an inline send needs no key. */
static void send_without_key(uint32_t size, bool works)
{
	struct side a, b;
	pair_connect(&a, &b);
	post_recv(&b, 0, size, 1);
	DAT_LMR_TRIPLET segment = {.virtual_address = (uintptr_t)a.memory.bytes, .segment_length = size};
	CHECK_OK(dat_ep_post_send(a.ep, 1, &segment, cookie_of(1), DAT_COMPLETION_DEFAULT_FLAG));
	CHECK_EQ(next_completion(a.request_evd).status == DAT_DTO_SUCCESS, works);
	side_abandon(&a);
	side_abandon(&b);
}

TEST(sends_are_inline_up_to_the_limit)
{
	send_without_key(200, true);
	send_without_key(201, false);
	configure("DAPL_MAX_INLINE", 0);
	send_without_key(1, false);
	configure("DAPL_MAX_INLINE", 4096); /* More than the device can. */
	send_without_key(512, true);
}
