/*
 * A back end does an RDMA card's work: it checks keys, takes receives and moves bytes. soft/ does that
 * itself, on top of a transport's framing; transport/verbs/qp hands it to a device. The core does not know
 * which it has.
 *
 * The marks are those of transport.h. An operation that is marked "optional" may be NULL.
 */
#pragma once

#include "base/mem/file_place.h"
#include "base/os/futex.h"
#include "core/transport.h"

#include <dat2/dat_registry.h>

struct ud_path;
struct pz;
struct region;
struct srq;

struct backend {
	/* The core's table of calls, with fast paths put in. Only live objects of that kind have them. */
	const DAT_PROVIDER *ep_calls, *evd_calls;

	uint64_t lease_check_ns; /* See struct domain_set. */
	bool counts_peers;       /* It keeps `by_peer` in an endpoint's record. */

	/*
	 * Its part of each object, in `backend_state`. All are optional. Those that create may let go of the
	 * lock. Those that destroy have done so by the end of the call: see loop_defer(). [IA]
	 */
	int (*open)(struct ia *ia);
	void (*close)(struct ia *ia);
	int (*create_pz)(struct ia *ia, struct pz *pz);
	void (*destroy_pz)(struct pz *pz);
	int (*create_srq)(struct srq *srq);
	void (*destroy_srq)(struct srq *srq);
	int (*resize_srq)(struct srq *srq, uint32_t depth); /* [both] */
	int (*prepare_ep)(struct ep *ep);  /* So that connecting is quick, and a shortage shows early. */
	void (*discard_ep)(struct ep *ep); /* Also before a change to it. */

	/* Memory. [IA] */

	/* A copy of `model`, with keys. May let go of the lock. EOPNOTSUPP if it cannot have that base. */
	int (*create_region)(struct ia *ia, const struct region *model, struct region **made);
	void (*destroy_region)(struct ia *ia, struct region *region);

	/* Optional. Whether a window that is being replaced has to last until its own bind completes. */
	bool (*region_lingers)(struct ia *ia, struct region *region);

	/* It lies in memory from dapple_mem_alloc(). */
	void (*share_region)(struct ia *ia, struct region *region, const struct file_place *place);

	/* Optional. NULL if the key is none. */
	struct region *(*find_region)(const struct ia *ia, uint32_t key);

	/* Optional, before a region is freed: carries out all that has arrived. May let go of the lock. */
	void (*catch_up_arrivals)(struct ia *ia);

	/* Optional. Whether there is one, and if so what to sleep on. See memory/stragglers.h. */
	bool (*find_straggler)(struct ia *ia, struct shared_futex *futex);

	/* Transfers. [domain] */

	/* Optional. Whether the core is to copy a small request's data, with no look at its keys. */
	bool (*may_inline)(const struct ep *ep, const struct work *work);

	/* The newest of its queue was just posted. A request may end any connection of the domain. */
	void (*request)(struct conn *conn, struct work *work);
	void (*receive)(struct ep *ep);
	int (*receive_shared)(struct srq *srq);

	/* Like request(). `window` is NULL if it only unbinds. [both] */
	void (*bind)(struct conn *conn, struct work *work, struct region *window);

	/* Opens or closes that window, unless the program has freed or replaced it meanwhile. */
	void (*finish_bind)(struct ep *ep, const struct work *work, bool succeeded);

	/* Completes what has finished, suppressed or not. This can end the connection. */
	void (*catch_up)(struct conn *conn);

	/* The end of a connection. */

	/* Optional, for the program's disconnect. If false, it calls conn_hung_up() later. [both] */
	bool (*stop)(struct conn *conn);

	/* Optional, before release() and the flush: completes all that has succeeded. [domain] */
	void (*settle)(struct conn *conn);

	/* Optional, before release() when the endpoint is freed: sends what it has held back. [both] */
	void (*abandon)(struct conn *conn);

	/* After release(). False if a straggler is still in the endpoint's buffers. [domain] */
	bool (*released)(struct conn *conn);

	/* UD endpoints: see cm/path.h. [domain] */

	/* Optional. One connection for all its transfers, which is established from the start. [both] */
	int (*open_datagrams)(struct ep *ep, struct conn **conn);

	/* The path is established. Returns the queue pair number of its address handle. */
	uint32_t (*resolve_address)(struct ud_path *path);

	/* These get the number from the program's handle. The second is optional; false refuses the handle.
	 */
	DAT_RETURN (*send_datagram)(struct ep *ep, struct ud_path *path, uint32_t qpn, const struct work *);
	bool (*free_address)(struct ud_path *path, uint32_t qpn);
};

/* See stop(). [both] */
void conn_hung_up(struct conn *conn);
