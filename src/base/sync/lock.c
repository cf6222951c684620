#include "base/sync/lock.h"

#include "base/os/futex.h"
#include "base/os/system.h"

#include <stdlib.h>

#ifdef __SANITIZE_THREAD__
enum { TRIES_BEFORE_SLEEP = 0 }; /* It learns no order of locks from a try. */
#else
enum { TRIES_BEFORE_SLEEP = 200 };
#endif

#ifdef __SANITIZE_ADDRESS__
enum { MOST_DOUBLINGS = 0 }; /* So the tests also run with the fast paths taken wherever they can be. */
#else
enum { MOST_DOUBLINGS = 10 }; /* A streak of 1,024 pays for the revocation that follows. */
#endif

enum { CACHE_LINE = 64 };

/* They are never freed, as locks go on pointing at them. The next thread to need one takes it over. */
static _Atomic(struct padded_bias *) biases;
struct padded_bias {
	struct padded_bias *next;
	char before[CACHE_LINE];
	struct bias bias;
	char after[CACHE_LINE];
};

static pthread_key_t bias_key;
static bool has_key;
static atomic_bool biases_allowed;

void fair_lock(struct fair_lock *lock)
{
	LOCK_RULES(take, lock, lock->rank);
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
	LOCK_RULES(release, lock);
	pthread_mutex_unlock(&lock->mutex);
}

void fair_await_zero(struct fair_lock *lock, _Atomic uint32_t *count, uint64_t patience_ns)
{
	uint64_t deadline = patience_ns == NEVER ? NEVER : now_ns() + patience_ns;
	for (uint32_t left;
	     (left = atomic_load_explicit(count, memory_order_acquire)) && now_ns() < deadline;) {
		fair_unlock(lock);
		futex_wait(count, left, deadline);
		fair_lock(lock);
	}
}

static void give_back(void *bias)
{
	atomic_store_explicit(&((struct bias *)bias)->thread, NULL, memory_order_release);
}

/* No thread of a forked child may take a fast path into its parent's objects. */
static void disown_biases(void)
{
	for (struct padded_bias *padded = atomic_load_explicit(&biases, memory_order_relaxed); padded;
	     padded = padded->next)
		atomic_store_explicit(&padded->bias.thread, padded, memory_order_relaxed);
	pthread_setspecific(bias_key, NULL);
}

static void create_key(void)
{
	has_key = pthread_key_create(&bias_key, give_back) == 0 &&
	          pthread_atfork(NULL, NULL, disown_biases) == 0;
}

void biased_locks_enable(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, create_key);
	bool allowed = has_key && syscall(SYS_membarrier, MEMBARRIER_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0;
	atomic_store_explicit(&biases_allowed, allowed, memory_order_release);
}

static struct bias *claim_bias(void *thread)
{
	struct padded_bias *first = atomic_load_explicit(&biases, memory_order_acquire), *padded;
	for (padded = first; padded; padded = padded->next)
		if (atomic_compare_exchange_strong_explicit(&padded->bias.thread, &(void *){NULL}, thread,
		                                            memory_order_acquire, memory_order_relaxed))
			return &padded->bias;
	padded = calloc(1, sizeof *padded);
	if (!padded)
		return NULL;
	atomic_init(&padded->bias.thread, thread);
	padded->next = first;
	while (!atomic_compare_exchange_weak_explicit(&biases, &padded->next, padded, memory_order_release,
	                                              memory_order_relaxed))
		;
	return &padded->bias;
}

/* NULL if memory is short. */
static struct bias *own_bias(void *thread)
{
	struct bias *bias = pthread_getspecific(bias_key);
	if (bias || !(bias = claim_bias(thread)))
		return bias;
	if (pthread_setspecific(bias_key, bias) != 0) {
		give_back(bias);
		return NULL;
	}
	LOCK_RULES(watch_bias, bias);
	return bias;
}

void biased_renew(struct biased_lock *lock, enum lock_rank rank)
{
	if (lock->fair.rank != rank) /* In a later life, a call with a stale handle may be reading it. */
		lock->fair.rank = rank;
	atomic_store_explicit(&lock->revocations, 0, memory_order_relaxed);
}

void biased_resign(struct biased_lock *lock)
{
	struct bias *bias = biased_to_self(lock);
	if (bias)
		atomic_compare_exchange_strong_explicit(&lock->bias, &bias, NULL, memory_order_release,
		                                        memory_order_relaxed);
}

OUT_OF_LINE void bias_wake_revoker(struct bias *bias)
{
	atomic_fetch_add_explicit(&bias->releases, 1, memory_order_release);
	futex_wake(&bias->releases);
}

static void revoke_bias(struct biased_lock *lock, struct bias *bias)
{
	WAIVE_LOCK_RULES(); /* These waits are those for the lock itself. */
	atomic_store_explicit(&lock->bias, NULL, memory_order_seq_cst);
	if (syscall(SYS_membarrier, MEMBARRIER_PRIVATE_EXPEDITED, 0, 0) != 0) {
		/* A sandbox has closed since. Give the other thread's last store ample time to arrive. */
		atomic_store_explicit(&biases_allowed, false, memory_order_relaxed);
		_Atomic uint32_t never = 0;
		for (uint64_t deadline = now_ns() + NS_PER_MS; now_ns() < deadline;)
			futex_wait(&never, 0, deadline);
	}
	for (;;) {
		uint32_t releases = atomic_load_explicit(&bias->releases, memory_order_acquire);
		if (atomic_load_explicit(&bias->held, memory_order_acquire) != lock)
			return;
		futex_wait(&bias->releases, releases, NEVER);
	}
}

OUT_OF_LINE void biased_lock_slowly(struct biased_lock *lock)
{
	fair_lock(&lock->fair);
	uint32_t revocations = atomic_load_explicit(&lock->revocations, memory_order_relaxed);
	struct bias *bias = atomic_load_explicit(&lock->bias, memory_order_acquire);
	if (bias && !biased_to_self(lock)) {
		revoke_bias(lock, bias);
		if (revocations != MOST_DOUBLINGS)
			atomic_store_explicit(&lock->revocations, ++revocations, memory_order_relaxed);
	}
	lock->holder = NULL;

	void *thread = thread_pointer();
	if (!biased_was_last_own(lock)) {
		atomic_store_explicit(&lock->last_thread, thread, memory_order_relaxed);
		lock->streak = 0;
	}
	/* It takes effect with the thread's next lock. */
	if (++lock->streak % (1U << revocations) == 0 &&
	    atomic_load_explicit(&biases_allowed, memory_order_acquire))
		atomic_store_explicit(&lock->bias, own_bias(thread), memory_order_release);
}
