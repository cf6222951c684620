#include "options.h"

#include "check.h"

#include <err.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

struct options options;
struct traits traits;

/* The first match counts. */
static const struct traits transports[] = {
	{"dapple?(-shm)", .software = true, .shared_memory = true, .sends_wait = true,
         .death_is_broken = true, .death_ms = 100},
	{"dapple-@(tcp|iwarp)*", .software = true, .sends_wait = true, .death_is_broken = true,
         .death_ms = 100},
	{"dapple-ofi-tcp", .software = true, .libfabric = true, .sends_wait = true, .death_is_broken = true,
         .death_ms = 100},
	{"dapple-ofi-shm", .software = true, .libfabric = true, .posts_linger = true, .shares_locks = true,
         .sends_wait = true, .death_is_broken = true, .death_ms = 100},
	{"dapple-ofi-*", .software = true, .libfabric = true, .posts_linger = true, .sends_wait = true,
         .death_is_broken = true, .death_ms = 100},
	{"dapple-cma-eth1", .iwarp = true, .siw = true, .keeps_device = true, .roomy_answers = true},
	{"dapple-cma-rnic", .iwarp = true, .keeps_device = true, .roomy_answers = true},
	{"dapple-cma-*", .sends_wait = true, .keeps_device = true, .roomy_answers = true},
	{"dapple-ucm-*", .sends_wait = true, .probes = true},
	{"dapple-mcm", .software = true, .proxied = true, .sends_wait = true, .death_is_broken = true},
	{"*", .sends_wait = true},
};

static uint64_t number(const char *variable, uint64_t standard, uint64_t most)
{
	const char *text = getenv(variable);
	if (!text)
		return standard;
	char *end;
	uint64_t value = strtoull(text, &end, 10);
	if (end == text || *end || value > most)
		errx(EXIT_FAILURE, "%s=%s: give a whole number up to %" PRIu64, variable, text, most);
	return value;
}

void read_options(char *adapter)
{
	char *second_adapter = getenv("SUITE_SECOND_ADAPTER");
	options = (struct options){
		.adapter = adapter,
		.second_adapter = second_adapter ? second_adapter : adapter,
		.second_namespace = getenv("SUITE_SECOND_NETNS"),
		.seed = number("SUITE_SEED", 1, UINT32_MAX),
		.scale_percent = number("SUITE_SCALE", 100, 100000),
		.duration_us = number("SUITE_SECONDS", 0, UINT32_MAX) * 1000000,
		.patience_us = (DAT_TIMEOUT)number("SUITE_PATIENCE", 20, 1000) * 1000000,
		.refuse_process_vm = number("SUITE_REFUSE_PROCESS_VM", 0, 1),
	};
	mkdir(TEST_HOME, ACCESSPERMS); /* Also when run by hand, a test leaves the user's key alone. */
	setenv("HOME", TEST_HOME, true);
	options.moment_us = options.patience_us / 500;

	const struct traits *match = transports;
	while (fnmatch(match->adapters, adapter, FNM_EXTMATCH))
		match++;
	traits = *match;
	options.lock_rules = number("SUITE_LOCK_RULES", traits.software, 1);
	if (options.second_namespace)
		traits.shared_memory = false;
}

unsigned rounds(unsigned full)
{
	uint64_t scaled = full * options.scale_percent / 100;
	return scaled ? (unsigned)scaled : 1;
}

uint32_t random_below(uint32_t bound)
{
	static _Thread_local unsigned draws, state;
	if (!draws++)
		state = (unsigned)options.seed;
	return (uint32_t)rand_r(&state) % bound;
}

void jitter(void)
{
	uint64_t end = now_us() + random_below(1U << random_below(8));
	while (now_us() < end)
		;
}

void configure(const char *variable, uint64_t value)
{
	char text[24];
	snprintf(text, sizeof(text), "%" PRIu64, value);
	CHECK(setenv(variable, text, true) == 0);
}
