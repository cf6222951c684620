/*
 * The inside of a relay. One lock guards all of it. Events only note what happened and schedule a link;
 * relay_work() then gives each scheduled link a turn, and is the one place that frees links and guests.
 */
#pragma once

#include "base/log.h"
#include "base/loop/loop.h"
#include "relay/area/area.h"
#include "relay/area/segments.h"
#include "relay/relay.h"
#include "relay/wire.h"

#include <sys/socket.h>

enum counter {
	/* What is held now. */
	COUNT_LISTENERS,
	COUNT_CONNECTIONS,
	COUNT_REGIONS,
	COUNT_SEGMENTS,
	/* What has happened. */
	COUNT_CONNECTS,
	COUNT_ACCEPTS,
	COUNT_REFUSALS,
	COUNT_DESCRIPTORS_OUT,
	COUNT_DESCRIPTORS_IN,
	COUNT_BYTES_OUT,
	COUNT_BYTES_IN,
	COUNT_POOL_STALLS,
	COUNTERS
};

struct relay {
	struct fair_lock lock;
	struct relay_config config;
	uint64_t peer_timeout_ns, close_timeout_ns;
	struct welcome welcome;
	struct fabric fabric;
	struct loop loop; /* Its thread hears the clients and the fabric. */
	struct watch events;

	struct list users, guests;
	_Atomic uint32_t guest_count; /* relay_stop() sleeps on it. */
	struct list scheduled;        /* Links. */
	struct list departed;         /* Guests that are dropped and have no link left. */
	void *listeners;              /* A tsearch() tree of links, by qualifier. */

	int64_t counters[COUNTERS];
	uint64_t admitted, turned_away, expelled;
};

/* What all clients with one user ID hold together. */
struct user {
	uid_t id;
	uint32_t guests;
	int64_t counters[COUNTERS];
	struct list node;
};

/* A client, as its relay sees it. It outlives its socket until its last link has ended. */
struct guest {
	struct relay *relay;
	struct watch socket;
	struct ucred credentials;
	struct user *user;
	struct area area;
	bool dropped;
	struct link **links; /* By channel. */
	uint32_t link_count;
	struct list node;

	struct list callers; /* Links that it has not answered yet, oldest first. */
	uint32_t caller_count;

	uint32_t pages_granted;   /* Of the client's half. */
	struct segments segments; /* The relay's half. */
	struct list starving;     /* Links that wait for one, first come, first served. */

	int64_t counters[COUNTERS];
};

struct proxy_out {
	/* Positions in the client's descriptor ring. Each is at or ahead of the next. */
	uint32_t tail, forwarded, completed;

	/* The grant of each slot in that ring. Those that have none have no region. */
	struct outbound {
		struct region region;
		uint32_t pages;
	} * ring;
};

struct proxy_in {
	/* Positions in the relay's descriptor ring. Each is at or ahead of the next. */
	uint32_t arrived, staged, published, done, retired, reported;

	/* The relay's own copy of that ring, since the client could change the shared one. */
	struct inbound {
		struct grant grant; /* In host order. */
		uint32_t length, page;
		uint8_t flags;
		bool pulling;
	} * ring;

	/* They keep their own facts: by the time an answer has been written, its slot may be in use again. */
	struct transfer {
		struct region region;
		uint32_t position, page;
		bool pull;
	} transfers[MAX_TRANSFERS];
	uint32_t transfers_started, transfers_finished;

	bool accepted; /* The client has completed a descriptor. Until then the peer may not use its pool. */
	struct holding holding;
	struct list starving;

	/* Runs while only the peer can free the segments, from when `progress` last changed. */
	struct timer patience;
	bool waiting;
	uint32_t progress;
};

enum link_state { LINK_CONNECTING, LINK_ACCEPTING, LINK_UP, LINK_DOWN };

/* The relay's end of a channel: a listener, or a connection. */
struct link {
	uint64_t qualifier; /* First, to be the tree's key. */
	struct guest *guest;
	uint32_t channel;
	struct control *control;
	struct list scheduled;
	DAT_PSP_HANDLE psp;
	struct list caller;

	struct wire wire;
	struct completion_queue *queue;
	enum link_state state;
	bool flushing; /* The connection event that ends it has come. */
	bool garbled;  /* The peer has broken the protocol, and is not heard any more. */
	uint32_t window, segment_bytes;
	struct proxy_out out;
	struct proxy_in in;

	/* Once the client has closed or left, its half is not read again. */
	bool closing, close_sent;
	struct record close;
	struct timer close_deadline;

	/* What the client will be told. */
	uint32_t ending, fault;
};

#define log_if(relay, level, ...) ((relay)->config.log_level & (level) ? log_asked(__VA_ARGS__) : (void)0)

static inline void count(struct guest *guest, enum counter counter, int64_t change)
{
	guest->counters[counter] += change;
	guest->user->counters[counter] += change;
	guest->relay->counters[counter] += change;
}

/* relay.c */
void relay_work(struct relay *relay);
void describe_guest(const struct guest *guest, FILE *stream);

/* guest.c */
void guest_admit(struct relay *relay, int socket);
bool guest_may_open_more(const struct guest *guest); /* Logs why not. */
void guest_drop(struct guest *guest);
void guest_expel(struct guest *guest, const char *offence);
void guest_note_link_freed(struct guest *guest);
void guest_free(struct guest *guest);

/* link.c */
struct link *link_create(struct guest *guest, uint32_t channel);
void link_connect(struct link *link);
bool link_accept(struct link *link, DAT_CR_HANDLE request, const DAT_CR_PARAM *caller);
void link_take_connection_event(const DAT_EVENT *event);
void link_take_completion(const DAT_DTO_COMPLETION_EVENT_DATA *completion);
void link_schedule(struct link *link);
void link_go_down(struct link *link);
void link_turn(struct link *link);
void link_report(const struct link *link, enum stage stage);
void link_free(struct link *link);

/* Registers part of a segment for this connection alone. A failure ends it. */
bool link_register(struct link *link, void *start, uint32_t length, DAT_MEM_PRIV_FLAGS rights,
                   struct region *region);
void link_unregister(struct link *link, struct region *region); /* Harmless for a zeroed one. */

/* listener.c */
void listener_start(struct link *link);
void listener_stop(struct link *link);
void listener_take_request(struct relay *relay, const DAT_CR_ARRIVAL_EVENT_DATA *arrival);
void listener_forget_caller(struct link *link); /* Harmless if it is none. */

/* proxy_out.c and proxy_in.c. A `look` reads the client's half, a `take` a record; false if it is wrong. */
bool proxy_out_look(struct link *link);
void proxy_out_forward(struct link *link);
bool proxy_out_take_completion(struct link *link, struct record record, const uint8_t *body);
void proxy_out_revoke(struct link *link);

bool proxy_in_look(struct link *link);
bool proxy_in_take_descriptor(struct link *link, struct record record, const uint8_t *body);
void proxy_in_stage(struct link *link);
void proxy_in_finish_transfer(struct link *link, bool succeeded);
void proxy_in_answer(struct link *link);
void proxy_in_mind_peer(struct link *link);
void proxy_in_abandon_transfers(struct link *link);
void proxy_in_release(struct link *link);
