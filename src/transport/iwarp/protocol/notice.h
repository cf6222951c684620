/*
 * Dapple's extension to iWARP; docs/internals/iwarp-format.md is its specification. It travels in fields that
 * the RFCs forbid a peer to check: the key and the offset of an empty message.
 */
#pragma once

#include "transport/iwarp/protocol/outbox.h"

enum { EXTENSION_VERSION = 1, NOTICE_KEY = 0x44415000 /* "DAP", then the notice. */ };

enum notice {
	NOTICE_NONE,
	NOTICE_HELLO,        /* A version and a peer timeout. */
	NOTICE_ACK,          /* How many requests were carried out, from the start and modulo 2^32. */
	NOTICE_WRITE,        /* The length of the Write that comes next. */
	NOTICE_WRITE_NOTIFY, /* Likewise; it needs a receive, and Immediate Data follows it. */
	NOTICE_STOP,         /* The first unacknowledged request has no receive; the rest is dropped. */
	NOTICE_REWOUND,      /* The answer: what follows starts again from that request. */
	NOTICE_GO,           /* The receive is there. */
	NOTICE_GOODBYE,      /* The program disconnected. */
};

static inline uint64_t hello_value(uint32_t timeout_ms)
{
	return (uint64_t)EXTENSION_VERSION << 32 | timeout_ms;
}

static inline enum notice notice_in(const struct segment *segment)
{
	bool is_notice = segment->opcode == OPCODE_WRITE && segment->last && !segment->length &&
	                 (segment->key & ~0xFFU) == NOTICE_KEY;
	return is_notice ? segment->key & 0xFF : NOTICE_NONE;
}

static inline void notice_put(struct outbox *outbox, enum notice notice, uint64_t value)
{
	struct segment segment = {
		.opcode = OPCODE_WRITE, .last = true, .key = NOTICE_KEY | notice, .offset = value};
	outbox_put(outbox, &segment, NULL);
}
