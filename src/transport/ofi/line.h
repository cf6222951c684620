/* A connection's private TCP socket, which carries short records. Nothing here blocks. */
#pragma once

#include "base/loop/loop.h"
#include "net/private/record.h"
#include "transport/ofi/format.h"

enum { LONGEST_RECORD = sizeof(struct hello) + RECORD_OVERHEAD };

struct line {
	struct watch watch;
	struct loop *loop;
	struct noise *noise;
	size_t length; /* Of the record so far. */
	uint8_t record[LONGEST_RECORD];
	size_t unsent_length; /* While there is any, the watch also waits for room. */
	uint8_t unsent[LONGEST_RECORD];
};

/* A failure of these two shows as the end of what is received. No cancellation point. */

/* Returns whether it has room for a record. */
bool line_flush(struct line *line);

/* Needs that room. */
void line_send(struct line *line, const void *message, size_t size);

/* An errno: EAGAIN for more, EPIPE at the end, EPROTO for any other size, EBADMSG if it is not genuine. */
int line_receive(struct line *line, void *message, size_t size);
