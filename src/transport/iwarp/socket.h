/* The transport's sockets. None blocks, and what the data path calls is no cancellation point. */
#pragma once

#include "net/private/record.h"
#include "transport/iwarp/protocol/startup.h"

#include <sys/uio.h>

struct startup_reader {
	size_t length;
	uint8_t frame[STARTUP_MAX_BYTES + INTRODUCTION_BYTES + RECORD_OVERHEAD];
	struct identity sender; /* Of a frame that came in a record. */
};

/* These two give a descriptor, or -1 and errno. `device` is empty for any. A NULL address stands for all. */
int socket_listen(const char *device, const union address *address, uint16_t port, uint32_t timeout_ms);
int socket_connect(const char *device, const union address *address, uint16_t port, uint32_t timeout_ms);

/* The same for a socket that only holds a short name, which one process of a host can have at a time. */
int socket_claim(const char *name);

/* An errno: EAGAIN while TCP is connecting. */
int socket_connect_status(int fd);

/* Within a host, a clever congestion control such as BBR only costs time. */
void socket_expect_no_congestion(int fd);

uint32_t socket_segment_size(int fd);

/* These two give a count, or a negated errno. */
ssize_t socket_send(int fd, struct iovec *pieces, size_t count);
ssize_t socket_receive(int fd, void *bytes, size_t length);

/* Drops the input that is there. Returns whether more can come. */
bool socket_discard(int fd);

/*
 * All or nothing, as a new socket has room for it. Gives an errno: EAGAIN while TCP is connecting. Here and
 * below, `noise` is NULL for plain text, in which `own` is not sent.
 */
int socket_send_startup(int fd, struct noise *noise, const struct startup *startup,
                        const struct identity *own);

/*
 * Reads no further than the frame, and leaves it in the reader. Gives an errno: EAGAIN for more, EPROTO for
 * nonsense, EBADMSG for a record that is not genuine, EPIPE at the end.
 */
int socket_receive_startup(int fd, struct noise *noise, struct startup_reader *reader,
                           struct startup *startup);
