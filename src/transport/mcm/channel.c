/* A channel's life: the handshake between the two clients, polling, and the end. */
#include "transport/mcm/channel.h"

#include "base/log.h"
#include "base/mem/dispose.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static void watch(struct source *source, bool on)
{
	atomic_store_explicit(&container_of(source, struct channel, conn.source)->own->polling, !on,
	                      memory_order_seq_cst);
}

static bool poll(struct source *source)
{
	struct channel *channel = container_of(source, struct channel, conn.source);
	bool served = inbound_serve(channel);
	if (!source->started || !outbound_reap(channel))
		return served;
	if (source->started)
		outbound_issue(&channel->conn);
	return true;
}

static void dismiss_silent_caller(struct timer *timer)
{
	channel_close(container_of(timer, struct channel, silence), ENDING_BROKEN);
}

struct channel *channel_create(struct mcm *mcm, uint32_t number, enum phase phase)
{
	static const struct source_ops ops = {
		.poll = poll, .watch = watch, .backlog = inbound_backlog, .poll_cost = 1};
	const struct area *area = &mcm->attachment.area;
	struct channel *channel = calloc(1, sizeof *channel + area->geometry.depth * sizeof *channel->log);
	if (!channel)
		return NULL;
	conn_init(&channel->conn, &mcm->transport, &ops);
	channel->mcm = mcm;
	channel->number = number;
	channel->control = area_control(area, number);
	channel->own = &channel->control->halves[CLIENT];
	channel->relay = &channel->control->halves[RELAY];
	channel->phase = phase;
	channel->silence.due = dismiss_silent_caller;
	channel->out.tail = channel->out.reaped = channel->in.head = FIRST_POSITION;
	if (phase == PHASE_CALLED)
		timer_start(mcm->transport.loop, &channel->silence,
		            now_ns() + mcm->transport.peer_timeout_ns);
	mcm->channels[number] = channel;
	return channel;
}

void channel_free(struct channel *channel)
{
	conn_destroy(&channel->conn);
	timer_stop(channel->mcm->transport.loop, &channel->silence);
	outbound_return_segments(channel);
	channel->mcm->channels[channel->number] = NULL;
	dispose(channel);
}

void channel_close(struct channel *channel, enum ending ending)
{
	if (channel->phase == PHASE_RELEASED)
		return;
	channel->phase = PHASE_RELEASED;
	atomic_store_explicit(&channel->own->done, channel->in.head, memory_order_seq_cst);
	atomic_store_explicit(&channel->own->ending, ending, memory_order_relaxed);
	atomic_store_explicit(&channel->own->stage, STAGE_CLOSED, memory_order_release);
	area_signal(area_of(channel), channel->number);
}

void channel_fail(struct channel *channel, DAT_DTO_COMPLETION_STATUS own_request,
                  DAT_DTO_COMPLETION_STATUS own_receive, DAT_DTO_COMPLETION_STATUS peer_request)
{
	atomic_store_explicit(&channel->own->fault, peer_request, memory_order_relaxed);
	conn_failed(&channel->conn, own_request ? own_request : DAT_DTO_ERR_FLUSHED,
	            own_receive ? own_receive : DAT_DTO_ERR_FLUSHED);
}

/* Whether or not the core has heard of it. */
static void end(struct channel *channel, enum cause cause)
{
	conn_ended(&channel->conn, cause, NULL);
	channel_close(channel, ENDING_BROKEN);
}

void channel_violated(struct channel *channel)
{
	log_error("a peer broke the mcm protocol; ending that connection");
	conn_explain(&channel->conn, "the peer broke the mcm protocol");
	end(channel, CAUSE_BROKEN);
}

static void take_request(struct channel *channel, uint8_t flags, const struct private_data *data)
{
	const struct control *control = channel->control;
	struct conn_request request = {
		.address = control->address,
		.qualifier = control->qualifier,
		.datagrams = flags & OPERATION_DATAGRAMS,
		.private_data = *data,
	};
	uint32_t number = control->listener;
	struct channel *listener =
		number < area_of(channel)->geometry.channels ? channel->mcm->channels[number] : NULL;
	timer_stop(channel->mcm->transport.loop, &channel->silence);
	channel->phase = PHASE_DECIDING;
	if (listener && listener->listener.sp && listener->qualifier == request.qualifier)
		conn_requested(&channel->conn, &listener->listener, &request);
	else
		channel_close(channel, ENDING_NO_LISTENER);
}

static void establish(struct channel *channel, const struct private_data *reply)
{
	const struct geometry *geometry = &area_of(channel)->geometry;
	uint32_t window = atomic_load_explicit(&channel->control->window, memory_order_relaxed);
	uint32_t segment_bytes = atomic_load_explicit(&channel->control->segment_bytes, memory_order_relaxed);
	channel->window = MIN(MAX(window, LEAST_DEPTH), geometry->depth);
	channel->segment_bytes = MIN(MAX(segment_bytes, LEAST_SEGMENT_BYTES), geometry->segment_bytes);
	channel->phase = PHASE_OPEN;
	conn_established(&channel->conn, reply);
}

static void confirm(struct channel *channel, const struct private_data *reply)
{
	channel->phase = PHASE_CONFIRMING;
	channel->reply = *reply;
	atomic_store_explicit(&channel->own->done, channel->in.head, memory_order_seq_cst);
	outbound_say(channel, STEP_READY, 0, &(struct private_data){0});
}

/* The caller may hear of it a moment early, but this thread takes its next word only after the event. */
static void take_confirmation(struct channel *channel)
{
	atomic_store_explicit(&channel->own->done, channel->in.head, memory_order_seq_cst);
	area_signal(area_of(channel), channel->number);
	establish(channel, NULL);
}

static void take_step(struct channel *channel)
{
	const struct slot *slot = area_slot(area_of(channel), channel->control, RELAY, channel->in.head);
	struct descriptor descriptor = slot_read(slot);
	if (descriptor.flags || descriptor.length > MAX_INLINE) {
		channel_violated(channel);
		return;
	}
	/* Not before: to complete a fetch would send back what its place last held. */
	channel->in.head++;
	struct private_data data = {.size = (uint16_t)descriptor.length};
	memcpy(data.bytes, slot->data, data.size);
	uint8_t step = descriptor.operation.op;
	if (step == STEP_REQUEST && channel->phase == PHASE_CALLED)
		take_request(channel, descriptor.operation.flags, &data);
	else if (step == STEP_ACCEPT && channel->phase == PHASE_CALLING)
		confirm(channel, &data);
	else if (step == STEP_REJECT && channel->phase == PHASE_CALLING)
		conn_ended(&channel->conn, CAUSE_REJECTED, &data);
	else if (step == STEP_READY && channel->phase == PHASE_ACCEPTED)
		take_confirmation(channel);
	else
		channel_violated(channel);
}

static void shake_hands(struct channel *channel)
{
	while (channel->phase < PHASE_OPEN && channel->phase != PHASE_CONFIRMING &&
	       channel->in.head != atomic_load_explicit(&channel->relay->tail, memory_order_seq_cst))
		take_step(channel);
	if (channel->phase == PHASE_CONFIRMING &&
	    atomic_load_explicit(&channel->relay->done, memory_order_seq_cst) == channel->out.tail)
		establish(channel, &channel->reply);
}

static enum cause cause_of(uint32_t ending)
{
	switch (ending) {
	case ENDING_DISCONNECTED:
		return CAUSE_DISCONNECTED;
	case ENDING_NO_LISTENER:
		return CAUSE_NO_LISTENER;
	case ENDING_UNREACHABLE:
		return CAUSE_UNREACHABLE;
	default:
		return CAUSE_BROKEN;
	}
}

/* Delivers what the relay left in the rings, as a card delivers what is on the wire. */
static void end_as_relay_did(struct channel *channel, bool closed)
{
	const struct source *source = &channel->conn.source;
	for (uint32_t i = 0; i < channel->window && source->started && inbound_serve(channel); i++)
		;
	if (source->started)
		outbound_reap(channel);
	uint32_t ending =
		closed ? atomic_load_explicit(&channel->relay->ending, memory_order_relaxed) : ENDING_BROKEN;
	uint32_t fault = atomic_load_explicit(&channel->relay->fault, memory_order_relaxed);
	if (ending == ENDING_BROKEN && source->started &&
	    (fault == DAT_DTO_ERR_REMOTE_ACCESS || fault == DAT_DTO_ERR_REMOTE_RESPONDER))
		channel_fail(channel, fault, 0, 0);
	else
		end(channel, cause_of(ending));
}

void channel_attend(struct channel *channel)
{
	assert_locked(channel->mcm->transport.loop->lock);
	if (channel->awaited)
		loop_notify(channel->mcm->transport.loop);
	if (channel->awaited || channel->listener.sp)
		return; /* The core's until it stops listening, whatever becomes of the relay. */
	/* First, so that what follows is its last word. */
	bool closed = relay_stage(channel) == STAGE_CLOSED;
	bool over = closed || channel->mcm->lost;
	conn_lock(&channel->conn);
	shake_hands(channel);
	if (over)
		end_as_relay_did(channel, closed);
	else
		source_serve(&channel->conn.source);
	conn_unlock(&channel->conn);
	if (!over)
		return;
	atomic_store_explicit(&channel->own->stage, STAGE_GONE, memory_order_release);
	area_signal(area_of(channel), channel->number);
	channel_free(channel);
}
