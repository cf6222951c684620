/*
 * What two relays say to each other, little-endian, with reserved bytes zero. Records travel in batches,
 * each a send into one of the receives that the other keeps posted. Segments move by RDMA.
 */
#pragma once

#include "transport/mcm/format.h"
#include "transport/mcm/relay/fabric.h"

#include <endian.h>

enum { WIRE_VERSION = 1, BATCHES = 8, BATCH_BYTES = 2048 };

#define WIRE_MAGIC "mcm"

/* The private data of the fabric's connect and accept. */
struct greeting {
	char magic[3];
	uint8_t version;
	uint32_t depth, segment_bytes;
	uint32_t pool_key; /* Of the sender's outbound pool. */
	uint64_t pool_address;
};

enum record_type {
	RECORD_DESCRIPTOR =
		1,         /* The body is a struct operation, and then any data that is not in the pool. */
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
	uint64_t pool_offset;
};

struct batch {
	uint32_t reposted; /* How many batches the sender has taken from its receives, ever. */
	uint32_t reserved;
	uint8_t records[BATCH_BYTES - 8];
};

/* A cookie is the address of the wire, plus one of these. */
enum post_kind { POST_RECEIVE, POST_SEND, POST_TRANSFER, POST_KIND_MASK };

/* One end of a connection on the fabric. A post that fails disconnects it. */
struct wire {
	DAT_EP_HANDLE ep;
	uint32_t outstanding; /* Posts of every kind whose completion has not been seen. */
	struct batches {
		struct batch in[BATCHES], out[BATCHES];
	} * batches;
	struct region region;

	uint32_t received, announced;
	uint32_t sent, sends_completed, credited;
	uint32_t filled; /* Bytes of records in the next batch. */
};

/* Posts the receives, once `ep` is set. */
DAT_RETURN wire_prepare(struct wire *wire, const struct fabric *fabric, DAT_PZ_HANDLE zone);

/* Frees the endpoint too. Harmless the second time. */
void wire_destroy(struct wire *wire);

void wire_disconnect(const struct wire *wire);

/* Takes a record in host order, and returns the place for its body. NULL if it has to wait for credit. */
uint8_t *wire_append(struct wire *wire, struct record record);
void wire_flush(struct wire *wire);

/* Hands each record of the batch that has arrived to `take`, in host order. False if one is wrong. */
bool wire_receive(struct wire *wire, uint32_t size,
                  bool (*take)(struct wire *wire, struct record record, const uint8_t *body));

void wire_transfer(struct wire *wire, bool pull, DAT_LMR_TRIPLET local, DAT_RMR_TRIPLET remote);
