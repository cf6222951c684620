/*
 * All that two processes share: messages on a Unix socket, and sealed memfds. docs/internals/shm-format.md
 * explains the protocol. Integers are in host order, and whatever is not named here is zero.
 */
#pragma once

#include "core/transport.h"

#include <stdalign.h>

enum {
	SHM_VERSION = 3,
	MAX_CHANNELS = 4096, /* In one link. */
	SLOT_BYTES = 64,
	RING_SLOTS = 128,
	MAX_IN_RING = 1024 - 32, /* Of one fragment's data. */
	BOUNCE_BYTES = 16 * 1024,
	MAX_BOUNCE_BUFFERS = 59, /* So that an arena is a MiB. */
	MAX_DIRECT = 1024 * 1024,
	DIRECT_SLOTS = 2,
	MAX_MAPPED_PIECE = 1024 * 1024,
	OFFERS = 1024,
	OFFER_PROBES = 8,
};

/* Close to the wrap, so that every busy connection passes it, and not one in a million. */
#define FIRST_POSITION (UINT32_MAX - 8 * RING_SLOTS + 1)

enum side { DIALER, ACCEPTOR };

enum message_type {
	MESSAGE_HELLO,   /* First from the dialer, with the link's memfd. `channel` says how many it holds. */
	MESSAGE_REQUEST, /* From the dialer. The next four are sent in this order, if several are due. */
	MESSAGE_ACCEPT,  /* From the acceptor. */
	MESSAGE_READY,   /* From the dialer. */
	MESSAGE_CLOSE,   /* Once from each side, and its last for the channel. `ending` says why. */
	MESSAGE_NOT_HERE, /* The acceptor's only answer if the qualifier is not its adapter's. */
	MESSAGE_DOORBELL, /* Look at the link's doorbell. */
	MESSAGE_ARENA, /* Once at most from each side, with its memfd. `channel` counts its bounce buffers. */
};

enum request_flag {
	REQUEST_DATAGRAMS = 1,
	REQUEST_ADDRESSED = 2, /* The contact that was called follows the private data. */
};

/* One packet, which ends with the private data. */
struct message {
	uint16_t version;
	uint8_t type;
	uint8_t flags;
	uint32_t channel;
	uint64_t qualifier;
	uint8_t private_data[MAX_PRIVATE_DATA];
};

enum fragment_flag {
	FRAGMENT_BOUNCED = 1, /* With neither of these two, the data follows in the ring. */
	FRAGMENT_DIRECT = 2,
	FRAGMENT_SOLICITED = 4,
	FRAGMENT_RESTART = 8, /* The first after a refused direct copy. Those between are skipped. */
};

/* A piece of a request. Its answer, if it brings data back, replaces its data. */
struct header {
	uint8_t op;
	uint8_t flags;
	uint16_t reserved;
	uint32_t length;
	uint32_t remaining; /* Of the request, with this piece. */
	uint32_t key;
	union {
		uint32_t immediate;
		uint32_t done; /* Of any other operation: the sender's, which spares the peer a cache line. */
	};
};

enum help { HELP_UNASKED, HELP_INVITED, HELP_TAKEN, HELP_DONE, HELP_FAILED };
enum verdict { VERDICT_COPIED, VERDICT_RESEND, VERDICT_RESEND_ALWAYS };

/* Memory that one side lets the other copy to or from. All three addresses are the owner's. */
struct exposure {
	alignas(8) uint64_t address, length;
	uint64_t guard;   /* See guard.h. */
	uint64_t writing; /* That word of the other side's half. */
};

struct direct {
	_Atomic uint32_t help;
	uint32_t verdict;
	struct exposure requester;
	struct exposure responder; /* For the end of the fragment, with HELP_INVITED. */
};

struct slot {
	_Atomic uint32_t mark; /* The position + 1, stored last. */
	struct header header;
	uint64_t address;
	union {
		uint8_t data[32];       /* Runs on through the following slots, but never wraps. */
		uint32_t bounce_offset; /* Into the requester's bounce buffers. */
		struct {
			uint64_t operand, compare;
		} atomic;
	};
};

enum doorbell_state { DOORBELL_OFF, DOORBELL_ARMED, DOORBELL_RUNG };
enum ending {
	ENDING_UNSEEN,
	ENDING_OPEN,
	ENDING_DISCONNECTED,
	ENDING_BROKEN,
	ENDING_REJECTED,
	ENDING_REFUSED
};

/* One side's part of a channel. Groups lie two cache lines apart, as those are fetched in pairs. */
struct half {
	alignas(128) _Atomic uint32_t done; /* Position in the other ring up to which all is carried out. */

	alignas(128) _Atomic uint32_t doorbell; /* The other side changes ARMED to RUNG. */
	_Atomic uint32_t ending;
	_Atomic uint32_t fault;    /* With ENDING_BROKEN: the DAT status for the request at `done`, or 0. */
	_Atomic uint32_t ready;    /* The dialer has had the ACCEPT, even if its READY never leaves. */
	_Atomic uint64_t zone;     /* Whose offers the other side may use. */
	_Atomic uint32_t revoking; /* Wants a futex wake-up when the other's `writing` or `inside` changes. */
	_Atomic uint32_t revocations; /* Of memory that the other side was invited to copy. */
	_Atomic uint64_t twin;        /* The dialer's name for the connection. These two are only shown. */
	_Atomic uint32_t ordinal;     /* This side's rank + 1, or 0. */

	alignas(128) _Atomic uint32_t writing; /* Its first byte is not 0 during a direct write. */
	_Atomic int32_t writer;                /* The thread that last made a direct copy. */
	_Atomic uint32_t inside;               /* Where this side is in the other's offers, or 0. */

	alignas(128) struct slot ring[RING_SLOTS];
};

/* A region that the other side may map. It lies at its key modulo OFFERS, or in the next few places. */
struct offer {
	alignas(64) _Atomic uint32_t key; /* 0 if free. Stored last, and cleared first. */
	struct terms {
		uint32_t rights;
		int32_t file; /* The owner's descriptor of a sealed memfd. */
		alignas(8) uint64_t inode, offset, state_offset; /* See file_place.h. */
		uint64_t zone, base, length;
	} terms;
};

struct offers {
	alignas(128) _Atomic uint32_t count;
	alignas(128) struct offer table[OFFERS];
};

/* An adapter's, for all of its links. */
struct arena_memory {
	struct offers offers;
	alignas(4096) uint8_t bounce_buffers[];
};

struct link_memory {
	/* The qualifier of the acceptor's latest request, for as long as it listens there; else 0. */
	alignas(128) _Atomic uint64_t listening;
	_Atomic uint32_t has_arena[2]; /* That side has mapped the other's. */

	/* For each side: the channels whose doorbells the other has rung. */
	struct link_doorbell {
		alignas(128) _Atomic uint32_t
			rung; /* A message says so, unless the socket was full of others. */
		_Atomic uint64_t channels[MAX_CHANNELS / 64];
	} doorbells[2];

	struct half halves[][2];
};

static inline size_t arena_size(uint32_t buffers)
{
	return sizeof(struct arena_memory) + (size_t)buffers * BOUNCE_BYTES;
}

static inline size_t link_size(uint32_t channels)
{
	return sizeof(struct link_memory) + (size_t)channels * 2 * sizeof(struct half);
}

/* The place of the offer with that key, or with 0 a free one for it. Returns OFFERS if there is none. */
static inline uint32_t offers_find(const struct offers *offers, uint32_t key, uint32_t wanted)
{
	for (uint32_t i = 0; i < OFFER_PROBES; i++)
		if (atomic_load_explicit(&offers->table[(key + i) % OFFERS].key, memory_order_acquire) ==
		    wanted)
			return (key + i) % OFFERS;
	return OFFERS;
}

/* `inside` names an offer, and the stretch of MAX_MAPPED_PIECE bytes in which the access begins. */
#define MOST_OFFERED_BYTES ((uint64_t)(UINT32_MAX / OFFERS) * MAX_MAPPED_PIECE)

static inline uint32_t inside_at(uint32_t place, uint64_t offset)
{
	return (uint32_t)(offset / MAX_MAPPED_PIECE + 1) * OFFERS + place;
}

static inline uint32_t inside_place(uint32_t inside)
{
	return inside % OFFERS;
}

static inline uint64_t inside_offset(uint32_t inside)
{
	return (uint64_t)(inside / OFFERS - 1) * MAX_MAPPED_PIECE;
}

_Static_assert(sizeof(struct slot) == SLOT_BYTES, "a small message is one cache line");

static inline uint32_t slots_for(uint32_t data_bytes)
{
	return ((uint32_t)offsetof(struct slot, data) + data_bytes + SLOT_BYTES - 1) / SLOT_BYTES;
}

/* Not `slot->data`, which the compiler takes to end with the slot. */
static inline void *slot_data(struct slot *slot)
{
	return (char *)slot + offsetof(struct slot, data);
}
