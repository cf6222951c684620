/*
 * What a transport adds when a device moves the bytes. The device checks keys and takes receives by itself,
 * so it is given zones, regions and receives as the program makes them. Such a transport is its adapter's
 * only one. Its connections are not polled: it starts sources of its own. It ends connections only under both
 * locks, so release() always has the IA's. The marks are those of transport.h.
 */
#pragma once

#include "core/transfer.h"

#include <dat2/dat_registry.h>

/* The transport's own. Each may still be in use by released connections when it is destroyed. */
struct device_zone;
struct device_srq;

struct device_range {
	void *start;
	size_t length;
	uint64_t base; /* The address by which transfers name its first byte. */
	DAT_MEM_PRIV_FLAGS rights;
	bool one_conn; /* The remote key works only after bind(). If `base` is 0, the local one counts from
	                  `start`. */
};

struct device_region {
	uint32_t local_key, remote_key;
	void *handle; /* The transport's. */
};

struct device_ops {
	/* For live endpoints and EVDs: the core's tables, with some calls replaced. See fast_path.h. */
	const DAT_PROVIDER *ep_calls, *evd_calls;

	/*
	 * Those that create let go of the IA's lock meanwhile, and so does prepare(). Those that destroy have
	 * done so by the end of the call: see loop_defer(). [IA]
	 */
	int (*create_zone)(struct transport *transport, struct device_zone **zone);
	void (*destroy_zone)(struct device_zone *zone);
	int (*create_srq)(struct device_zone *zone, uint32_t depth, uint32_t segments,
	                  struct device_srq **srq);
	void (*destroy_srq)(struct device_srq *srq);
	int (*resize_srq)(struct device_srq *srq, uint32_t depth); /* [both] */

	/* EOPNOTSUPP for a range that cannot have that base. [IA] */
	int (*create_region)(struct device_zone *zone, const struct device_range *range,
	                     struct device_region *region);
	void (*destroy_region)(struct device_region *region);

	/*
	 * Has it destroyed soon, and before any other. If it is a window that is still open, name its
	 * `binder`, whose further requests complete only after that. [domain]
	 */
	void (*abandon_region)(struct device_region *region, struct conn *binder);

	/* While on, a segment may hold an offset for an address, which only the device can follow. [IA] */
	void (*expect_offsets)(struct transport *transport, bool on);

	/*
	 * Makes ahead what a reliable endpoint's first connection needs, so that connecting is quick and a
	 * shortage shows when the endpoint is created. [IA]
	 */
	int (*prepare)(struct transport *transport, struct ep *ep, struct conn **spare);
	void (*discard)(struct conn *spare);

	/* In place of send(). Receives from before the connection are in ep_queued_receive(). [domain] */
	void (*request)(struct conn *conn, const struct work *work);
	void (*receive)(struct conn *conn, const struct work *work);
	int (*receive_shared)(struct device_srq *srq, const struct work *work);

	/* Like request(). `region` is NULL if it only unbinds. [both] */
	void (*bind)(struct conn *conn, struct work *work, const struct device_region *region);

	/* Completes what has finished, and has the rest reported, suppressed or not. [domain] */
	void (*catch_up)(struct conn *conn);

	/*
	 * For the program's disconnect. If false, the device has yet to say what succeeded, and the transport
	 * calls conn_hung_up() from a deferred job. [both]
	 */
	bool (*stop)(struct conn *conn);

	/* Stops the device and completes all that it reports. release() and the flush follow. [both] */
	void (*settle)(struct conn *conn);

	/*
	 * A UD endpoint has one connection for all its transfers, which is established from the start. Those
	 * that connect() and accept() make for it only find an address. [both], then [domain]
	 */
	int (*open_datagrams)(struct transport *transport, struct ep *ep, struct conn **conn);
	uint32_t (*peer_number)(const struct conn *address);
	void (*send_datagram)(struct conn *conn, const struct work *work, const struct conn *address,
	                      uint32_t peer_number);
};

/* What a connection has to be built for. All of these need the IA's lock. */
struct ep_shape {
	const struct member *member;
	struct device_zone *zone; /* NULL if the endpoint has no PZ. */
	struct device_srq *srq;
	struct conn *datagrams; /* From open_datagrams(), if the connection is only to find an address. */
	uint32_t requests, request_segments, receives, receive_segments;
	uint8_t reads_in, reads_out;
};

struct ep_shape ep_shape(const struct ep *ep);

/* What prepare() made, or NULL. It is the caller's from now on. */
struct conn *ep_take_spare(struct ep *ep);

/* NULL past the last. [both] */
const struct work *ep_queued_receive(const struct ep *ep, uint32_t number);

/* A source can serve the endpoints that are in its domain. The first takes that domain's lock. */
void source_start_beside(struct source *source, const struct member *member);
bool source_is_beside(const struct source *source, const struct member *member);

/* Take and release the domain's lock of a source that was started. [IA] */
void source_lock(struct source *source);
void source_unlock(struct source *source);

/* How many operations each queue takes with no growth and no warning; none unless connected. [domain] */
uint32_t conn_request_room(const struct conn *conn);
uint32_t conn_receive_room(const struct conn *conn);

/* See stop(). [both] */
void conn_hung_up(struct conn *conn);

/* Whether any has yet to complete. [domain] */
bool conn_has_requests(const struct conn *conn);

/* The arriving message has closed this window. Its receive completes next. [domain] */
void conn_invalidated(struct conn *conn, uint32_t key);

/* Completes a receive that the connection took from its SRQ. [domain] */
void conn_complete_shared(struct conn *conn, uint64_t cookie, DAT_DTO_COMPLETION_STATUS status,
                          struct arrival arrival);
