#include "transport/shm/channel.h"

#include "base/log.h"

OUT_OF_LINE static void ring_if_armed(struct channel *channel)
{
	atomic_thread_fence(memory_order_seq_cst);
	uint32_t armed = DOORBELL_ARMED;
	if (atomic_load_explicit(&channel->peer->doorbell, memory_order_relaxed) == armed &&
	    atomic_compare_exchange_strong_explicit(&channel->peer->doorbell, &armed, DOORBELL_RUNG,
	                                            memory_order_seq_cst, memory_order_relaxed))
		link_ring(&channel->user);
}

/* A peer that has just stopped polling may be missed, and makes up for it with a second look. */
void channel_ring(struct channel *channel)
{
	if (unlikely(!peer_is_polling(channel)))
		ring_if_armed(channel);
}

void channel_note_straggler(struct channel *channel)
{
	atomic_store_explicit(&channel->own->revoking, true, memory_order_seq_cst);
	zero_copy_note_straggler(&channel->base);
}

OUT_OF_LINE void channel_fail(struct channel *channel, DAT_DTO_COMPLETION_STATUS own_request,
                              DAT_DTO_COMPLETION_STATUS own_receive, DAT_DTO_COMPLETION_STATUS peer_request)
{
	atomic_store_explicit(&channel->own->done, channel->in.head, memory_order_release);
	atomic_store_explicit(&channel->own->fault, peer_request, memory_order_release);
	conn_failed(&channel->base.conn, own_request ? own_request : DAT_DTO_ERR_FLUSHED,
	            own_receive ? own_receive : DAT_DTO_ERR_FLUSHED);
}

OUT_OF_LINE void channel_violated(struct channel *channel)
{
	char name[PEER_NAME_SIZE];
	log_error("%s broke the shared-memory protocol; ending that connection",
	          link_peer_name(channel->user.link->peer, name));
	conn_explain(&channel->base.conn, "the peer broke the shared-memory protocol");
	channel_fail(channel, 0, 0, 0);
}
