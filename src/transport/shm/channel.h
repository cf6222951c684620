/*
 * A channel is one connection: two rings of requests, one each way. The requester provides the room for
 * both data and answer, so a responder never waits for anything but a receive, and the two directions
 * never wait for each other.
 */
#pragma once

#include "base/mem/copy.h"
#include "soft/requester.h"
#include "soft/responder.h"
#include "soft/zero_copy.h"
#include "transport/shm/link.h"
#include "transport/shm/ways.h"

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
	uint32_t bounce_offset;
	uint8_t slots;
	uint8_t flags; /* enum fragment_flag */
	bool last, brings_data;
	bool frees_buffer;      /* No later one lies in its bounce buffer. */
	bool small;             /* It is a whole request in one slot, from outbound_post_small(). */
	bool timed, last_timed; /* See ways.h. */
};

struct outbound {
	uint32_t tail, reaped; /* Positions in the own ring. */
	struct sequence sequence;
	uint32_t overrun;      /* Slots to go until none that held data comes round again. */
	uint32_t buffers;      /* Bounce buffers that hold its fragments. If there are any: */
	uint32_t last_bounced; /* The position of the latest such fragment, */
	uint32_t bounce_end;   /* and the offset after it. */
	uint32_t next_buffer;  /* A stream goes round them all, so that each has left the peer's cache. */
	uint32_t mapped; /* So much of the next request has gone to the peer's memory through a mapping. */
	bool unfinished; /* That was cut short, so as to let go of the lock. */
	bool lost_write; /* See MAPPED_LOST. It is the next request. */
	uint32_t answers_due;     /* Fragments whose answer has to be copied out. */
	uint32_t unusual;         /* Slots of fragments that are not small. */
	uint32_t heard;           /* The latest news of the peer's `done`. */
	uint32_t last_heard;      /* The latest that came with a message. */
	struct pause reply_pause; /* On if that message answered all that was sent. */
	bool discarding;          /* What is in the ring, as a direct copy was refused. */
	bool restarting;          /* The next fragment is the first after that. */
	bool avoid_direct;        /* For the rest of this request. */
	struct ways ways;
	struct sent log[RING_SLOTS];
};

struct inbound {
	uint32_t head, published; /* Positions in the peer's ring. */
	struct sequence sequence;
	struct pause stream_pause;
	uint32_t own_tail; /* When the last fragment came. */
	uint8_t expected_slots;
	bool skipping; /* Until FRAGMENT_RESTART. */
};

/* See direct.h. */
struct directs {
	uint32_t issued; /* Fragments in the own ring. */
	uint32_t writes;
	bool invited; /* The peer has taken on the second share of its present fragment. */
	bool first_share_copied;
	int8_t lean; /* How far the responder's share is from half. */
	struct exposure invitation;
	uint32_t awaited;   /* The peer's `writing` when it was cancelled, until that write is over. */
	uint32_t last_mark; /* The same, but it stays, so that a stopped writer is given time only once. */
	uint64_t awaited_ns;
};

/* Of a peer that has yet to leave offered memory: see offers.h. */
struct eviction {
	uint32_t inside; /* 0 if there is none. */
	enum allocation_state next_state;
	uint64_t deadline_ns;
	void *start;
	size_t length;
	struct file_place place;
};

enum stage { STAGE_REQUESTED, STAGE_ACCEPTED, STAGE_OPEN, STAGE_RELEASED };

/*
 * Owned by its transport and freed only by channel_free(), once both sides have closed it or its link is
 * lost. Until then a stopped peer could still write to its slots and its bounce buffers. Guarded like its
 * conn.
 */
struct channel {
	struct zero_copy_conn base;
	struct half *own, *peer;
	struct inbound in;
	struct outbound out;
	struct directs direct;
	struct eviction eviction;
	struct mapping *mappings; /* OFFERS of them, once one is needed. */
	uint32_t latest_mapping;  /* The place of the conn's `mapped_key`. */

	enum stage stage;
	struct link_user user;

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
	return container_of(conn, struct channel, base.conn);
}

/* Read after whatever was just stored. There is no fence: see channel_ring(). */
static inline bool peer_is_polling(const struct channel *channel)
{
	atomic_signal_fence(memory_order_seq_cst);
	return atomic_load_explicit(&channel->peer->doorbell, memory_order_relaxed) == DOORBELL_OFF;
}

/* After storing something that the peer should see. */
void channel_ring(struct channel *channel);

/* For the two ends of a revocation. `word` is the one in the own half that has just changed. */
void channel_note_straggler(struct channel *channel);

static inline void channel_wake_revoker(const struct channel *channel, _Atomic uint32_t *word)
{
	if (unlikely(atomic_load_explicit(&channel->peer->revoking, memory_order_relaxed)))
		shared_futex_wake(word);
}

/* Ends the connection, telling the peer what to report for its request. 0 stands for a flush. */
void channel_fail(struct channel *channel, DAT_DTO_COMPLETION_STATUS own_request,
                  DAT_DTO_COMPLETION_STATUS own_receive, DAT_DTO_COMPLETION_STATUS peer_request);

/* For nonsense in shared memory. */
void channel_violated(struct channel *channel);
