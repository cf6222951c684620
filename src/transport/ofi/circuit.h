/* The transport's objects, and what its files offer each other. With the domain's lock, unless it says so. */
#pragma once

#include "soft/acks.h"
#include "soft/requester.h"
#include "soft/responder.h"
#include "soft/zero_copy.h"
#include "transport/iwarp/iwarp.h"
#include "transport/ofi/fabric/hub.h"
#include "transport/ofi/fabric/lanes.h"
#include "transport/ofi/line.h"

struct ofi {
	struct transport transport;
	struct transport *tcp; /* Makes the connections. */
	struct tcp_heir heir;
	struct fi_info *info;
	struct hub hub;
	struct lanes lanes;
	struct list circuits; /* Guarded by the IA's lock. */
};

struct inbound {
	struct list waiting; /* The peer's pieces. */
	struct sequence sequence;
	uint32_t admitted, taken, told; /* Pieces. */
	uint32_t done;                  /* Requests. */
	struct acks acks;
};

struct outbound {
	struct sequence sequence;
	uint32_t pieces, taken;
	uint32_t completed; /* Requests. */
	uint32_t answered;  /* Bytes of the oldest. */
	uint32_t bulk;      /* The length of such a piece, while all else waits for it. */
	bool offered;       /* For a read, which waits for a lane. */
	struct offer offer;
	bool copying; /* The rest of this request goes in frames. */
};

/* Memory that the peer may read. */
struct loan {
	struct span span; /* Empty if there is none. */
	bool in_use;
};

/* A read of the peer's loan. */
struct pull {
	enum { PULL_NONE, PULL_MEETING, PULL_UNPOSTED, PULL_POSTED, PULL_ENDED } state;
	struct fi_context2 context;
	struct span span; /* Once it has ended, what was filled. */
	struct peer *lender;
	uint64_t address, key;
	bool announced, aborted;
	bool withdrawn; /* The peer's latest offer is. */
};

enum circuit_phase { CIRCUIT_OPENING, CIRCUIT_OPEN, CIRCUIT_RELEASED };

/* One connection. It is freed on the service thread, or when the adapter closes. */
struct circuit {
	struct zero_copy_conn base;
	struct ofi *ofi;
	struct list node;
	enum circuit_phase phase;
	struct line line;
	uint32_t owed_notes; /* A bit for each kind that waits for room there. */
	struct flow flow;
	struct inbound in;
	struct outbound out;

	struct lane *lane; /* While there is a loan or a pull. */
	struct wish wish;
	struct loan loans[WAYS];
	struct pull pulls[WAYS];

	struct timer timer;
	uint32_t expected, rung; /* Frames that the peer has announced, and that it knows of. */
	uint32_t mood, peer_mood;
	uint32_t steps, clocked_steps; /* These count progress. */
	uint64_t clocked_ns;

	struct timer check;
	bool checking, pinged;
	uint32_t checked_steps, strikes;

	bool parted, dead; /* The peer has sent its last note; or the line has ended without one. */
	struct note last_note;
	uint64_t deadline_ns; /* For the frames before that note, or for its answer to ours. */
	DAT_DTO_COMPLETION_STATUS peer_status;

	union address address;
	bool calling;
	bool knocks; /* The accepting end sends the very first frame, once it has had a note. */
	bool noted;
	struct private_data reply;
};

static inline struct circuit *circuit_of(struct conn *conn)
{
	return container_of(conn, struct circuit, base.conn);
}

static inline bool circuit_is_open(const struct circuit *circuit)
{
	return circuit->phase == CIRCUIT_OPEN;
}

/* circuit.c */

bool circuit_inherit(struct tcp_heir *heir, struct conn *conn, const struct tcp_estate *estate);
void circuit_send(struct conn *conn);
void circuit_release(struct conn *conn, enum cause cause);

/* Frees every circuit, after a short wait for the peers that have yet to answer. [IA] */
void circuits_finish(struct ofi *ofi);

/* The next frame to send, with its header cleared. NULL if there is none, and then the flow has failed. */
struct frame *circuit_frame(struct circuit *circuit);
void circuit_put(struct circuit *circuit, enum frame_kind kind, uint32_t payload);
void circuit_acknowledge(struct circuit *circuit);
void circuit_put_note(struct circuit *circuit, enum note_kind kind);

/* These end it. The last status is for the peer's oldest request. */
void circuit_fail(struct circuit *circuit, DAT_DTO_COMPLETION_STATUS request,
                  DAT_DTO_COMPLETION_STATUS receive, DAT_DTO_COMPLETION_STATUS peers);
void circuit_violated(struct circuit *circuit);

/* opening.c */

void opening_say_hello(struct circuit *circuit);
int opening_hear_hello(struct circuit *circuit); /* As line_receive(). */

/* Once the hello is heard. Returns whether this end is ready. */
bool opening_trade_frames(struct circuit *circuit);

/* inbound.c and outbound.c. Those that take a frame return whether it makes sense, and the others whether
 * they did work. */

bool pieces_admit(struct circuit *circuit, struct buffer *buffer);
bool pieces_serve(struct circuit *circuit);

bool requests_issue(struct circuit *circuit);
bool requests_take_counts(struct circuit *circuit, uint32_t taken, uint32_t done);
bool requests_take_answer(struct circuit *circuit, const struct buffer *buffer);
bool requests_take_offer(struct circuit *circuit, const struct buffer *buffer);

/* The peer has pulled so many bytes of the bulk piece, or this end has. */
bool requests_take_result(struct circuit *circuit, enum way way, uint32_t length);

/* bulk.c */

/*
 * Comes before a loan or a pull. If false, a lane is being opened, and a poll follows when that is done.
 */
bool bulk_prepare(struct circuit *circuit);

/* If false, the bytes have to go in frames. */
bool bulk_lend(struct circuit *circuit, enum way way, struct iovec memory, struct offer *offer);

/* Begins a pull. With no memory, or in any trouble, that ends with nothing filled. */
void bulk_pull(struct circuit *circuit, enum way way, struct iovec memory, const struct offer *offer);

/* If the pull has ended: tells the peer, and gives the length. */
bool bulk_finish(struct circuit *circuit, enum way way, uint32_t *length);

/* Takes the peer's word about a loan or a pull. */
void bulk_hear(struct circuit *circuit, const struct buffer *buffer);

bool bulk_poll(struct circuit *circuit);
bool bulk_is_pulling(const struct circuit *circuit);

/* Whether the lane needs polling, though no frame may come. */
bool bulk_is_busy(const struct circuit *circuit);

/* Once this returns, the fabric touches none of the program's memory. */
void bulk_abort(struct circuit *circuit);
void bulk_revoke(struct conn *conn, uintptr_t start, size_t length);
