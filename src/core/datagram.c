#include "core/datagram.h"

#include "base/mem/dispose.h"
#include "base/os/futex.h"
#include "core/access.h"
#include "core/completion.h"
#include "core/connection.h"

#include <stdlib.h>
#include <string.h>

enum {
	PATH_BACKLOG = 1 << 16, /* Datagrams for one peer. Further ones are dropped, as a fabric would. */
	ORPHAN_GRACE_NS = 200000000, /* Ample for a peer that is running. */
};

/* What keeps a path. Its connection ends when neither program has an address handle for it. */
enum path_handle { HELD_ADDRESS = 1, HELD_CONTEXT = 2, HELD_BY_PEER = 4 };

/* An address handle serves every UD endpoint of the IA. */
void paths_share_domain(struct ep *ep)
{
	struct member *home = &ep->ia->datagram_home;
	if (member_domain(home))
		domains_merge(home, &ep->object.member);
	else
		member_join(home, member_domain(&ep->object.member));
}

static bool open_on_device(struct ep *owner)
{
	struct domain *domain = member_lock(&owner->object.member);
	int error = connection_open_datagrams(owner);
	domain_unlock(domain);
	return !error;
}

struct ep *path_create(struct ep *owner)
{
	if (owner->ia->device && !open_on_device(owner))
		return NULL;
	struct ep *path = ia_has_room(owner->ia, KIND_PATH) ? ep_allocate(owner->ia) : NULL;
	if (!path)
		return NULL;
	queue_shape(&path->requests, PATH_BACKLOG, 0);
	queue_shape(&path->inbox.queue, 1, owner->supply->queue.max_segments);
	if (!queue_vacancy(&path->inbox.queue)) {
		ep_deallocate(path);
		return NULL;
	}
	path->owner = owner;
	path->supply = owner->supply;
	path->receive_evd = owner->receive_evd;
	path->connect_evd = owner->connect_evd;
	path->attributes = owner->attributes;
	list_append(&owner->paths, &path->paths);
	member_join(&path->object.member, member_domain(&owner->object.member));
	object_publish(&path->object, KIND_PATH, owner->ia);
	return path;
}

/* With both locks. The domain cannot end here, as the IA's `datagram_home` is in it. */
static void destroy_locked(struct ep *path)
{
	connection_abandon(path);
	flush_queues(path, DAT_DTO_ERR_FLUSHED, DAT_DTO_ERR_FLUSHED);
	if (!path->owner) {
		dispose(queue_at(&path->inbox.queue, 0)->copy);
		if (atomic_fetch_sub_explicit(&path->ia->orphans, 1, memory_order_relaxed) == 1)
			futex_wake(&path->ia->orphans);
	}
	list_remove(&path->paths);
	object_retire(&path->object);
	member_leave(&path->object.member);
	ep_deallocate(path);
}

void path_destroy(struct object *object)
{
	struct domain *domain = member_lock(&object->member);
	destroy_locked(container_of(object, struct ep, object));
	domain_unlock(domain);
}

static bool orphan(struct ep *path)
{
	uint32_t mtu = path->ia->adapter.datagram_mtu;
	uint8_t *bin = path->state == DAT_EP_STATE_CONNECTED && path->requests.count ? malloc(mtu) : NULL;
	if (!bin)
		return false;
	leave_supply(path);
	path->supply = &path->inbox;
	struct work *receive = queue_at(&path->inbox.queue, 0);
	memset(receive, 0, offsetof(struct work, segments));
	receive->op = OP_RECEIVE;
	receive->storage = STORED_IN_COPY;
	receive->length = mtu;
	receive->copy = bin;
	queue_push(&path->inbox.queue);

	path->owner = NULL;
	path->handles_held = 0;
	list_remove(&path->paths);
	atomic_fetch_add_explicit(&path->ia->orphans, 1, memory_order_relaxed);
	source_schedule(&path->conn->source);
	return true;
}

void paths_orphan(struct ep *owner)
{
	/* Draining polls, so it comes only when no path can deliver to the owner any more. */
	struct list orphans;
	list_init(&orphans);
	list_for_each (node, &owner->paths) {
		struct ep *path = container_of(node, struct ep, paths);
		if (orphan(path))
			list_append(&orphans, node);
		else
			destroy_locked(path);
	}
	list_for_each (node, &orphans) {
		struct ep *path = container_of(node, struct ep, paths);
		list_remove(node);
		if (path->state == DAT_EP_STATE_CONNECTED)
			connection_drain(path);
	}
}

void paths_await_orphans(struct ia *ia)
{
	fair_await_zero(&ia->lock, &ia->orphans, ORPHAN_GRACE_NS);
}

bool path_is_spent(const struct ep *path)
{
	return path->state == DAT_EP_STATE_DISCONNECTED &&
	       !(path->handles_held & (HELD_ADDRESS | HELD_CONTEXT));
}

bool path_is_unwanted(const struct ep *path)
{
	return path->state == DAT_EP_STATE_CONNECTED && !(path->handles_held & (HELD_ADDRESS | HELD_BY_PEER));
}

static void let_go(struct ep *path, enum path_handle handle)
{
	path->handles_held &= ~(unsigned)handle;
	if (path_is_spent(path) || path_is_unwanted(path))
		timer_start(&path->ia->loop, &path->timer, 0);
}

/* The notice is a write of one byte with key 0, which any transport can carry and which needs no receive. */
static void send_notice(struct ep *path)
{
	struct work *work = path->state == DAT_EP_STATE_CONNECTED ? queue_vacancy(&path->requests) : NULL;
	if (!work)
		return; /* The path then lasts as long as its endpoint. */
	memset(work, 0, offsetof(struct work, bytes) + 1);
	work->op = OP_WRITE;
	work->storage = STORED_INLINE;
	work->length = 1;
	queue_push(&path->requests);
	post_send_off(path);
}

OUT_OF_LINE void *path_take_notice(struct ep *path, enum op op, uint32_t length)
{
	if (op != OP_WRITE || length != sizeof path->notice)
		return NULL;
	let_go(path, HELD_BY_PEER);
	return &path->notice;
}

/* In software it tells one use of a path's memory from the next. */
static uint32_t number_of(const struct ep *path)
{
	return path->ia->device ? path->ia->device->peer_number(path->conn)
	                        : object_serial(&path->object) + 1;
}

bool path_translate(struct ep *path, DAT_EVENT *event)
{
	if (path->state != DAT_EP_STATE_ACTIVE_CONNECTION_PENDING &&
	    path->state != DAT_EP_STATE_COMPLETION_PENDING)
		return false;
	DAT_CONNECTION_EVENT_DATA *data = &event->event_data.connect_event_data;
	DAT_IB_EXTENSION_EVENT_DATA extension = {.status = DAT_IB_OP_ERR, .context.as_ptr = path};
	path->handles_held = HELD_CONTEXT; /* Which keeps the event's private data alive. */
	switch (event->event_number) {
	case DAT_CONNECTION_EVENT_ESTABLISHED:
		event->event_number = (DAT_EVENT_NUMBER)DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED;
		extension.type = path->passive ? DAT_IB_UD_PASSIVE_REMOTE_AH : DAT_IB_UD_REMOTE_AH;
		extension.status = DAT_OP_SUCCESS;
		extension.remote_ah = (DAT_IB_ADDR_HANDLE){
			.ah = (struct ibv_ah *)path,
			.qpn = number_of(path),
			.ia_addr = path->request.address.v6,
		};
		if (path->passive) {
			data->private_data_size = path->request.private_data.size;
			data->private_data = path->request.private_data.bytes;
		}
		path->handles_held |= path->ia->device ? HELD_ADDRESS : HELD_ADDRESS | HELD_BY_PEER;
		path->owner->state = DAT_EP_STATE_CONNECTED;
		ia_count(path->ia, DCNT_IA_CM_AH_RESOLVED);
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

static struct ep *find_path(const struct ep *ep, void *pointer, enum path_handle handle)
{
	struct ep *path = ep_is_datagram(ep) ? object_of(ep->ia, pointer, KIND_PATH) : NULL;
	return path && path->handles_held & handle ? path : NULL;
}

static struct ep *find_address(const struct ep *ep, const DAT_IB_ADDR_HANDLE *address)
{
	struct ep *path = address ? find_path(ep, address->ah, HELD_ADDRESS) : NULL;
	/* On a device, a program may aim one handle at any endpoint of the peer's port. */
	return path && (ep->ia->device || address->qpn == number_of(path)) ? path : NULL;
}

/* Gives the path its own copy, so that the post can complete at once, as on a card. */
static DAT_RETURN hand_to_path(struct ep *ep, struct ep *path, const struct work *work)
{
	struct work *queued = queue_vacancy(&path->requests);
	if (!queued && path->requests.count < PATH_BACKLOG)
		return OUT_OF(MEMORY);
	uint8_t *copy = malloc(work->length + sizeof(void *));
	if (!copy)
		return OUT_OF(MEMORY);
	bool readable = ep_gather(ep, work, 0, copy, work->length);
	report_request(ep, work, readable ? DAT_DTO_SUCCESS : DAT_DTO_ERR_LOCAL_PROTECTION);
	if (!readable || !queued || path->state != DAT_EP_STATE_CONNECTED) {
		dispose(copy);
		return DAT_SUCCESS;
	}
	memcpy(queued, work, offsetof(struct work, segments));
	queued->flags = (work->flags & DAT_COMPLETION_SOLICITED_WAIT_FLAG);
	queued->storage = STORED_IN_COPY;
	queued->copy = copy;
	queue_push(&path->requests);
	post_send_off(path);
	return DAT_SUCCESS;
}

static DAT_RETURN hand_to_device(struct ep *ep, const struct ep *path, uint32_t number,
                                 const struct work *work)
{
	if (!ep->conn && ep->state != DAT_EP_STATE_DISCONNECTED)
		return BAD_STATE(EP_UNCONNECTED);
	if (!path->conn || path->owner->pz != ep->pz)
		return BAD_ARGUMENT(4);
	if (ep->requests.count == ep->requests.depth)
		connection_catch_up(ep);
	struct work *queued = queue_vacancy(&ep->requests);
	if (!queued)
		return OUT_OF(TEP);
	memcpy(queued, work, offsetof(struct work, segments) + work->segment_count * sizeof *work->segments);
	queue_push(&ep->requests);
	if (ep->conn)
		ep->ia->device->send_datagram(ep->conn, queued, path->conn, number);
	else
		flush_queues(ep, DAT_DTO_ERR_FLUSHED, DAT_DTO_ERR_FLUSHED);
	return DAT_SUCCESS;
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
	struct ep *path = find_address(ep, address);
	if (!path)
		return BAD_ARGUMENT(4);
	if (work.length > ep->ia->adapter.datagram_mtu)
		return DAT_ERROR(DAT_LENGTH_ERROR, DAT_NO_SUBTYPE);
	status = ep->ia->device ? hand_to_device(ep, path, address->qpn, &work)
	                        : hand_to_path(ep, path, &work);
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
	struct ep *path = find_address(ep, address);
	if (path) {
		if (!ep->ia->device)
			send_notice(path);
		let_go(path, HELD_ADDRESS);
	}
	object_unlock(ep);
	return path ? DAT_SUCCESS : BAD_ARGUMENT(2);
}

DAT_RETURN datagram_free_context(DAT_EP_HANDLE handle, DAT_CONTEXT context)
{
	struct ep *ep = object_lock(handle, KIND_EP);
	if (!ep)
		return BAD_HANDLE(_EP);
	struct ep *path = find_path(ep, context.as_ptr, HELD_CONTEXT);
	if (path)
		let_go(path, HELD_CONTEXT);
	object_unlock(ep);
	return path ? DAT_SUCCESS : BAD_ARGUMENT(2);
}
