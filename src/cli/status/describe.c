/* A table's numbers, as words. */
#include "base/compare.h"
#include "cli/output.h"
#include "cli/status/status.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#define WORD(words, number) word(words, sizeof(words) / sizeof *(words), number)

static enum record_kind kind_of(const struct status_record *record)
{
	return atomic_load_explicit(&record->kind, memory_order_acquire);
}

static const char *word(const char *const *words, size_t count, unsigned number)
{
	return number < count && words[number] ? words[number] : "unknown";
}

static const char *const states[] = {
	[DAT_EP_STATE_UNCONNECTED] = "ready", /* Only a UD endpoint is shown in that state. */
	[DAT_EP_STATE_UNCONFIGURED_UNCONNECTED] = "unconfigured",
	[DAT_EP_STATE_ACTIVE_CONNECTION_PENDING] = "connecting",
	[DAT_EP_STATE_COMPLETION_PENDING] = "accepting",
	[DAT_EP_STATE_CONNECTED] = "connected",
	[DAT_EP_STATE_DISCONNECT_PENDING] = "disconnecting",
	[DAT_EP_STATE_DISCONNECTED] = "disconnected",
};

static const char *const kinds[] = {
	[RECORD_REQUEST] = "request",
	[RECORD_ENDPOINT] = "reliable",
	[RECORD_DATAGRAM_ENDPOINT] = "datagram",
	[RECORD_DATAGRAM_PEER] = "datagram-peer",
};

static const char *const reasons[] = {
	[REASON_DISCONNECTED] = "disconnected",
	[REASON_FREED] = "freed",
	[REASON_REQUEST_FAILED] = "request-failed",
	[REASON_RECEIVE_FAILED] = "receive-failed",
	[REASON_WATERMARK] = "watermark",
	[REASON_PEER_DISCONNECTED] = "peer-disconnected",
	[REASON_BROKEN] = "broken",
	[REASON_TRANSFER_REFUSED] = "transfer-refused",
	[REASON_REJECTED] = "rejected",
	[REASON_REFUSED] = "refused",
	[REASON_NO_LISTENER] = "no-listener",
	[REASON_UNREACHABLE] = "unreachable",
	[REASON_TIMED_OUT] = "timed-out",
};

/* Of a field that may lack its end. */
static json_t *field_text(const char *field, size_t size)
{
	OWNED_TEXT text = format("%.*s", (int)size, field);
	return json_text(*text ? text : NULL);
}

/* Jansson's integers are signed. Only a qualifier can really be larger, and is then given in a string. */
static json_t *unsigned_json(uint64_t number)
{
	return number <= INT64_MAX ? json_integer((json_int_t)number)
	                           : json_sprintf("%llu", (unsigned long long)number);
}

/* Only a damaged count reaches the top bit. */
static json_t *count_json(uint64_t count)
{
	return json_integer((json_int_t)(count & INT64_MAX));
}

static json_t *describe_peer(const struct status_record *record)
{
	const struct identity *peer = &record->identity;
	return json_pack("{so so so? so? so sb so}", "peer", json_address(&record->address), "peer_host",
	                 field_text(peer->host, sizeof peer->host), "peer_pid",
	                 peer->process > 0 ? json_integer(peer->process) : NULL, "peer_rank",
	                 peer->ordinal ? json_integer(peer->ordinal - 1) : NULL, "qualifier",
	                 unsigned_json(record->qualifier), "passive", record->passive, "transport",
	                 field_text(record->transport, sizeof record->transport));
}

/* By adapter, and then by age. */
static int compare_records(const void *first, const void *second)
{
	const struct status_record *a = first, *b = second;
	return compare_numbers(a->adapter, b->adapter) ?: compare_numbers(a->serial, b->serial);
}

static struct queue_level receives_of(const struct status_table *table, const struct status_record *endpoint)
{
	struct status_record key = {.adapter = endpoint->adapter, .serial = endpoint->srq};
	const struct status_record *srq =
		endpoint->srq ? bsearch(&key, table->records, table->used, sizeof key, compare_records)
			      : NULL;
	struct queue_level level = (srq ?: endpoint)->receives;
	if (srq && srq->on_device)
		level.count = level.lent;
	return level;
}

static void add_to(json_t *connection, const char *key, uint64_t bytes)
{
	json_object_set_new(connection, key, count_json((uint64_t)number_at(connection, key) + bytes));
}

static void count_peers_part(json_t *connection, struct accesses accesses)
{
	add_to(connection, "bytes_peer_wrote", accesses.written);
	add_to(connection, "bytes_received", accesses.written);
	add_to(connection, "bytes_peer_read", accesses.read);
	add_to(connection, "bytes_sent", accesses.read);
}

static json_t *describe_traffic(const struct status_record *record)
{
	const uint64_t *counters = record->counters;
	uint64_t sent = counters[DCNT_EP_POST_SEND_DATA] + counters[DCNT_EP_POST_SEND_UD_DATA] +
	                counters[DCNT_EP_POST_WRITE_DATA] + counters[DCNT_EP_POST_WRITE_IMM_DATA];
	uint64_t received = counters[DCNT_EP_RECV_DATA] + counters[DCNT_EP_RECV_UD_DATA] +
	                    counters[DCNT_EP_POST_READ_DATA];
	json_t *traffic = json_pack("{so so sn sn}", "bytes_sent", count_json(sent), "bytes_received",
	                            count_json(received), "bytes_peer_wrote", "bytes_peer_read");
	if (record->counts_peer)
		count_peers_part(traffic, record->by_peer);
	else /* A device tells only of writes with immediate data. */
		add_to(traffic, "bytes_received", counters[DCNT_EP_RECV_RDMA_IMM_DATA]);
	return traffic;
}

static void note_end(struct subject *subject, const struct status_record *record, json_t *connection)
{
	OWNED_TEXT own = format("%" PRIx64 " %d", record->twin, !!record->passive);
	OWNED_TEXT twin = format("%" PRIx64 " %d", record->twin, !record->passive);
	json_object_set_new(subject->ends, own,
	                    json_pack("{sO ss so so}", "connection", connection, "twin", twin, "written",
	                              count_json(record->mapped.written), "read",
	                              count_json(record->mapped.read)));
}

void count_mapped(const json_t *ends)
{
	const char *key;
	const json_t *end;
	json_object_foreach ((json_t *)ends, key, end) {
		const json_t *twin = json_object_get(ends, text_at(end, "twin"));
		count_peers_part(json_object_get(end, "connection"),
		                 (struct accesses){(uint64_t)number_at(twin, "written"),
		                                   (uint64_t)number_at(twin, "read")});
	}
}

static json_t *describe_connection(struct subject *subject, const struct status_table *table,
                                   const struct status_record *record)
{
	struct queue_level receives = receives_of(table, record);
	json_t *connection = json_pack(
		"{so ss ss}", "id", count_json(record->serial), "kind", WORD(kinds, kind_of(record)), "state",
		kind_of(record) == RECORD_REQUEST ? "unanswered" : WORD(states, record->state));
	json_merge(connection, describe_peer(record));
	json_merge(connection, describe_traffic(record));
	json_merge(connection,
	           json_pack("{sI sI sI sI sb sb so}", "requests", (json_int_t)record->requests.count,
	                     "request_depth", (json_int_t)record->requests.depth, "receives",
	                     (json_int_t)receives.count, "receive_depth", (json_int_t)receives.depth,
	                     "shared_receives", record->srq != 0, "waits_for_receive", record->starving,
	                     "tcp", describe_socket(subject, record->socket)));
	if (record->twin)
		note_end(subject, record, connection);
	return connection;
}

static json_t *describe_ending(const struct status_record *record)
{
	json_t *ending = json_pack("{sI ss}", "time", (json_int_t)MAX(record->end_time, 0), "state",
	                           WORD(states, record->state));
	json_merge(ending, describe_peer(record));
	json_merge(ending, json_pack("{ss so}", "reason", WORD(reasons, record->reason), "text",
	                             field_text(record->end_text, sizeof record->end_text)));
	return ending;
}

static bool is_idle(const struct status_record *endpoint)
{
	return endpoint->state != DAT_EP_STATE_ACTIVE_CONNECTION_PENDING &&
	       endpoint->state != DAT_EP_STATE_COMPLETION_PENDING &&
	       endpoint->state != DAT_EP_STATE_CONNECTED &&
	       endpoint->state != DAT_EP_STATE_DISCONNECT_PENDING;
}

/* Its other records follow its own. */
static json_t *describe_adapter(struct subject *subject, const struct status_table *table,
                                const struct status_record *adapter)
{
	json_t *listening = json_array(), *connections = json_array(), *endings = json_array();
	json_auto_t *endpoints = json_array(); /* They are shown after the requests. */
	json_int_t idle = 0;
	subject->rank = (json_int_t)adapter->identity.ordinal - 1;
	for (const struct status_record *record = adapter + 1;
	     record < table->records + table->used && record->adapter == adapter->adapter &&
	     kind_of(record) != RECORD_ADAPTER;
	     record++) {
		switch (atomic_load_explicit(&record->kind, memory_order_acquire)) {
		case RECORD_LISTENER:
			json_array_append_new(listening, unsigned_json(record->qualifier));
			break;
		case RECORD_REQUEST:
			json_array_append_new(connections, describe_connection(subject, table, record));
			break;
		case RECORD_ENDPOINT:
		case RECORD_DATAGRAM_ENDPOINT:
		case RECORD_DATAGRAM_PEER:
			if (kind_of(record) == RECORD_DATAGRAM_ENDPOINT || !is_idle(record))
				json_array_append_new(endpoints, describe_connection(subject, table, record));
			else
				idle += kind_of(record) == RECORD_ENDPOINT;
			break;
		case RECORD_ENDING:
			json_array_insert_new(endings, 0, describe_ending(record));
			json_array_remove(endings, STATUS_ENDINGS);
			break;
		}
	}
	json_array_extend(connections, endpoints);
	return json_pack("{so so so so sI sb so}", "name", field_text(adapter->name, sizeof adapter->name),
	                 "address", json_address(&adapter->address), "listening", listening, "connections",
	                 connections, "idle_endpoints", idle, "partial", table->left_out != 0, "ended",
	                 endings);
}

void describe_table(struct subject *subject, struct status_table *table, json_t *adapters)
{
	qsort(table->records, table->used, sizeof *table->records, compare_records);
	for (const struct status_record *record = table->records; record < table->records + table->used;
	     record++)
		if (kind_of(record) == RECORD_ADAPTER)
			json_array_append_new(adapters, describe_adapter(subject, table, record));
}
