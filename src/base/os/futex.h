/* Sleeping on a word. */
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

/* A word that another process changes, and the value that it has until then. */
struct shared_futex {
	const _Atomic uint32_t *word;
	uint32_t value;
};

/* May return early, and does at once if the word is no longer mapped. */
static inline void shared_futex_wait(struct shared_futex futex, uint64_t duration_ns)
{
	LOCK_RULES(block, "futex_wait");
	struct timespec duration = timespec_of(duration_ns);
	syscall(SYS_futex, futex.word, FUTEX_WAIT, futex.value, &duration);
}

static inline void shared_futex_wake(_Atomic uint32_t *word)
{
	syscall(SYS_futex, word, FUTEX_WAKE, INT32_MAX);
}
