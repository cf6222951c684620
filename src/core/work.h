/* A posted operation, as transports see it. */
#pragma once

#include <dat2/udat.h>

#include <stdbool.h>
#include <stdint.h>

enum {
	MAX_SEGMENTS = 32,
	INLINE_BYTES = 64, /* Sends and writes up to this size are copied when posted. */
	ATOMIC_BYTES = 8,
	ALL_RIGHTS = DAT_MEM_PRIV_ALL_FLAG | DAT_MEM_PRIV_EXTENSION_BASE, /* Which is for atomics. */
	WORK_INTO_WINDOW = 0x80, /* Beside the completion flags: the one segment has an RMR's key. */
	COMPLETION_FLAGS = DAT_COMPLETION_SUPPRESS_FLAG | DAT_COMPLETION_SOLICITED_WAIT_FLAG |
	                   DAT_COMPLETION_UNSIGNALLED_FLAG | DAT_COMPLETION_BARRIER_FENCE_FLAG |
	                   DAT_COMPLETION_EVD_THRESHOLD_FLAG | DAT_COMPLETION_LMR_INVALIDATE_FENCE_FLAG,
};

enum op {
	OP_SEND,
	OP_WRITE,
	OP_WRITE_IMMEDIATE,
	OP_READ, /* From here on, an operation brings data back. */
	OP_FETCH_ADD,
	OP_COMPARE_SWAP,
	OP_RECEIVE,
	OP_BIND, /* Software transports never see one. */
};

enum storage {
	STORED_IN_SEGMENTS,
	STORED_INLINE,
	STORED_IN_COPY, /* A datagram, whose post has already completed. */
};

/* Queues move it as they grow, and cut off unused segments: keep no pointer to one, and assign none. */
struct work {
	uint64_t cookie;
	uint64_t remote_address;
	uint32_t remote_key; /* Of a send: the window to invalidate, or 0. */
	uint32_t length;     /* Of a receive: the room in it. */
	union {
		uint32_t immediate;
		uint32_t skipped; /* Of a receive: bytes at its start that a datagram's header takes. */
		uint32_t local;   /* Of a bind: whether it completes without the device. */
	};
	uint8_t op;      /* enum op */
	uint8_t flags;   /* DAT_COMPLETION_FLAGS */
	uint8_t storage; /* enum storage */
	uint8_t segment_count;
	union {
		DAT_LMR_TRIPLET segments[MAX_SEGMENTS];
		uint8_t bytes[INLINE_BYTES];
		uint8_t *copy;
		struct rmr *window;
		struct {
			DAT_LMR_TRIPLET result; /* The one segment. */
			uint64_t operand;       /* To add, or to swap in. */
			uint64_t compare;
		} atomic;
	};
};

/* What has completed a receive. */
struct arrival {
	uint32_t length;
	uint32_t immediate;
	bool has_immediate; /* It was a write, and nothing went into the receive. */
	bool solicited;
};

static inline bool op_fills_local_memory(enum op op)
{
	return op >= OP_READ && op != OP_BIND;
}
