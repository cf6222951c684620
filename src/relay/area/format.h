/*
 * All that a client shares with its relay: two kinds of packet on a Unix socket, and one sealed memfd.
 * docs/internals/mcm.md explains the protocol. Integers are in host order unless a struct says otherwise.
 */
#pragma once

#include "base/address.h"
#include "relay/area/bitmap.h"

#include <stdalign.h>

#define DEFAULT_SOCKET_PATH "/run/mpxyd/socket"

enum {
	MCM_VERSION = 1,
	MAX_INLINE = 256,
	LEAST_DEPTH = 2, /* Room for a handshake, before the two ends have agreed on a window. */
	MAX_DEPTH = 4096,
	PAGE_BYTES = 4096, /* The pool's unit, whatever the machine's pages are. */
	LEAST_SEGMENT_BYTES = PAGE_BYTES,
	MAX_SEGMENT_BYTES = 8 << 20,
};

/* Close to the wrap, so that every busy connection passes it, and not one in a million. */
#define FIRST_POSITION (UINT32_MAX - 999)

static inline uint32_t pages_for(uint32_t length)
{
	return (length + PAGE_BYTES - 1) / PAGE_BYTES;
}

struct geometry {
	uint32_t channels;         /* Connections and listeners together. */
	uint32_t depth;            /* Slots in each ring; a power of two. */
	uint32_t segments;         /* In each side's half of the pool. */
	uint32_t segment_bytes;    /* Whole pages. The longest piece. */
	uint32_t inline_threshold; /* Longer transfers go through the pool, while it has room. */
};

enum refusal { REFUSAL_NONE, REFUSAL_TOO_MANY_CLIENTS, REFUSAL_NO_RESOURCES, REFUSAL_TOO_MANY_OF_USER };

/* The relay's first packet. Unless it refuses, the memfd comes with it. */
struct welcome {
	uint32_t version;
	uint32_t refusal;
	struct geometry geometry;
	union address address;
	char adapter[64];
};

/* Every other packet, either way. It says: look at your `attention`. */
struct wakeup {
	uint32_t version;
};

enum party { CLIENT, RELAY };

/*
 * A connection's first descriptors. They follow the values of enum op. The acceptor is established by READY,
 * and the caller by its completion: so nothing that a caller does next can overtake its acceptors' events.
 */
enum step { STEP_REQUEST = 16, STEP_ACCEPT, STEP_REJECT, STEP_READY };

enum operation_flag { OPERATION_SOLICITED = 1, OPERATION_DATAGRAMS = 2 };

/* From one client to another, and so little-endian. Relays do not look inside. */
struct operation {
	uint8_t op; /* enum op or enum step */
	uint8_t flags;
	uint16_t reserved;
	uint32_t remaining; /* Of the request, with this piece. */
	uint32_t key;
	uint32_t immediate;
	uint64_t address;
	uint64_t operand, compare;
};

enum descriptor_flag {
	DESCRIPTOR_IN_POOL = 1, /* Otherwise the data is in the slot, and an answer is in the completion. */
	DESCRIPTOR_FETCHES = 2, /* The data goes from the responder to the requester. */
	DESCRIPTOR_FLAGS = 3,
};

/* A piece of a request. */
struct descriptor {
	uint32_t flags;
	uint32_t length;
	uint32_t page; /* Its first, in the half of the pool that belongs to the ring's writer. */
	struct operation operation;
};

struct slot {
	alignas(64) struct descriptor descriptor;
	uint8_t data[MAX_INLINE];
};

struct completion {
	uint8_t answer[MAX_INLINE];
};

enum opening { OPENING_NONE, OPENING_CONNECT, OPENING_LISTEN, OPENING_ARRIVAL };

enum stage {
	STAGE_STARTED,
	STAGE_LISTENING, /* The relay's. */
	STAGE_CLOSED,    /* With `ending`. The relay says it once the fabric has let go of the segments. */
	STAGE_GONE,      /* The client's last touch of the channel. The relay then frees the number. */
};

/* These cross the fabric too. */
enum ending {
	ENDING_BROKEN,
	ENDING_DISCONNECTED,
	ENDING_REFUSED,
	ENDING_NO_LISTENER,
	ENDING_UNREACHABLE,
	ENDING_QUALIFIER_IN_USE,
	ENDING_QUALIFIER_UNAVAILABLE,
};

/*
 * One side's part of a channel. The relay's mirrors the client at the far end. The positions, `polling` and
 * the doorbells are sequentially consistent: each side stores its own and then reads the other's, and one of
 * them must see the other's store. `opening` and `stage` release what was stored before them.
 */
struct half {
	alignas(128) _Atomic uint32_t tail; /* Of its descriptor ring. */
	_Atomic uint32_t done; /* Of its completion ring, which answers the other's descriptors. */

	alignas(128) _Atomic uint32_t polling; /* It needs no signal when those two move. */
	_Atomic uint32_t opening; /* Stored last by who claims the channel; the other takes it. */
	_Atomic uint32_t stage;
	_Atomic uint32_t ending;
	_Atomic uint32_t fault; /* With ENDING_BROKEN: the DAT status for the request at `done`, or 0. */
};

/*
 * At a page's start. Followed by the descriptor rings, with the two sides' slots in turn, and then by the
 * completion rings in the same way. So a connection that says little touches one page.
 */
struct control {
	struct half halves[2];
	union address address; /* The far end's. */
	uint64_t qualifier;
	uint32_t listener; /* The channel that an arrival came to. */

	/* What both relays can take. Set before the first descriptor arrives. */
	_Atomic uint32_t window, segment_bytes;
};

/* Followed by the channels, and then, from a multiple of 64 KiB, by both halves of the pool. */
struct area_header {
	struct doorbell {
		alignas(128) _Atomic uint32_t rung; /* A wake-up is on its way. */
		struct bitmap attention;            /* Channels to look at. */
	} doorbells[2];
	alignas(128) struct bitmap claimed;
};
