#include "soft/zero_copy.h"

#include "base/sync/mutex.h"

static struct soft *soft_for(const struct zero_copy_conn *own)
{
	return soft_of(own->conn.transport->ia);
}

static const struct zero_copy_ops *ops_of(const struct zero_copy_conn *own)
{
	return soft_ops(own->conn.transport)->zero_copy;
}

static void enlist(struct soft *soft, struct list *list, struct list *node, bool *listed)
{
	if (*listed)
		return;
	mutex_lock(&soft->lists_lock, LOCK_OBJECT);
	list_append(list, node);
	mutex_unlock(&soft->lists_lock);
	*listed = true;
}

static void delist(struct soft *soft, struct list *node, bool *listed)
{
	if (!*listed)
		return;
	mutex_lock(&soft->lists_lock, LOCK_OBJECT);
	list_remove(node);
	mutex_unlock(&soft->lists_lock);
	*listed = false;
}

/* NULL at the end. */
static struct list *next_of(struct soft *soft, const struct list *list, const struct list *node)
{
	mutex_lock(&soft->lists_lock, LOCK_OBJECT);
	struct list *next = node->next == list ? NULL : node->next;
	mutex_unlock(&soft->lists_lock);
	return next;
}

/* It stays on the list until a free finds that it need not, so transfers seldom take the list's lock. */
void zero_copy_expose(struct zero_copy_conn *own, bool on)
{
	own->exposed = on;
	if (on)
		enlist(soft_for(own), &soft_for(own)->exposed, &own->in_exposed, &own->was_exposed);
}

void zero_copy_note_straggler(struct zero_copy_conn *own)
{
	enlist(soft_for(own), &soft_for(own)->stragglers, &own->in_stragglers, &own->straggles);
}

void zero_copy_conn_destroy(struct zero_copy_conn *own)
{
	conn_lock(&own->conn);
	delist(soft_for(own), &own->in_exposed, &own->was_exposed);
	delist(soft_for(own), &own->in_stragglers, &own->straggles);
	conn_unlock(&own->conn);
	conn_destroy(&own->conn);
}

void zero_copy_share(struct ia *ia, const struct region *region, const struct file_place *place)
{
	for (size_t i = 0; i < ia->transport_count; i++)
		if (soft_ops(ia->transports[i])->zero_copy && soft_ops(ia->transports[i])->zero_copy->share)
			soft_ops(ia->transports[i])->zero_copy->share(ia->transports[i], region, place);
}

void zero_copy_unshare(struct ia *ia, const struct region *region)
{
	for (size_t i = 0; i < ia->transport_count; i++)
		if (soft_ops(ia->transports[i])->zero_copy && soft_ops(ia->transports[i])->zero_copy->unshare)
			soft_ops(ia->transports[i])->zero_copy->unshare(ia->transports[i], region->key);
}

/* Others add to the end only. `region` is NULL to catch up. */
static void visit_exposed(struct soft *soft, const struct region *region)
{
	for (struct list *node = next_of(soft, &soft->exposed, &soft->exposed); node;) {
		struct zero_copy_conn *own = container_of(node, struct zero_copy_conn, in_exposed);
		node = next_of(soft, &soft->exposed, node);
		conn_lock(&own->conn);
		if (!own->exposed)
			delist(soft, &own->in_exposed, &own->was_exposed);
		else if (region)
			ops_of(own)->revoke(&own->conn, region->start, region->length);
		else
			source_serve(&own->conn.source);
		conn_unlock(&own->conn);
	}
}

void zero_copy_revoke(struct ia *ia, const struct region *region)
{
	visit_exposed(soft_of(ia), region);
}

void zero_copy_catch_up(struct ia *ia)
{
	visit_exposed(soft_of(ia), NULL);
}

bool zero_copy_find_straggler(struct ia *ia, struct shared_futex *futex)
{
	struct soft *soft = soft_of(ia);
	for (struct list *first; (first = next_of(soft, &soft->stragglers, &soft->stragglers));) {
		struct zero_copy_conn *own = container_of(first, struct zero_copy_conn, in_stragglers);
		conn_lock(&own->conn);
		bool remains = ops_of(own)->still_copies(&own->conn, futex);
		if (!remains)
			delist(soft, &own->in_stragglers, &own->straggles);
		conn_unlock(&own->conn);
		if (remains)
			return true;
	}
	return false;
}
