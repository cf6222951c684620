/* A table's numbers, as words. */
#include "base/compare.h"
#include "cli/output.h"
#include "cli/status/status.h"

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

static const char *const failures[] = {
	[DAT_DTO_ERR_LOCAL_LENGTH] = "its buffer was too short (DAT_DTO_ERR_LOCAL_LENGTH)",
	[DAT_DTO_ERR_LOCAL_EP] = "the endpoint could not do it (DAT_DTO_ERR_LOCAL_EP)",
	[DAT_DTO_ERR_LOCAL_PROTECTION] =
		"its own key, range or rights were wrong (DAT_DTO_ERR_LOCAL_PROTECTION)",
	[DAT_DTO_ERR_BAD_RESPONSE] = "the peer's answer was wrong (DAT_DTO_ERR_BAD_RESPONSE)",
	[DAT_DTO_ERR_REMOTE_ACCESS] = "the peer refused its key, range or rights (DAT_DTO_ERR_REMOTE_ACCESS)",
	[DAT_DTO_ERR_REMOTE_RESPONDER] = "the peer could not take it (DAT_DTO_ERR_REMOTE_RESPONDER)",
	[DAT_DTO_ERR_TRANSPORT] = "the peer did not answer (DAT_DTO_ERR_TRANSPORT)",
	[DAT_DTO_ERR_RECEIVER_NOT_READY] = "the peer posted no receive (DAT_DTO_ERR_RECEIVER_NOT_READY)",
	[DAT_DTO_ERR_PARTIAL_PACKET] = "only a part arrived (DAT_DTO_ERR_PARTIAL_PACKET)",
	[DAT_RMR_OPERATION_FAILED] = "its window could not be bound (DAT_RMR_OPERATION_FAILED)",
	[DAT_DTO_ERR_LOCAL_MM_ERROR] = "its window could not be closed (DAT_DTO_ERR_LOCAL_MM_ERROR)",
};

static const char *const reasons[] = {
	[REASON_DISCONNECTED] = "disconnected",
	[REASON_FREED] = "freed",
	[REASON_REQUEST_FAILED] = "request-failed",
	[REASON_RECEIVE_FAILED] = "receive-failed",
	[REASON_WATERMARK] = "watermark",
	[REASON_PEER_DISCONNECTED] = "peer-disconnected",
	[REASON_BROKEN] = "broken",
	[REASON_REJECTED] = "rejected",
	[REASON_REFUSED] = "refused",
	[REASON_NO_LISTENER] = "no-listener",
	[REASON_UNREACHABLE] = "unreachable",
	[REASON_TIMED_OUT] = "timed-out",
};

static const char *const reason_texts[] = {
	[REASON_DISCONNECTED] = "this program disconnected",
	[REASON_FREED] = "this program freed the endpoint",
	[REASON_REQUEST_FAILED] = "a request failed",
	[REASON_RECEIVE_FAILED] = "a receive failed",
	[REASON_WATERMARK] = "the endpoint passed its hard watermark",
	[REASON_PEER_DISCONNECTED] = "the peer disconnected",
	[REASON_BROKEN] = "it broke: the peer died, a transfer failed there, or the path was lost",
	[REASON_REJECTED] = "the peer's program rejected it",
	[REASON_REFUSED] = "the peer's library refused it, as when its queue of requests is full",
	[REASON_NO_LISTENER] = "nothing listens on that qualifier",
	[REASON_UNREACHABLE] = "this adapter has no way to that address",
	[REASON_TIMED_OUT] = "the peer did not answer in time",
};

/* Of a field that may lack its end. */
static json_t *field_text(const char *field, size_t size)
{
	OWNED_TEXT text = format("%.*s", (int)size, field);
	return json_text(*text ? text : NULL);
}

static json_t *address_json(const union address *address)
{
	OWNED_TEXT text = address_text(address);
	return json_text(text);
}

/* Jansson's integers are signed. Only a qualifier can really be larger, and is then given in a string. */
static json_t *unsigned_json(uint64_t number)
{
	return number <= INT64_MAX ? json_integer((json_int_t)number)
	                           : json_sprintf("%llu", (unsigned long long)number);
}

static json_t *describe_peer(const struct status_record *record)
{
	return json_pack("{so so? so sb so}", "peer", address_json(&record->address), "peer_pid",
	                 record->peer_process > 0 ? json_integer(record->peer_process) : NULL, "qualifier",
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

static json_t *describe_connection(const struct status_table *table, const struct status_record *record)
{
	const uint64_t *counters = record->counters;
	uint64_t sent = counters[DCNT_EP_POST_SEND_DATA] + counters[DCNT_EP_POST_SEND_UD_DATA] +
	                counters[DCNT_EP_POST_WRITE_DATA] + counters[DCNT_EP_POST_WRITE_IMM_DATA];
	uint64_t received = counters[DCNT_EP_RECV_DATA] + counters[DCNT_EP_RECV_UD_DATA] +
	                    counters[DCNT_EP_RECV_RDMA_IMM_DATA] + counters[DCNT_EP_POST_READ_DATA];
	struct queue_level receives = receives_of(table, record);
	json_t *connection =
		json_pack("{ss ss}", "kind", WORD(kinds, kind_of(record)), "state",
	                  kind_of(record) == RECORD_REQUEST ? "unanswered" : WORD(states, record->state));
	json_merge(connection, describe_peer(record));
	json_merge(connection,
	           json_pack("{so so sI sI sI sI sb sb}", "bytes_sent", unsigned_json(sent), "bytes_received",
	                     unsigned_json(received), "requests", (json_int_t)record->requests.count,
	                     "request_depth", (json_int_t)record->requests.depth, "receives",
	                     (json_int_t)receives.count, "receive_depth", (json_int_t)receives.depth,
	                     "shared_receives", record->srq != 0, "waits_for_receive", record->starving));
	return connection;
}

static json_t *describe_ending(const struct status_record *record)
{
	json_t *ending = json_pack("{sI ss}", "time", (json_int_t)MAX(record->end_time, 0), "state",
	                           WORD(states, record->state));
	json_merge(ending, describe_peer(record));
	const char *text = WORD(reason_texts, record->reason);
	json_merge(ending, json_pack("{ss so}", "reason", WORD(reasons, record->reason), "text",
	                             record->dto_status ? json_sprintf("%s: %s", text,
	                                                               WORD(failures, record->dto_status))
	                                                : json_string(text)));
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
static json_t *describe_adapter(const struct status_table *table, const struct status_record *adapter)
{
	json_t *listening = json_array(), *connections = json_array(), *endings = json_array();
	json_auto_t *endpoints = json_array(); /* They are shown after the requests. */
	json_int_t idle = 0;
	for (const struct status_record *record = adapter + 1;
	     record < table->records + table->used && record->adapter == adapter->adapter &&
	     kind_of(record) != RECORD_ADAPTER;
	     record++) {
		switch (atomic_load_explicit(&record->kind, memory_order_acquire)) {
		case RECORD_LISTENER:
			json_array_append_new(listening, unsigned_json(record->qualifier));
			break;
		case RECORD_REQUEST:
			json_array_append_new(connections, describe_connection(table, record));
			break;
		case RECORD_ENDPOINT:
		case RECORD_DATAGRAM_ENDPOINT:
		case RECORD_DATAGRAM_PEER:
			if (kind_of(record) == RECORD_DATAGRAM_ENDPOINT || !is_idle(record))
				json_array_append_new(endpoints, describe_connection(table, record));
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
	                 "address", address_json(&adapter->address), "listening", listening, "connections",
	                 connections, "idle_endpoints", idle, "partial", table->left_out != 0, "ended",
	                 endings);
}

void describe_table(struct status_table *table, json_t *adapters)
{
	qsort(table->records, table->used, sizeof *table->records, compare_records);
	for (const struct status_record *record = table->records; record < table->records + table->used;
	     record++)
		if (kind_of(record) == RECORD_ADAPTER)
			json_array_append_new(adapters, describe_adapter(table, record));
}
