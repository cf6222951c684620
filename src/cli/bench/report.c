#include "cli/bench/report.h"

#include "base/clock.h"

#include <inttypes.h>
#include <stdio.h>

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

void report_heading(const struct conditions *conditions)
{
	printf("Adapter %s, %s, ", conditions->ia_name, conditions->blocking ? "waiting" : "polling");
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
	uint32_t size = measurement->size;
	printf("%-19s ", measurement->test->name);
	if (size % MIB == 0)
		printf("%8" PRIu32 " MiB", size / MIB);
	else if (size % KIB == 0)
		printf("%8" PRIu32 " KiB", size / KIB);
	else
		printf("%10" PRIu32 " B", size);

	if (measurement->test->stream)
		printf(" %12s %12.0f %12.1f\n", "", messages_per_s(measurement), mib_per_s(measurement));
	else
		printf(" %12.3f\n", latency_us(measurement));
	(void)fflush(stdout);
}

static void print_json_string(const char *text)
{
	putchar('"');
	for (const unsigned char *c = (const unsigned char *)text; *c; c++)
		printf(*c < ' ' || *c == '"' || *c == '\\' ? "\\u%04x" : "%c", *c);
	putchar('"');
}

static void print_json_result(const struct measurement *measurement)
{
	printf("{\"test\": \"%s\", \"size\": %" PRIu32 ", \"operations\": %" PRIu64 ", \"seconds\": %.9f, ",
	       measurement->test->name, measurement->size, measurement->operations, seconds(measurement));
	if (measurement->test->stream)
		printf("\"messages_per_s\": %.9g, \"mib_per_s\": %.9g}", messages_per_s(measurement),
		       mib_per_s(measurement));
	else
		printf("\"latency_us\": %.9g}", latency_us(measurement));
}

void report_json(const struct conditions *conditions, const struct measurement *measurements, size_t count)
{
	printf("{\n  \"version\": \"%s\",\n  \"ia\": ", DAPPLE_VERSION);
	print_json_string(conditions->ia_name);
	printf(",\n  \"mem_alloc\": %s", conditions->mem_alloc ? "true" : "false");
	printf(",\n  \"wait\": %s,\n  \"cpus\": ", conditions->blocking ? "true" : "false");
	if (conditions->cpus[0] == UNPINNED)
		printf("null");
	else
		printf("[%d, %d]", conditions->cpus[0], conditions->cpus[1]);
	printf(",\n  \"results\": [");
	for (size_t i = 0; i < count; i++) {
		printf("%s\n    ", i ? "," : "");
		print_json_result(&measurements[i]);
	}
	printf("\n  ]\n}\n");
}
