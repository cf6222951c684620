/*
 * A domain is one lock, and the duty to poll the sources under it.
 *
 * Every EVD, endpoint and SRQ starts with a domain of its own. Those that meet on the data path are
 * merged, so a post or a dequeue takes one lock, and threads that share no DTO EVD share no lock.
 *
 * A connection EVD and the async EVD take no part in transfers, so they are never merged. They get events
 * under an endpoint's lock, and so have later ranks in base/lock_rules.h.
 */
#pragma once

#include "base/list.h"
#include "base/loop/loop.h"

enum { WARDS = 4 };

/* What the domains of one adapter share. */
struct domain_set {
	struct loop *loop;
	uint64_t lease_check_ns;      /* A lease lapses between one and two of these after the last poll. */
	_Atomic uint32_t catching_up; /* Calls that wait for all that has arrived to be carried out. */
	_Atomic(struct domain *) neglected; /* The latest to become a ward, until a guardian takes it. */

	pthread_mutex_t busy_lock; /* Any domain adds itself, but only the holder of the IA's lock removes. */
	struct list busy;          /* See domain_mark_busy(). */
};

enum wardship { WARD_NONE, WARD_OFFERED, WARD_TAKEN };

/* Whatever shares a domain's lock. */
struct member {
	_Atomic(struct domain *) domain; /* Changes only under the IA's lock and the domain's. */
	struct list node;
};

struct domain {
	struct biased_lock lock;  /* Outlives the domain: see member_lock(). */
	_Atomic uint8_t wardship; /* An enum wardship, which outlives it too. Changes under `lock`. */

	/* Guarded by `lock`. */
	struct list hot;     /* Sources that polling visits. The others are watched. */
	struct source *sole; /* The one hot source of a leased domain, or NULL. */
	uint32_t hot_count;
	bool leased;               /* The hot sources rely on the program's polling. */
	atomic_bool renewed;       /* It has polled since the lease was last looked at. */
	uint32_t finds;            /* Polls that found work since the lease began or ended. */
	uint32_t finds_needed;     /* For the next lease. */
	uint32_t idleness;         /* Cost of the empty polls since the last find or yield. */
	_Atomic uint32_t *sleeper; /* To wake once the lock is free. */
	struct list unwatched;     /* Sources where work may lie that no watch would show. */
	bool busy;
	struct timer lease_check;
	uint32_t unclocked;          /* Cost of the polls since one looked at the clock. */
	uint64_t postponed_ns;       /* When one last put off that check. */
	struct domain *wards[WARDS]; /* See ward.h. A NULL ends them. */
	uint32_t ward_idleness;      /* Cost of its guardians' polls since one found work. */

	/* Guarded by the IA's lock. */
	struct domain_set *set;
	struct list members;
	size_t member_count;

	struct list node; /* On the set's list, while it is busy. */
};

/* Membership needs the IA's lock and no domain's. A domain ends with its last member. */
bool member_found_domain(struct member *member, struct domain_set *set, enum lock_rank rank);
void member_leave(struct member *member);
void domain_destroy(struct domain *domain);

/* This may also be called with the domain's lock. */
void member_join(struct member *member, struct domain *domain);

/* Calls `visit` with each one's lock. If that returns false, the domain is busy no longer. */
void domains_visit_busy(struct domain_set *set, bool (*visit)(struct domain *domain));

/* Returns once every holder of a busy domain's lock has let go of it. */
void domains_quiesce(struct domain_set *set);

static inline struct domain *member_domain(const struct member *member)
{
	return atomic_load_explicit(&member->domain, memory_order_acquire);
}

void domain_unlock_and_wake(struct domain *domain);

static inline void domain_unlock(struct domain *domain)
{
	if (unlikely(domain->sleeper))
		domain_unlock_and_wake(domain);
	else
		biased_unlock(&domain->lock);
}

/* Safe without any lock, even for a member that has left: domains are pooled, and it keeps its last. */
static inline struct domain *member_lock(const struct member *member)
{
	for (;;) {
		struct domain *domain = member_domain(member);
		biased_lock(&domain->lock);
		if (likely(member_domain(member) == domain))
			return domain;
		biased_unlock(&domain->lock);
	}
}

static inline void member_unlock(const struct member *member)
{
	domain_unlock(member_domain(member));
}

/* The rest needs the domain's lock. */

static inline void domain_set_wardship(struct domain *domain, enum wardship wardship)
{
	atomic_store_explicit(&domain->wardship, (uint8_t)wardship, memory_order_relaxed);
}

void domain_enlist(struct domain *domain);

/* Before it looks up a key or stops a watch. Freeing a region visits only such domains, not the idle ones. */
static inline void domain_mark_busy(struct domain *domain)
{
	if (unlikely(!domain->busy))
		domain_enlist(domain);
}

/* Wakes a futex when the lock is let go; any sooner, and its thread would only queue for that. */
void domain_wake(struct domain *domain, _Atomic uint32_t *word);
