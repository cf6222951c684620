/*
 * The client's end of a channel. The requester provides the room for both data and answer, so a responder
 * never waits for anything but a receive, and the two directions never wait for each other.
 */
#pragma once

#include "relay/area/segments.h"
#include "soft/requester.h"
#include "soft/responder.h"
#include "transport/mcm/attach.h"

#include <endian.h>

struct mcm {
	struct transport transport;
	struct attachment attachment;

	/* The client's half of the pool, which connections in any domain draw on. */
	struct segments segments;

	/* Guarded by the IA's lock. */
	struct channel **channels;
	struct watch socket; /* Watched from the first listen or connect, as that takes a thread. */
	bool lost;           /* The relay has gone. */
};

/* The requester's own record of a descriptor. */
struct sent {
	uint32_t offset, length;
	int32_t page; /* -1 if it has none. */
	bool fetches, last;
};

struct outbound {
	uint32_t tail, reaped;
	struct sequence sequence;
	struct holding holding;
};

struct inbound {
	uint32_t head;
	struct sequence sequence;
};

enum phase {
	PHASE_LISTENING,
	PHASE_CALLING,
	PHASE_CONFIRMING,
	PHASE_CALLED,
	PHASE_DECIDING,
	PHASE_ACCEPTED,
	PHASE_OPEN,
	PHASE_RELEASED
};

/*
 * A connection or a listener. Owned by its transport and freed only by channel_free(), once the relay has
 * closed it or has gone. Until then the fabric could still use its segments. Guarded like its conn.
 */
struct channel {
	struct conn conn;
	struct listener listener;
	struct mcm *mcm;
	uint32_t number;
	struct control *control;
	struct half *own, *relay;
	enum phase phase;
	bool awaited; /* A listen is waiting for the relay's answer, and will attend to it. */
	uint64_t qualifier;
	uint32_t window, segment_bytes;
	struct timer silence;      /* Of a caller that has not said what it wants. */
	struct private_data reply; /* The acceptor's, while PHASE_CONFIRMING. */
	struct inbound in;
	struct outbound out;
	struct sent log[]; /* One for each slot. */
};

static inline struct channel *channel_of(struct conn *conn)
{
	return container_of(conn, struct channel, conn);
}

static inline struct area *area_of(const struct channel *channel)
{
	return &channel->mcm->attachment.area;
}

static inline uint32_t relay_stage(const struct channel *channel)
{
	return atomic_load_explicit(&channel->relay->stage, memory_order_acquire);
}

/* channel.c. The first three need the IA's lock. */
struct channel *channel_create(struct mcm *mcm, uint32_t number, enum phase phase);
void channel_free(struct channel *channel);

/* Acts on whatever the relay has said, and may free the channel. */
void channel_attend(struct channel *channel);

void channel_close(struct channel *channel, enum ending ending);

/* Ends the connection, telling the peer what to report for its request. 0 stands for a flush. */
void channel_fail(struct channel *channel, DAT_DTO_COMPLETION_STATUS own_request,
                  DAT_DTO_COMPLETION_STATUS own_receive, DAT_DTO_COMPLETION_STATUS peer_request);

/* For nonsense from the other end. */
void channel_violated(struct channel *channel);

/* outbound.c and inbound.c */
void outbound_say(struct channel *channel, enum step step, uint8_t flags, const struct private_data *data);
void outbound_return_segments(struct channel *channel);
uint32_t inbound_backlog(struct source *source);

/* These can end the connection. The last two return whether they did anything. */
void outbound_issue(struct conn *conn);
bool outbound_reap(struct channel *channel);
bool inbound_serve(struct channel *channel);
