/* The scm and ucm message against fixed bytes, and the choice of GIDs, for ports that the lab cannot make. */
#include "transport/verbs/cm/route.h"

#include <arpa/inet.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

/* clang-format off */
static const uint8_t request_bytes[CM_HEADER_BYTES + 3] = {
	[0] = 0, 9, 0, 1, 0x11, 0x12, 0x21, 0x22, 0, 0x31, 0x32, 0x33, 0, 0x41, 0x42, 0x43,
	[16] = 0, 3, 0, 0, 0x51, 0x52, 0x53, 0x54, 0x61, 0x62, 0x63, 0x64, 4, 0, 0, 2, 5,
	[38] = 0x71, 0x72, 0, 0x81, 0x82, 0x83, 0xfe, 0x80, [59] = 1, [63] = 2,
	[66] = 0x91, 0x92, [91] = 4,
	[92] = 'D', 'P', 1, 1, 2, [110] = 0xff, 0xff, 192, 0, 2, 1,
	[148] = 'a', 'b', 'c',
};
/* clang-format on */

static struct in6_addr gid(const char *text)
{
	struct in6_addr address;
	assert_int_equal(inet_pton(AF_INET6, text, &address), 1);
	return address;
}

static void assert_gid(const struct in6_addr *actual, const char *text)
{
	struct in6_addr expected = gid(text);
	assert_memory_equal(actual, &expected, sizeof expected);
}

static void request_has_the_old_layout(void **state)
{
	(void)state;
	struct cm_message message = {
		.op = CM_REQ,
		.source_port = 0x1112,
		.destination_port = 0x2122,
		.source_qpn = 0x313233,
		.destination_qpn = 0x414243,
		.source_id = 0x51525354,
		.destination_id = 0x61626364,
		.reads_in = 4,
		.resends = 2,
		.mtu = IBV_MTU_4096,
		.source = {.lid = 0x7172, .qpn = 0x818283, .gid = gid("fe80::1"), .qp_type = CM_QP_RC},
		.destination = {.lid = 0x9192, .qp_type = CM_QP_UD},
		.offer = {true, IBV_GID_TYPE_ROCE_V2, gid("::ffff:192.0.2.1")},
		.data_size = 3,
		.data = "abc",
	};
	for (int pass = 0; pass < 2; pass++) { /* The second encodes what was decoded. */
		uint8_t bytes[CM_MAX_BYTES];
		assert_int_equal(cm_encode(&message, bytes), sizeof request_bytes);
		assert_memory_equal(bytes, request_bytes, sizeof request_bytes);
		assert_true(cm_decode(&message, request_bytes, sizeof request_bytes));
	}
}

static bool decode_with(struct cm_message *message, size_t offset, uint8_t value)
{
	uint8_t bytes[sizeof request_bytes];
	memcpy(bytes, request_bytes, sizeof bytes);
	bytes[offset] = value;
	return cm_decode(message, bytes, sizeof bytes);
}

static void bad_messages_are_refused(void **state)
{
	(void)state;
	struct cm_message message;
	assert_false(cm_decode(&message, request_bytes, CM_HEADER_BYTES - 1));
	assert_false(decode_with(&message, 1, 5));                /* Version. */
	assert_false(decode_with(&message, 3, 0));                /* Opcode. */
	assert_false(decode_with(&message, 3, CM_PONG + 1));      /* Opcode. */
	assert_false(decode_with(&message, 17, CM_MAX_DATA + 1)); /* Size. */
	assert_false(decode_with(&message, 32, 6));               /* MTU. */
	assert_false(decode_with(&message, 40, 1));               /* Queue pair number. */
	assert_false(decode_with(&message, 63, 3));               /* Queue pair type. */
}

static void habits_of_old_peers_are_tolerated(void **state)
{
	(void)state;
	struct cm_message message;
	assert_true(cm_decode(&message, request_bytes, CM_HEADER_BYTES));
	assert_int_equal(message.data_size, 0);
	assert_true(decode_with(&message, 3, CM_REP));
	assert_false(message.extended || message.offer.present);
	assert_true(decode_with(&message, 1, 8));
	assert_int_equal(message.mtu, 0);
}

/* As a Mellanox card lists them. */
static struct addresses roce_port(const char *link_local, const char *ipv4)
{
	return (struct addresses){
		.ethernet = true,
		.count = ipv4 ? 4 : 2,
		.gids = {{gid(link_local), 0, IBV_GID_TYPE_ROCE_V1},
	                 {gid(link_local), 1, IBV_GID_TYPE_ROCE_V2},
	                 {gid(ipv4 ? ipv4 : "::"), 2, IBV_GID_TYPE_ROCE_V1},
	                 {gid(ipv4 ? ipv4 : "::"), 3, IBV_GID_TYPE_ROCE_V2}},
	};
}

static void assert_handshake(const struct addresses *a, const struct addresses *b, bool b_is_old,
                             int gid_index)
{
	struct cm_message request = {0}, reply = {0};
	struct route to_a, to_b;
	route_describe_request(a, &request);
	request.offer.present &= !b_is_old;
	assert_true(route_to_sender(&to_a, b, &request));
	route_describe_reply(b, &to_a, &reply);
	reply.offer.present &= !b_is_old;
	assert_true(route_to_sender(&to_b, a, &reply));
	assert_int_equal(route_source(b, &to_a)->index, gid_index);
	assert_int_equal(route_source(a, &to_b)->index, gid_index);
	assert_memory_equal(&to_a.gid, &a->gids[gid_index].address, sizeof to_a.gid);
	assert_memory_equal(&to_b.gid, &b->gids[gid_index].address, sizeof to_b.gid);
}

static void both_ends_settle_on_the_same_gids(void **state)
{
	(void)state;
	struct addresses a = roce_port("fe80::a", "::ffff:192.0.2.1"),
			 b = roce_port("fe80::b", "::ffff:192.0.2.2");
	struct addresses bare = roce_port("fe80::c", NULL);
	assert_handshake(&a, &b, false, 3);
	assert_handshake(&a, &b, true, 0);
	assert_handshake(&a, &bare, false, 0);
	assert_handshake(&bare, &a, false, 1);
}

static void part_of_an_address_is_enough(void **state)
{
	(void)state;
	struct addresses a = roce_port("fe80::a", "::ffff:192.0.2.1"),
			 b = roce_port("fe80::b", "::ffff:192.0.2.2");
	struct sockaddr_in6 address = route_ucm_address(&b, 77);
	assert_int_not_equal(address.sin6_port, 0);
	address.sin6_addr = in6addr_any;
	struct route route;
	uint32_t qpn;
	assert_true(route_to_ucm_address(&route, &qpn, &a, &address));
	assert_gid(&route.gid, "::ffff:192.0.2.2");
	assert_int_equal(route_source(&a, &route)->index, 3);
	assert_int_equal(qpn, 77);
}

static void infiniband_is_addressed_by_lid(void **state)
{
	(void)state;
	static const uint8_t expected[26] = {0, 5, 0, 0, 0, 77, 0xfe, 0x80, [21] = 1, [25] = CM_QP_UD};
	struct addresses port = {.lid = 5, .count = 1, .gids = {{.address = gid("fe80::1")}}};
	struct sockaddr_in6 address = route_ucm_address(&port, 77);
	assert_int_equal(address.sin6_family, AF_INET6);
	assert_memory_equal((char *)&address + 2, expected, sizeof expected);

	address.sin6_addr = in6addr_any;
	struct route route;
	uint32_t qpn;
	assert_true(route_to_ucm_address(&route, &qpn, &port, &address));
	assert_int_equal(route.lid, 5);
	assert_gid(&route.gid, "::");
	address.sin6_port = 0;
	assert_false(route_to_ucm_address(&route, &qpn, &port, &address));

	struct cm_message request = {0};
	route_describe_request(&port, &request);
	assert_int_equal(request.source.lid, 5);
	assert_false(request.offer.present);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(request_has_the_old_layout),
		cmocka_unit_test(bad_messages_are_refused),
		cmocka_unit_test(habits_of_old_peers_are_tolerated),
		cmocka_unit_test(both_ends_settle_on_the_same_gids),
		cmocka_unit_test(part_of_an_address_is_enough),
		cmocka_unit_test(infiniband_is_addressed_by_lid),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
