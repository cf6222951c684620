#pragma once

#include "base/mem/table.h"
#include "core/device.h"
#include "core/evd.h"
#include "core/status/table.h"

enum { NAMED_ATTRIBUTES = 20 };

struct registration {
	DAT_PROVIDER calls;
	DAT_PROVIDER_INFO info;
	const struct transport_ops *transports[MAX_TRANSPORTS];
	struct list node;
	char parameters[];
};

/* To be freed by the caller. NULL if the name is unknown or memory is short. */
struct registration *registration_copy(const char *name);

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
	const struct device_ops *device; /* Of its one transport, or NULL. */
	struct adapter adapter;
	DAT_NAMED_ATTR named_attributes[NAMED_ATTRIBUTES];
	char mtu_text[12], transports_text[MAX_TRANSPORTS * TRANSPORT_NAME_SIZE];
	struct status status;
	struct evd_ref async_evd;
	uint64_t spin_ns, connect_retry_ns, disconnect_timeout_ns, peer_timeout_ns;

	_Atomic(struct key_table *) keys; /* Changed under `lock`, read under any domain's. */
	_Atomic uint32_t zero_based_regions;
	_Atomic uint32_t orphans; /* Paths that have outlived their endpoint. */
	_Atomic uint64_t counters[DCNT_IA_ALL_COUNTERS];

	pthread_mutex_t bindings_lock;
	struct table bindings; /* On a device: see binding.h. */

	_Atomic uint32_t catching_up; /* Calls that are in arrivals_catch_up(). */

	/* Any domain adds to these, but only the holder of `lock` takes from them. */
	pthread_mutex_t lists_lock;
	struct list busy_domains; /* See domain_mark_busy(). */
	struct list stragglers;   /* Connections: see revocation.h. */

	/* Guarded by `lock`. */
	struct loop loop;
	struct list objects[KIND_COUNT];
	int32_t object_counts[KIND_COUNT];
	struct member datagram_home; /* In the domain of all UD endpoints, once there has been one. */
	uint64_t next_qualifier;
};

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

/* Under any lock but that of the async EVD's domain. */
void ia_report(struct ia *ia, DAT_EVENT_NUMBER number, DAT_HANDLE handle, DAT_COUNT reason);

/* Fills named_attributes from the adapter. */
void ia_name_attributes(struct ia *ia);
