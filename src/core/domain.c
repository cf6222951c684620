/* Who shares a domain. Its progress is in progress.c. */
#include "core/domain.h"

#include "base/mem/pool.h"
#include "base/os/futex.h"
#include "base/sync/mutex.h"
#include "core/ia.h"

/* A lock keeps its rank for good, so that ThreadSanitizer never sees two change their order. */
#define DOMAIN_POOL                                                                                          \
	{                                                                                                    \
		.size = sizeof(struct domain), .kept = sizeof(struct biased_lock)                            \
	}
static struct pool domains[] = {
	[LOCK_DOMAIN] = DOMAIN_POOL, [LOCK_CONNECTION_EVD] = DOMAIN_POOL, [LOCK_ASYNC_EVD] = DOMAIN_POOL};

void member_join(struct member *member, struct domain *domain)
{
	list_append(&domain->members, &member->node);
	domain->member_count++;
	atomic_store_explicit(&member->domain, domain, memory_order_release);
}

bool member_found_domain(struct member *member, struct ia *ia, enum lock_rank rank)
{
	struct domain *domain = pool_get(&domains[rank]);
	if (!domain)
		return false;
	biased_renew(&domain->lock, rank);
	domain->ia = ia;
	list_init(&domain->hot);
	list_init(&domain->exposed);
	list_init(&domain->unwatched);
	list_init(&domain->members);
	list_init(&domain->node);
	member_join(member, domain);
	return true;
}

OUT_OF_LINE void domain_enlist(struct domain *domain)
{
	struct ia *ia = domain->ia;
	mutex_lock(&ia->lists_lock, LOCK_OBJECT);
	list_append(&ia->busy_domains, &domain->node);
	mutex_unlock(&ia->lists_lock);
	domain->busy = true;
}

static void delist(struct domain *domain)
{
	mutex_lock(&domain->ia->lists_lock, LOCK_OBJECT);
	list_remove(&domain->node);
	mutex_unlock(&domain->ia->lists_lock);
	domain->busy = false;
}

void busy_domains_visit(struct ia *ia, bool (*visit)(struct domain *domain, const void *argument),
                        const void *argument)
{
	/* One that is added from here on sees all that the caller did before. */
	mutex_lock(&ia->lists_lock, LOCK_OBJECT);
	struct list *node = ia->busy_domains.next, *last = ia->busy_domains.previous;
	mutex_unlock(&ia->lists_lock);

	while (node != &ia->busy_domains) {
		struct domain *domain = container_of(node, struct domain, node);
		node = node == last ? &ia->busy_domains : node->next;
		biased_lock(&domain->lock);
		if (!visit(domain, argument))
			delist(domain);
		domain_unlock(domain);
	}
}

static void destroy(struct domain *domain)
{
	timer_stop(&domain->ia->loop, &domain->lease_check);
	if (domain->busy)
		delist(domain);
	pool_put(&domains[domain->lock.fair.rank], domain);
}

void member_leave(struct member *member)
{
	struct domain *domain = member_domain(member);
	list_remove(&member->node);
	if (--domain->member_count == 0)
		destroy(domain);
}

static void absorb(struct domain *into, struct domain *from)
{
	biased_lock(&(into < from ? into : from)->lock);
	biased_lock(&(into < from ? from : into)->lock);
	domain_end_lease(from);
	list_for_each (node, &from->members)
		member_join(container_of(node, struct member, node), into);
	list_for_each (node, &from->exposed)
		list_append(&into->exposed, node);
	list_for_each (node, &from->unwatched)
		list_append(&into->unwatched, node);
	list_for_each (node, &from->hot) {
		list_remove(node);
		source_heat(container_of(node, struct source, hot));
	}
	if (from->busy)
		domain_mark_busy(into);
	domain_unlock(from);
	domain_unlock(into);
	destroy(from);
}

void domains_merge(struct member *a, struct member *b)
{
	struct domain *first = member_domain(a), *second = member_domain(b);
	if (first == second)
		return;
	if (first->member_count >= second->member_count)
		absorb(first, second);
	else
		absorb(second, first);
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
