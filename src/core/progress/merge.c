#include "core/progress/merge.h"

#include "core/progress/source.h"

static void absorb(struct domain *into, struct domain *from)
{
	biased_lock(&(into < from ? into : from)->lock);
	biased_lock(&(into < from ? from : into)->lock);
	domain_end_lease(from);
	list_for_each (node, &from->members)
		member_join(container_of(node, struct member, node), into);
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
	domain_destroy(from);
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
