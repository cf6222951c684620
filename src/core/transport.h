/*
 * What the core asks of a transport, and what a transport tells the core about connections. Transfers
 * are the business of its back end: see backend.h. Transports report causes; only the core makes DAT events.
 *
 * There are two locks. The IA's guards set-up and teardown, and the service thread holds it around every
 * watch and timer handler. A domain's guards the data path of some endpoints, and is taken after the IA's
 * or alone. Each function is marked [IA], [domain] or [both] for what is held when it is called.
 *
 * Nothing here may block or free under a lock: see base/lock_rules.h. Only open() is exempt, and close() may
 * let go of the lock. Functions returning int give 0 or an errno. Threads cannot be cancelled under the
 * IA's lock, but they can under a domain's alone: there, use syscall() and not libc's cancellation points.
 */
#pragma once

#include "base/address.h"
#include "base/identity.h"
#include "core/progress/source.h"
#include "core/work.h"
#include "net/contact.h"

#include <string.h>

enum {
	MAX_PRIVATE_DATA = 512, /* The most that any peer can send. */
	MAX_TRANSPORTS = 2,     /* In one adapter. */
	TRANSPORT_NAME_SIZE = 8,
};

struct private_data {
	uint16_t size;
	uint8_t bytes[MAX_PRIVATE_DATA];
};

/* What dat_ia_query() reports and the core enforces. It starts with the core's own limits. */
struct adapter {
	const char *name;      /* As the program opened it. */
	union address address; /* Loopback, until a transport knows better. */
	struct identity own;   /* For peers that may know it. */
	bool confined;         /* To one of the host's networks. */
	char device_name[64];
	const char *old_provider; /* As in "SCM", if it replaces one. It then names itself as that did. */
	int32_t max_objects;      /* Of each kind that has no limit of its own. */
	int32_t max_endpoints, max_zones, max_regions, max_srqs;
	int32_t max_dtos, max_srq_dtos;
	int32_t max_events;
	int32_t max_segments;
	int32_t max_read_segments;
	int32_t max_reads_in, max_reads_out;
	int32_t max_private_data;
	int32_t max_accept_data, max_reject_data; /* Where these take more than is reported. */
	uint32_t max_message;
	uint32_t datagram_mtu;
	bool immediate_data, atomics, datagrams, shared_queues;
	bool endpoint_windows; /* Those that serve one endpoint, and sends that invalidate. */
	bool zero_based;
	bool counts_shared_receives;   /* That each endpoint has taken from an SRQ. */
	bool reads_need_remote_write;  /* Of the memory that they fill. */
	bool ip_addresses;             /* Peers are named by them, so the port in one can be the qualifier. */
	bool proxied;                  /* Another process has the device. */
	const DAT_NAMED_ATTR *details; /* Up to four more provider attributes. An unnamed one ends them. */
};

/* Of a contact of this host. Adapters of different networks may listen on one qualifier. */
static inline bool adapter_answers_to(const struct adapter *adapter, const struct contact *callee)
{
	struct contact own;
	return !adapter->confined ||
	       (contact_of(&adapter->address, &own) && memcmp(&own, callee, sizeof own) == 0);
}

enum cause {
	CAUSE_DISCONNECTED, /* By either program, on purpose. */
	CAUSE_BROKEN,       /* A death, a failed transfer, or a breach of the protocol. */
	CAUSE_REJECTED,     /* By the listening program. */
	CAUSE_REFUSED,      /* By the listening library. */
	CAUSE_NO_LISTENER,  /* The core tries the next transport, and for a moment tries again. */
	CAUSE_UNREACHABLE,
	CAUSE_TIMED_OUT,
};

struct conn_request {
	union address address; /* The other end's; ignore its port. */
	uint64_t qualifier;    /* The listener's. */
	bool datagrams;        /* For a UD endpoint. The connection carries them as ordinary sends. */
	struct private_data private_data;
	struct ep *ep; /* In connect(): for whom. */
};

/* The first member of a transport's own state, which the core allocates zeroed and frees. */
struct transport {
	const struct transport_ops *ops;
	struct ia *ia;
	const struct adapter *adapter;
	struct loop *loop; /* Started before the first listen or connect. */
	uint64_t peer_timeout_ns;
};

/* Part of a transport's own listener. The core fills it in. */
struct listener {
	struct transport *transport;
	struct sp *sp;
};

/*
 * Part of a transport's own connection. The core uses it from connect(), or from conn_requested(), until it
 * calls release(). The transport owns it throughout, and may keep it longer to finish its protocol alone.
 */
struct conn {
	struct source source; /* If it has `ops`, conn_established() starts it. */
	struct transport *transport;
	struct ep *ep; /* The core's, like the rest. */
	struct cr *cr;

	/* For `dapple status`, as far as the transport knows them: see struct status_record. */
	struct identity peer;
	uint64_t twin;
	int socket;
};

struct transport_ops {
	char name[TRANSPORT_NAME_SIZE]; /* As users see it. */
	size_t size;                    /* Of the state that starts with struct transport. */
	const struct backend *backend;  /* The same for all transports of an adapter. */

	/* Lowers the limits it cannot meet, or logs why it fails. It may start the thread. [IA] */
	int (*open)(struct transport *transport, const char *parameters, struct adapter *adapter);

	/* Frees all that is left. Listeners are gone, connections released, the thread ended. [IA] */
	void (*close)(struct transport *transport);

	/* EADDRINUSE if the qualifier is taken. May use loop_wait(). [IA] */
	int (*listen)(struct transport *transport, uint64_t qualifier, struct listener **listener);
	void (*unlisten)(struct listener *listener);

	/* Optional. A qualifier that was free a moment ago and that peers can reach, or 0. [IA] */
	uint64_t (*suggest_qualifier)(struct transport *transport);

	/*
	 * Starts an attempt, and calls nothing below before it returns. ECONNREFUSED stands for
	 * CAUSE_NO_LISTENER, and EHOSTUNREACH for an address that this transport does not serve. [both]
	 */
	int (*connect)(struct transport *transport, const struct conn_request *request, struct conn **conn);

	/* Leads, now or later, to conn_established() or conn_ended(). The core keeps the deadline. [both] */
	void (*accept)(struct conn *conn, const struct private_data *reply);

	/* release() follows at once. Released without this, an unanswered request is refused. [IA] */
	void (*reject)(struct conn *conn, const struct private_data *reply);

	/*
	 * The core is done with the connection, for a cause of its own or the one that conn_ended() gave.
	 * From now on only a straggler may touch the program's memory. Tell the peer if it does not know yet.
	 * Do not free the connection here: the caller may still use it, and may not hold the IA's lock.
	 * [domain], or [IA] for a request that was never accepted.
	 */
	void (*release)(struct conn *conn, enum cause cause);
};

/* The adapter has lost what it runs on: a device, its port, or a daemon. [IA] */
void transport_failed(struct transport *transport);

/* conn_destroy() comes last, after release() if the core ever had the connection. [IA] */
void conn_init(struct conn *conn, struct transport *transport, const struct source_ops *ops);
void conn_destroy(struct conn *conn);

/* A new connection takes the place of one that is not established, with no release() of that. [both] */
void conn_succeed(struct conn *conn, struct conn *old);

/* Takes the connection's domain lock, if it has a domain yet. [IA] */
void conn_lock(struct conn *conn);
void conn_unlock(struct conn *conn);

/* Hands a new connection to the core, which may release it before this returns. [IA] */
void conn_requested(struct conn *conn, struct listener *listener, const struct conn_request *request);

/* `reply` is NULL on the accepting side. Polls the connection, which can end it. [both] */
void conn_established(struct conn *conn, const struct private_data *reply);

/*
 * Calls release(); harmless after that. `reply` comes with CAUSE_REJECTED only. Complete all that did
 * succeed first, as the rest is flushed. [both], or [domain] once established.
 */
void conn_ended(struct conn *conn, enum cause cause, const struct private_data *reply);

/* Gives the operator the exact cause of the end that may follow. [domain], or [IA] before it has an endpoint.
 */
__attribute__((cold)) void conn_explain(struct conn *conn, const char *cause);

/* The same for a request of the peer's that cannot be carried out. */
__attribute__((cold)) void conn_explain_refusal(struct conn *conn, const char *cause);

/* Ends it as broken. The oldest request and receive get these, which may be plain flushes. [domain] */
void conn_failed(struct conn *conn, DAT_DTO_COMPLETION_STATUS request_status,
                 DAT_DTO_COMPLETION_STATUS receive_status);
