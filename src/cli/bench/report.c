#include "cli/bench/report.h"

#include "base/os/clock.h"
#include "cli/output.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

enum { KIB = 1 << 10, MIB = 1 << 20 };

static double seconds(const struct measurement *measurement)
{
	return (double)measurement->elapsed_ns / (double)NS_PER_S;
}

static double messages_per_s(const struct measurement *measurement)
{
	return (double)measurement->operations / seconds(measurement);
}

static double mib_per_s(const struct measurement *measurement)
{
	return messages_per_s(measurement) * measurement->size / MIB;
}

static double latency_us(const struct measurement *measurement)
{
	return 1e6 / messages_per_s(measurement);
}

static const char *size_text(uint32_t size)
{
	static char text[16];
	if (size % MIB == 0)
		(void)snprintf(text, sizeof text, "%" PRIu32 " MiB", size / MIB);
	else if (size % KIB == 0)
		(void)snprintf(text, sizeof text, "%" PRIu32 " KiB", size / KIB);
	else
		(void)snprintf(text, sizeof text, "%" PRIu32 " B", size);
	return text;
}

void report_heading(const struct conditions *conditions, const struct partner *partner)
{
	printf("Adapter %s", conditions->ia_name);
	if (*partner->host)
		say(PLAIN, " to %s on %s", partner->ia_name, partner->host);
	printf(", %s, ", conditions->blocking ? "waiting" : "polling");
	if (conditions->mem_alloc)
		printf("memory from dapple_mem_alloc, ");
	if (conditions->cpus[0] == UNPINNED)
		printf("not pinned\n\n");
	else
		printf("on CPUs %d and %d\n\n", conditions->cpus[0], conditions->cpus[1]);
	printf("%-19s %12s %12s %12s %12s\n", "Test", "Size", "Latency, us", "Messages/s", "MiB/s");
}

void report_row(const struct measurement *measurement)
{
	printf("%-19s %12s", measurement->test->name, size_text(measurement->size));
	if (measurement->test->stream)
		printf(" %12s %12.0f %12.1f\n", "", messages_per_s(measurement), mib_per_s(measurement));
	else
		printf(" %12.3f\n", latency_us(measurement));
	(void)fflush(stdout);
}

static json_t *result_json(const struct measurement *measurement)
{
	json_t *result = json_pack("{ss sI sI sf}", "test", measurement->test->name, "size",
	                           (json_int_t)measurement->size, "operations",
	                           (json_int_t)measurement->operations, "seconds", seconds(measurement));
	if (measurement->test->stream) {
		json_object_set_new(result, "messages_per_s", json_real(messages_per_s(measurement)));
		json_object_set_new(result, "mib_per_s", json_real(mib_per_s(measurement)));
	} else {
		json_object_set_new(result, "latency_us", json_real(latency_us(measurement)));
	}
	return result;
}

void report_json(const struct conditions *conditions, const struct partner *partner,
                 const struct measurement *measurements, size_t count)
{
	const int *cpus = conditions->cpus;
	json_t *pinned = cpus[0] == UNPINNED ? NULL : json_pack("[ii]", cpus[0], cpus[1]);
	json_t *server = NULL, *results = json_array();
	if (*partner->host)
		server = json_pack("{ss so}", "address", partner->host, "ia", json_text(partner->ia_name));
	for (size_t i = 0; i < count; i++)
		json_array_append_new(results, result_json(&measurements[i]));
	print_json(json_pack("{ss so so? sb sb so? so}", "version", DAPPLE_VERSION, "ia",
	                     json_text(conditions->ia_name), "server", server, "mem_alloc",
	                     conditions->mem_alloc, "wait", conditions->blocking, "cpus", pinned, "results",
	                     results));
}

void report_progress(const struct measurement *measurement, size_t done, size_t count)
{
	if (isatty(STDERR_FILENO))
		(void)fprintf(stderr, "[%zu/%zu] %s, %s ... ", done + 1, count, measurement->test->name,
		              size_text(measurement->size));
}

void wipe_progress(void)
{
	if (isatty(STDERR_FILENO))
		(void)fprintf(stderr, "\r%60s\r", "");
}

void report_client(const struct partner *partner)
{
	say(PLAIN, "Serving the adapter %s on %s, which prints the results\n", partner->ia_name,
	    partner->host);
	(void)fflush(stdout);
}

void report_serving(const struct measurement *measurement)
{
	printf("  %s, %s\n", measurement->test->name, size_text(measurement->size));
	(void)fflush(stdout);
}
