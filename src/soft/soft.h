/* What the software back end asks of its transports, and keeps for each adapter. */
#pragma once

#include "core/object/ia.h"

struct soft_transport_ops {
	struct transport_ops core;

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

	/* Optional, before a free: hands what has arrived to its connections, whose watches then show it.
	 * [IA] */
	void (*catch_up)(struct transport *transport);

	const struct zero_copy_ops *zero_copy; /* Optional. */
};

static inline const struct soft_transport_ops *soft_ops(const struct transport *transport)
{
	return container_of(transport->ops, const struct soft_transport_ops, core);
}

struct soft {
	_Atomic(struct key_table *) keys; /* Changed under the IA's lock, read under any domain's. */
	_Atomic uint32_t zero_based_lmrs;

	/* Of struct zero_copy_conn. Any domain adds to these, but only the holder of the IA's lock removes.
	 */
	pthread_mutex_t lists_lock;
	struct list exposed, stragglers;
};

static inline struct soft *soft_of(const struct ia *ia)
{
	return ia->backend_state;
}

/* Has the transport look at a new request. Any connection of the domain may end in it. [domain] */
static inline void soft_send(struct conn *conn)
{
	source_heat(&conn->source);
	soft_ops(conn->transport)->send(conn);
}
