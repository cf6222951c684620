/* Opening and closing channels. */
#include "transport/shm/shm.h"

#include "base/mem/dispose.h"
#include "base/settings.h"
#include "net/contact.h"
#include "soft/backend.h"
#include "transport/shm/direct.h"
#include "transport/shm/inbound.h"
#include "transport/shm/mapped.h"
#include "transport/shm/offers.h"
#include "transport/shm/outbound.h"
#include "transport/shm/poll.h"
#include "transport/shm/rendezvous.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { REDIAL_NS = 5000000 }; /* Nothing announces room in a listener's backlog. */

/* Guarded by the IA's lock. */
struct shm {
	struct transport transport;
	struct rendezvous rendezvous;
	struct offering offering;
	struct list channels;
	union address known_local; /* Spares most connects a walk through the interfaces. */
};

static struct shm *shm_of(struct transport *transport)
{
	return container_of(transport, struct shm, transport);
}

static void redial(struct timer *timer);

static struct channel *channel_create(struct shm *shm)
{
	struct channel *channel = calloc(1, sizeof *channel);
	if (!channel)
		return NULL;
	conn_init(&channel->base.conn, &shm->transport, &channel_source);
	channel->out.tail = channel->out.reaped = channel->out.heard = FIRST_POSITION;
	channel->in.head = channel->in.published = FIRST_POSITION;
	channel->redial.due = redial;
	list_append(&shm->channels, &channel->node);
	return channel;
}

static void channel_free(struct channel *channel)
{
	struct loop *loop = channel->base.conn.transport->loop;
	zero_copy_conn_destroy(&channel->base);
	timer_stop(loop, &channel->redial);
	outbound_return_buffers(channel);
	if (channel->user.link)
		link_remove_user(&channel->user);
	mapped_unmap_all(channel);
	list_remove(&channel->node);
	dispose(channel);
}

/* For `dapple status`. The dialer goes first. */
static void introduce(struct channel *channel)
{
	struct conn *conn = &channel->base.conn;
	const struct identity *own = &conn->transport->adapter->own;
	conn->peer.process = channel->user.link->peer;
	atomic_store_explicit(&channel->own->ordinal, own->ordinal, memory_order_relaxed);
	if (channel->user.link->side == DIALER) {
		conn->twin = now_ns() ^ (uint64_t)own->process << 42;
		atomic_store_explicit(&channel->own->twin, conn->twin, memory_order_relaxed);
	} else {
		conn->twin = atomic_load_explicit(&channel->peer->twin, memory_order_relaxed);
		conn->peer.ordinal = atomic_load_explicit(&channel->peer->ordinal, memory_order_relaxed);
	}
}

static void place(struct channel *channel, struct link *link, uint32_t number)
{
	link_add_user(link, &channel->user, number);
	channel->own = &link->shared->halves[number][link->side];
	channel->peer = &link->shared->halves[number][!link->side];
	introduce(channel);
	atomic_store_explicit(&channel->own->ending, ENDING_OPEN, memory_order_release);
	/* Before the peer can send anything, so that this first arming needs no second look. */
	atomic_store_explicit(&channel->own->doorbell, DOORBELL_ARMED, memory_order_release);
}

static void set_content(struct link_user *user, enum message_type type, const struct private_data *data)
{
	user->content.type = (uint8_t)type;
	user->content_size = data->size;
	memcpy(user->content.private_data, data->bytes, data->size);
}

static struct private_data content_of(const struct message *message, size_t size)
{
	struct private_data data = {.size = (uint16_t)size};
	memcpy(data.bytes, message->private_data, size);
	return data;
}

static int dial(struct channel *channel)
{
	struct rendezvous *rendezvous = &shm_of(channel->base.conn.transport)->rendezvous;
	uint64_t newest = rendezvous->links.made;
	struct link *link = NULL;
	int error = rendezvous_dial(rendezvous, channel->user.content.qualifier, channel->last_link, &link);
	if (error == EAGAIN) {
		timer_start(channel->base.conn.transport->loop, &channel->redial, now_ns() + REDIAL_NS);
		return 0;
	}
	if (error)
		return error;
	channel->last_link = link->serial;
	channel->guessed = link->serial <= newest;
	place(channel, link, link_prepare_channel(link));
	link_send(&channel->user, MESSAGE_REQUEST);
	return 0;
}

/* For a channel with no place. Also frees one that was released in that state. */
static void redial(struct timer *timer)
{
	struct channel *channel = container_of(timer, struct channel, redial);
	conn_lock(&channel->base.conn);
	int error = channel->stage == STAGE_RELEASED ? 0 : dial(channel);
	if (error)
		conn_ended(&channel->base.conn, CAUSE_NO_LISTENER, NULL); /* Another transport may do. */
	bool released = channel->stage == STAGE_RELEASED;
	conn_unlock(&channel->base.conn);
	if (released)
		channel_free(channel);
}

/* The adapter at the other end never took up the request. */
static void look_elsewhere(struct channel *channel)
{
	link_remove_user(&channel->user);
	conn_lock(&channel->base.conn);
	if (!channel->guessed)
		conn_ended(&channel->base.conn, CAUSE_NO_LISTENER, NULL);
	conn_unlock(&channel->base.conn);
	timer_start(channel->base.conn.transport->loop, &channel->redial, 0);
}

static void set_request(struct link_user *user, const struct conn_request *request)
{
	set_content(user, MESSAGE_REQUEST, &request->private_data);
	user->content.qualifier = request->qualifier;
	user->content.flags = request->datagrams ? REQUEST_DATAGRAMS : 0;
	struct contact callee;
	if (contact_of(&request->address, &callee)) {
		user->content.flags |= REQUEST_ADDRESSED;
		memcpy(user->content.private_data + user->content_size, &callee, sizeof callee);
		user->content_size += sizeof callee;
	}
}

static int shm_connect(struct transport *transport, const struct conn_request *request, struct conn **conn)
{
	struct shm *shm = shm_of(transport);
	bool local = address_means_same(&request->address, &shm->known_local) ||
	             address_means_same(&request->address, &transport->adapter->address);
	int error = local ? 0 : address_is_local(&request->address, &local);
	if (!local)
		return error ? error : EHOSTUNREACH;
	shm->known_local = request->address;
	struct channel *channel = channel_create(shm);
	if (!channel)
		return ENOMEM;
	set_request(&channel->user, request);
	error = dial(channel);
	if (error)
		channel_free(channel);
	else
		*conn = &channel->base.conn;
	return error;
}

static void shm_accept(struct conn *conn, const struct private_data *reply)
{
	struct channel *channel = channel_of(conn);
	channel->stage = STAGE_ACCEPTED;
	atomic_store_explicit(&channel->own->zone, conn_zone(conn), memory_order_release);
	set_content(&channel->user, MESSAGE_ACCEPT, reply);
	link_send(&channel->user, MESSAGE_ACCEPT);
}

static void shm_reject(struct conn *conn, const struct private_data *reply)
{
	set_content(&channel_of(conn)->user, MESSAGE_CLOSE, reply);
}

static bool still_copies(struct conn *conn, struct shared_futex *futex)
{
	struct channel *channel = channel_of(conn);
	bool copies = direct_still_copies(channel, futex) || offering_still_copies(channel, futex);
	atomic_store_explicit(&channel->own->revoking, copies, memory_order_relaxed);
	return copies;
}

static void shm_release(struct conn *conn, enum cause cause)
{
	struct channel *channel = channel_of(conn);
	channel->stage = STAGE_RELEASED;
	if (!channel->user.link) {
		timer_start(conn->transport->loop, &channel->redial, 0);
		return;
	}
	direct_revoke(conn, 0, SIZE_MAX);
	enum ending ending = cause == CAUSE_DISCONNECTED ? ENDING_DISCONNECTED
	                     : cause == CAUSE_REJECTED   ? ENDING_REJECTED
	                     : cause == CAUSE_REFUSED    ? ENDING_REFUSED
	                                                 : ENDING_BROKEN;
	/* In memory, where the peer finds it even if this process ends before the message can go. */
	atomic_store_explicit(&channel->own->ending, ending, memory_order_seq_cst);
	offering_await_exit(&shm_of(conn->transport)->offering, channel, ANY_PLACE);
	link_send(&channel->user, MESSAGE_CLOSE);
}

/* With the domain's lock. Delivers what the peer left in the ring, as a card delivers what is on the wire. */
static void end_as_peer_did(struct channel *channel, const struct private_data *reply)
{
	struct conn *conn = &channel->base.conn;
	if (channel->stage == STAGE_ACCEPTED &&
	    atomic_load_explicit(&channel->peer->ready, memory_order_acquire)) {
		channel->stage = STAGE_OPEN;
		conn_established(conn, NULL);
	}
	for (int i = 0; i < RING_SLOTS && conn->source.started && inbound_serve(channel, true); i++)
		;
	if (conn->source.started)
		outbound_reap(channel, true);

	uint32_t ending = atomic_load_explicit(&channel->peer->ending, memory_order_acquire);
	uint32_t fault = atomic_load_explicit(&channel->peer->fault, memory_order_acquire);
	if (ending == ENDING_OPEN || ending == ENDING_BROKEN)
		conn_explain(conn, ending == ENDING_OPEN
		                           ? "the peer went without disconnecting, as when its process dies"
		                           : "it failed at the peer, whose status says why");
	if (ending == ENDING_BROKEN && conn->source.started &&
	    (fault == DAT_DTO_ERR_REMOTE_ACCESS || fault == DAT_DTO_ERR_REMOTE_RESPONDER))
		channel_fail(channel, fault, 0, 0);
	else if (ending == ENDING_REJECTED && channel->stage == STAGE_REQUESTED)
		conn_ended(conn, CAUSE_REJECTED, reply);
	else
		conn_ended(conn, ending == ENDING_DISCONNECTED ? CAUSE_DISCONNECTED : CAUSE_BROKEN, NULL);
}

static void take_close(struct channel *channel, const struct private_data *reply)
{
	conn_lock(&channel->base.conn);
	end_as_peer_did(channel, reply);
	conn_unlock(&channel->base.conn);
	channel->peer_closed = true;
}

static void free_if_closed(struct link_user *user)
{
	struct channel *channel = container_of(user, struct channel, user);
	if (channel->peer_closed && !link_has_unsent(user))
		channel_free(channel);
}

static void lose(struct link_user *user)
{
	struct channel *channel = container_of(user, struct channel, user);
	if (user->link->side == DIALER && !channel->answered &&
	    atomic_load_explicit(&channel->peer->ending, memory_order_acquire) == ENDING_UNSEEN) {
		look_elsewhere(channel);
		return;
	}
	if (!channel->peer_closed)
		take_close(channel, NULL);
	channel_free(channel);
}

/* NULL unless the request is for this adapter. Takes the callee off the end of its private data. */
static struct listener *listener_for(struct shm *shm, const struct message *message, size_t *size)
{
	if (message->flags & REQUEST_ADDRESSED) {
		struct contact callee;
		if (*size < sizeof callee)
			return NULL;
		*size -= sizeof callee;
		memcpy(&callee, message->private_data + *size, sizeof callee);
		if (!adapter_answers_to(shm->transport.adapter, &callee))
			return NULL;
	}
	return rendezvous_find(&shm->rendezvous, message->qualifier);
}

static bool take_request(struct link *link, const struct message *message, size_t size)
{
	struct shm *shm = shm_of(link->links->transport);
	struct channel *channel = channel_create(shm);
	if (!channel)
		return false;
	struct listener *listener = listener_for(shm, message, &size);
	if (!listener) {
		link_add_user(link, &channel->user, message->channel);
		channel->stage = STAGE_RELEASED;
		channel->peer_closed = true;
		link_send(&channel->user, MESSAGE_NOT_HERE);
		free_if_closed(&channel->user);
		return true;
	}
	place(channel, link, message->channel);
	atomic_store_explicit(&link->shared->listening, message->qualifier, memory_order_release);
	struct conn_request request = {
		.address = shm->transport.adapter->address,
		.qualifier = message->qualifier,
		.datagrams = message->flags & REQUEST_DATAGRAMS,
		.private_data = content_of(message, size),
	};
	conn_requested(&channel->base.conn, listener, &request);
	return true;
}

/* The dialer's job, but left until the ACCEPT, so that each side takes the fault for its own page. */
static void start_peers_count(struct channel *channel)
{
	/* A read first: unlike a store's, its page fault also maps the acceptor's next channels. */
	(void)atomic_load_explicit(&channel->peer->done, memory_order_relaxed);
	atomic_store_explicit(&channel->peer->done, FIRST_POSITION, memory_order_release);
}

static void serve(struct link_user *user)
{
	struct conn *conn = &container_of(user, struct channel, user)->base.conn;
	conn_lock(conn);
	source_serve(&conn->source);
	conn_unlock(conn);
}

/* ACCEPT and READY. A message may have crossed this side's CLOSE. */
static bool take_step(struct channel *channel, const struct message *message, size_t size)
{
	bool dialer = channel->user.link->side == DIALER;
	if (channel->stage == STAGE_RELEASED)
		return true;
	if (message->type == MESSAGE_ACCEPT && dialer && channel->stage == STAGE_REQUESTED) {
		struct private_data reply = content_of(message, size);
		channel->stage = STAGE_OPEN;
		start_peers_count(channel);
		channel->base.conn.peer.ordinal =
			atomic_load_explicit(&channel->peer->ordinal, memory_order_relaxed);
		atomic_store_explicit(&channel->own->zone, conn_zone(&channel->base.conn),
		                      memory_order_release);
		atomic_store_explicit(&channel->own->ready, true, memory_order_release);
		link_send(&channel->user, MESSAGE_READY);
		conn_established(&channel->base.conn, &reply);
	} else if (message->type == MESSAGE_READY && channel->stage == STAGE_ACCEPTED) {
		channel->stage = STAGE_OPEN;
		conn_established(&channel->base.conn, NULL);
	} else {
		return false;
	}
	return true;
}

static bool receive(struct link *link, struct link_user *user, const struct message *message, size_t size)
{
	if (message->type == MESSAGE_REQUEST)
		return link->side == ACCEPTOR && !user && take_request(link, message, size);
	struct channel *channel = user ? container_of(user, struct channel, user) : NULL;
	if (!channel || channel->peer_closed)
		return message->type == MESSAGE_CLOSE; /* It crossed a NOT_HERE. */

	if (message->type == MESSAGE_CLOSE) {
		struct private_data reply = content_of(message, size);
		take_close(channel, &reply);
		free_if_closed(user);
		return true;
	}
	conn_lock(&channel->base.conn);
	bool not_here = message->type == MESSAGE_NOT_HERE && link->side == DIALER && !channel->answered;
	bool valid = not_here || take_step(channel, message, size);
	conn_unlock(&channel->base.conn);
	channel->answered |= message->type == MESSAGE_ACCEPT;
	if (not_here)
		look_elsewhere(channel);
	return valid;
}

static int shm_open_transport(struct transport *transport, const char *parameters, struct adapter *adapter)
{
	static const struct link_events events = {
		.received = receive, .rung = serve, .flushed = free_if_closed, .lost = lose};
	(void)parameters;
	struct shm *shm = shm_of(transport);
	shm->rendezvous.links = (struct links){
		.transport = transport, .events = &events, .direct = setting_number(SETTING_SHM_DIRECT)};
	list_init(&shm->rendezvous.links.all);
	list_init(&shm->rendezvous.links.arenas.peers);
	shm->offering.arenas = &shm->rendezvous.links.arenas;
	list_init(&shm->channels);
	(void)snprintf(adapter->device_name, sizeof adapter->device_name, "shm");
	struct host alone = {0};
	int error = host_id(&alone.id);
	adapter->address = contact_publish(&alone);
	return error;
}

static void shm_close(struct transport *transport)
{
	struct shm *shm = shm_of(transport);
	list_for_each (node, &shm->channels)
		channel_free(container_of(node, struct channel, node));
	list_for_each (node, &shm->rendezvous.links.all)
		link_close(container_of(node, struct link, node));
	arena_close(&shm->rendezvous.links.arenas);
	dispose(shm->offering.regions);
}

static void shm_share(struct transport *transport, const struct region *region,
                      const struct file_place *place)
{
	offering_add(&shm_of(transport)->offering, region, place);
}

static void shm_unshare(struct transport *transport, uint32_t key)
{
	struct shm *shm = shm_of(transport);
	uint32_t offer = offering_withdraw(&shm->offering, key);
	if (offer == OFFERS)
		return;
	list_for_each (node, &shm->channels) {
		struct channel *channel = container_of(node, struct channel, node);
		if (channel->user.link && channel->peer &&
		    atomic_load_explicit(&channel->peer->inside, memory_order_seq_cst)) {
			conn_lock(&channel->base.conn);
			offering_await_exit(&shm->offering, channel, offer);
			conn_unlock(&channel->base.conn);
		}
	}
}

static int shm_listen(struct transport *transport, uint64_t qualifier, struct listener **listener)
{
	return rendezvous_listen(&shm_of(transport)->rendezvous, qualifier, listener);
}

static void shm_unlisten(struct listener *listener)
{
	rendezvous_unlisten(&shm_of(listener->transport)->rendezvous, listener);
}

static const struct zero_copy_ops zero_copy = {
	.write_now = mapped_write_now,
	.revoke = direct_revoke,
	.still_copies = still_copies,
	.share = shm_share,
	.unshare = shm_unshare,
};

const struct soft_transport_ops shm_transport = {
	.core =
		{
			.name = "shm",
			.size = sizeof(struct shm),
			.backend = &soft_backend,
			.open = shm_open_transport,
			.close = shm_close,
			.listen = shm_listen,
			.unlisten = shm_unlisten,
			.connect = shm_connect,
			.accept = shm_accept,
			.reject = shm_reject,
			.release = shm_release,
		},
	.send = outbound_issue,
	.send_small = outbound_post_small,
	.zero_copy = &zero_copy,
};
