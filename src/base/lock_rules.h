/*
 * The rules about locks:
 *   1. They are taken in the order of their ranks.
 *   2. From LOCK_ADAPTER on, none is held over a call that blocks, nor over free(), realloc() or memalign():
 *      see dispose.h. That includes libc's own, as in getifaddrs(), fclose(), tdelete() and pthread_create().
 *
 * Test builds tell a checker (tests/harness/lock_rules.c) what each thread holds, and it fails the test that
 * breaks a rule. In other builds, and in programs that have no checker, all this does nothing. To take part,
 * use the locks of base/sync, and say what a function needs with assert_locked().
 */
#pragma once

#include <stddef.h>

enum lock_rank {
	/* No call that an allocator's hook makes can wait for these two. */
	LOCK_PROVIDERS = -2, /* Loading and unloading them. */
	LOCK_RELAY,          /* It is a DAT program. */

	LOCK_ADAPTER, /* Zero. */
	LOCK_DOMAIN,  /* Two of one rank are taken by ascending address. */
	LOCK_CONNECTION_EVD,
	LOCK_ASYNC_EVD,
	LOCK_CNO,
	LOCK_OBJECT, /* Some small structure's own. */
	LOCK_TIMERS,
	LOCK_PROCESS, /* A file's global state. */
	LOCK_DESCRIPTORS,
};

#ifdef DAPPLE_LOCK_RULES

struct bias;
__attribute__((weak)) void lock_rules_check_order(const void *lock, enum lock_rank rank);
__attribute__((weak)) void lock_rules_take(const void *lock, enum lock_rank rank);
__attribute__((weak)) void lock_rules_release(const void *lock);
__attribute__((weak)) void lock_rules_watch_bias(const struct bias *bias);
__attribute__((weak)) void lock_rules_require(const void *lock);
__attribute__((weak)) void lock_rules_block(const char *call);
__attribute__((weak)) size_t lock_rules_waive(void);
__attribute__((weak)) void lock_rules_end_waiver(size_t waiver);

#define LOCK_RULES(event, ...) (lock_rules_##event ? lock_rules_##event(__VA_ARGS__) : (void)0)

static inline void lock_rules_leave_scope(const size_t *waiver)
{
	LOCK_RULES(end_waiver, *waiver);
}

/* To the end of the scope, the locks that are held now do not count. Say why that is safe. */
#define WAIVE_LOCK_RULES()                                                                                   \
	__attribute__((cleanup(lock_rules_leave_scope), unused)) const size_t waiver =                       \
		lock_rules_waive ? lock_rules_waive() : 0

#else
#define LOCK_RULES(event, ...) ((void)0)
#define WAIVE_LOCK_RULES() ((void)0)
#endif

/* Takes the address of any kind of lock. */
#define assert_locked(lock) LOCK_RULES(require, lock)
