/* The transport's sockets. None blocks, and what the data path calls is no cancellation point. */
#pragma once

#include "transport/iwarp/startup.h"

#include <sys/uio.h>

struct startup_reader {
	size_t length;
	uint8_t frame[STARTUP_MAX_BYTES];
};

uint16_t port_of_qualifier(uint64_t qualifier);

/* One of those that the kernel gives to outgoing connections, or 0. */
uint16_t socket_free_port(void);

/* These two give a descriptor, or -1 and errno. `device` is empty for any. A NULL address stands for all. */
int socket_listen(const char *device, const union address *address, uint16_t port, uint32_t timeout_ms);
int socket_connect(const char *device, const union address *address, uint16_t port, uint32_t timeout_ms);

/* Within a host, a clever congestion control such as BBR only costs time. */
void socket_expect_no_congestion(int fd);

uint32_t socket_segment_size(int fd);

/* These two give a count, or a negated errno. */
ssize_t socket_send(int fd, struct iovec *pieces, size_t count);
ssize_t socket_receive(int fd, void *bytes, size_t length);

/* Drops the input that is there. Returns whether more can come. */
bool socket_discard(int fd);

/* All or nothing, as a new socket has room for it. Gives an errno: EAGAIN while TCP is connecting. */
int socket_send_startup(int fd, const struct startup *startup);

/* Reads no further than the frame. Gives an errno: EAGAIN for more, EPROTO for nonsense, EPIPE at the end. */
int socket_receive_startup(int fd, struct startup_reader *reader, struct startup *startup);
