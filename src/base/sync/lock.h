/* Two locks. Zeroed memory is an unlocked one of either kind, and neither needs destroying. */
#pragma once

#include "base/compiler.h"
#include "base/lock_rules.h"
#include "base/os/system.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* A mutex that a thread which polls in a loop cannot keep from the others. */
struct fair_lock {
	pthread_mutex_t mutex;
	pthread_mutex_t turnstile; /* Held by the first in line. */
	atomic_bool wanted;        /* Somebody is in line. */
	enum lock_rank rank;
};

void fair_lock(struct fair_lock *lock);
void fair_unlock(struct fair_lock *lock);
/* Lets go of the lock until the count is 0, or the time is up. Whoever makes it 0 calls futex_wake(). */
void fair_await_zero(struct fair_lock *lock, _Atomic uint32_t *count, uint64_t patience_ns);

/*
 * A lock that costs its usual thread two plain stores. An atomic instruction would wait for all
 * earlier stores, among them the message on its way to another core, and so halve the message rate.
 *
 * The lock is biased to the first thread that takes it, which from then on only notes in its own `struct
 * bias` that it holds it. Another thread revokes the bias with membarrier(), which supplies the fence that
 * was left out. Each revocation doubles the number of times in a row that win the next bias.
 */
struct biased_lock {
	struct fair_lock fair;       /* First, so that either address stands for the lock. */
	_Atomic(void *) last_thread; /* These two change under `fair`. */
	uint32_t streak;
	_Atomic uint32_t revocations;

	struct bias *holder; /* NULL when held through `fair`. */
	_Atomic(struct bias *) bias;
};

/* One for each thread, until it ends. No other stores to `held`, so a late store cannot undo another's. */
struct bias {
	_Atomic(void *) thread;
	_Atomic(struct biased_lock *) held; /* Any further lock is taken through `fair`. */
	_Atomic uint32_t releases;          /* Of a lock whose bias was revoked. The revoker sleeps on it. */
};

/* Once this was called, locks can be biased. */
void biased_locks_enable(void);

/* For a lock that starts a new life. Its rank must be the same each time. */
void biased_renew(struct biased_lock *lock, enum lock_rank rank);

/* For a thread that does not hold the lock and is going to sleep: spares the next one the membarrier(). */
void biased_resign(struct biased_lock *lock);

void biased_lock_slowly(struct biased_lock *lock);
void bias_wake_revoker(struct bias *bias);

/* NULL unless the lock is biased to this thread. */
static inline struct bias *biased_to_self(struct biased_lock *lock)
{
	struct bias *bias = atomic_load_explicit(&lock->bias, memory_order_acquire);
	void *self = thread_pointer();
	return likely(bias && atomic_load_explicit(&bias->thread, memory_order_relaxed) == self) ? bias
	                                                                                         : NULL;
}

/* Whether no other thread has taken it since this one. Without the lock, that is only a hint. */
static inline bool biased_was_last_own(struct biased_lock *lock)
{
	return atomic_load_explicit(&lock->last_thread, memory_order_relaxed) == thread_pointer();
}

static inline struct biased_lock *bias_held(const struct bias *bias)
{
	return atomic_load_explicit(&bias->held, memory_order_relaxed);
}

/* With no biased lock held. False if the bias has just been revoked. bias_leave() follows either way. */
static inline bool bias_enter(struct biased_lock *lock, struct bias *bias)
{
	atomic_store_explicit(&bias->held, lock, memory_order_release);
	atomic_signal_fence(memory_order_seq_cst);
	return atomic_load_explicit(&lock->bias, memory_order_acquire) == bias;
}

static inline void bias_leave_lock(struct biased_lock *lock, struct bias *bias)
{
	atomic_store_explicit(&bias->held, NULL, memory_order_release);
	atomic_signal_fence(memory_order_seq_cst);
	if (unlikely(atomic_load_explicit(&lock->bias, memory_order_relaxed) != bias))
		bias_wake_revoker(bias);
}

static inline void bias_leave(struct bias *bias)
{
	bias_leave_lock(bias_held(bias), bias);
}

/* In place of bias_leave(): the lock stays held, as if by biased_lock(). */
static inline void bias_keep(struct bias *bias)
{
	bias_held(bias)->holder = bias;
}

static inline void biased_lock(struct biased_lock *lock)
{
	LOCK_RULES(check_order, lock, lock->fair.rank);
	struct bias *bias = biased_to_self(lock);
	if (likely(bias && !bias_held(bias))) {
		if (likely(bias_enter(lock, bias))) {
			lock->holder = bias;
			return;
		}
		bias_leave_lock(lock, bias);
	}
	biased_lock_slowly(lock);
}

static inline void biased_unlock(struct biased_lock *lock)
{
	if (likely(lock->holder))
		bias_leave_lock(lock, lock->holder);
	else
		fair_unlock(&lock->fair);
}
