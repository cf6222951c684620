#include "transport/shm/poll.h"

#include "transport/shm/inbound.h"
#include "transport/shm/outbound.h"

static void watch(struct source *source, bool on)
{
	const struct channel *channel = container_of(source, struct channel, base.conn.source);
	atomic_store_explicit(&channel->own->doorbell, on ? DOORBELL_ARMED : DOORBELL_OFF,
	                      memory_order_relaxed);
	atomic_thread_fence(memory_order_seq_cst);
}

FAST_PATH static bool poll(struct source *source)
{
	struct channel *channel = container_of(source, struct channel, base.conn.source);
	bool served = inbound_serve(channel, source->watched);
	if (unlikely(!source->started) ||
	    !(outbound_reap(channel, source->watched) || unlikely(channel->out.unfinished)))
		return served;
	if (likely(source->started) && conn_next_request(&channel->base.conn))
		outbound_issue(&channel->base.conn);
	return true;
}

static uint32_t backlog(struct source *source)
{
	(void)source;
	return RING_SLOTS / DIRECT_SLOTS / DIRECTS_PER_POLL;
}

const struct source_ops channel_source = {
	.poll = poll, .watch = watch, .backlog = backlog, .watch_may_miss = true, .poll_cost = 1};
