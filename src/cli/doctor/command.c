/* `dapple doctor`: its command line. */
#include "cli/adapters.h"
#include "cli/commands.h"
#include "cli/doctor/checks.h"
#include "cli/locate.h"
#include "cli/output.h"

#include <argp.h>
#include <string.h>

enum { OPTION_IA = 256, OPTION_JSON, OPTION_THOROUGH };

struct request {
	const char *ia_name, *program;
	bool json, thorough;
};

static const struct argp_option options[] = {
	{"ia", OPTION_IA, "NAME",
         .doc = "The adapter that has to work (default: $DAPPLE_IA, or else one of each transport that this "
                "host has)"},
	{"thorough", OPTION_THOROUGH, .doc = "Also try on that adapter what differs between RDMA devices"},
	{"json", OPTION_JSON, .doc = "Print JSON"},
	{0},
};

static const char help[] =
	"Check this host for what keeps DAT programs from working, and name the cure for each finding.\v"
	"It checks variables, RDMA ports, limits, sandboxing, networks, the key, dat.conf, the adapters and "
	"mpxyd, "
	"and ends "
	"with a real transfer. Given a PROGRAM, it also says which libdat2 that would load; the program is "
	"not run. Run the doctor as the same user and in the same job or container.\n"
	"\n"
	"The exit status is 1 if there is a problem, and 0 if there are only warnings.\n"
	"\n"
	"Examples:\n"
	"  dapple doctor\n"
	"  dapple doctor --ia ofa-v2-ib0 ./program\n"
	"  dapple doctor --thorough --ia dapple-cma-ib0 >report.txt";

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
	case ARGP_KEY_END:
		if (request->thorough && !request->ia_name)
			argp_error(state, "--thorough needs --ia; 'dapple info' lists the adapters");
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

int doctor_main(int argc, char **argv)
{
	static const struct argp argp = {options, parse, "[PROGRAM]", .doc = help};
	struct request request = {0};
	if (argp_parse(&argp, argc, argv, 0, NULL, &request) != 0)
		return EXIT_FAILURE;
	OWNED_TEXT forced = take_forced_adapter();
	OWNED_TEXT folder = own_library_folder();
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
