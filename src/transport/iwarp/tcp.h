/*
 * The transport's objects, and what its files offer each other. A connection passes through dial.c or
 * listener.c, then handshake.c, pump.c and closing.c; conn.c hands each event to the one whose phase it is
 * in.
 */
#pragma once

#include "base/loop/callers.h"
#include "net/private/key.h"
#include "net/search.h"
#include "soft/acks.h"
#include "transport/iwarp/liveness.h"
#include "transport/iwarp/protocol/stream.h"
#include "transport/iwarp/setup/ports.h"
#include "transport/iwarp/socket.h"

struct tcp_transport {
	struct transport transport;
	struct host *host;        /* As it was at the opening. */
	char device[IF_NAMESIZE]; /* Sockets keep to it, unless it is empty or the kernel refuses. */
	bool crc_within_host, crc_between_hosts; /* What we ask for. */
	uint32_t timeout_ms;
	struct ports ports;
	struct buffers buffers;
	struct tcp_heir *heir; /* Or NULL. */

	/* Guarded by the IA's lock. */
	struct key *key; /* NULL if the adapter speaks plain iWARP. */
	struct list conns;
	struct callers callers;
	uint64_t connects_quiet_ns, callers_quiet_ns; /* See tcp_may_explain(). */
	struct routes routes;
};

enum phase {
	PHASE_SEARCHING,
	PHASE_DIALING,
	PHASE_AWAITING_WELCOME,
	PHASE_AWAITING_REPLY,
	PHASE_REQUESTED, /* The program has yet to accept or reject. */
	PHASE_OPENING,   /* The first FPDUs are under way. */
	PHASE_OPEN,
	PHASE_CLOSING, /* Released, and delivering its last bytes. */
	PHASE_FINISHED,
};

/* Bytes from the socket that the stream has not used yet. */
struct inbox {
	uint8_t *bytes;
	size_t start, end;
	bool unseen;   /* The handshake left them. */
	size_t sealed; /* Of a record that is not whole yet, at SEALED_AT. */
};

/* Owned by the transport, and freed only by tcp_conn_free(). Guarded as conn_lock() says. */
struct tcp_conn {
	struct conn conn;
	struct tcp_transport *transport;
	struct list node;
	enum phase phase;
	uint32_t interest; /* The watch's events. */
	struct watch watch;
	struct timer timer; /* For whatever the phase waits for. */
	union address peer;
	bool local; /* The peer is on this host. */

	struct noise *noise; /* NULL in plain text. */
	struct inbox inbox;
	size_t sealed_start, sealed_end; /* What is unsent of the records at SEALED_AT in the outbox. */
	int send_error;
	bool blocked;           /* The socket did not take all of the outbox. */
	bool reset;             /* The watch saw an error, which it will keep reporting. */
	bool posted;            /* A request joined the outbox since the last poll. */
	uint64_t gathering_ns;  /* When the first such did, or a batch began. */
	uint64_t batched_bytes; /* Of requests that wait unframed. A short one counts as more than it has. */
	unsigned streak;        /* Grows with posts that find others under way. */
	uint64_t heard_ns;      /* When reading last emptied the socket. */
	uint64_t rest_until_ns; /* Polls do not read before then. 0 if they may. */
	unsigned nudges;        /* Left to send. */
	uint64_t starved_ns;    /* When the stream began to wait for a receive. */
	uint64_t deadline_ns;   /* Of that wait, as the timer has it; later, of closing. */

	bool checking; /* The timer below is running. */
	struct timer check;
	struct liveness liveness;

	struct acks acks;
	struct stream stream;

	uint16_t usual_port, port; /* The qualifier's, and its present choice. */
	unsigned choice;
	int refusal; /* An errno, from an earlier choice that had the qualifier. */
	unsigned dials;
	struct search *search;
	bool may_search; /* It dials where an earlier search ended, and the network may have changed. */
	struct startups {
		struct startup request; /* Ours or the peer's. */
		struct startup_reader reader;
	} * startups; /* NULL once it is open, as they are large. */
};

static inline struct tcp_conn *tcp_conn_of(struct conn *conn)
{
	return container_of(conn, struct tcp_conn, conn);
}

static inline struct tcp_transport *tcp_transport_of(struct transport *transport)
{
	return container_of(transport, struct tcp_transport, transport);
}

/* conn.c. NULL if out of memory. Connections are made, attached and freed under the IA's lock. */
struct tcp_conn *tcp_conn_new(struct tcp_transport *transport, const union address *peer);
void tcp_conn_free(struct tcp_conn *tcp);

/* Takes the descriptor even if it fails, in place of any earlier one. */
int tcp_attach(struct tcp_conn *tcp, int fd, uint32_t interest);
void tcp_watch(struct tcp_conn *tcp, uint32_t interest);
void tcp_wake_at(struct tcp_conn *tcp, uint64_t deadline_ns);

/* On stderr, and as the cause of the end that follows. */
__attribute__((format(printf, 2, 3), cold)) void tcp_complain(struct tcp_conn *tcp, const char *format, ...);

/* A rank may have hundreds of peers, which all fail alike. So one line speaks for a minute's worth. */
bool tcp_may_explain(uint64_t *quiet_until_ns);

static inline const struct identity *tcp_own(const struct tcp_transport *transport)
{
	return &transport->transport.adapter->own;
}

static inline bool tcp_wants_crc(const struct tcp_conn *tcp)
{
	return tcp->local ? tcp->transport->crc_within_host : tcp->transport->crc_between_hosts;
}

/* listener.c */
extern const struct caller_ops tcp_caller_ops;
int tcp_listen(struct transport *transport, uint64_t qualifier, struct listener **listener);
void tcp_unlisten(struct listener *listener);
uint64_t tcp_suggest_qualifier(struct transport *transport);

/* dial.c */
int tcp_connect(struct transport *transport, const struct conn_request *request, struct conn **conn);
void dial_step(struct tcp_conn *tcp, bool timer_due);

/* handshake.c */
void handshake_take_reply(struct tcp_conn *tcp, const struct startup *reply);
void tcp_accept(struct conn *conn, const struct private_data *reply);
void tcp_reject(struct conn *conn, const struct private_data *reply);
void handshake_step(struct tcp_conn *tcp);

/* When the timer is due: frames the RTR again, if the responder may have missed it. */
void handshake_nudge(struct tcp_conn *tcp);

/* wire.c. These two return whether bytes moved. */
bool wire_read(struct tcp_conn *tcp, bool *drained);
bool wire_write(struct tcp_conn *tcp);

/* So many calls of wire_read() take all that the socket holds now. */
uint32_t wire_backlog(struct source *source);

/* Offers the inbox to the stream again. Returns whether it took any. */
bool wire_take(struct tcp_conn *tcp);

/* Gives back the buffers that hold nothing. */
void wire_shed_buffers(struct tcp_conn *tcp);

/* Gives the outbox its buffer, or breaks the stream. */
bool wire_prepare(struct tcp_conn *tcp);

/* Says why the stream has ended; on stderr only if that was a failure which no completion explains. */
void wire_explain(struct tcp_conn *tcp);

/* pump.c */
extern const struct source_ops pump_ops;
void pump_start(struct tcp_conn *tcp, const struct private_data *reply);
void pump_send(struct conn *conn);
void pump_send_batch(struct conn *conn);
void pump_timer(struct tcp_conn *tcp);
void pump_check_peer(struct timer *timer);

/* closing.c */
void tcp_release(struct conn *conn, enum cause cause);
void closing_step(struct tcp_conn *tcp);

/* Frees every connection, after a short wait for those whose last bytes have not arrived. */
void closing_finish_all(struct tcp_transport *transport);
