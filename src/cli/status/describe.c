/* A snapshot's numbers, as words. */
#include "cli/output.h"
#include "cli/status/status.h"

#include <string.h>
#include <sys/param.h>

#define WORD(words, number) word(words, sizeof(words) / sizeof *(words), number)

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
	[ROW_CALLER] = "request",
	[ROW_CONNECTION] = "reliable",
	[ROW_DATAGRAM_ENDPOINT] = "datagram",
	[ROW_DATAGRAM_PEER] = "datagram-peer",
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

static const char *const causes[] = {
	[CAUSE_DISCONNECTED] = "peer-disconnected",
	[CAUSE_BROKEN] = "broken",
	[CAUSE_REJECTED] = "rejected",
	[CAUSE_REFUSED] = "refused",
	[CAUSE_NO_LISTENER] = "no-listener",
	[CAUSE_UNREACHABLE] = "unreachable",
	[CAUSE_TIMED_OUT] = "timed-out",
};

static const char *const cause_texts[] = {
	[CAUSE_DISCONNECTED] = "the peer disconnected",
	[CAUSE_BROKEN] = "it broke: the peer died, a transfer failed there, or the path was lost",
	[CAUSE_REJECTED] = "the peer's program rejected it",
	[CAUSE_REFUSED] = "the peer's library refused it, as when its queue of requests is full",
	[CAUSE_NO_LISTENER] = "nothing listens on that qualifier",
	[CAUSE_UNREACHABLE] = "this adapter has no way to that address",
	[CAUSE_TIMED_OUT] = "the peer did not answer in time",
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

static json_t *describe_peer(const struct other_end *peer)
{
	return json_pack("{so so? so sb so}", "peer", address_json(&peer->address), "peer_pid",
	                 peer->process > 0 ? json_integer(peer->process) : NULL, "qualifier",
	                 unsigned_json(peer->qualifier), "passive", peer->passive, "transport",
	                 field_text(peer->transport, sizeof peer->transport));
}

static json_t *describe_row(const struct row *row)
{
	json_t *connection = json_pack("{ss ss}", "kind", WORD(kinds, row->kind), "state",
	                               row->kind == ROW_CALLER ? "unanswered" : WORD(states, row->state));
	json_object_update_new(connection, describe_peer(&row->peer));
	json_object_update_new(
		connection,
		json_pack("{so so sI sI sI sI sb sb}", "bytes_sent", unsigned_json(row->bytes_sent),
	                  "bytes_received", unsigned_json(row->bytes_received), "requests",
	                  (json_int_t)row->requests, "request_depth", (json_int_t)row->request_depth,
	                  "receives", (json_int_t)row->receives, "receive_depth",
	                  (json_int_t)row->receive_depth, "shared_receives", row->shares_receives,
	                  "waits_for_receive", row->starving));
	return connection;
}

static json_t *reason(const char *name, json_t *text)
{
	return json_pack("{ss so}", "reason", name, "text", text);
}

static json_t *describe_why(const struct why *why)
{
	if (why->own_call == OWN_DISCONNECT)
		return reason("disconnected", json_string("this program disconnected"));
	if (why->own_call == OWN_FREE)
		return reason("freed", json_string("this program freed the endpoint"));
	if (why->request_status > DAT_DTO_ERR_FLUSHED)
		return reason("request-failed",
		              json_sprintf("a request failed: %s", WORD(failures, why->request_status)));
	if (why->receive_status > DAT_DTO_ERR_FLUSHED)
		return reason("receive-failed",
		              json_sprintf("a receive failed: %s", WORD(failures, why->receive_status)));
	if (why->overdrawn)
		return reason("watermark", json_string("the endpoint passed its hard watermark"));
	return reason(WORD(causes, why->cause), json_string(WORD(cause_texts, why->cause)));
}

/* Newest first. */
static json_t *describe_history(const struct history *history)
{
	json_t *endings = json_array();
	for (uint64_t age = 1; age <= MIN(history->count, KEPT_ENDINGS); age++) {
		const struct past_connection *past = &history->ring[(history->count - age) % KEPT_ENDINGS];
		if (past->end_time <= 0)
			continue;
		json_t *ending = json_pack("{sI ss}", "time", (json_int_t)past->end_time, "state",
		                           WORD(states, past->state));
		json_object_update_new(ending, describe_peer(&past->peer));
		json_object_update_new(ending, describe_why(&past->why));
		json_array_append_new(endings, ending);
	}
	return endings;
}

json_t *describe_snapshot(const struct snapshot *snapshot)
{
	json_t *listening = json_array(), *connections = json_array();
	for (const struct row *row = snapshot->rows; row < snapshot->rows + snapshot->row_count; row++) {
		if (row->kind == ROW_LISTENER)
			json_array_append_new(listening, unsigned_json(row->peer.qualifier));
		else
			json_array_append_new(connections, describe_row(row));
	}
	return json_pack("{so so so so sI sb so}", "name", field_text(snapshot->name, sizeof snapshot->name),
	                 "address", address_json(&snapshot->address), "listening", listening, "connections",
	                 connections, "idle_endpoints", (json_int_t)snapshot->idle_endpoints, "partial",
	                 snapshot->partial, "ended", describe_history(&snapshot->history));
}
