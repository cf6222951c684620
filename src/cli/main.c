/* The `dapple` command: picks a subcommand and hands it the rest of the line. */
#include "cli/commands.h"
#include "cli/output.h"

#include <argp.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>

const char *argp_program_version = "dapple " DAPPLE_VERSION;

static const struct command {
	const char *name;
	int (*main)(int argc, char **argv);
} commands[] = {
	{"run", run_main},       {"info", info_main},   {"doctor", doctor_main},
	{"status", status_main}, {"bench", bench_main}, {"key", key_main},
};

static const char help[] = "Tools for Dapple, a library for programs that use the DAT API (uDAPL 2.0).\v"
			   "Commands:\n"
			   "  run      Run an unmodified DAT program on Dapple\n"
			   "  info     List the adapters, and why any cannot be used\n"
			   "  doctor   Find what keeps a program from working, and name the cure\n"
			   "  status   Show the connections of running programs\n"
			   "  bench    Measure latency, message rate and bandwidth\n"
			   "  key      Show or renew the key that keeps TCP connections private\n"
			   "\n"
			   "Examples:\n"
			   "  dapple run ./program ARGUMENT...\n"
			   "  dapple doctor ./program\n"
			   "\n"
			   "'dapple COMMAND --help' describes one. The exit status is 0 on success, 1 on "
			   "failure and 2 for a wrong command line.";

static int run(const struct command *command, int argc, char **argv)
{
	static char title[32];
	(void)snprintf(title, sizeof title, "dapple %s", command->name);
	argv[0] = title;
	return command->main(argc, argv);
}

static error_t parse(int key, char *argument, struct argp_state *state)
{
	if (key == ARGP_KEY_NO_ARGS)
		argp_error(state, "name a command");
	if (key != ARGP_KEY_ARG)
		return ARGP_ERR_UNKNOWN;

	for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
		if (strcmp(argument, commands[i].name) == 0) {
			int first = state->next - 1;
			*(int *)state->input = run(&commands[i], state->argc - first, state->argv + first);
			state->next = state->argc;
			return 0;
		}
	}
	argp_error(state, "there is no command '%s'", argument);
	return EINVAL;
}

int main(int argc, char **argv)
{
	static const struct argp argp = {.parser = parse, .args_doc = "COMMAND [ARGUMENT...]", .doc = help};
	int status = EXIT_FAILURE;
	output_start();
	argp_err_exit_status = EXIT_USAGE;
	argp_parse(&argp, argc, argv, ARGP_IN_ORDER, NULL, &status);
	if (fflush(stdout) != 0 || ferror(stdout))
		errx(EXIT_FAILURE, "cannot write to standard output");
	return status;
}
