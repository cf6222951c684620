#include "transport/iwarp/socket.h"

#include "base/os/fd.h"
#include "base/os/tcp_state.h"
#include "transport/iwarp/liveness.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

static int give_up(int fd)
{
	fd_close(fd);
	return -1;
}

/* Before Linux 5.7 that takes a privilege. Without it, only its address ties a socket to the device. */
static bool bind_to_device(int fd, const char *device)
{
	return !*device ||
	       setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, device, (socklen_t)strlen(device)) == 0 ||
	       errno == EPERM;
}

/*
 * Accepted sockets inherit all this. Outgoing ones need SO_REUSEADDR too, or the port that the kernel gave
 * them could not be a listener's until long after.
 */
static int open_socket(int family, const char *device, uint32_t timeout_ms)
{
	int fd = fd_own(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, IPPROTO_TCP));
	bool ready = fd >= 0 && socket_set(fd, SOL_SOCKET, SO_REUSEADDR, 1) &&
	             socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1) &&
	             (family != AF_INET6 || socket_set(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0)) &&
	             bind_to_device(fd, device) && liveness_prepare(fd, timeout_ms);
	return ready ? fd : give_up(fd);
}

int socket_listen(const char *device, const union address *address, uint16_t port, uint32_t timeout_ms)
{
	union address at = address ? *address : (union address){.v6 = {.sin6_family = AF_INET6}};
	*address_port(&at) = htons(port);
	int fd = open_socket(at.any.sa_family, device, timeout_ms);
	if (fd < 0 && errno == EAFNOSUPPORT && !address) {
		at.any.sa_family = AF_INET;
		fd = open_socket(AF_INET, device, timeout_ms);
	}
	/*
	 * An address may be gone, or still be checked for duplicates. For a second, a connection that has
	 * said nothing stays the kernel's business.
	 */
	bool ready = fd >= 0 && (!address || socket_set(fd, IPPROTO_IP, IP_FREEBIND, 1)) &&
	             socket_set(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, 1) && bind(fd, &at.any, sizeof at) == 0 &&
	             listen(fd, INT32_MAX) == 0;
	return ready ? fd : give_up(fd);
}

int socket_claim(const char *name)
{
	struct sockaddr_un at = {.sun_family = AF_UNIX};
	memcpy(at.sun_path + 1, name, strlen(name));
	socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name));
	int fd = fd_own(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
	return fd >= 0 && bind(fd, (struct sockaddr *)&at, size) == 0 ? fd : give_up(fd);
}

int socket_connect(const char *device, const union address *address, uint16_t port, uint32_t timeout_ms)
{
	union address target = *address;
	*address_port(&target) = htons(port);
	int fd = open_socket(target.any.sa_family, device, timeout_ms);
	bool started = fd >= 0 && tcp_limit_connect(fd, timeout_ms) &&
	               (connect(fd, &target.any, sizeof target) == 0 || errno == EINPROGRESS);
	return started ? fd : give_up(fd);
}

/* Every kernel has this one, and allows it. */
void socket_expect_no_congestion(int fd)
{
	setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
}

uint32_t socket_segment_size(int fd)
{
	int size = TCP_MSS_DEFAULT;
	getsockopt(fd, IPPROTO_TCP, TCP_MAXSEG, &size, &(socklen_t){sizeof size});
	return (uint32_t)size;
}

ssize_t socket_send(int fd, struct iovec *pieces, size_t count)
{
	struct msghdr message = {.msg_iov = pieces, .msg_iovlen = count};
	long sent =
		count == 1 ? syscall(SYS_sendto, fd, pieces->iov_base, pieces->iov_len, MSG_NOSIGNAL, NULL, 0)
			   : syscall(SYS_sendmsg, fd, &message, MSG_NOSIGNAL);
	return sent < 0 ? -errno : sent;
}

ssize_t socket_receive(int fd, void *bytes, size_t length)
{
	long received = syscall(SYS_recvfrom, fd, bytes, length, 0, NULL, NULL);
	return received < 0 ? -errno : received;
}

bool socket_discard(int fd)
{
	long dropped = syscall(SYS_recvfrom, fd, NULL, (size_t)1 << 20, MSG_TRUNC, NULL, NULL);
	return dropped > 0 || (dropped < 0 && errno == EAGAIN);
}

int socket_connect_status(int fd)
{
	return (int)-socket_send(fd, &(struct iovec){0}, 1);
}

int socket_send_startup(int fd, struct noise *noise, const struct startup *startup,
                        const struct identity *own)
{
	uint8_t frame[STARTUP_MAX_BYTES + INTRODUCTION_BYTES], record[sizeof frame + RECORD_OVERHEAD];
	struct iovec piece = {frame, startup_encode(startup, frame)};
	if (noise) {
		piece.iov_len += introduction_encode(own, frame + piece.iov_len);
		size_t size = records_size(piece.iov_len);
		if (!records_seal(noise, &piece, 1, record))
			return ENOMEM;
		piece = (struct iovec){record, size};
	}
	ssize_t sent = socket_send(fd, &piece, 1);
	return sent < 0 ? (int)-sent : (size_t)sent < piece.iov_len ? ENOBUFS : 0;
}

static int receive_whole(int fd, struct startup_reader *reader, size_t (*size_of)(const uint8_t *, size_t))
{
	for (size_t size; (size = size_of(reader->frame, reader->length)) != reader->length || !size;) {
		if (!size || size > sizeof reader->frame)
			return EPROTO;
		ssize_t received = socket_receive(fd, reader->frame + reader->length, size - reader->length);
		if (received <= 0)
			return received ? (int)-received : EPIPE;
		reader->length += (size_t)received;
	}
	return 0;
}

/* The frame and its introduction fill a record of their own. */
static int receive_sealed(int fd, struct noise *noise, struct startup_reader *reader)
{
	int error = receive_whole(fd, reader, record_size);
	if (error)
		return error == EPROTO ? EBADMSG : error;
	uint8_t frame[STARTUP_MAX_BYTES + INTRODUCTION_BYTES];
	size_t size = reader->length - RECORD_OVERHEAD;
	if (!record_open(noise, reader->frame, reader->length, frame))
		return EBADMSG;
	if (size <= INTRODUCTION_BYTES)
		return EPROTO;
	size -= INTRODUCTION_BYTES;
	reader->sender = introduction_decode(frame + size);
	memcpy(reader->frame, frame, size);
	return startup_size(frame, size) == size ? 0 : EPROTO;
}

int socket_receive_startup(int fd, struct noise *noise, struct startup_reader *reader,
                           struct startup *startup)
{
	int error = noise ? receive_sealed(fd, noise, reader) : receive_whole(fd, reader, startup_size);
	if (!error)
		startup_decode(reader->frame, startup);
	return error;
}
