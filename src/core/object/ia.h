/* An open adapter. */
#pragma once

#include "core/backend.h"
#include "core/object/object.h"
#include "core/status/table.h"

#include <dat2/dat_ib_extensions.h>

enum { NAMED_ATTRIBUTES = 20 };

/* Connection and async EVDs may belong to another IA, which can close first. Then events are dropped. */
struct evd_ref {
	struct evd *evd;
	uint32_t serial;
};

/* Owns every object made from it. Freed only by dp_ia_close(). */
struct ia {
	struct object object;

	/* These outlive the IA, like `object`, for a call that races its close: see call_enter(). */
	struct fair_lock lock;
	DAT_PROVIDER calls;
	char name[DAT_NAME_MAX_LENGTH];

	/* Fixed while it is open. */
	struct registration *registration;
	struct transport *transports[MAX_TRANSPORTS];
	size_t transport_count;
	const struct backend *backend;
	void *backend_state;
	struct adapter adapter;
	DAT_NAMED_ATTR named_attributes[NAMED_ATTRIBUTES];
	char mtu_text[12], transports_text[MAX_TRANSPORTS * TRANSPORT_NAME_SIZE];
	struct status status;
	struct evd_ref async_evd;
	uint64_t spin_ns, connect_retry_ns, disconnect_timeout_ns, peer_timeout_ns;

	struct domain_set domains;
	_Atomic uint32_t orphans; /* Paths that have outlived their endpoint. */
	_Atomic uint64_t counters[DCNT_IA_ALL_COUNTERS];

	/* Guarded by `lock`. */
	struct loop loop;
	struct list objects[KIND_COUNT];
	int32_t object_counts[KIND_COUNT];
	struct member datagram_home; /* In the domain of all UD endpoints, once there has been one. */
	uint64_t next_qualifier;
};

/* Makes the handle valid, or invalid. With the IA's lock; retiring also needs a member's domain lock. */
void object_publish(struct object *object, enum kind kind, struct ia *ia);
void object_retire(struct object *object);

/* The index by which the program knows it. */
DAT_IA_HANDLE ia_handle(struct ia *ia);

static inline bool ia_has_room(const struct ia *ia, enum kind kind)
{
	const struct adapter *adapter = &ia->adapter;
	int32_t most = kind == KIND_EP                        ? adapter->max_endpoints
	               : kind == KIND_PZ                      ? adapter->max_zones
	               : kind == KIND_LMR || kind == KIND_RMR ? adapter->max_regions
	               : kind == KIND_SRQ                     ? adapter->max_srqs
	                                                      : adapter->max_objects;
	return ia->object_counts[kind] < most;
}

static inline void ia_count(struct ia *ia, DAT_IA_COUNTERS counter)
{
	atomic_fetch_add_explicit(&ia->counters[counter], 1, memory_order_relaxed);
}
