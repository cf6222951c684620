#include "mock.h"

#include <fcntl.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

static socklen_t name_of(DAT_CONN_QUAL qualifier, struct sockaddr_un *name)
{
	*name = (struct sockaddr_un){.sun_family = AF_UNIX};
	int length = snprintf(name->sun_path + 1, sizeof name->sun_path - 1, "dapple/%u/%" PRIu64, geteuid(),
	                      qualifier);
	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

int mock_listen(struct side *fake)
{
	struct sockaddr_un name;
	int listener = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	CHECK(bind(listener, (struct sockaddr *)&name, name_of(fake->qualifier, &name)) == 0);
	CHECK(listen(listener, 8) == 0);
	return listener;
}

int mock_dial(const struct side *listener)
{
	struct sockaddr_un name;
	int dialer = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	CHECK(connect(dialer, (struct sockaddr *)&name, name_of(listener->qualifier, &name)) == 0);
	return dialer;
}

int mock_memory(size_t size, bool sealed)
{
	int memory = memfd_create("mock", MFD_ALLOW_SEALING);
	CHECK(ftruncate(memory, (off_t)size) == 0);
	CHECK(!sealed || fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK) == 0);
	return memory;
}

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

void mock_send(int socket, const void *bytes, size_t size, int descriptor)
{
	union control control = {.header = {CMSG_LEN(sizeof descriptor), SOL_SOCKET, SCM_RIGHTS}};
	memcpy(CMSG_DATA(&control.header), &descriptor, sizeof descriptor);
	struct msghdr message = {.msg_iov = &(struct iovec){(void *)bytes, size}, .msg_iovlen = 1};
	if (descriptor >= 0) {
		message.msg_control = &control;
		message.msg_controllen = CMSG_LEN(sizeof descriptor);
	}
	CHECK_EQ(sendmsg(socket, &message, MSG_NOSIGNAL), size);
}

size_t mock_receive(int socket, void *bytes, size_t room, int *descriptor)
{
	union control control = {0};
	struct msghdr message = {
		.msg_iov = &(struct iovec){bytes, room},
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof control,
	};
	ssize_t size = recvmsg(socket, &message, 0);
	CHECK_EQ(message.msg_controllen > 0 && size > 0, descriptor != NULL);
	if (descriptor)
		memcpy(descriptor, CMSG_DATA(&control.header), sizeof *descriptor);
	return size < 0 ? 0 : (size_t)size;
}

void mock_tell(const struct mock *mock, uint8_t type)
{
	mock_send(mock->socket, &(struct packet){.version = VERSION, .type = type}, sizeof(struct packet),
	          -1);
}

void mock_ring(const struct mock *mock)
{
	mock->shared->doorbells[1].channels[0] |= 1;
	mock->shared->doorbells[1].rung = true;
	mock_tell(mock, DOORBELL);
}

void mock_request(struct mock *mock, struct side *side)
{
	start_listening(side);
	mock->socket = mock_dial(side);
	int memory = mock_memory(SHARED_BYTES, true);
	mock->shared = mmap(NULL, SHARED_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
	CHECK(mock->shared != MAP_FAILED);
	mock->own = mock->shared->halves[0];
	mock->library = mock->own + 1;
	mock->own->done = mock->library->done = FIRST_POSITION;

	struct packet packet = {.version = VERSION, .type = HELLO, .channel = CHANNELS};
	mock_send(mock->socket, &packet, sizeof packet, memory);
	close(memory);
	CHECK_EQ(mock_receive(mock->socket, &packet, sizeof packet, &memory), sizeof packet);
	CHECK_EQ(packet.type, ARENA);
	close(memory);
	memory = mock_memory(ARENA_BYTES(BUFFERS), true);
	packet = (struct packet){.version = VERSION, .type = ARENA, .channel = BUFFERS};
	mock_send(mock->socket, &packet, sizeof packet, memory);
	close(memory);
	packet = (struct packet){.version = VERSION, .type = REQUEST, .qualifier = side->qualifier};
	mock_send(mock->socket, &packet, sizeof packet, -1);
	accept_next(side);
	CHECK_EQ(mock_receive(mock->socket, &packet, sizeof packet, NULL), sizeof packet);
	CHECK_EQ(packet.type, ACCEPT);
}

void mock_connect(struct mock *mock, struct side *side)
{
	mock_request(mock, side);
	mock_tell(mock, READY);
	expect_established(side);
}

void mock_close(struct mock *mock)
{
	close(mock->socket);
	munmap(mock->shared, SHARED_BYTES);
}

void mock_post(const struct mock *mock, uint32_t offset, const struct slot *fragment)
{
	struct slot *slot = &mock->own->ring[offset];
	memcpy(&slot->op, &fragment->op, sizeof *slot - offsetof(struct slot, op));
	slot->mark = FIRST_POSITION + offset + 1;
	mock_ring(mock);
}
