/* The back end that hands its work to a device. */
#include "core/calls.h"
#include "transport/verbs/qp/connection.h"
#include "transport/verbs/qp/fast_path.h"
#include "transport/verbs/qp/regions.h"
#include "transport/verbs/qp/transfer.h"
#include "transport/verbs/verbs.h"

/* A device moves data unaided, so a lease that is no longer used holds up little. */
enum { LEASE_CHECK_NS = 20000000 };

static int create_pz(struct ia *ia, struct pz *pz)
{
	struct device_zone *zone = NULL;
	int error = zone_create(verbs_of_ia(ia), &zone);
	pz->backend_state = zone;
	return error;
}

static void destroy_pz(struct pz *pz)
{
	zone_drop(pz->backend_state);
}

static void destroy_srq(struct srq *srq)
{
	srq_drop(srq->backend_state);
}

/* The device has pinned the pages, so they must never be moved. */
static void share_region(struct ia *ia, struct region *region, const struct file_place *place)
{
	(void)ia;
	place->withhold(place, (void *)(uintptr_t)region->start, 0, ALLOCATION_CLOSED);
}

static bool released(struct conn *conn)
{
	windows_close_with(qp_of(conn));
	return true;
}

static uint32_t resolve_address(struct ud_path *path)
{
	return qp_of(path->ep.conn)->peer_qpn;
}

const struct backend verbs_backend = {
	.ep_calls = &fast_ep_calls,
	.evd_calls = &fast_evd_calls,
	.lease_check_ns = LEASE_CHECK_NS,
	.create_pz = create_pz,
	.destroy_pz = destroy_pz,
	.create_srq = srq_open,
	.destroy_srq = destroy_srq,
	.resize_srq = srq_resize,
	.prepare_ep = qp_prepare,
	.discard_ep = qp_discard_spare,
	.create_region = regions_create,
	.destroy_region = regions_destroy,
	.region_lingers = window_lingers,
	.share_region = share_region,
	.request = qp_request,
	.receive = qp_receive,
	.receive_shared = srq_receive,
	.bind = qp_bind,
	.finish_bind = window_finish_bind,
	.catch_up = qp_catch_up,
	.stop = qp_stop,
	.settle = qp_settle,
	.released = released,
	.open_datagrams = qp_open_datagrams,
	.resolve_address = resolve_address,
	.send_datagram = qp_send_datagram,
};
