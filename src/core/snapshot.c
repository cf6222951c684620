/* Calls nothing else in the core, as the `dapple` command links it too. */
#include "core/snapshot.h"

#include "base/mem/dispose.h"
#include "core/ia.h"
#include "core/monitor.h"
#include "core/sp.h"
#include "core/srq.h"

#include <stdlib.h>
#include <string.h>

enum { ATTEMPTS = 8, MOST_OBJECTS = 1 << 21 };

struct build this_build(void)
{
	static const size_t places[] = {
		sizeof(struct snapshot),
		sizeof(struct row),
		sizeof(struct monitor),
		sizeof(struct registration),
		sizeof(struct object),
		sizeof(struct queue),
		sizeof(struct conn),
		sizeof(struct sp),
		sizeof(struct cr),
		sizeof(struct srq),
		sizeof(struct ia),
		offsetof(struct ia, objects),
		offsetof(struct ia, adapter),
		sizeof(struct ep),
		offsetof(struct ep, requests),
		offsetof(struct ep, inbox),
		offsetof(struct ep, counters),
		offsetof(struct ep, request),
	};
	struct build build = {.version = DAPPLE_VERSION};
	for (size_t i = 0; i < sizeof places / sizeof *places; i++)
		build.layout = build.layout * 65599 + places[i];
	return build;
}

struct walk {
	const struct view *view;
	const struct ia *ia; /* Like every pointer here but `snapshot`, only for fetching. */
	struct snapshot *snapshot;
	uint32_t capacity;
};

#define FETCH(view, to, from) (view)->read(view, to, from, sizeof *(to))

/* A connection can end while we look, and then has no transport. */
static void name_path(const struct view *view, const struct conn *at, struct other_end *peer)
{
	struct conn conn;
	struct transport transport;
	struct transport_ops ops;
	if (at && FETCH(view, &conn, at) && FETCH(view, &transport, conn.transport) &&
	    FETCH(view, &ops, transport.ops)) {
		memcpy(peer->transport, ops.name, sizeof peer->transport);
		peer->process = conn.peer_process;
	}
}

static bool add(struct walk *walk, const struct row *row)
{
	if (walk->snapshot->row_count == walk->capacity) {
		uint32_t capacity = walk->capacity ? 2 * walk->capacity : 16;
		struct snapshot *grown = capacity > MOST_ROWS ? NULL : malloc(snapshot_size(capacity));
		if (!grown)
			return false;
		memcpy(grown, walk->snapshot, snapshot_size(walk->capacity));
		dispose(walk->snapshot);
		walk->snapshot = grown;
		walk->capacity = capacity;
	}
	memcpy(&walk->snapshot->rows[walk->snapshot->row_count++], row, sizeof *row);
	return true;
}

/* Each of these fills in a row, or returns false if the object is not to have one. */

static bool describe_listener(struct walk *walk, const struct object *at, struct row *row)
{
	struct sp sp;
	if (!FETCH(walk->view, &sp, at))
		return false;
	row->kind = ROW_LISTENER;
	row->peer.qualifier = sp.qualifier;
	return true;
}

static bool describe_caller(struct walk *walk, const struct object *at, struct row *row)
{
	struct cr cr;
	if (!FETCH(walk->view, &cr, at) || !cr.conn)
		return false;
	row->kind = ROW_CALLER;
	row->peer.address = cr.request.address;
	row->peer.qualifier = cr.request.qualifier;
	row->peer.passive = true;
	name_path(walk->view, cr.conn, &row->peer);
	return true;
}

static void describe_traffic(const struct view *view, const struct ep *ep, struct row *row)
{
	const uint64_t *counters = ep->counters;
	row->bytes_sent = counters[DCNT_EP_POST_SEND_DATA] + counters[DCNT_EP_POST_SEND_UD_DATA] +
	                  counters[DCNT_EP_POST_WRITE_DATA] + counters[DCNT_EP_POST_WRITE_IMM_DATA];
	row->bytes_received = counters[DCNT_EP_RECV_DATA] + counters[DCNT_EP_RECV_UD_DATA] +
	                      counters[DCNT_EP_RECV_RDMA_IMM_DATA] + counters[DCNT_EP_POST_READ_DATA];
	row->requests = ep->requests.count;
	row->request_depth = ep->requests.depth;
	row->receives = ep->inbox.queue.count;
	row->receive_depth = ep->inbox.queue.depth;
	struct srq srq;
	if (ep->srq && FETCH(view, &srq, ep->srq)) {
		row->shares_receives = true;
		row->receives = srq_available(&srq);
		row->receive_depth = srq.inbox.queue.depth;
	}
}

static bool describe_endpoint(struct walk *walk, const struct object *object, struct row *row)
{
	const struct ep *at = (const void *)object;
	struct ep ep;
	if (!FETCH(walk->view, &ep, at))
		return false;
	bool is_path = ep.owner != at;
	row->kind = is_path               ? ROW_DATAGRAM_PEER
	            : ep_is_datagram(&ep) ? ROW_DATAGRAM_ENDPOINT
	                                  : ROW_CONNECTION;
	row->state = (uint8_t)ep.state;
	if (row->kind != ROW_DATAGRAM_ENDPOINT) {
		if (!ep.conn && ep.state != DAT_EP_STATE_ACTIVE_CONNECTION_PENDING) {
			walk->snapshot->idle_endpoints += !is_path;
			return false;
		}
		row->peer.address = ep.request.address;
		row->peer.qualifier = ep.request.qualifier;
		memcpy(&row->peer.passive, &ep.passive, 1); /* Any byte, so not to be read as a bool. */
	}
	row->starving = (uintptr_t)ep.starving.next != (uintptr_t)at + offsetof(struct ep, starving);
	name_path(walk->view, ep.conn, &row->peer);
	describe_traffic(walk->view, &ep, row);
	return true;
}

typedef bool describer(struct walk *walk, const struct object *at, struct row *row);

/* False if the list changed underfoot. Each node must point back at the last, which rules out a cycle. */
static bool walk_once(struct walk *walk, enum kind kind, describer *describe)
{
	uintptr_t heads = (uintptr_t)walk->ia + offsetof(struct ia, objects);
	const struct list *head = (const void *)(heads + kind * sizeof *head), *last = head;
	struct object object;
	if (!FETCH(walk->view, &object.node, head))
		return false;
	for (unsigned steps = 0; object.node.next != head; steps++) {
		const struct list *node = object.node.next;
		const struct object *at = (const void *)((uintptr_t)node - offsetof(struct object, node));
		if (!FETCH(walk->view, &object, at) || object.node.previous != last || object.ia != walk->ia)
			return false;
		struct row row;
		memset(&row, 0, sizeof row); /* Its padding leaves the process too. */
		if (steps == MOST_OBJECTS || (describe(walk, at, &row) && !add(walk, &row))) {
			walk->snapshot->partial = true;
			break;
		}
		last = node;
	}
	return true;
}

static void walk_list(struct walk *walk, enum kind kind, describer *describe)
{
	uint32_t rows = walk->snapshot->row_count, idle = walk->snapshot->idle_endpoints;
	for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
		walk->snapshot->row_count = rows;
		walk->snapshot->idle_endpoints = idle;
		if (walk_once(walk, kind, describe))
			return;
	}
	walk->snapshot->partial = true;
}

struct snapshot *snapshot_take(const struct view *view, const struct monitor *at)
{
	struct monitor monitor;
	struct ia ia;
	struct registration registration;
	if (!FETCH(view, &monitor, at) || !FETCH(view, &ia, monitor.ia) || ia.monitor != at ||
	    !FETCH(view, &registration, ia.registration))
		return NULL;
	struct walk walk = {view, monitor.ia, .snapshot = calloc(1, snapshot_size(0))};
	if (!walk.snapshot)
		return NULL;
	walk.snapshot->build = this_build();
	memcpy(walk.snapshot->name, registration.info.ia_name, sizeof walk.snapshot->name);
	walk.snapshot->address = ia.adapter.address;
	walk.snapshot->history = monitor.history;
	walk_list(&walk, KIND_PSP, describe_listener);
	walk_list(&walk, KIND_RSP, describe_listener);
	walk_list(&walk, KIND_CSP, describe_listener);
	walk_list(&walk, KIND_CR, describe_caller);
	walk_list(&walk, KIND_EP, describe_endpoint);
	walk_list(&walk, KIND_PATH, describe_endpoint);
	return walk.snapshot;
}
