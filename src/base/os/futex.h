/* Sleeping on a word of this process. */
#pragma once

#include "base/lock_rules.h"
#include "base/os/clock.h"

#include <errno.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

/*
 * Sleeps while *word is `expected`, and may return early. Gives ETIMEDOUT, EINTR or 0.
 * NEVER is passed on as a time too: only a timed wait is interrupted in spite of SA_RESTART.
 */
static inline int futex_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t deadline_ns)
{
	LOCK_RULES(block, "futex_wait");
	struct timespec deadline = timespec_of(deadline_ns);
	long result = syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, expected, &deadline, NULL,
	                      FUTEX_BITSET_MATCH_ANY);
	return result < 0 && errno != EAGAIN ? errno : 0;
}

/* Does not touch the word, so its owner may already be gone. */
static inline void futex_wake(_Atomic uint32_t *word)
{
	syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT32_MAX);
}
