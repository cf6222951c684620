/* `dapple bench`: its command line, and the run that this asks for. */
#include "base/number.h"
#include "base/os/clock.h"
#include "cli/adapters.h"
#include "cli/bench/endpoint.h"
#include "cli/bench/remote.h"
#include "cli/bench/report.h"
#include "cli/commands.h"
#include "cli/meeting.h"
#include "cli/output.h"

#include <argp.h>
#include <ctype.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SIZES = 64, SMALL_SIZE = 8, LARGE_SIZE = 1 << 20 };
enum {
	OPTION_IA = 256,
	OPTION_SERVER,
	OPTION_BIND,
	OPTION_PORT,
	OPTION_CONNECT, /* From here on, they are not for a server. */
	OPTION_CPUS,
	OPTION_SIZES,
	OPTION_TIME,
	OPTION_WAIT,
	OPTION_MEM_ALLOC,
	OPTION_SECOND_ENV,
	OPTION_JSON
};

struct request {
	struct conditions conditions;
	bool json;
	bool server, shapes_the_run; /* Only a client may do that. */
	const char *bind, *connect;
	bool port_given;
	uint32_t port;
	char *second_variable; /* NAME=VALUE */
	bool any_named, named[TEST_COUNT];
	size_t size_count;
	uint32_t sizes[MOST_SIZES];
};

static const struct argp_option options[] = {
	{"ia", OPTION_IA, "NAME", .doc = "The adapter to measure (default: $DAPPLE_IA, or else dapple)"},
	{"cpus", OPTION_CPUS, "A,B", .doc = "Pin the two processes to these CPUs"},
	{"sizes", OPTION_SIZES, "LIST",
         .doc = "Message sizes in bytes, or with K, M or G for powers of 1024 (default: 8, and for streams "
                "8,1M)"},
	{"time", OPTION_TIME, "SECONDS", .doc = "How long to measure each test at each size (default: 0.25)"},
	{"wait", OPTION_WAIT, .doc = "Block in dat_evd_wait for completions instead of polling"},
	{"mem-alloc", OPTION_MEM_ALLOC, .doc = "Take the buffers from dapple_mem_alloc instead of the heap"},
	{"second-env", OPTION_SECOND_ENV, "NAME=VALUE", .doc = "Set a variable in the second process alone"},
	{"json", OPTION_JSON, .doc = "Print JSON instead of a table"},
	{.doc = "Between two hosts:"},
	{"server", OPTION_SERVER, .doc = "Wait for one client, and run the tests that it asks for"},
	{"connect", OPTION_CONNECT, "HOST", .doc = "Be that client. With --cpus, the server runs on B"},
	{"port", OPTION_PORT, "NUMBER",
         .doc = "The TCP port where they meet (default: 18516; a server takes 0 to mean any)"},
	{"bind", OPTION_BIND, "ADDRESS", .doc = "The only address on which the server waits"},
	{0},
};

static const char help[] = "Measure an adapter through the DAT API, between two processes or two hosts.\v"
			   "Tests (default: all):\n"
			   "  send-latency          Half a round trip of sends\n"
			   "  write-latency         Half a round trip of RDMA writes; targets poll an EVD\n"
			   "  write-watch-latency   The same, but targets only watch their memory\n"
			   "  read-latency          One whole RDMA read\n"
			   "  send-stream           Message rate and bandwidth of sends, 64 in flight\n"
			   "  write-stream          The same for RDMA writes\n"
			   "  read-stream           The same for RDMA reads\n"
			   "\n"
			   "Examples:\n"
			   "  dapple bench\n"
			   "  dapple bench --ia dapple-shm --cpus 0,1 --sizes 8,4K,1M send-stream\n"
			   "  dapple bench --wait --json send-latency\n"
			   "  dapple bench --server                 # on node1\n"
			   "  dapple bench --connect node1          # on node2";

/* Reads the digits at *text and moves past them. Without any, the result is too large for every use. */
static unsigned long long take_number(char **text)
{
	return isdigit((unsigned char)**text) ? strtoull(*text, text, 10) : ULLONG_MAX;
}

static bool parse_cpus(char *text, int cpus[2])
{
	for (int i = 0; i < 2; i++) {
		unsigned long long cpu = take_number(&text);
		if (cpu >= CPU_SETSIZE || *text++ != (i == 0 ? ',' : '\0'))
			return false;
		cpus[i] = (int)cpu;
	}
	return true;
}

static bool parse_sizes(char *text, struct request *request)
{
	static const char units[] = "KMG";
	for (request->size_count = 0; request->size_count < MOST_SIZES; text++) {
		unsigned long long number = take_number(&text);
		const char *unit = *text ? strchr(units, toupper((unsigned char)*text)) : NULL;
		long shift = unit ? 10 * (unit - units + 1) : 0;
		text += unit != NULL;
		if (number == 0 || number > (unsigned)LARGEST_SIZE >> shift)
			return false;
		request->sizes[request->size_count++] = (uint32_t)(number << shift);
		if (*text != ',')
			return *text == '\0';
	}
	return false;
}

static void check_roles(const struct request *request, const struct argp_state *state)
{
	if (request->server && request->shapes_the_run)
		argp_error(state, "--server takes only --ia, --port and --bind; give the rest to the client");
	if (request->bind && !request->server)
		argp_error(state, "--bind needs --server");
	if (request->port_given && !request->server && !request->connect)
		argp_error(state, "--port needs --server or --connect");
	if (request->second_variable && request->connect)
		argp_error(state, "--second-env cannot reach a server; set the variable there");
}

static bool parse_test(const char *name, struct request *request)
{
	for (size_t i = 0; i < TEST_COUNT; i++)
		if (strcmp(name, tests[i].name) == 0)
			return request->any_named = request->named[i] = true;
	return false;
}

static error_t parse(int key, char *argument, struct argp_state *state)
{
	struct request *request = state->input;
	request->shapes_the_run |= key == ARGP_KEY_ARG || (key >= OPTION_CONNECT && key <= OPTION_JSON);
	switch (key) {
	case OPTION_SERVER:
		request->server = true;
		return 0;
	case OPTION_BIND:
		request->bind = argument;
		return 0;
	case OPTION_PORT:
		request->port_given = true;
		if (!number_parse(argument, 10, 0, UINT16_MAX, &request->port))
			argp_error(state, "--port %s: give a number from 0 to 65535", argument);
		return 0;
	case OPTION_CONNECT:
		request->connect = argument;
		return 0;
	case OPTION_IA:
		request->conditions.ia_name = adapter_argument(argument, state);
		return 0;
	case OPTION_CPUS:
		if (!parse_cpus(argument, request->conditions.cpus))
			argp_error(state, "--cpus %s: give two CPU numbers, such as 0,1", argument);
		return 0;
	case OPTION_SIZES:
		if (!parse_sizes(argument, request))
			argp_error(state, "--sizes %s: give up to %d sizes from 1 to 1G, such as 8,4K,1M",
			           argument, MOST_SIZES);
		return 0;
	case OPTION_TIME:
		if (!seconds_parse(argument, 0.001, 3600, &request->conditions.duration_ns))
			argp_error(state, "--time %s: give a number of seconds from 0.001 to 3600", argument);
		return 0;
	case OPTION_WAIT:
		request->conditions.blocking = true;
		return 0;
	case OPTION_MEM_ALLOC:
		request->conditions.mem_alloc = true;
		return 0;
	case OPTION_SECOND_ENV:
		if (request->second_variable || *argument == '=' || !strchr(argument, '='))
			argp_error(state, "--second-env %s: give one NAME=VALUE", argument);
		request->second_variable = argument;
		return 0;
	case OPTION_JSON:
		request->json = true;
		return 0;
	case ARGP_KEY_ARG:
		if (!parse_test(argument, request))
			argp_error(state, "there is no test '%s'", argument);
		return 0;
	case ARGP_KEY_END:
		check_roles(request, state);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

/* Returns how many measurements the request asks for. */
static size_t plan(const struct request *request, struct measurement *measurements)
{
	size_t count = 0;
	for (size_t i = 0; i < TEST_COUNT; i++) {
		if (request->any_named && !request->named[i])
			continue;
		for (size_t j = 0; j < request->size_count; j++)
			measurements[count++] = (struct measurement){&tests[i], .size = request->sizes[j]};
		if (request->size_count == 0)
			measurements[count++] = (struct measurement){&tests[i], .size = SMALL_SIZE};
		if (request->size_count == 0 && tests[i].stream)
			measurements[count++] = (struct measurement){&tests[i], .size = LARGE_SIZE};
	}
	return count;
}

static void lead_run(const struct request *request, const struct partner *partner)
{
	const struct conditions *conditions = &request->conditions;
	struct measurement measurements[TEST_COUNT * MOST_SIZES];
	size_t count = plan(request, measurements);
	for (size_t i = 0; i < count; i++) {
		report_progress(&measurements[i], i, count);
		measure(&measurements[i], conditions, partner);
		wipe_progress();
		if (request->json)
			continue;
		if (i == 0)
			report_heading(conditions, partner);
		report_row(&measurements[i]);
	}
	dismiss(partner);
	if (request->json)
		report_json(conditions, partner, measurements, count);
}

static void serve(const struct request *request)
{
	const char *ia_name = request->conditions.ia_name;
	MUST(dat_ia_close, open_adapter(ia_name),
	     DAT_CLOSE_ABRUPT_FLAG); /* Fail before anyone waits for us. */
	struct partner partner = remote_accept(request->bind, (uint16_t)request->port, ia_name);
	report_client(&partner);
	follow_orders(ia_name, &partner, report_serving);
	partner_leave(&partner);
}

int bench_main(int argc, char **argv)
{
	static const struct argp argp = {options, parse, "[TEST...]", .doc = help};
	OWNED_TEXT forced = take_forced_adapter();
	struct request request = {.conditions = {.ia_name = forced ? forced : "dapple",
	                                         .cpus = {UNPINNED, UNPINNED},
	                                         .duration_ns = NS_PER_S / 4},
	                          .port = meeting_default_port()};
	struct conditions *conditions = &request.conditions;
	if (argp_parse(&argp, argc, argv, 0, NULL, &request) != 0)
		return EXIT_FAILURE;

	if (request.server) {
		serve(&request);
		return EXIT_SUCCESS;
	}
	struct partner partner = request.connect ? remote_connect(request.connect, (uint16_t)request.port,
	                                                          conditions->ia_name, conditions->cpus)
	                                         : partner_fork(conditions->cpus[0], conditions->cpus[1]);
	if (partner.leading) {
		lead_run(&request, &partner);
		return EXIT_SUCCESS;
	}
	if (request.second_variable && putenv(request.second_variable) != 0)
		return EXIT_FAILURE;
	follow_orders(conditions->ia_name, &partner, NULL);
	return EXIT_SUCCESS;
}
