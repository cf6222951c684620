/*
 * Hands out the records of format.h. Their owners keep them up to date, under their own locks. The table's
 * lock is innermost.
 *
 * The user's other processes can write to the table, so nothing in it may steer the library.
 */
#pragma once

#include "core/status/format.h"

/* An adapter's share of the table. */
struct status {
	uint64_t serial; /* 0 unless it is open. */
	struct status_record *adapter;
	struct status_record *endings[STATUS_ENDINGS]; /* A ring, guarded by the table's lock. */
	size_t ending_count;
};

/* The first open makes the table, and the last close ends it. Closing is harmless if opening failed. */
bool status_open(struct status *status, const char *name, const union address *address,
                 const struct identity *own);
void status_close(struct status *status);

/* Publishes a copy of `content`, as a record of that adapter. NULL if the table is full. */
struct status_record *status_add(const struct status *status, const struct status_record *content);

/* A blank one for the data path to work in. If the table is full it is private; NULL if memory is short. */
struct status_record *status_add_live(const struct status *status, enum record_kind kind);

/* Harmless for NULL. */
void status_remove(struct status_record *record);

/* Keeps a copy, in place of the oldest such. */
void status_add_ending(struct status *status, const struct status_record *ending);
