/* `dapple status`: its command line, and which processes it looks at. */
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/status/status.h"

#include <argp.h>
#include <ctype.h>
#include <dirent.h>
#include <err.h>
#include <string.h>

enum { OPTION_JSON = 256 };

struct request {
	pid_t process; /* 0 for all. */
	bool json;
};

static const struct argp_option options[] = {
	{"json", OPTION_JSON, .doc = "Print JSON"},
	{0},
};

static const char help[] =
	"Show the connections of your running DAT programs and of mpxyd, and why the last ones ended.\v"
	"Programs need no preparation, and may be busy, hung or stopped. Only root sees those of other "
	"users.\n"
	"\n"
	"Columns:\n"
	"  Qualifier   The listener's: 'its' if this side called, 'our' if the peer did\n"
	"  Path        The transport in use: shm, tcp, cma, scm, ucm or mcm\n"
	"  Sent        Bytes of the sends and RDMA writes that this side has posted\n"
	"  Received    Bytes of completed receives, and of this side's RDMA reads\n"
	"  Requests    Posted and not complete, of how many the endpoint allows\n"
	"  Receives    The same for receives\n"
	"\n"
	"The exit status is 1 if PID, or any program that uses Dapple, cannot be shown.\n"
	"\n"
	"Examples:\n"
	"  dapple status\n"
	"  watch dapple status 4711";

/* 0 unless the whole text is one. */
static pid_t parse_pid(const char *text)
{
	char *end;
	unsigned long long number = strtoull(text, &end, 10);
	return isdigit((unsigned char)*text) && !*end && number <= INT_MAX ? (pid_t)number : 0;
}

static error_t parse(int key, char *argument, struct argp_state *state)
{
	struct request *request = state->input;
	switch (key) {
	case OPTION_JSON:
		request->json = true;
		return 0;
	case ARGP_KEY_ARG:
		if (request->process || !(request->process = parse_pid(argument)))
			argp_error(state, "%s: give one process ID, or none for all", argument);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const char *explain(int error)
{
	switch (error) {
	case 0:
		return NULL;
	case ESRCH:
		return "there is no such process";
	case ENOENT:
		return "it has no adapter of Dapple's open; 'dapple doctor PROGRAM' says which library a "
		       "program loads";
	case EACCES:
		return "it is another user's, or not dumpable; ask as its user or as root";
	case EPERM:
		return "its limit on file size (ulimit -f) is too low, and the kernel keeps its memory "
		       "private "
		       "(kernel.yama.ptrace_scope); ask as root";
	default:
		return "it runs another version of Dapple; use the dapple command that came with that";
	}
}

/* /proc/PID/stat starts "PID (NAME) STATE", and the name can hold anything. */
static json_t *identify(pid_t pid)
{
	char text[256] = "";
	OWNED_TEXT path = format("/proc/%d/stat", pid);
	FILE *file = fopen(path, "re");
	if (file) {
		text[fread(text, 1, sizeof text - 1, file)] = '\0';
		(void)fclose(file);
	}
	char *start = strchr(text, '('), *end = strrchr(text, ')');
	bool known = start && end && end[1];
	if (known)
		*end = '\0';
	return json_pack("{si so sb}", "pid", pid, "name", json_text(known ? start + 1 : ""), "stopped",
	                 known && tolower(end[2]) == 't');
}

/* Adds the process to the array if it uses Dapple. Returns an errno. */
static int look_at(pid_t pid, json_t *processes)
{
	json_auto_t *adapters = json_array();
	int error = read_adapters(pid, adapters);
	if (error == ESRCH || error == ENOENT || error == EACCES)
		return error;
	json_t *process = identify(pid);
	json_merge(process, json_pack("{sO so}", "adapters", adapters, "error", json_text(explain(error))));
	json_array_append_new(processes, process);
	return error;
}

/* Returns whether all that use Dapple could be read. */
static bool look_at_all(json_t *processes)
{
	DIR *folder = opendir("/proc");
	if (!folder)
		err(EXIT_FAILURE, "cannot list /proc");
	bool complete = true;
	for (const struct dirent *entry; (entry = readdir(folder));) {
		pid_t pid = parse_pid(entry->d_name);
		int error = pid ? look_at(pid, processes) : ESRCH;
		complete &= error != EPERM && error != EPROTO;
	}
	closedir(folder);
	return complete;
}

int status_main(int argc, char **argv)
{
	static const struct argp argp = {options, parse, "[PID]", .doc = help};
	struct request request = {0};
	if (argp_parse(&argp, argc, argv, 0, NULL, &request) != 0)
		return EXIT_FAILURE;
	json_auto_t *processes = json_array(), *daemon = NULL;
	bool complete;
	if (request.process) {
		int error = look_at(request.process, processes);
		if (!json_array_size(processes)) {
			warnx("cannot show process %d: %s", request.process, explain(error));
			return EXIT_FAILURE;
		}
		complete = !error;
		if (strcmp(text_at(json_array_get(processes, 0), "name"), "mpxyd") == 0)
			daemon = read_daemon();
		if (number_at(daemon, "pid") != request.process) {
			json_decref(daemon);
			daemon = NULL;
		}
	} else {
		complete = look_at_all(processes);
		daemon = read_daemon();
	}
	if (request.json)
		print_json(json_pack("{ss sO sO?}", "version", DAPPLE_VERSION, "processes", processes,
		                     "mpxyd", daemon));
	else
		print_status(processes, daemon);
	return complete ? EXIT_SUCCESS : EXIT_FAILURE;
}
