/* `dapple run`: becomes the program, so its signals, descriptors and exit status are simply its own. */
#include "base/log.h"
#include "base/settings.h"
#include "cli/adapters.h"
#include "cli/binary.h"
#include "cli/commands.h"
#include "cli/locate.h"
#include "cli/output.h"

#include <argp.h>
#include <err.h>
#include <string.h>
#include <unistd.h>

enum { OPTION_IA = 256, OPTION_OWN_IA };
enum { EXIT_CANNOT_PREPARE = 125, EXIT_CANNOT_EXECUTE = 126, EXIT_NOT_FOUND = 127 }; /* As env(1) has them. */

struct request {
	const char *ia_name;
	bool own_ia;
	char **words;
};

static const struct argp_option options[] = {
	{"ia", OPTION_IA, "NAME",
         .doc = "The adapter that the program gets, whatever it asks for (default: $DAPPLE_IA, or else "
                "dapple)"},
	{"own-ia", OPTION_OWN_IA, .doc = "Let the program choose its adapter, as from dat.conf"},
	{0},
};

static const char help[] =
	"Run an unmodified DAT program on Dapple, in place of the library that it was built with.\v"
	"The adapter 'dapple' uses shared memory within a host and TCP between hosts; 'dapple info' lists "
	"the others. Programs that PROGRAM starts run on Dapple too.\n"
	"\n"
	"The exit status is the program's: 127 if there is none of that name, and 126 if it cannot be "
	"executed.\n"
	"\n"
	"Examples:\n"
	"  dapple run ./server --its-option\n"
	"  dapple run --ia dapple-tcp-eth1 ./client node1";

/* NOLINTNEXTLINE(readability-non-const-parameter): the type is argp's. */
static error_t parse(int key, char *argument, struct argp_state *state)
{
	struct request *request = state->input;
	switch (key) {
	case OPTION_IA:
		request->ia_name = adapter_argument(argument, state);
		return 0;
	case OPTION_OWN_IA:
		request->own_ia = true;
		return 0;
	case ARGP_KEY_ARG:
		if (request->own_ia && request->ia_name)
			argp_error(state, "give --ia or --own-ia, not both");
		request->words = state->argv + state->next - 1;
		state->next = state->argc;
		return 0;
	case ARGP_KEY_NO_ARGS:
		argp_error(state, "name a program");
		return EINVAL;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static void set(const char *variable, const char *value)
{
	if (setenv(variable, value, true) != 0)
		err(EXIT_CANNOT_PREPARE, "cannot set %s", variable);
}

static void prepend(const char *variable, const char *item)
{
	const char *old = secure_getenv(variable);
	OWNED_TEXT value = old && *old ? format("%s:%s", item, old) : format("%s", item);
	set(variable, value);
}

static void preload(const char *folder, const char *library)
{
	/* A space would part the path in two. A bare name still holds against scripts, if not an RPATH. */
	OWNED_TEXT path = strchr(folder, ' ') ? format("%s", library) : format("%s/%s", folder, library);
	prepend("LD_PRELOAD", path);
}

/*
 * Preloading wins over a program's RPATH and over a wrapper script's LD_LIBRARY_PATH. The search path is
 * for the providers that dat.conf names, and for programs that open libdat2.so themselves.
 * Symbol versions tell the two libraries apart. A reference that has none gets the one that comes first.
 */
static void put_libraries_first(bool prefer_1_2)
{
	OWNED_TEXT folder = folder_of_loaded(LIBDAT);
	OWNED_TEXT system_folder = folder_of_loaded(LIBC_SO);
	if (strpbrk(folder, ":;"))
		errx(EXIT_CANNOT_PREPARE,
		     "the loader cannot be told of %s; install Dapple where the path has no : or ;",
		     printable(folder));
	if (strcmp(folder, system_folder) != 0) /* That one would hide the user's own libraries. */
		prepend("LD_LIBRARY_PATH", folder);
	preload(folder, prefer_1_2 ? LIBDAT : LIBDAT_1_2);
	preload(folder, prefer_1_2 ? LIBDAT_1_2 : LIBDAT);
	prepend("ASAN_OPTIONS", "verify_asan_link_order=0"); /* Or a sanitized program refuses any preload. */
}

/* An obstacle draws only a warning: the program may be there to start the real one. */
static void prepare_for(const char *name, const char *shown)
{
	OWNED_TEXT path = find_program(name);
	struct binary program = binary_read(path ? path : "");
	put_libraries_first(json_object_get(program.needed, LIBDAT_1_2));
	const char *obstacle = binary_obstacle(&program);
	if (obstacle)
		warnx("warning: %s %s", shown, obstacle);
	binary_free(&program);
}

static int explain_failure(const char *name, const char *shown, int error)
{
	OWNED_TEXT path = find_program(name);
	if (error != ENOENT)
		warnx("cannot execute %s: %s", shown, strerror(error));
	else if (path)
		warnx("cannot execute %s: the loader or interpreter that it names is missing", shown);
	else if (!strchr(name, '/') && access(name, X_OK) == 0)
		warnx("there is no program %s in PATH; for the one in this folder, write ./%s", shown, shown);
	else
		warnx("there is no program %s", shown);
	return error == ENOENT && !path ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
}

int run_main(int argc, char **argv)
{
	static const struct argp argp = {options, parse, "PROGRAM [ARGUMENT...]", .doc = help};
	struct request request = {0};
	if (argp_parse(&argp, argc, argv, ARGP_IN_ORDER, NULL, &request) != 0)
		return EXIT_CANNOT_PREPARE;
	/* A launcher merges the lines of all ranks. This is what err() and warn() start theirs with. */
	static char origin[LOG_ORIGIN_SIZE];
	program_invocation_short_name = log_origin(origin);
	if (request.own_ia)
		unsetenv("DAPPLE_IA");
	else if (request.ia_name || !setting_text(SETTING_IA))
		set("DAPPLE_IA", request.ia_name ? request.ia_name : "dapple");

	const char *name = request.words[0];
	OWNED_TEXT shown = printable(name);
	prepare_for(name, shown);
	execvp(name, request.words);
	return explain_failure(name, shown, errno);
}
