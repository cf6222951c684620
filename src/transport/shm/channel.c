/* Polling a channel, and waking the side that does not. */
#include "transport/shm/channel.h"

#include "base/log.h"
#include "transport/shm/grant.h"

enum { SECOND_LOOK_NS = 1000000 };

OUT_OF_LINE static void ring_if_armed(struct channel *channel)
{
	atomic_thread_fence(memory_order_seq_cst);
	uint32_t armed = BELL_ARMED;
	if (atomic_load_explicit(&channel->peer->bell, memory_order_relaxed) == armed &&
	    atomic_compare_exchange_strong(&channel->peer->bell, &armed, BELL_RUNG))
		link_send(&channel->port, MESSAGE_BELL);
}

/* A peer that has just stopped polling may be missed, and makes up for it with a second look. */
void channel_ring(struct channel *channel)
{
	if (unlikely(!peer_is_polling(channel)))
		ring_if_armed(channel);
}

void channel_look_again(struct timer *timer)
{
	struct channel *channel = container_of(timer, struct channel, second_look);
	conn_lock(&channel->conn);
	/* Serving an idle one would put it back among those that are polled, again and again. */
	struct source *source = &channel->conn.source;
	if (source->started && source->watched && source->ops->poll(source))
		source_serve(source);
	conn_unlock(&channel->conn);
}

static void watch(struct source *source, bool on)
{
	struct channel *channel = container_of(source, struct channel, conn.source);
	atomic_store_explicit(&channel->own->bell, on ? BELL_ARMED : BELL_OFF, memory_order_relaxed);
	atomic_thread_fence(memory_order_seq_cst);
	struct loop *loop = channel->conn.transport->loop;
	if (on && !channel->bell_on)
		timer_start(loop, &channel->second_look, now_ns() + SECOND_LOOK_NS);
	else if (!on)
		timer_stop(loop, &channel->second_look);
	channel->bell_on = on;
}

FAST_PATH static bool poll(struct source *source)
{
	struct channel *channel = container_of(source, struct channel, conn.source);
	bool served = responder_serve(channel, source->watched);
	if (unlikely(source->watched))
		served |= grant_was_used(channel);
	/* The program gets to answer first. Its own requests complete a poll later, at the latest. */
	channel->reap_is_due = served && !channel->reap_is_due && !source->watched;
	if (channel->reap_is_due)
		return true;
	if (unlikely(!source->started) || !requester_reap(channel, source->watched))
		return served;
	if (likely(source->started) && conn_next_request(&channel->conn))
		requester_issue(channel);
	return true;
}

const struct source_ops channel_source = {.poll = poll, .watch = watch, .poll_cost = 1};

OUT_OF_LINE void channel_fail(struct channel *channel, DAT_DTO_COMPLETION_STATUS own_request,
                              DAT_DTO_COMPLETION_STATUS own_receive, DAT_DTO_COMPLETION_STATUS peer_request)
{
	channel->own->done = channel->responder.head;
	channel->own->fault = peer_request;
	conn_failed(&channel->conn, own_request ? own_request : DAT_DTO_ERR_FLUSHED,
	            own_receive ? own_receive : DAT_DTO_ERR_FLUSHED);
}

OUT_OF_LINE void channel_violated(struct channel *channel)
{
	log_error("process %d broke the shared-memory protocol; ending that connection",
	          channel->port.link->peer);
	channel_fail(channel, 0, 0, 0);
}
