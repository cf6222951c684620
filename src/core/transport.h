/*
 * What the core asks of a transport, and what a transport tells the core about connections. The data
 * path is in transfer.h. Transports report causes; only the core makes DAT events.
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
#include "base/mem/file_place.h"
#include "base/os/futex.h"
#include "core/source.h"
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
	struct ep *ep; /* In connect(): for whom. See device.h. */
};

/* The first member of a transport's own state, which the core allocates zeroed and frees. */
struct transport {
	const struct transport_ops *ops;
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
	struct source source; /* Started by conn_established(), stopped before release(). */
	struct transport *transport;
	struct ep *ep; /* The core's, like the rest. */
	struct cr *cr;
	struct list exposed, straggler;
	bool straggles;
	int32_t peer_process; /* For `dapple status`, if the transport knows it. */

	/* The peer's region that the transport last reached through a mapping. Only hints. */
	uint32_t mapped_key;    /* 0 if none. */
	uintptr_t mapped_shift; /* From the peer's addresses to this process's. */
};

/* A region that a process of the same user can map, and then reach with no help from this one. */
struct shared_region {
	uint32_t key;
	uint32_t rights; /* DAT_MEM_PRIV_FLAGS */
	uint64_t zone;   /* See conn_zone(). */
	uint64_t base, start, length;
	struct file_place place;
};

struct transport_ops {
	char name[TRANSPORT_NAME_SIZE];  /* As users see it. */
	size_t size;                     /* Of the state that starts with struct transport. */
	const struct device_ops *device; /* NULL in software. */

	/* Lowers the limits it cannot meet, or logs why it fails. Only a device starts the thread. [IA] */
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
	int (*connect)(struct transport *transport, const struct conn_request *request,
	               const DAT_EP_ATTR *attributes, struct conn **conn);

	/* Leads, now or later, to conn_established() or conn_ended(). The core keeps the deadline. [both] */
	void (*accept)(struct conn *conn, const struct private_data *reply, const DAT_EP_ATTR *attributes);

	/* release() follows at once. Released without this, an unanswered request is refused. [IA] */
	void (*reject)(struct conn *conn, const struct private_data *reply);

	/*
	 * The core is done with the connection, for a cause of its own or the one that conn_ended() gave.
	 * From now on only a straggler may touch the program's memory. Tell the peer if it does not know yet.
	 * Do not free the connection here: the caller may still use it, and may not hold the IA's lock.
	 * [domain], or [IA] for a request that was never accepted.
	 */
	void (*release)(struct conn *conn, enum cause cause);

	/* A request was posted. May poll the domain, and so end any of its connections. [domain] */
	void (*send)(struct conn *conn);

	/* Optional, before a free drops the queue: sends posts it held back. Ends nothing. [domain] */
	void (*send_batch)(struct conn *conn);

	/*
	 * Optional, ahead of send(): issues the next request, which is a send or write of at most
	 * INLINE_BYTES, stored inline and with no flag that concerns a transport. If false, it has done
	 * nothing. [domain]
	 */
	bool (*send_small)(struct conn *conn, const struct work *work);

	/*
	 * Only with a `mapped_key`, and no request under way: writes 1 to INLINE_BYTES to that region on the
	 * spot. If false, it has done nothing. [domain]
	 */
	bool (*write_now)(struct conn *conn, uint64_t address, const void *bytes, uint32_t length);

	/* Only after conn_expose(): lets the peer begin no further copy to or from this memory. [both] */
	void (*revoke)(struct conn *conn, uintptr_t start, size_t length);

	/* Optional. After unshare(), peers begin no further access to the region. [IA] */
	void (*share)(struct transport *transport, const struct shared_region *region);
	void (*unshare)(struct transport *transport, uint32_t key);

	/*
	 * After conn_note_straggler(), also once released: whether a byte of that copy may yet land. If so it
	 * names what to sleep on. A peer that is stopped or frozen must not count for long. [both]
	 */
	bool (*still_copies)(struct conn *conn, struct shared_futex *futex);
};

/* The adapter has lost what it runs on: a device, its port, or a daemon. [IA] */
void transport_failed(struct transport *transport);

/* conn_destroy() comes last, after release() if the core ever had the connection. [IA] */
void conn_init(struct conn *conn, struct transport *transport, const struct source_ops *ops);
void conn_destroy(struct conn *conn);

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
