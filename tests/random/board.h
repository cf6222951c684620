/*
 * Memory that all processes of a run share. Each says here what it is about to do, so that the others can
 * tell an event that has a cause from one that has none, and know which events they are still owed.
 */
#pragma once

#include "harness/suite.h"

enum { PLAYERS = 3, WORKERS = 2, MESSAGES_NOTED = 64, RECORDS = 1 << 14 };

/* Relaxed, so that the board orders nothing for ThreadSanitizer that the library has left unordered. */
#define GET(place) atomic_load_explicit(&(place), memory_order_relaxed)
#define SET(place, value) atomic_store_explicit(&(place), value, memory_order_relaxed)
#define ADD(place, value) atomic_fetch_add_explicit(&(place), value, memory_order_relaxed)

/* What takes a receive: a send, or a write with immediate data. */
struct message {
	_Atomic uint32_t size;
	_Atomic uint32_t offers, invalidates; /* Keys of windows, or 0. */
	atomic_bool immediate, zero_based;
};

struct end {
	_Atomic uint32_t life; /* 0 until there is such an end. */
	atomic_bool established;
	atomic_bool parting;  /* It has asked for a graceful disconnect. */
	atomic_bool cut;      /* It has disconnected abruptly, or freed its endpoint. */
	atomic_bool ended;    /* It has had its final event. */
	atomic_bool finished; /* It has counted all that it received. */
	_Atomic uint32_t delivered, received;
	struct message sent[MESSAGES_NOTED];
};

enum { CALLER, ACCEPTOR };

/* One attempt to connect, and the connection that comes of it. */
struct record {
	_Atomic uint64_t id;
	atomic_bool hasty; /* The caller has set a timeout. */
	atomic_bool rejected, handed_off;
	atomic_bool spoiled; /* An end has done something wrong on purpose. */
	struct end ends[2];
};

/* Where a worker listens. It changes before the listener goes. */
struct desk {
	uint32_t life;
	uint16_t serial, qualifier;
} __attribute__((aligned(8)));

enum tally { POSTS, BYTES, ATTEMPTS, CONNECTIONS, BREAKS, CLOSES, STOPS, KILLS, TALLIES };

extern struct board {
	/* A life lasts from an open to a close or a death, and is over here before that begins. */
	_Atomic uint32_t lives[PLAYERS];
	_Atomic struct desk desks[PLAYERS * WORKERS];
	_Atomic uint64_t tallies[TALLIES];
	struct record records[RECORDS];
} * board;

/* Returns a descriptor that peers inherit. */
int board_create(void);
void board_map(int fd);
void board_unmap(void);

/* A life's number, modulo PLAYERS, is its player's. */
void end_life(unsigned player);
bool is_over(uint32_t life);
bool has_hung_up(const struct end *end);

struct record *record_create(void);
struct record *record_find(uint64_t id);

static inline void tally(enum tally what, uint64_t count)
{
	ADD(board->tallies[what], count);
}

/* Each thread has dice of its own. */
void seed_dice(uint64_t stream);
uint32_t dice(uint32_t sides);

static inline bool one_in(uint32_t sides)
{
	return dice(sides) == 0;
}
