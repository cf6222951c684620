#include "mock.h"

#include <errno.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>

void put_big(uint8_t *to, size_t width, uint64_t value)
{
	for (; width--; value >>= 8)
		to[width] = (uint8_t)value;
}

uint64_t get_big(const uint8_t *from, size_t width)
{
	uint64_t value = 0;
	while (width--)
		value = value << 8 | *from++;
	return value;
}

static struct sockaddr_in loopback(uint16_t port)
{
	return (struct sockaddr_in){AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
}

static void adopt(struct mock *mock, int fd)
{
	*mock = (struct mock){.fd = fd};
	CHECK(fd >= 0 && setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0);
}

void mock_dial(struct mock *mock, uint16_t port)
{
	struct sockaddr_in address = loopback(port);
	adopt(mock, socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
	CHECK(connect(mock->fd, (struct sockaddr *)&address, sizeof address) == 0);
}

int mock_listen(uint16_t *port)
{
	struct sockaddr_in address = loopback(*port);
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	CHECK(fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0);
	CHECK(bind(fd, (struct sockaddr *)&address, sizeof address) == 0 && listen(fd, 16) == 0);
	CHECK(getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0);
	*port = ntohs(address.sin_port);
	return fd;
}

static bool is_readable(int fd, uint64_t wait_us)
{
	return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, (int)(wait_us / 1000)) == 1;
}

void mock_pick_up(struct mock *mock, int listener)
{
	CHECK(is_readable(listener, options.patience_us));
	adopt(mock, accept4(listener, NULL, NULL, SOCK_CLOEXEC));
}

void mock_write(const struct mock *mock, const void *bytes, size_t size)
{
	CHECK_EQ(send(mock->fd, bytes, size, MSG_NOSIGNAL), size);
}

bool mock_has_input(const struct mock *mock, uint64_t wait_us)
{
	return is_readable(mock->fd, wait_us);
}

void mock_read(const struct mock *mock, void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		CHECK(mock_has_input(mock, options.patience_us));
		ssize_t received = recv(mock->fd, (char *)bytes + done, size - done, 0);
		CHECK(received > 0);
		done += (size_t)received;
	}
}

/* The other end is in this process: the descriptor whose peer is our own address. */
static int other_end(const struct mock *mock)
{
	struct sockaddr_in own = {0};
	CHECK(getsockname(mock->fd, (struct sockaddr *)&own, &(socklen_t){sizeof own}) == 0);
	for (int fd = 0; fd < 256; fd++) {
		struct sockaddr_in6 peer = {0};
		if (getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) == 0 &&
		    peer.sin6_family != AF_UNIX && peer.sin6_port == own.sin_port)
			return fd;
	}
	return -1;
}

static bool has_read_all(const struct mock *mock)
{
	int fd = other_end(mock), unread = 1;
	return fd >= 0 && ioctl(fd, SIOCINQ, &unread) == 0 && !unread;
}

void mock_await_reader(const struct mock *mock)
{
	EVENTUALLY(has_read_all(mock));
}

size_t mock_bytes_sent_to(const struct mock *mock)
{
	int fd = other_end(mock), queued = 0;
	struct tcp_info info = {0};
	CHECK(ioctl(fd, SIOCOUTQ, &queued) == 0);
	CHECK(getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) == 0);
	return (size_t)queued + (size_t)info.tcpi_bytes_acked;
}

void mock_expect_end(struct mock *mock)
{
	char byte;
	CHECK(mock_has_input(mock, options.patience_us));
	ssize_t received = recv(mock->fd, &byte, 1, 0);
	CHECK(received == 0 || (received < 0 && errno == ECONNRESET));
	close(mock->fd);
}

size_t encode_start(const char *key, const struct start *start, uint8_t *bytes)
{
	size_t words = start->flags & ENHANCED ? 4 : 0;
	memcpy(bytes, key, 16);
	bytes[16] = start->flags;
	bytes[17] = start->revision;
	put_big(bytes + 18, 2, words + start->size);
	put_big(bytes + 20, 2, start->ird);
	put_big(bytes + 22, 2, start->ord);
	memcpy(bytes + 20 + words, start->data, start->size);
	return 20 + words + start->size;
}

void mock_put_start(const struct mock *mock, const char *key, const struct start *start)
{
	uint8_t bytes[536];
	mock_write(mock, bytes, encode_start(key, start, bytes));
}

struct start mock_get_start(const struct mock *mock, const char *key)
{
	uint8_t bytes[24];
	mock_read(mock, bytes, 20);
	CHECK(memcmp(bytes, key, 16) == 0);
	struct start start = {.flags = bytes[16], .revision = bytes[17], .size = get_big(bytes + 18, 2)};
	CHECK(start.size <= sizeof start.data);
	if (start.flags & ENHANCED) {
		mock_read(mock, bytes + 20, 4);
		start.ird = (uint16_t)get_big(bytes + 20, 2);
		start.ord = (uint16_t)get_big(bytes + 22, 2);
		start.size -= 4;
	}
	mock_read(mock, start.data, start.size);
	return start;
}

struct start mock_request(struct mock *mock, struct side *side, struct start request)
{
	start_listening(side);
	mock_dial(mock, (uint16_t)side->qualifier);
	mock_put_start(mock, REQUEST_KEY, &request);
	accept_next(side);
	struct start reply = mock_get_start(mock, REPLY_KEY);
	CHECK(!(reply.flags & (MARKERS | REJECTED)));
	mock->crc = (request.flags | reply.flags) & CRC;
	mock->markers = request.flags & MARKERS;
	return reply;
}

void mock_join(struct mock *mock, struct side *side, uint8_t flags)
{
	mock_request(mock, side,
	             (struct start){flags | ENHANCED, 2, PEER_TO_PEER | 4, .ord = RTR_BY_WRITE | 4});
	mock_put(mock, (struct frame){WIRE_WRITE, .key = 1});
	expect_established(side);
}

void connect_to_mock(const struct side *side, DAT_CONN_QUAL qualifier, char *private_data)
{
	struct side target = {.qualifier = qualifier};
	struct sockaddr_in address = loopback(0);
	memcpy(&target.address, &address, sizeof address);
	CHECK_OK(try_connect(side, &target, DAT_TIMEOUT_INFINITE, (DAT_COUNT)strlen(private_data),
	                     private_data));
}

void mock_part(struct mock *mock, const struct side *side)
{
	CHECK(shutdown(mock->fd, SHUT_WR) == 0);
	expect_disconnected(side);
	close(mock->fd);
	CHECK_OK(dat_ep_reset(side->ep));
}

static uint32_t add_to_crc(uint32_t crc, const uint8_t *bytes, size_t size)
{
	while (size--) {
		crc ^= *bytes++;
		for (int bit = 0; bit < 8; bit++)
			crc = crc >> 1 ^ (crc & 1 ? 0x82F63B78 : 0);
	}
	return crc;
}

void seal(uint8_t *fpdu, size_t size)
{
	put_big(fpdu + size - 4, 4, __builtin_bswap32(~add_to_crc(~0U, fpdu, size - 4)));
}

/* -1 for a tagged message. */
static int queue_of(enum wire_opcode opcode)
{
	static const int queues[16] = {-1, 1, -1, 0, 0, 0, 0, 2, 0, 0, 1, 3};
	return queues[opcode];
}

size_t mock_encode(struct mock *mock, struct frame frame, uint8_t *bytes)
{
	int queue = queue_of(frame.opcode);
	size_t header = queue < 0 ? 16 : 20, size = (header + frame.length + 3) / 4 * 4 + 4;
	memset(bytes, 0, size);
	put_big(bytes, 2, header - 2 + frame.length);
	bytes[2] = (queue < 0 ? 0x81 : 0x01) | (frame.more ? 0 : 0x40);
	bytes[3] = (uint8_t)(0x40 | frame.opcode);
	put_big(bytes + 4, 4, frame.key);
	if (queue < 0) {
		put_big(bytes + 8, 8, frame.offset);
	} else {
		put_big(bytes + 8, 4, (uint64_t)queue);
		put_big(bytes + 12, 4, frame.sequence ? frame.sequence : mock->sent[queue] + 1);
		put_big(bytes + 16, 4, frame.offset);
		mock->sent[queue] += !frame.more;
	}
	if (frame.length)
		memcpy(bytes + header, frame.payload, frame.length);
	if (mock->crc)
		seal(bytes, size);
	return size;
}

void mock_put(struct mock *mock, struct frame frame)
{
	static uint8_t bytes[MOST_FRAME_BYTES];
	mock_write(mock, bytes, mock_encode(mock, frame, bytes));
}

struct frame read_request(uint32_t key, uint64_t address, uint32_t size)
{
	static uint8_t payload[28];
	put_big(payload, 4, MOCK_SINK_KEY);
	put_big(payload + 4, 8, MOCK_SINK_OFFSET);
	put_big(payload + 12, 4, size);
	put_big(payload + 16, 4, key);
	put_big(payload + 20, 8, address);
	return (struct frame){WIRE_READ, .length = sizeof payload, .payload = payload};
}

struct reading {
	size_t start; /* The position of the FPDU's length field. */
	uint32_t crc;
};

static void skip_marker(struct mock *mock, struct reading *reading)
{
	if (!mock->markers || mock->position % 512)
		return;
	uint8_t marker[4];
	mock_read(mock, marker, sizeof marker);
	CHECK_EQ(get_big(marker, 4), mock->position - reading->start);
	reading->crc = add_to_crc(reading->crc, marker, sizeof marker);
	mock->position += sizeof marker;
}

static void read_content(struct mock *mock, struct reading *reading, uint8_t *to, size_t size)
{
	while (size) {
		skip_marker(mock, reading);
		size_t part = 512 - mock->position % 512;
		part = part < size ? part : size;
		mock_read(mock, to, part);
		reading->crc = add_to_crc(reading->crc, to, part);
		mock->position += part;
		to += part;
		size -= part;
	}
}

/* Returns the length field. */
static size_t read_fpdu(struct mock *mock)
{
	struct reading reading = {mock->position, ~0U};
	skip_marker(mock, &reading);
	reading.start = mock->position;
	read_content(mock, &reading, mock->frame, 2);
	size_t length = get_big(mock->frame, 2), padded = (length + 5) / 4 * 4;
	CHECK(length >= 14 && length <= 64768);
	read_content(mock, &reading, mock->frame + 2, padded - 2);
	CHECK_EQ(get_big(mock->frame + 2 + length, padded - 2 - length), 0);

	skip_marker(mock, &reading);
	uint32_t expected = __builtin_bswap32(~reading.crc);
	read_content(mock, &reading, mock->frame + padded, 4);
	CHECK(!mock->crc || get_big(mock->frame + padded, 4) == expected);
	return length;
}

struct frame mock_get_any(struct mock *mock)
{
	size_t length = read_fpdu(mock);
	const uint8_t *bytes = mock->frame;
	struct frame frame = {bytes[3] & 15, .more = !(bytes[2] & 0x40),
	                      .key = (uint32_t)get_big(bytes + 4, 4)};
	int queue = queue_of(frame.opcode);
	CHECK_EQ(bytes[2] & ~0x40, queue < 0 ? 0x81 : 0x01);
	CHECK_EQ(bytes[3] & 0xF0, 0x40);
	if (queue >= 0) {
		CHECK_EQ(get_big(bytes + 8, 4), queue);
		CHECK_EQ(get_big(bytes + 12, 4), mock->received[queue] + 1);
		mock->received[queue] += !frame.more;
	}
	frame.offset = queue < 0 ? get_big(bytes + 8, 8) : get_big(bytes + 16, 4);
	frame.length = length - (queue < 0 ? 14 : 18);
	frame.payload = bytes + 2 + length - frame.length;
	return frame;
}

struct frame mock_get(struct mock *mock, enum wire_opcode opcode)
{
	struct frame frame;
	do
		frame = mock_get_any(mock);
	while (frame.opcode == WIRE_WRITE && !frame.length && frame.key == 1);
	CHECK_EQ(frame.opcode, opcode);
	return frame;
}

size_t mock_get_message(struct mock *mock, enum wire_opcode opcode, uint64_t offset, uint8_t *to)
{
	size_t length = 0;
	for (bool more = true; more;) {
		struct frame frame = mock_get(mock, opcode);
		CHECK_EQ(frame.offset, offset + length);
		memcpy(to + length, frame.payload, frame.length);
		length += frame.length;
		more = frame.more;
	}
	return length;
}

struct frame mock_expect_terminate(struct mock *mock, unsigned code)
{
	struct frame frame = mock_get(mock, WIRE_TERMINATE);
	CHECK(frame.length >= 4 && !frame.more);
	CHECK_EQ(get_big(frame.payload, 2), code);
	mock_expect_end(mock);
	return frame;
}
