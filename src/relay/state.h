/*
 * The inside of a relay. One lock guards all of it. Events only note what happened and schedule a proxy;
 * relay_work() then gives each scheduled proxy a turn, and is the one place that frees proxies and clients.
 */
#pragma once

#include "base/log.h"
#include "base/loop/loop.h"
#include "base/mem/table.h"
#include "relay/area/area.h"
#include "relay/area/segments.h"
#include "relay/config.h"
#include "relay/wire.h"

#include <stdio.h>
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

	struct list users, clients;
	_Atomic uint32_t client_count; /* relay_stop() sleeps on it. */
	struct list scheduled;         /* Proxies. */
	struct list departed;          /* Clients that are dropped and have no proxy left. */
	struct table listeners;        /* Proxies, by qualifier. */

	int64_t counters[COUNTERS];
	uint64_t admitted, turned_away, expelled;
};

/* What all clients with one user ID hold together. */
struct user {
	uid_t id;
	uint32_t clients;
	int64_t counters[COUNTERS];
	struct list node;
};

/* A client, as its relay sees it. It outlives its socket until its last proxy has ended. */
struct client {
	struct relay *relay;
	struct watch socket;
	struct ucred credentials;
	struct user *user;
	struct area area;
	bool dropped;
	struct proxy **proxies; /* By channel. */
	uint32_t proxy_count;
	struct list node;

	struct list callers; /* Proxies that it has not answered yet, oldest first. */
	uint32_t caller_count;

	uint32_t pages_granted;   /* Of the client's half. */
	struct segments segments; /* The relay's half. */
	struct list starving;     /* Proxies that wait for one, first come, first served. */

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
	struct timer stall_timer;
	bool waiting;
	uint32_t progress;
};

enum proxy_state { PROXY_CONNECTING, PROXY_ACCEPTING, PROXY_UP, PROXY_DOWN };

/* The relay's end of a channel. It stands in on the fabric for a client's listener or connection. */
struct proxy {
	struct client *client;
	uint32_t channel;
	struct control *control;
	struct list scheduled;
	DAT_PSP_HANDLE psp;
	struct table_entry by_qualifier;
	struct list caller;

	struct wire wire;
	struct completion_queue *queue;
	enum proxy_state state;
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

static inline void count(struct client *client, enum counter counter, int64_t change)
{
	client->counters[counter] += change;
	client->user->counters[counter] += change;
	client->relay->counters[counter] += change;
}

/* relay.c */
void relay_work(struct relay *relay);
void describe_client(const struct client *client, FILE *stream);

/* client.c */
void client_admit(struct relay *relay, int socket);
bool client_may_open_more(const struct client *client); /* Logs why not. */
void client_drop(struct client *client);
void client_expel(struct client *client, const char *offence);
void client_note_proxy_freed(struct client *client);
void client_free(struct client *client);

/* proxy.c */
struct proxy *proxy_create(struct client *client, uint32_t channel);
void proxy_connect(struct proxy *proxy);
bool proxy_accept(struct proxy *proxy, DAT_CR_HANDLE request, const DAT_CR_PARAM *caller);
void proxy_take_connection_event(const DAT_EVENT *event);
void proxy_take_completion(const DAT_DTO_COMPLETION_EVENT_DATA *completion);
void proxy_schedule(struct proxy *proxy);
void proxy_go_down(struct proxy *proxy);
void proxy_turn(struct proxy *proxy);
void proxy_report(const struct proxy *proxy, enum stage stage);
void proxy_free(struct proxy *proxy);

/* Registers part of a segment for this connection alone. A failure ends it. */
bool proxy_register(struct proxy *proxy, void *start, uint32_t length, DAT_MEM_PRIV_FLAGS rights,
                    struct region *region);
void proxy_unregister(struct proxy *proxy, struct region *region); /* Harmless for a zeroed one. */

/* listener.c */
void listener_start(struct proxy *proxy);
void listener_stop(struct proxy *proxy);
void listener_take_request(struct relay *relay, const DAT_CR_ARRIVAL_EVENT_DATA *arrival);
void listener_forget_caller(struct proxy *proxy); /* Harmless if it is none. */

/* proxy_out.c and proxy_in.c. A `look` reads the client's half, a `take` a record; false if it is wrong. */
bool proxy_out_look(struct proxy *proxy);
void proxy_out_forward(struct proxy *proxy);
bool proxy_out_take_completion(struct proxy *proxy, struct record record, const uint8_t *body);
void proxy_out_revoke(struct proxy *proxy);

bool proxy_in_look(struct proxy *proxy);
bool proxy_in_take_descriptor(struct proxy *proxy, struct record record, const uint8_t *body);
void proxy_in_stage(struct proxy *proxy);
void proxy_in_finish_transfer(struct proxy *proxy, bool succeeded);
void proxy_in_answer(struct proxy *proxy);
void proxy_in_mind_peer(struct proxy *proxy);
void proxy_in_abandon_transfers(struct proxy *proxy);
void proxy_in_release(struct proxy *proxy);
