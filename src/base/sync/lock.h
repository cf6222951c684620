/* Two locks. Zeroed memory is an unlocked one of either kind, and neither needs destroying. */
#pragma once

#include "base/compiler.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* A mutex that a thread which polls in a loop cannot keep from the others. */
struct fair_lock {
	pthread_mutex_t mutex;
	pthread_mutex_t turnstile; /* Held by the first in line. */
	atomic_bool wanted;        /* Somebody is in line. */
};

void fair_lock(struct fair_lock *lock);
void fair_unlock(struct fair_lock *lock);
/* Lets go of the lock until the count is 0, or the time is up. Whoever makes it 0 calls futex_wake(). */
void fair_await_zero(struct fair_lock *lock, _Atomic uint32_t *count, uint64_t patience_ns);

/*
 * A lock that costs its usual thread two plain stores. An atomic instruction would wait for all
 * earlier stores, among them the message on its way to another core, and so halve the message rate.
 *
 * A thread that takes the lock many times in a row becomes its favourite, and from then on only marks
 * its seat. Another thread ends that with membarrier(), which supplies the fence that the favourite
 * left out. A seat belongs to one thread for good, so a late store cannot undo another thread's.
 */
struct biased_lock {
	_Atomic(struct seat *) favourite;
	struct seat *holder; /* NULL when held through `fair`. */
	struct seat {
		void *thread;
		_Atomic uint32_t inside;
		struct biased_lock *lock;
	} seats[8];

	struct fair_lock fair;
	void *last_thread;
	uint32_t streak;
};

/* Once this was called, locks can have favourites. */
void biased_locks_enable(void);

/* For a thread that does not hold the lock and is going to sleep: spares the next one the membarrier(). */
void biased_resign(struct biased_lock *lock);

void biased_lock_slowly(struct biased_lock *lock);
void biased_wake_evictor(struct seat *seat);

static inline void biased_leave_seat(struct biased_lock *lock, struct seat *seat)
{
	atomic_store_explicit(&seat->inside, 0, memory_order_release);
	atomic_signal_fence(memory_order_seq_cst);
	if (unlikely(atomic_load_explicit(&lock->favourite, memory_order_relaxed) != seat))
		biased_wake_evictor(seat);
}

/* NULL unless this thread is the favourite. */
static inline struct seat *biased_own_seat(struct biased_lock *lock)
{
	struct seat *seat = atomic_load_explicit(&lock->favourite, memory_order_acquire);
	return likely(seat && seat->thread == __builtin_thread_pointer()) ? seat : NULL;
}

/* False if the favour has just ended. The seat has to be left either way. */
static inline bool biased_take_seat(struct biased_lock *lock, struct seat *seat)
{
	atomic_store_explicit(&seat->inside, 1, memory_order_relaxed);
	atomic_signal_fence(memory_order_seq_cst);
	return atomic_load_explicit(&lock->favourite, memory_order_acquire) == seat;
}

static inline void biased_lock(struct biased_lock *lock)
{
	struct seat *seat = biased_own_seat(lock);
	if (likely(seat)) {
		if (likely(biased_take_seat(lock, seat))) {
			lock->holder = seat;
			return;
		}
		biased_leave_seat(lock, seat);
	}
	biased_lock_slowly(lock);
}

static inline void biased_unlock(struct biased_lock *lock)
{
	if (likely(lock->holder))
		biased_leave_seat(lock, lock->holder);
	else
		fair_unlock(&lock->fair);
}
