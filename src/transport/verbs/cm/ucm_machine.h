/*
 * ucm's protocol, over datagrams that may be lost, repeated, delayed or reordered. It has no I/O, lock or
 * clock of its own: the caller passes messages and the time, and acts on what comes back.
 */
#pragma once

#include "base/list.h"
#include "base/loop/heap.h"
#include "base/mem/table.h"
#include "transport/verbs/cm/route.h"

/* Another connection manager. */
struct ucm_peer {
	struct route route;
	uint32_t qpn;
};

/* A message is resent after `first_ns`, then less often, until `first_ns` * 2^doublings have passed. */
struct ucm_patience {
	uint64_t first_ns;
	unsigned doublings;
	bool counted; /* Only `doublings` times, whenever the time since the first send has doubled. */
};

struct ucm_timing {
	struct ucm_patience request, reply, disconnect;
	uint64_t timewait_ns;
	uint64_t silence_ns; /* A connected peer is pinged after this, and has half as long to answer. */
};

enum ucm_state {
	UCM_REQUESTING, /* Our REQ is unanswered. */
	UCM_DECIDING,   /* The owner has the peer's REQ or REP, and its answer is due. */
	UCM_ACCEPTING,  /* Our REP is unanswered. */
	UCM_CONNECTED,
	UCM_CLOSING,  /* Our DREQ is unanswered. */
	UCM_TIMEWAIT, /* Over, but repeated messages still get the right answer. */
};

/* One attempt to connect. The machine frees it, though never before its owner has called ucm_leave(). */
struct ucm_session {
	void *owner;
	struct ucm_peer peer;

	enum ucm_state state;
	bool active;               /* This side sent the REQ. */
	bool answers_pings;        /* The old library does not. */
	bool was_connected;        /* As far as this side knows. */
	struct cm_message message; /* Our REQ or our answer to the peer's. All we send repeats its header. */
	unsigned sends;            /* Of the message that is unanswered. */
	uint64_t give_up_ns;
	struct heap_node deadline;
	struct table_entry by_id, by_request;
	struct list node;
};

struct ucm_machine {
	/* Set by the caller before ucm_init(). `send` may drop a message, and must not call the machine. */
	void (*send)(struct ucm_machine *machine, const struct ucm_peer *to,
	             const struct cm_message *message);
	struct ucm_timing timing;
	uint32_t qpn;

	uint32_t last_id, jitter;
	struct table by_id, by_request; /* All sessions, and the passive ones. */
	struct heap_node *deadlines;
	struct list sessions;
	size_t closing; /* How many are UCM_CLOSING. */
};

enum ucm_event {
	UCM_NOTHING,
	UCM_REQUESTED,   /* There is no session yet. Call ucm_admit() or ucm_turn_away(). */
	UCM_REPLIED,     /* Call ucm_confirm() or ucm_leave(). */
	UCM_ESTABLISHED, /* On the passive side. */
	UCM_SILENT, /* The peer may be dead, or only stopped. The connection stands; this may come again. */

	/* The rest are final. */
	UCM_CAME_AND_WENT, /* Established and disconnected at once: the DREQ overtook the RTU. */
	UCM_DISCONNECTED,
	UCM_REJECTED,
	UCM_REFUSED,
	UCM_NO_LISTENER,
	UCM_UNANSWERED,
};

struct ucm_outcome {
	enum ucm_event event;
	void *owner;
};

/* `seed` must differ from that of any earlier machine at the same address. */
void ucm_init(struct ucm_machine *machine, uint32_t seed);
void ucm_destroy(struct ucm_machine *machine);

struct ucm_outcome ucm_receive(struct ucm_machine *machine, const struct ucm_peer *from,
                               const struct cm_message *message, uint64_t now_ns);

/* NEVER if there is none. Once it has come, call ucm_expire(), which deals with one session. */
uint64_t ucm_deadline(const struct ucm_machine *machine);
struct ucm_outcome ucm_expire(struct ucm_machine *machine, uint64_t now_ns);

/* The machine adds the opcode, ports, ids and queue pairs to a request or reply. NULL if memory is short. */
struct ucm_session *ucm_connect(struct ucm_machine *machine, void *owner, const struct ucm_peer *to,
                                uint16_t port, const struct cm_message *request, uint64_t now_ns);
void ucm_confirm(struct ucm_machine *machine, struct ucm_session *session, uint64_t now_ns);

/* `own` is this port's address: the old library ignores an answer from a LID that it did not call. */
struct ucm_session *ucm_admit(struct ucm_machine *machine, void *owner, const struct ucm_peer *from,
                              const struct cm_message *request, const struct cm_address *own);
void ucm_turn_away(struct ucm_machine *machine, const struct ucm_peer *from, const struct cm_message *request,
                   const struct cm_address *own);
void ucm_accept(struct ucm_machine *machine, struct ucm_session *session, const struct cm_message *reply,
                uint64_t now_ns);
void ucm_reject(struct ucm_machine *machine, struct ucm_session *session, const void *data, uint16_t size);

/* Data has arrived, which says as much as the RTU. */
void ucm_saw_data(struct ucm_machine *machine, struct ucm_session *session, uint64_t now_ns);

/* The owner is done, in whatever state. The machine tells the peer and finishes alone. */
void ucm_leave(struct ucm_machine *machine, struct ucm_session *session, uint64_t now_ns);

/* For a machine that is about to go: resends every unanswered DREQ now. */
void ucm_hurry(struct ucm_machine *machine);
