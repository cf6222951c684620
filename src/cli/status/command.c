/* `dapple status`: its command line, and watching. */
#include "base/number.h"
#include "base/os/clock.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/status/status.h"

#include <argp.h>
#include <err.h>
#include <sys/param.h>
#include <unistd.h>

enum { OPTION_JSON = 256, OPTION_PROMETHEUS, OPTION_WATCH, USUAL_PERIOD_S = 2 };

struct request {
	pid_t process; /* 0 for all. */
	bool json, prometheus;
	uint64_t period_ns; /* 0 for once. */
};

static const struct argp_option options[] = {
	{"watch", OPTION_WATCH, "SECONDS", OPTION_ARG_OPTIONAL,
         .doc = "Refresh every 2 s or SECONDS, with rates"},
	{"json", OPTION_JSON, .doc = "Print JSON"},
	{"prometheus", OPTION_PROMETHEUS, .doc = "Print metrics, for node_exporter's textfile collector"},
	{0},
};

static const char help[] =
	"Show the connections of your running DAT programs and of mpxyd, and why the last ones ended.\v"
	"Programs need no preparation, and may be busy, hung or stopped. Only root sees those of other "
	"users.\n"
	"\n"
	"Columns:\n"
	"  Qualifier   The listener's: 'its' if this side called, 'our' if the peer did\n"
	"  Path        The transport in use, such as shm, tcp or cma\n"
	"  Sent        Bytes of sends and RDMA writes, and of the peer's reads\n"
	"  Received    Bytes of receives and RDMA reads, and of the peer's writes\n"
	"  Requests    Posted and not complete, of how many the endpoint allows\n"
	"  Receives    The same for receives\n"
	"  Heard       On TCP: how long ago the peer's host was last heard\n"
	"  RTT         The round-trip time\n"
	"  Resent      Segments that were sent again\n"
	"\n"
	"The exit status is 1 if PID, or any program that uses Dapple, cannot be shown.\n"
	"\n"
	"Examples:\n"
	"  dapple status\n"
	"  dapple status --watch 4711";

static error_t parse(int key, char *argument, struct argp_state *state)
{
	struct request *request = state->input;
	switch (key) {
	case OPTION_JSON:
		request->json = true;
		return 0;
	case OPTION_PROMETHEUS:
		request->prometheus = true;
		return 0;
	case OPTION_WATCH:
		request->period_ns = USUAL_PERIOD_S * NS_PER_S;
		if (argument && !seconds_parse(argument, 0.1, 86400, &request->period_ns))
			argp_error(state, "--watch=%s: give seconds, from 0.1 to 86400", argument);
		return 0;
	case ARGP_KEY_ARG:
		if (request->process || !(request->process = parse_pid(argument)))
			argp_error(state, "%s: give one process ID, or none for all", argument);
		return 0;
	case ARGP_KEY_END:
		if (request->prometheus && (request->json || request->period_ns))
			argp_error(state, "--prometheus goes with neither --json nor --watch");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

/* The connections of two reports, each by process, adapter and id. */
struct samples {
	json_t *earlier, *present;
	double seconds; /* Between them. */
};

/* Null if there is no earlier count, or the program has reset it. */
static json_t *rate_of(const json_t *earlier, const json_t *present, const char *key, double seconds)
{
	json_int_t bytes = number_at(present, key) - number_at(earlier, key);
	return earlier && bytes >= 0 ? json_real((double)bytes / seconds) : json_null();
}

static void add_rates(const json_t *process, const json_t *adapter, json_t *connection, void *argument)
{
	struct samples *samples = argument;
	OWNED_TEXT key = format("%lld %lld %s", number_at(process, "pid"), number_at(connection, "id"),
	                        text_at(adapter, "name"));
	const json_t *earlier = json_object_get(samples->earlier, key);
	json_merge(connection,
	           json_pack("{so so}", "sent_per_s",
	                     rate_of(earlier, connection, "bytes_sent", samples->seconds), "received_per_s",
	                     rate_of(earlier, connection, "bytes_received", samples->seconds)));
	json_object_set(samples->present, key, connection);
}

static void show(const struct request *request, json_t *report)
{
	if (request->prometheus)
		print_metrics(report);
	else if (request->json)
		print_json(json_incref(report));
	else
		print_status(report);
}

static void begin_frame(void)
{
	char clock[16];
	time_t now = time(NULL);
	(void)strftime(clock, sizeof clock, "%T", localtime_r(&now, &(struct tm){0}));
	printf("%s", is_screen() ? "\033[H\033[2J" : "\n");
	say(FAINT, "At %s\n", clock);
}

/* Until the process has gone, or nobody reads any more. Takes the first report. */
static void watch(const struct request *request, json_t *report)
{
	struct samples samples = {0};
	uint64_t then = now_ns();
	while (report) {
		samples.present = json_object();
		visit_connections(report, add_rates, &samples);
		json_decref(samples.earlier);
		samples.earlier = samples.present;
		if (!request->json)
			begin_frame();
		show(request, report);
		json_decref(report);
		if (fflush(stdout) != 0)
			break;
		struct timespec due = timespec_of(then + request->period_ns);
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
		report = gather_status(request->process, &(bool){false}, &(const char *){NULL});
		uint64_t now = now_ns();
		samples.seconds = (double)MAX(now - then, 1) / 1e9;
		then = now;
	}
	json_decref(samples.earlier);
}

int status_main(int argc, char **argv)
{
	static const struct argp argp = {options, parse, "[PID]", .doc = help};
	struct request request = {0};
	if (argp_parse(&argp, argc, argv, 0, NULL, &request) != 0)
		return EXIT_FAILURE;
	bool complete;
	const char *cause;
	json_t *report = gather_status(request.process, &complete, &cause);
	if (!report) {
		warnx("cannot show process %d: %s", request.process, cause);
		return EXIT_FAILURE;
	}
	if (request.period_ns) {
		watch(&request, report);
	} else {
		show(&request, report);
		json_decref(report);
	}
	return complete ? EXIT_SUCCESS : EXIT_FAILURE;
}
