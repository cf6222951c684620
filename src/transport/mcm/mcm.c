/* The transport's entry points, and its ear for the relay. */
#include "transport/mcm/mcm.h"

#include "base/log.h"
#include "base/mem/dispose.h"
#include "soft/backend.h"
#include "transport/mcm/channel.h"

#include <errno.h>
#include <stdlib.h>

static struct mcm *mcm_of(struct transport *transport)
{
	return container_of(transport, struct mcm, transport);
}

static void look_at_channel(struct area *area, uint32_t number)
{
	struct mcm *mcm = container_of(area, struct mcm, attachment.area);
	struct half *halves = area_control(area, number)->halves;
	if (!mcm->channels[number] &&
	    atomic_exchange_explicit(&halves[RELAY].opening, OPENING_NONE, memory_order_acquire) ==
	            OPENING_ARRIVAL &&
	    !channel_create(mcm, number, PHASE_CALLED)) {
		atomic_store_explicit(&halves[CLIENT].ending, ENDING_REFUSED, memory_order_relaxed);
		atomic_store_explicit(&halves[CLIENT].stage, STAGE_GONE, memory_order_release);
		area_signal(area, number);
	}
	if (mcm->channels[number])
		channel_attend(mcm->channels[number]);
}

static void lose_relay(struct mcm *mcm)
{
	log_error("lost %s; close the adapter and open it again",
	          mcm->attachment.own_relay ? "the device" : "mpxyd");
	mcm->lost = true;
	watch_remove(mcm->transport.loop, &mcm->socket);
	for (uint32_t number = 0; number < mcm->attachment.area.geometry.channels; number++)
		if (mcm->channels[number])
			channel_attend(mcm->channels[number]);
	transport_failed(&mcm->transport);
}

static void socket_ready(struct watch *watch, uint32_t events)
{
	(void)events;
	struct mcm *mcm = container_of(watch, struct mcm, socket);
	if (area_take_wakeup(&mcm->attachment.area) == 0)
		area_attend(&mcm->attachment.area, look_at_channel);
	else
		lose_relay(mcm);
}

static int start_watching(struct mcm *mcm)
{
	if (mcm->socket.ready)
		return mcm->lost ? ENOLINK : 0;
	mcm->socket = (struct watch){.fd = mcm->attachment.area.socket, .ready = socket_ready};
	int error = watch_add(mcm->transport.loop, &mcm->socket, EPOLLIN);
	if (error)
		mcm->socket.ready = NULL;
	return error;
}

static int claim_channel(struct mcm *mcm, enum phase phase, uint64_t qualifier, struct channel **made)
{
	const struct area *area = &mcm->attachment.area;
	int error = start_watching(mcm);
	if (error)
		return error;
	int32_t number = area_claim(area);
	if (number < 0 || mcm->channels[number]) {
		log_error("this adapter has all the %u connections and listeners that max_connections in "
		          "mpxyd.conf allows",
		          area->geometry.channels);
		return EMFILE;
	}
	struct channel *channel = channel_create(mcm, (uint32_t)number, phase);
	if (!channel) {
		bitmap_remove(&area->header->claimed, (uint32_t)number);
		return ENOMEM;
	}
	channel->control->qualifier = channel->qualifier = qualifier;
	*made = channel;
	return 0;
}

/* Only the relay knows whether a qualifier is free. The service thread hears its answer. */
static int await_answer(struct mcm *mcm, struct channel *channel)
{
	struct loop *loop = mcm->transport.loop;
	uint64_t deadline = now_ns() + mcm->transport.peer_timeout_ns;
	channel->awaited = true;
	while (relay_stage(channel) == STAGE_STARTED && !mcm->lost && !loop->closing && now_ns() < deadline)
		loop_wait(loop, deadline);
	channel->awaited = false;
	if (mcm->lost || loop->closing)
		return ENOLINK;
	uint32_t stage = relay_stage(channel);
	if (stage == STAGE_LISTENING)
		return 0;
	if (stage == STAGE_STARTED) {
		log_error("mpxyd does not answer");
		return ETIMEDOUT;
	}
	uint32_t ending = atomic_load_explicit(&channel->relay->ending, memory_order_relaxed);
	return ending == ENDING_QUALIFIER_IN_USE        ? EADDRINUSE
	       : ending == ENDING_QUALIFIER_UNAVAILABLE ? EACCES
	                                                : ENOBUFS;
}

static int mcm_listen(struct transport *transport, uint64_t qualifier, struct listener **listener)
{
	struct mcm *mcm = mcm_of(transport);
	struct channel *channel;
	int error = claim_channel(mcm, PHASE_LISTENING, qualifier, &channel);
	if (error)
		return error;
	atomic_store_explicit(&channel->own->opening, OPENING_LISTEN, memory_order_release);
	area_signal(area_of(channel), channel->number);
	error = await_answer(mcm, channel);
	if (!error) {
		*listener = &channel->listener;
		return 0;
	}
	channel_close(channel, ENDING_BROKEN);
	channel_attend(channel); /* At once, as the core may try thousands of qualifiers in one call. */
	return error;
}

static void mcm_unlisten(struct listener *listener)
{
	struct channel *channel = container_of(listener, struct channel, listener);
	listener->sp = NULL;
	channel_close(channel, ENDING_DISCONNECTED);
	channel_attend(channel);
}

static int mcm_connect(struct transport *transport, const struct conn_request *request, struct conn **conn)
{
	struct channel *channel;
	int error = claim_channel(mcm_of(transport), PHASE_CALLING, request->qualifier, &channel);
	if (error)
		return error;
	channel->control->address = request->address;
	atomic_store_explicit(&channel->own->opening, OPENING_CONNECT, memory_order_release);
	outbound_say(channel, STEP_REQUEST, request->datagrams ? OPERATION_DATAGRAMS : 0,
	             &request->private_data);
	*conn = &channel->conn;
	return 0;
}

static void mcm_accept(struct conn *conn, const struct private_data *reply)
{
	channel_of(conn)->phase = PHASE_ACCEPTED;
	outbound_say(channel_of(conn), STEP_ACCEPT, 0, reply);
}

static void mcm_reject(struct conn *conn, const struct private_data *reply)
{
	outbound_say(channel_of(conn), STEP_REJECT, 0, reply);
}

static void mcm_release(struct conn *conn, enum cause cause)
{
	channel_close(channel_of(conn), cause == CAUSE_DISCONNECTED ? ENDING_DISCONNECTED : ENDING_BROKEN);
}

static int mcm_open(struct transport *transport, const char *parameters, struct adapter *adapter)
{
	struct mcm *mcm = mcm_of(transport);
	int error = relay_attach(&mcm->attachment, parameters, transport->peer_timeout_ns, adapter);
	if (error)
		return error;
	mcm->channels = calloc(mcm->attachment.area.geometry.channels, sizeof(struct channel *));
	if (!mcm->channels || !segments_init(&mcm->segments, &mcm->attachment.area.geometry)) {
		dispose(mcm->channels);
		relay_detach(&mcm->attachment);
		return ENOMEM;
	}
	if (adapter->max_private_data > MAX_INLINE)
		adapter->max_private_data = MAX_INLINE;
	return 0;
}

static void mcm_close(struct transport *transport)
{
	struct mcm *mcm = mcm_of(transport);
	for (uint32_t number = 0; number < mcm->attachment.area.geometry.channels; number++)
		if (mcm->channels[number])
			channel_free(mcm->channels[number]);
	watch_remove(transport->loop, &mcm->socket);
	without_lock (transport->loop) {
		free(mcm->channels);
		segments_destroy(&mcm->segments);
		relay_detach(
			&mcm->attachment); /* An own relay waits for its peers, and closes another adapter. */
	}
}

const struct soft_transport_ops mcm_transport = {
	.core =
		{
			.name = "mcm",
			.size = sizeof(struct mcm),
			.backend = &soft_backend,
			.open = mcm_open,
			.close = mcm_close,
			.listen = mcm_listen,
			.unlisten = mcm_unlisten,
			.connect = mcm_connect,
			.accept = mcm_accept,
			.reject = mcm_reject,
			.release = mcm_release,
		},
	.send = outbound_issue,
};
