/* Posting, and checking completions. Offsets are into each side's own memory. */
#pragma once

#include "side.h"

enum op { SEND, WRITE, READ, WRITE_IMMEDIATE, FETCH_ADD, COMPARE_SWAP };
extern const char *const op_names[];

/* One size for each way in which a transport is likely to move a message. */
#define LARGE (2 * MIB + 300 * KIB + 5)
enum { SIZE_COUNT = 6 };
extern const size_t sizes[SIZE_COUNT];

DAT_DTO_COOKIE cookie_of(uint64_t value);

/* The immediate value and the addend are 1; a compare-and-swap turns 0 into 1. */
DAT_RETURN try_post(const struct side *side, enum op op, DAT_COUNT count, DAT_LMR_TRIPLET *local,
                    DAT_RMR_TRIPLET remote, uint64_t cookie, DAT_COMPLETION_FLAGS flags);
DAT_RETURN try_send(const struct side *side, size_t offset, size_t size, uint64_t cookie,
                    DAT_COMPLETION_FLAGS flags);
DAT_RETURN try_recv(const struct side *side, size_t offset, size_t size, uint64_t cookie);

/* Uses the same offset at both ends. */
void post(const struct side *side, const struct side *target, enum op op, size_t offset, size_t size,
          uint64_t cookie, DAT_COMPLETION_FLAGS flags);
void post_send(const struct side *side, size_t offset, size_t size, uint64_t cookie);
void post_recv(const struct side *side, size_t offset, size_t size, uint64_t cookie);

/* Small receives with the cookies 0 to count - 1. */
void post_receives(const struct side *side, unsigned count);

DAT_DTO_COMPLETION_EVENT_DATA next_completion(DAT_EVD_HANDLE evd);
DAT_IB_EXTENSION_EVENT_DATA extension_data(const DAT_EVENT *event);

DAT_EVENT expect_completion(const struct side *side, DAT_EVD_HANDLE evd, uint64_t cookie,
                            DAT_DTO_COMPLETION_STATUS status);
DAT_EVENT expect_done(const struct side *side, uint64_t cookie, size_t size);
DAT_EVENT expect_received(const struct side *side, uint64_t cookie, size_t size);

/* rxe and siw blame the endpoint or the transport for many a fault that has a status of its own. */
bool status_stands_for(DAT_DTO_COMPLETION_STATUS status, DAT_DTO_COMPLETION_STATUS cause);
void expect_failure(const struct side *side, DAT_EVD_HANDLE evd, uint64_t cookie,
                    DAT_DTO_COMPLETION_STATUS cause);

/* The cookies from `first` up to, but without, `end`. */
void expect_flushed(const struct side *side, DAT_EVD_HANDLE evd, uint64_t first, uint64_t end);

/* Makes one send, write or read within a pair, and checks its completions, its bytes and those around them.
 */
void transfer(const struct side *side, const struct side *target, enum op op, size_t offset, size_t size);

/* A message each way. */
void check_traffic(const struct side *a, const struct side *b);
