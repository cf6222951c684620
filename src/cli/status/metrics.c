/* The status in Prometheus's text format. */
#include "cli/output.h"
#include "cli/status/status.h"

#include <string.h>

enum metric {
	READABLE,
	STOPPED,
	CONNECTIONS,
	ENDINGS,
	SENT,
	RECEIVED,
	REQUESTS,
	RECEIVES,
	WAITING,
	STALLED,
	SILENCE,
	RTT,
	RESENT,
	DAEMON,
	METRICS
};

static const struct {
	const char *name, *help;
} metrics[METRICS] = {
	[READABLE] = {"process_readable", "Whether the process's connections could be read."},
	[STOPPED] = {"process_stopped", "Whether the process is stopped."},
	[CONNECTIONS] = {"connections", "Connections in each state."},
	[ENDINGS] = {"recent_endings", "The reasons of an adapter's last 16 endings."},
	[SENT] = {"sent_bytes_total", "Bytes of sends, of writes and of the peer's reads."},
	[RECEIVED] = {"received_bytes_total", "Bytes of receives, of reads and of the peer's writes."},
	[REQUESTS] = {"requests", "Requests that are posted and not complete."},
	[RECEIVES] = {"receives", "Receives that are posted and not complete."},
	[WAITING] = {"waits_for_receive", "Whether a message waits for a receive."},
	[STALLED] = {"stalled", "Whether the peer's host does not answer, or its process takes no data."},
	[SILENCE] = {"silence_seconds", "Time since the peer's host was last heard."},
	[RTT] = {"round_trip_seconds", "TCP's estimate of the round-trip time."},
	[RESENT] = {"retransmissions_total", "TCP segments that were sent again."},
	[DAEMON] = {"mpxyd", "Each of mpxyd's counters."},
};

/* Appends to `*labels`, unless the value is empty. */
__attribute__((format(printf, 3, 4))) static void label(char **labels, const char *name, const char *pattern,
                                                        ...)
{
	va_list arguments;
	va_start(arguments, pattern);
	OWNED_TEXT raw = format_list(pattern, arguments);
	va_end(arguments);
	if (!*raw)
		return;
	OWNED_TEXT text = printable(raw);
	OWNED_TEXT value = must_have(calloc(2 * strlen(text) + 1, 1));
	for (char *from = text, *to = value; *from; *to++ = *from++)
		if (*from == '\\' || *from == '"')
			*to++ = '\\';
	OWNED_TEXT before = *labels;
	*labels = format("%s%s%s=\"%s\"", before ?: "", before ? "," : "", name, value);
}

static void label_number(char **labels, const char *name, const json_t *object, const char *key)
{
	if (json_is_integer(json_object_get(object, key)))
		label(labels, name, "%lld", number_at(object, key));
}

/* `adapter` may be NULL. */
static char *labels_of(const json_t *process, const json_t *adapter)
{
	char *labels = NULL;
	label_number(&labels, "pid", process, "pid");
	label(&labels, "program", "%s", text_at(process, "name"));
	label_number(&labels, "rank", process, "rank");
	label(&labels, "adapter", "%s", text_at(adapter, "name"));
	return labels;
}

/* A series may appear only once, so those with the same labels are summed. */
static void add(json_t *series[METRICS], enum metric metric, const char *labels, double value)
{
	if (!series[metric])
		series[metric] = json_object();
	json_object_set_new(series[metric], labels,
	                    json_real(json_real_value(json_object_get(series[metric], labels)) + value));
}

static void add_connection(const json_t *process, const json_t *adapter, json_t *connection, void *series)
{
	OWNED_TEXT state = labels_of(process, adapter);
	label(&state, "state", "%s", text_at(connection, "state"));
	add(series, CONNECTIONS, state, 1);

	OWNED_TEXT labels = labels_of(process, adapter);
	label_number(&labels, "id", connection, "id");
	label(&labels, "transport", "%s", text_at(connection, "transport"));
	label(&labels, "peer", "%s", text_at(connection, "peer"));
	label(&labels, "peer_host", "%s", text_at(connection, "peer_host"));
	label_number(&labels, "peer_pid", connection, "peer_pid");
	label_number(&labels, "peer_rank", connection, "peer_rank");
	add(series, SENT, labels, (double)number_at(connection, "bytes_sent"));
	add(series, RECEIVED, labels, (double)number_at(connection, "bytes_received"));
	add(series, REQUESTS, labels, (double)number_at(connection, "requests"));
	add(series, RECEIVES, labels, (double)number_at(connection, "receives"));
	add(series, WAITING, labels, flag_at(connection, "waits_for_receive"));
	const json_t *tcp = json_object_get(connection, "tcp");
	if (!json_is_object(tcp))
		return;
	add(series, STALLED, labels, *text_at(tcp, "stalled") != '\0');
	add(series, SILENCE, labels, (double)number_at(tcp, "heard_ms") / 1e3);
	add(series, RTT, labels, (double)number_at(tcp, "rtt_us") / 1e6);
	add(series, RESENT, labels, (double)number_at(tcp, "retransmissions"));
}

static void add_process(json_t *series[METRICS], const json_t *process)
{
	OWNED_TEXT labels = labels_of(process, NULL);
	add(series, READABLE, labels, !*text_at(process, "error"));
	add(series, STOPPED, labels, flag_at(process, "stopped"));
	size_t i, j;
	const json_t *adapter, *ending;
	json_array_foreach (json_object_get(process, "adapters"), i, adapter) {
		json_array_foreach (json_object_get(adapter, "ended"), j, ending) {
			OWNED_TEXT reason = labels_of(process, adapter);
			label(&reason, "reason", "%s", text_at(ending, "reason"));
			add(series, ENDINGS, reason, 1);
		}
	}
}

void print_metrics(const json_t *report)
{
	json_t *series[METRICS] = {0};
	const json_t *value;
	const char *key;
	size_t i;
	json_array_foreach (json_object_get(report, "processes"), i, value)
		add_process(series, value);
	visit_connections(report, add_connection, series);
	json_object_foreach (json_object_get(json_object_get(report, "mpxyd"), "counters"), key, value) {
		OWNED_TEXT labels = NULL;
		label(&labels, "counter", "%s", key);
		if (labels && json_is_integer(value))
			add(series, DAEMON, labels, json_number_value(value));
	}
	for (enum metric metric = 0; metric < METRICS; metric++) {
		const char *name = metrics[metric].name;
		if (!series[metric])
			continue;
		printf("# HELP dapple_%s %s\n# TYPE dapple_%s %s\n", name, metrics[metric].help, name,
		       strstr(name, "_total") ? "counter"
		       : metric == DAEMON     ? "untyped"
		                              : "gauge");
		json_object_foreach (series[metric], key, value)
			printf("dapple_%s{%s} %.15g\n", name, key, json_real_value(value));
		json_decref(series[metric]);
	}
}
