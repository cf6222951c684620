/* scm's listener, called over a plain socket. */
#include "lab.h"
#include "transport/verbs/cm/host.h"
#include "transport/verbs/cm/message.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>

static const char greeting[] = "hello";

static int dial(struct side *side)
{
	start_listening(side);
	struct sockaddr_in to =
		host_service(((struct sockaddr_in *)&side->address)->sin_addr, side->qualifier);
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	CHECK(connect(fd, (struct sockaddr *)&to, sizeof to) == 0);
	CHECK(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){true}, sizeof(int)) == 0);
	return fd;
}

static size_t encode_request(uint8_t *bytes)
{
	struct cm_message request = {.op = CM_REQ, .source.qp_type = CM_QP_RC, .data_size = sizeof greeting};
	memcpy(request.data, greeting, sizeof greeting);
	return cm_encode(&request, bytes);
}

/* Checks the request's data, rejects it with the same, and hangs up. */
static void expect_request_and_reject(const struct side *side, int fd, size_t header_bytes)
{
	DAT_CR_HANDLE cr = expect_connection_request(side);
	DAT_CR_PARAM request;
	CHECK_OK(dat_cr_query(cr, DAT_CR_FIELD_ALL, &request));
	CHECK(request.private_data_size == sizeof greeting && strcmp(request.private_data, greeting) == 0);
	CHECK_OK(dat_cr_reject(cr, sizeof greeting, request.private_data));
	char answer[2 * CM_MAX_BYTES];
	CHECK_EQ(recv(fd, answer, sizeof answer, MSG_WAITALL), header_bytes + sizeof greeting);
	CHECK(answer[3] == CM_REJ_USER && strcmp(answer + header_bytes, greeting) == 0);
	close(fd);
}

TEST(request_may_come_a_byte_at_a_time)
{
	struct side side;
	side_open(&side, false);
	uint8_t bytes[CM_MAX_BYTES];
	int fd = dial(&side);
	for (size_t i = 0, length = encode_request(bytes); i < length; i++) {
		expect_empty(side.cr_evd);
		CHECK_EQ(send(fd, bytes + i, 1, 0), 1);
		sleep_us(1000);
	}
	expect_request_and_reject(&side, fd, CM_HEADER_BYTES);
	side_close(&side);
}

TEST(long_header_is_understood_and_only_early_versions_get_one_back)
{
	struct side side;
	side_open(&side, false);
	for (int version = 7; version <= CM_VERSION; version++) {
		uint8_t bytes[CM_MAX_BYTES + CM_SPARE_BYTES];
		size_t length = encode_request(bytes) + CM_SPARE_BYTES;
		bytes[1] = (uint8_t)version;
		memcpy(bytes + CM_HEADER_BYTES + CM_SPARE_BYTES, greeting, sizeof greeting);
		int fd = dial(&side);
		CHECK_EQ(send(fd, bytes, length, 0), length);
		expect_request_and_reject(&side, fd, CM_HEADER_BYTES + (version == 7 ? CM_SPARE_BYTES : 0));
	}
	side_close(&side);
}

TEST(malformed_or_silent_caller_is_dropped_unannounced)
{
	configure("DAPPLE_PEER_TIMEOUT_MS", 1000);
	struct side side;
	side_open(&side, false);
	uint8_t bytes[CM_MAX_BYTES];
	int silent = dial(&side), malformed = dial(&side);
	encode_request(bytes);
	bytes[17] = CM_MAX_DATA + 1;
	CHECK_EQ(send(malformed, bytes, CM_HEADER_BYTES, 0), CM_HEADER_BYTES);
	CHECK(recv(malformed, bytes, 1, 0) == 0 && recv(silent, bytes, 1, 0) == 0);
	close(malformed);
	close(silent);
	side_close(&side);
}

TEST(silent_callers_are_few_and_keep_nobody_out)
{
	enum { MOST = 128, CALLERS = MOST + 50 };
	struct side side;
	side_open(&side, false);
	start_listening(&side);
	size_t before = usage_now().descriptors;
	int silent[CALLERS];
	for (size_t i = 0; i < CALLERS; i++)
		silent[i] = dial(&side);
	uint8_t bytes[CM_MAX_BYTES];
	size_t length = encode_request(bytes);
	int fd = dial(&side);
	CHECK_EQ(send(fd, bytes, length, 0), length);
	expect_request_and_reject(&side, fd, CM_HEADER_BYTES);
	CHECK(usage_now().descriptors <= before + CALLERS + MOST + 1);
	for (size_t i = 0; i < CALLERS; i++)
		close(silent[i]);
	side_close(&side);
}
