/*
 * A peer that speaks the shared-memory format by hand. Its layouts are written out from
 * docs/internals/shm-format.md, not included from the library, so that a change to the format fails a test.
 */
#pragma once

#include "harness/suite.h"

#include <stdatomic.h>
#include <sys/uio.h>

enum { HELLO, REQUEST, ACCEPT, READY, CLOSE, NOT_HERE, DOORBELL, ARENA };
enum { BOUNCED = 1, DIRECT = 2 };
enum { HELP_OFFERED = 1, HELP_TAKEN = 2 };

#define FIRST_POSITION 0xFFFFFC00U
enum { VERSION = 3, CHANNELS = 4, BUFFERS = 3 };

struct packet {
	uint16_t version;
	uint8_t type, datagrams;
	uint32_t channel;
	uint64_t qualifier;
};

struct slot {
	_Atomic uint32_t mark;
	uint8_t op, flags;
	uint16_t reserved;
	uint32_t length, remaining, key, immediate_or_done;
	uint64_t address;
	uint32_t data[8];
};

struct exposure {
	uint64_t address, length, guard, writing;
};

struct direct {
	_Atomic uint32_t help;
	uint32_t verdict;
	struct exposure requester, responder;
};

struct half {
	_Atomic uint32_t done;
	uint8_t gap1[124];
	_Atomic uint32_t doorbell, ending, fault, ready;
	uint64_t zone;
	_Atomic uint32_t revoking;
	uint8_t gap2[100];
	_Atomic uint32_t writing, writer, inside;
	uint8_t gap3[116];
	struct slot ring[128];
};

struct link {
	uint64_t listening;
	_Atomic uint32_t has_arena[2];
	uint8_t gap[112];
	struct {
		_Atomic uint32_t rung;
		_Atomic uint64_t channels[64];
		uint8_t gap[120];
	} doorbells[2];
	struct half halves[CHANNELS][2];
};

#define SHARED_BYTES sizeof(struct link)
#define ARENA_BYTES(buffers) (68 * KIB + (size_t)(buffers)*16 * KIB)

struct mock {
	int socket;
	struct link *shared;
	struct half *own, *library; /* Of channel 0. */
};

/* A socket that holds a qualifier, which goes into `fake` for the harness to connect to. */
int mock_listen(struct side *fake);

/* Connects, and says nothing yet. */
int mock_dial(const struct side *listener);

int mock_memory(size_t size, bool sealed);

/* `descriptor` may be -1. */
void mock_send(int socket, const void *bytes, size_t size, int descriptor);

/* Returns the size, which is 0 at the end. `descriptor` may be NULL. */
size_t mock_receive(int socket, void *bytes, size_t room, int *descriptor);

void mock_ring(const struct mock *mock);
void mock_tell(const struct mock *mock, uint8_t type);

/* Like the next, but stops short of READY. */
void mock_request(struct mock *mock, struct side *side);

/* Dials, and sets up channel 0 with the side's endpoint. */
void mock_connect(struct mock *mock, struct side *side);
void mock_close(struct mock *mock);

/* Puts a fragment into the ring, so many slots after the first, and rings the doorbell. */
void mock_post(const struct mock *mock, uint32_t offset, const struct slot *fragment);
