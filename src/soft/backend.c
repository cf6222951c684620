#include "soft/backend.h"

#include "base/mem/dispose.h"
#include "base/mem/pool.h"
#include "base/settings.h"
#include "core/memory/stragglers.h"
#include "soft/access.h"
#include "soft/datagrams.h"
#include "soft/fast_path.h"
#include "soft/keys.h"
#include "soft/queues.h"
#include "soft/zero_copy.h"

#include <errno.h>
#include <stdlib.h>

enum { LEASE_CHECK_NS = 600000 }; /* Nothing moves while a lease that is no longer used lasts. */

static struct pool regions = {.size = sizeof(struct soft_region)};

static int open_adapter(struct ia *ia)
{
	struct soft *soft = ia->backend_state = calloc(1, sizeof *soft);
	if (!soft)
		return ENOMEM;
	list_init(&soft->exposed);
	list_init(&soft->stragglers);
	ia->adapter.counts_shared_receives = true;
	if (setting_number(SETTING_SHM_DIRECT))
		guarded_use_process_vm();
	return keys_create(soft) ? 0 : ENOMEM;
}

static void close_adapter(struct ia *ia)
{
	if (soft_of(ia))
		keys_destroy(soft_of(ia));
	dispose(soft_of(ia));
}

static bool find_straggler(struct ia *ia, struct shared_futex *futex)
{
	return soft_of(ia) && zero_copy_find_straggler(ia, futex); /* The open may have failed. */
}

static bool is_zero_based_lmr(const struct region *region)
{
	return !region->rmr && region->base != region->start;
}

static int create_region(struct ia *ia, const struct region *model, struct region **made)
{
	struct soft_region *own = pool_get(&regions);
	if (!own)
		return ENOMEM;
	own->region = *model;
	own->first_page = (uintptr_t)model->start / PROBED_BYTES;
	if (!keys_add(soft_of(ia), &own->region)) {
		pool_put(&regions, own);
		return ENOMEM;
	}
	if (is_zero_based_lmr(model))
		atomic_fetch_add_explicit(&soft_of(ia)->zero_based_lmrs, 1, memory_order_relaxed);
	*made = &own->region;
	return 0;
}

/* Once this returns, no transfer is using it or will, but for a straggler. */
static void destroy_region(struct ia *ia, struct region *region)
{
	struct soft_region *own = soft_region_of(region);
	if (own->shared)
		zero_copy_unshare(ia, region);
	keys_remove(soft_of(ia), region);
	domains_quiesce(&ia->domains);
	if (!region->rmr) /* Windows are never exposed. */
		zero_copy_revoke(ia, region);
	if (is_zero_based_lmr(region))
		atomic_fetch_sub_explicit(&soft_of(ia)->zero_based_lmrs, 1, memory_order_relaxed);
	dispose((void *)atomic_load_explicit(&own->pages, memory_order_relaxed));
	pool_put(&regions, own);
}

static void share_region(struct ia *ia, struct region *region, const struct file_place *place)
{
	soft_region_of(region)->shared = true;
	zero_copy_share(ia, region, place);
}

/* The watches show most of it. Their handlers call source_serve(), which now leaves nothing for later. */
static void visit_sources(struct ia *ia)
{
	bool guarded = copies_are_guarded;
	copies_are_guarded = true; /* A cache of registrations may have unmapped the memory first. */
	for (size_t i = 0; i < ia->transport_count; i++)
		if (soft_ops(ia->transports[i])->catch_up)
			soft_ops(ia->transports[i])->catch_up(ia->transports[i]);
	loop_catch_up(&ia->loop);
	domains_catch_up(&ia->domains);
	zero_copy_catch_up(ia);
	copies_are_guarded = guarded;
}

static void catch_up_arrivals(struct ia *ia)
{
	atomic_fetch_add_explicit(&ia->domains.catching_up, 1, memory_order_relaxed);
	visit_sources(ia);
	/* A peer was helping to place something. From now on none is asked to. */
	if (stragglers_remain(ia)) {
		stragglers_await(ia);
		visit_sources(ia);
	}
	atomic_fetch_sub_explicit(&ia->domains.catching_up, 1, memory_order_relaxed);
}

static void catch_up(struct conn *conn)
{
	if (conn->source.started)
		source_poll_all(&conn->source);
}

static void abandon(struct conn *conn)
{
	const struct soft_transport_ops *ops = soft_ops(conn->transport);
	if (conn->source.started && ops->send_batch)
		ops->send_batch(conn);
}

static bool released(struct conn *conn)
{
	if (!soft_ops(conn->transport)->zero_copy)
		return true;
	zero_copy_expose(zero_copy_conn_of(conn), false);
	return !zero_copy_conn_of(conn)->straggles;
}

const struct backend soft_backend = {
	.ep_calls = &soft_ep_calls,
	.evd_calls = &soft_evd_calls,
	.lease_check_ns = LEASE_CHECK_NS,
	.counts_peers = true,
	.open = open_adapter,
	.close = close_adapter,
	.create_region = create_region,
	.destroy_region = destroy_region,
	.share_region = share_region,
	.find_region = region_find,
	.catch_up_arrivals = catch_up_arrivals,
	.find_straggler = find_straggler,
	.may_inline = access_may_inline,
	.request = queues_request,
	.receive = queues_receive,
	.receive_shared = queues_receive_shared,
	.bind = queues_bind,
	.finish_bind = access_finish_bind,
	.catch_up = catch_up,
	.abandon = abandon,
	.released = released,
	.resolve_address = datagrams_resolve,
	.send_datagram = datagrams_send,
	.free_address = datagrams_free_address,
};
