/*
 * What two relays say to each other, little-endian, with reserved bytes zero. Records travel in batches,
 * each a send into one of the receives that the other keeps posted. Segments move by RDMA.
 */
#pragma once

#include "relay/area/format.h"

#include <endian.h>

enum { WIRE_VERSION = 2, BATCHES = 8, BATCH_BYTES = 1024 };

#define WIRE_MAGIC "mcm"

/* The private data of the fabric's connect and accept. */
struct greeting {
	char magic[3];
	uint8_t version;
	uint32_t depth, segment_bytes;
	uint32_t user; /* The client's, as its relay sees it. */
};

enum record_type {
	RECORD_DESCRIPTOR = 1, /* The body is a struct operation, and then its data or a struct grant. */
	RECORD_COMPLETION, /* Answers all descriptors before `position`. The body is the last one's answer. */
	RECORD_CLOSE,      /* The last. Its receiver disconnects. */
};

struct record {
	uint8_t type;
	uint8_t flags;       /* A descriptor's, or an enum ending. */
	uint16_t body_bytes; /* They follow, padded to a multiple of 8. */
	union {
		uint32_t length;
		uint32_t position;
		uint32_t fault;
	};
};

/* Opens one descriptor's bytes in the pool, in its direction, to this connection, until it is completed. */
struct grant {
	uint64_t address;
	uint32_t key;
	uint32_t reserved;
};

static inline uint32_t body_bytes_of(const struct descriptor *descriptor)
{
	uint32_t rest = descriptor->flags & DESCRIPTOR_IN_POOL   ? sizeof(struct grant)
	                : descriptor->flags & DESCRIPTOR_FETCHES ? 0
	                                                         : descriptor->length;
	return (uint32_t)sizeof(struct operation) + rest;
}

struct batch {
	uint32_t reposted; /* How many batches the sender has taken from its receives, ever. */
	uint32_t reserved;
	uint8_t records[BATCH_BYTES - 8];
};
