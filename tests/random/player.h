/*
 * A player is a process with one open adapter and several workers. A worker is a thread with a listener, EVDs
 * and links of its own. A link is an endpoint, and a model of what must happen on it.
 */
#pragma once

#include "board.h"

#include <semaphore.h>

enum { LINKS = 4, DEPTH = 8, CELLS = 2, ROUTES = 2, SHARED_RECEIVES = 12, SHARED_RECEIVE_BYTES = 40 * 1024 };

/* The start of the private data, both ways. */
struct greeting {
	uint64_t id;
	DAT_RMR_TRIPLET target; /* Only the other end uses this memory, so it knows what is there. */
	uint32_t largest;       /* Transfer. The caller chooses. */
	uint32_t room;          /* In each receive. */
};

/* What a write has left in a part of the target. */
struct cell {
	uint32_t offset, size;
	uint64_t pattern;
};

struct request {
	enum op op;
	bool binds, suppressed, doomed;
	uint8_t *bytes;
	uint32_t size;
	uint64_t expected; /* A read's pattern, or an atomic's result. */
};

/* From a connect or accept until the endpoint is reset or freed. */
struct connection {
	struct record *record; /* NULL if there is none. */
	struct end *near, *far;
	struct desk called;
	unsigned called_index;
	struct greeting ours, theirs;
	struct region memory;
	bool mapped; /* It is from dapple_mem_alloc(). */
	bool freed;  /* The endpoint is, and its last events are being read. */

	struct request requests[DEPTH];
	uint64_t requests_posted, requests_done, receives_posted, receives_done;
	bool request_failed, receive_failed;
	uint32_t messages_sent,
		immediate_sent; /* The second is the count as of the last with immediate data. */
	struct cell cells[CELLS];
	uint64_t counter; /* The word that atomics change. */

	DAT_RMR_HANDLE rmr;
	DAT_RMR_CONTEXT window; /* Ours, from its bind to its invalidation. */
	bool window_offered, window_zero_based;
	DAT_RMR_TRIPLET far_window;
};

struct link {
	struct worker *worker;
	DAT_EP_HANDLE ep;
	bool shares_receives;
	struct connection now;
	struct region retired; /* Memory of the last connection, in which no byte may land any more. */

	pthread_mutex_t guard;
	struct end *exposed; /* While set, other threads may use `ep`. */
};

struct route {
	struct record *record; /* NULL if there is none. */
	uint32_t role;
	DAT_IB_ADDR_HANDLE address;
};

/* A UD endpoint, and the peers that it has resolved. */
struct mailbox {
	DAT_EP_HANDLE ep;
	bool freed;
	struct region memory;
	unsigned outcomes_owed;
	uint64_t sends_posted, sends_done;
	bool posted[DEPTH];
	struct route routes[ROUTES];
};

enum order { REACT, ACT, SETTLE, LEAVE };
enum waking { BY_CNO_WAIT, BY_DESCRIPTOR, BY_AGENT, WAKINGS };

struct worker {
	unsigned index;
	pthread_t thread;
	enum order order;
	enum waking waking;
	int bell, descriptor;
	DAT_CNO_HANDLE cno;
	DAT_EVD_HANDLE cr_evd; /* Orders come here too, as software events. */
	DAT_EVD_HANDLE connect_evd, request_evd, recv_evd;
	DAT_PSP_HANDLE psp;
	uint16_t listens;
	DAT_CR_HANDLE unanswered;
	uint32_t shared_receives_held; /* A bit for each that has completed here and is not yet posted again.
	                                */
	struct link links[LINKS];
	struct mailbox mailbox;
};

extern struct player {
	uint32_t life;
	DAT_IA_HANDLE ia;
	struct sockaddr_in6 address;
	DAT_PZ_HANDLE pz;
	DAT_EVD_HANDLE async_evd;
	DAT_SRQ_HANDLE srq; /* NULL in some lives. */
	struct region shared_memory;
	atomic_bool shared_receive_posted[SHARED_RECEIVES];
	struct worker workers[WORKERS];
	sem_t obeyed;

	/* The adapter may be closed under the workers. They hold the gate while they read its memory. */
	pthread_rwlock_t gate;
	atomic_bool closing;
} player;

/* Like CHECK_OK, but a failure ends only the thread if the adapter is being closed under it. */
#define MUST(call) must(#call, call)
void must(const char *call, DAT_RETURN status);
void copy_from_adapter(void *to, const void *from, size_t size);

/* Steps, in player.c. The conductor gives each to all players at once. */
STEP(joins); /* The argument is the board's descriptor * PLAYERS + the player's number. */
STEP(acts);  /* Returns when each worker has done its share, for which it needs no other. */
STEP(acts_and_closes);
STEP(settles); /* Returns when nothing is owed to any link. */
STEP(quits);

/* worker.c */
void worker_open(struct worker *worker);
void *worker_run(void *argument);
void worker_order(const struct worker *worker, enum order order);
void worker_release(struct worker *worker); /* What the adapter does not own. */
void take_events(struct worker *worker, DAT_EVD_HANDLE evd);
void take_last_events(struct worker *worker); /* Those of an endpoint that has ended or been freed. */
struct link *link_of(struct worker *worker, DAT_EP_HANDLE ep);

/* link.c */
void link_call(struct link *link);
void link_part(struct link *link);
void link_cut(struct link *link);
void link_free(struct link *link);
void link_tidy(struct link *link); /* Makes one that has ended ready for another connection. */
void link_revoke(struct link *link);
void link_meddle(struct link *link); /* From another thread. */
void link_release(struct link *link);
void link_note(const struct link *link);
bool link_is_owed(const struct link *link);
void answer_request(struct worker *worker, DAT_CR_HANDLE cr);
void on_connection_event(struct worker *worker, const DAT_EVENT *event);

/* traffic.c */
void traffic_lay_out(struct link *link, uint32_t largest);
bool traffic_request(struct link *link); /* Returns whether it could post. */
void traffic_blunder(struct link *link);
bool traffic_receive(struct link *link); /* Returns whether there was room for one. */
void traffic_confirm(struct link *link); /* Makes sure that the last request has an event. */
void traffic_scribble(struct link *link);
void traffic_conclude(struct link *link);
void post_shared_receives(uint32_t which);
void on_completion(struct worker *worker, const DAT_EVENT *event);

/* mailbox.c */
void mailbox_act(struct worker *worker);
void mailbox_answer(struct worker *worker, DAT_CR_HANDLE cr);
void mailbox_receive(struct mailbox *box, unsigned slot);
void mailbox_free(struct worker *worker);
bool mailbox_takes(struct worker *worker, const DAT_EVENT *event);
bool mailbox_is_owed(const struct mailbox *box);
