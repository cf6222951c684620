/* A connection's private TCP socket, which carries short records. Nothing here blocks. */
#pragma once

#include "base/loop/loop.h"
#include "net/private/record.h"
#include "transport/ofi/format.h"

struct line {
	struct watch watch;
	struct noise *noise;
	size_t length; /* Of the record so far. */
	uint8_t record[sizeof(struct hello) + RECORD_OVERHEAD];
};

/* A failure shows as the end of what is received. No cancellation point. */
void line_send(struct line *line, const void *message, size_t size);

/* An errno: EAGAIN for more, EPIPE at the end, EPROTO for any other size, EBADMSG if it is not genuine. */
int line_receive(struct line *line, void *message, size_t size);
