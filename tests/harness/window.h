/* Memory windows (RMRs), and accesses that must work or be refused. */
#pragma once

#include "transfer.h"

#define REMOTE_RIGHTS (DAT_MEM_PRIV_REMOTE_READ_FLAG | DAT_MEM_PRIV_REMOTE_WRITE_FLAG)

DAT_RMR_HANDLE new_rmr(const struct side *side);

/* Skips the test if the adapter announces none. manual.c checks that it then refuses them. */
DAT_RMR_HANDLE new_rmr_for_ep(const struct side *side);
DAT_RMR_PARAM rmr_param(DAT_RMR_HANDLE rmr);

/* Binds to part of the side's memory. `window` is how a peer names that part. */
DAT_RETURN try_bind(const struct side *side, DAT_RMR_HANDLE rmr, size_t offset, size_t size,
                    DAT_MEM_PRIV_FLAGS rights, uint64_t cookie, DAT_COMPLETION_FLAGS flags,
                    DAT_RMR_TRIPLET *window);
void expect_bind(const struct side *side, DAT_RMR_HANDLE rmr, uint64_t cookie,
                 DAT_DTO_COMPLETION_STATUS status);

/* Binds, and waits for the completion. */
DAT_RMR_TRIPLET open_window(const struct side *side, DAT_RMR_HANDLE rmr, size_t offset, size_t size,
                            DAT_MEM_PRIV_FLAGS rights);

/* Between the start of the side's memory and all of `remote`. Returns once the bytes have landed. */
void access_remote(const struct side *side, enum op op, DAT_RMR_TRIPLET remote);

/* Writes and reads all of `remote`, and checks that it is the memory at `bytes`. */
void check_access(const struct side *side, DAT_RMR_TRIPLET remote, uint8_t *bytes);

/* The access fails and ends the pair's connection, which is then made anew. Neither's memory changes. */
void expect_refusal(struct side *side, struct side *target, enum op op, DAT_RMR_TRIPLET remote);

/* Writes 0xff over all of `remote` until that fails, and then expects the connection's end. */
void write_until_failure(const struct side *side, DAT_RMR_TRIPLET remote);
