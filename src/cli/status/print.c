/* The status as text. */
#include "cli/output.h"
#include "cli/status/status.h"
#include "cli/table.h"

#include <string.h>
#include <sys/param.h>
#include <time.h>

enum { LISTENERS_SHOWN = 8 };

/* A number or a string, for free(). */
static char *scalar_text(const json_t *value)
{
	return json_is_integer(value) ? format("%lld", json_integer_value(value))
	                              : format("%s", json_string_value(value) ?: "");
}

/* For free(). The address is the one in use, which may not be the one that was called. */
static char *peer_text(const json_t *connection)
{
	const char *host = text_at(connection, "peer_host"),
		   *used = text_at(json_object_get(connection, "tcp"), "address");
	const char *address = *used ? used : text_at(connection, "peer");
	const json_t *rank = json_object_get(connection, "peer_rank");
	struct identity peer = {(int32_t)number_at(connection, "peer_pid"),
	                        .ordinal =
	                                json_is_integer(rank) ? (uint32_t)json_integer_value(rank) + 1 : 0};
	identity_set_host(&peer, host, strlen(host));
	char who[IDENTITY_TEXT_SIZE];
	identity_format(&peer, who);
	return *who && *host ? format("%s at %s", who, address) : format("%s", *who ? who : address);
}

/* Three cells. */
static void add_peer(struct table *table, const json_t *connection)
{
	OWNED_TEXT qualifier = scalar_text(json_object_get(connection, "qualifier"));
	bool has_peer = strcmp(text_at(connection, "kind"), "datagram") != 0;
	OWNED_TEXT peer = has_peer ? peer_text(connection) : NULL;
	table_add(table, "%s", peer ?: "any");
	table_add(table, "%s%s",
	          !has_peer                        ? ""
	          : flag_at(connection, "passive") ? "our "
	                                           : "its ",
	          has_peer ? qualifier : "");
	table_add(table, "%s", text_at(connection, "transport"));
}

static const char *stall_of(const json_t *connection)
{
	return text_at(json_object_get(connection, "tcp"), "stalled");
}

static const char *remark(const json_t *connection)
{
	const char *kind = text_at(connection, "kind");
	if (*stall_of(connection))
		return strcmp(stall_of(connection), "no-answer") == 0 ? "the peer's host does not answer"
		                                                      : "the peer takes no data";
	if (flag_at(connection, "waits_for_receive"))
		return "a message waits for a receive";
	if (strcmp(kind, "request") == 0)
		return "not yet accepted or rejected";
	return strncmp(kind, "datagram", strlen("datagram")) == 0 ? "UD" : "";
}

static void add_rate(struct table *table, const json_t *rate)
{
	OWNED_TEXT text =
		json_is_real(rate) ? bytes_text((uint64_t)MIN(json_real_value(rate), 0x1p63)) : NULL;
	table_add(table, "%s", text ?: "");
}

/* Three cells. */
static void add_health(struct table *table, const json_t *tcp)
{
	if (!json_is_object(tcp)) {
		table_add_texts(table, "", "", "", NULL);
		return;
	}
	OWNED_TEXT rtt = duration_text((double)number_at(tcp, "rtt_us"));
	table_add(table, "%.1f s ago", (double)number_at(tcp, "heard_ms") / 1e3);
	table_add(table, "%s", rtt);
	table_add(table, "%lld", number_at(tcp, "retransmissions"));
}

static void print_connections(const json_t *connections)
{
	size_t i;
	const json_t *connection;
	bool rates = json_object_get(json_array_get(connections, 0), "sent_per_s"), health = false;
	json_array_foreach (connections, i, connection)
		health |= json_is_object(json_object_get(connection, "tcp"));
	OWNED_TEXT alignments = format("<<<<>>%s>>%s<", rates ? ">>" : "", health ? ">>>" : "");
	struct table table = {alignments, .indent = "    "};
	table_add_texts(&table, "State", "Peer", "Qualifier", "Path", "Sent", "Received", NULL);
	if (rates)
		table_add_texts(&table, "Sent/s", "Received/s", NULL);
	table_add_texts(&table, "Requests", "Receives", NULL);
	if (health)
		table_add_texts(&table, "Heard", "RTT", "Resent", NULL);
	table_add_texts(&table, "", NULL);
	json_array_foreach (connections, i, connection) {
		table_add(&table, "%s", *stall_of(connection) ? "stalled" : text_at(connection, "state"));
		add_peer(&table, connection);
		table_add_bytes(&table, number_at(connection, "bytes_sent"));
		table_add_bytes(&table, number_at(connection, "bytes_received"));
		if (rates) {
			add_rate(&table, json_object_get(connection, "sent_per_s"));
			add_rate(&table, json_object_get(connection, "received_per_s"));
		}
		table_add(&table, "%lld/%lld", number_at(connection, "requests"),
		          number_at(connection, "request_depth"));
		table_add(&table, "%s%lld/%lld", flag_at(connection, "shared_receives") ? "SRQ " : "",
		          number_at(connection, "receives"), number_at(connection, "receive_depth"));
		if (health)
			add_health(&table, json_object_get(connection, "tcp"));
		table_add(&table, "%s", remark(connection));
	}
	table_print(&table);
}

static void add_age(struct table *table, json_int_t then)
{
	enum { MINUTE = 60, HOUR = 60 * MINUTE };
	long long age = time(NULL) - then;
	if (age >= 2 * HOUR)
		table_add(table, "%lld h ago", age / HOUR);
	else if (age >= 2 * MINUTE)
		table_add(table, "%lld min ago", age / MINUTE);
	else
		table_add(table, "%lld s ago", age < 0 ? 0 : age);
}

static void print_endings(const json_t *endings)
{
	struct table table = {"<<<<<", .indent = "    "};
	table_add_texts(&table, "Ended", "Peer", "Qualifier", "Path", "Why", NULL);
	size_t i;
	const json_t *ending;
	json_array_foreach (endings, i, ending) {
		const char *state = text_at(ending, "state");
		bool early = strcmp(state, "connecting") == 0 || strcmp(state, "accepting") == 0;
		add_age(&table, number_at(ending, "time"));
		add_peer(&table, ending);
		table_add(&table, "%s%s%s%s", early ? "while " : "", early ? state : "", early ? ", " : "",
		          text_at(ending, "text"));
	}
	table_print(&table);
}

static void print_adapter(const json_t *adapter)
{
	const json_t *listening = json_object_get(adapter, "listening"),
		     *connections = json_object_get(adapter, "connections");
	size_t listeners = json_array_size(listening);
	json_int_t idle = number_at(adapter, "idle_endpoints");
	say(PLAIN, "  Adapter %s at %s", text_at(adapter, "name"), text_at(adapter, "address"));
	for (size_t i = 0; i < listeners && i < LISTENERS_SHOWN; i++) {
		OWNED_TEXT qualifier = scalar_text(json_array_get(listening, i));
		printf("%s %s", i ? "" : ", listening on", qualifier);
	}
	if (listeners > LISTENERS_SHOWN)
		printf(" and %zu more", listeners - LISTENERS_SHOWN);
	if (idle)
		printf(", %lld endpoint%s not connected", idle, idle == 1 ? "" : "s");
	else if (!json_array_size(connections))
		printf(", no connections");
	putchar('\n');
	print_connections(connections);
	if (flag_at(adapter, "partial"))
		printf("    There may be more: the program has too many endpoints to show.\n");
	print_endings(json_object_get(adapter, "ended"));
}

/* Returns whether there was one. */
static bool print_error(const json_t *object)
{
	const char *error = text_at(object, "error");
	if (*error) {
		say(DOUBTFUL, "  Not shown: %s\n", error);
	}
	return *error;
}

static void print_process(const json_t *process)
{
	const json_t *adapters = json_object_get(process, "adapters");
	say(BOLD, "Process %lld, %s", number_at(process, "pid"), text_at(process, "name"));
	if (json_is_integer(json_object_get(process, "rank")))
		say(BOLD, ", rank %lld", number_at(process, "rank"));
	say(DOUBTFUL, "%s\n", flag_at(process, "stopped") ? " (stopped)" : "");
	for (size_t i = 0; i < json_array_size(adapters); i++)
		print_adapter(json_array_get(adapters, i));
	print_error(process);
}

static void print_daemon(const json_t *daemon)
{
	const json_t *counters = json_object_get(daemon, "counters"), *client;
	say(BOLD, "mpxyd at %s\n", text_at(daemon, "socket"));
	if (print_error(daemon))
		return;
	say(PLAIN, "  Adapter %s; clients: %lld now, %lld refused and %lld expelled since the start\n",
	    text_at(counters, "adapter"), number_at(counters, "clients"),
	    number_at(counters, "clients_refused"), number_at(counters, "clients_expelled"));
	struct table table = {"<>>>>>>", .indent = "    "};
	table_add_texts(&table, "Client", "User", "Listeners", "Connections", "Sent", "Received",
	                "Pool stalls", NULL);
	size_t i;
	json_array_foreach (json_object_get(daemon, "clients"), i, client) {
		table_add(&table, "process %lld", number_at(client, "pid"));
		table_add(&table, "%lld", number_at(client, "uid"));
		table_add(&table, "%lld", number_at(client, "listeners"));
		table_add(&table, "%lld", number_at(client, "connections"));
		table_add_bytes(&table, number_at(client, "bytes_out"));
		table_add_bytes(&table, number_at(client, "bytes_in"));
		table_add(&table, "%lld", number_at(client, "pool_stalls"));
	}
	table_print(&table);
}

void print_status(const json_t *report)
{
	const json_t *processes = json_object_get(report, "processes"),
		     *daemon = json_object_get(report, "mpxyd");
	size_t count = json_array_size(processes);
	for (size_t i = 0; i < count; i++) {
		print_process(json_array_get(processes, i));
		if (i + 1 < count || json_is_object(daemon))
			putchar('\n');
	}
	if (json_is_object(daemon))
		print_daemon(daemon);
	else if (!count)
		printf("None of your programs has an adapter of Dapple's open.\n");
}
