/*
 * A channel is one connection: two rings of requests, one each way. The requester provides the room for
 * both data and answer, so a responder never waits for anything but a receive, and the two directions
 * never wait for each other.
 */
#pragma once

#include "base/mem/copy.h"
#include "core/transfer.h"
#include "transport/shm/link.h"

#include <sys/param.h>

/* Some polls that leave one of the peer's cache lines alone. Only a program that is polling has them. */
struct pause {
	bool on;
	uint8_t stride, blind_polls; /* Between two looks at the clock, and left until the next. */
	uint64_t looked_ns, until_ns;
};

static inline void pause_set(struct pause *pause, bool on)
{
	pause->on = on;
	pause->until_ns = 0;
}

/* The time counts from the first look. That costs several polls, so it is rare while they come quickly. */
static inline bool pause_lasts(struct pause *pause, const struct source *source, uint64_t duration_ns)
{
	enum { QUICK_NS = 4000, LONGEST_STRIDE = 31 };
	if (!pause->on)
		return false;
	if (pause->blind_polls && likely(!source_is_polled_slowly(source))) {
		pause->blind_polls--;
		return true;
	}
	uint64_t now = now_ns();
	bool quick = now - pause->looked_ns < QUICK_NS;
	pause->blind_polls = pause->stride = quick ? (uint8_t)MIN(2 * pause->stride + 1, LONGEST_STRIDE) : 0;
	pause->looked_ns = now;
	if (!pause->until_ns)
		pause->until_ns = now + duration_ns;
	return pause->on = now < pause->until_ns;
}

/* The requester's own record of a fragment, since the peer could change the one in the ring. */
struct sent {
	uint32_t offset, length;
	uint32_t lane_end;
	uint8_t slots;
	uint8_t flags; /* enum fragment_flag */
	bool last, brings_data;
	bool small; /* It is a whole request in one slot, from requester_post_small(). */
};

struct requester {
	uint32_t tail, reaped; /* Positions in the own ring. */
	uint32_t offset;       /* Into the next request. */
	uint32_t overrun;      /* Slots to go until none that held data comes round again. */
	int lane;              /* Borrowed while it holds fragments; else -1. */
	uint32_t lane_head, lane_tail;
	uint32_t answers_due; /* Fragments whose answer has to be copied out. */
	uint32_t directs;
	uint32_t unusual;         /* Slots of fragments that are not small. */
	uint32_t heard;           /* The latest news of the peer's `done`. */
	uint32_t last_heard;      /* The latest that came with a message. */
	struct pause reply_pause; /* On if that message answered all that was sent. */
	bool discarding;          /* What is in the ring, as a direct copy was refused. */
	bool restarting;          /* The next fragment is the first after that. */
	bool avoid_direct;        /* For the rest of this request. */
	struct sent log[RING_SLOTS];
};

struct responder {
	uint32_t head, published; /* Positions in the peer's ring. */
	uint32_t offset;          /* Into the present request. */
	struct header previous;   /* If `offset` is not 0. */
	struct pause stream_pause;
	uint32_t own_tail; /* When the last fragment came. */
	uint8_t expected_slots;
	bool skipping;         /* Until FRAGMENT_RESTART. */
	struct direct *helped; /* Whose second half the peer is copying. */
	int first_half_error;
	int8_t lean; /* See direct_first_half(). */
};

struct grants {
	uint32_t given; /* A bit for each. */
	uint32_t next;
	struct grant terms[GRANTS]; /* Since the peer could change those in shared memory. */
	uint32_t seen;              /* The peer's count of writes, at the last poll. */
	uint32_t made, tries;
	uint32_t peer_activity; /* When `tries` was last a round number. */
};

enum stage { STAGE_REQUESTED, STAGE_ACCEPTED, STAGE_OPEN, STAGE_RELEASED };

/*
 * Owned by its transport and freed only by channel_free(), once both sides have closed it or its link is
 * lost. Until then a stopped peer could still write to its slots and its lane. Guarded like its conn.
 */
struct channel {
	struct conn conn;
	struct half *own, *peer;
	struct responder responder;
	struct requester requester;
	struct grants grants;
	const struct offers *offers; /* The peer's. */
	struct mapping *mappings;    /* OFFERS of them, once one is needed. */
	uint32_t latest_mapping;     /* The place of the conn's `mapped_key`. */
	bool bell_on;
	bool reap_is_due; /* The last poll left it out. */
	struct timer second_look;

	enum stage stage;
	struct port port;

	/* Guarded by the IA's lock. */
	bool answered; /* The dialer has had an ACCEPT. */
	bool peer_closed;
	uint64_t last_link; /* The serial of the last link that the dialer asked. */
	bool guessed; /* That link was there already, and may lead to another of the process's adapters. */
	struct timer redial;
	struct list node;
};

static inline struct channel *channel_of(struct conn *conn)
{
	return container_of(conn, struct channel, conn);
}

extern const struct source_ops channel_source;

void channel_look_again(struct timer *timer);

/* Read after whatever was just stored. There is no fence: see channel_ring(). */
static inline bool peer_is_polling(const struct channel *channel)
{
	atomic_signal_fence(memory_order_seq_cst);
	return atomic_load_explicit(&channel->peer->bell, memory_order_relaxed) == BELL_OFF;
}

/* After storing something that the peer should see. */
void channel_ring(struct channel *channel);

/* Ends the connection, telling the peer what to report for its request. 0 stands for a flush. */
void channel_fail(struct channel *channel, DAT_DTO_COMPLETION_STATUS own_request,
                  DAT_DTO_COMPLETION_STATUS own_receive, DAT_DTO_COMPLETION_STATUS peer_request);

/* For nonsense in shared memory. */
void channel_violated(struct channel *channel);

/* A message from the peer has brought its `done`. */
void requester_hear(struct channel *channel, uint32_t done);

/* requester.c and responder.c. Each can end the connection. Two return whether they did anything, and
 * without `all` may leave it for a later poll. */
void requester_post(struct conn *conn);
bool requester_post_small(struct conn *conn, const struct work *work);
void requester_issue(struct channel *channel);
bool requester_reap(struct channel *channel, bool all);
bool responder_serve(struct channel *channel, bool all);
