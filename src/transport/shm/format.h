/*
 * All that two processes share: messages on a Unix socket, and one sealed memfd. docs/shared-memory.md
 * explains the protocol. Integers are in host order, and whatever is not named here is zero.
 */
#pragma once

#include "core/transport.h"

#include <stdalign.h>
#include <sys/uio.h>

enum {
	SHM_VERSION = 1,
	CHANNELS = 4096, /* In one link. */
	SLOT_BYTES = 64,
	RING_SLOTS = 128,
	LANES = 32, /* For each side of a link. */
	LANE_BYTES = 512 * 1024,
	MAX_IN_RING = 1024 - 32, /* Of one fragment's data. */
	MAX_IN_LANE = 16 * 1024,
	MAX_DIRECT = 1024 * 1024,
	DIRECT_SLOTS = 2,
	GRANTS = 4,
	OFFERS = 1024,
	OFFER_PROBES = 8,
};

/* Close to the wrap, so that every busy connection passes it, and not one in a million. */
#define FIRST_POSITION (UINT32_MAX - 8 * RING_SLOTS + 1)

enum side { DIALER, ACCEPTOR };

enum message_type {
	MESSAGE_HELLO,    /* First from the dialer, with the memfd. */
	MESSAGE_REQUEST,  /* From the dialer. The rest are sent in this order, if several are due. */
	MESSAGE_ACCEPT,   /* From the acceptor. */
	MESSAGE_READY,    /* From the dialer. */
	MESSAGE_BELL,     /* Look at the channel. */
	MESSAGE_CLOSE,    /* Once from each side, and its last for the channel. `ending` says why. */
	MESSAGE_NOT_HERE, /* The acceptor's only answer if the qualifier is not its adapter's. */
};

/* One packet, which ends with the private data. */
struct message {
	uint16_t version;
	uint8_t type;
	uint8_t datagrams;
	uint32_t channel;
	uint64_t qualifier;
	uint8_t private_data[MAX_PRIVATE_DATA];
};

enum fragment_flag {
	FRAGMENT_IN_LANE = 1, /* With neither of these two, the data follows in the ring. */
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

enum help { HELP_UNASKED, HELP_OFFERED, HELP_TAKEN, HELP_DONE, HELP_FAILED };
enum verdict { VERDICT_COPIED, VERDICT_RESEND, VERDICT_RESEND_ALWAYS };

/*
 * The kernel reads `part` and `offer` from here, so the memory's owner can take it back by zeroing a length.
 * The requester zeroes `whole` and then `part`; the responder sets `part` and then checks `whole`.
 */
struct direct {
	_Atomic uint32_t help;
	uint32_t verdict; /* As far as here, a 32-bit process agrees on the layout. It refuses every copy. */
	struct iovec whole; /* The requester's memory. */
	struct iovec part;  /* Of that, what the responder is copying. */
	struct iovec offer; /* The responder's memory for the second half. */
};

struct slot {
	_Atomic uint32_t mark; /* The position + 1, stored last. */
	struct header header;
	uint64_t address;
	union {
		uint8_t data[32];     /* Runs on through the following slots, but never wraps. */
		uint32_t lane_offset; /* Into the requester's lanes. */
		struct {
			uint64_t operand, compare;
		} atomic;
	};
};

enum bell { BELL_OFF, BELL_ARMED, BELL_RUNG };
enum ending {
	ENDING_UNSEEN,
	ENDING_OPEN,
	ENDING_DISCONNECTED,
	ENDING_BROKEN,
	ENDING_REJECTED,
	ENDING_REFUSED
};

/* A region that the other side may write to with process_vm_writev(). */
struct grant {
	_Atomic uint32_t key; /* 0 if there is none. */
	alignas(8) uint64_t base, start, length;
};

/* One side's part of a channel. Groups lie two cache lines apart, as those are fetched in pairs. */
struct half {
	alignas(128) _Atomic uint32_t done; /* Position in the other ring up to which all is carried out. */

	alignas(128) _Atomic uint32_t bell; /* The other side changes ARMED to RUNG. */
	_Atomic uint32_t ending;
	_Atomic uint32_t fault;    /* With ENDING_BROKEN: the DAT status for the request at `done`, or 0. */
	_Atomic uint32_t ready;    /* The dialer has had the ACCEPT, even if its READY never leaves. */
	_Atomic uint64_t zone;     /* Whose offers the other side may use. */
	_Atomic uint32_t revoking; /* Wants a futex wake-up when the other's copy ends. */

	alignas(128) _Atomic uint32_t copies; /* Odd while this side is in the other's memory. */
	_Atomic int32_t copier;               /* The thread of a direct copy; else 0. */
	struct iovec targets[2];              /* Body and tail of a write under a grant. */

	alignas(128) _Atomic uint32_t granted_writes; /* That this side has made. */
	alignas(128) struct grant grants[GRANTS];

	alignas(128) struct slot ring[RING_SLOTS];
};

/* A region that the other side may map. It lies at its key modulo OFFERS, or in the next few places. */
struct offer {
	alignas(64) _Atomic uint32_t key; /* 0 if free. Stored last, and cleared first. */
	struct terms {
		uint32_t rights;
		int32_t file; /* The owner's descriptor of a sealed memfd. */
		alignas(8) uint64_t inode, offset;
		uint64_t zone, base, length;
	} terms;
};

struct offers {
	alignas(128) _Atomic uint32_t count;
	alignas(128) struct offer table[OFFERS];
};

struct shared {
	uint8_t lanes[2][LANES * LANE_BYTES];
	struct half halves[CHANNELS][2];
	struct offers offers[2];
	/* The qualifier of the acceptor's latest request, for as long as it listens there; else 0. */
	alignas(128) _Atomic uint64_t listening;
};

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
