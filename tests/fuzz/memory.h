/* The program's memory, which knows which of its bytes may be touched. */
#pragma once

#include <dat2/udat.h>

#include <stdbool.h>
#include <stdint.h>

enum { MOST_PIECES = 3 };

struct pieces {
	DAT_COUNT count;
	DAT_LMR_TRIPLET list[MOST_PIECES];
};

void memory_register(DAT_IA_HANDLE ia, DAT_PZ_HANDLE zone);

/* Once the adapter is closed. Fails if a byte has changed that should not. */
void memory_check(void);

/* For a post. No byte is lent twice, so this returns false in the end. */
bool memory_lend(struct pieces *pieces, uint32_t length, unsigned count);
void memory_take_back(const struct pieces *pieces, bool may_have_changed);

/* Frees the region that the peer may write, or the one that posts use. */
void memory_revoke(bool of_posts);

DAT_RETURN memory_bind_window(DAT_EP_HANDLE ep, DAT_DTO_COOKIE cookie);
