/*
 * A peer that speaks the shared-memory format by hand. Its layouts are written out from
 * docs/shared-memory.md, not included from the library, so that a change to the format fails a test.
 */
#pragma once

#include "harness/suite.h"

#include <sys/uio.h>

enum { HELLO, REQUEST, ACCEPT, READY, BELL, CLOSE, NOT_HERE };
enum { IN_LANE = 1, DIRECT = 2 };
enum { BELL_OFF, BELL_ARMED };
enum { HELP_OFFERED = 1, HELP_TAKEN = 2 };

#define FIRST_POSITION 0xFFFFFC00U
#define LANES_BYTES (16 * MIB)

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

struct direct {
	_Atomic uint32_t help;
	uint32_t verdict;
	struct iovec whole, part, offer;
};

struct grant {
	_Atomic uint32_t key;
	uint64_t base, start, length;
};

struct half {
	_Atomic uint32_t done;
	uint8_t gap1[124];
	_Atomic uint32_t bell, ending, fault, ready;
	uint64_t zone;
	_Atomic uint32_t revoking;
	uint8_t gap2[100];
	_Atomic uint32_t copies, copier;
	struct iovec targets[2];
	uint8_t gap3[88];
	_Atomic uint32_t granted_writes;
	uint8_t gap4[124];
	struct grant grants[4];
	struct slot ring[128];
};

#define SHARED_BYTES (2 * LANES_BYTES + 4096 * 2 * sizeof(struct half) + 2 * (128 + 1024 * 64) + 128)

struct mock {
	int socket;
	uint8_t *shared;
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

void mock_tell(const struct mock *mock, uint8_t type);

/* Like the next, but stops short of READY. */
void mock_request(struct mock *mock, struct side *side);

/* Dials, and sets up channel 0 with the side's endpoint. */
void mock_connect(struct mock *mock, struct side *side);
void mock_close(struct mock *mock);

/* Puts a fragment into the ring, so many slots after the first, and rings the bell. */
void mock_post(const struct mock *mock, uint32_t offset, const struct slot *fragment);
