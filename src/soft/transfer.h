/*
 * The data path, as the software back end offers it to transports. Everything here needs the domain's lock
 * and a connection that is established and not yet released. Only conn_failed() ends the connection.
 *
 * Keys are checked whenever bytes move, so that a freed region is never touched: keep no pointer into the
 * program's memory once the lock is let go.
 */
#pragma once

#include "core/transport.h"

#include <sys/uio.h>

/* Requests are issued in order, and complete in order. */

/* The first that is not wholly issued. NULL if there is none, or while a fence holds it back. */
const struct work *conn_next_request(struct conn *conn);
void conn_mark_issued(struct conn *conn);

/* How many are issued and not complete. Older ones have lower numbers; number `issued` is the next. */
uint32_t conn_issued(const struct conn *conn);
const struct work *conn_request(const struct conn *conn, uint32_t number);

/* How many reads and atomics the program wants to have under way at once. */
uint32_t conn_max_reads(const struct conn *conn);

/* During the transport's send(): the one that was just posted. */
const struct work *conn_newest_request(const struct conn *conn);

/* Takes back all that are issued, to be issued again. */
void conn_rewind(struct conn *conn);

/* The oldest that were issued have succeeded. */
void conn_complete_requests(struct conn *conn, uint32_t count);

/* Messages are placed one at a time. */

/*
 * The receive for the arriving message; the same one until that completes. If there is none, the
 * connection is polled again once there is.
 */
const struct work *conn_receive(struct conn *conn);

/*
 * For a send whose `remote_key` was not 0: closes that window, ahead of conn_complete_receive(). Failure
 * means DAT_DTO_ERR_LOCAL_MM_ERROR for the receive, and DAT_DTO_ERR_REMOTE_ACCESS for the send.
 */
bool conn_invalidate(struct conn *conn, uint32_t key);

void conn_complete_receive(struct conn *conn, struct arrival arrival);

/* Local memory: part of a work's bytes, within its length. Failure means DAT_DTO_ERR_LOCAL_PROTECTION. */

/* Returns the number of pieces, or -1. */
int conn_map(const struct conn *conn, const struct work *work, uint32_t offset, uint32_t length,
             struct iovec pieces[MAX_SEGMENTS]);

/* The same for memory that something else is going to fill: it also tries the pages. */
int conn_map_to_fill(const struct conn *conn, const struct work *work, uint32_t offset, uint32_t length,
                     struct iovec pieces[MAX_SEGMENTS]);

bool conn_gather(const struct conn *conn, const struct work *work, uint32_t offset, void *to,
                 uint32_t length);

/* `last` says that the transfer ends here: see copy_tail_last(). */
bool conn_scatter(const struct conn *conn, const struct work *work, uint32_t offset, const void *from,
                  uint32_t length, bool last);

/* Memory that the peer names. */

/* What becomes of a request of the peer's. */
enum outcome {
	OUTCOME_DONE,
	OUTCOME_NO_RECEIVE, /* Nothing has changed. The rest are failures. */
	OUTCOME_BAD_KEY,
	OUTCOME_OTHER_ZONE,
	OUTCOME_OUT_OF_RANGE,
	OUTCOME_NO_RIGHT,
	OUTCOME_MISALIGNED,
	OUTCOME_BAD_MEMORY, /* It is gone, or its mapping forbids this. */
	OUTCOME_TOO_LONG,
	OUTCOME_BAD_RECEIVE,
	OUTCOME_CANNOT_INVALIDATE,
};

/*
 * For the peer's read, write or atomic. No key is needed for zero bytes. The caller is going to touch the
 * first `touched` of them, by the copies of guarded.h, and those are counted.
 */
enum outcome conn_access(const struct conn *conn, enum op op, uint32_t key, uint64_t address, uint32_t length,
                         uint32_t touched, void **memory);

/* For `dapple status`: bytes of the peer's that conn_access() has not counted, and ours through a mapping. */
void conn_count_access(const struct conn *conn, enum op op, uint32_t length);
void conn_count_mapped(const struct conn *conn, enum op op, uint32_t length);

bool conn_names_window(const struct conn *conn, uint32_t key);

/* The right that the peer's operation needs. */
uint32_t right_for(enum op op);

/* Names the endpoint's protection zone, whose regions alone the peer may reach; 0 for none. */
uint64_t conn_zone(const struct conn *conn);

/* On a word that conn_access() granted. Returns its earlier value. */
uint64_t apply_atomic(enum op op, void *word, uint64_t operand, uint64_t compare);
