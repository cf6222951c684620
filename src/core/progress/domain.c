#include "core/progress/domain.h"

#include "base/mem/pool.h"
#include "base/os/futex.h"
#include "base/sync/mutex.h"

/* A lock keeps its rank for good, so that ThreadSanitizer never sees two change their order. */
#define DOMAIN_POOL                                                                                          \
	{                                                                                                    \
		.size = sizeof(struct domain), .kept = offsetof(struct domain, hot)                          \
	}
static struct pool domains[] = {
	[LOCK_DOMAIN] = DOMAIN_POOL, [LOCK_CONNECTION_EVD] = DOMAIN_POOL, [LOCK_ASYNC_EVD] = DOMAIN_POOL};

void member_join(struct member *member, struct domain *domain)
{
	list_append(&domain->members, &member->node);
	domain->member_count++;
	atomic_store_explicit(&member->domain, domain, memory_order_release);
}

bool member_found_domain(struct member *member, struct domain_set *set, enum lock_rank rank)
{
	struct domain *domain = pool_get(&domains[rank]);
	if (!domain)
		return false;
	biased_renew(&domain->lock, rank);
	domain->set = set;
	list_init(&domain->hot);
	list_init(&domain->unwatched);
	list_init(&domain->members);
	list_init(&domain->node);
	member_join(member, domain);
	return true;
}

OUT_OF_LINE void domain_enlist(struct domain *domain)
{
	struct domain_set *set = domain->set;
	mutex_lock(&set->busy_lock, LOCK_OBJECT);
	list_append(&set->busy, &domain->node);
	mutex_unlock(&set->busy_lock);
	domain->busy = true;
}

static void delist(struct domain *domain)
{
	mutex_lock(&domain->set->busy_lock, LOCK_OBJECT);
	list_remove(&domain->node);
	mutex_unlock(&domain->set->busy_lock);
	domain->busy = false;
}

void domains_visit_busy(struct domain_set *set, bool (*visit)(struct domain *domain))
{
	/* One that is added from here on sees all that the caller did before. */
	mutex_lock(&set->busy_lock, LOCK_OBJECT);
	struct list *node = set->busy.next, *last = set->busy.previous;
	mutex_unlock(&set->busy_lock);

	while (node != &set->busy) {
		struct domain *domain = container_of(node, struct domain, node);
		node = node == last ? &set->busy : node->next;
		biased_lock(&domain->lock);
		if (!visit(domain))
			delist(domain);
		domain_unlock(domain);
	}
}

static bool has_unwatched(struct domain *domain)
{
	return !list_empty(&domain->unwatched);
}

void domains_quiesce(struct domain_set *set)
{
	domains_visit_busy(set, has_unwatched);
}

void domain_destroy(struct domain *domain)
{
	biased_lock(&domain->lock); /* A guardian may be polling it. */
	domain_set_wardship(domain, WARD_NONE);
	biased_unlock(&domain->lock);
	timer_stop(domain->set->loop, &domain->lease_check);
	if (domain->busy)
		delist(domain);
	pool_put(&domains[domain->lock.fair.rank], domain);
}

void member_leave(struct member *member)
{
	struct domain *domain = member_domain(member);
	list_remove(&member->node);
	if (--domain->member_count == 0)
		domain_destroy(domain);
}

void domain_wake(struct domain *domain, _Atomic uint32_t *word)
{
	if (domain->sleeper)
		futex_wake(domain->sleeper);
	domain->sleeper = word;
}

OUT_OF_LINE void domain_unlock_and_wake(struct domain *domain)
{
	_Atomic uint32_t *word = domain->sleeper;
	domain->sleeper = NULL;
	biased_unlock(&domain->lock);
	futex_wake(word);
}
