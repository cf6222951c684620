/* Polling a channel, and waking the side that does not. */
#include "transport/shm/channel.h"

#include "base/log.h"

enum { SECOND_LOOK_NS = 1000000 };

OUT_OF_LINE static void ring_if_armed(struct channel *channel)
{
	atomic_thread_fence(memory_order_seq_cst);
	uint32_t armed = BELL_ARMED;
	if (atomic_load_explicit(&channel->peer->bell, memory_order_relaxed) == armed &&
	    atomic_compare_exchange_strong(&channel->peer->bell, &armed, BELL_RUNG))
		link_send(&channel->port, MESSAGE_BELL);
}

/* A polling peer is spared even the fence. One that has just stopped makes up for it with a second look. */
void channel_ring(struct channel *channel)
{
	atomic_signal_fence(memory_order_seq_cst);
	if (unlikely(atomic_load_explicit(&channel->peer->bell, memory_order_relaxed) != BELL_OFF))
		ring_if_armed(channel);
}

void channel_look_again(struct timer *timer)
{
	struct channel *channel = container_of(timer, struct channel, second_look);
	conn_lock(&channel->conn);
	if (channel->conn.source.watched)
		source_serve(&channel->conn.source);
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
