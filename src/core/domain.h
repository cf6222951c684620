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

#include "core/source.h"

struct ia;

struct domain {
	struct biased_lock lock; /* Outlives the domain: see member_lock(). */

	/* Guarded by `lock`. */
	struct list hot;     /* Sources that polling visits. The others are watched. */
	struct source *sole; /* The one hot source of a leased domain, or NULL. */
	uint32_t hot_count;
	bool leased;               /* The hot sources rely on the program's polling. */
	atomic_bool renewed;       /* It has polled since the lease was last looked at. */
	uint32_t finds;            /* Polls that found work since the lease began or ended. */
	uint32_t probation;        /* How many of them the next lease takes. */
	uint32_t idleness;         /* Cost of the empty polls since the last find or yield. */
	_Atomic uint32_t *sleeper; /* To wake once the lock is free. */
	struct list exposed;       /* Connections: see conn_expose(). */
	struct list unwatched;     /* Sources where work may lie that no watch would show. */
	bool busy;
	struct timer lease_check;
	uint32_t unclocked;    /* Cost of the polls since one looked at the clock. */
	uint64_t postponed_ns; /* When one last put off that check. */

	/* Guarded by the IA's lock. */
	struct ia *ia;
	struct list members;
	size_t member_count;

	struct list node; /* On the IA's list, while it is busy. */
};

/* Membership needs the IA's lock and no domain's. A domain ends with its last member. */
bool member_found_domain(struct member *member, struct ia *ia, enum lock_rank rank);
void member_leave(struct member *member);
void domains_merge(struct member *a, struct member *b);

/* This may also be called with the domain's lock. */
void member_join(struct member *member, struct domain *domain);

/* Calls `visit` with each one's lock. If that returns false, the domain is busy no longer. */
void busy_domains_visit(struct ia *ia, bool (*visit)(struct domain *domain, const void *argument),
                        const void *argument);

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

void domain_enlist(struct domain *domain);

/* Before it looks up a key or stops a watch. Freeing a region visits only such domains, not the idle ones. */
static inline void domain_mark_busy(struct domain *domain)
{
	if (unlikely(!domain->busy))
		domain_enlist(domain);
}

/* A visitor. Carries out what has come to the sources that are not watched. */
bool domain_catch_up(struct domain *domain, const void *unused);

/* Wakes a futex when the lock is let go; any sooner, and its thread would only queue for that. */
void domain_wake(struct domain *domain, _Atomic uint32_t *word);

/* Progress on the program's thread. Returns whether there was any. */
bool domain_poll(struct domain *domain);

/* The program's polling has found work, or would have had the service thread not been first. */
void domain_count_find(struct domain *domain);

/* The program is going to sleep: hands the sources back to the service thread. */
void domain_end_lease(struct domain *domain);

void source_start(struct source *source);

/* Puts a started source among those that polling visits. */
void source_heat(struct source *source);

/* It can go on, though its watch will see nothing: polls it now, unless the program is about to. */
void source_resume(struct source *source);

/* A poll that leaves nothing for the next. */
bool source_poll_all(struct source *source);
