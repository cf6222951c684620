#include "core/cm/path.h"

#include "base/mem/dispose.h"
#include "base/mem/pool.h"
#include "core/cm/connection.h"
#include "core/event/deliver.h"
#include "core/progress/merge.h"
#include "core/transfer/completion.h"

#include <stdlib.h>
#include <string.h>

enum { ORPHAN_GRACE_NS = 200000000 }; /* Ample for a peer that is running. */

static struct pool paths = {.size = sizeof(struct ud_path), .kept = sizeof(struct object)};

/* An address handle serves every UD endpoint of the IA. */
void paths_share_domain(struct ep *ep)
{
	struct member *home = &ep->ia->datagram_home;
	if (member_domain(home))
		domains_merge(home, &ep->object.member);
	else
		member_join(home, member_domain(&ep->object.member));
}

/* It can be destroyed. */
static bool is_spent(const struct ud_path *path)
{
	return path->ep.state == DAT_EP_STATE_DISCONNECTED &&
	       !(path->handles_held & (HELD_ADDRESS | HELD_CONTEXT));
}

/* Its connection can end. */
static bool is_unwanted(const struct ud_path *path)
{
	return path->ep.state == DAT_EP_STATE_CONNECTED &&
	       !(path->handles_held & (HELD_ADDRESS | HELD_BY_PEER));
}

void path_let_go(struct ud_path *path, enum path_handle handle)
{
	path->handles_held &= ~(unsigned)handle;
	if (is_spent(path) || is_unwanted(path))
		timer_start(&path->ep.ia->loop, &path->ep.timer, 0);
}

static void timer_due(struct timer *timer)
{
	struct ud_path *path = container_of(timer, struct ud_path, ep.timer);
	connection_timer_due(timer);
	struct domain *domain = member_lock(&path->ep.object.member);
	if (is_unwanted(path))
		connection_drain(&path->ep);
	bool spent = is_spent(path);
	domain_unlock(domain);
	if (spent)
		path_destroy(&path->ep.object);
}

/* False if UD has no such event. */
static bool translate(struct ep *ep, DAT_EVENT *event)
{
	struct ud_path *path = path_of(ep);
	if (ep->state != DAT_EP_STATE_ACTIVE_CONNECTION_PENDING &&
	    ep->state != DAT_EP_STATE_COMPLETION_PENDING)
		return false;
	DAT_CONNECTION_EVENT_DATA *data = &event->event_data.connect_event_data;
	DAT_IB_EXTENSION_EVENT_DATA extension = {.status = DAT_IB_OP_ERR, .context.as_ptr = path};
	path->handles_held = HELD_CONTEXT; /* Which keeps the event's private data alive. */
	switch (event->event_number) {
	case DAT_CONNECTION_EVENT_ESTABLISHED:
		event->event_number = (DAT_EVENT_NUMBER)DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED;
		extension.type = ep->passive ? DAT_IB_UD_PASSIVE_REMOTE_AH : DAT_IB_UD_REMOTE_AH;
		extension.status = DAT_OP_SUCCESS;
		extension.remote_ah = (DAT_IB_ADDR_HANDLE){
			.ah = (struct ibv_ah *)path,
			.qpn = ep->ia->backend->resolve_address(path),
			.ia_addr = ep->request.address.v6,
		};
		if (ep->passive) {
			data->private_data_size = ep->request.private_data.size;
			data->private_data = ep->request.private_data.bytes;
		}
		path->handles_held |= HELD_ADDRESS;
		ep_set_state(ep->owner, DAT_EP_STATE_CONNECTED);
		ia_count(ep->ia, DCNT_IA_CM_AH_RESOLVED);
		break;
	case DAT_CONNECTION_EVENT_PEER_REJECTED:
	case DAT_CONNECTION_EVENT_NON_PEER_REJECTED:
		event->event_number = (DAT_EVENT_NUMBER)DAT_IB_UD_CONNECTION_REJECT_EVENT;
		extension.type = DAT_IB_UD_CONNECT_REJECT;
		break;
	default:
		event->event_number = (DAT_EVENT_NUMBER)DAT_IB_UD_CONNECTION_ERROR_EVENT;
		extension.type = DAT_IB_UD_CONNECT_ERROR;
		break;
	}
	event_set_extension(event, extension);
	return true;
}

static void deallocate(struct ud_path *path)
{
	ep_finish(&path->ep);
	pool_put(&paths, path);
}

struct ep *path_create(struct ep *owner)
{
	struct domain *domain = member_lock(&owner->object.member);
	int error = connection_open_datagrams(owner);
	domain_unlock(domain);
	struct ud_path *path = !error && ia_has_room(owner->ia, KIND_PATH) ? pool_get(&paths) : NULL;
	if (!path)
		return NULL;
	struct ep *ep = &path->ep;
	if (!ep_init(ep, owner->ia, timer_due)) {
		pool_put(&paths, path);
		return NULL;
	}
	queue_shape(&ep->requests, PATH_BACKLOG, 0);
	queue_shape(&ep->inbox.queue, 1, owner->supply->queue.max_segments);
	if (!queue_vacancy(&ep->inbox.queue)) {
		deallocate(path);
		return NULL;
	}
	ep->owner = owner;
	ep->translate = translate;
	ep->supply = owner->supply;
	ep->receive_evd = owner->receive_evd;
	ep->connect_evd = owner->connect_evd;
	ep->attributes = owner->attributes;
	list_append(&owner->paths, &path->node);
	member_join(&ep->object.member, domain);
	object_publish(&ep->object, KIND_PATH, owner->ia);
	return ep;
}

/* With both locks. The domain cannot end here, as the IA's `datagram_home` is in it. */
static void destroy_locked(struct ud_path *path)
{
	struct ep *ep = &path->ep;
	connection_abandon(ep);
	flush_queues(ep, DAT_DTO_ERR_FLUSHED, DAT_DTO_ERR_FLUSHED);
	if (!ep->owner) {
		dispose(queue_at(&ep->inbox.queue, 0)->copy);
		if (atomic_fetch_sub_explicit(&ep->ia->orphans, 1, memory_order_relaxed) == 1)
			futex_wake(&ep->ia->orphans);
	}
	list_remove(&path->node);
	object_retire(&ep->object);
	member_leave(&ep->object.member);
	deallocate(path);
}

void path_destroy(struct object *object)
{
	struct domain *domain = member_lock(&object->member);
	destroy_locked(container_of(object, struct ud_path, ep.object));
	domain_unlock(domain);
}

static bool orphan(struct ep *ep)
{
	uint32_t mtu = ep->ia->adapter.datagram_mtu;
	uint8_t *bin = ep->state == DAT_EP_STATE_CONNECTED && ep->requests.count ? malloc(mtu) : NULL;
	if (!bin)
		return false;
	leave_supply(ep);
	ep->supply = &ep->inbox;
	struct work *receive = queue_at(&ep->inbox.queue, 0);
	memset(receive, 0, offsetof(struct work, segments));
	receive->op = OP_RECEIVE;
	receive->storage = STORED_IN_COPY;
	receive->length = mtu;
	receive->copy = bin;
	queue_push(&ep->inbox.queue);

	ep->owner = NULL;
	path_of(ep)->handles_held = 0;
	list_remove(&path_of(ep)->node);
	atomic_fetch_add_explicit(&ep->ia->orphans, 1, memory_order_relaxed);
	source_schedule(&ep->conn->source);
	return true;
}

void paths_orphan(struct ep *owner)
{
	/* Draining polls, so it comes only when no path can deliver to the owner any more. */
	struct list orphans;
	list_init(&orphans);
	list_for_each (node, &owner->paths) {
		struct ud_path *path = container_of(node, struct ud_path, node);
		if (orphan(&path->ep))
			list_append(&orphans, node);
		else
			destroy_locked(path);
	}
	list_for_each (node, &orphans) {
		struct ep *ep = &container_of(node, struct ud_path, node)->ep;
		list_remove(node);
		if (ep->state == DAT_EP_STATE_CONNECTED)
			connection_drain(ep);
	}
}

void paths_await_orphans(struct ia *ia)
{
	fair_await_zero(&ia->lock, &ia->orphans, ORPHAN_GRACE_NS);
}

static struct ud_path *find_path(const struct ep *ep, void *pointer, enum path_handle handle)
{
	struct ud_path *path = ep_is_datagram(ep) ? object_of(ep->ia, pointer, KIND_PATH) : NULL;
	return path && path->handles_held & handle ? path : NULL;
}

static struct ud_path *find_address(const struct ep *ep, const DAT_IB_ADDR_HANDLE *address)
{
	return address ? find_path(ep, address->ah, HELD_ADDRESS) : NULL;
}

static DAT_RETURN send_datagram(struct ep *ep, const struct post *post, const DAT_IB_ADDR_HANDLE *address)
{
	if (!ep_is_datagram(ep))
		return BAD_HANDLE(_EP);
	if (!ep->request_evd)
		return OUT_OF(TEP);
	struct work work;
	DAT_RETURN status = post_describe(ep, post, &work);
	if (status != DAT_SUCCESS)
		return status;
	struct ud_path *path = find_address(ep, address);
	if (!path)
		return BAD_ARGUMENT(4);
	if (work.length > ep->ia->adapter.datagram_mtu)
		return DAT_ERROR(DAT_LENGTH_ERROR, DAT_NO_SUBTYPE);
	status = ep->ia->backend->send_datagram(ep, path, address->qpn, &work);
	if (status == DAT_SUCCESS) {
		ep->counters[DCNT_EP_POST_SEND_UD]++;
		ep->counters[DCNT_EP_POST_SEND_UD_DATA] += work.length;
	}
	return status;
}

DAT_RETURN datagram_send(DAT_EP_HANDLE handle, const struct post *post, const DAT_IB_ADDR_HANDLE *address)
{
	struct ep *ep = object_lock(handle, KIND_EP);
	if (!ep)
		return BAD_HANDLE(_EP);
	DAT_RETURN status = send_datagram(ep, post, address);
	object_unlock(ep);
	dispose_flush(); /* The copies of earlier ones. */
	return status;
}

DAT_RETURN datagram_free_address(DAT_EP_HANDLE handle, const DAT_IB_ADDR_HANDLE *address)
{
	struct ep *ep = object_lock(handle, KIND_EP);
	if (!ep)
		return BAD_HANDLE(_EP);
	struct ud_path *path = find_address(ep, address);
	const struct backend *backend = ep->ia->backend;
	if (path && backend->free_address && !backend->free_address(path, address->qpn))
		path = NULL;
	if (path)
		path_let_go(path, HELD_ADDRESS);
	object_unlock(ep);
	return path ? DAT_SUCCESS : BAD_ARGUMENT(2);
}

DAT_RETURN datagram_free_context(DAT_EP_HANDLE handle, DAT_CONTEXT context)
{
	struct ep *ep = object_lock(handle, KIND_EP);
	if (!ep)
		return BAD_HANDLE(_EP);
	struct ud_path *path = find_path(ep, context.as_ptr, HELD_CONTEXT);
	if (path)
		path_let_go(path, HELD_CONTEXT);
	object_unlock(ep);
	return path ? DAT_SUCCESS : BAD_ARGUMENT(2);
}
