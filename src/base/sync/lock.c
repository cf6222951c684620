#include "base/sync/lock.h"

#include "base/os/futex.h"

#include <linux/membarrier.h>

enum {
	TRIES_BEFORE_SLEEP = 200,
	STREAK_FOR_FAVOUR = 1024, /* Long enough to pay for the eviction that follows. */
};

static atomic_bool favourites_allowed;

void fair_lock(struct fair_lock *lock)
{
	for (int i = 0; i < TRIES_BEFORE_SLEEP; i++)
		if (!atomic_load_explicit(&lock->wanted, memory_order_relaxed) &&
		    pthread_mutex_trylock(&lock->mutex) == 0)
			return;
	pthread_mutex_lock(&lock->turnstile);
	atomic_store_explicit(&lock->wanted, true, memory_order_relaxed);
	pthread_mutex_lock(&lock->mutex);
	atomic_store_explicit(&lock->wanted, false, memory_order_relaxed);
	pthread_mutex_unlock(&lock->turnstile);
}

OUT_OF_LINE void fair_unlock(struct fair_lock *lock)
{
	pthread_mutex_unlock(&lock->mutex);
}

void fair_await_zero(struct fair_lock *lock, _Atomic uint32_t *count, uint64_t patience_ns)
{
	uint64_t deadline = now_ns() + patience_ns;
	for (uint32_t left = *count; left && now_ns() < deadline; left = *count) {
		fair_unlock(lock);
		futex_wait(count, left, deadline);
		fair_lock(lock);
	}
}

void biased_locks_enable(void)
{
	favourites_allowed = syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0;
}

void biased_resign(struct biased_lock *lock)
{
	struct seat *seat = atomic_load_explicit(&lock->favourite, memory_order_acquire);
	if (seat && seat->thread == __builtin_thread_pointer())
		atomic_compare_exchange_strong(&lock->favourite, &seat, NULL);
}

OUT_OF_LINE void biased_wake_evictor(struct seat *seat)
{
	futex_wake(&seat->inside);
}

static void evict(struct biased_lock *lock, struct seat *seat)
{
	atomic_store(&lock->favourite, NULL);
	if (syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) != 0) {
		/* A sandbox has closed since. Give the favourite's last store ample time to arrive. */
		favourites_allowed = false;
		_Atomic uint32_t never = 0;
		for (uint64_t deadline = now_ns() + NS_PER_MS; now_ns() < deadline;)
			futex_wait(&never, 0, deadline);
	}
	while (atomic_load_explicit(&seat->inside, memory_order_acquire))
		futex_wait(&seat->inside, 1, NEVER);
}

/* Takes effect with the thread's next lock. With all seats taken, it stays on the fair lock. */
static void favour(struct biased_lock *lock, void *thread)
{
	for (size_t i = 0; i < sizeof lock->seats / sizeof *lock->seats; i++) {
		struct seat *seat = &lock->seats[i];
		if (!seat->thread) {
			seat->thread = thread;
			seat->lock = lock;
		}
		if (seat->thread == thread) {
			atomic_store_explicit(&lock->favourite, seat, memory_order_release);
			return;
		}
	}
}

OUT_OF_LINE void biased_lock_slowly(struct biased_lock *lock)
{
	fair_lock(&lock->fair);
	struct seat *seat = atomic_load_explicit(&lock->favourite, memory_order_acquire);
	if (seat)
		evict(lock, seat);
	lock->holder = NULL;

	void *thread = __builtin_thread_pointer();
	if (lock->last_thread != thread) {
		lock->last_thread = thread;
		lock->streak = 0;
	} else if (++lock->streak % STREAK_FOR_FAVOUR == 0 && favourites_allowed) {
		favour(lock, thread);
	}
}
