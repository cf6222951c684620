/* One program holds all targets. */
#include "fuzz.h"
#include "world.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TARGET_FLAG "--target="

static const struct target {
	const char *name;
	void (*run)(void);
} targets[] = {
	{"dat-conf", fuzz_dat_conf},
	{"formats", fuzz_formats},
	{"mcm-peer", fuzz_mcm_peer},
	{"mpxyd", fuzz_mpxyd},
	{"mpxyd-conf", fuzz_mpxyd_conf},
	{"ofi", fuzz_ofi},
	{"private", fuzz_private},
	{"scm", fuzz_scm},
	{"shm", fuzz_shm},
	{"tcp", fuzz_tcp},
	{"ucm", fuzz_ucm},
};

static const struct target *chosen;
unsigned successes;

void rule_broken(const char *rule, const char *file, int line)
{
	(void)fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, rule);
	abort();
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the type is libFuzzer's. */
int LLVMFuzzerInitialize(int *count, char ***arguments)
{
	const char *flag = *count > 1 ? (*arguments)[1] : "";
	bool named = strncmp(flag, TARGET_FLAG, strlen(TARGET_FLAG)) == 0;
	for (size_t i = 0; named && i < COUNT_OF(targets); i++)
		if (strcmp(flag + strlen(TARGET_FLAG), targets[i].name) == 0)
			chosen = &targets[i];
	if (!chosen)
		errx(EXIT_FAILURE, "begin with " TARGET_FLAG "NAME, where tests/fuzz/corpus has NAME.hex");
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	input_start(bytes, size);
	world_begin();
	chosen->run();
	world_end();
	return 0;
}
