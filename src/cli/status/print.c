/* The status as text. */
#include "cli/output.h"
#include "cli/status/status.h"
#include "cli/table.h"

#include <string.h>
#include <time.h>

enum { LISTENERS_SHOWN = 8 };

/* A number or a string, for free(). */
static char *scalar_text(const json_t *value)
{
	return json_is_integer(value) ? format("%lld", json_integer_value(value))
	                              : format("%s", json_string_value(value) ?: "");
}

/* Three cells. */
static void add_peer(struct table *table, const json_t *connection)
{
	OWNED_TEXT qualifier = scalar_text(json_object_get(connection, "qualifier"));
	bool has_peer = strcmp(text_at(connection, "kind"), "datagram") != 0;
	if (number_at(connection, "peer_pid"))
		table_add(table, "process %lld", number_at(connection, "peer_pid"));
	else
		table_add(table, "%s", has_peer ? text_at(connection, "peer") : "any");
	table_add(table, "%s%s",
	          !has_peer                        ? ""
	          : flag_at(connection, "passive") ? "our "
	                                           : "its ",
	          has_peer ? qualifier : "");
	table_add(table, "%s", text_at(connection, "transport"));
}

static const char *remark(const json_t *connection)
{
	const char *kind = text_at(connection, "kind");
	if (flag_at(connection, "waits_for_receive"))
		return "a message waits for a receive";
	if (strcmp(kind, "request") == 0)
		return "not yet accepted or rejected";
	return strncmp(kind, "datagram", strlen("datagram")) == 0 ? "UD" : "";
}

static void print_connections(const json_t *connections)
{
	struct table table = {"<<<<>>>><", .indent = "    "};
	table_add_headings(&table, (const char *[]){"State", "Peer", "Qualifier", "Path", "Sent", "Received",
	                                            "Requests", "Receives", ""});
	size_t i;
	const json_t *connection;
	json_array_foreach (connections, i, connection) {
		table_add(&table, "%s", text_at(connection, "state"));
		add_peer(&table, connection);
		table_add_bytes(&table, number_at(connection, "bytes_sent"));
		table_add_bytes(&table, number_at(connection, "bytes_received"));
		table_add(&table, "%lld/%lld", number_at(connection, "requests"),
		          number_at(connection, "request_depth"));
		table_add(&table, "%s%lld/%lld", flag_at(connection, "shared_receives") ? "SRQ " : "",
		          number_at(connection, "receives"), number_at(connection, "receive_depth"));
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
	table_add_headings(&table, (const char *[]){"Ended", "Peer", "Qualifier", "Path", "Why"});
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
		say(DOUBTFUL, "  Not shown: %s", error);
		putchar('\n');
	}
	return *error;
}

static void print_process(const json_t *process)
{
	const json_t *adapters = json_object_get(process, "adapters");
	say(BOLD, "Process %lld, %s", number_at(process, "pid"), text_at(process, "name"));
	say(DOUBTFUL, "%s", flag_at(process, "stopped") ? " (stopped)" : "");
	putchar('\n');
	for (size_t i = 0; i < json_array_size(adapters); i++)
		print_adapter(json_array_get(adapters, i));
	print_error(process);
}

static void print_daemon(const json_t *daemon)
{
	const json_t *counters = json_object_get(daemon, "counters"), *client;
	say(BOLD, "mpxyd at %s", text_at(daemon, "socket"));
	putchar('\n');
	if (print_error(daemon))
		return;
	say(PLAIN, "  Adapter %s; clients: %lld now, %lld refused and %lld expelled since the start",
	    text_at(counters, "adapter"), number_at(counters, "clients"),
	    number_at(counters, "clients_refused"), number_at(counters, "clients_expelled"));
	putchar('\n');
	struct table table = {"<>>>>>>", .indent = "    "};
	table_add_headings(&table, (const char *[]){"Client", "User", "Listeners", "Connections", "Sent",
	                                            "Received", "Pool stalls"});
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

void print_status(const json_t *processes, const json_t *daemon)
{
	size_t count = json_array_size(processes);
	for (size_t i = 0; i < count; i++) {
		print_process(json_array_get(processes, i));
		if (i + 1 < count || daemon)
			putchar('\n');
	}
	if (daemon)
		print_daemon(daemon);
	else if (!count)
		printf("None of your programs has an adapter of Dapple's open.\n");
}
