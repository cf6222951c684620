/* `dapple doctor`: its command line. */
#include "base/identity.h"
#include "base/number.h"
#include "cli/adapters.h"
#include "cli/commands.h"
#include "cli/doctor/checks.h"
#include "cli/doctor/cluster/venue.h"
#include "cli/locate.h"
#include "cli/meeting.h"
#include "cli/output.h"

#include <argp.h>
#include <string.h>

enum {
	OPTION_IA = 256,
	OPTION_JSON,
	OPTION_THOROUGH,
	OPTION_JOB,
	OPTION_RANK,
	OPTION_TIMEOUT,
	OPTION_LISTEN,
	OPTION_PEER,
	OPTION_PORT
};
enum { USUAL_TIMEOUT_S = 30, LONGEST_TIMEOUT_S = 86400, MOST_RANKS = 1 << 20 };

struct request {
	const char *ia_name, *program;
	bool json, thorough;

	const char *folder, *peer;
	bool listening;
	uint32_t rank, ranks, timeout_s, port; /* 0 unless given. */
};

static const struct argp_option options[] = {
	{"ia", OPTION_IA, "NAME",
         .doc = "The adapter that has to work (default: $DAPPLE_IA, or else one of each transport that this "
                "host has)"},
	{"thorough", OPTION_THOROUGH, .doc = "Also try on that adapter what differs between RDMA devices"},
	{"json", OPTION_JSON, .doc = "Print JSON"},
	{.doc = "Between hosts:"},
	{"job", OPTION_JOB, "FOLDER", .doc = "Under a launcher: meet the other ranks in this shared folder"},
	{"rank", OPTION_RANK, "N/COUNT", .doc = "This one's place, from 0, if the launcher does not tell"},
	{"listen", OPTION_LISTEN, .doc = "Wait for a doctor on another host"},
	{"peer", OPTION_PEER, "HOST", .doc = "Call the doctor that waits there"},
	{"port", OPTION_PORT, "NUMBER",
         .doc = "Where those two meet (default: 18516, or the last of DAPPLE_PORTS)"},
	{"timeout", OPTION_TIMEOUT, "SECONDS",
         .doc = "How long a rank may take to come or to answer (default: 30)"},
	{0},
};

static const char help[] =
	"Check this host, or a cluster, for what keeps DAT programs from working, and name the cure for each "
	"finding.\v"
	"It checks variables, RDMA ports, limits, sandboxing, networks, the key, dat.conf, the adapters and "
	"mpxyd, "
	"and ends "
	"with a real transfer. Given a PROGRAM, it also says which libdat2 that would load; the program is "
	"not run. Run the doctor as the same user and in the same job or container.\n"
	"\n"
	"With --job or --peer it instead calls from host to host, says by which path and how fast, and names "
	"the odd one out.\n"
	"\n"
	"The exit status is 1 if there is a problem, and 0 if there are only warnings.\n"
	"\n"
	"Examples:\n"
	"  dapple doctor\n"
	"  dapple doctor --ia ofa-v2-ib0 ./program\n"
	"  dapple doctor --thorough --ia dapple-cma-ib0 >report.txt\n"
	"  srun dapple doctor --job $HOME/doctor";

static bool involves_others(const struct request *request)
{
	return request->folder || request->peer || request->listening;
}

static void parse_place(struct request *request, const char *argument, const struct argp_state *state)
{
	const char *slash = strchr(argument, '/');
	OWNED_TEXT rank = format("%.*s", (int)strcspn(argument, "/"), argument);
	if (!slash || !number_parse(slash + 1, 10, 1, MOST_RANKS, &request->ranks) ||
	    !number_parse(rank, 10, 0, request->ranks - 1, &request->rank))
		argp_error(state, "--rank %s: give this rank and how many there are, as in 0/8", argument);
}

static void check_request(struct request *request, const struct argp_state *state)
{
	if (request->thorough && !request->ia_name)
		argp_error(state, "--thorough needs --ia; 'dapple info' lists the adapters");
	if (!!request->folder + !!request->peer + request->listening +
	            (request->thorough || request->program) >
	    1)
		argp_error(state,
		           "--job, --peer and --listen go alone, with no program and without --thorough");
	if (request->listening && request->json)
		argp_error(state, "give --json to the doctor with --peer, which has the report");
	if ((request->ranks && !request->folder) || (request->timeout_s && !involves_others(request)) ||
	    (request->port && !request->peer && !request->listening))
		argp_error(state, "--rank needs --job, --port needs --peer or --listen, and --timeout one of "
		                  "the three");
	if (request->folder && !request->ranks && !launcher_place(&request->rank, &request->ranks))
		argp_error(state, "no launcher has given this process a rank; start it with srun or mpirun, "
		                  "or give --rank");
	if (request->ranks > MOST_RANKS)
		argp_error(state, "a job has at most %d ranks", MOST_RANKS);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the type is argp's. */
static error_t parse(int key, char *argument, struct argp_state *state)
{
	struct request *request = state->input;
	switch (key) {
	case OPTION_IA:
		request->ia_name = adapter_argument(argument, state);
		return 0;
	case OPTION_JSON:
		request->json = true;
		return 0;
	case OPTION_THOROUGH:
		request->thorough = true;
		return 0;
	case OPTION_JOB:
		request->folder = argument;
		return 0;
	case OPTION_RANK:
		parse_place(request, argument, state);
		return 0;
	case OPTION_LISTEN:
		request->listening = true;
		return 0;
	case OPTION_PEER:
		request->peer = argument;
		return 0;
	case OPTION_PORT:
		if (!number_parse(argument, 10, 1, UINT16_MAX, &request->port))
			argp_error(state, "--port %s: give a number from 1 to %d", argument, UINT16_MAX);
		return 0;
	case OPTION_TIMEOUT:
		if (!number_parse(argument, 10, 1, LONGEST_TIMEOUT_S, &request->timeout_s))
			argp_error(state, "--timeout %s: give whole seconds, from 1 to %d", argument,
			           LONGEST_TIMEOUT_S);
		return 0;
	case ARGP_KEY_END:
		check_request(request, state);
		return 0;
	case ARGP_KEY_ARG:
		if (request->program)
			argp_error(state, "name one program, without its arguments");
		request->program = argument;
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

/* The others end with success, as a launcher would otherwise end rank 0 before it has reported. */
static int examine_cluster(const struct request *request, const char *ia_name)
{
	struct findings findings = {.json = request->json, .list = json_array()};
	uint32_t timeout_s = request->timeout_s ?: USUAL_TIMEOUT_S;
	uint16_t port = request->port ? (uint16_t)request->port : meeting_default_port();
	struct venue *venue =
		request->folder ? venue_in_folder(request->folder, request->rank, request->ranks, timeout_s)
		: request->peer ? venue_call(request->peer, port, timeout_s, &findings)
				: venue_listen(port, timeout_s);
	if (venue)
		check_cluster(&findings, venue, ia_name);
	if (!venue || venue->rank == 0)
		return findings_conclude(&findings);
	json_decref(findings.list);
	return EXIT_SUCCESS;
}

int doctor_main(int argc, char **argv)
{
	static const struct argp argp = {options, parse, "[PROGRAM]", .doc = help};
	struct request request = {0};
	if (argp_parse(&argp, argc, argv, 0, NULL, &request) != 0)
		return EXIT_FAILURE;
	OWNED_TEXT forced = take_forced_adapter();
	if (involves_others(&request))
		return examine_cluster(&request, request.ia_name ?: forced ?: "dapple");
	OWNED_TEXT folder = folder_of_loaded(LIBDAT);
	struct findings findings = {.json = request.json, .list = json_array()};

	find(&findings, FINE, "library", NULL, "Dapple " DAPPLE_VERSION ", with its libraries in %s", folder);
	check_host(&findings);
	check_network(&findings);
	bool has_key = check_key(&findings);
	json_auto_t *to_try = check_adapters(&findings, request.ia_name ? request.ia_name : forced, has_key);
	const char *first = json_string_value(json_array_get(to_try, 0));
	if (first && strcmp(first, "dapple") == 0)
		check_shared_memory(&findings);
	if (request.program)
		check_program(&findings, request.program);
	for (size_t i = 0; i < json_array_size(to_try); i++)
		check_transfer(&findings, json_string_value(json_array_get(to_try, i)));
	if (request.thorough && first)
		check_thoroughly(&findings, first);
	return findings_conclude(&findings);
}
